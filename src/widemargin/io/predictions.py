"""Predictions as CSV in UTF-8."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import BinaryIO

import polars as pl

# A sign alone, or a signed number, is no formula.
_FORMULA = re.compile(r"\s*(?![-+]([0-9]*\.?[0-9]*(e[-+]?[0-9]+)?)\Z)[-+=@]", re.IGNORECASE)


class PredictionWriter:
    """Writes tables, whose first column is the prediction, one below another."""

    def __init__(self, file: BinaryIO, escape: Callable[[str], str] = str) -> None:
        self._file, self._escape, self.rows = file, escape, 0

    def write(self, table: pl.DataFrame) -> None:
        if (cells := table.to_series()).dtype == pl.String:
            safe = {cell: self._escape(as_text(cell)) for cell in cells.drop_nulls().unique()}
            table = table.with_columns(cells.replace(safe))
        # By way of a string, since Polars hides which error a write met, such as a closed pipe.
        self._file.write(
            table.rename(self._escape).write_csv(include_header=not self.rows).encode()
        )
        self._file.flush()
        self.rows += len(table)


@contextmanager
def appending_labels(path: Path) -> Iterator[Callable[[pl.Series], None]]:
    """Yield a function that writes labels at once. The file is not touched until there are some."""
    with ExitStack() as stack:
        writer = cache(lambda: PredictionWriter(stack.enter_context(path.open("wb"))))
        yield lambda labels: writer().write(labels.to_frame("prediction"))


def as_text(cell: str) -> str:
    """Keep a spreadsheet from running a cell as a formula.

    >>> [as_text(cell) for cell in ["=1+1", "-2+3", "@x", "-1", "+", "bad"]]
    ["'=1+1", "'-2+3", "'@x", '-1', '+', 'bad']
    """
    return f"'{cell}" if _FORMULA.match(cell) else cell

"""Predictions as CSV in UTF-8."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

import polars as pl

from widemargin.core.arrays import Floats, Integers

# A sign alone, or a signed number, is no formula.
_FORMULA = re.compile(r"\s*(?![-+]([0-9]*\.?[0-9]*(e[-+]?[0-9]+)?)\Z)[-+=@]", re.IGNORECASE)


def write_predictions(
    file: BinaryIO, labels: Sequence[str], batches: Iterable[tuple[Integers, Floats]]
) -> int:
    """Write each row's label and probabilities, and return the number of rows."""
    cells = pl.Series("prediction", [as_text(label) for label in labels])
    header = [f"probability_{label}" for label in labels]
    rows = 0
    for codes, probabilities in batches:
        table = pl.DataFrame(probabilities, header, orient="row")
        # By way of a string, since Polars hides which error a write met, such as a closed pipe.
        text = table.insert_column(0, cells.gather(codes)).write_csv(include_header=not rows)
        file.write(text.encode())
        rows += len(codes)
    return rows


@contextmanager
def appending_labels(path: Path) -> Iterator[Callable[[pl.Series], None]]:
    """Yield a function that writes labels at once. The file is not touched until there are some."""
    with ExitStack() as stack:
        files: list[BinaryIO] = []

        def append(labels: pl.Series) -> None:
            cells = labels.replace({label: as_text(label) for label in labels.unique()})
            text = cells.to_frame("prediction").write_csv(include_header=not files)
            if not files:
                files.append(stack.enter_context(path.open("wb")))
            files[0].write(text.encode())
            files[0].flush()

        yield append


def as_text(cell: str) -> str:
    """Keep a spreadsheet from running a cell as a formula.

    >>> [as_text(cell) for cell in ["=1+1", "-2+3", "@x", "-1", "+", "bad"]]
    ["'=1+1", "'-2+3", "'@x", '-1', '+', 'bad']
    """
    return f"'{cell}" if _FORMULA.match(cell) else cell

"""Refuse a training row whose numbers are the sums of other rows: a total or a subtotal.

The check works on numbers that have been cast, so it knows every notation and costs little.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats
from widemargin.io.schema import Batch
from widemargin.io.table import Cells, Table
from widemargin.io.totals import says_total
from widemargin.preprocessing.stacking import stacks

_DIGITS = 5  # a spreadsheet saves rounded numbers, so no more of a sum's digits are compared
_SUBTOTAL_ROWS = 10_000
_MAX_COLUMNS = 1000  # of a wider table, evenly spaced inputs are checked, and the target
_MIN_RATIO = 2  # in a series that doubles, each number is the sum of those above it
_MIN_UNNAMED_RATIO = 10
_MAX_NUMBERS_PER_SUM = 10


class _Sum(NamedTuple):
    """A number that equals the sum of others in its column."""

    column: str
    value: float
    largest_term: float


class SumCheck:
    """Compares the rows of one table with the sums of its columns, a batch at a time."""

    def __init__(self) -> None:
        self._n_rows = 0
        self._earlier: dict[str, tuple[float, float]] = {}  # each column's sum and largest size

    def check(self, batch: Batch, cells: Cells) -> None:
        """Raise if the next batch, which was cast from ``cells``, has a row of totals."""
        assert isinstance(batch.inputs, pl.DataFrame)
        step = 1 + batch.inputs.width // _MAX_COLUMNS
        inputs = map(batch.inputs.to_series, range(0, batch.inputs.width, step))
        numeric = {column.name: column for column in inputs if column.dtype.is_numeric()}
        if batch.labels is not None and batch.labels.dtype == pl.String:
            numeric[batch.labels.name] = batch.labels.cast(pl.Float64, strict=False)
        elif batch.labels is not None and batch.labels.dtype.is_numeric():
            numeric[batch.labels.name] = batch.labels
        n_numbers = np.zeros(batch.n_samples, np.int32)
        found: dict[int, dict[str, _Sum]] = defaultdict(dict)
        for names, stacked in stacks(numeric):
            numbers = stacked.cast(pl.Float64).to_numpy().reshape(len(names), -1)
            is_number = np.isfinite(numbers)
            n_numbers += is_number.sum(axis=0, dtype=np.int32)
            terms = numbers if is_number.all() else np.where(is_number, numbers, 0.0)
            with np.errstate(over="ignore", invalid="ignore"):
                for row, total in self._find_sums(names, terms):
                    found[row][total.column] = total
        self._n_rows += batch.n_samples
        for row, sums in sorted(found.items()):
            if _MAX_NUMBERS_PER_SUM * len(sums) >= n_numbers[row] and _is_total(
                list(sums.values()), [column[row] for column in cells.columns]
            ):
                raise InputError(
                    f"{cells.place(row)}: this is a row of totals, not an example, since its "
                    f"{next(iter(sums))!r} is the sum of other rows. "
                    "Remove it, and any other totals or subtotals."
                )

    def _find_sums(self, names: list[str], terms: Floats) -> list[tuple[int, _Sum]]:
        """Return the sums in some columns, with their rows. ``terms`` has a row for each column."""
        earlier_sums, earlier_sizes = np.array([self._earlier.get(n, (0, 0)) for n in names]).T
        sizes = np.abs(terms)
        peak_rows = sizes.argmax(axis=1)
        peaks = terms[np.arange(len(names)), peak_rows]
        sums = earlier_sums + terms.sum(axis=1)
        largest = np.maximum(earlier_sizes, np.abs(peaks))
        self._earlier.update(zip(names, zip(sums, largest, strict=True), strict=True))

        found = []

        def add(at: int, row: int, largest_term: float) -> None:
            found.append((int(row), _Sum(names[at], terms[at, row], largest_term)))

        # The first subtotal is the sum of the rows above it.
        head = terms[:, : max(_SUBTOTAL_ROWS - self._n_rows, 0)]
        is_sum = _is_half(head, earlier_sums[:, None] + head.cumsum(axis=1))
        if is_sum.any():
            shifted = np.column_stack([earlier_sizes, sizes[:, : head.shape[1] - 1]])
            above = np.maximum.accumulate(shifted, axis=1)
            for at, row in np.argwhere(is_sum & (np.abs(head) > _MIN_RATIO * above)):
                add(at, row, above[at, row])
        # A total is the sum of all the other rows.
        for at in np.flatnonzero(_is_half(peaks, sums)).tolist():
            others = np.delete(sizes[at], peak_rows[at]).max(initial=earlier_sizes[at])
            if abs(peaks[at]) > _MIN_RATIO * others:
                add(at, peak_rows[at], others)
        return found


def refusing_sums(table: Table, cast: Callable[[Table], Iterator[Batch]]) -> Iterator[Batch]:
    """Yield the batches that ``cast`` makes of a table's chunks, up to any with a row of totals."""
    latest: list[Cells] = []

    def read(positions: Sequence[int]) -> Iterator[Cells]:
        for cells in table.read(positions):
            latest[:] = [cells]
            yield cells

    sums = SumCheck()
    for batch in cast(replace(table, read=read)):
        sums.check(batch, latest[0])
        yield batch


def _is_half(numbers: Floats, sums: Floats) -> NDArray[np.bool_]:
    """Return whether each number is half of a sum that includes it, and is not zero."""
    return np.abs(sums - 2 * numbers) < 10.0**-_DIGITS * np.abs(numbers)


def _is_total(sums: Sequence[_Sum], row: Sequence[object]) -> bool:
    """Whether a row's sums are more than chance, such as a 99 for "unknown" below small numbers."""
    filled = [cell for cell in row if cell is not None]
    if any(isinstance(cell, str) and says_total(cell) for cell in filled):
        return True
    large = [value for _, value, term in sums if abs(value) > _MIN_UNNAMED_RATIO * term]
    n_digits = (len(f"{abs(value):.14e}"[:16].rstrip("0")) - 1 for value in large)
    return 2 * len(large) > len(filled) or max(n_digits, default=0) >= _DIGITS

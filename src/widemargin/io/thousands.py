"""Numbers such as ``80.000``, which are a thousand times larger under one decimal mark."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.core.options import option
from widemargin.core.types import Floats
from widemargin.io.bare_numbers import BareNumbers
from widemargin.io.schema import DecimalMark
from widemargin.io.table import Cells
from widemargin.preprocessing.stacking import columns_with

AMBIGUOUS = r"(?:^|[^0-9:,])[1-9][0-9]{0,2}[.,][0-9]{3}(?:[^0-9.,]|$)"
_MAX_GROWTH = 3  # a number within this factor of the training range fits it
_FAR = 10  # a number beyond this factor of the training range contradicts it


class Misread(NamedTuple):
    """A number that fits the training range only under the other decimal mark."""

    row: int
    can_reread: bool
    """Whether to take the other mark. Otherwise the number must be refused."""


def find_misread(
    numbers: Floats,
    others: Floats,
    magnitudes: tuple[float, float],
    is_mark_shown: Callable[[], bool],
    *,
    is_mark_new: bool,
) -> Misread | None:
    """Return the first misread number of a column, given its values under each mark.

    Marks of thousands that were taken for decimal marks can be reread, unless other cells show the
    decimal mark. In that case a number is refused if it is far too small. It is also refused if
    it is far too large under a mark that is not training's.

    >>> numbers, others = np.array([950.0, 80.0]), np.array([950.0, 80000.0])
    >>> find_misread(numbers, others, (900, 90000), lambda: False, is_mark_new=False)
    Misread(row=1, can_reread=True)
    """
    low, high = magnitudes
    rows = np.flatnonzero((numbers < others) | (numbers > others))  # which is false of NaN
    sizes, reread = np.abs(numbers[rows]), np.abs(others[rows])
    if ((reread < low / _MAX_GROWTH) | (reread > high * _MAX_GROWTH)).any():
        return None
    if high >= 1000 and (is_small := sizes < low).any() and not is_mark_shown():
        return Misread(int(rows[is_small][0]), can_reread=True)
    is_far = (sizes < low / _FAR) | ((sizes > high * _FAR) & is_mark_new)
    return Misread(int(rows[is_far][0]), can_reread=False) if is_far.any() else None


def columns_out_of_range(
    bare: BareNumbers, decimal: DecimalMark, magnitudes: Mapping[str, tuple[float, float]]
) -> Iterator[str]:
    """Yield the names, of those in ``magnitudes``, of all columns that may have been misread."""
    for names, values in bare.matrices(decimal) if magnitudes else ():
        low, high = np.array([magnitudes.get(name, (0, np.inf)) for name in names]).T[:, :, None]
        sizes = np.abs(values)
        is_small = (sizes >= 1) & (sizes < np.where(high >= 1000, low, low / _FAR))
        is_out = is_small | (sizes > np.maximum(high * _FAR, 999))
        yield from (names[at] for at in np.flatnonzero(is_out.any(axis=1)).tolist())


def describe_misread(cell: str, number: float, other: float) -> str:
    """Return what follows a column's name in the message for a number that cannot be reread."""
    return (
        f"has {cell!r}, which the decimal mark in use makes {number:.15g}, but only {other:.15g} "
        "fits its range in training. Write the number without a mark of thousands, and without "
        "exactly three decimals."
    )


def check_points(columns: Iterable[pl.Series], cells: Cells) -> None:
    """Refuse columns of numbers if they have points, and every one may mark thousands."""
    strings = {column.name: column for column in columns if column.dtype == pl.String}

    def has_point(cells: pl.Series) -> pl.Series:
        return cells.str.contains(r"\.[0-9]")

    names = columns_with(has_point, strings)
    if not all((~has_point(strings[n]) | strings[n].str.contains(AMBIGUOUS)).all() for n in names):
        return
    for name in names:
        row = has_point(strings[name]).arg_true()[0]
        raise InputError(
            f"{cells.place(row)}: the column {name!r} has {strings[name][row]!r}, and no cell "
            f"shows what its point means. Give {option('decimal', ',')} if it marks thousands, "
            f"or {option('decimal', '.')} if it is a decimal point."
        )

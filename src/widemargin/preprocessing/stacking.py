"""Stack columns end to end, so that one call handles many of them.

A call to Polars or NumPy takes as long as some thousand cells do, so a wide table cannot afford one
for each column. A stack is small enough for the processor's cache. In a tall table it is therefore
a single column, which is not copied.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeVar

import numpy as np
import polars as pl

_BLOCK_CELLS = 2**15

Key = TypeVar("Key")


def blocks(n_items: int, cells_each: int) -> Iterator[slice]:
    """Divide columns, or rows, into runs of few enough cells. Each has at least one."""
    step = max(1, _BLOCK_CELLS // max(cells_each, 1))
    return (slice(start, min(start + step, n_items)) for start in range(0, n_items, step))


def stack(columns: Sequence[pl.Series]) -> pl.Series:
    """Return columns of one dtype end to end."""
    return columns[0] if len(columns) == 1 else pl.concat(columns, rechunk=True)


def unstack(stacked: pl.Series, n_columns: int) -> list[pl.Series]:
    """Split a stack into columns of one length, all of which have its name."""
    n_rows = len(stacked) // n_columns
    return [stacked.slice(column * n_rows, n_rows) for column in range(n_columns)]


def stacks(columns: Mapping[Key, pl.Series]) -> Iterator[tuple[list[Key], pl.Series]]:
    """Yield columns as stacks of one dtype and length, each with the keys of its columns."""
    alike = defaultdict(list)
    for key, column in columns.items():
        alike[column.dtype, len(column)].append(key)
    for (_, n_rows), keys in alike.items():
        for block in blocks(len(keys), n_rows):
            # Polars would take some names for patterns.
            yield keys[block], stack([columns[key] for key in keys[block]]).alias("")


def map_cells(
    function: Callable[[pl.Series], pl.Series], columns: Sequence[pl.Series]
) -> list[pl.Series]:
    """Apply a function that works cell by cell to some columns. Names are not kept.

    >>> columns = [pl.Series(["a", "b"]), pl.Series([1, 2]), pl.Series(["c", None])]
    >>> [column.to_list() for column in map_cells(pl.Series.is_null, columns)]
    [[False, False], [False, False], [False, True]]
    """
    mapped = list(columns)
    for positions, stacked in stacks(dict(enumerate(columns))):
        results = unstack(function(stacked), len(positions))
        for position, result in zip(positions, results, strict=True):
            mapped[position] = result
    return mapped


def columns_with(
    test: Callable[[pl.Series], pl.Series], columns: Mapping[Key, pl.Series]
) -> list[Key]:
    """Return the keys of the columns in which some cell passes a test."""
    found: list[Key] = []
    for keys, stacked in stacks(columns):
        passes = test(stacked).fill_null(False).to_numpy().reshape(len(keys), -1)
        found += (keys[column] for column in np.flatnonzero(passes.any(axis=1)).tolist())
    return found


def evenly_spaced(column: pl.Series, max_rows: int) -> pl.Series:
    """Return a sample of a column, or at no cost all of a short one."""
    step = 1 + len(column) // max_rows
    return column if step == 1 else column.gather_every(step)


def every_nth_row(frame: pl.DataFrame, step: int) -> pl.DataFrame:
    """Return `DataFrame.gather_every`, which itself takes half a millisecond for each column."""
    return frame[np.arange(0, len(frame), step)]

"""Find columns that give the target away, such as a collection fee in a table of loans.

With the rows sorted by such a column, neighbours nearly always agree on the target. The measure is
how much they differ, over how much any two rows do: for a quantity, 1 minus Chatterjee's ξ.
"""

import logging
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from widemargin.preprocessing.table import TableEncoder
from widemargin.tasks.base import Task

_SAMPLE = 20_000
_UNEXPLAINED = 0.04  # for two equal classes, about 1% of the rows on the wrong side
_FEWEST_DIFFERENCES = 10  # that chance would give; with fewer, any column may seem to tell

_log = logging.getLogger(__name__)


def point_out_giveaways(
    frame: pl.DataFrame, encoder: TableEncoder, y: NDArray[Any], task: Task
) -> tuple[str, ...]:
    """Warn of the columns of numbers or categories that do, and return their names."""
    names = _find(frame, encoder, y, is_quantity=task.name == "regression")
    for name in names:
        _log.warning(
            "The column %r gives the target away. If it is only known afterwards, keep it out "
            "with --ignore.",
            name,
        )
    return names


def _find(
    frame: pl.DataFrame, encoder: TableEncoder, y: NDArray[Any], *, is_quantity: bool
) -> tuple[str, ...]:
    if y.ndim > 1 or len(encoder.columns) < 2:
        return ()
    # In random order, or rows with one value would agree just because the file is sorted.
    rows = np.random.default_rng(0).permutation(len(y))[:_SAMPLE]
    sample, targets = frame[rows], y[rows]
    if is_quantity:
        targets = np.sort(targets).searchsorted(targets) / len(targets)

    def differences(order: Any) -> float:
        steps = np.abs(np.diff(targets[order]))
        return float(steps.sum() if is_quantity else np.count_nonzero(steps))

    by_chance = differences(slice(None))
    if by_chance < _FEWEST_DIFFERENCES:
        return ()
    keys = {column.name: sample[column.name].to_numpy() for column in encoder.numbers}
    keys |= {column.name: column.codes(sample[column.name]) for column in encoder.categories}
    # Even a copy of the target differs where it passes from one class to the next.
    least = differences(targets.argsort())
    return tuple(
        name
        for name, values in keys.items()
        if differences(values.argsort(kind="stable")) - least < _UNEXPLAINED * (by_chance - least)
    )

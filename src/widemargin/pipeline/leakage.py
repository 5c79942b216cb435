"""The check for target leakage: a column that alone predicts the target almost perfectly.

A collection fee in a table of loans is one. With the rows sorted by such a column, neighbouring
rows nearly always agree on the target. The statistic is how much they differ, over how much two
random rows do. For regression it is 1 minus Chatterjee's ξ.
"""

import logging

import numpy as np
import polars as pl

from widemargin.core.options import option
from widemargin.core.types import Integers
from widemargin.preprocessing.table import TableEncoder
from widemargin.tasks.base import Targets, Task

_MAX_ROWS = 20_000
_MAX_UNEXPLAINED = 0.04  # for two equal classes, about 1% of the rows on the wrong side
_MIN_DIFFERENCES = 10  # in random order. With fewer, any column may seem to predict the target

_log = logging.getLogger(__name__)


def check_leakage(
    frame: pl.DataFrame, encoder: TableEncoder, y: Targets, task: Task
) -> tuple[str, ...]:
    """Warn of the numeric and categorical columns that leak the target, and return their names."""
    names = _find_leaky_columns(frame, encoder, y, is_regression=task.name == "regression")
    for name in names:
        _log.warning(
            "Possible target leakage: the column %r alone predicts the target. If it is only "
            "known afterwards, leave it out with %s.",
            name,
            option("ignore", [name]),
        )
    return names


def _find_leaky_columns(
    frame: pl.DataFrame, encoder: TableEncoder, y: Targets, *, is_regression: bool
) -> tuple[str, ...]:
    if y.ndim > 1 or len(encoder.columns) < 2:
        return ()
    # In random order, or rows with one value would agree just because the file is sorted.
    rows = np.random.default_rng(0).permutation(len(y))[:_MAX_ROWS]
    sample = frame[rows]
    targets = y[rows]
    if is_regression:
        targets = np.sort(targets).searchsorted(targets) / len(targets)

    def differences(order: Integers | slice) -> float:
        steps = np.abs(np.diff(targets[order]))
        return float(steps.sum() if is_regression else np.count_nonzero(steps))

    by_chance = differences(slice(None))
    if by_chance < _MIN_DIFFERENCES:
        return ()
    # Even a copy of the target differs where it passes from one class to the next.
    least = differences(targets.argsort())
    threshold = least + _MAX_UNEXPLAINED * (by_chance - least)
    keys = {term.name: sample[term.name].to_numpy() for term in encoder.numbers}
    keys |= {term.name: term.codes(sample[term.name]) for term in encoder.categories}
    return tuple(
        n for n, key in keys.items() if differences(key.argsort(kind="stable")) < threshold
    )

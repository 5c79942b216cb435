"""The check for target leakage: a column that alone predicts the target almost perfectly.

A collection fee in a table of loans is one. With the rows sorted by such a column, neighbouring
rows nearly always agree on the target. The statistic is how much they differ, over how much two
random rows do. For regression it is 1 minus Chatterjee's ξ. For two classes a column's ROC AUC is
tested too, which finds a value that rules one class out.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.stats import rankdata

from widemargin.core.options import option
from widemargin.core.types import Floats, Integers
from widemargin.metrics.intervals import Mask
from widemargin.preprocessing.ragged import run_starts
from widemargin.preprocessing.stacking import blocks
from widemargin.preprocessing.table import TableEncoder
from widemargin.preprocessing.terms import get_numbers
from widemargin.tasks.base import Targets, Task

_MAX_ROWS = 20_000
_MAX_UNEXPLAINED = 0.04  # for two equal classes, about 1% of the rows on the wrong side
_MAX_AUC = 0.98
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
            "known afterwards, leave it out with %s. If it says whose row this is, give %s.",
            name,
            option("ignore", [name]),
            option("group", name),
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

    def differences(ordered: Targets) -> Floats:
        """Return how much neighbours differ, along the last axis."""
        steps = np.abs(np.diff(ordered))
        return np.asarray((steps if is_regression else steps > 0).sum(axis=-1))

    by_chance = differences(targets)
    if by_chance < _MIN_DIFFERENCES:
        return ()
    # Even a copy of the target differs where it passes from one class to the next.
    least = differences(np.sort(targets))
    threshold = least + _MAX_UNEXPLAINED * (by_chance - least)
    is_binary = not is_regression and targets.max() == 1

    def find_leaky(
        names: Sequence[str], columns: NDArray[Any], auc: Callable[[NDArray[Any], Mask], Floats]
    ) -> Iterator[str]:
        for block in blocks(len(names), len(targets)):
            is_leaky = differences(targets[columns[block].argsort(kind="stable")]) < threshold
            if is_binary:
                is_leaky |= auc(columns[block], targets == 1) > _MAX_AUC
            yield from compress(names[block], is_leaky)

    numbers = encoder.numbers.names
    categories = encoder.categories
    levels = categories.codes(sample)
    levels -= levels.min(axis=1, keepdims=True)
    return (
        *find_leaky(numbers, get_numbers(sample, numbers), _auc_of_numbers),
        *find_leaky(categories.names, levels, _auc_of_levels),
    )


def _auc_of_numbers(values: Floats, is_positive: Mask) -> Floats:
    """Return the ROC AUC of each row of values. Missing ones rank at whichever end suits them."""
    is_missing = np.isnan(values)
    ends = (-np.inf, np.inf) if is_missing.any() else (np.inf,)
    aucs = [_auc(np.where(is_missing, end, values), is_positive) for end in ends]
    return np.asarray(np.max(aucs, axis=0))


def _auc_of_levels(levels: Integers, is_positive: Mask) -> Floats:
    """Return the ROC AUC of the positive rates of each row's levels, which count from 0.

    Rates are fitted on one half and scored on the other, or rare levels would seem to leak.
    """
    half = len(is_positive) // 2
    starts = run_starts(levels.max(axis=1) + 1)
    levels = levels + starts[:-1, None]
    fitted = levels[:, :half]
    positives = np.bincount(fitted[:, is_positive[:half]].ravel(), minlength=starts[-1])
    counts = np.bincount(fitted.ravel(), minlength=starts[-1])
    rates = (positives + is_positive.mean()) / (counts + 1)
    return _auc(rates[levels[:, half:]], is_positive[half:])


def _auc(scores: Floats, is_positive: Mask) -> Floats:
    """Return the ROC AUC of each row of scores or of its reverse, by the Mann-Whitney statistic."""
    n_positive = is_positive.sum()
    n_negative = len(is_positive) - n_positive
    if min(n_positive, n_negative) < _MIN_DIFFERENCES:
        return np.full(len(scores), 0.5)
    rank_sums = rankdata(scores, axis=1)[:, is_positive].sum(axis=1)
    auc = (rank_sums - n_positive * (n_positive + 1) / 2) / (n_positive * n_negative)
    return np.asarray(0.5 + np.abs(auc - 0.5))

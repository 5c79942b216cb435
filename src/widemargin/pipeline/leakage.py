"""The check for target leakage: a column that alone predicts the target almost perfectly.

A collection fee in a table of loans is one. With the rows sorted by such a column, neighbouring
rows nearly always agree on the target. The statistic is how much they differ, over how much two
random rows do. For regression it is 1 minus Chatterjee's ξ. For two classes a column's ROC AUC is
tested too, which finds a value that rules one class out.
"""

import logging

import numpy as np
import polars as pl

from widemargin.core.options import option
from widemargin.core.types import Floats, Integers
from widemargin.metrics.intervals import Mask, SampleDesign, auc_and_variance
from widemargin.preprocessing.table import TableEncoder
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
    ranked = {term.name for term in encoder.numbers}
    is_binary = not is_regression and targets.max() == 1

    def is_leaky(name: str) -> bool:
        if differences(keys[name].argsort(kind="stable")) < threshold:
            return True
        return is_binary and _auc(keys[name], targets == 1, is_ordered=name in ranked) > _MAX_AUC

    return tuple(filter(is_leaky, keys))


def _auc(values: Floats, is_positive: Mask, *, is_ordered: bool) -> float:
    """Return the ROC AUC of one column: of its numbers, or of its categories' positive rates."""
    if is_ordered:
        # Missing values rank at whichever end suits them.
        candidates = [np.nan_to_num(values, nan=end) for end in (-np.inf, np.inf)]
        candidates = candidates[: 1 + np.isnan(values).any()]
    else:
        # Rates are fitted on one half and scored on the other, or rare levels would seem to leak.
        half = len(values) // 2
        codes = values.astype(np.int64) - int(values.min())
        n_levels = int(codes.max()) + 1
        positives = np.bincount(codes[:half], is_positive[:half], n_levels) + is_positive.mean()
        rates = positives / (np.bincount(codes[:half], minlength=n_levels) + 1)
        candidates = [rates[codes[half:]]]
        is_positive = is_positive[half:]
    if min(is_positive.sum(), (~is_positive).sum()) < _MIN_DIFFERENCES:
        return 0.5
    design = SampleDesign.independent(len(is_positive))
    return max(0.5 + abs(auc_and_variance(is_positive, v, design)[0] - 0.5) for v in candidates)

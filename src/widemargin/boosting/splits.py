"""The exact search for the best split of a node, over all columns and thresholds.

Thresholds lie midway between adjacent values, and a row goes right if its value is above the
threshold. Rows with a missing value go together to the better side, or are split off from all the
others by an infinite threshold. Ties go to the first column, and then to the lowest threshold.
"""

import math
from collections.abc import Iterable
from functools import reduce
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from widemargin.boosting.sorted_columns import SortedColumns
from widemargin.boosting.weights import Distribution, accumulate_row
from widemargin.core.types import Floats
from widemargin.numerics.jit import inline, inline_sum, jit
from widemargin.numerics.threads import ThreadPool

ERROR, GINI, NORMALISER = range(3)
"""The split criteria: weighted error, Gini impurity, and AdaBoost.MH's normaliser Z."""

LEFT, RIGHT, EITHER = range(3)
"""Where a split sends missing values. ``EITHER`` means that the node has none in that column."""

_TIE_TOLERANCE = 1e-12  # against a total weight of 1
_SKIP_MARGIN = 1e-9  # far above that, so that skipping a threshold cannot decide a tie
_BLOCK_SIZE = 64


class Split(NamedTuple):
    """A candidate split of a node."""

    impurity: float
    """The criterion, summed over both children."""
    column: int
    """An index into the `SortedColumns`, or −1 if no split improves on the node."""
    threshold: float
    missing_side: int


_SplitFields: TypeAlias = tuple[float, int, float, int]
"""A `Split` as compiled code returns it. Numba crashes on Ctrl-C while it builds a named tuple."""


class Splitter:
    """Finds the best split of a fixed set of rows, under weights that change each round."""

    def __init__(self, columns: SortedColumns, pool: ThreadPool) -> None:
        self.columns = columns
        self._pool = pool
        n_columns = len(columns.features)
        n_entries = columns.starts[-1]
        # Each thread gets a range of columns with about the same number of entries.
        stops = [chunk.stop for chunk in pool.split(n_entries, 4 * n_entries)]
        bounds = [0, *np.searchsorted(columns.starts, stops[:-1]).tolist(), n_columns]
        self._column_ranges = list(pairwise(bounds))
        self._weight_bounds = np.full(n_columns, np.inf)

    def best_binary_split(self, signed: Floats, class_sums: Floats, max_growth: float) -> Split:
        """Return the split of least weighted error for two classes.

        ``signed`` is each row's weight times its label as ±1. No weight may have been multiplied
        by more than ``max_growth`` since the last call.
        """
        signed_total = float(class_sums[1] - class_sums[0])
        total = float(class_sums.sum())
        no_split = Split(float(class_sums.min()), -1, 0.0, EITHER)
        self._weight_bounds *= max_growth

        def scan(columns: tuple[int, int]) -> _SplitFields:
            return _scan_binary(
                *columns, self.columns, signed, signed_total, total, self._weight_bounds, no_split
            )

        return _first_best(self._pool.map(scan, self._column_ranges))

    def best_split(self, weights: Distribution, class_sums: Floats, criterion: int) -> Split:
        """Return the best split under ``GINI`` or ``NORMALISER``, for any number of classes."""
        no_split = Split(node_impurity(class_sums, weights, criterion), -1, 0.0, EITHER)
        upper_bound = np.array([no_split.impurity])

        def scan(columns: tuple[int, int]) -> _SplitFields:
            scratch = np.zeros((4, len(class_sums)))
            return _scan(
                *columns,
                self.columns,
                weights,
                class_sums,
                criterion,
                upper_bound,
                no_split,
                scratch,
            )

        return _first_best(self._pool.map(scan, self._column_ranges))


def _first_best(splits: Iterable[_SplitFields]) -> Split:
    """Return the best of splits that come in the order of their columns."""

    def better(best: Split, split: Split) -> Split:
        return split if split.impurity < best.impurity - _TIE_TOLERANCE else best

    return reduce(better, map(Split._make, splits))


@inline
def _better(best: Split, split: Split) -> Split:
    """Return the better of two splits. The new one wins a tie only by a lower threshold."""
    wins_ties = split.column == best.column and split.threshold < best.threshold
    tolerance = _TIE_TOLERANCE if wins_ties else -_TIE_TOLERANCE
    return split if split.impurity < best.impurity + tolerance else best


@inline
def _threshold_after(columns: SortedColumns, j: int, k: int, is_ascending: bool) -> float:
    """Return the threshold between entry k and the scan's next value, or NaN if they are equal."""
    values = columns.values
    boundary = columns.descending_starts[j]
    if is_ascending:
        has_zeros = columns.starts[j + 1] - columns.starts[j] < columns.n_samples
        low: float = values[k]
        after_last = 0.0 if has_zeros else low
        high = values[k + 1] if k + 1 < boundary else after_last
    else:
        low = values[k - 1] if k > boundary else 0.0
        high = values[k]
    if low == high:
        return math.nan
    middle: float = low / 2 + high / 2
    return middle if middle < high else low  # adjacent floats have nothing between them


@inline
def _missing_side(is_ascending: bool, joins_scanned: bool, has_missing: bool) -> int:
    """Return where missing values go, given whether they join the rows scanned so far."""
    if not has_missing:
        return EITHER
    return LEFT if is_ascending == joins_scanned else RIGHT


@jit
def _scan_binary(
    first_column: int,
    stop_column: int,
    columns: SortedColumns,
    signed: Floats,
    signed_total: float,
    total: float,
    weight_bounds: Floats,
    best: Split,
) -> _SplitFields:
    """Return the split of least weighted error in a range of columns, or ``best`` if it is better.

    The error depends only on s, the sum of the signed weights on one side (see `_stump_error`).
    Two bounds on s save most of the work:

    - |s| is at most the weight of the column's entries, of which ``weight_bounds`` holds an upper
      bound. A column whose bound is too small to beat the best split is skipped. With text, that is
      most of the vocabulary.
    - Within a block of entries, s moves by at most their weight. If that cannot take it to a good
      split, the block is summed with vector instructions and none of its thresholds is tried.
    """
    rows = columns.rows
    values = columns.values
    for j in range(first_column, stop_column):
        least_error = _stump_error(0.0, signed_total, total) - weight_bounds[j]
        if least_error > best.impurity + _TIE_TOLERANCE:
            continue
        missing_rows = rows[columns.missing_starts[j] : columns.starts[j + 1]]
        has_missing = len(missing_rows) > 0
        missing_sum, column_weight = _signed_and_absolute_sum(signed, missing_rows)
        for is_ascending in (True, False):
            start = columns.starts[j] if is_ascending else columns.descending_starts[j]
            stop = columns.descending_starts[j] if is_ascending else columns.missing_starts[j]
            scanned_sum = 0.0
            low, high = _prunable_range(best, signed_total, total, missing_sum)
            for n_scanned in range(0, stop - start, _BLOCK_SIZE):
                size = min(_BLOCK_SIZE, stop - start - n_scanned)
                first = start + n_scanned if is_ascending else stop - n_scanned - size
                end = first + size
                block_sum, block_weight = _signed_and_absolute_sum(signed, rows[first:end])
                is_prunable = (
                    low < scanned_sum + (block_sum - block_weight) / 2
                    and scanned_sum + (block_sum + block_weight) / 2 < high
                )
                is_constant = first > start and end < stop and values[first - 1] == values[end]
                running_sum = scanned_sum
                scanned_sum += block_sum
                column_weight += block_weight
                if is_prunable or is_constant:
                    continue
                for k in range(size):
                    entry = first + k if is_ascending else end - 1 - k
                    running_sum += signed[rows[entry]]
                    if low < running_sum < high:
                        continue
                    threshold = _threshold_after(columns, j, entry, is_ascending)
                    if np.isnan(threshold):
                        continue
                    for joins in range(1 + has_missing):
                        error = _stump_error(running_sum + joins * missing_sum, signed_total, total)
                        side = _missing_side(is_ascending, joins > 0, has_missing)
                        best = _better(best, Split(error, j, threshold, side))
                        low, high = _prunable_range(best, signed_total, total, missing_sum)
        error = _stump_error(missing_sum, signed_total, total)
        best = _better(best, Split(error, j, math.inf, RIGHT))
        weight_bounds[j] = column_weight
    return best.impurity, best.column, best.threshold, best.missing_side


@inline
def _stump_error(side_sum: float, signed_total: float, total: float) -> float:
    """Return ½·(total − edge) for a stump whose signed weights sum to s on one side.

    Its edge, Σ wᵢ·yᵢ·h(xᵢ) with the better of the two signs, is |signed_total − 2s|.
    """
    return 0.5 * (total - abs(signed_total - 2 * side_sum))


@inline_sum
def _signed_and_absolute_sum(signed: Floats, rows: NDArray[np.uint32]) -> tuple[float, float]:
    signed_sum = absolute_sum = 0.0
    for k in range(len(rows)):
        signed_sum += signed[rows[k]]
        absolute_sum += abs(signed[rows[k]])
    return signed_sum, absolute_sum


@inline
def _prunable_range(
    best: Split, signed_total: float, total: float, missing_sum: float
) -> tuple[float, float]:
    """Return the open interval of a side's signed sum in which every split is worse than the best.

    It holds whichever side the missing values join.
    """
    half_edge = 0.5 * total - best.impurity - _TIE_TOLERANCE
    low = 0.5 * signed_total - half_edge - min(missing_sum, 0.0)
    high = 0.5 * signed_total + half_edge - max(missing_sum, 0.0)
    return low, high


@jit
def _scan(
    first_column: int,
    stop_column: int,
    columns: SortedColumns,
    weights: Distribution,
    class_sums: Floats,
    criterion: int,
    upper_bound: Floats,
    best: Split,
    scratch: Floats,
) -> _SplitFields:
    """Return the best split in a range of columns, or ``best`` if it is better.

    Moving a weight w across a threshold changes the Gini impurity by at most 2w. So after a poor
    split, the thresholds that are too near to beat ``upper_bound[0]`` are skipped. That is the
    impurity of a split that some thread has found. A stale value costs only time.
    """
    scanned = scratch[0]
    missing = scratch[1]
    child = scratch[2]
    sibling = scratch[3]
    for j in range(first_column, stop_column):
        has_missing = columns.missing_starts[j] < columns.starts[j + 1]
        _set_to_zero(missing)
        for i in columns.rows[columns.missing_starts[j] : columns.starts[j + 1]]:
            accumulate_row(weights, i, missing)
        for is_ascending in (True, False):
            boundary = columns.descending_starts[j]
            start = columns.starts[j] if is_ascending else columns.missing_starts[j] - 1
            stop = boundary if is_ascending else boundary - 1
            step = 1 if is_ascending else -1
            _set_to_zero(scanned)
            min_weight = 0.0
            while start != stop:
                k = _accumulate_run(columns, weights, start, stop, step, min_weight, scanned)
                start = k + step
                threshold = _threshold_after(columns, j, k, is_ascending)
                if np.isnan(threshold):
                    continue
                least_impurity = math.inf
                for joins in range(1 + has_missing):
                    for c in range(len(class_sums)):
                        child[c] = scanned[c] + joins * missing[c]
                        sibling[c] = max(class_sums[c] - child[c], 0.0)
                    impurity = _impurity(child, weights, criterion)
                    impurity += _impurity(sibling, weights, criterion)
                    side = _missing_side(is_ascending, joins > 0, has_missing)
                    best = _better(best, Split(impurity, j, threshold, side))
                    least_impurity = min(least_impurity, impurity)
                if best.impurity < upper_bound[0]:
                    upper_bound[0] = best.impurity
                if criterion == GINI:
                    min_weight = (least_impurity - upper_bound[0]) / 2 - _SKIP_MARGIN
        if has_missing:
            for c in range(len(class_sums)):
                sibling[c] = max(class_sums[c] - missing[c], 0.0)
            impurity = _impurity(missing, weights, criterion)
            impurity += _impurity(sibling, weights, criterion)
            best = _better(best, Split(impurity, j, math.inf, RIGHT))
    return best.impurity, best.column, best.threshold, best.missing_side


@inline
def _accumulate_run(
    columns: SortedColumns,
    weights: Distribution,
    start: int,
    stop: int,
    step: int,
    min_weight: float,
    class_sums: Floats,
) -> int:
    """Add entries to the class sums until they weigh ``min_weight`` and the value changes.

    Return the last entry added, which is at the latest the one before ``stop``.
    """
    values = columns.values
    k = start
    while True:
        i = columns.rows[np.uint64(k)]
        accumulate_row(weights, i, class_sums)
        min_weight -= weights.true_class[i]
        if k + step == stop:
            return k
        if min_weight <= 0 and values[np.uint64(k)] != values[np.uint64(k + step)]:
            return k
        k += step


@inline
def _set_to_zero(class_sums: Floats) -> None:
    for c in range(len(class_sums)):
        class_sums[c] = 0.0


@jit
def node_impurity(class_sums: Floats, weights: Distribution, criterion: int) -> float:
    """Return a node's impurity under ``GINI`` or ``NORMALISER``, times the node's weight."""
    return _impurity(class_sums, weights, criterion)


@inline_sum
def _impurity(class_sums: Floats, weights: Distribution, criterion: int) -> float:
    total = squares = 0.0
    if criterion == NORMALISER:
        # Z = 2·Σ √(W₊·W₋). With two classes, W₋ of the first is W₊ of the second.
        n_scores = max(weights.other_classes.shape[1], 1)
        negative_sums = class_sums[n_scores:]
        for c in range(n_scores):
            total += math.sqrt(class_sums[c] * negative_sums[c])
        return 2 * total
    for weight in class_sums:
        total += weight
        squares += weight * weight
    return total - squares / max(total, 1e-300)

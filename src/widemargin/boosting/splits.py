"""Find the best cut of any column, exactly.

Thresholds lie midway between neighbouring values, and a row goes right if its value is above. Rows
with a missing value go together to the better side, or are cut off from all the others. Of cuts
that are as good, the one in the first column wins, and then the one with the lowest threshold.
"""

import math
from collections.abc import Iterable
from functools import reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin.boosting.sorted_columns import SortedColumns
from widemargin.core.types import Floats
from widemargin.numerics.jit import inline, inline_sum, jit
from widemargin.numerics.threads import ThreadPool

ERROR, GINI, NORMALISER = range(3)
"""What a side costs: its weighted error, its impurity, or its share of AdaBoost.MH's Z."""

LEFT, RIGHT, EITHER = range(3)

_TIE = 1e-12  # of a total weight of 1
_RUN = 64


class Weights(NamedTuple):
    """The distribution over the rows, or under AdaBoost.MH over pairs of a row and a class."""

    codes: NDArray[np.int16]
    own: Floats
    signed: Floats
    """For two classes, y times that."""
    others: Floats
    """For each row and each class but its own. It has no columns unless they count."""


class Cut(NamedTuple):
    cost: float
    column: int
    """−1 if no cut is better than none."""
    threshold: float
    missing: int


class CutFinder:
    """Finds the cuts of one set of rows, round after round."""

    def __init__(self, columns: SortedColumns, pool: ThreadPool) -> None:
        self.columns, self._pool = columns, pool
        stored = columns.starts[-1]
        ends = [share.stop for share in pool.split(stored, 4 * stored)]
        bounds = [0, *np.searchsorted(columns.starts, ends[:-1]).tolist(), len(columns.features)]
        self._shares = list(pairwise(bounds))
        self._masses = np.full(len(columns.features), np.inf)

    def least_error(self, signed: Floats, totals: Floats, growth: float) -> Cut:
        """Find it for two classes from y·weight, none more than ``growth`` times its last."""
        balance, none = float(totals[1] - totals[0]), Cut(float(totals.min()), -1, 0.0, EITHER)
        self._masses *= growth
        arguments = self.columns, signed, balance, float(totals.sum()), self._masses, none
        return _best(self._pool.map(lambda s: _scan_signed(s[0], s[1], *arguments), self._shares))

    def least_cost(self, weights: Weights, totals: Floats, criterion: int) -> Cut:
        """``totals`` has each class's own weight, then any weight that it has in other rows."""
        none = Cut(cost_of(totals, weights, criterion), -1, 0.0, EITHER)

        def job(share: tuple[int, int]) -> Cut:
            scratch = np.zeros((4, len(totals)))
            return _scan(*share, self.columns, weights, totals, criterion, none, scratch)

        return _best(self._pool.map(job, self._shares))


def _best(cuts: Iterable[Cut]) -> Cut:
    return reduce(lambda best, cut: cut if cut.cost < best.cost - _TIE else best, cuts)


@inline
def _better(best: Cut, cut: Cut) -> Cut:
    is_lower = cut.column == best.column and cut.threshold < best.threshold
    return cut if cut.cost < best.cost + (_TIE if is_lower else -_TIE) else best


@inline
def _threshold(columns: SortedColumns, j: int, k: int, is_rising: bool) -> float:
    """Return the threshold just past entry k, on its way towards zero, or NaN if there is none."""
    values, turn = columns.values, columns.turns[j]
    if is_rising:
        has_zero = columns.starts[j + 1] - columns.starts[j] < columns.n_samples
        low, high = values[k], values[k + 1] if k + 1 < turn else 0.0 if has_zero else values[k]
    else:
        low, high = values[k - 1] if k > turn else 0.0, values[k]
    middle = low / 2 + high / 2
    return math.nan if low == high else middle if middle < high else low


@inline
def _side(is_rising: bool, joins: bool, has_missing: bool) -> int:
    """Say where missing values go, given whether they join the side that is being summed."""
    return EITHER if not has_missing else LEFT if is_rising == joins else RIGHT


@jit
def _scan_signed(
    first: int,
    last: int,
    columns: SortedColumns,
    signed: Floats,
    balance: float,
    total: float,
    masses: Floats,
    best: Cut,
) -> Cut:
    """A side whose signed weights sum to s gives the error ½·(total − |balance − 2s|).

    A column cannot move s by more than the weight of its entries, so one whose weight was small and
    cannot have grown enough is passed over. That is most of a vocabulary. In the same way,
    a run of entries is summed at once if it cannot take s to a good cut on the way.
    """
    rows, values = columns.rows, columns.values
    for j in range(first, last):
        if 0.5 * (total - abs(balance)) - masses[j] > best.cost + _TIE:
            continue
        has_missing = columns.ends[j] < columns.starts[j + 1]
        missing, mass = _sum_run(signed, rows[columns.ends[j] : columns.starts[j + 1]])
        for is_rising in (True, False):
            start, stop = (
                (columns.starts[j], columns.turns[j])
                if is_rising
                else (columns.turns[j], columns.ends[j])
            )
            side, (low, high) = 0.0, _uninteresting(best, balance, total, missing)
            for done in range(0, stop - start, _RUN):
                count = min(_RUN, stop - start - done)
                at = start + done if is_rising else stop - done - count
                net, gross = _sum_run(signed, rows[at : at + count])
                is_quiet = low < side + (net - gross) / 2 and side + (net + gross) / 2 < high
                is_tied = at > start and at + count < stop and values[at - 1] == values[at + count]
                running, side, mass = side, side + net, mass + gross
                for k in range(0 if is_quiet or is_tied else count):
                    entry = at + k if is_rising else at + count - 1 - k
                    running += signed[rows[entry]]
                    if low < running < high:
                        continue
                    threshold = _threshold(columns, j, entry, is_rising)
                    for joins in range(0 if np.isnan(threshold) else 1 + has_missing):
                        error = 0.5 * (total - abs(balance - 2 * (running + joins * missing)))
                        best = _better(
                            best, Cut(error, j, threshold, _side(is_rising, joins > 0, has_missing))
                        )
                        low, high = _uninteresting(best, balance, total, missing)
        best = _better(best, Cut(0.5 * (total - abs(balance - 2 * missing)), j, math.inf, RIGHT))
        masses[j] = mass
    return best


@inline_sum
def _sum_run(signed: Floats, rows: Any) -> tuple[float, float]:
    net = gross = 0.0
    for k in range(len(rows)):
        net, gross = net + signed[rows[k]], gross + abs(signed[rows[k]])
    return net, gross


@inline
def _uninteresting(best: Cut, balance: float, total: float, missing: float) -> tuple[float, float]:
    """Return the range of a side's sum in which no cut is as good as the best."""
    reach = 0.5 * total - best.cost - _TIE
    return 0.5 * balance - reach - min(missing, 0.0), 0.5 * balance + reach - max(missing, 0.0)


@jit
def _scan(
    first: int,
    last: int,
    columns: SortedColumns,
    weights: Weights,
    totals: Floats,
    criterion: int,
    best: Cut,
    scratch: Floats,
) -> Cut:
    side, missing, near, far = scratch[0], scratch[1], scratch[2], scratch[3]
    for j in range(first, last):
        has_missing = columns.ends[j] < columns.starts[j + 1]
        _clear(missing)
        for i in columns.rows[columns.ends[j] : columns.starts[j + 1]]:
            add_row(weights, i, missing)
        for is_rising in (True, False):
            start, stop = (
                (columns.starts[j], columns.turns[j])
                if is_rising
                else (columns.ends[j] - 1, columns.turns[j] - 1)
            )
            _clear(side)
            for k in range(start, stop, 1 if is_rising else -1):
                add_row(weights, columns.rows[k], side)
                threshold = _threshold(columns, j, k, is_rising)
                if not np.isnan(threshold):
                    for joins in range(1 + has_missing):
                        for c in range(len(totals)):
                            near[c] = side[c] + joins * missing[c]
                            far[c] = max(totals[c] - near[c], 0.0)
                        cost = _cost(near, weights, criterion) + _cost(far, weights, criterion)
                        best = _better(
                            best, Cut(cost, j, threshold, _side(is_rising, joins > 0, has_missing))
                        )
        if has_missing:
            for c in range(len(totals)):
                far[c] = max(totals[c] - missing[c], 0.0)
            cost = _cost(missing, weights, criterion) + _cost(far, weights, criterion)
            best = _better(best, Cut(cost, j, math.inf, RIGHT))
    return best


@inline
def _clear(sums: Floats) -> None:
    for c in range(len(sums)):
        sums[c] = 0.0


@inline_sum
def add_row(weights: Weights, i: int, sums: Floats) -> None:
    sums[np.uint64(weights.codes[i])] += weights.own[i]
    others = weights.others[i]
    tail = sums[len(others) :]
    for c in range(len(others)):
        tail[c] += others[c]


@jit
def cost_of(sums: Floats, weights: Weights, criterion: int) -> float:
    return _cost(sums, weights, criterion)


@inline_sum
def _cost(sums: Floats, weights: Weights, criterion: int) -> float:
    total = largest = squares = 0.0
    if criterion == NORMALISER:  # with two classes, the weight against one is that for the other
        count = max(weights.others.shape[1], 1)
        against = sums[count:]
        for c in range(count):
            total += math.sqrt(sums[c] * against[c])
        return 2 * total
    for weight in sums:
        total, largest, squares = total + weight, max(largest, weight), squares + weight * weight
    return total - (largest if criterion == ERROR else squares / max(total, 1e-300))

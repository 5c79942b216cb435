"""A sum of stumps as one step function for each feature.

Prediction is then a binary search for each value, so its time hardly depends on the number of
rounds.
"""

from contextlib import nullcontext
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin.core.types import Floats, Integers, Matrix
from widemargin.numerics.jit import inline, jit
from widemargin.numerics.rows import Rows, entry, span
from widemargin.numerics.threads import ThreadPool, thread_pool
from widemargin.numerics.validation import as_rows

_MIN_THREADED_WORK = 2**22


class Scorecard(NamedTuple):
    """A table of points for each bin of each feature. A bin is an interval, or the missing values.

    A row's scores are the intercept plus the points of its bins. The bin that holds zero has no
    points, so only the stored values of a sparse row need looking up.
    """

    intercept: Floats
    features: Integers
    """The features that some stump splits on."""
    starts: Integers
    """Feature k has the bins ``starts[k]:starts[k + 1]``: its intervals, then missing values."""
    upper_bounds: Floats
    """Each interval's inclusive upper bound, the last of which is ∞. NaN for missing values."""
    points: Floats
    """Of shape (n_bins, n_scores)."""

    def scores(self, X: Matrix, n_jobs: int | None = None) -> Floats:
        """Return the scores of each row. NaN is a missing value."""
        rows = as_rows(X, ThreadPool(), allow_missing=True)
        positions = np.zeros(rows.n_features, np.uint32)
        positions[self.features] = np.arange(1, len(self.features) + 1)
        scores = np.tile(self.intercept, (rows.n_samples, 1))

        def score_chunk(chunk: slice) -> None:
            _add_points(rows, chunk.start, chunk.stop, self, positions, scores)

        work = 8 * rows.values.size
        is_threaded = work > _MIN_THREADED_WORK
        with thread_pool(n_jobs) if is_threaded else nullcontext(ThreadPool()) as pool:
            pool.run(score_chunk, rows.n_samples, work)
        return scores

    def bins(self) -> list[tuple[int, str, Floats]]:
        """Return each bin's feature, its description in words, and its points."""
        bins: list[tuple[int, str, Floats]] = []
        ranges = pairwise(self.starts)
        for feature, (start, stop) in zip(self.features.tolist(), ranges, strict=True):
            names = [*_describe_intervals(self.upper_bounds[start : stop - 2]), "missing"]
            for name, points in zip(names, self.points[start:stop], strict=True):
                bins.append((feature, name, points))
        return bins


def _describe_intervals(thresholds: Floats) -> list[str]:
    if not len(thresholds):
        return ["any value"]
    bounds = [f"{threshold:.12g}" for threshold in thresholds]
    between = [f"over {low}, up to {high}" for low, high in pairwise(bounds)]
    return [f"up to {bounds[0]}", *between, f"over {bounds[-1]}"]


def merge_stumps(
    intercept: Floats,
    features: Integers,
    thresholds: Floats,
    missing_goes_right: NDArray[np.bool_],
    left_votes: Floats,
    right_votes: Floats,
) -> Scorecard:
    """Return the scorecard that equals an intercept plus stumps, given as parallel arrays."""
    used_features = np.unique(features)
    upper_bounds = [np.empty(0)]
    tables = [np.empty((0, len(intercept)))]
    for feature in used_features:
        stumps = np.flatnonzero(features == feature)
        left = left_votes[stumps]
        right = right_votes[stumps]
        bounds, bins = np.unique(np.append(thresholds[stumps], np.inf), return_inverse=True)
        jumps = np.zeros((len(bounds) + 1, len(intercept)))
        np.add.at(jumps, bins[:-1] + 1, right - left)
        table = jumps.cumsum(axis=0) + left.sum(axis=0)
        table[-1] = np.where(missing_goes_right[stumps, None], right, left).sum(axis=0)
        points_at_zero = table[np.searchsorted(bounds, 0.0)]
        intercept = intercept + points_at_zero
        tables.append(table - points_at_zero)
        # Adding 0 turns −0 into +0, since `_find_bin` reads sign bits.
        upper_bounds.append(np.append(bounds + 0.0, np.nan))
    starts = np.cumsum([len(table) for table in tables])
    return Scorecard(
        intercept, used_features, starts, np.concatenate(upper_bounds), np.vstack(tables)
    )


@jit
def _add_points(
    rows: Rows,
    first_row: int,
    stop_row: int,
    scorecard: Scorecard,
    positions: NDArray[np.uint32],
    scores: Floats,
) -> None:
    """Add the points of a range of rows to their scores.

    ``positions`` holds each feature's position in the scorecard counted from 1, or 0 if unused.
    """
    _, _, starts, upper_bounds, points = scorecard
    for i in range(first_row, stop_row):
        start, n_values = span(rows, i)
        first_score = 0.0  # kept in a register, since it is the only one for two classes
        for k in range(n_values):
            j, x = entry(rows, start, k)
            if positions[j]:
                first_bin = starts[positions[j] - np.uint32(1)]
                missing_bin = starts[positions[j]] - 1
                found = _find_bin(upper_bounds, first_bin, missing_bin, x)
                first_score += points[found, 0]
                c = 1
                while c < points.shape[1]:
                    scores[i, c] += points[found, c]
                    c += 1
        scores[i, 0] += first_score


@inline
def _find_bin(upper_bounds: Floats, first_bin: int, missing_bin: int, x: float) -> np.uint64:
    """Return the bin of x, by a binary search that has no branch to mispredict."""
    low = first_bin
    size = missing_bin - first_bin
    while size > 1:
        half = size >> 1
        difference = np.float64(upper_bounds[np.uint64(low + half - 1)] - x)
        is_above_mask = difference.view(np.int64) >> 63  # all ones if x is above the bound
        low += half & is_above_mask  # type: ignore[assignment]
        size -= half
    return np.uint64(missing_bin if np.isnan(x) else low)

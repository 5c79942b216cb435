"""A sum of stumps as one step function for each column, so that time does not grow with rounds."""

from contextlib import nullcontext
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin.core.types import Floats, Integers, Matrix
from widemargin.numerics.jit import inline, jit
from widemargin.numerics.rows import Rows, entry, span
from widemargin.numerics.threads import ThreadPool, thread_pool
from widemargin.numerics.validation import as_rows

_THREADED_WORK = 2**22


class Scorecard(NamedTuple):
    """A row's scores are ``base`` plus a line of ``points`` for each column. Zero gets none."""

    base: Floats
    features: Integers
    starts: Integers
    """Column k has the lines from ``starts[k]``: one for each interval, then one for missing."""
    ceilings: Floats
    """The highest value of each interval. The last is infinite."""
    points: Floats

    def scores(self, X: Matrix, n_jobs: int | None = None) -> Floats:
        rows = as_rows(X, ThreadPool(), allow_missing=True)
        places = np.zeros(rows.n_features, np.uint32)
        places[self.features] = np.arange(1, len(self.features) + 1)
        scores = np.tile(self.base, (rows.n_samples, 1))

        def job(share: slice) -> None:
            _add_points(rows, share.start, share.stop, self, places, scores)

        work = 8 * rows.values.size
        with thread_pool(n_jobs) if work > _THREADED_WORK else nullcontext(ThreadPool()) as pool:
            pool.run(job, rows.n_samples, work)
        return scores

    def lines(self) -> list[tuple[int, str, Floats]]:
        """Return each line's column, its interval in words, and its points."""
        lines: list[tuple[int, str, Floats]] = []
        for feature, (start, stop) in zip(
            self.features.tolist(), pairwise(self.starts), strict=True
        ):
            cuts = [f"{ceiling:.12g}" for ceiling in self.ceilings[start : stop - 2]]
            between = [f"over {low}, up to {high}" for low, high in pairwise(cuts)]
            names = [f"up to {cuts[0]}", *between, f"over {cuts[-1]}"] if cuts else ["any value"]
            lines += zip(
                [feature] * (stop - start),
                [*names, "missing"],
                self.points[start:stop],
                strict=True,
            )
        return lines


def fold_stumps(
    base: Floats,
    features: Integers,
    thresholds: Floats,
    missing_goes_right: NDArray[np.bool_],
    left: Floats,
    right: Floats,
) -> Scorecard:
    used, ceilings, tables = np.unique(features), [np.empty(0)], [np.empty((0, len(base)))]
    for feature in used:
        own = np.flatnonzero(features == feature)
        tops, places = np.unique(np.append(thresholds[own], np.inf), return_inverse=True)
        table = np.zeros((len(tops) + 1, len(base)))
        np.add.at(table, places[:-1] + 1, right[own] - left[own])
        table = table.cumsum(axis=0) + left[own].sum(axis=0)
        table[-1] = np.where(missing_goes_right[own, None], right[own], left[own]).sum(axis=0)
        at_zero = table[np.searchsorted(tops, 0.0)]
        base = base + at_zero
        tables.append(table - at_zero)
        ceilings.append(np.append(tops + 0.0, np.nan))  # never −0, whose sign would count
    starts = np.cumsum([len(table) for table in tables])
    return Scorecard(base, used, starts, np.concatenate(ceilings), np.vstack(tables))


@jit
def _add_points(
    rows: Rows, first: int, last: int, card: Scorecard, places: Any, scores: Floats
) -> None:
    _, _, starts, ceilings, points = card
    for i in range(first, last):
        (start, count), total = span(rows, i), 0.0
        for k in range(count):
            j, x = entry(rows, start, k)
            if places[j]:
                line = _find_line(
                    ceilings, starts[places[j] - np.uint32(1)], starts[places[j]] - 1, x
                )
                total += points[line, 0]
                c = 1
                while c < points.shape[1]:
                    scores[i, c] += points[line, c]
                    c += 1
        scores[i, 0] += total


@inline
def _find_line(ceilings: Floats, line: Any, missing: int, x: float) -> Any:
    """Search by halves, with arithmetic on signs, since a branch would be mispredicted."""
    count = missing - line
    while count > 1:
        half = count >> 1
        line += half & np.float64(ceilings[np.uint64(line + half - 1)] - x).view(np.int64) >> 63
        count -= half
    return np.uint64(missing if np.isnan(x) else line)

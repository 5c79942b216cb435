"""Solving on a copy of X in which the columns that lie far from zero are centred.

An intercept absorbs any shift of a column, so the optimum and the multipliers stay the same. But a
timestamp or a year makes all the rows nearly parallel, which stalls coordinate descent. Only a
column whose values are within a factor of 2 of each other is centred, and so the subtraction is
exact (Sterbenz's lemma): a certificate on the copy is one on X.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.core.types import Floats, Integers
from widemargin.linear.problem import PrimalDual, Problem
from widemargin.linear.solver_selection import Method, SolverSettings, SolverState
from widemargin.numerics.jit import jit
from widemargin.numerics.matvec import WeightedRows
from widemargin.numerics.memory import has_room
from widemargin.numerics.rows import Rows, add_scaled, entry, span
from widemargin.numerics.threads import ThreadPool
from widemargin.numerics.validation import read_only

_MIN_SHARE = 0.9  # of a row's squared norm, that offsets must make up to be worth a copy
_MAX_DEVIATION = 1 / 3  # of a column's values from its first, relative to that


@dataclass(frozen=True)
class CentredRows:
    """Rows less an offset for each column, which all outputs share."""

    rows: Rows
    offsets: Floats

    def run_solvers(
        self,
        problem: Problem,
        start: PrimalDual,
        settings: SolverSettings,
        pool: ThreadPool,
        method: Method,
    ) -> Iterator[SolverState]:
        """Do as `run_solvers` does, for a problem on X. ``method`` solves it on the copy."""
        start = replace(start, intercept=start.intercept + self.offsets @ start.coef)
        for state in method(replace(problem, rows=self.rows), start, settings, pool):
            point = state.best.point
            point = replace(point, intercept=point.intercept - self.offsets @ point.coef)
            yield replace(state, best=replace(state.best, point=point))


def mean_row(rows: Rows, pool: ThreadPool) -> Floats:
    """Return the mean of each column."""
    return WeightedRows(rows, np.full(rows.n_samples, 1 / rows.n_samples), pool).sum()


def centre_offset_columns(rows: Rows, pool: ThreadPool) -> CentredRows | None:
    """Return a centred copy, or None if offsets do not dominate the rows or it would not fit."""
    n_near = np.zeros(rows.n_features, np.int64)
    if not (_count_near(rows, np.zeros(rows.n_features), n_near) and has_room(rows.values.nbytes)):
        return None
    means = mean_row(rows, pool)
    offsets = np.where(n_near == rows.n_samples, means, 0).astype(rows.values.dtype).astype(float)
    values = rows.values.copy()
    squared_norms = np.empty(rows.n_samples)
    _subtract(rows, offsets, values, squared_norms)
    centred = rows._replace(values=read_only(values), squared_norms=squared_norms)
    return CentredRows(centred, offsets)


@jit
def _count_near(rows: Rows, first: Floats, n_near: Integers) -> bool:
    """Count for each column the leading rows that are near the first.

    Return whether the columns in which all are near dominate it. Most data fail within a few rows.
    """
    add_scaled(rows, 0, 1.0, first)
    for i in range(rows.n_samples):
        start, n_values = span(rows, i)
        squared_offsets = 0.0
        for k in range(n_values):
            j, x = entry(rows, start, k)
            if n_near[j] == i and abs(x - first[j]) < _MAX_DEVIATION * abs(first[j]):
                n_near[j] += 1
                squared_offsets += first[j] ** 2
        if squared_offsets <= _MIN_SHARE * rows.squared_norms[0]:
            return False
    return True


@jit
def _subtract(
    rows: Rows, offsets: Floats, values: NDArray[np.floating[Any]], squared_norms: Floats
) -> None:
    for i in range(rows.n_samples):
        start, n_values = span(rows, i)
        total = 0.0
        for k in range(n_values):
            j, x = entry(rows, start, k)
            values[start + k] = x - offsets[j]
            total += (x - offsets[j]) ** 2
        squared_norms[i] = total

"""Solving in the span of the rows, when features far outnumber them.

Under the plain L2 penalty the optimal w is a combination of the rows. A pivoted Cholesky
factorisation XXᵀ = LLᵀ gives each row's coordinates in an orthonormal basis of their span, so the
problem on L has the same optimum and multipliers, with at most n_samples features. Its solution is
mapped back and certified on X itself. If rounding has spoilt it, the solvers go on from the
best point so far.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpstrf

from widemargin.core.types import Floats
from widemargin.linear.problem import PrimalDual, Problem
from widemargin.linear.solver_selection import (
    Method,
    SolverSettings,
    SolverState,
    combine_best,
    run_solvers,
)
from widemargin.numerics.gram import BLOCK_SPEEDUP
from widemargin.numerics.losses import LOG_LOSS
from widemargin.numerics.matvec import WeightedRows, parallel_sum
from widemargin.numerics.rows import Dense, Rows
from widemargin.numerics.threads import ThreadPool
from widemargin.numerics.validation import as_rows

_MIN_FEATURES_PER_ROW = 2
_MAX_ROWS = 3000
_PASSES_SAVED = 50  # over X, for each output: about what an iterative solver takes
_PASSES_SAVED_UNDER_LOG_LOSS = 20
_BLOCK_FEATURES = 512


def is_worthwhile(rows: Rows, loss: int, n_outputs: int) -> bool:
    """Return whether the rows' Gram matrix costs less than it is likely to save."""
    passes_saved = n_outputs * (_PASSES_SAVED_UNDER_LOG_LOSS if loss == LOG_LOSS else _PASSES_SAVED)
    return (
        isinstance(rows, Dense)
        and rows.n_features >= _MIN_FEATURES_PER_ROW * rows.n_samples
        and rows.n_samples <= min(_MAX_ROWS, BLOCK_SPEEDUP * passes_saved)
    )


class RowSpace:
    """An orthonormal basis of the span of dense rows, which all outputs share."""

    def __init__(self, rows: Rows, fit_intercept: bool, pool: ThreadPool) -> None:
        # An intercept lets the rows be centred, so that an offset costs XXᵀ no digits.
        self._centre_weights = np.full(rows.n_samples, fit_intercept / rows.n_samples)
        self._centre = WeightedRows(rows, self._centre_weights, pool).sum()
        factor, pivots, rank, _ = dpstrf(_row_gram(rows, self._centre, pool), lower=True)
        factor = np.tril(factor[:, :rank])
        self.rank = rank
        self._basis_rows = pivots[:rank] - 1
        self._triangle = factor[:rank]
        self.coordinates = as_rows(factor[np.argsort(pivots)], pool)

    def run_solvers(
        self,
        problem: Problem,
        start: PrimalDual,
        settings: SolverSettings,
        pool: ThreadPool,
        method: Method = run_solvers,
    ) -> Iterator[SolverState]:
        """Do as `run_solvers` does. ``method`` solves the problem in the span.

        A step is as many there as pay for the passes over X.
        """
        reduced = replace(problem, rows=self.coordinates)
        states = method(reduced, self._project(problem, start, pool), settings, pool)
        steps_per_pass = max(1, problem.rows.n_features // problem.rows.n_samples)
        best = None
        for n_steps, state in enumerate(states, 1):
            if state.stop_reason or n_steps % steps_per_pass == 0:
                lifted = problem.assess(self._lift(problem, state.best.point, pool), pool).iterate
                if lifted.gap <= settings.tol:
                    yield SolverState(lifted, state.solver, "converged")
                    return
                best = combine_best(best or problem.primal_iterate(start, pool), lifted)
                yield SolverState(best, state.solver)
        assert best is not None  # the last state has a stop_reason
        yield from run_solvers(problem, best.point, settings, pool)

    def _project(self, problem: Problem, point: PrimalDual, pool: ThreadPool) -> PrimalDual:
        """Return the point with w replaced by its coordinates in the basis."""
        if not point.coef.any():
            return replace(point, coef=point.coef[: self.rank])
        centre_score = self._centre @ point.coef
        scores = problem.scores(point.coef, -centre_score, pool)[self._basis_rows]
        coef = solve_triangular(self._triangle, scores, lower=True, check_finite=False)
        return PrimalDual(
            np.ascontiguousarray(coef), point.intercept + centre_score, point.multipliers
        )

    def _lift(self, problem: Problem, point: PrimalDual, pool: ThreadPool) -> PrimalDual:
        """Return the point with coordinates in the basis replaced by w."""
        weights = np.zeros_like(point.multipliers)
        weights[self._basis_rows] = solve_triangular(
            self._triangle, point.coef, trans="T", lower=True, check_finite=False
        )
        weights -= np.multiply.outer(self._centre_weights, weights.sum(axis=0))
        coef = problem.Xt_dot(weights, pool)
        return PrimalDual(coef, point.intercept - self._centre @ coef, point.multipliers)


def _row_gram(rows: Rows, centre: Floats, pool: ThreadPool) -> Floats:
    """Return XXᵀ, for the rows less the centre."""
    X = rows.values.reshape(rows.n_samples, rows.n_features)

    def accumulate(chunk: slice, gram: Floats) -> None:
        buffer = np.empty((len(X), _BLOCK_FEATURES))
        product = np.empty_like(gram)
        for start in range(chunk.start, chunk.stop, _BLOCK_FEATURES):
            features = slice(start, min(start + _BLOCK_FEATURES, chunk.stop))
            block = buffer[:, : features.stop - start]
            np.subtract(X[:, features], centre[features], out=block)
            gram += np.matmul(block, block.T, out=product)

    work = X.size * len(X) / BLOCK_SPEEDUP
    return parallel_sum(pool, rows.n_features, work, (len(X), len(X)), accumulate)

"""The direct solver of least squares and ridge regression: one factorisation for all the targets.

The squared error has a constant Hessian, so one Newton step solves it, and a few more remove its
rounding errors. With no penalty the Hessian may be singular. A pivoted Cholesky factorisation of
its correlations then finds the columns that depend on others, and each step is the one of least
norm. That squares the condition number, so if the certificate is not met, a pivoted QR
factorisation of a dense X takes its place (the corrected semi-normal equations; Björck, 1987).
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import qr, solve_triangular
from scipy.linalg.lapack import dpotrs, dpstrf

from widemargin.core.types import Floats, Integers
from widemargin.linear.column_spread import ColumnSpread
from widemargin.linear.hessian import MAX_CHOLESKY_FEATURES, CholeskySystem, NewtonSystem
from widemargin.linear.problem import PrimalDual, Problem
from widemargin.linear.row_space import RowSpace
from widemargin.linear.solver_selection import (
    SolverSettings,
    SolverState,
    combine_best,
    run_solvers,
    uses_cholesky,
)
from widemargin.numerics.columns import as_matrix
from widemargin.numerics.gram import BLOCK_SPEEDUP
from widemargin.numerics.matvec import WeightedRows, parallel_sum
from widemargin.numerics.rows import Dense
from widemargin.numerics.threads import ThreadPool

_MAX_STEPS = 4  # with one factorisation

_MIN_FLOAT32_FEATURES = 128  # with fewer, the passes over X cost more than the Gram matrix
_MAX_FLOAT32_SQUARED_NORM = 1e30
_BLOCK_ROWS = 1024

# A column depends on the others if they leave less than this of its standard deviation.
_GRAM_RANK_TOL = 1e-6
_QR_RANK_TOL = 1e-10
_ROUNDING_TOL = 1e-12


def direct_solver(problem: Problem, pool: ThreadPool) -> "DirectSolver | None":
    """Return the solver of this problem for any targets, or None if X is too large to factorise."""
    rows = problem.rows
    if not isinstance(rows, Dense):
        return DirectSolver(problem, None, pool) if uses_cholesky(problem) else None
    if min(rows.n_samples, rows.n_features) > MAX_CHOLESKY_FEATURES:
        return None
    if rows.n_features <= min(1.5 * rows.n_samples, MAX_CHOLESKY_FEATURES):
        return DirectSolver(problem, None, pool)
    space = RowSpace(rows, problem.fit_intercept, pool)
    if not space.rank:
        return None
    return DirectSolver(replace(problem, rows=space.coordinates), space, pool)


@dataclass(frozen=True, kw_only=True)
class _RetargetedProblem(Problem):
    """A problem with the rows and costs of another, whose columns need not be measured again."""

    original: Problem

    @cached_property
    def column_spread(self) -> ColumnSpread:
        return self.original.column_spread


class DirectSolver:
    """A factorised Hessian, which serves each problem that has the same rows and costs."""

    def __init__(self, problem: Problem, space: RowSpace | None, pool: ThreadPool) -> None:
        self._problem = problem
        self._space = space
        self._curvatures = 2 * problem.terms.costs
        rows = WeightedRows(problem.rows, self._curvatures, pool)
        self._precise_system: NewtonSystem | None = None
        """The slower factorisation, once a target has needed it."""
        self._system: NewtonSystem
        if not problem.is_penalised:
            self._system = _LeastNormSystem(rows, problem)
        elif self._suits_float32():
            self._system = _Float32System(rows, problem, pool)
        else:
            self._system = CholeskySystem(rows, problem.fit_intercept)

    def singular_values(self) -> Floats:
        """Return the non-zero singular values of the centred and weighted X, under no penalty."""
        system = self._precise_system or self._system
        assert isinstance(system, _LeastNormSystem)
        return np.asarray(np.sqrt(system.eigenvalues() / 2))

    def run_solvers(
        self, problem: Problem, start: PrimalDual, settings: SolverSettings, pool: ThreadPool
    ) -> Iterator[SolverState]:
        """Solve a problem, yielding the state after each step, as `run_solvers` does."""
        if self._space:
            return self._space.run_solvers(problem, start, settings, pool, self._run)
        return self._run(problem, start, settings, pool)

    def _run(
        self, problem: Problem, start: PrimalDual, settings: SolverSettings, pool: ThreadPool
    ) -> Iterator[SolverState]:
        """Take Newton steps from zero coefficients. Should they fail, the other solvers go on."""
        problem = _RetargetedProblem(
            problem.rows,
            problem.terms,
            problem.fit_intercept,
            *problem.penalty,
            original=self._problem,
        )
        best = None
        for system in self._systems():
            coef = np.zeros(problem.rows.n_features)
            intercept = start.intercept
            scores = np.full(problem.rows.n_samples, intercept)
            for _ in range(_MAX_STEPS):
                multipliers = self._curvatures * (problem.terms.targets - scores)
                neg_gradient = problem.Xt_dot(multipliers, pool) - problem.l2 * coef
                coef_step, intercept_step = system.solve(neg_gradient, float(multipliers.sum()))
                coef = coef + coef_step
                intercept += intercept_step
                multipliers -= self._curvatures * problem.scores(coef_step, intercept_step, pool)
                iterate, scores, _ = problem.assess(PrimalDual(coef, intercept, multipliers), pool)
                best = combine_best(best or iterate, iterate)
                if best.gap <= settings.tol:
                    yield SolverState(best, "newton", "converged")
                    return
                yield SolverState(best, "newton")
        assert best is not None
        yield from run_solvers(problem, best.point, settings, pool)

    def _systems(self) -> Iterator[NewtonSystem]:
        yield self._system
        is_dense = isinstance(self._problem.rows, Dense)
        if self._suits_float32() or (is_dense and not self._problem.is_penalised):
            self._precise_system = self._precise_system or self._make_precise_system()
            yield self._precise_system

    def _make_precise_system(self) -> NewtonSystem:
        rows = WeightedRows(self._problem.rows, self._curvatures, ThreadPool())
        if self._problem.is_penalised:
            return CholeskySystem(rows, self._problem.fit_intercept)
        return _LeastNormSystem(rows, self._problem, use_qr=True)

    def _suits_float32(self) -> bool:
        rows = self._problem.rows
        return (
            isinstance(rows, Dense)
            and rows.values.dtype == np.float32
            and rows.n_features >= _MIN_FLOAT32_FEATURES
            and rows.squared_norms.max() < _MAX_FLOAT32_SQUARED_NORM
        )


class _Float32System(CholeskySystem):
    """Forms the Gram matrix in float32, in half the time. The gradients stay in float64."""

    def __init__(self, rows: WeightedRows, problem: Problem, pool: ThreadPool) -> None:
        self._pool = pool
        self._X = as_matrix(problem.rows)
        self._shares = problem.terms.costs / problem.terms.costs.sum()
        super().__init__(rows, problem.fit_intercept)

    def _gram(self, rows: WeightedRows) -> Floats:
        centre = self._centre.astype(np.float32)
        roots = np.sqrt(self._shares).astype(np.float32)[:, None]

        def accumulate(chunk: slice, gram: Floats) -> None:
            for start in range(chunk.start, chunk.stop, _BLOCK_ROWS):
                part = slice(start, min(start + _BLOCK_ROWS, chunk.stop))
                block = self._X[part] - centre
                block *= roots[part]
                gram += block.T @ block

        shape = (len(centre), len(centre))
        work = self._X.size * len(centre) / BLOCK_SPEEDUP
        return self._total_weight * parallel_sum(self._pool, len(roots), work, shape, accumulate)


class _LeastNormSystem(NewtonSystem):
    """Solves the system with no penalty. Of the steps that do, it gives the one of least norm."""

    def __init__(self, rows: WeightedRows, problem: Problem, *, use_qr: bool = False) -> None:
        super().__init__(rows, problem.fit_intercept)
        spread = problem.column_spread
        varying = np.flatnonzero(~spread.is_constant)
        scales = np.sqrt(self._total_weight * spread.variance[varying])
        if not len(varying):
            factor, order = np.empty((0, 0)), varying
        elif use_qr:
            X = (as_matrix(problem.rows)[:, varying] - self._centre[varying]) / scales
            factor, order = _pivoted_qr(np.sqrt(2 * problem.terms.costs)[:, None] * X)
        else:
            gram = rows.gram(self._centre)[np.ix_(varying, varying)]
            factor, order = _pivoted_cholesky(gram / scales / scales[:, None])
        rank = len(factor)
        scales = scales[order]
        self._columns = varying[order]
        self._factor = factor * scales
        """R, such that RᵀR is the Hessian of those columns. The first of them span the others."""
        self._null_space: NDArray[Any] = np.empty((len(order), 0))
        if rank < len(order):
            combinations = solve_triangular(factor[:, :rank], factor[:, rank:], check_finite=False)
            combinations[np.abs(combinations) < _ROUNDING_TOL] = 0
            vectors = np.vstack([-combinations, np.eye(len(order) - rank)]) / scales[:, None]
            self._null_space = qr(vectors, mode="economic", check_finite=False)[0]

    def eigenvalues(self) -> Floats:
        """Return the non-zero eigenvalues of the Hessian, largest first."""
        values = np.linalg.eigvalsh(self._factor @ self._factor.T)
        return np.asarray(np.maximum(values[::-1], 0), np.float64)

    def _solve_centred(self, rhs: Floats) -> Floats:
        rank = len(self._factor)
        ordered = np.zeros(len(self._columns))
        if rank:
            ordered[:rank], _ = dpotrs(self._factor[:, :rank], rhs[self._columns[:rank]])
        step = np.zeros(len(rhs))
        step[self._columns] = ordered - self._null_space @ (ordered @ self._null_space)
        return step


def _pivoted_cholesky(gram: Floats) -> tuple[Floats, Integers]:
    """Return R, with a row for each independent column, and the order of its columns."""
    factor, pivots, rank, _ = dpstrf(gram, _GRAM_RANK_TOL**2, lower=True)
    return np.tril(factor[:, :rank]).T, pivots - 1


def _pivoted_qr(X: Floats) -> tuple[Floats, Integers]:
    """Return what `_pivoted_cholesky` does for XᵀX, from X itself."""
    _, factor, order = qr(X, mode="raw", pivoting=True, overwrite_a=True, check_finite=False)
    rank = np.count_nonzero(np.abs(factor.diagonal()) > _QR_RANK_TOL)
    return np.asarray(factor[:rank], np.float64), np.asarray(order, np.int64)

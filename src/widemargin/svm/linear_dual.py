"""Solves a kernel SVM's dual over explicit features, by the solvers of the linear models.

In classification that is the hinge loss. The ε-insensitive loss is the mean of two absolute errors,
about y − ε and y + ε, less ε. So in regression each row is given twice, with half its weight.
"""

import time
from dataclasses import replace

import numpy as np

from widemargin.core.types import Matrix
from widemargin.linear.hard_margin import HardMarginProblem
from widemargin.linear.problem import Iterate, LossTerms, PrimalDual, Problem
from widemargin.linear.solver_selection import SolverSettings, run_solvers
from widemargin.numerics.losses import ABSOLUTE_ERROR, HINGE
from widemargin.numerics.threads import ThreadPool
from widemargin.numerics.validation import as_rows
from widemargin.svm.dual import Dual


def solve_linear_dual(
    X: Matrix, dual: Dual, start: PrimalDual | None, tol: float, deadline: float, pool: ThreadPool
) -> Iterate:
    """Return the best point once the relative gap is within ``tol``, or at the deadline."""
    if not dual.is_regression():
        terms = LossTerms(HINGE, dual.y, dual.upper - dual.lower)
        kind = HardMarginProblem if dual.is_hard_margin() else Problem
        return _solve(kind(as_rows(X, pool), terms, True), start, tol, 0.0, deadline, pool)
    if not dual.epsilon:
        terms = LossTerms(ABSOLUTE_ERROR, dual.y, dual.upper)
        return _solve(Problem(as_rows(X, pool), terms, True), start, tol, 0.0, deadline, pool)

    assert isinstance(X, np.ndarray)
    half_C = dual.upper / 2
    targets = np.concatenate([dual.y - dual.epsilon, dual.y + dual.epsilon])
    terms = LossTerms(ABSOLUTE_ERROR, targets, np.tile(half_C, 2))
    if start:
        beta = start.multipliers
        halves = [np.maximum(beta, 0) - half_C, np.minimum(beta, 0) + half_C]
        start = replace(start, multipliers=np.concatenate(halves))
    problem = Problem(as_rows(np.vstack([X, X]), pool), terms, True)
    best = _solve(problem, start, tol, dual.epsilon * float(dual.upper.sum()), deadline, pool)
    multipliers = best.point.multipliers.reshape(2, -1).sum(axis=0)
    return replace(best, point=replace(best.point, multipliers=multipliers))


def _solve(
    problem: Problem,
    start: PrimalDual | None,
    tol: float,
    offset: float,
    deadline: float,
    pool: ThreadPool,
) -> Iterate:
    """Solve a problem whose objective is ``offset`` too high."""
    settings = SolverSettings(tol=tol * 1e-3 if offset else tol, first="dual_cd" if start else None)
    for state in run_solvers(problem, start or problem.origin(), settings, pool):
        best = Iterate(
            state.best.point, state.best.objective - offset, state.best.lower_bound - offset
        )
        if best.gap <= tol or time.perf_counter() > deadline:
            break
    return best

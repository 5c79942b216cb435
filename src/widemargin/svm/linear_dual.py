"""Solves a kernel SVM's dual over explicit features, by the solvers of the linear models."""

import time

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
    if dual.is_regression():
        terms = LossTerms(ABSOLUTE_ERROR, dual.y, dual.upper, dual.epsilon)
    else:
        terms = LossTerms(HINGE, dual.y, dual.upper - dual.lower)
    kind = HardMarginProblem if dual.is_hard_margin() else Problem
    problem = kind(as_rows(X, pool), terms, True)
    settings = SolverSettings(tol=tol, first="dual_cd" if start else None)
    for state in run_solvers(problem, start or problem.origin(), settings, pool):
        if state.best.gap <= tol or time.perf_counter() > deadline:
            break
    return state.best

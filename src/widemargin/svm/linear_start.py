"""A start for SMO under the linear kernel, from the solvers that keep w itself.

SMO moves two multipliers at a time, by steps that shrink with the square of the largest column. On
unscaled data it would need billions of them, where Newton's method needs a few dozen.
"""

import time

from widemargin.core.types import Floats, Matrix
from widemargin.linear.hard_margin import HardMarginProblem
from widemargin.linear.problem import LossTerms, Problem
from widemargin.linear.solver_selection import SolverSettings, run_solvers
from widemargin.numerics.losses import HINGE
from widemargin.numerics.threads import ThreadPool
from widemargin.numerics.validation import as_rows
from widemargin.svm.dual import Dual

_TOL = 1e-9


def linear_start(X: Matrix, dual: Dual, deadline: float, pool: ThreadPool) -> Floats:
    """Return multipliers for the dual of two classes, close to its optimum."""
    costs = dual.high - dual.low
    kind = HardMarginProblem if dual.is_hard() else Problem
    problem = kind(as_rows(X, pool), LossTerms(HINGE, dual.targets, costs), fit_intercept=True)
    for standing in run_solvers(problem, problem.origin(), SolverSettings(tol=_TOL), pool):
        beta = standing.best.point.multipliers
        if time.perf_counter() > deadline:
            break
        pool.raise_if_cancelled()
    return beta

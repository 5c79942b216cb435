"""A warm start for SMO under the linear kernel, from the solvers of the linear SVM.

SMO updates two coefficients at a time, by steps that shrink with the square of the largest feature.
On unscaled data it would need billions of them, where Newton's method needs a few dozen.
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

SMO_TRIAL_ITER = 2000
"""SMO goes first, for this many iterations. They solve an easy dual sooner than Newton starts."""

_TOL = 1e-9


def linear_start(X: Matrix, dual: Dual, deadline: float, pool: ThreadPool) -> Floats:
    """Return dual coefficients close to the optimum of a classification dual."""
    weighted_C = dual.upper - dual.lower
    problem_type = HardMarginProblem if dual.is_hard_margin() else Problem
    problem = problem_type(
        as_rows(X, pool), LossTerms(HINGE, dual.y, weighted_C), fit_intercept=True
    )
    for state in run_solvers(problem, problem.origin(), SolverSettings(tol=_TOL), pool):
        dual_coef = state.best.point.multipliers
        if time.perf_counter() > deadline:
            break
        pool.raise_if_cancelled()
    return dual_coef

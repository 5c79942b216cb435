"""A start for SMO under the linear kernel, from the solvers that keep w itself.

SMO moves two multipliers at a time, by steps that shrink with the square of the largest column. On
unscaled data it would need billions of them, where Newton's method needs a few dozen.
"""

import time

from widemargin.compute.admit import as_rows
from widemargin.compute.losses import HINGE
from widemargin.compute.threads import Team
from widemargin.core.arrays import Floats, Matrix
from widemargin.linear.hard_margin import HardMarginProblem
from widemargin.linear.problem import Problem, Terms
from widemargin.linear.route import Settings, follow
from widemargin.svm.dual import Dual

_TOL = 1e-9


def linear_start(X: Matrix, dual: Dual, deadline: float, team: Team) -> Floats:
    """Return multipliers for the dual of two classes, close to its optimum."""
    costs = dual.high - dual.low
    kind = HardMarginProblem if dual.is_hard() else Problem
    problem = kind(as_rows(X, team), Terms(HINGE, dual.targets, costs), fit_intercept=True)
    for standing in follow(problem, problem.origin(), Settings(tol=_TOL), team):
        beta = standing.best.point.multipliers
        if time.perf_counter() > deadline:
            break
        team.checkpoint()
    return beta

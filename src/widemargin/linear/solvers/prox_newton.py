"""The proximal Newton method for one output under an L1 penalty (Yuan, Ho and Lin, 2012).

Most coefficients are zero, so the work is done on a working set of features. Newton steps on that
set go on until it is solved far better than the whole problem. Only then does a pass over all of X
compute the duality gap, and rank the features for the next set. Those inner steps never touch X,
which is why this method has its own loop in place of `newton.minimise`.

Each step is inexact (Dembo, Eisenstat and Steihaug, 1982), and no more exact than the tolerance on
the gap needs, since coordinate descent is slow to gain the last digits on correlated features.
"""

from collections.abc import Iterator

from widemargin.core.deadline import is_overdue
from widemargin.linear.problem import Iterate, PrimalDual, Problem
from widemargin.linear.solvers.lasso import LassoSubproblem
from widemargin.linear.solvers.smoothed_risk import SmoothedRisk
from widemargin.linear.solvers.working_features import select_features
from widemargin.numerics.columns import ColumnExtractor
from widemargin.numerics.threads import ThreadPool

_MAX_INNER_STEPS = 4
# The inner steps end when the largest KKT violation in the working set is below this fraction of
_INNER_TOL = 0.01  # its first value, or
_EXCLUDED_TOL = 0.3  # the largest violation outside the set.
_FORCING = 0.15  # the fraction of the violation that one step may leave
_SAFETY = 0.5  # the fraction of the tolerance on the gap that is aimed at


def solve(problem: Problem, start: PrimalDual, pool: ThreadPool, tol: float) -> Iterator[Iterate]:
    """Yield an iterate after each working set."""
    penalty = problem.penalty
    extractor = ColumnExtractor(problem.rows, pool)
    coef = start.coef.copy()
    intercept = start.intercept
    iterate, scores, _ = problem.assess(start, pool)
    risk = SmoothedRisk(problem, iterate)
    multipliers, curvatures = risk.differentiate(scores)
    Xt_dual = problem.Xt_dot(multipliers, pool)
    working = None
    while not risk.has_stalled:
        working, excluded_violation = select_features(
            extractor, penalty.l1, coef, Xt_dual, working, pool
        )
        working_coef = coef[working.features]
        inner_tol = final_violation = 0.0
        for inner_step in range(_MAX_INNER_STEPS):
            neg_gradient = working.negative_gradient(multipliers, problem.fit_intercept)
            violation = neg_gradient.max_violation(penalty, working_coef)
            if inner_step == 0:
                # The gap falls about in proportion to the violation, or faster under an L2 term.
                final_violation = _SAFETY * violation * tol / max(iterate.gap, tol)
                inner_tol = max(
                    _INNER_TOL * violation, _EXCLUDED_TOL * excluded_violation, final_violation
                )
            elif violation <= inner_tol or is_overdue():
                break
            enough = max(_FORCING * violation, final_violation)
            curvatures += risk.min_curvature * (problem.terms.costs > 0)
            subproblem = LassoSubproblem(working, curvatures, penalty, problem.fit_intercept, pool)
            coef_step, intercept_step = subproblem.solve(
                working_coef, neg_gradient, violation, iterate.gap, enough
            )

            score_changes = working.scores(coef_step, intercept_step)
            step_size, decrement = risk.line_search(
                working_coef, coef_step, scores, score_changes, multipliers
            )
            working_coef = working_coef + step_size * coef_step
            intercept = intercept + step_size * intercept_step
            scores = scores + step_size * score_changes
            multipliers, curvatures = risk.differentiate(scores)
            if risk.update_smoothing(multipliers, decrement):
                multipliers, curvatures = risk.differentiate(scores)
        coef[working.features] = working_coef
        iterate, scores, Xt_dual = problem.assess(PrimalDual(coef, intercept, multipliers), pool)
        yield iterate

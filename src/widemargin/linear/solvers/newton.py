"""Newton's method on the primal of `Problem` under the plain L2 penalty, with an exact line search.

It sees a loss only through `SmoothedRisk`, and ends when steps no longer change the objective.
"""

from collections.abc import Callable, Iterator

from widemargin.linear.hessian import System
from widemargin.linear.problem import Iterate, PrimalDual, Problem
from widemargin.linear.solvers.smoothed_risk import SmoothedRisk
from widemargin.numerics.matvec import WeightedRows, score
from widemargin.numerics.threads import ThreadPool


def solve(
    problem: Problem,
    start: PrimalDual,
    pool: ThreadPool,
    system: Callable[[WeightedRows, bool], System],
) -> Iterator[Iterate]:
    """Yield an iterate after each Newton step."""
    rows, weights, intercept = problem.rows, start.weights, start.intercept
    iterate, scores, _ = problem.assess(start, pool)
    risk = SmoothedRisk(problem.terms, iterate)
    while not risk.is_spent:
        multipliers, curvatures = risk.differentiate(scores)
        downhill = WeightedRows(rows, multipliers, pool).sum() - weights
        imbalance = float(multipliers.sum())
        step, shift = system(WeightedRows(rows, curvatures, pool), problem.fit_intercept).solve(
            downhill, imbalance
        )
        decrement = float(downhill @ step) + imbalance * shift

        changes = score(rows, step, shift, pool)
        length = risk.search_line(
            scores, changes, float(weights @ step), float(step @ step), decrement
        )
        weights, intercept = weights + length * step, intercept + length * shift
        multipliers, _ = risk.differentiate(scores + length * changes)
        iterate, scores, image = problem.assess(PrimalDual(weights, intercept, multipliers), pool)
        yield iterate
        unsolved = image - weights
        risk.after_step(multipliers, decrement, float(unsolved @ unsolved))

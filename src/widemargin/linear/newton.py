"""Newton's method on the primal of `Problem` under the plain L2 penalty, with an exact line search.

It sees a loss only through `SmoothedRisk`, and ends when steps no longer change the objective.
"""

from collections.abc import Callable, Iterator

from widemargin.compute.products import WeightedRows, score
from widemargin.compute.threads import Team
from widemargin.linear.curvature import System
from widemargin.linear.problem import Iterate, Point, Problem
from widemargin.linear.smoothing import SmoothedRisk


def solve(
    problem: Problem, start: Point, team: Team, system: Callable[[WeightedRows, bool], System]
) -> Iterator[Iterate]:
    """Yield an iterate after each Newton step."""
    rows, weights, intercept = problem.rows, start.weights, start.intercept
    iterate, scores, _ = problem.assess(start, team)
    risk = SmoothedRisk(problem.terms, iterate)
    while not risk.is_spent:
        multipliers, curvatures = risk.differentiate(scores)
        downhill = WeightedRows(rows, multipliers, team).sum() - weights
        imbalance = float(multipliers.sum())
        step, shift = system(WeightedRows(rows, curvatures, team), problem.fit_intercept).solve(
            downhill, imbalance
        )
        decrement = float(downhill @ step) + imbalance * shift

        changes = score(rows, step, shift, team)
        length = risk.search_line(
            scores, changes, float(weights @ step), float(step @ step), decrement
        )
        weights, intercept = weights + length * step, intercept + length * shift
        multipliers, _ = risk.differentiate(scores + length * changes)
        iterate, scores, image = problem.assess(Point(weights, intercept, multipliers), team)
        yield iterate
        unsolved = image - weights
        risk.after_step(multipliers, decrement, float(unsolved @ unsolved))

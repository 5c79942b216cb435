"""Newton's method on the primal of `Problem`, with an exact line search.

It sees a loss only through its slope and curvature. A loss with a corner, such as the hinge, is
smoothed about the latest multipliers β₀, by adding −½·stiffness·‖β − β₀‖² to the dual. Whenever the
smoothed problem is nearly solved, β₀ moves to its solution and the stiffness falls. That is the
semismooth Newton augmented Lagrangian method (Yin and Li, 2019), whose limit is the exact optimum.

It ends when steps no longer change the objective in float64.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from widemargin.compute import losses
from widemargin.compute.jit import jit
from widemargin.compute.products import WeightedRows, score
from widemargin.compute.threads import Team
from widemargin.core.arrays import Floats
from widemargin.linear.curvature import System
from widemargin.linear.problem import Iterate, Point, Problem, Terms

_SHARP = 100
_SOFTENING = 0.3
_QUICK_STEPS = 5  # a smoothed problem that took longer than this is hard enough as it is
_IDLE_STEPS = 10


class _Smoothing(NamedTuple):
    centre: Floats
    stiffness: float


def solve(problem: Problem, start: Point, team: Team, system: type[System]) -> Iterator[Iterate]:
    """Yield an iterate after each Newton step."""
    rows, terms = problem.rows, problem.terms
    weights, intercept = start.weights, start.intercept
    iterate, scores, _ = problem.assess(start, team)
    smoothing = _Smoothing(iterate.point.multipliers, _first_stiffness(terms, iterate))
    multipliers, curvatures = np.empty(rows.height), np.empty(rows.height)
    idle_steps = inner_steps = 0
    while idle_steps < _IDLE_STEPS:
        _differentiate(terms, smoothing, scores, multipliers, curvatures)
        downhill = WeightedRows(rows, multipliers, team).sum() - weights
        imbalance = float(multipliers.sum())
        step, shift = system(problem, curvatures, team).solve(downhill, imbalance)
        decrement = float(downhill @ step) + imbalance * shift

        changes = score(rows, step, shift, team)
        length = _search_line(terms, smoothing, scores, changes, weights, step, decrement)
        weights, intercept = weights + length * step, intercept + length * shift
        _differentiate(terms, smoothing, scores + length * changes, multipliers, curvatures)
        iterate, scores, image = problem.assess(Point(weights, intercept, multipliers), team)
        yield iterate

        idle = not decrement > 1e-15 * np.abs(multipliers).sum()
        idle_steps = idle_steps + 1 if idle else 0
        inner_steps += 1
        if smoothing.stiffness:
            # Rockafellar's rule: the error of the solve is below the error of the smoothing.
            unsolved, moved = image - weights, multipliers - smoothing.centre
            error = max(float(unsolved @ unsolved), decrement)
            if idle or error <= smoothing.stiffness * (moved @ moved):
                softening = _SOFTENING if inner_steps <= _QUICK_STEPS else 1.0
                smoothing = _Smoothing(multipliers.copy(), softening * smoothing.stiffness)
                inner_steps = 0


def _first_stiffness(terms: Terms, start: Iterate) -> float:
    """Let a typical multiplier rise from zero over one unit of score.

    Multipliers are about as large as the costs, unless the classes are nearly separable: their
    sum is at most twice the objective. Then even a smooth loss bends too sharply to be left alone.
    """
    cost = float(terms.costs.mean(where=terms.costs > 0))
    supports = int(np.count_nonzero(start.point.multipliers))
    typical = min(cost, start.objective / supports) if supports and start.objective else cost
    if losses.is_smooth(terms.loss) and typical > cost / _SHARP:
        return 0.0
    return 1 / typical or 1.0


@jit
def _differentiate(
    terms: Terms, smoothing: _Smoothing, scores: Floats, beta: Floats, theta: Floats
) -> None:
    loss, y, c = terms
    beta0, stiffness = smoothing
    for i in range(len(y)):
        beta[i], theta[i] = losses.dual_step(loss, y[i], c[i], beta0[i], scores[i], stiffness)


def _search_line(
    terms: Terms,
    smoothing: _Smoothing,
    scores: Floats,
    changes: Floats,
    weights: Floats,
    step: Floats,
    decrement: float,
) -> float:
    """Find where the slope along the step vanishes, by Newton's method inside a bracket."""
    along, squared = float(weights @ step), float(step @ step)
    low, high, length = 0.0, np.inf, 1.0
    for _ in range(50):
        slope, bend = _differentiate_along(terms, smoothing, scores, changes, length)
        slope, bend = slope + along + length * squared, bend + squared
        if abs(slope) <= 1e-3 * decrement or decrement <= 0:
            return length
        low, high = (length, high) if slope < 0 else (low, length)
        length = length - slope / bend if bend > 0 else np.inf
        if not low < length < high:
            length = min(0.5 * (low + high), 2 * low or np.inf)
    return low


@jit
def _differentiate_along(
    terms: Terms, smoothing: _Smoothing, scores: Floats, changes: Floats, length: float
) -> tuple[float, float]:
    loss, y, c = terms
    beta0, stiffness = smoothing
    slope = bend = 0.0
    for i in range(len(y)):
        there = scores[i] + length * changes[i]
        beta, theta = losses.dual_step(loss, y[i], c[i], beta0[i], there, stiffness)
        slope -= beta * changes[i]
        bend += theta * changes[i] ** 2
    return slope, bend

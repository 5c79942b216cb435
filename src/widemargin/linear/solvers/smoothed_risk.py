"""The risk as Newton's methods see it: a slope and a curvature for each score, and a line search.

A loss with a corner, such as the hinge, is smoothed about the latest multipliers β₀, by adding
−½·stiffness·‖β − β₀‖² to the dual. Whenever the smoothed problem is nearly solved, β₀ moves to its
solution and the stiffness falls. That is the semismooth Newton augmented Lagrangian method (Yin and
Li, 2019), whose limit is the exact optimum.
"""

import math

import numpy as np

from widemargin.core.types import Floats
from widemargin.linear.problem import Iterate, LossTerms
from widemargin.numerics import losses
from widemargin.numerics.jit import jit

_SHARP = 100
_SOFTENING = 0.3
_QUICK_STEPS = 5  # a smoothed problem that took longer than this is hard enough as it is
_IDLE_STEPS = 10
_FLATTEST = 1e-6


class SmoothedRisk:
    """Follows one run of Newton steps."""

    def __init__(self, terms: LossTerms, start: Iterate) -> None:
        self._terms, self._centre = terms, start.point.multipliers
        self._stiffness = self._first_stiffness(start)
        self._idle_steps = self._inner_steps = 0

    @property
    def is_spent(self) -> bool:
        """Whether steps no longer change the objective in float64."""
        return self._idle_steps >= _IDLE_STEPS

    @property
    def least_curvature(self) -> float:
        """Add this where there is no L2 penalty to limit a step along the straight pieces."""
        return _FLATTEST / self._stiffness if self._stiffness else 0.0

    def differentiate(self, scores: Floats) -> tuple[Floats, Floats]:
        """Return the multipliers, which are the downward slopes, and the curvatures."""
        return differentiate(self._terms, self._centre, self._stiffness, scores)

    def search_line(
        self,
        scores: Floats,
        changes: Floats,
        along: float,
        squared: float,
        decrement: float,
        most: float = math.inf,
    ) -> float:
        """Find where the slope along a step vanishes, by Newton's method inside a bracket.

        The penalty's slope is along + length·squared. With a ``most``, any fair length will do, and
        best that one.
        """
        low, high, length = 0.0, math.inf, 1.0
        for _ in range(50):
            slope, bend = self._differentiate_along(scores, changes, length)
            slope, bend = slope + along + length * squared, bend + squared
            if abs(slope) <= 1e-3 * decrement or decrement <= 0:
                return length
            if length == most and slope <= 0.25 * decrement:
                return length
            low, high = (length, high) if slope < 0 else (low, length)
            length = length - slope / bend if bend > 0 else math.inf
            if not low < length < high:
                length = min(0.5 * (low + high), 2 * low or math.inf)
        return low

    def after_step(self, multipliers: Floats, decrement: float, unsolved: float = 0.0) -> bool:
        """Move the centre, and say so, if the solve errs less than the smoothing (Rockafellar)."""
        idle = not decrement > 1e-20 * np.abs(multipliers).sum()
        self._idle_steps = self._idle_steps + 1 if idle else 0
        self._inner_steps += 1
        if self._stiffness:
            moved = multipliers - self._centre
            if idle or max(unsolved, decrement) <= self._stiffness * np.vdot(moved, moved):
                self._stiffness *= _SOFTENING if self._inner_steps <= _QUICK_STEPS else 1.0
                self._centre, self._inner_steps = multipliers, 0
        return not self._inner_steps

    def _differentiate_along(
        self, scores: Floats, changes: Floats, length: float
    ) -> tuple[float, float]:
        return _differentiate_along(
            self._terms, self._centre, self._stiffness, scores, changes, length
        )

    def _first_stiffness(self, start: Iterate) -> float:
        """Let a typical multiplier rise from zero over one unit of score, or one typical error.

        Multipliers are about as large as the costs, unless the classes are nearly separable: their
        sum is at most twice the objective. Then even a squared hinge bends too sharply.
        """
        loss, _, costs = self._terms
        cost = float(costs.mean(where=costs > 0))
        if not losses.has_margin(loss):
            return (
                0.0
                if losses.is_smooth(loss)
                else start.objective / float(costs.sum()) / cost or 1.0
            )
        supports = int(np.count_nonzero(start.point.multipliers))
        typical = min(cost, start.objective / supports) if supports and start.objective else cost
        if losses.is_smooth(loss) and typical > cost / _SHARP:
            return 0.0
        return 1 / typical or 1.0


def differentiate(
    terms: LossTerms, centre: Floats, stiffness: float, scores: Floats
) -> tuple[Floats, Floats]:
    multipliers, curvatures = np.empty((2, len(scores)))
    _differentiate(terms, centre, stiffness, scores, multipliers, curvatures)
    return multipliers, curvatures


@jit
def _differentiate(
    terms: LossTerms, beta0: Floats, stiffness: float, scores: Floats, beta: Floats, theta: Floats
) -> None:
    loss, y, c = terms
    for i in range(len(y)):
        beta[i], theta[i] = losses.dual_step(loss, y[i], c[i], beta0[i], scores[i], stiffness)


@jit
def _differentiate_along(
    terms: LossTerms,
    beta0: Floats,
    stiffness: float,
    scores: Floats,
    changes: Floats,
    length: float,
) -> tuple[float, float]:
    loss, y, c = terms
    slope = bend = 0.0
    for i in range(len(y)):
        there = scores[i] + length * changes[i]
        beta, theta = losses.dual_step(loss, y[i], c[i], beta0[i], there, stiffness)
        slope -= beta * changes[i]
        bend += theta * changes[i] ** 2
    return slope, bend

"""The penalty l1·‖w‖₁ + ½·l2·‖w‖², on weights of any shape."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from widemargin.core.types import Floats
from widemargin.numerics.jit import inline


class Penalty(NamedTuple):
    l1: float
    l2: float

    def of(self, weights: Floats) -> float:
        sparse = self.l1 * float(np.abs(weights).sum()) if self.l1 else 0.0
        return sparse + 0.5 * self.l2 * float(np.vdot(weights, weights))

    def along(self, weights: Floats, step: Floats) -> tuple[float, float]:
        """Return the slope and the curvature on a step. L1 counts by its chord, above it."""
        chord = self.l1 * float((np.abs(weights + step) - np.abs(weights)).sum())
        return chord + self.l2 * float(np.vdot(weights, step)), self.l2 * float(np.vdot(step, step))

    def violations(self, weights: Floats, pull: Floats) -> Floats:
        """Return how far each weight is from its optimum, as a slope. Below zero it is content."""
        pull = pull - self.l2 * weights
        return np.where(
            weights == 0, np.abs(pull) - self.l1, np.abs(pull - self.l1 * np.sign(weights))
        )

    def bound(self, dual_sum: Callable[[float], float], image: Floats) -> float:
        """Return the best dual value at 0, at β, and at its largest multiple with no excess.

        ``dual_sum`` gives the rows' part for a multiple of β, and ``image`` is Σ βᵢxᵢ.
        """
        bounds = [0.0]
        if self.l2:
            excess = soft_threshold_all(image, self.l1) if self.l1 else image
            bounds.append(dual_sum(1) - 0.5 * float(np.vdot(excess, excess)) / self.l2)
        if self.l1:
            bounds.append(dual_sum(self.l1 / max(float(image.max()), -float(image.min()), self.l1)))
        return max(bounds)


@inline
def soft_threshold(value: float, l1: float) -> float:
    """Move a value towards zero by l1, but not past it."""
    return value - min(max(value, -l1), l1)


def soft_threshold_all(values: Floats, l1: float) -> Floats:
    return np.asarray(values - values.clip(-l1, l1))

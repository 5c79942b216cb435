"""The elastic-net penalty, of which L1 and L2 are the two ends."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from widemargin.core.types import Floats
from widemargin.numerics.jit import inline


class Penalty(NamedTuple):
    """l1·‖w‖₁ + ½·l2·‖w‖², on coefficients of any shape."""

    l1: float
    l2: float

    def value(self, coef: Floats) -> float:
        l1_term = self.l1 * float(np.abs(coef).sum()) if self.l1 else 0.0
        return l1_term + 0.5 * self.l2 * float(np.vdot(coef, coef))

    def directional_derivatives(self, coef: Floats, step: Floats) -> tuple[float, float]:
        """Return the first and second derivative along a step.

        The L1 term is replaced by its chord over the whole step, which is an upper bound on it.
        """
        slope = self.l2 * float(np.vdot(coef, step))
        if self.l1:
            slope += self.l1 * float((np.abs(coef + step) - np.abs(coef)).sum())
        return slope, self.l2 * float(np.vdot(step, step))

    def kkt_violations(self, coef: Floats, Xt_dual: Floats) -> Floats:
        """Return each coefficient's violation of its optimality condition, or minus its slack.

        ``Xt_dual`` is the negative gradient of the risk.
        """
        neg_gradient = Xt_dual - self.l2 * coef
        at_zero = np.abs(neg_gradient) - self.l1
        elsewhere = np.abs(neg_gradient - self.l1 * np.sign(coef))
        return np.where(coef == 0, at_zero, elsewhere)

    def lower_bound(self, dual_sum: Callable[[float], float], Xt_dual: Floats) -> float:
        """Return the best dual objective among 0, β, and β scaled down until ‖Xᵀβ‖∞ ≤ l1.

        ``dual_sum(t)`` is the sum of the rows' dual values at t·β.
        """
        bounds = [0.0]
        if self.l2:
            excess = soft_threshold_array(Xt_dual, self.l1) if self.l1 else Xt_dual
            bounds.append(dual_sum(1) - 0.5 * float(np.vdot(excess, excess)) / self.l2)
        if self.l1:
            max_norm = max(float(Xt_dual.max()), -float(Xt_dual.min()))
            bounds.append(dual_sum(self.l1 / max(max_norm, self.l1)))
        return max(bounds)


@inline
def soft_threshold(value: float, threshold: float) -> float:
    """Return the value moved towards zero by the threshold, but not past it."""
    return value - min(max(value, -threshold), threshold)


@inline
def coordinate_minimum(penalty: Penalty, z: float, neg_gradient: float, curvature: float) -> float:
    """Return the coefficient that minimises the penalty plus a parabola with these derivatives."""
    return soft_threshold(curvature * z + neg_gradient, penalty.l1) / (curvature + penalty.l2)


def soft_threshold_array(values: Floats, threshold: float) -> Floats:
    """Return `soft_threshold` of each value, outside compiled code."""
    return np.asarray(values - values.clip(-threshold, threshold))

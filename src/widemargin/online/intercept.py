"""The best intercept for fixed weights: the root of the risk's derivative, by regula falsi."""

import math

from widemargin.core.types import Floats
from widemargin.linear.problem import LossTerms
from widemargin.numerics import losses
from widemargin.numerics.jit import inline_sum, jit

_FIRST_STEP = 0.1  # of the margin, or in a regression of the mean absolute residual
_GROWTH = 4
_TOLERANCE = 0.02  # of the initial slope; the loss that is left over goes with its square
_MAX_EVALUATIONS = 12


def best_shift(terms: LossTerms, scores: Floats) -> float:
    """Return about the constant that, added to all the scores, minimises the risk."""
    initial_slope = _negative_slope(terms, scores, 0.0)
    if not initial_slope:
        return 0.0
    is_regression = terms.loss in losses.REGRESSION_LOSSES.values()
    unit = float(abs(terms.targets - scores) @ terms.costs) if is_regression else 1.0
    # The risk falls all the way to `near`, and rises at `far`. Slopes are relative to the first.
    near, near_slope = 0.0, 1.0
    far, far_slope = 0.0, 0.0
    shift = math.copysign(_FIRST_STEP * unit, initial_slope)
    for _ in range(_MAX_EVALUATIONS):
        slope = _negative_slope(terms, scores, shift) / initial_slope
        if abs(slope) <= _TOLERANCE:
            return shift
        if slope > 0:
            near, near_slope = shift, slope
        else:
            far, far_slope = shift, slope
        if far_slope:
            shift = near + (far - near) * near_slope / (near_slope - far_slope)
        else:
            shift *= _GROWTH
    return near


@jit
def _negative_slope(terms: LossTerms, scores: Floats, shift: float) -> float:
    return _sum_negative_gradients(terms, scores, shift)


@inline_sum
def _sum_negative_gradients(terms: LossTerms, scores: Floats, shift: float) -> float:
    loss, y, costs, _ = terms
    total = 0.0
    for i in range(len(y)):
        total += costs[i] * losses.negative_gradient(loss, y[i], scores[i] + shift)
    return total

"""The dual problem of every kernel SVM, its KKT conditions and its duality gap.

    maximise  y·β − ε‖β‖₁ − ½βᵀKβ    subject to  Σ βᵢ = 0  and  lowerᵢ ≤ βᵢ ≤ upperᵢ

β is `dual_coef`, and a row's decision value is (Kβ)ᵢ + b. In classification y = ±1, ε = 0 and
βᵢ = yᵢαᵢ, with 0 ≤ αᵢ ≤ Cᵢ. In regression βᵢ = αᵢ − αᵢ*, between −Cᵢ and Cᵢ.

Solvers maintain `gradient` = y − Kβ, the gradient of the smooth part. In LIBSVM's notation that is
−yᵢ∇f(α)ᵢ. I_up is the set of rows whose βᵢ can increase, and I_low those whose βᵢ can decrease. The
objective's one-sided derivatives in those directions, `up` and `low`, are the gradient ∓ ε. The KKT
conditions hold when some b has up ≤ b on I_up and b ≤ low on I_low, so the KKT violation is
max(up) − min(low): m(α) − M(α) in Fan, Chen and Lin (2005).
"""

import math
from typing import NamedTuple

import numpy as np

from widemargin.core.types import Floats, Integers
from widemargin.numerics.jit import inline, jit

_SUM_ROUNDING = 1e-15  # the relative error that each term may add to a sum


class Dual(NamedTuple):
    """The data of a dual problem, apart from its kernel matrix."""

    y: Floats
    lower: Floats
    upper: Floats
    epsilon: float

    def restrict(self, rows: Integers | slice) -> "Dual":
        """Return the problem over some of the rows."""
        return Dual(self.y[rows], self.lower[rows], self.upper[rows], self.epsilon)

    def is_hard_margin(self) -> bool:
        """Return whether C is infinite."""
        return math.isinf(self.upper[0] - self.lower[0])

    def is_regression(self) -> bool:
        """Return whether β may take either sign."""
        return bool(self.lower[0] < 0 < self.upper[0])


_is_hard_margin = inline(Dual.is_hard_margin)


@inline
def derivative_offsets(
    lower: float, upper: float, epsilon: float, dual_coef: float
) -> tuple[float, float]:
    """Return up − gradient and low − gradient for one row: −∞ outside I_up, +∞ outside I_low."""
    up = -epsilon if dual_coef >= 0 else epsilon
    low = -epsilon if dual_coef > 0 else epsilon
    return (up if dual_coef < upper else -math.inf), (low if dual_coef > lower else math.inf)


class KKTConditions:
    """The one-sided derivatives at a point of the dual, and the violation that they show."""

    def __init__(self, dual: Dual, dual_coef: Floats, gradient: Floats) -> None:
        self.up, self.low = np.empty((2, len(dual_coef)))
        _fill_derivatives(dual, dual_coef, gradient, self.up, self.low)
        self.max_up = float(self.up.max())
        self.min_low = float(self.low.min())
        self.violation = max(0.0, self.max_up - self.min_low)

    def slack(self, intercept: float) -> Floats:
        """Return how far each decision value can move before its row violates the conditions."""
        return np.minimum(intercept - self.up, self.low - intercept)


@jit
def _fill_derivatives(
    dual: Dual, dual_coef: Floats, gradient: Floats, up: Floats, low: Floats
) -> None:
    _, lower, upper, epsilon = dual
    for i in range(len(dual_coef)):
        up_offset, low_offset = derivative_offsets(lower[i], upper[i], epsilon, dual_coef[i])
        up[i] = gradient[i] + up_offset
        low[i] = gradient[i] + low_offset


@jit
def violation_and_intercept(dual: Dual, dual_coef: Floats, gradient: Floats) -> tuple[float, float]:
    """Return the KKT violation, and LIBSVM's b: the mean over free rows, or else the midpoint."""
    _, lower, upper, epsilon = dual
    max_up = -math.inf
    min_low = math.inf
    free_sum = 0.0
    n_free = 0
    for i in range(len(dual_coef)):
        up_offset, low_offset = derivative_offsets(lower[i], upper[i], epsilon, dual_coef[i])
        up = gradient[i] + up_offset
        low = gradient[i] + low_offset
        max_up = max(max_up, up)
        min_low = min(min_low, low)
        free_sum += up if up == low else 0.0
        n_free += up == low
    violation = max(0.0, max_up - min_low)
    if n_free:
        return violation, free_sum / n_free
    if math.isinf(max_up) or math.isinf(min_low):
        return violation, min_low if math.isinf(max_up) else max_up
    return violation, 0.5 * (max_up + min_low)


class DualityGap(NamedTuple):
    """The primal and dual objectives at a point of one dual, and the values that go with them."""

    intercept: float
    objective: float
    """The primal objective, ½‖w‖² + Σ Cᵢ·lossᵢ."""
    lower_bound: float
    """The dual objective."""
    violation: float
    squared_norm: float
    """‖w‖² = βᵀKβ."""
    gradient_error: float
    """The estimated rounding error in the gradient. A smaller violation is meaningless."""


@jit
def duality_gap(
    dual: Dual, dual_coef: Floats, gradient: Floats, kernel_error: float
) -> tuple[float, float, float, float, float, float]:
    """Return the fields of `DualityGap`, given the error in one kernel value.

    Under a hard margin, the primal is evaluated with w and b scaled up until they are feasible. The
    dual is lowered by what rounding could add to it, so that it remains a bound.
    """
    y = dual.y
    violation, intercept = violation_and_intercept(dual, dual_coef, gradient)
    linear, squared_norm = objective_terms(dual, dual_coef, gradient)
    loss = 0.0
    margin = math.inf
    sum_of_squares = 0.0
    for i in range(len(y)):
        residual = gradient[i] - intercept
        loss += _loss(dual, i, residual)
        margin = min(margin, 1 - y[i] * residual)
        sum_of_squares += dual_coef[i] * dual_coef[i]
    if _is_hard_margin(dual):
        objective = 0.5 * squared_norm / (margin * margin) if margin > 0 else math.inf
    else:
        objective = 0.5 * squared_norm + loss
    lower_bound = linear - 0.5 * (squared_norm + kernel_error * sum_of_squares)
    gradient_error = kernel_error * math.sqrt(sum_of_squares)
    return intercept, objective, lower_bound, violation, squared_norm, gradient_error


@jit
def total_loss(dual: Dual, decisions: Floats) -> float:
    """Return Σ Cᵢ·lossᵢ at the rows' decision values."""
    loss = 0.0
    for i in range(len(decisions)):
        loss += _loss(dual, i, dual.y[i] - decisions[i])
    return loss


@inline
def _loss(dual: Dual, i: int, residual: float) -> float:
    """Return Cᵢ times the loss of row i, given yᵢ minus its decision value."""
    below = max(residual - dual.epsilon, 0.0)
    above = max(-residual - dual.epsilon, 0.0)
    loss: float = dual.upper[i] * below - dual.lower[i] * above
    return loss


@jit
def has_converged(gap: DualityGap, tol: float, max_gap: float) -> bool:
    """Return whether the violation is within ``tol``, and the relative gap within ``max_gap``."""
    is_gap_closed = gap.objective - gap.lower_bound <= max_gap * abs(gap.objective) < math.inf
    return is_gap_closed and gap.violation <= tol and gap.gradient_error <= tol


@jit
def objective_terms(dual: Dual, dual_coef: Floats, gradient: Floats) -> tuple[float, float]:
    """Return the dual's `linear_term`, and βᵀKβ."""
    squared_norm = 0.0
    for i in range(len(dual_coef)):
        squared_norm += dual_coef[i] * (dual.y[i] - gradient[i])
    return linear_term(dual, dual_coef), squared_norm


@jit
def linear_term(dual: Dual, dual_coef: Floats) -> float:
    """Return y·β − ε‖β‖₁."""
    total = 0.0
    for i in range(len(dual_coef)):
        total += dual.y[i] * dual_coef[i] - dual.epsilon * abs(dual_coef[i])
    return total


@jit
def make_feasible(dual: Dual, dual_coef: Floats) -> None:
    """Clip β to its bounds, and scale down the sign of larger total until Σ βᵢ = 0."""
    positive = 0.0
    negative = 0.0
    for i in range(len(dual_coef)):
        dual_coef[i] = min(max(dual_coef[i], dual.lower[i]), dual.upper[i])
        positive += max(dual_coef[i], 0.0)
        negative -= min(dual_coef[i], 0.0)
    if abs(positive - negative) > _SUM_ROUNDING * len(dual_coef) * positive:
        factor = min(positive, negative) / max(positive, negative)
        for i in range(len(dual_coef)):
            if (dual_coef[i] > 0) == (positive > negative):
                dual_coef[i] *= factor


@jit
def rescale_optimally(dual: Dual, dual_coef: Floats, gradient: Floats) -> None:
    """Replace β by its feasible multiple with the highest dual objective, and update the gradient.

    For a warm start after C was raised, this one step does much of the work.
    """
    y, lower, upper, _ = dual
    linear, squared_norm = objective_terms(dual, dual_coef, gradient)
    if not squared_norm > 0:
        return
    factor = max(linear / squared_norm, 0.0)
    for i in range(len(y)):
        if dual_coef[i] != 0:
            factor = min(factor, (upper[i] if dual_coef[i] > 0 else lower[i]) / dual_coef[i])
    if abs(factor - 1) <= 1e-3:
        return
    for i in range(len(y)):
        bound = upper[i] if dual_coef[i] > 0 else lower[i]
        scaled = factor * dual_coef[i]
        # A coefficient that rounding left just short of its bound would count as free.
        dual_coef[i] = bound if abs(bound) <= abs(scaled) * (1 + 1e-13) else scaled
        gradient[i] = y[i] - factor * (y[i] - gradient[i])

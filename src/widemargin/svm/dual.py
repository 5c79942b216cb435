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
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from widemargin.core.types import Floats, Integers
from widemargin.numerics.jit import inline, jit


class Dual(NamedTuple):
    """The data of a dual problem, apart from its kernel matrix."""

    y: Floats
    lower: Floats
    upper: Floats
    epsilon: float

    def restrict(self, rows: Integers) -> "Dual":
        """Return the problem over some of the rows."""
        return Dual(self.y[rows], self.lower[rows], self.upper[rows], self.epsilon)

    def is_hard_margin(self) -> bool:
        """Return whether C is infinite."""
        return math.isinf(self.upper[0] - self.lower[0])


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

    def intercept(self) -> float:
        """Return b as LIBSVM does: the mean over free support vectors, or else the midpoint."""
        free = self.up[self.up == self.low]
        limits = [limit for limit in (self.max_up, self.min_low) if math.isfinite(limit)]
        return float(np.mean(free if len(free) else limits))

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


@dataclass(frozen=True)
class DualityGap:
    """The primal and dual objectives at a point of one dual, and the values that go with them."""

    intercept: float
    objective: float
    """The primal objective, ½‖w‖² + Σ Cᵢ·lossᵢ."""
    lower_bound: float
    """The dual objective."""
    violation: float
    squared_norm: float
    """‖w‖² = βᵀKβ."""


def duality_gap(
    dual: Dual, dual_coef: Floats, gradient: Floats, gradient_error: float
) -> DualityGap:
    """Evaluate the primal and the dual objective.

    Under a hard margin, the primal is evaluated with w and b scaled up until they are feasible. The
    dual is lowered by what ``gradient_error`` could add to it, so that it remains a bound.
    """
    kkt = KKTConditions(dual, dual_coef, gradient)
    intercept = kkt.intercept()
    linear_term, squared_norm = objective_terms(dual, dual_coef, gradient)
    residuals = gradient - intercept
    if dual.is_hard_margin():
        margin = 1 - float((dual.y * residuals).max())
        objective = 0.5 * squared_norm / margin**2 if margin > 0 else math.inf
    else:
        too_low = np.maximum(residuals - dual.epsilon, 0)
        too_high = np.maximum(-residuals - dual.epsilon, 0)
        objective = 0.5 * squared_norm + float(dual.upper @ too_low - dual.lower @ too_high)
    norm_error = gradient_error * float(np.linalg.norm(dual_coef))
    lower_bound = linear_term - 0.5 * (squared_norm + norm_error)
    return DualityGap(intercept, objective, lower_bound, kkt.violation, squared_norm)


def objective_terms(dual: Dual, dual_coef: Floats, gradient: Floats) -> tuple[float, float]:
    """Return the dual's linear term, y·β − ε‖β‖₁, and βᵀKβ."""
    linear_term = float(dual.y @ dual_coef - dual.epsilon * np.abs(dual_coef).sum())
    return linear_term, float(dual_coef @ (dual.y - gradient))


def make_feasible(dual: Dual, dual_coef: Floats) -> Floats:
    """Return β clipped to its bounds, with the sign of larger total scaled down until Σ βᵢ = 0."""
    clipped = np.clip(dual_coef, dual.lower, dual.upper)
    positive = clipped[clipped > 0].sum()
    negative = -clipped[clipped < 0].sum()
    if not math.isclose(positive, negative, rel_tol=1e-13):
        is_larger_side = clipped > 0 if positive > negative else clipped < 0
        clipped[is_larger_side] *= min(positive, negative) / max(positive, negative)
    return clipped


def rescale_optimally(dual: Dual, dual_coef: Floats, gradient: Floats) -> tuple[Floats, Floats]:
    """Return the feasible multiple of β with the highest dual objective, and its gradient.

    For a warm start after C was raised, this one step does much of the work.
    """
    linear_term, squared_norm = objective_terms(dual, dual_coef, gradient)
    if not squared_norm > 0:
        return dual_coef, gradient
    bounds = np.where(dual_coef > 0, dual.upper, dual.lower)
    max_factors = np.full_like(dual_coef, np.inf)
    np.divide(bounds, dual_coef, out=max_factors, where=dual_coef != 0)
    factor = min(max(linear_term / squared_norm, 0.0), float(max_factors.min()))
    if math.isclose(factor, 1, rel_tol=1e-3):
        return dual_coef, gradient
    # A coefficient that rounding left just short of its bound would count as free.
    scaled = np.where(max_factors <= factor * (1 + 1e-13), bounds, factor * dual_coef)
    return scaled, dual.y - factor * (dual.y - gradient)

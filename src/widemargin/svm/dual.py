"""The dual problem of every kernel SVM, its KKT conditions and its duality gap.

    maximise  y·β − ε‖β‖₁ − ½βᵀKβ    subject to  Σ βᵢ = 0  and  lowerᵢ ≤ βᵢ ≤ upperᵢ

β is `dual_coef`, and a row's decision value is (Kβ)ᵢ + b. In classification y = ±1, ε = 0 and
βᵢ = yᵢαᵢ, with 0 ≤ αᵢ ≤ Cᵢ. In regression βᵢ = αᵢ − αᵢ*, between −Cᵢ and Cᵢ.

Solvers maintain `gradient` = y − Kβ, the gradient of the smooth part. In LIBSVM's notation that is
−yᵢ∇f(α)ᵢ. I_up is the set of rows whose βᵢ can increase, and I_low those whose βᵢ can decrease. The
objective's one-sided derivatives in those directions, `up` and `low`, are the gradient ∓ ε. The KKT
conditions hold when some b has up ≤ b on I_up and b ≤ low on I_low, so the KKT violation is
max(up) − min(low): m(α) − M(α) in Fan, Chen and Lin (2005).

The ν formulations (Schölkopf et al., 2000) drop the term in ε, and constrain ‖β‖₁ instead. ε is
then that constraint's multiplier, which `tube_width` estimates. The KKT conditions are as above.

- ν-SVR has ‖β‖₁ ≤ `max_norm`.
- ν-SVC has y = 0, and fixes ‖β‖₁. Its ε is negative: the margin is at decision values of ±ε.
- The one-class SVM has y = 0 and β ≥ 0, and fixes Σ βᵢ above zero. Its ε is 0.

The last two start from a feasible point, whose sums every step preserves.
"""

import math
from typing import NamedTuple

import numpy as np

from widemargin.core.types import Floats, Integers
from widemargin.numerics.jit import inline, jit

_SUM_ROUNDING = 1e-15  # the relative error that each term may add to a sum
_NORM_ROUNDING = 1e-11  # ‖β‖₁ is at its limit if it is within this fraction of it
_INLIER_MARGIN = 4  # times the most that rounding can change a decision value

# The kinds of dual.
C_SVM = 0
NU_SVC = 1
NU_SVR = 2
ONE_CLASS = 3


class Dual(NamedTuple):
    """The data of a dual problem, apart from its kernel matrix."""

    y: Floats
    lower: Floats
    upper: Floats
    epsilon: float
    kind: int = C_SVM
    max_norm: float = 0.0
    """The limit of ν-SVR on ‖β‖₁. Otherwise 0."""

    def restrict(self, rows: Integers | slice) -> "Dual":
        """Return the problem over some of the rows, with the other coefficients at zero."""
        return Dual(self.y[rows], self.lower[rows], self.upper[rows], *self[3:])

    def fix_others(self, rows: Integers, dual_coef: Floats) -> "Dual":
        """Return the problem over some of the rows, with the other coefficients as they are."""
        dual = self.restrict(rows)
        if self.kind != NU_SVR:
            return dual
        return dual._replace(max_norm=l1_norm(dual_coef[rows]) + spare_norm(self, dual_coef))

    def constrains_norm(self) -> bool:
        """Return whether ‖β‖₁ is constrained, so that ε is a multiplier."""
        return self.kind == NU_SVC or self.kind == NU_SVR

    def is_hard_margin(self) -> bool:
        """Return whether C is infinite."""
        return math.isinf(self.upper[0] - self.lower[0])

    def is_regression(self) -> bool:
        """Return whether β may take either sign."""
        return bool(self.lower[0] < 0 < self.upper[0])


_is_hard_margin = inline(Dual.is_hard_margin)
constrains_norm = inline(Dual.constrains_norm)


@inline
def slice_dual(duals: Dual, start: int, stop: int) -> Dual:
    """Return one of several duals whose entries are stored end to end."""
    y, lower, upper, epsilon, kind, max_norm = duals
    return Dual(y[start:stop], lower[start:stop], upper[start:stop], epsilon, kind, max_norm)


@jit
def l1_norm(dual_coef: Floats) -> float:
    """Return ‖β‖₁."""
    total = 0.0
    for i in range(len(dual_coef)):
        total += abs(dual_coef[i])
    return total


@jit
def spare_norm(dual: Dual, dual_coef: Floats) -> float:
    """Return how much ‖β‖₁ may grow, in a dual that constrains it."""
    if dual.kind != NU_SVR:
        return 0.0
    return significant_spare(dual, dual.max_norm - l1_norm(dual_coef))


@inline
def significant_spare(dual: Dual, spare: float) -> float:
    """Return the distance of ‖β‖₁ from its limit, or 0 if that is only rounding."""
    return spare if spare > _NORM_ROUNDING * dual.max_norm else 0.0


@jit
def tube_width(dual: Dual, dual_coef: Floats, gradient: Floats) -> float:
    """Return ε. Where it is a multiplier, return the value that violates the conditions least.

    The positive coefficients confine b + ε to one interval, and the negative ones confine b − ε to
    another. Twice ε is the distance between their midpoints.
    """
    if not constrains_norm(dual) or spare_norm(dual, dual_coef) > 0:
        return dual.epsilon
    positive_up = negative_up = -math.inf
    positive_low = negative_low = math.inf
    for i in range(len(dual_coef)):
        coef = dual_coef[i]
        positive_up = max(positive_up, gradient[i] if 0 <= coef < dual.upper[i] else -math.inf)
        positive_low = min(positive_low, gradient[i] if coef > 0 else math.inf)
        negative_up = max(negative_up, gradient[i] if coef < 0 else -math.inf)
        negative_low = min(negative_low, gradient[i] if dual.lower[i] < coef <= 0 else math.inf)
    epsilon = 0.5 * _midpoint(positive_up - negative_low, positive_low - negative_up)
    return max(epsilon, 0.0) if dual.kind == NU_SVR else epsilon


@inline
def _midpoint(start: float, stop: float) -> float:
    """Return the middle of an interval. If it is unbounded, return its finite end, or else 0."""
    if math.isinf(start):
        return 0.0 if math.isinf(stop) else stop
    return start if math.isinf(stop) else 0.5 * (start + stop)


@inline
def derivative_offsets(
    lower: float, upper: float, epsilon: float, dual_coef: float
) -> tuple[float, float]:
    """Return up − gradient and low − gradient for one row: −∞ outside I_up, +∞ outside I_low."""
    up = -epsilon if dual_coef >= 0 else epsilon
    low = -epsilon if dual_coef > 0 else epsilon
    return (up if dual_coef < upper else -math.inf), (low if dual_coef > lower else math.inf)


@inline
def kkt_slack(dual: Dual, i: int, epsilon: float, dual_coef: float, residual: float) -> float:
    """Return `KKTConditions.slack` for row i, given its gradient minus the intercept."""
    up_offset, low_offset = derivative_offsets(dual.lower[i], dual.upper[i], epsilon, dual_coef)
    return min(-residual - up_offset, residual + low_offset)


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
    lower, upper = dual.lower, dual.upper
    epsilon = tube_width(dual, dual_coef, gradient)
    for i in range(len(dual_coef)):
        up_offset, low_offset = derivative_offsets(lower[i], upper[i], epsilon, dual_coef[i])
        up[i] = gradient[i] + up_offset
        low[i] = gradient[i] + low_offset


@jit
def violation_and_intercept(dual: Dual, dual_coef: Floats, gradient: Floats) -> tuple[float, float]:
    """Return the KKT violation, and LIBSVM's b: the mean over free rows, or else the midpoint.

    In a one-class SVM the free rows are on the boundary, and their signs would be left to chance.
    So its b is raised until they are all inside.
    """
    lower, upper = dual.lower, dual.upper
    epsilon = tube_width(dual, dual_coef, gradient)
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
    intercept = free_sum / n_free if n_free else _midpoint(max_up, min_low)
    return violation, max(intercept, max_up) if dual.kind == ONE_CLASS else intercept


class DualityGap(NamedTuple):
    """The primal and dual objectives at a point of one dual, and the values that go with them."""

    intercept: float
    objective: float
    """The primal objective, ½‖w‖² + Σ Cᵢ·lossᵢ, plus each multiplier times the sum that ν fixes."""
    lower_bound: float
    """The dual objective."""
    violation: float
    squared_norm: float
    """‖w‖² = βᵀKβ."""
    gradient_error: float
    """The estimated rounding error in the gradient. A smaller violation is meaningless."""
    epsilon: float


@jit
def duality_gap(
    dual: Dual, dual_coef: Floats, gradient: Floats, kernel_error: float
) -> tuple[float, float, float, float, float, float, float]:
    """Return the fields of `DualityGap`, given the error in one kernel value.

    Under a hard margin, the primal is evaluated with w and b scaled up until they are feasible. The
    dual is lowered by what rounding could add to it, so that it remains a bound.
    """
    y = dual.y
    violation, intercept = violation_and_intercept(dual, dual_coef, gradient)
    if dual.kind == ONE_CLASS:
        intercept += _INLIER_MARGIN * kernel_error * l1_norm(dual_coef)
    linear, squared_norm = objective_terms(dual, dual_coef, gradient)
    epsilon = tube_width(dual, dual_coef, gradient)
    loss = 0.0
    margin = math.inf
    sum_of_squares = 0.0
    for i in range(len(y)):
        residual = gradient[i] - intercept
        loss += _loss(dual, i, residual, epsilon)
        margin = min(margin, 1 - y[i] * residual)
        sum_of_squares += dual_coef[i] * dual_coef[i]
    if _is_hard_margin(dual):
        objective = 0.5 * squared_norm / (margin * margin) if margin > 0 else math.inf
    else:
        objective = 0.5 * squared_norm + loss
    if dual.kind != C_SVM:
        objective += (intercept if dual.kind == ONE_CLASS else epsilon) * l1_norm(dual_coef)
    lower_bound = linear - 0.5 * (squared_norm + kernel_error * sum_of_squares)
    gradient_error = kernel_error * math.sqrt(sum_of_squares)
    return intercept, objective, lower_bound, violation, squared_norm, gradient_error, epsilon


@jit
def total_loss(dual: Dual, decisions: Floats) -> float:
    """Return Σ Cᵢ·lossᵢ at the rows' decision values."""
    loss = 0.0
    for i in range(len(decisions)):
        loss += _loss(dual, i, dual.y[i] - decisions[i], dual.epsilon)
    return loss


@inline
def _loss(dual: Dual, i: int, residual: float, epsilon: float) -> float:
    """Return Cᵢ times the loss of row i, given yᵢ minus its decision value."""
    below = max(residual - epsilon, 0.0)
    above = max(-residual - epsilon, 0.0)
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
    """Clip β to its bounds, and scale down the sign of larger total until Σ βᵢ = 0.

    Under ν-SVR, then scale it into its limit. The other ν formulations are feasible from the start.
    """
    if dual.kind == NU_SVC or dual.kind == ONE_CLASS:
        return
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
    norm = 2 * min(positive, negative)
    if dual.kind == NU_SVR and norm > (1 + _NORM_ROUNDING) * dual.max_norm:
        for i in range(len(dual_coef)):
            dual_coef[i] *= dual.max_norm / norm


@jit
def rescale_optimally(dual: Dual, dual_coef: Floats, gradient: Floats) -> None:
    """Replace β by its feasible multiple with the highest dual objective, and update the gradient.

    For a warm start after C was raised, this one step does much of the work.
    """
    y, lower, upper = dual.y, dual.lower, dual.upper
    linear, squared_norm = objective_terms(dual, dual_coef, gradient)
    if dual.kind != C_SVM or not squared_norm > 0:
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

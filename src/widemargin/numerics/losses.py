"""The loss functions, each chosen by an integer tag so that one compiled solver serves them all.

A row with target y and cost c adds c·loss(y, score) to the primal objective. In the dual it has a
signed multiplier β, with w = Σ βᵢxᵢ, and adds `dual_value` to the dual objective. Solvers use only
the functions of this file and know nothing else about a loss.

With z = y·score, the dual value is y·β − ½·ridge·β² within a `box`, except for the log loss:

    loss             value             ridge     box
    hinge            max(0, 1 − z)     0         0 ≤ y·β ≤ c
    squared hinge    max(0, 1 − z)²    1/(2c)    0 ≤ y·β
    squared error    (y − score)²      1/(2c)    unbounded
    absolute error   |y − score|       0         |β| ≤ c
    log loss         ln(1 + e^−z)                0 ≤ y·β ≤ c, with c times the entropy of y·β/c

The two regression losses take an ``epsilon``, within which an error is free: |y − score| becomes
max(0, |y − score| − ε). That gives the ε-insensitive losses, and takes ε·|β| from the dual value.
"""

import math

from widemargin.numerics.jit import inline
from widemargin.numerics.simd import exp_negative, log, log1p

# Regression losses come last: `_is_regression` relies on it.
HINGE, SQUARED_HINGE, LOG_LOSS, SQUARED_ERROR, ABSOLUTE_ERROR = range(5)

CLASSIFICATION_LOSSES = {"hinge": HINGE, "squared_hinge": SQUARED_HINGE, "log_loss": LOG_LOSS}
REGRESSION_LOSSES = {"squared_error": SQUARED_ERROR, "absolute_error": ABSOLUTE_ERROR}
LOSSES = CLASSIFICATION_LOSSES | REGRESSION_LOSSES


def is_smooth(loss: int) -> bool:
    """Return whether the loss is differentiable everywhere. If not, it is piecewise linear."""
    return loss not in (HINGE, ABSOLUTE_ERROR)


def is_boxed(loss: int) -> bool:
    """Return whether the dual is a quadratic programme with at least one bound on each β."""
    return loss not in (LOG_LOSS, SQUARED_ERROR)


def has_margin(loss: int) -> bool:
    """Return whether the loss is zero for every margin y·score of 1 or more."""
    return loss in (HINGE, SQUARED_HINGE)


@inline
def value(loss: int, y: float, score: float, epsilon: float = 0.0) -> float:
    """Return the loss of one row, not yet multiplied by its cost."""
    if loss == LOG_LOSS:
        return max(-y * score, 0.0) + log1p(exp_negative(abs(score)))
    error = max(0.0, abs(y - score) - epsilon if _is_regression(loss) else 1.0 - y * score)
    return error * error if _is_squared(loss) else error


@inline
def negative_gradient(loss: int, y: float, score: float, epsilon: float = 0.0) -> float:
    """Return −∂loss/∂score. At a kink, the subgradient that is chosen is zero."""
    if loss == LOG_LOSS:
        return y / (1.0 + math.exp(y * score))
    residual = y - score if _is_regression(loss) or y * score < 1.0 else 0.0
    residual -= min(max(residual, -epsilon), epsilon)
    return 2.0 * residual if _is_squared(loss) else float((residual > 0.0) - (residual < 0.0))


@inline
def box(loss: int, y: float, cost: float) -> tuple[float, float, float]:
    """Return the ridge of the dual value, and the lower and upper bound on the multiplier."""
    if _is_squared(loss) and cost > 0.0:
        ridge = 0.5 / cost
        bound = math.inf
    else:
        ridge = 0.0
        bound = cost
    if _is_regression(loss):
        return ridge, -bound, bound
    return (ridge, 0.0, bound) if y > 0.0 else (ridge, -bound, 0.0)


@inline
def dual_value(loss: int, y: float, cost: float, beta: float, epsilon: float = 0.0) -> float:
    """Return what a feasible multiplier adds to the dual objective: −c·loss*(−β/c)."""
    if loss == LOG_LOSS:
        p = y * beta / cost if cost > 0.0 else 0.0
        if not 0.0 < p < 1.0:
            return 0.0
        return -cost * (p * log(p) + (1.0 - p) * log1p(-p))
    ridge, _, _ = box(loss, y, cost)
    return y * beta - epsilon * abs(beta) - 0.5 * ridge * beta * beta


@inline
def nearest_feasible(loss: int, y: float, cost: float, beta: float) -> float:
    """Return the projection of ``beta`` on its box."""
    _, lower, upper = box(loss, y, cost)
    return min(max(beta, lower), upper)


@inline
def dual_step(
    loss: int, y: float, cost: float, beta: float, score: float, prox: float, epsilon: float = 0.0
) -> tuple[float, float]:
    """Return the b that maximises dual_value(b) − score·b − ½·prox·(b − β)², and −∂b/∂score.

    ``prox`` is the proximal parameter. With the row's squared norm, this is a step of dual
    coordinate descent. With zero, the results are the loss's negative gradient and its second
    derivative, both times the cost. With a small value, they are those of a smoothed loss.
    """
    if cost == 0.0:
        return 0.0, 0.0
    if loss == LOG_LOSS and prox == 0.0:  # in a form that the compiler can vectorise
        odds = exp_negative(abs(score))
        larger = 1.0 / (1.0 + odds)
        smaller = odds * larger
        return y * cost * (smaller if y * score > 0.0 else larger), cost * smaller * larger
    if loss == LOG_LOSS:
        p = _solve_logistic(y * (score - prox * beta), prox * cost, y * score)
        curvature = cost * p * (1.0 - p)
        return y * cost * p, curvature / (1.0 + prox * curvature)
    ridge, lower, upper = box(loss, y, cost)
    step_size = 1.0 / (prox + ridge)
    slope_at_zero = y - score + prox * beta
    if abs(slope_at_zero) < epsilon:
        return 0.0, 0.0
    dual_gradient = y - score - ridge * beta - math.copysign(epsilon, slope_at_zero)
    unconstrained = beta + dual_gradient * step_size if dual_gradient else beta
    projected = min(max(unconstrained, lower), upper)
    return projected, step_size if projected == unconstrained else 0.0


@inline
def kkt_slack(
    loss: int, y: float, cost: float, beta: float, score: float, epsilon: float = 0.0
) -> float:
    """Return how far the score may move before the row violates its KKT condition.

    A negative result is the size of the violation.
    """
    if loss == LOG_LOSS and cost > 0.0:
        return -abs(beta / cost - negative_gradient(loss, y, score))
    ridge, lower, upper = box(loss, y, cost)
    dual_gradient = y - score - ridge * beta
    slack_upwards = (epsilon if beta >= 0.0 else -epsilon) - dual_gradient
    slack_downwards = (epsilon if beta <= 0.0 else -epsilon) + dual_gradient
    return min(
        slack_upwards if beta < upper else math.inf, slack_downwards if beta > lower else math.inf
    )


@inline
def _is_regression(loss: int) -> bool:
    return loss >= SQUARED_ERROR


@inline
def _is_squared(loss: int) -> bool:
    return loss == SQUARED_HINGE or loss == SQUARED_ERROR  # `in` compiles to a loop


@inline
def _solve_logistic(offset: float, scale: float, start: float) -> float:
    """Return p = 1/(1 + eᵘ) where u = offset + scale·p, by Newton's method with bisection."""
    lower = offset
    upper = offset + scale
    u = start
    for _ in range(100):
        p = 1.0 / (1.0 + math.exp(u))
        residual = u - offset - scale * p
        slope = p * (1.0 - p)
        step = residual / (1.0 + scale * slope)
        if abs(step) < 1e-2:  # so near that a step along the tangent leaves 1% of the error
            return p + slope * step
        if residual > 0.0:
            upper = u
        else:
            lower = u
        if lower < u - step < upper and abs(step) < 0.5 * (upper - lower) + 1:
            u -= step
        else:
            u = 0.5 * (lower + upper)
    return p

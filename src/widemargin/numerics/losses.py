"""The losses, each chosen by an integer tag so that one compiled solver serves them all.

A row with target y and cost c adds c·loss(y, score) to the objective. In the dual it has a signed
multiplier β, with w = Σ βᵢxᵢ, and adds `dual_value` to the bound. Solvers use only the functions of
this file and know nothing else about a loss.

With z = y·score, the dual value is y·β − ½·ridge·β² within a `box`, except for the log loss:

    loss             value             ridge     box
    hinge            max(0, 1 − z)     0         0 ≤ y·β ≤ c
    squared hinge    max(0, 1 − z)²    1/(2c)    0 ≤ y·β
    squared error    (y − score)²      1/(2c)    everywhere
    absolute error   |y − score|       0         |β| ≤ c
    log loss         ln(1 + e^−z)                0 ≤ y·β ≤ c, with c times the entropy of y·β/c
"""

import math

from widemargin.numerics.jit import inline

HINGE, SQUARED_HINGE, LOG_LOSS, SQUARED_ERROR, ABSOLUTE_ERROR = range(5)

CLASSIFICATION_LOSSES = {"hinge": HINGE, "squared_hinge": SQUARED_HINGE, "log_loss": LOG_LOSS}
REGRESSION_LOSSES = {"squared_error": SQUARED_ERROR, "absolute_error": ABSOLUTE_ERROR}
LOSSES = CLASSIFICATION_LOSSES | REGRESSION_LOSSES


def is_smooth(loss: int) -> bool:
    """Say whether the loss has a derivative everywhere. If not, it is made of straight pieces."""
    return loss not in (HINGE, ABSOLUTE_ERROR)


def is_boxed(loss: int) -> bool:
    """Say whether the dual value is quadratic, within a box that has at least one end."""
    return loss not in (LOG_LOSS, SQUARED_ERROR)


def has_margin(loss: int) -> bool:
    """Say whether the loss is zero from z = 1 on."""
    return loss in (HINGE, SQUARED_HINGE)


@inline
def value(loss: int, y: float, score: float) -> float:
    """Return the loss of one row, before its cost."""
    if loss == LOG_LOSS:
        return max(-y * score, 0.0) + math.log1p(math.exp(-abs(score)))
    error = abs(y - score) if loss >= SQUARED_ERROR else max(0.0, 1.0 - y * score)
    return error * error if _is_squared(loss) else error


@inline
def negative_gradient(loss: int, y: float, score: float) -> float:
    """Return the loss's downward slope. At a corner it is zero."""
    if loss == LOG_LOSS:
        return y / (1.0 + math.exp(y * score))
    error = y - score if loss >= SQUARED_ERROR or y * score < 1.0 else 0.0
    return 2.0 * error if _is_squared(loss) else float((error > 0.0) - (error < 0.0))


@inline
def box(loss: int, y: float, cost: float) -> tuple[float, float, float]:
    """Return the ridge, and the least and the greatest multiplier."""
    ridge, cap = (0.5 / cost, math.inf) if _is_squared(loss) and cost > 0.0 else (0.0, cost)
    if loss >= SQUARED_ERROR:
        return ridge, -cap, cap
    return (ridge, 0.0, cap) if y > 0.0 else (ridge, -cap, 0.0)


@inline
def dual_value(loss: int, y: float, cost: float, beta: float) -> float:
    """Return what a feasible multiplier adds to the dual objective."""
    if loss == LOG_LOSS:
        share = y * beta / cost if cost > 0.0 else 0.0
        if not 0.0 < share < 1.0:
            return 0.0
        return -cost * (share * math.log(share) + (1.0 - share) * math.log1p(-share))
    return y * beta - 0.5 * box(loss, y, cost)[0] * beta * beta


@inline
def nearest_feasible(loss: int, y: float, cost: float, beta: float) -> float:
    """Return the feasible multiplier nearest to ``beta``."""
    _, low, high = box(loss, y, cost)
    return min(max(beta, low), high)


@inline
def dual_step(
    loss: int, y: float, cost: float, beta: float, score: float, stiffness: float
) -> tuple[float, float]:
    """Return the b that maximises dual_value(b) − score·b − ½·stiffness·(b − β)², and −∂b/∂score.

    With the row's squared norm as stiffness this is a step of coordinate descent. With none, the
    two results are the loss's downward slope and its curvature, both times the cost. With a little,
    they are those of a smoothed loss.
    """
    if cost == 0.0:
        return 0.0, 0.0
    if loss == LOG_LOSS:
        share = _logistic_share(y * (score - stiffness * beta), stiffness * cost, y * score)
        curvature = cost * share * (1.0 - share)
        return y * cost * share, curvature / (1.0 + stiffness * curvature)
    ridge, low, high = box(loss, y, cost)
    compliance = 1.0 / (stiffness + ridge)
    free = beta + (y - score - ridge * beta) * compliance
    feasible = min(max(free, low), high)
    return feasible, compliance if feasible == free else 0.0


@inline
def kkt_slack(loss: int, y: float, cost: float, beta: float, score: float) -> float:
    """Return how far the score may move before the multiplier wants to leave its bound.

    A negative result is the amount by which the row violates the optimality conditions.
    """
    if loss == LOG_LOSS and cost > 0.0:
        return -abs(beta / cost - negative_gradient(loss, y, score))
    ridge, low, high = box(loss, y, cost)
    urge = y - score - ridge * beta
    return min(-urge if beta < high else math.inf, urge if beta > low else math.inf)


@inline
def _is_squared(loss: int) -> bool:
    return loss == SQUARED_HINGE or loss == SQUARED_ERROR  # `in` compiles to a loop


@inline
def _logistic_share(base: float, gain: float, start: float) -> float:
    """Solve u = base + gain·p for p = 1/(1 + eᵘ), by Newton's method inside a bracket."""
    low, high, u = base, base + gain, start
    for _ in range(100):
        share = 1.0 / (1.0 + math.exp(u))
        error, bend = u - base - gain * share, share * (1.0 - share)
        step = error / (1.0 + gain * bend)
        if abs(step) < 1e-2:  # so near that a step along the tangent leaves 1% of the error
            return share + bend * step
        low, high = (low, u) if error > 0.0 else (u, high)
        u = (
            u - step
            if low < u - step < high and abs(step) < 0.5 * (high - low) + 1
            else 0.5 * (low + high)
        )
    return share

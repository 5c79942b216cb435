"""The losses, each chosen by an integer tag so that one compiled solver serves them all.

A row with target y and cost c adds c·loss(y, score) to the objective. In the dual it has a signed
multiplier β, with w = Σ βᵢxᵢ, and adds `dual_value` to the bound. Solvers use only the functions of
this file and know nothing else about a loss.

For both hinges, with z = y·score and α = y·β, the dual value is α − ½·ridge·α² on 0 ≤ α ≤ cap:

    loss             value             ridge      cap
    hinge            max(0, 1 − z)     0          c
    squared hinge    max(0, 1 − z)²    1/(2c)     ∞
"""

import math

from widemargin.compute.jit import inline

HINGE, SQUARED_HINGE = range(2)
LOSSES = {"hinge": HINGE, "squared_hinge": SQUARED_HINGE}


def is_smooth(loss: int) -> bool:
    """Say whether the loss has a derivative everywhere."""
    return loss != HINGE


@inline
def value(loss: int, y: float, score: float) -> float:
    """Return the loss of one row, before its cost."""
    shortfall = max(0.0, 1.0 - y * score)
    return shortfall if loss == HINGE else shortfall * shortfall


@inline
def ridge_and_cap(loss: int, cost: float) -> tuple[float, float]:
    """Return the curvature of a row's dual value, and the largest size of its multiplier."""
    if loss == HINGE or cost == 0.0:
        return 0.0, cost
    return 0.5 / cost, math.inf


@inline
def dual_value(loss: int, y: float, cost: float, beta: float) -> float:
    """Return what a feasible multiplier adds to the dual objective."""
    ridge, _ = ridge_and_cap(loss, cost)
    return y * beta - 0.5 * ridge * beta * beta


@inline
def nearest_feasible(loss: int, y: float, cost: float, beta: float) -> float:
    """Return the feasible multiplier nearest to ``beta``."""
    _, cap = ridge_and_cap(loss, cost)
    return y * min(max(y * beta, 0.0), cap)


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
    ridge, _ = ridge_and_cap(loss, cost)
    compliance = 1.0 / (stiffness + ridge)
    free = beta + (y - score - ridge * beta) * compliance
    feasible = nearest_feasible(loss, y, cost, free)
    return feasible, compliance if feasible == free else 0.0


@inline
def leeway(loss: int, y: float, cost: float, beta: float, score: float) -> float:
    """Return how far the score may move before the multiplier wants to leave its bound.

    A negative result is the amount by which the row violates the optimality conditions.
    """
    ridge, cap = ridge_and_cap(loss, cost)
    pull = y * (y - score - ridge * beta)
    up = -pull if y * beta < cap else math.inf
    down = pull if y * beta > 0.0 else math.inf
    return min(up, down)

"""The dual that every kernel machine solves, and what a point of it proves.

    maximise  y·β − ε‖β‖₁ − ½βᵀKβ    subject to  Σ βᵢ = 0  and  lowᵢ ≤ βᵢ ≤ highᵢ

A row's score is (Kβ)ᵢ + b. For classes y = ±1, ε = 0, and β lies between 0 and y·cost. For
regression β lies between −cost and cost: it is the difference of the textbook's two multipliers.

Solvers keep the residual r = y − Kβ. A multiplier that can rise gains `up` = r ∓ ε for a unit of
rise, and one that can fall loses `down` = r ∓ ε. At the optimum some b has up ≤ b ≤ down in every
row. The KKT violation is max(up) − min(down), as in LIBSVM.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from widemargin.core.types import Floats, Integers
from widemargin.numerics.jit import inline, jit


class Dual(NamedTuple):
    targets: Floats
    low: Floats
    high: Floats
    epsilon: float

    def restrict(self, index: Integers) -> "Dual":
        return Dual(self.targets[index], self.low[index], self.high[index], self.epsilon)

    def is_hard(self) -> bool:
        """Say whether C is infinite."""
        return math.isinf(self.high[0] - self.low[0])


@inline
def offsets(low: float, high: float, epsilon: float, beta: float) -> tuple[float, float]:
    """Return up − r and down − r. A way that is barred gets an infinite one."""
    up = -epsilon if beta >= 0 else epsilon
    down = -epsilon if beta > 0 else epsilon
    return up if beta < high else -math.inf, down if beta > low else math.inf


class Slopes:
    """Each row's `up` and `down`, and the two that make the violation."""

    def __init__(self, dual: Dual, beta: Floats, residual: Floats) -> None:
        self.up, self.down = np.empty((2, len(beta)))
        _fill_slopes(dual, beta, residual, self.up, self.down)
        self.top, self.bottom = float(self.up.max()), float(self.down.min())
        self.violation = max(0.0, self.top - self.bottom)

    def intercept(self) -> float:
        """Return the mean over the free multipliers, or else the middle of the range."""
        free = self.up[self.up == self.down]
        ends = [end for end in (self.top, self.bottom) if math.isfinite(end)]
        return float(np.mean(free if len(free) else ends))

    def leeway(self, intercept: float) -> Floats:
        """Return how far each score may move before its multiplier wants to."""
        return np.minimum(intercept - self.up, self.down - intercept)


@jit
def _fill_slopes(dual: Dual, beta: Floats, residual: Floats, up: Floats, down: Floats) -> None:
    _, low, high, epsilon = dual
    for i in range(len(beta)):
        rise, fall = offsets(low[i], high[i], epsilon, beta[i])
        up[i], down[i] = residual[i] + rise, residual[i] + fall


@dataclass(frozen=True)
class Proof:
    """What one machine's multipliers and residuals show."""

    intercept: float
    objective: float
    lower_bound: float
    violation: float
    squared_norm: float
    """‖w‖² = βᵀKβ."""


def prove(dual: Dual, beta: Floats, residual: Floats, noise: float) -> Proof:
    """Evaluate the primal, ½‖w‖² + Σ cost·loss, and the dual.

    A hard margin's primal is that of the plane stretched until no row falls short. The dual is
    lowered by what ``noise`` in the residuals could add to it, so that it stays a bound.
    """
    slopes = Slopes(dual, beta, residual)
    intercept, (gain, squared_norm) = slopes.intercept(), gain_and_norm(dual, beta, residual)
    errors = residual - intercept
    if dual.is_hard():
        margin = 1 - float((dual.targets * errors).max())
        objective = 0.5 * squared_norm / margin**2 if margin > 0 else math.inf
    else:
        under, over = np.maximum(errors - dual.epsilon, 0), np.maximum(-errors - dual.epsilon, 0)
        objective = 0.5 * squared_norm + float(dual.high @ under - dual.low @ over)
    bound = gain - 0.5 * (squared_norm + noise * float(np.linalg.norm(beta)))
    return Proof(intercept, objective, bound, slopes.violation, squared_norm)


def gain_and_norm(dual: Dual, beta: Floats, residual: Floats) -> tuple[float, float]:
    """Return y·β − ε‖β‖₁ and βᵀKβ."""
    gain = float(dual.targets @ beta - dual.epsilon * np.abs(beta).sum())
    return gain, float(beta @ (dual.targets - residual))


def feasible(dual: Dual, beta: Floats) -> Floats:
    """Clip the multipliers, and scale down those of the heavier sign until all sum to zero."""
    clipped = np.clip(beta, dual.low, dual.high)
    positive, negative = clipped[clipped > 0].sum(), -clipped[clipped < 0].sum()
    if not math.isclose(positive, negative, rel_tol=1e-13):
        heavier = clipped > 0 if positive > negative else clipped < 0
        clipped[heavier] *= min(positive, negative) / max(positive, negative)
    return clipped


def best_multiple(dual: Dual, beta: Floats, residual: Floats) -> tuple[Floats, Floats]:
    """Scale feasible multipliers as suits the dual best. After a rise in C, that is a long way."""
    gain, squared_norm = gain_and_norm(dual, beta, residual)
    if not squared_norm > 0:
        return beta, residual
    bounds = np.where(beta > 0, dual.high, dual.low)
    room = np.divide(bounds, beta, out=np.full_like(beta, np.inf), where=beta != 0)
    factor = min(max(gain / squared_norm, 0.0), float(room.min()))
    if math.isclose(factor, 1, rel_tol=1e-3):
        return beta, residual
    # A multiplier that rounding left just short of its bound would count as free.
    scaled = np.where(room <= factor * (1 + 1e-13), bounds, factor * beta)
    return scaled, dual.targets - factor * (dual.targets - residual)

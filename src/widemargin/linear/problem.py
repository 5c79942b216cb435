"""The regularised risk that every linear solver minimises, and its dual.

    primal    P(w, b) = ½‖w‖² + Σ cᵢ·loss(yᵢ, w·xᵢ + b)
    dual      D(β) = Σ dual_value(yᵢ, cᵢ, βᵢ) − ½‖Σ βᵢxᵢ‖²,    with Σ βᵢ = 0 if b is free

P at any point is at least D at any feasible point, so the two bracket the optimum whatever solver
found them. The intercept b is never penalised.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from widemargin.compute import losses
from widemargin.compute.jit import jit
from widemargin.compute.products import multiply
from widemargin.compute.rows import Rows
from widemargin.compute.threads import Team
from widemargin.core.arrays import Floats
from widemargin.core.certificates import relative_gap


class Terms(NamedTuple):
    """Each row's term of the objective, in a form that compiled code takes."""

    loss: int
    targets: Floats
    costs: Floats
    """C times the row's weight. A row of cost zero is left out."""


@dataclass(frozen=True)
class Point:
    """A place in the primal and one in the dual, from which any solver can start."""

    weights: Floats
    intercept: float
    multipliers: Floats


@dataclass(frozen=True)
class Iterate:
    """A point, and what the data say about it."""

    point: Point
    objective: float
    lower_bound: float

    @property
    def gap(self) -> float:
        return relative_gap(self.objective, self.lower_bound)


class Assessment(NamedTuple):
    """An iterate, and the by-products of the pass that made it."""

    iterate: Iterate
    scores: Floats
    image: Floats
    """Σ βᵢxᵢ, which equals w at the optimum."""


@dataclass(frozen=True)
class Problem:
    """One linear model's worth of training."""

    rows: Rows
    terms: Terms
    fit_intercept: bool

    def origin(self) -> Point:
        """Return the start of a fit that has nothing better."""
        return Point(np.zeros(self.rows.width), 0.0, np.zeros(self.rows.height))

    def feasible(self, multipliers: Floats) -> Floats:
        """Return a copy of the multipliers that meets every constraint of the dual."""
        repaired = np.empty(self.rows.height)
        _repair(self.terms, multipliers, self.fit_intercept, repaired)
        return repaired

    def assess(self, point: Point, team: Team) -> Assessment:
        """Compute the objective and the lower bound from the data, in one pass."""
        multipliers = self.feasible(point.multipliers)
        scores, image = multiply(self.rows, point.weights, point.intercept, multipliers, team)
        snapshot = Point(point.weights.copy(), point.intercept, multipliers)
        return Assessment(self._bracket(snapshot, scores, image), scores, image)

    def _bracket(self, point: Point, scores: Floats, image: Floats) -> Iterate:
        risk, dual_sum, margin = sum_terms(self.terms, scores, point.multipliers)
        # β = 0 is always feasible, and gives the bound 0.
        lower_bound = max(0.0, dual_sum - 0.5 * float(image @ image))
        as_it_is = Iterate(point, _penalty(point) + risk, lower_bound)
        # Under a large C the least shortfall is dear, and it pays to stretch it away.
        if 0 < margin < 1 and _penalty(point) < as_it_is.objective * margin**2:
            return stretch(point, margin, lower_bound)
        return as_it_is


def stretch(point: Point, margin: float, lower_bound: float) -> Iterate:
    """Scale a separating plane until its nearest row scores 1 and no loss is left."""
    scaled = Point(point.weights / margin, point.intercept / margin, point.multipliers)
    return Iterate(scaled, _penalty(scaled), lower_bound)


def _penalty(point: Point) -> float:
    return 0.5 * float(point.weights @ point.weights)


@jit
def _repair(terms: Terms, multipliers: Floats, balance: bool, repaired: Floats) -> None:
    """Clip each multiplier, then scale down those of the heavier sign until all sum to zero."""
    loss, y, c = terms
    positive = negative = 0.0
    for i in range(len(y)):
        repaired[i] = losses.nearest_feasible(loss, y[i], c[i], multipliers[i])
        positive += max(repaired[i], 0.0)
        negative -= min(repaired[i], 0.0)
    if balance and positive != negative:
        scale = min(positive, negative) / max(positive, negative)
        for i in range(len(y)):
            repaired[i] *= scale if (repaired[i] > 0.0) == (positive > negative) else 1.0


@jit
def sum_terms(terms: Terms, scores: Floats, multipliers: Floats) -> tuple[float, float, float]:
    """Return the total loss, the total dual value and the least y·score."""
    loss, y, c = terms
    risk, dual_sum, margin = 0.0, 0.0, np.inf
    for i in range(len(y)):
        risk += c[i] * losses.value(loss, y[i], scores[i])
        dual_sum += losses.dual_value(loss, y[i], c[i], multipliers[i])
        margin = min(margin, y[i] * scores[i] if c[i] > 0.0 else np.inf)
    return risk, dual_sum, margin

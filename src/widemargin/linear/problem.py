"""The regularised risk that every linear solver minimises, and its dual.

    primal    P(w, b) = l1·‖w‖₁ + ½·l2·‖w‖² + Σ cᵢ·loss(yᵢ, w·xᵢ + b)
    dual      D(β) = Σ dual_value(yᵢ, cᵢ, βᵢ) − Σⱼ max(0, |vⱼ| − l1)² / (2·l2),    v = Σ βᵢxᵢ

The dual needs Σ βᵢ = 0 if b is free, and ‖v‖∞ ≤ l1 if l2 is zero. P at any point is at least D at
any feasible point, so the two bracket the optimum whatever solver found them. The intercept b is
never penalised.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from widemargin.core.certificates import relative_gap
from widemargin.core.types import Floats
from widemargin.linear.penalty import Penalty
from widemargin.numerics import losses
from widemargin.numerics.jit import jit
from widemargin.numerics.matvec import WeightedRows, multiply
from widemargin.numerics.rows import Rows
from widemargin.numerics.threads import ThreadPool


class LossTerms(NamedTuple):
    """Each row's term of the objective, in a form that compiled code takes."""

    loss: int
    targets: Floats
    costs: Floats
    """C times the row's weight. A row of cost zero is left out."""


@dataclass(frozen=True)
class PrimalDual:
    """A place in the primal and one in the dual, from which any solver can start."""

    weights: Floats
    intercept: Any
    """A float, or in a joint problem an array."""
    multipliers: Floats

    def beyond(self, earlier: "PrimalDual", share: float) -> "PrimalDual":
        """Go on from an earlier point through this one, by a share of the way between them.

        Multipliers go on by their ratios, as C does along a path. A zero weight stays zero.
        """
        weights = self.weights + share * (self.weights - earlier.weights)
        weights[weights * self.weights <= 0] = 0
        alike = self.multipliers * earlier.multipliers > 0
        ratios = np.divide(
            self.multipliers, earlier.multipliers, out=np.ones(alike.shape), where=alike
        )
        intercept = self.intercept + share * (self.intercept - earlier.intercept)
        return PrimalDual(weights, intercept, self.multipliers * np.minimum(ratios, 4) ** share)


@dataclass(frozen=True)
class Iterate:
    """A point, and what the data say about it."""

    point: PrimalDual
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
    """Σ βᵢxᵢ, which equals w at the optimum under the plain L2 penalty."""


@dataclass(frozen=True)
class Problem:
    """One linear model's worth of training."""

    rows: Rows
    terms: LossTerms
    fit_intercept: bool
    l1: float = 0.0
    l2: float = 1.0

    def origin(self) -> PrimalDual:
        """Return the start of a fit that has nothing better."""
        loss, targets, costs = self.terms
        is_offset = self.fit_intercept and loss in losses.REGRESSION_LOSSES.values()
        intercept = float(np.median(targets[costs > 0])) if is_offset else 0.0
        return PrimalDual(np.zeros(self.rows.n_features), intercept, np.zeros(self.rows.n_samples))

    def feasible(self, multipliers: Floats) -> Floats:
        """Return a copy of the multipliers that meets every constraint of the dual."""
        repaired = np.empty(self.rows.n_samples)
        _repair(self.terms, multipliers, self.fit_intercept, repaired)
        return repaired

    def assess(self, point: PrimalDual, pool: ThreadPool) -> Assessment:
        """Compute the objective and the lower bound from the data, in one pass."""
        multipliers = self.feasible(point.multipliers)
        scores, image = multiply(self.rows, point.weights, point.intercept, multipliers, pool)
        snapshot = PrimalDual(point.weights.copy(), point.intercept, multipliers)
        return Assessment(self._bracket(snapshot, scores, image), scores, image)

    def assess_scored(self, point: PrimalDual, scores: Floats, pool: ThreadPool) -> Iterate:
        """Do the same for exactly this point, whose scores are known."""
        multipliers = self.feasible(point.multipliers)
        image = WeightedRows(self.rows, multipliers, pool).sum()
        return self._measure(replace(point, multipliers=multipliers), scores, image)[0]

    @property
    def penalty(self) -> Penalty:
        return Penalty(self.l1, self.l2)

    def _bracket(self, point: PrimalDual, scores: Floats, image: Floats) -> Iterate:
        as_it_is, margin = self._measure(point, scores, image)
        # Under a large C the least shortfall is dear, and it pays to stretch it away.
        if 1e-30 < margin < 1 and losses.has_margin(self.terms.loss):
            stretched = self._stretch(point, margin, as_it_is.lower_bound)
            return stretched if stretched.objective < as_it_is.objective else as_it_is
        return as_it_is

    def _measure(self, point: PrimalDual, scores: Floats, image: Floats) -> tuple[Iterate, float]:
        """Also return the least y·score."""
        risk, dual_sum, margin = sum_terms(self.terms, scores, point.multipliers)

        def scaled_sum(factor: float) -> float:
            return (
                dual_sum
                if factor == 1
                else sum_terms(self.terms, scores, factor * point.multipliers)[1]
            )

        return Iterate(
            point, self.penalty.of(point.weights) + risk, self.penalty.bound(scaled_sum, image)
        ), margin

    def _stretch(self, point: PrimalDual, margin: float, lower_bound: float) -> Iterate:
        """Scale a separating plane until its nearest row scores 1 and no loss is left."""
        scaled = PrimalDual(point.weights / margin, point.intercept / margin, point.multipliers)
        return Iterate(scaled, self.penalty.of(scaled.weights), lower_bound)


def negative_gradients(terms: LossTerms, scores: Floats) -> Floats:
    """Return the multipliers that would be optimal if the scores were."""
    multipliers = np.empty(len(scores))
    _fill_pulls(terms, scores, multipliers)
    return multipliers


def boxes(terms: LossTerms) -> Floats:
    """Return three lines: the rows' ridges, and their least and greatest multipliers."""
    table = np.empty((3, len(terms.costs)))
    _fill_boxes(terms, table)
    return table


@jit
def _fill_boxes(terms: LossTerms, table: Floats) -> None:
    loss, y, c = terms
    for i in range(len(y)):
        table[0, i], table[1, i], table[2, i] = losses.box(loss, y[i], c[i])


@jit
def _fill_pulls(terms: LossTerms, scores: Floats, multipliers: Floats) -> None:
    loss, y, c = terms
    for i in range(len(y)):
        multipliers[i] = c[i] * losses.negative_gradient(loss, y[i], scores[i])


@jit
def _repair(terms: LossTerms, multipliers: Floats, balance: bool, repaired: Floats) -> None:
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
def sum_terms(terms: LossTerms, scores: Floats, multipliers: Floats) -> tuple[float, float, float]:
    """Return the total loss, the total dual value and the least y·score."""
    loss, y, c = terms
    risk, dual_sum, margin = 0.0, 0.0, np.inf
    for i in range(len(y)):
        risk += c[i] * losses.value(loss, y[i], scores[i])
        dual_sum += losses.dual_value(loss, y[i], c[i], multipliers[i])
        margin = min(margin, y[i] * scores[i] if c[i] > 0.0 else np.inf)
    return risk, dual_sum, margin

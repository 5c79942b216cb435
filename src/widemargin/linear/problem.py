"""The regularised risk that every linear solver minimises, and its dual.

    primal    P(w, b) = l1·‖w‖₁ + ½·l2·‖w‖² + Σ cᵢ·loss(yᵢ, w·xᵢ + b)
    dual      D(β) = Σ dual_value(yᵢ, cᵢ, βᵢ) − Σⱼ max(0, |vⱼ| − l1)² / (2·l2),    v = Xᵀβ

The dual needs Σ βᵢ = 0 if b is fitted, and ‖v‖∞ ≤ l1 if l2 is zero. By weak duality, P at any point
is at least D at any feasible point, so the two bound the optimum whichever solver found them. The
intercept b is never penalised.

With no penalty at all the dual needs v = 0, which float64 cannot give exactly. So β counts as
feasible if it would be once each column of X moved by `ColumnSpread.resolution`: about 1e-8 of its
standard deviation, or 1e-10 if X is dense and in float64. Likewise, errors within the targets'
resolution count as an exact fit.

Throughout this package, "risk" is the sum of the cᵢ·loss, ``multipliers`` or ``beta`` are the
signed dual variables β, and ``Xt_dual`` is v.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from widemargin.core.certificates import relative_gap
from widemargin.core.types import Floats
from widemargin.linear.column_spread import ColumnSpread, measure_columns, measure_values
from widemargin.linear.penalty import Penalty
from widemargin.numerics import losses
from widemargin.numerics.jit import inline_sum, jit
from widemargin.numerics.matvec import WeightedRows, score, scores_and_Xt_dual
from widemargin.numerics.rows import Dense, Rows
from widemargin.numerics.threads import ThreadPool

Intercept: TypeAlias = Any
"""A float, or in a multinomial problem an array with an entry for each class."""

_MAX_MULTIPLIER_RATIO = 4  # by which extrapolation may grow a multiplier


class LossTerms(NamedTuple):
    """The rows' terms of the risk, in a form that compiled code takes."""

    loss: int
    targets: Floats
    costs: Floats
    """C times the sample weight. A row of cost zero is ignored."""
    epsilon: float = 0.0
    """The error that a regression loss ignores."""


@dataclass(frozen=True)
class PrimalDual:
    """A primal point (w, b) and a dual point β, from which any solver can start."""

    coef: Floats
    intercept: Intercept
    multipliers: Floats

    def extrapolate(self, previous: "PrimalDual", fraction: float, centre: Floats) -> "PrimalDual":
        """Return the point beyond this one by a fraction of the step from ``previous`` to it.

        Multipliers are extrapolated geometrically, as C is along a regularisation path. A
        coefficient that is zero, or would change sign, becomes zero. The intercept makes up for
        that at ``centre``, the mean row.
        """
        linear = self.coef + fraction * (self.coef - previous.coef)
        coef = np.where(linear * self.coef > 0, linear, 0.0)
        intercept = self.intercept + fraction * (self.intercept - previous.intercept)
        intercept += centre @ (linear - coef)
        same_sign = self.multipliers * previous.multipliers > 0
        ratios = np.ones(same_sign.shape)
        np.divide(self.multipliers, previous.multipliers, out=ratios, where=same_sign)
        multipliers = self.multipliers * np.minimum(ratios, _MAX_MULTIPLIER_RATIO) ** fraction
        return PrimalDual(coef, intercept, multipliers)


@dataclass(frozen=True)
class Iterate:
    """A point with its primal objective, and its dual objective as a lower bound on the optimum."""

    point: PrimalDual
    objective: float
    lower_bound: float

    @property
    def gap(self) -> float:
        """The relative duality gap."""
        return relative_gap(self.objective, self.lower_bound)


class Assessment(NamedTuple):
    """An iterate, and the two products with X from which its objectives were computed."""

    iterate: Iterate
    scores: Floats
    Xt_dual: Floats
    """Xᵀβ, which equals w at the optimum under the plain L2 penalty."""


@dataclass(frozen=True)
class Problem:
    """The training problem of a linear model with one output."""

    rows: Rows
    terms: LossTerms
    fit_intercept: bool
    l1: float = 0.0
    l2: float = 1.0

    @property
    def penalty(self) -> Penalty:
        return Penalty(self.l1, self.l2)

    @property
    def is_penalised(self) -> bool:
        return bool(self.l1 or self.l2)

    @cached_property
    def column_spread(self) -> ColumnSpread:
        """The spread of each feature, over the rows that have a cost."""
        return measure_columns(self.rows, self.terms.costs > 0, self.fit_intercept)

    def proves_separable(self, objective: float, tol: float) -> bool:
        """Return whether an unpenalised log loss is within ``tol`` a row of 0, with no row wrong.

        Scaling the coefficients up would then lower it for ever, so there is no optimum.
        """
        if self.is_penalised or self.terms.loss != losses.LOG_LOSS:
            return False
        costs = self.terms.costs
        return bool(objective < min(math.log(2) * costs[costs > 0].min(), tol * costs.sum()))

    def origin(self) -> PrimalDual:
        """Return the cold start: all zeros, but for regression the median target as intercept.

        If some intercept has every target within ε, that one is taken, and is the optimum.
        """
        loss, targets, costs, epsilon = self.terms
        intercept = 0.0
        if self.fit_intercept and loss in losses.REGRESSION_LOSSES.values():
            included = targets[costs > 0]
            included.partition(len(included) // 2)
            intercept = float(included[len(included) // 2])
            if epsilon and np.ptp(included) <= 2 * epsilon:
                intercept = float(included.min() + included.max()) / 2
        return PrimalDual(np.zeros(self.rows.n_features), intercept, np.zeros(self.rows.n_samples))

    def scores(self, coef: Floats, intercept: Intercept, pool: ThreadPool) -> Floats:
        """Return Xw + b."""
        return score(self.rows, coef, intercept, pool)

    def Xt_dot(self, multipliers: Floats, pool: ThreadPool) -> Floats:
        """Return Xᵀβ."""
        return WeightedRows(self.rows, multipliers, pool).sum()

    def primal_iterate(self, point: PrimalDual, pool: ThreadPool) -> Iterate:
        """Compute the primal objective alone. The lower bound is 0."""
        if point.coef.any():
            scores = self.scores(point.coef, point.intercept, pool)
        else:
            scores = np.full(point.multipliers.shape, point.intercept)
        return Iterate(point, self.penalty.value(point.coef) + self._risk(scores), 0.0)

    def _risk(self, scores: Floats) -> float:
        return sum_terms(self.terms, scores, np.zeros(len(scores)))[0]

    def normalise(self, point: PrimalDual) -> PrimalDual:
        """Return the least penalised point with the same losses. With one output, it is unique."""
        return point

    def make_feasible(self, multipliers: Floats) -> Floats:
        """Return a copy of the multipliers within their boxes, summing to zero if they must."""
        feasible = np.empty(self.rows.n_samples)
        _make_feasible(self.terms, multipliers, self.fit_intercept, feasible)
        return feasible

    def assess(self, point: PrimalDual, pool: ThreadPool) -> Assessment:
        """Compute the primal and dual objectives at a copy of the point, in one pass over X."""
        multipliers = self.make_feasible(point.multipliers)
        scores, Xt_dual = scores_and_Xt_dual(
            self.rows, point.coef, point.intercept, multipliers, pool
        )
        snapshot = PrimalDual(point.coef.copy(), point.intercept, multipliers)
        return Assessment(self._best_scaling(snapshot, scores, Xt_dual), scores, Xt_dual)

    def assess_scored(self, point: PrimalDual, scores: Floats, pool: ThreadPool) -> Iterate:
        """Compute both objectives at a point whose scores are known, without rescaling it."""
        multipliers = self.make_feasible(point.multipliers)
        Xt_dual = self.Xt_dot(multipliers, pool)
        iterate, _ = self._evaluate(replace(point, multipliers=multipliers), scores, Xt_dual)
        return iterate

    def _best_scaling(self, point: PrimalDual, scores: Floats, Xt_dual: Floats) -> Iterate:
        """Return the iterate at the point, or at a multiple of it if that is better."""
        iterate, min_margin = self._evaluate(point, scores, Xt_dual)
        # Under a large C even a tiny margin violation is costly, and scaling w up removes it.
        if 1e-30 < min_margin < 1 and losses.has_margin(self.terms.loss):
            scaled = self._scale_to_unit_margin(point, min_margin, iterate.lower_bound)
            if scaled.objective < iterate.objective:
                return scaled
        return iterate

    def _evaluate(
        self, point: PrimalDual, scores: Floats, Xt_dual: Floats
    ) -> tuple[Iterate, float]:
        """Return the iterate at the point, and the smallest margin y·score."""
        risk, dual_sum, min_margin = sum_terms(self.terms, scores, point.multipliers)

        def scaled_dual_sum(scale: float) -> float:
            if scale == 1:
                return dual_sum
            return sum_terms(self.terms, scores, scale * point.multipliers)[1]

        objective = self.penalty.value(point.coef) + risk
        if not self.is_penalised and objective <= self._negligible_risk:
            return Iterate(point, 0.0, 0.0), min_margin
        lower_bound = self._lower_bound(point, scaled_dual_sum, Xt_dual)
        return Iterate(point, objective, lower_bound), min_margin

    def _lower_bound(
        self, point: PrimalDual, dual_sum: Callable[[float], float], Xt_dual: Floats
    ) -> float:
        """Return the dual objective, or else 0. ``dual_sum`` is as in `Penalty.lower_bound`."""
        if self.is_penalised:
            return self.penalty.lower_bound(dual_sum, Xt_dual)
        spread = self.column_spread
        is_fine = isinstance(self.rows, Dense) and self.rows.values.dtype == np.float64
        resolution = spread.fine_resolution if is_fine else spread.resolution
        allowed = float(np.abs(point.multipliers).sum()) * resolution
        if not (np.abs(Xt_dual.T) <= allowed).all():
            return 0.0
        # What is left of Xᵀβ is counted against the bound, and never for it.
        slack = float(np.vdot(point.coef, Xt_dual) + np.sum(point.intercept * point.multipliers))
        return max(0.0, dual_sum(1) - max(0.0, slack))

    @cached_property
    def _negligible_risk(self) -> float:
        """The squared error of a fit that is exact to the targets' resolution."""
        loss, targets, costs, _ = self.terms
        if loss != losses.SQUARED_ERROR:
            return 0.0
        spread = measure_values(targets[costs > 0], self.fit_intercept)
        return float(costs.sum() * spread.resolution[0] ** 2)

    def _scale_to_unit_margin(
        self, point: PrimalDual, min_margin: float, lower_bound: float
    ) -> Iterate:
        """Scale a separating hyperplane until its smallest margin is 1, and so its risk is 0."""
        coef = point.coef / min_margin
        scaled = PrimalDual(coef, point.intercept / min_margin, point.multipliers)
        return Iterate(scaled, self.penalty.value(coef), lower_bound)


def negative_gradients(terms: LossTerms, scores: Floats) -> Floats:
    """Return −∂risk/∂score for each row. At the optimum, these are the multipliers."""
    multipliers = np.empty(len(scores))
    _fill_negative_gradients(terms, scores, multipliers)
    return multipliers


def dual_boxes(terms: LossTerms) -> Floats:
    """Return `losses.box` for each row, with shape (3, n_samples): ridge, lower and upper bound."""
    boxes = np.empty((3, len(terms.costs)))
    _fill_boxes(terms, boxes)
    return boxes


@jit
def sum_terms(terms: LossTerms, scores: Floats, multipliers: Floats) -> tuple[float, float, float]:
    """Return the risk, the sum of the dual values, and the smallest margin y·score."""
    loss, y, costs, epsilon = terms
    if loss == losses.LOG_LOSS:  # each branch is vectorised for its own losses
        risk, dual_sum = _sum_values(losses.LOG_LOSS, y, costs, 0.0, scores, multipliers)
    else:
        risk, dual_sum = _sum_values(loss, y, costs, epsilon, scores, multipliers)
    min_margin = np.inf
    for i in range(len(y)):
        min_margin = min(min_margin, y[i] * scores[i] if costs[i] > 0.0 else np.inf)
    return risk, dual_sum, min_margin


@inline_sum
def _sum_values(
    loss: int, y: Floats, costs: Floats, epsilon: float, scores: Floats, multipliers: Floats
) -> tuple[float, float]:
    risk = dual_sum = 0.0
    for i in range(len(y)):
        risk += costs[i] * losses.value(loss, y[i], scores[i], epsilon)
        dual_sum += losses.dual_value(loss, y[i], costs[i], multipliers[i], epsilon)
    return risk, dual_sum


@jit
def _fill_negative_gradients(terms: LossTerms, scores: Floats, out: Floats) -> None:
    loss, y, costs, epsilon = terms
    for i in range(len(y)):
        out[i] = costs[i] * losses.negative_gradient(loss, y[i], scores[i], epsilon)


@jit
def _fill_boxes(terms: LossTerms, out: Floats) -> None:
    loss, y, costs, _ = terms
    for i in range(len(y)):
        out[0, i], out[1, i], out[2, i] = losses.box(loss, y[i], costs[i])


@jit
def _make_feasible(terms: LossTerms, multipliers: Floats, sum_to_zero: bool, out: Floats) -> None:
    """Clip each multiplier, then scale down those of the sign with the larger total."""
    positive, negative = _clip(terms, multipliers, out)
    if sum_to_zero and positive != negative:
        scale = min(positive, negative) / max(positive, negative)
        for i in range(len(out)):
            out[i] *= scale if (out[i] > 0.0) == (positive > negative) else 1.0


@inline_sum
def _clip(terms: LossTerms, multipliers: Floats, out: Floats) -> tuple[float, float]:
    """Write the nearest feasible multipliers, and return the total size of those of each sign."""
    loss, y, costs, _ = terms
    positive = negative = 0.0
    for i in range(len(y)):
        out[i] = losses.nearest_feasible(loss, y[i], costs[i], multipliers[i])
        positive += max(out[i], 0.0)
        negative -= min(out[i], 0.0)
    return positive, negative

"""All classes in one problem: multinomial logistic regression, and Crammer and Singer's SVM.

The coefficients have shape (n_features, n_classes). With s a row's scores and y its class, its
loss is

    log loss    ln Σₖ exp(sₖ) − s_y             hinge    maxₖ (sₖ + [k ≠ y]) − s_y

Its multipliers are c·(e_y − p), for a distribution p over the classes. They add c times the entropy
of p to the dual, or c·(1 − p_y). The penalty and its part of the dual are those of `Problem`.
Under both losses, a row's Hessian in its scores is diag(q) − q·qᵀ/Σq for some q ≥ 0.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.lapack import dgesv

from widemargin.core.types import Floats, Integers
from widemargin.linear.problem import Assessment, Intercept, Iterate, LossTerms, PrimalDual, Problem
from widemargin.numerics.jit import inline, inline_sum, jit
from widemargin.numerics.losses import LOG_LOSS
from widemargin.numerics.matmul import add_rmatmul, axpy, matmul, slice_rows
from widemargin.numerics.matvec import parallel_sum
from widemargin.numerics.simd import exp_negative, log, log1p
from widemargin.numerics.threads import ThreadPool
from widemargin.numerics.validation import read_only

MAX_MULTINOMIAL_CLASSES = 2000
"""Making the multipliers feasible takes time in the cube of the number of classes."""

_TINY = 1e-300  # stands in for a denominator of zero
_MAX_QUICK_CORRECTION = 0.01  # a larger one may be rounding error, where classes are far apart
_MAX_WORK = 2**24  # keeps to one chunk a thread, since each has its own copy of Xᵀβ


@dataclass(frozen=True)
class MultinomialProblem(Problem):
    """A problem whose targets are class codes, with scores and multipliers for every class."""

    n_classes: int = 2

    def origin(self) -> PrimalDual:
        return PrimalDual(
            np.zeros((self.rows.n_features, self.n_classes)),
            np.zeros(self.n_classes),
            np.zeros((self.rows.n_samples, self.n_classes)),
        )

    def scores(self, coef: Floats, intercept: Intercept, pool: ThreadPool) -> Floats:
        rows = self.rows
        chunks = pool.split(rows.n_samples, self._product_work)
        parts = pool.map(lambda chunk: matmul(slice_rows(rows, chunk), coef, intercept), chunks)
        return np.vstack(list(parts)) if len(chunks) > 1 else next(parts)

    def Xt_dot(self, multipliers: Floats, pool: ThreadPool) -> Floats:
        rows = self.rows

        def accumulate(chunk: slice, out: Floats) -> None:
            add_rmatmul(slice_rows(rows, chunk), multipliers[chunk], out)

        shape = (rows.n_features, self.n_classes)
        return parallel_sum(pool, rows.n_samples, self._product_work, shape, accumulate)

    def normalise(self, point: PrimalDual) -> PrimalDual:
        """Use the freedom to add a constant to all the classes' scores, which changes no loss."""
        if self.l1:
            coef = self._shift_to_least_penalty(point.coef)
        else:
            coef = point.coef - point.coef @ np.full((self.n_classes, 1), 1 / self.n_classes)
        return PrimalDual(coef, point.intercept - np.mean(point.intercept), point.multipliers)

    def make_feasible(self, multipliers: Floats) -> Floats:
        """Return multipliers of the form c·(e_y − p), each class's summing to zero if they must."""
        feasible = np.empty((self.rows.n_samples, self.n_classes))
        _clip_rows(self.terms, read_only(multipliers), feasible)
        if self.fit_intercept:
            _, codes = _true_class(self.terms)
            feasible *= balancing_factors(-sum_by_class(self.terms, feasible))[codes, None]
        return feasible

    def assess(self, point: PrimalDual, pool: ThreadPool) -> Assessment:
        multipliers = self.make_feasible(point.multipliers)
        scores = self.scores(point.coef, point.intercept, pool)
        Xt_dual = self.Xt_dot(multipliers, pool)
        objective = self.penalty.value(point.coef) + self._risk(scores)
        snapshot = PrimalDual(point.coef.copy(), np.copy(point.intercept), multipliers)
        lower_bound = self._lower_bound(
            snapshot, lambda scale: sum_dual_values(self.terms, scale * multipliers), Xt_dual
        )
        return Assessment(Iterate(snapshot, objective, lower_bound), scores, Xt_dual)

    def _risk(self, scores: Floats) -> float:
        return sum_losses(self.terms, scores)

    @property
    def _product_work(self) -> float:
        return min(self.rows.values.size * self.n_classes / 4, _MAX_WORK)

    def _shift_to_least_penalty(self, coef: Floats) -> Floats:
        """Add to each feature's coefficients the constant that minimises their penalty."""
        n_classes = self.n_classes
        # Under pure L1 the best constant is minus the median, which is 0 if most entries are.
        max_nonzero_to_skip = 0 if self.l2 else n_classes // 2
        features = np.flatnonzero(np.count_nonzero(coef, axis=1) > max_nonzero_to_skip)
        kinks = coef[features]
        # The penalty is piecewise quadratic in the constant. Its minimum is at the median of its
        # kinks and of the stationary points of its pieces.
        l1_slopes = self.l1 * (n_classes - 2 * np.arange(n_classes + 1))
        stationary = kinks.mean(axis=1, keepdims=True) + l1_slopes / (n_classes * self.l2 or 1e-200)
        shifted = coef.copy()
        shifted[features] -= np.median(np.hstack([kinks, stationary]), axis=1, keepdims=True)
        return shifted


def _true_class(terms: LossTerms) -> tuple[Integers, Integers]:
    """Return the index of each row's true class in an array of shape (n_samples, n_classes)."""
    return np.arange(len(terms.targets)), terms.targets.astype(np.int64)


def sum_losses(terms: LossTerms, scores: Floats) -> float:
    """Return the risk: the sum of the rows' losses times their costs."""
    if terms.loss == LOG_LOSS:
        return _sum_log_losses(terms, scores, np.empty(scores.shape[1]))
    true_class = _true_class(terms)
    with_margin = scores + 1
    with_margin[true_class] -= 1
    return float(terms.costs @ (with_margin.max(axis=1) - scores[true_class]))


def sum_dual_values(terms: LossTerms, multipliers: Floats) -> float:
    """Return the rows' part of the dual objective."""
    if terms.loss == LOG_LOSS:
        return _sum_entropies(terms, multipliers)
    return float(multipliers[_true_class(terms)].sum())


def sum_by_class(terms: LossTerms, values: Floats) -> Floats:
    """Return the square matrix whose row k is the sum of ``values`` over the rows of class k."""
    sums = np.zeros((values.shape[1], values.shape[1]))
    _add_by_class(terms.targets, values, sums)
    return sums


def differentiate_log_loss(terms: LossTerms, scores: Floats) -> tuple[Floats, Floats]:
    """Return the negative gradient in the scores, which is the multipliers, and the Hessian's q."""
    multipliers = np.empty(scores.shape)
    q = np.empty(scores.shape)
    _fill_log_loss_derivatives(terms, scores, multipliers, q)
    return multipliers, q


def normalise_rows(q: Floats) -> Floats:
    """Return q/Σq for each row."""
    return np.asarray(q / np.maximum(q.sum(axis=1, keepdims=True), _TINY))


def hessian_diagonal(q: Floats) -> Floats:
    """Return the diagonal of each row's Hessian in its scores."""
    return q * (1 - normalise_rows(q))


def score_hessian_product(q: Floats, score_changes: Floats) -> Floats:
    """Return each row's Hessian in its scores, times that row of ``score_changes``."""
    product = np.empty(q.shape)
    _fill_hessian_product(q, score_changes, product)
    return product


def balancing_factors(class_sums: Floats) -> Floats:
    """Return a factor in [0, 1] for each class's rows, under which every column of β sums to zero.

    ``class_sums`` is `sum_by_class` of −β, which is the rate matrix of a Markov chain. The factors
    are its stationary distribution nearest to uniform, or all zero if rounding hides it.
    """
    ones = np.ones(len(class_sums))
    imbalance = ones @ class_sums
    scale = np.abs(class_sums).max()

    def corrections() -> Iterator[NDArray[np.floating[Any]]]:
        # If every class is confused with the others, there is only one such distribution.
        *_, correction, is_singular = dgesv(class_sums.T - scale / len(ones), imbalance)
        if not is_singular and np.abs(correction).max() < _MAX_QUICK_CORRECTION:
            yield correction
        yield np.linalg.lstsq(class_sums.T, imbalance, rcond=1e-13)[0]

    for correction in corrections():
        factors = np.maximum(ones - correction, 0)
        factors /= factors.max() or 1.0
        if np.abs(factors @ class_sums).max() <= 1e-11 * scale:
            return factors
    return np.zeros_like(ones)


@jit
def _clip_rows(terms: LossTerms, multipliers: Floats, out: Floats) -> None:
    """Give each row the form c·(e_y − p)."""
    _, targets, costs, _ = terms
    for i in range(len(costs)):
        y = int(targets[i])
        given = multipliers[i]
        row = out[i]
        for k in range(len(row)):
            row[k] = min(given[k], 0.0) if k != y else 0.0
        total = -_sum(row)
        scale = costs[i] / max(total, costs[i], _TINY)
        for k in range(len(row)):
            row[k] = row[k] * scale if k != y else total * scale


@jit
def _add_by_class(targets: Floats, values: Floats, sums: Floats) -> None:
    for i in range(len(values)):
        axpy(1.0, values[i], sums[int(targets[i])])


@jit
def _sum_log_losses(terms: LossTerms, scores: Floats, odds: Floats) -> float:
    _, targets, costs, _ = terms
    risk = 0.0
    for i in range(len(costs)):
        y = int(targets[i])
        top, others = _fill_odds(scores[i], y, odds)
        risk += costs[i] * (top - scores[i, y] + log1p(others + (odds[y] - 1.0)))
    return risk


@jit
def _fill_log_loss_derivatives(terms: LossTerms, scores: Floats, beta: Floats, q: Floats) -> None:
    _, targets, costs, _ = terms
    for i in range(len(costs)):
        y = int(targets[i])
        q_row = q[i]
        beta_row = beta[i]
        _, others = _fill_odds(scores[i], y, q_row)
        scale = costs[i] / (others + q_row[y])
        for k in range(len(q_row)):
            q_row[k] *= scale
            beta_row[k] = -q_row[k]
        beta_row[y] = others * scale


@inline_sum
def _fill_odds(scores: Floats, y: int, odds: Floats) -> tuple[float, float]:
    """Write exp(score − top score). Return the top score, and the sum over the classes but y."""
    top = scores[0]
    for k in range(len(scores)):
        top = max(top, scores[k])
    others = 0.0
    for k in range(len(scores)):
        odds[k] = exp_negative(top - scores[k])
        others += odds[k] if k != y else 0.0
    return top, others


@jit
def _sum_entropies(terms: LossTerms, multipliers: Floats) -> float:
    _, targets, costs, _ = terms
    total = 0.0
    for i in range(len(costs)):
        if costs[i] > 0.0:
            total += costs[i] * _entropy(multipliers[i], int(targets[i]), 1.0 / costs[i])
    return total


@inline_sum
def _entropy(beta: Floats, y: int, inverse_cost: float) -> float:
    others = beta[y] * inverse_cost
    total = -(1.0 - others) * log1p(-others) if others < 1.0 else 0.0
    for k in range(len(beta)):
        p = max(-beta[k] * inverse_cost, 0.0)  # zero for class y
        total -= p * log(p)
    return total


@jit
def _fill_hessian_product(q: Floats, score_changes: Floats, out: Floats) -> None:
    for i in range(len(q)):
        q_row = q[i]
        changes = score_changes[i]
        row = out[i]
        for k in range(len(row)):
            row[k] = q_row[k] * changes[k]
        axpy(-_sum(row) / max(_sum(q_row), _TINY), q_row, row)


@inline_sum
def _sum(values: Floats) -> float:
    total = 0.0
    for k in range(len(values)):
        total += values[k]
    return total


@inline
def hinge_dual_step(
    y: int, cost: float, beta: Floats, scores: Floats, prox: float, out: Floats
) -> None:
    """Set ``out`` to the feasible b that maximises b_y − scores·b − ½·prox·‖b − β‖².

    That is a projection on the simplex. Michelot's method raises a threshold until the set of
    entries above it stops changing.
    """
    for k in range(len(beta)):
        out[k] = (scores[k] - scores[y] + 1.0) / prox - beta[k]
    out[y] = cost - beta[y]
    threshold = -np.inf
    previous_n_above = -1
    while True:
        total = 0.0
        n_above = 0
        for value in out:
            total += value if value > threshold else 0.0
            n_above += value > threshold
        if n_above in (previous_n_above, 0):
            break
        threshold = max(threshold, (total - cost) / n_above)
        previous_n_above = n_above
    for k in range(len(beta)):
        out[k] = -max(out[k] - threshold, 0.0)
    out[y] += cost

"""Many classes in one problem: multinomial logistic regression, and Crammer and Singer's SVM.

Weights have a column for each class. With s a row's scores and y its class, its loss is

    log loss    ln Σₖ exp(sₖ) − s_y             hinge    maxₖ (sₖ + [k ≠ y]) − s_y

Its multipliers are c·(e_y − p), for a distribution p over the classes. They add c times the entropy
of p to the dual, or c·(1 − p_y). The penalty and its part of the dual are those of `Problem`.
Under both losses, a row's curvature is diag(q) − q·qᵀ/Σq for some q ≥ 0.
"""

from dataclasses import dataclass
from functools import cached_property, reduce
from operator import iadd
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.special import entr, log_softmax, softmax

from widemargin.core.types import Floats, Integers
from widemargin.linear.problem import Assessment, Iterate, LossTerms, PrimalDual, Problem
from widemargin.numerics.columns import as_matrix
from widemargin.numerics.jit import inline
from widemargin.numerics.losses import LOG_LOSS
from widemargin.numerics.threads import ThreadPool

MAX_JOINT_CLASSES = 2000
"""Balancing the multipliers takes time in the cube of the classes."""


@dataclass(frozen=True)
class JointProblem(Problem):
    """Its targets are class codes, and a point's intercept has an entry for each class."""

    count: int = 2

    def origin(self) -> PrimalDual:
        height, width = self.rows.n_samples, self.rows.n_features
        return PrimalDual(
            np.zeros((width, self.count)), np.zeros(self.count), np.zeros((height, self.count))
        )

    def scores(self, weights: Floats, intercepts: Any, pool: ThreadPool) -> Floats:
        return np.vstack(
            list(pool.map(lambda part: part[1] @ weights + intercepts, self._parts(pool)))
        )

    def image(self, multipliers: Floats, pool: ThreadPool) -> Floats:
        images = pool.map(lambda part: part[1].T @ multipliers[part[0]], self._parts(pool))
        return np.asarray(reduce(iadd, images))

    def feasible(self, multipliers: Floats) -> Floats:
        """With free intercepts, as much must flow out of each class as into it."""
        flows, costs, own = np.maximum(-multipliers, 0), self.terms.costs, _own(self.terms)
        flows[own] = 0
        flows *= (costs / np.maximum(flows.sum(axis=1), np.maximum(costs, 1e-300)))[:, None]
        flows[own] = -flows.sum(axis=1)
        if self.fit_intercept:
            flows *= balancing_factors(sum_by_class(self.terms, flows))[own[1], None]
        return -flows

    def assess(self, point: PrimalDual, pool: ThreadPool) -> Assessment:
        multipliers = self.feasible(point.multipliers)
        scores = self.scores(point.weights, point.intercept, pool)
        image = self.image(multipliers, pool)
        objective = self.penalty.of(point.weights) + sum_risks(self.terms, scores)
        bound = self.penalty.bound(lambda f: sum_dual_values(self.terms, f * multipliers), image)
        snapshot = PrimalDual(point.weights.copy(), np.copy(point.intercept), multipliers)
        return Assessment(Iterate(snapshot, objective, bound), scores, image)

    def _parts(self, pool: ThreadPool) -> list[tuple[slice, Any]]:
        if not self._cut:
            matrix = as_matrix(self.rows).astype(np.float64, copy=False)
            shares = pool.split(
                self.rows.n_samples, min(self.rows.values.size * self.count / 4, 2**24)
            )
            self._cut.extend(
                (share, matrix[share] if len(shares) > 1 else matrix) for share in shares
            )
        return self._cut

    @cached_property
    def _cut(self) -> list[tuple[slice, Any]]:
        return []


def _own(terms: LossTerms) -> tuple[Integers, Integers]:
    """Return the place of each row's own class in a table of scores."""
    return np.arange(len(terms.targets)), terms.targets.astype(np.int64)


def sum_risks(terms: LossTerms, scores: Floats) -> float:
    own = _own(terms)
    if terms.loss == LOG_LOSS:
        return -float(terms.costs @ log_softmax(scores, axis=1)[own])
    rivals = scores + 1
    rivals[own] -= 1
    return float(terms.costs @ (rivals.max(axis=1) - scores[own]))


def sum_dual_values(terms: LossTerms, multipliers: Floats) -> float:
    own = _own(terms)
    if terms.loss != LOG_LOSS:
        return float(multipliers[own].sum())
    shares = -multipliers / np.maximum(terms.costs, 1e-300)[:, None]
    shares[own] = np.maximum(1 + shares[own], 0)
    return float(terms.costs @ entr(shares).sum(axis=1))


def sum_by_class(terms: LossTerms, table: Floats) -> Floats:
    members = csr_array((np.ones(len(table)), _own(terms)[::-1]), table.shape[::-1])
    return np.asarray(members @ table)


def differentiate_log_loss(terms: LossTerms, scores: Floats) -> tuple[Floats, Floats]:
    """Return the multipliers, and q."""
    q = terms.costs[:, None] * softmax(scores, axis=1)
    multipliers = -q
    multipliers[_own(terms)] += terms.costs
    return multipliers, q


def shares_of(q: Floats) -> Floats:
    return np.asarray(q / np.maximum(q.sum(axis=1, keepdims=True), 1e-300))


def diagonal(q: Floats) -> Floats:
    """Return the diagonal of each row's curvature."""
    return q * (1 - shares_of(q))


def bend(q: Floats, changes: Floats) -> Floats:
    """Multiply each row's changes by its curvature."""
    means: Floats = np.einsum("ik,ik->i", q, changes) / np.maximum(q.sum(axis=1), 1e-300)
    return q * (changes - means[:, None])


def balancing_factors(flows: Floats) -> Floats:
    """Return a factor for each class's multipliers, at most 1, that makes all flows balance.

    That is a stationary distribution of the chain with these rates: the one nearest to uniform.
    """
    ones = np.ones(len(flows))
    factors = np.maximum(ones - np.linalg.lstsq(flows.T, ones @ flows, rcond=1e-13)[0], 0)
    factors /= factors.max() or 1.0
    is_balanced = np.abs(factors @ flows).max() <= 1e-11 * np.abs(flows).max()
    return factors if is_balanced else 0 * ones


@inline
def hinge_step(
    y: int, cost: float, beta: Floats, scores: Floats, stiffness: float, moved: Floats
) -> None:
    """Set ``moved`` to the b that maximises b_y − scores·b − ½·stiffness·‖b − β‖².

    It is a projection on the simplex, by Michelot's method of raising a level until it holds.
    """
    for k in range(len(beta)):
        moved[k] = (scores[k] - scores[y] + 1.0) / stiffness - beta[k]
    moved[y] = cost - beta[y]
    level, above = -np.inf, -1
    while True:
        total, count = 0.0, 0
        for value in moved:
            total += value if value > level else 0.0
            count += value > level
        if count in (above, 0):
            break
        level, above = max(level, (total - cost) / count), count
    for k in range(len(beta)):
        moved[k] = -max(moved[k] - level, 0.0)
    moved[y] += cost

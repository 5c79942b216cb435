"""Dual coordinate descent with shrinking (Hsieh, Chang, Lin, Keerthi and Sundararajan, 2008).

Maximises the dual of `Problem` over one multiplier at a time, in random order, keeping w = Σ βᵢxᵢ.

A step is a round of sweeps over the active rows, which ends when their share of the duality gap is
small. The pass that certifies the step scores every row, and so also picks the active rows of the
next round. Since no row stays out unseen, rows can be dropped boldly.

The constraint Σβ = 0 of a free intercept would forbid moving one multiplier alone, so it is met by
the method of multipliers. Within a sweep b acts as the weight of a constant column that is pulled
towards its last value, b = b₀ + ρ·Σβ, and between sweeps b₀ moves to b.

Under an L1 penalty the vector that is kept is v = Σ βᵢxᵢ, and w is v shrunk towards zero. The dual
needs some L2 to be smooth, so each weight is tethered to its last value, as the intercept is, by a
small share of its column's curvature (Shalev-Shwartz and Zhang, 2014).

Threads never share a w, as the result would depend on their timing. Each of p threads sweeps its
own rows on its own copy, counting its changes p times over in case the others make the same ones,
and the copies are then averaged. That is CoCoA+ (Ma, Smith, Jaggi, Jordan, Richtárik and Takáč,
2015), under which the dual still rises at every sweep.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from widemargin.core.types import Floats, Integers
from widemargin.linear.penalty import soft_threshold, soft_threshold_all
from widemargin.linear.problem import Iterate, LossTerms, PrimalDual, Problem
from widemargin.numerics import losses
from widemargin.numerics.jit import inline, inline_sum, jit
from widemargin.numerics.matvec import WeightedRows, pass_cost
from widemargin.numerics.prefetch import prefetch
from widemargin.numerics.rows import Rows, add_scaled, dot, entry, prefetch_row, prefetch_span, span
from widemargin.numerics.shuffle import shuffle
from widemargin.numerics.threads import WORK_PER_CALL, ThreadPool

_ROW_AHEAD, _SPAN_AHEAD = 5, 12

_REACH = 0.7  # in typical violations
_GAIN = 0.03  # the factor by which a round tries to cut the gap
_ROUND_PASSES, _ROUND_WORK = 5, 2**18  # a round's budget is the larger of the two
_SWEEP_OVERHEAD = 16  # what starting a sweep costs, in rows

_MAX_COPIES = 2
_COPY_WORK = 2**21  # less than this does not pay for a copy


class _Shrinkage(NamedTuple):
    """wⱼ = shrink(vⱼ, l1)·factorⱼ. With no factors, w is v."""

    l1: float
    factors: Floats


class _Tally(NamedTuple):
    """What a look at some rows found."""

    kept: int
    gap: float
    violators: int
    squared_violations: float

    @property
    def reach(self) -> float:
        """A row is dropped if its score would have to move further than this to matter."""
        return _REACH * math.sqrt(self.squared_violations / max(self.violators, 1))


def solve(
    problem: Problem, start: PrimalDual, pool: ThreadPool, tol: float, seed: int
) -> Iterator[Iterate]:
    """Yield an iterate after each round. A round stops short once ``tol`` seems to be met."""
    descent = _Descent(problem, start, pool, seed)
    budget = problem.rows.n_samples * max(_ROUND_PASSES, _ROUND_WORK / pass_cost(problem.rows))
    gap = size = math.inf
    while True:
        visits = 0
        while visits < budget:
            visits += len(descent.active) + _SWEEP_OVERHEAD
            estimate = descent.sweep()
            if math.isinf(size):  # at the optimum, the objective is at least half of Σ|β|
                gap = size = 0.5 * float(np.abs(descent.multipliers).sum())
            if not estimate > max(_GAIN * min(gap, size), 0.5 * tol * size):
                break
        iterate, gap = descent.review()
        size = iterate.lower_bound
        yield iterate


class _Descent:
    """The multipliers, their w and b, and the rows that are still worth a visit."""

    def __init__(self, problem: Problem, start: PrimalDual, pool: ThreadPool, seed: int) -> None:
        self._problem, self._pool, self._seed = problem, pool, seed
        self.multipliers = problem.feasible(start.multipliers)
        self.active = np.flatnonzero(problem.terms.costs > 0)
        self._weights = WeightedRows(problem.rows, self.multipliers, pool).sum()
        self._intercept, self._imbalance = start.intercept, 0.0
        self._shrinkage = _Shrinkage(problem.l1, np.empty(0))
        if problem.l1:
            self._tethers, self._anchors = _tethers(problem, pool), start.weights
            self._shrinkage = _Shrinkage(problem.l1, 1 / (problem.l2 + self._tethers))
            self._weights += self._tethers * self._anchors
        self._coupling = coupling(problem)
        self._row_cost = pass_cost(problem.rows) / problem.rows.n_samples
        self._reach = math.inf

    def sweep(self) -> float:
        """Visit each active row once, and return their gap as it stood when each was reached."""
        self._seed = shuffle(self.active, self._seed)
        work = len(self.active) * self._row_cost
        affordable = int(work / (_COPY_WORK + 8 * len(self._weights)))
        copies = max(1, min(self._pool.workers, _MAX_COPIES, affordable))
        count = copies * (1 + int(work / (copies * WORK_PER_CALL)))
        if count == 1:
            (tally,) = self._visit([self.active])
            self.active = self.active[: tally.kept]
        else:
            parts = np.array_split(self.active, count)
            tallies = [
                t for k in range(0, count, copies) for t in self._visit(parts[k : k + copies])
            ]
            self.active = np.concatenate([p[: t.kept] for p, t in zip(parts, tallies, strict=True)])
            tally = _Tally(*map(sum, zip(*tallies, strict=True)))
        self._intercept += self._coupling * self._imbalance
        if self._problem.l1:
            self._move_anchors()
        self._reach = tally.reach
        return tally.gap

    def review(self) -> tuple[Iterate, float]:
        """Certify the point, make active every row that is within reach, and return their gap."""
        point = PrimalDual(
            self._anchors if self._problem.l1 else self._weights, self._intercept, self.multipliers
        )
        iterate, leeways, _ = self._problem.assess(point, self._pool)
        tally = _Tally(*_survey(self._problem.terms, self.multipliers, leeways))
        self._reach = tally.reach
        self.active = np.flatnonzero(leeways <= self._reach)
        return iterate, tally.gap

    def _move_anchors(self) -> None:
        weights = soft_threshold_all(self._weights, self._problem.l1) * self._shrinkage.factors
        self._weights += self._tethers * (weights - self._anchors)
        self._anchors = weights

    def _visit(self, parts: list[Integers]) -> list[_Tally]:
        """Sweep each part on a copy of w, and average the copies."""
        rows, terms, rho = self._problem.rows, self._problem.terms, self._coupling
        copies = [self._weights, *(self._weights.copy() for _ in parts[1:])]

        def job(k: int) -> tuple[tuple[int, float, int, float], float]:
            beta, w, b = self.multipliers, copies[k], self._intercept
            return _descend(
                rows, terms, parts[k], len(parts), rho, self._shrinkage, self._reach, beta, w, b
            )

        tallies, changes = zip(*self._pool.map(job, range(len(parts))), strict=True)
        if len(parts) > 1:
            self._weights = np.mean(copies, axis=0)
        self._imbalance += sum(changes)
        self._intercept += rho * sum(changes)
        return [_Tally(*tally) for tally in tallies]


def coupling(problem: Problem) -> float:
    """Choose ρ: a larger one settles the intercept sooner, but shortens every other step."""
    if not problem.fit_intercept:
        return 0.0
    costs = problem.terms.costs
    norms = problem.rows.squared_norms[costs > 0]
    typical = float(np.median(norms[:: 1 + len(norms) // 1000]) or norms.mean() or 1.0)
    # Under small costs Σβ is small too, and must still be able to carry b to ±1.
    return 0.1 * typical + math.sqrt(len(norms)) / float(costs.sum())


def _tethers(problem: Problem, pool: ThreadPool) -> Floats:
    """Choose them so that a typical row's step is about as stiff as its loss."""
    rows, costs = problem.rows, problem.terms.costs
    squares = WeightedRows(rows, costs, pool).sum_of_squares()
    share = np.count_nonzero(squares) / np.count_nonzero(costs)
    share *= 0.25 if problem.terms.loss == losses.LOG_LOSS else 1
    return np.where(squares > 0, np.maximum(share * squares - problem.l2, 0), 1.0)


@inline_sum
def _shrunk_dot(rows: Rows, i: int, v: Floats, shrinkage: _Shrinkage) -> tuple[float, float]:
    """Return xᵢ·w, and the most that it can change for a unit of βᵢ."""
    start, count = span(rows, i)
    total = squares = 0.0
    for k in range(count):
        j, x = entry(rows, start, k)
        scaled = x * shrinkage.factors[j]
        total += scaled * soft_threshold(v[j], shrinkage.l1)
        squares += scaled * x
    return total, squares


@inline
def _row_gap(loss: int, y: float, c: float, beta: float, score: float) -> float:
    """Return one row's share of the duality gap."""
    risk = c * losses.value(loss, y, score) if c < math.inf else 0.0
    return abs(risk + beta * score - losses.dual_value(loss, y, c, beta))


@jit
def _descend(
    rows: Rows,
    terms: LossTerms,
    order: Integers,
    copies: int,
    rho: float,
    shrinkage: _Shrinkage,
    reach: float,
    beta: Floats,
    w: Floats,
    b: float,
) -> tuple[tuple[int, float, int, float], float]:
    """Sweep the rows in ``order``, and move those that stay active to its front."""
    loss, y, c = terms
    kept, gap, violators, squares, total_change = 0, 0.0, 0, 0.0, 0.0
    for position in range(len(order)):
        if position + _SPAN_AHEAD < len(order):
            i = order[position + _SPAN_AHEAD]
            prefetch_span(rows, i)
            prefetch(rows.squared_norms, i)
            prefetch(beta, i)
            prefetch(y, i)
            prefetch(c, i)
            prefetch_row(rows, order[position + _ROW_AHEAD])
        i = order[position]
        if len(shrinkage.factors):
            score, squared_norm = _shrunk_dot(rows, i, w, shrinkage)
        else:
            score, squared_norm = dot(rows, i, w), rows.squared_norms[i]
        score += b
        leeway = losses.kkt_slack(loss, y[i], c[i], beta[i], score)
        order[kept] = i
        kept += leeway <= reach
        if leeway < 0.0:
            gap += _row_gap(loss, y[i], c[i], beta[i], score)
            violators += 1
            squares += leeway * leeway
            stiffness = copies * (squared_norm + rho)
            moved, _ = losses.dual_step(loss, y[i], c[i], beta[i], score, stiffness)
            change, beta[i] = moved - beta[i], moved
            add_scaled(rows, i, copies * change, w)
            b += copies * change * rho
            total_change += change
    return (kept, gap, violators, squares), total_change


@jit
def _survey(terms: LossTerms, beta: Floats, scores: Floats) -> tuple[int, float, int, float]:
    """Tally all the rows, and overwrite each score with the row's leeway."""
    loss, y, c = terms
    gap, violators, squares = 0.0, 0, 0.0
    for i in range(len(y)):
        gap += _row_gap(loss, y[i], c[i], beta[i], scores[i])
        scores[i] = losses.kkt_slack(loss, y[i], c[i], beta[i], scores[i])
        violators += scores[i] < 0.0
        squares += min(scores[i], 0.0) ** 2
    return len(y), gap, violators, squares

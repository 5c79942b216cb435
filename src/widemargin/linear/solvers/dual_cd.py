"""Dual coordinate descent with shrinking (Hsieh, Chang, Lin, Keerthi and Sundararajan, 2008).

Maximises the dual of `Problem` over one multiplier at a time, in random order, keeping w = Xᵀβ.

A step is a run of epochs over the active rows, which ends when their part of the duality gap is
small. The pass that then computes the whole gap scores every row, and so also picks the active rows
of the next step. Since every row is checked that often, shrinking can be aggressive.

An intercept's constraint Σβ = 0 would forbid moving one multiplier alone, so it is met by the
method of multipliers, with penalty parameter ρ. Within an epoch b = b₀ + ρ·Σβ acts as the
coefficient of a constant feature, regularised towards b₀. Between epochs b₀ moves to b.

Under an L1 penalty the vector that is kept is v = Xᵀβ, and w is v soft-thresholded. The dual is
smooth only with some L2, so each coefficient gets a proximal term about its last value, as the
intercept does, in proportion to its feature's curvature (Shalev-Shwartz and Zhang, 2014).

Threads never share a w, as the result would depend on their timing. Each of p threads updates its
own rows on its own copy, counting its changes p times over in case the others make the same ones,
and the copies are then averaged. That is CoCoA+ (Ma, Smith, Jaggi, Jordan, Richtárik and Takáč,
2015), under which the dual objective still rises at every epoch.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from widemargin.core.types import Floats, Integers
from widemargin.linear.penalty import soft_threshold, soft_threshold_array
from widemargin.linear.problem import Iterate, LossTerms, PrimalDual, Problem
from widemargin.numerics import losses
from widemargin.numerics.jit import inline, inline_sum, jit
from widemargin.numerics.matvec import WeightedRows, pass_cost
from widemargin.numerics.prefetch import prefetch
from widemargin.numerics.rows import Rows, add_scaled, dot, entry, prefetch_row, prefetch_span, span
from widemargin.numerics.shuffle import shuffle
from widemargin.numerics.threads import WORK_PER_CALL, ThreadPool

# Prefetch distances, in rows: for a row's values, and before that for where they are stored.
_PREFETCH_VALUES = 5
_PREFETCH_SPAN = 12

_SHRINKING_FACTOR = 0.7  # times the root-mean-square KKT violation
_GAP_REDUCTION = 0.03  # the factor by which a step tries to cut the duality gap

# A step's budget is the larger of these.
_STEP_PASSES = 5
_STEP_WORK = 2**18
_EPOCH_OVERHEAD = 16  # what starting an epoch costs, in rows

_MAX_COPIES = 2
_MIN_WORK_PER_COPY = 2**21


class _PrimalMap(NamedTuple):
    """wⱼ = soft_threshold(vⱼ, l1)·scalesⱼ. If ``scales`` is empty, w is v."""

    l1: float
    scales: Floats


class _EpochStats(NamedTuple):
    """Sums over the rows that were visited."""

    n_kept: int
    gap: float
    n_violations: int
    squared_violations: float

    @property
    def shrinking_threshold(self) -> float:
        """The KKT slack above which a row leaves the active set."""
        return _SHRINKING_FACTOR * math.sqrt(self.squared_violations / max(self.n_violations, 1))


def solve(
    problem: Problem, start: PrimalDual, pool: ThreadPool, tol: float, seed: int
) -> Iterator[Iterate]:
    """Yield an iterate after each run of epochs, which ends early once ``tol`` seems to be met."""
    descent = DualCoordinateDescent(problem, start, pool, seed)
    max_visits = problem.rows.n_samples * max(_STEP_PASSES, _STEP_WORK / pass_cost(problem.rows))
    gap = objective_scale = math.inf
    while True:
        n_visits = 0
        while n_visits < max_visits:
            n_visits += len(descent.active) + _EPOCH_OVERHEAD
            active_gap = descent.run_epoch()
            if math.isinf(objective_scale):  # at the optimum, the objective is at least ½·Σ|β|
                gap = objective_scale = 0.5 * float(np.abs(descent.multipliers).sum())
            goal = max(_GAP_REDUCTION * min(gap, objective_scale), 0.5 * tol * objective_scale)
            if not active_gap > goal:
                break
        iterate, gap = descent.assess_and_unshrink()
        objective_scale = iterate.lower_bound
        yield iterate


class DualCoordinateDescent:
    """The state of dual coordinate descent: β, the w and b that it gives, and the active set."""

    def __init__(self, problem: Problem, start: PrimalDual, pool: ThreadPool, seed: int) -> None:
        self._problem = problem
        self._pool = pool
        self._seed = seed
        self.multipliers = problem.make_feasible(start.multipliers)
        self.active = np.flatnonzero(problem.terms.costs > 0)
        self._v = problem.Xt_dot(self.multipliers, pool)
        self._intercept = start.intercept
        self._multiplier_sum = 0.0
        self._rho = intercept_rho(problem)
        self._primal_map = _PrimalMap(problem.l1, np.empty(0))
        if problem.l1:
            self._prox = _coef_prox(problem, pool)
            self._prox_centre = start.coef
            self._primal_map = _PrimalMap(problem.l1, 1 / (problem.l2 + self._prox))
            self._v += self._prox * self._prox_centre
        self._row_cost = pass_cost(problem.rows) / problem.rows.n_samples
        self._shrinking_threshold = math.inf

    def run_epoch(self) -> float:
        """Run one epoch over the active rows, and return their duality gap as each was reached."""
        self._seed = shuffle(self.active, self._seed)
        work = len(self.active) * self._row_cost
        worthwhile_copies = int(work / (_MIN_WORK_PER_COPY + 8 * len(self._v)))
        n_copies = max(1, min(self._pool.workers, _MAX_COPIES, worthwhile_copies))
        n_chunks = n_copies * (1 + int(work / (n_copies * WORK_PER_CALL)))
        if n_chunks == 1:
            (stats,) = self._update_in_parallel([self.active])
            self.active = self.active[: stats.n_kept]
        else:
            chunks = np.array_split(self.active, n_chunks)
            chunk_stats = []
            for first in range(0, n_chunks, n_copies):
                chunk_stats += self._update_in_parallel(chunks[first : first + n_copies])
            self.active = np.concatenate(
                [chunk[: each.n_kept] for chunk, each in zip(chunks, chunk_stats, strict=True)]
            )
            stats = _EpochStats(*(sum(field) for field in zip(*chunk_stats, strict=True)))
        self._intercept += self._rho * self._multiplier_sum
        if self._problem.l1:
            self._move_prox_centre()
        self._shrinking_threshold = stats.shrinking_threshold
        return stats.gap

    def assess_and_unshrink(self) -> tuple[Iterate, float]:
        """Rebuild the active set from all the rows, and return the iterate and their total gap."""
        coef = self._prox_centre if self._problem.l1 else self._v
        point = PrimalDual(coef, self._intercept, self.multipliers)
        iterate, scores, _ = self._problem.assess(point, self._pool)
        slacks = scores  # overwritten in place
        stats = _EpochStats(*_scores_to_slacks(self._problem.terms, self.multipliers, slacks))
        self._shrinking_threshold = stats.shrinking_threshold
        self.active = np.flatnonzero(slacks <= self._shrinking_threshold)
        return iterate, stats.gap

    def _move_prox_centre(self) -> None:
        coef = soft_threshold_array(self._v, self._problem.l1) * self._primal_map.scales
        self._v += self._prox * (coef - self._prox_centre)
        self._prox_centre = coef

    def _update_in_parallel(self, chunks: list[Integers]) -> list[_EpochStats]:
        """Update each chunk of rows on its own copy of v, and average the copies."""
        copies = [self._v, *(self._v.copy() for _ in chunks[1:])]

        def update_chunk(k: int) -> tuple[tuple[int, float, int, float], float]:
            return _update_rows(
                self._problem.rows,
                self._problem.terms,
                chunks[k],
                len(chunks),
                self._rho,
                self._primal_map,
                self._shrinking_threshold,
                self.multipliers,
                copies[k],
                self._intercept,
            )

        results = list(self._pool.map(update_chunk, range(len(chunks))))
        if len(chunks) > 1:
            self._v = np.mean(copies, axis=0)
        total_change = sum(change for _, change in results)
        self._multiplier_sum += total_change
        self._intercept += self._rho * total_change
        return [_EpochStats(*stats) for stats, _ in results]


def intercept_rho(problem: Problem) -> float:
    """Return ρ. A larger one settles the intercept sooner, but shortens every coordinate step."""
    if not problem.fit_intercept:
        return 0.0
    costs = problem.terms.costs
    squared_norms = problem.rows.squared_norms[costs > 0]
    sample = squared_norms[:: 1 + len(squared_norms) // 1000]
    typical_squared_norm = float(np.median(sample) or squared_norms.mean() or 1.0)
    # Under small costs Σβ is small too, and must still be able to move b to ±1.
    return 0.1 * typical_squared_norm + math.sqrt(len(squared_norms)) / float(costs.sum())


def _coef_prox(problem: Problem, pool: ThreadPool) -> Floats:
    """Return each coefficient's proximal parameter.

    They give a typical row's coordinate step about as much curvature from w as from its loss.
    """
    costs = problem.terms.costs
    squares = WeightedRows(problem.rows, costs, pool).sum_of_squares()
    scale = np.count_nonzero(squares) / np.count_nonzero(costs)
    if problem.terms.loss == losses.LOG_LOSS:
        scale *= 0.25  # its largest second derivative
    return np.where(squares > 0, np.maximum(scale * squares - problem.l2, 0), 1.0)


@inline_sum
def _thresholded_dot(rows: Rows, i: int, v: Floats, primal_map: _PrimalMap) -> tuple[float, float]:
    """Return xᵢ·w, and an upper bound on its derivative in βᵢ."""
    start, n_values = span(rows, i)
    total = squared_norm = 0.0
    for k in range(n_values):
        j, x = entry(rows, start, k)
        scaled = x * primal_map.scales[j]
        total += scaled * soft_threshold(v[j], primal_map.l1)
        squared_norm += scaled * x
    return total, squared_norm


@inline
def _row_gap(loss: int, y: float, cost: float, beta: float, score: float) -> float:
    """Return one row's term of the duality gap."""
    risk = cost * losses.value(loss, y, score) if cost < math.inf else 0.0
    return abs(risk + beta * score - losses.dual_value(loss, y, cost, beta))


@jit
def _update_rows(
    rows: Rows,
    terms: LossTerms,
    order: Integers,
    n_copies: int,
    rho: float,
    primal_map: _PrimalMap,
    shrinking_threshold: float,
    beta: Floats,
    v: Floats,
    intercept: float,
) -> tuple[tuple[int, float, int, float], float]:
    """Update the rows in ``order``, and move those that stay active to its front.

    Returns the fields of `_EpochStats`, and the change in Σβ.
    """
    loss, y, costs = terms
    n_kept = n_violations = 0
    gap = squared_violations = total_change = 0.0
    for position in range(len(order)):
        if position + _PREFETCH_SPAN < len(order):
            i = order[position + _PREFETCH_SPAN]
            prefetch_span(rows, i)
            prefetch(rows.squared_norms, i)
            prefetch(beta, i)
            prefetch(y, i)
            prefetch(costs, i)
            prefetch_row(rows, order[position + _PREFETCH_VALUES])
        i = order[position]
        if len(primal_map.scales):
            score, squared_norm = _thresholded_dot(rows, i, v, primal_map)
        else:
            score = dot(rows, i, v)
            squared_norm = rows.squared_norms[i]
        score += intercept
        slack = losses.kkt_slack(loss, y[i], costs[i], beta[i], score)
        order[n_kept] = i
        n_kept += slack <= shrinking_threshold
        if slack < 0.0:
            gap += _row_gap(loss, y[i], costs[i], beta[i], score)
            n_violations += 1
            squared_violations += slack * slack
            prox = n_copies * (squared_norm + rho)
            new_beta, _ = losses.dual_step(loss, y[i], costs[i], beta[i], score, prox)
            change = new_beta - beta[i]
            beta[i] = new_beta
            add_scaled(rows, i, n_copies * change, v)
            intercept += n_copies * change * rho
            total_change += change
    return (n_kept, gap, n_violations, squared_violations), total_change


@jit
def _scores_to_slacks(
    terms: LossTerms, beta: Floats, scores: Floats
) -> tuple[int, float, int, float]:
    """Overwrite each score with its row's KKT slack, and return the fields of `_EpochStats`."""
    loss, y, costs = terms
    n_violations = 0
    gap = squared_violations = 0.0
    for i in range(len(y)):
        gap += _row_gap(loss, y[i], costs[i], beta[i], scores[i])
        slack = losses.kkt_slack(loss, y[i], costs[i], beta[i], scores[i])
        scores[i] = slack
        n_violations += slack < 0.0
        squared_violations += min(slack, 0.0) ** 2
    return len(y), gap, n_violations, squared_violations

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
intercept does, in proportion to its feature's curvature (Shalev-Shwartz and Zhang, 2014). The lower
bound pays for the largest excess of |v| over l1, which falls far more slowly than the objective. So
once the rows' part of the gap is small enough, the proximal terms are weakened. Epochs then barely
improve β, but make it feasible several times as fast.

Threads never share a w, as the result would depend on their timing. Each of p threads updates its
own rows on its own copy, counting its changes p times over in case the others make the same ones,
and the copies are then averaged. That is CoCoA+ (Ma, Smith, Jaggi, Jordan, Richtárik and Takáč,
2015), under which the dual objective still rises at every epoch.
"""

import math
from collections.abc import Iterator

import numpy as np

from widemargin.core.types import Floats, Integers
from widemargin.linear.penalty import soft_threshold_array
from widemargin.linear.problem import Iterate, PrimalDual, Problem
from widemargin.linear.solvers import dual_epochs
from widemargin.linear.solvers.dual_epochs import DualState, RowSums
from widemargin.numerics import losses
from widemargin.numerics.matvec import WeightedRows, pass_cost
from widemargin.numerics.threads import WORK_PER_CALL, ThreadPool

_GAP_REDUCTION = 0.03  # the factor by which a step tries to cut the duality gap
_ROWS_SHARE = 0.5  # of the tolerated gap, that the active rows may take

# A step's budget is the larger of these.
_STEP_PASSES = 5
_STEP_WORK = 2**18

_MAX_COPIES = 2
_MIN_WORK_PER_COPY = 2**20

_REPAIR_DECAY = 0.5  # of the proximal parameters, in each epoch that makes β feasible
_MIN_PROX_FACTOR = 1e-3


def solve(
    problem: Problem, start: PrimalDual, pool: ThreadPool, tol: float, seed: int
) -> Iterator[Iterate]:
    """Yield an iterate after each run of epochs, which ends early once ``tol`` seems to be met."""
    descent = (_ProximalDescent if problem.l1 else DualCoordinateDescent)(
        problem, start, pool, seed
    )
    max_visits = problem.rows.n_samples * max(_STEP_PASSES, _STEP_WORK / pass_cost(problem.rows))
    n_visits = descent.run_epochs(math.inf, 0.0, 1)
    # At the optimum, the objective is at least ½·Σ|β|.
    gap = objective_scale = 0.5 * float(np.abs(descent.state.beta).sum())
    while True:
        final_goal = _ROWS_SHARE * tol * objective_scale
        goal = max(_GAP_REDUCTION * min(gap, objective_scale), final_goal)
        while n_visits < max_visits:
            n_visits += descent.run_epochs(goal, final_goal, int(max_visits - n_visits) + 1)
            if not descent.estimated_gap > goal:
                break
        iterate, scores, _ = problem.assess(descent.point(), pool)
        yield iterate
        dual_epochs.unshrink(problem.terms, descent.state, descent.status, scores)
        del scores
        gap = descent.status.gap
        objective_scale = iterate.lower_bound
        n_visits = 0


class DualCoordinateDescent:
    """Dual coordinate descent under the plain L2 penalty."""

    def __init__(self, problem: Problem, start: PrimalDual, pool: ThreadPool, seed: int) -> None:
        self._problem = problem
        self._pool = pool
        self._row_cost = pass_cost(problem.rows) / problem.rows.n_samples
        beta = problem.make_feasible(start.multipliers)
        v = problem.Xt_dot(beta, pool)
        is_weighted = problem.terms.costs > 0
        order = np.argsort(~is_weighted, kind="stable")
        has_momentum = not problem.l1 and problem.terms.loss != losses.LOG_LOSS
        previous_beta = np.zeros(len(beta) * has_momentum)
        previous_v = np.zeros(len(v) * has_momentum)
        rho = intercept_rho(problem)
        self.state = DualState(order, beta, v, previous_beta, previous_v, float(problem.l1), rho)
        self.status = dual_epochs.initial_status(seed, int(is_weighted.sum()), start.intercept)

    @property
    def estimated_gap(self) -> float:
        """The duality gap, apart from that of the rows that are not active."""
        return float(self.status.gap)

    def point(self) -> PrimalDual:
        return PrimalDual(self.state.v, float(self.status.intercept), self.state.beta)

    def run_epochs(self, goal: float, final_goal: float, max_visits: int) -> int:
        """Run one epoch or more, and return how many rows they visited.

        ``goal`` is the gap at which this step may end, and ``final_goal`` that of the whole fit.
        """
        rows = self._problem.rows
        terms = self._problem.terms
        work = self.status.n_active * self._row_cost
        worthwhile_copies = int(work / (_MIN_WORK_PER_COPY + 8 * rows.n_features))
        n_copies = max(1, min(self._pool.workers, _MAX_COPIES, worthwhile_copies))
        n_chunks = n_copies * (1 + int(work / (n_copies * WORK_PER_CALL)))
        if n_chunks > 1:
            return self._run_epoch_in_chunks(n_chunks, n_copies)
        self._pool.raise_if_cancelled()
        max_visits = min(max_visits, int(WORK_PER_CALL / self._row_cost))
        return dual_epochs.run_epochs(rows, terms, self.state, self.status, goal, max_visits)

    def _run_epoch_in_chunks(self, n_chunks: int, n_copies: int) -> int:
        state = self.state
        status = self.status
        dual_epochs.begin_epoch(self._problem.rows, state, status)
        active = state.order[: status.n_active]
        chunks = np.array_split(active, n_chunks)
        intercept = status.intercept
        sums: list[RowSums] = []
        for first in range(0, n_chunks, n_copies):
            sums += self._update_in_parallel(chunks[first : first + n_copies])
            status.intercept = intercept + state.rho * sum(each.multiplier_change for each in sums)
        status.intercept = intercept  # to which `end_epoch` adds the whole change
        kept = [chunk[: each.n_kept] for chunk, each in zip(chunks, sums, strict=True)]
        active[: sum(map(len, kept))] = np.concatenate(kept)
        dual_epochs.end_epoch(
            state, status, RowSums(*(sum(field) for field in zip(*sums, strict=True)))
        )
        return len(active)

    def _update_in_parallel(self, chunks: list[Integers]) -> list[RowSums]:
        """Update each chunk of rows on its own copy of v, and average the copies."""
        problem = self._problem
        v = self.state.v
        copies = [v, *(v.copy() for _ in chunks[1:])]

        def update_chunk(k: int) -> RowSums:
            fields = dual_epochs.update_rows(
                problem.rows,
                problem.terms,
                self.state,
                self.status,
                chunks[k],
                copies[k],
                len(chunks),
            )
            return RowSums(*fields)

        sums = list(self._pool.map(update_chunk, range(len(chunks))))
        for copy in copies[1:]:
            v += copy
        v /= len(copies)
        return sums


class _ProximalDescent(DualCoordinateDescent):
    """Dual coordinate descent under an L1 penalty, where v = Xᵀβ + prox·centre."""

    def __init__(self, problem: Problem, start: PrimalDual, pool: ThreadPool, seed: int) -> None:
        super().__init__(problem, start, pool, seed)
        self._usual_prox = _coef_prox(problem, pool)
        self._Xt_dual = self.state.v
        self._coef = start.coef
        self._pairs = np.empty((len(start.coef), 2))  # side by side, as a row needs both at once
        self.state = self.state._replace(v=self._pairs.reshape(-1))
        self._prox_factor = 1.0
        """Below 1 while the multipliers are being made feasible."""
        self._rows_gap = self._penalty_gap = self._max_gap_to_repair = math.inf

    @property
    def estimated_gap(self) -> float:
        return _ROWS_SHARE * (self._rows_gap + self._penalty_gap)

    def point(self) -> PrimalDual:
        return PrimalDual(self._coef, float(self.status.intercept), self.state.beta)

    def run_epochs(self, goal: float, final_goal: float, max_visits: int) -> int:
        """Run one epoch about the latest coefficients."""
        problem = self._problem
        status = self.status
        self._choose_prox_factor(final_goal)
        prox = self._prox_factor * self._usual_prox
        v, scales = self._pairs.T
        v[:] = self._Xt_dual + prox * self._coef
        scales[:] = 1 / (problem.l2 + prox)
        n_visits = super().run_epochs(goal, final_goal, 1)
        self._Xt_dual = v - prox * self._coef
        self._coef = soft_threshold_array(v, problem.l1) * scales

        if self._prox_factor == 1:  # the gap was summed on the way, and less of it is left
            is_falling = status.gap < status.previous_gap < math.inf
            rate = status.gap / status.previous_gap if is_falling else 1.0
            self._rows_gap = float(status.gap * rate**1.5)
        # This takes the rows' dual values to be linear in the scale of β, with a slope of w·Xᵀβ.
        slope = float(self._coef @ self._Xt_dual)
        bound = problem.penalty.lower_bound(lambda scale: scale * slope, self._Xt_dual)
        self._penalty_gap = problem.penalty.value(self._coef) - bound
        return n_visits

    def _choose_prox_factor(self, final_goal: float) -> None:
        """Weaken the proximal terms while feasibility is all that is lacking.

        They shrink no faster than the infeasibility does, or the coefficients would leap.
        """
        is_due = self._rows_gap <= min(final_goal, self._max_gap_to_repair)
        is_useful = self._penalty_gap > _REPAIR_DECAY * self._rows_gap
        if is_due and is_useful and self._prox_factor > _MIN_PROX_FACTOR:
            self._prox_factor *= _REPAIR_DECAY
        elif self._prox_factor < 1:  # that was not enough, so the next repair waits for longer
            self._prox_factor = 1.0
            self._max_gap_to_repair = _REPAIR_DECAY * self._rows_gap


def intercept_rho(problem: Problem) -> float:
    """Return ρ. A larger one settles the intercept sooner, but shortens every coordinate step."""
    if not problem.fit_intercept:
        return 0.0
    costs = problem.terms.costs
    squared_norms = problem.rows.squared_norms[costs > 0]
    sample = np.sort(squared_norms[:: 1 + len(squared_norms) // 1000])
    typical_squared_norm = float(sample[len(sample) // 2] or squared_norms.mean() or 1.0)
    root_n = math.sqrt(len(squared_norms))
    # The more rows there are to move b, the less each must.
    # Under small costs Σβ is small too, and must still be able to move b to ±1.
    return min(0.1, 3 / root_n) * typical_squared_norm + root_n / float(costs.sum())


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

"""Adds landmarks until the duality gap to the exact problem is proved to be small enough.

That gap is the low-rank problem's own, plus ½βᵀEβ, where E = K − ΦΦᵀ is the part of the kernel
matrix that the features leave out. The diagonal of E on a sample of rows gives an estimate of
βᵀEβ, and so of how many kernel values `bound` would need. A round adds landmarks until the proof
looks cheap, and solves over them. Its β then gives a better estimate, which may call for another.
"""

import math
import time
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from widemargin.core.certificates import StopReason
from widemargin.core.driver import Record, Step, estimate_progress
from widemargin.core.types import Floats, Integers
from widemargin.svm.kernel_cache import kernel_cache_bytes
from widemargin.svm.low_rank.nystrom import Nystrom
from widemargin.svm.low_rank.proof import Proof
from widemargin.svm.low_rank.rows import TrainingRows
from widemargin.svm.low_rank.solver import MIN_ROWS_PER_LANDMARK, LowRankSolver

_MIN_NEW_LANDMARKS = 64
_GROWTH = 1.25  # of the landmarks, between two estimates
_MAX_GROWTH = 4  # in one round
_MAX_FIRST_LANDMARKS = 512  # the first round has features for as many rows as there is room for

_DEFAULT_BYTES = 1.5 * 2**30
_BYTES_PER_COEFFICIENT = 64  # for each landmark and subproblem, over all the copies that a fit has
_SAMPLE_ROWS = 1024  # from which the mean residual is estimated
_SOLVER_SHARE = 0.1  # of max_gap, that the low-rank problem's own gap may take
_LOOSE_SHARE = 0.25  # or of the estimated gap, if that is too large to be proved
_MAX_LOOSE_TOL = 0.03
_PATIENCE = 8  # iterations within which the gap must halve

# Features are float32 if its squared error is this far below their residual, or would leave a gap
# within tol. A tiny tol rules it out, and after a stall the round goes on in float64.
_MAX_FLOAT32_ERROR = 1e-3
_MIN_FLOAT32_TOL = 1e-4

# The work of a proof, over that of an iteration. Landmarks improve the model and a proof does not,
# so little is planned for it. Once it has begun, it gets more.
_PLANNED_PROOF_WORK = 0.4
_MAX_PROOF_WORK = 6
_MIN_PROOF_WORK = 2**27


@dataclass(frozen=True)
class LowRankSettings:
    """The low-rank solver's settings. None of them changes the exact problem."""

    max_gap: float = 0.01
    n_components: int = 4096
    tol: float = 1e-3
    """The largest relative gap of the problem over the landmarks."""
    shrinking: bool = True
    cache_bytes: float | None = None
    """The memory for the features. None chooses it from the free memory."""
    seed: int = 0


class LandmarkSearch:
    """The rounds of one fit, as a trainer for the driver."""

    def __init__(self, rows: TrainingRows, C: float, settings: LowRankSettings) -> None:
        self._rows = rows
        self._settings = settings
        self._pool = rows.pool
        self._random = np.random.default_rng(settings.seed)
        self._tol = min(settings.tol, _SOLVER_SHARE * settings.max_gap)
        max_bytes = kernel_cache_bytes(settings.cache_bytes)
        self._max_bytes = max_bytes if settings.cache_bytes else min(max_bytes, _DEFAULT_BYTES)
        self._deadline = math.inf
        self._proof: Proof | None = None
        self._mean_residual = math.inf
        self.nystrom = Nystrom.empty(rows.exact.operator, rows.pool)
        self.solver = LowRankSolver(
            rows.formulation, C, self._max_bytes, settings.shrinking, self._random, rows.pool
        )

    @property
    def estimated_gap(self) -> float:
        """An estimate of the relative gap that the landmarks leave, however well it is solved."""
        return self._mean_residual * self._gap_per_residual

    @property
    def _gap_per_residual(self) -> float:
        """The relative gap that each unit of the rows' mean residual leaves."""
        return float(0.5 * self.solver.squared_dual_coef.sum() / (self.solver.objective or 1.0))

    def add_first_landmarks(self) -> None:
        """Add the landmarks of the first round, unless there are some already."""
        if not len(self.nystrom):
            self._grow(_MAX_FIRST_LANDMARKS)

    def warm_start(self, rows: Integers, alpha: Floats, intercepts: Floats) -> None:
        """Take some rows as the first landmarks, and start from decision functions over them."""
        operator = self.nystrom.operator
        self.nystrom = self.nystrom.extended(rows, self._max_landmarks).or_placeholder()
        self._estimate_residual()
        features = self.nystrom.features
        coef = alpha @ features.transform(operator[rows], self._pool)
        decisions = self._rows.exact.decisions(
            np.arange(len(coef)), features.landmarks, coef @ features.inverse_factor
        )
        self.solver.move_to(coef, intercepts, decisions)

    def steps(self, max_time: float | None, *, proves: bool) -> Generator[Step[None], None, None]:
        """Yield after each iteration. Unless it ``proves`` the gap, the estimate ends the fit."""
        if max_time is not None:
            self._deadline = time.perf_counter() + max_time
        self.add_first_landmarks()
        while True:
            is_solved = yield from self._solve()
            if not self._is_provable(2 * _PLANNED_PROOF_WORK) and self._grow_again():
                continue
            if not proves:
                is_near = self._is_provable(_MAX_PROOF_WORK)
                yield self._step("converged" if is_near else self._limit(is_solved))
            yield from self._prove()
            if self.proof().gap <= self._settings.max_gap:
                yield self._step("converged")
            if not self._grow_again():
                yield self._step(self._limit(is_solved))

    def proof(self) -> Proof:
        """Return the bounds at the current point. They are kept until it moves."""
        if self._proof is None:
            self._proof = Proof.of(self.solver, self.nystrom, self._rows.exact, self._random)
        return self._proof

    def _solve(self) -> Generator[Step[None], None, bool]:
        """Solve over the current landmarks, as closely as they deserve. False means a stall."""
        solver = self.solver
        max_error = self._max_float32_error()
        features, products = self._rows.in_lowest_precision(self.nystrom, max_error)
        gaps = [math.inf] * _PATIENCE
        while True:
            tol = self._tol
            if self.estimated_gap > self._settings.max_gap:
                tol = max(tol, min(_LOOSE_SHARE * self.estimated_gap, _MAX_LOOSE_TOL))
            if solver.gap <= tol * solver.objective:
                return True
            if solver.gap > gaps[-_PATIENCE] / 2:
                if features.dtype == np.float64:
                    return False
                features, products = self.nystrom.features, self._rows.exact
                gaps = [math.inf] * _PATIENCE
            gaps.append(solver.gap)
            self._proof = None
            solver.iterate(features, products, tol, self._deadline)
            yield self._step()

    def _max_float32_error(self) -> float:
        """Return the squared error in a row's features that would add little to the gap."""
        if self._tol < _MIN_FLOAT32_TOL or not self._gap_per_residual:
            return 0.0
        return max(_MAX_FLOAT32_ERROR * self._mean_residual, self._tol / self._gap_per_residual)

    def _prove(self) -> Iterator[Step[None]]:
        """Tighten the bound until it is enough, its budget is spent, or it cannot become enough."""
        proof = self.proof()
        max_gap = self._settings.max_gap
        budget = self._proof_budget(_MAX_PROOF_WORK)
        reported_work = 0.0
        merges = proof.bound.tighten()
        while proof.gap > max_gap and proof.bound.work < budget:
            is_hopeless = proof.expected_gap > max_gap
            if (is_hopeless and not self._is_full) or not next(merges, False):
                return
            if proof.bound.work > reported_work + _MIN_PROOF_WORK:
                reported_work = proof.bound.work
                yield self._step()

    def _is_provable(self, n_iterations: float) -> bool:
        """Return whether the estimated gap could be proved with the work of so many iterations."""
        fraction = self.estimated_gap / (self._settings.max_gap - self._tol)
        full_work = 0.5 * self.solver.n_support_pairs * self._rows.factory.cost
        return fraction <= 1 and fraction * full_work <= self._proof_budget(n_iterations)

    def _proof_budget(self, n_iterations: float) -> float:
        work = self.solver.iteration_work(len(self.nystrom), self._rows.factory.cost / 2)
        return max(n_iterations * work, _MIN_PROOF_WORK)

    @property
    def _is_full(self) -> bool:
        return len(self.nystrom) >= self._max_landmarks

    def _grow_again(self) -> bool:
        return self._grow(_MAX_GROWTH * max(len(self.nystrom), _MIN_NEW_LANDMARKS))

    def _grow(self, max_size: int) -> bool:
        """Add landmarks until the proof looks cheap. Return False if none could be added."""
        n_before = len(self.nystrom)
        max_size = min(max_size, self._max_landmarks)
        while (size := len(self.nystrom)) < max_size:
            new_size = min(max(int(_GROWTH * size), size + _MIN_NEW_LANDMARKS), max_size)
            grown = self.nystrom.grown(new_size, self.solver.squared_dual_coef, self._random)
            self.nystrom = grown.or_placeholder()
            self._estimate_residual()
            is_late = time.perf_counter() > self._deadline
            if len(grown) < new_size or is_late or self._is_provable(_PLANNED_PROOF_WORK):
                break
        if len(self.nystrom) == n_before:
            return False
        self._proof = None
        for subproblem in self.solver.subproblems:
            subproblem.widen(len(self.nystrom))
        return True

    def _estimate_residual(self) -> None:
        """Set the mean of K(x, x) − ‖φ(x)‖², weighted by β², from a sample of the rows."""
        cumulative = self.solver.squared_dual_coef.cumsum()
        drawn = cumulative.searchsorted(cumulative[-1] * self._random.random(_SAMPLE_ROWS))
        rows, counts = np.unique(drawn, return_counts=True)
        residuals = self.nystrom.features.residuals(self.nystrom.operator[rows], self._pool)
        self._mean_residual = float(np.average(residuals, weights=counts))

    @cached_property
    def _max_landmarks(self) -> int:
        """The most that ``n_components`` allows, and that leave room for a working set."""
        by_rows = math.sqrt(self._max_bytes / (8 * MIN_ROWS_PER_LANDMARK))
        by_outputs = self._max_bytes / (_BYTES_PER_COEFFICIENT * len(self.solver.subproblems))
        return max(1, int(min(self._settings.n_components, by_rows, by_outputs)))

    def _limit(self, is_solved: bool) -> StopReason:
        """Return what kept the fit from converging."""
        if len(self.nystrom) >= self._settings.n_components:
            return "n_components"
        if self._is_full:
            return "memory"
        return "precision" if is_solved else "stalled"

    def _step(self, stop_reason: StopReason | None = None) -> Step[None]:
        solver = self.solver
        if self._proof:
            gap = self._proof.gap
        else:
            gap = min(solver.gap / (solver.objective or 1.0) + self.estimated_gap, 1.0)
        record: Record = {
            "landmarks": len(self.nystrom),
            "objective": solver.objective,
            "proved_gap" if self._proof else "estimated_gap": gap,
        }
        return Step(None, record, estimate_progress(gap, self._settings.max_gap), stop_reason)

"""The mixed-precision solver of one dual: float32 while that helps, then float64 to certify.

The approximate stage ends at the tolerance, or when the KKT violation falls to float32's rounding
error. The exact stage recomputes the gradient in float64, from the dual coefficients and the data,
and finishes the optimisation.

The exact stage screens out the rows with α = 0 and a KKT slack far above the rounding error. They
add exactly nothing to the objective, the bound or the violation, and are most of the work. The
stage is repeated if its steps use up a screened row's slack, or if the approximate gradient turns
out to have been less accurate than estimated.

A small KKT violation does not imply a small duality gap: the loss multiplies it by C, and in
regression it has the units of y. So the tolerance is tightened until the gap is within `MAX_GAP`.
"""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin.core.certificates import MAX_GAP, StopReason, relative_gap
from widemargin.core.types import Floats, Integers
from widemargin.kernels.operator import KernelOperator
from widemargin.numerics.threads import ThreadPool
from widemargin.svm.dual import (
    NU_SVC,
    ONE_CLASS,
    Dual,
    DualityGap,
    KKTConditions,
    duality_gap,
    has_converged,
    l1_norm,
    make_feasible,
    rescale_optimally,
    violation_and_intercept,
)
from widemargin.svm.kernel_cache import KernelMatrix
from widemargin.svm.working_set import Decomposition, is_negligible

_TARGET_ROUNDING = 4 * float(np.finfo(np.float64).eps)  # relative to the largest target
_TUBE_ROUNDING = 1e-9  # targets that leave the ε-tube by this fraction of ε are on its edge

_SAFETY_FACTOR = 10  # a screened row's slack exceeds this times the estimated and observed errors
_RESERVE_SLACK = 0.05  # and has this much more, for the exact stage's steps to use up

# The solver has stalled if the violation does not halve in the larger of these many iterations.
_PATIENCE = 10**7
_PATIENCE_PER_ROW = 100

# Where ν is too small for the classes' overlap, the margin all but vanishes, and closing the gap
# could take hours. So past the tolerance, ν-SVC gets only this many iterations times rows.
_NU_TIGHTENING_WORK = 10**9
_NU_MARGIN_SHARE = 0.25  # of those iterations, after which the margin must exceed the violation


@dataclass(frozen=True)
class SmoSettings:
    """The solver's settings. None of them changes the problem."""

    tol: float = 1e-3
    max_iter: int | None = None
    """SMO iterations for each dual."""
    shrinking: bool = True
    cache_bytes: float | None = None
    """The size of the kernel cache. None chooses it from the free memory."""


@dataclass(frozen=True)
class DualSolution:
    """The result of solving one dual."""

    dual_coef: Floats
    gap: DualityGap
    n_iter: int
    stop_reason: StopReason | None
    """None if the caller stopped the solver."""

    @property
    def violation(self) -> float:
        return self.gap.violation


class Solutions(NamedTuple):
    """The results of many duals, apart from their coefficients, with a row for each dual."""

    gaps: Floats
    """The fields of `DualityGap`."""
    n_iter: Integers
    is_converged: NDArray[np.bool_]

    @classmethod
    def unsolved(cls, count: int) -> "Solutions":
        """Return the results of duals that no solver has started."""
        gaps = np.zeros((count, len(DualityGap._fields)))
        return cls(gaps, np.zeros(count, np.int64), np.zeros(count, bool))

    def view(self, batch: slice) -> "Solutions":
        """Return some of the rows, which share their memory with these."""
        return Solutions(self.gaps[batch], self.n_iter[batch], self.is_converged[batch])

    def values_of(self, field: str) -> Floats:
        """Return one field of every dual's `DualityGap`."""
        return self.gaps[:, DualityGap._fields.index(field)]

    def store(self, k: int, solution: DualSolution) -> None:
        """Record the result of one dual."""
        self.gaps[k] = solution.gap
        self.n_iter[k] = solution.n_iter
        self.is_converged[k] = solution.stop_reason == "converged"


class DualSolver:
    """Solves one dual, a bounded amount of work at a time."""

    def __init__(
        self,
        kernel_matrix: KernelMatrix,
        exact_operator: Callable[[Integers], KernelOperator] | None,
        dual: Dual,
        initial_coef: Floats,
        settings: SmoSettings,
        pool: ThreadPool,
        n_iter: int = 0,
    ) -> None:
        """Start from ``initial_coef``, which need not be feasible, after ``n_iter`` iterations.

        ``exact_operator`` returns the float64 operator for some of the dual's rows. If it is None,
        ``kernel_matrix`` is treated as exact and there is only one stage.
        """
        self._exact_operator = exact_operator
        self._dual = dual
        self._settings = settings
        self._tol = settings.tol
        self._pool = pool
        self._exact_cache_bytes = kernel_matrix.spare_bytes
        self._max_kernel_value = kernel_matrix.traits.size

        dual_coef = initial_coef.copy()
        make_feasible(dual, dual_coef)
        gradient = dual.y.copy()
        kernel_matrix.update_gradient(dual_coef, gradient, pool)
        rescale_optimally(dual, dual_coef, gradient)
        self._approximate_stage = Decomposition(
            kernel_matrix, dual, dual_coef, gradient, settings.shrinking
        )
        self._stage = self._approximate_stage
        self._stage_rows = np.arange(len(dual_coef))
        self._observed_error = 0.0

        self.n_iter = n_iter
        self._last_iter = self._margin_check_iter = sys.maxsize
        self._iter_at_last_halving = n_iter
        self._violation_at_last_halving = math.inf

    @property
    def violation(self) -> float:
        return self._stage.violation

    def advance(self, pause_at: int = sys.maxsize) -> DualSolution | None:
        """Do about `WORK_PER_CALL` of work, and return the solution if the solver has stopped.

        It returns sooner if the number of iterations reaches ``pause_at``.
        """
        while True:
            stage = self._stage
            n_iter_before = stage.n_iter
            max_iter = min(self._remaining_iter(), pause_at - self.n_iter)
            stage.advance(self._tol, max_iter, self._pool)
            self.n_iter += stage.n_iter - n_iter_before
            if stage.violation <= 0.5 * self._violation_at_last_halving:
                self._violation_at_last_halving = stage.violation
                self._iter_at_last_halving = self.n_iter
            if not stage.is_finished:
                if self._remaining_iter() and not self._lacks_margin():
                    return None
                return self.stop("stalled" if self._settings.max_iter is None else "max_iter")
            if not self._start_exact_stage():
                solution = self._solution("precision")
                if solution.stop_reason == "converged" or not self._tighten(solution):
                    return solution

    def solve(self) -> DualSolution:
        """Run until the solver stops, and return the solution."""
        while (solution := self.advance()) is None:
            pass
        return solution

    def try_within(self, max_iter: int) -> DualSolution | None:
        """Return the solution if the solver converges by so many iterations in all."""
        while self.n_iter < max_iter:
            if solution := self.advance(max_iter):
                return solution if solution.stop_reason == "converged" else None
        return None

    def stop(self, reason: StopReason | None) -> DualSolution:
        """Stop early, and return the current point with its exact duality gap."""
        while self._start_exact_stage():
            pass
        return self._solution(reason)

    def _tighten(self, solution: DualSolution) -> bool:
        """Resume with a tolerance that should close the gap. Return False if none would."""
        gap = solution.gap
        if self._dual.kind == ONE_CLASS and is_negligible(
            gap.squared_norm, l1_norm(solution.dual_coef), self._max_kernel_value
        ):
            return False  # the optimum is 0, so no relative gap can be closed
        rounding = max(gap.gradient_error, _TARGET_ROUNDING * np.abs(self._dual.y).max())
        if not rounding < gap.violation <= self._tol:
            return False
        # Near the optimum, the gap is about proportional to the violation.
        excess = min(relative_gap(gap.objective, gap.lower_bound), 1.0) / MAX_GAP
        self._tol = max(0.5 * gap.violation / excess, float(rounding))
        self._stage.is_finished = False
        if self._dual.kind == NU_SVC and self._last_iter == sys.maxsize:
            size = len(self._dual.y)
            allowed = max(_NU_TIGHTENING_WORK // size, _PATIENCE_PER_ROW * size)
            self._last_iter = self.n_iter + allowed
            self._margin_check_iter = self.n_iter + int(_NU_MARGIN_SHARE * allowed)
        return True

    def _lacks_margin(self) -> bool:
        """Return whether it is time for ν-SVC to show a margin, and it shows none."""
        if self.n_iter < self._margin_check_iter or self._settings.max_iter:
            return False
        self._margin_check_iter = sys.maxsize
        violation = self.violation
        return -self._solution(None).gap.epsilon <= violation

    def _remaining_iter(self) -> int:
        patience = max(_PATIENCE, _PATIENCE_PER_ROW * len(self._dual.y))
        limit = min(self._iter_at_last_halving + patience, self._last_iter)
        return max(0, (self._settings.max_iter or limit) - self.n_iter)

    def _start_exact_stage(self) -> bool:
        """Start an exact stage, and return True, unless the current one has every row it needs."""
        if self._exact_operator is None:
            return False
        is_exact = self._stage is not self._approximate_stage
        if is_exact and len(self._stage_rows) == len(self._dual.y):
            return False
        self._approximate_stage.set_dual_coef(self._dual_coef(), self._pool)
        dual_coef, approximate_gradient = self._approximate_stage.unshrink(self._pool)
        rows = self._screen(dual_coef, approximate_gradient, is_exact)
        if rows is None:
            return False

        operator = self._exact_operator(rows)
        dual = self._dual.restrict(rows)
        dual_coef = dual_coef[rows]
        support = np.flatnonzero(dual_coef != 0)
        sums = operator[support].weighted_sums(dual_coef[None, support], operator, self._pool)
        gradient = dual.y - sums[0]
        self._observed_error = float(np.abs(gradient - approximate_gradient[rows]).max())
        kernel_matrix = KernelMatrix.of(operator, self._exact_cache_bytes)
        self._stage = Decomposition(
            kernel_matrix, dual, dual_coef, gradient, self._settings.shrinking
        )
        self._stage_rows = rows
        return True

    def _screen(self, dual_coef: Floats, gradient: Floats, is_exact: bool) -> Integers | None:
        """Return the rows of the next exact stage, or None if the current one is sufficient."""
        kkt = KKTConditions(self._dual, dual_coef, gradient)
        error = max(self._approximate_stage.gradient_error, self._observed_error)
        _, intercept = violation_and_intercept(self._dual, dual_coef, gradient)
        safe_slack = kkt.slack(intercept) - _SAFETY_FACTOR * error - kkt.violation
        # A slack that is NaN must keep its row, hence the negated comparison.
        is_needed = (dual_coef != 0) | ~(safe_slack > (0 if is_exact else _RESERVE_SLACK))
        is_needed[[kkt.up.argmax(), kkt.low.argmin()]] = True
        if self._dual.constrains_norm():  # ε depends on the nearest row of either sign
            is_needed[np.where(dual_coef == 0, kkt.up, -np.inf).argmax()] = True
            is_needed[np.where(dual_coef == 0, kkt.low, np.inf).argmin()] = True
        if is_exact:
            if is_needed.sum() == is_needed[self._stage_rows].sum():
                return None
            is_needed |= safe_slack <= _RESERVE_SLACK
            is_needed[self._stage_rows] = True
        return np.flatnonzero(is_needed)

    def _dual_coef(self) -> Floats:
        """Return the coefficients of all the rows. Those that were screened out are zero."""
        stage_coef, _ = self._stage.unshrink(self._pool)
        dual_coef = np.zeros(len(self._dual.y))
        dual_coef[self._stage_rows] = stage_coef
        return dual_coef

    def _solution(self, reason: StopReason | None) -> DualSolution:
        """Return the current point. ``reason`` applies only if it has not converged."""
        stage_coef, gradient = self._stage.unshrink(self._pool)
        dual = self._dual.restrict(self._stage_rows)
        gap = DualityGap(*duality_gap(dual, stage_coef, gradient, self._stage.kernel_error))
        if not (dual.is_hard_margin() or math.isfinite(gap.objective - gap.lower_bound)):
            raise OverflowError("the objective is not finite")
        if not stage_coef.any() and gap.violation <= _TUBE_ROUNDING * dual.epsilon:
            gap = gap._replace(objective=0.0)  # a constant fits, and the loss is only rounding
        if has_converged(gap, self._settings.tol, MAX_GAP):
            reason = "converged"
        return DualSolution(self._dual_coef(), gap, self.n_iter, reason)

"""Solve one dual: in float32 while that helps, then in float64, where it is certified.

The rough stage ends at the tolerance, or where its violation sinks into float32's noise. The exact
stage computes the residuals afresh, from the multipliers and the data, and finishes the work.

It leaves out the far rows: those with no multiplier, and with far more leeway than rounding could
account for. They add exactly nothing to the objective, the bound or the violation, and they are
most of the work. The exact stage runs again if its moves bring one of them near, or if the rough
residuals that it replaced were further out than expected.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from widemargin.core.certificates import StopReason
from widemargin.core.types import Floats, Integers
from widemargin.kernels.operator import KernelOperator
from widemargin.numerics.threads import ThreadPool
from widemargin.svm.dual import Dual, Proof, Slopes, best_multiple, feasible, prove
from widemargin.svm.kernel_cache import Gram
from widemargin.svm.working_set import Decomposition

_SAFETY = 10  # a far row's leeway, over both the estimated and the largest observed error
_SLACK = 0.05  # leeway for the exact stage to use up
_PATIENCE, _PATIENCE_PER_ROW = 10**7, 100  # iterations in which the violation must halve


@dataclass(frozen=True)
class SmoSettings:
    """How to solve. None of it changes the problem."""

    tol: float = 1e-3
    max_iter: int | None = None
    """SMO iterations for each dual."""
    shrinking: bool = True
    cache_bytes: float | None = None


@dataclass(frozen=True)
class Solution:
    beta: Floats
    proof: Proof
    iterations: int
    stop_reason: StopReason | None
    """None if it was stopped from outside."""

    @property
    def violation(self) -> float:
        return self.proof.violation


class Machine:
    """One dual from its start to its certificate."""

    def __init__(
        self,
        gram: Gram,
        exact: Callable[[Integers], KernelOperator] | None,
        dual: Dual,
        start: Floats,
        settings: SmoSettings,
        pool: ThreadPool,
    ) -> None:
        """``exact`` gives some rows in float64. Without it, ``gram`` is taken at its word."""
        self._exact, self._dual, self._settings, self._pool = exact, dual, settings, pool
        beta, residual = feasible(dual, start), dual.targets.copy()
        gram.subtract(beta, residual, pool)
        beta, residual = best_multiple(dual, beta, residual)
        self._rough = self._stage = Decomposition(gram, dual, beta, residual, settings.shrinking)
        self._spare, self._near = gram.spare, np.arange(len(beta))
        self.iterations = self._milestone = 0
        self._violation_to_halve, self._observed_error = np.inf, 0.0

    @property
    def violation(self) -> float:
        return self._stage.violation

    def advance(self) -> Solution | None:
        """Work for a moment, and return the solution if that was the end."""
        while True:
            stage, before = self._stage, self._stage.iterations
            stage.advance(self._settings.tol, self._allowance(), self._pool)
            self.iterations += stage.iterations - before
            if stage.violation <= 0.5 * self._violation_to_halve:
                self._violation_to_halve, self._milestone = stage.violation, self.iterations
            if not stage.finished:
                if self._allowance():
                    return None
                return self.conclude("stalled" if self._settings.max_iter is None else "max_iter")
            if not self._begin_exact_stage():
                return self._solution("precision")

    def conclude(self, reason: StopReason | None) -> Solution:
        """Certify the point that has been reached."""
        while self._begin_exact_stage():
            pass
        return self._solution(reason)

    def _allowance(self) -> int:
        patience = max(_PATIENCE, _PATIENCE_PER_ROW * len(self._dual.targets))
        return max(0, (self._settings.max_iter or self._milestone + patience) - self.iterations)

    def _begin_exact_stage(self) -> bool:
        """Begin one, unless the current stage is exact and has all the near rows."""
        if self._exact is None:
            return False
        is_exact = self._stage is not self._rough
        if is_exact and len(self._near) == len(self._dual.targets):
            return False
        self._rough.move(self._multipliers(), self._pool)
        beta, residual = self._rough.settle(self._pool)
        slopes = Slopes(self._dual, beta, residual)
        doubt = _SAFETY * max(self._rough.noise, self._observed_error)
        leeway = slopes.leeway(slopes.intercept()) - doubt - slopes.violation
        near = (beta != 0) | ~(leeway > (0 if is_exact else _SLACK))
        near[[slopes.up.argmax(), slopes.down.argmin()]] = True
        if is_exact:
            if near.sum() == near[self._near].sum():
                return False
            near |= leeway <= _SLACK
            near[self._near] = True
        self._near = np.flatnonzero(near)

        points, dual, beta = self._exact(self._near), self._dual.restrict(self._near), beta[near]
        support = np.flatnonzero(beta != 0)
        fresh = dual.targets - points[support].combine(beta[None, support], points, self._pool)[0]
        self._observed_error = float(np.abs(fresh - residual[near]).max())
        gram = Gram.of(points, self._spare)
        self._stage = Decomposition(gram, dual, beta, fresh, self._settings.shrinking)
        return True

    def _multipliers(self) -> Floats:
        beta = np.zeros(len(self._dual.targets))
        beta[self._near] = self._stage.settle(self._pool)[0]
        return beta

    def _solution(self, reason: StopReason | None) -> Solution:
        beta, residual = self._stage.settle(self._pool)
        proof = prove(self._dual.restrict(self._near), beta, residual, self._stage.noise)
        if max(proof.violation, self._stage.noise) <= self._settings.tol:
            reason = "converged"
        return Solution(self._multipliers(), proof, self.iterations, reason)

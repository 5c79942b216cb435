"""Preconditioned L-BFGS (Liu and Nocedal, 1989) for multinomial logistic regression under L2.

An iteration is two matrix products in float32, on the rows of `rotated_softmax`. The initial
Hessian is, for each class, the diagonal of its own block, about the mean of the rows weighted by
their curvature for that class. It is renewed as the curvatures change.

The duality gap is computed from X in float64. When float32 can do no more, Newton's method goes on.
"""

from collections.abc import Iterator

import numpy as np

from widemargin.core.types import Floats
from widemargin.linear.multinomial import MultinomialProblem
from widemargin.linear.problem import Iterate, PrimalDual, Problem
from widemargin.linear.solvers.rotated_softmax import RotatedSoftmax
from widemargin.numerics.jit import inline_sum, jit
from widemargin.numerics.losses import LOG_LOSS
from widemargin.numerics.matmul import axpy
from widemargin.numerics.memory import has_room
from widemargin.numerics.rows import Dense
from widemargin.numerics.threads import WORK_PER_CALL, ThreadPool

_MEMORY = 10
_BYTES_PER_VALUE = 16  # of X: two copies in float32, and as much again to spare
_MAX_SQUARED_NORM = 1e16  # beyond which sums of squares could overflow float32

# The true gap is computed at least this often, so that limits and the history see progress.
_MAX_ITERATIONS = 100
_MAX_WORK = 32 * WORK_PER_CALL

_RENEWAL_GROWTH = 1.5  # of the number of iterations between renewals of the preconditioner
_RESTART_RATIO = 0.3  # once the objective falls by this factor, the past curvatures mislead
_MAX_BACKTRACKS = 12
_MAX_OVERSHOOT = 0.9  # of the slope at the end of a step, as a fraction of the one at its start
_ROUNDING = 1e-6  # of the objective
_TINY = 1e-300


def can_solve(problem: Problem) -> bool:
    """Return whether this method applies to the problem."""
    rows = problem.rows
    return (
        isinstance(problem, MultinomialProblem)
        and problem.terms.loss == LOG_LOSS
        and not problem.l1
        and isinstance(rows, Dense)
        and rows.squared_norms.max() <= _MAX_SQUARED_NORM
        and has_room(_BYTES_PER_VALUE * rows.values.size)
    )


def solve(
    problem: MultinomialProblem, start: PrimalDual, pool: ThreadPool, tol: float
) -> Iterator[Iterate]:
    """Yield an iterate after each run of iterations, for as long as each halves the gap."""
    risk = RotatedSoftmax(problem, pool)
    method = _Lbfgs(risk, risk.parameters(start))
    n_iterations = min(_MAX_ITERATIONS, 1 + int(_MAX_WORK / risk.work))
    goal = 0.7 * tol
    checked_gap = np.inf
    next_check = _MAX_ITERATIONS
    while True:
        has_moved = True
        for _ in range(n_iterations):
            has_moved = method.iterate()
            if not has_moved or method.predicted_gap <= goal:
                break
        iterate = problem.assess(problem.normalise(risk.point(method.parameters)), pool).iterate
        yield iterate
        if method.predicted_gap <= goal or method.n_iterations >= next_check:
            if not iterate.gap < checked_gap / 2:
                return
            checked_gap = iterate.gap
            next_check = method.n_iterations + _MAX_ITERATIONS
            goal = min(goal, 0.5 * method.predicted_gap * tol / max(iterate.gap, tol))
        if not has_moved:
            return


class _Lbfgs:
    """The current point, the latest steps and changes of gradient, and the preconditioner."""

    def __init__(self, risk: RotatedSoftmax, parameters: Floats) -> None:
        self._risk = risk
        self.parameters = parameters
        self.n_iterations = 0
        self._objective, self._gradient = self._evaluate(parameters)
        self._steps = np.empty((_MEMORY, parameters.size))
        self._changes = np.empty((_MEMORY, parameters.size))
        self._n_pairs = 0
        self._next_renewal = 0.0
        self._restart_objective = np.inf

    @property
    def predicted_gap(self) -> float:
        """The relative duality gap, but for rounding and the intercepts' constraint."""
        return 0.5 * float(np.vdot(self._gradient, self._gradient)) / self._objective

    def iterate(self) -> bool:
        """Take a step, and return whether one was found that lowers the objective."""
        if self._objective < _RESTART_RATIO * self._restart_objective:
            self._restart_objective = self._objective
            self._n_pairs = 0
            self._renew_preconditioner()
        elif self.n_iterations >= self._next_renewal:
            self._renew_preconditioner()
        self.n_iterations += 1
        step = -self._gradient
        _multiply_by_inverse_hessian(
            self._steps,
            self._changes,
            self._n_pairs,
            self._centres,
            self._inverse_diagonal,
            np.empty(_MEMORY),
            np.empty(step.size),
            step.reshape(-1),
        )
        slope = float(np.vdot(self._gradient, step))
        for _ in range(_MAX_BACKTRACKS):
            trial = self.parameters + step
            objective, gradient = self._evaluate(trial)
            end_slope = float(np.vdot(gradient, step))
            if not end_slope > slope:  # by convexity, only rounding can do that
                return False
            is_lower = objective <= self._objective * (1 + _ROUNDING)
            if is_lower and end_slope <= -_MAX_OVERSHOOT * slope:
                slot = self._n_pairs % _MEMORY
                self._steps[slot] = step.reshape(-1)
                self._changes[slot] = (gradient - self._gradient).reshape(-1)
                self._n_pairs += 1
                self.parameters = trial
                self._objective = objective
                self._gradient = gradient
                return True
            shrinkage = min(max(slope / (slope - end_slope), 0.1), 0.5)
            step *= shrinkage
            slope *= shrinkage
        return False

    def _evaluate(self, parameters: Floats) -> tuple[float, Floats]:
        risk, gradient = self._risk.evaluate(parameters)
        coef = parameters[:, :-1]
        gradient[:, :-1] += coef
        return max(risk + 0.5 * float(np.vdot(coef, coef)), _TINY), gradient

    def _renew_preconditioner(self) -> None:
        sums, squares = self._risk.curvature_moments()
        totals = np.where(sums[:, -1:] > 0, sums[:, -1:], np.inf)
        self._centres = sums / totals
        self._inverse_diagonal = 1 / (1 + np.maximum(squares - sums * self._centres, 0))
        self._inverse_diagonal[:, -1:] = 1 / totals
        self._next_renewal = _RENEWAL_GROWTH * self.n_iterations + 1


@jit
def _multiply_by_inverse_hessian(
    steps: Floats,
    changes: Floats,
    n_pairs: int,
    centres: Floats,
    inverse_diagonal: Floats,
    weights: Floats,
    scratch: Floats,
    vector: Floats,
) -> None:
    """Apply the two-loop recursion in place. The pairs are in a ring buffer."""
    oldest = max(0, n_pairs - _MEMORY)
    for pair in range(n_pairs - 1, oldest - 1, -1):
        slot = pair % _MEMORY
        weights[slot] = _dot(steps[slot], vector) / _dot(steps[slot], changes[slot])
        axpy(-weights[slot], changes[slot], vector)
    scale = 1.0
    if n_pairs:
        latest = (n_pairs - 1) % _MEMORY
        for j in range(len(scratch)):
            scratch[j] = changes[latest, j]
        _precondition(centres, inverse_diagonal, 1.0, scratch)
        scale = _dot(steps[latest], changes[latest]) / _dot(scratch, changes[latest])
    _precondition(centres, inverse_diagonal, scale, vector)
    for pair in range(oldest, n_pairs):
        slot = pair % _MEMORY
        excess = _dot(changes[slot], vector) / _dot(steps[slot], changes[slot])
        axpy(weights[slot] - excess, steps[slot], vector)


@jit
def _precondition(centres: Floats, inverse_diagonal: Floats, scale: float, vector: Floats) -> None:
    """Solve each class's system as `DiagonalSystem` does, then make the classes sum to zero."""
    n_classes, width = centres.shape
    for k in range(n_classes):
        coef = vector[k * width : (k + 1) * width - 1]
        intercept = vector[(k + 1) * width - 1]
        for j in range(len(coef)):
            coef[j] = scale * inverse_diagonal[k, j] * (coef[j] - intercept * centres[k, j])
        intercept *= scale * inverse_diagonal[k, -1]
        vector[(k + 1) * width - 1] = intercept - _dot(coef, centres[k])
    for j in range(width):
        mean = 0.0
        for k in range(n_classes):
            mean += vector[k * width + j] / n_classes
        for k in range(n_classes):
            vector[k * width + j] -= mean


@inline_sum
def _dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for j in range(len(left)):
        total += left[j] * right[j]
    return total

"""Preconditioned L-BFGS (Liu and Nocedal, 1989) for a smooth loss under the plain L2 penalty.

The initial Hessian is, for each output, the diagonal of its own block, about the mean of the rows
weighted by their curvature for that output. For a multinomial model, which is evaluated in float32
by `rotated_softmax`, it is renewed as the curvatures change. The duality gap is always computed
from X in float64.
"""

import math
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np

from widemargin.core.types import Floats
from widemargin.linear.multinomial import MultinomialProblem
from widemargin.linear.problem import Iterate, PrimalDual, Problem
from widemargin.linear.solvers.rotated_softmax import RotatedSoftmax, can_copy
from widemargin.linear.solvers.single_output_risk import SingleOutputRisk
from widemargin.numerics import losses
from widemargin.numerics.jit import inline_sum, jit
from widemargin.numerics.matmul import axpy
from widemargin.numerics.threads import WORK_PER_CALL, ThreadPool

_Risk: TypeAlias = RotatedSoftmax | SingleOutputRisk

_MEMORY = 10
_TRIAL_ITERATIONS = 3  # before the rate of convergence is judged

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
    if problem.l1 or not losses.is_smooth(problem.terms.loss):
        return False
    return not isinstance(problem, MultinomialProblem) or can_copy(problem.rows)


def solve(
    problem: Problem, start: PrimalDual, pool: ThreadPool, tol: float, budget: float
) -> Iterator[Iterate]:
    """Yield an iterate after each run of iterations, for as long as each halves the gap.

    It also gives up once it falls behind the rate that reaches ``tol`` in ``budget`` iterations.
    """
    if isinstance(problem, MultinomialProblem):
        risk: _Risk = RotatedSoftmax(problem, pool)
    else:
        risk = SingleOutputRisk(problem, pool)
    method = _Lbfgs(risk, risk.parameters(start))
    first_gap = max(method.predicted_gap, tol)
    n_iterations = min(_MAX_ITERATIONS, 1 + int(_MAX_WORK / risk.work))
    goal = 0.7 * tol
    checked_gap = np.inf
    next_check = _MAX_ITERATIONS
    is_on_course = True
    while is_on_course:
        for _ in range(n_iterations):
            pool.raise_if_cancelled()
            is_on_course = method.iterate()
            if method.n_iterations >= _TRIAL_ITERATIONS and math.isfinite(budget):
                fraction = (method.n_iterations - 1) / budget
                is_on_course &= method.predicted_gap <= first_gap * (tol / first_gap) ** fraction
            if not is_on_course or method.predicted_gap <= goal:
                break
        iterate = problem.assess(problem.normalise(risk.point(method.parameters)), pool).iterate
        yield iterate
        if method.predicted_gap <= goal or method.n_iterations >= next_check:
            if not iterate.gap < checked_gap / 2:
                return
            checked_gap = iterate.gap
            next_check = method.n_iterations + _MAX_ITERATIONS
            goal = min(goal, 0.5 * method.predicted_gap * tol / max(iterate.gap, tol))


class _Lbfgs:
    """The current point, the latest steps and changes of gradient, and the preconditioner."""

    def __init__(self, risk: _Risk, parameters: Floats) -> None:
        self._risk = risk
        self.parameters = parameters
        self.n_iterations = 0
        self._objective, self._gradient = self._evaluate(parameters)
        self._steps = np.empty((_MEMORY, parameters.size))
        self._changes = np.empty((_MEMORY, parameters.size))
        self._n_pairs = 0
        self._restart_objective = self._objective
        self._renew_preconditioner()

    @property
    def predicted_gap(self) -> float:
        """The relative duality gap, but for rounding and the intercepts' constraint."""
        return 0.5 * float(np.vdot(self._gradient, self._gradient)) / self._objective

    def iterate(self) -> bool:
        """Take a step, and return whether one was found that lowers the objective."""
        if len(self.parameters) > 1:  # one output's curvatures change much alike for all features
            self._follow_curvatures()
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

    def _follow_curvatures(self) -> None:
        if self._objective < _RESTART_RATIO * self._restart_objective:
            self._restart_objective = self._objective
            self._n_pairs = 0
            self._renew_preconditioner()
        elif self.n_iterations >= self._next_renewal:
            self._renew_preconditioner()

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
    """Solve each output's system with a diagonal Hessian. Classes are made to sum to zero."""
    n_classes, width = centres.shape
    for k in range(n_classes):
        coef = vector[k * width : (k + 1) * width - 1]
        intercept = vector[(k + 1) * width - 1]
        for j in range(len(coef)):
            coef[j] = scale * inverse_diagonal[k, j] * (coef[j] - intercept * centres[k, j])
        intercept *= scale * inverse_diagonal[k, -1]
        vector[(k + 1) * width - 1] = intercept - _dot(coef, centres[k])
    if n_classes == 1:
        return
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

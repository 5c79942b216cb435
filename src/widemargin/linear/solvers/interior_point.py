"""Mehrotra's predictor-corrector method on the dual of `Problem` (Ferris and Munson, 2002).

Let α = ±(β − bound) be a multiplier's distance from a finite end of its box, and u the box's
length. With Lagrange multipliers λ for α ≥ 0 and ξ for α ≤ u, the KKT conditions are

    ±(score − y + ridge·β) = λ − ξ        w = Xᵀβ        Σ βᵢ = 0
    α·λ = 0                               (u − α)·ξ = 0

with α, λ, u − α and ξ non-negative. Each step is Newton's on these equations, with the two
complementarity products held to a barrier parameter μ that falls to zero. It takes a few dozen
steps however badly the features are scaled, but each factorises an n_features × n_features matrix.

Under an ε-insensitive loss, each β is the sum of two variables: a positive one with the target
y − ε, and a negative one with y + ε.

It ends when the products have vanished, as nothing is then left to gain in float64.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from widemargin.core.types import Floats
from widemargin.linear.hessian import CholeskySystem
from widemargin.linear.problem import Iterate, PrimalDual, Problem, dual_boxes
from widemargin.numerics.matvec import WeightedRows
from widemargin.numerics.threads import ThreadPool

_FRACTION_TO_BOUNDARY = 0.995
_MAX_STEPS = 500
_MAX_COMPLEMENTARITY = 1e150  # under a huge C, rounding can drive it to overflow or underflow


class _Direction(NamedTuple):
    """A change in each variable."""

    coef: Floats
    intercept: float
    slacks: Floats
    bound_duals: Floats


def solve(problem: Problem, pool: ThreadPool) -> Iterator[Iterate]:
    """Yield an iterate after each step. The method cannot use a warm start."""
    if problem.terms.epsilon:  # no interior point is relatively near an optimum of 0
        yield problem.assess(problem.origin(), pool).iterate
    method = _InteriorPoint(problem, pool)
    for _ in range(_MAX_STEPS):
        iterate = method.step()
        yield iterate
        floor = max(1e-15 * iterate.lower_bound, 1 / _MAX_COMPLEMENTARITY)
        if not floor < method.complementarity() < _MAX_COMPLEMENTARITY:
            return


class _InteriorPoint:
    """The method's variables, over the rows of positive cost.

    Each bound on α has a slack (α, then u − α if u is finite) and a Lagrange multiplier (λ, then
    ξ). They are the rows of ``_slacks`` and ``_bound_duals``, so both bounds share each formula.
    """

    def __init__(self, problem: Problem, pool: ThreadPool) -> None:
        self._problem = problem
        self._pool = pool
        _, targets, costs, epsilon = problem.terms
        self._included = np.flatnonzero(costs > 0)
        self._y = targets[self._included]
        self._ridges, lower, upper = dual_boxes(problem.terms)[:, self._included]
        if epsilon:
            zeros = np.zeros(len(lower))
            self._included = np.tile(self._included, 2)
            self._y = np.append(self._y - epsilon, self._y + epsilon)
            self._ridges = np.tile(self._ridges, 2)
            lower, upper = np.append(zeros, lower), np.append(upper, zeros)
        # β = bound + sign·α.
        self._bounds = np.where(np.isfinite(lower), lower, upper)
        self._signs = np.where(np.isfinite(lower), 1.0, -1.0)
        if np.isfinite(upper - lower).all():
            self._slack_signs = np.array([1.0, -1.0])  # each slack's derivative in α
            alpha = 0.5 * (upper - lower)
        else:
            self._slack_signs = np.array([1.0])
            alpha = 0.5 * np.where(np.isfinite(costs), costs, 1.0)[self._included]
        self._slacks = np.tile(alpha, (len(self._slack_signs), 1))
        self._coef = np.zeros(problem.rows.n_features)
        self._intercept = problem.origin().intercept
        self._scores = np.full(len(self._included), self._intercept)
        mean_residual = np.abs(self._y - self._scores).mean()
        self._bound_duals = np.full_like(self._slacks, mean_residual or 1.0)

    def complementarity(self) -> float:
        """Return the sum of the complementarity products."""
        return float(np.vdot(self._slacks, self._bound_duals))

    def step(self) -> Iterate:
        """Take a predictor step with μ = 0, choose μ from its progress, and take the corrector."""
        curvatures = 1 / (self._ridges + (self._bound_duals / self._slacks).sum(axis=0))
        rows = WeightedRows(self._problem.rows, self._for_all_rows(curvatures), self._pool)
        system = CholeskySystem(rows, self._problem.fit_intercept)

        predictor = self._direction(system, curvatures, 0.0)
        step_size = min(1.0, self._max_step_size(predictor))
        predicted = np.vdot(
            self._slacks + step_size * predictor.slacks,
            self._bound_duals + step_size * predictor.bound_duals,
        )
        current = self.complementarity()
        mu = (predicted / current) ** 3 * current / self._slacks.size
        second_order = predictor.slacks * predictor.bound_duals
        corrector = self._direction(system, curvatures, mu - second_order)

        step_size = min(1.0, _FRACTION_TO_BOUNDARY * self._max_step_size(corrector))
        self._slacks += step_size * corrector.slacks
        self._bound_duals += step_size * corrector.bound_duals
        self._coef += step_size * corrector.coef
        self._intercept += step_size * corrector.intercept
        point = PrimalDual(self._coef, self._intercept, self._for_all_rows(self._multipliers()))
        iterate, scores, _ = self._problem.assess(point, self._pool)
        self._scores = scores[self._included]
        return iterate

    def _multipliers(self) -> Floats:
        return np.asarray(self._bounds + self._signs * self._slacks[0])

    def _direction(
        self, system: CholeskySystem, curvatures: Floats, products: Floats | float
    ) -> _Direction:
        """Return the Newton direction towards the given complementarity products."""
        problem = self._problem
        beta = self._multipliers()
        target_duals = products / self._slacks
        dual_gradient = self._y - self._scores - self._ridges * beta
        residual = self._signs * dual_gradient + self._slack_signs @ target_duals
        trial_beta = self._for_all_rows(beta + self._signs * curvatures * residual)
        coef_step, intercept_step = system.solve(
            problem.Xt_dot(trial_beta, self._pool) - self._coef, float(trial_beta.sum())
        )
        score_changes = problem.scores(coef_step, intercept_step, self._pool)[self._included]
        alpha_step = curvatures * (residual - self._signs * score_changes)
        slack_steps = np.outer(self._slack_signs, alpha_step)
        dual_steps = target_duals - self._bound_duals * (1 + slack_steps / self._slacks)
        return _Direction(coef_step, intercept_step, slack_steps, dual_steps)

    def _max_step_size(self, direction: _Direction) -> float:
        """Return the step size at which a slack or its Lagrange multiplier would reach zero."""
        steepest = min(
            (direction.slacks / self._slacks).min(),
            (direction.bound_duals / self._bound_duals).min(),
        )
        return -1 / float(steepest) if steepest < 0 else np.inf

    def _for_all_rows(self, values: Floats) -> Floats:
        """Return the sum of each row's values, which is zero for a row of cost zero."""
        return np.asarray(np.bincount(self._included, values, self._problem.rows.n_samples), float)

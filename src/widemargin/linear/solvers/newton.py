"""Newton's method on the primal, with an exact line search.

`minimise` is the outer loop, for one output or many. It sees the loss only through `SmoothedRisk`,
and leaves the Newton step to its caller. `solve` supplies the step for one output with many
features, and `multinomial_newton` that for several. With few features, see `gram_newton`.
"""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from widemargin.core.types import Floats
from widemargin.linear.hessian import (
    CholeskySystem,
    ConjugateGradientSystem,
    NewtonSystem,
    UnpenalisedSystem,
    iteration_limits,
)
from widemargin.linear.problem import Intercept, Iterate, PrimalDual, Problem
from widemargin.linear.solvers.smoothed_risk import SmoothedRisk
from widemargin.numerics.losses import SQUARED_ERROR
from widemargin.numerics.matvec import WeightedRows, pass_cost
from widemargin.numerics.threads import ThreadPool


class StepFinder(Protocol):
    def __call__(
        self, coef: Floats, Xt_dual: Floats, multipliers: Floats, curvatures: Floats
    ) -> tuple[Floats, Intercept]:
        """Return the Δw and Δb that minimise a quadratic model of the risk, plus the penalty."""


def solve(
    problem: Problem, start: PrimalDual, pool: ThreadPool, use_cholesky: bool
) -> Iterator[Iterate]:
    """Solve a problem with one output, and the plain L2 penalty or none."""
    limits = iteration_limits(pass_cost(problem.rows))

    def make_system(rows: WeightedRows) -> NewtonSystem:
        if problem.is_penalised:
            return ConjugateGradientSystem(rows, problem.fit_intercept)
        if use_cholesky:
            return CholeskySystem(rows, problem.fit_intercept, problem.column_spread)
        is_quadratic = problem.terms.loss == SQUARED_ERROR
        spread = problem.column_spread
        return UnpenalisedSystem(rows, problem.fit_intercept, spread, is_quadratic, next(limits))

    def find_step(
        coef: Floats, Xt_dual: Floats, multipliers: Floats, curvatures: Floats
    ) -> tuple[Floats, float]:
        system = make_system(WeightedRows(problem.rows, curvatures, pool))
        return system.solve(Xt_dual - problem.l2 * coef, float(multipliers.sum()))

    return minimise(problem, start, pool, SmoothedRisk, find_step)


def minimise(
    problem: Problem,
    start: PrimalDual,
    pool: ThreadPool,
    risk_type: type[SmoothedRisk],
    find_step: StepFinder,
) -> Iterator[Iterate]:
    """Yield an iterate after each Newton step, until steps no longer change the objective."""
    coef = start.coef
    intercept = start.intercept
    iterate, scores, _ = problem.assess(start, pool)
    risk = risk_type(problem, iterate)
    while not risk.has_stalled:
        multipliers, curvatures = risk.differentiate(scores)
        Xt_dual = problem.Xt_dot(multipliers, pool)
        coef_step, intercept_step = find_step(coef, Xt_dual, multipliers, curvatures)

        score_changes = problem.scores(coef_step, intercept_step, pool)
        step_size, decrement = risk.line_search(coef, coef_step, scores, score_changes, multipliers)
        if problem.is_penalised:
            multipliers, _ = risk.differentiate(scores + step_size * score_changes)
        else:  # those that the whole step predicts have Xᵀβ = 0, as the dual needs
            multipliers = multipliers - risk.hessian_product(curvatures, score_changes)
        coef = coef + step_size * coef_step
        intercept = intercept + step_size * intercept_step
        point = problem.normalise(PrimalDual(coef, intercept, multipliers))
        coef = point.coef
        intercept = point.intercept

        iterate, scores, Xt_dual = problem.assess(point, pool)
        yield iterate
        if problem.l1:  # the gradient need not vanish, so the decrement alone measures the error
            risk.update_smoothing(multipliers, decrement)
        else:
            gradient = problem.l2 * coef - Xt_dual
            risk.update_smoothing(multipliers, decrement, float(np.vdot(gradient, gradient)))

"""Proximal gradient descent on the primal: the textbook's method, and the slowest.

Each step follows the negative gradient of the risk over all the rows, and then applies the
penalty's proximal operator, which is what gives exact zeros. For a smooth loss the step size is
found by backtracking. For a non-smooth one the gradient is a subgradient, the step size decays as
1/√t, and the lower bound comes from a running average of the multipliers.
"""

import math
from collections.abc import Iterator
from itertools import count

import numpy as np

from widemargin.core.types import Floats
from widemargin.linear.penalty import soft_threshold_array
from widemargin.linear.problem import Iterate, PrimalDual, Problem, negative_gradients, sum_terms
from widemargin.numerics import losses
from widemargin.numerics.threads import ThreadPool

_GROWTH = 1.5  # of the step size, before each backtracking search
_MAX_BACKTRACKS = 60


def solve(problem: Problem, start: PrimalDual, pool: ThreadPool) -> Iterator[Iterate]:
    """Yield an iterate after each step."""
    terms = problem.terms
    is_smooth = losses.is_smooth(terms.loss)
    coef = start.coef
    intercept = start.intercept
    scores = problem.scores(coef, intercept, pool)
    dual_estimate = np.zeros(problem.rows.n_samples)
    learning_rate = 0.0

    def risk_at(scores: Floats) -> float:
        return sum_terms(terms, scores, dual_estimate)[0]

    for t in count(1):
        risk = risk_at(scores)
        multipliers = negative_gradients(terms, scores)
        Xt_dual = problem.Xt_dot(multipliers, pool)
        multiplier_sum = float(multipliers.sum()) if problem.fit_intercept else 0.0
        if not learning_rate:  # Polyak's step size, for an optimal risk of zero
            learning_rate = risk / (float(Xt_dual @ Xt_dual) + multiplier_sum**2 or 1.0)
        elif is_smooth:
            learning_rate *= _GROWTH

        for _ in range(_MAX_BACKTRACKS):
            step_size = learning_rate if is_smooth else learning_rate / math.sqrt(t)
            new_coef = _proximal_operator(problem, coef + step_size * Xt_dual, step_size)
            intercept_step = step_size * multiplier_sum
            scores = problem.scores(new_coef, intercept + intercept_step, pool)
            if not is_smooth:
                break
            coef_step = new_coef - coef
            linear_model = risk - Xt_dual @ coef_step - multiplier_sum * intercept_step
            squared_step = coef_step @ coef_step + intercept_step**2
            if risk_at(scores) <= linear_model + squared_step / (2 * step_size or 1.0):
                break
            learning_rate /= 2
        coef = new_coef
        intercept += intercept_step

        if is_smooth:
            dual_estimate = negative_gradients(terms, scores)
        else:
            dual_estimate = dual_estimate + (multipliers - dual_estimate) * min(1, 3 / t)
        yield problem.assess_scored(PrimalDual(coef, intercept, dual_estimate), scores, pool)


def _proximal_operator(problem: Problem, coef: Floats, step_size: float) -> Floats:
    return soft_threshold_array(coef, step_size * problem.l1) / (1 + step_size * problem.l2)

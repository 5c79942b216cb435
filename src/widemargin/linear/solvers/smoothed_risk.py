"""The risk as Newton's method sees it: two derivatives for each score, and a line search.

A non-smooth loss, such as the hinge, is smoothed about the latest multipliers β₀, by adding the
proximal term −½·prox·‖β − β₀‖² to the dual. Whenever the smoothed problem is nearly solved, β₀
moves to its solution and the proximal parameter decreases. That is the semismooth Newton augmented
Lagrangian method (Yin and Li, 2019), whose limit is the exact optimum.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dasum

from widemargin.core.types import Floats
from widemargin.linear.problem import Iterate, LossTerms, Problem
from widemargin.numerics import losses
from widemargin.numerics.jit import inline, inline_sum, jit

_MAX_UNSMOOTHED_COST_RATIO = 100  # of the mean cost to a typical multiplier
_PROX_DECAY = 0.3
_MAX_INNER_STEPS_TO_DECAY = 5  # a smoothed problem that took longer is hard enough as it is
_MAX_STEPS_ON_GUESS = 8  # after which a first proximal parameter is taken to be too small
_PROX_GROWTH = 30
_MAX_IDLE_STEPS = 10
_MIN_RELATIVE_CURVATURE = 1e-6
_MAX_LINE_SEARCH_STEPS = 50
_LINE_SEARCH_TOL = 0.03  # the fraction of the slope that may be left


class LineSearchResult(NamedTuple):
    step_size: float
    decrement: float
    """The Newton decrement: minus the objective's slope at the start of the step."""


class SmoothedRisk:
    """A problem's risk, with the smoothing state of one run of Newton's method."""

    def __init__(self, problem: Problem, start: Iterate) -> None:
        self._terms = problem.terms
        self._penalty = problem.penalty
        self._prox_centre = start.point.multipliers
        self._prox = _initial_prox(problem.terms, start)
        self._is_guess = not self._prox_centre.any()
        self._idle_steps = 0
        self._inner_steps = 0

    @property
    def has_stalled(self) -> bool:
        """Whether steps no longer change the objective in float64."""
        return self._idle_steps >= _MAX_IDLE_STEPS

    @property
    def min_curvature(self) -> float:
        """Damping for a piecewise-linear loss, where no L2 penalty may be there to limit a step."""
        return _MIN_RELATIVE_CURVATURE / self._prox if self._prox else 0.0

    def differentiate(self, scores: Floats) -> tuple[Floats, Floats]:
        """Return the negative gradient in the scores (the multipliers) and the curvatures."""
        return smoothed_derivatives(self._terms, self._prox_centre, self._prox, scores)

    def hessian_product(self, curvatures: Floats, score_changes: Floats) -> Floats:
        """Return by how much a change in the scores lowers the multipliers, to first order."""
        return curvatures * score_changes

    def line_search(
        self,
        coef: Floats,
        coef_step: Floats,
        scores: Floats,
        score_changes: Floats,
        multipliers: Floats,
    ) -> LineSearchResult:
        """Minimise the objective along a step, by Newton's method safeguarded with bisection.

        Under an L1 penalty the full step is taken if it is good enough, since it has exact zeros.
        """
        penalty_slope, penalty_curvature = self._penalty.directional_derivatives(coef, coef_step)
        decrement = float(np.vdot(multipliers, score_changes)) - penalty_slope
        lower = 0.0
        upper = math.inf
        step_size = 1.0
        for _ in range(_MAX_LINE_SEARCH_STEPS):
            risk_slope, risk_curvature = self._differentiate_along(scores, score_changes, step_size)
            slope = risk_slope + penalty_slope + step_size * penalty_curvature
            curvature = risk_curvature + penalty_curvature
            accepts_full_step = self._penalty.l1 and step_size == 1 and slope <= 0.25 * decrement
            if accepts_full_step or abs(slope) <= _LINE_SEARCH_TOL * decrement or decrement <= 0:
                return LineSearchResult(step_size, decrement)
            if slope < 0:
                lower = step_size
            else:
                upper = step_size
            step_size = step_size - slope / curvature if curvature > 0 else math.inf
            if not lower < step_size < upper:  # bisect, or double while there is no upper bound
                step_size = min(0.5 * (lower + upper), 2 * lower or math.inf)
        return LineSearchResult(lower, decrement)

    def update_smoothing(
        self, multipliers: Floats, decrement: float, squared_gradient: float = 0.0
    ) -> bool:
        """Record a step, move β₀ if the smoothed problem is solved, and return whether it changed.

        By Rockafellar's criterion, it is solved once its error is below that of the smoothing.
        """
        is_idle = not decrement > 1e-20 * dasum(multipliers.ravel())
        self._idle_steps = self._idle_steps + 1 if is_idle else 0
        self._inner_steps += 1
        if not self._prox:
            return False
        change = multipliers - self._prox_centre
        smoothing_error = self._prox * np.vdot(change, change)
        if not (is_idle or max(squared_gradient, decrement) <= smoothing_error):
            is_too_abrupt = self._is_guess and self._inner_steps % _MAX_STEPS_ON_GUESS == 0
            if is_too_abrupt:  # the classes may be separable, with multipliers far below the costs
                self._prox *= _PROX_GROWTH
            return is_too_abrupt
        self._is_guess = False
        if self._inner_steps <= _MAX_INNER_STEPS_TO_DECAY:
            self._prox *= _PROX_DECAY
        self._prox_centre = multipliers
        self._inner_steps = 0
        return True

    def _differentiate_along(
        self, scores: Floats, score_changes: Floats, step_size: float
    ) -> tuple[float, float]:
        """Return the risk's first and second derivative in the step size."""
        return _directional_derivatives(
            self._terms, self._prox_centre, self._prox, scores, score_changes, step_size
        )


def _initial_prox(terms: LossTerms, start: Iterate) -> float:
    """Return the first proximal parameter, or 0 if the loss needs no smoothing.

    It lets a typical multiplier rise from zero over one unit of score, or over one typical error.
    Multipliers are about as large as the costs, unless the classes are nearly separable: their sum
    is at most twice the objective. Then even the squared hinge has too abrupt a curvature.
    """
    loss, _, costs, _ = terms
    if losses.is_smooth(loss) and not losses.has_margin(loss):
        return 0.0
    mean_cost = float(costs.sum()) / int(np.count_nonzero(costs > 0))
    if not losses.has_margin(loss):
        typical_error = start.objective / float(costs.sum())
        return typical_error / mean_cost or 1.0
    n_support = int(np.count_nonzero(start.point.multipliers))
    typical_multiplier = mean_cost
    if n_support and start.objective:
        typical_multiplier = min(mean_cost, start.objective / n_support)
    if losses.is_smooth(loss) and typical_multiplier > mean_cost / _MAX_UNSMOOTHED_COST_RATIO:
        return 0.0
    return 1 / typical_multiplier or 1.0


def smoothed_derivatives(
    terms: LossTerms, prox_centre: Floats, prox: float, scores: Floats
) -> tuple[Floats, Floats]:
    """Return the smoothed risk's negative gradient and second derivative in each score."""
    multipliers = np.empty(len(scores))
    curvatures = np.empty(len(scores))
    _fill_derivatives(terms, prox_centre, prox, scores, multipliers, curvatures)
    return multipliers, curvatures


@jit
def _fill_derivatives(
    terms: LossTerms, beta0: Floats, prox: float, scores: Floats, beta: Floats, theta: Floats
) -> None:
    loss, y, costs, epsilon = terms
    if loss == losses.LOG_LOSS:  # never smoothed; each branch is vectorised for its own losses
        _fill_for_loss(losses.LOG_LOSS, y, costs, 0.0, beta0, 0.0, scores, beta, theta)
    else:
        _fill_for_loss(loss, y, costs, epsilon, beta0, prox, scores, beta, theta)


@inline
def _fill_for_loss(
    loss: int,
    y: Floats,
    costs: Floats,
    epsilon: float,
    beta0: Floats,
    prox: float,
    scores: Floats,
    beta: Floats,
    theta: Floats,
) -> None:
    for i in range(len(y)):
        beta[i], theta[i] = losses.dual_step(
            loss, y[i], costs[i], beta0[i], scores[i], prox, epsilon
        )


@jit
def _directional_derivatives(
    terms: LossTerms,
    beta0: Floats,
    prox: float,
    scores: Floats,
    score_changes: Floats,
    step_size: float,
) -> tuple[float, float]:
    loss, y, costs, epsilon = terms
    if loss == losses.LOG_LOSS:
        return _sum_along(
            losses.LOG_LOSS, y, costs, 0.0, beta0, 0.0, scores, score_changes, step_size
        )
    return _sum_along(loss, y, costs, epsilon, beta0, prox, scores, score_changes, step_size)


@inline_sum
def _sum_along(
    loss: int,
    y: Floats,
    costs: Floats,
    epsilon: float,
    beta0: Floats,
    prox: float,
    scores: Floats,
    score_changes: Floats,
    step_size: float,
) -> tuple[float, float]:
    slope = curvature = 0.0
    for i in range(len(y)):
        score = scores[i] + step_size * score_changes[i]
        beta, theta = losses.dual_step(loss, y[i], costs[i], beta0[i], score, prox, epsilon)
        slope -= beta * score_changes[i]
        curvature += theta * score_changes[i] ** 2
    return slope, curvature

"""Mehrotra's predictor-corrector method on the dual of `Problem` (Ferris and Munson, 2002).

Let α = ±(β − anchor) be a multiplier's distance from one end of its box, and cap the box's length.
The optimum is where

    ±(score − y + ridge·β) = surplus − slack        w = Σ βᵢxᵢ        Σ βᵢ = 0
    α·surplus = 0                                   (cap − α)·slack = 0

and α, surplus, cap − α and slack are non-negative. Each step is Newton's on these equations, with
the two products held to a small positive value that falls to zero. It takes a few dozen steps
however badly the columns are scaled, but each factorises a matrix of width × width.

It ends when the products have vanished, as nothing is then left to gain in float64.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from widemargin.core.types import Floats
from widemargin.linear.hessian import Factorised
from widemargin.linear.problem import Iterate, PrimalDual, Problem, boxes
from widemargin.numerics.matvec import WeightedRows, score
from widemargin.numerics.threads import ThreadPool

_TO_BOUNDARY = 0.995
_MAX_STEPS = 500


class _Step(NamedTuple):
    weights: Floats
    intercept: float
    distances: Floats
    prices: Floats


def solve(problem: Problem, pool: ThreadPool) -> Iterator[Iterate]:
    """Yield an iterate after each step. The method cannot use a warm start."""
    method = _Method(problem, pool)
    for _ in range(_MAX_STEPS):
        iterate = method.advance()
        yield iterate
        if not method.total_product() > 1e-15 * iterate.lower_bound:
            return


class _Method:
    """The variables, over the rows that count.

    Each bound on α has a distance (α, then cap − α if there is a cap) and a price (surplus, then
    slack), held as one line of two arrays so that both bounds share each formula.
    """

    def __init__(self, problem: Problem, pool: ThreadPool) -> None:
        self._problem, self._pool = problem, pool
        _, targets, costs = problem.terms
        self._counted = np.flatnonzero(costs > 0)
        self._y = targets[self._counted]
        self._ridges, low, high = boxes(problem.terms)[:, self._counted]
        self._anchors, self._sides = (
            np.where(np.isfinite(low), low, high),
            np.where(np.isfinite(low), 1.0, -1.0),
        )
        capped = bool(np.isfinite(high - low).all())
        self._signs = np.array([1.0, -1.0] if capped else [1.0])
        """How each distance changes with α."""
        middle = 0.5 * (
            high - low if capped else np.where(np.isfinite(costs), costs, 1.0)[self._counted]
        )
        self._distances = np.tile(middle, (len(self._signs), 1))
        self._weights, self._intercept = (
            np.zeros(problem.rows.n_features),
            problem.origin().intercept,
        )
        self._scores = np.full(len(self._counted), self._intercept)
        self._prices = np.full_like(self._distances, np.abs(self._y - self._scores).mean() or 1.0)

    def _multipliers(self) -> Floats:
        return np.asarray(self._anchors + self._sides * self._distances[0])

    def total_product(self) -> float:
        return float(np.vdot(self._distances, self._prices))

    def advance(self) -> Iterate:
        """Predict with the products sent to zero, then aim as low as the prediction got."""
        distances, prices = self._distances, self._prices
        curvatures = 1 / (self._ridges + (prices / distances).sum(axis=0))
        rows = WeightedRows(self._problem.rows, self._spread(curvatures), self._pool)
        system = Factorised(rows, self._problem.fit_intercept)

        guess = self._find_step(system, curvatures, 0.0)
        length = min(1.0, self._room(guess))
        reached = np.vdot(distances + length * guess.distances, prices + length * guess.prices)
        now = self.total_product()
        aim = (reached / now) ** 3 * now / distances.size
        step = self._find_step(system, curvatures, aim - guess.distances * guess.prices)

        length = min(1.0, _TO_BOUNDARY * self._room(step))
        distances += length * step.distances
        prices += length * step.prices
        self._weights += length * step.weights
        self._intercept += length * step.intercept
        point = PrimalDual(self._weights, self._intercept, self._spread(self._multipliers()))
        iterate, scores, _ = self._problem.assess(point, self._pool)
        self._scores = scores[self._counted]
        return iterate

    def _find_step(self, system: Factorised, curvatures: Floats, aim: Floats | float) -> _Step:
        """Return the Newton step towards distance·price = aim."""
        rows, sides, now = self._problem.rows, self._sides, self._multipliers()
        aimed_prices = aim / self._distances
        pull = sides * (self._y - self._scores - self._ridges * now) + self._signs @ aimed_prices
        beta = self._spread(now + sides * curvatures * pull)
        image = WeightedRows(rows, beta, self._pool).sum()
        weights, intercept = system.solve(image - self._weights, float(beta.sum()))
        changes = score(rows, weights, intercept, self._pool)[self._counted]
        distances = np.outer(self._signs, curvatures * (pull - sides * changes))
        prices = aimed_prices - self._prices * (1 + distances / self._distances)
        return _Step(weights, intercept, distances, prices)

    def _room(self, step: _Step) -> float:
        """Return the length of step at which a distance or a price would reach zero."""
        steepest = min((step.distances / self._distances).min(), (step.prices / self._prices).min())
        return -1 / float(steepest) if steepest < 0 else np.inf

    def _spread(self, values: Floats) -> Floats:
        everywhere = np.zeros(self._problem.rows.n_samples)
        everywhere[self._counted] = values
        return everywhere

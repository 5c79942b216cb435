"""One SVM over Nyström features, solved on a working set so that most rows need no features.

The working set is the rows whose decision values are nearest to a corner of their loss, for how far
they have been moving. Each other row is on a linear piece of its loss. Those with no loss are left
out, and the rest are replaced by two rows: the mean features and the total weight of those above,
and of those below, their targets.

By Jensen's inequality this smaller SVM is a lower bound on the whole, and near the current point it
is the whole. So its dual solution is feasible, and its primal solution gives a direction of descent
(Johnson and Guestrin, 2016).
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from widemargin.core.types import Floats, Integers
from widemargin.kernels.functions import Reals
from widemargin.linear.problem import PrimalDual
from widemargin.numerics.threads import ThreadPool
from widemargin.svm.dual import Dual, total_loss
from widemargin.svm.linear_dual import solve_linear_dual

_MIN_STEP = 1e-3


@dataclass(frozen=True)
class WorkingSet:
    """The rows that keep their own features, and the β at which each other row is held."""

    rows: Integers
    fixed_coef: Floats
    """Zero for the working set's own rows."""

    @classmethod
    def alone(cls, rows: Integers, n_samples: int) -> Self:
        return cls(rows, np.zeros(n_samples))

    @property
    def has_fixed_rows(self) -> bool:
        return bool(self.fixed_coef.any())

    def mean_weights(self) -> tuple[Floats, Floats]:
        """Return the two means' weights on the rows, of shape (2, n_samples), and their totals."""
        weights = np.maximum([self.fixed_coef, -self.fixed_coef], 0.0)
        totals = weights.sum(axis=1)
        weights /= np.where(totals > 0, totals, 1.0)[:, None]
        return weights, totals


class Subproblem:
    """The best primal point and the best dual point so far."""

    def __init__(self, dual: Dual) -> None:
        self.dual = dual
        self.coef = np.zeros(0)
        self.intercept = 0.0
        self.decisions = np.zeros(len(dual.y))
        self.dual_coef = np.zeros(len(dual.y))
        self.objective = total_loss(dual, self.decisions)
        self.lower_bound = 0.0
        """Of the problem over these features, which is no bound on the exact one."""
        self.n_iter = 0
        self.is_cold = True
        self._movement = np.zeros(len(dual.y), np.float32)
        """How far each decision value went in recent steps, before the line search."""

    @property
    def gap(self) -> float:
        return max(self.objective - self.lower_bound, 0.0)

    def widen(self, n_features: int) -> None:
        """Add features, whose coefficients start at zero."""
        self.coef = np.pad(self.coef, (0, n_features - len(self.coef)))
        self.lower_bound = 0.0

    def move_to(self, coef: Floats, intercept: float, decisions: Floats) -> None:
        """Start from a primal point that came from elsewhere."""
        self.coef = coef
        self.intercept = intercept
        self.decisions = decisions
        self.objective = self._objective_at(coef, decisions)
        self.dual_coef = self._subgradient()
        self.is_cold = False

    def working_set(self, size: int, random: np.random.Generator) -> WorkingSet:
        """Return the next working set. The first is a random sample, with no fixed rows."""
        n_samples = len(self.decisions)
        if size >= n_samples:
            return WorkingSet.alone(np.arange(n_samples), n_samples)
        if self.is_cold:
            return WorkingSet.alone(self._sample(size, random), n_samples)
        distances = np.abs(np.abs(self.dual.y - self.decisions) - self.dual.epsilon)
        distances /= self._movement + self._movement.mean() if self._movement.any() else 1.0
        rows = np.sort(np.argpartition(distances, size)[:size])
        fixed_coef = self._subgradient()
        fixed_coef[rows] = 0
        return WorkingSet(rows, fixed_coef)

    def solve(
        self, chosen: WorkingSet, features: Reals, tol: float, deadline: float, pool: ThreadPool
    ) -> PrimalDual:
        """Solve the smaller SVM, and return its solution. The two means end ``features``."""
        y, lower, upper, epsilon, *_ = self.dual
        weights, totals = chosen.mean_weights()
        signs = np.array([1.0, -1.0])
        is_regression = self.dual.is_regression()
        reduced = Dual(
            np.append(y[chosen.rows], weights @ y if is_regression else signs),
            np.append(lower[chosen.rows], -totals * [is_regression, 1]),
            np.append(upper[chosen.rows], totals * [1, is_regression]),
            epsilon,
        )
        multipliers = np.append(self.dual_coef[chosen.rows], signs * totals)
        start = PrimalDual(self.coef, self.intercept, multipliers)
        best = solve_linear_dual(features, reduced, start, tol, deadline, pool)
        if best.lower_bound >= self.lower_bound:
            self.lower_bound = best.lower_bound
            self.dual_coef = best.point.multipliers[-2:] @ weights
            self.dual_coef[chosen.rows] = best.point.multipliers[:-2]
        self.n_iter += 1
        return best.point

    def step_towards(self, point: PrimalDual, decisions: Floats) -> None:
        """Move to the best of the points a whole step, a half, a quarter... of the way there."""
        coef_change = point.coef - self.coef
        change = decisions - self.decisions
        if not self.is_cold:
            self._movement = np.maximum(self._movement / 2, np.abs(change), dtype=np.float32)
        best_step = 0.0
        step = 1.0
        previous = math.inf
        while step > _MIN_STEP:
            coef = self.coef + step * coef_change
            value = self._objective_at(coef, self.decisions + step * change)
            if value >= previous:
                break
            if value < self.objective:
                best_step = step
                self.objective = value
            previous = value
            step /= 2
        self.coef = self.coef + best_step * coef_change
        self.intercept += best_step * (point.intercept - self.intercept)
        self.decisions += best_step * change
        if self.is_cold and len(point.multipliers) - 2 < len(decisions):
            self.dual_coef = self._subgradient()  # a better start than that of a sample
            self.lower_bound = 0.0
        self.is_cold = False

    def _objective_at(self, coef: Floats, decisions: Floats) -> float:
        return 0.5 * float(coef @ coef) + total_loss(self.dual, decisions)

    def _subgradient(self) -> Floats:
        """Return the β that the current decision values call for."""
        y, lower, upper, epsilon, *_ = self.dual
        residuals = y - self.decisions
        return np.where(residuals > epsilon, upper, np.where(residuals < -epsilon, lower, 0.0))

    def _sample(self, size: int, random: np.random.Generator) -> Integers:
        """Return random rows, with the lowest and the highest target among them."""
        drawn = random.choice(len(self.decisions), size - 2, replace=False)
        return np.union1d(drawn, [self.dual.y.argmin(), self.dual.y.argmax()])

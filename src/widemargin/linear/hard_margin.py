"""The hard-margin SVM, C = ∞: minimise ½‖w‖² subject to yᵢ(w·xᵢ + b) ≥ 1.

Solvers treat it as the hinge loss with no upper bound on the multipliers. Only the two objectives
are computed differently. A separating hyperplane is scaled until its smallest margin is exactly 1.
The multipliers α are scaled to their best multiple, which gives the bound (Σα)² / (2‖Σ αᵢyᵢxᵢ‖²).

If the classes are not separable, the multipliers diverge while Σ αᵢyᵢxᵢ stays bounded. They then
weight the rows of each class so that the two means coincide, which proves that the classes' convex
hulls intersect.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from widemargin.core.exceptions import NotSeparableError
from widemargin.core.types import Floats
from widemargin.linear.problem import Iterate, PrimalDual, Problem, sum_terms

ADVICE = "Use a finite C, which allows some rows inside the margin."


@dataclass(frozen=True)
class HardMarginProblem(Problem):
    """A problem with the hinge loss, whose costs are each ∞ or 0."""

    def __post_init__(self) -> None:
        if not self.fit_intercept and not self.rows.squared_norms[self.terms.costs > 0].all():
            raise NotSeparableError(
                f"A row of zeros lies on every hyperplane through the origin. {ADVICE}"
            )

    def _risk(self, scores: Floats) -> float:
        margins = (self.terms.targets * scores)[self.terms.costs > 0]
        return 0.0 if margins.min() >= 1 else math.inf

    def _best_scaling(self, point: PrimalDual, scores: Floats, Xt_dual: Floats) -> Iterate:
        _, alpha_sum, min_margin = sum_terms(self.terms, scores, point.multipliers)
        lower_bound = 0.0
        if alpha_sum > 0:
            if (np.abs(Xt_dual) <= alpha_sum * self.column_spread.resolution).all():
                message = f"No hyperplane separates the classes, so C=inf fails. {ADVICE}"
                raise NotSeparableError(message, multipliers=point.multipliers)
            lower_bound = 0.5 * float(1 / np.linalg.norm(Xt_dual / alpha_sum)) ** 2
            point = replace(point, multipliers=point.multipliers * (2 * lower_bound / alpha_sum))
        if min_margin > 0:
            return self._scale_to_unit_margin(point, min_margin, lower_bound)
        return Iterate(point, math.inf, lower_bound)

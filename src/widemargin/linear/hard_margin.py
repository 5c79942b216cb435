"""The hard margin, C = ∞: minimise ½‖w‖² subject to yᵢ(w·xᵢ + b) ≥ 1.

Solvers treat it as the hinge with no cap on the multipliers. Only the bracket differs. A plane that
separates the classes is scaled until its nearest row scores exactly 1. Multipliers α are scaled to
the best multiple of themselves, which gives the bound (Σα)² / (2‖Σ αᵢyᵢxᵢ‖²).

Where no plane exists the multipliers grow without end while Σ αᵢyᵢxᵢ does not. They then weight the
rows of each class so that the two means coincide, which proves that the classes overlap.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from widemargin.core.exceptions import NotSeparableError
from widemargin.core.types import Floats
from widemargin.linear.problem import Iterate, PrimalDual, Problem, sum_terms
from widemargin.numerics.matvec import WeightedRows
from widemargin.numerics.threads import ThreadPool

_TOUCHING = 1e-8  # two means coincide when this close, in units of each column's spread
_ROUNDING = 1e-13  # or this close in units of its size, which is all that float64 can tell

ADVICE = "Use a finite C, which allows some rows inside the margin."


@dataclass(frozen=True)
class HardMarginProblem(Problem):
    """A problem with the hinge loss, whose costs are each ∞ or 0."""

    def __post_init__(self) -> None:
        if not self.fit_intercept and not self.rows.squared_norms[self.terms.costs > 0].all():
            raise NotSeparableError(f"A row of zeros lies on every plane through 0. {ADVICE}")

    def _bracket(self, point: PrimalDual, scores: Floats, image: Floats) -> Iterate:
        _, mass, margin = sum_terms(self.terms, scores, point.multipliers)
        if mass > 0 and (np.abs(image) <= mass * self._resolution).all():
            message = f"No plane separates the classes, so C=inf fails. {ADVICE}"
            raise NotSeparableError(message, multipliers=point.multipliers)
        bound = 0.0
        if mass > 0:
            bound = 0.5 * float(1 / np.linalg.norm(image / mass)) ** 2
            point = replace(point, multipliers=point.multipliers * (2 * bound / mass))
        return (
            self._stretch(point, margin, bound) if margin > 0 else Iterate(point, math.inf, bound)
        )

    @cached_property
    def _resolution(self) -> Floats:
        counted = self.terms.costs > 0
        rows = WeightedRows(self.rows, counted / counted.sum(), ThreadPool())
        squares = rows.sum_of_squares()
        variance = np.maximum(squares - rows.sum() ** 2, 0) if self.fit_intercept else squares
        resolution: Floats = _TOUCHING * np.sqrt(variance) + _ROUNDING * np.sqrt(squares)
        return resolution

"""The convex problem of an additive model, and its duality gap.

    minimise  Σ cᵢ·loss(yᵢ, xᵢ·w) + ½·wᵀΛw,  with some coefficients at least 0.

For multipliers β of the rows and μ ≥ 0 of the bounds, the dual objective is
−Σ cᵢ·loss*(−βᵢ/cᵢ) − ½·(Xᵀβ + μ)ᵀΛ⁻¹(Xᵀβ + μ). Take for β the negative gradient of the loss at w,
and for μ the positive part of the objective's gradient g, where w is at its bound. By the
Fenchel-Young equality the gap is then ½·(g − μ)ᵀΛ⁻¹(g − μ), whatever solver gave w.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise, starmap

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve

from widemargin.additive.histograms import evaluate_loss
from widemargin.additive.terms import Term
from widemargin.core.types import Floats


@dataclass(frozen=True, eq=False)
class Point:
    """Some coefficients, and the objective and its derivatives there."""

    coef: Floats
    scores: Floats
    objective: float
    gradient: Floats
    betas: Floats
    """The negative derivative of the objective by each row's score."""
    curvatures: Floats
    """The second derivative."""


@dataclass(frozen=True, eq=False)
class Problem:
    """Terms, and the rows that they are fitted to. A row with no cost is only scored."""

    terms: tuple[Term, ...]
    loss: int
    y: Floats
    costs: Floats

    @cached_property
    def slices(self) -> list[slice]:
        """The coefficients of each term."""
        sizes = (term.cells.size for term in self.terms)
        return list(starmap(slice, pairwise(accumulate(sizes, initial=0))))

    @property
    def n_coef(self) -> int:
        return int(self.slices[-1].stop)

    @cached_property
    def is_bounded(self) -> NDArray[np.bool_]:
        return np.concatenate([np.full(term.cells.size, term.is_bounded) for term in self.terms])

    def parts(self) -> Iterator[tuple[Term, slice]]:
        return zip(self.terms, self.slices, strict=True)

    def at(self, coef: Floats) -> Point:
        """Return the objective and its derivatives at some coefficients."""
        scores = np.zeros(len(self.y))
        for term, own in self.parts():
            term.cells.add_scores(term.values(coef[own]), scores)
        values, betas, curvatures = np.empty((3, len(scores)))
        evaluate_loss(self.loss, self.y, self.costs, scores, (values, betas, curvatures))
        penalty_gradient = np.concatenate(
            [term.precision @ coef[own] / term.variance for term, own in self.parts()]
        )
        sums = np.concatenate([term.to_basis(term.cells.sums(betas)) for term in self.terms])
        objective = float(values.sum() + coef @ penalty_gradient / 2)
        return Point(coef, scores, objective, penalty_gradient - sums, betas, curvatures)

    def gram(self, curvatures: Floats) -> Floats:
        """Return the Hessian of the loss. Only its upper triangle is complete."""
        gram = np.zeros((self.n_coef, self.n_coef))
        parts = list(self.parts())
        for last, (other, columns) in enumerate(parts):
            sums = other.cells.sums(curvatures)
            for term, rows in parts[: last + 1]:
                block = term.cells.products(other.cells, curvatures, sums)
                gram[rows, columns] = term.to_basis(other.to_basis(block.T).T)
        return gram

    def add_penalty(self, gram: Floats) -> Floats:
        """Turn the Hessian of the loss into that of the objective, in place."""
        for term, own in self.parts():
            gram[own, own] += term.precision / term.variance
        return gram

    def duality_gap(self, point: Point) -> float:
        """Return a bound on how far a point's objective is above the optimum."""
        is_held = self.is_bounded & (point.coef == 0) & (point.gradient > 0)
        residual = np.where(is_held, 0.0, point.gradient)
        return sum(
            term.variance * float(residual[own] @ cho_solve(factor, residual[own])) / 2
            for (term, own), factor in zip(self.parts(), self._penalty_factors, strict=True)
        )

    @cached_property
    def _penalty_factors(self) -> list[tuple[Floats, bool]]:
        return [cho_factor(term.precision) for term in self.terms]

"""The duality gap of a low-rank solution to the exact problem, computed in float64."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from widemargin.core.certificates import relative_gap
from widemargin.core.types import Floats
from widemargin.svm.dual import total_loss
from widemargin.svm.low_rank.bound import ExactLowerBound
from widemargin.svm.low_rank.nystrom import Nystrom
from widemargin.svm.low_rank.products import LandmarkProducts
from widemargin.svm.low_rank.solver import LowRankSolver


@dataclass(frozen=True)
class Proof:
    """An upper and a lower bound on the exact problem's optimum."""

    alpha: Floats
    """The coefficients on the landmarks, with a row for each subproblem."""
    objective: float
    """The primal objective at those coefficients."""
    bound: ExactLowerBound

    @classmethod
    def of(
        cls,
        solver: LowRankSolver,
        nystrom: Nystrom,
        products: LandmarkProducts,
        random: np.random.Generator,
    ) -> Self:
        """Return the bounds at the solver's current point. ``products`` must be in float64."""
        subproblems = solver.subproblems
        duals = [
            (subproblem.dual, rows, subproblem.dual_coef)
            for subproblem, rows in zip(subproblems, solver.rows, strict=True)
        ]
        bound = ExactLowerBound(nystrom, duals, random)
        alpha = solver.landmark_coef(nystrom.inverse_factor)
        decisions = products.decisions(np.arange(len(alpha)), nystrom.features.landmarks, alpha)
        objective = 0.5 * float(np.vdot(alpha @ bound.landmark_gram, alpha))
        for subproblem, values in zip(subproblems, decisions, strict=True):
            objective += total_loss(subproblem.dual, values + subproblem.intercept)
        return cls(alpha, objective, bound)

    @property
    def gap(self) -> float:
        return relative_gap(self.objective, self.bound.value)

    @property
    def expected_gap(self) -> float:
        """An estimate of the gap once the bound has been tightened as far as it can be."""
        return relative_gap(self.objective, self.bound.expected)

"""The risk of one block of rows, as a function of its table of scores."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from widemargin.core.types import Floats
from widemargin.linear import multinomial as joint
from widemargin.linear.problem import LossTerms, sum_terms
from widemargin.linear.solvers.smoothed_risk import differentiate
from widemargin.numerics import losses


class Aim(NamedTuple):
    """What a pass needs to know of the problem."""

    loss: int
    planes: int
    multinomial: bool
    C: float
    held_out: tuple[float, float] = (0.0, 0.0)
    """The rows whose lots lie here are left out."""
    band: float = 0.0
    """The scale of scores on which the hinge's corner is rounded, or 0 for a smooth loss."""
    narrowing: float = 1.0
    """If the band is about to narrow by this factor, the derivatives foresee it to first order."""


@dataclass(frozen=True)
class Apart:
    """Each plane has a loss of its own: for a quantity, or for a class against the rest."""

    aim: Aim
    targets: Floats
    costs: Floats

    @cached_property
    def terms(self) -> LossTerms:
        """One for each cell of the table."""
        count, targets = self.aim.planes, self.targets
        if self.aim.loss in losses.CLASSIFICATION_LOSSES.values():
            targets = 2.0 * (targets[:, None] == np.arange(count) + (count == 1)) - 1
        return LossTerms(self.aim.loss, np.array(targets).ravel(), self.costs.repeat(count))

    def differentiate(self, scores: Floats) -> tuple[Floats, Floats]:
        """Return the multipliers, which are the downward slopes, and the curvatures.

        The hinge is rounded into band·log(1 + exp((1 − margin)/band)). That needs no memory of
        earlier multipliers, and as its curvature has no jumps, Newton's method takes few steps.
        """
        terms, band, cells = self.terms, self.aim.band, scores.ravel()
        if band:
            terms, cells = terms._replace(loss=losses.LOG_LOSS), (cells - terms.targets) / band
        multipliers, curvatures = differentiate(terms, np.zeros(len(cells)), 0.0, cells)
        if band:
            multipliers -= (1 / self.aim.narrowing - 1) * curvatures * cells
            curvatures /= band * self.aim.narrowing
        return multipliers.reshape(scores.shape), curvatures.reshape(scores.shape)

    def measure(self, scores: Floats, multipliers: Floats) -> tuple[float, float]:
        """Return the true risk, and the sum of the multipliers' dual values."""
        return sum_terms(self.terms, scores.ravel(), multipliers.ravel())[:2]

    def flows(self, multipliers: Floats) -> Floats:
        """Return the sums that must balance if the intercepts are free."""
        return np.array([multipliers.clip(min=0).sum(axis=0), -multipliers.clip(max=0).sum(axis=0)])

    def balance(self, multipliers: Floats, factors: Floats) -> Floats:
        return np.asarray(multipliers * np.where(multipliers > 0, *factors))

    @staticmethod
    def balancing_factors(flows: Floats) -> Floats:
        return np.asarray(np.where(flows > 0, flows.min(axis=0) / flows.clip(min=1e-300), 1.0))

    @staticmethod
    def bend(curvatures: Floats, changes: Floats) -> Floats:
        return curvatures * changes

    @staticmethod
    def diagonal(curvatures: Floats) -> Floats:
        return curvatures


@dataclass(frozen=True)
class Multinomial:
    """The same, for the log loss of all the classes together."""

    aim: Aim
    targets: Floats
    costs: Floats

    @cached_property
    def terms(self) -> LossTerms:
        return LossTerms(self.aim.loss, self.targets, self.costs)

    def differentiate(self, scores: Floats) -> tuple[Floats, Floats]:
        return joint.differentiate_log_loss(self.terms, scores)

    def measure(self, scores: Floats, multipliers: Floats) -> tuple[float, float]:
        return joint.sum_risks(self.terms, scores), joint.sum_dual_values(self.terms, multipliers)

    def flows(self, multipliers: Floats) -> Floats:
        return joint.sum_by_class(self.terms, -multipliers)

    def balance(self, multipliers: Floats, factors: Floats) -> Floats:
        return multipliers * factors[self.targets.astype(np.int64), None]

    balancing_factors = staticmethod(joint.balancing_factors)
    bend = staticmethod(joint.bend)
    diagonal = staticmethod(joint.diagonal)


Risk: TypeAlias = Apart | Multinomial


def risk_of(aim: Aim) -> type[Risk]:
    return Multinomial if aim.multinomial else Apart

"""The risk of one block of rows, as a function of its scores, of shape (n_samples, n_outputs)."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from widemargin.core.types import Floats
from widemargin.linear import multinomial
from widemargin.linear.problem import LossTerms, sum_terms
from widemargin.linear.solvers.smoothed_risk import smoothed_derivatives
from widemargin.numerics import losses


class LossSettings(NamedTuple):
    """All that a pass over the blocks needs to know about the loss."""

    loss: int
    n_outputs: int
    multinomial: bool
    C: float
    held_out: tuple[float, float] = (0.0, 0.0)
    """Rows whose fold hash falls in this half-open range are held out."""
    smoothing: float = 0.0
    """The width, in scores, over which the hinge's kink is smoothed. It is 0 for a smooth loss."""


@dataclass(frozen=True)
class IndependentRisk:
    """A separate loss on each output: for regression, two classes, or one-vs-rest."""

    settings: LossSettings
    targets: Floats
    costs: Floats

    @cached_property
    def terms(self) -> LossTerms:
        """A term for each row and output, in the order of the flattened scores."""
        loss = self.settings.loss
        n_outputs = self.settings.n_outputs
        if loss in losses.CLASSIFICATION_LOSSES.values():
            positive_classes = np.arange(n_outputs) if n_outputs > 1 else np.array([1])
            targets = 2.0 * (self.targets[:, None] == positive_classes) - 1
        else:
            targets = self.targets.copy()  # a read-only array would compile the loops again
        return LossTerms(loss, targets.ravel(), self.costs.repeat(n_outputs))

    def differentiate(self, scores: Floats) -> tuple[Floats, Floats]:
        """Return the negative gradient in the scores (the multipliers) and the curvatures.

        The hinge is smoothed into the softplus h·log(1 + exp((1 − margin)/h)). That needs no state
        for each row, and as its curvature is continuous, Newton's method takes few steps.
        """
        terms, arguments, width = self._smooth_form(scores)
        multipliers, curvatures = smoothed_derivatives(terms, np.zeros(scores.size), 0.0, arguments)
        return multipliers.reshape(scores.shape), curvatures.reshape(scores.shape) / width

    def sum_terms(self, scores: Floats, multipliers: Floats) -> tuple[float, float, float]:
        """Return the risk, the smoothed risk, and the sum of the multipliers' dual values."""
        risk, dual_sum, _ = sum_terms(self.terms, scores.ravel(), multipliers.ravel())
        if not self.settings.smoothing:
            return risk, risk, dual_sum
        terms, arguments, width = self._smooth_form(scores)
        return risk, width * sum_terms(terms, arguments, np.zeros(scores.size))[0], dual_sum

    def multiplier_totals(self, multipliers: Floats) -> Floats:
        """Return each output's total |β| of either sign. An intercept needs the two to be equal."""
        return np.array([multipliers.clip(min=0).sum(axis=0), -multipliers.clip(max=0).sum(axis=0)])

    @staticmethod
    def balancing_factors(totals: Floats) -> Floats:
        """Return the factors that scale each of `multiplier_totals` down to the smaller one."""
        return np.asarray(np.where(totals > 0, totals.min(axis=0) / totals.clip(min=1e-300), 1.0))

    def balance(self, multipliers: Floats, factors: Floats) -> Floats:
        """Return the multipliers scaled by `balancing_factors`."""
        for_positive, for_negative = factors
        return np.asarray(multipliers * np.where(multipliers > 0, for_positive, for_negative))

    @staticmethod
    def hessian_diagonal(curvatures: Floats) -> Floats:
        """Return the diagonal of each row's Hessian in its scores."""
        return curvatures

    def _smooth_form(self, scores: Floats) -> tuple[LossTerms, Floats, float]:
        """Return smooth terms, their arguments, and the width by which their risk is scaled."""
        if not (width := self.settings.smoothing):
            return self.terms, scores.ravel(), 1.0
        softplus = self.terms._replace(loss=losses.LOG_LOSS)
        return softplus, (scores.ravel() - self.terms.targets) / width, width


@dataclass(frozen=True)
class MultinomialRisk:
    """The multinomial log loss, with the methods of `IndependentRisk`."""

    settings: LossSettings
    targets: Floats
    costs: Floats

    @cached_property
    def terms(self) -> LossTerms:
        return LossTerms(self.settings.loss, self.targets, self.costs)

    def differentiate(self, scores: Floats) -> tuple[Floats, Floats]:
        return multinomial.differentiate_log_loss(self.terms, scores)

    def sum_terms(self, scores: Floats, multipliers: Floats) -> tuple[float, float, float]:
        risk = multinomial.sum_losses(self.terms, scores)
        return risk, risk, multinomial.sum_dual_values(self.terms, multipliers)

    def multiplier_totals(self, multipliers: Floats) -> Floats:
        return multinomial.sum_by_class(self.terms, -multipliers)

    def balance(self, multipliers: Floats, factors: Floats) -> Floats:
        return multipliers * factors[self.targets.astype(np.int64), None]

    balancing_factors = staticmethod(multinomial.balancing_factors)
    hessian_diagonal = staticmethod(multinomial.hessian_diagonal)


BlockRisk: TypeAlias = IndependentRisk | MultinomialRisk


def risk_type(settings: LossSettings) -> type[BlockRisk]:
    return MultinomialRisk if settings.multinomial else IndependentRisk

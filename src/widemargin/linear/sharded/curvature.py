"""Approximations to the Hessian of the risk plus ½‖w‖², from the moments that one pass sums.

Each output's weighted mean row μ is kept apart, as in `linear.hessian`: H is a centred part plus
Σθ·(μ, 1)(μ, 1)ᵀ. With few features the centred part is a Gram matrix, which is unaffected by the
features' scales. With many it is diagonal. Neither has blocks between the outputs.
"""

from abc import ABC, abstractmethod
from copy import copy
from typing import Self

import numpy as np
from scipy.linalg import cho_solve

from widemargin.core.types import Floats
from widemargin.linear.hessian import factorise_hessian
from widemargin.linear.sharded.reductions import RiskSums

MAX_GRAM_FEATURES = 2048
MAX_GRAM_ENTRIES = 2**23
"""Over all the outputs."""


class Curvature(ABC):
    """A Hessian for vectors of shape (n_features + 1, n_outputs), with intercepts last."""

    def __init__(self, sums: RiskSums, fit_intercept: bool) -> None:
        self._fit_intercept = fit_intercept
        totals = sums.weighted_sums[-1]
        # With no curvature at all, a step in b of any length will do, as a line search follows.
        self.total_weights = np.where(totals > 0, totals, 1.0)
        self._means = sums.weighted_sums[:-1] / self.total_weights
        self.centres = self._means * fit_intercept
        """What eliminating the intercepts subtracts from the rows."""

    def carried_over(self, totals: Floats) -> Self:
        """Return what stands for the curvature at a later point, where only Σθ was summed."""
        return self

    def centre(self, gradient: Floats) -> Floats:
        """Return the gradient in the coefficients, with the intercepts eliminated."""
        return np.asarray(gradient[:-1] - self.centres * gradient[-1])

    def solve(self, rhs: Floats, free: Floats | None) -> Floats:
        """Return H⁻¹·rhs, holding still the coefficients where ``free``, if it is given, is 0."""
        coef_step = self._solve_centred(self.centre(rhs), None if free is None else free[:-1])
        intercept_step = rhs[-1] / self.total_weights - _column_dots(self.centres, coef_step)
        return np.vstack([coef_step, intercept_step * self._fit_intercept])

    @abstractmethod
    def _solve_centred(self, rhs: Floats, free: Floats | None) -> Floats:
        """Solve for the coefficients alone."""


class GramCurvature(Curvature):
    """Each output's own Hessian: exactly, or that of an earlier point times a factor."""

    def __init__(self, sums: RiskSums, fit_intercept: bool, summed_about: Floats) -> None:
        super().__init__(sums, fit_intercept)
        self._grams = sums.second_moments  # completed in place, as they may be large
        self._factors = np.ones(len(self._grams))
        self.is_exact = True
        shifts = self.centres - summed_about
        for gram, weight, shift in zip(self._grams, sums.weighted_sums[-1], shifts.T, strict=True):
            gram[:] = np.tril(gram) + np.tril(gram, -1).T - np.outer(weight * shift, shift)

    def carried_over(self, totals: Floats) -> Self:
        """Return the same Gram matrices, scaled to the new Σθ.

        If the rows are normal, that is exact but for a term of rank one (Erdogdu, 2015).
        """
        scaled = copy(self)
        scaled.total_weights = np.where(totals > 0, totals, self.total_weights)
        scaled._factors = self._factors * scaled.total_weights / self.total_weights
        scaled.is_exact = False
        return scaled

    def multiply(self, vector: Floats) -> Floats:
        """Return H·vector."""
        coef = vector[:-1]
        intercept_part = self.total_weights * (vector[-1] + _column_dots(self.centres, coef))
        coef_part = coef + self._factors * np.einsum("kij,jk->ik", self._grams, coef)
        return np.vstack([coef_part + self.centres * intercept_part, intercept_part])

    def _solve_centred(self, rhs: Floats, free: Floats | None) -> Floats:
        step = np.zeros(rhs.shape)
        for k, gram in enumerate(self._grams):
            moving = np.arange(len(rhs)) if free is None else np.flatnonzero(free[:, k])
            if len(moving):
                factor = factorise_hessian(gram, moving, 1 / self._factors[k])
                step[moving, k] = cho_solve(factor, rhs[moving, k], check_finite=False)
        return step / self._factors


class DiagonalCurvature(Curvature):
    """The centred part is a multiple of its own diagonal."""

    def __init__(self, sums: RiskSums, fit_intercept: bool) -> None:
        super().__init__(sums, fit_intercept)
        risk_diagonal = sums.second_moments[:-1] - self.total_weights * self._means**2
        self._inverse = 1 / (1 + np.maximum(risk_diagonal, 0))

    def rescale(self, step: Floats, gradient_change: Floats) -> None:
        """Choose the multiple that best explains a step's effect (Shanno and Phua, 1978)."""
        centred_change = gradient_change[:-1] - self._means * gradient_change[-1]
        if (curvature := np.vdot(step[:-1], centred_change)) > 0:
            self._inverse *= curvature / np.vdot(centred_change, self._inverse * centred_change)

    def _solve_centred(self, rhs: Floats, free: Floats | None) -> Floats:
        inverse = self._inverse if free is None else self._inverse * free
        step: Floats = inverse * rhs
        if not self._fit_intercept:  # Sherman and Morrison's formula puts the mean back
            scaled_means = inverse * self._means
            denominators = 1 / self.total_weights + _column_dots(self._means, scaled_means)
            step -= scaled_means * (_column_dots(self._means, step) / denominators)
        return step


def uses_gram_matrices(params: Floats) -> bool:
    """Return whether Gram matrices are small enough to be summed for a model of this shape."""
    n_features = len(params) - 1
    return n_features <= MAX_GRAM_FEATURES and params.shape[1] * n_features**2 <= MAX_GRAM_ENTRIES


def _column_dots(left: Floats, right: Floats) -> Floats:
    return np.asarray(np.einsum("jk,jk->k", left, right))

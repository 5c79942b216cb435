"""The Newton step over blocks: the minimum of a quadratic model of the risk plus the true penalty.

The problem is scaled so that l2 is 1. Each output's own `NewtonSystem` preconditions conjugate
gradients, in which every Hessian-vector product is a pass over the data. With few features the Gram
matrices are summed instead, which takes one pass and is unaffected by the features' scales. Under
the elastic net the step is orthant-wise: a coefficient that would change sign stops at zero.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from widemargin.core.types import Floats
from widemargin.linear.hessian import (
    CholeskySystem,
    DiagonalSystem,
    NewtonSystem,
    conjugate_gradients,
    solve_each,
)
from widemargin.linear.penalty import soft_threshold_array
from widemargin.linear.sharded import reductions
from widemargin.linear.sharded.risks import LossSettings
from widemargin.numerics.blocks import Blocks

MAX_GRAM_FEATURES = 2048
MAX_GRAM_ENTRIES = 2**23
"""Over all the outputs."""

_MAX_ORTHANTS = 2
_MAX_ORTHANTS_WITH_EXACT_HESSIAN = 50  # when a Hessian-vector product needs no pass
_MAX_BACKTRACKS = 20
_CG_TOL = 0.1  # loose, since a Hessian-vector product costs as much as any other pass
_SMOOTHED_HINGE_CG_TOL = 0.01


@dataclass(frozen=True)
class _OutputMoments:
    """One output's `WeightedMoments`, with zeros for the features that are held at zero."""

    total_weight: float
    sums: Floats
    squares: Floats
    centred_gram: Floats | None
    free: Floats
    """1 for a feature whose coefficient may move, else 0."""

    @property
    def n_features(self) -> int:
        return len(self.sums)

    def sum(self) -> Floats:
        return self.sums * self.free

    def sum_of_squares(self) -> Floats:
        return self.squares * self.free

    def gram(self, centre: Floats) -> Floats:
        assert self.centred_gram is not None
        return self.centred_gram * np.outer(self.free, self.free)


class QuadraticModel:
    """The second-order model of the objective about ``params``."""

    def __init__(
        self,
        blocks: Blocks,
        settings: LossSettings,
        params: Floats,
        statistics: reductions.GradientStatistics,
        fit_intercept: bool,
    ) -> None:
        self._blocks = blocks
        self._settings = settings
        self._params = params
        self._statistics = statistics
        self._fit_intercept = fit_intercept
        sums = statistics.weighted_sums
        self._total_weights = np.where(sums[-1] > 0, sums[-1], 1.0)
        self._centres = sums[:-1] / self._total_weights * fit_intercept
        self._grams = self._sum_gram_matrices()
        # The multinomial Hessian also has blocks between the classes, which these leave out.
        self._has_exact_hessian = self._grams is not None and not settings.multinomial

    def minimise(self, l1: float) -> Floats:
        """Return the step in ``params`` that minimises the model plus l1·‖w‖₁."""
        neg_gradient = self._statistics.Xt_dual - _zero_intercepts(self._params)
        neg_gradient[-1] *= self._fit_intercept
        if l1:
            return self._minimise_by_orthants(neg_gradient, l1)
        return self._solve(neg_gradient, np.ones_like(neg_gradient), zero_sum_rows=slice(None))

    def hessian_vector_product(self, vector: Floats) -> Floats:
        """Return the Hessian-vector product of the risk plus the L2 penalty."""
        if self._grams is not None and self._has_exact_hessian:
            mean_changes = vector[-1] + (self._centres * vector[:-1]).sum(axis=0)
            intercept_part = self._total_weights * mean_changes
            centred_part = np.einsum("kij,jk->ik", self._grams, vector[:-1])
            product = np.vstack([centred_part + self._centres * intercept_part, intercept_part])
        else:
            job = partial(reductions.hessian_vector_product, self._settings, self._params, vector)
            (product,) = self._blocks.total(job)
        product[-1] *= self._fit_intercept
        return np.asarray(product + _zero_intercepts(vector))

    def _sum_gram_matrices(self) -> Floats | None:
        """Return each output's centred Gram matrix, or None if they would be too large."""
        n_features, n_outputs = self._centres.shape
        if n_features > MAX_GRAM_FEATURES or n_outputs * n_features**2 > MAX_GRAM_ENTRIES:
            return None
        job = partial(reductions.gram_matrices, self._settings, self._params, self._centres)
        (grams,) = self._blocks.total(job)
        return np.tril(grams) + np.tril(grams, -1).transpose(0, 2, 1)

    def _minimise_by_orthants(self, neg_gradient: Floats, l1: float) -> Floats:
        """Repeatedly choose an orthant, take a Newton step in it, and project back on it."""
        params = self._params
        n_orthants = _MAX_ORTHANTS_WITH_EXACT_HESSIAN if self._has_exact_hessian else _MAX_ORTHANTS
        for _ in range(n_orthants):
            # A zero coefficient takes its sign from the gradient with the intercepts eliminated.
            centred = neg_gradient.copy()
            centred[:-1] -= self._centres * neg_gradient[-1]
            signs = np.sign(np.where(params != 0, params, soft_threshold_array(centred, l1)))
            signs[-1] = 0
            free = np.abs(signs)
            free[-1] = 1
            rhs = (neg_gradient - l1 * signs) * free
            direction = self._solve(rhs, free, zero_sum_rows=slice(-1, None))
            for n_halvings in range(_MAX_BACKTRACKS):
                trial = params + direction / 2**n_halvings
                overshoot = trial * (trial * signs < 0)
                trial -= overshoot
                trial[-1] += (self._centres * overshoot[:-1]).sum(axis=0)  # keep the mean score
                step = trial - params
                product = self.hessian_vector_product(step)
                if np.vdot(neg_gradient - 0.5 * product - l1 * signs, step) > 0:
                    params = trial
                    neg_gradient = neg_gradient - product
                    break
            else:
                break
        return params - self._params

    def _solve(self, rhs: Floats, free: Floats, zero_sum_rows: slice) -> Floats:
        """Solve the Newton system for the entries where ``free`` is 1.

        A multinomial model gains nothing from adding a constant to one of ``zero_sum_rows``, so the
        step sums to zero along each of them.
        """
        systems = [self._system(k, free[:-1, k]) for k in range(self._settings.n_outputs)]
        if self._has_exact_hessian:
            return solve_each(systems, rhs)

        def project(vector: Floats) -> Floats:
            if not self._settings.multinomial:
                return vector
            projected = vector.copy()
            projected[zero_sum_rows] -= vector[zero_sum_rows].mean(axis=1, keepdims=True)
            return projected

        return conjugate_gradients(
            lambda vector: self.hessian_vector_product(vector) * free,
            lambda residual: project(solve_each(systems, project(residual))),
            rhs,
            _SMOOTHED_HINGE_CG_TOL if self._settings.smoothing else _CG_TOL,
        )

    def _system(self, k: int, free: Floats) -> NewtonSystem:
        """Return the Newton system of output ``k`` alone."""
        moments = _OutputMoments(
            float(self._total_weights[k]),
            self._statistics.weighted_sums[:-1, k],
            self._statistics.weighted_squares[:-1, k],
            None if self._grams is None else self._grams[k],
            free,
        )
        system_type = DiagonalSystem if self._grams is None else CholeskySystem
        return system_type(moments, self._fit_intercept)


def _zero_intercepts(params: Floats) -> Floats:
    """Return a copy whose last row is zero: the gradient of the L2 penalty."""
    return np.vstack([params[:-1], np.zeros(params.shape[1])])

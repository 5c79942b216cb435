"""The lasso at many strengths of its penalty, from one Gram matrix.

It minimises ½·Σ sᵢ(yᵢ − w·xᵢ − b)² + α·‖w‖₁. After the Gram matrix no step reads a row, and nor
does the duality gap, which is that of `Problem` written in XᵀX, Xᵀy and yᵀy.
"""

import numpy as np

from widemargin.core.types import Floats
from widemargin.linear.model import LinearModel
from widemargin.linear.penalty import Penalty
from widemargin.linear.solvers.gram_lasso import minimise_quadratic
from widemargin.numerics.matvec import WeightedRows
from widemargin.numerics.rows import Rows
from widemargin.numerics.threads import ThreadPool

MAX_FEATURES = 2048

_DAMPING = 1e-13


class CentredData:
    """Rows and targets about their weighted means, with weights that sum to 1."""

    def __init__(
        self, rows: Rows, targets: Floats, weights: Floats, fit_intercept: bool, pool: ThreadPool
    ) -> None:
        weights = weights / weights.sum()
        self._pool = pool
        self._rows = WeightedRows(rows, weights, pool)
        self._centre = self._rows.sum() * fit_intercept
        self._mean = float(weights @ targets) * fit_intercept
        weighted = weights * (targets - self._mean)
        self._Xty = WeightedRows(rows, weighted, pool).sum() - weighted.sum() * self._centre
        self.variance = float(weighted @ (targets - self._mean))
        """The targets' variance, or with no intercept their mean square."""

    @property
    def max_alpha(self) -> float:
        """The least α at which all coefficients are zero."""
        return float(np.abs(self._Xty).max())

    def lasso_path(self, alphas: Floats, tol: float) -> LinearModel | None:
        """Return an output for each decreasing α, or None if a gap exceeds ``tol``·`variance`."""
        gram = np.tril(self._rows.gram(self._centre))
        diagonal = np.maximum(gram.diagonal(), _DAMPING**2 * self._centre**2 + 1e-100)
        gram += gram.T
        np.fill_diagonal(gram, diagonal)
        coefs = np.empty((len(alphas), len(gram)))
        coef = np.zeros(len(gram))
        neg_gradient = self._Xty.copy()
        for k, alpha in enumerate(alphas.tolist()):
            penalty = Penalty(alpha, 0.0)
            minimise_quadratic(gram, penalty, neg_gradient, coef, tol * alpha, self._pool)
            coefs[k] = coef
        if not self._gaps(gram, coefs, alphas).max() <= tol * self.variance:
            return None
        return LinearModel(coefs, self._mean - coefs @ self._centre)

    def _gaps(self, gram: Floats, coefs: Floats, alphas: Floats) -> Floats:
        """Return each duality gap, with the residuals scaled down until they are feasible."""
        neg_gradients = self._Xty - coefs @ gram
        y_dot_residuals = self.variance - coefs @ self._Xty
        squared_errors = y_dot_residuals - (coefs * neg_gradients).sum(axis=1)
        scales = alphas / np.maximum(np.abs(neg_gradients).max(axis=1), alphas)
        objectives = 0.5 * squared_errors + alphas * np.abs(coefs).sum(axis=1)
        return np.asarray(objectives - scales * (y_dot_residuals - 0.5 * scales * squared_errors))

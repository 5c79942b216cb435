"""The lasso at many strengths of its penalty, from Gram matrices.

It minimises ½·Σ sᵢ(yᵢ − w·xᵢ − b)² + α·‖w‖₁. Of a tall X one Gram matrix serves every α, and no
step reads a row after it. Otherwise a working set of features serves a few values of α at a time,
and one product with X then checks them all. The duality gap is that of `Problem`.
"""

import math
from functools import cached_property

import numpy as np

from widemargin.core.types import Floats, Integers
from widemargin.linear.column_spread import measure_columns
from widemargin.linear.model import LinearModel
from widemargin.linear.penalty import Penalty
from widemargin.linear.solvers.gram_lasso import minimise_quadratic
from widemargin.numerics.columns import as_matrix
from widemargin.numerics.matvec import WeightedRows
from widemargin.numerics.rows import Rows
from widemargin.numerics.threads import ThreadPool
from widemargin.numerics.validation import as_rows

MAX_FEATURES = 2048
"""In one Gram matrix."""

_MIN_NEW_FEATURES = 64
_ALPHAS_PER_SET = 10
_DAMPING = 1e-13


class CentredData:
    """Rows and targets about their weighted means, with weights that sum to 1."""

    def __init__(
        self, rows: Rows, targets: Floats, weights: Floats, fit_intercept: bool, pool: ThreadPool
    ) -> None:
        self._rows = rows
        self._weights = weights / weights.sum()
        self._fit_intercept = fit_intercept
        self._pool = pool
        self._centre = WeightedRows(rows, self._weights, pool).sum() * fit_intercept
        self._mean = float(self._weights @ targets) * fit_intercept
        self._targets = targets - self._mean
        weighted = self._weights * self._targets
        self._Xty = WeightedRows(rows, weighted, pool).sum() - weighted.sum() * self._centre
        self.variance = float(weighted @ self._targets)
        """The targets' variance, or with no intercept their mean square."""

    @property
    def max_alpha(self) -> float:
        """The least α at which all coefficients are zero.

        If no column is correlated with the targets but for rounding, every α will do. This is then
        the least at which they would be zero at any correlation, so that it suits the data's scale.
        """
        spread = measure_columns(self._rows, self._weights > 0, self._fit_intercept)
        covariances = np.abs(self._Xty)
        is_correlated = covariances > spread.resolution * math.sqrt(self.variance)
        if is_correlated.any():
            return float(covariances[is_correlated].max())
        return math.sqrt(spread.variance.max()) * math.sqrt(self.variance)

    def lasso_path(self, alphas: Floats, tol: float) -> LinearModel | None:
        """Return an output for each decreasing α, with a gap of at most ``tol``·`variance`.

        Return None if that takes too many features, more precision than a Gram matrix has, or more
        time than the deadline leaves.
        """
        coefs = np.zeros((len(alphas), self._rows.n_features))
        coef = coefs[0].copy()
        priorities = np.abs(self._Xty)
        kept = np.empty(0, np.int64)
        done = 0
        while done < len(alphas):
            features = self._working_set(kept, priorities)
            if len(features) > MAX_FEATURES:
                return None
            batch = alphas[done:] if self._is_tall else alphas[done : done + _ALPHAS_PER_SET]
            solutions, neg_gradients = self._solve(features, coef[features], batch, tol)
            gaps = self._gaps(features, solutions, neg_gradients, batch)
            n_solved = int(np.logical_and.accumulate(gaps <= tol * self.variance).sum())
            latest = min(n_solved, len(batch) - 1)
            coefs[done : done + n_solved, features] = solutions[:n_solved]
            coef = np.zeros(len(coef))
            coef[features] = solutions[latest]
            priorities = (np.abs(neg_gradients[latest:]) / batch[latest:, None]).max(axis=0)
            kept = np.flatnonzero(coef) if n_solved else features
            if not n_solved and not (np.delete(priorities, features) > 1).any():
                return None
            done += n_solved
        return LinearModel(coefs, self._mean - coefs @ self._centre)

    @cached_property
    def _is_tall(self) -> bool:
        return self._rows.n_features <= min(self._rows.n_samples, MAX_FEATURES)

    def _working_set(self, kept: Integers, priorities: Floats) -> Integers:
        """Return the kept features, and as many again of those nearest to entering the support."""
        size = len(kept) + max(len(kept), _MIN_NEW_FEATURES)
        if self._is_tall or size >= len(priorities):
            return np.arange(len(priorities))
        priorities[kept] = np.inf
        return np.sort(np.argpartition(priorities, -size)[-size:])

    def _solve(
        self, features: Integers, coef: Floats, alphas: Floats, tol: float
    ) -> tuple[Floats, Floats]:
        """Return the solution over some features at each α, and the negative gradient in all."""
        X = as_matrix(self._rows)
        is_whole = len(features) == self._rows.n_features
        columns = self._rows if is_whole else as_rows(X[:, features], self._pool)
        centre = self._centre[features]
        gram = np.tril(WeightedRows(columns, self._weights, self._pool).gram(centre))
        diagonal = np.maximum(gram.diagonal(), (_DAMPING * centre) ** 2 + 1e-100)
        gram += gram.T
        np.fill_diagonal(gram, diagonal)

        solutions = np.empty((len(alphas), len(features)))
        neg_gradient = self._Xty[features] - gram @ coef
        for k, alpha in enumerate(alphas.tolist()):
            penalty = Penalty(alpha, 0.0)
            minimise_quadratic(gram, penalty, neg_gradient, coef, tol * alpha, self._pool)
            solutions[k] = coef
        if is_whole:
            return solutions, self._Xty - solutions @ gram
        scores = as_matrix(columns) @ solutions.T - solutions @ centre
        residuals = (self._targets - scores.T) * self._weights
        return solutions, residuals @ X - np.outer(residuals.sum(axis=1), self._centre)

    def _gaps(
        self, features: Integers, coefs: Floats, neg_gradients: Floats, alphas: Floats
    ) -> Floats:
        """Return each duality gap, with the residuals scaled down until they are feasible."""
        y_dot_residuals = self.variance - coefs @ self._Xty[features]
        squared_errors = y_dot_residuals - (coefs * neg_gradients[:, features]).sum(axis=1)
        scales = alphas / np.maximum(np.abs(neg_gradients).max(axis=1), alphas)
        objectives = 0.5 * squared_errors + alphas * np.abs(coefs).sum(axis=1)
        return np.asarray(objectives - scales * (y_dot_residuals - 0.5 * scales * squared_errors))

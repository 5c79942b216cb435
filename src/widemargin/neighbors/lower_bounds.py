"""Cheap lower bounds on squared Euclidean distances, with which a search rules out most rows.

The bound is c·(‖x‖² + ‖z‖²) − 2·x·z in float32, where c is below 1 by enough to cover the worst
rounding error. Where it pays, x and z are the rows' PCA projections, which are much shorter.
"""

import numpy as np

from widemargin.core.types import Matrix
from widemargin.kernels.functions import Reals
from widemargin.kernels.operator import KernelOperator
from widemargin.neighbors.dot_products import DotProducts, squared_norms
from widemargin.neighbors.projection import fit_projection
from widemargin.numerics.threads import ThreadPool

_FLOAT32_RANGE = 1e15  # dot products within this factor of 1 neither overflow nor underflow
_PROJECTION_ERROR = 1e-6  # covers the square root in a residual's norm


class LowerBounds:
    """The training rows' part of the bounds."""

    def __init__(self, X: Matrix, pool: ThreadPool) -> None:
        self._projection = fit_projection(X)
        self.projected_rows = projected = self.project(X, pool)
        self.products = DotProducts(projected, np.float32, pool)
        self.fits_float32 = 1 / _FLOAT32_RANGE < self._largest_product < _FLOAT32_RANGE
        if not self.fits_float32:
            self.products = DotProducts(projected, np.float64, pool)

        if isinstance(projected, np.ndarray):
            n_terms = projected.shape[1]
        else:
            n_terms = 2 * int(np.diff(projected.indptr).max())
        self._safety_factor = 1 - 2 * (n_terms + 8) * float(np.finfo(self.products.dtype).eps)
        if self._projection:
            self._safety_factor -= _PROJECTION_ERROR
        self.training_norm_terms = self.norm_terms(self.products.training)

    def project(self, X: Matrix, pool: ThreadPool) -> Matrix:
        """Return the rows' PCA projections if one is in use, and otherwise the rows."""
        return self._projection.transform(X, pool) if self._projection else X

    def query_operator(self, queries: Matrix, pool: ThreadPool) -> KernelOperator | None:
        """Return the queries ready for products, or None if they are so large as to overflow."""
        projected = self.project(queries, pool)
        operator = self.products.operator(projected, np.arange(queries.shape[0]), pool)
        is_in_range = operator.traits.size < _FLOAT32_RANGE * max(1.0, self._largest_product)
        return operator if is_in_range else None

    def norm_terms(self, operator: KernelOperator) -> Reals:
        """Return c·‖x‖² for each row."""
        return np.asarray(self._safety_factor * squared_norms(operator), self.products.dtype)

    @property
    def _largest_product(self) -> float:
        return self.products.training.traits.size

"""A PCA projection whose Euclidean distances are lower bounds on those between the full rows.

A row is mapped to its leading principal components and the norm of its residual. Where those
components hold most of the variance, as in images, the bound rules out nearly all rows for an
eighth of the cost of their distances.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import qr

from widemargin.core.types import Floats, Matrix
from widemargin.numerics.threads import ThreadPool

_MIN_FEATURES = 128
_MIN_SAMPLES = 4000
_SUBSAMPLE_SIZE = 2000
_MAX_COMPONENTS = 126
_N_ITERATIONS = 3
_MIN_EXPLAINED_VARIANCE = 0.8
_BATCH_SIZE = 1024
_RELATIVE_COST = 4  # of a multiply-add here, over one in a search's packed float32 product


@dataclass(frozen=True, eq=False)
class PCAProjection:
    """A mean and leading principal components."""

    mean: Floats
    components: Floats
    """Orthonormal columns. The bound holds for any such, so they need not be exact."""

    def transform(self, X: Matrix, pool: ThreadPool) -> Floats:
        """Return each dense row's coordinates along the components, then its residual's norm."""
        assert isinstance(X, np.ndarray)
        n_components = self.components.shape[1]
        projected = np.empty((len(X), n_components + 1))

        def project_chunk(chunk: slice) -> None:
            for start in range(chunk.start, chunk.stop, _BATCH_SIZE):
                batch = slice(start, min(start + _BATCH_SIZE, chunk.stop))
                centred = X[batch] - self.mean
                coordinates = centred @ self.components
                squared_residuals = _squared_norms(centred) - _squared_norms(coordinates)
                projected[batch, :-1] = coordinates
                projected[batch, -1] = np.sqrt(np.maximum(squared_residuals, 0))

        pool.run(project_chunk, len(X), X.size * n_components / 16)
        return projected


def fit_projection(X: Matrix) -> PCAProjection | None:
    """Return a projection found by subspace iteration on a subsample, or None if none would pay."""
    n_samples, n_features = X.shape
    if not isinstance(X, np.ndarray) or n_samples < _MIN_SAMPLES or n_features < _MIN_FEATURES:
        return None
    subsample = X[:: n_samples // _SUBSAMPLE_SIZE].astype(np.float64)
    mean = subsample.mean(axis=0)
    subsample -= mean
    n_components = _count_components(n_features)
    components: Floats = np.random.default_rng(0).standard_normal((n_features, n_components))
    for _ in range(_N_ITERATIONS):
        product = subsample.T @ (subsample @ components)
        components = np.asarray(qr(product, mode="economic", check_finite=False)[0])
    explained = np.linalg.norm(subsample @ components) ** 2
    if explained > _MIN_EXPLAINED_VARIANCE * np.linalg.norm(subsample) ** 2:
        return PCAProjection(mean, components)
    return None


def queries_to_repay(n_samples: int, n_features: int) -> float:
    """Estimate after how many queries a projection has saved the time that it took to make."""
    n_rows_multiplied = n_samples + (2 * _N_ITERATIONS + 1) * _SUBSAMPLE_SIZE
    return _RELATIVE_COST * _count_components(n_features) * n_rows_multiplied / n_samples


def _count_components(n_features: int) -> int:
    return min(n_features // 8, _MAX_COMPONENTS)


def _squared_norms(X: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", X, X))

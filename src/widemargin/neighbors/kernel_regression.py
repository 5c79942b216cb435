"""The fitted kernel regression model (Nadaraya, 1964; Watson, 1964).

The prediction is the weighted mean of all training targets, where a row at the distance d from the
query has the weight exp(−d²/2h²), and h is the bandwidth.
"""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import TypeAlias

import numpy as np

from widemargin.core.types import Floats, Matrix
from widemargin.neighbors.cuda import CudaSmoother
from widemargin.neighbors.smoother_brute import BruteForceSmoother, kernel_matrix
from widemargin.neighbors.smoother_tree import KdTreeSmoother
from widemargin.neighbors.training_rows import check_training_rows, match_storage
from widemargin.numerics.device import Device, current_device
from widemargin.numerics.threads import ThreadPool, thread_pool

MIN_BANDWIDTH = 1e-150
MAX_BANDWIDTH = 1e150
"""Between these, the square of the bandwidth is a finite, positive float."""

_Smoother: TypeAlias = BruteForceSmoother | KdTreeSmoother | CudaSmoother


@dataclass(frozen=True, eq=False)
class KernelRegressionModel:
    """The training data and a bandwidth.

    The smoother, with any kd-tree, is neither saved nor pickled, but built when it is first needed.
    """

    rows: Matrix
    targets: Floats
    sample_weight: Floats
    bandwidth: float
    tol: float
    """The kd-tree's error bound, relative to the range of the targets, or 0 for brute force."""

    def __post_init__(self) -> None:
        check_training_rows(self.rows)
        if not self.targets.shape == self.sample_weight.shape == self.rows.shape[:1]:
            raise ValueError("each row needs a target and a weight")
        if not (MIN_BANDWIDTH < self.bandwidth < MAX_BANDWIDTH and (self.sample_weight > 0).all()):
            raise ValueError("the bandwidth or a weight is out of range")
        if self.tol and not isinstance(self.rows, np.ndarray):
            raise ValueError("the kd-tree needs dense rows")

    def __getstate__(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def n_features(self) -> int:
        return int(self.rows.shape[1])

    @property
    def n_stored_rows(self) -> int:
        """The number of training rows that the model stores."""
        return len(self.targets)

    @property
    def n_scores(self) -> int:
        return 1

    def scores(self, X: Matrix) -> Floats:
        """Return the predictions as a column."""
        with thread_pool(None) as pool:
            return self.predict(X, np.array([self.bandwidth]), pool)

    def predict(
        self, X: Matrix, bandwidths: Floats, pool: ThreadPool, *, leave_out_matches: bool = False
    ) -> Floats:
        """Return a column of predictions for each bandwidth.

        ``leave_out_matches`` ignores the training rows that equal the query. If all of them do, the
        prediction is NaN.
        """
        gammas = _gammas(bandwidths)
        return self._smoother(pool).predict(self._as_queries(X), gammas, leave_out_matches, pool)

    def normalised_weights(self, X: Matrix) -> Floats:
        """Return the weight of each training row in each query's prediction. They sum to 1."""
        (gamma,) = _gammas(np.array([self.bandwidth]))
        weights = kernel_matrix(self._as_queries(X), self.rows, gamma)
        weights *= self.sample_weight
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    @cached_property
    def _smoothers(self) -> dict[Device, _Smoother]:
        return {}

    def _smoother(self, pool: ThreadPool) -> _Smoother:
        device = current_device()
        if device not in self._smoothers:
            self._smoothers[device] = self._build_smoother(device, pool)
        return self._smoothers[device]

    def _build_smoother(self, device: Device, pool: ThreadPool) -> _Smoother:
        data = (self.rows, self.targets, self.sample_weight)
        if device == "cuda":
            return CudaSmoother(*data, pool)
        if self.tol:
            return KdTreeSmoother(*data, self.tol, pool)
        return BruteForceSmoother(*data, pool)

    def _as_queries(self, X: Matrix) -> Matrix:
        # Features that training never saw add the same to every d², so they change no weight.
        if X.shape[1] > self.n_features:
            X = X[:, : self.n_features]
        return match_storage(X, self.rows)


def _gammas(bandwidths: Floats) -> Floats:
    return 0.5 / bandwidths**2

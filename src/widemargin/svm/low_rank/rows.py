"""The training rows of a low-rank fit, in float64 and, where that is accurate enough, float32."""

import math
from functools import cached_property

import numpy as np

from widemargin.kernels.factory import KernelFactory
from widemargin.kernels.functions import FloatType
from widemargin.numerics.threads import ThreadPool
from widemargin.svm.formulations import Formulation
from widemargin.svm.low_rank.nystrom import FeatureMap, Nystrom
from widemargin.svm.low_rank.products import LandmarkProducts

_SAMPLE_ROWS = 64  # on which the error of float32 is measured


class TrainingRows:
    """A formulation's rows under a kernel. They are packed on first use, and serve every C."""

    def __init__(self, factory: KernelFactory, formulation: Formulation, pool: ThreadPool) -> None:
        self.factory = factory
        self.formulation = formulation
        self.pool = pool

    @cached_property
    def exact(self) -> LandmarkProducts:
        """The rows in float64."""
        return self._pack(np.float64)

    def in_lowest_precision(
        self, nystrom: Nystrom, max_squared_error: float
    ) -> tuple[FeatureMap, LandmarkProducts]:
        """Return the features and the rows, in float32 if a row's features are accurate enough."""
        if max_squared_error > 0 and math.isfinite(self._rounded.operator.traits.error):
            operator = self._rounded.operator
            features = nystrom.features_under(operator)
            rows = np.arange(0, len(operator), 1 + len(operator) // _SAMPLE_ROWS)
            expected = nystrom.features.transform(nystrom.operator[rows], self.pool)
            errors = features.transform(operator[rows], self.pool) - expected
            if (errors**2).sum(axis=1).mean() <= max_squared_error:
                return features, self._rounded
        return nystrom.features, self.exact

    @cached_property
    def _rounded(self) -> LandmarkProducts:
        return self._pack(np.float32)

    def _pack(self, dtype: FloatType) -> LandmarkProducts:
        operator = self.factory.operator(self.formulation.order, self.pool, dtype)
        return LandmarkProducts(operator, self.formulation, self.pool)

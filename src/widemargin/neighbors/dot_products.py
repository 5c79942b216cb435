"""Blocks of dot products between queries and training rows, for ‖x − z‖² = ‖x‖² + ‖z‖² − 2·x·z.

They are the linear kernel's values, so the kernel operators compute them, by matrix multiplication.
"""

from typing import Protocol, cast

import numpy as np

from widemargin.core.types import Integers, Matrix
from widemargin.kernels.functions import Kernel, Reals
from widemargin.kernels.operator import KernelOperator
from widemargin.kernels.transform import InputTransform
from widemargin.numerics.threads import ThreadPool

_ORIGIN_SAMPLE_ROWS = 32  # any origin among the rows will do


class _HasSquaredNorms(Protocol):
    squared_norms: Reals


class DotProducts:
    """Training rows laid out for fast products, about an origin that keeps their norms small."""

    def __init__(self, X: Matrix, dtype: type[np.float32 | np.float64], pool: ThreadPool) -> None:
        self.dtype = dtype
        # A sparse matrix is needed whole, to tell which of its features are used.
        sample = X[:: 1 + len(X) // _ORIGIN_SAMPLE_ROWS] if isinstance(X, np.ndarray) else X
        self._transform = InputTransform(Kernel("linear"), sample)
        self.training = self.operator(X, np.arange(X.shape[0]), pool).prepared(pool)

    def operator(self, X: Matrix, indices: Integers, pool: ThreadPool) -> KernelOperator:
        """Return some rows of X as an operator whose ``fill`` gives products with ``training``."""
        return self._transform.operator(X, indices, self.dtype, pool)


def squared_norms(operator: KernelOperator) -> Reals:
    """Return ‖x‖² for each row of an operator from `DotProducts`."""
    return cast(_HasSquaredNorms, operator).squared_norms

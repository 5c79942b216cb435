"""Kernel operators whose values the user supplies, as a precomputed matrix or a callable."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
from scipy.sparse import issparse

from widemargin.core.exceptions import InputError
from widemargin.core.types import Integers, Matrix
from widemargin.kernels.functions import Reals
from widemargin.kernels.operator import IndexedOperator, KernelTraits
from widemargin.numerics.jit import jit
from widemargin.numerics.threads import ThreadPool
from widemargin.numerics.validation import read_only

KernelCallable: TypeAlias = Callable[[Matrix, Matrix], Matrix]

LOOKUP_COST = 1.0
"""The `KernelTraits.cost` of reading a precomputed value."""

CALL_COST = 20.0
"""That of a value from a callable."""

_SAMPLE_ROWS = 64  # from which the magnitude of a callable's values is estimated
_EPSILON = float(np.finfo(np.float64).eps)


@dataclass(frozen=True, eq=False)
class PrecomputedOperator(IndexedOperator):
    """Rows whose kernel values are looked up in a square Gram matrix."""

    gram: Reals

    @classmethod
    def of(cls, gram: Reals, indices: Integers) -> Self:
        """Return the operator for some rows of a Gram matrix."""
        size = float(np.abs(gram.diagonal()).max())
        return cls(_traits(LOOKUP_COST, size), indices, read_only(gram))

    def fill(self, other: Self, columns: slice, out: Reals) -> None:
        _gather(self.gram, self.indices, other.indices[columns], out)


@dataclass(frozen=True, eq=False)
class CallableOperator(IndexedOperator):
    """Rows whose kernel values come from a user's function of two matrices."""

    function: KernelCallable
    X: Matrix

    @classmethod
    def of(cls, function: KernelCallable, X: Matrix, indices: Integers) -> Self:
        """Return the operator for some rows of X."""
        sample = cls(_traits(CALL_COST, 1.0), indices[:_SAMPLE_ROWS], function, X)
        size = float(np.abs(sample.block(sample, ThreadPool())).max(initial=0.0))
        return cls(_traits(CALL_COST, size), indices, function, X)

    def fill(self, other: Self, columns: slice, out: Reals) -> None:
        result = self.function(self.X[self.indices], other.X[other.indices[columns]])
        values = np.asarray(result.toarray() if issparse(result) else result, np.float64)
        is_finite = np.isfinite(values).all()
        if values.shape != out.shape or not is_finite:
            raise InputError(
                "The kernel must return a finite number for each pair of rows, here in the shape "
                f"{out.shape}. It returned the shape {values.shape}"
                + ("." if is_finite else ", with NaN or infinity.")
            )
        out[:] = values


def check_gram_matrix(X: Matrix) -> None:
    """Raise InputError unless X is dense, square and, on a sample of its entries, symmetric."""
    if not isinstance(X, np.ndarray):
        raise InputError("Sparse precomputed kernels are not supported. Pass a dense array.")
    if X.shape[0] != X.shape[1]:
        raise InputError(f"A precomputed kernel must be a square matrix, not of shape {X.shape}.")
    stride = 1 + len(X) // 256
    sample = X[::stride, ::stride]
    if np.abs(sample - sample.T).max() > 1e-4 * np.abs(sample).max():
        raise InputError("A precomputed kernel must be symmetric: K[i, j] equal to K[j, i].")


def _traits(cost: float, size: float) -> KernelTraits:
    return KernelTraits(np.float64, cost, size, error=_EPSILON * size)


@jit
def _gather(gram: Reals, rows: Integers, columns: Integers, out: Reals) -> None:
    for i in range(len(rows)):
        source = gram[rows[i]]
        target = out[i]
        for j in range(len(columns)):
            target[j] = source[np.uint64(columns[j])]

"""Aliases for the array types that modules pass to each other."""

from typing import TYPE_CHECKING, Any, TypeAlias, Union

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]
SparseMatrix: TypeAlias = "csr_array[np.floating[Any], tuple[int, int]]"
Matrix: TypeAlias = Union[NDArray[np.floating[Any]], SparseMatrix]  # noqa: UP007  # a string has no |
"""Shape (n_samples, n_features): float32 or float64, dense or CSR."""

"""Names for the array types that cross module borders."""

from typing import TYPE_CHECKING, Any, TypeAlias, Union

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]
Matrix: TypeAlias = Union[NDArray[np.floating[Any]], "csr_array[np.floating[Any], tuple[int, int]]"]
"""One row an example: float32 or float64, dense or CSR."""

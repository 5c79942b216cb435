"""Sparse rows with each feature multiplied by a factor."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.core.types import Floats
from widemargin.numerics.jit import jit
from widemargin.numerics.rows import Sparse
from widemargin.numerics.validation import read_only


def scale_features(rows: Sparse, scales: NDArray[np.float32]) -> Sparse:
    """Return the scaled rows, which share their indices with the given ones."""
    if scales.shape != (rows.n_features,):
        raise ValueError("each feature needs a scale")
    values = np.empty_like(rows.values)
    squared_norms = np.empty(rows.n_samples)
    _scale(rows, scales, values, squared_norms)
    return rows._replace(values=read_only(values), squared_norms=squared_norms)


@jit
def _scale(
    rows: Sparse,
    scales: NDArray[np.float32],
    values: NDArray[np.floating[Any]],
    squared_norms: Floats,
) -> None:
    for i in range(rows.n_samples):
        total = 0.0
        for k in range(np.uint64(rows.starts[i]), np.uint64(rows.starts[i + 1])):
            values[k] = rows.values[k] * scales[rows.columns[k]]
            total += np.float64(values[k]) ** 2
        squared_norms[i] = total

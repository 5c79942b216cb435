"""Scalar quantisation of centred rows to 16 bits, whose distances are quick to load and compute.

A row is scaled, pulled into a ball if it lies outside, and rounded. Only the rounding can move two
rows apart, by at most 1 in each coordinate. Within the ball, a squared distance fits in 32 bits.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from widemargin.core.types import Matrix
from widemargin.numerics.jit import inline

_RADIUS = 16_000
_RADIUS_IN_MEDIAN_NORMS = 4
_COLUMN_MULTIPLE = 32  # so that vector instructions leave no remainder


@dataclass(frozen=True)
class Quantiser:
    """Maps dense rows to integers."""

    scale: float

    @classmethod
    def fit(cls, X: Matrix) -> Self:
        """Return a quantiser whose ball holds all but the outliers among these rows."""
        assert isinstance(X, np.ndarray)
        median_norm = float(np.median(np.linalg.norm(X, axis=1)))
        return cls(_RADIUS / (_RADIUS_IN_MEDIAN_NORMS * median_norm or 1.0))

    def transform(self, X: Matrix) -> NDArray[np.int16]:
        """Return the quantised rows, padded with columns of zeros."""
        assert isinstance(X, np.ndarray)
        norms = np.linalg.norm(X, axis=1, keepdims=True)
        scaled = X * (_RADIUS / np.maximum(norms, _RADIUS / self.scale))
        padding = -X.shape[1] % _COLUMN_MULTIPLE
        return np.pad(np.rint(scaled).astype(np.int16), ((0, 0), (0, padding)))


@inline
def squared_distance(x: NDArray[np.int16], z: NDArray[np.int16]) -> np.int32:
    """Return the squared distance between two quantised rows."""
    total = np.int32(0)
    for k in range(len(x)):  # Numba would widen each result to 64 bits
        difference = np.int16(x[k] - z[k])
        total = np.int32(total + np.int32(difference * difference))
    return total


@inline
def quantised_limit(distance: float, scale: float, n_columns: int) -> float:
    """Return the greatest `squared_distance` between rows that were at most so far apart."""
    return (distance * scale + math.sqrt(n_columns)) ** 2

"""The distance computation that every index shares, so that all rank the rows alike.

Distances are computed in float64 from coordinate differences, so they keep their precision far from
the origin. Indexes compare reduced distances, which rank rows in the same order and are cheaper:
the squared Euclidean distance, or the Manhattan distance itself. The cosine distance is half the
squared Euclidean distance between unit vectors, so it needs no support from the indexes. Nor does
the haversine distance, the angle between two points of a sphere, which grows with their chord.
"""

import math
from typing import Any, Literal, TypeAlias

import numpy as np
from numba.extending import overload
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack

from widemargin.core.types import Floats, Matrix
from widemargin.kernels.cancellation import merged_distance
from widemargin.neighbors.pairwise import PairwiseMetric
from widemargin.numerics.jit import INLINE, inline, inline_sum
from widemargin.numerics.rows import Dense, Rows

Metric: TypeAlias = Literal["euclidean", "manhattan", "cosine", "haversine"] | PairwiseMetric
Vector: TypeAlias = NDArray[np.floating[Any]]

N_COSINE_COLUMNS = 2
"""The number of columns that `embed` adds for the cosine distance."""

_MIN_VECTORISED_FEATURES = 16


def embed(X: Matrix, metric: Metric, *, is_query: bool) -> Matrix:
    """Return the rows as an index sees them: unchanged, or for an angle as unit vectors.

    A row of zeros has no direction. It becomes the unit vector along one of two added columns, one
    for training rows and one for queries, which puts it at a cosine distance of 1 from every row.
    """
    if metric == "haversine":
        latitude, longitude = np.asarray(X, np.float64).T
        radius = np.cos(latitude)
        x, y = radius * np.cos(longitude), radius * np.sin(longitude)
        return np.column_stack([x, y, np.sin(latitude)])
    if metric != "cosine":
        return X
    if isinstance(X, np.ndarray):
        squared_norms = np.einsum("ij,ij->i", X, X, dtype=np.float64)
    else:
        X = X.astype(np.float64)
        squared_norms = X.power(2).sum(axis=1)
    norms = np.sqrt(squared_norms).reshape(-1, 1)
    added_columns = (norms == 0) * np.eye(N_COSINE_COLUMNS)[int(is_query)]
    divisors = np.where(norms > 0, norms, 1)
    if isinstance(X, np.ndarray):
        embedded = np.empty((len(X), N_COSINE_COLUMNS + X.shape[1]))
        embedded[:, :N_COSINE_COLUMNS] = added_columns
        np.divide(X, divisors, out=embedded[:, N_COSINE_COLUMNS:])
        return embedded
    X.data /= np.repeat(divisors, np.diff(X.indptr))
    return hstack([csr_array(added_columns), X], format="csr")


def from_reduced(reduced: Floats, metric: Metric) -> Floats:
    """Convert reduced distances to true ones in place, and return them."""
    if metric == "cosine":
        reduced /= 2
    elif metric == "euclidean":
        np.sqrt(reduced, out=reduced)
    elif metric == "haversine":
        reduced[...] = 2 * np.arcsin(np.minimum(np.sqrt(reduced) / 2, 1))
    return reduced


def reduced_radius(radius: float, metric: Metric) -> float:
    """Return the radius as a reduced distance, rounded up so that no row on it is lost."""
    if metric == "haversine":
        return (1 + 1e-14) * (2 * math.sin(min(radius, math.pi) / 2)) ** 2
    reduced = {"euclidean": radius * radius, "cosine": 2 * radius}.get(metric, radius)
    return (1 + 1e-15) * reduced


def row_distance(a: Rows, i: int, b: Rows, j: int, is_manhattan: bool) -> float:
    """Return the reduced distance from row i of a to row j of b, both dense or both sparse."""
    raise NotImplementedError("row_distance exists only in compiled code")


@overload(row_distance, jit_options=INLINE, strict=False)  # type: ignore[untyped-decorator]
def _compile_row_distance(a: Any, i: Any, b: Any, j: Any, is_manhattan: Any) -> Any:
    if a.instance_class is not Dense:
        return lambda a, i, b, j, is_manhattan: merged_distance(a, i, b, j, is_manhattan)
    return lambda a, i, b, j, is_manhattan: vector_distance(
        a.values[i * a.n_features : (i + 1) * a.n_features],
        b.values[j * a.n_features : (j + 1) * a.n_features],
        a.n_features,
        is_manhattan,
    )


@inline
def vector_distance(x: Vector, z: Vector, n_features: int, is_manhattan: bool) -> float:
    """Return the reduced distance between two dense vectors of length ``n_features``."""
    if n_features >= _MIN_VECTORISED_FEATURES:
        return _manhattan(x, z) if is_manhattan else _squared_euclidean(x, z)
    total = 0.0
    for k in range(n_features):
        total += coordinate_distance(np.float64(x[k]) - z[k], is_manhattan)
    return total


@inline
def coordinate_distance(difference: float, is_manhattan: bool) -> float:
    """Return what a difference in one coordinate adds to the reduced distance."""
    return abs(difference) if is_manhattan else difference * difference


@inline_sum
def _squared_euclidean(x: Vector, z: Vector) -> float:
    total = 0.0
    for k in range(len(x)):
        difference = np.float64(x[k]) - z[k]
        total += difference * difference
    return total


@inline_sum
def _manhattan(x: Vector, z: Vector) -> float:
    total = 0.0
    for k in range(len(x)):
        total += abs(np.float64(x[k]) - z[k])
    return total

"""The one distance that every index uses, so that all agree to the last bit.

It is computed in float64 from the differences, which no offset can spoil. Indexes compare "reduced"
distances, which rank alike: the Euclidean one squared. The cosine distance is half the squared
Euclidean one between unit rows, so no index knows of it.
"""

from typing import Any, Literal, TypeAlias

import numpy as np
from numba.extending import overload
from scipy.sparse import csr_array, hstack

from widemargin.core.types import Floats, Matrix
from widemargin.kernels.sparse import merged_distance
from widemargin.numerics.jit import INLINE, inline, inline_sum
from widemargin.numerics.rows import Dense, Rows

Metric: TypeAlias = Literal["euclidean", "manhattan", "cosine"]

_FEW_COLUMNS = 16


def embed(X: Matrix, metric: Metric, *, is_query: bool) -> Matrix:
    """Return the rows that an index is to hold, or to be asked about.

    A row of zeros has no direction, so it gets one of its own, at a cosine distance of 1 from all.
    """
    if metric != "cosine":
        return X
    wide: Any = X.astype(np.float64)
    lengths = np.sqrt((wide * wide if isinstance(X, np.ndarray) else wide.power(2)).sum(axis=1))
    lengths = np.asarray(lengths).reshape(-1, 1)
    spare, divisors = (lengths == 0) * np.eye(2)[int(is_query)], np.where(lengths > 0, lengths, 1)
    if isinstance(X, np.ndarray):
        return np.hstack([spare, wide / divisors])
    wide.data /= np.repeat(divisors, np.diff(wide.indptr))
    return hstack([csr_array(spare), wide], format="csr")


def expand(reduced: Floats, metric: Metric) -> Floats:
    """Turn reduced distances into true ones, in place."""
    if metric == "cosine":
        reduced /= 2
    return np.sqrt(reduced, out=reduced) if metric == "euclidean" else reduced


def reduce_radius(radius: float, metric: Metric) -> float:
    """Return a reduced distance that is, if anything, a little more than the radius."""
    return (1 + 1e-15) * (
        radius * radius if metric == "euclidean" else 2 * radius if metric == "cosine" else radius
    )


def distance(a: Rows, i: int, b: Rows, j: int, is_manhattan: bool) -> float:
    """Return the reduced distance between two rows, both dense or both sparse."""
    raise NotImplementedError("distance exists only in compiled code")


@overload(distance, jit_options=INLINE, strict=False)  # type: ignore[untyped-decorator]
def _compile_distance(a: Any, i: Any, b: Any, j: Any, is_manhattan: Any) -> Any:
    if a.instance_class is not Dense:
        return lambda a, i, b, j, is_manhattan: merged_distance(a, i, b, j, is_manhattan)
    return lambda a, i, b, j, is_manhattan: between(
        a.values[i * a.n_features : (i + 1) * a.n_features],
        b.values[j * a.n_features : (j + 1) * a.n_features],
        is_manhattan,
    )


@inline
def between(x: Any, z: Any, is_manhattan: bool) -> float:
    """Return the reduced distance between two vectors."""
    if len(x) >= _FEW_COLUMNS:
        return _sum_absolute(x, z) if is_manhattan else _sum_squares(x, z)
    total = 0.0
    for k in range(len(x)):
        difference = np.float64(x[k]) - z[k]
        total += abs(difference) if is_manhattan else difference * difference
    return total


@inline_sum
def _sum_squares(x: Any, z: Any) -> float:
    total = 0.0
    for k in range(len(x)):
        difference = np.float64(x[k]) - z[k]
        total += difference * difference
    return total


@inline_sum
def _sum_absolute(x: Any, z: Any) -> float:
    total = 0.0
    for k in range(len(x)):
        total += abs(np.float64(x[k]) - z[k])
    return total

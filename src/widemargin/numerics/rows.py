"""Dense and sparse rows behind one set of operations, so that each algorithm is written once.

The two kinds differ only in where a row's values are stored and in which column each one belongs.
Numba dispatches on the type at compile time, so the choice costs nothing at run time.

Indices here are unsigned, which removes the check for a negative index that prevents vectorisation.
Use them only to index: in Numba, an unsigned plus a signed integer is a float.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numba import types
from numba.extending import overload
from numpy.typing import NDArray

from widemargin.core.types import Floats
from widemargin.numerics.jit import INLINE, inline, inline_sum
from widemargin.numerics.prefetch import prefetch, prefetch_run

_PREFETCHED_VALUES = 256  # further along a row, the processor's own prefetcher has caught up


class Dense(NamedTuple):
    """A dense matrix, flattened in C order."""

    values: NDArray[np.floating[Any]]
    n_samples: int
    n_features: int
    squared_norms: Floats


class Sparse(NamedTuple):
    """A sorted CSR matrix. Its values, columns and starts are SciPy's data, indices and indptr."""

    values: NDArray[np.floating[Any]]
    n_samples: int
    n_features: int
    squared_norms: Floats
    columns: NDArray[np.unsignedinteger[Any]]
    starts: NDArray[np.int64]


Rows: TypeAlias = Dense | Sparse


def span(rows: Rows, i: int) -> tuple[int, int]:
    """Return the offset of row ``i`` in ``values``, and its number of stored values."""
    raise NotImplementedError("span exists only in compiled code")


def _column(rows: Rows, start: int, k: int) -> int:
    raise NotImplementedError("_column exists only in compiled code")


def prefetch_span(rows: Rows, i: int) -> None:
    """Start loading what `prefetch_row` needs in order to find row ``i``."""
    raise NotImplementedError("prefetch_span exists only in compiled code")


def _prefetch_columns(rows: Rows, start: int, count: int) -> None:
    raise NotImplementedError("_prefetch_columns exists only in compiled code")


@overload(span, jit_options=INLINE, strict=False)  # type: ignore[untyped-decorator]
def _compile_span(rows: types.BaseNamedTuple, i: types.Integer) -> Callable[..., object]:
    if rows.instance_class is Dense:
        return lambda rows, i: (i * rows.n_features, rows.n_features)
    return lambda rows, i: (rows.starts[i], rows.starts[i + 1] - rows.starts[i])


@overload(_column, jit_options=INLINE, strict=False)  # type: ignore[untyped-decorator]
def _compile_column(
    rows: types.BaseNamedTuple, start: types.Integer, k: types.Integer
) -> Callable[..., object]:
    if rows.instance_class is Dense:
        return lambda rows, start, k: np.uint64(k)
    return lambda rows, start, k: rows.columns[np.uint64(start + k)]


@overload(prefetch_span, jit_options=INLINE, strict=False)  # type: ignore[untyped-decorator]
def _compile_prefetch_span(rows: types.BaseNamedTuple, i: types.Integer) -> Callable[..., object]:
    if rows.instance_class is Dense:
        return lambda rows, i: None
    return lambda rows, i: prefetch(rows.starts, i)


@overload(_prefetch_columns, jit_options=INLINE, strict=False)  # type: ignore[untyped-decorator]
def _compile_prefetch_columns(
    rows: types.BaseNamedTuple, start: types.Integer, count: types.Integer
) -> Callable[..., object]:
    if rows.instance_class is Dense:
        return lambda rows, start, count: None
    return lambda rows, start, count: prefetch_run(rows.columns, start, count)


@inline
def entry(rows: Rows, start: int, k: int) -> tuple[int, float]:
    """Return the (unsigned) column and the value of the ``k``-th entry of a row's span."""
    return _column(rows, start, k), np.float64(rows.values[np.uint64(start + k)])


@inline_sum
def dot(rows: Rows, i: int, vector: Floats) -> float:
    """Return xᵢ·vector."""
    start, count = span(rows, i)
    total = 0.0
    for k in range(count):
        j, x = entry(rows, start, k)
        total += x * vector[j]
    return total


@inline_sum
def add_scaled(rows: Rows, i: int, scale: float, vector: Floats) -> None:
    """Add scale·xᵢ to the vector."""
    start, count = span(rows, i)
    for k in range(count):
        j, x = entry(rows, start, k)
        vector[j] += scale * x


@inline_sum
def squared_norm(rows: Rows, i: int) -> float:
    """Return ‖xᵢ‖²."""
    start, count = span(rows, i)
    total = 0.0
    for k in range(count):
        _, x = entry(rows, start, k)
        total += x * x
    return total


@inline
def count_bad_columns(rows: Rows, i: int) -> int:
    """Count the columns of row ``i`` that are out of range, unsorted or repeated."""
    start, count = span(rows, i)
    n_bad = 0
    for k in range(count - 1):
        n_bad += _column(rows, start, k) >= _column(rows, start, k + 1)
    if count > 0 and _column(rows, start, count - 1) >= np.uint64(rows.n_features):
        n_bad += 1
    return n_bad


@inline
def prefetch_row(rows: Rows, i: int, max_values: int = _PREFETCHED_VALUES) -> None:
    """Start loading row ``i``. A loop over rows in random order is bound by memory latency."""
    start, count = span(rows, i)
    count = min(count, max_values)
    prefetch_run(rows.values, start, count)
    _prefetch_columns(rows, start, count)

"""Products of X with a matrix that has a column for each output, reading each row only once.

They run on the calling thread. To use several, give each a chunk of X from `slice_rows`.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from widemargin.core.types import Floats
from widemargin.numerics.dense_matmul import DenseMatrix, add_dense_rmatmul, dense_matmul
from widemargin.numerics.jit import inline, inline_sum, jit
from widemargin.numerics.rows import Dense, Rows, add_scaled, dot, entry, span
from widemargin.numerics.validation import read_only
from widemargin.numerics.vector_instructions import add_quadratics

FourIndices: TypeAlias = tuple[np.uint64, np.uint64, np.uint64, np.uint64]
Four: TypeAlias = tuple[float, float, float, float]

_MAX_NARROW_OUTPUTS = 15  # with more, a loop over the outputs is long enough to be vectorised
_MAX_OUTPUTS_WITHOUT_BLAS = 4  # which first copies X into blocks
_NO_MASK = read_only(np.empty(0, np.bool_))


def matmul(
    rows: Rows, coef: Floats, intercept: Floats, wanted: NDArray[np.bool_] | None = None
) -> Floats:
    """Return X·coef + intercept, where ``coef`` has shape (n_features, n_outputs).

    Given the Boolean mask ``wanted``, the other rows are skipped, and their scores are zero.
    """
    n_outputs = coef.shape[1]
    if isinstance(rows, Dense) and n_outputs > 2 and wanted is None:
        scores = dense_matmul(_as_array(rows), coef)
        scores += intercept
        return scores
    scores = np.zeros((rows.n_samples, n_outputs))
    mask = _NO_MASK if wanted is None else read_only(wanted)
    coef = read_only(coef)
    _matmul(rows, coef, coef.reshape(-1), read_only(intercept), mask, scores)
    return scores


def add_rmatmul(rows: Rows, weights: Floats, out: Floats, *, n_squared: int = 0) -> None:
    """Add Xᵀ·weights to ``out``, which is in C order and of shape (n_features, n_outputs).

    For the last ``n_squared`` outputs, each value of X is squared first.
    """
    n_plain = weights.shape[1] - n_squared
    if isinstance(rows, Dense) and n_plain <= _MAX_OUTPUTS_WITHOUT_BLAS and not n_squared:
        transposed = np.zeros(out.T.shape)
        _add_transposed_rmatmul(rows, read_only(weights), transposed)
        out += transposed.T
    elif isinstance(rows, Dense):
        add_dense_rmatmul(_as_array(rows), weights, out, n_plain)
    else:
        _add_rmatmul(rows, read_only(weights), n_plain, out)


def slice_rows(rows: Rows, chunk: slice) -> Rows:
    """Return a view of the rows from ``chunk.start`` to ``chunk.stop``, which must be in range."""
    n_samples = chunk.stop - chunk.start
    squared_norms = rows.squared_norms[chunk]
    if isinstance(rows, Dense):
        values = rows.values[chunk.start * rows.n_features : chunk.stop * rows.n_features]
        return rows._replace(values=values, n_samples=n_samples, squared_norms=squared_norms)
    starts = rows.starts[chunk.start : chunk.stop + 1]
    return rows._replace(starts=starts, n_samples=n_samples, squared_norms=squared_norms)


def _as_array(rows: Dense) -> DenseMatrix:
    return rows.values.reshape(rows.n_samples, rows.n_features)


@jit
def _matmul(
    rows: Rows,
    coef: Floats,
    flat_coef: Floats,
    intercept: Floats,
    wanted: NDArray[np.bool_],
    scores: Floats,
) -> None:
    for i in range(rows.n_samples):
        if len(wanted) and not wanted[i]:
            continue
        row_scores = scores[i]
        if len(row_scores) == 1:
            row_scores[0] = dot(rows, i, flat_coef) + intercept[0]
        elif len(row_scores) == 2:
            row_scores[0], row_scores[1] = _two_scores(rows, i, flat_coef, intercept)
        elif len(row_scores) <= _MAX_NARROW_OUTPUTS:
            for first in range(0, len(row_scores), 4):
                outputs = four_indices(first, len(row_scores))
                _four_scores(rows, i, coef, intercept, outputs, row_scores)
        else:
            axpy(1.0, intercept, row_scores)
            start, n_values = span(rows, i)
            for k in range(n_values):
                j, x = entry(rows, start, k)
                axpy(x, coef[j], row_scores)


@inline_sum
def _two_scores(rows: Rows, i: int, flat_coef: Floats, intercept: Floats) -> tuple[float, float]:
    """Return a row's scores for two outputs, whose sums can stay in registers."""
    start, n_values = span(rows, i)
    first = intercept[0]
    second = intercept[1]
    for k in range(n_values):
        j, x = entry(rows, start, k)
        offset = np.uint64(2) * j
        first += x * flat_coef[offset]
        second += x * flat_coef[offset + np.uint64(1)]
    return first, second


@inline
def four_indices(first: int, stop: int) -> FourIndices:
    """Return four consecutive indices below ``stop``. If there are fewer, the last is repeated."""
    last = stop - 1
    return (
        np.uint64(first),
        np.uint64(min(first + 1, last)),
        np.uint64(min(first + 2, last)),
        np.uint64(min(first + 3, last)),
    )


@inline
def _four_scores(
    rows: Rows, i: int, coef: Floats, intercept: Floats, outputs: FourIndices, out: Floats
) -> None:
    """Write a row's scores for four outputs, whose sums can stay in registers."""
    a, b, c, d = outputs
    sums = intercept[a], intercept[b], intercept[c], intercept[d]
    start, n_values = span(rows, i)
    for k in range(n_values):
        j, x = entry(rows, start, k)
        sums = add_four(sums, x, (coef[j, a], coef[j, b], coef[j, c], coef[j, d]))
    out[a], out[b], out[c], out[d] = sums


@inline_sum
def add_four(sums: Four, x: float, terms: Four) -> Four:
    """Return sums + x·terms."""
    return (
        sums[0] + x * terms[0],
        sums[1] + x * terms[1],
        sums[2] + x * terms[2],
        sums[3] + x * terms[3],
    )


@jit
def _add_transposed_rmatmul(rows: Rows, weights: Floats, out: Floats) -> None:
    """Add weightsᵀ·X to ``out``, so that the inner loop is along a row."""
    for i in range(rows.n_samples):
        for output, weight in enumerate(weights[i]):
            if weight != 0.0:
                add_scaled(rows, i, weight, out[output])


@jit
def _add_rmatmul(rows: Rows, weights: Floats, n_plain: int, out: Floats) -> None:
    n_outputs = weights.shape[1]
    for i in range(rows.n_samples):
        row_weights = weights[i]
        if _is_zero(row_weights):
            continue
        if n_outputs <= _MAX_NARROW_OUTPUTS:
            for first in range(0, n_outputs, 4):
                plain = _four_weights(row_weights, first, 0, n_plain)
                squared = _four_weights(row_weights, first, n_plain, n_outputs)
                if n_outputs - first == 1:
                    _add_multiples(rows, i, first, plain[:1], squared[:1], out)
                elif n_outputs - first == 2:
                    _add_multiples(rows, i, first, plain[:2], squared[:2], out)
                elif n_outputs - first == 3:
                    _add_multiples(rows, i, first, plain[:3], squared[:3], out)
                else:
                    _add_multiples(rows, i, first, plain, squared, out)
            continue
        start, n_values = span(rows, i)
        for k in range(n_values):
            j, x = entry(rows, start, k)
            axpy(x, row_weights[:n_plain], out[j])
            if n_plain < n_outputs:
                axpy(x * x, row_weights[n_plain:], out[j, n_plain:])


@inline
def _four_weights(weights: Floats, first: int, start: int, stop: int) -> Four:
    """Return four consecutive weights, with zero for any outside a range."""
    return (
        weights[first] if start <= first < stop else 0.0,
        weights[first + 1] if start <= first + 1 < stop else 0.0,
        weights[first + 2] if start <= first + 2 < stop else 0.0,
        weights[first + 3] if start <= first + 3 < stop else 0.0,
    )


@inline
def _add_multiples(
    rows: Rows,
    i: int,
    first: int,
    plain: tuple[float, ...],
    squared: tuple[float, ...],
    out: Floats,
) -> None:
    """Add multiples of a row and of its squares to the columns of ``out`` from ``first`` on."""
    start, n_values = span(rows, i)
    for k in range(n_values):
        j, x = entry(rows, start, k)
        add_quadratics(out, j, first, x, plain, squared)


@inline_sum
def axpy(scale: float, vector: Floats, out: Floats) -> None:
    """Add scale·vector to ``out``."""
    for k in range(len(vector)):
        out[k] += scale * vector[k]


@inline
def _is_zero(vector: Floats) -> bool:
    k = 0
    while k < len(vector) and vector[k] == 0.0:
        k += 1
    return k == len(vector)

"""Centring and scaling of the rows that a built-in kernel is computed from.

Kernel values come from dot products, and ‖x‖² + ‖z‖² − 2x·z suffers cancellation when the rows are
far from the origin. So each feature is first centred on its median, where the kernel allows it. The
median of a feature that is mostly zeros is zero, so sparse rows stay sparse. Whether the rows are
then stored as dense or sparse depends only on their density, not on the format of the input.
On a GPU they are always dense.
"""

import math
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from widemargin.core.types import Floats, Integers, Matrix, SparseMatrix
from widemargin.kernels.cancellation import GUARDED_ERROR, summation_error
from widemargin.kernels.cuda import CudaOperator
from widemargin.kernels.dense import DenseOperator
from widemargin.kernels.functions import FloatType, Kernel
from widemargin.kernels.operator import KernelTraits
from widemargin.kernels.sparse import SparseOperator
from widemargin.numerics.device import Device
from widemargin.numerics.jit import inline, jit
from widemargin.numerics.memory import require
from widemargin.numerics.rows import Rows, Sparse, entry, span
from widemargin.numerics.threads import ThreadPool
from widemargin.numerics.validation import as_rows

_SAMPLE_ROWS = 63  # from which the medians and the density are estimated
_MAX_SPARSE_DENSITY = 0.2
_BATCH_SIZE = 2**17  # values transformed at a time
_MAX_UNGUARDED_ERROR = 1e-10  # beyond this, RBF values in float64 are guarded against cancellation


class _Features(NamedTuple):
    """The features that a transform keeps, as compiled code reads them."""

    numbers: NDArray[np.int32]
    """Each original feature's position among those kept, from 1. It is 0 for a dropped one."""
    center: Floats
    centered: Integers
    """The positions, from 0, where the centre is not zero, and last of all the extra feature's."""


class _CsrArrays(NamedTuple):
    values: Floats
    columns: NDArray[np.int32]
    starts: Integers


class InputTransform:
    """The features, centre and scale fitted to one matrix, and applied to it and to any queries.

    Features that a sparse matrix never uses are dropped. One extra feature holds a query's norm
    over those, so that its distances stay right. The scale is a power of two near √γ, which causes
    no rounding and keeps float32 within its range.
    """

    def __init__(
        self, kernel: Kernel, X: Matrix, device: Device = "cpu", *, may_center: bool = True
    ) -> None:
        self._is_on_gpu = device == "cuda"
        self._scale = 1.0 if kernel.is_linear else 2.0 ** round(math.log2(kernel.gamma) / 2)
        self._kernel = replace(kernel, gamma=kernel.gamma / self._scale / self._scale)
        self._columns = np.arange(X.shape[1]) if isinstance(X, np.ndarray) else _used_columns(X)
        self._n_features = len(self._columns) + 1

        sample = X[:: 1 + X.shape[0] // _SAMPLE_ROWS]
        n_sampled = sample.shape[0]
        if isinstance(sample, np.ndarray):
            column_nnz = np.count_nonzero(sample, axis=0)
        else:
            sample = csr_array(sample)[:, self._columns]
            column_nnz = sample.count_nonzero(axis=0)
        self._center = np.zeros(self._n_features)
        dense_columns = np.flatnonzero(2 * column_nnz > n_sampled)
        if may_center and kernel.allows_centering and len(dense_columns):
            selected = sample[:, dense_columns]
            values = selected if isinstance(selected, np.ndarray) else selected.toarray()
            medians = np.sort(values, axis=0)[n_sampled // 2]
            self._center[dense_columns] = medians
            column_nnz[dense_columns] = np.count_nonzero(values != medians, axis=0)
        self._mean_nnz = max(1.0, float(column_nnz.sum() / max(n_sampled, 1)))
        has_few_values = self._mean_nnz < _MAX_SPARSE_DENSITY * self._n_features - 4
        self._is_sparse = has_few_values and not self._is_on_gpu

    def center(self, n_features: int) -> Floats:
        """Return the point that is subtracted from each row, in the original features."""
        center = np.zeros(n_features)
        center[self._columns] = self._center[:-1]
        return center

    def cost(self, dtype: FloatType) -> float:
        """Return the `KernelTraits.cost` of an operator."""
        product_cost = 0.04 * self._mean_nnz if self._is_sparse else 0.01 * self._n_features
        return (0.4 + product_cost) * np.dtype(dtype).itemsize / 4

    def bytes_per_row(self, dtype: FloatType) -> float:
        """Estimate the memory that an operator takes for each row."""
        if self._is_sparse:
            return 36 * self._mean_nnz
        return self._n_features * np.dtype(dtype).itemsize

    def operator(
        self, X: Matrix, indices: Integers, dtype: FloatType, pool: ThreadPool
    ) -> DenseOperator | SparseOperator | CudaOperator:
        """Return the kernel operator for some rows of X. A sparse X may have extra columns."""
        if self._is_sparse:
            return self._sparse_operator(X, indices, dtype, pool)
        if self._is_on_gpu:
            size = len(indices) * self.bytes_per_row(dtype)
            require(size, "A dense copy of the rows, for the GPU,", "Use device='cpu'.")
            return CudaOperator.upload(self._dense_operator(X, indices, dtype, pool))
        return self._dense_operator(X, indices, dtype, pool)

    def _sparse_operator(
        self, X: Matrix, indices: Integers, dtype: FloatType, pool: ThreadPool
    ) -> SparseOperator:
        rows = as_rows(self._transform_sparse(_take(X, indices), pool), pool)
        assert isinstance(rows, Sparse)
        traits, is_guarded = self._traits(dtype, rows.squared_norms)
        return SparseOperator(traits, np.arange(rows.n_samples), self._kernel, rows, is_guarded)

    def _dense_operator(
        self, X: Matrix, indices: Integers, dtype: FloatType, pool: ThreadPool
    ) -> DenseOperator:
        matrix = np.empty((len(indices), self._n_features), dtype)
        norms = np.empty(len(indices))
        batch_rows = 1 + _BATCH_SIZE // self._n_features

        def transform_chunk(chunk: slice) -> None:
            for start in range(chunk.start, chunk.stop, batch_rows):
                batch = slice(start, min(start + batch_rows, chunk.stop))
                rows = self._transform_dense(_take(X, indices[batch]))
                with np.errstate(over="ignore"):  # the traits report an overflow of float32
                    matrix[batch] = rows
                    norms[batch] = np.einsum("ij,ij->i", rows, rows)

        pool.run(transform_chunk, len(indices), 4 * matrix.size)
        traits, is_guarded = self._traits(dtype, norms)
        with np.errstate(over="ignore"):
            return DenseOperator(traits, self._kernel, matrix, norms.astype(dtype), is_guarded)

    def _transform_dense(self, X: Matrix) -> Floats:
        if not isinstance(X, np.ndarray) or X.shape[1] != len(self._columns):
            return self._transform_sparse(X, ThreadPool()).toarray()
        rows = np.empty((len(X), self._n_features))
        rows[:, -1] = 0
        np.subtract(X, self._center[:-1], out=rows[:, :-1])
        rows *= self._scale
        return rows

    def _transform_sparse(self, X: Matrix, pool: ThreadPool) -> "csr_array[np.float64]":
        rows = as_rows(X, pool)
        n_values = np.count_nonzero(X) if isinstance(X, np.ndarray) else len(rows.values)
        capacity = n_values + rows.n_samples * len(self._features.centered)
        starts = np.zeros(rows.n_samples + 1, np.int64)
        out = _CsrArrays(np.empty(capacity), np.empty(capacity, np.int32), starts)
        _transform_rows(rows, self._features, self._scale, out)
        transformed = csr_array(out, (rows.n_samples, self._n_features))
        # One index type, so that the loops are compiled only once.
        transformed.indices = out.columns[: starts[-1]]
        return transformed

    @cached_property
    def _features(self) -> _Features:
        numbers = np.zeros(self._columns.max(initial=0) + 1, np.int32)
        numbers[self._columns] = np.arange(1, self._n_features)
        centered = np.append(np.flatnonzero(self._center), self._n_features - 1)
        return _Features(numbers, self._center, centered)

    def _traits(self, dtype: FloatType, squared_norms: Floats) -> tuple[KernelTraits, bool]:
        """Return the traits of some rows, and whether they need a guard against cancellation."""
        max_norm = float(squared_norms.max(initial=0.0))
        bounds = self._kernel.bounds(max_norm)
        error = summation_error(dtype, self._mean_nnz) * bounds.derivative * max_norm
        error += 2 * summation_error(dtype, 0) * bounds.value
        is_guarded = (
            self._kernel.name == "rbf" and dtype == np.float64 and error > _MAX_UNGUARDED_ERROR
        )
        if is_guarded:
            error = GUARDED_ERROR
        elif not bounds.value < math.sqrt(np.finfo(dtype).max):
            error = math.inf
        traits = KernelTraits(dtype, self.cost(dtype), bounds.value, error, self._kernel.is_linear)
        return traits, is_guarded


def _take(X: Matrix, indices: Integers) -> Matrix:
    """Return X[indices]. To index a sparse matrix takes SciPy longer than a small prediction."""
    is_whole = len(indices) == X.shape[0] and (indices == np.arange(len(indices))).all()
    return X if is_whole else X[indices]


def _used_columns(X: SparseMatrix) -> Integers:
    is_used = np.zeros(X.shape[1], bool)
    is_used[X.indices] = True
    return np.flatnonzero(is_used)


@jit
def _transform_rows(rows: Rows, features: _Features, scale: float, out: _CsrArrays) -> None:
    """Write the non-zero values of the transformed rows."""
    numbers, center, centered = features
    size = 0
    for i in range(rows.n_samples):
        start, count = span(rows, i)
        n_centered = 0
        dropped_squares = 0.0
        for k in range(count):
            j, x = entry(rows, start, k)
            if j >= len(numbers) or not numbers[j]:
                dropped_squares += x * x
                continue
            column = numbers[j] - 1
            while centered[n_centered] <= column:
                skipped = centered[n_centered]
                if skipped < column:
                    size = _append(out, size, skipped, -center[skipped] * scale)
                n_centered += 1
            size = _append(out, size, column, (x - center[column]) * scale)
        for skipped in centered[n_centered:-1]:
            size = _append(out, size, skipped, -center[skipped] * scale)
        size = _append(out, size, centered[-1], math.sqrt(dropped_squares) * scale)
        out.starts[i + 1] = size


@inline
def _append(out: _CsrArrays, size: int, column: int, value: float) -> int:
    """Store a value unless it is zero, and return the new number of stored values."""
    if value == 0:
        return size
    out.values[size] = value
    out.columns[size] = column
    return size + 1

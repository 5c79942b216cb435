"""Rows as the points of a kernel that is a formula.

Kernel values come from dot products, and ‖x‖² + ‖z‖² − 2x·z loses its digits when rows lie far from
the origin. So rows are first moved by each column's median, where the kernel allows it. The median
of a column that is mostly zeros is zero, so sparse rows stay sparse. Whether they are then held as
dense or as sparse depends on their values alone, not on how they came.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
from scipy.sparse import csr_array, hstack, kron

from widemargin.core.types import Floats, Integers, Matrix
from widemargin.kernels.functions import Kernel, Reals
from widemargin.kernels.gemm import multiply, pack
from widemargin.kernels.operator import Index, KernelOperator, KernelTraits, Numbered
from widemargin.kernels.sparse import recompute_rbf, sparse_products
from widemargin.numerics.matvec import WeightedRows, score
from widemargin.numerics.rows import Dense, Rows, Sparse
from widemargin.numerics.threads import ThreadPool
from widemargin.numerics.validation import as_rows, read_only

Real: TypeAlias = type[np.floating[Any]]

_SAMPLE = 255
_SPARSE_SHARE = 0.2
_CHUNK_CELLS = 2**17
_CANCELLATION = 1e-10  # an RBF value that is less sure than this is made from differences


@dataclass(frozen=True, eq=False)
class DenseVectors(KernelOperator):
    kernel: Kernel
    matrix: Reals
    squared_norms: Reals
    careful: bool
    panels: Reals | None = None

    def __len__(self) -> int:
        return len(self.matrix)

    def __getitem__(self, index: Index) -> Self:
        matrix, norms = self.matrix[index], self.squared_norms[index]
        return type(self)(self.traits, self.kernel, matrix, norms, self.careful)

    def prepared(self, pool: ThreadPool) -> Self:
        return replace(self, panels=pack(self.matrix, pool)) if self.panels is None else self

    def fill(self, other: Self, run: slice, block: Reals) -> None:
        assert other.panels is not None
        multiply(self.matrix, other.panels, run.start, block)
        if self.careful or other.careful:
            _finish_carefully(self.kernel, *self._rows(), *other[run]._rows(), block)
        else:
            self.kernel.finish(block, self.squared_norms, other.squared_norms[run])

    def combine(self, weights: Floats, other: Self, pool: ThreadPool) -> Floats:
        if not self.traits.is_linear:
            return super().combine(weights, other, pool)
        return weights @ self.matrix @ other.matrix.T

    def _rows(self) -> tuple[Rows, Integers]:
        values, (height, width) = read_only(self.matrix).reshape(-1), self.matrix.shape
        return Dense(values, height, width, np.asarray(self.squared_norms)), np.arange(height)


@dataclass(frozen=True, eq=False)
class SparseVectors(Numbered):
    kernel: Kernel
    rows: Sparse
    careful: bool

    def fill(self, other: Self, run: slice, block: Reals) -> None:
        other = other[run]
        sparse_products(self.rows, self.numbers, other.rows, other.numbers, block)
        if self.careful or other.careful:
            _finish_carefully(
                self.kernel, self.rows, self.numbers, other.rows, other.numbers, block
            )
        else:
            self.kernel.finish(block, self.squared_norms, other.squared_norms)

    def combine(self, weights: Floats, other: Self, pool: ThreadPool) -> Floats:
        if not self.traits.is_linear:
            return super().combine(weights, other, pool)
        spread = (np.bincount(self.numbers, line, self.rows.n_samples) for line in weights)
        planes = (WeightedRows(self.rows, line.astype(float), pool).sum() for line in spread)
        return np.array([score(other.rows, plane, 0.0, pool)[other.numbers] for plane in planes])

    @property
    def squared_norms(self) -> Reals:
        return self.rows.squared_norms[self.numbers].astype(self.traits.dtype)


def _finish_carefully(
    kernel: Kernel, a: Rows, left: Integers, b: Rows, right: Integers, block: Reals
) -> None:
    recompute_rbf(a, left, b, right, kernel.gamma, _rounding(np.float64, a.n_features), block)


def _rounding(dtype: Real, terms: float) -> float:
    """Estimate the relative error of a sum, whose roundings mostly cancel (Higham and Mary)."""
    return float(np.finfo(dtype).eps) * (1 + math.sqrt(terms))


class InputTransform:
    """The columns, origin and unit of length that suit one matrix, and any that is set beside it.

    The unit is a power of two near 1/√γ. It rounds nothing, and keeps float32 within its range.
    """

    def __init__(self, kernel: Kernel, X: Matrix) -> None:
        self._scale = 1.0 if kernel.name == "linear" else 2.0 ** round(math.log2(kernel.gamma) / 2)
        self._kernel = replace(kernel, gamma=kernel.gamma / self._scale / self._scale)
        self._columns = np.arange(X.shape[1]) if isinstance(X, np.ndarray) else _used_columns(X)
        self._width = len(self._columns) + 1  # the last holds the length of all other columns

        sample = X[:: 1 + X.shape[0] // _SAMPLE]
        if isinstance(sample, np.ndarray):
            height, stored = len(sample), np.count_nonzero(sample, axis=0)
        else:
            sample = _select_columns(sample, self._columns)[:, :-1]
            height, stored = sample.shape[0], sample.count_nonzero(axis=0)
        self._origin = np.zeros(self._width)
        if kernel.ignores_origin and len(full := np.flatnonzero(2 * stored > height)):
            values = (
                sample[:, full] if isinstance(sample, np.ndarray) else sample[:, full].toarray()
            )
            self._origin[full] = np.sort(values, axis=0)[height // 2]
            stored[full] = np.count_nonzero(values != self._origin[full], axis=0)
        self._terms = max(1.0, stored.sum() / max(height, 1))
        self._is_sparse = self._terms < _SPARSE_SHARE * self._width - 4

    def origin(self, width: int) -> Floats:
        """Return the origin in the matrix's own columns."""
        origin = np.zeros(width)
        origin[self._columns] = self._origin[:-1]
        return origin

    def bytes_per_row(self, dtype: Real) -> float:
        return 36 * self._terms if self._is_sparse else self._width * np.dtype(dtype).itemsize

    def place(self, X: Matrix, numbers: Integers, dtype: Real, pool: ThreadPool) -> KernelOperator:
        """Return some rows of a matrix as points. A sparse matrix may be wider than the first."""
        if self._is_sparse:
            rows = as_rows(self._move_sparse(X, numbers), pool)
            assert isinstance(rows, Sparse)
            traits, careful = self._traits(dtype, rows.squared_norms)
            return SparseVectors(traits, np.arange(rows.n_samples), self._kernel, rows, careful)

        matrix, norms = np.empty((len(numbers), self._width), dtype), np.empty(len(numbers))
        height = 1 + _CHUNK_CELLS // self._width

        def job(share: slice) -> None:
            for start in range(share.start, share.stop, height):
                run = slice(start, min(start + height, share.stop))
                moved = self._move_dense(X[numbers[run]])
                with np.errstate(over="ignore"):  # the traits tell if float32 is too narrow
                    matrix[run], norms[run] = moved, np.einsum("ij,ij->i", moved, moved)

        pool.run(job, len(numbers), 4 * matrix.size)
        traits, careful = self._traits(dtype, norms)
        with np.errstate(over="ignore"):
            return DenseVectors(traits, self._kernel, matrix, norms.astype(dtype), careful)

    def _move_dense(self, X: Matrix) -> Floats:
        if isinstance(X, np.ndarray) and X.shape[1] == len(self._columns):
            moved = np.zeros((len(X), self._width))
            moved[:, :-1] = X
        else:
            moved = _select_columns(csr_array(X), self._columns).toarray()
        moved -= self._origin
        moved *= self._scale
        return moved

    def _move_sparse(self, X: Matrix, numbers: Integers) -> Any:
        moved = _select_columns(csr_array(X[numbers]), self._columns)
        if self._origin.any():
            moved = moved - kron(np.ones((len(numbers), 1)), csr_array(self._origin[None]), "csr")
        moved.data *= self._scale
        # One type of index, so that one compiled loop serves.
        moved.indices = moved.indices.astype(np.int32, copy=False)
        return moved

    def _traits(self, dtype: Real, squared_norms: Floats) -> tuple[KernelTraits, bool]:
        longest = float(squared_norms.max(initial=0.0))
        size, slope = self._kernel.size_and_slope(longest)
        error = _rounding(dtype, self._terms) * slope * longest + 2 * _rounding(dtype, 0) * size
        careful = self._kernel.name == "rbf" and dtype == np.float64 and error > _CANCELLATION
        if not size < math.sqrt(np.finfo(dtype).max):
            error = math.inf
        products = 0.04 * self._terms if self._is_sparse else 0.01 * self._width
        cost = (0.4 + products) * np.dtype(dtype).itemsize / 4
        return KernelTraits(
            dtype, cost, size, 1e-13 if careful else error, self._kernel.name == "linear"
        ), careful


def _used_columns(X: Any) -> Integers:
    used = np.zeros(X.shape[1], bool)
    used[X.indices] = True
    return np.flatnonzero(used)


def _select_columns(X: Any, columns: Integers) -> Any:
    """Keep the given columns of CSR rows, in float64, and add one for the length of the rest."""
    X = csr_array(X, dtype=np.float64, copy=True)
    X.sum_duplicates()
    places = np.searchsorted(columns, X.indices)
    known = np.append(columns, -1)[places] == X.indices
    if known.all():
        return csr_array((X.data, places, X.indptr), (X.shape[0], len(columns) + 1))
    owners = np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))
    rest = np.sqrt(np.bincount(owners[~known], X.data[~known] ** 2, X.shape[0]))
    kept = csr_array((X.data[known], (owners[known], places[known])), (X.shape[0], len(columns)))
    return hstack([kept, csr_array(rest[:, None])], format="csr")

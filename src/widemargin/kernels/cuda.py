"""The operator of a built-in kernel on a GPU, whose dot products come from cuBLAS.

The rows stay on the GPU. Only weights, indices and results cross to it or from it.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self, TypeAlias

import numpy as np

from widemargin.core.types import Floats
from widemargin.kernels.cancellation import GUARDED_ERROR, NEGLIGIBLE_EXPONENT, summation_error
from widemargin.kernels.dense import DenseOperator
from widemargin.kernels.functions import Kernel, Reals
from widemargin.kernels.operator import Index, KernelOperator
from widemargin.numerics.device import cupy
from widemargin.numerics.threads import ThreadPool

DeviceArray: TypeAlias = Any
"""A `cupy.ndarray`. CuPy is optional, and has no type annotations."""

_TILE_SIZE = 2**26  # values at a time: enough to hide the cost of a launch, in 512 MB


@dataclass(frozen=True, eq=False)
class CudaOperator(KernelOperator):
    """Dense rows in the memory of a GPU."""

    kernel: Kernel
    matrix: DeviceArray
    squared_norms: DeviceArray
    guards_cancellation: bool

    @classmethod
    def upload(cls, rows: DenseOperator) -> Self:
        """Return a copy of an operator on the GPU."""
        matrix = cupy().asarray(rows.matrix)
        squared_norms = cupy().asarray(rows.squared_norms)
        traits = replace(rows.traits, is_on_gpu=True)
        return cls(traits, rows.kernel, matrix, squared_norms, rows.guards_cancellation)

    def __len__(self) -> int:
        return len(self.matrix)

    def __getitem__(self, index: Index) -> Self:
        selected = index if isinstance(index, slice) else cupy().asarray(index)
        return replace(
            self, matrix=self.matrix[selected], squared_norms=self.squared_norms[selected]
        )

    def tiles(self, other: Self) -> Iterator[slice]:
        """Yield slices of these rows whose blocks against ``other`` take bounded memory."""
        tile_rows = 1 + _TILE_SIZE // max(len(other), 1)
        for start in range(0, len(self), tile_rows):
            yield slice(start, min(start + tile_rows, len(self)))

    def fill(self, other: Self, columns: slice, out: Reals) -> None:
        other = other[columns]
        for rows in self.tiles(other):
            out[rows] = self[rows]._values(other).get()

    def block(self, other: Self, pool: ThreadPool) -> Reals:
        block = np.empty((len(self), len(other)), self.traits.dtype)
        self.fill(other, slice(0, len(other)), block)
        return block

    def weighted_sums(self, weights: Reals, other: Self, pool: ThreadPool) -> Floats:
        device_weights = cupy().asarray(weights)
        if self.traits.is_linear:
            return np.asarray((device_weights @ self.matrix @ other.matrix.T).get(), np.float64)
        sums = cupy().zeros((len(weights), len(other)))
        for rows in self.tiles(other):
            pool.raise_if_cancelled()
            sums += device_weights[:, rows] @ self[rows]._values(other)
        return np.asarray(sums.get())

    def squared_distances(
        self, other: Self, max_error: float = math.inf, cutoff: float = 0.0
    ) -> DeviceArray:
        """Return ‖x − z‖² for each pair of rows, from ‖x‖² + ‖z‖² − 2x·z where that is accurate.

        A distance is recomputed from differences if it may be zero, or if it may be below
        ``cutoff`` with an error above ``max_error``.
        """
        block = self.matrix @ other.matrix.T
        if block.size:
            real = self.traits.dtype
            n_features = self.matrix.shape[1]
            _finish_distances()(
                self.squared_norms[:, None],
                other.squared_norms[None, :],
                self.matrix.ravel(),
                other.matrix.ravel(),
                np.int64(n_features),
                np.int64(len(other)),
                real(summation_error(real, n_features)),
                real(max_error),
                real(cutoff),
                block,
            )
        return block

    def _values(self, other: Self) -> DeviceArray:
        """Return K(self, other)."""
        kernel = self.kernel
        if kernel.name != "rbf":
            block = self.matrix @ other.matrix.T
            kernel.finish(block, self.squared_norms, other.squared_norms)
            return block
        is_guarded = self.guards_cancellation or other.guards_cancellation
        max_error = GUARDED_ERROR / kernel.gamma if is_guarded else math.inf
        block = self.squared_distances(other, max_error, NEGLIGIBLE_EXPONENT / kernel.gamma)
        return gaussian_weights(block, self.traits.dtype(0), kernel.gamma, out=block)


def gaussian_weights(
    squared_distances: DeviceArray, minimum: DeviceArray, gamma: float, out: DeviceArray
) -> DeviceArray:
    """Write exp(−γ·(d² − minimum)) to ``out``, in one pass, and return it."""
    return _gaussian()(squared_distances, minimum, out.dtype.type(gamma), out)


@cache
def _gaussian() -> Any:
    return cupy().ElementwiseKernel(
        "T squared_distance, T minimum, T gamma",
        "T weight",
        "weight = exp(gamma * (minimum - squared_distance))",
        "widemargin_gaussian",
    )


@cache
def _finish_distances() -> Any:
    """Return the kernel that turns dot products into squared distances. ``i`` is the flat index."""
    return cupy().ElementwiseKernel(
        "T left_norm, T right_norm, raw T left, raw T right, int64 n_features, int64 n_columns, "
        "T relative_error, T max_error, T cutoff",
        "T value",
        """
        const T norms = left_norm + right_norm;
        const T error = relative_error * norms;
        T distance = norms - 2 * value;
        if (distance <= 4 * error || (error > max_error && distance - error < cutoff)) {
            const ptrdiff_t x = i / n_columns * n_features;
            const ptrdiff_t z = i % n_columns * n_features;
            distance = 0;
            for (ptrdiff_t k = 0; k < n_features; ++k) {
                const T difference = left[x + k] - right[z + k];
                distance += difference * difference;
            }
        }
        value = distance
        """,
        "widemargin_finish_distances",
    )

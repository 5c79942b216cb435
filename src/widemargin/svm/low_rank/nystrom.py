"""Nyström features, from landmarks that are chosen by randomly pivoted Cholesky.

For landmarks Z with K(Z, Z) = LLᵀ, a row's features are φ(x) = L⁻¹·K(Z, x): the coordinates of its
projection on the landmarks' span, in the kernel's feature space. What the projection leaves out is
the row's residual, K(x, x) − ‖φ(x)‖². New landmarks are drawn in proportion to their residuals, a
block at a time (Chen, Epperly, Tropp and Webber, 2025). Earlier features do not change.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import lapack

from widemargin.core.types import Floats, Integers
from widemargin.kernels import gemm
from widemargin.kernels.functions import FloatType, Reals
from widemargin.kernels.operator import KernelOperator
from widemargin.numerics.threads import ThreadPool

_MIN_PIVOT = 100  # times the rounding error in a kernel value
_CANDIDATES_PER_LANDMARK = 6
_PROPOSALS_PER_LANDMARK = 1.5
_BLOCK_SIZE = 384  # landmarks that are added at a time
_TILE_ROWS = 192
_DIAGONAL_ROWS = 128


def feature_cost(n_landmarks: int, kernel_cost: float) -> float:
    """Return the time that one row's features take, in the units of `KernelTraits.cost`."""
    return n_landmarks * (kernel_cost + 0.005 * n_landmarks)


class FeatureMap:
    """Computes Nyström features, in the precision of an operator."""

    def __init__(self, landmarks: KernelOperator, inverse_factor: Floats, pool: ThreadPool) -> None:
        self.landmarks = landmarks.prepared(pool)
        self.inverse_factor = inverse_factor
        self._panels = gemm.pack(inverse_factor.astype(self.dtype, copy=False), pool)

    def __len__(self) -> int:
        return len(self.landmarks)

    @property
    def dtype(self) -> FloatType:
        return self.landmarks.traits.dtype

    def transform(self, rows: KernelOperator, pool: ThreadPool, out: Reals | None = None) -> Reals:
        """Return the features of some rows."""
        features = np.empty((len(rows), len(self)), self.dtype) if out is None else out

        def transform_chunk(chunk: slice) -> None:
            buffer = np.empty((_TILE_ROWS, len(self)), self.dtype)
            for start in range(chunk.start, chunk.stop, _TILE_ROWS):
                tile = slice(start, min(start + _TILE_ROWS, chunk.stop))
                block = buffer[: tile.stop - start]
                rows[tile].fill(self.landmarks, slice(0, len(self)), block)
                gemm.multiply(block, self._panels, 0, features[tile], is_triangular=True)

        pool.run(transform_chunk, len(rows), len(rows) * feature_cost(len(self), rows.traits.cost))
        return features

    def residuals(self, rows: KernelOperator, pool: ThreadPool) -> Floats:
        """Return K(x, x) − ‖φ(x)‖² for each of some rows."""
        features = self.transform(rows, pool)
        projected = np.einsum("ij,ij->i", features, features, dtype=np.float64)
        residuals: Floats = np.maximum(_diagonal(rows, pool) - projected, 0.0)
        return residuals


@dataclass(frozen=True, eq=False)
class Nystrom:
    """Some landmarks among the rows of a float64 operator, and L⁻¹."""

    operator: KernelOperator
    landmarks: Integers
    inverse_factor: Floats
    pool: ThreadPool

    @classmethod
    def empty(cls, operator: KernelOperator, pool: ThreadPool) -> Self:
        return cls(operator, np.empty(0, np.int64), np.empty((0, 0)), pool)

    def __len__(self) -> int:
        return len(self.landmarks)

    @cached_property
    def features(self) -> FeatureMap:
        """The features in float64."""
        return self.features_under(self.operator)

    def features_under(self, operator: KernelOperator) -> FeatureMap:
        """Return the features under another operator for the same rows, such as a float32 one."""
        return FeatureMap(operator[self.landmarks], self.inverse_factor, self.pool)

    def grown(self, size: int, weights: Floats, random: np.random.Generator) -> Self:
        """Return ``size`` landmarks, or fewer if they already span every row of positive weight.

        A row's chance of being added is in proportion to its weight times its residual.
        """
        nystrom = self
        is_open = weights > 0
        is_open[self.landmarks] = False
        queue = np.flatnonzero(is_open)
        queue = queue[_weighted_order(weights[queue], random)]
        while len(nystrom) < size and len(queue):
            count = min(size - len(nystrom), _BLOCK_SIZE)
            candidates, queue = np.split(queue, [_CANDIDATES_PER_LANDMARK * max(count, 64)])
            residuals = nystrom._residuals(candidates)
            is_useful = residuals > self._min_pivot
            candidates = candidates[is_useful][_weighted_order(residuals[is_useful], random)]
            proposals, others = np.split(candidates, [int(_PROPOSALS_PER_LANDMARK * count)])
            queue = np.concatenate([queue, others])
            if len(proposals):
                nystrom = nystrom.extended(proposals, count)
        return nystrom

    def extended(self, proposals: Integers, count: int) -> Self:
        """Add up to ``count`` of some rows, by a Cholesky factorisation with greedy pivots."""
        rows = self.operator[proposals]
        residual = np.asarray(rows.block(rows, self.pool), np.float64)
        known = np.empty((len(rows), 0))
        if len(self):
            known = np.asarray(self.features.transform(rows, self.pool), np.float64)
            residual -= known @ known.T
        factor, pivots, rank, _ = lapack.dpstrf(residual, self._min_pivot, lower=True)
        if not rank or residual.diagonal().max() <= self._min_pivot:
            return self
        count = min(count, rank)
        chosen = pivots[:count] - 1
        corner = lapack.dtrtri(np.tril(factor[:count, :count]), lower=True)[0]
        below = -(corner @ known[chosen]) @ self.inverse_factor
        inverse = np.block([[self.inverse_factor, np.zeros((len(self), count))], [below, corner]])
        landmarks = np.concatenate([self.landmarks, proposals[chosen]])
        return type(self)(self.operator, landmarks, np.ascontiguousarray(inverse), self.pool)

    def or_placeholder(self) -> Self:
        """Return these landmarks or, for a kernel that is all zeros, one whose feature is zero."""
        if len(self):
            return self
        return type(self)(self.operator, np.zeros(1, np.int64), np.zeros((1, 1)), self.pool)

    @property
    def _min_pivot(self) -> float:
        return _MIN_PIVOT * self.operator.traits.error * (1 + math.sqrt(len(self)))

    def _residuals(self, rows: Integers) -> Floats:
        if not len(self):
            return _diagonal(self.operator[rows], self.pool)
        return self.features.residuals(self.operator[rows], self.pool)


def _weighted_order(weights: Floats, random: np.random.Generator) -> Integers:
    """Return the order of a draw without replacement (Efraimidis and Spirakis, 2006)."""
    return np.argsort(random.standard_exponential(len(weights)) / weights)


def _diagonal(rows: KernelOperator, pool: ThreadPool) -> Floats:
    """Return K(x, x) for each row."""
    parts = (rows[start : start + _DIAGONAL_ROWS] for start in range(0, len(rows), _DIAGONAL_ROWS))
    return np.concatenate([part.block(part, pool).diagonal() for part in parts], dtype=np.float64)

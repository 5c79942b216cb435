"""The kernel operator: a set of rows that computes blocks of the kernel matrix against another.

Solvers and models reach a kernel only through this interface. `dense`, `sparse`, `cuda` and
`precomputed` implement it, and `factory` chooses among them.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self, TypeAlias

import numpy as np

from widemargin.core.types import Floats, Integers
from widemargin.kernels.functions import FloatType, Reals
from widemargin.kernels.gemm import ALIGNMENT
from widemargin.numerics.threads import ThreadPool
from widemargin.numerics.tiles import aligned_empty

Index: TypeAlias = Integers | slice

MAX_TILE_ROWS = 384
_MAX_TILE_COLUMNS = 8192
_TILE_SIZE = 2**18  # a tile stays in the processor's cache from its product to its last use
_LOAD_COST = 32  # loading a row costs as much as computing this many of its kernel values


@dataclass(frozen=True)
class KernelTraits:
    """The precision, cost and magnitude of an operator's kernel values."""

    dtype: FloatType
    cost: float
    """The time that one value takes, in the units of `WORK_PER_CALL`: very roughly nanoseconds."""
    size: float
    """An upper bound on the magnitude of a value."""
    error: float
    """A conservative estimate of the rounding error in one value."""
    is_linear: bool = False
    """If so, `weighted_sums` takes one pass over the rows, and no block is worth caching."""
    is_on_gpu: bool = False
    """If so, computing a block again is faster than reading it from the kernel cache."""


@dataclass(frozen=True, eq=False)
class KernelOperator(ABC):
    """Some rows under a kernel. Indexing selects a subset of them."""

    traits: KernelTraits

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, index: Index) -> Self: ...

    @abstractmethod
    def fill(self, other: Self, columns: slice, out: Reals) -> None:
        """Write K(self, other[columns]) into a C-ordered array. ``other`` must be `prepared`."""

    def prepared(self, pool: ThreadPool) -> Self:
        """Return the same rows, packed to be the right operand of many blocks."""
        return self

    def for_each_tile(
        self, other: Self, consume: Callable[[slice, Reals], None], pool: ThreadPool
    ) -> None:
        """Call ``consume(columns, K(self, other[columns]))`` over all columns, in parallel."""
        other = other.prepared(pool)
        n_rows = len(self)
        tile_columns = max(_TILE_SIZE // n_rows // ALIGNMENT, 1) * ALIGNMENT
        tile_columns = min(tile_columns, _MAX_TILE_COLUMNS)

        def compute_chunk(chunk: slice) -> None:
            first = chunk.start * ALIGNMENT
            last = min(chunk.stop * ALIGNMENT, len(other))
            buffer = aligned_empty((n_rows * min(tile_columns, last - first),), self.traits.dtype)
            for start in range(first, last, tile_columns):
                columns = slice(start, min(start + tile_columns, last))
                tile = buffer[: n_rows * (columns.stop - start)].reshape(n_rows, -1)
                self.fill(other, columns, tile)
                consume(columns, tile)

        work = (n_rows + _LOAD_COST) * len(other) * self.traits.cost
        pool.run(compute_chunk, math.ceil(len(other) / ALIGNMENT), work)

    def block(self, other: Self, pool: ThreadPool) -> Reals:
        """Return K(self, other)."""
        block = np.empty((len(self), len(other)), self.traits.dtype)
        other = other.prepared(pool)
        tile_rows = max(_TILE_SIZE // max(len(other), 1), int(self.traits.cost) * 12, 1)

        def compute_chunk(chunk: slice) -> None:
            for start in range(chunk.start, chunk.stop, tile_rows):
                rows = slice(start, min(start + tile_rows, chunk.stop))
                self[rows].fill(other, slice(0, len(other)), block[rows])

        pool.run(compute_chunk, len(self), block.size * self.traits.cost)
        return block

    def weighted_sums(self, weights: Reals, other: Self, pool: ThreadPool) -> Floats:
        """Return weights @ K(self, other), tile by tile, without storing the whole block."""
        sums = np.zeros((len(weights), len(other)))
        other = other.prepared(pool)

        def accumulate(tile_weights: Reals, columns: slice, tile: Reals) -> None:
            sums[:, columns] += tile_weights @ tile

        for start in range(0, len(self), MAX_TILE_ROWS):
            rows = slice(start, start + MAX_TILE_ROWS)
            self[rows].for_each_tile(other, partial(accumulate, weights[:, rows]), pool)
        return sums


@dataclass(frozen=True, eq=False)
class IndexedOperator(KernelOperator):
    """An operator that refers to its rows by index, so that selecting some copies no data."""

    indices: Integers

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, index: Index) -> Self:
        return replace(self, indices=self.indices[index])

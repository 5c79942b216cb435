"""Points between which a kernel yields blocks. Solvers and models ask for nothing else."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, TypeAlias

import numpy as np

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats, Integers, Matrix
from widemargin.kernels.functions import Reals
from widemargin.kernels.gemm import ALIGNMENT, aligned_empty
from widemargin.numerics.jit import jit
from widemargin.numerics.threads import ThreadPool

Index: TypeAlias = Integers | slice

TILE_HEIGHT = 384
_TILE_CELLS = 2**18  # a tile stays in the processor's cache from its product to its last use
_MOST_TILE_WIDTH = 8192
_FETCH = 32  # to fetch a point costs as much as this many of its values


@dataclass(frozen=True)
class KernelTraits:
    """What a solver should know about a kernel's values."""

    dtype: type[np.floating[Any]]
    cost: float
    """The time that one value takes, in the units of `WORK_PER_CALL`: very roughly nanoseconds."""
    size: float
    """No value is larger."""
    error: float
    """An estimate, on the high side, of what rounding can do to one value."""
    is_linear: bool = False
    """If so, `combine` costs a pass over the points, and no block is worth storing."""


@dataclass(frozen=True, eq=False)
class KernelOperator(ABC):
    """Some of the points of one space."""

    traits: KernelTraits

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, index: Index) -> Self: ...

    @abstractmethod
    def fill(self, other: Self, run: slice, block: Reals) -> None:
        """Write K(self, other[run]) into a block in C order. The other must be `prepared`."""

    def prepared(self, pool: ThreadPool) -> Self:
        """Return the same points, ready to be the right side of many blocks."""
        return self

    def sweep(self, other: Self, use: Callable[[slice, Reals], None], pool: ThreadPool) -> None:
        """Pass K(self, other) to ``use`` by runs of columns, on the team's threads."""
        height, other = len(self), other.prepared(pool)
        width = min(max(_TILE_CELLS // height // ALIGNMENT, 1) * ALIGNMENT, _MOST_TILE_WIDTH)

        def job(share: slice) -> None:
            first, last = share.start * ALIGNMENT, min(share.stop * ALIGNMENT, len(other))
            space = aligned_empty((height * min(width, last - first),), self.traits.dtype)
            for start in range(first, last, width):
                run = slice(start, min(start + width, last))
                tile = space[: height * (run.stop - start)].reshape(height, -1)
                self.fill(other, run, tile)
                use(run, tile)

        work = (height + _FETCH) * len(other) * self.traits.cost
        pool.run(job, -(-len(other) // ALIGNMENT), work)

    def block(self, other: Self, pool: ThreadPool) -> Reals:
        """Return K(self, other)."""
        block, other = np.empty((len(self), len(other)), self.traits.dtype), other.prepared(pool)
        height = max(_TILE_CELLS // max(len(other), 1), int(self.traits.cost) * 12, 1)

        def job(share: slice) -> None:
            for start in range(share.start, share.stop, height):
                run = slice(start, min(start + height, share.stop))
                self[run].fill(other, slice(0, len(other)), block[run])

        pool.run(job, len(self), block.size * self.traits.cost)
        return block

    def combine(self, weights: Floats, other: Self, pool: ThreadPool) -> Floats:
        """Return weights·K(self, other), without ever holding the block."""
        sums, other = np.zeros((len(weights), len(other))), other.prepared(pool)

        def add(factors: Floats, run: slice, tile: Reals) -> None:
            sums[:, run] += factors @ tile

        for start in range(0, len(self), TILE_HEIGHT):
            some = slice(start, start + TILE_HEIGHT)
            self[some].sweep(other, partial(add, weights[:, some]), pool)
        return sums


@dataclass(frozen=True, eq=False)
class Numbered(KernelOperator):
    """Points known by their row numbers, so that choosing some copies no data."""

    numbers: Integers

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: Index) -> Self:
        return replace(self, numbers=self.numbers[index])


@dataclass(frozen=True, eq=False)
class Tabulated(Numbered):
    """Points whose kernel values lie in a square table."""

    table: Reals

    def fill(self, other: Self, run: slice, block: Reals) -> None:
        _gather(self.table, self.numbers, other.numbers[run], block)


@dataclass(frozen=True, eq=False)
class Called(Numbered):
    """Rows for a user's function of two matrices."""

    function: Callable[[Any, Any], Any]
    matrix: Matrix

    def fill(self, other: Self, run: slice, block: Reals) -> None:
        values = self.function(self.matrix[self.numbers], other.matrix[other.numbers[run]])
        values = np.asarray(values.toarray() if hasattr(values, "toarray") else values, np.float64)
        if values.shape != block.shape or not np.isfinite(values).all():
            raise InputError(
                "The kernel must return a finite number for each pair of rows, here in the shape "
                f"{block.shape}. It returned the shape {values.shape}"
                + ("." if np.isfinite(values).all() else ", with NaN or infinity.")
            )
        block[:] = values


@jit
def _gather(table: Reals, rows: Integers, columns: Integers, block: Reals) -> None:
    for i in range(len(rows)):
        source, line = table[rows[i]], block[i]
        for j in range(len(columns)):
            line[j] = source[np.uint64(columns[j])]

"""The kernel cache, and the kernel matrix of a dual that is read through it.

A cache holds kernel rows: one training row's kernel values against one group of training rows. With
a group for each class, the subproblems of one-vs-one share the values within a class. Those of
one-vs-rest share a single group, and so all the values.

Storing a kernel row costs about as much as computing one over a few hundred features. So a row is
cached only once recomputing it has cost that much: on first use for images, and after several uses
when there are few features. Eviction is least recently used (LRU).
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np

from widemargin.core.types import Floats, Integers
from widemargin.kernels.functions import Reals
from widemargin.kernels.operator import MAX_TILE_ROWS, KernelOperator
from widemargin.numerics.jit import inline_sum, jit
from widemargin.numerics.memory import free_bytes
from widemargin.numerics.threads import ThreadPool

# For one value, in the units of `KernelTraits.cost`.
_STORE_COST = 3.0
_READ_COST = 0.25

# A kernel matrix is computed in full if that takes at most this work, within these sizes.
_SMALL_WORK = 2**22
_ALWAYS_SMALL_ROWS = 512
_MAX_SMALL_ROWS = 2048

_SUMS_PER_PASS = 2048  # so many sums stay in the L1 cache while the kernel rows are read
_UNCHECKED_BYTES = 2**24  # finding the free memory would slow a fit that needs no more than this
_NONE = -1


def kernel_cache_bytes(requested: float | None) -> float:
    """Return the memory for all the kernel caches of a fit: at most 3/4 of what is free.

    The default is the power of two between an eighth and a quarter of the free memory.
    """
    free = free_bytes()
    return min(requested or 2.0 ** (free.bit_length() - 3), 0.75 * free)


def fits_in_cache(size: float, requested: float | None) -> bool:
    """Return whether so many bytes are within `kernel_cache_bytes`."""
    if size <= _UNCHECKED_BYTES:
        return size <= (requested or math.inf)
    return size <= kernel_cache_bytes(requested)


class KernelCache:
    """An LRU cache of the kernel rows of any training row against one group. Not thread-safe."""

    def __init__(self, operator: KernelOperator, group: slice, max_bytes: float) -> None:
        self.group = group
        self.n_columns = group.stop - group.start
        self._operator = operator
        self._group_operator: KernelOperator | None = None  # packed on first use
        row_bytes = max(self.n_columns, 1) * np.dtype(operator.traits.dtype).itemsize
        n_slots = min(len(operator), int(max_bytes // row_bytes))
        self._row_of_slot = np.full(n_slots, _NONE)
        self._slot_of_row = np.full(len(operator), _NONE)
        self._last_used = np.zeros(n_slots, np.int64)
        self._n_misses = np.zeros(len(operator), np.int32)
        self._clock = 0

    def subtract(self, rows: Integers, weights: Floats, out: Floats, pool: ThreadPool) -> None:
        """Subtract weights @ K(rows, group) from ``out``."""
        operator = self._operator
        if operator.traits.is_linear or operator.traits.is_on_gpu:
            out -= operator[rows].weighted_sums(weights[None], operator[self.group], pool)[0]
            return
        self._clock += 1
        slots = self._slot_of_row[rows]
        is_hit = slots != _NONE
        if is_hit.any():
            self._subtract_hits(slots[is_hit], weights[is_hit], out, pool)
        missed_rows = rows[~is_hit]
        missed_weights = weights[~is_hit]
        for start in range(0, len(missed_rows), MAX_TILE_ROWS):
            batch = slice(start, start + MAX_TILE_ROWS)
            self._subtract_misses(missed_rows[batch], missed_weights[batch], out, pool)

    def evict_other_groups(self) -> None:
        """Evict the rows from outside the group, which no other pair of classes will need."""
        rows = self._row_of_slot
        self._evict(np.flatnonzero((rows < self.group.start) | (rows >= self.group.stop)))

    @cached_property
    def _storage(self) -> Reals:
        """The cached rows. The operating system commits the memory only as they are written."""
        return np.empty((len(self._row_of_slot), self.n_columns), self._operator.traits.dtype)

    def _subtract_hits(
        self, slots: Integers, weights: Floats, out: Floats, pool: ThreadPool
    ) -> None:
        def subtract_chunk(columns: slice) -> None:
            _subtract_rows(self._storage, slots, weights, columns.start, out[columns])

        self._last_used[slots] = self._clock
        pool.run(subtract_chunk, self.n_columns, len(slots) * self.n_columns * _READ_COST)

    def _subtract_misses(
        self, rows: Integers, weights: Floats, out: Floats, pool: ThreadPool
    ) -> None:
        """Compute the rows, subtract them, and cache those that are worth it."""
        if self._group_operator is None:
            self._group_operator = self._operator[self.group].prepared(pool)
        self._n_misses[rows] += 1
        admitted = np.flatnonzero(self._n_misses[rows] * self._operator.traits.cost >= _STORE_COST)
        slots = self._free_slots(len(admitted))
        admitted = admitted[: len(slots)]
        storage = self._storage if len(slots) else None
        all_tile_rows = np.arange(len(rows))

        def consume(columns: slice, tile: Reals) -> None:
            _subtract_rows(tile, all_tile_rows, weights, 0, out[columns])
            if storage is not None:
                _store_rows(tile, admitted, storage, slots, columns.start)

        self._operator[rows].for_each_tile(self._group_operator, consume, pool)
        self._slot_of_row[rows[admitted]] = slots
        self._row_of_slot[slots] = rows[admitted]
        self._last_used[slots] = self._clock

    def _free_slots(self, count: int) -> Integers:
        """Return up to ``count`` empty slots, evicting by LRU but never a row of this product."""
        slots = np.argsort(self._last_used, kind="stable")[:count] if count else np.arange(0)
        slots = slots[self._last_used[slots] < self._clock]
        self._evict(slots)
        return slots

    def _evict(self, slots: Integers) -> None:
        rows = self._row_of_slot[slots]
        self._slot_of_row[rows[rows != _NONE]] = _NONE
        self._row_of_slot[slots] = _NONE
        self._last_used[slots] = 0


class KernelMatrix:
    """The kernel matrix of one dual, whose rows are the groups of some kernel caches in order."""

    def __init__(
        self, operator: KernelOperator, caches: Sequence[KernelCache], spare_bytes: float
    ) -> None:
        self.traits = operator.traits
        self.spare_bytes = spare_bytes
        """The memory for the kernel cache of a submatrix."""
        self._operator = operator
        self._caches = caches
        self._rows = np.concatenate([np.arange(c.group.start, c.group.stop) for c in caches])
        affordable_rows = max(_ALWAYS_SMALL_ROWS, math.sqrt(_SMALL_WORK / self.traits.cost))
        self.is_small = len(self._rows) <= min(affordable_rows, _MAX_SMALL_ROWS)
        """Whether computing the full matrix is faster than many working sets."""
        self._full: Reals | None = None

    @classmethod
    def of(cls, operator: KernelOperator, max_bytes: float) -> Self:
        """Return the matrix of all an operator's rows, with a kernel cache of its own."""
        cache = KernelCache(operator, slice(0, len(operator)), 0.75 * max_bytes)
        return cls(operator, [cache], 0.25 * max_bytes)

    def restrict(self, rows: Integers) -> "KernelMatrix":
        """Return the submatrix of some rows."""
        return KernelMatrix.of(self._operator[self._rows[rows]], self.spare_bytes)

    def block(self, rows: Integers, pool: ThreadPool) -> Reals:
        """Return K(rows, rows), for sorted rows. If they are all the rows, it is kept."""
        is_full = len(rows) == len(self._rows)
        if is_full and self._full is not None:
            return self._full
        operator = self._operator[self._rows[rows]]
        block = operator.block(operator, pool)
        if is_full:
            self._full = block
        return block

    def release(self) -> None:
        """Free the full matrix. It is recomputed if it is needed again."""
        self._full = None

    def update_gradient(self, changes: Floats, gradient: Floats, pool: ThreadPool) -> None:
        """Subtract K @ changes from the gradient, for a change in the dual coefficients."""
        changed = np.flatnonzero(changes != 0)
        if self._full is not None:
            _subtract_rows(self._full, changed, changes[changed], 0, gradient)
            return
        start = 0
        for cache in self._caches:
            stop = start + cache.n_columns
            cache.subtract(self._rows[changed], changes[changed], gradient[start:stop], pool)
            start = stop


@jit
def _subtract_rows(
    matrix: Reals, rows: Integers, weights: Floats, first_column: int, out: Floats
) -> None:
    """Subtract weights @ matrix[rows, first_column : first_column + len(out)] from ``out``."""
    for start in range(0, len(out), _SUMS_PER_PASS):
        sums = out[start : start + _SUMS_PER_PASS]
        column = first_column + start
        for k in range(0, len(rows) - 3, 4):
            _subtract_four_rows(
                matrix[rows[k], column:],
                matrix[rows[k + 1], column:],
                matrix[rows[k + 2], column:],
                matrix[rows[k + 3], column:],
                weights[k : k + 4],
                sums,
            )
        for k in range(len(rows) // 4 * 4, len(rows)):
            row = matrix[rows[k], column:]
            weight = weights[k]
            for j in range(len(sums)):
                sums[j] -= weight * row[j]


@inline_sum
def _subtract_four_rows(
    row0: Reals, row1: Reals, row2: Reals, row3: Reals, weights: Floats, sums: Floats
) -> None:
    w0, w1, w2, w3 = weights[0], weights[1], weights[2], weights[3]
    for j in range(len(sums)):
        sums[j] -= w0 * row0[j] + w1 * row1[j] + w2 * row2[j] + w3 * row3[j]


@jit
def _store_rows(
    tile: Reals, rows: Integers, storage: Reals, slots: Integers, first_column: int
) -> None:
    for k in range(len(rows)):
        source = tile[rows[k]]
        target = storage[slots[k], first_column:]
        for j in range(len(source)):
            target[j] = source[j]

"""The kernel matrix of a dual: products with it, blocks of it, and a cache of its lines.

A line is one point's kernel values against one group of points. With a group for each class, the
pairs of one-against-one share the lines within a class, and one-against-rest shares them all.

To store a line costs about as much as computing one in a few hundred dimensions. So a line is
stored only once computing it again and again has cost as much as that: at once for images, and
after several uses for a few columns.
"""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from widemargin.core.types import Floats, Integers
from widemargin.kernels.functions import Reals
from widemargin.kernels.operator import TILE_HEIGHT, KernelOperator
from widemargin.numerics.jit import inline_sum, jit
from widemargin.numerics.threads import ThreadPool

_STORE_COST, _READ_COST = 3.0, 0.25
_ALWAYS_WHOLE, _MOST_WHOLE, _WHOLE_WORK = 512, 2048, 2**22
_RUN = 2048  # so many sums stay in the fastest cache while lines stream past


class Lines:
    """The lines from any point to one group. One thread at a time may use them."""

    def __init__(self, points: KernelOperator, group: slice, budget: float) -> None:
        self._points, self.group = points, group
        self.n_features = group.stop - group.start
        line_bytes = max(self.n_features, 1) * np.dtype(points.traits.dtype).itemsize
        self._owners = np.full(min(len(points), int(budget // line_bytes)), -1)
        self._used = np.zeros(len(self._owners), np.int64)
        self._members: KernelOperator | None = None
        self._clock = 0
        self._slots = np.full(len(points), -1)
        self._requests = np.zeros(len(points), np.int32)

    def subtract(self, numbers: Integers, weights: Floats, sums: Floats, pool: ThreadPool) -> None:
        """Subtract a weighted sum of some points' lines, those in store first."""
        if self._points.traits.is_linear:
            sums -= self._points[numbers].combine(weights[None], self._points[self.group], pool)[0]
            return
        self._clock += 1
        slots = self._slots[numbers]
        stored = slots >= 0
        if stored.any():
            self._used[slots[stored]] = self._clock
            self._subtract_stored(slots[stored], weights[stored], sums, pool)
        numbers, weights = numbers[~stored], weights[~stored]
        for start in range(0, len(numbers), TILE_HEIGHT):
            run = slice(start, start + TILE_HEIGHT)
            self._subtract_new(numbers[run], weights[run], sums, pool)

    def forget_strangers(self) -> None:
        """Free the lines of points outside the group, which no other pair of classes needs."""
        self._evict(
            np.flatnonzero((self._owners < self.group.start) | (self._owners >= self.group.stop))
        )

    @cached_property
    def _store(self) -> Reals:
        """The system gives it memory only as lines are written."""
        return np.empty((len(self._owners), self.n_features), self._points.traits.dtype)

    def _subtract_stored(
        self, slots: Integers, weights: Floats, sums: Floats, pool: ThreadPool
    ) -> None:
        def job(share: slice) -> None:
            _subtract_lines(self._store, slots, weights, share.start, sums[share])

        pool.run(job, self.n_features, len(slots) * self.n_features * _READ_COST)

    def _subtract_new(
        self, numbers: Integers, weights: Floats, sums: Floats, pool: ThreadPool
    ) -> None:
        self._members = (self._members or self._points[self.group]).prepared(pool)
        self._requests[numbers] += 1
        worthy = np.flatnonzero(self._requests[numbers] * self._points.traits.cost >= _STORE_COST)
        slots, places = self._make_room(len(worthy)), np.arange(len(numbers))
        worthy, store = worthy[: len(slots)], self._store if len(slots) else None

        def use(run: slice, tile: Reals) -> None:
            _subtract_lines(tile, places, weights, 0, sums[run])
            if store is not None:
                _copy_lines(tile, worthy, store, slots, run.start)

        self._points[numbers].sweep(self._members, use, pool)
        self._slots[numbers[worthy]], self._owners[slots] = slots, numbers[worthy]
        self._used[slots] = self._clock

    def _make_room(self, count: int) -> Integers:
        """Return the slots that are empty or least recently used, but none that is in use now."""
        slots = np.argsort(self._used, kind="stable")[:count] if count else np.arange(0)
        slots = slots[self._used[slots] < self._clock]
        self._evict(slots)
        return slots

    def _evict(self, slots: Integers) -> None:
        owners = self._owners[slots]
        self._slots[owners[owners >= 0]] = -1
        self._owners[slots], self._used[slots] = -1, 0


class Gram:
    """The kernel matrix of some groups of points, one after another."""

    def __init__(self, points: KernelOperator, parts: Sequence[Lines], spare: float) -> None:
        """``spare`` is the memory for the lines of any smaller matrix that is made from this."""
        self.traits, self._points, self._parts, self.spare = points.traits, points, parts, spare
        self._numbers = np.concatenate([np.arange(p.group.start, p.group.stop) for p in parts])
        affordable = max(_ALWAYS_WHOLE, math.sqrt(_WHOLE_WORK / points.traits.cost))
        self.is_whole = len(self._numbers) <= min(affordable, _MOST_WHOLE)
        """Whether to compute it all at once, which is then quicker than picking working sets."""
        self._whole: Reals | None = None

    @classmethod
    def of(cls, points: KernelOperator, budget: float) -> "Gram":
        """Return the matrix of all the points, with a cache of its own."""
        return cls(points, [Lines(points, slice(0, len(points)), 0.75 * budget)], 0.25 * budget)

    def restrict(self, index: Integers) -> "Gram":
        return Gram.of(self._points[self._numbers[index]], self.spare)

    def block(self, index: Integers, pool: ThreadPool) -> Reals:
        """Return the square block of some rows. If the matrix `is_whole`, they are all rows."""
        if self._whole is not None:
            return self._whole
        points = self._points[self._numbers[index]]
        block = points.block(points, pool)
        self._whole = block if self.is_whole else None
        return block

    def release(self) -> None:
        """Give up the whole block, which can be made again."""
        self._whole = None

    def subtract(self, changes: Floats, residual: Floats, pool: ThreadPool) -> None:
        """Subtract K·changes from the residual."""
        moved = np.flatnonzero(changes != 0)
        if len(moved) and self.is_whole:
            whole = self.block(np.arange(len(changes)), pool)
            _subtract_lines(whole, moved, changes[moved], 0, residual)
            return
        start = 0
        for part in self._parts:
            sums = residual[start : start + part.n_features]
            part.subtract(self._numbers[moved], changes[moved], sums, pool)
            start += part.n_features


@jit
def _subtract_lines(
    lines: Reals, chosen: Integers, weights: Floats, first: int, sums: Floats
) -> None:
    for start in range(0, len(sums), _RUN):
        run, at = sums[start : start + _RUN], first + start
        for k in range(0, len(chosen) - 3, 4):
            a, b = lines[chosen[k], at:], lines[chosen[k + 1], at:]
            c, d = lines[chosen[k + 2], at:], lines[chosen[k + 3], at:]
            _subtract_four(a, b, c, d, weights[k : k + 4], run)
        for k in range(len(chosen) // 4 * 4, len(chosen)):
            line, weight = lines[chosen[k], at:], weights[k]
            for j in range(len(run)):
                run[j] -= weight * line[j]


@inline_sum
def _subtract_four(a: Reals, b: Reals, c: Reals, d: Reals, weights: Floats, sums: Floats) -> None:
    p, q, r, s = weights[0], weights[1], weights[2], weights[3]
    for j in range(len(sums)):
        sums[j] -= p * a[j] + q * b[j] + r * c[j] + s * d[j]


@jit
def _copy_lines(tile: Reals, chosen: Integers, store: Reals, slots: Integers, first: int) -> None:
    for k in range(len(chosen)):
        source, line = tile[chosen[k]], store[slots[k], first:]
        for j in range(len(source)):
            line[j] = source[j]

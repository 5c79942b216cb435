"""The exact linear scan.

A block of float32 dot products, less all that rounding could have added, gives each row a floor
under its Euclidean distance. Only the rows whose floor is within a query's shortlist have their
true distance taken. The lowest floors go first, so that the shortlist is short from the start.

The Manhattan distance has no such product, and is taken for every row.
"""

from typing import Any

import numpy as np

from widemargin.core.types import Floats, Integers, Matrix
from widemargin.kernels.functions import Kernel, Reals
from widemargin.kernels.gemm import aligned_empty
from widemargin.kernels.operator import KernelOperator
from widemargin.kernels.vectors import InputTransform
from widemargin.neighbors.distances import distance
from widemargin.neighbors.shortlist import Found, offer, put_in_order
from widemargin.neighbors.sketch import fit_sketcher
from widemargin.numerics.jit import inline, jit
from widemargin.numerics.rows import Rows, prefetch_row
from widemargin.numerics.threads import ThreadPool
from widemargin.numerics.validation import as_rows

_QUERIES, _ROWS = 48, 2**16  # in a block
_RUN = 64
_WHOLE_ROW = 1024
_CACHED_VALUES = 2**15


class Scan:
    def __init__(self, X: Matrix, is_manhattan: bool, pool: ThreadPool) -> None:
        self._rows, self._is_manhattan = as_rows(X, pool), is_manhattan
        if is_manhattan:
            return
        self._sketcher = fit_sketcher(X)
        self.short_rows = short = self.shorten(X, pool)
        self._frame, numbers = InputTransform(Kernel("linear"), short), np.arange(X.shape[0])
        self._points = self._frame.place(short, numbers, np.float32, pool)
        self.fits_float32 = 1e-15 < self._points.traits.size < 1e15
        if not self.fits_float32:
            self._points = self._frame.place(short, numbers, np.float64, pool)
        self._points = self._points.prepared(pool)
        # The worst case, which must also cover the square root in a sketch.
        terms = (
            short.shape[1]
            if isinstance(short, np.ndarray)
            else 2 * int(np.diff(short.indptr).max())
        )
        rounding = np.finfo(self._points.traits.dtype).eps
        self._trust = 1 - 2 * (terms + 8) * float(rounding) - 1e-6 * bool(self._sketcher)
        self._lengths = self._floor_lengths(self._points)

    def shorten(self, X: Matrix, pool: ThreadPool) -> Matrix:
        """Return the rows' sketches if they are of use, and otherwise the rows."""
        return self._sketcher.sketch(X, pool) if self._sketcher else X

    def search(self, queries: Matrix, count: int, radius: float, pool: ThreadPool) -> Found:
        asked, found = as_rows(queries, pool), Found.blank(queries.shape[0], count, radius)
        points = None
        if not self._is_manhattan:
            short = self.shorten(queries, pool)
            points = self._frame.place(
                short, np.arange(asked.n_samples), self._points.traits.dtype, pool
            )

        def job(share: slice) -> None:
            space = (
                aligned_empty(
                    (_QUERIES * min(self._rows.n_samples, _ROWS),), self._points.traits.dtype
                )
                if points
                else None
            )
            for start in range(share.start, share.stop, _QUERIES):
                pool.raise_if_cancelled()
                block = slice(start, min(start + _QUERIES, share.stop))
                if points is None or not points.traits.size < 1e15 * max(
                    1.0, self._points.traits.size
                ):
                    self._measure_all(asked, block, found, pool)
                else:
                    self._sift(points[block], asked, start, found, space)
            sort_lists(found, share.start, share.stop)

        pool.run(
            job,
            asked.n_samples,
            min(asked.n_samples * self._rows.values.size / 16, pool.workers * 2**24),
        )
        return found

    def _sift(
        self, some: KernelOperator, asked: Rows, first: int, found: Found, space: Any
    ) -> None:
        lengths = self._floor_lengths(some)
        leads, firsts = (
            np.empty(2 * found.rows.shape[1]),
            np.empty(2 * found.rows.shape[1], np.int64),
        )
        waiting = np.empty(len(firsts) + 2 * _RUN, np.int64)
        for start in range(0, self._rows.n_samples, _ROWS):
            run = slice(start, min(start + _ROWS, self._rows.n_samples))
            products = space[: len(some) * (run.stop - start)].reshape(len(some), -1)
            some.fill(self._points, run, products)
            _sift(
                products,
                lengths,
                self._lengths[run],
                asked,
                first,
                self._rows,
                start,
                found,
                leads,
                firsts,
                waiting,
            )

    def _measure_all(self, asked: Rows, block: slice, found: Found, pool: ThreadPool) -> None:
        rows = self._rows
        height = 1 + _CACHED_VALUES * rows.n_samples // max(rows.values.size, 1)
        for start in range(0, rows.n_samples, 32 * height):
            pool.raise_if_cancelled()
            _measure(
                asked,
                block.start,
                block.stop,
                rows,
                start,
                min(start + 32 * height, rows.n_samples),
                height,
                self._is_manhattan,
                found,
            )

    def _floor_lengths(self, points: Any) -> Reals:
        return np.asarray(self._trust * points.squared_norms, points.traits.dtype)


@jit
def _sift(
    products: Reals,
    lengths: Reals,
    row_lengths: Reals,
    asked: Rows,
    first: int,
    rows: Rows,
    start: int,
    found: Found,
    leads: Floats,
    firsts: Integers,
    waiting: Integers,
) -> None:
    for q, floors in enumerate(products):
        distances, numbers = found.distances[first + q], found.rows[first + q]
        for j in range(len(floors)):
            floors[j] = row_lengths[j] - (floors[j] + floors[j])
        for k in range(len(leads)):
            leads[k], firsts[k] = distances[0] - lengths[q], -1
        for j in range(0, len(floors), _RUN):
            if _any_within(floors[j : j + _RUN], leads[0]):
                for k in range(j, min(j + _RUN, len(floors))):
                    offer(leads, firsts, floors[k], k)
        count = 0
        for j in firsts:
            if j >= 0:
                waiting[count], floors[j], count = start + j, np.nan, count + 1
        measure_each(asked, first + q, rows, waiting[:count], distances, numbers)
        count = 0
        for j in range(0, len(floors), _RUN):
            limit = distances[0] - lengths[q]
            # Nothing can displace a full list of exact matches with lower numbers.
            if (distances[0] > 0 or start + j < numbers[0]) and _any_within(
                floors[j : j + _RUN], limit
            ):
                for k in range(j, min(j + _RUN, len(floors))):
                    waiting[count] = start + k
                    count += floors[k] <= limit
            if count >= _RUN or j + _RUN >= len(floors):
                measure_each(asked, first + q, rows, waiting[:count], distances, numbers)
                count = 0


@inline
def measure_each(
    asked: Rows, q: int, rows: Rows, chosen: Any, distances: Floats, numbers: Integers
) -> None:
    """Offer some rows at their Euclidean distances, fetching each one step ahead."""
    for c in range(len(chosen)):
        if c + 1 < len(chosen):
            prefetch_row(rows, int(chosen[c + 1]), _WHOLE_ROW)
        j = int(chosen[c])
        offer(distances, numbers, distance(asked, q, rows, j, False), j)


@inline
def _any_within(floors: Reals, limit: float) -> bool:
    is_within = False
    for k in range(len(floors)):
        is_within |= floors[k] <= limit
    return is_within


@jit
def _measure(
    asked: Rows,
    first: int,
    last: int,
    rows: Rows,
    start: int,
    stop: int,
    height: int,
    is_manhattan: bool,
    found: Found,
) -> None:
    for top in range(start, stop, height):
        for q in range(first, last):
            for j in range(top, min(top + height, stop)):
                offer(
                    found.distances[q], found.rows[q], distance(asked, q, rows, j, is_manhattan), j
                )


@jit
def sort_lists(found: Found, first: int, last: int) -> None:
    for q in range(first, last):
        put_in_order(found.distances[q], found.rows[q])

"""The exact linear scan.

A block of float32 dot products, less all that rounding could have added, gives each row a floor
under its Euclidean distance. Only the rows whose floor is within a query's shortlist have their
true distance taken. The lowest floors go first, so that the shortlist is short from the start.

The Manhattan distance has no such product, and is taken for every row.
"""

from typing import Any

import numpy as np

from widemargin.compute.admit import as_rows
from widemargin.compute.jit import inline, jit
from widemargin.compute.kernels import Kernel, Reals
from widemargin.compute.panels import aligned_empty
from widemargin.compute.points import Points
from widemargin.compute.rows import Rows, prefetch_row
from widemargin.compute.threads import Team
from widemargin.compute.vectors import Frame
from widemargin.core.arrays import Floats, Integers, Matrix
from widemargin.neighbors.distances import distance
from widemargin.neighbors.shortlist import Found, offer, put_in_order
from widemargin.neighbors.sketch import fit_sketcher

_QUERIES, _ROWS = 48, 2**16  # in a block
_RUN = 64
_WHOLE_ROW = 1024
_CACHED_VALUES = 2**15


class Scan:
    def __init__(self, X: Matrix, is_manhattan: bool, team: Team) -> None:
        self._rows, self._is_manhattan = as_rows(X, team), is_manhattan
        if is_manhattan:
            return
        self._sketcher = fit_sketcher(X)
        self.short_rows = short = self.shorten(X, team)
        self._frame, numbers = Frame(Kernel("linear"), short), np.arange(X.shape[0])
        self._points = self._frame.place(short, numbers, np.float32, team)
        self.fits_float32 = 1e-15 < self._points.traits.size < 1e15
        if not self.fits_float32:
            self._points = self._frame.place(short, numbers, np.float64, team)
        self._points = self._points.prepared(team)
        # The worst case, which must also cover the square root in a sketch.
        terms = (
            short.shape[1]
            if isinstance(short, np.ndarray)
            else 2 * int(np.diff(short.indptr).max())
        )
        rounding = np.finfo(self._points.traits.dtype).eps
        self._trust = 1 - 2 * (terms + 8) * float(rounding) - 1e-6 * bool(self._sketcher)
        self._lengths = self._floor_lengths(self._points)

    def shorten(self, X: Matrix, team: Team) -> Matrix:
        """Return the rows' sketches if they are of use, and otherwise the rows."""
        return self._sketcher.sketch(X, team) if self._sketcher else X

    def search(self, queries: Matrix, count: int, radius: float, team: Team) -> Found:
        asked, found = as_rows(queries, team), Found.blank(queries.shape[0], count, radius)
        points = None
        if not self._is_manhattan:
            short = self.shorten(queries, team)
            points = self._frame.place(
                short, np.arange(asked.height), self._points.traits.dtype, team
            )

        def job(share: slice) -> None:
            space = (
                aligned_empty(
                    (_QUERIES * min(self._rows.height, _ROWS),), self._points.traits.dtype
                )
                if points
                else None
            )
            for start in range(share.start, share.stop, _QUERIES):
                team.checkpoint()
                block = slice(start, min(start + _QUERIES, share.stop))
                if points is None or not points.traits.size < 1e15 * max(
                    1.0, self._points.traits.size
                ):
                    self._measure_all(asked, block, found, team)
                else:
                    self._sift(points[block], asked, start, found, space)
            sort_lists(found, share.start, share.stop)

        team.run(
            job, asked.height, min(asked.height * self._rows.values.size / 16, team.workers * 2**24)
        )
        return found

    def _sift(self, some: Points, asked: Rows, first: int, found: Found, space: Any) -> None:
        lengths = self._floor_lengths(some)
        leads, firsts = (
            np.empty(2 * found.rows.shape[1]),
            np.empty(2 * found.rows.shape[1], np.int64),
        )
        waiting = np.empty(len(firsts) + 2 * _RUN, np.int64)
        for start in range(0, self._rows.height, _ROWS):
            run = slice(start, min(start + _ROWS, self._rows.height))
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

    def _measure_all(self, asked: Rows, block: slice, found: Found, team: Team) -> None:
        rows = self._rows
        height = 1 + _CACHED_VALUES * rows.height // max(rows.values.size, 1)
        for start in range(0, rows.height, 32 * height):
            team.checkpoint()
            _measure(
                asked,
                block.start,
                block.stop,
                rows,
                start,
                min(start + 32 * height, rows.height),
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

"""Locality-sensitive hashing with multiple probes (Charikar, 2002; Lv and others, 2007).

Each table files a row under the sides that it takes of some random planes, placed at the medians so
that buckets fill evenly. A query looks in its own buckets, then in those across the planes that it
is nearest to, until it has met a budget of rows. Their true distances decide, among those
that a sketch does not rule out.

The budget is set by trial: some of the rows serve as queries, against the exact answer. It grows
until enough of their neighbours are found, and other rows then measure the recall. A search that
falls short of rows is done again exactly, so that a query always gets as many as it asks for.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin.core.types import Floats, Integers, Matrix
from widemargin.neighbors.brute import Scan, measure_each, sort_lists
from widemargin.neighbors.shortlist import BLANK, Found, offer
from widemargin.numerics.jit import inline, inline_sum, jit
from widemargin.numerics.prefetch import prefetch_run
from widemargin.numerics.rows import Rows
from widemargin.numerics.threads import ThreadPool
from widemargin.numerics.validation import as_rows

_TABLES, _BUCKET, _MOST_BITS = 16, 8, 22
_FLIPPED_BITS = 8
_TRIAL_ROWS = 300
_AHEAD = 6
_UNSEEN = 1.25  # a sketch seldom shows more of a squared distance than one part in this


class _Tables(NamedTuple):
    starts: NDArray[np.uint32]
    members: NDArray[np.uint32]
    flips: Integers
    """Sets of a query's least sure bits, as masks over their ranks, the likeliest first."""
    sketches: NDArray[np.float32]
    """With no columns if the rows have none."""


class Hashing:
    def __init__(self, X: Matrix, count: int, recall: float, seed: int, pool: ThreadPool) -> None:
        self._exact, self._rows, height = Scan(X, False, pool), as_rows(X, pool), X.shape[0]
        self._bits = min(max(1, round(math.log2(height / _BUCKET))), _MOST_BITS)
        random, short = np.random.default_rng(seed), self._exact.short_rows
        self._columns = (
            np.arange(short.shape[1]) if isinstance(short, np.ndarray) else np.unique(short.indices)
        )
        self._planes = random.standard_normal((len(self._columns), _TABLES * self._bits))
        self._medians = np.median(self._project(short[:: 1 + height // 2000]), axis=0)

        codes = np.vstack(
            [self._codes(short[start : start + 4096]) for start in range(0, height, 4096)]
        ).T
        counts = np.array([np.bincount(line + 1, minlength=2**self._bits + 1) for line in codes])
        members = np.argsort(codes, axis=1, kind="stable").astype(np.uint32, order="C")
        ranks = min(self._bits, _FLIPPED_BITS)
        flips = sorted(
            range(2**ranks),
            key=lambda mask: sum((r + 1) ** 2 for r in range(ranks) if mask >> r & 1),
        )
        self._tables = _Tables(
            counts.cumsum(axis=1).astype(np.uint32), members, np.array(flips), self._sketches(short)
        )

        trial, check = np.array_split(random.permutation(height)[: 2 * _TRIAL_ROWS], 2)
        self._count, self._budget = min(count + 1, height), 4.0 * count
        truth = self._exact.search(X[trial], self._count, np.inf, pool)
        while self._budget < height and self._try(X[trial], truth, pool)[1] < recall:
            self._budget *= 1.3
        check = check if len(check) else trial
        self.recall = self._try(
            X[check], self._exact.search(X[check], self._count, np.inf, pool), pool
        )[0]

    def search(self, queries: Matrix, count: int, radius: float, pool: ThreadPool) -> Found:
        budget = int(self._budget * max(1, count / self._count) ** 0.5) + count
        if budget >= self._rows.n_samples:
            return self._exact.search(queries, count, radius, pool)
        asked, found = as_rows(queries, pool), Found.blank(queries.shape[0], count, radius)
        short = self._exact.shorten(queries, pool)
        margins, sketches = self._project(short) - self._medians, self._sketches(short)

        def job(share: slice) -> None:
            met, candidates = np.zeros(self._rows.n_samples, np.bool_), np.empty(budget, np.uint32)
            probes, floors = (
                np.empty((_TABLES, 1 + _FLIPPED_BITS), np.int64),
                np.zeros(budget, np.float32),
            )
            leads = Found.blank(1, 2 * count, np.inf)
            _search(
                self._tables,
                margins,
                sketches,
                asked,
                share.start,
                share.stop,
                self._rows,
                found,
                met,
                candidates,
                probes,
                floors,
                leads,
            )
            sort_lists(found, share.start, share.stop)

        pool.run(job, asked.n_samples, asked.n_samples * budget * 50)
        if math.isinf(radius) and len(lacking := np.flatnonzero(found.rows[:, -1] == BLANK)):
            found.distances[lacking], found.rows[lacking] = self._exact.search(
                queries[lacking], count, radius, pool
            )
        return found

    def _try(self, queries: Matrix, truth: Found, pool: ThreadPool) -> tuple[float, float]:
        """Return the recall of rows other than each query's own, and that less two errors."""
        found = self.search(queries, self._count, np.inf, pool).distances[
            :, -max(1, self._count - 1) :
        ]
        recalls = (found <= truth.distances[:, -1:]).mean(axis=1)
        return float(recalls.mean()), float(
            recalls.mean() - 2 * recalls.std() / math.sqrt(len(recalls))
        )

    def _project(self, short: Any) -> Floats:
        return np.asarray(
            (short if isinstance(short, np.ndarray) else short[:, self._columns]) @ self._planes
        )

    def _codes(self, short: Matrix) -> Integers:
        sides = (self._project(short) > self._medians).reshape(-1, _TABLES, self._bits)
        return np.asarray(sides @ (1 << np.arange(self._bits)))

    def _sketches(self, short: Any) -> NDArray[np.float32]:
        is_short = short.shape[1] < self._rows.n_features and self._exact.fits_float32
        return short.astype(np.float32) if is_short else np.empty((short.shape[0], 0), np.float32)


@jit
def _search(
    tables: _Tables,
    margins: Floats,
    sketches: Any,
    asked: Rows,
    first: int,
    last: int,
    rows: Rows,
    found: Found,
    met: Any,
    candidates: Any,
    probes: Integers,
    floors: Any,
    leads: Found,
) -> None:
    for q in range(first, last):
        _plan_probes(margins[q], probes)
        chosen = candidates[: _gather(tables, probes, met, candidates)]
        distances, numbers = found.distances[q], found.rows[q]
        for j in chosen:
            met[j] = False
        if sketches.shape[1]:
            firsts, count = leads.rows[0], 0
            _rank_by_sketch(
                tables.sketches, sketches[q], chosen, floors, leads.distances[0], firsts
            )
            for c in firsts:
                if c < len(chosen):
                    firsts[count], floors[c], count = chosen[c], np.nan, count + 1
            measure_each(asked, q, rows, firsts[:count], distances, numbers)
            count = 0
            for c in range(len(chosen)):
                chosen[count] = chosen[c]
                count += _UNSEEN * floors[c] <= distances[0]
            chosen = chosen[:count]
        measure_each(asked, q, rows, chosen, distances, numbers)


@inline
def _plan_probes(margins: Floats, probes: Integers) -> None:
    """Give each table's line its code, then its least sure bits. It uses the margins up."""
    bits = len(margins) // len(probes)
    for t, line in enumerate(probes):
        own, code = margins[t * bits : (t + 1) * bits], 0
        for b in range(bits):
            code, own[b] = code | (own[b] > 0) << b, abs(own[b])
        line[0] = code
        for rank in range(1, min(bits + 1, len(line))):
            least = 0
            for b in range(bits):
                least = b if own[b] < own[least] else least
            line[rank], own[least] = 1 << least, np.inf


@inline
def _gather(tables: _Tables, probes: Integers, met: Any, candidates: Any) -> int:
    count = 0
    for mask in tables.flips:
        for t, line in enumerate(probes):
            code = line[0]
            for rank in range(1, len(line)):
                code ^= line[rank] * (mask >> rank - 1 & 1)
            for j in tables.members[t, tables.starts[t, code] : tables.starts[t, code + 1]]:
                candidates[np.uint64(count)] = j
                count += not met[j]
                met[j] = True
                if count == len(candidates):
                    return count
    return count


@inline
def _rank_by_sketch(
    sketches: Any, sketch: Any, chosen: Any, floors: Any, leads: Floats, firsts: Integers
) -> None:
    for k in range(len(leads)):
        leads[k], firsts[k] = np.inf, BLANK
    for c in range(len(chosen)):
        if c + _AHEAD < len(chosen):
            prefetch_run(sketches[chosen[c + _AHEAD]], 0, len(sketch))
        floors[c] = _rough_distance(sketch, sketches[chosen[c]])
        offer(leads, firsts, floors[c], c)


@inline_sum
def _rough_distance(x: Any, z: Any) -> float:
    total = np.float32(0)
    for k in range(len(x)):
        total += (x[k] - z[k]) * (x[k] - z[k])
    return float(total)

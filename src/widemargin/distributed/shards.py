"""Blocks of data, and the one thing that can be asked of them: a sum over all."""

import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any, Protocol

from widemargin.distributed.disk_cache import CacheEntry, DiskCache
from widemargin.numerics.blocks import Block, Blocks, Job, Sums
from widemargin.numerics.threads import ThreadPool


class Shards(Blocks, Protocol):
    def derive(self, change: Callable[[Any], Iterable[Block]]) -> "Shards":
        """Return the blocks that ``change`` makes of each of these."""


def sum_results(parts: Iterable[Sums]) -> Sums:
    """Add in order, so that the same shares give the same bits."""

    def add(left: Any, right: Any) -> Any:
        sums = [a + b for a, b in zip(left, right, strict=True)]
        return left._make(sums) if hasattr(left, "_make") else tuple(sums)

    return reduce(add, parts)


class Shard:
    """One process's blocks: a recipe, and its results on disk from the first use on.

    Only the recipe is pickled. Wherever it is sent, the blocks are made again from the source.
    """

    def __init__(
        self, make: Callable[..., Iterable[Block]], allowance: int, parent: "Shard | None" = None
    ) -> None:
        self._make, self._allowance, self._parent = make, allowance, parent
        self._stored: list[tuple[CacheEntry, CacheEntry]] | None = None
        self._making = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Shard, (self._make, self._allowance, self._parent)

    def derive(self, change: Callable[[Any], Iterable[Block]]) -> "Shard":
        return Shard(change, self._allowance, self)

    def total(self, job: Job[Sums], pool: ThreadPool) -> Sums:
        stored = self._fill()

        def load(thread: int) -> Iterator[Block]:
            for inputs, notes in stored[thread :: pool.workers]:
                pool.raise_if_cancelled()
                yield inputs.load(), notes.load()

        threads = range(max(1, min(pool.workers, len(stored))))
        return sum_results(pool.map(lambda thread: job(load(thread)), threads))

    def _fill(self) -> list[tuple[CacheEntry, CacheEntry]]:
        with self._making:
            if self._stored is None:
                self._stored = list(self._store(DiskCache(self._allowance)))
            return self._stored

    def _store(self, spool: DiskCache) -> Iterator[tuple[CacheEntry, CacheEntry]]:
        if self._parent is None:
            yield from ((spool.store(inputs), spool.store(notes)) for inputs, notes in self._make())
            return
        for stored, notes in self._parent._fill():
            old = stored.load()
            for new, new_notes in self._make((old, notes.load())):
                yield stored if new is old else spool.store(new), spool.store(new_notes)


@dataclass(frozen=True)
class LocalShards:
    """Blocks on this machine's disk, shared among a team's threads."""

    shard: Shard
    pool: ThreadPool

    def total(self, job: Job[Sums]) -> Sums:
        return self.shard.total(job, self.pool)

    def derive(self, change: Callable[[Any], Iterable[Block]]) -> "LocalShards":
        return LocalShards(self.shard.derive(change), self.pool)

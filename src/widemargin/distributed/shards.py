"""Shards: the blocks of rows that one process holds, and sums over them."""

import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any, Protocol

from widemargin.distributed.disk_cache import CacheEntry, DiskCache
from widemargin.numerics.blocks import Block, Blocks, Job, Sums
from widemargin.numerics.threads import ThreadPool


class Shards(Blocks, Protocol):
    """All the blocks of a data set, in this process or on the workers of a cluster."""

    def derive(self, transform: Callable[[Any], Iterable[Block]]) -> "Shards":
        """Return the blocks that ``transform`` makes of each of these, computed on first use."""


def sum_results(parts: Iterable[Sums]) -> Sums:
    """Add tuples field by field, in order, so that the same partial sums give the same bits."""

    def add(left: Any, right: Any) -> Any:
        sums = [a + b for a, b in zip(left, right, strict=True)]
        return tuple(sums) if type(left) is tuple else type(left)(*sums)  # a named tuple

    return reduce(add, parts)


class Shard:
    """One process's blocks, which are made on first use and then cached on disk.

    The cache is not pickled, so a shard that is sent to another worker reads its source again.

    Parameters
    ----------
    make : callable
        Returns the blocks: ``make()``, or ``make(block)`` for each block of the parent.
    resident_bytes : int
        How much of the cache may stay in memory.
    parent : Shard, optional
        The shard that this one is derived from.
    """

    def __init__(
        self,
        make: Callable[..., Iterable[Block]],
        resident_bytes: int,
        parent: "Shard | None" = None,
    ) -> None:
        self._make = make
        self._resident_bytes = resident_bytes
        self._parent = parent
        self._stored: list[tuple[CacheEntry, CacheEntry]] | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Shard, (self._make, self._resident_bytes, self._parent)

    def derive(self, transform: Callable[[Any], Iterable[Block]]) -> "Shard":
        return Shard(transform, self._resident_bytes, self)

    def total(self, job: Job[Sums], pool: ThreadPool) -> Sums:
        """Run a job over all the blocks. Each thread takes a fixed share of them."""
        stored = self._entries()

        def load(thread: int) -> Iterator[Block]:
            for inputs, metadata in stored[thread :: pool.workers]:
                pool.raise_if_cancelled()
                yield inputs.load(), metadata.load()

        threads = range(max(1, min(pool.workers, len(stored))))
        return sum_results(pool.map(lambda thread: job(load(thread)), threads))

    def _entries(self) -> list[tuple[CacheEntry, CacheEntry]]:
        with self._lock:
            if self._stored is None:
                self._stored = list(self._store(DiskCache(self._resident_bytes)))
            return self._stored

    def _store(self, cache: DiskCache) -> Iterator[tuple[CacheEntry, CacheEntry]]:
        if self._parent is None:
            for inputs, metadata in self._make():
                yield cache.store(inputs), cache.store(metadata)
            return
        for inputs_entry, metadata_entry in self._parent._entries():
            parent_inputs = inputs_entry.load()
            for inputs, metadata in self._make((parent_inputs, metadata_entry.load())):
                # Inputs that pass through unchanged are not written a second time.
                entry = inputs_entry if inputs is parent_inputs else cache.store(inputs)
                yield entry, cache.store(metadata)


@dataclass(frozen=True)
class LocalShards:
    """Blocks on this machine's disk, shared among the threads of a pool."""

    shard: Shard
    pool: ThreadPool

    def total(self, job: Job[Sums]) -> Sums:
        return self.shard.total(job, self.pool)

    def derive(self, transform: Callable[[Any], Iterable[Block]]) -> "LocalShards":
        return LocalShards(self.shard.derive(transform), self.pool)

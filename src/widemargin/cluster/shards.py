"""Blocks of data, and the one thing that can be asked of them: a sum over all."""

import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any, Protocol, TypeAlias, TypeVar

from widemargin.cluster.spool import Spool, Stored
from widemargin.compute.threads import Team

Sums = TypeVar("Sums", bound=tuple[Any, ...])

Item: TypeAlias = tuple[Any, Any]
"""A block's inputs, and what else is known of its rows."""

Job: TypeAlias = Callable[[Iterable[Any]], Sums]
"""Sums some items, or none, into a tuple of things that add up: numbers, arrays or lists.

It keeps no state, so any worker can take over from one that is lost.
"""


class Blocks(Protocol):
    """All that a solver knows about where its data lie."""

    def total(self, job: Job[Sums]) -> Sums:
        """Make one pass over the data."""


class Shards(Blocks, Protocol):
    def derive(self, change: Callable[[Any], Iterable[Item]]) -> "Shards":
        """Return the blocks that ``change`` makes of each of these."""


def add_up(parts: Iterable[Sums]) -> Sums:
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
        self, make: Callable[..., Iterable[Item]], allowance: int, parent: "Shard | None" = None
    ) -> None:
        self._make, self._allowance, self._parent = make, allowance, parent
        self._stored: list[tuple[Stored, Stored]] | None = None
        self._making = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Shard, (self._make, self._allowance, self._parent)

    def derive(self, change: Callable[[Any], Iterable[Item]]) -> "Shard":
        return Shard(change, self._allowance, self)

    def total(self, job: Job[Sums], team: Team) -> Sums:
        stored = self._fill()

        def load(thread: int) -> Iterator[Item]:
            for inputs, notes in stored[thread :: team.workers]:
                team.checkpoint()
                yield inputs.load(), notes.load()

        threads = range(max(1, min(team.workers, len(stored))))
        return add_up(team.map(lambda thread: job(load(thread)), threads))

    def _fill(self) -> list[tuple[Stored, Stored]]:
        with self._making:
            if self._stored is None:
                self._stored = list(self._store(Spool(self._allowance)))
            return self._stored

    def _store(self, spool: Spool) -> Iterator[tuple[Stored, Stored]]:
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
    team: Team

    def total(self, job: Job[Sums]) -> Sums:
        return self.shard.total(job, self.team)

    def derive(self, change: Callable[[Any], Iterable[Item]]) -> "LocalShards":
        return LocalShards(self.shard.derive(change), self.team)

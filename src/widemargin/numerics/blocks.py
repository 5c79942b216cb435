"""The map-reduce protocol of sharded data: a solver can ask only for a sum over all the blocks."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol, TypeAlias, TypeVar

Sums = TypeVar("Sums", bound=tuple[Any, ...])

Block: TypeAlias = tuple[Any, Any]
"""A block's features, and its per-row data such as the targets."""

Job: TypeAlias = Callable[[Iterable[Any]], Sums]
"""Reduces zero or more blocks to a tuple of additive parts: numbers, arrays or lists.

It is stateless, so any worker can take over from one that fails.
"""


class Blocks(Protocol):
    """Blocks of rows in memory, on disk or on a cluster."""

    def total(self, job: Job[Sums]) -> Sums:
        """Run the job in one pass over the data, and return the sum of its results."""

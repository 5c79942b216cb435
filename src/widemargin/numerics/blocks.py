"""Blocks of rows as a solver sees them: all that it can ask for is a sum over all of them."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol, TypeAlias, TypeVar

Sums = TypeVar("Sums", bound=tuple[Any, ...])

Block: TypeAlias = tuple[Any, Any]
"""A block's inputs, and what else is known of its rows."""

Job: TypeAlias = Callable[[Iterable[Any]], Sums]
"""Sums some items, or none, into a tuple of things that add up: numbers, arrays or lists.

It keeps no state, so any worker can take over from one that is lost.
"""


class Blocks(Protocol):
    """All that a solver knows about where its data lie."""

    def total(self, job: Job[Sums]) -> Sums:
        """Make one pass over the data."""

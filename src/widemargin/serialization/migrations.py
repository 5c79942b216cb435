"""The chain of migrations that brings an older document up to the current format.

A migration takes the plain document of one version and returns that of the next. It uses neither
the runtime classes nor the current schema, so it stays correct however they change.
"""

from collections.abc import Callable

from widemargin.serialization import format_1
from widemargin.serialization.container import Document
from widemargin.serialization.file_schema import FORMAT_VERSION

_MIGRATIONS: dict[int, Callable[[Document], Document]] = {1: format_1.to_format_2}
"""By the version that each reads."""


def migrate(document: Document, version: int) -> Document:
    """Return a document of the given version in the current format."""
    for old_version in range(version, FORMAT_VERSION):
        document = _MIGRATIONS[old_version](document)
    return document

"""The arguments that a trained model's methods share with `train` and `learn`."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any, TypeAlias

from widemargin.core.exceptions import InputError
from widemargin.core.options import option
from widemargin.io.options import ReadOptions

if TYPE_CHECKING:
    from distributed import Client

    Cluster: TypeAlias = str | Client
    """The word "local", the address of a Dask scheduler, or a client."""

Columns: TypeAlias = str | int | Sequence[str | int]
"""One column or several, each a name or else a position from 1."""


def as_read_options(keywords: Mapping[str, Any]) -> ReadOptions:
    """Return the keywords that override guesses about a file, and refuse any other by name."""
    known = [field.name for field in fields(ReadOptions)]
    if name := min(keywords.keys() - known, default=None):
        raise InputError(
            f"There is no option {name!r}. A learner's parameter is given to train as "
            f"{option('parameters', {name: keywords[name]})}."
        )
    return ReadOptions(**keywords)


def as_columns(columns: Columns) -> Sequence[str | int]:
    """Return one column or several as a sequence."""
    return [columns] if isinstance(columns, str | int) else columns


def label_map(map_label: Mapping[Any, Any] | None) -> dict[str, str]:
    """Return ``map_label`` as strings. An empty one leaves a label's rows out."""
    return {str(old): "" if new is None else str(new) for old, new in (map_label or {}).items()}

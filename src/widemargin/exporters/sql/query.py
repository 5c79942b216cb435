"""Assemble the query."""

from collections.abc import Sequence

from widemargin.inference.model import TrainedModel


def to_sql(
    model: TrainedModel, dialect: str | None, table: str | None, keep: Sequence[str | int]
) -> str:
    """Return one SELECT that gives the columns of `predict` for each row of a table."""
    raise NotImplementedError

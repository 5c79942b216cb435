"""Decide which rows must stay in one fold, and say so.

They are the rows of the user's groups, exact copies, and without those groups also the rows that
share a repeating identifier, and near-copies.
"""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from widemargin.core.options import option
from widemargin.core.types import Integers, Matrix
from widemargin.io.schema import Inputs, Schema
from widemargin.model_selection import copies, near_copies
from widemargin.preprocessing.table import TableEncoder
from widemargin.tasks.base import Targets

_MIN_REPEATING_FRACTION = 0.01  # fewer equal identifiers may be chance, and change no estimate

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Grouping:
    """The groups that were found among rows in memory."""

    groups: Integers | None
    n_copies: Integers | None
    validation: str
    """In words, how rows are held out."""


def find_groups(
    inputs: Inputs,
    y: Targets,
    encoder: TableEncoder | None,
    schema: Schema,
    given: pl.Series | None,
    features: Callable[[], Matrix],
) -> Grouping:
    """Return the groups of some rows. ``features`` gives them on a scale that suits a distance."""
    rows = np.arange(len(y))
    groups = rows
    kept_together = []
    if given is not None:
        groups = _codes(given)
        kept_together.append(rows_sharing(given.name))

    def keep_together(left: Integers, right: Integers, description: str) -> bool:
        """Join the groups of some pairs of rows, unless that leaves too few to split."""
        nonlocal groups
        joined = _join(groups, left, right)
        limit = max(copies.MAX_GROUP_FRACTION * len(y), np.bincount(groups).max())
        if is_splittable := bool(np.bincount(joined).max() <= limit):
            groups = joined
            kept_together.append(description)
        return is_splittable

    hashes = copies.hash_rows(inputs, encoder)
    rule = copies.copy_rule(inputs, encoder, hashes, y)
    equal_to = copies.codes_of(hashes)
    originals = np.where(rule.is_common(hashes), rows, equal_to)
    n_copies = None
    if (originals != rows).any() and keep_together(rows, originals, describe_copies(rule)):
        n_copies = copies.count_equal(originals, y) if rule.counts_once else None

    # Out of time, a model meets later rows of the same customers, as it will in use.
    if given is None and schema.time is None:
        if isinstance(inputs, pl.DataFrame) and encoder is not None:
            for name in repeating_identifiers(inputs, encoder):
                keep_together(rows, _codes(inputs.get_column(name)), rows_sharing(name))
        X = features()
        known = _join(groups, rows, equal_to)
        if near_copies.has_near_copies(X, y, known):
            description = f"near-copies of a row (to be exact, give {option('group', 'COLUMN')})"
            is_small = len(y) <= near_copies.MAX_ROWS
            if is_small and keep_together(*near_copies.near_copy_pairs(X, known), description):
                n_copies = copies.count_equal(groups, y)
            else:
                warn_of_near_copies()
    validation = describe_validation(schema, tuple(kept_together), rule)
    return Grouping(groups if kept_together else None, n_copies, validation)


def repeating_identifiers(table: pl.DataFrame, encoder: TableEncoder) -> Iterator[str]:
    """Yield the identifier columns whose values repeat, the one with the most values first."""
    columns = [table.get_column(name).drop_nulls() for name in encoder.identifiers]
    for column in sorted(columns, key=lambda column: -column.n_unique()):
        if len(column) - column.n_unique() > _MIN_REPEATING_FRACTION * len(table):
            yield column.name


def rows_sharing(column: str) -> str:
    return f"rows with the same {column!r}"


def describe_copies(rule: copies.CopyRule) -> str:
    return "copies of a row" + " (counted once)" * rule.counts_once


def describe_validation(
    schema: Schema, kept_together: tuple[str, ...], rule: copies.CopyRule | None = None
) -> str:
    """Return, and log, how rows are held out."""
    method = "cross-validation"
    if schema.time is not None:
        method = f"out-of-time validation on later values of {schema.time!r}"
    if schema.weight is not None:
        method += f", weighted by {schema.weight!r}"
    if kept_together:
        _log.info("These stay in one fold: %s", "; ".join(kept_together))
        method += f", keeping in one fold {' and '.join(kept_together)}"
    if rule is not None and rule.is_too_few:
        method += (
            f". There are under {copies.MIN_DISTINCT_ROWS} distinct rows, so the estimate holds "
            "only for new rows that equal one of them"
        )
    return method


def warn_of_near_copies() -> None:
    _log.warning(
        "Many rows are near-copies that share their target. They may fall in different folds, "
        "which flatters the estimate. Name the column that says whose they are with %s.",
        option("group", "COLUMN"),
    )


def _codes(column: pl.Series) -> Integers:
    """Return for each row the first row with its value. A missing value equals no other."""
    codes = copies.codes_of(column.hash().to_numpy())
    return np.where(column.is_null().to_numpy(), np.arange(len(column)), codes)


def _join(groups: Integers, left: Integers, right: Integers) -> Integers:
    """Return the groups after joining those of each pair of rows."""
    shape = len(groups), len(groups)
    graph = coo_array((np.ones(len(left), bool), (groups[left], groups[right])), shape)
    return np.asarray(connected_components(graph, directed=False)[1][groups], np.int64)

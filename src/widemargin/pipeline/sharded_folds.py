"""The folds of a sharded data set, which keep the same rows together as those in memory do.

No worker sees all the rows, so each row's fold hash is computed from the row alone: from its time,
its group, its identifier or its cells, whichever comes first. Equal hashes are one group.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from widemargin.core.types import Floats, Integers
from widemargin.io.schema import Inputs, Schema
from widemargin.model_selection import copies, near_copies
from widemargin.model_selection.copies import CopyRule, Hashes
from widemargin.model_selection.splits import (
    HashRange,
    RowMetadata,
    fold_hash,
    hash_folds,
    no_folds_error,
    period_starts,
)
from widemargin.pipeline import grouping
from widemargin.preprocessing.table import TableEncoder
from widemargin.tasks.base import Targets

_MAX_RANKED_GROUPS = 1000
_MAX_NEAR_COPY_ROWS = 20_000
_NEVER_HELD_OUT = 1.0


@dataclass(frozen=True, eq=False)
class Sample:
    """Evenly spread rows of a sharded source, in their order."""

    inputs: Inputs
    y: Targets
    group: pl.Series | None
    time: pl.Series | None


@dataclass(frozen=True, eq=False)
class FoldHasher:
    """Gives each row its fold hash."""

    folds: list[HashRange]
    validation: str
    encoder: TableEncoder | None = None
    copy_rule: CopyRule | None = None
    identifier: str | None = None
    few_groups: Hashes | None = None
    """The sorted hashes of all the groups, if they are too few to fill the folds by chance."""
    cutoff: float | None = None
    """The earliest time that is held out."""

    @classmethod
    def fit(
        cls,
        sample: Sample,
        schema: Schema,
        encoder: TableEncoder | None,
        n_samples: int,
        max_held_out: float,
    ) -> Self:
        folds = hash_folds(n_samples, max_held_out)
        if sample.time is not None:
            fraction = min(0.5, max_held_out / n_samples)
            (cutoff,) = period_starts(sample.time.to_numpy(), np.array([1 - fraction]))
            folds = [(0.0, float((sample.time >= cutoff).sum()) / len(sample.time))]
            return cls(folds, grouping.describe_validation(schema, ()), cutoff=float(cutoff))

        identifier = None
        groups = sample.group
        if groups is None and isinstance(sample.inputs, pl.DataFrame):
            assert encoder is not None
            identifier = next(grouping.repeating_identifiers(sample.inputs, encoder), None)
            groups = None if identifier is None else sample.inputs[identifier]
        if groups is not None:
            distinct = np.unique(groups.drop_nulls().hash().to_numpy())
            if len(distinct) < 2 and not groups.has_nulls():
                raise no_folds_error(by_time=False)
            kept_together = (grouping.rows_sharing(schema.group or groups.name),)
            return cls(
                folds,
                grouping.describe_validation(schema, kept_together),
                identifier=identifier,
                few_groups=distinct if 1 < len(distinct) <= _MAX_RANKED_GROUPS else None,
            )

        hashes = copies.hash_rows(sample.inputs, encoder)
        rule = copies.copy_rule(sample.inputs, encoder, hashes, sample.y)
        _check_near_copies(sample, encoder, hashes)
        has_copies = (copies.count_equal(hashes)[~rule.is_common(hashes)] > 1).any()
        validation = grouping.describe_validation(
            schema, (grouping.describe_copies(rule),) * bool(has_copies), rule
        )
        return cls(folds, validation, encoder, rule)

    def hash(
        self, inputs: Inputs, group: pl.Series | None, time: pl.Series | None, rows: Integers
    ) -> Floats:
        """Return the fold hashes of a block, whose rows have these numbers in the source."""
        own = fold_hash(rows)
        if time is not None:
            is_later = time.to_numpy() >= self.cutoff
            return np.where(is_later, own * self.folds[0][1], _NEVER_HELD_OUT)
        if self.copy_rule is not None:
            hashes = copies.hash_rows(inputs, self.encoder)
            return np.where(self.copy_rule.is_common(hashes), own, hashes / 2.0**64)
        if group is None:
            assert isinstance(inputs, pl.DataFrame)
            group = inputs.get_column(str(self.identifier))
        hashes = group.hash().to_numpy()
        shared = copies.mix(hashes) / 2.0**64
        if self.few_groups is not None:
            shared = self.few_groups.searchsorted(hashes) / len(self.few_groups)
        return np.where(group.is_null().to_numpy(), own, shared)

    def metadata(self, hashes: Floats, y: Targets, sample_weight: Floats) -> RowMetadata:
        """Return the groups and the copies among held-out rows, from their fold hashes."""
        groups = copies.codes_of(hashes)
        if (groups == np.arange(len(groups))).all():
            return RowMetadata(sample_weight)
        counts_once = self.copy_rule is not None and self.copy_rule.counts_once
        n_copies = copies.count_equal(groups, y) if counts_once else None
        return RowMetadata(sample_weight, groups, n_copies=n_copies)


def _check_near_copies(sample: Sample, encoder: TableEncoder | None, hashes: Hashes) -> None:
    """A row alone does not show its near-copies, so they can only be pointed out."""
    rows = slice(_MAX_NEAR_COPY_ROWS)
    inputs = sample.inputs[rows]
    if isinstance(inputs, pl.DataFrame):
        assert encoder is not None
        X = encoder.transform(inputs)
    else:
        X = inputs
    if near_copies.has_near_copies(X, sample.y[rows], copies.codes_of(hashes[rows])):
        grouping.warn_of_near_copies()

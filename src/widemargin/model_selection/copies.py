"""Find exact copies of rows, and tell them from rows that are equal by chance.

A copy that is held out while its original is trained on flatters every estimate. But a table of a
few discrete columns has many equal rows that are independent, and new rows will equal them too. So
equal rows are copies unless their values are common: the columns' own frequencies predict several
such rows, or many of them disagree on the target.
"""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array

from widemargin.core.types import Floats, Integers
from widemargin.io.schema import Inputs
from widemargin.metrics.intervals import Mask
from widemargin.preprocessing.stacking import map_cells
from widemargin.preprocessing.table import TableEncoder
from widemargin.tasks.base import Targets

Hashes: TypeAlias = NDArray[np.uint64]
SparseMatrix: TypeAlias = "csr_array[Any, tuple[int, int]]"

MIN_DISTINCT_ROWS = 30
"""Fewer cannot be cross-validated, so equal rows are then taken to be independent."""
MAX_GROUP_FRACTION = 0.2
"""A larger group would be more than a fold."""

_COMMON = 5  # equal rows, expected or seen with different targets
_IMPROBABLE = 0.01  # the expected number of equal rows
_MAX_DISCRETE_VALUES = 100


@dataclass(frozen=True, eq=False)
class CopyRule:
    """What some rows show about equal rows. It also applies to other rows of the same source."""

    common: Hashes
    """The hashes of the rows that are equal by chance."""
    counts_once: bool
    """Whether chance cannot explain the other equal rows, which then count once in validation."""

    is_too_few: bool = False
    """Whether rows repeat, and are too few to be kept in one fold."""

    def is_common(self, hashes: Hashes) -> Mask:
        return np.isin(hashes, self.common)


def hash_rows(inputs: Inputs, encoder: TableEncoder | None) -> Hashes:
    """Return a hash of each row that depends on no other row.

    In a table it covers the cells that give features, whatever their letter case.
    """
    if not isinstance(inputs, pl.DataFrame):
        X, indices = compact_columns(inputs)
        direction = mix(indices.astype(np.uint64)) / 2.0**64 + 0.5
        return mix((np.asarray(X @ direction) + 0.0).view(np.uint64))
    assert encoder is not None
    columns = [inputs.get_column(name) for name in encoder.columns]
    strings = [column for column in columns if column.dtype == pl.String]
    pairs = zip(strings, map_cells(_fold_case, strings), strict=True)
    folded = {column.name: cells.alias(column.name) for column, cells in pairs}
    normalised = [folded.get(column.name, column) for column in columns]
    return mix(pl.DataFrame(normalised).hash_rows().to_numpy())


def compact_columns(X: SparseMatrix) -> tuple[SparseMatrix, Integers]:
    """Return a matrix and its columns' indices, less the empty ones if it is mostly those."""
    if X.shape[1] <= X.nnz:
        return X, np.arange(X.shape[1])
    columns, indices = np.unique(X.indices, return_inverse=True)
    shape = X.shape[0], max(len(columns), 1)
    return csr_array((X.data, indices, X.indptr), shape), np.resize(columns, shape[1]).astype(int)


def _fold_case(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars().str.to_lowercase()


def mix(values: Hashes) -> Hashes:
    """Return SplitMix64's output for each value: a bijection that spreads every bit."""
    mixed: Hashes = values + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ mixed >> np.uint64(shift)) * np.uint64(factor)
    return np.asarray(mixed ^ mixed >> np.uint64(31))


def codes_of(*keys: NDArray[Any]) -> Integers:
    """Return for each row the number of the first row that has the same keys.

    >>> codes_of(np.array([7, 3, 7, 7]), np.array([0, 0, 0, 1])).tolist()
    [0, 1, 0, 3]
    """
    frame = pl.DataFrame({str(k): key for k, key in enumerate(keys)})
    first = pl.col("row").first().over(frame.columns).cast(pl.Int64)
    return frame.with_row_index("row").select(first).to_series().to_numpy()


def count_equal(*keys: NDArray[Any]) -> Integers:
    """Return for each row how many rows have the same keys, itself included."""
    codes = codes_of(*keys)
    return np.bincount(codes)[codes]


def copy_rule(inputs: Inputs, encoder: TableEncoder | None, hashes: Hashes, y: Targets) -> CopyRule:
    """Decide which of the equal rows are copies."""
    codes = codes_of(hashes)
    n_equal = np.bincount(codes)[codes]
    if round((1 / n_equal).sum()) < MIN_DISTINCT_ROWS:
        return CopyRule(np.unique(hashes), counts_once=False, is_too_few=bool(n_equal.max() > 1))
    is_repeated = n_equal > 1
    if not is_repeated.any():
        return CopyRule(hashes[:0], counts_once=True)
    if isinstance(inputs, pl.DataFrame):
        assert encoder is not None
        expected = _expected_equal_rows(inputs, encoder, codes)
    else:  # continuous values do not recur by chance, and discrete ones may
        is_discrete = len(np.unique(inputs.data[:100_000])) <= _MAX_DISCRETE_VALUES
        expected = np.full(len(y), float(is_discrete))
    is_disputed = (n_equal >= _COMMON) & (count_equal(hashes, y) < n_equal)
    is_common = is_repeated & (
        (expected >= _COMMON)
        | (is_disputed & (expected > _IMPROBABLE))
        | (n_equal > MAX_GROUP_FRACTION * len(y))
    )
    copies = expected[is_repeated & ~is_common]
    counts_once = not len(copies) or bool(np.median(copies) < _IMPROBABLE)
    return CopyRule(np.unique(hashes[is_common]), counts_once)


def _expected_equal_rows(frame: pl.DataFrame, encoder: TableEncoder, codes: Integers) -> Floats:
    """Return how many rows would equal each row by chance, if the columns were independent.

    Once that is improbable for all the rows that repeat, it is only an upper bound.
    """
    is_first = codes == np.arange(len(codes))
    distinct = frame.filter(is_first)
    counts = np.bincount(codes, minlength=len(codes))[is_first]
    texts = {term.name for term in encoder.texts}
    probabilities = np.ones(len(distinct))
    for name in encoder.columns:
        column = distinct.get_column(name)
        probabilities *= _match_probabilities(column, counts, is_text=name in texts)
        if len(frame) * probabilities[counts > 1].max() < _IMPROBABLE:
            break  # further columns can only lower it
    return np.asarray(len(frame) * probabilities[is_first.cumsum()[codes] - 1])


def _match_probabilities(column: pl.Series, counts: Integers, *, is_text: bool) -> Floats:
    """Return the probability that an independent row has each row's value in one column.

    The rows are distinct, and ``counts`` says how often each occurs. A value's frequency among the
    other rows is evidence that it recurs. Its own row's is evidence only as far as the column is
    discrete: wholly for categories and missing values, never for text, and for numbers by how
    fully they fill a grid.
    """
    codes = column.rank("dense").fill_null(0).to_numpy()
    others = (np.bincount(codes)[codes] - 1) / max(len(codes) - 1, 1)
    discreteness = 0.0 if is_text else 1.0
    if column.dtype != pl.String:
        steps = np.diff(column.drop_nulls().unique().sort().to_numpy())
        discreteness = float(steps.min() / np.median(steps)) if len(steps) else 1.0
    own = np.bincount(codes, counts)[codes] / counts.sum()
    return np.asarray(np.maximum(others, np.where(codes == 0, 1.0, discreteness) * own))

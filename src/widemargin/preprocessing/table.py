"""A table as features: each column is encoded on its own, so a linear model is a sum of curves.

Frames hold Float64 columns (finite or null) and String columns (stripped or null). The features
of the numbers come first, then those of the categories, then those of the texts.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise
from typing import Any, get_args

import numpy as np
import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.core.types import Matrix
from widemargin.preprocessing.categorical import CategoryColumn, fit_category
from widemargin.preprocessing.column_kinds import Reason, kind_of
from widemargin.preprocessing.numeric import NumberColumn, NumberRecipe, fit_number
from widemargin.preprocessing.sparse import Sparse, side_by_side
from widemargin.preprocessing.text import TextEncoder, fit_text

_REASONS: dict[Reason, str] = {
    "id": "ids or row numbers",
    "date": "dates",
    "constant": "constant",
    "empty": "empty",
}
_NAMES_SHOWN = 8


@dataclass(frozen=True)
class TextColumn:
    """A column of free text, with a vocabulary of its own."""

    name: str
    encoder: TextEncoder

    @property
    def n_features(self) -> int:
        return self.encoder.n_features

    def name_endings(self) -> list[str]:
        return [f" has {term}" for term in self.encoder.terms]


@dataclass(frozen=True)
class LeftOut:
    """A column that gives no features, and why."""

    name: str
    reason: Reason


@dataclass(frozen=True)
class TableEncoder:
    """What became of each column of a training table."""

    numbers: tuple[NumberColumn, ...]
    categories: tuple[CategoryColumn, ...]
    texts: tuple[TextColumn, ...]
    left_out: tuple[LeftOut, ...]

    def __post_init__(self) -> None:
        if not self.columns or len(set(self.columns)) < len(self.columns):
            raise ValueError("a table needs columns, each with a name of its own")

    @property
    def columns(self) -> tuple[str, ...]:
        """The input columns that give features."""
        return tuple(column.name for column in self._used)

    @property
    def n_features(self) -> int:
        return sum(column.n_features for column in self._used)

    @property
    def is_sparse(self) -> bool:
        """Whether the features are CSR: with text, or where that at least halves their size."""
        most_entries = sum(column.n_features for column in self.numbers) + len(self.categories)
        return bool(self.texts) or self.n_features > 4 * most_entries

    @property
    def spans(self) -> list[tuple[NumberColumn | CategoryColumn | TextColumn, slice]]:
        """Each column, and where its features lie."""
        ends = pairwise(accumulate((column.n_features for column in self._used), initial=0))
        return [(column, slice(*span)) for column, span in zip(self._used, ends, strict=True)]

    def typical(self) -> pl.DataFrame:
        """Return a row of each number's median, each category's commonest level, and no text."""
        row: dict[str, Any] = {column.name: [column.median] for column in self.numbers}
        row |= {column.name: [column.commonest] for column in self.categories}
        return pl.DataFrame(row | {column.name: [""] for column in self.texts})

    def transform(self, frame: pl.DataFrame) -> Matrix:
        """Make float32 features. Columns are found by name, and others are ignored."""
        texts = [c.encoder.transform(_column(frame, c.name, pl.String())) for c in self.texts]
        return self._assemble(frame, texts)

    def feature_names(self, renamed: Mapping[str, str] | None = None) -> list[str]:
        """Name the features in the user's own columns and words, or after `renamed` columns."""
        return [
            (renamed or {}).get(column.name, column.name) + ending
            for column in self._used
            for ending in column.name_endings()
        ]

    def describe(self) -> list[str]:
        """Tell a user, in a line for each kind, what became of the columns."""
        kinds = {
            "Numbers": [column.name for column in self.numbers],
            "Categories": [column.name for column in self.categories],
            "Text": [column.name for column in self.texts],
        }
        lines = [_line(kind, names) for kind, names in kinds.items() if names]
        return lines + _describe_left_out(self.left_out)

    def count_unseen(self, frame: pl.DataFrame) -> dict[str, int]:
        """Count the rows with a category, or a gap, that training never saw, column by column."""
        unseen = {c.name: c.codes(_column(frame, c.name, pl.String())) < 0 for c in self.categories}
        unseen |= {
            c.name: frame[c.name].is_null().to_numpy() for c in self.numbers if not c.has_flag
        }
        return {name: int(rows.sum()) for name, rows in unseen.items() if rows.any()}

    @property
    def _used(self) -> tuple[NumberColumn | CategoryColumn | TextColumn, ...]:
        return (*self.numbers, *self.categories, *self.texts)

    def _assemble(self, frame: pl.DataFrame, texts: list[Sparse]) -> Matrix:
        # Blocks are made as they are needed, so that only one at a time lies beside the result.
        numbers = (c.dense(_column(frame, c.name, pl.Float64())) for c in self.numbers)
        if self.is_sparse:
            one_hot = (c.sparse(_column(frame, c.name, pl.String())) for c in self.categories)
            return side_by_side(chain(numbers, one_hot, texts))
        categories = (c.dense(_column(frame, c.name, pl.String())) for c in self.categories)
        dtype = np.float64 if any(c.is_raw for c in self.numbers) else np.float32
        features = np.empty((frame.height, self.n_features), dtype)
        start = 0
        for block in chain(numbers, categories):
            features[:, start : start + block.shape[1]] = block
            start += block.shape[1]
        return features


def fit_table(
    frame: pl.DataFrame, *, numbers: NumberRecipe = "ramps", kinds: Mapping[str, Any] | None = None
) -> tuple[TableEncoder, Matrix]:
    """Choose each column's encoding, and return the encoder with the frame's own features.

    ``kinds`` says, for any column, whether it is a "number", a "category" or "text".

    >>> frame = pl.DataFrame({"id": [1.0, 2, 3], "age": [20.0, 30, 60], "home": ["a", "b", "a"]})
    >>> encoder, features = fit_table(frame, numbers="scaled")
    >>> encoder.describe()
    ['Numbers: age', 'Categories: home', 'Left out as ids or row numbers: id']
    >>> encoder.feature_names(), features[1].tolist()
    (['age', 'home = a', 'home = b'], [0.25, 0.0, 1.0])
    """
    if numbers not in get_args(NumberRecipe):
        raise InputError(f"numbers must be 'ramps', 'scaled' or 'raw', not {numbers!r}.")
    columns: list[Any] = []
    text_features = []
    for column in frame:
        match kind := kind_of(column, (kinds or {}).get(column.name), alone=frame.width == 1):
            case "number":
                columns.append(fit_number(column, numbers))
            case "category":
                columns.append(fit_category(column))
            case "text":
                vocabulary, features = fit_text(column)
                columns.append(TextColumn(column.name, vocabulary))
                text_features.append(features)
            case _:
                columns.append(LeftOut(column.name, kind))
    encoder = assemble_encoder(columns)
    return encoder, encoder._assemble(frame, text_features)


def assemble_encoder(columns: Sequence[Any]) -> TableEncoder:
    """Sort fitted columns by their kinds."""
    kinds = NumberColumn, CategoryColumn, TextColumn, LeftOut
    groups: list[Any] = [tuple(c for c in columns if isinstance(c, kind)) for kind in kinds]
    if not any(groups[:-1]):
        causes = _describe_left_out(groups[-1]) or ["The table has none besides the target"]
        raise InputError(f"No column can be learned from. {'. '.join(causes)}.")
    return TableEncoder(*groups)


def _column(frame: pl.DataFrame, name: str, dtype: pl.DataType) -> pl.Series:
    column: pl.Series | None = frame.get_column(name, default=None)
    if column is None:
        raise InputError(f"Column {name!r} is missing, and the model was trained with it.")
    # A column with no values in it has no kind to disagree with.
    if column.dtype != dtype and column.null_count() < len(column):
        kind = "words" if dtype == pl.String else "numbers"
        found = column.drop_nulls()[0]
        raise InputError(f"Column {name!r} held {kind} in training, but here it holds {found!r}.")
    return column.cast(dtype)


def _describe_left_out(columns: Sequence[LeftOut]) -> list[str]:
    names = {why: [c.name for c in columns if c.reason == why] for why in _REASONS}
    return [_line(f"Left out as {_REASONS[why]}", names[why]) for why in _REASONS if names[why]]


def _line(heading: str, names: list[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return f"{heading}: {', '.join(names[:_NAMES_SHOWN])}{more}"

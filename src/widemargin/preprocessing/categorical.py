"""One-hot encoding of a categorical column."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from widemargin.core.types import Floats, Integers, Matrix
from widemargin.preprocessing.column_stats import StringCounts
from widemargin.preprocessing.sparse import csr_from_rows
from widemargin.preprocessing.strings import factorize, find_sorted
from widemargin.preprocessing.terms import get_column, shown_name
from widemargin.preprocessing.unseen import Unseen, count_rows

Matching: TypeAlias = Literal["nfc_lowercase_no_spaces", "folded"]
"""How spellings are compared. "folded" also ignores width, and a period after the last letter."""

_MISSING_LEVEL = ""


@dataclass(frozen=True, eq=False)
class CategoricalTerm:
    """A `TabularTerm` with one indicator feature for each level of a column of strings or codes."""

    name: str
    levels: tuple[str, ...]
    """Each level in its most frequent spelling. "" means missing."""
    counts: Integers
    """The number of training rows of each level."""
    matching: Matching = "folded"

    def __post_init__(self) -> None:
        # No Polars here: a process that has only loaded a model must be able to fork.
        if not 0 < len(self.levels) == len(set(self.levels)):
            raise ValueError(f"column {self.name!r} needs distinct levels")
        if self.counts.shape != (self.n_features,) or self.counts.min() < 1:
            raise ValueError(f"each level of column {self.name!r} needs a count")

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.name,)

    @property
    def n_features(self) -> int:
        return len(self.levels)

    @property
    def max_nonzeros(self) -> int:
        return 1

    @property
    def dtype(self) -> type[np.float32]:
        return np.float32

    def codes(self, values: pl.Series) -> NDArray[np.int32]:
        """Return the index of each value's level, or −1 for a value not seen in training."""
        spelling_codes, spellings = factorize(spell(values).fill_null(_MISSING_LEVEL))
        keys, level_of_key = self._index
        return level_of_key[find_sorted(level_key(spellings, self.matching), keys)][spelling_codes]

    def transform(self, frame: pl.DataFrame, *, allow_sparse: bool = False) -> Matrix:
        codes = self.codes(get_column(frame, self.name))
        is_seen = codes >= 0
        if allow_sparse:
            ones = np.ones(is_seen.sum(), np.float32)
            return csr_from_rows(ones, codes[is_seen], is_seen, self.n_features)
        features = np.zeros((len(codes), self.n_features), np.float32)
        features[np.arange(len(codes)), codes] = is_seen
        return features

    def feature_names(self, renamed: Mapping[str, str] | None = None) -> list[str]:
        name = shown_name(self.name, renamed)
        return [
            f"{name} is missing" if level == _MISSING_LEVEL else f"{name} = {level}"
            for level in self.levels
        ]

    def reference_values(self) -> dict[str, float | str]:
        return {self.name: self.levels[int(self.counts.argmax())]}

    def count_unseen(self, frame: pl.DataFrame) -> Counter[Unseen]:
        values = get_column(frame, self.name)
        if self.codes(values.unique()).min(initial=0) >= 0:
            return Counter()
        is_unseen = self.codes(values) < 0
        is_missing = values.is_null().to_numpy()
        counts = count_rows(self.name, "category", values, is_unseen & ~is_missing)
        return counts + count_rows(self.name, "missing", values, is_unseen & is_missing)

    def describe_row(self, features: Floats) -> str:
        return f"{self.name} {self.levels[int(features.argmax())] or 'missing'}"

    def grid(self, *, fine: bool = False) -> pl.DataFrame:
        return pl.Series(self.name, self.levels, pl.String).to_frame()

    def training_distribution(self) -> tuple[pl.DataFrame, Floats]:
        return self.grid(), self.counts.astype(np.float64)

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle without the cached series, since unpickling one would start Polars."""
        return type(self), (self.name, self.levels, self.counts, self.matching)

    @cached_property
    def _index(self) -> tuple[pl.Series, NDArray[np.int32]]:
        """The sorted keys, and the level of each, followed by −1."""
        keys = level_key(pl.Series(self.levels, dtype=pl.String), self.matching)
        order = keys.arg_sort()
        return keys.gather(order), np.append(order.to_numpy(), -1).astype(np.int32)


def fit_category(values: pl.Series) -> CategoricalTerm:
    """Return the term for a String series.

    >>> term = fit_category(pl.Series("home", ["Own", "own", "Own", "For rent", None]))
    >>> term.feature_names()
    ['home is missing', 'home = For rent', 'home = Own']
    >>> term.codes(pl.Series(["FOR  RENT", "boat"])).tolist()
    [1, -1]
    """
    return category_from_counts(values.name, count_spellings(values))


def count_spellings(values: pl.Series) -> StringCounts:
    """Return the number of rows with each spelling, counting nulls as the missing level."""
    return StringCounts.of(spell(values).fill_null(_MISSING_LEVEL))


def spell(values: pl.Series) -> pl.Series:
    """Return values as strings, so that the code 7 is the level "7"."""
    return values if values.dtype == pl.String else values.cast(pl.String).str.strip_suffix(".0")


def category_from_counts(name: str, counts: StringCounts) -> CategoricalTerm:
    """Return the term whose levels are the spellings in ``counts``, merged by `level_key`."""
    spellings = counts.totals()
    levels = (
        spellings.with_columns(key=level_key(spellings["value"]))
        .sort("key", "count", "value", descending=[False, True, False])
        .group_by("key", maintain_order=True)
        .agg(pl.col("value").first(), pl.col("count").sum())
    )
    return CategoricalTerm(name, tuple(levels["value"].to_list()), levels["count"].to_numpy())


def level_key(spellings: pl.Series, matching: Matching = "folded") -> pl.Series:
    """Return keys that ignore letter case, white space and Unicode normalisation form.

    >>> level_key(pl.Series(["Paris.", "Ｐａｒｉｓ", "."])).to_list()
    ['paris', 'paris', '.']
    """
    is_folded = matching == "folded"
    keys = spellings.str.normalize("NFKC" if is_folded else "NFC")
    keys = keys.str.replace_all(r"\s", "").str.to_lowercase()
    return keys.str.replace(r"(\pL)[.。]$", "${1}") if is_folded else keys

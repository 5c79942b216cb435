"""A column of categories as one 0/1 feature for each level."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from widemargin.core.types import Integers
from widemargin.preprocessing.sparse import Dense, Sparse, from_rows
from widemargin.preprocessing.strings import factorize, is_ascending, locate

_MISSING = ""


@dataclass(frozen=True, eq=False)
class CategoryColumn:
    """The levels of a column, each in its commonest spelling. The empty level means missing."""

    name: str
    levels: tuple[str, ...]
    counts: Integers
    """The training rows of each."""

    def __post_init__(self) -> None:
        if not self.levels or not is_ascending(self._keys):
            raise ValueError(f"column {self.name!r} needs levels, sorted and distinct")
        if self.counts.shape != (self.n_features,) or self.counts.min() < 1:
            raise ValueError(f"each level of column {self.name!r} needs a count")

    @property
    def commonest(self) -> str:
        return self.levels[int(self.counts.argmax())]

    @property
    def n_features(self) -> int:
        return len(self.levels)

    def codes(self, values: pl.Series) -> NDArray[np.int32]:
        """Give each value's level, or −1 where training never saw it."""
        spelling_codes, spellings = factorize(values.fill_null(_MISSING))
        return locate(level_key(spellings), self._keys)[spelling_codes]

    def dense(self, values: pl.Series) -> Dense:
        codes = self.codes(values)
        features = np.zeros((len(values), self.n_features), np.float32)
        features[np.arange(len(values)), codes] = codes >= 0
        return features

    def sparse(self, values: pl.Series) -> Sparse:
        codes = self.codes(values)
        seen = codes >= 0
        return from_rows(np.ones(seen.sum(), np.float32), codes[seen], seen, self.n_features)

    def name_endings(self) -> list[str]:
        return [" is missing" if level == _MISSING else f" = {level}" for level in self.levels]

    @cached_property
    def _keys(self) -> pl.Series:
        return level_key(pl.Series(self.levels, dtype=pl.String))


def fit_category(values: pl.Series) -> CategoryColumn:
    """Collect the levels of a column.

    >>> column = fit_category(pl.Series("home", ["Own", "own", "Own", "For rent", None]))
    >>> column.name_endings()
    [' is missing', ' = For rent', ' = Own']
    >>> column.codes(pl.Series(["FOR  RENT", "boat"])).tolist()
    [1, -1]
    """
    return from_spellings(values.name, count_spellings(values))


def count_spellings(values: pl.Series) -> pl.DataFrame:
    return values.fill_null(_MISSING).rename("spelling").value_counts().cast({"count": pl.Int64})


def from_spellings(name: str, spellings: pl.DataFrame) -> CategoryColumn:
    levels = (
        spellings.with_columns(key=level_key(spellings["spelling"]))
        .sort("key", "count", "spelling", descending=[False, True, False])
        .group_by("key", maintain_order=True)
        .agg(pl.col("spelling").first(), pl.col("count").sum())
    )
    names, counts = tuple(levels["spelling"].to_list()), levels["count"].to_numpy()
    return CategoryColumn(name, names, counts)


def level_key(spellings: pl.Series) -> pl.Series:
    """Spellings that differ only by letter case, spaces or how accents are encoded share a key."""
    return spellings.str.normalize("NFC").str.replace_all(r"\s", "").str.to_lowercase()

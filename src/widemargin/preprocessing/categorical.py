"""One-hot encoding of categorical columns."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Literal, Self, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from widemargin.core.types import Floats, Integers
from widemargin.preprocessing.characters import normal_form
from widemargin.preprocessing.column_stats import StringCounts
from widemargin.preprocessing.one_hot import OneHotTerms
from widemargin.preprocessing.ragged import entries_of_runs, run_of_entries, run_starts
from widemargin.preprocessing.stacking import stacks
from widemargin.preprocessing.strings import factorize, find_sorted
from widemargin.preprocessing.terms import get_column, shown_name
from widemargin.preprocessing.unseen import Unseen, count_rows

Matching: TypeAlias = Literal["nfc_lowercase_no_spaces", "folded"]
"""How spellings are compared. "folded" also ignores width, a period after the last letter, and
the lack of a unit."""

_MISSING_LEVEL = ""
_SPACE = re.compile(r"[^\S\x1c-\x1f]")  # Unicode's White_Space, as in Polars
_WITH_UNIT = re.compile(r"([0-9]+(?:\.[0-9]+)?) ?([^\W\d]+?)s?")


@dataclass(frozen=True, eq=False)
class CategoricalTerms(OneHotTerms):
    """`TabularTerms` with an indicator feature for each level of a column of strings or codes."""

    names: tuple[str, ...]
    levels: tuple[str, ...]
    """Those of each column in turn, each in its most frequent spelling. "" means missing."""
    n_levels: Integers
    counts: Integers
    """The number of training rows of each level."""
    matching: Matching = "folded"

    def __post_init__(self) -> None:
        # No Polars here: a process that has only loaded a model must be able to fork.
        if not (
            self.n_levels.shape == (len(self),)
            and (self.n_levels > 0).all()
            and sum(self.n_levels.tolist()) == len(self.levels)
            and len(set(zip(self._terms.tolist(), self.levels, strict=True))) == len(self.levels)
        ):
            raise ValueError("each categorical column needs distinct levels")
        if self.counts.shape != (len(self.levels),) or (self.counts < 1).any():
            raise ValueError("each level of a categorical column needs a count")

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, terms: int | slice | Integers) -> Self:
        chosen = np.atleast_1d(np.arange(len(self))[terms])
        features = entries_of_runs(self.starts, chosen)
        return replace(
            self,
            names=tuple(self.names[term] for term in chosen),
            levels=tuple(self.levels[feature] for feature in features.tolist()),
            n_levels=self.n_levels[chosen],
            counts=self.counts[features],
        )

    @property
    def columns(self) -> tuple[str, ...]:
        return self.names

    @cached_property
    def starts(self) -> Integers:
        return run_starts(self.n_levels)

    @cached_property
    def without_units(self) -> dict[int, str]:
        """The bare number that also means a feature's level, as "60" means "60 months".

        The levels of its column must have only one unit, and none may be that number.
        """
        found: dict[int, str] = {}
        if self.matching != "folded":
            return found
        for start, stop in pairwise(self.starts.tolist()):
            levels = self.levels[start:stop]
            matches = {at: m for at, m in enumerate(map(_WITH_UNIT.fullmatch, levels), start) if m}
            if len({match[2].lower() for match in matches.values()}) == 1:
                counts = Counter([*levels, *(match[1] for match in matches.values())])
                found |= {at: match[1] for at, match in matches.items() if counts[match[1]] == 1}
        return found

    def codes(self, frame: pl.DataFrame) -> NDArray[np.int32]:
        """Return for each column a row of its values' features, or −1 for a value not seen."""
        codes = np.empty((len(self), frame.height), np.int32)
        for terms, spellings, indices in _factorize_columns(frame, self.names):
            keys = find_sorted(level_key(spellings, self.matching), self._index[0])
            if len(keys) < frame.height:  # then it is quicker to look each one up in each column
                features = self._find_features(terms, keys[None])
                codes[terms] = np.take_along_axis(features, indices, axis=1)
            else:
                codes[terms] = self._find_features(terms, keys[indices])
        return codes

    def values(self, frame: pl.DataFrame) -> list[pl.Series]:
        return [frame.get_column(name) for name in self.names]

    def reference_features(self) -> NDArray[np.float32]:
        features = np.zeros(self.n_features, np.float32)
        features[np.lexsort((-self.counts, self._terms))[self.starts[:-1]]] = 1
        return features

    def feature_names(self, renamed: Mapping[str, str] | None = None) -> list[str]:
        names = [shown_name(self.names[term], renamed) for term in self._terms.tolist()]
        return [
            f"{name} is missing" if level == _MISSING_LEVEL else f"{name} = {level}"
            for name, level in zip(names, self.levels, strict=True)
        ]

    def describe(self, term: int, features: Floats) -> str:
        level = self.levels[self.starts[term] + features.argmax()]
        return f"{self.names[term]} {level or 'missing'}"

    def count_unseen(self, frame: pl.DataFrame) -> Counter[Unseen]:
        is_unseen = self.codes(frame) < 0
        counts = Counter[Unseen]()
        for term in np.flatnonzero(is_unseen.any(axis=1)):
            values = frame[self.names[term]]
            is_missing = values.is_null().to_numpy()
            counts.update(
                count_rows(values.name, "category", values, is_unseen[term] & ~is_missing)
            )
            counts.update(count_rows(values.name, "missing", values, is_unseen[term] & is_missing))
        return counts

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle without the cached series, since unpickling one would start Polars."""
        return type(self), (self.names, self.levels, self.n_levels, self.counts, self.matching)

    @cached_property
    def _index(self) -> tuple[pl.Series, Integers, Integers]:
        """All keys, sorted; each pair of a term and a key as a number, sorted; and its feature."""
        spellings = pl.Series([*self.levels, *self.without_units.values()], dtype=pl.String)
        features = np.array([*range(self.n_features), *self.without_units], np.int64)
        keys = level_key(spellings, self.matching)
        known = keys.unique().sort()
        pairs = self._terms[features] * len(known) + find_sorted(keys, known)
        order = pairs.argsort(kind="stable")
        return known, pairs[order], features[order]

    def _find_features(self, terms: Integers, keys: NDArray[np.int32]) -> Integers:
        """Return the features, or −1, for a row of positions in `_index`, or −1, for each term."""
        known, known_pairs, features = self._index
        pairs = terms[:, None] * len(known) + keys
        nearest = known_pairs.searchsorted(pairs).clip(max=len(features) - 1)
        return np.where((keys >= 0) & (known_pairs[nearest] == pairs), features[nearest], -1)


def fit_categories(frame: pl.DataFrame) -> CategoricalTerms:
    """Return the terms for all the columns of a frame.

    >>> terms = fit_categories(pl.DataFrame({"home": ["Own", "own", "Own", "For rent", None]}))
    >>> terms.feature_names()
    ['home is missing', 'home = For rent', 'home = Own']
    >>> terms.codes(pl.DataFrame({"home": ["FOR  RENT", "boat"]})).tolist()
    [[1, -1]]
    """
    return categories_from_counts(count_spellings(frame, frame.columns))


def count_spellings(frame: pl.DataFrame, names: Sequence[str]) -> dict[str, StringCounts]:
    """Return each column's number of rows with each spelling. Nulls are the missing level."""
    found = {}
    for terms, spellings, indices in _factorize_columns(frame, names):
        offsets = np.arange(len(terms) + 1) * len(spellings)
        pairs, counts = np.unique(offsets[:-1, None] + indices, return_counts=True)
        values = spellings.gather(pairs % max(len(spellings), 1))
        table = pl.DataFrame({"value": values, "count": counts})
        runs = pairwise(pairs.searchsorted(offsets).tolist())
        for term, (start, stop) in zip(terms, runs, strict=True):
            found[names[term]] = StringCounts((table.slice(start, stop - start),))
    return {name: found[name] for name in names}


def spell(values: pl.Series) -> pl.Series:
    """Return values as strings, so that the code 7 is the level "7"."""
    return values if values.dtype == pl.String else values.cast(pl.String).str.strip_suffix(".0")


def categories_from_counts(counts: Mapping[str, StringCounts]) -> CategoricalTerms:
    """Return the terms whose levels are the spellings in ``counts``, merged by `level_key`."""
    if not counts:
        return CategoricalTerms((), (), np.empty(0, np.int64), np.empty(0, np.int64))
    lengths = np.array([sum(map(len, column.parts)) for column in counts.values()])
    spellings = (
        pl.concat([part for column in counts.values() for part in column.parts], rechunk=True)
        .with_columns(term=run_of_entries(lengths))
        .group_by("term", "value")
        .sum()
    )
    levels = (
        spellings.with_columns(key=level_key(spellings["value"]))
        .sort("term", "key", "count", "value", descending=[False, False, True, False])
        .group_by("term", "key", maintain_order=True)
        .agg(pl.col("value").first(), pl.col("count").sum())
    )
    n_levels = np.bincount(levels["term"].to_numpy())
    return CategoricalTerms(
        tuple(counts), tuple(levels["value"].to_list()), n_levels, levels["count"].to_numpy()
    )


def _factorize_columns(
    frame: pl.DataFrame, names: Sequence[str]
) -> Iterator[tuple[Integers, pl.Series, NDArray[np.uint32]]]:
    """Yield some positions in ``names``, their distinct spellings, and their rows of indices."""
    for terms, stacked in stacks({at: get_column(frame, name) for at, name in enumerate(names)}):
        indices, spellings = factorize(spell(stacked).fill_null(_MISSING_LEVEL))
        yield np.array(terms), spellings, indices.reshape(len(terms), frame.height)


def level_key(spellings: pl.Series, matching: Matching = "folded") -> pl.Series:
    """Return keys that ignore letter case, white space and Unicode normalisation form.

    >>> level_key(pl.Series(["Paris.", "Ｐａｒｉｓ", "."])).to_list()
    ['paris', 'paris', '.']
    """
    is_folded = matching == "folded"
    keys = spellings.str.normalize("NFKC" if is_folded else "NFC")
    keys = keys.str.replace_all(r"\s", "").str.to_lowercase()
    return keys.str.replace(r"(\pL)[.。]$", "${1}") if is_folded else keys


def spelling_key(spelling: str, matching: Matching = "folded") -> str:
    """Return `level_key` of one spelling, without Polars."""
    is_folded = matching == "folded"
    key = _SPACE.sub("", normal_form(spelling, "NFKC" if is_folded else "NFC")).lower()
    return key[:-1] if is_folded and key.endswith((".", "。")) and key[-2:-1].isalpha() else key

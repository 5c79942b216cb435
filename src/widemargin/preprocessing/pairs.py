"""Terms over two columns: an indicator feature for each cell of their two-way table.

With the terms of single columns they make a GA²M (Lou, Caruana, Gehrke and Hooker, "Accurate
intelligible models with pairwise interactions", 2013).
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from widemargin.core.types import Floats, Integers
from widemargin.preprocessing.bands import Axis
from widemargin.preprocessing.categorical import spell
from widemargin.preprocessing.one_hot import OneHotTerms
from widemargin.preprocessing.ragged import entries_of_runs, run_starts
from widemargin.preprocessing.terms import shown_name
from widemargin.preprocessing.unseen import Unseen

_BY = " × "


@dataclass(frozen=True, eq=False)
class PairTerms(OneHotTerms):
    """`TabularTerms` for pairs of columns. ``PairTerms()`` has none.

    The cell of bands i and j is a pair's feature i × second.n_bands + j. A row is in no cell if
    either of its values is a category not seen in training.
    """

    axes: tuple[tuple[Axis, Axis], ...] = ()
    counts: Integers = field(default_factory=lambda: np.empty(0, np.int64))
    """The number of training rows in each cell, pair by pair."""

    def __post_init__(self) -> None:
        if any(first.column == second.column for first, second in self.axes):
            raise ValueError("a pair needs two different columns")
        if self.counts.shape != (self.n_features,) or (self.counts < 0).any():
            raise ValueError("each cell of a pair needs a count")

    def __len__(self) -> int:
        return len(self.axes)

    def __getitem__(self, terms: int | slice | Integers) -> Self:
        chosen = np.atleast_1d(np.arange(len(self))[terms])
        return replace(
            self,
            axes=tuple(self.axes[term] for term in chosen),
            counts=self.counts[entries_of_runs(self.starts, chosen)],
        )

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(first.column + _BY + second.column for first, second in self.axes)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(axis.column for pair in self.axes for axis in pair))

    @cached_property
    def starts(self) -> Integers:
        return run_starts(_n_cells(self.axes))

    def codes(self, frame: pl.DataFrame) -> NDArray[np.int32]:
        """Return for each pair a row of its cells' features, or −1 for a row in no cell."""
        codes = np.empty((len(self), frame.height), np.int32)
        for term, (first, second) in enumerate(self.axes):
            rows = first.bands(frame)
            columns = second.bands(frame)
            cells = self.starts[term] + rows * second.n_bands + columns
            codes[term] = np.where((rows >= 0) & (columns >= 0), cells, -1)
        return codes

    def values(self, frame: pl.DataFrame) -> list[pl.Series]:
        shown = {
            name: spell(frame.get_column(name)).replace("", None).fill_null("missing")
            for name in self.columns
        }
        return [shown[first.column] + _BY + shown[second.column] for first, second in self.axes]

    def reference_features(self) -> NDArray[np.floating[Any]]:
        features = np.zeros(self.n_features, np.float32)
        for start, (first, second) in zip(self.starts, self.axes, strict=False):
            features[start + first.reference_band * second.n_bands + second.reference_band] = 1
        return features

    def feature_names(self, renamed: Mapping[str, str] | None = None) -> list[str]:
        def phrases(axis: Axis) -> list[str]:
            return [f"{shown_name(axis.column, renamed)} {label}" for label in axis.labels()]

        return [_BY.join(cell) for pair in self.axes for cell in product(*map(phrases, pair))]

    def describe(self, term: int, features: Floats) -> str:
        return self[term].feature_names()[features.argmax()]

    def count_unseen(self, frame: pl.DataFrame) -> Counter[Unseen]:
        return Counter()  # each column's own term counts them

    @property
    def levels(self) -> list[str]:
        """The two bands of each cell, as a phrase."""
        return [
            _BY.join(cell)
            for first, second in self.axes
            for cell in product(first.labels(), second.labels())
        ]


def fit_pairs(frame: pl.DataFrame, axes: Sequence[tuple[Axis, Axis]]) -> PairTerms:
    """Return the terms for some pairs of axes, with the counts of a frame of training rows.

    >>> from widemargin.preprocessing.bands import CategoryAxis, NumberAxis
    >>> from widemargin.preprocessing.table_fit import fit_table
    >>> frame = pl.DataFrame({"age": [20.0, 30, 60], "home": ["own", "rent", "let"]})
    >>> encoder, _ = fit_table(frame)
    >>> age = NumberAxis(encoder.numbers[0], np.array([30.0]))
    >>> home = CategoryAxis(encoder.categories[0], np.array([1, 0, 1]))
    >>> age.labels(), home.labels(), home.bands(frame).tolist()
    (['under 30', '30 or more'], ['own', 'let, rent'], [0, 1, 1])
    >>> pairs = fit_pairs(frame, [(age, home)])
    >>> pairs.names, pairs.counts.tolist()
    (('age × home',), [1, 0, 0, 2])
    """
    n_features = _n_cells(axes).sum()
    terms = PairTerms(tuple(axes), np.zeros(n_features, np.int64))
    codes = terms.codes(frame)
    return replace(terms, counts=np.bincount(codes[codes >= 0], minlength=n_features))


def _n_cells(axes: Sequence[tuple[Axis, Axis]]) -> Integers:
    return np.array([first.n_bands * second.n_bands for first, second in axes], np.int64)

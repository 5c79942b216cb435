"""The bins of a table's columns, with their counts in training: numbers, categories and texts."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self

import numpy as np
import polars as pl

from widemargin.core.types import Floats, Integers
from widemargin.drift.intervals import MISSING, count_bins, fit_edges, name_bins
from widemargin.preprocessing.categorical import CategoricalTerms
from widemargin.preprocessing.numeric import NumericTerms
from widemargin.preprocessing.ragged import run_of_entries, run_sums
from widemargin.preprocessing.strings import find_sorted
from widemargin.preprocessing.terms import get_column, get_numbers
from widemargin.preprocessing.text import TextTerm
from widemargin.preprocessing.tokenizer import Tokenizer, check_scripts, count_tokens

_MAX_UNPOOLED_LEVELS = 20
_MIN_LEVEL_SHARE = 0.01
_N_WORDS = 100


class ColumnBins(Protocol):
    """The bins of some columns. Counts have a row for each column, padded with zeros."""

    @property
    def names(self) -> tuple[str, ...]: ...

    @property
    def expected(self) -> Floats:
        """The counts in training."""

    def count(self, frame: pl.DataFrame) -> Floats:
        """Return the counts of some rows, which add up over batches."""

    def name_bins(self, column: int) -> list[str]: ...


@dataclass(frozen=True, eq=False)
class NumberBins:
    """The `ColumnBins` of numbers, as `intervals` describes them."""

    names: tuple[str, ...]
    edges: Floats
    expected: Floats

    def __post_init__(self) -> None:
        check_edges(self.edges, len(self.names))
        check_counts(self.expected, (len(self.names), self.edges.shape[1] + 2))

    @classmethod
    def fit(cls, terms: NumericTerms, frame: pl.DataFrame) -> Self:
        values = np.ascontiguousarray(get_numbers(frame, terms.names))
        edges = fit_edges(values, terms.special.codes)
        return cls(terms.names, edges, count_bins(values, edges).astype(np.float64))

    @classmethod
    def from_quantiles(cls, terms: NumericTerms) -> Self:
        """Return approximate bins, taking the quantiles that every model holds for a sample."""
        edges = fit_edges(terms.quantiles)
        counts = count_bins(terms.quantiles, edges).astype(np.float64)
        counts[:, -1] = terms.quantiles.shape[1] * terms.missing_rates / (1 - terms.missing_rates)
        return cls(terms.names, edges, counts)

    def count(self, frame: pl.DataFrame) -> Floats:
        values = np.ascontiguousarray(get_numbers(frame, self.names))
        return count_bins(values, self.edges).astype(np.float64)

    def name_bins(self, column: int) -> list[str]:
        return name_bins(self.edges[column])


@dataclass(frozen=True, eq=False)
class CategoryBins:
    """The `ColumnBins` of categories, whose counts the encoder holds.

    Each level has a bin, except that among many levels the rare ones share the first. The second
    is for new levels.
    """

    terms: CategoricalTerms

    @property
    def names(self) -> tuple[str, ...]:
        return self.terms.names

    @cached_property
    def expected(self) -> Floats:
        return self._by_bin(self.terms.counts)

    def count(self, frame: pl.DataFrame) -> Floats:
        codes = self.terms.codes(frame)
        counts = self._by_bin(np.bincount(codes[codes >= 0], minlength=self.terms.n_features))
        counts[:, 1] = (codes < 0).sum(axis=1)
        return counts

    def allow_for_new(self, counts: Floats) -> Floats:
        """Count as rare as many new levels as the same population would bring.

        That is the share of the training rows whose rare level occurred once (Good and Turing).
        """
        rate = self._by_bin(self.terms.counts == 1)[:, 0] / self.expected.sum(axis=1)
        allowed = np.minimum(counts[:, 1], rate * counts.sum(axis=1))
        counts = counts.copy()
        counts[:, 0] += allowed
        counts[:, 1] -= allowed
        return counts

    def name_bins(self, column: int) -> list[str]:
        features = range(*self.terms.starts[column : column + 2])
        levels = [self.terms.levels[at] or MISSING for at in features if self._bins[at]]
        return ["(rare values)", "(not seen in training)", *levels]

    @cached_property
    def _bins(self) -> Integers:
        """The bin of each level, within its column."""
        terms = self.terms
        columns = run_of_entries(terms.n_levels)
        has_own = (terms.n_levels <= _MAX_UNPOOLED_LEVELS)[columns]
        has_own |= terms.counts >= _MIN_LEVEL_SHARE * run_sums(terms.counts, terms.starts)[columns]
        has_own |= np.array([not level for level in terms.levels])
        ranks = has_own.cumsum()
        ranks -= (ranks - has_own)[terms.starts[:-1]][columns]
        return np.where(has_own, ranks + 1, 0)

    def _by_bin(self, level_counts: Integers) -> Floats:
        counts = np.zeros((len(self.terms), max(self._bins.max(), 1) + 1))
        np.add.at(counts, (run_of_entries(self.terms.n_levels), self._bins), level_counts)
        return counts


@dataclass(frozen=True, eq=False)
class WordBins:
    """The `ColumnBins` of one text: each of its most frequent words, all others, and no text."""

    name: str
    words: tuple[str, ...]
    """Sorted."""
    words_per_text: float
    """The mean in training. An empty text counts as this many words."""
    unspaced_scripts: tuple[str, ...]
    expected: Floats

    def __post_init__(self) -> None:
        if not (list(self.words) == sorted(set(self.words)) and 1 <= self.words_per_text < 1e12):
            raise ValueError("the bins of a text need sorted words, and a mean length")
        check_scripts(self.unspaced_scripts)
        check_counts(self.expected, (1, len(self.words) + 2))

    @classmethod
    def fit(cls, term: TextTerm, frame: pl.DataFrame) -> Self:
        scripts = term.encoder.tokenizer.whole_words.unspaced_scripts
        totals, n_empty = _count_words(frame[term.name], scripts)
        top = totals.top_k(_N_WORDS, by=["count", "word"]).sort("word")
        n_words = float(totals["count"].sum())
        length = max(n_words / max(frame.height - n_empty, 1), 1.0)
        counts = [*top["count"], n_words - float(top["count"].sum()), n_empty * length]
        return cls(term.name, tuple(top["word"]), length, scripts, np.array([counts], np.float64))

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name,)

    def count(self, frame: pl.DataFrame) -> Floats:
        texts = get_column(frame, self.name, pl.String)
        totals, n_empty = _count_words(texts, self.unspaced_scripts)
        # The empty word, which no text has, keeps the list from being empty.
        found = find_sorted(totals["word"], pl.Series(["", *self.words]))
        bins = np.where(found > 0, found - 1, len(self.words))
        counts = np.bincount(bins, totals["count"].to_numpy(), len(self.words) + 1)
        return np.append(counts, n_empty * self.words_per_text)[None]

    def name_bins(self, column: int) -> list[str]:
        return [*(f"the word {word}" for word in self.words), "(other words)", MISSING]


def check_edges(edges: Floats, n_columns: int) -> None:
    """Raise ValueError unless each column has a row of edges in order."""
    if edges.shape[:-1] != (n_columns,) or not np.array_equal(edges, np.sort(edges, axis=1)):
        raise ValueError("the edges of the training bins are not in order")


def check_counts(counts: Floats, shape: tuple[int, int]) -> None:
    """Raise ValueError unless these are counts, with some in each row."""
    is_count = (counts >= 0) & (counts < 1e30)
    if counts.shape != shape or not is_count.all() or not (counts.sum(axis=1) >= 1).all():
        raise ValueError("each of the training bins needs a count")


def _count_words(texts: pl.Series, scripts: tuple[str, ...]) -> tuple[pl.DataFrame, int]:
    """Return each "word" with its "count", and the number of texts without any."""
    chunks = count_tokens(texts, Tokenizer(unspaced_scripts=scripts))
    parts = [
        pl.DataFrame({"word": tokens, "count": matrix.sum(axis=0, dtype=np.float64)})
        for tokens, matrix in chunks
    ]
    n_empty = sum(np.count_nonzero(np.diff(matrix.indptr) == 0) for _, matrix in chunks)
    return pl.concat(parts).group_by("word").sum(), int(n_empty)

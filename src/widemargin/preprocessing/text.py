"""Free text as sublinear tf-idf with unit rows.

A term that occurs c times in a text, and in d of the n training texts, has the weight
(1 + ln c) · (1 + ln((1 + n) / (1 + d))). Terms that training never saw are ignored.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats
from widemargin.preprocessing.sparse import Sparse, from_rows, one_below_another
from widemargin.preprocessing.strings import is_ascending, locate
from widemargin.preprocessing.tokenizer import Counts, count_terms, map_slices

MAX_TERMS = 1_000_000
"""Beyond this many terms the rarest are dropped: they would swell the model and teach it little."""


@dataclass(frozen=True)
class TextEncoder:
    """A sorted vocabulary, and each term's inverse document frequency."""

    terms: tuple[str, ...]
    idf: Floats

    def __post_init__(self) -> None:
        if not self.terms or not is_ascending(self.vocabulary):
            raise ValueError("a vocabulary needs terms, sorted and distinct")
        # No count of texts gives a logarithm near 100; the bound keeps float32 from overflowing.
        if self.idf.shape != (self.n_features,) or not np.all((self.idf >= 1) & (self.idf < 100)):
            raise ValueError("each term needs an inverse document frequency between 1 and 100")

    @property
    def n_features(self) -> int:
        return len(self.terms)

    def transform(self, texts: pl.Series) -> Sparse:
        """Make one row for each text; a null or a text with no known term gives zeros."""
        return self._weigh(count_terms(texts))

    @cached_property
    def vocabulary(self) -> pl.Series:
        return pl.Series(self.terms, dtype=pl.String)

    def _weigh(self, slices: list[Counts]) -> Sparse:
        return one_below_another(map_slices(self._weigh_slice, slices))

    def _weigh_slice(self, counts: Counts) -> Sparse:
        terms, matrix = counts
        # Both lists of terms are sorted, so renumbering keeps each row's indices in order.
        positions = locate(terms, self.vocabulary)
        known = positions >= 0
        if not known.all():
            positions, matrix = positions[known], matrix[:, np.flatnonzero(known)]
        columns, lengths = positions.take(matrix.indices), np.diff(matrix.indptr)
        weights = self.idf.take(columns)
        weights *= 1 + np.log(matrix.data)
        filled = lengths > 0
        norms = np.sqrt(np.add.reduceat(weights * weights, matrix.indptr[:-1][filled]))
        weights /= np.repeat(norms, lengths[filled])
        return from_rows(weights.astype(np.float32), columns, lengths, self.n_features)


def fit_text(texts: pl.Series) -> tuple[TextEncoder, Sparse]:
    """Learn a vocabulary, and return it with the features of the same texts.

    >>> encoder, features = fit_text(pl.Series(["Win cash!", "a win"]))
    >>> encoder.terms
    ('!', 'a', 'cash', 'win')
    >>> features.toarray().astype(float).round(2).tolist()
    [[0.63, 0.0, 0.63, 0.45], [0.0, 0.81, 0.0, 0.58]]
    """
    slices = count_terms(texts)
    encoder = from_frequencies(count_texts(slices), len(texts))
    return encoder, encoder._weigh(slices)


def count_texts(slices: list[Counts]) -> list[pl.DataFrame]:
    """Return for each slice how many of its "texts" have each "term"."""
    return [
        pl.DataFrame({"term": terms, "texts": np.bincount(matrix.indices)})
        for terms, matrix in slices
    ]


def from_frequencies(parts: list[pl.DataFrame], texts: int) -> TextEncoder:
    # Sorted first, equal terms are neighbours, and Polars groups them without hashing.
    totals = pl.concat(parts).sort("term").group_by("term", maintain_order=True).sum()
    if totals.is_empty():
        raise InputError("Every text is empty, so there are no words to learn from.")
    if len(totals) > MAX_TERMS:
        totals = totals.top_k(MAX_TERMS, by=["texts", "term"]).sort("term")
    idf = 1 + np.log((1 + texts) / (1 + totals["texts"].to_numpy()))
    return TextEncoder(tuple(totals["term"].to_list()), idf)

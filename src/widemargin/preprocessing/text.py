"""Sublinear tf-idf encoding of free text, with rows of unit Euclidean norm.

A token that occurs c times in a text, and in d of the n training texts, has the weight
(1 + ln c) · (1 + ln((1 + n) / (1 + d))). That of a character n-gram is halved, since
a word has many. Tokens that are not in the vocabulary are ignored, and have no part in the norm.
"""

import math
import operator
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from numpy.typing import NDArray

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats, Integers
from widemargin.preprocessing.column_stats import StringCounts
from widemargin.preprocessing.sparse import Sparse, csr_from_rows, csr_vstack, normalize_rows
from widemargin.preprocessing.strings import find_sorted
from widemargin.preprocessing.terms import get_column, shown_name
from widemargin.preprocessing.tokenizer import (
    WORDS,
    TokenCounts,
    Tokenizer,
    count_tokens,
    map_chunks,
)
from widemargin.preprocessing.unseen import Unseen, count_rows

if TYPE_CHECKING:  # it imports the compiler
    from widemargin.preprocessing.term_lookup import TermLookup

MAX_VOCABULARY = 1_000_000
"""Beyond this many tokens the rarest are dropped, since they add size and little accuracy."""

_N_TOKENS_DESCRIBED = 8
_CHAR_NGRAM_WEIGHT = 0.5
_LETTER = r"\p{L}"


@dataclass(frozen=True)
class TextEncoder:
    """A sorted vocabulary, with each token's inverse document frequency."""

    tokens: tuple[str, ...]
    idf: Floats
    tokenizer: Tokenizer = WORDS

    def __post_init__(self) -> None:
        # No Polars here: a process that has only loaded a model must be able to fork.
        if not self.tokens or not all(map(operator.lt, self.tokens, self.tokens[1:])):
            raise ValueError("a vocabulary needs tokens, sorted and distinct")
        # No corpus gives a logarithm near 100. The bound keeps float32 from overflowing.
        if self.idf.shape != (self.n_features,) or not np.all((self.idf >= 1) & (self.idf < 100)):
            raise ValueError("each token needs an inverse document frequency between 1 and 100")

    @property
    def n_features(self) -> int:
        return len(self.tokens)

    @cached_property
    def vocabulary(self) -> pl.Series:
        """The tokens as a series."""
        return pl.Series(self.tokens, dtype=pl.String)

    @cached_property
    def is_char_ngram(self) -> NDArray[np.bool_]:
        """Which tokens are parts of words."""
        if self.tokenizer.char_ngram_range is None:
            return np.zeros(self.n_features, np.bool_)
        return np.fromiter(map(_is_char_ngram, self.tokens), np.bool_, self.n_features)

    def lookup(self) -> "TermLookup":
        """Return what encodes one text at a time, without Polars."""
        from widemargin.preprocessing.term_lookup import TermLookup

        return TermLookup(self.tokens, self._weights, self.tokenizer)

    def select(self, features: Integers) -> "TextEncoder":
        """Return the encoder with only some tokens, given in increasing order."""
        return replace(
            self, tokens=tuple(self.vocabulary[features].to_list()), idf=self.idf[features]
        )

    def transform(self, texts: pl.Series) -> Sparse:
        """Return one row for each text. A null, or a text with no known token, gives zeros."""
        return self.transform_counts(count_tokens(texts, self.tokenizer))

    def transform_counts(self, chunks: Sequence[TokenCounts]) -> Sparse:
        """Return the features of texts that are already tokenised."""
        return csr_vstack(map_chunks(self._tfidf, chunks))

    def count_unseen(self, column: str, texts: pl.Series, features: Sparse) -> Counter[Unseen]:
        """Count the texts that have words but no known one, given their features."""
        is_unseen = features @ self._is_word == 0
        if is_unseen.any():
            has_words = texts.filter(is_unseen).str.contains(_LETTER).fill_null(False)
            is_unseen[is_unseen.copy()] = has_words.to_numpy()
        return count_rows(column, "text", texts, is_unseen)

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle without the cached series, since unpickling one would start Polars."""
        return type(self), (self.tokens, self.idf, self.tokenizer)

    @cached_property
    def _is_word(self) -> NDArray[np.float32]:
        return self.vocabulary.str.contains(_LETTER).to_numpy().astype(np.float32)

    @cached_property
    def _weights(self) -> Floats:
        return self.idf * np.where(self.is_char_ngram, _CHAR_NGRAM_WEIGHT, 1.0)

    def _tfidf(self, chunk: TokenCounts) -> Sparse:
        counts = chunk.matrix
        # Both lists of tokens are sorted, so renumbering keeps each row's indices in order.
        features = find_sorted(chunk.tokens, self.vocabulary)
        is_known = features >= 0
        if not is_known.all():
            features = features[is_known]
            counts = counts[:, np.flatnonzero(is_known)]
        indices = features.take(counts.indices)
        weights = self._weights.take(indices)
        weights *= 1 + np.log(counts.data)
        X = normalize_rows(csr_from_rows(weights, indices, np.diff(counts.indptr), self.n_features))
        X.data = X.data.astype(np.float32)
        return X


def _is_char_ngram(term: str) -> bool:
    """Whether a term has a wildcard. An asterisk of the text stands alone, or by a space."""
    return len(term) > 1 and (
        (term[0] == "*" and term[1] != " ") or (term[-1] == "*" and term[-2] != " ")
    )


@dataclass(frozen=True)
class TextTerm:
    """The term with the tf-idf features of a text column, which has its own vocabulary."""

    name: str
    encoder: TextEncoder

    @property
    def n_features(self) -> int:
        return self.encoder.n_features

    def transform(self, frame: pl.DataFrame) -> Sparse:
        return self.encoder.transform(get_column(frame, self.name, pl.String))

    def feature_names(self, renamed: Mapping[str, str] | None = None) -> list[str]:
        name = shown_name(self.name, renamed)
        return [f"{name} has {token}" for token in self.encoder.tokens]

    def describe_row(self, features: Floats) -> str:
        """List the tokens of largest weight, since the text itself cannot be recovered."""
        present = np.flatnonzero(features)
        largest = present[np.argsort(-features[present])][:_N_TOKENS_DESCRIBED]
        words = " ".join(self.encoder.tokens[feature] for feature in largest)
        return f"{self.name} has {words or 'no words'}"


def fit_text(
    texts: pl.Series, tokenizer: Tokenizer = WORDS, **limits: float
) -> tuple[TextEncoder, Sparse]:
    """Return an encoder fitted to some texts, and their features.

    The limits are those of `text_encoder_from_frequencies`.

    >>> encoder, features = fit_text(pl.Series(["Win cash!", "a win"]))
    >>> encoder.tokens
    ('!', 'a', 'cash', 'win')
    >>> features.toarray().astype(float).round(2).tolist()
    [[0.63, 0.0, 0.63, 0.45], [0.0, 0.81, 0.0, 0.58]]
    """
    chunks = count_tokens(texts, tokenizer)
    totals = document_frequencies(chunks).sorted_totals()
    encoder = text_encoder_from_frequencies(totals, len(texts), tokenizer, **limits)
    return encoder, encoder.transform_counts(chunks)


def document_frequencies(chunks: Sequence[TokenCounts]) -> StringCounts:
    """Return the number of texts in which each token occurs."""
    parts = (
        pl.DataFrame({"value": chunk.tokens, "count": np.bincount(chunk.matrix.indices)})
        for chunk in chunks
    )
    return StringCounts(tuple(parts))


def text_encoder_from_frequencies(
    totals: pl.DataFrame,
    n_texts: int,
    tokenizer: Tokenizer = WORDS,
    *,
    min_df: float = 1,
    max_df: float = math.inf,
    max_features: float = math.inf,
) -> TextEncoder:
    """Return the encoder for the sorted totals of the document frequencies of ``n_texts`` texts.

    It keeps the tokens that are in ``min_df`` to ``max_df`` texts, the most frequent first.
    """
    if totals.is_empty():
        raise InputError("Every text is empty, so there are no words to learn from.")
    totals = totals.filter(pl.col("count").is_between(min_df, max_df))
    if totals.is_empty():
        raise InputError("No term is left to learn from. Lower min_df, or raise max_df.")
    if len(totals) > (n_kept := int(min(max_features, MAX_VOCABULARY))):
        totals = totals.top_k(n_kept, by=["count", "value"]).sort("value")
    idf = 1 + np.log((1 + n_texts) / (1 + totals["count"].to_numpy()))
    return TextEncoder(tuple(totals["value"].to_list()), idf, tokenizer)

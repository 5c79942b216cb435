"""The features of a table with text, under one choice of terms, for all rows or for a fold."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array

from widemargin.core.types import Floats, Integers, Matrix
from widemargin.model_selection.learner import Table, TrainingSet
from widemargin.preprocessing.characters import script_pattern
from widemargin.preprocessing.naive_bayes import naive_bayes_weights
from widemargin.preprocessing.sparse import Sparse, normalize_rows
from widemargin.preprocessing.table import TableEncoder
from widemargin.preprocessing.text import (
    TextTerm,
    document_frequencies,
    text_encoder_from_frequencies,
)
from widemargin.preprocessing.tokenizer import (
    EMBEDDED_SCRIPTS,
    UNSPACED_SCRIPTS,
    WORDS,
    Tokenizer,
    count_tokens,
)

TOKENIZERS = {
    "words": WORDS,
    "pairs": Tokenizer((1, 2), (1, 3)),
    "characters": Tokenizer((1, 2), (1, 3), (3, 5)),
}
"""By the values of the parameter ``terms``. Each has the terms of those before it."""

_UNSPACED_CHARACTERS = Tokenizer(
    (1, 2), (1, 3), unspaced_scripts=UNSPACED_SCRIPTS + EMBEDDED_SCRIPTS
)
"""The "characters" of a text that is mostly unspaced: n-grams run through all but white space."""

WEIGHTINGS = ("idf+naive-bayes", "naive-bayes", "idf")
"""The values of the parameter ``weighting``, in the order in which they are tried."""

_MEMORY_PER_BYTE = {"words": 0, "pairs": 50, "characters": 150}  # of text, at the peak
_MAX_MEAN_BYTES_FOR_CHARACTERS = 500  # a longer text has enough whole words
_SMALL_VOCABULARY = 10_000
_SMALL_MODEL_BYTES = 4_000_000
_BYTES_PER_TERM = 20  # in a model file, besides its coefficients


def terms_worth_trying(table: Table, memory: int) -> list[str]:
    """Return the choices of terms that may help, and whose features fit in some bytes."""
    columns = [table.frame[text.name] for text in table.encoder.texts]
    n_bytes = sum(map(_count_bytes, columns))
    if all(map(_is_unspaced, columns)):  # its characters are as few as its pairs, and do better
        return (
            ["words", "characters"] if _MEMORY_PER_BYTE["pairs"] * n_bytes <= memory else ["words"]
        )
    names = [name for name in TOKENIZERS if _MEMORY_PER_BYTE[name] * n_bytes <= memory]
    return [name for name in names if name != "characters" or any(map(_is_short, columns))]


@dataclass(frozen=True, eq=False)
class _TextColumn:
    """A text column's term and features, which leave out what is in under ``min_df`` texts."""

    term: TextTerm
    X: Sparse
    min_df: int

    def as_if_fitted_to(self, is_train: NDArray[np.bool_]) -> Sparse:
        """Return the features with zeros for the terms that are too rare among some rows."""
        X = self.X
        if is_train.all():
            return X
        is_kept = _document_frequencies(X[np.flatnonzero(is_train)]) >= self.min_df
        values = np.where(is_kept[X.indices], X.data, np.float32(0))
        return normalize_rows(csr_array((values, X.indices, X.indptr), X.shape))


@dataclass(frozen=True, eq=False)
class TextFeatureSet:
    """The features of a training set, with its texts encoded anew.

    Rare terms are left out before any fit, and rows have unit norm without them. So the model that
    is certified is the one that is saved, and a fold leaves out what its own rows make rare.
    """

    data: TrainingSet
    encoder: TableEncoder
    columns: Sequence[_TextColumn]

    @classmethod
    def fit(cls, data: TrainingSet, terms: str) -> Self:
        assert data.table is not None
        frame = data.table.frame
        encoder = data.table.encoder
        texts = [frame[text.name] for text in encoder.texts]
        has_short = any(map(_is_short, texts))
        columns = []
        for text, features in encoder.text_features():
            column = frame[text.name]
            n_bytes = max(_SMALL_MODEL_BYTES // len(texts), _count_bytes(column))
            max_terms = n_bytes // (_BYTES_PER_TERM + 8 * data.task.n_scores)
            X = csr_array(data.X if len(encoder.names) == 1 else data.X[:, features])
            # Beside a short text, a long one does without character n-grams.
            is_spared = terms == "characters" and has_short and not _is_short(column)
            tokenizer = _choose_tokenizer(column, "pairs" if is_spared else terms)
            columns.append(_fit_column(column, _TextColumn(text, X, 1), tokenizer, max_terms))
        return cls(data, replace(encoder, texts=tuple(column.term for column in columns)), columns)

    def for_training(
        self, sample_weight: Floats, weighting: str
    ) -> tuple[Matrix, NDArray[np.float32] | None]:
        """Return all rows' features and each output's scales, learned from the rows with weight."""
        assert self.data.table is not None
        blocks = [column.as_if_fitted_to(sample_weight > 0) for column in self.columns]
        X = self.encoder.join_features(self.data.table.frame, blocks)
        if weighting == "idf":
            return X, None
        labels = self._label_indicators()
        scales = np.ones((labels.shape[1], X.shape[1]), np.float32)
        for (text, features), block in zip(self.encoder.text_features(), blocks, strict=True):
            scales[:, features] = naive_bayes_weights(block, labels, sample_weight)
            if weighting == "naive-bayes":
                scales[:, features] *= _undo_idf(block, text.encoder.idf)
        return X, scales

    def _label_indicators(self) -> Sparse:
        """Return a column for each output. Of two classes, only the second has one."""
        y = self.data.y
        if y.ndim == 2:
            return csr_array(y.astype(np.float32))
        n_scores = self.data.task.n_scores
        entries = np.ones(len(y), np.float32), (np.arange(len(y)), y)
        return csr_array(entries, (len(y), max(n_scores, 2)))[:, -n_scores:]


def _fit_column(
    texts: pl.Series, words: _TextColumn, tokenizer: Tokenizer, max_terms: int
) -> _TextColumn:
    """Encode a column, given all its words. However many the classes, it may have as many terms as
    it has words that repeat."""
    frequencies = _document_frequencies(words.X)
    max_terms = max(max_terms, int(np.count_nonzero(frequencies > 1)), 1)
    if tokenizer == words.term.encoder.tokenizer:
        min_df = _choose_min_df(frequencies, max_terms)
        kept = np.flatnonzero(frequencies >= min_df)
        encoder = words.term.encoder.select(kept)
        X = normalize_rows(words.X[:, kept])
    else:
        chunks = count_tokens(texts, tokenizer)
        totals = document_frequencies(chunks).sorted_totals()
        min_df = _choose_min_df(totals["count"].to_numpy(), max_terms)
        encoder = text_encoder_from_frequencies(totals, len(texts), tokenizer, min_df=min_df)
        X = encoder.transform_counts(chunks)
    return _TextColumn(TextTerm(texts.name, encoder), X, min_df)


def _undo_idf(X: Sparse, idf: Floats) -> Floats:
    """Return the factors that divide features by their idf, and keep the mean of ‖x‖²."""
    squares = np.bincount(X.indices, X.data * X.data, len(idf))
    mean_square = np.average(idf**-2.0, weights=squares) if squares.any() else 1.0
    return 1 / (idf * math.sqrt(mean_square))


def _choose_min_df(frequencies: Integers, max_terms: int) -> int:
    """Return the number of texts that a term must be in. A small vocabulary is kept whole."""
    if len(frequencies) <= _SMALL_VOCABULARY:
        return 1
    highest_left_out = np.sort(frequencies)[-max_terms - 1] if len(frequencies) > max_terms else 1
    return int(min(highest_left_out + 1, frequencies.max()))


def _document_frequencies(X: Sparse) -> Integers:
    return np.bincount(X.indices, minlength=X.shape[1])


def _count_bytes(texts: pl.Series) -> int:
    return int(texts.str.len_bytes().cast(pl.Int64).sum())


def _choose_tokenizer(texts: pl.Series, terms: str) -> Tokenizer:
    is_by_character = terms == "characters" and _is_unspaced(texts)
    return _UNSPACED_CHARACTERS if is_by_character else TOKENIZERS[terms]


def _is_short(texts: pl.Series) -> bool:
    return _count_bytes(texts) <= _MAX_MEAN_BYTES_FOR_CHARACTERS * len(texts)


def _is_unspaced(texts: pl.Series) -> bool:
    """Whether most characters are of scripts that put no spaces between words."""
    sample = texts.gather_every(1 + len(texts) // 1000)
    n_unspaced = sample.str.count_matches(script_pattern(UNSPACED_SCRIPTS)).sum()
    return bool(2 * n_unspaced > sample.str.len_chars().sum())

"""Attribute the character n-grams of texts to the words that they come from."""

import numpy as np
import polars as pl

from widemargin.preprocessing.ragged import run_of_entries
from widemargin.preprocessing.strings import find_sorted
from widemargin.preprocessing.text import TextEncoder
from widemargin.preprocessing.tokenizer import Tokenizer, count_tokens

_PART_OF_EMBEDDED_WORD = r"^[\w&&[\p{Latin}\p{Common}]]+$"


def attribute_to_words(
    entries: pl.DataFrame, encoder: TextEncoder, texts: pl.Series
) -> pl.DataFrame:
    """Return the entries, with the "x" of each character n-gram shared among its row's words.

    Each gets a share for each time that it has the n-gram, and becomes the entry's "value".
    """
    is_ngram = encoder.is_char_ngram[entries["feature"].to_numpy()]
    if encoder.tokenizer.splits_embedded_words:
        is_ngram |= entries["value"].str.contains(_PART_OF_EMBEDDED_WORD).to_numpy()
    if not is_ngram.any():
        return entries
    words = token_occurrences(texts, encoder.tokenizer.whole_words)
    distinct = words["value"].unique()
    ngrams = token_occurrences(distinct, encoder.tokenizer)
    ngrams = ngrams.select(
        feature=find_sorted(ngrams["value"], encoder.vocabulary).astype(np.int64),
        value=distinct.gather(ngrams["row"]),
        repeats="count",
    )
    shares = words.join(ngrams, "value", maintain_order="left")
    count = pl.col("count") * pl.col("repeats")
    shared = (
        shares.join(
            entries.filter(is_ngram).drop("value"), ["row", "feature"], maintain_order="left"
        )
        .with_columns(pl.col("x") * count / count.sum().over("row", "feature"))
        .select(entries.columns)
    )
    return pl.concat([entries.filter(~is_ngram), shared])


def token_occurrences(texts: pl.Series, tokenizer: Tokenizer) -> pl.DataFrame:
    """Return the "row", the term as "value", and the "count" of each distinct term of each text."""
    parts = []
    first_row = 0
    for terms, matrix in count_tokens(texts, tokenizer):
        rows = first_row + run_of_entries(np.diff(matrix.indptr))
        first_row += matrix.shape[0]
        counts = matrix.data.astype(np.float64)
        parts.append(pl.DataFrame({"row": rows, "value": terms[matrix.indices], "count": counts}))
    return pl.concat(parts)

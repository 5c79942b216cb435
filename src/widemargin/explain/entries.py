"""Name the non-zero features that are explained one at a time: tokens, hashes, LIBSVM features."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, cast

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from widemargin.core.types import Matrix
from widemargin.explain.output import format_values, libsvm_feature_names
from widemargin.explain.protocols import ExplainableModel
from widemargin.explain.word_entries import attribute_to_words, token_occurrences
from widemargin.io.numerals import format_numbers
from widemargin.preprocessing.characters import Normalization
from widemargin.preprocessing.ragged import run_of_entries
from widemargin.preprocessing.table import TableEncoder
from widemargin.preprocessing.terms import get_column
from widemargin.preprocessing.tokenizer import Tokenizer
from widemargin.tasks.batch import ScoredBatch

if TYPE_CHECKING:  # it imports the compiler
    from widemargin.preprocessing.hashing import HashEncoder


def named_entries(model: ExplainableModel, batch: ScoredBatch) -> Iterator[pl.DataFrame]:
    """Yield tables of non-zero entries of the features.

    Each entry has its "row", "feature" and number "x", and the "column" and "value" to show for it.
    """
    encoder = model.encoder
    if isinstance(encoder, TableEncoder) and encoder.hashed:
        # A word may have both a trained weight and a hashed one, which must be in one table.
        trained = _text_entries(encoder, batch)
        for name, own in zip(encoder.hashed.columns, trained, strict=True):
            hashed = _hashed_entries(encoder.hashed, batch.inputs[name].cast(pl.String))
            feature = pl.col("feature") + encoder.starts[-1]
            yield pl.concat(
                [own, hashed.with_columns(feature, column=pl.lit(name))], how="diagonal"
            )
    elif isinstance(encoder, TableEncoder):
        yield from _text_entries(encoder, batch)
    elif encoder is not None:
        for column in batch.inputs:
            entries = _hashed_entries(cast("HashEncoder", encoder), column)
            yield entries.with_columns(column=pl.lit(column.name))
    else:
        entries = _entries(batch.features)
        yield entries.with_columns(
            column=libsvm_feature_names(entries["feature"], model.schema.index_base),
            value=format_numbers(pl.Series(batch.inputs.data)),  # as in the file, before scaling
        )


def _text_entries(encoder: TableEncoder, batch: ScoredBatch) -> Iterator[pl.DataFrame]:
    """Yield the entries of each text's vocabulary."""
    for term, features in encoder.text_features():
        entries = _entries(batch.features[:, features])
        entries = entries.with_columns(value=term.encoder.vocabulary.gather(entries["feature"]))
        texts = get_column(batch.inputs, term.name, pl.String)
        yield attribute_to_words(entries, term.encoder, texts).with_columns(
            pl.col("feature") + features.start, column=pl.lit(term.name)
        )


def _entries(X: Matrix) -> pl.DataFrame:
    """Return the "row", "feature" and "x" of each stored entry of a CSR matrix."""
    X = csr_array(X)
    rows = run_of_entries(np.diff(X.indptr))
    return pl.DataFrame(
        {"row": rows, "feature": X.indices.astype(np.int64), "x": X.data.astype(np.float64)}
    )


def _hashed_entries(encoder: "HashEncoder", column: pl.Series) -> pl.DataFrame:
    """Return the entries of one column, each with its "value".

    A hash cannot be inverted, so each of a row's tokens is hashed again and matched by feature.
    """
    column_encoder = encoder.select(column.name)
    entries = _entries(column_encoder.transform(column.to_frame()))
    if column.name not in encoder.strings or column.name in encoder.undecided:
        return entries.with_columns(value=format_values(column).gather(entries["row"]))
    form: Normalization = "NFKC" if encoder.is_normalized else "NFC"
    tokenizer = Tokenizer(normalization=form, unspaced_scripts=encoder.unspaced_scripts)
    occurrences = token_occurrences(column, tokenizer).drop("count")
    if occurrences.is_empty():
        return entries.with_columns(value=pl.lit(""))
    tokens = occurrences["value"].unique()
    hashes = _entries(column_encoder.transform(tokens.to_frame(column.name)))
    hashes = hashes.select("feature", value=tokens.gather(hashes["row"]))
    # Hashing a bigram gives the features of its two characters too, so the shortest token wins.
    names = occurrences.join(hashes, "value").sort(pl.col("value").str.len_chars(), "value")
    names = names.unique(["row", "feature"], keep="first")
    named = entries.join(names, ["row", "feature"], how="left", maintain_order="left")
    return named.with_columns(pl.col("value").fill_null(""))

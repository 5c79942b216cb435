"""Name the features that a row has one by one: its words, or its LIBSVM indices."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from widemargin.inference.model import TrainedModel
from widemargin.io.numerals import format_numbers
from widemargin.preprocessing.hashing import HashEncoder
from widemargin.preprocessing.table import TableEncoder, TextColumn
from widemargin.preprocessing.tokenizer import count_terms
from widemargin.tasks.batch import ScoredBatch


def name_entries(trained: TrainedModel, batch: ScoredBatch) -> Iterator[pl.DataFrame]:
    """Yield tables of each entry's "row", "feature" and "x", and its "column" and "value"."""
    encoder = trained.encoder
    if isinstance(encoder, HashEncoder):
        yield from (_hashed(encoder, column) for column in batch.inputs)
    elif isinstance(encoder, TableEncoder):
        for text, span in encoder.spans:
            if isinstance(text, TextColumn):
                entries = _entries(batch.features[:, span], text.name)
                words = text.encoder.vocabulary.gather(entries["feature"])
                yield entries.with_columns(pl.col("feature") + span.start, value=words)
    else:
        entries = _entries(batch.features, "")
        yield entries.with_columns(
            column=feature_names(entries["feature"], trained),
            value=format_numbers(pl.Series(batch.inputs.data)),
        )


def feature_names(features: pl.Series, trained: TrainedModel) -> pl.Series:
    """Name features as a LIBSVM file numbers them."""
    return "feature " + (features + trained.schema.index_base).cast(pl.String)


def show(cells: pl.Series) -> pl.Series:
    """Spell a column's values for a reader."""
    strings = cells if cells.dtype == pl.String else format_numbers(cells)
    return strings.replace("", None).fill_null("missing")


def _entries(X: Any, column: str) -> pl.DataFrame:
    rows = np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))
    table = {"row": rows, "feature": X.indices.astype(np.int64), "x": X.data.astype(np.float64)}
    return pl.DataFrame(table).with_columns(column=pl.lit(column))


def _hashed(encoder: HashEncoder, cells: pl.Series) -> pl.DataFrame:
    """A hash cannot be undone, but each of a row's own words can be hashed again."""
    alone = encoder.only(cells.name)
    entries = _entries(alone.transform(cells.to_frame()), cells.name)
    if cells.name not in encoder.strings or cells.name in encoder.undecided:
        return entries.with_columns(value=show(cells).gather(entries["row"]))
    known, start = [], 0
    for terms, counts in count_terms(cells):
        uses = _entries(counts, "").select(pl.col("row") + start, term="feature")
        start += counts.shape[0]
        if len(terms):
            places = _entries(alone.transform(terms.to_frame(cells.name)), "")
            places = places.select("feature", term="row", value=terms.gather(places["row"]))
            known.append(uses.join(places, "term").drop("term"))
    if not known:
        return entries.with_columns(value=pl.lit(""))
    # A pair of Chinese characters hashes to each of them too.
    words = pl.concat(known).sort(pl.col("value").str.len_chars(), "value")
    words = words.unique(["row", "feature"], keep="first")
    named = entries.join(words, ["row", "feature"], how="left", maintain_order="left")
    return named.with_columns(pl.col("value").fill_null(""))

"""Fit a table's features in two passes over its blocks.

An even sample of the rows decides each column's kind, and the knots between a number's extremes.
Extremes, gaps, categories and vocabularies are counted over all the rows. So a table that the
sample holds whole gets the very features that it would in memory.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from widemargin.numerics.blocks import Block, Blocks
from widemargin.pipeline.ingest import Census, Marker
from widemargin.preprocessing.categorical import count_spellings, from_spellings
from widemargin.preprocessing.column_kinds import kind_of
from widemargin.preprocessing.numeric import fit_number
from widemargin.preprocessing.table import LeftOut, TableEncoder, TextColumn, assemble_encoder
from widemargin.preprocessing.text import MAX_TERMS, count_texts, from_frequencies
from widemargin.preprocessing.tokenizer import count_terms

_SAMPLE_BYTES = 2**25
_NUMBER = "\0row"  # no column of a user's is called that


class Sample(NamedTuple):
    rows: pl.DataFrame
    y: NDArray[Any]


@dataclass(frozen=True)
class _Tally:
    """Counts of strings, of which only the commonest are kept once they are far too many."""

    parts: tuple[pl.DataFrame, ...] = ()

    def __add__(self, other: "_Tally") -> "_Tally":
        joined = _Tally(self.parts + other.parts)
        if sum(map(len, joined.parts)) < 3 * MAX_TERMS and len(joined.parts) < 64:
            return joined
        table = joined.table()
        return _Tally((table.top_k(2 * MAX_TERMS, by=table.columns[::-1]),))

    def table(self) -> pl.DataFrame:
        name, count = self.parts[0].columns
        return pl.concat(self.parts).group_by(name).agg(pl.col(count).cast(pl.Int64).sum())


def draw_sample(blocks: Blocks, census: Census, marker: Marker) -> Sample:
    frames, ys = blocks.total(partial(_sample, marker, _SAMPLE_BYTES / max(census.size, 1)))
    rows = pl.concat(frames)
    order = rows[_NUMBER].arg_sort()
    return Sample(rows[order].drop(_NUMBER), np.concatenate(ys)[order.to_numpy()])


def fit_encoder(
    blocks: Blocks, marker: Marker, sample: pl.DataFrame, types: Mapping[str, Any]
) -> TableEncoder:
    kinds = {c.name: kind_of(c, types.get(c.name), alone=sample.width == 1) for c in sample}
    # What is constant or empty in the sample may not be so in all the rows.
    usable = [column for column in sample if kinds[column.name] not in ("id", "date")]
    numbers = [column.name for column in usable if column.dtype != pl.String]
    texts = [name for name in kinds if "text" in (kinds[name], types.get(name))]
    categories = [c.name for c in usable if c.dtype == pl.String and c.name not in texts]
    height, missing, ends, *tallies = blocks.total(
        partial(_count, marker, numbers, categories, texts)
    )
    counts = dict(zip(categories + texts, tallies, strict=True))
    extremes, gaps = pl.concat(ends), dict(zip(numbers, missing / height, strict=True))

    def fit(name: str) -> Any:
        if name in gaps and extremes[name].count():
            unseen = extremes[name].drop_nulls().sort().gather([0, -1]).unique()
            unseen = unseen.filter(~unseen.is_in(sample[name].implode()))
            values = pl.concat(
                [sample[name].drop_nulls(), unseen, unseen.clear(int(gaps[name] > 0))]
            )
            if values.n_unique() > 1:
                return replace(fit_number(values, "ramps"), missing=float(gaps[name]))
        if (
            name in categories
            and (column := from_spellings(name, counts[name].table())).n_features > 1
        ):
            return column
        if name in texts and len(frequencies := counts[name].table()):
            return TextColumn(name, from_frequencies([frequencies], height))
        return LeftOut(name, kinds[name])  # type: ignore[arg-type]

    return assemble_encoder([fit(name) for name in kinds])


def _labelled(marker: Marker, blocks: Iterable[Block]) -> Iterator[tuple[pl.DataFrame, Any, Any]]:
    for frame, notes in blocks:
        y, kept, fold_hash = marker.mark(notes)
        numbered = frame.with_columns(
            (pl.int_range(len(frame)) + marker.starts[notes.key]).alias(_NUMBER)
        )
        yield numbered.filter(kept), y, fold_hash[kept]


def _sample(marker: Marker, share: float, blocks: Iterable[Block]) -> tuple[list[Any], list[Any]]:
    frames, ys = [], []
    for frame, y, fold_hash in _labelled(marker, blocks):
        # A filtered column of strings would keep all of its block's bytes alive.
        frames.append(pl.read_ipc(frame.filter(fold_hash < share).write_ipc(None).getvalue()))
        ys.append(y[fold_hash < share])
    return frames, ys


def _count(
    marker: Marker,
    numbers: Sequence[str],
    categories: Sequence[str],
    texts: Sequence[str],
    blocks: Iterable[Block],
) -> tuple[Any, ...]:
    height, missing, ends = 0, np.zeros(len(numbers)), []
    tallies = [_Tally() for _ in (*categories, *texts)]
    for frame, _, _ in _labelled(marker, blocks):
        own = frame.select(frame[name] for name in numbers)
        height, missing = height + len(frame), missing + [column.null_count() for column in own]
        ends += [own.min(), own.max()]
        counts: list[Any] = [(count_spellings(frame[name]),) for name in categories]
        counts += [tuple(count_texts(count_terms(frame[name]))) for name in texts]
        tallies = [tally + _Tally(parts) for tally, parts in zip(tallies, counts, strict=True)]
    return height, missing, ends, *tallies

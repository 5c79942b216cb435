"""Fit a table's features in two passes over its blocks.

An even sample of the rows decides each column's kind, and the knots between a number's extremes.
Extremes, gaps, categories and vocabularies are counted over all the rows. So a table that the
sample holds whole gets the very features that it would in memory.
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from widemargin.numerics.blocks import Block, Blocks
from widemargin.pipeline.ingest import Census, Marker
from widemargin.preprocessing.column_stats import TableStats
from widemargin.preprocessing.table import TableEncoder, TablePlan, plan_table

_SAMPLE_BYTES = 2**25
_NUMBER = "\0row"  # no column of a user's is called that


class Sample(NamedTuple):
    rows: pl.DataFrame
    y: NDArray[Any]


def draw_sample(blocks: Blocks, census: Census, marker: Marker) -> Sample:
    frames, ys = blocks.total(partial(_sample, marker, _SAMPLE_BYTES / max(census.size, 1)))
    rows = pl.concat(frames)
    order = rows[_NUMBER].arg_sort()
    return Sample(rows[order].drop(_NUMBER), np.concatenate(ys)[order.to_numpy()])


def fit_encoder(
    blocks: Blocks, marker: Marker, sample: pl.DataFrame, types: Mapping[str, Any]
) -> TableEncoder:
    plan = plan_table(sample, types)
    (stats,) = blocks.total(partial(_statistics, marker, plan))
    return plan.fit(sample, stats)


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


def _statistics(marker: Marker, plan: TablePlan, blocks: Iterable[Block]) -> tuple[TableStats]:
    return (plan.statistics(frame for frame, _, _ in _labelled(marker, blocks)),)

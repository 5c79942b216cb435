"""Parse a source once into blocks, take their census, and give their rows targets."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from widemargin.core.exceptions import InputError
from widemargin.core.labels import MAX_CLASSES
from widemargin.core.types import Floats
from widemargin.distributed.partitions import Partition
from widemargin.io.options import ReadOptions
from widemargin.io.schema import DecimalMark, Schema
from widemargin.io.sources import name_of
from widemargin.linear.sharded.reductions import BlockTargets
from widemargin.numerics.blocks import Block
from widemargin.numerics.rows import Rows
from widemargin.numerics.threads import ThreadPool
from widemargin.numerics.validation import as_rows
from widemargin.preprocessing.table import TableEncoder
from widemargin.tasks.base import Task

Key: TypeAlias = tuple[int, ...]
"""Sorts blocks into the order of their rows."""

_STAND_IN_ROWS = 200_000
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio, whose multiples spread evenly


class Notes(NamedTuple):
    """What a parsed block has besides its inputs, which are a frame or LIBSVM rows."""

    key: Key
    labels: pl.Series
    decimal: DecimalMark


def parse(
    pieces: Sequence[Partition],
    schema: Schema,
    columns: Sequence[str],
    read_options: ReadOptions,
    block_bytes: int,
) -> Iterator[Block]:
    for piece in pieces:
        for number, batch in piece.read(
            schema, columns, read_options, (), block_bytes, is_training=True
        ):
            inputs: Any = batch.inputs
            if (labels := batch.labels) is None:
                if schema.format != "libsvm":
                    raise InputError(f"{name_of(piece.paths)} lacks the target {schema.target!r}.")
                labels = pl.Series(schema.target, dtype=pl.String).clear(inputs.shape[0])
            notes = Notes((*piece.order, number), labels, batch.decimal)
            yield inputs if isinstance(inputs, pl.DataFrame) else _compact(inputs), notes


def _compact(X: Any) -> Rows:
    with np.errstate(over="ignore"):
        narrow = X.data.astype(np.float32)
    if np.array_equal(narrow, X.data):
        X.data = narrow
    return as_rows(X, ThreadPool())


class Census(NamedTuple):
    blocks: list[tuple[Key, int, int]]
    """Each one's key, rows and LIBSVM width."""
    labels: Counter[Any]
    """Counting stops at more than could be classes."""
    zeros: int
    """The blocks that use the LIBSVM index 0."""
    size: int
    """The bytes of a table's cells."""
    marks: list[tuple[Key, DecimalMark]]

    @property
    def decimal(self) -> DecimalMark:
        """The mark that the first file had shown by its end."""
        return max(mark for mark in self.marks if mark[0][0] == 0)[1]

    @property
    def rows(self) -> int:
        return sum(height for _, height, _ in self.blocks)

    def starts(self) -> dict[Key, int]:
        """Return the number of rows before each block."""
        keys, heights, _ = zip(*sorted(self.blocks), strict=True)
        return dict(zip(keys, accumulate(heights, initial=0), strict=False))

    def distinct_labels(self, name: str) -> tuple[pl.Series, Floats]:
        counts = np.array(list(self.labels.values()), np.float64)
        return pl.Series(name, list(self.labels), strict=False), counts

    def stand_in(self, name: str) -> pl.Series:
        """Return a short column that has every label, in about its share."""
        labels, counts = self.distinct_labels(name)
        scaled = np.ceil(counts * min(1.0, _STAND_IN_ROWS / max(counts.sum(), 1)))
        repeats = np.maximum(scaled, counts.clip(max=5)).astype(np.int64)  # so few are not rare
        return labels.gather(np.arange(len(labels)).repeat(repeats))


def take_census(blocks: Iterable[Block]) -> Census:
    sizes, labels, zeros, size, marks = [], Counter[Any](), 0, 0, []
    for inputs, notes in blocks:
        sizes.append((notes.key, inputs.n_samples, inputs.n_features))
        marks.append((notes.key, notes.decimal))
        if len(labels) <= 2 * MAX_CLASSES:
            labels.update(dict(notes.labels.drop_nulls().alias("label").value_counts().rows()))
        if isinstance(inputs, pl.DataFrame):
            size += int(inputs.estimated_size())
        else:
            zeros += not inputs.columns.min(initial=1)
    return Census(sizes, labels, zeros, size, marks)


@dataclass(frozen=True)
class Marker:
    """Gives rows their targets, and lots that depend only on their places in the whole source."""

    task: Task
    starts: dict[Key, int]

    def mark(self, notes: Notes) -> tuple[NDArray[Any], NDArray[np.bool_], Floats]:
        """Return y for the rows that have a label, which rows those are, and every row's lot."""
        numbers = np.arange(len(notes.labels), dtype=np.uint64) + np.uint64(self.starts[notes.key])
        return *self.task.encode(notes.labels), (numbers * _GOLDEN >> np.uint64(11)) / 2.0**53


def teach(
    marker: Marker,
    encoder: TableEncoder | None,
    factors: Floats | None,
    block_bytes: int,
    block: Block,
) -> Iterator[Block]:
    """Make blocks of features and lessons. ``factors`` weigh the classes."""
    inputs, notes = block
    y, kept, fold_hash = marker.mark(notes)
    targets, weights = np.zeros((2, len(kept)))
    targets[kept], weights[kept] = y, 1.0 if factors is None else factors[y]
    if encoder is None:
        yield inputs, BlockTargets(targets, weights, fold_hash)
        return
    cells = (
        sum(column.n_features for column in encoder.numbers)
        if encoder.is_sparse
        else encoder.n_features
    )
    height = 1 + int(block_bytes / (4 * cells + inputs.estimated_size() / len(inputs)))
    for start in range(0, len(inputs), height):
        rows = slice(start, start + height)
        features = as_rows(encoder.transform(inputs[rows]), ThreadPool())
        yield features, BlockTargets(targets[rows], weights[rows], fold_hash[rows])


def measure_lengths(blocks: Iterable[tuple[Rows, BlockTargets]]) -> tuple[int, float]:
    """Return the number of rows that have weight, and the sum of their squared lengths."""
    count, total = 0, 0.0
    for rows, lesson in blocks:
        count += int(np.count_nonzero(lesson.weights))
        total += float(rows.squared_norms @ (lesson.weights > 0))
    return count, total

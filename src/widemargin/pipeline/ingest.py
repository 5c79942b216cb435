"""The passes over a sharded source's blocks: parse them, count them, sample them, encode them.

Each runs where the blocks are stored, and returns only sums.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack

from widemargin.core.exceptions import InputError
from widemargin.core.labels import MAX_CLASSES
from widemargin.core.types import Floats, Integers
from widemargin.distributed.partitions import Partition
from widemargin.distributed.shards import sum_results
from widemargin.explain.band_counts import BandCounts
from widemargin.explain.bands import Bands
from widemargin.io.options import ReadOptions
from widemargin.io.schema import DecimalMark, Inputs, Schema
from widemargin.io.sources import name_of
from widemargin.linear.sharded.reductions import BlockTargets
from widemargin.model_selection.copies import hash_rows
from widemargin.model_selection.splits import fold_hash
from widemargin.numerics.columns import as_matrix
from widemargin.numerics.rows import Rows, Sparse
from widemargin.numerics.threads import ThreadPool
from widemargin.numerics.validation import as_rows
from widemargin.pipeline.sharded_folds import FoldHasher, Sample
from widemargin.preprocessing.column_stats import TableStats
from widemargin.preprocessing.table import TableEncoder
from widemargin.preprocessing.table_fit import TablePlan
from widemargin.tasks.base import Targets, Task

BlockKey: TypeAlias = tuple[int, ...]
"""Sorts blocks into the order of their rows."""

_MAX_LABEL_SAMPLE = 200_000


class BlockInfo(NamedTuple):
    """What a parsed block holds besides its inputs."""

    key: BlockKey
    labels: pl.Series
    decimal: DecimalMark
    group: pl.Series | None
    time: pl.Series | None
    weight: pl.Series | None

    @property
    def sample_weight(self) -> Floats:
        return np.ones(len(self.labels)) if self.weight is None else self.weight.to_numpy()


ParsedBlock: TypeAlias = tuple[pl.DataFrame | Rows, BlockInfo]
TableBlock: TypeAlias = tuple[pl.DataFrame, BlockInfo]


def parse(
    partitions: Sequence[Partition],
    schema: Schema,
    columns: Sequence[str],
    read_options: ReadOptions,
    block_bytes: int,
) -> Iterator[ParsedBlock]:
    """Read one worker's share of the source."""
    for partition in partitions:
        batches = partition.read(schema, columns, read_options, (), block_bytes, is_training=True)
        for number, batch in batches:
            inputs = batch.inputs
            labels = batch.labels
            if labels is None:
                if schema.format != "libsvm":
                    name = name_of(partition.paths)
                    raise InputError(f"{name} lacks the target {schema.target!r}.")
                labels = pl.Series(schema.target, dtype=pl.String).clear(inputs.shape[0])
            info = BlockInfo(
                (*partition.order, number),
                labels,
                batch.decimal,
                batch.group,
                batch.time,
                batch.weight,
            )
            yield inputs if isinstance(inputs, pl.DataFrame) else _compact(inputs), info


def _compact(X: "csr_array[Any, tuple[int, int]]") -> Rows:
    """Store the values as float32, if that changes none of them."""
    with np.errstate(over="ignore"):
        narrow = X.data.astype(np.float32)
    if np.array_equal(narrow, X.data):
        X.data = narrow
    return as_rows(X, ThreadPool())


class SourceStats(NamedTuple):
    """What one pass shows about a source. The statistics of several shards add up."""

    shapes: list[tuple[BlockKey, int, int]]
    """Each block's key, rows and columns."""
    label_counts: Counter[Any]
    """Counting stops at more labels than could be classes."""
    label_weights: Counter[Any]
    n_weighted: int
    """The rows that have a label and a weight above zero."""
    total_weight: float
    n_zero_based: int
    """The blocks that use the LIBSVM index 0."""
    n_bytes: int
    """The size of the inputs."""
    decimals: list[tuple[BlockKey, DecimalMark]]

    @property
    def decimal(self) -> DecimalMark:
        """The decimal mark that the first file had shown by its end."""
        return max((key, mark) for key, mark in self.decimals if key[0] == 0)[1]

    @property
    def n_rows(self) -> int:
        return sum(n_rows for _, n_rows, _ in self.shapes)

    @property
    def n_columns(self) -> int:
        return max(n_columns for _, _, n_columns in self.shapes)

    def block_starts(self) -> dict[BlockKey, int]:
        """Return the number of rows before each block."""
        keys, sizes, _ = zip(*sorted(self.shapes), strict=True)
        return dict(zip(keys, accumulate(sizes, initial=0), strict=False))

    def weighted_labels(self) -> tuple[pl.Series, Floats]:
        """Return the distinct labels, and the total weight of each."""
        labels = pl.Series("label", list(self.label_weights), strict=False)
        return labels, np.array(list(self.label_weights.values()), np.float64)

    def label_sample(self, name: str) -> pl.Series:
        """Return a short column that has every label, in about its share of the rows."""
        labels = pl.Series(name, list(self.label_counts), strict=False)
        counts = np.array(list(self.label_counts.values()), np.float64)
        scaled = np.ceil(counts * min(1.0, _MAX_LABEL_SAMPLE / max(counts.sum(), 1)))
        # Scaling down must not make a label look too rare to be a class.
        repeats = np.maximum(scaled, counts.clip(max=5)).astype(np.int64)
        return labels.gather(np.arange(len(labels)).repeat(repeats))


def source_stats(blocks: Iterable[ParsedBlock]) -> SourceStats:
    shapes = []
    label_counts = Counter[Any]()
    label_weights = Counter[Any]()
    n_weighted = 0
    total_weight = 0.0
    n_zero_based = 0
    n_bytes = 0
    decimals = []
    for inputs, info in blocks:
        decimals.append((info.key, info.decimal))
        rows = pl.DataFrame({"label": info.labels, "weight": info.sample_weight})
        rows = rows.drop_nulls().filter(pl.col("weight") > 0)
        n_weighted += len(rows)
        total_weight += float(rows["weight"].sum())
        if len(label_counts) <= 2 * MAX_CLASSES:
            totals = rows.group_by("label", maintain_order=True).agg(pl.len(), pl.sum("weight"))
            label_counts.update(dict(totals.drop("weight").rows()))
            label_weights.update(dict(totals.drop("len").rows()))
        if isinstance(inputs, pl.DataFrame):
            shapes.append((info.key, *inputs.shape))
            n_bytes += int(inputs.estimated_size())
        else:
            assert isinstance(inputs, Sparse)
            shapes.append((info.key, inputs.n_samples, inputs.n_features))
            n_zero_based += not inputs.columns.min(initial=1)
            n_bytes += inputs.values.nbytes + inputs.columns.nbytes
    return SourceStats(
        shapes,
        label_counts,
        label_weights,
        n_weighted,
        total_weight,
        n_zero_based,
        n_bytes,
        decimals,
    )


@dataclass(frozen=True)
class BlockLabeller:
    """Gives a block's rows their targets, and their numbers in the whole source."""

    task: Task
    block_starts: dict[BlockKey, int]

    def encode(self, info: BlockInfo) -> tuple[Targets, NDArray[np.bool_]]:
        """Return y for the rows that have a label and a weight, and which rows those are."""
        has_weight = info.sample_weight > 0
        y, is_labelled = self.task.encode(info.labels.filter(has_weight))
        has_weight[has_weight] = is_labelled
        return y, has_weight

    def row_numbers(self, info: BlockInfo) -> Integers:
        return self.block_starts[info.key] + np.arange(len(info.labels))


def sample_blocks(
    labeller: BlockLabeller, fraction: float, blocks: Iterable[ParsedBlock]
) -> tuple[list[tuple[BlockKey, Sample]]]:
    """Return an evenly spread fraction of each block's labelled rows."""
    samples = []
    for inputs, info in blocks:
        y, is_labelled = labeller.encode(info)
        is_sampled = fold_hash(labeller.row_numbers(info)) < fraction
        rows = np.flatnonzero(is_labelled & is_sampled)
        sampled = _as_inputs(inputs)[rows]
        if isinstance(sampled, pl.DataFrame):
            sampled = _detached(sampled)
        group = None if info.group is None else _detached(info.group[rows].to_frame()).to_series()
        time = None if info.time is None else info.time[rows]
        samples.append((info.key, Sample(sampled, y[is_sampled[is_labelled]], group, time)))
    return (samples,)


def concat_samples(samples: list[tuple[BlockKey, Sample]], n_columns: int) -> Sample:
    """Join the samples of blocks, in the order of their rows."""
    parts = [sample for _, sample in sorted(samples, key=lambda pair: pair[0])]
    frames = [part.inputs for part in parts if isinstance(part.inputs, pl.DataFrame)]
    matrices = [
        csr_array((X.data, X.indices, X.indptr), (X.shape[0], n_columns))
        for X in (part.inputs for part in parts)
        if not isinstance(X, pl.DataFrame)
    ]
    groups = [part.group for part in parts if part.group is not None]
    times = [part.time for part in parts if part.time is not None]
    return Sample(
        pl.concat(frames) if frames else vstack(matrices, format="csr"),
        np.concatenate([part.y for part in parts]),
        pl.concat(groups) if groups else None,
        pl.concat(times) if times else None,
    )


def content_digest(labeller: BlockLabeller, blocks: Iterable[ParsedBlock]) -> tuple[int]:
    """Return the sum of a hash of each row with its number, which no division into blocks changes.

    Only its remainder modulo 2⁶⁴ counts.
    """
    total = 0
    for block, info in blocks:
        inputs = _as_inputs(block)
        hashes = inputs.hash_rows() if isinstance(inputs, pl.DataFrame) else hash_rows(inputs, None)
        labels = info.labels.cast(pl.String)
        columns = (labeller.row_numbers(info), hashes, labels, info.group, info.time, info.weight)
        rows = pl.DataFrame({str(k): part for k, part in enumerate(columns) if part is not None})
        total += int(rows.hash_rows().to_numpy().sum())
    return (total,)


def _as_inputs(inputs: pl.DataFrame | Rows) -> Inputs:
    if isinstance(inputs, pl.DataFrame):
        return inputs
    return cast("Inputs", as_matrix(inputs))  # the rows of a LIBSVM file are sparse


def _detached(frame: pl.DataFrame) -> pl.DataFrame:
    """Return a copy. Strings that were taken from a block would keep all its bytes alive."""
    return pl.read_ipc(frame.write_ipc(None).getvalue())


def table_stats(
    labeller: BlockLabeller, plan: TablePlan, blocks: Iterable[TableBlock]
) -> tuple[TableStats]:
    """Return the column statistics of the labelled rows."""
    return (plan.statistics(frame.filter(labeller.encode(info)[1]) for frame, info in blocks),)


def count_bands(labeller: BlockLabeller, bands: Bands, blocks: Iterable[TableBlock]) -> BandCounts:
    """Return the sums over the labelled rows, for each band of a scorecard."""
    total = bands.no_rows()
    for frame, info in blocks:
        y, is_labelled = labeller.encode(info)
        counts = bands.count(frame.filter(is_labelled), y, info.sample_weight[is_labelled])
        total = sum_results([total, counts])
    return total


def encode_block(
    labeller: BlockLabeller,
    encoder: TableEncoder | None,
    hasher: FoldHasher,
    class_weights: Floats | None,
    mean_weight: float,
    block_bytes: int,
    block: ParsedBlock,
) -> Iterator[tuple[Rows, BlockTargets]]:
    """Turn a parsed block into blocks of features. Rows without a label get a weight of zero."""
    inputs, info = block
    labelled_y, is_labelled = labeller.encode(info)
    y = np.zeros(len(is_labelled))
    y[is_labelled] = labelled_y
    weights = info.sample_weight / mean_weight * is_labelled
    if class_weights is not None:
        weights[is_labelled] *= class_weights[labelled_y]
    hashes = hasher.hash(_as_inputs(inputs), info.group, info.time, labeller.row_numbers(info))
    if not isinstance(inputs, pl.DataFrame):
        yield inputs, BlockTargets(y, weights, hashes)
        return
    assert encoder is not None
    n_dense = encoder.n_features
    if encoder.is_sparse:
        n_dense = encoder.numbers.n_features
    n_rows = 1 + int(block_bytes / (4 * n_dense + inputs.estimated_size() / len(inputs)))
    for start in range(0, len(inputs), n_rows):
        rows = slice(start, start + n_rows)
        features = as_rows(encoder.transform(inputs[rows]), ThreadPool())
        yield features, BlockTargets(y[rows], weights[rows], hashes[rows])


def count_and_squared_norm(blocks: Iterable[tuple[Rows, BlockTargets]]) -> tuple[int, float]:
    """Return the number of rows that have weight, and the sum of their squared norms."""
    count = 0
    total = 0.0
    for rows, targets in blocks:
        count += int(np.count_nonzero(targets.weights))
        total += float(rows.squared_norms @ (targets.weights > 0))
    return count, total

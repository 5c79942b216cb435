"""Score a source on the workers of a cluster."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from widemargin.distributed.dask import connect
from widemargin.distributed.partitions import Partition, partition_source
from widemargin.inference.model import TrainedModel
from widemargin.io.options import ReadOptions
from widemargin.io.sources import Source
from widemargin.tasks.batch import ScoredBatch

_PIECE_BYTES = 2**26


def score_on_cluster(
    model: TrainedModel,
    source: Source,
    read_options: ReadOptions,
    extras: Sequence[str | int],
    cluster: Any,
    unseen: Counter[str],
) -> Iterator[ScoredBatch]:
    """Yield batches in order, without their inputs and features, which stay where they are read."""
    pieces, done = partition_source(source, model.schema, read_options, _PIECE_BYTES), 0
    with connect(cluster) as workers:
        for batches, counts in workers.map(_score, (model, read_options, extras), pieces):
            unseen.update(counts)
            for batch in batches:
                yield replace(batch, start=done)
                done += len(batch.scores)


def _score(
    job: tuple[TrainedModel, ReadOptions, Sequence[str | int]], piece: Partition
) -> tuple[list[ScoredBatch], Counter[str]]:
    (model, read_options, extras), unseen = job, Counter[str]()
    batches = (batch for _, batch in piece.read(model.schema, model.columns, read_options, extras))
    scored = [replace(part, inputs=None, features=None) for part in model.score(batches, unseen)]
    return scored, unseen

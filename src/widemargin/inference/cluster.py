"""Score a source on the workers of a cluster."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from widemargin.distributed.dask import connect
from widemargin.distributed.partitions import Partition, partition_source
from widemargin.inference.batch_scorer import BatchScorer
from widemargin.io.options import ReadOptions
from widemargin.io.schema import Schema
from widemargin.io.sources import Source
from widemargin.preprocessing.unseen import Unseen
from widemargin.tasks.batch import ScoredBatch

if TYPE_CHECKING:
    from widemargin.inference.arguments import Cluster

_PARTITION_BYTES = 2**26


def score_on_cluster(
    scorer: BatchScorer,
    schema: Schema,
    source: Source,
    read_options: ReadOptions,
    extras: Sequence[str | int],
    cluster: "Cluster",
    unseen: Counter[Unseen],
) -> Iterator[ScoredBatch]:
    """Yield batches in order, without their inputs and features, which stay on the workers."""
    partitions = partition_source(source, schema, read_options, _PARTITION_BYTES)
    job = scorer, schema, read_options, extras
    done = 0
    with connect(cluster) as workers:
        for batches, counts in workers.map(_score, job, partitions):
            unseen.update(counts)
            for batch in batches:
                yield replace(batch, start=done)
                done += len(batch.scores)


def _score(
    job: tuple[BatchScorer, Schema, ReadOptions, Sequence[str | int]], partition: Partition
) -> tuple[list[ScoredBatch], Counter[Unseen]]:
    scorer, schema, read_options, extras = job
    unseen = Counter[Unseen]()
    numbered = partition.read(schema, scorer.columns, read_options, extras)
    scored = scorer.score((batch for _, batch in numbered), unseen)
    return [replace(batch, inputs=None, features=None) for batch in scored], unseen

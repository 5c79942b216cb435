"""Score a source on the workers of a cluster."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Protocol

from widemargin.distributed.dask import connect
from widemargin.distributed.partitions import Partition, partition_source
from widemargin.io.options import ReadOptions
from widemargin.io.schema import Batch, Schema
from widemargin.io.sources import Source
from widemargin.preprocessing.unseen import Unseen
from widemargin.tasks.batch import ScoredBatch

if TYPE_CHECKING:
    from distributed import Client

_PARTITION_BYTES = 2**26


class BatchScorer(Protocol):
    """What the workers need of a `TrainedModel`."""

    @property
    def schema(self) -> Schema: ...

    @property
    def columns(self) -> tuple[str, ...]: ...

    def transform_and_score(
        self, batches: Iterable[Batch], unseen: Counter[Unseen]
    ) -> Iterator[ScoredBatch]: ...


def score_on_cluster(
    model: BatchScorer,
    source: Source,
    read_options: ReadOptions,
    extras: Sequence[str | int],
    cluster: "str | Client",
    unseen: Counter[Unseen],
) -> Iterator[ScoredBatch]:
    """Yield batches in order, without their inputs and features, which stay on the workers."""
    partitions = partition_source(source, model.schema, read_options, _PARTITION_BYTES)
    done = 0
    with connect(cluster) as workers:
        for batches, counts in workers.map(_score, (model, read_options, extras), partitions):
            unseen.update(counts)
            for batch in batches:
                yield replace(batch, start=done)
                done += len(batch.scores)


def _score(
    job: tuple[BatchScorer, ReadOptions, Sequence[str | int]], partition: Partition
) -> tuple[list[ScoredBatch], Counter[Unseen]]:
    model, read_options, extras = job
    unseen = Counter[Unseen]()
    numbered = partition.read(model.schema, model.columns, read_options, extras)
    scored = model.transform_and_score((batch for _, batch in numbered), unseen)
    return [replace(batch, inputs=None, features=None) for batch in scored], unseen

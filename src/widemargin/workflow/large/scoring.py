"""Score a source on the workers of a cluster."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from widemargin.cluster.pieces import Piece, cut
from widemargin.cluster.workers import connect
from widemargin.io.hints import Hints
from widemargin.io.sources import Source
from widemargin.workflow.scored import Scored
from widemargin.workflow.trained import TrainedModel

_PIECE_BYTES = 2**26


def score_on_cluster(
    model: TrainedModel,
    source: Source,
    hints: Hints,
    extras: Sequence[str | int],
    cluster: Any,
    unseen: Counter[str],
) -> Iterator[Scored]:
    """Yield batches in order, without their inputs and features, which stay where they are read."""
    pieces, done = cut(source, model.layout, hints, _PIECE_BYTES), 0
    with connect(cluster) as workers:
        for batches, counts in workers.map(_score, (model, hints, extras), pieces):
            unseen.update(counts)
            for batch in batches:
                yield replace(batch, start=done)
                done += len(batch.scores)


def _score(
    job: tuple[TrainedModel, Hints, Sequence[str | int]], piece: Piece
) -> tuple[list[Scored], Counter[str]]:
    (model, hints, extras), unseen = job, Counter[str]()
    batches = (batch for _, batch in piece.read(model.layout, model.columns, hints, extras))
    scored = [replace(part, inputs=None, features=None) for part in model.score(batches, unseen)]
    return scored, unseen

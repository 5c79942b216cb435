"""The training rows that weighed most, for the models that keep theirs."""

from collections.abc import Iterator
from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from widemargin.core.types import Floats, Integers
from widemargin.inference.model import TrainedModel
from widemargin.neighbors.kernel_regression import KernelRegressionModel
from widemargin.neighbors.model import NeighborsModel
from widemargin.numerics.threads import thread_pool
from widemargin.preprocessing.categorical import CategoryColumn
from widemargin.preprocessing.numeric import NumberColumn
from widemargin.preprocessing.table import TableEncoder
from widemargin.svm.model import KernelModel
from widemargin.tasks.base import ExplainedOutputs
from widemargin.tasks.classification import Classification

PRECEDENT = "(training row)"

_MOST_FACTS, _MOST_WORDS = 30, 8


class _Evidence(NamedTuple):
    """The first three have a line for each claim, and the others one for each row kept."""

    kept: Integers
    weights: Floats
    points: Floats
    features: Any
    rows: Integers
    targets: Floats | None


def find_precedents(
    trained: TrainedModel, X: Any, outputs: ExplainedOutputs, top: int
) -> pl.DataFrame:
    """Return each claim's weightiest rows in order, and then the sum of all its others."""
    evidence = _gather(trained.predictor, X, outputs)
    count = min(top, evidence.weights.shape[1])
    lines = np.arange(len(evidence.weights))[:, None]
    best = np.argpartition(-evidence.weights, count - 1, axis=1)[:, :count]
    best = best[lines, np.lexsort((best, -evidence.weights[lines, best]))]
    kept, points = evidence.kept[lines, best].ravel(), evidence.points[lines, best]
    distinct, places = np.unique(kept, return_inverse=True)
    descriptions = pl.Series([_describe(trained, evidence, row) for row in distinct])
    shown = {
        "claim": lines.repeat(count),
        "column": PRECEDENT,
        "value": descriptions.gather(places),
        "points": points.ravel(),
        "training_row": trained.training.row_numbers(evidence.rows[kept]),
    }
    others = {"claim": lines.ravel(), "points": evidence.points.sum(axis=1) - points.sum(axis=1)}
    has_others = count < evidence.weights.shape[1]
    return pl.concat([pl.DataFrame(shown), *[pl.DataFrame(others)] * has_others], how="diagonal")


@singledispatch
def _gather(model: Any, X: Any, outputs: ExplainedOutputs) -> _Evidence:
    raise NotImplementedError(f"a {type(model).__name__} keeps no rows")


@_gather.register
def _(model: KernelModel, X: Any, outputs: ExplainedOutputs) -> _Evidence:
    points = (
        model.block(X) * model.contrast(outputs.first, outputs.second) * outputs.scales[:, None]
    )
    kept = np.broadcast_to(np.arange(model.rows_kept), points.shape)
    return _Evidence(kept, np.abs(points), points, model.vectors, model.support, model.classes())


@_gather.register
def _(model: NeighborsModel, X: Any, outputs: ExplainedOutputs) -> _Evidence:
    with thread_pool(None) as pool:
        distances, kept = map(
            np.vstack, zip(*model.store.nearest(X, model.count, pool), strict=True)
        )
    shares, targets = model.shares(distances), model.targets[kept].reshape(-1, 1)
    votes = (
        model.as_scores(1.0 * (targets == np.arange(model.n_classes)))
        if model.n_classes
        else targets
    )
    points = shares * outputs.weigh(votes, outputs.rows.repeat(model.count)).reshape(kept.shape)
    rows = np.arange(model.rows_kept)
    return _Evidence(kept, shares, points, model.store.rows, rows, model.targets)


@_gather.register
def _(model: KernelRegressionModel, X: Any, outputs: ExplainedOutputs) -> _Evidence:
    shares, rows = model.shares(X), np.arange(model.rows_kept)
    kept = np.broadcast_to(rows, shares.shape)
    return _Evidence(kept, shares, shares * model.targets, model.rows, rows, model.targets)


def _describe(trained: TrainedModel, evidence: _Evidence, row: int) -> str:
    facts = []
    if isinstance(task := trained.task, Classification) and evidence.targets is not None:
        facts.append(f"{trained.schema.target} {task.labels.names[int(evidence.targets[row])]}")
    elif evidence.targets is not None and not isinstance(trained.predictor, KernelModel):
        facts.append(f"{trained.schema.target} {evidence.targets[row]:.12g}")
    if isinstance(trained.encoder, TableEncoder):
        features = evidence.features[[row]]
        line = (features if isinstance(features, np.ndarray) else features.toarray())[0]
        facts += _decode(trained.encoder, line)
    return ", ".join(facts)


def _decode(encoder: TableEncoder, features: Floats) -> Iterator[str]:
    """The model holds features and not cells, so a text comes back as its most telling words."""
    for column, span in encoder.spans[:_MOST_FACTS]:
        own = features[span]
        if isinstance(column, NumberColumn):
            value = column.decode(own)
            yield f"{column.name} {'missing' if value is None else format(value, '.15g')}"
        elif isinstance(column, CategoryColumn):
            yield f"{column.name} {column.levels[int(own.argmax())] or 'missing'}"
        else:
            used = np.flatnonzero(own)
            words = (column.encoder.terms[j] for j in used[np.argsort(-own[used])][:_MOST_WORDS])
            yield f"{column.name} has {' '.join(words) or 'no words'}"

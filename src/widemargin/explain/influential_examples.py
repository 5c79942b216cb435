"""The most influential training rows for a prediction, for the models that store their rows."""

from itertools import islice
from typing import NamedTuple

import numpy as np
import polars as pl

from widemargin.core.model import Model
from widemargin.core.types import Floats, Integers, Matrix
from widemargin.explain.output import TRAINING_ROW
from widemargin.explain.protocols import ExplainableModel
from widemargin.neighbors.kernel_regression import KernelRegressionModel
from widemargin.neighbors.model import NeighborsModel
from widemargin.numerics.threads import thread_pool
from widemargin.preprocessing.table import TableEncoder
from widemargin.svm.model import KernelModel
from widemargin.tasks.base import ExplainedOutputs
from widemargin.tasks.classification import Classification

_MAX_TERMS_DESCRIBED = 30


class _Influence(NamedTuple):
    """The stored rows that contribute to each output. All have shape (n_outputs, n_candidates)."""

    candidates: Integers
    """Indices into `_StoredRows`."""
    weights: Floats
    """What the candidates are ranked by."""
    points: Floats


class _StoredRows(NamedTuple):
    """The training rows that a model stores."""

    features: Matrix
    training_rows: Integers
    """The index of each among the rows that were trained on."""
    targets: Floats | None
    """Class indices or regression targets, if the model has them."""


def influential_examples(
    model: ExplainableModel, X: Matrix, outputs: ExplainedOutputs, top: int
) -> pl.DataFrame:
    """Return the ``top`` training rows for each output, in order, then the sum of the others.

    The columns are "output", "column", "value", "points" and "training_row". The sums have only
    "output" and "points".
    """
    influence, stored = _measure_influence(model.predictor, X, outputs)
    n_outputs, n_candidates = influence.weights.shape
    n_shown = min(top, n_candidates)
    index = np.arange(n_outputs)[:, None]
    best = np.argpartition(-influence.weights, n_shown - 1, axis=1)[:, :n_shown]
    best = best[index, np.lexsort((best, -influence.weights[index, best]))]
    examples = influence.candidates[index, best].ravel()
    points = influence.points[index, best]
    distinct, positions = np.unique(examples, return_inverse=True)
    descriptions = pl.Series([_describe(model, stored, example) for example in distinct])
    shown = pl.DataFrame(
        {
            "output": index.repeat(n_shown),
            "column": TRAINING_ROW,
            "value": descriptions.gather(positions),
            "points": points.ravel(),
            "training_row": model.training.row_numbers(stored.training_rows[examples]),
        }
    )
    if n_shown == n_candidates:
        return shown
    remainders = influence.points.sum(axis=1) - points.sum(axis=1)
    others = pl.DataFrame({"output": index.ravel(), "points": remainders})
    return pl.concat([shown, others], how="diagonal")


def _measure_influence(
    predictor: Model, X: Matrix, outputs: ExplainedOutputs
) -> tuple[_Influence, _StoredRows]:
    if isinstance(predictor, KernelModel):
        return _support_vector_influence(predictor, X, outputs)
    if isinstance(predictor, NeighborsModel):
        return _neighbor_influence(predictor, X, outputs)
    if isinstance(predictor, KernelRegressionModel):
        return _kernel_regression_influence(predictor, X)
    raise NotImplementedError(f"a {type(predictor).__name__} stores no training rows")


def _support_vector_influence(
    model: KernelModel, X: Matrix, outputs: ExplainedOutputs
) -> tuple[_Influence, _StoredRows]:
    """A support vector contributes its dual coefficient times its kernel value."""
    dual_coef = model.contrast(outputs.first, outputs.second)
    points = model.block(X) * dual_coef * outputs.scales[:, None]
    candidates = np.broadcast_to(np.arange(model.n_stored_rows), points.shape)
    stored = _StoredRows(model.vectors, model.support, model.classes())
    return _Influence(candidates, np.abs(points), points), stored


def _neighbor_influence(
    model: NeighborsModel, X: Matrix, outputs: ExplainedOutputs
) -> tuple[_Influence, _StoredRows]:
    """A neighbour contributes its weight times the scores that it would give alone."""
    with thread_pool(None) as pool:
        chunks = list(model.search.nearest(X, model.n_neighbors, pool))
    distances = np.vstack([distances for distances, _ in chunks])
    neighbors = np.vstack([neighbors for _, neighbors in chunks])
    weights = model.neighbor_weights(distances)
    votes = model.targets[neighbors].reshape(-1, 1)
    if model.n_classes:
        votes = model.as_scores(1.0 * (votes == np.arange(model.n_classes)))
    points_alone = outputs.combine(votes, outputs.rows.repeat(model.n_neighbors)).reshape(
        neighbors.shape
    )
    stored = _StoredRows(model.search.rows, np.arange(model.n_stored_rows), model.targets)
    return _Influence(neighbors, weights, weights * points_alone), stored


def _kernel_regression_influence(
    model: KernelRegressionModel, X: Matrix
) -> tuple[_Influence, _StoredRows]:
    """A row contributes its normalised kernel weight times its target."""
    weights = model.normalised_weights(X)
    rows = np.arange(model.n_stored_rows)
    influence = _Influence(np.broadcast_to(rows, weights.shape), weights, weights * model.targets)
    return influence, _StoredRows(model.rows, rows, model.targets)


def _describe(model: ExplainableModel, stored: _StoredRows, example: int) -> str:
    """Return a stored row's target and inputs. The inputs are decoded from its features."""
    phrases = []
    if stored.targets is not None:
        target = stored.targets[example]
        if isinstance(model.task, Classification):
            phrases.append(f"{model.schema.target} {model.task.labels.names[int(target)]}")
        elif not isinstance(model.predictor, KernelModel):  # an SVR does not store its targets
            phrases.append(f"{model.schema.target} {target:.12g}")
    if isinstance(encoder := model.encoder, TableEncoder):
        row = stored.features[[example]]
        features = (row if isinstance(row, np.ndarray) else row.toarray())[0]
        phrases += islice(encoder.describe_row(features), _MAX_TERMS_DESCRIBED)
    return ", ".join(phrases)

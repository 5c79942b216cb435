"""Fit a linear estimator to a Dask array, where its chunks lie."""

from functools import partial
from typing import Any

import dask
import dask.array
import numpy as np
from numpy.typing import NDArray

from widemargin.cluster.arrays import ArrayBlocks, beside, by_rows
from widemargin.cluster.newton import BlockFitter, Position
from widemargin.cluster.passes import Lesson
from widemargin.core.classes import MAX_CLASSES, NEVER, Classes, encode, too_many_classes
from widemargin.core.errors import InputError
from widemargin.estimators import inputs, parameters


def fit_dask(estimator: Any, X: Any, y: Any, sample_weight: Any) -> None:
    estimator._check_for_blocks()
    X = by_rows(X)
    y = beside(X, y, "y")
    weights = dask.array.ones_like(y, float) if sample_weight is None else sample_weight
    weights = beside(X, weights, "sample_weight")
    labels = factors = None
    if hasattr(estimator, "class_weight"):
        labels, factors = _weigh_classes(estimator, y, weights)
    elif not weights.any().compute():
        raise InputError("The weights are zero for every row. Training needs weight on some.")
    present = None if factors is None else np.flatnonzero(factors)
    is_joint = labels is not None and estimator._is_joint(len(labels))
    count = 1 if labels is None or present is None or len(labels) == 2 else len(present)

    start = Position.origin(X.shape[1], count)
    earlier = getattr(estimator, "model_", None) if estimator.warm_start else None
    if earlier and earlier.weights.shape == (count, X.shape[1]) and estimator.fit_intercept:
        start = Position(np.vstack([earlier.weights.T, earlier.intercepts.clip(-1e6)]))
    blocks = ArrayBlocks.of(X, partial(_teach, labels, factors), y, weights)
    fit = BlockFitter(blocks, estimator._objective(), is_joint).fit(
        start, estimator._settings().tol, parameters.limits(estimator)
    )
    planes = fit.position.planes
    if labels is not None:
        estimator.classes_, estimator.multilabel_ = labels, False
        if count > 1:  # a class with no weight was left out, and is never predicted
            planes = np.zeros((len(planes), len(labels)))
            planes[-1], planes[:, present] = NEVER, fit.position.planes
    vars(estimator).pop("feature_names_in_", None)
    estimator.model_, estimator.n_features_in_ = Position(planes).model(), X.shape[1]
    estimator.certificate_, estimator.history_ = fit.certificate, fit.history


def _weigh_classes(estimator: Any, y: Any, weights: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the labels, and each one's factor: zero if its rows have no weight."""
    chunks = zip(y.to_delayed(), weights.to_delayed(), strict=True)
    tallies = dask.compute(*(dask.delayed(_tally)(*chunk) for chunk in chunks))
    found, totals = map(np.concatenate, zip(*tallies, strict=True))
    if found.dtype.kind == "f" and (found % 1 != 0).any():
        raise InputError("Unknown label type: y holds fractions or NaN, and not classes.")
    labels, classes = encode(found, "y")
    before = classes.weigh(totals)
    after = classes.weigh(inputs.classified_weights(estimator, totals, labels, classes))
    return labels, np.divide(after, before, out=np.zeros(len(labels)), where=before > 0)


def _tally(y: Any, weights: Any) -> tuple[Any, Any]:
    labels, codes = np.unique(y, return_inverse=True)
    if len(labels) > MAX_CLASSES:
        raise too_many_classes("y", len(labels), len(y))
    return labels, Classes(codes, len(labels)).weigh(weights)


def _teach(labels: Any, factors: Any, y: Any, weights: Any) -> Lesson:
    weights = inputs.row_weights(weights, len(y))
    if labels is None:
        if not np.isfinite(targets := np.asarray(y, np.float64)).all():
            raise InputError("y contains NaN or infinity.")
        return Lesson(targets, weights, np.zeros(len(y)))
    codes = labels.searchsorted(y)
    among_present = ((factors > 0).cumsum() - 1).clip(min=0)[codes]
    return Lesson(among_present.astype(np.float64), weights * factors[codes], np.zeros(len(y)))

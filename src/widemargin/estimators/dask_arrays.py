"""Fit a linear estimator to a Dask array, where its chunks lie."""

from functools import partial
from typing import Any

import dask
import dask.array
import numpy as np
from numpy.typing import NDArray

from widemargin.core.exceptions import InputError
from widemargin.core.labels import (
    ABSENT_CLASS_SCORE,
    MAX_CLASSES,
    Classes,
    encode,
    too_many_classes,
)
from widemargin.distributed.dask_arrays import ArrayBlocks, align_column, chunk_by_rows
from widemargin.estimators import parameters, validation
from widemargin.linear.sharded.newton import NewtonState, ShardedFitter
from widemargin.linear.sharded.reductions import BlockTargets


def fit_dask(estimator: Any, X: Any, y: Any, sample_weight: Any) -> None:
    estimator.check_sharded()
    X = chunk_by_rows(X)
    y = align_column(X, y, "y")
    weights = dask.array.ones_like(y, float) if sample_weight is None else sample_weight
    weights = align_column(X, weights, "sample_weight")
    labels = factors = None
    if hasattr(estimator, "class_weight"):
        labels, factors = _weigh_classes(estimator, y, weights)
    elif not weights.any().compute():
        raise InputError("The weights are zero for every row. Training needs weight on some.")
    present = None if factors is None else np.flatnonzero(factors)
    multinomial = labels is not None and estimator.is_multinomial(len(labels))
    count = 1 if labels is None or present is None or len(labels) == 2 else len(present)

    start = NewtonState.origin(X.shape[1], count)
    earlier = getattr(estimator, "model_", None) if estimator.warm_start else None
    if earlier and earlier.weights.shape == (count, X.shape[1]) and estimator.fit_intercept:
        start = NewtonState(np.vstack([earlier.weights.T, earlier.intercepts.clip(-1e6)]))
    blocks = ArrayBlocks.of(X, partial(_teach, labels, factors), y, weights)
    fit = ShardedFitter(blocks, estimator.objective(), multinomial).fit(
        start, estimator._settings().tol, parameters.limits(estimator)
    )
    planes = fit.state.planes
    if labels is not None:
        estimator.classes_, estimator.multilabel_ = labels, False
        if count > 1:  # a class with no weight was left out, and is never predicted
            planes = np.zeros((len(planes), len(labels)))
            planes[-1], planes[:, present] = ABSENT_CLASS_SCORE, fit.state.planes
    vars(estimator).pop("feature_names_in_", None)
    estimator.model_, estimator.n_features_in_ = NewtonState(planes).model(), X.shape[1]
    estimator.certificate_, estimator.history_ = fit.certificate, fit.history


def _weigh_classes(estimator: Any, y: Any, weights: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the labels, and each one's factor: zero if its rows have no weight."""
    chunks = zip(y.to_delayed(), weights.to_delayed(), strict=True)
    tallies = dask.compute(*(dask.delayed(_tally)(*chunk) for chunk in chunks))
    found, totals = map(np.concatenate, zip(*tallies, strict=True))
    if found.dtype.kind == "f" and (found % 1 != 0).any():
        raise InputError("Unknown label type: y holds fractions or NaN, and not classes.")
    labels, classes = encode(found, "y")
    before = classes.total_weights(totals)
    after = classes.total_weights(validation.combined_weights(estimator, totals, labels, classes))
    return labels, np.divide(after, before, out=np.zeros(len(labels)), where=before > 0)


def _tally(y: Any, weights: Any) -> tuple[Any, Any]:
    labels, codes = np.unique(y, return_inverse=True)
    if len(labels) > MAX_CLASSES:
        raise too_many_classes("y", len(labels), len(y))
    return labels, Classes(codes, len(labels)).total_weights(weights)


def _teach(labels: Any, factors: Any, y: Any, weights: Any) -> BlockTargets:
    weights = validation.check_sample_weight(weights, len(y))
    if labels is None:
        if not np.isfinite(targets := np.asarray(y, np.float64)).all():
            raise InputError("y contains NaN or infinity.")
        return BlockTargets(targets, weights, np.zeros(len(y)))
    codes = labels.searchsorted(y)
    among_present = ((factors > 0).cumsum() - 1).clip(min=0)[codes]
    return BlockTargets(
        among_present.astype(np.float64), weights * factors[codes], np.zeros(len(y))
    )

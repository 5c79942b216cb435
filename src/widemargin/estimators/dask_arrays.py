"""Fit a linear model to a Dask array, with the sharded solver running where its chunks are."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from numpy.typing import ArrayLike, NDArray

from widemargin.core.driver import Limits
from widemargin.core.exceptions import InputError
from widemargin.core.labels import MAX_CLASSES, Classes, encode, too_many_classes
from widemargin.core.types import Floats
from widemargin.distributed.dask_arrays import ArrayBlocks, align_column, chunk_by_rows
from widemargin.estimators import validation
from widemargin.linear.fit import LinearFit, Objective
from widemargin.linear.model import LinearModel
from widemargin.linear.outputs import with_absent_classes
from widemargin.linear.sharded.newton import NewtonState, ShardedFitter
from widemargin.linear.sharded.reductions import BlockTargets

_MIN_START_INTERCEPT = -1e6  # in place of ABSENT_CLASS_SCORE, from which no solver would return


@dataclass(frozen=True)
class DaskFitter:
    """Fits linear models with given settings to Dask arrays."""

    objective: Objective
    tol: float
    limits: Limits
    warm_start: LinearModel | None = None
    """A model to start from, if it has the right shape."""

    def fit_regression(
        self,
        X: da.Array,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        *,
        normalise_weights: bool = False,
    ) -> LinearFit:
        """Fit a regression target. ``normalise_weights`` scales the weights to a sum of 1."""
        X, y, sample_weight = _align(X, y, sample_weight)
        total_weight = float(da.sum(sample_weight, dtype=float).compute())
        if total_weight <= 0:
            raise InputError(validation.NO_WEIGHT)
        make_targets = partial(_regression_targets, total_weight if normalise_weights else 1.0)
        blocks = ArrayBlocks.from_array(X, make_targets, y, sample_weight)
        return self._fit(blocks, X.shape[1], n_outputs=1, multinomial=False)

    def fit_classes(
        self,
        X: da.Array,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        class_weight: object,
        is_multinomial: Callable[[int], bool],
    ) -> tuple[LinearFit, NDArray[Any]]:
        """Fit class labels, and also return the sorted distinct labels.

        ``is_multinomial`` says whether a given number of classes makes one problem.
        """
        X, y, sample_weight = _align(X, y, sample_weight)
        labels, class_factors = _labels_and_class_weights(y, sample_weight, class_weight)
        blocks = ArrayBlocks.from_array(
            X, partial(_class_targets, labels, class_factors), y, sample_weight
        )
        multinomial = is_multinomial(len(labels))
        if len(labels) == 2:
            return self._fit(blocks, X.shape[1], 1, multinomial), labels
        present = np.flatnonzero(class_factors)
        fit = self._fit(blocks, X.shape[1], len(present), multinomial)
        return replace(fit, model=with_absent_classes(fit.model, present, len(labels))), labels

    def _fit(
        self, blocks: ArrayBlocks, n_features: int, n_outputs: int, multinomial: bool
    ) -> LinearFit:
        start = self._start(n_features, n_outputs)
        fit = ShardedFitter(blocks, self.objective, multinomial).fit(start, self.tol, self.limits)
        return LinearFit(fit.state.model(), fit.certificate, fit.history)

    def _start(self, n_features: int, n_outputs: int) -> NewtonState:
        model = self.warm_start
        if model and model.coef.shape == (n_outputs, n_features):
            intercept = model.intercept.clip(min=_MIN_START_INTERCEPT)
            intercept *= self.objective.fit_intercept
            return NewtonState(np.vstack([model.coef.T, intercept]))
        return NewtonState.origin(n_features, n_outputs)


def _align(
    X: da.Array, y: ArrayLike, sample_weight: ArrayLike | None
) -> tuple[da.Array, da.Array, da.Array]:
    """Return all three as Dask arrays, in the same chunks of rows."""
    X = chunk_by_rows(X)
    y = align_column(X, y, "y")
    if sample_weight is None:
        sample_weight = da.ones_like(y, float)
    return X, y, align_column(X, sample_weight, "sample_weight")


def _labels_and_class_weights(
    y: da.Array, sample_weight: da.Array, class_weight: object
) -> tuple[NDArray[Any], Floats]:
    """Return the sorted labels, and their class weights, which are 0 for absent classes."""
    chunks = zip(y.to_delayed(), sample_weight.to_delayed(), strict=True)
    summaries = dask.compute(*(dask.delayed(_total_weight_by_label)(*chunk) for chunk in chunks))
    chunk_labels = np.concatenate([labels for labels, _ in summaries])
    chunk_totals = np.concatenate([totals for _, totals in summaries])
    if chunk_labels.dtype.kind == "f" and (chunk_labels % 1 != 0).any():
        raise InputError("Unknown label type: y holds fractions or NaN, and not classes.")
    # Each label of each chunk now stands for its rows, as one row with their total weight.
    labels, classes = encode(chunk_labels, "y")
    chunk_totals = validation.check_sample_weight(chunk_totals, len(chunk_totals))
    factors = validation.class_weights(class_weight, labels, classes, chunk_totals)
    present = classes.present(chunk_totals * factors[classes.codes])
    return labels, np.where(np.isin(np.arange(len(labels)), present), factors, 0.0)


def _total_weight_by_label(y: NDArray[Any], sample_weight: Floats) -> tuple[NDArray[Any], Floats]:
    labels, codes = np.unique(y, return_inverse=True)
    if len(labels) > MAX_CLASSES:
        raise too_many_classes("y", len(labels), len(y))
    return labels, Classes(codes, len(labels)).total_weights(sample_weight)


def _regression_targets(divisor: float, y: NDArray[Any], sample_weight: Floats) -> BlockTargets:
    weights = validation.check_sample_weight(sample_weight, len(y)) / divisor
    return BlockTargets(validation.check_targets(y), weights, fold_hash=np.zeros(len(y)))


def _class_targets(
    labels: NDArray[Any], class_factors: Floats, y: NDArray[Any], sample_weight: Floats
) -> BlockTargets:
    """Return a chunk's targets, as codes among the classes that have weight."""
    codes = labels.searchsorted(y)
    weights = validation.check_sample_weight(sample_weight, len(y)) * class_factors[codes]
    code_among_present = ((class_factors > 0).cumsum() - 1).clip(min=0).astype(np.float64)
    return BlockTargets(code_among_present[codes], weights, fold_hash=np.zeros(len(y)))

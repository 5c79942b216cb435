"""Tune the learners that have one setting at most, by a walk from rigid towards flexible."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone

from widemargin.core.arrays import Integers, Matrix
from widemargin.workflow.validation import Search, without

_FACTOR = 4.0
_FIRST = 2.0**-6  # C times the mean squared length of a row
_MOST_STEPS = 24
_PATIENCE = 2
_CLEARLY_WORSE = 1.005
_TOL = 1e-3


def search_linear(
    estimator: Any, X: Matrix, codes: Integers, fixed: set[str], search: Search
) -> None:
    judge = _judging(
        clone(estimator).set_params(warm_start=True, tol=max(estimator.tol, _TOL)), X, codes, search
    )
    if "C" in fixed:
        judge({})
    else:
        _walk(lambda C: judge({"C": C}), X, search)


def search_sgd(estimator: Any, X: Matrix, codes: Integers, fixed: set[str], search: Search) -> None:
    """Walk the same path, as alpha = 1/(C·rows)."""
    judge = _judging(estimator, X, codes, search)
    if "alpha" in fixed or estimator.penalty is None:
        judge({})
    else:
        _walk(lambda C: judge({"alpha": float(f"{1 / (C * len(codes)):.3g}")}), X, search)


def search_network(
    estimator: Any, X: Matrix, codes: Integers, fixed: set[str], search: Search
) -> None:
    """Allow more half-spaces for as long as that helps."""
    judge = _judging(estimator, X, codes, search)
    for setting in [{}] if "max_units" in fixed else [{"max_units": 4**k} for k in range(4)]:
        judge(setting)
        if search.best.trial not in search.trials[-2:]:
            break


def only_validate(
    estimator: Any, X: Matrix, codes: Integers, fixed: set[str], search: Search
) -> None:
    """For a learner with nothing to tune, which still needs held-out scores."""
    _judging(estimator, X, codes, search)({})


def mean_squared_length(X: Matrix) -> float:
    values = (X if isinstance(X, np.ndarray) else X.data).ravel()
    return float(np.einsum("i,i", values, values, dtype=np.float64)) / int(X.shape[0])


def _judging(
    estimator: Any, X: Matrix, codes: Integers, search: Search
) -> Callable[[dict[str, float]], float]:
    """Return a function that fits a setting to each fold, and lets the search judge it."""
    fitters = [clone(estimator) for _ in search.folds]
    held_out = [X[fold] for fold in search.folds]

    def judge(parameters: dict[str, float]) -> float:
        for fitter, fold in zip(fitters, search.folds, strict=True):
            fitter.set_params(**parameters).fit(X, codes, without(fold, len(codes)))
        pairs = zip(fitters, held_out, strict=True)
        return search.judge(parameters, (fitter.model_.scores(rows) for fitter, rows in pairs))

    return judge


def _walk(judge: Callable[[float], float], X: Matrix, search: Search) -> None:
    """Raise C until it has twice failed to help. If it never did, lower it instead."""
    C = first = _first_cost(X)
    failures = 0
    while failures < _PATIENCE and len(search.trials) < _MOST_STEPS:
        ratio = judge(C)
        if search.best.trial is search.trials[-1]:
            failures = 0
        # A level stretch below C = 1 may only mean that smaller columns have yet to come in.
        elif ratio > _CLEARLY_WORSE or C >= 1:
            failures += 1
        C *= _FACTOR
    C, lowest = first, search.trials[0]
    while search.best.trial is lowest and len(search.trials) < _MOST_STEPS:
        judge(C := C / _FACTOR)
        lowest = search.trials[-1]


def _first_cost(X: Matrix) -> float:
    """Return a power of the factor under which the model is all but a difference of means."""
    length = mean_squared_length(X)
    return (
        float(_FACTOR ** round(math.log(_FIRST / length, _FACTOR)))
        if 0 < length < math.inf
        else 1.0
    )

"""Choose a linear model's C along a path, each fold's fit starting from its last."""

import math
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
    """Raise C until it has twice failed to help. If it never did, lower it instead."""
    tol = max(estimator.tol, _TOL)
    fitters = [clone(estimator).set_params(warm_start=True, tol=tol) for _ in search.folds]
    held_out = [X[fold] for fold in search.folds]

    def judge(parameters: dict[str, float]) -> float:
        for fitter, fold in zip(fitters, search.folds, strict=True):
            fitter.set_params(**parameters).fit(X, codes, without(fold, len(codes)))
        scores = (
            fitter.model_.scores(rows) for fitter, rows in zip(fitters, held_out, strict=True)
        )
        return search.judge(parameters, scores)

    if "C" in fixed:
        judge({})
        return
    C = first = _first_cost(X)
    failures = 0
    while failures < _PATIENCE and len(search.trials) < _MOST_STEPS:
        ratio = judge({"C": C})
        if search.best.trial is search.trials[-1]:
            failures = 0
        # A level stretch below C = 1 may only mean that smaller columns have yet to come in.
        elif ratio > _CLEARLY_WORSE or C >= 1:
            failures += 1
        C *= _FACTOR
    C = first
    while search.best.trial.parameters["C"] == C and len(search.trials) < _MOST_STEPS:
        judge({"C": (C := C / _FACTOR)})


def _first_cost(X: Matrix) -> float:
    """Return a power of the factor under which the model is all but a difference of means."""
    values = (X if isinstance(X, np.ndarray) else X.data).ravel()
    length = float(np.einsum("i,i", values, values, dtype=np.float64)) / X.shape[0]
    return (
        float(_FACTOR ** round(math.log(_FIRST / length, _FACTOR)))
        if 0 < length < math.inf
        else 1.0
    )

"""Tune the learners that have one setting at most, by a walk from rigid towards flexible."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone

from widemargin.core.types import Matrix
from widemargin.estimators.path import Folds, first_cost, mean_squared_length
from widemargin.linear.model import LinearModel
from widemargin.pipeline.old_search import Search

_FACTOR = 4.0
_MOST_STEPS = 24
_PATIENCE = 2
_CLEARLY = 1.005
TUNING_TOL = 1e-3
_ROUNDS = [25 * 2**k for k in range(8)]


def search_linear(estimator: Any, X: Matrix, fixed: set[str], search: Search) -> None:
    """Follow the regularisation path, each fold's fit starting from its last."""
    judge = _judging(
        clone(estimator).set_params(warm_start=True, tol=max(estimator.tol, TUNING_TOL)), X, search
    )
    if "C" in fixed:
        judge()
    else:
        walk(lambda C: judge(C=C), mean_squared_length(X), search)


def search_sgd(estimator: Any, X: Matrix, fixed: set[str], search: Search) -> None:
    """Walk the same path, as alpha = 1/(C·rows)."""
    judge = _judging(estimator, X, search)
    if "alpha" in fixed or estimator.penalty is None:
        judge()
    else:
        walk(
            lambda C: judge(alpha=float(f"{1 / (C * X.shape[0]):.3g}")),
            mean_squared_length(X),
            search,
        )


def search_network(estimator: Any, X: Matrix, fixed: set[str], search: Search) -> None:
    """Allow more half-spaces for as long as that helps."""
    judge = _judging(estimator, X, search)
    for setting in [{}] if "max_units" in fixed else [{"max_units": 4**k} for k in range(4)]:
        judge(**setting)
        if search.best.trial not in search.trials[-2:]:
            break


def search_rounds(estimator: Any, X: Matrix, fixed: set[str], search: Search) -> None:
    """Double the rounds of boosting, each fold going on from its last, while that helps."""
    judge = _judging(clone(estimator).set_params(warm_start=True), X, search)
    for setting in [{}] if "n_estimators" in fixed else [{"n_estimators": n} for n in _ROUNDS]:
        ratio = judge(**setting)
        if ratio > _CLEARLY or search.best.trial not in search.trials[-2:]:
            break


def validate_directions(estimator: Any, X: Matrix, fixed: set[str], search: Search) -> None:
    """A learner from mistakes has nothing to tune, and the length of its weights is an accident."""
    fits = Folds(estimator, X, search.y, search.folds).fit()
    search.judge({}, (scores / length_of(model) for model, scores in fits))


def length_of(model: LinearModel) -> float:
    return float(np.linalg.norm(model.coef)) or 1.0


def _judging(estimator: Any, X: Matrix, search: Search) -> Callable[..., float]:
    folds = Folds(estimator, X, search.y, search.folds)
    return lambda **setting: search.judge(setting, (scores for _, scores in folds.fit(**setting)))


def walk(judge: Callable[[float], float], squared_length: float, search: Search) -> None:
    """Raise C until it has twice failed to help. If it never did, lower it instead."""
    C = first = float(_FACTOR ** round(math.log(first_cost(squared_length), _FACTOR)))
    failures = 0
    while failures < _PATIENCE and len(search.trials) < _MOST_STEPS:
        ratio = judge(C)
        # A level stretch may only mean that the weights, or those of the smaller columns, have yet
        # to leave zero.
        has_begun = C >= 1 and (
            search.trials[0].loss > _CLEARLY * search.best.trial.loss or _is_varied(search)
        )
        if search.best.trial is search.trials[-1]:
            failures = 0
        elif ratio > _CLEARLY or has_begun:
            failures += 1
        C *= _FACTOR
    C, lowest = first, search.trials[0]
    while search.best.trial is lowest and len(search.trials) < _MOST_STEPS + _PATIENCE:
        judge(C := C / _FACTOR)
        lowest = search.trials[-1]


def _is_varied(search: Search) -> bool:
    """Say whether the best scores so far differ from row to row by a fair share of the targets."""
    unit = search.y.std() if search.task.name == "regression" else 1.0
    return bool(search.best.scores.std(axis=0).max() > 0.1 * unit)

"""Choose a kernel SVM's gamma and C.

The time of a fit grows with the square of the rows, so a large file is searched on a sample. Only
the choice, and its neighbour in C, are then judged on all of it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone

from widemargin.core.arrays import Integers, Matrix
from widemargin.svm.voting import least_margins
from widemargin.workflow.validation import Search, without

ENOUGH_ROWS = 5000

_FACTOR = 4.0
_COSTS, _MORE_COSTS = (0.25, 1.0, 4.0, 16.0, 64.0), (256.0, 1024.0, 4096.0)
_MOST_STEPS = 6


def search_kernel(
    estimator: Any, X: Matrix, codes: Integers, fixed: set[str], search: Search
) -> None:
    """Walk from gamma's usual value, down and then up, for as long as that helps."""
    if len(codes) > ENOUGH_ROWS and not fixed >= {"C", "gamma"}:
        rows, rehearsal = search.sample(ENOUGH_ROWS)
        _walk(estimator, X[rows], codes[rows], fixed, rehearsal)
        search.trials += rehearsal.trials
        best = rehearsal.best.trial.parameters
        costs = [best["C"] / _FACTOR, best["C"]] if "C" in best else []
        _judge(estimator, X, codes, best, costs, search)
    else:
        _walk(estimator, X, codes, fixed, search)


def _walk(estimator: Any, X: Matrix, codes: Integers, fixed: set[str], search: Search) -> None:
    costs = () if "C" in fixed else _COSTS
    if "gamma" in fixed or estimator.kernel == "linear":
        _judge(estimator, X, codes, {}, costs, search)
    else:
        usual = float(f"{estimator._find_gamma(X):.3g}")
        _judge(estimator, X, codes, {"gamma": usual}, costs, search)
        for factor in (1 / _FACTOR, _FACTOR):
            gamma = usual
            for _ in range(_MOST_STEPS):
                if search.best.trial.parameters["gamma"] == gamma:
                    gamma *= factor
                    _judge(estimator, X, codes, {"gamma": gamma}, costs, search)
    for more in _MORE_COSTS:
        if (best := search.best.trial.parameters).get("C") == more / _FACTOR:
            _judge(estimator, X, codes, best, [more], search)


def _judge(
    estimator: Any,
    X: Matrix,
    codes: Integers,
    setting: dict[str, float],
    costs: Sequence[float],
    search: Search,
) -> None:
    """Judge a setting at each of the costs, or with none at the estimator's own C."""
    member, height = clone(estimator).set_params(**setting), len(codes)
    folds = [(without(fold, height), fold) for fold in search.folds]
    verdicts = list(member._cross_validate(X, codes, np.ones(height), folds, costs or [member.C]))
    for k, extra in enumerate([{"C": C} for C in costs] or [{}]):
        decisions = (verdict.decisions[k] for verdict in verdicts)
        search.judge(
            setting | extra, map(least_margins, decisions) if member._in_pairs else decisions
        )

"""Choose a kernel SVM's gamma and C.

The time of a fit grows with the square of the rows, so a large file is searched on a sample. Only
the choice, and its neighbour in C, are then judged on all of it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone

from widemargin.core.types import Matrix
from widemargin.pipeline.old_search import Search
from widemargin.svm.multiclass import least_margins

ENOUGH_ROWS = 5000

_FACTOR = 4.0
_COSTS, _MORE_COSTS = (0.25, 1.0, 4.0, 16.0, 64.0), (256.0, 1024.0, 4096.0)
_SHARES_OF_SPREAD = {"epsilon": 0.1, "tol": 1e-3}
_MOST_STEPS = 6


def search_kernel(estimator: Any, X: Matrix, fixed: set[str], search: Search) -> None:
    """Walk from gamma's usual value, down and then up, for as long as that helps."""
    if len(search.y) > ENOUGH_ROWS and not fixed >= {"C", "gamma"}:
        rows, rehearsal = search.sample(ENOUGH_ROWS)
        _walk(estimator, X[rows], fixed, rehearsal)
        search.trials += rehearsal.trials
        best = rehearsal.best.trial.parameters
        _judge(estimator, X, best, [best["C"] / _FACTOR, best["C"]] if "C" in best else [], search)
    else:
        _walk(estimator, X, fixed, search)


def _walk(estimator: Any, X: Matrix, fixed: set[str], search: Search) -> None:
    unit, base = 1.0, {}
    if search.task.name == "regression":  # C, epsilon and tol are all in the units of the target
        unit = float(f"{search.y.std() or 1:.2g}")
        base = {
            name: share * unit for name, share in _SHARES_OF_SPREAD.items() if name not in fixed
        }
    costs = [] if "C" in fixed else [unit * C for C in _COSTS]
    if "gamma" in fixed or estimator.kernel == "linear":
        _judge(estimator, X, base, costs, search)
    else:
        usual = float(f"{estimator.effective_gamma(X):.3g}")
        _judge(estimator, X, base | {"gamma": usual}, costs, search)
        for factor in (1 / _FACTOR, _FACTOR):
            gamma = usual
            for _ in range(_MOST_STEPS):
                if search.best.trial.parameters["gamma"] == gamma:
                    gamma *= factor
                    _judge(estimator, X, base | {"gamma": gamma}, costs, search)
    for more in _MORE_COSTS:
        if (best := search.best.trial.parameters).get("C") == unit * more / _FACTOR:
            _judge(estimator, X, best, [unit * more], search)


def _judge(
    estimator: Any, X: Matrix, setting: dict[str, float], costs: Sequence[float], search: Search
) -> None:
    """Judge a setting at each of the costs, or with none at the estimator's own C."""
    member, ones = clone(estimator).set_params(**setting), np.ones(len(search.y))
    verdicts = list(
        member.cross_validate_path(X, search.y, ones, search.folds, costs or [member.C])
    )
    in_pairs = getattr(member, "is_one_vs_one", False)
    for k, extra in enumerate([{"C": C} for C in costs] or [{}]):
        decisions = (verdict.decisions[k] for verdict in verdicts)
        search.judge(setting | extra, map(least_margins, decisions) if in_pairs else decisions)

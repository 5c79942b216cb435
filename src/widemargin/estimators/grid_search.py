"""A grid search for `SVC` and `SVR` that reuses kernels and solutions."""

import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import ParameterGrid, check_cv

from widemargin.core.exceptions import InputError
from widemargin.core.progress import progress_bar
from widemargin.estimators import parameters, validation
from widemargin.estimators.svm import KernelMachine


@dataclass(frozen=True)
class SearchResult:
    """Named as the attributes of scikit-learn's ``GridSearchCV``."""

    best_params_: dict[str, Any]
    best_score_: float
    best_estimator_: Any
    """Fitted to all the rows."""
    cv_results_: dict[str, Any]


def grid_search(
    estimator: Any,
    param_grid: Mapping[str, Sequence[Any]] | Sequence[Mapping[str, Sequence[Any]]],
    X: Any,
    y: Any,
    *,
    cv: Any = 5,
    groups: Any = None,
    sample_weight: Any = None,
) -> SearchResult:
    """Choose parameters by cross-validated accuracy or R², as ``GridSearchCV`` would.

    Settings that differ only in C share one kernel matrix and start from one another's solutions.
    ``gamma="scale"`` is worked out once, from all the rows.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from widemargin import SVC
    >>> X, y = load_digits(n_class=4, return_X_y=True)
    >>> grid_search(SVC(), {"C": [0.01, 10], "gamma": [1e-3, 1]}, X, y).best_params_
    {'C': 10, 'gamma': 0.001}
    """
    if not isinstance(estimator, KernelMachine):
        raise InputError(f"grid_search takes widemargin's SVC or SVR, not {estimator!r}.")
    parameters.one_of("max_time", estimator.max_time, [None], "Limit a search with max_iter.")
    candidates = list(ParameterGrid(param_grid))
    paths = defaultdict(list)
    for k, candidate in enumerate(candidates):
        clone(estimator).set_params(**candidate).check_params()
        paths[repr({**candidate, "C": None})].append(k)

    splits = list(check_cv(cv, y, classifier=is_classifier(estimator)).split(X, y, groups))
    weights = validation.check_sample_weight(sample_weight, len(y))
    folds = [(weights * np.bincount(kept, minlength=len(y)), held) for kept, held in splits]
    scores = np.empty((len(candidates), len(folds)))
    with progress_bar("Searching", bool(estimator.verbose)) as show:
        for done, path in enumerate(paths.values()):
            show(done / len(paths), str(candidates[path[0]]))
            member = clone(estimator).set_params(**candidates[path[0]])
            costs = [float(candidates[k].get("C", estimator.C)) for k in path]
            verdicts = member.cross_validate_path(X, y, weights, folds, costs)
            for fold, (verdict, (_, held)) in enumerate(zip(verdicts, folds, strict=True)):
                truth = np.asarray(y).ravel()[held]
                scores[path, fold] = [
                    member._judge(d, truth, weights[held]) for d in verdict.decisions
                ]
                if not verdict.converged:
                    message = f"Some fits did not converge, near {candidates[path[-1]]}."
                    warnings.warn(message, ConvergenceWarning, stacklevel=2)

    means = scores.mean(axis=1)
    best = candidates[int(means.argmax())]
    results = {
        "params": candidates,
        **{f"split{fold}_test_score": column for fold, column in enumerate(scores.T)},
        "mean_test_score": means,
        "std_test_score": scores.std(axis=1),
        "rank_test_score": rankdata(-means, "min"),
    }
    refitted = clone(estimator).set_params(**best).fit(X, y, sample_weight)
    return SearchResult(best, float(means.max()), refitted, results)

"""A grid search for the kernel SVMs that reuses kernel matrices and warm-starts along C."""

import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import rankdata
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import ParameterGrid
from sklearn.utils import _safe_indexing, indexable

from widemargin.core.exceptions import InputError
from widemargin.core.progress import progress_bar
from widemargin.core.types import Floats
from widemargin.estimators import validation
from widemargin.estimators.base_svc import BaseSVC
from widemargin.estimators.svr import BaseSVR
from widemargin.estimators.validation import MatrixLike
from widemargin.model_selection.splits import Fold, folds_from_cv

SVM = TypeVar("SVM", bound=BaseSVC | BaseSVR)
Grid: TypeAlias = Mapping[str, Sequence[object]]


@dataclass(frozen=True)
class GridSearchResult(Generic[SVM]):
    """The result of `grid_search`, under the names of scikit-learn's ``GridSearchCV``.

    Attributes
    ----------
    best_params_ : dict
        The candidate with the highest mean score. A tie goes to the first.
    best_score_ : float
        Its mean score over the folds.
    best_estimator_ : SVC, NuSVC, SVR or NuSVR
        An estimator with those parameters, fitted to all the rows.
    cv_results_ : dict
        ``params``, ``split0_test_score`` and so on, ``mean_test_score``, ``std_test_score`` and
        ``rank_test_score``, each with an entry for every candidate.
    """

    best_params_: dict[str, Any]
    best_score_: float
    best_estimator_: SVM
    cv_results_: dict[str, Any]


def grid_search(
    estimator: SVM,
    param_grid: Grid | Sequence[Grid],
    X: MatrixLike,
    y: ArrayLike,
    *,
    cv: object = 5,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> GridSearchResult[SVM]:
    """Choose parameters by cross-validated accuracy or R², as ``GridSearchCV`` would.

    Candidates that differ only in C share one kernel matrix, and each is warm-started from the
    solution at the next smaller C. ``gamma="scale"`` is computed once, from all the rows.
    A classifier that predicts by its probabilities shares nothing: each fold is an ordinary fit.

    Parameters
    ----------
    estimator : SVC, NuSVC, SVR or NuSVR
        Supplies the parameters that the grid does not set, and is left unchanged. Its ``max_iter``
        and ``max_time`` limit each fit, which then shares no work with the others. If it is
        ``verbose``, the search shows a progress bar.
    param_grid : dict or list of dict
        The values to try for each parameter, as for scikit-learn's ``ParameterGrid``.
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The training rows, or their Gram matrix if the kernel is precomputed.
    y : array-like of shape (n_samples,)
        The labels or regression targets.
    cv : int, cross-validation splitter or iterable of splits, default=5
        As in scikit-learn. An integer is a number of folds, stratified for a classifier.
    groups : array-like of shape (n_samples,), default=None
        Group labels, for a splitter such as ``GroupKFold``.
    sample_weight : array-like of shape (n_samples,), default=None
        Each row's weight, in both fitting and scoring.

    Returns
    -------
    GridSearchResult
        With ``best_params_``, ``best_score_``, ``best_estimator_`` and ``cv_results_``.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from widemargin import SVC
    >>> X, y = load_digits(n_class=4, return_X_y=True)
    >>> grid_search(SVC(), {"C": [0.01, 10], "gamma": [1e-3, 1]}, X, y).best_params_
    {'C': 10, 'gamma': 0.001}
    """
    if not isinstance(estimator, BaseSVC | BaseSVR):
        raise InputError(
            f"grid_search takes widemargin's SVC or SVR, or NuSVC or NuSVR, not {estimator!r}."
        )
    candidates = list(ParameterGrid(param_grid))
    if not candidates:
        raise InputError("param_grid has no candidates. Give one such as {'C': [1, 10]}.")
    for candidate in candidates:
        clone(estimator).set_params(**candidate).check_params()

    targets = np.asarray(y).ravel()
    weights = validation.check_sample_weight(sample_weight, len(np.atleast_1d(y)))
    folds = folds_from_cv(
        cv, X, y, weights, groups, classifier=is_classifier(estimator), keep_total=False
    )
    paths = _group_into_paths(candidates)
    scores = np.empty((len(candidates), len(folds)))
    with progress_bar("Searching", bool(estimator.verbose)) as show:
        for n_done, path in enumerate(paths):
            show(n_done / len(paths), str(candidates[path[0]]))
            svm = clone(estimator).set_params(**candidates[path[0]])
            if isinstance(svm, BaseSVC) and svm.will_predict_likeliest:
                for k in path:
                    svm = clone(estimator).set_params(**candidates[k])
                    scores[k] = _score_separate_fits(svm, X, targets, weights, folds)
                continue
            Cs = [float(candidates[k].get("C", getattr(estimator, "C", 1.0))) for k in path]
            results = svm.cross_validate_path(X, y, weights, folds, Cs)
            for fold_index, (fold, result) in enumerate(zip(folds, results, strict=True)):
                scores[path, fold_index] = [
                    svm.score_decisions(decisions, targets[fold.test], weights[fold.test])
                    for decisions in result.decisions
                ]
                if not result.converged:
                    message = f"Some fits did not converge, near {candidates[path[-1]]}."
                    warnings.warn(message, ConvergenceWarning, stacklevel=2)

    mean_scores = scores.mean(axis=1)
    best_params = candidates[int(mean_scores.argmax())]
    cv_results = {
        "params": candidates,
        **{f"split{k}_test_score": fold_scores for k, fold_scores in enumerate(scores.T)},
        "mean_test_score": mean_scores,
        "std_test_score": scores.std(axis=1),
        "rank_test_score": rankdata(-mean_scores, "min"),
    }
    best_estimator = clone(estimator).set_params(**best_params).fit(X, y, sample_weight)
    return GridSearchResult(best_params, float(mean_scores.max()), best_estimator, cv_results)


def _score_separate_fits(
    svm: BaseSVC, X: MatrixLike, y: NDArray[Any], sample_weight: Floats, folds: Sequence[Fold]
) -> list[float]:
    """Return each fold's accuracy, from a fit and a prediction of its own."""
    (rows,) = indexable(X)
    scores = []
    for train_weight, test in folds:
        fitted = clone(svm).set_params(verbose=False).fit(X, y, train_weight)
        scores.append(fitted.score(_safe_indexing(rows, test), y[test], sample_weight[test]))
    return scores


def _group_into_paths(candidates: Sequence[dict[str, Any]]) -> list[list[int]]:
    """Return the indices of the candidates, in groups that differ only in C."""
    paths = defaultdict(list)
    for k, candidate in enumerate(candidates):
        paths[repr({**candidate, "C": None})].append(k)  # a value may not be hashable
    return list(paths.values())

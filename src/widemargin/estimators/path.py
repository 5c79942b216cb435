"""The regularisation path: fits along rising C, each starting from the last."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils import check_array

from widemargin.core.certificates import GapCertificate
from widemargin.core.exceptions import InputError
from widemargin.core.labels import decide, encode
from widemargin.core.progress import progress_bar
from widemargin.core.types import Floats, Integers, Matrix
from widemargin.estimators import parameters, validation
from widemargin.estimators.linear import LinearEstimator
from widemargin.linear.model import LinearModel
from widemargin.linear.problem import PrimalDual
from widemargin.metrics.intervals import mean_and_interval
from widemargin.numerics.losses import ABSOLUTE_ERROR

_FIRST = 2.0**-6  # C times the mean squared length of a row
_SPAN = 1e4


@dataclass(frozen=True, eq=False)
class RegularisationPath:
    """One entry for each C, in rising order. Risks are means over the rows, by their weights."""

    C: Floats
    empirical_error: Floats
    """The 0-1 risk on the training rows. For a quantity, the same as ``empirical_risk``."""
    empirical_risk: Floats
    """The mean of the loss that is minimised, summed over classes if they are fitted apart."""
    structural_risk: Floats
    """That plus the penalty over C·Σs."""
    cv_error: Floats | None
    """``empirical_error`` on held-out rows, which estimates the generalisation error."""
    cv_interval: Floats | None
    """The two ends of its 95% interval."""
    n_nonzero: Integers
    models: list[LinearModel]
    certificates: list[GapCertificate]

    @property
    def best_C(self) -> float:
        """The least C with the least cross-validated error."""
        if self.cv_error is None:
            raise InputError("A path without folds has no best C. Give cv.")
        return float(self.C[self.cv_error.argmin()])


class Folds:
    """A copy of an estimator for each fold: the weights to train with, and the rows to score."""

    def __init__(
        self, estimator: Any, X: Matrix, y: Any, folds: Sequence[tuple[Floats, Integers]]
    ) -> None:
        self._X, self._y = X, y
        self._members = [(clone(estimator), weights, X[held_out]) for weights, held_out in folds]

    def fit(self, **setting: Any) -> Iterator[tuple[Any, Floats]]:
        """Fit a setting to each fold, and yield its model and the scores of its held-out rows."""
        for member, weights, held_out in self._members:
            model = member.set_params(**setting).fit(self._X, self._y, weights).model_
            yield model, model.scores(held_out)


def regularisation_path(
    estimator: Any,
    X: Any,
    y: Any,
    Cs: int | Sequence[float] = 20,
    *,
    cv: Any = 5,
    sample_weight: Any = None,
) -> RegularisationPath:
    """Fit `LinearSVC`, `LogisticRegression` or `LinearRegressor` for each C, and measure each fit.

    ``Cs`` is the values, or how many to spread over a range that suits the size of the rows. ``cv``
    is as in scikit-learn, or None for no cross-validation.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from widemargin import LinearSVC
    >>> X, y = load_digits(n_class=2, return_X_y=True)
    >>> path = regularisation_path(LinearSVC("l1"), X, y, [1e-5, 1e-3, 0.1])
    >>> int(path.n_nonzero[0]), path.best_C
    (0, 0.1)
    """
    if not isinstance(estimator, LinearEstimator):
        raise InputError(
            f"A path needs LinearSVC, LogisticRegression or LinearRegressor, not {estimator!r}."
        )
    X = check_array(X, **validation.MATRIX)
    y = y.toarray() if hasattr(y, "toarray") else np.asarray(y)
    weights, costs = validation.check_nonzero_weights(sample_weight, X.shape[0]), _costs(Cs, X)
    whole = clone(estimator).set_params(warm_start=True, verbose=False)
    splits = (
        [] if cv is None else list(check_cv(cv, y, classifier=is_classifier(whole)).split(X, y))
    )
    kept = [weights * np.bincount(rows, minlength=len(y)) for rows, _ in splits]
    # Weights keep their total, so that a C means the same in a fold as on all the rows.
    folds = Folds(
        whole,
        X,
        y,
        [
            (part * (weights.sum() / part.sum()), rows)
            for part, (_, rows) in zip(kept, splits, strict=True)
        ],
    )
    held_out = np.concatenate([rows for _, rows in splits] or [np.arange(0)])

    models, certificates, lines, earlier = [], [], [], dict[int, PrimalDual]()
    with progress_bar("Path", bool(estimator.verbose)) as show:
        for done, C in enumerate(costs):
            show(done / len(costs), f"C {C:.3g}")
            if done > 1:
                earlier = _foresee(whole, earlier, np.diff(np.log(costs[done - 2 : done + 1])))
            elif done:
                earlier = whole._points
            models.append(whole.set_params(C=C).fit(X, y, weights).model_)
            certificates.append(whole.certificate_)
            line = [
                np.average(_errors(whole, whole.model_.scores(X), y), weights=weights),
                *_risks(whole, y, weights),
            ]
            if splits:
                errors = _errors(
                    whole, np.vstack([scores for _, scores in folds.fit(C=C)]), y[held_out]
                )
                mean, interval = mean_and_interval(errors, weights[held_out])
                line += [mean, *interval]
            lines.append(line)
    table = np.array(lines)
    counts = np.array([np.count_nonzero(model.coef) for model in models])
    cv_error, ends = (table[:, 3], table[:, 4:]) if splits else (None, None)
    return RegularisationPath(
        costs,
        table[:, 0],
        table[:, 1],
        table[:, 2],
        cv_error,
        ends,
        counts,
        models,
        certificates,
    )


def mean_squared_length(X: Matrix) -> float:
    values = (X if isinstance(X, np.ndarray) else X.data).ravel()
    return float(np.einsum("i,i", values, values, dtype=np.float64)) / int(X.shape[0])


def first_cost(squared_length: float) -> float:
    """Return a C under which a model is all but a difference of means."""
    return _FIRST / squared_length if 0 < squared_length < math.inf else 1.0


def _foresee(fitted: Any, earlier: dict[int, PrimalDual], strides: Floats) -> dict[int, PrimalDual]:
    """Move an estimator's start on along the path, and return where its last fit ended."""
    latest: dict[int, PrimalDual] = fitted._points
    share = min(1.0, strides[1] / strides[0]) if strides[0] else 0.0
    fitted._points = {k: point.beyond(earlier[k], share) for k, point in latest.items()}
    return latest


def _costs(Cs: int | Sequence[float], X: Matrix) -> Floats:
    if isinstance(Cs, Integral):
        return first_cost(mean_squared_length(X)) * np.geomspace(
            1, _SPAN, parameters.whole("Cs", Cs)
        )
    return np.sort([parameters.positive("each of Cs", C) for C in np.ravel(Cs).tolist() or [None]])


def _errors(fitted: Any, scores: Floats, y: Any) -> Floats:
    """Return each row's error: for several labels, the share of them that are wrong."""
    if not is_classifier(fitted):
        power = 1 if fitted.objective().loss == ABSOLUTE_ERROR else 2
        return np.asarray(np.abs(scores[:, 0] - y.ravel()) ** power)
    if fitted.multilabel_:
        return np.asarray(((scores > 0) != y).mean(axis=1))
    return np.asarray(fitted.classes_[decide(scores)] != y.ravel(), np.float64)


def _risks(fitted: Any, y: Any, weights: Floats) -> tuple[float, float]:
    """Return the empirical and the structural risk, from the certificate's objective."""
    ratio, planes = fitted.objective().l1_ratio, fitted.model_.coef
    if getattr(fitted, "multi_class", None) == "crammer_singer" and len(planes) == 1:
        planes = np.vstack([-planes, planes]) / 2
    penalty = ratio * np.abs(planes).sum() + (1 - ratio) * 0.5 * np.vdot(planes, planes)
    if is_classifier(fitted) and not fitted.multilabel_:
        weights = validation.combined_weights(fitted, weights, *encode(y.ravel(), "y"))
    objective, scale = fitted.certificate_.objective, fitted.C * weights.sum()
    return max(0.0, objective - penalty) / scale, objective / scale

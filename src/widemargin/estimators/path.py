"""The regularisation path: a linear model fitted and cross-validated at many values of C."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import sparray, spmatrix
from sklearn.base import clone, is_classifier
from sklearn.utils import check_array

from widemargin.core.certificates import GapCertificate
from widemargin.core.exceptions import InputError
from widemargin.core.labels import decide, encode
from widemargin.core.progress import progress_bar
from widemargin.core.types import Floats, Integers, Matrix
from widemargin.estimators import parameters, validation
from widemargin.estimators.base import collecting_certificates, warn_of_inner_fits
from widemargin.estimators.linear import LinearClassifier, LinearEstimator
from widemargin.estimators.validation import MatrixLike
from widemargin.linear.model import LinearModel
from widemargin.metrics.intervals import SampleDesign
from widemargin.model_selection.grids import mean_squared_norm, smallest_C
from widemargin.model_selection.learner import FoldFits
from widemargin.model_selection.splits import folds_from_cv, held_out_rows
from widemargin.numerics.losses import ABSOLUTE_ERROR

_C_RANGE = 1e4  # the largest C of a default grid, over its smallest


@dataclass(frozen=True, eq=False)
class RegularisationPath:
    """The result of `regularisation_path`. Errors and risks are weighted means over the rows.

    Attributes
    ----------
    C : ndarray of shape (n_Cs,)
        The values of C, in increasing order.
    empirical_error : ndarray of shape (n_Cs,)
        The 0-1 loss on the training rows. For regression, the same as ``empirical_risk``.
    empirical_risk : ndarray of shape (n_Cs,)
        The mean of the loss that is minimised, summed over the outputs under one-vs-rest.
    structural_risk : ndarray of shape (n_Cs,)
        ``empirical_risk`` plus the penalty divided by C times the total sample weight.
    cv_error : ndarray of shape (n_Cs,) or None
        ``empirical_error`` on held-out rows, which estimates the generalisation error.
    cv_interval : ndarray of shape (n_Cs, 2) or None
        The 95% confidence interval of ``cv_error``.
    n_nonzero : ndarray of shape (n_Cs,)
        The number of non-zero coefficients.
    models : list of LinearModel
        The model that was fitted to all the rows at each C.
    certificates : list of GapCertificate
        The certificate of each of those fits.
    """

    C: Floats
    empirical_error: Floats
    empirical_risk: Floats
    structural_risk: Floats
    cv_error: Floats | None
    cv_interval: Floats | None
    n_nonzero: Integers
    models: list[LinearModel]
    certificates: list[GapCertificate]

    @property
    def best_C(self) -> float:
        """The smallest C with the lowest cross-validated error."""
        if self.cv_error is None:
            raise InputError("A path without folds has no best C. Give cv.")
        return float(self.C[self.cv_error.argmin()])


def regularisation_path(
    estimator: LinearEstimator,
    X: MatrixLike,
    y: MatrixLike,
    Cs: int | Sequence[float] = 20,
    *,
    cv: object = 5,
    sample_weight: ArrayLike | None = None,
) -> RegularisationPath:
    """Fit a linear model at each value of C, and measure its training and held-out errors.

    Each fit is warm-started by extrapolating the previous two solutions.

    Parameters
    ----------
    estimator : LinearSVC, LinearSVR, LogisticRegression or LinearRegressor
        Supplies every parameter but C. It is not changed.
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The training rows.
    y : array-like of shape (n_samples,) or (n_samples, n_labels)
        Class labels, a label indicator matrix, or regression targets.
    Cs : int or sequence of float, default=20
        The values of C, or how many to space logarithmically over a range that suits the scale
        of X.
    cv : int, cross-validation splitter, iterable or None, default=5
        As in scikit-learn, except that None means no cross-validation. A fold's sample weights are
        scaled up to the total of all the rows, so that C regularises it as it does the full fit.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row, in the fits and in the errors.

    Returns
    -------
    RegularisationPath
        The errors, risks, models and certificates, in order of increasing C.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from widemargin import LinearSVC
    >>> X, y = load_digits(n_class=2, return_X_y=True)
    >>> path = regularisation_path(LinearSVC("l1"), X, y, [1e-5, 1e-3, 0.1])
    >>> int(path.n_nonzero[0]), path.best_C
    (0, 0.1)
    """
    if not (isinstance(estimator, LinearEstimator) and "C" in estimator.get_params()):
        raise InputError(
            "A path needs LinearSVC, LinearSVR, LogisticRegression or LinearRegressor, "
            f"not {estimator!r}."
        )
    if isinstance(estimator, LinearClassifier) and estimator.penalty is None:
        raise InputError("With penalty=None every C gives the same model. Leave penalty out.")
    validation.refuse_dask("A path", X)
    matrix: Matrix = check_array(X, **validation.CHECK_ARRAY_OPTIONS)
    targets = _as_dense(y)
    weights = validation.check_nonzero_weights(sample_weight, matrix.shape[0])
    C_grid = _C_grid(Cs, matrix)
    template = clone(estimator).set_params(warm_start=True, verbose=False)
    folds = []
    if cv is not None:
        folds = folds_from_cv(
            cv, matrix, targets, weights, classifier=is_classifier(estimator), keep_total=True
        )
    fold_fits = FoldFits(template, matrix, targets, folds)
    full_fits = template.fit_path(matrix, targets, C_grid, weights)

    models = []
    certificates = []
    empirical_error, empirical_risk, structural_risk, cv_error = np.empty((4, len(C_grid)))
    cv_interval = np.empty((len(C_grid), 2))
    with (
        estimator._using_n_jobs(),
        progress_bar("Path", bool(estimator.verbose)) as show_progress,
        collecting_certificates() as all_certificates,
    ):
        for k, C in enumerate(C_grid):
            show_progress(k / len(C_grid), f"C {C:.3g}")
            fitted = next(full_fits)
            models.append(fitted.model_)
            certificates.append(fitted.certificate_)
            errors = _row_errors(fitted, fitted.model_.scores(matrix), targets)
            empirical_error[k] = np.average(errors, weights=weights)
            empirical_risk[k], structural_risk[k] = _risks(fitted, targets, weights)
            if folds:
                held_out = held_out_rows(folds)
                scores = np.vstack([scores for _, scores in fold_fits.fit(C=C)])
                errors = _row_errors(fitted, scores, targets[held_out])
                cv_error[k], cv_interval[k] = SampleDesign(weights[held_out]).mean_and_interval(
                    errors
                )
    warn_of_inner_fits(estimator, all_certificates, stacklevel=2)
    return RegularisationPath(
        C=C_grid,
        empirical_error=empirical_error,
        empirical_risk=empirical_risk,
        structural_risk=structural_risk,
        cv_error=cv_error if folds else None,
        cv_interval=cv_interval if folds else None,
        n_nonzero=np.array([np.count_nonzero(model.coef) for model in models]),
        models=models,
        certificates=certificates,
    )


def _as_dense(y: MatrixLike) -> NDArray[Any]:
    if isinstance(y, sparray | spmatrix):
        return np.asarray(y.toarray())  # type: ignore[union-attr]
    return np.asarray(y)


def _C_grid(Cs: int | Sequence[float], X: Matrix) -> Floats:
    """Return the values of C, in increasing order."""
    if isinstance(Cs, Integral):
        n_Cs = parameters.integer("Cs", Cs)
        return smallest_C(mean_squared_norm(X)) * np.geomspace(1, _C_RANGE, n_Cs)
    return np.sort(parameters.scales("Cs", Cs))


def _row_errors(fitted: LinearEstimator, scores: Floats, y: NDArray[Any]) -> Floats:
    """Return each row's error. For several labels, it is the fraction of them that are wrong."""
    if not isinstance(fitted, LinearClassifier):
        objective = fitted.objective()
        errors = np.maximum(np.abs(scores[:, 0] - y.ravel()) - objective.epsilon, 0)
        return np.asarray(errors ** (1 if objective.loss == ABSOLUTE_ERROR else 2))
    if fitted.multilabel_:
        return np.asarray(((scores > 0) != y).mean(axis=1))
    return np.asarray(fitted.classes_[decide(scores)] != y.ravel(), np.float64)


def _risks(fitted: LinearEstimator, y: NDArray[Any], weights: Floats) -> tuple[float, float]:
    """Return the empirical and the structural risk, from the certificate's objective."""
    coef = fitted.model_.coef
    if isinstance(fitted, LinearClassifier) and not fitted.multilabel_:
        weights = validation.effective_sample_weight(fitted, weights, *encode(y.ravel(), "y"))
        if len(coef) == 1 and fitted.is_multinomial(2):  # it holds the difference of two outputs
            coef = np.vstack([-coef, coef]) / 2
    objective = fitted.objective()
    total = fitted.certificate_.objective
    risk = max(0.0, total - objective.penalty.value(coef))
    total_cost = objective.C * float(weights.sum())
    return risk / total_cost, total / total_cost

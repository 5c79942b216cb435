"""Logistic regression, with its penalty chosen by cross-validation."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import brier_score_loss, get_scorer, log_loss
from sklearn.utils import Tags

from widemargin.core.exceptions import InputError
from widemargin.core.progress import progress_bar
from widemargin.core.types import Floats, Integers, Matrix
from widemargin.estimators import parameters, validation
from widemargin.estimators.base import (
    collecting_certificates,
    warn_of_inner_fits,
    warn_unless_converged,
)
from widemargin.estimators.logistic import LogisticRegression
from widemargin.estimators.validation import MatrixLike
from widemargin.linear.fit import LinearFit, Objective
from widemargin.linear.model import LinearModel
from widemargin.model_selection.splits import Fold, folds_from_cv

_N_FOLDS = 5
_N_CS = 10
_MIN_LOG_PROBABILITY = np.log(np.finfo(float).eps)  # where scikit-learn clips it
_SHARED = (
    *("tol", "solver", "dual", "fit_intercept", "intercept_scaling", "multi_class"),
    *("max_iter", "max_time", "n_jobs", "random_state"),
)
_L1_RATIOS_BY_PENALTY = {"l2": [0.0], "l1": [1.0]}
# Their scorers take the classes from y, and so fail on a fold that lacks one.
_PROBABILITY_LOSSES = {"neg_log_loss": log_loss, "neg_brier_score": brier_score_loss}


@dataclass(frozen=True, eq=False)
class PenaltySearch:
    """What cross-validation tried and chose. Results have a first shape (folds, l1_ratios, Cs)."""

    Cs: Floats
    l1_ratios: Floats
    scores: Floats
    coefs: Floats
    """Each is of shape (n_outputs, n_features), with one more column for any intercepts."""
    n_iter: Integers
    C: float
    l1_ratio: float

    def __post_init__(self) -> None:
        shape = (len(self.scores), len(self.l1_ratios), len(self.Cs))
        if not self.scores.shape == self.n_iter.shape == self.coefs.shape[:-2] == shape:
            raise ValueError("the results of cross-validation do not match its grid")


class LogisticRegressionCV(LogisticRegression):
    """`LogisticRegression`, at the C and ``l1_ratio`` that score best on held-out rows.

    Each fold is fitted along the path from the smallest C to the largest, every fit starting from
    the last two. The certificate is that of the final fit to all the rows.

    Parameters
    ----------
    Cs : int or array-like, default=10
        The values of C, or how many to space logarithmically from 1e-4 to 1e4.
    alphas : int, array-like or None, default=None
        The values of 1/C, or how many, in place of ``Cs``.
    l1_ratios : array-like or None, default=None
        The values of ``l1_ratio``, from 0 (L2) to 1 (L1). None means L2.
    penalty : {"auto", "l2", "l1", "elasticnet"}, default="auto"
        "auto" and "elasticnet" take ``l1_ratios``. "l2" and "l1" stand in place of it.
    cv : int, cross-validation splitter, iterable or None, default=None
        As in scikit-learn. None means five stratified folds, or fewer if no class has five rows.
    scoring : str, callable or None, default=None
        A scikit-learn scorer, for the folds and for ``score``. None means accuracy.
    refit : bool, default=True
        If False, the model is the mean of each fold's best, and its certificate has no bound.
    use_legacy_attributes : bool, default=True
        Whether attributes have the first shapes below, as up to scikit-learn 1.9, or the second.
    tol : float, default=1e-4
        The fit ends when the relative duality gap is at most this, which proves that the objective
        is within this fraction of the optimum.
    solver : str, default="auto"
        As in `LogisticRegression`.
    dual : "auto" or bool, default="auto"
        As in `LogisticRegression`.
    multi_class : "auto", default="auto"
        As in `LogisticRegression`.
    fit_intercept : bool, default=True
        Whether to fit the intercept b.
    intercept_scaling : float, default=1
        Accepted as in scikit-learn. As b is not penalised, every value gives the same model.
    class_weight : dict, "balanced" or None, default=None
        A factor for the sample weights of each class. "balanced" counts all the rows, not a fold's.
    max_iter : int or None, default=None
        The most steps that one fit may take.
    max_time : float or None, default=None
        Stop each fit after the step that passes this many seconds. There is a fit for each fold,
        C and ``l1_ratio``, so the whole search may take far longer.
    n_jobs : int or None, default=None
        The number of threads. None means all the cores that the process may use.
    random_state : int, RandomState or None, default=0
        Seeds the order of the rows in coordinate descent.
    verbose : bool, default=False
        Whether to show a progress bar on standard error.

    Attributes
    ----------
    C_ : ndarray of shape (n_outputs,), or float
        The chosen C. There is one output for two classes, else one for each class.
    alpha_, alphas_ : as ``C_`` and ``Cs_``
        Their inverses.
    l1_ratio_ : ndarray of shape (n_outputs,), or float
        The chosen ``l1_ratio``.
    Cs_ : ndarray of shape (n_Cs,)
        The values of C.
    l1_ratios_ : ndarray of shape (n_l1_ratios,)
        The values of ``l1_ratio``.
    scores_ : dict of ndarray, or ndarray of shape (n_folds, n_l1_ratios, n_Cs)
        The held-out scores. The dict repeats them for each output's class, with the shape
        (n_folds, n_Cs), and a last axis for ``l1_ratios`` if they were given.
    coefs_paths_ : dict of ndarray, or ndarray
        As ``scores_``, with a vector of coefficients and then any intercept in place of each
        score. The ndarray has such a vector for each output.
    n_iter_ : ndarray of shape (1, n_folds, n_Cs), or (n_folds, n_l1_ratios, n_Cs)
        The steps of each fit.
    search_ : PenaltySearch
        All of the above, in shapes that no parameter changes.
    coef_ : ndarray of shape (n_outputs, n_features)
        The coefficients.
    intercept_ : ndarray of shape (n_outputs,)
        The intercepts.
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    multilabel_ : bool
        Always False.
    certificate_ : GapCertificate
        The objective, a lower bound on the optimum, and the duality gap between them.
    history_ : list of dict
        For each step: the seconds so far, the solver, the objective, the lower bound and the gap.
    model_ : LinearModel
        The coefficients and intercepts, as a model that predicts without scikit-learn.
    n_features_in_ : int
        The number of features seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names. Defined only if X had column names that are all strings.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> model = LogisticRegressionCV(Cs=[1e-3, 10], use_legacy_attributes=False)
    >>> model.fit(*load_iris(return_X_y=True)).C_
    10.0
    """

    search_: PenaltySearch

    def __init__(
        self,
        *,
        Cs: ArrayLike = 10,
        alphas: ArrayLike | None = None,
        l1_ratios: ArrayLike | None = None,
        penalty: str = "auto",
        cv: object = None,
        scoring: str | Callable[..., float] | None = None,
        refit: bool = True,
        use_legacy_attributes: bool = True,
        tol: float = 1e-4,
        solver: str = "auto",
        dual: bool | str = "auto",
        multi_class: str = "auto",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: dict[Any, float] | str | None = None,
        max_iter: int | None = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
        random_state: parameters.RandomState = 0,
        verbose: bool = False,
    ) -> None:
        self.Cs = Cs
        self.alphas = alphas
        self.l1_ratios = l1_ratios
        self.penalty = penalty
        self.cv = cv
        self.scoring = scoring
        self.refit = refit
        self.use_legacy_attributes = use_legacy_attributes
        self.tol = tol
        self.solver = solver
        self.dual = dual
        self.multi_class = multi_class
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.max_iter = max_iter
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @property
    def Cs_(self) -> Floats:
        return self.search_.Cs

    @property
    def l1_ratios_(self) -> Floats:
        return self.search_.l1_ratios

    @property
    def C_(self) -> Floats | float:
        return self._for_each_output(self.search_.C)

    @property
    def alphas_(self) -> Floats:
        return 1 / self.Cs_

    @property
    def alpha_(self) -> Floats | float:
        return 1 / self.C_

    @property
    def l1_ratio_(self) -> Floats | float:
        return self._for_each_output(self.search_.l1_ratio)

    @property
    def scores_(self) -> dict[Any, Floats] | Floats:
        scores = self.search_.scores
        return self._by_class([scores] * self.model_.n_scores) if self._is_legacy() else scores

    @property
    def coefs_paths_(self) -> dict[Any, Floats] | Floats:
        coefs = self.search_.coefs
        return self._by_class(list(np.moveaxis(coefs, 3, 0))) if self._is_legacy() else coefs

    @property
    def n_iter_(self) -> Integers:
        n_iter = self.search_.n_iter
        return self._legacy_axes(n_iter)[None] if self._is_legacy() else n_iter

    def fit(self, X: MatrixLike, y: MatrixLike, sample_weight: ArrayLike | None = None) -> Self:
        """Choose the penalty, and fit the model.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,)
            Class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row, in the fits and in the scores.

        Returns
        -------
        self
        """
        self.check_params()
        validation.refuse_dask(type(self).__name__, X)
        matrix, self.classes_, classes = validation.check_classification(
            self, X, cast(ArrayLike, y)
        )
        self.multilabel_ = False
        labels = self.classes_[classes.codes]
        weights = validation.effective_sample_weight(self, sample_weight, self.classes_, classes)
        score_weights = None
        if sample_weight is not None:
            score_weights = validation.check_sample_weight(sample_weight, len(labels))
        largest_class = int(np.bincount(classes.codes).max())
        cv = max(2, min(_N_FOLDS, largest_class)) if self.cv is None else self.cv
        folds = folds_from_cv(cv, matrix, labels, weights, classifier=True, keep_total=False)
        with collecting_certificates() as certificates:
            scores, coefs, n_iter = self._cross_validate(matrix, labels, folds, score_weights)
        warn_of_inner_fits(self, certificates, stacklevel=3)

        Cs, l1_ratios = self._Cs(), self._l1_ratios()
        by_C = scores.swapaxes(1, 2).reshape(len(folds), -1)  # so that a tie goes to the first C
        best = (by_C.sum(axis=0, keepdims=True) if self.refit else by_C).argmax(axis=1)
        best_Cs, best_ratios = np.divmod(best, len(l1_ratios))
        C, l1_ratio = float(Cs[best_Cs].mean()), float(l1_ratios[best_ratios].mean())
        self.search_ = PenaltySearch(Cs, l1_ratios, scores, coefs, n_iter, C, l1_ratio)
        if self.refit:
            with collecting_certificates():
                final = self._estimator(C, l1_ratio).fit(matrix, labels, weights)
            self._store(LinearFit(final.model_, final.certificate_, final.history_))
            warn_unless_converged(self)
        else:
            mean = coefs[np.arange(len(folds)), best_ratios, best_Cs].mean(axis=0)
            intercept = mean[:, -1].copy() * self.fit_intercept
            self._adopt(LinearModel(mean[:, : matrix.shape[1]].copy(), intercept))
        return self

    def score(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the score by ``scoring``."""
        if self._scores_accuracy:
            return float(super().score(X, y, sample_weight))
        return self._apply_scorer(self, X, y, sample_weight)

    def objective(self) -> Objective:
        """Return the objective at the chosen penalty."""
        return self._estimator(self.search_.C, self.search_.l1_ratio).objective()

    def check_params(self) -> None:
        """Raise InputError, naming the parameter, if one is invalid."""
        self._estimator(self._Cs()[0], self._l1_ratios()[0]).check_params()
        parameters.boolean("refit", self.refit)
        self._is_legacy()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = False
        return tags

    def _cross_validate(
        self, X: Matrix, y: NDArray[Any], folds: list[Fold], weights: Floats | None
    ) -> tuple[Floats, Floats, Integers]:
        """Return the scores, coefficients and steps, as `PenaltySearch` holds them."""
        Cs, l1_ratios = self._Cs(), self._l1_ratios()
        order = Cs.argsort()
        shape = (len(folds), len(l1_ratios), len(Cs))
        scores = np.empty(shape)
        n_iter = np.empty(shape, np.int64)
        coefs = np.empty((*shape, self._n_scores(), X.shape[1] + bool(self.fit_intercept)))
        with progress_bar("Folds", bool(self.verbose)) as show_progress:
            for i, fold in enumerate(folds):
                show_progress(i / len(folds), f"fold {i + 1}")
                test = fold.test
                held_out = X[test], y[test], None if weights is None else weights[test]
                for j, l1_ratio in enumerate(l1_ratios):
                    path = self._estimator(1.0, l1_ratio).fit_path(
                        X, y, Cs[order], fold.train_weight
                    )
                    for k, fitted in zip(order, path, strict=True):
                        model = fitted.model_
                        scores[i, j, k] = self._held_out_score(fitted, *held_out)
                        n_iter[i, j, k] = len(fitted.history_)
                        coefs[i, j, k, :, : model.n_features] = model.coef
                        coefs[i, j, k, :, model.n_features :] = model.intercept[:, None]
        if np.isnan(scores).any():
            raise InputError("A fold's score is undefined. Use fewer folds, or another scoring.")
        return scores, coefs, n_iter

    def _held_out_score(
        self, fitted: LogisticRegression, X: Matrix, y: NDArray[Any], weights: Floats | None
    ) -> float:
        if self._scores_accuracy:  # scikit-learn's checks outlast a small fit
            return float(np.average(fitted.predict(X) == y, weights=weights))
        if self.scoring == "neg_log_loss":
            log_p = fitted.predict_log_proba(X)[np.arange(len(y)), fitted.classes_.searchsorted(y)]
            return float(np.average(np.maximum(log_p, _MIN_LOG_PROBABILITY), weights=weights))
        return self._apply_scorer(fitted, X, y, weights)

    def _apply_scorer(
        self, fitted: LogisticRegression, X: MatrixLike, y: ArrayLike, weights: ArrayLike | None
    ) -> float:
        if isinstance(self.scoring, str) and (loss := _PROBABILITY_LOSSES.get(self.scoring)):
            probabilities = fitted.predict_proba(X)
            return -float(loss(y, probabilities, sample_weight=weights, labels=fitted.classes_))
        keywords = {} if weights is None else {"sample_weight": weights}
        return float(get_scorer(self.scoring)(fitted, X, y, **keywords))

    def _estimator(self, C: float, l1_ratio: float) -> LogisticRegression:
        shared = {name: getattr(self, name) for name in _SHARED}
        return LogisticRegression(C=C, l1_ratio=l1_ratio, **shared)

    def _Cs(self) -> Floats:
        given = {"Cs": parameters.unless_deprecated(self.Cs, _N_CS), "alphas": self.alphas}
        names = [name for name in given if not parameters.is_default_grid(given[name], _N_CS)]
        if len(names) == 2:
            raise InputError("Cs and alphas are both set. alphas is 1/Cs, so set one.")
        name = names[0] if names else "Cs"
        if isinstance(given[name], Integral):
            return np.logspace(-4, 4, parameters.integer(name, given[name]))
        values = parameters.scales(name, given[name])
        return values if name == "Cs" else 1 / values

    def _l1_ratios(self) -> Floats:
        penalty = parameters.unless_deprecated(self.penalty, "auto")
        penalty = parameters.one_of("penalty", penalty, ["auto", "l2", "l1", "elasticnet"])
        given = parameters.unless_warn(self.l1_ratios)
        if given is None and penalty != "elasticnet":
            return np.array([float(penalty == "l1")])
        values = np.asarray(given, object).ravel().tolist() or [given]
        ratios = [parameters.fraction("each of l1_ratios", value) for value in values]
        if ratios != _L1_RATIOS_BY_PENALTY.get(penalty, ratios):
            raise InputError(f"penalty={penalty!r} contradicts l1_ratios. Leave one of them out.")
        return np.array(ratios)

    def _is_legacy(self) -> bool:
        given = parameters.unless_deprecated(self.use_legacy_attributes, False)
        given = parameters.unless_warn(given)
        return given is None or parameters.boolean("use_legacy_attributes", given)

    @property
    def _scores_accuracy(self) -> bool:
        return parameters.unless_warn(self.scoring) is None

    def _for_each_output(self, value: float) -> Floats | float:
        return np.full(self.model_.n_scores, value) if self._is_legacy() else value

    def _legacy_axes(self, results: NDArray[Any]) -> NDArray[Any]:
        """Move the axis of the l1_ratios after that of the Cs, or drop it if none were given."""
        if parameters.unless_warn(self.l1_ratios) is None:
            return results[:, 0]
        return results.swapaxes(1, 2)

    def _by_class(self, results: list[Floats]) -> dict[Any, Floats]:
        labels = self.classes_[-len(results) :]
        return dict(zip(labels, map(self._legacy_axes, results), strict=True))

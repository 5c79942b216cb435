"""The base class of the kernel SVM classifiers: their votes and their probabilities."""

from abc import abstractmethod
from contextlib import closing
from copy import copy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from widemargin.core.exceptions import InputError
from widemargin.core.labels import Classes, decide
from widemargin.core.types import Floats, Integers, Matrix
from widemargin.estimators import parameters, validation
from widemargin.estimators.base import warn_unless_converged
from widemargin.estimators.classifier import Classifier
from widemargin.estimators.svm import Formulate, KernelSVM
from widemargin.estimators.validation import MatrixLike
from widemargin.kernels.factory import KernelFactory
from widemargin.model_selection.splits import Fold, calibration_folds
from widemargin.svm import formulations, probability
from widemargin.svm.fit import KernelFit
from widemargin.svm.multiclass import votes, votes_with_confidence
from widemargin.svm.probability import Sigmoids
from widemargin.svm.small_folds import held_out_decisions
from widemargin.svm.solver import SmoSettings


class BaseSVC(KernelSVM, Classifier):  # type: ignore[misc]
    """The base of `SVC` and `NuSVC`: votes and probabilities. A subclass has the formulation."""

    n_iter_: NDArray[np.integer[Any]]
    n_support_: Integers
    class_weight_: Floats
    sigmoids_: Sigmoids | None

    @property
    def probA_(self) -> Floats:
        return self.sigmoids_.A if self.sigmoids_ else np.empty(0)

    @property
    def probB_(self) -> Floats:
        return self.sigmoids_.B if self.sigmoids_ else np.empty(0)

    @property
    def is_one_vs_one(self) -> bool:
        """Whether there is a decision function for each pair of ``classes_``."""
        return self._has_pairs() and len(self.classes_) > 2

    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. Warn with ConvergenceWarning if the fit stops short of ``tol``.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows, or their Gram matrix if ``kernel="precomputed"``.
        y : array-like of shape (n_samples,)
            The labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Multiplies each row's loss. A weight of 3 is equivalent to three copies of the row.

        Returns
        -------
        self
        """
        self.fit_with_details(X, y, sample_weight)
        warn_unless_converged(self)
        return self

    def fit_with_details(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> KernelFit:
        fit = super().fit_with_details(X, y, sample_weight)
        self.n_iter_ = fit.n_iter
        self.n_support_ = np.bincount(self._codes(y, self.support_), minlength=len(self.classes_))
        self.sigmoids_ = self.fit_sigmoids(X, y, sample_weight) if self._is_calibrated() else None
        return fit

    def fit_sigmoids(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Sigmoids:
        """Return Platt's sigmoids for the fitted model, given the data that it was fitted to.

        They are fitted to held-out decision values. A class with fewer rows than there are folds
        cannot spare any, so its decision values are the model's own.
        """
        matrix = validation.check_predict_input(self, X)
        codes = self._codes(y, slice(None))
        weights = validation.check_sample_weight(sample_weight, len(codes))
        used_weights = weights * (self.class_weight_[codes] > 0)
        folds, rest = calibration_folds(codes, used_weights, self._seed())
        own_decisions = self._small_fold_decisions(matrix, codes, weights, folds) if folds else None

        def own(rows: Integers, decisions: Floats) -> Floats:
            return probability.against_other_classes(decisions, codes[rows], len(self.classes_))

        if own_decisions is None:
            own_decisions = np.zeros((len(codes), len(self.classes_) - 1))
            results = copy(self)._fold_results(X, y, weights, folds, [self._checked_C()])
            with closing(results):
                for fold, result in zip(folds, results, strict=False):
                    own_decisions[fold.test] = own(fold.test, result.decisions[0])
        if len(rest):
            with self._using_n_jobs(), self._using_device():
                batches = list(self.model_.decision_batches(matrix[rest]))
            own_decisions[rest] = own(rest, np.concatenate(batches))
        return probability.fit_sigmoids(_favouring_first(own_decisions), codes, used_weights)

    def decision_function(self, X: MatrixLike) -> Floats:
        """Return the decision values of the rows of X.

        For two classes the shape is (n_samples,), and a positive value means ``classes_[1]``.
        Otherwise there is a column for each class or pair, as ``decision_function_shape`` says.
        """
        return self._map_decisions(X, self._shape_decisions)

    def predict(self, X: MatrixLike) -> NDArray[Any]:
        """Return the predicted label of each row of X."""
        codes = self._map_decisions(X, self._predict_codes)
        return self.classes_.take(codes)

    def _is_calibrated(self) -> bool:
        value = parameters.unless_deprecated(self.probability, False)
        return parameters.boolean("probability", value)

    def _check_has_probabilities(self) -> bool:
        if self.probability in (False, "deprecated"):
            raise AttributeError("predict_proba is not available when probability=False")
        return True

    @available_if(_check_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: MatrixLike) -> Floats:
        """Return each class's probability, for each row of X. It needs ``probability=True``."""
        return self._map_decisions(X, self._probabilities)

    @available_if(_check_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: MatrixLike) -> Floats:
        """Return the logarithms of `predict_proba`."""
        return np.log(self._map_decisions(X, self._probabilities))

    @property
    def predicts_likeliest(self) -> bool:
        """Whether the fitted model's labels follow its probabilities."""
        return self.sigmoids_ is not None and self.will_predict_likeliest

    @property
    def will_predict_likeliest(self) -> bool:
        """Whether the parameters ask for that. Class weights are costs, which overrule it."""
        return self._is_calibrated() and self.class_weight is None

    def score_decisions(self, decisions: Floats, y: ArrayLike, sample_weight: Floats) -> float:
        """Return the accuracy of the decision values that `cross_validate_path` returns."""
        predicted = self.classes_[self._vote(decisions, self.is_one_vs_one)]
        return float(np.average(predicted == y, weights=sample_weight))

    def check_params(self) -> None:
        """Raise InputError, naming the parameter, if any is invalid."""
        super().check_params()
        self._checked_shape(has_pairs=self._has_pairs())
        parameters.boolean("break_ties", self.break_ties)
        if self._is_calibrated() and not self._has_pairs():
            raise InputError("probability=True needs multi_class='ovo'.")

    def check_state(self) -> None:
        """Raise ValueError if the attributes that were loaded from a file disagree."""
        super().check_state()
        if self.sigmoids_ and self.sigmoids_.A.shape != self.model_.intercept.shape:
            raise ValueError("the sigmoids do not match the decision functions")

    @abstractmethod
    def _formulate(self, classes: Classes, sample_weight: Floats) -> formulations.Formulation:
        """Set up the subproblems, once ``class_weight_`` is known."""

    def _has_pairs(self) -> bool:
        """Return whether more than two classes would be fitted one-vs-one."""
        return True

    def _check_training_data(self, X: MatrixLike, y: ArrayLike) -> tuple[Matrix, Formulate]:
        matrix, self.classes_, classes = validation.check_classification(self, X, y)

        def formulate(sample_weight: Floats) -> formulations.Formulation:
            self.class_weight_ = validation.class_weights(
                self.class_weight, self.classes_, classes, sample_weight
            )
            return self._formulate(classes, sample_weight)

        return matrix, formulate

    def _small_fold_decisions(
        self, X: Matrix, codes: Integers, sample_weight: Floats, folds: list[Fold]
    ) -> Floats | None:
        """Return `held_out_decisions`, or None if the folds need fits of their own."""
        settings = self._solver_settings()
        if not isinstance(settings, SmoSettings) or self.max_time is not None:
            return None
        formulation = self._formulate(Classes(codes, len(self.classes_)), sample_weight)
        divisors = np.where(sample_weight > 0, sample_weight, 1.0)
        factors = [fold.train_weight / divisors for fold in folds]
        with self._solving() as pool:
            factory = KernelFactory.of(self.model_.kernel, X)
            C = self._checked_C()
            return held_out_decisions(factory, formulation, factors, C, settings, pool)

    def _codes(self, y: ArrayLike, rows: Integers | slice) -> Integers:
        return np.searchsorted(self.classes_, np.asarray(y).ravel()[rows])

    def _checked_shape(self, *, has_pairs: bool) -> str:
        shapes = ["ovr", "ovo"] if has_pairs else ["ovr"]
        return parameters.one_of("decision_function_shape", self.decision_function_shape, shapes)

    def _shape_decisions(self, decisions: Floats) -> Floats:
        shape = self._checked_shape(has_pairs=self.model_.is_one_vs_one or len(self.classes_) == 2)
        if self.model_.is_one_vs_one and shape == "ovr":
            return votes_with_confidence(decisions)
        return decisions[:, 0] if decisions.shape[1] == 1 else decisions

    def _probabilities(self, decisions: Floats) -> Floats:
        if self.sigmoids_ is None:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False. Fit again."
            )
        return self.sigmoids_.probabilities(_favouring_first(decisions))

    def _predict_codes(self, decisions: Floats) -> Integers:
        if self.predicts_likeliest:
            return decide(self._probabilities(decisions))
        return self._vote(decisions, self.model_.is_one_vs_one)

    def _vote(self, decisions: Floats, is_one_vs_one: bool) -> Integers:
        if not is_one_vs_one:
            return decide(decisions)
        break_ties = parameters.boolean("break_ties", self.break_ties)
        return decide(votes_with_confidence(decisions) if break_ties else votes(decisions))


def _favouring_first(decisions: Floats) -> Floats:
    """Return decision values that are positive for the first class of each pair, even of one."""
    return -decisions if decisions.shape[1] == 1 else decisions

"""The AdaBoost estimator."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray
from scipy.special import log_expit, log_softmax
from sklearn.base import BaseEstimator, clone
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import has_fit_parameter

from widemargin.boosting.ensemble_builder import append_rounds, empty_ensemble
from widemargin.boosting.fit import Booster
from widemargin.boosting.model import BoostedModel, Ensemble
from widemargin.boosting.rounds import Round
from widemargin.boosting.tree_ensemble import TreeEnsemble
from widemargin.boosting.voting import ExternalClassifier, VotingEnsemble
from widemargin.boosting.weak_learners import (
    ClassifierLearner,
    TreeLearner,
    WeakLearner,
    WeightedSamples,
)
from widemargin.core.certificates import BoostingCertificate, StopReason
from widemargin.core.driver import drive
from widemargin.core.exceptions import InputError
from widemargin.core.labels import ABSENT_CLASS_SCORE, Classes, decide
from widemargin.core.model import Model
from widemargin.core.types import Floats, Integers, Matrix
from widemargin.estimators import parameters, validation
from widemargin.estimators.base import warn_unless_converged
from widemargin.estimators.classifier import Classifier
from widemargin.estimators.validation import MatrixLike
from widemargin.model_selection.splits import validation_split
from widemargin.numerics.threads import ThreadPool, thread_pool
from widemargin.numerics.validation import check_matrix

_MAX_DEPTH = 16
_MAX_LEARNING_RATE = 1000


class AdaBoostClassifier(Classifier):
    """AdaBoost over exact stumps, shallow trees, or any classifier that takes sample weights.

    Parameters
    ----------
    estimator : classifier or None, default=None
        The weak learner. None is the built-in tree, which takes NaN as a missing value. Any other
        gets sample weights that sum to those of the data, so that an SVM's C keeps its meaning.
    n_estimators : int, default=50
        The most rounds of boosting. A perfect or useless weak learner ends the fit sooner.
    learning_rate : float, default=1.0
        The factor that shrinks each round's votes. At most 1000.
    max_depth : int, default=1
        The depth of the built-in tree, up to 16. 1 is the best stump, found exactly.
    algorithm : {"SAMME", "MH"}, default="SAMME"
        Under "SAMME" each weak learner votes for one class. "MH" is AdaBoost.MH with real-valued
        votes, in which each leaf scores every class. It needs the built-in tree, and is far better
        than SAMME when there are many classes.
    early_stopping : bool, default=False
        Hold out some rows, and keep only the rounds up to the lowest error on them.
    validation_fraction : float, default=0.1
        The fraction of each class that ``early_stopping`` holds out.
    n_iter_no_change : int, default=50
        With ``early_stopping``, stop after this many rounds without a lower held-out error.
    warm_start : bool, default=False
        Keep the rounds of the last fit, and add to them up to ``n_estimators``.
    max_time : float or None, default=None
        Stop after this many seconds, with a warning.
    n_jobs : int or None, default=None
        The number of threads. None and -1 mean all cores.
    random_state : int, RandomState or None, default=0
        Seeds the choice of held-out rows, and each clone of ``estimator``.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    n_classes_ : int
        The number of classes.
    estimator_ : classifier or None
        The weak learner that each round cloned, or None for the built-in tree.
    estimators_ : list
        Each round's weak learner, fitted to class codes. Another library's is the estimator itself;
        widemargin's is its frozen model.
    estimator_errors_ : ndarray of shape (n_rounds,)
        Each round's weighted error.
    estimator_weights_ : ndarray of shape (n_rounds,)
        Each round's estimator weight: as in scikit-learn, 2α. Under "MH" it is the learning rate.
    alphas_ : ndarray of shape (n_rounds,)
        Each round's α, half of its estimator weight.
    margins_ : ndarray of shape (n_training_rows,)
        The normalised voting margin, from −1 to 1, of each row that was trained on: the score of
        its class less the highest other score. Held-out rows and rows of weight zero are left out.
    feature_importances_ : ndarray of shape (n_features,)
        Impurity-based importances, which sum to 1. An ``estimator`` must have this attribute too.
    certificate_ : BoostingCertificate
        Why the fit stopped, the training error, and the bound ΠZ on it.
    history_ : list of dict
        The time, weighted error, estimator weight, normaliser Z and any held-out error of each
        round of the last fit.
    model_ : BoostedModel
        The frozen model, which predicts without scikit-learn.
    n_features_in_ : int
        The number of features in training.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the features, if X had string column names.

    Examples
    --------
    >>> X = [[x] for x in range(10)]
    >>> y = [1, 1, 1, -1, -1, -1, 1, 1, 1, -1]
    >>> boosted = AdaBoostClassifier(n_estimators=3).fit(X, y)
    >>> boosted.alphas_.round(4).tolist()
    [0.4236, 0.6496, 0.752]
    >>> round(boosted.certificate_.error_bound, 4)
    0.5802
    """

    model_: BoostedModel
    certificate_: BoostingCertificate
    estimator_errors_: Floats
    estimator_weights_: Floats
    margins_: Floats

    def __init__(
        self,
        estimator: BaseEstimator | None = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        max_depth: int = 1,
        algorithm: str = "SAMME",
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 50,
        warm_start: bool = False,
        max_time: float | None = None,
        n_jobs: int | None = None,
        random_state: parameters.RandomState = 0,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_depth = max_depth
        self.algorithm = algorithm
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.warm_start = warm_start
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to dense or sparse rows. A weight of 3 on a row is the same as three copies of it."""
        self.check_params()
        X, labels, all_classes = validation.check_classification(self, X, y, allow_one=True)
        X = check_matrix(X, allow_missing=get_tags(self).input_tags.allow_nan)
        weights = validation.check_sample_weight(sample_weight, X.shape[0])
        # Boosting sees only the classes that have weight. Rows of the others are dropped later,
        # so any valid code will do for them.
        present = all_classes.present(weights, allow_one=True)
        n_classes = max(len(labels), 2)
        # One class outvotes the others by a tree of one leaf, which needs no rows of theirs.
        estimator = self.estimator
        if len(present) == 1:
            present = np.arange(n_classes)
            estimator = None
        codes = np.searchsorted(present, all_classes.codes).clip(max=len(present) - 1)
        classes = Classes(codes, len(present))
        booster = self._make_booster(X, classes, weights)

        kind = TreeEnsemble if estimator is None else VotingEnsemble
        if self.warm_start and self._has_model and len(self._ensemble):
            self._check_warm_start(kind, X.shape[1], labels.take(present, mode="clip"))
            initial = self._ensemble
        else:
            initial = empty_ensemble(kind, X.shape[1], classes)
            self.estimator_errors_ = np.empty(0)
            self.estimator_weights_ = np.empty(0)
        rounds, stop_reason = self._boost(booster, initial)

        ensemble = append_rounds(initial, rounds)
        with self._using_n_jobs():
            ensemble, self.certificate_, scores = booster.finish(ensemble, stop_reason)
        self.classes_ = labels
        self.model_ = BoostedModel(ensemble, present, n_classes, booster.is_real)
        new_errors = [round_.error for round_ in rounds]
        new_weights = [round_.estimator_weight for round_ in rounds]
        self.estimator_errors_ = np.append(self.estimator_errors_, new_errors)
        self.estimator_weights_ = np.append(self.estimator_weights_, new_weights)
        self.margins_ = _margins(scores, booster.training.classes.codes) / ensemble.max_margin()
        warn_unless_converged(self)
        return self

    @property
    def alphas_(self) -> Floats:
        return self.estimator_weights_ / 2

    @property
    def n_classes_(self) -> int:
        return len(self.classes_)

    @property
    def estimator_(self) -> BaseEstimator | None:
        return None if isinstance(self._ensemble, TreeEnsemble) else self.estimator

    @property
    def estimators_(self) -> list[Any]:
        ensemble = self._ensemble
        if isinstance(ensemble, TreeEnsemble):
            return list(ensemble.trees())
        return [
            model.estimator if isinstance(model, ExternalClassifier) else model
            for model in ensemble.estimators
        ]

    @property
    def feature_importances_(self) -> Floats:
        if isinstance(self._ensemble, TreeEnsemble):
            return self._ensemble.feature_importances()
        importances = [estimator.feature_importances_ for estimator in self.estimators_]
        return np.asarray(np.average(importances, axis=0, weights=self.estimator_weights_))

    def decision_function(self, X: MatrixLike) -> Floats:
        """Return a score for each row and class; for two classes, that of the second alone.

        Under SAMME they are divided by the sum of the estimator weights, as scikit-learn's are.
        """
        return self._as_decisions(self._scores(X), len(self.estimator_weights_))

    def predict_proba(self, X: MatrixLike) -> Floats:
        """Return class probabilities. They rank well but are not calibrated, as `train`'s are."""
        return self._as_probabilities(self.decision_function(X))

    def predict_log_proba(self, X: MatrixLike) -> Floats:
        """Return the logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def staged_decision_function(self, X: MatrixLike) -> Iterator[Floats]:
        """Yield `decision_function` after each round."""
        matrix = validation.check_predict_input(self, X)
        staged_scores = accumulate(self._ensemble.contributions(matrix))
        for n_rounds in range(1, len(self._ensemble) + 1):
            with self._using_n_jobs():
                scores = next(staged_scores)
            yield self._as_decisions(self.model_.with_absent_classes(scores), n_rounds)

    def staged_predict(self, X: MatrixLike) -> Iterator[NDArray[Any]]:
        """Yield `predict` after each round."""
        for decisions in self.staged_decision_function(X):
            yield self.classes_[decide(decisions.reshape(len(decisions), -1))]

    def staged_predict_proba(self, X: MatrixLike) -> Iterator[Floats]:
        """Yield `predict_proba` after each round."""
        return map(self._as_probabilities, self.staged_decision_function(X))

    def staged_score(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Iterator[float]:
        """Yield the accuracy after each round."""
        for labels in self.staged_predict(X):
            yield accuracy_score(y, labels, sample_weight=sample_weight)

    def scorecard(self, feature_names: Sequence[str] | None = None) -> pl.DataFrame:
        """Return a model of stumps as a table of points for each interval of each feature.

        Parameters
        ----------
        feature_names : sequence of str or None, default=None
            None takes the names seen in training, or else x0, x1 and so on.

        Returns
        -------
        polars.DataFrame
            The columns are "feature", "value", and the points for each score. The first row is the
            base. It and the points of a sample's values add up to ``model_.scores``.

        Examples
        --------
        >>> boosted = AdaBoostClassifier().fit([[1], [2], [3]], ["good", "good", "bad"])
        >>> boosted.scorecard(["debts"]).rows()[:3]
        [('base', '', 0.5), ('debts', 'up to 2.5', 0.0), ('debts', 'over 2.5', -1.0)]
        """
        card = self._ensemble.scorecard if isinstance(self._ensemble, TreeEnsemble) else None
        if card is None:
            raise InputError("Only a model of stumps, with max_depth=1, is a scorecard.")
        names = validation.feature_names(self, feature_names)
        rows = [("base", "", card.intercept)]
        rows += [(names[j], interval, points) for j, interval, points in card.bins()]
        features, intervals, points = zip(*rows, strict=True)
        scored_labels = self._present_labels[-len(card.intercept) :]
        headings = [f"points for {label}" for label in scored_labels]
        table = pl.DataFrame({"feature": features, "value": intervals})
        return table.hstack(pl.DataFrame(np.array(points), headings, orient="row"))

    def check_params(self) -> None:
        """Raise InputError, naming the parameter, if one is invalid or cannot be honoured."""
        parameters.integer("n_estimators", self.n_estimators)
        parameters.limits(self)
        parameters.integer("n_iter_no_change", self.n_iter_no_change)
        parameters.boolean("early_stopping", self.early_stopping)
        parameters.boolean("warm_start", self.warm_start)
        parameters.fraction("validation_fraction", self.validation_fraction)
        algorithm = parameters.unless_deprecated(self.algorithm, "SAMME")
        parameters.one_of("algorithm", algorithm, ["SAMME", "MH"])
        if parameters.scale("learning_rate", self.learning_rate) > _MAX_LEARNING_RATE:
            raise InputError(
                f"learning_rate must be at most {_MAX_LEARNING_RATE}, not {self.learning_rate}."
            )
        if parameters.integer("max_depth", self.max_depth) > _MAX_DEPTH:
            raise InputError(f"max_depth must be at most {_MAX_DEPTH}, not {self.max_depth}.")
        if self.estimator is not None:
            reason = "Other values need the built-in tree, which is estimator=None."
            parameters.one_of("max_depth", self.max_depth, [1], reason)
            parameters.one_of("algorithm", algorithm, ["SAMME"], reason)
            if not has_fit_parameter(self.estimator, "sample_weight"):
                raise InputError(
                    f"{type(self.estimator).__name__} doesn't support sample_weight. "
                    "estimator must be a classifier that does."
                )

    def check_state(self) -> None:
        """Raise ValueError if the attributes that were loaded from a file disagree."""
        super().check_state()
        if not isinstance(self.estimator, Classifier | None):
            raise ValueError("the weak learner is not a classifier")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = (
            self.estimator is None or get_tags(self.estimator).input_tags.allow_nan
        )
        return tags

    @property
    def _ensemble(self) -> Ensemble:
        return self.model_.ensemble

    @property
    def _present_labels(self) -> NDArray[Any]:
        """The label of each class of the ensemble, which has two even if y had one."""
        return self.classes_.take(self.model_.present_classes, mode="clip")

    def _make_booster(self, X: Matrix, classes: Classes, sample_weight: Floats) -> Booster:
        held_out = None
        if self.early_stopping:
            seed = parameters.seed(self.random_state)
            sample_weight, held_out_weight = validation_split(
                sample_weight, classes.codes, self.validation_fraction, seed
            )
            held_out = WeightedSamples.without_zero_weights(X, classes, held_out_weight)
        return Booster(
            training=WeightedSamples.without_zero_weights(X, classes, sample_weight),
            learning_rate=float(self.learning_rate),
            is_real=self.algorithm == "MH",
            held_out=held_out,
            n_iter_no_change=self.n_iter_no_change,
        )

    def _check_warm_start(
        self, kind: type[Ensemble], n_features: int, present_labels: NDArray[Any]
    ) -> None:
        """Raise InputError unless the new fit can add rounds to the fitted ensemble."""
        fitted = self._ensemble
        if not (
            isinstance(fitted, kind)
            and fitted.n_features == n_features
            and self.model_.is_real == (self.algorithm == "MH")
            and np.array_equal(self._present_labels, present_labels)
            and len(fitted) <= self.n_estimators
        ):
            raise InputError(
                "warm_start needs the same features, classes, algorithm and kind of weak learner, "
                f"and n_estimators of at least the {len(fitted)} fitted so far."
            )

    def _boost(self, booster: Booster, initial: Ensemble) -> tuple[list[Round], StopReason]:
        """Run the rounds that ``initial`` lacks, and record them in ``history_``."""
        self.history_ = []
        max_rounds = self.n_estimators - len(initial)
        if not max_rounds:
            return [], "max_rounds"
        with self._using_n_jobs(), thread_pool(None) as pool:
            learner = self._make_weak_learner(booster, initial, pool)
            steps = booster.steps(initial, learner, max_rounds)
            outcome = drive(steps, parameters.limits(self))
        self.history_ = outcome.history
        return outcome.state, outcome.stop_reason

    def _make_weak_learner(
        self, booster: Booster, initial: Ensemble, pool: ThreadPool
    ) -> WeakLearner:
        training = booster.training
        rng = np.random.default_rng(parameters.seed(self.random_state))
        if isinstance(initial, TreeEnsemble):
            return TreeLearner(training.X, self.max_depth, booster.is_real, pool)

        def fit_clone(sample_weight: Floats) -> Model:
            estimator = clone(self.estimator)
            seed_names = [name for name in estimator.get_params() if name.endswith("random_state")]
            estimator.set_params(**{name: int(rng.integers(2**31)) for name in seed_names})
            estimator.fit(training.X, training.classes.codes, sample_weight=sample_weight)
            # A user's subclass may predict otherwise than by its model.
            if isinstance(estimator, Classifier) and estimator.__module__.startswith("widemargin."):
                return estimator.model_
            return ExternalClassifier(estimator, training.X.shape[1], training.classes.count)

        return ClassifierLearner(training, fit_clone)

    def _as_decisions(self, scores: Floats, n_rounds: int) -> Floats:
        """Return the scores of the first ``n_rounds`` in scikit-learn's scale and shape."""
        is_binary = scores.shape[1] == 1
        if not self.model_.is_real and n_rounds:
            # For two classes the score is Σ ±α, and scikit-learn's is 2·Σ ±2α before dividing.
            scale = (4 if is_binary else 1) / self.estimator_weights_[:n_rounds].sum()
            scores = np.where(scores == ABSENT_CLASS_SCORE, ABSENT_CLASS_SCORE, scores * scale)
        return scores[:, 0] if is_binary else scores

    def _as_probabilities(self, decisions: Floats) -> Floats:
        if self.n_classes_ == 1:
            return np.ones((len(decisions), 1))
        if decisions.ndim == 1:
            decisions = np.column_stack([-decisions, decisions])
        if self.model_.is_real:  # each score estimates half of its class's one-vs-rest log-odds
            logits = log_expit(2 * decisions)
        else:
            logits = decisions / max(self.n_classes_ - 1, 2)
        return np.exp(log_softmax(logits, axis=1))


def _margins(scores: Floats, y: Integers) -> Floats:
    """Return the score of each row's true class less the highest score of another class."""
    scores = np.hstack([np.zeros_like(scores), scores]) if scores.shape[1] == 1 else scores.copy()
    rows = np.arange(len(y))
    true_class_scores = scores[rows, y]
    scores[rows, y] = -np.inf
    return np.asarray(true_class_scores - scores.max(axis=1))

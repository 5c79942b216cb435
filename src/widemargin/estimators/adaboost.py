"""AdaBoost."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import log_expit, log_softmax
from sklearn.base import clone
from sklearn.metrics import accuracy_score
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from widemargin.boosting import fit as boosting
from widemargin.boosting.model import BoostedModel
from widemargin.boosting.rounds import WeakLearner
from widemargin.boosting.tree_ensemble import TreeEnsemble
from widemargin.boosting.voting import ExternalClassifier, VotingEnsemble
from widemargin.core.certificates import BoostingCertificate, StopReason
from widemargin.core.driver import drive
from widemargin.core.exceptions import InputError
from widemargin.core.labels import ABSENT_CLASS_SCORE, Classes, decide
from widemargin.core.model import Model
from widemargin.core.types import Floats, Integers
from widemargin.estimators import parameters, validation
from widemargin.estimators.base import warn_unless_converged
from widemargin.estimators.classifier import Classifier
from widemargin.model_selection.splits import validation_split
from widemargin.numerics.threads import ThreadPool, thread_pool
from widemargin.numerics.validation import check_matrix

MAX_DEPTH = 16


class AdaBoostClassifier(Classifier):
    """AdaBoost over exact stumps, shallow trees, or any classifier that takes weights.

    Parameters
    ----------
    estimator : classifier or None
        None is the built-in tree, which takes NaN as a missing value. Any other gets row weights
        that sum to those of the data, so that its C keeps its meaning.
    n_estimators : int
    learning_rate : float
    max_depth : int
        Of the built-in tree. 1 is the stump of least weighted error.
    algorithm : "SAMME" or "MH"
        "MH" is AdaBoost.MH with real votes: each leaf scores each class. It needs the built-in
        tree, and is far better than SAMME when classes are many.
    early_stopping, validation_fraction, n_iter_no_change
        Hold out rows, and keep the rounds up to their least error.
    warm_start : bool
        Keep the rounds so far, and add to them up to ``n_estimators``.
    max_time, n_jobs, random_state, verbose
        As for `LinearSVC`.

    Attributes
    ----------
    estimator_errors_, estimator_weights_ : array
        Each round's e and, as in scikit-learn, 2α.
    alphas_ : array
    margins_ : array
        For each training row with weight, its class's share of the vote less its best rival's.
    feature_importances_ : array
    certificate_ : BoostingCertificate

    Examples
    --------
    >>> X, y = [[x] for x in range(10)], [1, 1, 1, -1, -1, -1, 1, 1, 1, -1]
    >>> boosted = AdaBoostClassifier(n_estimators=3).fit(X, y)
    >>> boosted.alphas_.round(4).tolist(), round(boosted.certificate_.error_bound, 4)
    ([0.4236, 0.6496, 0.752], 0.5802)
    """

    model_: BoostedModel
    certificate_: BoostingCertificate
    estimator_errors_: Floats
    estimator_weights_: Floats
    margins_: Floats

    def __init__(
        self,
        estimator: Any = None,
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
        random_state: Any = 0,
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

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to dense or sparse rows. A weight of 3 on a row is the same as three copies of it."""
        self.check_params()
        before = getattr(self, "classes_", None)
        X, labels, all_classes = validation.check_classification(self, X, y)
        X = check_matrix(X, allow_missing=get_tags(self).input_tags.allow_nan)
        weights = validation.check_sample_weight(sample_weight, len(all_classes.codes))
        present = all_classes.present(weights)
        classes = Classes(
            np.searchsorted(present, all_classes.codes).clip(max=len(present) - 1), len(present)
        )
        booster = self._booster(X, classes, weights)

        start = boosting.empty(
            TreeEnsemble if self.estimator is None else VotingEnsemble, X.shape[1], classes
        )
        if self.warm_start and before is not None and len(self._ensemble):
            start = self._warm_model(
                start, np.array_equal(before[self.model_.present_classes], labels[present])
            )
        else:
            self.estimator_errors_ = self.estimator_weights_ = np.empty(0)
        reason: StopReason = "max_rounds"
        rounds, self.history_ = [], []
        if len(start) < self.n_estimators:
            with thread_pool(parameters.jobs(self.n_jobs)) as pool:
                steps = booster.steps(
                    start, self._weak_learner(booster, pool), self.n_estimators - len(start)
                )
                outcome = drive(steps, parameters.limits(self))
            rounds, reason, self.history_ = outcome.state, outcome.stop_reason, outcome.history

        ensemble, self.certificate_, scores = booster.finish(
            boosting.extended(start, rounds), reason
        )
        self.classes_, self.model_ = (
            labels,
            BoostedModel(ensemble, present, len(labels), booster.is_real),
        )
        self.estimator_errors_ = np.append(self.estimator_errors_, [step.error for step in rounds])
        self.estimator_weights_ = np.append(
            self.estimator_weights_, [step.weight for step in rounds]
        )
        self.margins_ = _margins(scores, booster.sample.classes.codes) / ensemble.greatest_lead()
        warn_unless_converged(self)
        return self

    @property
    def alphas_(self) -> Floats:
        return self.estimator_weights_ / 2

    @property
    def n_classes_(self) -> int:
        return len(self.classes_)

    @property
    def estimators_(self) -> list[Any]:
        """Each round's learner of class codes: another library's as it is, ours as a model."""
        if isinstance(self._ensemble, TreeEnsemble):
            return [replace(self._ensemble, roots=root[None]) for root in self._ensemble.roots]
        return [getattr(member, "estimator", member) for member in self._ensemble.estimators]

    @property
    def feature_importances_(self) -> Floats:
        if isinstance(self._ensemble, TreeEnsemble):
            return self._ensemble.feature_importances()
        importances = [member.feature_importances_ for member in self.estimators_]
        return np.asarray(np.average(importances, axis=0, weights=self.estimator_weights_))

    def decision_function(self, X: Any) -> Floats:
        """Under SAMME these are scaled by the sum of the weights, as scikit-learn's are."""
        return self._as_decisions(self._scores(X), len(self.estimator_weights_))

    def predict_proba(self, X: Any) -> Floats:
        """Return probabilities that rank well but are not calibrated. `train` calibrates them."""
        return self._as_probabilities(self.decision_function(X))

    def predict_log_proba(self, X: Any) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def staged_decision_function(self, X: Any) -> Iterator[Floats]:
        """Yield the decisions after each round."""
        matrix = validation.check_predict_input(self, X)
        for count, scores in enumerate(accumulate(self._ensemble.contributions(matrix)), 1):
            yield self._as_decisions(self.model_.spread(scores), count)

    def staged_predict(self, X: Any) -> Iterator[NDArray[Any]]:
        for decisions in self.staged_decision_function(X):
            yield self.classes_[decide(decisions.reshape(len(decisions), -1))]

    def staged_predict_proba(self, X: Any) -> Iterator[Floats]:
        return map(self._as_probabilities, self.staged_decision_function(X))

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        for labels in self.staged_predict(X):
            yield accuracy_score(y, labels, sample_weight=sample_weight)

    def scorecard(self, feature_names: Sequence[str] | None = None) -> pl.DataFrame:
        """Return stumps as points. A row's add up, with the base, to ``model_.scores``."""
        card = self._ensemble.scorecard if isinstance(self._ensemble, TreeEnsemble) else None
        if card is None:
            raise InputError("Only a model of stumps, with max_depth=1, is a scorecard.")
        names = validation.feature_names(self, feature_names)
        lines = [
            ("base", "", card.base),
            *((names[j], span, points) for j, span, points in card.lines()),
        ]
        features, intervals, points = zip(*lines, strict=True)
        headings = [
            f"points for {label}"
            for label in self.classes_[self.model_.present_classes][-len(card.base) :]
        ]
        table = pl.DataFrame({"feature": features, "value": intervals})
        return table.hstack(pl.DataFrame(np.array(points), headings, orient="row"))

    @property
    def _ensemble(self) -> Any:
        return self.model_.ensemble

    def _booster(self, X: Any, classes: Classes, weights: Floats) -> boosting.Booster:
        held_out = None
        if self.early_stopping:
            seed = parameters.seed(self.random_state)
            weights, others = validation_split(
                weights, classes.codes, self.validation_fraction, seed
            )
            held_out = boosting.Sample.of(X, classes, others)
        sample, is_real = boosting.Sample.of(X, classes, weights), self.algorithm == "MH"
        return boosting.Booster(
            sample, float(self.learning_rate), is_real, held_out, self.n_iter_no_change
        )

    def _warm_model(self, blank: boosting.Ensemble, has_same_classes: bool) -> Any:
        old = self._ensemble
        is_alike = (type(old), old.n_features, self.model_.is_real) == (
            type(blank),
            blank.n_features,
            self.algorithm == "MH",
        )
        if not (has_same_classes and is_alike and len(old) <= self.n_estimators):
            raise InputError(
                "warm_start needs the same columns, classes, algorithm and kind of weak learner, "
                f"and n_estimators of at least the {len(old)} so far."
            )
        return old

    def _weak_learner(self, booster: boosting.Booster, pool: ThreadPool) -> WeakLearner:
        sample, random = booster.sample, np.random.default_rng(parameters.seed(self.random_state))
        if self.estimator is None:
            return boosting.trees(sample, self.max_depth, booster.is_real, pool)

        def fit_member(weights: Floats) -> Model:
            member = clone(self.estimator)
            seeds = [name for name in member.get_params() if name.endswith("random_state")]
            member.set_params(**{name: int(random.integers(2**31)) for name in seeds})
            member.fit(sample.X, sample.classes.codes, sample_weight=weights)
            return (
                member.model_
                if isinstance(member, Classifier)
                else ExternalClassifier(member, sample.X.shape[1], sample.classes.count)
            )

        return boosting.members(sample, fit_member)

    def _as_decisions(self, scores: Floats, rounds: int) -> Floats:
        if not self.model_.is_real and rounds:
            scale = (4 if scores.shape[1] == 1 else 1) / self.estimator_weights_[:rounds].sum()
            scores = np.where(scores == ABSENT_CLASS_SCORE, ABSENT_CLASS_SCORE, scores * scale)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def _as_probabilities(self, decisions: Floats) -> Floats:
        both = np.column_stack([-decisions, decisions]) if decisions.ndim == 1 else decisions
        logits = log_expit(2 * both) if self.model_.is_real else both / max(self.n_classes_ - 1, 2)
        return np.exp(log_softmax(logits, axis=1))

    def check_params(self) -> None:
        parameters.whole("n_estimators", self.n_estimators), parameters.limits(self)
        parameters.whole("n_iter_no_change", self.n_iter_no_change)
        (
            parameters.flag("early_stopping", self.early_stopping),
            parameters.flag("warm_start", self.warm_start),
        )
        parameters.fraction("validation_fraction", self.validation_fraction)
        parameters.one_of("algorithm", self.algorithm, ["SAMME", "MH"])
        if parameters.positive("learning_rate", self.learning_rate) > 1000:
            raise InputError(f"learning_rate={self.learning_rate} is past the limit of 1000.")
        if parameters.whole("max_depth", self.max_depth) > MAX_DEPTH:
            raise InputError(f"max_depth={self.max_depth} is past the limit of {MAX_DEPTH}.")
        if self.estimator is not None:
            reason = "That is for the built-in tree, and estimator is given."
            parameters.one_of("max_depth", self.max_depth, [1], reason)
            parameters.one_of("algorithm", self.algorithm, ["SAMME"], reason)
            if not has_fit_parameter(self.estimator, "sample_weight"):
                raise InputError(
                    f"estimator={self.estimator!r} must be a classifier that takes sample_weight."
                )

    def check_state(self) -> None:
        super().check_state()
        if not isinstance(self.estimator, Classifier | None):
            raise ValueError("the weak learner is not a classifier")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = (
            self.estimator is None or get_tags(self.estimator).input_tags.allow_nan
        )
        return tags


def _margins(scores: Floats, codes: Integers) -> Floats:
    both = np.hstack([0 * scores, scores]) if scores.shape[1] == 1 else scores.copy()
    own = both[np.arange(len(codes)), codes]
    both[np.arange(len(codes)), codes] = -np.inf
    return np.asarray(own - both.max(axis=1))

"""What the estimators with ``partial_fit`` share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier

from widemargin.core.certificates import StreamCertificate
from widemargin.core.labels import ABSENT_CLASS_SCORE, Classes
from widemargin.core.types import Floats, Integers, Matrix
from widemargin.estimators import parameters, validation
from widemargin.estimators.base import CertifiedEstimator, warn_unless_converged
from widemargin.estimators.classifier import Classifier
from widemargin.linear.model import LinearModel
from widemargin.model_selection.splits import validation_split
from widemargin.numerics.rows import Rows
from widemargin.numerics.shuffle import shuffle
from widemargin.numerics.threads import ThreadPool, thread_pool
from widemargin.numerics.validation import as_rows
from widemargin.online.epochs import Schedule
from widemargin.online.model import OnlineModel
from widemargin.online.weights import STEPS, Targets, UpdateRule

TargetSource: TypeAlias = Callable[[int], Floats]
"""Gives a plane's target for each row."""


class OnlineEstimator(CertifiedEstimator, ABC):
    """An estimator that can go on learning, also after it has been saved and loaded."""

    online_model_: OnlineModel
    linear_model_: LinearModel | None
    """The planes that `fit` chose. None after `partial_fit`, when they are read from the state."""
    n_iter_: int

    @property
    def coef_(self) -> Floats:
        return self._planes.coef

    @property
    def intercept_(self) -> Floats:
        return self._planes.intercept

    @property
    def n_updates_(self) -> int:
        return self.online_model_.updates

    @property
    def t_(self) -> float:
        return 1 + max(float(plane.scalars[STEPS]) for plane in self.online_model_.weight_vectors)

    @abstractmethod
    def _make_rule(self, rows: Rows, lesson: Targets, height: float | None) -> UpdateRule:
        """Return the rule for these rows. ``height`` is None if more may come."""

    @abstractmethod
    def _run(
        self, rows: Rows, lesson: Callable[[int], Targets], schedule: Schedule, pool: ThreadPool
    ) -> None:
        """Train the planes of ``online_model_``, and set the other fitted attributes."""

    @abstractmethod
    def check_params(self) -> None: ...

    @property
    def _planes(self) -> LinearModel:
        # Read only when asked for, or a step on one row would cost as much as all the columns.
        self.linear_model_ = self.linear_model_ or self.online_model_.model()
        return self.linear_model_

    def _fit(
        self,
        X: Matrix,
        targets: TargetSource,
        count: int,
        weights: Floats,
        strata: Integers,
        start: tuple[Any, Any],
    ) -> None:
        """Fit ``count`` planes, from given weights and intercepts if there are any."""
        held_out = None
        if parameters.flag("early_stopping", self.early_stopping):
            share = parameters.fraction("validation_fraction", self.validation_fraction)
            weights, held_out = validation_split(
                weights, strata, share, parameters.seed(self.random_state)
            )
        height = int(np.count_nonzero(weights))
        weights = weights * (height / weights.sum())
        with thread_pool(parameters.jobs(self.n_jobs)) as pool:
            rows = as_rows(X, pool)

            def lesson(k: int) -> Targets:
                return Targets(targets(k), weights)

            rule = self._make_rule(rows, lesson(0), height)
            leanings = np.array([self._leaning(rule, lesson(k)) for k in range(count)])
            self.online_model_ = self._begin(rule, rows.n_features, leanings, *start)
            self._run(rows, lesson, self._schedule(height, held_out), pool)

    def _begin(
        self, rule: UpdateRule, width: int, leanings: Floats, coef: Any, intercept: Any
    ) -> OnlineModel:
        shape = len(leanings), width
        is_warm = parameters.flag("warm_start", self.warm_start) and hasattr(self, "online_model_")
        if coef is None and is_warm and self._planes.coef.shape == shape:
            coef, intercept = (
                self._planes.coef,
                self.intercept_ if intercept is None else intercept,
            )
        fresh = OnlineModel.start(rule, *shape)
        if coef is None and intercept is None and not leanings.any():
            return fresh
        model = fresh.model()
        weights, intercepts = model.coef, model.intercept + leanings * (coef is None)
        if coef is not None:
            weights = validation.shaped("coef_init", coef, shape)
        if intercept is not None:
            intercepts = validation.shaped("intercept_init", intercept, shape[:1])
        return OnlineModel.adopt(rule, LinearModel(weights, intercepts))

    def _leaning(self, rule: Any, lesson: Targets) -> float:
        """Return a head start for the intercept: a step towards the side that the weights favour.

        A row of little weight takes little steps, and would need many passes to give way.
        """
        weights, targets = lesson.weights, lesson.targets
        counted = weights[weights > 0]
        if not rule.fit_intercept or counted.min() == counted.max() or not is_classifier(self):
            return 0.0
        return float(np.average(targets, weights=weights) * (1 - counted.min() / counted.max()))

    def _schedule(self, height: int, held_out: Floats | None) -> Schedule:
        patience, far_patience = int(np.clip(100_000 // height, 5, 200)), 5  # few rows say little
        if self.n_iter_no_change != "auto":
            patience = far_patience = parameters.whole("n_iter_no_change", self.n_iter_no_change)
        return Schedule(
            shuffle=self.shuffle,
            seed=parameters.seed(self.random_state),
            tol=None if self.tol is None else parameters.non_negative("tol", self.tol),
            patience=patience,
            far_patience=far_patience,
            max_passes=parameters.limits(self).max_iter,
            held_out=held_out,
        )

    def _learn(self, X: Matrix, targets: TargetSource, count: int, weights: Floats) -> None:
        """Make one pass over a batch."""
        order = np.flatnonzero(weights > 0)
        with thread_pool(parameters.jobs(self.n_jobs) if count > 1 else 1) as pool:
            rows = as_rows(X, pool)
            if not hasattr(self, "online_model_"):
                rule = self._make_rule(rows, Targets(targets(0), weights), None)
                self.online_model_, self.history_ = (
                    OnlineModel.start(rule, count, rows.n_features),
                    [],
                )
            if self.shuffle:
                shuffle(order, (parameters.seed(self.random_state) + int(self.t_)) % 2**63)
            self.online_model_.learn(rows, targets, weights, order, pool)
        self.linear_model_, self.n_iter_ = None, 1
        self.certificate_ = StreamCertificate(int(self.t_) - 1, self.n_updates_)


class OnlineClassifier(OnlineEstimator, Classifier):
    """A class that has had no weight keeps its column of scores, and is never predicted."""

    class_weight_sums_: Floats

    @property
    def model_(self) -> LinearModel:  # type: ignore[override]
        planes, absent = self._class_planes(), self.class_weight_sums_ == 0
        if len(absent) > 2 and absent.any():
            return LinearModel(planes.coef, np.where(absent, ABSENT_CLASS_SCORE, planes.intercept))
        return planes

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        coef_init: Any = None,
        intercept_init: Any = None,
    ) -> Self:
        """Make passes over the rows until a stopping rule holds. Weights scale the steps."""
        self.check_params()
        X, labels, classes = validation.check_classification(self, X, y)
        weights = validation.combined_weights(self, sample_weight, labels, classes)
        self._fit(X, *self._targets(classes), weights, classes.codes, (coef_init, intercept_init))
        self.classes_, self.class_weight_sums_ = labels, classes.total_weights(weights)
        warn_unless_converged(self)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Make one pass over a batch. A class that is new, in ``y`` or ``classes``, is added."""
        self.check_params()
        parameters.one_of("early_stopping", self.early_stopping, [False], "A stream has no end.")
        is_first = not hasattr(self, "online_model_")
        X, y = validation.check_labelled(self, X, y, reset=is_first)
        weights = validation.check_sample_weight(sample_weight, len(y)) * validation.label_weights(
            self.class_weight, y
        )
        if not weights.any():
            return self
        known = [] if is_first else [self.classes_]
        labels = validation.all_labels(
            *known, y[weights > 0], *([] if classes is None else [classes])
        )
        if is_first:
            self.class_weight_sums_ = np.zeros(len(labels))
        elif len(labels) > len(self.classes_):
            self._add_classes(labels)
        self.classes_ = labels
        batch = Classes(np.searchsorted(labels, y).clip(max=len(labels) - 1), len(labels))
        self._learn(X, *self._targets(batch), weights)
        self.class_weight_sums_ = self.class_weight_sums_ + batch.total_weights(weights)
        return self

    def _targets(self, classes: Classes) -> tuple[TargetSource, int]:
        """Return the planes' targets, and how many planes there are."""
        return classes.signs_for_score, classes.n_scores

    def _class_planes(self) -> LinearModel:
        return self._planes

    def _add_classes(self, labels: NDArray[Any]) -> None:
        places = np.searchsorted(labels, self.classes_)
        self.online_model_ = self.online_model_.with_classes(places, len(labels))
        self.class_weight_sums_ = np.bincount(places, self.class_weight_sums_, len(labels)).astype(
            float
        )

    def check_state(self) -> None:
        count = self._targets(Classes(np.arange(0), len(self.classes_)))[1]
        shapes = {
            (len(self.online_model_.weight_vectors), self.online_model_.n_features),
            self._planes.coef.shape,
        }
        if (
            shapes != {(count, self.n_features_in_)}
            or self.class_weight_sums_.shape != self.classes_.shape
        ):
            raise ValueError("the planes do not match the classes or the features")
        super().check_state()

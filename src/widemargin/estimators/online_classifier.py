"""The base class of the classifiers that have ``partial_fit``."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from widemargin.core.labels import ABSENT_CLASS_SCORE, Classes, count_scores
from widemargin.core.types import Floats
from widemargin.estimators import validation
from widemargin.estimators.base import warn_unless_converged
from widemargin.estimators.classifier import Classifier
from widemargin.estimators.online import OnlineEstimator
from widemargin.estimators.validation import MatrixLike
from widemargin.linear.model import LinearModel
from widemargin.online.training_set import TrainingSet
from widemargin.online.weights import UpdateRule


class OnlineClassifier(OnlineEstimator, Classifier):
    """An online classifier, to which `partial_fit` may add classes.

    A class that has had no sample weight keeps its column of scores, but is never predicted.
    """

    class_weight: dict[Any, float] | str | None

    class_weight_sums_: Floats
    """The total sample weight that each class has had."""

    @property
    def model_(self) -> LinearModel:  # type: ignore[override]
        model = self._class_scorer()
        is_absent = self.class_weight_sums_ == 0
        if len(is_absent) > 2 and is_absent.any():
            return LinearModel(model.coef, np.where(is_absent, ABSENT_CLASS_SCORE, model.intercept))
        return model

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        coef_init: ArrayLike | None = None,
        intercept_init: ArrayLike | None = None,
    ) -> Self:
        """Train for as many epochs as the stopping rules allow.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), optional
            Scales the step on each row. The weights are normalised to a mean of 1.
        coef_init : array-like of shape (n_outputs, n_features), optional
            The initial weights.
        intercept_init : array-like of shape (n_outputs,), optional
            The initial intercepts.

        Returns
        -------
        self
        """
        self.check_params()
        X, labels, classes = validation.check_classification(self, X, y)
        margin = self._one_class_margin()
        weights = validation.effective_sample_weight(
            self, sample_weight, labels, classes, allow_one=margin is not None
        )
        n_outputs = self._count_outputs(classes.count)
        only_class = classes.only_present(weights)
        if margin is not None and only_class is not None:  # start where no row needs a step
            targets = self._encode_targets(Classes(np.array([only_class]), classes.count))
            coef_init = np.zeros((n_outputs, X.shape[1]))
            intercept_init = margin * np.concatenate([targets(k) for k in range(n_outputs)])
        self._fit(
            X,
            self._encode_targets(classes),
            n_outputs,
            weights,
            strata=classes.codes,
            coef_init=coef_init,
            intercept_init=intercept_init,
        )
        self.classes_ = labels
        self.class_weight_sums_ = classes.total_weights(weights)
        warn_unless_converged(self)
        return self

    def partial_fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Train for one epoch on a batch, continuing from the current weights.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows of the batch.
        y : array-like of shape (n_samples,)
            Their labels. A label that is new, in any batch, adds a class.
        classes : array-like, optional
            Labels to add as classes even if they are not in ``y``.
        sample_weight : array-like of shape (n_samples,), optional
            Scales the step on each row. Rows of weight zero change nothing.

        Returns
        -------
        self
        """
        self._check_partial_fit_params()
        is_first_batch = not self._has_started
        X, y = validation.check_labelled(self, X, y, reset=is_first_batch)
        weights = validation.check_sample_weight(sample_weight, len(y))
        weights = weights * validation.batch_class_weights(self.class_weight, y)
        if not weights.any():
            return self

        label_groups: list[ArrayLike] = [self.classes_] if hasattr(self, "classes_") else []
        label_groups.append(y[weights > 0])
        if classes is not None:
            label_groups.append(classes)
        labels = validation.unique_labels(*label_groups)
        if is_first_batch:  # assigned weights already score every class
            self.class_weight_sums_ = np.full(len(labels), float(self._has_weights))
        elif len(labels) > len(self.classes_):
            self._add_classes(labels)
        self.classes_ = labels

        # A row of weight zero may have a label that is not a class. Any valid code will do for it.
        batch = Classes(np.searchsorted(labels, y).clip(max=len(labels) - 1), len(labels))
        self._partial_fit(X, self._encode_targets(batch), self._count_outputs(batch.count), weights)
        self.class_weight_sums_ = self.class_weight_sums_ + batch.total_weights(weights)
        return self

    def check_state(self) -> None:
        """Raise ValueError if the attributes that were loaded from a file disagree."""
        self._check_weights_shape(self._count_outputs(len(self.classes_)))
        if self.class_weight_sums_.shape != self.classes_.shape:
            raise ValueError("the class weights do not match the classes")
        super().check_state()

    def _adopt(self, model: LinearModel) -> None:
        super()._adopt(model)
        if not self._has_started:
            self.class_weight_sums_ = np.ones(max(model.n_scores, 2))

    @property
    def _can_warm_start(self) -> bool:
        """A model of one class is only an intercept, which a fit may be slow or unable to move."""
        is_one_class = self._has_started and np.count_nonzero(self.class_weight_sums_) == 1
        return super()._can_warm_start and not is_one_class

    def _one_class_margin(self) -> float | None:
        """Return the score of a class that has all the weight, or None to refuse such a fit."""
        return None

    def _count_outputs(self, n_classes: int) -> int:
        """Return the number of weight vectors to train."""
        return count_scores(n_classes)

    def _encode_targets(self, classes: Classes) -> Callable[[int], Floats]:
        """Return a function from an output to its target, ±1, for each row."""
        return classes.signs_for_score

    def _class_scorer(self) -> LinearModel:
        """Return the model that scores the classes. Under one-vs-rest, the outputs do."""
        return self._linear_model

    def _add_classes(self, labels: NDArray[Any]) -> None:
        """Extend the state from ``classes_`` to ``labels``, a sorted superset."""
        new_codes = np.searchsorted(labels, self.classes_)
        # A copy, since the old weight vectors must outlive a batch that fails.
        self.online_model_ = deepcopy(self.online_model_).with_classes(new_codes, len(labels))
        weight_sums = np.zeros(len(labels))
        weight_sums[new_codes] = self.class_weight_sums_
        self.class_weight_sums_ = weight_sums

    def _intercept_shifts(self, rule: UpdateRule, data: TrainingSet) -> Floats:
        """Under unequal weights, shift each intercept by up to 1 towards the heavier side.

        Rows of low weight take small steps, so they would need many epochs to move it there.
        """
        weights = data.sample_weight[data.sample_weight > 0]
        inequality = 1 - weights.min() / weights.max()
        if not (rule.fit_intercept and inequality):
            return np.zeros(data.n_outputs)
        return np.array([data.targets(k).mean() * inequality for k in range(data.n_outputs)])

"""The targets of each output: a class against the rest, a label, or a regression target."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from widemargin.core.labels import ABSENT_CLASS_SCORE, Classes
from widemargin.core.types import Floats, Integers
from widemargin.linear.model import LinearModel
from widemargin.numerics import losses

_CERTAIN_LOG_ODDS = 40.0  # of a probability that rounds to 1 in float64


@dataclass(frozen=True)
class OutputTargets:
    """What each output of a model is fitted to. Targets are made on demand, to save memory."""

    n_outputs: int
    targets_and_weights: Callable[[int], tuple[Floats, Floats]]
    """Returns an output's targets and sample weights."""
    constants: dict[int, float] = field(default_factory=dict)
    """The intercepts of the outputs that need no fit, since all their rows have one target."""

    @property
    def to_fit(self) -> list[int]:
        """The outputs that are not constant."""
        return [k for k in range(self.n_outputs) if k not in self.constants]


def for_classes(classes: Classes, sample_weight: Floats) -> OutputTargets:
    """Return one-vs-rest targets, or a single output for two classes."""
    absent = np.flatnonzero(classes.total_weights(sample_weight) == 0).tolist()
    return OutputTargets(
        classes.n_scores,
        lambda k: (classes.signs_for_score(k), sample_weight),
        dict.fromkeys(absent, ABSENT_CLASS_SCORE),
    )


def for_multilabel(
    indicator: NDArray[np.bool_], sample_weight: Floats, *, balanced: bool
) -> OutputTargets:
    """Return a binary problem for each column of a label indicator matrix."""

    def targets_and_weights(k: int) -> tuple[Floats, Floats]:
        classes = Classes(indicator[:, k].astype(np.int64), 2)
        weights = sample_weight
        if balanced:
            weights = sample_weight * classes.balanced_weights(sample_weight)[classes.codes]
        return classes.signs(1), weights

    n_weighted = np.count_nonzero(sample_weight)
    constants = {}
    for k, n_positive in enumerate(indicator[sample_weight > 0].sum(axis=0).tolist()):
        if n_positive == 0:
            constants[k] = ABSENT_CLASS_SCORE
        elif n_positive == n_weighted:
            constants[k] = -ABSENT_CLASS_SCORE
    return OutputTargets(indicator.shape[1], targets_and_weights, constants)


def for_regression(targets: Floats, sample_weight: Floats) -> OutputTargets:
    """Return a single output, or one for each column of the targets."""
    columns = targets.reshape(len(targets), -1).T
    return OutputTargets(len(columns), lambda k: (np.ascontiguousarray(columns[k]), sample_weight))


def lossless_margin(loss: int) -> float:
    """Return a margin at which a classification loss is zero, to rounding.

    A model of one class scores by this, and no more, since an ensemble may average the scores.
    """
    return _CERTAIN_LOG_ODDS if loss == losses.LOG_LOSS else 1.0


def one_class_model(code: int, n_classes: int, n_features: int, loss: int) -> LinearModel:
    """Return the model that gives every row one class, with no loss on the rows of that class."""
    row = Classes(np.array([code]), n_classes)
    signs = np.concatenate([row.signs_for_score(k) for k in range(row.n_scores)])
    return LinearModel(np.zeros((row.n_scores, n_features)), lossless_margin(loss) * signs)


def with_absent_classes(model: LinearModel, present: Integers, n_classes: int) -> LinearModel:
    """Return the model with an output for every class. One with no weight is never predicted."""
    coef = np.zeros((n_classes, model.n_features))
    intercept = np.full(n_classes, ABSENT_CLASS_SCORE)
    coef[present] = model.coef
    intercept[present] = model.intercept
    return LinearModel(coef, intercept)

"""The weak learners that AdaBoost can call: the built-in tree, and any weighted classifier."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from widemargin.boosting.sorted_columns import sort_columns
from widemargin.boosting.trees import Node, TreeGrower
from widemargin.boosting.weights import Distribution
from widemargin.core.labels import Classes, decide
from widemargin.core.model import Model
from widemargin.core.types import Floats, Integers, Matrix
from widemargin.numerics.threads import ThreadPool


@dataclass(frozen=True)
class WeightedSamples:
    """Labelled rows, each with a positive weight."""

    X: Matrix
    classes: Classes
    sample_weight: Floats

    @classmethod
    def without_zero_weights(cls, X: Matrix, classes: Classes, sample_weight: Floats) -> Self:
        """Return the rows whose weight is not zero. X is copied only if some are dropped."""
        if sample_weight.all():
            return cls(X, classes, sample_weight)
        kept = np.flatnonzero(sample_weight)
        return cls(X[kept], Classes(classes.codes[kept], classes.count), sample_weight[kept])

    def error(self, scores: Floats) -> float:
        """Return the weighted error rate of the classes that the scores predict."""
        return float(np.average(decide(scores) != self.classes.codes, weights=self.sample_weight))


class WeakHypothesis(NamedTuple):
    """What a weak learner returns: a model that partitions the training rows into leaves."""

    model: list[Node] | Model
    """The nodes of a built-in tree, or a fitted classifier."""
    leaf_sums: Floats
    """The class sums of each leaf."""
    leaves: NDArray[np.int32]
    """The leaf of each training row."""
    leaf_classes: Integers | None = None
    """The class that each leaf predicts, or None if that is left to the booster."""


class WeakLearner(Protocol):
    """Fits a weak hypothesis to the same rows in each round."""

    def fit(self, weights: Distribution, class_sums: Floats, max_growth: float) -> WeakHypothesis:
        """Fit to the weights, none of which grew by more than ``max_growth`` in the last round."""


class TreeLearner:
    """The built-in stump or shallow tree. The columns are sorted once for all rounds."""

    def __init__(self, X: Matrix, max_depth: int, is_real: bool, pool: ThreadPool) -> None:
        self._grower = TreeGrower(sort_columns(X, pool), max_depth, is_real, pool)

    def fit(self, weights: Distribution, class_sums: Floats, max_growth: float) -> WeakHypothesis:
        nodes, leaves = self._grower.grow(weights, class_sums, max_growth)
        zeros = np.zeros_like(class_sums)  # so that leaves can be indexed as nodes are
        leaf_sums = np.array([node.class_sums if node.is_leaf else zeros for node in nodes])
        return WeakHypothesis(nodes, leaf_sums, leaves)


@dataclass(frozen=True)
class ClassifierLearner:
    """Any classifier that takes sample weights. Each class that it predicts counts as a leaf."""

    samples: WeightedSamples
    fit_classifier: Callable[[Floats], Model]
    """Fits a new classifier to the samples, under weights that sum to the samples' own."""

    def fit(self, weights: Distribution, class_sums: Floats, max_growth: float) -> WeakHypothesis:
        samples = self.samples
        n_classes = samples.classes.count
        model = self.fit_classifier(weights.true_class * samples.sample_weight.sum())
        predicted = decide(model.scores(samples.X))
        cells = predicted * n_classes + samples.classes.codes
        confusion = np.bincount(cells, weights.true_class, n_classes**2).reshape(n_classes, -1)
        return WeakHypothesis(
            model,
            np.asarray(confusion, np.float64),
            predicted.astype(np.int32),
            np.arange(n_classes),
        )

"""A linear model that can continue training: an update rule, and a weight vector per output."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from widemargin.core.exceptions import InputError
from widemargin.core.labels import ABSENT_CLASS_SCORE
from widemargin.core.types import Floats, Integers
from widemargin.linear.model import LinearModel
from widemargin.numerics.matvec import pass_cost
from widemargin.numerics.memory import require
from widemargin.numerics.rows import Rows
from widemargin.numerics.threads import WORK_PER_CALL, ThreadPool
from widemargin.online.training_set import TrainingSet
from widemargin.online.weights import Hyperplane, UpdateRule, WeightVector

OVERFLOW_ADVICE = "Scale the columns, or lower eta0."

_BYTES_PER_WEIGHT = 32  # three arrays of state and the copy that predicts, in float64


@dataclass(frozen=True, eq=False)
class OnlineModel:
    """The whole training state of an online learner.

    Two classes share one output, which scores the second. More are one-vs-rest.
    """

    rule: UpdateRule
    weight_vectors: tuple[WeightVector, ...]

    def __post_init__(self) -> None:
        template = self.rule.initial_weights(1)
        layouts = {_layout(weights) for weights in self.weight_vectors}
        if len(layouts) != 1 or layouts != {_layout(template, repeats=self.n_features)}:
            raise ValueError("the weight vectors do not match the update rule")

    @classmethod
    def start(cls, rule: UpdateRule, n_outputs: int, n_features: int) -> "OnlineModel":
        """Return an untrained model."""
        _check_memory(n_outputs, n_features)
        return cls(rule, tuple(rule.initial_weights(n_features) for _ in range(n_outputs)))

    @classmethod
    def warm_start(
        cls, rule: UpdateRule, model: LinearModel, prior_steps: int = 0
    ) -> "OnlineModel":
        """Start from a fitted model, whose weights count as ``prior_steps`` steps of training."""
        weight_vectors = []
        for coef, intercept in zip(model.coef, model.intercept, strict=True):
            if intercept == ABSENT_CLASS_SCORE:
                weights = rule.initial_weights(model.n_features)
            else:
                weights = rule.warm_start(Hyperplane(coef, intercept))
            weights.set_prior_steps(prior_steps)
            weight_vectors.append(weights)
        return cls(rule, tuple(weight_vectors))

    @property
    def n_outputs(self) -> int:
        return len(self.weight_vectors)

    @property
    def n_features(self) -> int:
        return self.weight_vectors[0].n_features

    @property
    def n_steps(self) -> int:
        """The steps taken by the output that has trained longest."""
        return max(weights.n_steps for weights in self.weight_vectors)

    @property
    def n_updates(self) -> int:
        """The updates of all outputs together."""
        return sum(weights.n_updates for weights in self.weight_vectors)

    def to_linear_model(self) -> LinearModel:
        """Return a snapshot of the weights with which to predict."""
        return to_linear_model([self.rule.hyperplane(weights) for weights in self.weight_vectors])

    def with_classes(self, new_codes: Integers, n_classes: int) -> "OnlineModel":
        """Return the model with classes added. ``new_codes`` has the new code of each old class."""
        _check_memory(n_classes, self.n_features)
        codes = new_codes.tolist()
        first = self.weight_vectors[0]
        if len(codes) == 1:
            first.reset_average()  # the steps so far had no classes to tell apart
            by_class = {codes[0]: first}
            if n_classes == 2:
                by_class[1 - codes[0]] = self.rule.for_opposite_class(first)
        elif len(codes) == 2:
            by_class = {codes[0]: self.rule.for_opposite_class(first), codes[1]: first}
        else:
            by_class = dict(zip(codes, self.weight_vectors, strict=True))
        scored_classes = [1] if n_classes == 2 else range(n_classes)
        weight_vectors = (
            by_class.get(code) or self.rule.initial_weights(self.n_features)
            for code in scored_classes
        )
        return OnlineModel(self.rule, tuple(weight_vectors))

    def with_features(self, n_features: int, positions: Integers | slice) -> "OnlineModel":
        """Return the model with ``n_features``: its own at ``positions``, and untrained ones."""
        wider = OnlineModel.start(self.rule, self.n_outputs, n_features)
        for new, old in zip(wider.weight_vectors, self.weight_vectors, strict=True):
            new.put(positions, old)
        return wider

    def take_features(self, features: Integers) -> "OnlineModel":
        """Return the model of only some features."""
        return OnlineModel(self.rule, tuple(old.take(features) for old in self.weight_vectors))

    def trained_features(self) -> Integers:
        """Return the features whose state, in any output, is no longer the initial one."""
        initial = self.rule.initial_weights(1)
        is_trained = np.zeros(self.n_features, bool)
        for weights in self.weight_vectors:
            for array, value in zip(weights.arrays[:3], initial.arrays[:3], strict=True):
                if len(array):
                    is_trained |= array != value
        return np.flatnonzero(is_trained)

    def learn(self, data: TrainingSet, order: Integers, pool: ThreadPool) -> Floats:
        """Take a step on each row in ``order``, with the outputs in parallel.

        Return each row's scores from just before its step, in shape (len(order), n_outputs).
        """
        rows = data.rows
        assert rows.n_features == self.n_features
        scores = np.empty((self.n_outputs, len(order)))

        def train_outputs(outputs: slice) -> None:
            for output in range(outputs.start, outputs.stop):
                weights = self.weight_vectors[output]
                targets = data.targets(output)
                for chunk in interruptible_chunks(rows, len(order), pool):
                    self.rule.train(weights, rows, targets, order[chunk], scores[output, chunk])

        pool.run(train_outputs, self.n_outputs, self.n_outputs * pass_cost(rows))
        return scores.T


def interruptible_chunks(rows: Rows, n_steps: int, pool: ThreadPool) -> Iterator[slice]:
    """Split ``n_steps`` steps into slices short enough for Ctrl-C to be noticed between them."""
    chunk_size = 1 + WORK_PER_CALL * rows.n_samples // pass_cost(rows)
    for start in range(0, n_steps, chunk_size):
        pool.raise_if_cancelled()
        yield slice(start, start + chunk_size)


def to_linear_model(hyperplanes: Sequence[Hyperplane]) -> LinearModel:
    """Stack the hyperplanes of all outputs. Raise InputError if a weight is not finite."""
    coefs, intercepts = zip(*hyperplanes, strict=True)
    coef = coefs[0][None] if len(coefs) == 1 else np.stack(coefs)  # one output needs no copy
    try:
        return LinearModel(coef, np.array(intercepts))
    except ValueError:
        raise overflow_error() from None


def overflow_error() -> InputError:
    return InputError(f"The weights overflowed. {OVERFLOW_ADVICE}")


def _layout(weights: WeightVector, repeats: int = 1) -> tuple[int, ...]:
    """Return the lengths of the per-feature arrays, times ``repeats``."""
    arrays = (weights.unscaled_coef, weights.average_offset, weights.auxiliary)
    return tuple(repeats * len(array) for array in arrays)


def _check_memory(n_outputs: int, n_features: int) -> None:
    job = f"Learning {n_outputs:,} weight vectors of {n_features:,} features"
    require(n_outputs * n_features * _BYTES_PER_WEIGHT, job, "Use fewer columns or classes.")

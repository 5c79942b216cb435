"""The update rule of stochastic gradient descent (Bottou, 2012).

It minimises mean loss + l1·‖w‖₁ + ½·l2·‖w‖². Step t, on one row x, has the learning rate
η = rate/(1 + t/t0)^power_t and three parts, none of which costs more than the row's non-zeros.

    L2      w ← max(0, 1 − η·l2)·w, which changes only the scale of the weight vector.
    loss    w ← w − η·g·x, where g is the derivative of the loss with respect to the score.
    L1      The cumulative penalty (Tsuruoka, Tsujii and Ananiadou, 2009) grows by η·l1. When a row
            next has a feature, its weight moves towards zero, but not past it, by the part of that
            penalty that it has not yet received.

The cumulative penalty is the AUXILIARY scalar of the `WeightVector`, and the signed penalty that
each weight has received is its ``auxiliary`` array. Both are in the units of ``unscaled_coef``.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from widemargin.core.types import Floats, Integers
from widemargin.numerics import losses
from widemargin.numerics.jit import inline, jit
from widemargin.numerics.prefetch import prefetch
from widemargin.numerics.rows import Rows, add_scaled, dot, entry, span
from widemargin.online.training_set import Targets
from widemargin.online.weights import (
    AUXILIARY,
    INTERCEPT,
    N_AVERAGED,
    N_STEPS,
    N_UPDATES,
    NO_SCORES,
    SCALE,
    SCALE_SUM,
    Hyperplane,
    WeightVector,
    finish_step,
    prediction_score,
    prefetch_upcoming,
)

_MIN_SCALE = 1e-5  # below this, the average would lose too many digits to cancellation


class _CompiledSgdRule(NamedTuple):
    """An `SgdRule` in a form that Numba accepts."""

    loss: int
    l1: float
    l2: float
    rate: float
    t0: float
    power_t: float
    clip_steps: bool
    average_from: int
    loss_factor: float
    intercept_rate_ratio: float


@dataclass(frozen=True)
class SgdRule:
    """The `UpdateRule` of stochastic gradient descent."""

    loss: int
    """A code from `widemargin.numerics.losses`."""
    l1: float
    l2: float
    rate: float
    """The initial learning rate, eta0."""
    t0: float
    power_t: float = 1.0
    clip_steps: bool = True
    """Limit each step size to Polyak's: twice the row's loss over its squared gradient norm.

    A rate that was tuned on a sample may be far too high for a rare row of large norm. Under the
    squared error, the limit is the step that fits the row exactly. It applies less and less often
    as the rate decays.
    """
    average_from: int = 0
    """The step, counting from 1, at which averaging begins. 0 means never."""
    initial_intercept: float = 0.0
    intercept_rate_ratio: float = 1.0
    """The learning rate of the intercept over that of the weights. Zero keeps it fixed."""

    @property
    def fit_intercept(self) -> bool:
        return self.intercept_rate_ratio > 0

    @property
    def loss_factor(self) -> float:
        """The multiplier of the loss: the squared error is halved, as in scikit-learn's SGD."""
        return 0.5 if self.loss == losses.SQUARED_ERROR else 1.0

    def initial_weights(self, n_features: int) -> WeightVector:
        return self._create_weights(np.zeros(n_features), self.initial_intercept)

    def warm_start(self, hyperplane: Hyperplane) -> WeightVector:
        return self._create_weights(hyperplane.coef.copy(), hyperplane.intercept)

    def for_opposite_class(self, weights: WeightVector) -> WeightVector:
        return weights.negated()

    def train(
        self, weights: WeightVector, rows: Rows, targets: Targets, order: Integers, scores: Floats
    ) -> float:
        return _train(rows, targets, order, self._compiled(self.rate), *weights.arrays, scores)

    def bind(
        self, weights: WeightVector, rows: Rows, targets: Targets
    ) -> Callable[[Integers], float]:
        """Return `train` as a function of the order alone, which is quicker to call."""
        arguments = (self._compiled(self.rate), *weights.arrays, NO_SCORES)
        return lambda order: _train(rows, targets, order, *arguments)

    def loss_by_rate(
        self, rows: Rows, targets: Targets, order: Integers
    ) -> Callable[[float], float]:
        """Return a function from a learning rate to the loss of `train` from the first weights."""
        initial = self.initial_weights(rows.n_features).arrays

        def loss(rate: float) -> float:
            coef, offset, auxiliary, scalars = map(np.ndarray.copy, initial)
            rule = self._compiled(rate)
            total = _train(rows, targets, order, rule, coef, offset, auxiliary, scalars, NO_SCORES)
            return total if math.isfinite(total) else math.inf

        return loss

    def may_rescale(self, weights: WeightVector, n_steps: int) -> bool:
        """Return whether so many steps of weight decay could rewrite all of the arrays."""
        least_decay = max(0.0, 1 - self.rate * self.l2) ** n_steps
        return bool(weights.scalars[SCALE] * least_decay <= _MIN_SCALE)

    def _compiled(self, rate: float) -> _CompiledSgdRule:
        return _CompiledSgdRule(
            self.loss,
            self.l1,
            self.l2,
            rate,
            self.t0,
            self.power_t,
            self.clip_steps,
            self.average_from,
            self.loss_factor,
            self.intercept_rate_ratio,
        )

    def hyperplane(self, weights: WeightVector) -> Hyperplane:
        if not len(weights.auxiliary):
            return weights.average()
        # Apply the pending L1 penalty to a copy, so that reading does not change later training.
        penalised = WeightVector(*(array.copy() for array in weights.arrays))
        _apply_l1_to_all(*penalised.arrays)
        return penalised.average()

    def _create_weights(self, coef: Floats, intercept: float) -> WeightVector:
        return WeightVector.create(
            coef, intercept, averaged=self.average_from > 0, has_auxiliary=self.l1 > 0
        )


@jit
def _train(
    rows: Rows,
    targets: Targets,
    order: Integers,
    rule: _CompiledSgdRule,
    unscaled_coef: Floats,
    average_offset: Floats,
    applied_l1: Floats,
    scalars: Floats,
    scores: Floats,
) -> float:
    y, sample_weight = targets
    total_loss = 0.0
    for position, i in enumerate(order):
        prefetch_upcoming(rows, targets, order, position)
        prefetch(rows.squared_norms, i)
        if len(applied_l1) and sample_weight[i] != 0.0:
            _apply_l1_to_row(rows, i, unscaled_coef, average_offset, applied_l1, scalars)
        product = dot(rows, i, unscaled_coef)
        if len(scores):
            scores[position] = prediction_score(rows, i, product, average_offset, scalars)
        if sample_weight[i] == 0.0:
            continue
        score = scalars[SCALE] * product + scalars[INTERCEPT]
        loss = losses.value(rule.loss, y[i], score)
        negative_gradient = losses.negative_gradient(rule.loss, y[i], score)
        total_loss += rule.loss_factor * sample_weight[i] * loss

        decay = 1.0 + scalars[N_STEPS] / rule.t0
        rate = rule.rate / (decay if rule.power_t == 1.0 else decay**rule.power_t)
        scalars[SCALE] *= max(0.0, 1.0 - rate * rule.l2)
        if scalars[SCALE] < _MIN_SCALE:
            _reset_scale(unscaled_coef, average_offset, applied_l1, scalars)

        if negative_gradient != 0.0:
            step_size = rate * rule.loss_factor * sample_weight[i]
            if rule.clip_steps:
                squared_norm = rows.squared_norms[i] + rule.intercept_rate_ratio
                squared_gradient = negative_gradient**2 * squared_norm
                if step_size * squared_gradient > loss:  # a test is quicker than the division
                    step_size = min(step_size, 2 * loss / squared_gradient)
            add_scaled(rows, i, step_size * negative_gradient / scalars[SCALE], unscaled_coef)
            if scalars[N_AVERAGED]:
                offset_step = -scalars[SCALE_SUM] * step_size * negative_gradient / scalars[SCALE]
                add_scaled(rows, i, offset_step, average_offset)
            scalars[INTERCEPT] += step_size * negative_gradient * rule.intercept_rate_ratio
            scalars[N_UPDATES] += 1

        if rule.l1:
            scalars[AUXILIARY] += rate * rule.l1 / scalars[SCALE]
        finish_step(scalars, len(average_offset) > 0 and scalars[N_STEPS] + 1 >= rule.average_from)
    return total_loss


@inline
def _apply_l1(
    j: int, unscaled_coef: Floats, average_offset: Floats, applied_l1: Floats, scalars: Floats
) -> None:
    """Apply to weight j the part of the cumulative L1 penalty that it has not yet received."""
    previous = unscaled_coef[j]
    cumulative_l1 = scalars[AUXILIARY]
    if previous > 0.0:
        unscaled_coef[j] = max(0.0, previous - cumulative_l1 - applied_l1[j])
    else:
        unscaled_coef[j] = min(0.0, previous + cumulative_l1 - applied_l1[j])
    change = unscaled_coef[j] - previous
    applied_l1[j] += change
    if len(average_offset):
        average_offset[j] -= scalars[SCALE_SUM] * change


@inline
def _apply_l1_to_row(
    rows: Rows,
    i: int,
    unscaled_coef: Floats,
    average_offset: Floats,
    applied_l1: Floats,
    scalars: Floats,
) -> None:
    start, n_entries = span(rows, i)
    for k in range(n_entries):
        j, x = entry(rows, start, k)
        if x != 0.0:  # so that dense and sparse rows give the same result
            _apply_l1(j, unscaled_coef, average_offset, applied_l1, scalars)


@jit
def _apply_l1_to_all(
    unscaled_coef: Floats, average_offset: Floats, applied_l1: Floats, scalars: Floats
) -> None:
    for j in range(len(unscaled_coef)):
        _apply_l1(j, unscaled_coef, average_offset, applied_l1, scalars)


@inline
def _reset_scale(
    unscaled_coef: Floats, average_offset: Floats, applied_l1: Floats, scalars: Floats
) -> None:
    """Multiply SCALE into the arrays and set it to 1. The weights and their average stay equal."""
    for j in range(len(average_offset)):
        average_offset[j] += scalars[SCALE_SUM] * unscaled_coef[j]
    for j in range(len(unscaled_coef)):
        unscaled_coef[j] *= scalars[SCALE]
    for j in range(len(applied_l1)):
        applied_l1[j] *= scalars[SCALE]
    scalars[AUXILIARY] *= scalars[SCALE]
    scalars[SCALE] = 1.0
    scalars[SCALE_SUM] = 0.0

"""The update rules of the perceptron (Rosenblatt, 1958) and of Winnow (Littlestone, 1988).

    perceptron    w ← w + η·y·x           if y·score ≤ margin
    Winnow        wⱼ ← wⱼ·α^(η·y·xⱼ)      if the prediction, w·x > θ, is wrong or within the margin

Winnow is the perceptron's rule applied to the exponents e = log₂ w, which are stored in
`WeightVector.auxiliary`. Balanced Winnow learns on the doubled row (x, −x). The two weights of a
feature start at 1 and change by reciprocal factors, so they act as the single weight 2ᵉ − 2⁻ᵉ, and
the doubled row is never built.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats, Integers
from widemargin.numerics.jit import inline, inline_sum, jit
from widemargin.numerics.rows import Rows, add_scaled, dot, entry, span
from widemargin.online.training_set import Targets
from widemargin.online.weights import (
    AUXILIARY,
    INTERCEPT,
    N_UPDATES,
    NO_SCORES,
    SCALE_SUM,
    Hyperplane,
    WeightVector,
    finish_step,
    prediction_score,
    prefetch_upcoming,
    store_average,
)

# The values of `MistakeRule.kind`.
ADDITIVE = 0  # the perceptron
POSITIVE = 1  # Winnow with positive weights
BALANCED = 2  # balanced Winnow

_MAX_EXPONENT = 400.0  # low enough that no weight, score or sum over steps can overflow


class Epochs(NamedTuple):
    """The mistakes of some successive epochs, and `WeightVector.average` after each."""

    n_mistakes: Floats
    coefs: Floats
    """Without columns if the averages were not asked for."""
    intercepts: Floats


class StallTest(NamedTuple):
    """The signs, after an epoch, that a perceptron is far from converging.

    After t updates from zero, w/(η·t) is a mean of rows y·x, so no hyperplane has a margin above
    its norm. Weights that grow slowly therefore prove that the margin is small, if there is one.
    """

    many_mistakes: float = math.inf
    """In one epoch."""
    slow_growth: float = 0.0
    """Of ‖w‖, for each update."""

    def holds(self, weights: WeightVector, n_mistakes: float) -> bool:
        return _is_stalled(self, n_mistakes, weights.unscaled_coef, weights.scalars)


class _CompiledMistakeRule(NamedTuple):
    """A `MistakeRule` in a form that Numba accepts."""

    kind: int
    rate: float
    t0: float
    margin: float
    initial_intercept: float
    fit_intercept: bool
    updates_on_negative_tie: bool


@dataclass(frozen=True)
class MistakeRule:
    """The `UpdateRule` of the perceptron or of Winnow."""

    kind: int
    rate: float
    """The learning rate η; for Winnow, η·log₂ α."""
    t0: float = 0.0
    """The learning rate after t updates is rate/(t + t0). Zero means a constant rate."""
    margin: float = 0.0
    initial_intercept: float = 0.0
    """−θ for Winnow."""
    fit_intercept: bool = True
    averaged: bool = False

    def initial_weights(self, n_features: int) -> WeightVector:
        coef = np.ones(n_features) if self.kind == POSITIVE else np.zeros(n_features)
        return self._create_weights(coef, self.initial_intercept)

    def warm_start(self, hyperplane: Hyperplane) -> WeightVector:
        coef, intercept = hyperplane
        weights = self._create_weights(coef.copy(), intercept)
        if self.kind == BALANCED:  # invert w = 2ᵉ − 2⁻ᵉ = 2·sinh(e·ln 2)
            learnt_intercept = intercept - self.initial_intercept
            weights.auxiliary[:] = np.arcsinh(coef / 2) / math.log(2)
            weights.scalars[AUXILIARY] = math.asinh(learnt_intercept / 2) / math.log(2)
        elif self.kind == POSITIVE:
            if coef.min() <= 0 or (self.fit_intercept and intercept >= 0):
                raise InputError(
                    "Unless it is balanced, Winnow needs positive weights and threshold."
                )
            weights.auxiliary[:] = np.log2(coef)
            if self.fit_intercept:
                weights.scalars[AUXILIARY] = math.log2(self.initial_intercept / intercept)
        return weights

    def for_opposite_class(self, weights: WeightVector) -> WeightVector:
        if self.kind == POSITIVE or self.initial_intercept:  # cannot represent the negated scores
            return self.initial_weights(weights.n_features)
        opposite = weights.negated()
        opposite.scalars[AUXILIARY] *= -1
        return opposite

    def train(
        self, weights: WeightVector, rows: Rows, targets: Targets, order: Integers, scores: Floats
    ) -> float:
        """Take a step on each row in ``order``. The loss returned is the number of mistakes."""
        updates_before = weights.n_updates
        self.train_until(weights, rows, targets, order, scores, max_updates=len(order))
        return float(weights.n_updates - updates_before)

    def train_until(
        self,
        weights: WeightVector,
        rows: Rows,
        targets: Targets,
        order: Integers,
        scores: Floats,
        max_updates: int,
    ) -> int:
        """Train, but stop after ``max_updates`` updates. Return the number of rows visited."""
        return _train(rows, targets, order, self._compiled(), max_updates, *weights.arrays, scores)

    def train_epochs(
        self,
        weights: WeightVector,
        rows: Rows,
        targets: Targets,
        order: Integers,
        stall: StallTest,
        n_epochs: tuple[int, int],
        with_averages: bool,
        few_mistakes: int = 0,
    ) -> Epochs:
        """Run epochs until one has at most ``few_mistakes``.

        ``n_epochs`` is the limit on their number if the fit has stalled, and the limit if not.
        """
        n_if_stalled, n_at_most = n_epochs
        coefs = np.empty((n_at_most, rows.n_features if with_averages else 0))
        epochs = Epochs(np.empty(n_at_most), coefs, np.empty(n_at_most))
        limits = (stall, n_if_stalled, few_mistakes)
        n_run = _train_epochs(
            rows, targets, order, self._compiled(), *limits, *weights.arrays, NO_SCORES, epochs
        )
        return Epochs(*(array[:n_run] for array in epochs))

    def hyperplane(self, weights: WeightVector) -> Hyperplane:
        return weights.average()

    def is_mistake(self, y: Floats, scores: Floats) -> NDArray[np.bool_]:
        """Return, for each row, whether the rule would update on it."""
        # The uncompiled function works on arrays, so the condition is written only once.
        is_mistake = _is_mistake.py_func  # type: ignore[attr-defined]
        return np.asarray(is_mistake(self.margin, self._updates_on_negative_tie, y, scores))

    @property
    def _updates_on_negative_tie(self) -> bool:
        """Whether y·score = margin is a mistake when y = −1, as it always is when y = +1.

        Textbook Winnow predicts −1 on a tie, and does not update if that is correct.
        """
        return self.kind == ADDITIVE or self.margin > 0 or self.fit_intercept

    def _compiled(self) -> _CompiledMistakeRule:
        return _CompiledMistakeRule(
            self.kind,
            self.rate,
            self.t0,
            self.margin,
            self.initial_intercept,
            self.fit_intercept,
            self._updates_on_negative_tie,
        )

    def _create_weights(self, coef: Floats, intercept: float) -> WeightVector:
        return WeightVector.create(
            coef, intercept, averaged=self.averaged, has_auxiliary=self.kind != ADDITIVE
        )


@jit
def _train(
    rows: Rows,
    targets: Targets,
    order: Integers,
    rule: _CompiledMistakeRule,
    max_updates: int,
    coef: Floats,
    average_offset: Floats,
    exponents: Floats,
    scalars: Floats,
    scores: Floats,
) -> int:
    """These rules have no weight decay, so SCALE stays 1 and ``coef`` holds the weights."""
    y, sample_weight = targets
    is_averaging = len(average_offset) > 0
    updates_left = max_updates
    for position, i in enumerate(order):
        prefetch_upcoming(rows, targets, order, position)
        product = dot(rows, i, coef)
        if len(scores):
            scores[position] = prediction_score(rows, i, product, average_offset, scalars)
        if sample_weight[i] == 0.0:
            continue
        score = product + scalars[INTERCEPT]
        if _is_mistake(rule.margin, rule.updates_on_negative_tie, y[i], score):
            step = rule.rate / (scalars[N_UPDATES] + rule.t0) if rule.t0 else rule.rate
            step *= y[i] * sample_weight[i]
            if rule.kind == ADDITIVE:
                add_scaled(rows, i, step, coef)
                if is_averaging:
                    add_scaled(rows, i, -scalars[SCALE_SUM] * step, average_offset)
                scalars[INTERCEPT] += step * rule.fit_intercept
            else:
                _winnow_update(rows, i, step, rule, coef, average_offset, exponents, scalars)
            scalars[N_UPDATES] += 1
            updates_left -= 1
        finish_step(scalars, is_averaging)
        if updates_left == 0:
            return position + 1
    return len(order)


@jit
def _train_epochs(
    rows: Rows,
    targets: Targets,
    order: Integers,
    rule: _CompiledMistakeRule,
    stall: StallTest,
    n_if_stalled: int,
    few_mistakes: int,
    coef: Floats,
    average_offset: Floats,
    exponents: Floats,
    scalars: Floats,
    scores: Floats,
    epochs: Epochs,
) -> int:
    n_mistakes, coefs, intercepts = epochs
    for k in range(len(n_mistakes)):
        updates_before = scalars[N_UPDATES]
        _train(
            rows, targets, order, rule, len(order), coef, average_offset, exponents, scalars, scores
        )
        n_mistakes[k] = scalars[N_UPDATES] - updates_before
        intercepts[k] = store_average(coef, average_offset, scalars, coefs[k])
        may_stop = k + 1 >= n_if_stalled and _is_stalled(stall, n_mistakes[k], coef, scalars)
        if may_stop or n_mistakes[k] <= few_mistakes:
            return k + 1
    return len(n_mistakes)


@jit
def _is_stalled(stall: StallTest, n_mistakes: float, coef: Floats, scalars: Floats) -> bool:
    if n_mistakes >= stall.many_mistakes:
        return True
    return bool(_norm(coef, scalars[INTERCEPT]) < stall.slow_growth * scalars[N_UPDATES])


@inline_sum
def _norm(coef: Floats, intercept: float) -> float:
    total = intercept * intercept
    for j in range(len(coef)):
        total += coef[j] * coef[j]
    return math.sqrt(total)


@inline
def _is_mistake(margin: float, updates_on_negative_tie: bool, y: float, score: float) -> bool:
    is_tie = y * score == margin
    return (y * score < margin) | (is_tie & ((y > 0) | updates_on_negative_tie))


@inline
def _winnow_update(
    rows: Rows,
    i: int,
    step: float,
    rule: _CompiledMistakeRule,
    coef: Floats,
    average_offset: Floats,
    exponents: Floats,
    scalars: Floats,
) -> None:
    """Add step × row i to the exponents, and recompute the weights that changed."""
    start, n_entries = span(rows, i)
    for k in range(n_entries):
        j, x = entry(rows, start, k)
        if x != 0.0:
            previous = coef[j]
            exponents[j] = _clip_exponent(exponents[j] + step * x)
            coef[j] = _winnow_weight(rule.kind, exponents[j])
            if len(average_offset):
                average_offset[j] -= scalars[SCALE_SUM] * (coef[j] - previous)
    if rule.fit_intercept:
        scalars[AUXILIARY] = _clip_exponent(scalars[AUXILIARY] + step)
        weight = _winnow_weight(rule.kind, scalars[AUXILIARY])
        if rule.kind == BALANCED:
            scalars[INTERCEPT] = rule.initial_intercept + weight
        else:  # promotion divides the threshold, which so stays positive
            scalars[INTERCEPT] = rule.initial_intercept / weight


@inline
def _clip_exponent(exponent: float) -> float:
    return min(max(exponent, -_MAX_EXPONENT), _MAX_EXPONENT)


@inline
def _winnow_weight(kind: int, exponent: float) -> float:
    power: float = 2.0**exponent  # which LLVM makes exp2. Numba 0.61 lacks math.exp2
    return power - 1 / power if kind == BALANCED else power

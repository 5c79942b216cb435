"""Stochastic gradient descent on mean loss + l1·‖w‖₁ + ½·l2·‖w‖² (Bottou, 2012).

A step on one row, at the rate η = rate/(1 + t/t0)^power, has three parts. None costs more than
the row's non-zeros.

    L2      w ← (1 − η·l2)·w changes the plane's scale. The factor stops at zero.
    loss    w ← w + η·pull·x, and the same for the intercept, times its gain.
    L1      Each weight owes η·l1 more. It pays when a row next meets it, as far as zero, and what
            it cannot pay stays owed (Tsuruoka, Tsujii and Ananiadou, 2009). The plane's spare
            number is the debt so far, and its spare vector what each weight has paid, with signs.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from widemargin.core.types import Floats, Integers
from widemargin.numerics import losses
from widemargin.numerics.jit import inline, jit
from widemargin.numerics.prefetch import prefetch
from widemargin.numerics.rows import Rows, add_scaled, dot, entry, span
from widemargin.online.weights import (
    AVERAGED,
    INTERCEPT,
    MASS,
    SCALE,
    SPARE,
    STEPS,
    UPDATES,
    Targets,
    WeightVector,
    end_step,
    forecast,
    look_ahead,
    negated,
)

_LEAST_SCALE = 1e-5  # below this, the sums would lose too many digits


class _Constants(NamedTuple):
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
    loss: int
    l1: float
    l2: float
    rate: float
    t0: float
    power_t: float = 1.0
    clip_steps: bool = True
    """Cut short any step beyond Polyak's, twice the loss over its squared gradient.

    A rate that was tried on a sample may be far too high for a rare, long row. Under a squared loss
    this is the step that just fits the row. It binds ever less as the rate falls.
    """
    average_from: int = 0
    """The step, from 1, at which averaging begins. 0 means never."""
    initial_intercept: float = 0.0
    """Where it starts."""
    intercept_rate_ratio: float = 1.0
    """Its rate over that of the weights. Zero holds it still."""

    @property
    def fit_intercept(self) -> bool:
        return self.intercept_rate_ratio > 0

    @property
    def loss_factor(self) -> float:
        """SGD halves the squared error, as scikit-learn's does."""
        return 0.5 if self.loss == losses.SQUARED_ERROR else 1.0

    def start(self, width: int) -> WeightVector:
        return WeightVector.of(
            np.zeros(width),
            self.initial_intercept,
            averaged=self.average_from > 0,
            spare=self.l1 > 0,
        )

    def adopt(self, weights: Floats, intercept: float) -> WeightVector:
        return WeightVector.of(
            weights.copy(), intercept, averaged=self.average_from > 0, spare=self.l1 > 0
        )

    def mirror(self, plane: WeightVector) -> WeightVector:
        return negated(plane)

    def train(
        self, plane: WeightVector, rows: Rows, lesson: Targets, order: Integers, scores: Floats
    ) -> float:
        constants = _Constants(*(getattr(self, name) for name in _Constants._fields))
        return _train(rows, lesson, order, constants, *plane.arrays, scores)

    def read(self, plane: WeightVector) -> tuple[Floats, float]:
        if not len(plane.auxiliary):
            return plane.mean()
        settled = WeightVector(*(array.copy() for array in plane.arrays))
        _settle_all(*settled.arrays)
        return settled.mean()


@jit
def _train(
    rows: Rows,
    lesson: Targets,
    order: Integers,
    rule: _Constants,
    v: Floats,
    sums: Floats,
    paid: Floats,
    numbers: Floats,
    scores: Floats,
) -> float:
    (y, s), total = lesson, 0.0
    for position, i in enumerate(order):
        look_ahead(rows, lesson, order, position)
        prefetch(rows.squared_norms, i)
        if len(paid) and s[i] != 0.0:
            _settle_row(rows, i, v, sums, paid, numbers)
        product = dot(rows, i, v)
        if len(scores):
            scores[position] = forecast(rows, i, product, sums, numbers)
        if s[i] == 0.0:
            continue
        score = numbers[SCALE] * product + numbers[INTERCEPT]
        loss, pull = (
            losses.value(rule.loss, y[i], score),
            losses.negative_gradient(rule.loss, y[i], score),
        )
        total += rule.loss_factor * s[i] * loss

        age = 1.0 + numbers[STEPS] / rule.t0
        rate = rule.rate / (age if rule.power_t == 1.0 else age**rule.power_t)
        numbers[SCALE] *= max(0.0, 1.0 - rate * rule.l2)
        if numbers[SCALE] < _LEAST_SCALE:
            _fold_scale(v, sums, paid, numbers)
        if pull != 0.0:
            length = rate * rule.loss_factor * s[i]
            if rule.clip_steps:
                length = min(
                    length,
                    2 * loss / (pull**2 * (rows.squared_norms[i] + rule.intercept_rate_ratio)),
                )
            add_scaled(rows, i, length * pull / numbers[SCALE], v)
            if numbers[AVERAGED]:
                add_scaled(rows, i, -numbers[MASS] * length * pull / numbers[SCALE], sums)
            numbers[INTERCEPT] += length * pull * rule.intercept_rate_ratio
            numbers[UPDATES] += 1
        numbers[SPARE] += rate * rule.l1 / numbers[SCALE]
        end_step(numbers, len(sums) > 0 and numbers[STEPS] + 1 >= rule.average_from)
    return total


@inline
def _settle(j: int, v: Floats, sums: Floats, paid: Floats, numbers: Floats) -> None:
    old, debt = v[j], numbers[SPARE]
    v[j] = max(0.0, old - debt - paid[j]) if old > 0.0 else min(0.0, old + debt - paid[j])
    paid[j] += v[j] - old
    if len(sums):
        sums[j] -= numbers[MASS] * (v[j] - old)


@inline
def _settle_row(rows: Rows, i: int, v: Floats, sums: Floats, paid: Floats, numbers: Floats) -> None:
    start, count = span(rows, i)
    for k in range(count):
        j, x = entry(rows, start, k)
        if x != 0.0:
            _settle(j, v, sums, paid, numbers)


@jit
def _settle_all(v: Floats, sums: Floats, paid: Floats, numbers: Floats) -> None:
    for j in range(len(v)):
        _settle(j, v, sums, paid, numbers)


@inline
def _fold_scale(v: Floats, sums: Floats, paid: Floats, numbers: Floats) -> None:
    for j in range(len(sums)):
        sums[j] += numbers[MASS] * v[j]
    for j in range(len(v)):
        v[j] *= numbers[SCALE]
    for j in range(len(paid)):
        paid[j] *= numbers[SCALE]
    numbers[SPARE] *= numbers[SCALE]
    numbers[SCALE], numbers[MASS] = 1.0, 0.0

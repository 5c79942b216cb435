"""The two rules that learn only from mistakes (Rosenblatt, 1958; Littlestone, 1988).

    perceptron    w ← w + η·y·x           if y·score ≤ margin
    Winnow        wⱼ ← wⱼ·α^(η·y·xⱼ)      if the prediction, w·x > θ, is wrong or within the margin

Winnow is the perceptron's rule on the exponents e = log₂ w, which the plane keeps as its spare.
Balanced Winnow learns on the doubled row (x, −x). The two weights of a column start at 1 and move
by opposite factors, so they act as one weight 2ᵉ − 2⁻ᵉ, and the doubled row is never built.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats, Integers
from widemargin.numerics.jit import inline, jit
from widemargin.numerics.rows import Rows, add_scaled, dot, entry, span
from widemargin.online.weights import (
    INTERCEPT,
    MASS,
    SPARE,
    UPDATES,
    Targets,
    WeightVector,
    end_step,
    forecast,
    look_ahead,
    negated,
)

ADDITIVE, POSITIVE, BALANCED = range(3)

_MOST_EXPONENT = 400.0  # no weight, score or sum over steps can then overflow


class _Constants(NamedTuple):
    kind: int
    rate: float
    t0: float
    margin: float
    initial_intercept: float
    fit_intercept: bool
    minds_ties: bool


@dataclass(frozen=True)
class MistakeRule:
    kind: int
    rate: float
    """η, times log₂ α for Winnow."""
    t0: float = 0.0
    """Unless it is zero, the rate after t updates is rate/(t + t0)."""
    margin: float = 0.0
    initial_intercept: float = 0.0
    """Where it starts: −θ for Winnow."""
    fit_intercept: bool = True
    averaged: bool = False

    def start(self, width: int) -> WeightVector:
        weights = np.ones(width) if self.kind == POSITIVE else np.zeros(width)
        return WeightVector.of(
            weights, self.initial_intercept, averaged=self.averaged, spare=self.kind != ADDITIVE
        )

    def adopt(self, weights: Floats, intercept: float) -> WeightVector:
        plane = WeightVector.of(
            weights.copy(), intercept, averaged=self.averaged, spare=self.kind != ADDITIVE
        )
        if self.kind == BALANCED:
            plane.auxiliary[:] = np.arcsinh(weights / 2) / math.log(2)
            plane.scalars[SPARE] = math.asinh((intercept - self.initial_intercept) / 2) / math.log(
                2
            )
        elif self.kind == POSITIVE:
            if weights.min() <= 0 or (self.fit_intercept and intercept >= 0):
                raise InputError(
                    "Unless it is balanced, Winnow needs positive weights and threshold."
                )
            plane.auxiliary[:] = np.log2(weights)
            plane.scalars[SPARE] = (
                math.log2(self.initial_intercept / intercept) if self.fit_intercept else 0
            )
        return plane

    def mirror(self, plane: WeightVector) -> WeightVector:
        if self.kind == POSITIVE or self.initial_intercept:  # these cannot say the opposite
            return self.start(len(plane.unscaled_coef))
        other = negated(plane)
        other.scalars[SPARE] *= -1
        return other

    def train(
        self, plane: WeightVector, rows: Rows, lesson: Targets, order: Integers, scores: Floats
    ) -> float:
        before = plane.scalars[UPDATES]
        self.train_until(plane, rows, lesson, order, scores, len(order))
        return float(plane.scalars[UPDATES] - before)

    def train_until(
        self,
        plane: WeightVector,
        rows: Rows,
        lesson: Targets,
        order: Integers,
        scores: Floats,
        updates: int,
    ) -> int:
        """Stop after so many updates, and return the number of rows visited."""
        constants = _Constants(
            self.kind,
            self.rate,
            self.t0,
            self.margin,
            self.initial_intercept,
            self.fit_intercept,
            self._minds_ties,
        )
        return _train(rows, lesson, order, constants, updates, *plane.arrays, scores)

    def read(self, plane: WeightVector) -> tuple[Floats, float]:
        return plane.mean()

    def is_mistake(self, targets: Floats, scores: Floats) -> Any:
        test: Any = _is_mistake
        return np.asarray(test.py_func(self.margin, self._minds_ties, targets, scores))

    @property
    def _minds_ties(self) -> bool:
        """The textbook's Winnow predicts −1 on a tie, and is content if that is right."""
        return self.kind == ADDITIVE or self.margin > 0 or self.fit_intercept


@inline
def _is_mistake(margin: float, minds_ties: bool, y: float, score: float) -> bool:
    return (y * score < margin) | ((y * score == margin) & ((y > 0) | minds_ties))


@inline
def _raise_by(exponent: float, change: float) -> float:
    return min(max(exponent + change, -_MOST_EXPONENT), _MOST_EXPONENT)


@inline
def _weight(kind: int, exponent: float) -> float:
    power = math.exp2(exponent)
    return power - 1 / power if kind == BALANCED else power


@jit
def _train(
    rows: Rows,
    lesson: Targets,
    order: Integers,
    rule: _Constants,
    updates: int,
    w: Floats,
    sums: Floats,
    exponents: Floats,
    numbers: Floats,
    scores: Floats,
) -> int:
    y, s = lesson
    for position, i in enumerate(order):
        look_ahead(rows, lesson, order, position)
        product = dot(rows, i, w)
        if len(scores):
            scores[position] = forecast(rows, i, product, sums, numbers)
        if s[i] == 0.0:
            continue
        if _is_mistake(rule.margin, rule.minds_ties, y[i], product + numbers[INTERCEPT]):
            step = rule.rate / (numbers[UPDATES] + rule.t0) if rule.t0 else rule.rate
            step *= y[i] * s[i]
            if rule.kind == ADDITIVE:
                add_scaled(rows, i, step, w)
                if len(sums):
                    add_scaled(rows, i, -numbers[MASS] * step, sums)
                numbers[INTERCEPT] += step * rule.fit_intercept
            else:
                _multiply(rows, i, step, rule, w, sums, exponents, numbers)
            numbers[UPDATES] += 1
            updates -= 1
        end_step(numbers, len(sums) > 0)
        if updates == 0:
            return position + 1
    return len(order)


@inline
def _multiply(
    rows: Rows,
    i: int,
    step: float,
    rule: _Constants,
    w: Floats,
    sums: Floats,
    exponents: Floats,
    numbers: Floats,
) -> None:
    start, count = span(rows, i)
    for k in range(count):
        j, x = entry(rows, start, k)
        if x != 0.0:
            exponents[j] = _raise_by(exponents[j], step * x)
            old, w[j] = w[j], _weight(rule.kind, exponents[j])
            if len(sums):
                sums[j] -= numbers[MASS] * (w[j] - old)
    if rule.fit_intercept:
        numbers[SPARE] = _raise_by(numbers[SPARE], step)
        weight = _weight(rule.kind, numbers[SPARE])
        numbers[INTERCEPT] = (
            rule.initial_intercept + weight
            if rule.kind == BALANCED
            else rule.initial_intercept / weight
        )

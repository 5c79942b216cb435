"""One linear score while it is being learnt, kept so that a step costs only the row's non-zeros.

The weights are SCALE × ``vector``, so shrinking them all changes one number. Their sum over the
steps so far is ``sums`` + MASS × ``vector``, where MASS adds up the scales (Xu, 2011): a change to
the vector is taken back out of ``sums``, since the earlier steps did not have it.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from widemargin.core.types import Floats, Integers
from widemargin.numerics.jit import inline
from widemargin.numerics.prefetch import prefetch
from widemargin.numerics.rows import Rows, dot, prefetch_row, prefetch_span

# The places in a plane's ``numbers``. SPARE is the rule's own.
STEPS, UPDATES, SCALE, INTERCEPT, AVERAGED, MASS, INTERCEPT_SUM, SPARE = range(8)

_ROW_AHEAD, _SPAN_AHEAD = 5, 12


@dataclass(frozen=True, eq=False)
class WeightVector:
    """Training changes these arrays in place. Those that a rule does not need are empty."""

    unscaled_coef: Floats
    average_offset: Floats
    auxiliary: Floats
    scalars: Floats

    def __post_init__(self) -> None:
        optional = ((0,), (self.unscaled_coef.size,))
        if (
            self.unscaled_coef.ndim != 1
            or self.average_offset.shape not in optional
            or self.auxiliary.shape not in optional
        ):
            raise ValueError("the arrays of a plane disagree in shape")
        if self.scalars.shape != (SPARE + 1,):
            raise ValueError("a plane's numbers are incomplete")
        counts = self.scalars[[STEPS, UPDATES, AVERAGED]]
        if not (0 <= counts.min() <= counts.max() < 2**62) or (
            counts[2] and not len(self.average_offset)
        ):
            raise ValueError("a plane's counts are out of range")

    @classmethod
    def of(
        cls, weights: Floats, intercept: float, *, averaged: bool, spare: bool
    ) -> "WeightVector":
        numbers, width = np.zeros(SPARE + 1), len(weights)
        numbers[[SCALE, INTERCEPT]] = 1.0, intercept
        return cls(weights, np.zeros(width * averaged), np.zeros(width * spare), numbers)

    @property
    def arrays(self) -> tuple[Floats, Floats, Floats, Floats]:
        return self.unscaled_coef, self.average_offset, self.auxiliary, self.scalars

    def last(self) -> tuple[Floats, float]:
        """Return a copy of the weights, and the intercept."""
        return self.scalars[SCALE] * self.unscaled_coef, float(self.scalars[INTERCEPT])

    def mean(self) -> tuple[Floats, float]:
        """Return their means over the steps, once averaging has begun."""
        count, mass, intercept_sum = self.scalars[[AVERAGED, MASS, INTERCEPT_SUM]]
        if not count:
            return self.last()
        return (self.average_offset + mass * self.unscaled_coef) / count, float(
            intercept_sum / count
        )

    def restart_mean(self) -> None:
        self.average_offset[:] = self.scalars[[AVERAGED, MASS, INTERCEPT_SUM]] = 0

    def age(self, steps: float) -> None:
        """Let new weights count as if they had stood for so many steps."""
        self.scalars[STEPS] = steps
        if len(self.average_offset):
            self.scalars[[AVERAGED, MASS, INTERCEPT_SUM]] = (
                steps,
                steps,
                steps * self.scalars[INTERCEPT],
            )


class Targets(NamedTuple):
    """What a plane is to learn from each row. Rows of weight zero are passed over."""

    targets: Floats
    weights: Floats


@runtime_checkable
class UpdateRule(Protocol):
    """A way to learn a plane: a frozen dataclass."""

    def start(self, width: int) -> WeightVector:
        """Return a plane that has learnt nothing."""

    def adopt(self, weights: Floats, intercept: float) -> WeightVector:
        """Return a plane that goes on from given weights."""

    def mirror(self, plane: WeightVector) -> WeightVector:
        """Return the plane for the other of two classes."""

    def train(
        self, plane: WeightVector, rows: Rows, lesson: Targets, order: Integers, scores: Floats
    ) -> float:
        """Learn from rows in order, and return the total of the losses met on the way.

        Unless ``scores`` is empty, it gets each row's score from just before its step.
        """

    def read(self, plane: WeightVector) -> tuple[Floats, float]:
        """Return the weights and the intercept with which to predict."""


def negated(plane: WeightVector) -> WeightVector:
    numbers = plane.scalars.copy()
    numbers[[INTERCEPT, INTERCEPT_SUM]] *= -1
    return WeightVector(-plane.unscaled_coef, -plane.average_offset, -plane.auxiliary, numbers)


@inline
def look_ahead(rows: Rows, lesson: Targets, order: Integers, position: int) -> None:
    """Start loading the rows that are soon to come."""
    if position + _SPAN_AHEAD < len(order):
        i = order[position + _SPAN_AHEAD]
        prefetch_span(rows, i)
        prefetch(lesson.targets, i)
        prefetch(lesson.weights, i)
        prefetch_row(rows, order[position + _ROW_AHEAD])


@inline
def forecast(rows: Rows, i: int, product: float, sums: Floats, numbers: Floats) -> float:
    """Return the score that would predict row i, given the row's product with the vector."""
    if numbers[AVERAGED] == 0:
        return float(numbers[SCALE] * product + numbers[INTERCEPT])
    total = dot(rows, i, sums) + numbers[MASS] * product + numbers[INTERCEPT_SUM]
    return float(total / numbers[AVERAGED])


@inline
def end_step(numbers: Floats, averaging: bool) -> None:
    numbers[STEPS] += 1
    if averaging:
        numbers[AVERAGED] += 1
        numbers[MASS] += numbers[SCALE]
        numbers[INTERCEPT_SUM] += numbers[INTERCEPT]

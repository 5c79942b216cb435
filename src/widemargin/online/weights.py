"""The weight vector of one output during training, and the protocol of the rules that update it.

The representation makes a step cost only the row's non-zeros, also with weight decay and averaging
(Xu, 2011):

    current weights           SCALE × unscaled_coef
    their sum over all steps  SCALE_SUM × unscaled_coef + average_offset

Weight decay changes only SCALE. A change δ to ``unscaled_coef`` subtracts SCALE_SUM × δ from
``average_offset``, because the earlier steps did not include it.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from widemargin.core.types import Floats, Integers
from widemargin.numerics.jit import inline
from widemargin.numerics.prefetch import prefetch
from widemargin.numerics.rows import Rows, dot, prefetch_row, prefetch_span
from widemargin.online.training_set import Targets

# Indices into `WeightVector.scalars`.
N_STEPS = 0  # rows of positive weight visited
N_UPDATES = 1  # steps at which the loss changed the weights
SCALE = 2
INTERCEPT = 3
N_AVERAGED = 4  # steps included in the average
SCALE_SUM = 5  # over those steps
INTERCEPT_SUM = 6  # over those steps
AUXILIARY = 7  # Winnow's exponent for the threshold, or SGD's cumulative L1 penalty
_N_SCALARS = 8

NO_SCORES = np.empty(0)
"""Pass this as ``scores`` to `UpdateRule.train` if the scores are not needed."""

# How many steps ahead to prefetch a row's values, and the index pointers that locate them.
_PREFETCH_VALUES = 5
_PREFETCH_POINTERS = 12
_MAX_CACHED_VALUES = 2**17  # so few stay in the processor's cache, and need no prefetching

_PADDING = 16  # two cache lines, which a processor may fetch together
_MAX_PADDED_LENGTH = 1024


class Hyperplane(NamedTuple):
    """The linear function x·coef + intercept."""

    coef: Floats
    intercept: float


@dataclass(frozen=True, eq=False)
class WeightVector:
    """The training state of one output. Compiled code updates the arrays in place."""

    unscaled_coef: Floats
    average_offset: Floats
    """Empty unless the rule averages."""
    auxiliary: Floats
    """For each feature, Winnow's exponent or the L1 penalty that SGD has applied. Else empty."""
    scalars: Floats
    """Indexed by the constants of this module."""

    def __post_init__(self) -> None:
        optional_shapes = ((0,), (self.unscaled_coef.size,))
        if (
            self.unscaled_coef.ndim != 1
            or self.average_offset.shape not in optional_shapes
            or self.auxiliary.shape not in optional_shapes
        ):
            raise ValueError("the arrays of a weight vector disagree in shape")
        if self.scalars.shape != (_N_SCALARS,):
            raise ValueError(f"a weight vector needs {_N_SCALARS} scalars")
        counts = (self.scalars[k] for k in (N_STEPS, N_UPDATES, N_AVERAGED))
        if not all(0 <= count < 2**62 for count in counts):
            raise ValueError("the step counts of a weight vector are out of range")
        if self.scalars[N_AVERAGED] and not len(self.average_offset):
            raise ValueError("a weight vector has averaged steps but no average")

    @classmethod
    def create(
        cls, coef: Floats, intercept: float, *, averaged: bool, has_auxiliary: bool
    ) -> "WeightVector":
        """Return the state before the first step. It takes ownership of ``coef``."""
        scalars = np.zeros(_N_SCALARS)
        scalars[SCALE] = 1.0
        scalars[INTERCEPT] = intercept
        average_offset = np.zeros(len(coef) if averaged else 0)
        auxiliary = np.zeros(len(coef) if has_auxiliary else 0)
        return cls(*map(_with_padding, (coef, average_offset, auxiliary, scalars)))

    @property
    def n_features(self) -> int:
        return len(self.unscaled_coef)

    @property
    def n_steps(self) -> int:
        return int(self.scalars[N_STEPS])

    @property
    def n_updates(self) -> int:
        return int(self.scalars[N_UPDATES])

    @property
    def is_zero(self) -> bool:
        return not (self.unscaled_coef.any() or self.scalars[INTERCEPT])

    @property
    def arrays(self) -> tuple[Floats, Floats, Floats, Floats]:
        """The fields, in the order in which compiled functions take them."""
        return self.unscaled_coef, self.average_offset, self.auxiliary, self.scalars

    def current(self) -> Hyperplane:
        """Return a copy of the weights after the latest step."""
        return Hyperplane(self.scalars[SCALE] * self.unscaled_coef, float(self.scalars[INTERCEPT]))

    def average(self) -> Hyperplane:
        """Return the averaged weights, or the current ones if averaging has not begun."""
        n_averaged = self.scalars[N_AVERAGED]
        if not n_averaged:
            return self.current()
        coef = (self.average_offset + self.scalars[SCALE_SUM] * self.unscaled_coef) / n_averaged
        return Hyperplane(coef, float(self.scalars[INTERCEPT_SUM] / n_averaged))

    def reset_average(self) -> None:
        """Drop all steps so far from the average."""
        self.average_offset[:] = 0
        self.scalars[[N_AVERAGED, SCALE_SUM, INTERCEPT_SUM]] = 0

    def set_prior_steps(self, n_steps: int) -> None:
        """Count the initial weights as ``n_steps`` steps, in the learning rate and the average."""
        self.scalars[N_STEPS] = n_steps
        if len(self.average_offset):
            self.scalars[[N_AVERAGED, SCALE_SUM]] = n_steps
            self.scalars[INTERCEPT_SUM] = n_steps * self.scalars[INTERCEPT]

    def shift_intercept(self, shift: float) -> None:
        """Add to the current intercept and to its average."""
        self.scalars[INTERCEPT] += shift
        self.scalars[INTERCEPT_SUM] += shift * self.scalars[N_AVERAGED]

    def negated(self) -> "WeightVector":
        """Return a copy whose scores have the opposite sign."""
        scalars = self.scalars.copy()
        scalars[[INTERCEPT, INTERCEPT_SUM]] *= -1
        return WeightVector(-self.unscaled_coef, -self.average_offset, -self.auxiliary, scalars)

    def take(self, features: Integers) -> "WeightVector":
        """Return the state of only some features. The scalars are shared."""
        coef, average_offset, auxiliary = (
            array[features] if len(array) else array for array in self.arrays[:3]
        )
        return WeightVector(coef, average_offset, auxiliary, self.scalars)

    def put(self, positions: Integers | slice, other: "WeightVector") -> None:
        """Overwrite the scalars, and the features at ``positions``, with another's."""
        for array, values in zip(self.arrays[:3], other.arrays[:3], strict=True):
            if len(array):
                array[positions] = values
        self.scalars[:] = other.scalars


def _with_padding(values: Floats) -> Floats:
    """Move a short array to cache lines of its own, over which no other thread contends."""
    if not 0 < len(values) <= _MAX_PADDED_LENGTH:
        return values
    padded = np.empty(len(values) + 2 * _PADDING)[_PADDING:-_PADDING]
    padded[:] = values
    return padded


@runtime_checkable
class UpdateRule(Protocol):
    """An online learning algorithm with its hyperparameters. All state is in the `WeightVector`."""

    @property
    def fit_intercept(self) -> bool:
        """Whether steps change the intercept."""

    def initial_weights(self, n_features: int) -> WeightVector:
        """Return the state before any training."""

    def warm_start(self, hyperplane: Hyperplane) -> WeightVector:
        """Return a state that starts from the given weights."""

    def for_opposite_class(self, weights: WeightVector) -> WeightVector:
        """Return the state for one of two classes, given that for the other."""

    def train(
        self, weights: WeightVector, rows: Rows, targets: Targets, order: Integers, scores: Floats
    ) -> float:
        """Take a step on each row in ``order``, and return the total loss before the steps.

        Unless ``scores`` is empty, it receives each row's score from just before its step.
        """

    def hyperplane(self, weights: WeightVector) -> Hyperplane:
        """Return the weights with which to predict."""


@inline
def prefetch_upcoming(rows: Rows, targets: Targets, order: Integers, position: int) -> None:
    """Prefetch the rows a few steps ahead, since the processor cannot predict a shuffled order."""
    if len(rows.values) > _MAX_CACHED_VALUES and position + _PREFETCH_POINTERS < len(order):
        i = order[position + _PREFETCH_POINTERS]
        prefetch_span(rows, i)
        prefetch(targets.y, i)
        prefetch(targets.sample_weight, i)
        prefetch_row(rows, order[position + _PREFETCH_VALUES])


@inline
def prediction_score(
    rows: Rows, i: int, product: float, average_offset: Floats, scalars: Floats
) -> float:
    """Return row i's score under `WeightVector.average`, given its product with unscaled_coef."""
    if scalars[N_AVERAGED] == 0:
        return float(scalars[SCALE] * product + scalars[INTERCEPT])
    total = dot(rows, i, average_offset) + scalars[SCALE_SUM] * product + scalars[INTERCEPT_SUM]
    return float(total / scalars[N_AVERAGED])


@inline
def store_average(
    unscaled_coef: Floats, average_offset: Floats, scalars: Floats, coef: Floats
) -> float:
    """Write the coefficients of `WeightVector.average`, and return its intercept."""
    n_averaged = scalars[N_AVERAGED]
    for j in range(len(coef)):
        if n_averaged:
            coef[j] = (average_offset[j] + scalars[SCALE_SUM] * unscaled_coef[j]) / n_averaged
        else:
            coef[j] = scalars[SCALE] * unscaled_coef[j]
    return float(scalars[INTERCEPT_SUM] / n_averaged if n_averaged else scalars[INTERCEPT])


@inline
def finish_step(scalars: Floats, is_averaging: bool) -> None:
    """Count a step, and add the current weights to the average."""
    scalars[N_STEPS] += 1
    if is_averaging:
        scalars[N_AVERAGED] += 1
        scalars[SCALE_SUM] += scalars[SCALE]
        scalars[INTERCEPT_SUM] += scalars[INTERCEPT]

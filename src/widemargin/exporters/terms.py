"""The terms of an additive model as tables of numbers, which any format can write out.

Each ``scores`` array says what a term adds to the model's scores, and has them on its last axis.
A ``column`` is one of the `Column.input_names` of the model's schema.
"""

from dataclasses import dataclass
from typing import TypeAlias

from widemargin.core.types import Floats
from widemargin.preprocessing.bands import Axis
from widemargin.preprocessing.categorical import CategoricalTerms


@dataclass(frozen=True, eq=False)
class NumberTerm:
    """A function of a number. A missing value and each special code have scores of their own."""

    column: str
    missing: Floats
    codes: dict[float, Floats]


@dataclass(frozen=True, eq=False)
class Curve(NumberTerm):
    """A continuous, piecewise-linear function."""

    knots: Floats
    """Increasing. There may be only one."""
    scores: Floats
    """At each knot."""
    trends: Floats
    """The slopes below the first knot and above the last, which are 0 unless it extrapolates."""
    limits: tuple[float, float]
    """Values are first clipped to these. They are the outer knots unless it extrapolates."""


@dataclass(frozen=True, eq=False)
class Steps(NumberTerm):
    """A step function, as a sum of stumps is."""

    thresholds: Floats
    """Increasing. A threshold belongs to the interval below it."""
    scores: Floats
    """Of each interval, of which there is one more than thresholds."""


@dataclass(frozen=True, eq=False)
class Levels:
    """A function of a category. A value whose `level_key` is that of no level adds nothing."""

    category: CategoricalTerms
    """Of one column. A missing value has the level "", if training had any."""
    scores: Floats
    """Of each level."""


@dataclass(frozen=True, eq=False)
class Pair:
    """A two-way table. A row with a category that training never had adds nothing."""

    first: Axis
    second: Axis
    scores: Floats
    """Of shape (first.n_bands, second.n_bands, n_scores)."""


Term: TypeAlias = Curve | Steps | Levels | Pair

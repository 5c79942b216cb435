"""The scale of a credit scorecard, on which higher points mean longer odds against the event."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

from widemargin.core.exceptions import InputError
from widemargin.core.options import option

Points: TypeAlias = str | Sequence[float]
"""The fields of a `PointsScale`, as "600:50:20" or (600, 50, 20)."""

_LARGEST = 1e9


@dataclass(frozen=True)
class PointsScale:
    """``score`` points at ``odds`` to 1 against the event, and ``to_double`` more double the odds.

    Points are offset + factor × the log-odds (Siddiqi, "Credit Risk Scorecards", 2006).

    >>> scale = PointsScale.parse("600:50:20")
    >>> round(scale.offset + scale.factor * math.log(100), 9)
    620.0
    """

    score: float
    odds: float
    to_double: float

    def __post_init__(self) -> None:
        ratios = (self.odds, self.to_double)
        if not (abs(self.score) <= _LARGEST and all(1 / _LARGEST <= r <= _LARGEST for r in ratios)):
            raise ValueError("a scale of points needs a score, positive odds and a positive step")

    @classmethod
    def parse(cls, given: Points) -> Self:
        """Return the scale that a user gave."""
        try:
            return cls(*map(float, given.split(":") if isinstance(given, str) else given))
        except (TypeError, ValueError, OverflowError):
            raise InputError(
                f"{option('points')} takes a score, its odds against the event and the points that "
                f"double them, as in {option('points', '600:50:20')}, not {given!r}. The last two "
                "must be positive."
            ) from None

    def of_log_odds(self, log_odds: float) -> float:
        """Return the points for some log-odds of the event."""
        return self.offset - self.factor * log_odds

    @property
    def factor(self) -> float:
        return self.to_double / math.log(2)

    @property
    def offset(self) -> float:
        return self.score - self.factor * math.log(self.odds)

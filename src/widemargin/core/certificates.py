"""What a fit can prove about itself."""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

StopReason: TypeAlias = Literal["converged", "max_iter", "max_time", "stalled"]


@dataclass(frozen=True)
class Certificate:
    """How a fit ended. Each family of learners adds what its theory can prove."""

    converged: bool
    stop_reason: StopReason

    @property
    def advice(self) -> str:
        """What to do about a fit that did not converge."""
        if self.stop_reason == "stalled":
            return "No solver could get closer: scale the columns, lower C or raise tol."
        return "" if self.converged else f"Raise {self.stop_reason} to get closer."


@dataclass(frozen=True)
class GapCertificate(Certificate):
    """The optimum of a convex problem lies between ``lower_bound`` and ``objective``.

    Both are computed from the data in float64: the objective at the returned weights, and the bound
    at a feasible point of the dual. With one problem for each class, both are sums over classes.
    """

    objective: float
    lower_bound: float
    gap: float
    """(objective − lower_bound) / objective."""

    def __str__(self) -> str:
        ending = "converged" if self.converged else f"not converged ({self.stop_reason})"
        return (
            f"{ending}; objective {self.objective:.8g}, lower bound {self.lower_bound:.8g}, "
            f"gap {self.gap:.1e}"
        )


def relative_gap(objective: float, lower_bound: float) -> float:
    """Return the share of a non-negative objective that may still be above the optimum.

    >>> relative_gap(10.0, 9.0), relative_gap(math.inf, 9.0), relative_gap(0.0, 0.0)
    (0.1, 1.0, 0.0)
    """
    if objective <= lower_bound:
        return 0.0
    return (objective - lower_bound) / objective if math.isfinite(objective) else 1.0

"""What a fit can prove about itself."""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

StopReason: TypeAlias = Literal[
    "converged",
    # A limit that the user can raise.
    "max_iter",
    "max_time",
    # An exact solver can do no more.
    "stalled",
    "precision",
    # A learner's own rule for data on which it would never converge.
    "max_passes",
    "max_rounds",
    "max_units",
    "max_updates",
    "no_improvement",
    "rate_vanished",
    "useless_learner",
    "validation",
    "weights_vanished",
    # More rows may come.
    "stream",
]


class Certificate:
    """How a fit ended. Each family has a frozen dataclass that adds what its theory can prove."""

    converged: bool
    stop_reason: StopReason

    @property
    def advice(self) -> str:
        """What to do about a fit that fell short. A fit that ended as it should needs none."""
        if self.stop_reason == "stalled":
            return "Progress had all but stopped: scale the columns, lower C or raise tol."
        if self.stop_reason == "precision":
            return "Precision was lost, even in float64: scale the columns, lower C or raise tol."
        is_limit = self.stop_reason in ("max_iter", "max_time")
        return f"Raise {self.stop_reason} to get closer." if is_limit else ""

    @property
    def _ending(self) -> str:
        return "converged" if self.converged else f"not converged ({self.stop_reason})"


@dataclass(frozen=True)
class GapCertificate(Certificate):
    """The optimum of a convex problem lies between ``lower_bound`` and ``objective``.

    Both are computed from the data in float64: the objective at the returned weights, and the bound
    at a feasible point of the dual. With one problem for each class, both are sums over classes.
    """

    converged: bool
    stop_reason: StopReason
    objective: float
    lower_bound: float
    gap: float
    """(objective − lower_bound) / objective."""

    def __str__(self) -> str:
        return (
            f"{self._ending}; objective {self.objective:.8g}, lower bound {self.lower_bound:.8g}, "
            f"gap {self.gap:.1e}"
        )


@dataclass(frozen=True)
class KernelCertificate(GapCertificate):
    """A kernel machine's. ``lower_bound`` is the dual objective, which LIBSVM prints negated."""

    kkt_violation: float
    """The largest, over all machines."""
    margin: float
    """2/‖w‖ in the kernel's space: the narrowest, over all machines."""
    n_free: int
    n_bounded: int
    """Support vectors whose multiplier has reached its cost, in any machine."""
    is_convex: bool | None
    """``lower_bound`` is a bound only if so. None for a user's kernel, which cannot be known."""

    def __str__(self) -> str:
        caveat = "" if self.is_convex else " (no bound: the kernel is not positive semi-definite)"
        if self.is_convex is None:
            caveat = " (a bound if the kernel is positive semi-definite)"
        return (
            f"{super().__str__()}{caveat}; KKT violation {self.kkt_violation:.1e}; "
            f"{self.n_free:,} free and {self.n_bounded:,} bounded support vectors"
        )


@dataclass(frozen=True)
class MistakeCertificate(Certificate):
    """A perceptron's or Winnow's. It converged if a whole cycle of the rows had no mistake."""

    converged: bool
    stop_reason: StopReason
    updates: int
    training_errors: int
    """Of the returned weights. With several planes, it and the bound are sums."""
    radius: float
    """R: the length of the longest row, with the constant 1 if there is an intercept."""
    margin: float | None
    """That of the returned weights as a unit vector, if they separate the rows."""
    mistake_bound: float | None
    """Novikoff's bound on the updates from that margin, where his theorem applies."""

    def __str__(self) -> str:
        bound = f" against a bound of {self.mistake_bound:,.6g}" if self.mistake_bound else ""
        errors = f"{self.training_errors:,} training errors"
        return f"{self._ending}; {self.updates:,} updates{bound}; {errors}"


@dataclass(frozen=True)
class NetworkCertificate(Certificate):
    """A threshold network's. It converged if it gets every training row right."""

    converged: bool
    stop_reason: StopReason
    units: int
    training_errors: int

    def __str__(self) -> str:
        return (
            f"{self._ending}; {self.units:,} half-spaces; {self.training_errors:,} training errors"
        )


@dataclass(frozen=True)
class BoostingCertificate(Certificate):
    """AdaBoost's. It converged if it gets every training row right."""

    converged: bool
    stop_reason: StopReason
    rounds: int
    training_error: float
    hamming_loss: float
    """The share of scores on the wrong side of zero. For two classes, the training error."""
    error_bound: float | None
    """ΠZ, which that cannot exceed. SAMME has no such bound for more than two classes."""

    def __str__(self) -> str:
        facts = (
            f"{self.rounds:,} rounds ({self.stop_reason}); training error {self.training_error:.4g}"
        )
        if self.error_bound is None:
            return facts
        hamming = (
            ""
            if self.hamming_loss == self.training_error
            else f"; Hamming loss {self.hamming_loss:.4g}"
        )
        return f"{facts}{hamming}, against a bound of {self.error_bound:.4g}"


@dataclass(frozen=True)
class StreamCertificate(Certificate):
    """What a learner can say in the middle of a stream."""

    rows: int
    updates: int
    converged: bool = False
    stop_reason: StopReason = "stream"

    def __str__(self) -> str:
        return f"still learning; {self.updates:,} updates in {self.rows:,} rows"


def relative_gap(objective: float, lower_bound: float) -> float:
    """Return the share of a non-negative objective that may still be above the optimum.

    >>> relative_gap(10.0, 9.0), relative_gap(math.inf, 9.0), relative_gap(0.0, 0.0)
    (0.1, 1.0, 0.0)
    """
    if objective <= lower_bound:
        return 0.0
    return (objective - lower_bound) / objective if math.isfinite(objective) else 1.0

"""Certificates: why a fit stopped, and the bounds that its theory proves about the result."""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

from widemargin.core.plurals import counted

MAX_GAP = 0.01
"""The largest relative duality gap of a converged fit, where ``tol`` measures something else."""

StopReason: TypeAlias = Literal[
    "converged",
    # A limit that the user can raise.
    "max_iter",
    "max_time",
    "n_components",
    "memory",
    # An exact solver can make no further progress.
    "stalled",
    "precision",
    # With no penalty, the log loss of separable classes has no minimum.
    "separable",
    # Stochastic gradient descent ended far worse than it began.
    "diverged",
    # A learner's own stopping rule, for data on which it would never converge.
    "max_passes",
    "max_rounds",
    "max_units",
    "max_updates",
    "no_improvement",
    "rate_vanished",
    "useless_learner",
    "validation",
    "weights_vanished",
    # An online learner, to which more rows may come.
    "stream",
    # The user has replaced the coefficients.
    "assigned",
]

_CONVEXITY_CAVEATS = {
    True: "",
    False: " (no bound: the kernel is not positive semi-definite)",
    None: " (a bound if the kernel is positive semi-definite)",
}


class Certificate:
    """How a fit ended. Each family of learners subclasses it as a frozen dataclass."""

    converged: bool
    stop_reason: StopReason

    @property
    def advice(self) -> str:
        """How to help a fit that stopped early converge. Empty if the fit ended normally."""
        if self.stop_reason == "stalled":
            return (
                "The solver stopped making progress: scale the columns, raise tol, or regularise "
                "more, by a lower C or a higher alpha."
            )
        if self.stop_reason == "precision":
            return "Precision was lost, even in float64: scale the columns, lower C or raise tol."
        if self.stop_reason == "separable":
            return (
                "A hyperplane separates the classes, so with no penalty the coefficients have no "
                "optimum, and the probabilities are too sure. Use a penalty, with a finite C."
            )
        if self.stop_reason == "diverged":
            return "The steps were far too large: scale the columns, or leave eta0 to be chosen."
        is_limit = self.stop_reason in ("max_iter", "max_time")
        return f"Raise {self.stop_reason} to get closer." if is_limit else ""

    @property
    def _status(self) -> str:
        return "converged" if self.converged else f"not converged ({self.stop_reason})"


@dataclass(frozen=True)
class GapCertificate(Certificate):
    """The optimum of a convex problem lies between ``lower_bound`` and ``objective``.

    Both are computed from the data in float64: the primal objective at the returned coefficients,
    and the dual objective at a feasible point. Under one-vs-rest, both are sums over the classes.
    """

    converged: bool
    stop_reason: StopReason
    objective: float
    lower_bound: float
    gap: float
    """The relative duality gap, (objective − lower_bound) / objective."""

    def __str__(self) -> str:
        return (
            f"{self._status}; objective {self.objective:.8g}, lower bound {self.lower_bound:.8g}, "
            f"gap {self.gap:.1e}"
        )


@dataclass(frozen=True)
class KernelCertificate(GapCertificate):
    """The certificate of a kernel SVM.

    ``lower_bound`` is the dual objective, which LIBSVM prints negated.
    """

    kkt_violation: float
    """The largest violation of the KKT conditions, over all the binary subproblems."""
    margin: float
    """2/‖w‖ in the kernel's feature space: the smallest over all the binary subproblems."""
    n_free: int
    """Support vectors with α < C in every subproblem."""
    n_bounded: int
    """Support vectors with α = C in some subproblem. C includes the sample weight."""
    is_convex: bool | None
    """Whether the dual is convex, and so ``lower_bound`` a bound. None for a user's kernel."""

    @property
    def advice(self) -> str:
        is_stuck = self.stop_reason in ("stalled", "precision")
        return super().advice + (" If there is a nu, raise it." if is_stuck else "")

    def __str__(self) -> str:
        return (
            f"{super().__str__()}{_CONVEXITY_CAVEATS[self.is_convex]}; "
            f"KKT violation {self.kkt_violation:.1e}; "
            f"{self.n_free:,} free and {self.n_bounded:,} bounded support vectors"
        )


@dataclass(frozen=True)
class LowRankCertificate(GapCertificate):
    """The certificate of a kernel SVM over landmarks. Its bounds are on the exact problem."""

    n_components: int
    """The number of landmarks."""
    is_convex: bool | None
    """True, or None for a user's kernel, which must be positive semi-definite."""

    @property
    def advice(self) -> str:
        remedies = {
            "n_components": "raise n_components",
            "memory": "raise cache_size",
            "precision": "scale the columns, raise max_gap",
        }
        if remedy := remedies.get(self.stop_reason):
            return f"To prove a smaller gap, {remedy}, lower C or gamma, or use solver='smo'."
        return super().advice

    def __str__(self) -> str:
        caveat = _CONVEXITY_CAVEATS[self.is_convex]
        landmarks = counted(self.n_components, "landmark")
        return f"{super().__str__()} to the exact problem{caveat}; {landmarks}"


@dataclass(frozen=True)
class MistakeCertificate(Certificate):
    """The certificate of a perceptron or Winnow. It converged if an epoch had no mistake."""

    converged: bool
    stop_reason: StopReason
    updates: int
    training_errors: int
    """Rows that the returned weights misclassify. It and the bound are summed over outputs."""
    radius: float
    """R: the largest norm of a row, including the constant 1 if there is an intercept."""
    margin: float | None
    """The geometric margin of the returned weights, if they separate the rows."""
    mistake_bound: float | None
    """Novikoff's bound on the number of updates, (R / margin)², where his theorem applies."""

    def __str__(self) -> str:
        bound = f" against a bound of {self.mistake_bound:,.6g}" if self.mistake_bound else ""
        errors = counted(self.training_errors, "training error")
        return f"{self._status}; {counted(self.updates, 'update')}{bound}; {errors}"


@dataclass(frozen=True)
class NetworkCertificate(Certificate):
    """The certificate of a threshold network. It converged if it has no training error."""

    converged: bool
    stop_reason: StopReason
    units: int
    training_errors: int

    def __str__(self) -> str:
        errors = counted(self.training_errors, "training error")
        return f"{self._status}; {counted(self.units, 'half-space')}; {errors}"


@dataclass(frozen=True)
class BoostingCertificate(Certificate):
    """The certificate of AdaBoost. It converged if it has no training error."""

    converged: bool
    stop_reason: StopReason
    rounds: int
    training_error: float
    hamming_loss: float
    """The fraction of scores with the wrong sign. For two classes, the training error."""
    error_bound: float | None
    """ΠZ, an upper bound on ``hamming_loss``. SAMME has none for more than two classes."""

    def __str__(self) -> str:
        rounds = counted(self.rounds, "round")
        summary = f"{rounds} ({self.stop_reason}); training error {self.training_error:.4g}"
        if self.error_bound is None:
            return summary
        if self.hamming_loss != self.training_error:
            summary += f"; Hamming loss {self.hamming_loss:.4g}"
        return f"{summary}, against a bound of {self.error_bound:.4g}"


@dataclass(frozen=True)
class StreamCertificate(Certificate):
    """The certificate of an online learner that is still learning: counts, and no bound."""

    rows: int
    updates: int
    converged: bool = False
    stop_reason: StopReason = "stream"

    def __str__(self) -> str:
        return f"still learning; {counted(self.updates, 'update')} in {counted(self.rows, 'row')}"


ASSIGNED = GapCertificate(False, "assigned", objective=math.inf, lower_bound=0.0, gap=1.0)
"""The certificate of coefficients that the user has assigned, of which nothing is proved."""


def relative_gap(objective: float, lower_bound: float) -> float:
    """Return the relative duality gap. Only a non-convex problem has a negative objective.

    >>> relative_gap(10.0, 9.0), relative_gap(math.inf, 9.0), relative_gap(0.0, 0.0)
    (0.1, 1.0, 0.0)
    """
    if objective <= lower_bound:
        return 0.0
    return (objective - lower_bound) / abs(objective) if 0 < abs(objective) < math.inf else 1.0

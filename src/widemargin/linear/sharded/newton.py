"""Newton's method on the primal of `linear.problem`, from nothing but sums over blocks.

It stops on the duality gap. The bound takes a pass of its own, since the factors that balance the
multipliers are known only once all of them have been summed. The hinge is smoothed over a band of
scores, which narrows whenever the smoothing is most of the gap. Both ends of the gap are always
those of the true hinge.
"""

import math
from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from widemargin.core.certificates import GapCertificate, StopReason, relative_gap
from widemargin.core.driver import Limits, Record, Step, drive, estimate_progress
from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats
from widemargin.linear.fit import Objective, check_size
from widemargin.linear.model import LinearModel
from widemargin.linear.penalty import Penalty
from widemargin.linear.sharded import reductions
from widemargin.linear.sharded.risks import Aim, risk_of
from widemargin.linear.sharded.step import Quadratic
from widemargin.numerics import losses
from widemargin.numerics.blocks import Blocks, Job, Sums

_LENGTHS = np.array([0.1, 0.3, 0.6, 1.0, 1.5, 3.0])
_NARROWING, _MOSTLY = 0.3, 0.6
_PATIENCE = 40  # steps in which the gap must halve


@dataclass(frozen=True, eq=False)
class NewtonState:
    """All that a fit needs in order to go on."""

    planes: Floats
    band: float = 0.25
    """As in `Aim`."""

    @classmethod
    def origin(cls, width: int, count: int) -> "NewtonState":
        check_size(count, width)
        return cls(np.zeros((width + 1, count)))

    def model(self) -> LinearModel:
        return LinearModel(self.planes[:-1].T.copy(), self.planes[-1].copy())


class HeldOutScores(NamedTuple):
    """The held-out rows of positive weight, sorted by fold hash, which no sharding changes."""

    fold_hash: Floats
    targets: Floats
    weights: Floats
    scores: Floats
    """Of shape (n_held_out, n_outputs)."""


@dataclass(frozen=True)
class ShardedFit:
    state: NewtonState
    certificate: GapCertificate
    history: list[Record]


def check_objective(objective: Objective, multinomial: bool) -> None:
    """Refuse by name what cannot be solved over blocks."""
    is_hinge = objective.loss == losses.HINGE
    obstacles = {
        "C=inf": math.isinf(objective.C),
        "multi_class='crammer_singer'": multinomial and is_hinge,
        "loss='absolute_error'": objective.loss == losses.ABSOLUTE_ERROR,
        "A pure L1 penalty": objective.l1_ratio == 1,
        "The elastic net with loss='hinge'": is_hinge and objective.l1_ratio > 0,
    }
    for name in filter(obstacles.get, obstacles):
        raise InputError(f"{name} needs all the rows in memory, on one machine.")


@dataclass
class ShardedFitter:
    """A problem over blocks of rows and their `Lesson`."""

    blocks: Blocks
    objective: Objective
    multinomial: bool
    held_out: tuple[float, float] = (0.0, 0.0)
    pass_count: int = 0

    def fit(
        self,
        start: NewtonState,
        tol: float,
        limits: Limits,
        note: Callable[[NewtonState], None] | None = None,
    ) -> ShardedFit:
        """``note`` is told of each step."""
        outcome = drive(self._steps(start, tol, note), limits)
        position, objective, bound = outcome.state
        gap, reason = relative_gap(objective, bound), outcome.stop_reason
        certificate = GapCertificate(reason == "converged", reason, objective, bound, gap)
        return ShardedFit(position, certificate, outcome.history)

    def score_held_out(self, position: NewtonState) -> HeldOutScores:
        """Score the held-out rows in one pass."""
        job = partial(reductions.score_held_out, self._aim(position), position.planes)
        table = np.vstack(self.total(job)[0])
        table = table[table[:, 0].argsort()]
        return HeldOutScores(table[:, 0], table[:, 1], table[:, 2], table[:, 3:])

    def total(self, job: Job[Sums]) -> Sums:
        self.pass_count += 1
        return self.blocks.total(job)

    def _steps(
        self, position: NewtonState, tol: float, note: Callable[[NewtonState], None] | None
    ) -> Generator[Step[tuple[NewtonState, float, float]], None, None]:
        l2 = 1 - self.objective.l1_ratio
        penalty = Penalty(self.objective.l1_ratio / l2, 1.0)
        best, least, bound, milestone, waited = position, math.inf, 0.0, 1.0, 0
        while True:
            aim, planes = self._aim(position), position.planes
            survey = self.total(partial(reductions.survey, aim, planes))
            risk, lower = self._certify(aim, planes, survey, penalty)
            upper = penalty.of(planes[:-1]) + risk
            if l2 * upper <= least:
                best, least = position, l2 * upper
            bound = min(max(bound, l2 * lower), least)
            gap = relative_gap(least, bound)
            milestone, waited = (gap, 0) if gap <= milestone / 2 else (milestone, waited + 1)
            reason: StopReason | None = "stalled" if waited > _PATIENCE else None
            facts: Record = {
                "passes": self.pass_count,
                "objective": least,
                "lower_bound": bound,
                "gap": gap,
            }
            yield Step(
                (best, least, bound),
                facts,
                estimate_progress(gap, tol),
                "converged" if gap <= tol else reason,
            )

            if aim.band and _rounding(risk, planes, survey) > _MOSTLY * (upper - lower):
                position = replace(position, band=_NARROWING * position.band)
                aim = aim._replace(narrowing=_NARROWING)
                survey = self.total(partial(reductions.survey, aim, planes))
            is_free = self.objective.fit_intercept
            step = Quadratic(self, aim, planes, survey, is_free).minimise(penalty.l1)
            length = self._search_line(self._aim(position), planes, step, survey, penalty)
            position = replace(position, planes=planes + length * step)
            if note:
                note(position)

    def _aim(self, position: NewtonState) -> Aim:
        """Dividing the whole objective by l2 leaves the plain L2 penalty."""
        loss, C = self.objective.loss, self.objective.C / (1 - self.objective.l1_ratio)
        band = 0.0 if losses.is_smooth(loss) else position.band
        return Aim(loss, position.planes.shape[1], self.multinomial, C, self.held_out, band)

    def _certify(
        self, aim: Aim, planes: Floats, survey: reductions.Survey, penalty: Penalty
    ) -> tuple[float, float]:
        """Return the true risk, and a bound on the objective."""
        is_free = self.objective.fit_intercept
        factors = risk_of(aim).balancing_factors(survey.flows) if is_free else None
        (risk, dual_sum), image = self.total(partial(reductions.certify, aim, planes, factors))
        # Dual values are concave and zero at zero, so a share of β has at least that share of them.
        bound = penalty.bound(lambda share: share * float(dual_sum), image[:-1])
        return float(risk), bound

    def _search_line(
        self, aim: Aim, planes: Floats, step: Floats, survey: reductions.Survey, penalty: Penalty
    ) -> float:
        """Take the slope at several lengths in one pass, and find between them where it is zero."""
        along, squared = penalty.along(planes[:-1], step[:-1])
        at_start = along - float(np.vdot(survey.image, step))
        lengths = _LENGTHS[_LENGTHS <= 1] if penalty.l1 else _LENGTHS
        while at_start < 0 and lengths[0] > 1e-12:
            (slopes,) = self.total(partial(reductions.slopes, aim, planes, step, lengths))
            slopes += along + lengths * squared
            if penalty.l1 and slopes[-1] <= -0.25 * at_start:  # a whole step keeps its zeros
                return float(lengths[-1])
            if slopes[0] < 0:
                return float(np.interp(0, slopes, lengths))
            lengths = lengths * (lengths[0] / lengths[-1])
        return 0.0


def _rounding(risk: float, planes: Floats, survey: reductions.Survey) -> float:
    """Return the gap that solving the rounded hinge would leave: Σ loss − |β| + β·score."""
    return risk - float(survey.flows.sum() - np.vdot(survey.image, planes))

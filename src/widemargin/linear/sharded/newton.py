"""Newton's method on the primal of `linear.problem`, using nothing but sums over blocks of rows.

Unlike the in-memory solvers it keeps no state for a row, so the rows may be on disk or on a
cluster. It stops on the duality gap. The lower bound takes a pass of its own, since the factors
that make the multipliers feasible are known only once all of them have been summed. The hinge is
smoothed, less and less whenever the smoothing accounts for most of the gap. The objective and the
bound are always those of the true hinge.
"""

import math
from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from widemargin.core.certificates import GapCertificate, StopReason, relative_gap
from widemargin.core.driver import Limits, Record, Step, drive, estimate_progress
from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats
from widemargin.linear.fit import Objective, check_model_size
from widemargin.linear.model import LinearModel
from widemargin.linear.penalty import Penalty
from widemargin.linear.sharded import reductions
from widemargin.linear.sharded.reductions import GradientStatistics
from widemargin.linear.sharded.reductions import HeldOutScores as HeldOutScores
from widemargin.linear.sharded.risks import LossSettings, risk_type
from widemargin.linear.sharded.step import QuadraticModel
from widemargin.numerics import losses
from widemargin.numerics.blocks import Blocks, Job, Sums

_TRIAL_STEP_SIZES = np.array([0.1, 0.3, 0.6, 1.0, 1.5, 3.0])
_MIN_STEP_SIZE = 1e-12
_SMOOTHING_DECAY = 0.3
_MAX_SMOOTHING_FRACTION = 0.6  # of the duality gap
_PATIENCE = 40  # steps within which the gap must halve


@dataclass(frozen=True, eq=False)
class NewtonState:
    """All that a fit needs in order to resume."""

    params: Floats
    """Of shape (n_features + 1, n_outputs): the coefficients, then a row of intercepts."""
    smoothing: float = 0.25
    """The width, in scores, over which a hinge's kink is smoothed."""

    @classmethod
    def origin(cls, n_features: int, n_outputs: int) -> Self:
        """Return the cold start."""
        check_model_size(n_outputs, n_features)
        return cls(np.zeros((n_features + 1, n_outputs)))

    def model(self) -> LinearModel:
        return LinearModel(self.params[:-1].T.copy(), self.params[-1].copy())


@dataclass(frozen=True)
class ShardedFit:
    """The result of a fit over blocks."""

    state: NewtonState
    certificate: GapCertificate
    history: list[Record]


class _Best(NamedTuple):
    """The best state so far with its objective, and the best lower bound."""

    state: NewtonState
    objective: float
    lower_bound: float


def check_objective(objective: Objective, multinomial: bool) -> None:
    """Raise InputError, naming the setting, if the objective cannot be minimised over blocks."""
    is_hinge = objective.loss == losses.HINGE
    unsupported = {
        "C=inf": math.isinf(objective.C),
        "multi_class='crammer_singer'": multinomial and is_hinge,
        "loss='absolute_error'": objective.loss == losses.ABSOLUTE_ERROR,
        "A pure L1 penalty": objective.l1_ratio == 1,
        "The elastic net with loss='hinge'": is_hinge and objective.l1_ratio > 0,
    }
    for setting, applies in unsupported.items():
        if applies:
            raise needs_memory(setting)


def needs_memory(setting: str) -> InputError:
    """Return the error for a setting that only the in-memory solvers support."""
    return InputError(f"{setting} needs all the rows in memory, on one machine.")


@dataclass
class ShardedFitter:
    """Fits a linear model to blocks of rows, each paired with its `BlockTargets`.

    Internally the objective is divided by 1 − l1_ratio, which makes the L2 coefficient 1.
    """

    blocks: Blocks
    objective: Objective
    multinomial: bool
    held_out: tuple[float, float] = (0.0, 0.0)
    """Rows whose fold hash falls in this half-open range are held out."""
    n_passes: int = 0

    def fit(
        self,
        start: NewtonState,
        tol: float,
        limits: Limits,
        on_step: Callable[[NewtonState], None] | None = None,
    ) -> ShardedFit:
        """Fit until the relative duality gap is at most ``tol``. ``on_step`` sees each state."""
        outcome = drive(self._steps(start, tol, on_step), limits)
        state, objective, lower_bound = outcome.state
        gap = relative_gap(objective, lower_bound)
        reason = outcome.stop_reason
        certificate = GapCertificate(reason == "converged", reason, objective, lower_bound, gap)
        return ShardedFit(state, certificate, outcome.history)

    def score_held_out(self, state: NewtonState) -> HeldOutScores:
        """Score the held-out rows, sorted by fold hash so that no sharding changes their order."""
        job = partial(reductions.score_held_out, self._loss_settings(state), state.params)
        (parts,) = self.total(job)
        held_out = HeldOutScores(*(np.concatenate(field) for field in zip(*parts, strict=True)))
        order = held_out.fold_hash.argsort(kind="stable")
        return HeldOutScores(*(field[order] for field in held_out))

    def total(self, job: Job[Sums]) -> Sums:
        """Make one pass over the blocks, and count it."""
        self.n_passes += 1
        return self.blocks.total(job)

    @property
    def _scale(self) -> float:
        """The divisor of the objective."""
        return self.objective.penalty.l2

    @property
    def _penalty(self) -> Penalty:
        return Penalty(self.objective.penalty.l1 / self._scale, 1.0)

    def _loss_settings(self, state: NewtonState) -> LossSettings:
        loss = self.objective.loss
        return LossSettings(
            loss,
            n_outputs=state.params.shape[1],
            multinomial=self.multinomial,
            C=self.objective.C / self._scale,
            held_out=self.held_out,
            smoothing=0.0 if losses.is_smooth(loss) else state.smoothing,
        )

    def _steps(
        self, state: NewtonState, tol: float, on_step: Callable[[NewtonState], None] | None
    ) -> Generator[Step[_Best], None, None]:
        best = _Best(state, math.inf, 0.0)
        gap_to_halve = 1.0
        slow_steps = 0
        while True:
            settings = self._loss_settings(state)
            params = state.params
            statistics = self.total(partial(reductions.gradient_statistics, settings, params))
            risk, dual = self._risk_and_lower_bound(settings, params, statistics)
            primal = self._penalty.value(params[:-1]) + risk
            best = _update_best(best, state, self._scale * primal, self._scale * dual)

            gap = relative_gap(best.objective, best.lower_bound)
            if gap <= gap_to_halve / 2:
                gap_to_halve = gap
                slow_steps = 0
            else:
                slow_steps += 1
            stop_reason: StopReason | None = None
            if gap <= tol:
                stop_reason = "converged"
            elif slow_steps > _PATIENCE:
                stop_reason = "stalled"
            record: Record = {
                "passes": self.n_passes,
                "objective": best.objective,
                "lower_bound": best.lower_bound,
                "gap": gap,
            }
            yield Step(best, record, estimate_progress(gap, tol), stop_reason)

            max_smoothing_gap = _MAX_SMOOTHING_FRACTION * (primal - dual)
            if settings.smoothing and _smoothing_gap(risk, params, statistics) > max_smoothing_gap:
                state = replace(state, smoothing=_SMOOTHING_DECAY * state.smoothing)
                settings = settings._replace(smoothing_decay=_SMOOTHING_DECAY)
                statistics = self.total(partial(reductions.gradient_statistics, settings, params))
            model = QuadraticModel(self, settings, params, statistics, self.objective.fit_intercept)
            step = model.minimise(self._penalty.l1)
            del model  # and its Gram matrices, before the next are summed
            step_size = self._line_search(state, step, statistics)
            state = replace(state, params=params + step_size * step)
            if on_step:
                on_step(state)

    def _risk_and_lower_bound(
        self, settings: LossSettings, params: Floats, statistics: GradientStatistics
    ) -> tuple[float, float]:
        """Return the unsmoothed risk, and a lower bound on the objective."""
        factors = None
        if self.objective.fit_intercept:
            factors = risk_type(settings).balancing_factors(statistics.multiplier_totals)
        job = partial(reductions.duality_gap_terms, settings, params, factors)
        risk, dual_sum, Xt_dual = self.total(job)
        # Dual values are concave and zero at zero, so t·β has at least t times their sum.
        return risk, self._penalty.lower_bound(lambda scale: scale * dual_sum, Xt_dual[:-1])

    def _line_search(
        self, state: NewtonState, step: Floats, statistics: GradientStatistics
    ) -> float:
        """Return a step size, by computing the slope at several in one pass and interpolating."""
        penalty = self._penalty
        params = state.params
        slopes_at = partial(
            reductions.directional_derivatives, self._loss_settings(state), params, step
        )
        penalty_slope, penalty_curvature = penalty.directional_derivatives(params[:-1], step[:-1])
        decrement = float(np.vdot(statistics.Xt_dual, step)) - penalty_slope
        step_sizes = _TRIAL_STEP_SIZES[_TRIAL_STEP_SIZES <= 1] if penalty.l1 else _TRIAL_STEP_SIZES
        while decrement > 0 and step_sizes[0] > _MIN_STEP_SIZE:
            (slopes,) = self.total(partial(slopes_at, step_sizes))
            slopes += penalty_slope + step_sizes * penalty_curvature
            if penalty.l1 and slopes[-1] <= 0.25 * decrement:  # a full step keeps its exact zeros
                return float(step_sizes[-1])
            if slopes[0] < 0:
                return float(np.interp(0, slopes, step_sizes))
            step_sizes = step_sizes * (step_sizes[0] / step_sizes[-1])
        return 0.0


def _update_best(best: _Best, state: NewtonState, objective: float, lower_bound: float) -> _Best:
    if objective <= best.objective:
        best = best._replace(state=state, objective=objective)
    return best._replace(lower_bound=min(max(best.lower_bound, lower_bound), best.objective))


def _smoothing_gap(risk: float, params: Floats, statistics: GradientStatistics) -> float:
    """Return the gap that would remain at the smoothed hinge's optimum: Σ loss − |β| + β·score."""
    return risk - float(statistics.multiplier_totals.sum() - np.vdot(statistics.Xt_dual, params))

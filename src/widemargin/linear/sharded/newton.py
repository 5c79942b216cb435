"""A quasi-Newton method on the primal of `linear.problem`, using only sums over blocks of rows.

Unlike the in-memory solvers it keeps no state for a row, so the rows may be on disk or on a
cluster. Each step is one pass, which tries a point and also sums the terms of a lower bound. With
an intercept that bound is for the point before, since the factors that make the multipliers
feasible are known only once all of them have been summed.

The hinge is smoothed, less and less whenever the smoothing accounts for most of the gap. The
objective and the bound are always those of the true hinge.
"""

import math
from collections.abc import Callable, Generator, Iterator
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
from widemargin.linear.sharded.curvature import (
    Curvature,
    DiagonalCurvature,
    GramCurvature,
    uses_gram_matrices,
)
from widemargin.linear.sharded.reductions import DualPoint, Query, RiskSums
from widemargin.linear.sharded.reductions import HeldOutScores as HeldOutScores
from widemargin.linear.sharded.risks import LossSettings, risk_type
from widemargin.linear.sharded.step import QuasiNewtonModel
from widemargin.numerics import losses
from widemargin.numerics.blocks import Blocks, Job, Sums

_SUFFICIENT_DECREASE = 1e-4  # Armijo's fraction of the decrease that the slope predicts
_ROUNDING = 1e-13  # of the objective
_MIN_STEP_SIZE = 1e-12
_SMOOTHING_DECAY = 0.3
_MAX_SMOOTHING_FRACTION = 0.6  # of the duality gap
_MIN_FEATURES_TO_REUSE_GRAM = 64
_PATIENCE = 300  # passes within which the gap must halve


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


class _Evaluation(NamedTuple):
    """What one pass found. The objectives and the bound are divided by the L2 coefficient."""

    state: NewtonState
    sums: RiskSums
    curvature: Curvature
    """That of an earlier point, if this pass did not sum it."""
    objective: float
    smoothed_objective: float
    lower_bound: float

    def is_too_smooth(self) -> bool:
        """Return whether the hinge's smoothing accounts for most of the duality gap."""
        # The gap that would remain at the smoothed optimum is Σ loss − |β| + β·score.
        sums = self.sums
        scores_term = float(np.vdot(sums.Xt_dual, self.state.params))
        smoothing_gap = sums.risk - float(sums.multiplier_totals.sum()) + scores_term
        return smoothing_gap > _MAX_SMOOTHING_FRACTION * (self.objective - self.lower_bound)


def check_objective(objective: Objective, multinomial: bool) -> None:
    """Raise InputError, naming the setting, if the objective cannot be minimised over blocks."""
    is_hinge = objective.loss == losses.HINGE
    unsupported = {
        "A fit with no penalty": not objective.is_penalised,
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
        evaluations = self._evaluations(state)
        best = _update_best(_Best(state, math.inf, 0.0), next(evaluations), self._scale)
        gap_to_halve = 1.0
        slow_steps = 0
        for found in evaluations:
            best = _update_best(best, found, self._scale)
            if on_step:
                on_step(replace(best.state, smoothing=found.state.smoothing))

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

    def _evaluations(self, start: NewtonState) -> Iterator[_Evaluation]:
        """Minimise the objective for ever, and yield what each pass found."""
        is_smoothed = not losses.is_smooth(self.objective.loss)
        current = self._evaluate(start, None)
        if self.objective.fit_intercept and uses_gram_matrices(start.params):
            current = self._evaluate(start, current)  # now that their centres are known
        yield current
        while True:
            model = QuasiNewtonModel(self._penalty.l1, self.multinomial, self._reuses_gram(start))
            state = current.state
            while accepted := (yield from self._line_search(current, model)):
                current = accepted
                state = current.state
                if is_smoothed and current.is_too_smooth():
                    state = replace(state, smoothing=_SMOOTHING_DECAY * state.smoothing)
                    break
            current = self._evaluate(state, current)
            yield current

    def _reuses_gram(self, state: NewtonState) -> bool:
        """Return whether a Gram matrix costs more than a pass, and changes smoothly as w does."""
        return (
            uses_gram_matrices(state.params)
            and len(state.params) > _MIN_FEATURES_TO_REUSE_GRAM
            and not (self.objective.l1_ratio or losses.has_margin(self.objective.loss))
        )

    def _line_search(
        self, current: _Evaluation, model: QuasiNewtonModel
    ) -> Generator[_Evaluation, None, _Evaluation | None]:
        """Backtrack from the model's full step. Yield each trial, and return any that succeeds."""
        params = current.state.params
        step_of_size = model.search_path(params, current.sums.Xt_dual, current.curvature)
        step_size = 1.0
        while step_size > _MIN_STEP_SIZE:
            step = step_of_size(step_size)
            slope, curvature = self._penalty.directional_derivatives(params[:-1], step[:-1])
            decrement = float(np.vdot(current.sums.Xt_dual, step)) - slope
            if not decrement > 0:
                step_size /= 2
                continue
            state = replace(current.state, params=params + step)
            trial = self._evaluate(state, current, wants_curvature=model.wants_curvature)
            yield trial
            increase = trial.smoothed_objective - current.smoothed_objective
            if abs(increase) <= _ROUNDING * current.smoothed_objective:
                # Slopes still show a change that rounding hides (Hager and Zhang, 2005).
                final_slope = slope + curvature - float(np.vdot(trial.sums.Xt_dual, step))
                increase = (final_slope - decrement) / 2
            if increase <= -_SUFFICIENT_DECREASE * decrement:
                return trial
            step_size *= max(0.1, decrement / (2 * (increase + decrement)))  # a parabola's minimum
        return None

    def _evaluate(
        self, state: NewtonState, previous: _Evaluation | None, *, wants_curvature: bool = True
    ) -> _Evaluation:
        """Make one pass."""
        fit_intercept = self.objective.fit_intercept
        query = self._query(state, previous, wants_curvature)
        sums = self.total(partial(reductions.sum_risk, query))
        if previous and not wants_curvature:
            curvature = previous.curvature.carried_over(sums.curvature_totals)
        elif query.gram_centres is None:
            curvature = DiagonalCurvature(sums, fit_intercept)
        else:
            curvature = GramCurvature(sums, fit_intercept, query.gram_centres)
        lower_bound = 0.0
        if query.dual_point or not fit_intercept:
            Xt_dual = sums.Xt_dual_point if query.dual_point else sums.Xt_dual
            # Dual values are concave and zero at zero, so t·β has at least t times their sum.
            lower_bound = self._penalty.lower_bound(lambda t: t * sums.dual_sum, Xt_dual[:-1])
        penalty = self._penalty.value(state.params[:-1])
        return _Evaluation(
            state, sums, curvature, penalty + sums.risk, penalty + sums.smoothed_risk, lower_bound
        )

    def _query(
        self, state: NewtonState, previous: _Evaluation | None, wants_curvature: bool
    ) -> Query:
        settings = self._loss_settings(state)
        dual_point = centres = None
        if not self.objective.fit_intercept:
            centres = np.zeros(state.params[:-1].shape)
        elif previous:
            centres = previous.curvature.centres
            factors = risk_type(settings).balancing_factors(previous.sums.multiplier_totals)
            earlier = previous.state
            dual_point = DualPoint(self._loss_settings(earlier), earlier.params, factors)
        gram_centres = centres if uses_gram_matrices(state.params) else None
        return Query(settings, state.params, dual_point, wants_curvature, gram_centres)


def _update_best(best: _Best, found: _Evaluation, scale: float) -> _Best:
    if scale * found.objective <= best.objective:
        best = best._replace(state=found.state, objective=scale * found.objective)
    lower_bound = max(best.lower_bound, scale * found.lower_bound)
    return best._replace(lower_bound=min(lower_bound, best.objective))

"""Fit a linear model in memory: one problem for each output, or one multinomial problem."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import cast

import numpy as np
from numpy.typing import NDArray

from widemargin.core.certificates import GapCertificate, relative_gap
from widemargin.core.deadline import time_limit
from widemargin.core.driver import Limits, Record, drive
from widemargin.core.exceptions import InputError, NotSeparableError
from widemargin.core.labels import ABSENT_CLASS_SCORE, Classes
from widemargin.core.types import Floats
from widemargin.linear.feature_scales import scale_features
from widemargin.linear.hard_margin import ADVICE, HardMarginProblem
from widemargin.linear.model import LinearModel
from widemargin.linear.multinomial import MAX_MULTINOMIAL_CLASSES, MultinomialProblem
from widemargin.linear.offsets import centre_offset_columns
from widemargin.linear.one_vs_rest import one_vs_rest_steps, sum_bounds
from widemargin.linear.outputs import OutputTargets, with_absent_classes
from widemargin.linear.penalty import Penalty
from widemargin.linear.problem import LossTerms, PrimalDual, Problem
from widemargin.linear.row_space import RowSpace, is_worthwhile
from widemargin.linear.solver_selection import (
    Method,
    SolverSettings,
    SolverState,
    ignores_offsets,
    run_solvers,
)
from widemargin.numerics import losses
from widemargin.numerics.matvec import pass_cost
from widemargin.numerics.memory import require
from widemargin.numerics.rows import Rows, Sparse
from widemargin.numerics.threads import ThreadPool

MAX_COEFFICIENTS = 2**30
"""The limit on n_outputs × n_features: 8 GB of coefficients."""

_MAX_CONCURRENT_SIZE = 2**20  # n_samples + n_features, summed over the problems in progress
_MIN_PARALLEL_COST = 2**17  # of a pass over X; below it, threads would mostly wait for the GIL
_WORKING_VECTORS = 10  # of length n_features, that a solver holds
_MULTINOMIAL_BYTES = 128  # for each class, times n_samples + n_features
_MULTINOMIAL_KEY = -1  # in place of an output's index, among the warm starts


@dataclass(frozen=True)
class Objective:
    """C·Σ sᵢ·loss + r·‖w‖₁ + (1 − r)·½‖w‖², where sᵢ is the sample weight and r is ``l1_ratio``.

    An infinite C means a hard margin under a hinge, and under another loss Σ sᵢ·loss alone.
    """

    loss: int
    C: float
    fit_intercept: bool = True
    l1_ratio: float = 0.0
    epsilon: float = 0.0
    """The error that a regression loss ignores."""

    @property
    def is_penalised(self) -> bool:
        return math.isfinite(self.C) or losses.has_margin(self.loss)

    @property
    def penalty(self) -> Penalty:
        return Penalty(self.l1_ratio, 1 - self.l1_ratio) if self.is_penalised else Penalty(0.0, 0.0)

    def terms(self, targets: Floats, sample_weight: Floats) -> LossTerms:
        """Return the rows' terms of the risk."""
        C = self.C if self.is_penalised else 1.0
        return LossTerms(self.loss, targets, C * sample_weight, self.epsilon)

    def problem(self, rows: Rows, targets: Floats, sample_weight: Floats) -> Problem:
        """Return the problem of minimising this objective for one output."""
        if math.isinf(self.C) and self.is_penalised:  # both hinge losses are then the same
            terms = LossTerms(losses.HINGE, targets, np.where(sample_weight > 0, math.inf, 0.0))
            return HardMarginProblem(rows, terms, self.fit_intercept)
        return Problem(rows, self.terms(targets, sample_weight), self.fit_intercept, *self.penalty)


@dataclass(frozen=True)
class LinearFit:
    """The result of fitting a linear model."""

    model: LinearModel
    certificate: GapCertificate
    history: list[Record]
    warm_starts: Mapping[int, PrimalDual] = field(default_factory=dict)
    """Each problem's solution, from which a later fit can start, if the fitter was to keep them."""

    def scaled(self, factor: float) -> "LinearFit":
        """Return the same fit, reported for its objective times a constant."""
        certificate = replace(
            self.certificate,
            objective=factor * self.certificate.objective,
            lower_bound=factor * self.certificate.lower_bound,
        )
        history = [
            record | {name: factor * float(record[name]) for name in ("objective", "lower_bound")}
            for record in self.history
        ]
        return LinearFit(self.model, certificate, history, self.warm_starts)


def join_fits(fits: Sequence[LinearFit]) -> LinearFit:
    """Return one fit with the outputs of several. Its history is theirs, one after another."""
    objective = sum(fit.certificate.objective for fit in fits)
    lower_bound = sum(fit.certificate.lower_bound for fit in fits)
    worst = min((fit.certificate for fit in fits), key=lambda certificate: certificate.converged)
    gap = relative_gap(objective, lower_bound)
    return LinearFit(
        LinearModel.stack([fit.model for fit in fits]),
        replace(worst, objective=objective, lower_bound=lower_bound, gap=gap),
        [record for fit in fits for record in fit.history],
    )


@dataclass(frozen=True)
class LinearFitter:
    """Fits linear models with given settings to rows in memory."""

    objective: Objective
    settings: SolverSettings
    limits: Limits
    pool: ThreadPool
    warm_starts: Mapping[int, PrimalDual] | None = None
    """Those of an earlier fit, or empty. With None, the fit does not keep its multipliers."""

    def fit_one_vs_rest(
        self,
        rows: Rows,
        outputs: OutputTargets,
        scales: NDArray[np.float32] | None = None,
        method: Method | None = None,
    ) -> LinearFit:
        """Fit each output independently. The certificate sums over them.

        With ``scales``, output k is fitted to sparse rows times ``scales[k]``, and the certificate
        is that of those problems. The coefficients that are returned apply to the unscaled rows.
        A ``method`` takes the place of the solvers that the settings would select.
        """
        check_model_size(outputs.n_outputs, rows.n_features)
        to_fit = outputs.to_fit
        if not to_fit:
            raise InputError("No label is present in some rows and absent in others.")

        def make_problem(k: int) -> Problem:
            own = rows if scales is None else scale_features(cast(Sparse, rows), scales[k])
            return self.objective.problem(own, *outputs.targets_and_weights(k))

        # Threads share the products of a single problem, or else take a problem each.
        pool = self.pool if len(to_fit) == 1 else self.pool.serial()
        if method is None:
            method = self._select_method(rows, len(to_fit)) if scales is None else run_solvers
        runs = (self._run(partial(make_problem, k), k, method, pool) for k in to_fit)
        if self.limits.max_iter is None and self.limits.max_time is None:
            problem_size = rows.n_samples + rows.n_features
            max_concurrent = max(self.pool.workers, _MAX_CONCURRENT_SIZE // problem_size)
        else:  # a limit may end the fit at any step, and by then every problem must have begun
            max_concurrent = len(to_fit)
        scheduler = self.pool if pass_cost(rows) >= _MIN_PARALLEL_COST else self.pool.serial()
        solutions, certificate, history = self._drive(runs, len(to_fit), max_concurrent, scheduler)

        coef = np.zeros((outputs.n_outputs, rows.n_features))
        intercept = np.empty(outputs.n_outputs)
        for k, constant in outputs.constants.items():
            intercept[k] = constant
        warm_starts = {}
        for k, solution in zip(to_fit, solutions, strict=True):
            coef[k] = solution.coef
            intercept[k] = solution.intercept
            if self.warm_starts is not None:  # a view of coef, which may be most of the memory
                warm_starts[k] = replace(solution, coef=coef[k])
        if scales is not None:
            coef = coef * scales
        return LinearFit(LinearModel(coef, intercept), certificate, history, warm_starts)

    def fit_multinomial(self, rows: Rows, classes: Classes, sample_weight: Floats) -> LinearFit:
        """Fit one problem over all the classes that have weight."""
        present = classes.present(sample_weight)
        n_classes = len(present)
        _check_multinomial_size(n_classes, rows)
        # The rows of an absent class have no weight, so any valid code will do for them.
        codes = np.searchsorted(present, classes.codes).clip(max=n_classes - 1)
        objective = self.objective
        terms = objective.terms(codes.astype(np.float64), sample_weight)
        l1, l2 = objective.penalty
        problem = MultinomialProblem(rows, terms, objective.fit_intercept, l1, l2, n_classes)
        method = self._select_method(rows, n_classes)
        run = self._run(lambda: problem, _MULTINOMIAL_KEY, method, self.pool)
        (solution,), certificate, history = self._drive([run], 1, 1, self.pool)

        model = LinearModel(solution.coef.T, solution.intercept)
        model = with_absent_classes(model, present, classes.count)
        if classes.count == 2:
            model = LinearModel(np.diff(model.coef, axis=0), np.diff(model.intercept))
        warm_starts = {} if self.warm_starts is None else {_MULTINOMIAL_KEY: solution}
        return LinearFit(model, certificate, history, warm_starts)

    def _select_method(self, rows: Rows, n_outputs: int) -> Method:
        """Return what solves the problems: on centred columns, if offsets would slow it."""
        if math.isinf(self.objective.C):
            return run_solvers
        may_centre = self.objective.fit_intercept and not ignores_offsets(rows, self.settings)
        if may_centre and (centred := centre_offset_columns(rows, self.pool)):
            return partial(centred.run_solvers, method=self._select_space(centred.rows, n_outputs))
        return self._select_space(rows, n_outputs)

    def _select_space(self, rows: Rows, n_outputs: int) -> Method:
        """Return what solves the problems on these rows: in their span, if that is best."""
        objective = self.objective
        if objective.l1_ratio or self.settings.solver != "auto":
            return run_solvers
        if not is_worthwhile(rows, objective.loss, n_outputs):
            return run_solvers
        space = RowSpace(rows, objective.fit_intercept, self.pool)
        return space.run_solvers if space.rank else run_solvers

    def _run(
        self,
        make_problem: Callable[[], Problem],
        key: int,
        method: Method,
        pool: ThreadPool,
    ) -> Iterator[SolverState]:
        """Solve a problem, which is made only at the first step, on the thread that takes it."""
        problem = make_problem()
        warm_start = self.warm_starts.get(key) if self.warm_starts else None
        start = _starting_point(problem, warm_start)
        if self.limits.max_iter == 0:
            yield SolverState(problem.assess(start, pool).iterate, "newton")
        else:
            yield from method(problem, start, self.settings, pool)

    def _drive(
        self,
        runs: Iterable[Iterator[SolverState]],
        n_problems: int,
        max_concurrent: int,
        pool: ThreadPool,
    ) -> tuple[list[PrimalDual], GapCertificate, list[Record]]:
        """Run all problems to the end, and return their solutions, certificate and history."""
        steps = one_vs_rest_steps(
            runs,
            n_problems,
            pool,
            tol=self.settings.tol,
            max_concurrent=max_concurrent,
            keep_multipliers=self.warm_starts is not None,
        )
        with time_limit(self.limits.max_time):
            outcome = drive(steps, self.limits)
        objective, lower_bound = sum_bounds(outcome.state)
        if math.isinf(objective) and outcome.stop_reason == "stalled":
            raise NotSeparableError(f"No hyperplane was found that separates the classes. {ADVICE}")
        gap = relative_gap(objective, lower_bound)
        reason = "converged" if gap <= self.settings.tol else outcome.stop_reason
        certificate = GapCertificate(reason == "converged", reason, objective, lower_bound, gap)
        history = outcome.history[: self.limits.max_iter]  # to assess the start is no step
        return [iterate.point for iterate in outcome.state], certificate, history


def check_model_size(n_outputs: int, n_features: int) -> None:
    """Raise InputError if a model of this shape would exceed the limit or the free memory."""
    if n_outputs * n_features > MAX_COEFFICIENTS:
        raise InputError(
            f"{n_outputs:,} classes and {n_features:,} features need more than the limit of "
            f"{MAX_COEFFICIENTS:,} coefficients. "
            "Number the features more densely, or use fewer classes."
        )
    n_bytes = 8 * n_features * (2 * n_outputs + _WORKING_VECTORS)
    require(n_bytes, f"A model of {n_features:,} features", "Number the features more densely.")


def _check_multinomial_size(n_classes: int, rows: Rows) -> None:
    if n_classes > MAX_MULTINOMIAL_CLASSES:
        raise InputError(
            f"A multinomial model takes at most {MAX_MULTINOMIAL_CLASSES:,} classes, and there are "
            f"{n_classes:,}. Use LinearSVC, which is one-vs-rest by default."
        )
    n_bytes = _MULTINOMIAL_BYTES * n_classes * (rows.n_samples + rows.n_features)
    require(n_bytes, f"A multinomial model of {n_classes:,} classes", "Use LinearSVC's default.")


def warm_starts_from(model: LinearModel) -> dict[int, PrimalDual]:
    """Return warm starts at a model's coefficients, for one-vs-rest and for a multinomial fit."""
    intercepts = np.where(model.intercept == ABSENT_CLASS_SCORE, 0.0, model.intercept)
    no_multipliers = np.empty(0)
    starts = {
        k: PrimalDual(coef, float(intercepts[k]), no_multipliers)
        for k, coef in enumerate(model.coef)
    }
    return starts | {_MULTINOMIAL_KEY: PrimalDual(model.coef.T.copy(), intercepts, no_multipliers)}


def _starting_point(problem: Problem, warm_start: PrimalDual | None) -> PrimalDual:
    """Return as much of a warm start as suits the problem: with new rows, only its primal part."""
    origin = problem.origin()
    if warm_start is None or warm_start.coef.shape != origin.coef.shape:
        return origin
    if warm_start.multipliers.shape != origin.multipliers.shape:
        warm_start = replace(warm_start, multipliers=origin.multipliers)
    if not problem.fit_intercept:
        warm_start = replace(warm_start, intercept=origin.intercept)
    return problem.normalise(warm_start)  # the multinomial solvers only keep a point normalised

"""Fit a linear model: one problem for each plane, or a joint one for all the classes."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from widemargin.core.certificates import GapCertificate, relative_gap
from widemargin.core.driver import Limits, Record, drive
from widemargin.core.exceptions import InputError, NotSeparableError
from widemargin.core.labels import ABSENT_CLASS_SCORE, Classes
from widemargin.core.types import Floats
from widemargin.linear.hard_margin import ADVICE, HardMarginProblem
from widemargin.linear.model import LinearModel
from widemargin.linear.multinomial import MAX_JOINT_CLASSES, JointProblem
from widemargin.linear.one_vs_rest import lockstep, sum_bounds
from widemargin.linear.outputs import Outputs
from widemargin.linear.problem import LossTerms, PrimalDual, Problem
from widemargin.linear.solver_selection import SolverSettings, SolverState, run_solvers
from widemargin.numerics import losses
from widemargin.numerics.memory import require
from widemargin.numerics.rows import Rows
from widemargin.numerics.threads import ThreadPool

MAX_WEIGHTS = 2**30
"""The most weights in a model, planes times columns: 8 GB of them."""

_WINDOW_CELLS = 2**20  # rows and columns, over all the planes that are being solved at once
_WORKING_VECTORS = 10
_JOINT_BYTES = 128  # for each class, and each row or column


@dataclass(frozen=True)
class Objective:
    """What to minimise: C·Σ sᵢ·loss + r·‖w‖₁ + (1 − r)·½‖w‖², with sᵢ the row's weight."""

    loss: int
    C: float
    fit_intercept: bool = True
    l1_ratio: float = 0.0

    def problem(self, rows: Rows, targets: Floats, weights: Floats) -> Problem:
        if math.isinf(self.C):  # no row may fall short, so both hinges are the same
            terms = LossTerms(losses.HINGE, targets, np.where(weights > 0, math.inf, 0.0))
            return HardMarginProblem(rows, terms, self.fit_intercept)
        terms = LossTerms(self.loss, targets, self.C * weights)
        return Problem(rows, terms, self.fit_intercept, self.l1_ratio, 1 - self.l1_ratio)


@dataclass(frozen=True)
class LinearFit:
    model: LinearModel
    certificate: GapCertificate
    history: list[Record]
    points: dict[int, PrimalDual]
    """Where each solver stopped, from which a later fit can start."""


@dataclass(frozen=True)
class LinearFitter:
    """All of a fit but its data. Given ``starts``, even none yet, it keeps its own ends."""

    objective: Objective
    settings: SolverSettings
    limits: Limits
    pool: ThreadPool
    starts: dict[int, PrimalDual] | None = None

    def fit_one_vs_rest(self, rows: Rows, outputs: Outputs) -> LinearFit:
        """Fit and certify each plane on its own."""
        check_size(outputs.count, rows.n_features)
        fitted = outputs.fitted
        if not fitted:
            raise InputError("No label is present in some rows and absent in others.")
        pool = self.pool if len(fitted) == 1 else self.pool.serial()

        def problem(k: int) -> Problem:
            return self.objective.problem(rows, *outputs.lesson(k))

        routes = (self._follow(partial(problem, k), k, pool) for k in fitted)
        # A limit may end the fit at any step, and by then every plane must have begun.
        unlimited = self.limits.max_iter is None and self.limits.max_time is None
        window = max(self.pool.workers, _WINDOW_CELLS // (rows.n_samples + rows.n_features))
        ends, certificate, history = self._drive(
            routes, len(fitted), window if unlimited else len(fitted)
        )

        weights, intercepts = np.zeros((outputs.count, rows.n_features)), np.empty(outputs.count)
        intercepts[list(outputs.constants)] = list(outputs.constants.values())
        points = {}
        for k, end in zip(fitted, ends, strict=True):
            weights[k], intercepts[k] = end.weights, end.intercept
            points[k] = replace(
                end, weights=weights[k]
            )  # shared, since they may be most of the memory
        return LinearFit(
            LinearModel(weights, intercepts),
            certificate,
            history,
            {} if self.starts is None else points,
        )

    def fit_multinomial(self, rows: Rows, classes: Classes, row_weights: Floats) -> LinearFit:
        """Fit and certify one problem over all the classes that have weight."""
        present = classes.present(row_weights)
        if len(present) > MAX_JOINT_CLASSES:
            raise InputError(
                f"A joint model takes at most {MAX_JOINT_CLASSES:,} classes, and there are "
                f"{len(present):,}. Use LinearSVC, which fits each against the rest."
            )
        size = _JOINT_BYTES * len(present) * (rows.n_samples + rows.n_features)
        require(size, f"A joint model of {len(present):,} classes", "Use LinearSVC's default.")
        codes = np.searchsorted(present, classes.codes).clip(max=len(present) - 1)
        plain = self.objective.problem(rows, codes.astype(np.float64), row_weights)
        route = self._follow(lambda: JointProblem(**vars(plain), count=len(present)), -1, self.pool)
        (end,), certificate, history = self._drive(iter([route]), 1, 1)

        weights, intercepts = (
            np.zeros((classes.count, rows.n_features)),
            np.full(classes.count, ABSENT_CLASS_SCORE),
        )
        weights[present], intercepts[present] = end.weights.T, end.intercept
        if classes.count == 2:
            weights, intercepts = np.diff(weights, axis=0), np.diff(intercepts)
        return LinearFit(
            LinearModel(weights, intercepts),
            certificate,
            history,
            {} if self.starts is None else {-1: end},
        )

    def _follow(
        self, make: Callable[[], Problem], key: int, pool: ThreadPool
    ) -> Iterator[SolverState]:
        """The problem is made only when its turn comes, and on the thread that solves it."""
        problem = make()
        yield from run_solvers(
            problem, _fitting(problem, (self.starts or {}).get(key)), self.settings, pool
        )

    def _drive(
        self, routes: Iterator[Iterator[SolverState]], count: int, window: int
    ) -> tuple[list[PrimalDual], GapCertificate, list[Record]]:
        tol, is_warm = self.settings.tol, self.starts is not None
        steps = lockstep(routes, count, self.pool, tol=tol, window=window, keep_multipliers=is_warm)
        outcome = drive(steps, self.limits)
        primal, dual = sum_bounds(outcome.state)
        if math.isinf(primal) and outcome.stop_reason == "stalled":
            raise NotSeparableError(f"No plane was found that separates the classes. {ADVICE}")
        gap = relative_gap(primal, dual)
        reason = "converged" if gap <= tol else outcome.stop_reason
        certificate = GapCertificate(reason == "converged", reason, primal, dual, gap)
        return [iterate.point for iterate in outcome.state], certificate, outcome.history


def check_size(count: int, width: int) -> None:
    if count * width > MAX_WEIGHTS:
        raise InputError(
            f"{count:,} classes and {width:,} columns need more than the limit of "
            f"{MAX_WEIGHTS:,} weights. Number the features more densely, or use fewer classes."
        )
    size = 8 * width * (2 * count + _WORKING_VECTORS)
    require(size, f"A model of {width:,} columns", "Number the features more densely.")


def _fitting(problem: Problem, start: PrimalDual | None) -> PrimalDual:
    """Keep what fits of an earlier point: its weights still do when the rows have changed."""
    origin = problem.origin()
    if start is None or start.weights.shape != origin.weights.shape:
        return origin
    if start.multipliers.shape != origin.multipliers.shape:
        start = replace(start, multipliers=origin.multipliers)
    return start if problem.fit_intercept else replace(start, intercept=origin.intercept)

"""Fit a kernel machine: solve each dual of a formulation, and gather the model and certificate.

Small duals run side by side, one to a thread. Large ones run one after another, each on all the
threads, and share one cache.
"""

import math
import time
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from widemargin.core.certificates import KernelCertificate, StopReason, relative_gap
from widemargin.core.driver import Limits, Record, Step, drive, estimate_progress
from widemargin.core.exceptions import NotSeparableError
from widemargin.core.types import Floats, Integers
from widemargin.kernels.factory import KernelFactory
from widemargin.kernels.functions import Kernel
from widemargin.kernels.operator import KernelOperator
from widemargin.linear.hard_margin import ADVICE
from widemargin.numerics.memory import free_bytes, require
from widemargin.numerics.round_robin import round_robin
from widemargin.numerics.threads import ThreadPool
from widemargin.svm.formulations import Formulation, Subproblem
from widemargin.svm.kernel_cache import Gram, Lines
from widemargin.svm.linear_start import linear_start
from widemargin.svm.model import KernelModel, linear_weights
from widemargin.svm.solver import Machine, SmoSettings, Solution

_SMALL = 4096  # rows in a dual that does better on one thread
_ROUGHEST = 1e-3  # the relative error in kernel values beyond which float32 is no use
_BYTES_PER_MULTIPLIER = 32


@dataclass(frozen=True)
class KernelFit:
    model: KernelModel
    certificate: KernelCertificate
    history: list[Record]
    iterations: Integers
    """For each decision."""


def fit_machines(
    space: KernelFactory,
    formulation: Formulation,
    C: float,
    settings: SmoSettings,
    limits: Limits,
    pool: ThreadPool,
    earlier: KernelModel | None = None,
) -> KernelFit:
    """Fit and certify, starting from an ``earlier`` model's multipliers where they fit."""
    height = len(formulation.order)
    row_bytes = 2 * (space.bytes_per_row(np.float32) + space.bytes_per_row(np.float64)) + 200
    row_bytes += _BYTES_PER_MULTIPLIER * formulation.n_lines
    require(
        height * row_bytes, f"A kernel machine on {height:,} rows", "Use fewer rows, or LinearSVC."
    )

    table = _starting_table(formulation, space.X.shape[0], earlier)
    workshop = _Workshop(space, formulation, C, table, settings, pool)
    outcome = drive(workshop.steps(limits.max_time), replace(limits, max_iter=None))
    solutions = workshop.conclude()

    intercepts = formulation.idle_intercepts.copy()
    iterations = np.zeros(len(intercepts), np.int64)
    for task, solution in zip(formulation.tasks, solutions, strict=True):
        table[formulation.cells(task)] = solution.beta
        intercepts[task.output] = solution.proof.intercept + formulation.offset
        iterations[task.output] = solution.iterations
    certificate = _certify(space, solutions, table, C * formulation.weights, outcome.stop_reason)
    return KernelFit(
        _assemble(space, formulation, table, intercepts), certificate, outcome.history, iterations
    )


def cache_budget(settings: SmoSettings) -> float:
    """By default, the power of two between an eighth and a quarter of the free memory."""
    free = free_bytes()
    return min(settings.cache_bytes or 2.0 ** (free.bit_length() - 3), 0.75 * free)


class _Workshop:
    """The machines of one fit, and what they share."""

    def __init__(
        self,
        space: KernelFactory,
        formulation: Formulation,
        C: float,
        starts: Floats,
        settings: SmoSettings,
        pool: ThreadPool,
    ) -> None:
        self._space, self._formulation, self._C = space, formulation, C
        self._starts, self._settings, self._pool = starts, settings, pool
        self._points = _rough_points(space, formulation.order, C, pool)
        sizes = sorted(group.stop - group.start for group in formulation.groups)
        self._side_by_side = len(formulation.tasks) > 1 and sum(sizes[-2:]) <= _SMALL
        self._budget, self._deadline = cache_budget(settings), math.inf
        self._shared: dict[int, Lines] = {}
        self._states: dict[int, Machine | Solution] = {}

    def steps(self, max_time: float | None) -> Generator[Step[None], None, None]:
        """Under a time limit all machines take turns, so that all are trained alike."""
        tasks, tol = self._formulation.tasks, self._settings.tol
        window = 16 * self._pool.workers if self._side_by_side else 1
        if max_time is not None:
            window, self._deadline = len(tasks), time.perf_counter() + max_time
        pool = self._pool if self._side_by_side else self._pool.serial()
        solved = iterations = 0
        for moved in round_robin(map(self._run, tasks), _is_solved, window, pool):
            self._states.update(moved)
            running = [state for state in moved.values() if isinstance(state, Machine)]
            solved += len(moved) - len(running)
            iterations += sum(state.iterations for state in moved.values() if _is_solved(state))
            facts: Record = {
                "solved": solved,
                "iterations": iterations + sum(machine.iterations for machine in running),
                "violation": max(state.violation for state in moved.values()),
            }
            done = solved + sum(
                estimate_progress(machine.violation / 2, tol / 2) for machine in running
            )
            yield Step(
                None, facts, done / len(tasks), "converged" if solved == len(tasks) else None
            )

    def conclude(self) -> list[Solution]:
        states = [self._states[k] for k in range(len(self._states))]
        return [state.conclude(None) if isinstance(state, Machine) else state for state in states]

    def _run(self, task: Subproblem) -> Iterator[Machine | Solution]:
        formulation, rows = self._formulation, self._formulation.rows(task)
        pool = self._pool.serial() if self._side_by_side else self._pool

        def exact(some: Integers) -> KernelOperator:
            return self._space.points(formulation.order[rows[some]], pool)

        start, dual = self._starts[formulation.cells(task)], formulation.dual(task, self._C)
        if self._space.is_linear and task.positive is not None and not start.any():
            X = self._space.X[formulation.order[rows]]
            start = linear_start(X, dual, self._deadline, pool)
        machine = Machine(self._gram(task, rows), exact, dual, start, self._settings, pool)
        while (solution := machine.advance()) is None:
            yield machine
        if not self._side_by_side:
            for group in task.groups:
                self._shared[group].forget_strangers()
        yield solution

    def _gram(self, task: Subproblem, rows: Integers) -> Gram:
        if self._side_by_side:
            return Gram.of(self._points[rows], self._budget / len(self._formulation.tasks))
        for k in set(task.groups).difference(self._shared):
            group = self._formulation.groups[k]
            share = (group.stop - group.start) / len(self._points)
            self._shared[k] = Lines(self._points, group, 0.75 * self._budget * share)
        return Gram(self._points, [self._shared[k] for k in task.groups], 0.125 * self._budget)


def _is_solved(state: Machine | Solution) -> bool:
    return isinstance(state, Solution)


def _rough_points(
    space: KernelFactory, order: Integers, C: float, pool: ThreadPool
) -> KernelOperator:
    """Use float32 unless it is too coarse. Multipliers without a bound magnify any error.

    The linear kernel's start is already closer to the optimum than float32 could tell.
    """
    if math.isfinite(C) and not space.is_linear:
        points = space.points(order, pool, np.float32)
        if points.traits.error < _ROUGHEST * points.traits.size:
            return points
    return space.points(order, pool)


def _starting_table(formulation: Formulation, height: int, earlier: KernelModel | None) -> Floats:
    table = np.zeros((formulation.n_lines, height))
    if earlier and len(earlier.dual_coef) == len(table):
        known = earlier.support < height
        table[:, earlier.support[known]] = earlier.dual_coef[:, known]
    return table[:, formulation.order]


def _certify(
    space: KernelFactory,
    solutions: list[Solution],
    table: Floats,
    costs: Floats,
    otherwise: StopReason,
) -> KernelCertificate:
    proofs = [solution.proof for solution in solutions]
    reasons = [solution.stop_reason or otherwise for solution in solutions]
    reason: StopReason = next((reason for reason in reasons if reason != "converged"), "converged")
    objective = sum(proof.objective for proof in proofs)
    if math.isinf(objective) and reason in ("stalled", "precision"):
        raise NotSeparableError(f"No surface was found that separates the classes. {ADVICE}")
    lower_bound = min(objective, sum(proof.lower_bound for proof in proofs))
    longest = max(proof.squared_norm for proof in proofs)
    bounded = int((np.abs(table) == costs).any(axis=0).sum())
    return KernelCertificate(
        converged=reason == "converged",
        stop_reason=reason,
        objective=objective,
        lower_bound=lower_bound,
        gap=relative_gap(objective, lower_bound),
        kkt_violation=max(proof.violation for proof in proofs),
        margin=2 / math.sqrt(longest) if longest > 0 else math.inf,
        n_free=int(table.any(axis=0).sum()) - bounded,
        n_bounded=bounded,
        is_convex=space.kernel.is_semidefinite if isinstance(space.kernel, Kernel) else None,
    )


def _assemble(
    space: KernelFactory, formulation: Formulation, table: Floats, intercepts: Floats
) -> KernelModel:
    supporting = np.count_nonzero(table, axis=0) > 0
    support, width = formulation.order[supporting], space.X.shape[1]
    vectors = np.empty((len(support), 0)) if isinstance(space.kernel, str) else space.X[support]
    vectors = vectors if isinstance(vectors, np.ndarray) else csr_array(vectors)
    sizes = np.array([supporting[group].sum() for group in formulation.groups], np.int64)
    coefficients = np.ascontiguousarray(table[:, supporting])
    if space.frame and space.is_linear:
        # The duals were solved about another origin.
        intercepts -= linear_weights(coefficients, vectors, sizes) @ space.frame.origin(width)
    return KernelModel(space.kernel, width, support, vectors, coefficients, intercepts, sizes)

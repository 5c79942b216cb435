"""Schedules the subproblems of one fit over the threads and the kernel cache.

Small subproblems run in parallel, one on each thread. Large ones run one after another, each on all
the threads, and share their kernel caches.
"""

import math
import time
from collections.abc import Generator, Iterator

import numpy as np

from widemargin.core.driver import Record, Step, estimate_progress
from widemargin.core.types import Floats, Integers
from widemargin.kernels.factory import KernelFactory
from widemargin.kernels.operator import KernelOperator
from widemargin.numerics.round_robin import round_robin
from widemargin.numerics.threads import ThreadPool
from widemargin.svm.formulations import Formulation, Subproblem
from widemargin.svm.kernel_cache import KernelCache, KernelMatrix, kernel_cache_bytes
from widemargin.svm.linear_start import linear_start
from widemargin.svm.solver import DualSolution, DualSolver, SmoSettings

_MAX_SINGLE_THREAD_ROWS = 4096  # a dual up to this size is faster on one thread
_OPEN_SUBPROBLEMS_PER_THREAD = 16
_MAX_FLOAT32_ERROR = 1e-3  # the relative error in kernel values beyond which float32 is no use


class Scheduler:
    """Runs a solver for each subproblem, as one trainer for the driver."""

    def __init__(
        self,
        factory: KernelFactory,
        formulation: Formulation,
        C: float,
        initial_coef: Floats,
        settings: SmoSettings,
        pool: ThreadPool,
    ) -> None:
        self._factory = factory
        self._formulation = formulation
        self._C = C
        self._initial_coef = initial_coef
        self._settings = settings
        self._pool = pool
        self._operator = _approximate_operator(factory, formulation.order, C, pool)
        group_sizes = sorted(group.stop - group.start for group in formulation.groups)
        self._is_parallel = (
            len(formulation.subproblems) > 1 and sum(group_sizes[-2:]) <= _MAX_SINGLE_THREAD_ROWS
        )
        self._cache_bytes = kernel_cache_bytes(settings.cache_bytes)
        self._shared_caches: dict[int, KernelCache] = {}
        self._deadline = math.inf
        self._states: dict[int, DualSolver | DualSolution] = {}

    def steps(self, max_time: float | None) -> Generator[Step[None], None, None]:
        """Advance the open subproblems in round robin, and yield after each round.

        Under a time limit all are open from the start, so that they are trained equally.
        """
        subproblems = self._formulation.subproblems
        window = _OPEN_SUBPROBLEMS_PER_THREAD * self._pool.workers if self._is_parallel else 1
        if max_time is not None:
            window = len(subproblems)
            self._deadline = time.perf_counter() + max_time
        pool = self._pool if self._is_parallel else self._pool.serial()
        n_solved = 0
        n_iter_solved = 0
        for states in round_robin(map(self._solve, subproblems), _is_solved, window, pool):
            self._states.update(states)
            running = [state for state in states.values() if not _is_solved(state)]
            n_solved += len(states) - len(running)
            n_iter_solved += sum(state.n_iter for state in states.values() if _is_solved(state))
            record: Record = {
                "solved": n_solved,
                "iterations": n_iter_solved + sum(solver.n_iter for solver in running),
                "violation": max(state.violation for state in states.values()),
            }
            # In classification the violation starts at 2.
            partly_solved = sum(
                estimate_progress(solver.violation / 2, self._settings.tol / 2)
                for solver in running
            )
            progress = (n_solved + partly_solved) / len(subproblems)
            is_done = n_solved == len(subproblems)
            yield Step(None, record, progress, "converged" if is_done else None)

    def solutions(self) -> list[DualSolution]:
        """Stop any solver that is still running, and return each subproblem's solution."""
        states = [self._states[k] for k in range(len(self._states))]
        return [state.stop(None) if isinstance(state, DualSolver) else state for state in states]

    def _solve(self, subproblem: Subproblem) -> Iterator[DualSolver | DualSolution]:
        """Yield the solver after each of its steps, and last of all the solution."""
        formulation = self._formulation
        rows = formulation.rows(subproblem)
        training_rows = formulation.order[rows]
        pool = self._pool.serial() if self._is_parallel else self._pool

        def exact_operator(subset: Integers) -> KernelOperator:
            return self._factory.operator(training_rows[subset], pool)

        dual = formulation.dual(subproblem, self._C)
        initial_coef = self._initial_coef[formulation.coef_index(subproblem)]
        is_classification = subproblem.positive_class is not None
        if self._factory.is_linear and is_classification and not initial_coef.any():
            initial_coef = linear_start(self._factory.X[training_rows], dual, self._deadline, pool)
        kernel_matrix = self._kernel_matrix(subproblem, rows)
        solver = DualSolver(kernel_matrix, exact_operator, dual, initial_coef, self._settings, pool)
        while (solution := solver.advance()) is None:
            yield solver
        if not self._is_parallel:
            for group in subproblem.groups:
                self._shared_caches[group].evict_other_groups()
        yield solution

    def _kernel_matrix(self, subproblem: Subproblem, rows: Integers) -> KernelMatrix:
        if self._is_parallel:
            n_subproblems = len(self._formulation.subproblems)
            return KernelMatrix.of(self._operator[rows], self._cache_bytes / n_subproblems)
        for k in set(subproblem.groups).difference(self._shared_caches):
            group = self._formulation.groups[k]
            fraction = (group.stop - group.start) / len(self._operator)
            max_bytes = 0.75 * self._cache_bytes * fraction
            self._shared_caches[k] = KernelCache(self._operator, group, max_bytes)
        caches = [self._shared_caches[k] for k in subproblem.groups]
        return KernelMatrix(self._operator, caches, spare_bytes=0.125 * self._cache_bytes)


def _is_solved(state: DualSolver | DualSolution) -> bool:
    return isinstance(state, DualSolution)


def _approximate_operator(
    factory: KernelFactory, rows: Integers, C: float, pool: ThreadPool
) -> KernelOperator:
    """Return the operator for the solvers' first stage: float32, where that is accurate enough.

    It is not under a hard margin, whose unbounded coefficients magnify any error. Nor is it for the
    linear kernel, whose start is already closer to the optimum than float32 can resolve.
    """
    if math.isfinite(C) and not factory.is_linear:
        operator = factory.operator(rows, pool, np.float32)
        if operator.traits.error < _MAX_FLOAT32_ERROR * operator.traits.size:
            return operator
    return factory.operator(rows, pool)

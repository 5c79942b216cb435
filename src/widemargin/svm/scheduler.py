"""Schedules the subproblems of one fit over the threads and the kernel cache.

Easy subproblems are first tried by `chunking`, and small ones in batches by `small_duals`. Any that
remain get a `DualSolver` each. Those of moderate size run in parallel, one on each thread. Large
ones run one after another, each on all the threads, and share their kernel caches.
"""

import math
import time
from collections.abc import Generator, Iterator
from functools import cache, cached_property, partial

import numpy as np

from widemargin.core.certificates import StopReason
from widemargin.core.driver import Record, Step, estimate_progress
from widemargin.core.types import Floats, Integers
from widemargin.kernels.factory import KernelFactory
from widemargin.kernels.operator import KernelOperator
from widemargin.numerics.round_robin import round_robin
from widemargin.numerics.threads import ThreadPool
from widemargin.svm.chunking import is_worth_chunking, solve_by_chunking
from widemargin.svm.dual import C_SVM
from widemargin.svm.formulations import Formulation
from widemargin.svm.kernel_cache import KernelCache, KernelMatrix, kernel_cache_bytes
from widemargin.svm.linear_dual import solve_linear_dual
from widemargin.svm.small_duals import SmallDuals, are_small, stopping_rules
from widemargin.svm.solver import DualSolution, DualSolver, SmoSettings, Solutions

_MAX_SINGLE_THREAD_ROWS = 4096  # a dual up to this size is faster on one thread
_OPEN_SUBPROBLEMS_PER_THREAD = 16
_MAX_FLOAT32_ERROR = 1e-3  # the relative error in kernel values beyond which float32 is no use

# SMO's steps shrink with the square of the largest feature. Under the linear kernel, unscaled data
# would need billions of them, where Newton's method needs a few dozen. So SMO goes first, for long
# enough to solve an easy dual, and then restarts from the linear solvers' solution.
_SMO_TRIAL_ITER = 2000
_LINEAR_START_TOL = 1e-9


class Scheduler:
    """Solves every subproblem, as one trainer for the driver."""

    def __init__(
        self,
        factory: KernelFactory,
        formulation: Formulation,
        C: float,
        dual_coef: Floats,
        settings: SmoSettings,
        pool: ThreadPool,
    ) -> None:
        """Start from the coefficient matrix ``dual_coef``, and update it in place."""
        self._factory = factory
        self._formulation = formulation
        self._C = C
        self._dual_coef = dual_coef
        self._settings = settings
        self._pool = pool
        self._is_parallel = (
            formulation.n_subproblems > 1 and formulation.sizes.max() <= _MAX_SINGLE_THREAD_ROWS
        )
        self._shared_caches: dict[int, KernelCache] = {}
        self._deadline = math.inf
        self._solutions = Solutions.unsolved(formulation.n_subproblems)
        self._states: dict[int, DualSolver | DualSolution] = {}

    def steps(self, max_time: float | None) -> Generator[Step[None], None, None]:
        """Yield after each round of work.

        Under a time limit the first round covers every subproblem, so that all are trained equally.
        """
        window = _OPEN_SUBPROBLEMS_PER_THREAD * self._pool.workers if self._is_parallel else 1
        if max_time is not None:
            window = self._formulation.n_subproblems
            self._deadline = time.perf_counter() + max_time
        if math.isfinite(self._C):
            yield from self._try_quick_solvers(window)
        yield from self._solve_remaining(window)

    def finish(self, driver_reason: StopReason) -> tuple[Solutions, StopReason]:
        """Stop any running solver. The first subproblem that did not converge gives the reason."""
        reason: StopReason = "converged"
        for k, state in self._states.items():
            solution = state.stop(None) if isinstance(state, DualSolver) else state
            self._dual_coef[self._formulation.coef_index(slice(k, k + 1))] = solution.dual_coef
            self._solutions.store(k, solution)
            if reason == "converged":
                reason = solution.stop_reason or driver_reason
        return self._solutions, reason

    def _try_quick_solvers(self, window: int) -> Iterator[Step[None]]:
        """Try chunking and then the batches of small subproblems, each where it may pay."""
        formulation = self._formulation
        cost = self._factory.cost
        make_operator = cache(partial(self._factory.operator, formulation.order, self._pool))
        if is_worth_chunking(formulation, cost) and not self._dual_coef.any():
            rules = stopping_rules(make_operator(), self._settings)
            if solved := solve_by_chunking(make_operator(), formulation, self._C, rules):
                self._dual_coef[:], self._solutions = solved
                yield self._step_after(self._solutions)
                return
        if are_small(formulation, cost, self._settings, self._pool):
            yield from self._solve_small(make_operator(), window)

    def _solve_small(self, operator: KernelOperator, window: int) -> Iterator[Step[None]]:
        """Try every batch of subproblems, and yield after each ``window`` of batches."""
        formulation = self._formulation
        solutions = self._solutions
        small_duals = SmallDuals(operator, formulation, self._settings, self._pool)

        def solve(batch: slice) -> slice:
            index = formulation.coef_index(batch)
            dual = formulation.dual(batch, index[1], self._C)
            dual_coef = self._dual_coef[index]
            small_duals.solve(small_duals.blocks(batch), dual, dual_coef, solutions.view(batch))
            self._dual_coef[index] = dual_coef
            return batch

        pool = self._pool if small_duals.is_worth_threads else self._pool.serial()
        batches = small_duals.batches()
        for count, batch in enumerate(pool.map(solve, batches), 1):
            is_last = count == len(batches)
            if solutions.is_converged.all() if is_last else count % window == 0:
                yield self._step_after(solutions.view(slice(batch.stop)))

    def _step_after(self, tried: Solutions) -> Step[None]:
        violation = float(tried.values_of("violation").max())
        return self._step(int(tried.is_converged.sum()), int(tried.n_iter.sum()), violation)

    def _solve_remaining(self, window: int) -> Iterator[Step[None]]:
        """Advance ``window`` open subproblems at a time, in round robin."""
        is_converged = self._solutions.is_converged
        remaining = np.flatnonzero(~is_converged).tolist()
        n_solved = len(is_converged) - len(remaining)
        n_iter_solved = int(self._solutions.n_iter[is_converged].sum())
        operator = _approximate_operator(
            self._factory, self._formulation.order, self._C, self._pool
        )
        jobs = (self._solve(k, operator) for k in remaining)
        pool = self._pool if self._is_parallel else self._pool.serial()
        for states in round_robin(jobs, _is_solved, window, pool):
            self._states.update({remaining[job]: state for job, state in states.items()})
            running = [state for state in states.values() if not _is_solved(state)]
            n_solved += len(states) - len(running)
            n_iter_solved += sum(state.n_iter for state in states.values() if _is_solved(state))
            n_iter = n_iter_solved + sum(solver.n_iter for solver in running)
            violation = max(state.violation for state in states.values())
            # In classification the violation starts at 2.
            partly_solved = sum(
                estimate_progress(solver.violation / 2, self._settings.tol / 2)
                for solver in running
            )
            yield self._step(n_solved, n_iter, violation, partly_solved)

    def _step(
        self, n_solved: int, n_iter: int, violation: float, partly_solved: float = 0.0
    ) -> Step[None]:
        record: Record = {"solved": n_solved, "iterations": n_iter, "violation": violation}
        n_subproblems = self._formulation.n_subproblems
        progress = (n_solved + partly_solved) / n_subproblems
        return Step(None, record, progress, "converged" if n_solved == n_subproblems else None)

    def _solve(self, k: int, operator: KernelOperator) -> Iterator[DualSolver | DualSolution]:
        """Yield a subproblem's solver after each of its steps, and last of all the solution."""
        formulation = self._formulation
        batch = slice(k, k + 1)
        coef_rows, rows = formulation.coef_index(batch)
        training_rows = formulation.order[rows]
        groups = formulation.groups[k].tolist()
        pool = self._pool.serial() if self._is_parallel else self._pool

        def exact_operator(subset: Integers) -> KernelOperator:
            return self._factory.operator(training_rows[subset], pool)

        dual = formulation.dual(batch, rows, self._C)
        if self._is_parallel:
            matrix = KernelMatrix.of(operator[rows], self._cache_bytes / formulation.n_subproblems)
        else:
            matrix = self._shared_kernel_matrix(operator, groups)
        dual_coef = self._dual_coef[coef_rows, rows]
        n_iter = int(self._solutions.n_iter[k])
        solver = DualSolver(matrix, exact_operator, dual, dual_coef, self._settings, pool, n_iter)
        if self._factory.is_linear and dual.kind == C_SVM and not dual.is_regression():
            if solution := solver.try_within(_SMO_TRIAL_ITER):
                yield solution
                return
            X = self._factory.X[training_rows]
            best = solve_linear_dual(X, dual, None, _LINEAR_START_TOL, self._deadline, pool)
            dual_coef = best.point.multipliers
            solver = DualSolver(
                matrix, exact_operator, dual, dual_coef, self._settings, pool, solver.n_iter
            )
        while (solution := solver.advance()) is None:
            yield solver
        if not self._is_parallel:
            for group in groups:
                self._shared_caches[group].evict_other_groups()
        yield solution

    def _shared_kernel_matrix(self, operator: KernelOperator, groups: list[int]) -> KernelMatrix:
        for k in set(groups).difference(self._shared_caches):
            group = self._formulation.group(k)
            fraction = (group.stop - group.start) / len(operator)
            max_bytes = 0.75 * self._cache_bytes * fraction
            self._shared_caches[k] = KernelCache(operator, group, max_bytes)
        caches = [self._shared_caches[k] for k in groups]
        return KernelMatrix(operator, caches, spare_bytes=0.125 * self._cache_bytes)

    @cached_property
    def _cache_bytes(self) -> float:
        return kernel_cache_bytes(self._settings.cache_bytes)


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

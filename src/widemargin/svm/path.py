"""Cross-validation of a kernel SVM along a path of C values.

The kernel matrix is computed once, if it fits in the kernel cache, for all folds, subproblems and
values of C. Each dual is warm-started from its solution at the previous C. Everything is in
float64, and no certificate is made.

Under ``max_iter`` or ``max_time`` the result depends on the route, and a warm start would get
further than the fit that is being estimated. Each fit is then made from scratch, as that one is.
So it is at a single C, where there is too little to share.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from widemargin.core.driver import Limits
from widemargin.core.types import Floats, Integers
from widemargin.kernels.factory import KernelFactory
from widemargin.kernels.operator import KernelOperator
from widemargin.kernels.precomputed import LOOKUP_COST, PrecomputedOperator
from widemargin.numerics.threads import ThreadPool
from widemargin.svm.decisions import group_slices, kernel_decisions
from widemargin.svm.fit import fit_svm, normalise
from widemargin.svm.formulations import Formulation
from widemargin.svm.kernel_cache import KernelMatrix, kernel_cache_bytes
from widemargin.svm.small_duals import SmallDuals, are_small
from widemargin.svm.solver import DualSolver, SmoSettings, Solutions

_DUALS_PER_THREAD = 4
_MAX_SHARED_ROWS = 2048  # beyond this, to look up a cheap kernel value is slower than to compute it
_MAX_CHEAP_COST = 4.0

# With so few kernel values, times the values of C, the folds are over before threads could start or
# the free memory be found.
_MAX_TINY_VALUES = 2**17
_TINY_CACHE_BYTES = 2**25


class PathFold(NamedTuple):
    """The subproblems over one fold's training rows, and its held-out rows."""

    formulation: Formulation
    test: Integers


class FoldResult(NamedTuple):
    """One fold's held-out decision values, and whether all its fits converged."""

    decisions: Floats
    """Shape (n_Cs, n_test, n_outputs)."""
    converged: bool


def cross_validate_path(
    factory: KernelFactory,
    folds: Sequence[PathFold],
    Cs: Sequence[float],
    settings: SmoSettings,
    limits: Limits,
    pool: ThreadPool,
) -> Iterator[FoldResult]:
    """Yield the result of each fold, in order. The limits apply to each fit."""
    is_limited = limits.max_iter is not None or limits.max_time is not None
    if not is_limited and (len(Cs) > 1 or _is_worth_sharing(factory)):
        return _warm_started_folds(factory, folds, Cs, settings, pool)
    limits = replace(limits, verbose=False)
    return (_separate_fold(factory, fold, Cs, settings, limits, pool) for fold in folds)


def _is_worth_sharing(factory: KernelFactory) -> bool:
    """Return whether folds at a single C are quicker from one kernel matrix than as plain fits."""
    if factory.is_linear:  # a plain fit can turn to the linear solvers
        return False
    return factory.X.shape[0] <= _MAX_SHARED_ROWS or factory.cost > _MAX_CHEAP_COST


def _separate_fold(
    factory: KernelFactory,
    fold: PathFold,
    Cs: Sequence[float],
    settings: SmoSettings,
    limits: Limits,
    pool: ThreadPool,
) -> FoldResult:
    X_test = factory.X[fold.test]
    decisions = []
    converged = True
    for C in Cs:
        fit = fit_svm(factory, fold.formulation, C, settings, limits, pool)
        decisions.append(np.concatenate(list(fit.model.decision_batches(X_test))))
        converged &= fit.certificate.converged
    return FoldResult(np.stack(decisions), converged)


def _warm_started_folds(
    factory: KernelFactory,
    folds: Sequence[PathFold],
    Cs: Sequence[float],
    settings: SmoSettings,
    pool: ThreadPool,
) -> Iterator[FoldResult]:
    all_rows = np.arange(factory.X.shape[0])
    if len(all_rows) ** 2 * len(Cs) <= _MAX_TINY_VALUES:
        pool = pool.serial() if factory.cost <= _MAX_CHEAP_COST else pool
        cache_bytes = settings.cache_bytes or _TINY_CACHE_BYTES
    else:
        cache_bytes = kernel_cache_bytes(settings.cache_bytes)
    operator = factory.operator(all_rows, pool)
    if operator.traits.cost > LOOKUP_COST and 8 * len(all_rows) ** 2 <= 0.75 * cache_bytes:
        operator = PrecomputedOperator.of(operator.block(operator, pool), all_rows)
        cache_bytes *= 0.25

    # The threads go to the folds, unless each fold has enough duals to keep them busy.
    n_duals = folds[0].formulation.n_subproblems
    is_parallel = len(folds) >= pool.workers and n_duals < _DUALS_PER_THREAD * pool.workers
    outer_pool = pool if is_parallel else pool.serial()
    inner_pool = pool.serial() if is_parallel else pool
    settings = replace(settings, cache_bytes=cache_bytes / outer_pool.workers)
    return outer_pool.map(partial(_warm_started_fold, operator, Cs, settings, inner_pool), folds)


def _warm_started_fold(
    operator: KernelOperator,
    Cs: Sequence[float],
    settings: SmoSettings,
    pool: ThreadPool,
    fold: PathFold,
) -> FoldResult:
    formulation = fold.formulation
    train = operator[formulation.order]
    path = _Path(train, formulation, Cs, settings, pool)
    path.solve()
    intercepts = np.empty((len(Cs), len(formulation.default_intercept)))
    for step, solutions in enumerate(path.solutions):
        scales = normalise(formulation, solutions, path.dual_coefs[step], is_partial=True)
        intercepts[step] = formulation.intercept(scales * solutions.values_of("intercept"))

    support = np.flatnonzero(path.dual_coefs.any(axis=(0, 1)))
    dual_coefs = path.dual_coefs.take(support, axis=2)
    group_sizes = formulation.count_by_group(support)
    sums = kernel_decisions(train[support], dual_coefs, group_sizes, operator[fold.test], pool)
    converged = all(solutions.is_converged.all() for solutions in path.solutions)
    return FoldResult(sums.transpose(0, 2, 1) + intercepts[:, None], converged)


class _Path:
    """The solutions of a formulation's subproblems at each C."""

    def __init__(
        self,
        operator: KernelOperator,
        formulation: Formulation,
        Cs: Sequence[float],
        settings: SmoSettings,
        pool: ThreadPool,
    ) -> None:
        self._operator = operator
        self._formulation = formulation
        self._Cs = Cs
        self._settings = settings
        self._pool = pool
        self.dual_coefs = np.zeros((len(Cs), formulation.n_coef_rows, len(operator)))
        formulation.make_start(self.dual_coefs[0])
        self.solutions = [Solutions.unsolved(formulation.n_subproblems) for _ in Cs]

    def solve(self) -> None:
        """Fill in the solutions. The threads go to the batches, if there are enough of those."""
        pool = self._pool
        small_duals = None
        if are_small(self._formulation, self._operator.traits.cost, self._settings, pool):
            small_duals = SmallDuals(self._operator, self._formulation, self._settings, pool)
            batches = small_duals.batches()
        else:
            batches = [slice(k, k + 1) for k in range(self._formulation.n_subproblems)]
        is_parallel = len(batches) >= pool.workers
        outer_pool = pool if is_parallel else pool.serial()
        inner_pool = pool.serial() if is_parallel else pool
        assert self._settings.cache_bytes is not None
        cache_bytes = self._settings.cache_bytes / outer_pool.workers
        solve_batch = partial(self._solve_batch, small_duals, cache_bytes, inner_pool)
        list(outer_pool.map(solve_batch, batches))

    def _solve_batch(
        self, small_duals: SmallDuals | None, cache_bytes: float, pool: ThreadPool, batch: slice
    ) -> None:
        coef_rows, rows = self._formulation.coef_index(batch)
        parts = group_slices(self._formulation.sizes[batch])
        blocks = small_duals.blocks(batch) if small_duals else None

        @lru_cache(maxsize=1)  # a batch of one dual keeps its kernel cache from one C to the next
        def kernel_matrix(k: int) -> KernelMatrix:
            return KernelMatrix.of(self._operator[rows[parts[k]]], cache_bytes)

        dual_coef = self.dual_coefs[0, coef_rows, rows]
        for step in np.argsort(self._Cs):
            C = self._Cs[step]
            duals = self._formulation.dual(batch, rows, C)
            solutions = self.solutions[step].view(batch)
            if small_duals and blocks and math.isfinite(C):
                small_duals.solve(blocks, duals, dual_coef, solutions)
            for k in np.flatnonzero(~solutions.is_converged).tolist():
                part = parts[k]
                solution = DualSolver(
                    kernel_matrix(k),
                    None,
                    duals.restrict(part),
                    dual_coef[part],
                    self._settings,
                    pool,
                ).solve()
                dual_coef[part] = solution.dual_coef
                solutions.store(k, solution)
            self.dual_coefs[step, coef_rows, rows] = dual_coef

"""Cross-validation of a kernel SVM along a path of C values.

The kernel matrix is computed once, if it fits in the kernel cache, for all folds, subproblems and
values of C. Each dual is warm-started from its solution at the previous C. Everything is in
float64, and no certificate is made.

Under ``max_iter`` or ``max_time`` the result depends on the route, and a warm start would get
further than the fit that is being estimated. Each fit is then made from scratch, as that one is.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from widemargin.core.driver import Limits
from widemargin.core.types import Floats, Integers
from widemargin.kernels.factory import KernelFactory
from widemargin.kernels.operator import KernelOperator
from widemargin.kernels.precomputed import LOOKUP_COST, PrecomputedOperator
from widemargin.numerics.threads import ThreadPool
from widemargin.svm.fit import fit_svm
from widemargin.svm.formulations import Formulation, Subproblem
from widemargin.svm.kernel_cache import KernelMatrix, kernel_cache_bytes
from widemargin.svm.solver import DualSolver, SmoSettings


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
    if limits.max_iter is None and limits.max_time is None:
        return _warm_started_folds(factory, folds, Cs, settings, pool)
    limits = replace(limits, verbose=False)
    return (_limited_fold(factory, fold, Cs, settings, limits, pool) for fold in folds)


def _limited_fold(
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
    cache_bytes = kernel_cache_bytes(settings.cache_bytes)
    operator = factory.operator(all_rows, pool)
    if operator.traits.cost > LOOKUP_COST and 8 * len(all_rows) ** 2 <= 0.75 * cache_bytes:
        operator = PrecomputedOperator.of(operator.block(operator, pool), all_rows)
        cache_bytes *= 0.25

    # The threads go to the jobs if there are enough of those, and otherwise to each job in turn.
    jobs = [(fold, subproblem) for fold in folds for subproblem in fold.formulation.subproblems]
    is_parallel = len(jobs) >= pool.workers
    outer_pool = pool if is_parallel else pool.serial()
    inner_pool = pool.serial() if is_parallel else pool
    job_bytes = cache_bytes / outer_pool.workers

    def run(job: tuple[PathFold, Subproblem]) -> tuple[Floats, bool]:
        return _solve_path(operator, *job, Cs, job_bytes, settings, inner_pool)

    results = outer_pool.map(run, jobs)
    for formulation, test in folds:
        decisions = np.tile(formulation.default_intercept, (len(Cs), len(test), 1))
        all_converged = True
        for subproblem in formulation.subproblems:
            decisions[:, :, subproblem.output], converged = next(results)
            all_converged &= converged
        yield FoldResult(decisions, all_converged)


def _solve_path(
    operator: KernelOperator,
    fold: PathFold,
    subproblem: Subproblem,
    Cs: Sequence[float],
    cache_bytes: float,
    settings: SmoSettings,
    pool: ThreadPool,
) -> tuple[Floats, bool]:
    """Return one subproblem's held-out decisions at each C, and whether every fit converged."""
    formulation = fold.formulation
    train = operator[formulation.order[formulation.rows(subproblem)]]
    kernel_matrix = KernelMatrix.of(train, cache_bytes)
    dual_coefs = np.empty((len(Cs), len(train)))
    intercepts = np.empty((len(Cs), 1))
    dual_coef = np.zeros(len(train))
    converged = True
    for k in np.argsort(Cs):
        dual = formulation.dual(subproblem, Cs[k])
        solution = DualSolver(kernel_matrix, None, dual, dual_coef, settings, pool).solve()
        dual_coefs[k] = dual_coef = solution.dual_coef
        intercepts[k] = solution.gap.intercept + formulation.y_offset
        converged &= solution.stop_reason == "converged"
    support = np.flatnonzero(dual_coefs.any(axis=0))
    sums = train[support].weighted_sums(dual_coefs[:, support], operator[fold.test], pool)
    return sums + intercepts, converged

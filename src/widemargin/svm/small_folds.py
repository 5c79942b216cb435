"""Held-out decision values of small subproblems, for Platt's sigmoids, at the cost of SMO alone.

A held-out row stays in its duals with bounds of 0. All the folds then read the same kernel blocks,
and the row's decision values come with the gradient.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from widemargin.core.types import Floats
from widemargin.kernels.factory import KernelFactory
from widemargin.numerics.threads import ThreadPool
from widemargin.svm.fit import margin_scales
from widemargin.svm.formulations import Formulation
from widemargin.svm.small_duals import SmallDuals, are_small
from widemargin.svm.small_smo import BatchBlocks
from widemargin.svm.solver import SmoSettings, Solutions


def held_out_decisions(
    factory: KernelFactory,
    formulation: Formulation,
    fold_factors: Sequence[Floats],
    C: float,
    settings: SmoSettings,
    pool: ThreadPool,
) -> Floats | None:
    """Return each training row's held-out decision value against each other class.

    A fold multiplies the weights by its factors, which are 0 for held-out rows and must keep each
    class's total. The result is None unless the subproblems are small, and all converge quickly.
    """
    if math.isinf(C) or not are_small(formulation, factory.cost, settings, pool):
        return None
    order = formulation.order
    small_duals = SmallDuals(factory.operator(order, pool), formulation, settings, pool)
    weights = (formulation.sample_weight * factors[order] for factors in fold_factors)
    folds = [_with_start(replace(formulation, sample_weight=each)) for each in weights]
    decisions = np.zeros((factory.X.shape[0], formulation.n_coef_rows))

    def solve_fold(batch: slice, blocks: BatchBlocks, fold: tuple[Formulation, Floats]) -> bool:
        reweighted, start = fold
        coef_rows, rows = formulation.coef_index(batch)
        sizes = formulation.sizes[batch]
        duals = reweighted.dual(batch, rows, C)
        solutions = Solutions.unsolved(len(sizes))
        gradient = small_duals.solve(blocks, duals, start[coef_rows, rows], solutions)
        values = duals.y - gradient + solutions.values_of("intercept").repeat(sizes)
        values *= margin_scales(formulation, solutions, is_partial=True).repeat(sizes)
        is_held_out = duals.lower == duals.upper
        decisions[order[rows[is_held_out]], coef_rows[is_held_out]] = values[is_held_out]
        return bool(solutions.is_converged.all())

    def solve_batch(batch: slice) -> bool:
        return all(fold_pool.map(partial(solve_fold, batch, small_duals.blocks(batch)), folds))

    batches = small_duals.batches()
    pool = pool if small_duals.is_worth_threads else pool.serial()
    is_parallel = len(batches) >= pool.workers
    batch_pool, fold_pool = (pool, pool.serial()) if is_parallel else (pool.serial(), pool)
    return decisions if all(batch_pool.map(solve_batch, batches)) else None


def _with_start(formulation: Formulation) -> tuple[Formulation, Floats]:
    """Return a formulation with a feasible coefficient matrix."""
    dual_coef = np.zeros((formulation.n_coef_rows, len(formulation.order)))
    formulation.make_start(dual_coef)
    return formulation, dual_coef

"""Small subproblems, solved in batches from kernel values that are each computed once.

The block of a group of rows against itself serves every subproblem that covers the group, and is
kept. The block between two groups serves only their pair, and is computed with its batch: some
consecutive pairs that have the same first group.
"""

import sys
from itertools import pairwise

import numpy as np

from widemargin.core.certificates import MAX_GAP
from widemargin.core.types import Floats
from widemargin.kernels.gemm import ALIGNMENT
from widemargin.kernels.operator import KernelOperator
from widemargin.numerics.simd import MAX_ARGMAX_LENGTH
from widemargin.numerics.threads import WORK_PER_CALL, ThreadPool
from widemargin.svm.dual import Dual
from widemargin.svm.formulations import Formulation
from widemargin.svm.kernel_cache import fits_in_cache
from widemargin.svm.small_smo import BatchBlocks, Rules, Workspace, solve_duals
from widemargin.svm.solver import SmoSettings, Solutions

# What `DualSolver` spends on even an easy dual: some fixed work, and some kernel values.
_SOLVER_WORK = 2**20
_SOLVER_VALUES = 2**19

_BATCH_VALUES = 2**18
_MIN_THREADED_WORK = 2**20


def are_small(
    formulation: Formulation, cost: float, settings: SmoSettings, pool: ThreadPool
) -> bool:
    """Return whether to compute every kernel value, each at ``cost``: it must be quick, and fit."""
    n_within = int((formulation.group_sizes**2).sum())
    max_size = int(formulation.sizes.max())
    working_values = pool.workers * 2 * max_size**2 if len(formulation.group_sizes) > 1 else 0
    return (
        max_size <= MAX_ARGMAX_LENGTH
        and formulation.values_per_subproblem <= _SOLVER_VALUES + _SOLVER_WORK / cost
        and fits_in_cache(8 * (n_within + working_values), settings.cache_bytes)
    )


def stopping_rules(operator: KernelOperator, settings: SmoSettings) -> Rules:
    """Return the settings as compiled code takes them."""
    return Rules(
        settings.tol,
        MAX_GAP,
        operator.traits.error,
        min(settings.max_iter or sys.maxsize, sys.maxsize),
        WORK_PER_CALL,
        settings.shrinking,
    )


class SmallDuals:
    """Solves batches of subproblems, under a finite C. Several threads may use it at once."""

    def __init__(
        self,
        operator: KernelOperator,
        formulation: Formulation,
        settings: SmoSettings,
        pool: ThreadPool,
    ) -> None:
        """``operator`` has the formulation's rows, in its order and in float64."""
        self._formulation = formulation
        self._pool = pool
        self._operator = operator.prepared(pool)
        self._rules = stopping_rules(operator, settings)
        self.is_worth_threads = len(operator) ** 2 * operator.traits.cost > _MIN_THREADED_WORK
        self._offsets = np.concatenate([[0], (formulation.group_sizes**2).cumsum()])
        self._within = self._compute_within()

    def batches(self) -> list[slice]:
        """Return the batches, each with about `_BATCH_VALUES` kernel values of its own."""
        groups = self._formulation.groups
        values = self._formulation.group_sizes[groups[:, [0, -1]]].prod(axis=1)
        keys = values.cumsum() // _BATCH_VALUES + groups[:, 0]  # both terms only ever rise
        starts = 1 + np.flatnonzero(keys[1:] != keys[:-1])
        return [slice(start, stop) for start, stop in pairwise([0, *starts.tolist(), len(keys)])]

    def blocks(self, batch: slice) -> BatchBlocks:
        """Return the kernel values of a batch."""
        formulation = self._formulation
        groups = formulation.groups[batch]
        rows = formulation.group(groups[0, 0])
        first = self._within[self._offsets[groups[0, 0]] :]
        if groups.shape[1] == 1:
            return BatchBlocks.of_one_group(first, rows.stop, len(groups))
        seconds = groups[:, 1]
        starts = formulation.group_starts[seconds]
        columns = slice(starts[0], formulation.group(seconds[-1]).stop)
        between, first_column = self._block(rows, columns)
        sizes = formulation.group_sizes[seconds]
        offsets = self._offsets[seconds]
        return BatchBlocks(first, self._within, between, sizes, offsets, starts - first_column)

    def solve(
        self, blocks: BatchBlocks, duals: Dual, dual_coef: Floats, solutions: Solutions
    ) -> Floats:
        """Try a batch's duals in place, fill in ``solutions``, and return the gradient."""
        gradient = np.empty(len(dual_coef))
        space = Workspace.of(blocks)
        n_tried = 0
        while n_tried < len(blocks.second_sizes):
            self._pool.raise_if_cancelled()
            n_tried = solve_duals(
                blocks, duals, dual_coef, gradient, n_tried, self._rules, space, solutions
            )
        return gradient

    def _compute_within(self) -> Floats:
        operator = self._operator
        n_groups = len(self._formulation.group_sizes)
        if n_groups == 1:
            return np.asarray(operator.block(operator, self._pool), np.float64).reshape(-1)
        within = np.empty(self._offsets[-1])

        def compute_chunk(chunk: slice) -> None:
            for k in range(chunk.start, chunk.stop):
                rows = self._formulation.group(k)
                if size := rows.stop - rows.start:
                    block, _ = self._block(rows, rows)
                    target = within[self._offsets[k] : self._offsets[k + 1]]
                    target.reshape(size, size)[:] = block[:, -size:]

        self._pool.run(compute_chunk, n_groups, len(within) * operator.traits.cost)
        return within

    def _block(self, rows: slice, columns: slice) -> tuple[Floats, int]:
        """Return K(rows, columns), widened on the left to an aligned column, and that column."""
        columns = slice(columns.start // ALIGNMENT * ALIGNMENT, columns.stop)
        block = np.empty((rows.stop - rows.start, columns.stop - columns.start))
        self._operator[rows].fill(self._operator, columns, block)
        return block, columns.start

"""SMO with shrinking, and the certificate, for a batch of small duals in one compiled call.

Each dual is solved in float64 on its whole kernel matrix. Once few rows are left with a small KKT
slack, they are copied out and solved by themselves, as in `working_set`. The duality gap comes from
a gradient that is recomputed from the coefficients. A dual that has not converged within
`WORK_PER_CALL` is left where it is, for a solver that can pause and can say what went wrong.
"""

from typing import NamedTuple

import numpy as np

from widemargin.core.types import Floats, Integers
from widemargin.numerics.jit import inline_sum, jit, splice
from widemargin.svm.dual import (
    Dual,
    DualityGap,
    duality_gap,
    has_converged,
    kkt_slack,
    l1_norm,
    make_feasible,
    rescale_optimally,
    slice_dual,
    spare_norm,
    tube_width,
    violation_and_intercept,
)
from widemargin.svm.kernel_block import NO_SLOT, KernelBlock, row_start
from widemargin.svm.smo import ITERATION_OVERHEAD, smo
from widemargin.svm.solver import Solutions

_MIN_ROUND_ITER = 64
_SHRINK_SLACK = 0.5  # a row is set aside if its slack exceeds this times the violation
_ACTIVE_SET_REDUCTION = 0.1  # the factor by which the violation must fall within an active set
_MAX_ACTIVE_ROWS = 360  # their block stays in the L2 cache
_TIGHTENING = 0.3  # the factor by which the violation must fall while the gap is too wide


class BatchBlocks(NamedTuple):
    """The kernel values of duals that have the same first group."""

    first: Floats
    """K(first group, first group), flattened."""
    within: Floats
    """The same for every group, one after another."""
    between: Floats
    """K(first group, a range of rows that covers the second groups)."""
    second_sizes: Integers
    """The size of each dual's second group, which may be zero."""
    second_offsets: Integers
    """Where its block starts in ``within``."""
    second_columns: Integers
    """Where its columns start in ``between``."""

    @classmethod
    def of_one_group(cls, first: Floats, size: int, n_duals: int) -> "BatchBlocks":
        """Return the blocks of duals that all cover one group of this size."""
        zeros = np.zeros(n_duals, np.int64)
        return cls(first, first, np.empty((size, 0)), zeros, zeros, zeros)


class Rules(NamedTuple):
    """When to stop, and whether to shrink."""

    tol: float
    max_gap: float
    kernel_error: float
    max_iter: int
    max_work: int
    shrinking: bool


class Workspace(NamedTuple):
    """The memory for solving one dual after another."""

    smo_scratch: Floats
    slots: Integers
    storage: Floats
    active_rows: Integers
    active_vectors: Floats
    active_block: Floats

    @classmethod
    def of(cls, blocks: BatchBlocks) -> "Workspace":
        """Return enough memory for the largest dual of a batch."""
        n_second = int(blocks.second_sizes.max())
        size = len(blocks.between) + n_second
        n_active = min(size // 2, _MAX_ACTIVE_ROWS)
        return cls(
            smo_scratch=np.empty((3, size)),
            slots=np.empty(size + 1, np.int64),
            storage=np.empty(size * size) if n_second else blocks.first,
            active_rows=np.empty(size, np.int64),
            active_vectors=np.empty((4, n_active)),
            active_block=np.empty(n_active * n_active),
        )


@jit
def solve_duals(
    blocks: BatchBlocks,
    duals: Dual,
    dual_coef: Floats,
    gradient: Floats,
    first_dual: int,
    rules: Rules,
    space: Workspace,
    solutions: Solutions,
) -> int:
    """Solve from ``first_dual`` on for about ``rules.max_work``, and return where to resume.

    ``gradient`` is an output. Like ``dual_coef``, it has the duals' entries end to end.
    """
    n_first = len(blocks.between)
    stop = 0
    work = 0
    for k in range(len(blocks.second_sizes)):
        n_second = blocks.second_sizes[k]
        start = stop
        stop += n_first + n_second
        if k < first_dual:
            continue
        if work >= rules.max_work:
            return k
        slots = space.slots[: stop - start + 1]
        for t in range(len(slots)):
            slots[t] = NO_SLOT
        slots[-1] = 0
        block = KernelBlock(
            n_first,
            n_second,
            blocks.first,
            blocks.within[blocks.second_offsets[k] :],
            blocks.between,
            blocks.second_columns[k],
            slots,
            space.storage,
        )
        dual = slice_dual(duals, start, stop)
        gap, n_iter, dual_work = _solve(
            block, dual, dual_coef[start:stop], gradient[start:stop], rules, space
        )
        for field in range(len(gap)):
            solutions.gaps[k, field] = gap[field]
        solutions.n_iter[k] = n_iter
        solutions.is_converged[k] = has_converged(gap, rules.tol, rules.max_gap)
        work += dual_work
    return len(blocks.second_sizes)


@splice
def _solve(
    block: KernelBlock,
    dual: Dual,
    dual_coef: Floats,
    gradient: Floats,
    rules: Rules,
    space: Workspace,
) -> tuple[DualityGap, int, int]:
    """Return the duality gap at the end, the number of iterations, and the work done."""
    size = len(dual_coef)
    make_feasible(dual, dual_coef)
    work = _compute_gradient(block, dual.y, dual_coef, gradient)
    rescale_optimally(dual, dual_coef, gradient)
    tol = rules.tol
    n_iter = 0
    while True:
        violation, intercept = violation_and_intercept(dual, dual_coef, gradient)
        # Rounds grow with the iterations so far, so that their overhead stays a small part.
        max_iter = min(max(_MIN_ROUND_ITER, n_iter // 4), rules.max_iter - n_iter)
        round_iter = 0
        if violation > tol and work < rules.max_work:
            n_active = size
            if rules.shrinking and n_iter:
                max_slack = _SHRINK_SLACK * violation
                n_active = _select(dual, dual_coef, gradient, intercept, max_slack, space)
            # Copying an active set takes about as long as one iteration for each of its rows.
            if 0 < n_active <= min(size // 2, _MAX_ACTIVE_ROWS, n_iter):
                active_tol = max(tol, _ACTIVE_SET_REDUCTION * violation)
                max_iter = min(max(max_iter, 8 * n_active), rules.max_iter - n_iter)
                round_iter = _solve_active_set(
                    block, dual, dual_coef, gradient, n_active, active_tol, max_iter, space
                )
                work += round_iter * (ITERATION_OVERHEAD + n_active) + n_active * size // 4
            if not round_iter:
                round_iter = smo(block, dual, dual_coef, gradient, tol, max_iter, space.smo_scratch)
                work += round_iter * (ITERATION_OVERHEAD + size)
        n_iter += round_iter
        if round_iter:
            continue
        work += _compute_gradient(block, dual.y, dual_coef, gradient)
        gap = DualityGap(*duality_gap(dual, dual_coef, gradient, rules.kernel_error))
        can_tighten = violation <= tol and 0 < gap.gradient_error < gap.violation
        if has_converged(gap, rules.tol, rules.max_gap) or not can_tighten or work > rules.max_work:
            return gap, n_iter, work
        tol = _TIGHTENING * gap.violation


@splice
def _select(
    dual: Dual,
    dual_coef: Floats,
    gradient: Floats,
    intercept: float,
    max_slack: float,
    space: Workspace,
) -> int:
    """List the rows whose KKT slack is at most ``max_slack``, and return how many there are."""
    epsilon = tube_width(dual, dual_coef, gradient)
    count = 0
    for t in range(len(dual_coef)):
        space.active_rows[count] = t
        count += kkt_slack(dual, t, epsilon, dual_coef[t], gradient[t] - intercept) <= max_slack
    return count


@splice
def _solve_active_set(
    block: KernelBlock,
    dual: Dual,
    dual_coef: Floats,
    whole_gradient: Floats,
    n_active: int,
    tol: float,
    max_iter: int,
    space: Workspace,
) -> int:
    """Run SMO on the listed rows, update the whole gradient, and return the iterations."""
    rows = space.active_rows[:n_active]
    values = space.active_block
    lower = space.active_vectors[0, :n_active]
    upper = space.active_vectors[1, :n_active]
    coef = space.active_vectors[2, :n_active]
    gradient = space.active_vectors[3, :n_active]
    for a in range(n_active):
        t = rows[a]
        lower[a] = dual.lower[t]
        upper[a] = dual.upper[t]
        coef[a] = dual_coef[t]
        gradient[a] = whole_gradient[t]
        source = block.storage[row_start(block, t) :]
        target = values[a * n_active :]
        for b in range(n_active):
            target[b] = source[np.uint64(rows[b])]
    max_norm = l1_norm(coef) + spare_norm(dual, dual_coef)
    # SMO reads y only through the gradient.
    active = Dual(dual.y, lower, upper, dual.epsilon, dual.kind, max_norm)
    active_block = KernelBlock(n_active, 0, values, values, block.between, 0, rows, values)
    n_iter = smo(active_block, active, coef, gradient, tol, max_iter, space.smo_scratch)
    for a in range(n_active):
        t = rows[a]
        _subtract_row(block, t, coef[a] - dual_coef[t], whole_gradient)
        dual_coef[t] = coef[a]
    return n_iter


@jit
def _compute_gradient(block: KernelBlock, y: Floats, dual_coef: Floats, gradient: Floats) -> int:
    """Set the gradient to y − Kβ, and return the work done."""
    for t in range(len(y)):
        gradient[t] = y[t]
    n_support = 0
    for t in range(len(y)):
        _subtract_row(block, t, dual_coef[t], gradient)
        n_support += dual_coef[t] != 0
    return (ITERATION_OVERHEAD + n_support // 4) * len(y)


@inline_sum
def _subtract_row(block: KernelBlock, i: int, weight: float, gradient: Floats) -> None:
    if weight != 0:
        row = block.storage[row_start(block, i) :]
        for t in range(len(gradient)):
            gradient[t] -= weight * row[t]

"""A quick trial for duals with few support vectors, by chunking (Boser, Guyon and Vapnik, 1992).

All the duals are solved on one small chunk of the rows. The next chunk has their support vectors,
and each class's rows with the least KKT slack. Only the support vectors' rows of the kernel matrix
are ever computed.
"""

from itertools import pairwise

import numpy as np

from widemargin.core.types import Floats, Integers
from widemargin.kernels.operator import KernelOperator
from widemargin.numerics.jit import jit
from widemargin.numerics.threads import ThreadPool
from widemargin.svm.decisions import group_slices
from widemargin.svm.dual import (
    C_SVM,
    Dual,
    DualityGap,
    duality_gap,
    has_converged,
    kkt_slack,
    slice_dual,
)
from widemargin.svm.formulations import Formulation
from widemargin.svm.small_smo import BatchBlocks, Rules, Workspace, solve_duals
from widemargin.svm.solver import Solutions

# These keep a trial that fails to a small part of the fit.
_MIN_VALUES = 2**18  # in the kernel matrix
_VALUES_PER_CHUNK_ROW = 500  # for each row of the chunk in each dual
_MAX_ROWS = 10_000
_MAX_COST = 3.0

_NEW_ROWS_PER_CLASS = 24  # a regression counts as two classes
_MAX_SUPPORT = (17, 30, 34, 36, 36, 36)  # of any one dual, on each chunk in turn
_MIN_ROWS_PER_SUPPORT_VECTOR = 20


def is_worth_chunking(formulation: Formulation, cost: float) -> bool:
    """Return whether to try `solve_by_chunking`, given the cost of one kernel value."""
    n_values = formulation.values_per_subproblem
    chunk_rows = _NEW_ROWS_PER_CLASS * (formulation.n_coef_rows + 1)
    return (
        formulation.kind == C_SVM  # under ν, a fixed share of the rows are support vectors
        and n_values * formulation.n_subproblems >= _MIN_VALUES
        and n_values >= _VALUES_PER_CHUNK_ROW * chunk_rows
        and len(formulation.order) <= _MAX_ROWS
        and cost <= _MAX_COST
    )


def solve_by_chunking(
    operator: KernelOperator, formulation: Formulation, C: float, rules: Rules
) -> tuple[Floats, Solutions] | None:
    """Return the coefficient matrix and the solutions, or None if support vectors are many.

    ``operator`` has the formulation's rows, in its order and in float64. C must be finite.
    """
    pool = ThreadPool()
    n_samples = len(operator)
    n_duals = formulation.n_subproblems
    coef_rows, rows = formulation.coef_index(slice(None))
    duals = formulation.dual(slice(None), rows, C)
    owners = np.arange(n_duals).repeat(formulation.sizes)
    dual_coef = np.zeros(len(rows))
    solutions = Solutions.unsolved(n_duals)
    strata, n_new = _strata(formulation)
    # The first chunk is spread evenly over each stratum.
    chunk = np.concatenate(
        [np.arange(s.start, s.stop, 1 + (s.stop - s.start) // n_new) for s in strata]
    )
    for max_support in np.minimum(_MAX_SUPPORT, n_samples // _MIN_ROWS_PER_SUPPORT_VECTOR):
        coef = _solve_chunk(
            operator, chunk, duals, owners, rows, dual_coef, max_support, rules, solutions
        )
        if coef is None:
            return None
        is_support = coef.any(axis=0)
        support = chunk[is_support]
        operator = operator.prepared(pool)
        sums = operator[support].weighted_sums(coef[:, is_support], operator, pool)
        slack = np.full(n_samples, np.inf)
        gradient = np.empty(n_samples)
        _certify(duals, formulation.sizes, rows, dual_coef, sums, rules, solutions, gradient, slack)
        if solutions.is_converged.all():
            matrix = np.zeros((formulation.n_coef_rows, n_samples))
            matrix[coef_rows, rows] = dual_coef
            return matrix, solutions
        slack[support] = np.inf
        nearest = [s.start + _smallest(slack[s], n_new) for s in strata]
        chunk = np.unique(np.concatenate([support, *nearest]))
    return None


def _strata(formulation: Formulation) -> tuple[list[slice], int]:
    """Return the rows of each class, or else all the rows, and how many of each a chunk gains."""
    if formulation.positive_classes is None:
        return [slice(0, len(formulation.order))], 2 * _NEW_ROWS_PER_CLASS
    return group_slices(np.bincount(formulation.y.astype(np.int64))), _NEW_ROWS_PER_CLASS


def _smallest(values: Floats, count: int) -> Integers:
    return values.argpartition(count)[:count] if count < len(values) else np.arange(len(values))


def _solve_chunk(
    operator: KernelOperator,
    chunk: Integers,
    duals: Dual,
    owners: Integers,
    rows: Integers,
    dual_coef: Floats,
    max_support: int,
    rules: Rules,
    solutions: Solutions,
) -> Floats | None:
    """Solve the duals on a chunk, in place. Return their coefficients on it, or None to give up.

    ``owners`` and ``rows`` give the dual and the row of each entry of ``duals``. Here every dual
    spans the whole chunk, so that all share one kernel block: another pair's row has bounds of 0.
    """
    n_duals = len(solutions.n_iter)
    positions = np.full(len(operator), -1)
    positions[chunk] = np.arange(len(chunk))
    entries = np.flatnonzero(positions[rows] >= 0)
    places = owners[entries] * len(chunk) + positions[rows[entries]]
    y, lower, upper, coef, gradient = padded = np.zeros((5, n_duals * len(chunk)))
    padded[:4, places] = [values[entries] for values in (*duals[:3], dual_coef)]

    selected = operator[chunk]
    block = np.asarray(selected.block(selected, ThreadPool()), np.float64)
    on_chunk = Solutions.unsolved(n_duals)
    chunk_duals = Dual(y, lower, upper, duals.epsilon)
    by_dual = coef.reshape(n_duals, -1)
    for first, stop in pairwise(sorted({0, 1, n_duals})):  # one dual often shows that all will fail
        blocks = BatchBlocks.of_one_group(block.ravel(), len(chunk), stop)
        space = Workspace.of(blocks)
        solve_duals(blocks, chunk_duals, coef, gradient, first, rules, space, on_chunk)
        if (by_dual != 0).sum(axis=1).max() > max_support:
            return None
    solutions.n_iter[:] += on_chunk.n_iter
    dual_coef[entries] = coef[places]
    is_solved = on_chunk.is_converged & (solutions.n_iter <= rules.max_iter)
    return by_dual if is_solved.all() else None


@jit
def _certify(
    duals: Dual,
    sizes: Integers,
    rows: Integers,
    dual_coef: Floats,
    sums: Floats,
    rules: Rules,
    solutions: Solutions,
    gradient: Floats,
    slack: Floats,
) -> None:
    """Store each dual's gap, given Kβ. Lower each row's slack to its least in an unsolved dual."""
    stop = 0
    for k in range(len(sizes)):
        start = stop
        stop += sizes[k]
        dual = slice_dual(duals, start, stop)
        coef = dual_coef[start:stop]
        own_rows = rows[start:stop]
        for t in range(len(coef)):
            gradient[t] = dual.y[t] - sums[k, own_rows[t]]
        gap = DualityGap(*duality_gap(dual, coef, gradient[: len(coef)], rules.kernel_error))
        for field in range(len(gap)):
            solutions.gaps[k, field] = gap[field]
        solutions.is_converged[k] = has_converged(gap, rules.tol, rules.max_gap)
        if not solutions.is_converged[k]:
            for t in range(len(coef)):
                row_slack = kkt_slack(dual, t, dual.epsilon, coef[t], gradient[t] - gap.intercept)
                slack[own_rows[t]] = min(slack[own_rows[t]], row_slack)

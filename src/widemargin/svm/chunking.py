"""A quick trial for duals with few support vectors, by chunking (Boser, Guyon and Vapnik, 1992).

A dual is solved on a small chunk of the rows. The next chunk has its support vectors and the rows
with the least KKT slack. Only the chunks' rows of the kernel matrix are ever computed.
"""

import numpy as np

from widemargin.kernels.operator import KernelOperator
from widemargin.numerics.threads import ThreadPool
from widemargin.svm.dual import C_SVM, Dual, DualityGap, KKTConditions, duality_gap, has_converged
from widemargin.svm.formulations import Formulation
from widemargin.svm.small_smo import BatchBlocks, Rules, Workspace, solve_duals
from widemargin.svm.solver import DualSolution, Solutions

_MIN_VALUES_PER_DUAL = 100_000  # fewer kernel values take less time than a few chunks do
_MIN_VALUES = 2**18  # with fewer in all, a trial that fails would be much of the fit
# Beyond these, a trial that fails would waste too much on the rows in float64.
_MAX_ROWS = 10_000
_MAX_COST = 3.0

_CHUNK_ROWS = 48
_MAX_SUPPORT = 28
_MAX_CHUNKS = 6


def is_worth_chunking(formulation: Formulation, cost: float) -> bool:
    """Return whether to try `solve_by_chunking`, given the cost of one kernel value."""
    return (
        formulation.kind == C_SVM  # under ν, a fixed share of the rows are support vectors
        and formulation.values_per_subproblem >= _MIN_VALUES_PER_DUAL
        and formulation.values_per_subproblem * formulation.n_subproblems >= _MIN_VALUES
        and len(formulation.order) <= _MAX_ROWS
        and cost <= _MAX_COST
        and formulation.sizes.min() > _CHUNK_ROWS
    )


def solve_by_chunking(
    operator: KernelOperator, formulation: Formulation, C: float, rules: Rules
) -> list[DualSolution] | None:
    """Return every subproblem's solution, or None as soon as one has too many support vectors.

    ``operator`` has the formulation's rows, in its order and in float64. C must be finite.
    """
    solutions = []
    for k in range(formulation.n_subproblems):
        batch = slice(k, k + 1)
        _, rows = formulation.coef_index(batch)
        selected = operator if len(rows) == len(operator) else operator[rows]
        solution = _solve_dual(selected, formulation.dual(batch, rows, C), rules)
        if solution is None:
            return None
        solutions.append(solution)
    return solutions


def _solve_dual(operator: KernelOperator, dual: Dual, rules: Rules) -> DualSolution | None:
    pool = ThreadPool()
    operator = operator.prepared(pool)
    dual_coef = np.zeros(len(operator))
    # Rows are sorted by class, so evenly spaced ones are a stratified sample.
    chunk = np.arange(_CHUNK_ROWS) * (len(operator) - 1) // (_CHUNK_ROWS - 1)
    solutions = Solutions.unsolved(1)
    n_iter = 0
    for _ in range(_MAX_CHUNKS):
        kernel_rows = np.asarray(operator[chunk].block(operator, pool), np.float64)
        blocks = BatchBlocks.of_one_group(kernel_rows.take(chunk, axis=1).ravel(), _CHUNK_ROWS, 1)
        coef = dual_coef[chunk]
        solve_duals(blocks, dual.restrict(chunk), coef, 0, rules, Workspace.of(blocks), solutions)
        n_iter += int(solutions.n_iter[0])
        support = chunk[coef != 0]
        if len(support) > _MAX_SUPPORT or n_iter > rules.max_iter or not solutions.is_converged[0]:
            break
        dual_coef[chunk] = coef
        gradient = dual.y - coef @ kernel_rows
        gap = DualityGap(*duality_gap(dual, dual_coef, gradient, rules.kernel_error))
        if has_converged(gap, rules.tol, rules.max_gap):
            return DualSolution(dual_coef, gap, n_iter, "converged")
        slack = KKTConditions(dual, dual_coef, gradient).slack(solutions.values_of("intercept")[0])
        slack[support] = -np.inf
        chunk = slack.argpartition(_CHUNK_ROWS)[:_CHUNK_ROWS]
    return None

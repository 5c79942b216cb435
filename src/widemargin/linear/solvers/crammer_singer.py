"""Dual coordinate descent for Crammer and Singer's SVM (Keerthi and others, 2008).

Each update solves exactly for all of one row's multipliers. Intercepts are handled as in `dual_cd`.
Shrinking drops a row whose multipliers did not change, until the next duality gap is computed.
"""

from collections.abc import Iterator

import numpy as np

from widemargin.core.types import Floats, Integers
from widemargin.linear.multinomial import MultinomialProblem, hinge_dual_step
from widemargin.linear.problem import Iterate, LossTerms, PrimalDual
from widemargin.linear.solvers.dual_cd import intercept_rho
from widemargin.numerics.jit import jit
from widemargin.numerics.matmul import axpy
from widemargin.numerics.matvec import pass_cost
from widemargin.numerics.rows import Rows, entry, span
from widemargin.numerics.shuffle import shuffle
from widemargin.numerics.threads import WORK_PER_CALL, ThreadPool

_EPOCHS_PER_STEP = 8


def solve(
    problem: MultinomialProblem, start: PrimalDual, pool: ThreadPool, seed: int
) -> Iterator[Iterate]:
    """Yield an iterate after every few epochs."""
    rows = problem.rows
    rho = intercept_rho(problem)
    beta = problem.make_feasible(start.multipliers)
    coef = problem.Xt_dot(beta, pool)
    intercept = np.array(start.intercept)
    # An epoch is cut into calls, between which Ctrl-C is seen.
    rows_per_call = 1 + 8 * WORK_PER_CALL * rows.n_samples // (pass_cost(rows) * problem.n_classes)
    scratch = np.empty((2, problem.n_classes))
    while True:
        active = np.flatnonzero(problem.terms.costs > 0)
        for _ in range(_EPOCHS_PER_STEP):
            seed = shuffle(active, seed)
            kept = []
            for order in np.split(active, range(rows_per_call, len(active), rows_per_call)):
                n_kept = _update_rows(
                    rows, problem.terms, order, rho, beta, coef, intercept, scratch
                )
                kept.append(order[:n_kept])
            active = np.concatenate(kept)
            intercept += rho * beta.sum(axis=0)
        yield problem.assess(PrimalDual(coef, intercept, beta), pool).iterate


@jit
def _update_rows(
    rows: Rows,
    terms: LossTerms,
    order: Integers,
    rho: float,
    beta: Floats,
    coef: Floats,
    intercept: Floats,
    scratch: Floats,
) -> int:
    """Update the rows in ``order``, move those that changed to its front, and count them."""
    _, targets, costs, _ = terms
    n_classes = len(intercept)
    scores = scratch[0]
    new_beta = scratch[1]
    n_kept = 0
    for i in order:
        start, n_values = span(rows, i)
        for k in range(n_classes):
            scores[k] = intercept[k]
        for position in range(n_values):
            j, x = entry(rows, start, position)
            axpy(x, coef[j], scores)
        prox = max(rows.squared_norms[i] + rho, 1e-9 / costs[i])
        hinge_dual_step(int(targets[i]), costs[i], beta[i], scores, prox, new_beta)
        has_changed = False
        for k in range(n_classes):
            change = new_beta[k] - beta[i, k]
            beta[i, k] = new_beta[k]
            if abs(change) > 0.0:
                has_changed = True
                intercept[k] += rho * change
                for position in range(n_values):
                    j, x = entry(rows, start, position)
                    coef[j, k] += change * x
        order[n_kept] = i
        n_kept += has_changed
    return n_kept

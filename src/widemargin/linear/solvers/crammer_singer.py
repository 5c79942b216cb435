"""Dual coordinate descent for Crammer and Singer's SVM (Keerthi and others, 2008).

Each visit solves exactly for all of one row's multipliers. Intercepts are handled as in `dual_cd`.
A row that a visit leaves as it was sits out the rest of the round.
"""

from collections.abc import Iterator

import numpy as np

from widemargin.core.types import Floats, Integers
from widemargin.linear.multinomial import JointProblem, hinge_step
from widemargin.linear.problem import Iterate, LossTerms, PrimalDual
from widemargin.linear.solvers.dual_cd import coupling
from widemargin.numerics.jit import inline_sum, jit
from widemargin.numerics.matvec import pass_cost
from widemargin.numerics.rows import Rows, entry, span
from widemargin.numerics.shuffle import shuffle
from widemargin.numerics.threads import WORK_PER_CALL, ThreadPool

_SWEEPS = 8


def solve(
    problem: JointProblem, start: PrimalDual, pool: ThreadPool, seed: int
) -> Iterator[Iterate]:
    """Yield an iterate after each round of sweeps."""
    rows, terms, rho = problem.rows, problem.terms, coupling(problem)
    beta = problem.feasible(start.multipliers)
    w, b = np.ascontiguousarray(problem.image(beta, pool)), np.array(start.intercept)
    length = 1 + 8 * WORK_PER_CALL * rows.n_samples // (pass_cost(rows) * problem.count)
    scratch = np.empty((2, problem.count))
    while True:
        active = np.flatnonzero(terms.costs > 0)
        for _ in range(_SWEEPS):
            seed = shuffle(active, seed)
            parts = np.split(active, range(length, len(active), length))
            active = np.concatenate(
                [part[: _descend(rows, terms, part, rho, beta, w, b, scratch)] for part in parts]
            )
            b += rho * beta.sum(axis=0)
        yield problem.assess(PrimalDual(w, b, beta), pool).iterate


@jit
def _descend(
    rows: Rows,
    terms: LossTerms,
    order: Integers,
    rho: float,
    beta: Floats,
    w: Floats,
    b: Floats,
    scratch: Floats,
) -> int:
    """Sweep the rows in ``order``, and move those that changed to its front."""
    scores, moved, kept = scratch[0], scratch[1], 0
    for i in order:
        start, count = span(rows, i)
        for k in range(len(b)):
            scores[k] = b[k]
        for position in range(count):
            j, x = entry(rows, start, position)
            _add_line(x, w[j], scores)
        stiffness = max(rows.squared_norms[i] + rho, 1e-9 / terms.costs[i])
        hinge_step(int(terms.targets[i]), terms.costs[i], beta[i], scores, stiffness, moved)
        changed = False
        for k in range(len(b)):
            change, beta[i, k] = moved[k] - beta[i, k], moved[k]
            if abs(change) > 0.0:
                changed = True
                b[k] += rho * change
                for position in range(count):
                    j, x = entry(rows, start, position)
                    w[j, k] += change * x
        order[kept] = i
        kept += changed
    return kept


@inline_sum
def _add_line(scale: float, line: Floats, sums: Floats) -> None:
    for k in range(len(sums)):
        sums[k] += scale * line[k]

"""Dual coordinate descent for Crammer and Singer's SVM (Keerthi and others, 2008).

Each visit solves exactly for all of one row's multipliers. Intercepts are handled as in `dual_cd`.
A row that a visit leaves as it was sits out the rest of the round.
"""

from collections.abc import Iterator

import numpy as np

from widemargin.compute.jit import inline_sum, jit
from widemargin.compute.products import pass_cost
from widemargin.compute.rows import Rows, entry, span
from widemargin.compute.shuffle import shuffle
from widemargin.compute.threads import WORK_PER_CALL, Team
from widemargin.core.arrays import Floats, Integers
from widemargin.linear.dual_cd import coupling
from widemargin.linear.joint_problem import JointProblem, hinge_step
from widemargin.linear.problem import Iterate, Point, Terms

_SWEEPS = 8


def solve(problem: JointProblem, start: Point, team: Team, seed: int) -> Iterator[Iterate]:
    """Yield an iterate after each round of sweeps."""
    rows, terms, rho = problem.rows, problem.terms, coupling(problem)
    beta = problem.feasible(start.multipliers)
    w, b = np.ascontiguousarray(problem.image(beta, team)), np.array(start.intercept)
    length = 1 + 8 * WORK_PER_CALL * rows.height // (pass_cost(rows) * problem.count)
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
        yield problem.assess(Point(w, b, beta), team).iterate


@jit
def _descend(
    rows: Rows,
    terms: Terms,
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

"""The proximal Newton method for a `Problem` with an L1 penalty (Yuan, Ho and Lin, 2012).

Most weights are zero, so the work is done on a working set of columns: those in use, and as many
again of those that most want to be. A step is a run of Newton steps on that set, which ends when it
is solved far better than the whole. The pass that certifies the step also ranks the columns anew.
"""

from collections.abc import Iterator

import numpy as np

from widemargin.core.types import Floats
from widemargin.linear.penalty import Penalty
from widemargin.linear.problem import Iterate, PrimalDual, Problem
from widemargin.linear.solvers.lasso import Lasso, WorkingSet
from widemargin.linear.solvers.smoothed_risk import SmoothedRisk
from widemargin.numerics.columns import Transposer
from widemargin.numerics.matvec import WeightedRows
from widemargin.numerics.threads import ThreadPool

_FIRST_COLUMNS = 4000
_MOST_STEPS = 3
_RUN_GAIN = 0.01


def solve(problem: Problem, start: PrimalDual, pool: ThreadPool) -> Iterator[Iterate]:
    """Yield an iterate after each run of steps."""
    penalty, columns = problem.penalty, Transposer(problem.rows, pool)
    weights, intercept, working = start.weights.copy(), start.intercept, None
    iterate, scores, _ = problem.assess(start, pool)
    risk = SmoothedRisk(problem.terms, iterate)
    multipliers, curvatures = risk.differentiate(scores)
    image = WeightedRows(problem.rows, multipliers, pool).sum()
    while not risk.is_spent:
        working, outside = choose_columns(columns, penalty, weights, image, working, pool)
        z, goal = weights[working.numbers], None
        for _ in range(_MOST_STEPS):
            pull, imbalance = working.pull(multipliers), float(multipliers.sum())
            worst = max(
                float(penalty.violations(z, pull).max()), abs(imbalance) * problem.fit_intercept
            )
            if goal is not None and worst <= goal:
                break
            goal = goal or max(_RUN_GAIN * worst, 0.3 * outside)
            curvatures += risk.least_curvature * (problem.terms.costs > 0)
            lasso = Lasso(working, curvatures, penalty, problem.fit_intercept, pool)
            step, shift = lasso.solve(z, pull, imbalance, worst, iterate.gap)

            changes = working.times(step) + shift
            along, squared = penalty.along(z, step)
            decrement = float(pull @ step) + imbalance * shift - along
            length = risk.search_line(scores, changes, along, squared, decrement, most=1.0)
            z, intercept, scores = (
                z + length * step,
                intercept + length * shift,
                scores + length * changes,
            )
            multipliers, curvatures = risk.differentiate(scores)
            if risk.after_step(multipliers, decrement):
                multipliers, curvatures = risk.differentiate(scores)
        weights[working.numbers] = z
        iterate, scores, image = problem.assess(PrimalDual(weights, intercept, multipliers), pool)
        yield iterate


def choose_columns(
    columns: Transposer,
    penalty: Penalty,
    weights: Floats,
    image: Floats,
    old: WorkingSet | None,
    pool: ThreadPool,
) -> tuple[WorkingSet, float]:
    """Return the working set, the old if it will do, and the worst violation that it leaves out."""
    urges, used = np.abs(image), np.flatnonzero(weights != 0)
    urges[used] = np.inf
    count = min(len(urges), max(_FIRST_COLUMNS, 2 * len(used)))
    if old is not None and len(old.numbers) <= 2 * count:
        others = urges.copy()
        others[old.numbers] = 0
        if others.max() <= penalty.l1:
            return old, 0.0
    # A column that is far from wanting a weight would only slow the sweeps.
    chosen = np.flatnonzero(urges >= min(0.5 * penalty.l1, urges.max()))
    if len(chosen) > count:
        chosen = np.sort(chosen[np.argpartition(urges[chosen], -count)[-count:]])
    urges[chosen] = 0
    return WorkingSet(chosen, columns.take(chosen), pool), max(0.0, float(urges.max()) - penalty.l1)

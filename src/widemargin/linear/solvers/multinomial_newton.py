"""Newton's method on the primal of `JointProblem`.

The diagonal of each row's curvature gives each class a system like that of two classes, and those
do the work. Under the L2 penalty they precondition conjugate gradients; under L1 the classes take
turns to solve theirs.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from widemargin.core.types import Floats
from widemargin.linear.hessian import (
    Factorised,
    conjugate_gradients,
    diagonal_preconditioner,
    solve_each,
)
from widemargin.linear.multinomial import (
    JointProblem,
    bend,
    diagonal,
    differentiate_log_loss,
    hinge_step,
    shares_of,
)
from widemargin.linear.penalty import Penalty
from widemargin.linear.problem import Iterate, LossTerms, PrimalDual
from widemargin.linear.solvers.lasso import Lasso, WorkingSet
from widemargin.linear.solvers.prox_newton import choose_columns
from widemargin.linear.solvers.smoothed_risk import SmoothedRisk
from widemargin.numerics.columns import Transposer
from widemargin.numerics.jit import jit
from widemargin.numerics.losses import LOG_LOSS
from widemargin.numerics.matvec import WeightedRows
from widemargin.numerics.threads import ThreadPool

_MOST_TURNS = 30
_STEP_GAIN = 0.1


class _Risk(SmoothedRisk):
    def differentiate(self, scores: Floats) -> tuple[Floats, Floats]:
        if self._terms.loss == LOG_LOSS:
            return differentiate_log_loss(self._terms, scores)
        multipliers, q = np.zeros((2, *scores.shape))
        _differentiate_hinge(self._terms, self._centre, self._stiffness, scores, multipliers, q)
        return multipliers, q

    def _differentiate_along(
        self, scores: Floats, changes: Floats, length: float
    ) -> tuple[float, float]:
        multipliers, q = self.differentiate(scores + length * changes)
        return -float(np.vdot(multipliers, changes)), float(np.vdot(changes, bend(q, changes)))


@jit
def _differentiate_hinge(
    terms: LossTerms, centre: Floats, stiffness: float, scores: Floats, beta: Floats, q: Floats
) -> None:
    _, targets, costs = terms
    for i, cost in enumerate(costs):
        if cost > 0.0:
            y = int(targets[i])
            hinge_step(y, cost, centre[i], scores[i], stiffness, beta[i])
            for k in range(q.shape[1]):
                q[i, k] = (beta[i, k] < (cost if k == y else 0.0)) / stiffness


def solve(
    problem: JointProblem, start: PrimalDual, pool: ThreadPool, factorise: bool
) -> Iterator[Iterate]:
    """Yield an iterate after each Newton step."""
    weights, intercepts, penalty = start.weights, start.intercept, problem.penalty
    iterate, scores, _ = problem.assess(start, pool)
    risk, turns = _Risk(problem.terms, iterate), _Turns(problem, pool) if problem.l1 else None
    while not risk.is_spent:
        multipliers, q = risk.differentiate(scores)
        pull, imbalances = (
            problem.image(multipliers, pool),
            multipliers.sum(axis=0) * problem.fit_intercept,
        )
        if turns:
            step, shifts = turns.find_step(weights, pull, multipliers, q)
        else:
            both = _solve_system(
                problem, np.vstack([pull - weights, imbalances]), q, factorise, pool
            )
            step, shifts = both[:-1], both[-1]

        changes = problem.scores(step, shifts, pool)
        along, squared = penalty.along(weights, step)
        decrement = float(np.vdot(pull, step) + imbalances @ shifts) - along
        length = risk.search_line(
            scores, changes, along, squared, decrement, 1.0 if turns else np.inf
        )
        weights, intercepts = weights + length * step, intercepts + length * shifts
        weights = _least_penalised(weights, penalty) if turns else weights
        multipliers, _ = risk.differentiate(scores + length * changes)
        point = PrimalDual(weights, intercepts - np.mean(intercepts), multipliers)
        iterate, scores, image = problem.assess(point, pool)
        yield iterate
        risk.after_step(
            multipliers, decrement, 0.0 if turns else float(((image - weights) ** 2).sum())
        )


def _solve_system(
    problem: JointProblem, downhill: Floats, q: Floats, factorise: bool, pool: ThreadPool
) -> Floats:
    """The last line is the intercepts'. Each line sums to zero, as it does at the optimum."""
    free = problem.fit_intercept
    diagonals = np.ascontiguousarray(diagonal(q).T)

    def multiply(direction: Floats) -> Floats:
        bent = bend(q, problem.scores(direction[:-1], direction[-1], pool))
        return np.vstack([direction[:-1] + problem.image(bent, pool), bent.sum(axis=0) * free])

    divide: Callable[[Floats], Floats]
    if factorise:
        weighted = [WeightedRows(problem.rows, theta, pool.serial()) for theta in diagonals]
        divide = partial(solve_each, list(pool.map(lambda rows: Factorised(rows, free), weighted)))
    else:
        squares = pool.map(
            lambda theta: WeightedRows(problem.rows, theta, pool.serial()).sum_of_squares(),
            list(diagonals),
        )
        factors = diagonal_preconditioner(
            np.vstack([np.column_stack(list(squares)), diagonals.sum(axis=1)])
        )
        divide = factors.__mul__

    def precondition(residual: Floats) -> Floats:
        scaled = divide(residual)
        scaled -= scaled.mean(axis=1, keepdims=True)
        return scaled

    return conjugate_gradients(
        multiply, precondition, downhill - downhill.mean(axis=1, keepdims=True)
    )


class _Turns:
    """Finds a proximal Newton step, one class at a time, each on a working set of its own."""

    def __init__(self, problem: JointProblem, pool: ThreadPool) -> None:
        self._problem, self._pool, self._columns = problem, pool, Transposer(problem.rows, pool)
        self._sets: dict[int, WorkingSet] = {}

    def find_step(
        self, weights: Floats, pull: Floats, multipliers: Floats, q: Floats
    ) -> tuple[Floats, Floats]:
        problem, pool, classes = self._problem, self._pool, range(self._problem.count)
        penalty, shares = problem.penalty, shares_of(q).T.copy()
        q, multipliers, lassos = q.T.copy(), multipliers.T.copy(), []
        for k in classes:
            self._sets[k], _ = choose_columns(
                self._columns, penalty, weights[:, k], pull[:, k], self._sets.get(k), pool
            )
            lassos.append(
                Lasso(self._sets[k], q[k] * (1 - shares[k]), penalty, problem.fit_intercept, pool)
            )

        step, shifts = np.zeros_like(weights), np.zeros(problem.count)
        changes, mean_change, goal = np.zeros_like(q), np.zeros(problem.rows.n_samples), 0.0
        for _ in range(_MOST_TURNS):
            worst = 0.0
            for k, working in self._sets.items():
                left = multipliers[k] - q[k] * (changes[k] - mean_change)
                z, urge = weights[working.numbers, k] + step[working.numbers, k], working.pull(left)
                imbalance = float(left.sum()) * problem.fit_intercept
                violation = max(float(penalty.violations(z, urge).max()), abs(imbalance))
                if violation > goal:
                    more, shift = lassos[k].solve(z, urge, imbalance, violation, 1.0)
                    step[working.numbers, k] = z + more - weights[working.numbers, k]
                    shifts[k] += shift
                    changes[k] += (change := working.times(more) + shift)
                    mean_change += shares[k] * change
                worst = max(worst, violation)
            if worst <= goal:
                break
            goal = goal or _STEP_GAIN * worst
        return step, shifts


def _least_penalised(weights: Floats, penalty: Penalty) -> Floats:
    """Shift each column's weights alike, which changes no loss, to where the penalty is least."""
    used = np.flatnonzero(
        np.count_nonzero(weights, axis=1) > (0 if penalty.l2 else weights.shape[1] // 2)
    )
    lines, count = weights[used], weights.shape[1]
    # The best shift is the median of the weights and of the places where each slope would vanish.
    slopes = penalty.l1 * (count - 2 * np.arange(count + 1)) / (count * penalty.l2 or 1e-200)
    shifts = np.median(np.hstack([lines, lines.mean(axis=1, keepdims=True) + slopes]), axis=1)
    shifted = weights.copy()
    shifted[used] -= shifts[:, None]
    return shifted

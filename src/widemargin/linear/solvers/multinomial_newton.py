"""The Newton step for a `MultinomialProblem`.

The Hessian's diagonal block for each class has the form of a binary problem's. Under the L2 penalty
those blocks precondition conjugate gradients. Under L1, block coordinate descent solves each
class's lasso subproblem in turn.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from widemargin.core.types import Floats
from widemargin.linear.hessian import (
    CholeskySystem,
    conjugate_gradients,
    damping,
    diagonal_preconditioner,
    solve_each,
)
from widemargin.linear.multinomial import (
    MultinomialProblem,
    differentiate_log_loss,
    hessian_diagonal,
    hinge_dual_step,
    normalise_rows,
    score_hessian_product,
)
from widemargin.linear.problem import Iterate, LossTerms, PrimalDual
from widemargin.linear.solvers import newton
from widemargin.linear.solvers.lasso import LassoSubproblem
from widemargin.linear.solvers.smoothed_risk import SmoothedRisk
from widemargin.linear.solvers.working_features import WorkingFeatures, select_features
from widemargin.numerics.columns import ColumnExtractor
from widemargin.numerics.jit import jit
from widemargin.numerics.losses import LOG_LOSS
from widemargin.numerics.matvec import WeightedRows
from widemargin.numerics.threads import ThreadPool

_MAX_CYCLES = 30  # over the classes, in one proximal Newton step
_CYCLE_TOL = 0.1  # the fraction of the first cycle's KKT violation that may be left


def solve(
    problem: MultinomialProblem, start: PrimalDual, pool: ThreadPool, use_cholesky: bool
) -> Iterator[Iterate]:
    """Yield an iterate after each Newton step."""
    find_step = _L1Step(problem, pool) if problem.l1 else _L2Step(problem, pool, use_cholesky)
    return newton.minimise(problem, start, pool, _SmoothedMultinomialRisk, find_step)


class _SmoothedMultinomialRisk(SmoothedRisk):
    """Its curvatures are the vectors q of `linear.multinomial`."""

    def differentiate(self, scores: Floats) -> tuple[Floats, Floats]:
        if self._terms.loss == LOG_LOSS:
            return differentiate_log_loss(self._terms, scores)
        multipliers, q = np.zeros((2, *scores.shape))
        _differentiate_hinge(self._terms, self._prox_centre, self._prox, scores, multipliers, q)
        return multipliers, q

    def hessian_product(self, curvatures: Floats, score_changes: Floats) -> Floats:
        return score_hessian_product(curvatures, score_changes)

    def _differentiate_along(
        self, scores: Floats, score_changes: Floats, step_size: float
    ) -> tuple[float, float]:
        multipliers, q = self.differentiate(scores + step_size * score_changes)
        slope = -float(np.vdot(multipliers, score_changes))
        curvature = float(np.vdot(score_changes, score_hessian_product(q, score_changes)))
        return slope, curvature


@jit
def _differentiate_hinge(
    terms: LossTerms, beta0: Floats, prox: float, scores: Floats, beta: Floats, q: Floats
) -> None:
    _, targets, costs, _ = terms
    for i, cost in enumerate(costs):
        if cost > 0.0:
            y = int(targets[i])
            hinge_dual_step(y, cost, beta0[i], scores[i], prox, beta[i])
            for k in range(q.shape[1]):
                upper_bound = cost if k == y else 0.0
                q[i, k] = (beta[i, k] < upper_bound) / prox


class _L2Step:
    """Finds the Newton step by preconditioned conjugate gradients.

    Its vectors have shape (n_features + 1, n_classes), with the intercepts last. Each of their rows
    is kept summing to zero, as it does at the optimum.
    """

    def __init__(self, problem: MultinomialProblem, pool: ThreadPool, use_cholesky: bool) -> None:
        self._problem = problem
        self._pool = pool
        self._use_cholesky = use_cholesky
        self._ridge = np.ones((1, 1))
        """The penalty's curvature in each coefficient, or with no penalty the damping."""

    def __call__(
        self, coef: Floats, Xt_dual: Floats, multipliers: Floats, curvatures: Floats
    ) -> tuple[Floats, Floats]:
        problem = self._problem
        if not problem.is_penalised:
            total_curvature = float(hessian_diagonal(curvatures).sum()) / problem.n_classes
            self._ridge = damping(problem.column_spread, total_curvature or 1.0)[:, None]
        coef_part = Xt_dual - problem.l2 * coef
        neg_gradient = np.vstack([coef_part, self._sum_for_intercepts(multipliers)])
        solve_blocks = self._block_preconditioner(curvatures)
        step = conjugate_gradients(
            partial(self.hessian_vector_product, curvatures),
            lambda residual: _centre_rows(solve_blocks(residual)),
            _centre_rows(neg_gradient),
        )
        return step[:-1], step[-1]

    def hessian_vector_product(self, q: Floats, vector: Floats) -> Floats:
        """Return the Hessian-vector product of the multinomial objective."""
        score_changes = self._problem.scores(vector[:-1], vector[-1], self._pool)
        weighted = score_hessian_product(q, score_changes)
        coef_part = self._ridge * vector[:-1] + self._problem.Xt_dot(weighted, self._pool)
        return np.vstack([coef_part, self._sum_for_intercepts(weighted)])

    def _sum_for_intercepts(self, values: Floats) -> Floats:
        return np.asarray(np.full(len(values), float(self._problem.fit_intercept)) @ values)

    def _block_preconditioner(self, q: Floats) -> Callable[[Floats], Floats]:
        """Return a solver for each class's own block of the Hessian, or for its diagonal."""
        pool = self._pool
        class_curvatures = np.ascontiguousarray(hessian_diagonal(q).T)

        def weighted_rows(k: int) -> WeightedRows:
            return WeightedRows(self._problem.rows, class_curvatures[k], pool.serial())

        classes = range(self._problem.n_classes)
        if self._use_cholesky:
            fit_intercept = self._problem.fit_intercept
            spread = None if self._problem.is_penalised else self._problem.column_spread
            systems = pool.map(
                lambda k: CholeskySystem(weighted_rows(k), fit_intercept, spread), classes
            )
            return partial(solve_each, list(systems))
        squares = pool.map(lambda k: weighted_rows(k).sum_of_squares(), classes)
        diagonal = np.vstack([np.column_stack(list(squares)), class_curvatures.sum(axis=1)])
        if self._problem.is_penalised:
            preconditioner = diagonal_preconditioner(diagonal)
        else:  # the same for all classes, so that centring over them keeps its scale
            preconditioner = 1 / (diagonal.mean(axis=1) + np.append(self._ridge, 1e-300))[:, None]
        return lambda residual: preconditioner * residual


def _centre_rows(values: Floats) -> Floats:
    """Subtract each row's mean in place, and return the array."""
    _subtract_row_means(values)
    return values


@jit
def _subtract_row_means(values: Floats) -> None:
    """NumPy is slow to reduce many short rows."""
    n_rows, n_columns = values.shape
    for i in range(n_rows):
        total = 0.0
        for k in range(n_columns):
            total += values[i, k]
        for k in range(n_columns):
            values[i, k] -= total / n_columns


class _L1Step:
    """Finds the proximal Newton step one class at a time, each on its own working set."""

    def __init__(self, problem: MultinomialProblem, pool: ThreadPool) -> None:
        self._problem = problem
        self._pool = pool
        self._extractor = ColumnExtractor(problem.rows, pool)
        self._working_sets: dict[int, WorkingFeatures] = {}

    def __call__(
        self, coef: Floats, Xt_dual: Floats, multipliers: Floats, curvatures: Floats
    ) -> tuple[Floats, Floats]:
        problem = self._problem
        # From here on, arrays over the rows have shape (n_classes, n_samples).
        q = curvatures.T.copy()
        p = normalise_rows(curvatures).T.copy()
        multipliers = multipliers.T.copy()
        subproblems = [
            self._subproblem(k, coef[:, k], Xt_dual[:, k], q[k] * (1 - p[k]))
            for k in range(problem.n_classes)
        ]

        coef_step = np.zeros_like(coef)
        intercept_step = np.zeros(problem.n_classes)
        score_changes = np.zeros_like(q)
        mean_change = np.zeros(problem.rows.n_samples)  # over the classes, weighted by p
        tol = 0.0
        for _ in range(_MAX_CYCLES):
            max_violation = 0.0
            for k, working in self._working_sets.items():
                old_coef = coef[working.features, k]
                new_coef = old_coef + coef_step[working.features, k]
                residual = multipliers[k] - q[k] * (score_changes[k] - mean_change)
                neg_gradient = working.negative_gradient(residual, problem.fit_intercept)
                violation = neg_gradient.max_violation(problem.penalty, new_coef)
                max_violation = max(max_violation, violation)
                if violation > tol:
                    coef_change, intercept_change = subproblems[k].solve(
                        new_coef, neg_gradient, violation, gap=1.0
                    )
                    coef_step[working.features, k] = new_coef + coef_change - old_coef
                    intercept_step[k] += intercept_change
                    score_change = working.scores(coef_change, intercept_change)
                    score_changes[k] += score_change
                    mean_change += p[k] * score_change
            if max_violation <= tol:
                break
            tol = tol or _CYCLE_TOL * max_violation
        return coef_step, intercept_step

    def _subproblem(
        self, k: int, coef: Floats, Xt_dual: Floats, curvatures: Floats
    ) -> LassoSubproblem:
        """Update the working set of class ``k``, and return its subproblem."""
        problem = self._problem
        working, _ = select_features(
            self._extractor, problem.l1, coef, Xt_dual, self._working_sets.get(k), self._pool
        )
        self._working_sets[k] = working
        return LassoSubproblem(
            working, curvatures, problem.penalty, problem.fit_intercept, self._pool
        )

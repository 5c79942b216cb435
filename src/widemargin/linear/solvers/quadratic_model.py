"""A quadratic model of the risk, whose Hessian is kept as a matrix between Newton steps.

Only the rows whose curvature has changed are added to it again. Under the squared error that is
none, under a hinge those that crossed the margin, and under the log loss fewer at each step. The
intercept is eliminated as in `linear.hessian`.
"""

import numpy as np

from widemargin.core.types import Floats
from widemargin.linear.problem import Problem
from widemargin.linear.solvers.gram_lasso import minimise_quadratic
from widemargin.numerics.gram import add_moments, gram_cost, moments_shape, uses_blocks
from widemargin.numerics.jit import jit
from widemargin.numerics.matvec import parallel_sum, pass_cost
from widemargin.numerics.rows import Rows, add_scaled
from widemargin.numerics.threads import ThreadPool

_CURVATURE_TOL = 0.15  # the relative change in a row's curvature that the Hessian ignores
_SHIFT_SAMPLE = 32  # rows, whose mean is near enough to the centre
_DAMPING = 1e-13


class QuadraticModel:
    """The risk's gradient at the latest point, and its Hessian at or near that point."""

    def __init__(self, problem: Problem, pool: ThreadPool) -> None:
        rows = problem.rows
        self._problem = problem
        self._pool = pool
        self.curvatures = np.zeros(rows.n_samples)
        """Those that the Hessian holds."""
        self.work = 0.0
        """The cost of all calls so far, in stored values."""
        self._changes = np.empty(rows.n_samples)
        self._shift = np.zeros(rows.n_features)
        self._moments = np.zeros(moments_shape(rows))
        self._is_shifted = problem.fit_intercept and uses_blocks(rows)
        self._pass_cost = pass_cost(rows)
        self._row_cost = gram_cost(rows) / rows.n_samples

    def update(self, multipliers: Floats, curvatures: Floats) -> None:
        """Move the model to a point where the rows have these derivatives."""
        rows = self._problem.rows
        n_changed, is_afresh = _find_changes(curvatures, self.curvatures, self._changes)
        if is_afresh and self._is_shifted:
            _sample_mean(rows, self.curvatures, n_changed, self._shift)

        def accumulate(chunk: slice, out: Floats) -> None:
            add_moments(rows, chunk, self._changes, multipliers, self._shift, out)

        work = self._pass_cost + n_changed * self._row_cost
        moments = parallel_sum(self._pool, rows.n_samples, work, self._moments.shape, accumulate)
        if not is_afresh:
            moments[:-1] += self._moments[:-1]
        self._moments = moments
        self.work += work

    def minimise(self, coef: Floats, kkt_tol: float) -> tuple[Floats, float]:
        """Return the Δw and Δb that minimise the model plus the penalty, to within ``kkt_tol``."""
        problem = self._problem
        hessian = np.empty((len(coef), len(coef)))
        centre = np.zeros(len(coef))
        neg_gradient = np.empty(len(coef))
        centred_intercept_step = _eliminate_intercept(
            self._moments, self._shift, problem.fit_intercept, hessian, centre, neg_gradient
        )
        step = coef.copy()
        self.work += minimise_quadratic(
            hessian, problem.penalty, neg_gradient, step, kkt_tol, self._pool
        )
        step -= coef
        return step, centred_intercept_step - float(centre.dot(step))


@jit
def _find_changes(curvatures: Floats, held: Floats, changes: Floats) -> tuple[int, bool]:
    """Update the held curvatures, and write the weights with which to add rows to the Hessian.

    Return the number of rows to add, and whether to start afresh, as is best if that takes fewer.
    """
    n_changed = n_curved = 0
    for i in range(len(held)):
        change = curvatures[i] - held[i]
        is_changed = abs(change) > _CURVATURE_TOL * curvatures[i]
        changes[i] = change if is_changed else 0.0
        held[i] = curvatures[i] if is_changed else held[i]
        n_changed += is_changed
        n_curved += held[i] != 0.0
    if n_changed < n_curved:
        return n_changed, False
    for i in range(len(held)):
        changes[i] = held[i]
    return n_curved, True


@jit
def _sample_mean(rows: Rows, weights: Floats, n_weighted: int, out: Floats) -> None:
    """Write the weighted mean of a few evenly spaced rows among those that have weight."""
    for j in range(len(out)):
        out[j] = 0.0
    total = 0.0
    n_to_skip = 0
    for i in range(len(weights)):
        n_to_skip -= weights[i] != 0.0
        if n_to_skip < 0:
            add_scaled(rows, i, weights[i], out)
            total += weights[i]
            n_to_skip = n_weighted // _SHIFT_SAMPLE
    for j in range(len(out)):
        out[j] /= total if total else 1.0


@jit
def _eliminate_intercept(
    moments: Floats,
    shift: Floats,
    fit_intercept: bool,
    hessian: Floats,
    centre: Floats,
    neg_gradient: Floats,
) -> float:
    """Write the centre, and the derivatives about it. Return the step of the score there."""
    sums = moments[-2]
    Xt_dual = moments[-1]
    n_features = len(centre)
    multiplier_sum = Xt_dual[n_features]
    # With no curvature at all, a step of any length will do, as a line search follows.
    total = sums[n_features] if sums[n_features] > 0.0 else 1.0
    inverse_total = 1.0 / total if fit_intercept else 0.0
    for j in range(n_features):
        offset = sums[j] * inverse_total
        centre[j] = shift[j] + offset
        neg_gradient[j] = Xt_dual[j] - multiplier_sum * centre[j]
        for k in range(j + 1):
            hessian[j, k] = hessian[k, j] = moments[j, k] - offset * sums[k]
        hessian[j, j] = max(hessian[j, j], _DAMPING * abs(moments[j, j]), _DAMPING**2 * total)
    return float(multiplier_sum * inverse_total)

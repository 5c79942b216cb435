"""A smooth risk with one output, as `lbfgs` sees it. Each evaluation is one pass over X itself.

Parameters have shape (1, n_features + 1), with the intercept last.
"""

import numpy as np

from widemargin.core.types import Floats
from widemargin.linear.problem import LossTerms, PrimalDual, Problem
from widemargin.numerics import losses
from widemargin.numerics.jit import jit
from widemargin.numerics.matvec import parallel_sum, pass_cost
from widemargin.numerics.rows import Rows, add_scaled, dot, entry, span
from widemargin.numerics.threads import ThreadPool


class SingleOutputRisk:
    """A problem's risk and its derivatives."""

    def __init__(self, problem: Problem, pool: ThreadPool) -> None:
        self._problem = problem
        self._pool = pool
        self._multipliers = np.empty(problem.rows.n_samples)
        self._curvatures = np.empty(problem.rows.n_samples)
        self.work = float(pass_cost(problem.rows))
        """The cost of one evaluation, in stored values."""

    def parameters(self, point: PrimalDual) -> Floats:
        """Return a point's parameters."""
        return np.append(point.coef, point.intercept)[None]

    def point(self, parameters: Floats) -> PrimalDual:
        """Return the parameters as a point, with the last evaluation's multipliers."""
        return PrimalDual(parameters[0, :-1], float(parameters[0, -1]), self._multipliers)

    def evaluate(self, parameters: Floats) -> tuple[float, Floats]:
        """Return the risk and its gradient."""
        rows = self._problem.rows

        def accumulate(chunk: slice, out: Floats) -> None:
            out[-1] = _differentiate(
                rows,
                self._problem.terms,
                chunk.start,
                chunk.stop,
                parameters[0],
                self._multipliers,
                self._curvatures,
                out,
            )

        sums = parallel_sum(self._pool, rows.n_samples, self.work, (parameters.size,), accumulate)
        risk = float(sums[-1])
        sums[-1] = -self._multipliers.sum() * self._problem.fit_intercept
        return risk, sums[None]

    def curvature_moments(self) -> Floats:
        """Return Σ θᵢzᵢ and Σ θᵢzᵢ², where z = (x, 1), with the last evaluation's curvatures θ."""
        rows = self._problem.rows

        def accumulate(chunk: slice, out: Floats) -> None:
            _add_moments(rows, chunk.start, chunk.stop, self._curvatures, out[0, 0], out[1, 0])

        shape = (2, 1, rows.n_features + 1)
        moments = parallel_sum(self._pool, rows.n_samples, self.work, shape, accumulate)
        moments[..., -1] = self._curvatures.sum() * self._problem.fit_intercept
        return moments


@jit
def _differentiate(
    rows: Rows,
    terms: LossTerms,
    start: int,
    stop: int,
    parameters: Floats,
    beta: Floats,
    theta: Floats,
    gradient: Floats,
) -> float:
    """Write the rows' derivatives, add their gradient in w, and return their risk."""
    loss, y, costs, epsilon = terms
    risk = 0.0
    for i in range(start, stop):
        score = dot(rows, i, parameters) + parameters[-1]
        risk += costs[i] * losses.value(loss, y[i], score, epsilon)
        beta[i], theta[i] = losses.dual_step(loss, y[i], costs[i], 0.0, score, 0.0, epsilon)
        if beta[i] != 0.0:
            add_scaled(rows, i, -beta[i], gradient)
    return risk


@jit
def _add_moments(
    rows: Rows, first: int, stop: int, weights: Floats, sums: Floats, squares: Floats
) -> None:
    for i in range(first, stop):
        weight = weights[i]
        start, n_values = span(rows, i)
        for k in range(n_values):
            j, x = entry(rows, start, k)
            sums[j] += weight * x
            squares[j] += weight * x * x

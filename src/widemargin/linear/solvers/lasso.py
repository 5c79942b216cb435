"""The proximal Newton step: the minimum of a quadratic model of the risk plus the true penalty.

Over a working set of features, with curvatures θ and the risk's negative gradient (g, g₀), it finds
the coefficients z and the intercept step Δb that minimise

    −g·Δw − g₀·Δb + ½·Σ θᵢ(xᵢ·Δw + Δb)² + l1·‖z‖₁ + ½·l2·‖z‖²,    where Δw = z − w.

Δb is eliminated, which centres the features. The rest is coordinate descent. With many features it
reads their columns, and uses Anderson acceleration (Bertrand and Massias, 2021). With few it hands
their Gram matrix to `gram_lasso`.
"""

import math
from contextlib import suppress
from functools import cached_property

import numpy as np

from widemargin.core.deadline import is_overdue
from widemargin.core.types import Floats, Integers
from widemargin.linear.penalty import Penalty, coordinate_minimum
from widemargin.linear.solvers.gram_lasso import minimise_quadratic
from widemargin.linear.solvers.working_features import NegativeGradient, WorkingFeatures
from widemargin.numerics.columns import column_moments, drop_unweighted_rows
from widemargin.numerics.jit import jit
from widemargin.numerics.matvec import WeightedRows
from widemargin.numerics.rows import Rows, dot, entry, span
from widemargin.numerics.threads import ThreadPool

_MAX_GRAM_FEATURES = 2048
_GRAM_TOL = 0.1  # the fraction of the KKT violation that may be left
_ANDERSON_MEMORY = 8
_MAX_EXTRAPOLATIONS = 14
_DAMPING = 1e-12


class LassoSubproblem:
    """The subproblem for one set of curvatures, ready for any gradient."""

    def __init__(
        self,
        working: WorkingFeatures,
        curvatures: Floats,
        penalty: Penalty,
        fit_intercept: bool,
        pool: ThreadPool,
    ) -> None:
        self._working = working
        self._curvatures = curvatures
        self._penalty = penalty
        self._pool = pool
        # An infinite curvature in the intercept holds it still.
        self._intercept_curvature = (float(curvatures.sum()) or 1.0) if fit_intercept else math.inf
        self._columns = drop_unweighted_rows(working.columns, curvatures)
        self._column_sums, squares = column_moments(self._columns, curvatures)
        self._centre = self._column_sums / self._intercept_curvature
        # Where the risk is flat, a coefficient takes a long step, which the line search shortens.
        self._min_diagonal = _DAMPING * (squares + squares.mean()) + 1e-100
        self._diagonal = np.maximum(squares - self._column_sums * self._centre, self._min_diagonal)

    def solve(
        self,
        coef: Floats,
        neg_gradient: NegativeGradient,
        violation: float,
        gap: float,
        enough: float = 0.0,
    ) -> tuple[Floats, float]:
        """Return Δw and Δb, more exactly as the KKT ``violation`` and the duality ``gap`` fall.

        Coordinate descent ends early if it brings the violation down to ``enough``.
        """
        centred = neg_gradient.coef - neg_gradient.intercept * self._centre
        z = coef.copy()
        if self._working.use_gram:
            tol = _GRAM_TOL * violation
            minimise_quadratic(self._gram, self._penalty, centred, z, tol, self._pool)
        else:
            tol = min(max(0.4 * gap, 0.02), 0.3)
            is_ill_conditioned = not self._solve_by_columns(coef, z, centred, tol, enough)
            if is_ill_conditioned:
                self._working.use_gram = len(coef) <= _MAX_GRAM_FEATURES
        coef_step = z - coef
        centred_intercept_step = neg_gradient.intercept / self._intercept_curvature
        return coef_step, centred_intercept_step - float(self._centre @ coef_step)

    def _solve_by_columns(
        self, coef: Floats, z: Floats, neg_gradient: Floats, tol: float, enough: float
    ) -> bool:
        """Update ``z`` by coordinate descent. Return whether it met Nash's test, or ``enough``."""
        weighted_changes = np.zeros(len(self._curvatures))  # θ·XΔw
        iterates = np.empty((_ANDERSON_MEMORY + 1, len(z)))
        total_decrease = 0.0
        n_epochs = 0
        for _ in range(_MAX_EXTRAPOLATIONS):
            self._pool.raise_if_cancelled()
            order = np.arange(len(z))
            for epoch in range(len(iterates)):
                if epoch < 2:  # the epochs that are extrapolated must share one order
                    self._working.shuffle(order)
                previous = z.copy()
                decrease = _column_epoch(
                    self._columns,
                    order,
                    self._curvatures,
                    self._diagonal,
                    self._column_sums,
                    self._centre,
                    self._penalty,
                    neg_gradient,
                    z,
                    weighted_changes,
                    float(self._centre @ (z - coef)),
                )
                total_decrease += decrease
                n_epochs += 1
                violation = (np.abs(z - previous) * (self._diagonal + self._penalty.l2)).max()
                if n_epochs * decrease <= tol * total_decrease or violation <= enough:
                    return True
                iterates[epoch] = z
                if epoch == 0:  # the others visit only the support
                    order = order[z[order] != 0]
            if is_overdue():
                break
            self._extrapolate(iterates, coef, neg_gradient, z, weighted_changes)
        return False

    def _extrapolate(
        self,
        iterates: Floats,
        coef: Floats,
        neg_gradient: Floats,
        z: Floats,
        weighted_changes: Floats,
    ) -> None:
        """Move ``z`` to the iterates' Anderson extrapolation, if that lowers the objective."""
        differences = np.diff(iterates, axis=0)
        with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
            mixing = np.linalg.solve(differences @ differences.T, np.ones(_ANDERSON_MEMORY))
            candidate = mixing / mixing.sum() @ iterates[1:]
            candidate[~(candidate * z > 0)] = 0  # stay in the orthant, and drop any NaN
            step = candidate - z
            score_changes = WeightedRows(self._columns, step, self._pool).sum()
            mean_change = float(self._centre @ (z - coef))
            sum_change = float(self._column_sums @ step)

            increase = score_changes @ (weighted_changes + 0.5 * self._curvatures * score_changes)
            increase -= neg_gradient @ step
            increase -= sum_change * (mean_change + 0.5 * sum_change / self._intercept_curvature)
            increase += self._penalty.l1 * (np.abs(candidate) - np.abs(z)).sum()
            increase += 0.5 * self._penalty.l2 * step @ (candidate + z)
            if increase < 0:
                z[:] = candidate
                weighted_changes += self._curvatures * score_changes

    @cached_property
    def _gram(self) -> Floats:
        gram = self._working.gram(self._curvatures, self._centre)
        np.fill_diagonal(gram, np.where(gram.diagonal() > 0, gram.diagonal(), self._min_diagonal))
        return gram


@jit
def _column_epoch(
    columns: Rows,
    order: Integers,
    curvatures: Floats,
    diagonal: Floats,
    column_sums: Floats,
    centre: Floats,
    penalty: Penalty,
    neg_gradient: Floats,
    z: Floats,
    weighted_changes: Floats,
    mean_change: float,
) -> float:
    """Update each coordinate in ``order``, and return a lower bound on the objective's decrease.

    It maintains ``weighted_changes`` = θ·XΔw and ``mean_change`` = centre·Δw.
    """
    decrease = 0.0
    for j in order:
        residual = (
            neg_gradient[j] - dot(columns, j, weighted_changes) + column_sums[j] * mean_change
        )
        change = coordinate_minimum(penalty, z[j], residual, diagonal[j]) - z[j]
        if change != 0.0:
            z[j] += change
            mean_change += centre[j] * change
            decrease += 0.5 * change * change * (diagonal[j] + penalty.l2)
            start, n_values = span(columns, j)
            for k in range(n_values):
                i, x = entry(columns, start, k)
                weighted_changes[i] += change * x * curvatures[i]
    return decrease

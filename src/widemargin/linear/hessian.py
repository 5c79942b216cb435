"""The Newton system, which both Newton's method and the interior-point method solve at each step.

With a curvature θᵢ on each row, a step (Δw, Δb) solves

    (I + Σ θᵢxᵢxᵢᵀ)·Δw + (Σ θᵢxᵢ)·Δb = r
            (Σ θᵢxᵢ)·Δw + (Σ θᵢ)·Δb = s

Eliminating Δb leaves H·Δw = r − s·μ, where μ is the θ-weighted mean row and the Hessian is
H = I + Σ θᵢ(xᵢ − μ)(xᵢ − μ)ᵀ. That centres the features, so an offset does no harm. With few
features H is factorised, and their scales do no harm either. With many, conjugate gradients use H
only through the Hessian-vector product.

With no penalty, I is replaced by a `damping` that only keeps the system from being singular.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from scipy.linalg import cho_solve

from widemargin.core.types import Floats, Integers
from widemargin.linear.column_spread import ColumnSpread
from widemargin.numerics import cholesky
from widemargin.numerics.jit import jit
from widemargin.numerics.matvec import WeightedRows

MAX_CHOLESKY_FEATURES = 4096
"""Beyond this, one Cholesky factor takes more than about half a second and 128 MB."""

_MAX_CG_ITERATIONS = 250
_DIAGONAL_FRACTION = 0.01
_DAMPING = 1e-12
_FROZEN = 1e250  # a curvature that holds a coefficient still
_UNPENALISED_CG_TOL = 1e-4
_QUADRATIC_CG_TOL = 1e-15
_MAX_CG_WORK = 2**29  # in one step, unless that is under _MAX_CG_ITERATIONS


def damping(spread: ColumnSpread, total_curvature: float) -> Floats:
    """Return what stands for I with no penalty. A constant column's coefficient stays as it is."""
    return np.where(spread.is_constant, _FROZEN, _DAMPING * total_curvature * spread.variance)


class NewtonSystem(ABC):
    """The Newton system for one set of curvatures, ready for any right-hand side."""

    def __init__(self, rows: WeightedRows, fit_intercept: bool) -> None:
        self._fit_intercept = fit_intercept
        # With no curvature at all, a step in b of any length will do, as a line search follows.
        self._total_weight = rows.total_weight or 1.0
        if fit_intercept:
            self._centre = rows.sum() / self._total_weight
        else:
            self._centre = np.zeros(rows.n_features)

    def solve(self, coef_rhs: Floats, intercept_rhs: float) -> tuple[Floats, float]:
        """Return Δw and Δb, given r and s."""
        coef_step = self._solve_centred(coef_rhs - intercept_rhs * self._centre)
        if not self._fit_intercept:
            return coef_step, 0.0
        return coef_step, intercept_rhs / self._total_weight - float(self._centre @ coef_step)

    @abstractmethod
    def _solve_centred(self, rhs: Floats) -> Floats:
        """Return H⁻¹·rhs, or an approximation to it."""


class CholeskySystem(NewtonSystem):
    """Solves the system exactly, by a Cholesky factorisation of the Hessian."""

    def __init__(
        self, rows: WeightedRows, fit_intercept: bool, unpenalised: ColumnSpread | None = None
    ) -> None:
        super().__init__(rows, fit_intercept)
        gram = self._gram(rows)
        ridge = 1.0
        if unpenalised:
            ridge = 0.0
            np.fill_diagonal(gram, gram.diagonal() + damping(unpenalised, self._total_weight))
        self._factor = factorise_hessian(gram, np.arange(rows.n_features), ridge)

    def _gram(self, rows: WeightedRows) -> Floats:
        return rows.gram(self._centre)

    def _solve_centred(self, rhs: Floats) -> Floats:
        return np.asarray(cho_solve(self._factor, rhs, check_finite=False), dtype=np.float64)


class ConjugateGradientSystem(NewtonSystem):
    """Solves the system approximately, by preconditioned conjugate gradients."""

    def __init__(self, rows: WeightedRows, fit_intercept: bool) -> None:
        super().__init__(rows, fit_intercept)
        self._rows = rows
        diagonal = rows.sum_of_squares() - self._total_weight * self._centre**2
        self._preconditioner = diagonal_preconditioner(np.maximum(diagonal, 0))

    def hessian_vector_product(self, vector: Floats) -> Floats:
        """Return the Hessian-vector product H·vector, in one pass over the rows."""
        return vector + self._rows.gram_vector_product(vector, float(self._centre @ vector))

    def _solve_centred(self, rhs: Floats) -> Floats:
        return conjugate_gradients(
            self.hessian_vector_product, lambda residual: self._preconditioner * residual, rhs
        )


class UnpenalisedSystem(NewtonSystem):
    """Solves the system with no penalty approximately, by conjugate gradients.

    If the risk ``is_quadratic``, one step solves the problem. They then run to full precision,
    and with no preconditioner, so that they find the step of the least norm.
    """

    def __init__(
        self,
        rows: WeightedRows,
        fit_intercept: bool,
        spread: ColumnSpread,
        is_quadratic: bool,
        max_iterations: int,
    ) -> None:
        super().__init__(rows, fit_intercept)
        self._max_iterations = max_iterations
        self._rows = rows
        self._damping = damping(spread, self._total_weight)
        self._preconditioner = np.where(spread.is_constant, 0.0, 1.0)
        self._tol = _QUADRATIC_CG_TOL if is_quadratic else _UNPENALISED_CG_TOL
        if not is_quadratic:
            diagonal = rows.sum_of_squares() - self._total_weight * self._centre**2
            self._preconditioner /= np.maximum(diagonal, 0) + self._damping

    def _solve_centred(self, rhs: Floats) -> Floats:
        def product(vector: Floats) -> Floats:
            offset = float(self._centre @ vector)
            return self._damping * vector + self._rows.gram_vector_product(vector, offset)

        precondition = partial(np.multiply, self._preconditioner)
        return conjugate_gradients(product, precondition, rhs, self._tol, self._max_iterations)


def iteration_limits(pass_cost: int) -> Iterator[int]:
    """Yield the most iterations of conjugate gradients for each Newton step with no penalty.

    A restart loses the directions that they have explored, so each run is as long as all before it.
    """
    total = 0
    while True:
        limit = max(_MAX_CG_ITERATIONS, min(total, _MAX_CG_WORK // pass_cost))
        total += limit
        yield limit


def solve_each(systems: Sequence[NewtonSystem], rhs: Floats) -> Floats:
    """Solve one system for each column of ``rhs``, whose last row belongs to the intercepts."""
    steps = np.empty(rhs.shape)
    for k, system in enumerate(systems):
        steps[:-1, k], steps[-1, k] = system.solve(rhs[:-1, k], rhs[-1, k])
    return steps


def factorise_hessian(gram: Floats, features: Integers, ridge: float = 1.0) -> tuple[Floats, bool]:
    """Factorise ridge·I + gram[features, features] for `cho_solve`, from the lower triangle."""
    factor = np.empty((len(features), len(features)))
    if not _factorise(gram, features, ridge, factor):
        raise FloatingPointError("the Hessian is not finite")
    return factor.T, False


@jit
def _factorise(gram: Floats, features: Integers, ridge: float, factor: Floats) -> bool:
    return cholesky.factorise(gram, features, ridge, factor)


def diagonal_preconditioner(risk_diagonal: Floats) -> Floats:
    """Return the inverse of I plus a small part of the risk's Hessian diagonal.

    The whole diagonal is often worse than none (Hsia, Chiang and Lin, 2018).
    """
    return 1 / (1 + _DIAGONAL_FRACTION * risk_diagonal)


def conjugate_gradients(
    hessian_vector_product: Callable[[Floats], Floats],
    precondition: Callable[[Floats], Floats],
    rhs: Floats,
    tol: float = 0.01,
    max_iterations: int = _MAX_CG_ITERATIONS,
) -> Floats:
    """Return an approximate solution of H·step = rhs, for arrays of any shape.

    It stops by Nash's test (Galli and Lin, 2021): when an iteration decreases the quadratic model
    by at most ``tol`` times the mean decrease so far.
    """
    step = np.zeros_like(rhs)
    residual = rhs.copy()
    direction = precondition(residual)
    squared_residual = float(np.vdot(residual, direction))  # in the preconditioner's norm
    total_decrease = 0.0
    for iteration in range(1, max_iterations + 1):
        if not squared_residual > 0:
            break
        product = hessian_vector_product(direction)
        curvature = float(np.vdot(direction, product))
        if not curvature > 0:
            return step if iteration > 1 else direction  # the line search will find its length
        step_size = squared_residual / curvature
        step += step_size * direction
        decrease = step_size * squared_residual
        total_decrease += decrease
        if iteration * decrease <= tol * total_decrease:
            break
        residual -= step_size * product
        preconditioned = precondition(residual)
        previous = squared_residual
        squared_residual = float(np.vdot(residual, preconditioned))
        direction *= squared_residual / previous
        direction += preconditioned
    return step

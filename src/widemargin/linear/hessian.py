"""The linear system at the heart of both Newton's method and the interior-point method.

With a curvature θᵢ on each row, a step (Δw, Δb) solves

    (I + Σ θᵢxᵢxᵢᵀ)·Δw + (Σ θᵢxᵢ)·Δb = r
            (Σ θᵢxᵢ)·Δw + (Σ θᵢ)·Δb = s

Eliminating Δb leaves H·Δw = r − s·μ, where μ is the θ-weighted mean row and
H = I + Σ θᵢ(xᵢ − μ)(xᵢ − μ)ᵀ. The columns are thereby centred, so an offset does no harm. With few
columns H is factorised, and their scales do no harm either; with many, conjugate gradients use it
only through products.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Protocol

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from widemargin.core.types import Floats
from widemargin.numerics.matvec import WeightedRows

MAX_FACTORISED_WIDTH = 4096
"""Beyond this, one Cholesky factor takes more than about half a second and 128 MB."""

_MAX_PRODUCTS = 250
_DIAGONAL_SHARE = 0.01


class Curvature(Protocol):
    """Sums over the rows, each weighted by its θ: `WeightedRows`, or the totals of many blocks."""

    @property
    def n_features(self) -> int: ...
    @property
    def mass(self) -> float: ...
    def sum(self) -> Floats: ...
    def sum_of_squares(self) -> Floats: ...
    def gram(self, centre: Floats) -> Floats: ...


class System(ABC):
    """The system for one set of curvatures, ready for any right-hand side."""

    def __init__(self, rows: Curvature, free_intercept: bool) -> None:
        self._free_intercept = free_intercept
        # With no curvature at all, any length of step in b will do: a line search follows.
        self._mass = rows.mass or 1.0
        self._centre = rows.sum() / self._mass if free_intercept else np.zeros(rows.n_features)

    def solve(self, r: Floats, s: float) -> tuple[Floats, float]:
        """Return Δw and Δb."""
        step = self._solve_centred(r - s * self._centre)
        return step, s / self._mass - float(self._centre @ step) if self._free_intercept else 0.0

    @abstractmethod
    def _solve_centred(self, r: Floats) -> Floats: ...


class Factorised(System):
    """Solved exactly, by Cholesky's method."""

    def __init__(self, rows: Curvature, free_intercept: bool) -> None:
        super().__init__(rows, free_intercept)
        self._factor = cholesky(rows.gram(self._centre), 1.0)

    def _solve_centred(self, r: Floats) -> Floats:
        return np.asarray(cho_solve(self._factor, r, check_finite=False), dtype=np.float64)


class Diagonal(System):
    """Preconditioned only, by a small share of H's diagonal (Hsia, Chiang and Lin, 2018)."""

    def __init__(self, rows: Curvature, free_intercept: bool) -> None:
        super().__init__(rows, free_intercept)
        variances = np.maximum(rows.sum_of_squares() - self._mass * self._centre**2, 0)
        self._factors = diagonal_preconditioner(variances)

    def _solve_centred(self, r: Floats) -> Floats:
        return self._factors * r


class Iterative(Diagonal):
    """Solved roughly, by conjugate gradients, which stop by Nash's test (Galli and Lin, 2021)."""

    def __init__(self, rows: WeightedRows, free_intercept: bool) -> None:
        super().__init__(rows, free_intercept)
        self._rows = rows

    def _solve_centred(self, r: Floats) -> Floats:
        return conjugate_gradients(self._multiply, super()._solve_centred, r)

    def _multiply(self, vector: Floats) -> Floats:
        return vector + self._rows.gram_times(vector, float(self._centre @ vector))


def solve_each(systems: Sequence[System], sides: Floats) -> Floats:
    """Solve a system for each column of a table, whose last line is the intercepts'."""
    lines = zip(systems, sides.T, strict=True)
    return np.column_stack([np.append(*system.solve(r[:-1], r[-1])) for system, r in lines])


def cholesky(gram: Floats, ridge: float) -> Any:
    """Factorise the lower triangle with a ridge added, and overwrite its diagonal."""
    diagonal = ridge + np.abs(gram.diagonal())
    # Rounding can swallow the ridge beside huge, dependent columns. A slightly heavier diagonal
    # then still gives a direction of descent.
    for excess in (0.0, *np.logspace(-14, 4, 10)):
        np.fill_diagonal(gram, diagonal * (1 + excess))
        with suppress(LinAlgError):
            return cho_factor(gram, lower=True, check_finite=False)
    raise FloatingPointError("the curvature is not finite")


def diagonal_preconditioner(variances: Floats) -> Floats:
    return 1 / (1 + _DIAGONAL_SHARE * variances)


def conjugate_gradients(
    multiply: Callable[[Floats], Floats],
    precondition: Callable[[Floats], Floats],
    r: Floats,
    negligible_fall: float = 0.01,
) -> Floats:
    """Solve roughly for a step of any shape."""
    step, residual = np.zeros_like(r), r.copy()
    direction = precondition(residual)
    size, fall = float(np.vdot(residual, direction)), 0.0
    for products in range(1, _MAX_PRODUCTS + 1):
        if not size > 0:
            break
        image = multiply(direction)
        bend = float(np.vdot(direction, image))
        if not bend > 0:
            return step if products > 1 else direction  # the line search will find its length
        length = size / bend
        step += length * direction
        fall += length * size
        if products * length * size <= negligible_fall * fall:
            break
        residual -= length * image
        scaled = precondition(residual)
        size, previous = float(np.vdot(residual, scaled)), size
        direction *= size / previous
        direction += scaled
    return step

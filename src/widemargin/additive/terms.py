"""The terms of an additive model. Each has a value at every point of its axes, and a penalty.

A penalty is ½·wᵀ·precision·w / variance, the negative logarithm of a Gaussian prior.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, reduce
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag

from widemargin.additive.axes import Axis, Codes, Fractions
from widemargin.additive.histograms import add_products, add_scores, add_sums
from widemargin.core.types import Floats, Integers

_INTERCEPT_VARIANCE = 100.0
_LEVEL_PRECISION = 20.0
_SLOPE_LENGTH = 0.5  # in positions: the distance over which a curve's slope persists
_ROUGHNESS = 0.05
_FULL_INTERVALS = 3  # a curve with fewer is expected to rise less
_CURVE_RIDGE = 0.1
_TABLE_RIDGE = 0.02
_MARGIN_PRECISION = 1e3  # for each unit of the rows' weight


@dataclass(frozen=True, eq=False)
class Cells:
    """The points of one axis, or the cells of two, and the place of each row among them."""

    columns: tuple[int, ...]
    axes: tuple[Axis, ...]
    codes: Codes
    fractions: Fractions | None = None

    @classmethod
    def of(cls, columns: tuple[int, ...], axes: tuple[Axis, ...]) -> Self:
        if len(axes) == 1:
            return cls(columns, axes, axes[0].codes, axes[0].fractions)
        first, second = axes
        return cls(columns, axes, first.codes * np.uint16(second.size) + second.codes)

    @cached_property
    def size(self) -> int:
        return math.prod(axis.size for axis in self.axes)

    @property
    def ridge(self) -> float:
        """The weight of the cells' own values in their `neighbour_penalty`."""
        return _TABLE_RIDGE if len(self.axes) == 2 else _CURVE_RIDGE

    def add_scores(self, values: Floats, scores: Floats) -> None:
        """Add to each row's score the value at its place."""
        add_scores(self.codes, self.fractions, values, scores)

    def sums(self, weights: Floats) -> Floats:
        """Return the total weight of the rows at each point."""
        sums = np.zeros(self.size)
        add_sums(self.codes, self.fractions, weights, sums)
        return sums

    def products(self, other: Self, weights: Floats, other_sums: Floats) -> Floats:
        """Return Xᵀ·diag(weights)·Z, where Z is the other's matrix and has these `sums`.

        Each row of X adds up to 1, so the rows at its commonest point are found by subtraction.
        """
        commonest, rows = self._commonest
        block = np.zeros((self.size, other.size))
        add_products(rows, self.codes, self.fractions, other.codes, other.fractions, weights, block)
        block[commonest] += other_sums - block.sum(axis=0)
        return block

    @cached_property
    def _commonest(self) -> tuple[int, Integers]:
        """The point at which most rows lie exactly, and all the other rows."""
        is_exact = np.ones(len(self.codes), bool) if self.fractions is None else self.fractions == 0
        point = int(np.bincount(self.codes, is_exact).argmax())
        return point, np.flatnonzero(~is_exact | (self.codes != point))


@dataclass(frozen=True, eq=False)
class Term:
    """A function of one column or two, whose values are ``basis`` times its coefficients."""

    cells: Cells
    precision: Floats
    variance: float
    basis: Floats | None = None
    """None stands for the identity."""
    is_bounded: NDArray[np.bool_] | bool = False
    """Whether each coefficient must be at least 0."""

    def values(self, coef: Floats) -> Floats:
        return coef if self.basis is None else self.basis @ coef

    def to_basis(self, sums: Floats) -> Floats:
        """Return sums by point as sums by coefficient."""
        return sums if self.basis is None else self.basis.T @ sums

    def without_margins(self, weights: Floats) -> Self:
        """Return a table that is held to a weighted mean of 0 in each band of either column.

        It is then a pure interaction, as in a functional ANOVA (Hooker, 2007), and leaves each
        column's own effect to its curve. The penalty that holds it far outweighs the loss.
        """
        shape = [axis.size for axis in self.cells.axes]
        masses = self.cells.sums(weights)
        precision = self.precision.copy()
        cells = np.arange(self.cells.size).reshape(shape)
        for band in (*cells, *cells.T):
            own = masses[band]
            scale = _MARGIN_PRECISION * self.variance / (own.sum() or 1)
            precision[np.ix_(band, band)] += scale * np.outer(own, own)
        return replace(self, precision=precision)

    def monotone(self, directions: Sequence[int], *, saturates: bool = False) -> Self:
        """Return the term in a basis of steps, each in its column's direction, 1 or −1.

        A product of steps that are not negative is monotone along both axes, and so is any sum of
        them with coefficients that are not negative. In such a table the two columns reinforce each
        other. One that ``saturates`` is its mirror image: minus the products of opposite steps.
        """
        flip = -1 if saturates else 1
        signs = [flip * directions[column] for column in self.cells.columns]
        if not any(signs):
            return self
        bases, is_step = zip(*map(_steps, self.cells.axes, signs), strict=True)
        is_bounded = reduce(np.logical_or.outer, is_step).ravel()
        return self._in_basis(flip * reduce(np.kron, bases), is_bounded)

    def following(self, signs: Floats) -> Self:
        """Return a curve in a basis of steps, each in the direction of its interval's sign."""
        basis, is_step = _steps(self.cells.axes[0], 1)
        basis[:, is_step] *= signs
        return self._in_basis(basis, is_step)

    def _in_basis(self, basis: Floats, is_bounded: NDArray[np.bool_]) -> Self:
        precision = basis.T @ self.precision @ basis
        return replace(self, precision=precision, basis=basis, is_bounded=is_bounded)


def intercept(n_samples: int) -> Term:
    """Return the constant term. Its penalty is slight, and keeps the dual free of constraints."""
    return Term(Cells((), (), np.zeros(n_samples, np.uint16)), np.ones((1, 1)), _INTERCEPT_VARIANCE)


def smooth_curve(column: int, axis: Axis) -> Term:
    """Return a column's main term, with a ridge on its levels and on the mean of its curve.

    The curve's slope is an Ornstein-Uhlenbeck process, which penalises it and its changes.
    """
    widths = np.diff(axis.positions)
    centres = axis.positions[1:] - widths / 2
    correlations = np.exp(-np.abs(centres[:, None] - centres) / _SLOPE_LENGTH)
    covariance = np.outer(widths, widths) * correlations + np.diag(_ROUGHNESS * widths)
    covariance *= min(1, len(widths) / _FULL_INTERVALS)
    differences = np.diff(np.eye(len(axis.points)), axis=0)
    curve = differences.T @ np.linalg.solve(covariance, differences)
    curve += _LEVEL_PRECISION / max(len(axis.points), 1)
    precision = block_diag(_LEVEL_PRECISION * np.eye(axis.n_levels), curve)
    return Term(Cells.of((column,), (axis,)), precision, 1.0)


def neighbour_penalty(axes: Sequence[Axis], ridge: float) -> Floats:
    """Return a penalty on the differences of neighbouring cells, plus a ridge.

    The matrix is banded, and row k of the result is its k-th diagonal, as LAPACK stores it.
    """
    return _penalty_bands(tuple(a.size for a in axes), tuple(a.n_levels for a in axes), ridge)


@lru_cache(maxsize=128)
def _penalty_bands(shape: tuple[int, ...], levels: tuple[int, ...], ridge: float) -> Floats:
    bands = np.zeros((math.prod(shape[1:]) + 1, *shape))
    bands[0] = ridge
    for at, n_levels in enumerate(levels):
        along = np.moveaxis(bands, at + 1, -1)
        along[0, ..., :n_levels] += 1
        along[0, ..., n_levels:-1] += 1
        along[0, ..., n_levels + 1 :] += 1
        along[math.prod(shape[at + 1 :]), ..., n_levels:-1] -= 1
    bands.flags.writeable = False
    return bands.reshape(len(bands), -1)


def local_term(cells: Cells, variance: float) -> Term:
    """Return finer steps of a curve, or a two-way table, under the `neighbour_penalty`."""
    return Term(cells, as_matrix(neighbour_penalty(cells.axes, cells.ridge)), variance)


def as_matrix(bands: Floats) -> Floats:
    """Return the symmetric matrix whose k-th diagonal is row k of ``bands``."""
    size = bands.shape[1]
    matrix = np.zeros((size, size))
    for offset, band in enumerate(bands[:size]):
        rows = np.arange(size - offset)
        matrix[rows, rows + offset] = matrix[rows + offset, rows] = band[rows]
    return matrix


def _steps(axis: Axis, sign: int) -> tuple[Floats, NDArray[np.bool_]]:
    """Return a basis for one axis, and which of its functions are steps."""
    basis = np.eye(axis.size)
    is_step = np.zeros(axis.size, np.bool_)
    if sign:
        ordered = slice(axis.n_levels, None)
        basis[ordered, ordered] = np.tri(len(axis.points))[::sign]
        is_step[axis.n_levels + 1 :] = True
    return basis, is_step

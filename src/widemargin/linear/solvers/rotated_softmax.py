"""The multinomial log loss on a float32 copy of dense rows, centred and turned to principal axes.

A rotation changes neither the scores nor the L2 penalty, and leaves the features nearly
uncorrelated, so that a diagonal matrix is a good preconditioner. Parameters have shape
(n_classes, n_features + 1), with the intercepts last.

Rows are held in blocks that fit the processor's cache. A block's scores have a row for each class,
so that the softmax is vectorised across samples however few the classes are.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh

from widemargin.core.types import Floats, Integers
from widemargin.linear.multinomial import MultinomialProblem
from widemargin.linear.problem import PrimalDual
from widemargin.numerics.gram import BLOCK_SPEEDUP
from widemargin.numerics.jit import inline, inline_sum, jit
from widemargin.numerics.matvec import WeightedRows, parallel_sum
from widemargin.numerics.memory import has_room
from widemargin.numerics.rows import Dense, Rows, entry, span
from widemargin.numerics.simd import exp_negative, log1p
from widemargin.numerics.threads import ThreadPool
from widemargin.numerics.tiles import add_product, aligned_empty, padded

Singles: TypeAlias = NDArray[np.float32]
Scalar = TypeVar("Scalar", bound=np.generic)

_BYTES_PER_VALUE = 16  # of X: two copies in float32, and as much again to spare
_MAX_SQUARED_NORM = 1e16  # beyond which sums of squares could overflow float32
_BLOCK_ROWS = 192
_MAX_ROTATED_FEATURES = 2048
_EVALUATIONS_SAVED = 150  # by a rotation, roughly
_MIN_PRODUCT_WIDTH = 16  # a product with fewer classes is bound by memory, and is no quicker
_MAX_VARIANCE_RATIO = 1e3  # of the largest to the median, for which float32 can find the axes
_ZERO = np.float32(0)
_MAX_LOG_ODDS = np.float32(40)  # smaller probabilities would make subnormal products


def can_copy(rows: Rows) -> bool:
    """Return whether the rows are dense, and fit both float32 and the free memory."""
    return (
        isinstance(rows, Dense)
        and rows.squared_norms.max() <= _MAX_SQUARED_NORM
        and has_room(_BYTES_PER_VALUE * rows.values.size)
    )


class _Blocks(NamedTuple):
    """Arrays whose first index is the block. The last block is filled up with rows of no cost."""

    rows: Singles
    """Each row's features, the intercept's constant, and padding."""
    columns: Singles
    """The transpose of the rows, without the padding."""
    codes: Integers
    costs: Singles
    slopes: Singles
    """The risk's derivative in each class's score, at the point that was last evaluated."""


class RotatedSoftmax:
    """A problem's risk and its derivatives, to about six digits."""

    def __init__(self, problem: MultinomialProblem, pool: ThreadPool) -> None:
        rows = problem.rows
        _, targets, costs, _ = problem.terms
        self._problem = problem
        self._pool = pool
        self._included = np.flatnonzero(costs > 0)
        self._cost_unit = float(costs.max())
        weighted = WeightedRows(rows, costs / costs.sum(), pool)
        self._centre = weighted.sum() if problem.fit_intercept else np.zeros(rows.n_features)
        self._axes = None
        if _is_worth_rotating(problem):
            self._axes = _principal_axes(weighted.gram(self._centre))

        width = rows.n_features + 1
        n_blocks = math.ceil(len(self._included) / _BLOCK_ROWS)
        self._blocks = _Blocks(
            aligned_empty((n_blocks, _BLOCK_ROWS, padded(width, 4)), np.float32),
            aligned_empty((n_blocks, width, _BLOCK_ROWS), np.float32),
            _in_blocks(targets[self._included], np.int64),
            _in_blocks(costs[self._included] / self._cost_unit, np.float32),
            aligned_empty((n_blocks, problem.n_classes, _BLOCK_ROWS), np.float32),
        )
        n_values = self._blocks.rows.size
        self.work = self._blocks.slopes.size * (1 + width / BLOCK_SPEEDUP) + n_values / 2
        """The cost of one evaluation, in stored values."""
        rotation_passes = 0 if self._axes is None else width / BLOCK_SPEEDUP
        pool.run(self._copy_rows, n_blocks, n_values * (2 + rotation_passes))

    def parameters(self, point: PrimalDual) -> Floats:
        """Return a point's parameters in the rotated features."""
        coef = point.coef.T if self._axes is None else point.coef.T @ self._axes
        return np.ascontiguousarray(
            np.column_stack([coef, point.intercept + self._centre @ point.coef])
        )

    def point(self, parameters: Floats) -> PrimalDual:
        """Return the parameters in the features of X, with the last evaluation's multipliers."""
        rotated = parameters[:, :-1].T
        coef = rotated.copy() if self._axes is None else self._axes @ rotated
        n_classes = len(parameters)
        multipliers = np.zeros((self._problem.rows.n_samples, n_classes))
        _fill_multipliers(self._blocks.slopes, self._included, self._cost_unit, multipliers)
        return PrimalDual(coef, parameters[:, -1] - self._centre @ coef, multipliers)

    def evaluate(self, parameters: Floats) -> tuple[float, Floats]:
        """Return the risk and its gradient."""
        single = parameters.astype(np.float32)
        risks = np.empty(len(self._blocks.rows))

        def accumulate(chunk: slice, gradient: Floats) -> None:
            scratch = np.empty((3, _BLOCK_ROWS), np.float32)
            sums = np.zeros(gradient.shape, np.float32)
            _evaluate(self._blocks, chunk.start, chunk.stop, single, scratch, risks, sums)
            gradient += sums

        gradient = self._sum_over_blocks(accumulate, ())
        return self._cost_unit * float(risks.sum()), gradient

    def curvature_moments(self) -> Floats:
        """Return Σ θᵢzᵢ and Σ θᵢzᵢ² for each class, with the last evaluation's θ = c·p·(1 − p)."""

        def accumulate(chunk: slice, moments: Floats) -> None:
            curvatures = np.empty_like(self._blocks.slopes[0])
            squares = np.empty_like(self._blocks.rows[0])
            sums = np.zeros(moments.shape, np.float32)
            _add_moments(self._blocks, chunk.start, chunk.stop, curvatures, squares, sums)
            moments += sums

        return self._sum_over_blocks(accumulate, (2,))

    def _sum_over_blocks(
        self, accumulate: Callable[[slice, Floats], None], leading_shape: tuple[int, ...]
    ) -> Floats:
        """Return sums for each class and feature, in the problem's own costs."""
        n_blocks, _, padded_width = self._blocks.rows.shape
        shape = (*leading_shape, self._problem.n_classes, padded_width)
        sums = parallel_sum(self._pool, n_blocks, self.work, shape, accumulate)
        return self._cost_unit * sums[..., : self._problem.rows.n_features + 1]

    def _copy_rows(self, chunk: slice) -> None:
        rows = self._problem.rows
        n_features = rows.n_features
        width = self._blocks.rows.shape[2]
        if self._axes is not None:
            axes = np.zeros((n_features, width), np.float32)
            axes[:, :n_features] = self._axes
            centred = np.empty((_BLOCK_ROWS, n_features), np.float32)
        for k in range(chunk.start, chunk.stop):
            indices = self._included[k * _BLOCK_ROWS : (k + 1) * _BLOCK_ROWS]
            block = self._blocks.rows[k]
            if self._axes is None:
                _write_centred(rows, indices, self._centre, block)
            else:
                _write_centred(rows, indices, self._centre, centred)
                block[:] = 0
                add_product(centred, axes, block, False)
            block[:, n_features] = self._problem.fit_intercept
            _transpose(block, self._blocks.columns[k])


def _in_blocks(values: Floats, dtype: type[Scalar]) -> NDArray[Scalar]:
    filled = np.zeros(len(values) + -len(values) % _BLOCK_ROWS, dtype)
    filled[: len(values)] = values
    return filled.reshape(-1, _BLOCK_ROWS)


def _principal_axes(covariance: Floats) -> Floats:
    """Return the eigenvectors of a covariance matrix, given its lower triangle."""
    variances = np.sort(covariance.diagonal())
    is_even = variances[-1] <= _MAX_VARIANCE_RATIO * variances[len(variances) // 2]
    lower = np.tril(covariance)
    matrix = lower.astype(np.float32) if is_even else lower
    _, axes = eigh(matrix, driver="evd", overwrite_a=True, check_finite=False)
    return np.asarray(axes, np.float64)


def _is_worth_rotating(problem: MultinomialProblem) -> bool:
    """Compare the multiply-adds of a rotation with those of the evaluations that it saves."""
    n_samples = problem.rows.n_samples
    n_features = problem.rows.n_features
    rotation = 3 * n_samples * n_features**2 + 10 * n_features**3
    evaluation = 2 * n_samples * n_features * max(problem.n_classes, _MIN_PRODUCT_WIDTH)
    return n_features <= _MAX_ROTATED_FEATURES and rotation <= _EVALUATIONS_SAVED * evaluation


@jit
def _write_centred(rows: Rows, indices: Integers, centre: Floats, out: Singles) -> None:
    """Write some dense rows less the centre, and zeros in the rest of ``out``."""
    for position in range(len(out)):
        for j in range(out.shape[1]):
            out[position, j] = 0
        if position < len(indices):
            start, n_values = span(rows, indices[position])
            for k in range(n_values):
                j, x = entry(rows, start, k)
                out[position, j] = x - centre[j]


@jit
def _transpose(block: Singles, out: Singles) -> None:
    for j in range(len(out)):
        for i in range(len(block)):
            out[j, i] = block[i, j]


@jit
def _evaluate(
    blocks: _Blocks,
    start: int,
    stop: int,
    parameters: Singles,
    scratch: Singles,
    risks: Floats,
    gradient: Singles,
) -> None:
    for b in range(start, stop):
        slopes = blocks.slopes[b]
        for k in range(len(slopes)):
            for i in range(_BLOCK_ROWS):
                slopes[k, i] = 0
        add_product(parameters, blocks.columns[b], slopes, False)
        risks[b] = _differentiate(slopes, blocks.codes[b], blocks.costs[b], scratch)
        add_product(slopes, blocks.rows[b], gradient, False)


@inline
def _differentiate(scores: Singles, codes: Integers, costs: Singles, scratch: Singles) -> float:
    """Replace the scores by the risk's derivatives c·(p − e_y), and return the risk."""
    top = scratch[0]
    own = scratch[1]
    others = scratch[2]  # summed apart from the true class, so that 1 − p keeps its digits
    for i in range(len(codes)):
        top[i] = own[i] = scores[codes[i], i]
        scores[codes[i], i] = -np.inf
        others[i] = 0
    for k in range(len(scores)):
        row = scores[k]
        for i in range(len(row)):
            top[i] = max(top[i], row[i])
    for k in range(len(scores)):
        row = scores[k]
        for i in range(len(row)):
            deficit = top[i] - row[i]
            row[i] = exp_negative(deficit) if deficit < _MAX_LOG_ODDS else _ZERO
            others[i] += row[i]
    risk = _normalise(costs, own, others, top)
    for k in range(len(scores)):
        row = scores[k]
        for i in range(len(row)):
            row[i] *= top[i]
    for i in range(len(codes)):
        scores[codes[i], i] = -others[i] * top[i]
    return risk


@inline_sum
def _normalise(costs: Singles, own: Singles, others: Singles, top: Singles) -> float:
    """Replace each top score by the cost over the sum of the odds, and return the risk."""
    risk = 0.0
    for i in range(len(costs)):
        deficit = top[i] - own[i]
        excess = max(np.float64(others[i]) + (exp_negative(deficit) - 1.0), 0.0)
        risk += costs[i] * (deficit + log1p(excess))
        top[i] = costs[i] / (1.0 + excess)
    return risk


@jit
def _add_moments(
    blocks: _Blocks, start: int, stop: int, curvatures: Singles, squares: Singles, out: Singles
) -> None:
    for b in range(start, stop):
        costs = blocks.costs[b]
        slopes = blocks.slopes[b]
        rows = blocks.rows[b]
        for k in range(len(slopes)):
            for i in range(len(costs)):
                size = abs(slopes[k, i])
                curvatures[k, i] = size - size * (size / costs[i]) if size < costs[i] else _ZERO
        for i in range(len(rows)):
            for j in range(rows.shape[1]):
                squares[i, j] = rows[i, j] * rows[i, j]
        add_product(curvatures, rows, out[0], False)
        add_product(curvatures, squares, out[1], False)


@jit
def _fill_multipliers(slopes: Singles, included: Integers, cost_unit: float, out: Floats) -> None:
    for position, i in enumerate(included):
        block = slopes[position // _BLOCK_ROWS]
        for k in range(len(block)):
            out[i, k] = -cost_unit * block[k, position % _BLOCK_ROWS]

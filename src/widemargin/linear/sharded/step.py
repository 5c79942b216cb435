"""The step over blocks, by L-BFGS (Liu and Nocedal, 1989) preconditioned with a `Curvature`.

The problem is scaled so that l2 is 1. While the curvature is the exact Hessian, the step is
Newton's. Under the elastic net it is orthant-wise: a coefficient that would change sign stops at
zero (Andrew and Gao, 2007).
"""

import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from widemargin.core.types import Floats
from widemargin.linear.penalty import soft_threshold_array
from widemargin.linear.sharded.curvature import Curvature, DiagonalCurvature, GramCurvature
from widemargin.numerics.jit import jit
from widemargin.numerics.matmul import axpy

_MEMORY = 12
# A step that cuts the decrement by this factor needs no new curvature.
_FAST_PROGRESS = 0.03
_FAST_PROGRESS_IF_REUSED = 0.3
_MAX_ORTHANTS = 50
_MAX_BACKTRACKS = 20


class _Pair(NamedTuple):
    """A step, and the change that it made in the gradient."""

    step: Floats
    gradient_change: Floats


class _Point(NamedTuple):
    params: Floats
    neg_gradient: Floats
    """That of the risk plus the L2 penalty."""
    curvature: Curvature


class QuasiNewtonModel:
    """The quadratic model of the objective, which learns from each point that is accepted.

    If it ``reuses_gram``, it takes a pass or two more in order to sum about half as many Gram
    matrices: the first serves for as long as the steps make fair progress.
    """

    def __init__(self, l1: float, multinomial: bool, reuses_gram: bool) -> None:
        self._reuses_gram = reuses_gram
        self._l1 = l1
        self._multinomial = multinomial
        self._pairs: deque[_Pair] = deque(maxlen=_MEMORY)
        self._last: _Point | None = None
        self._decrement = math.inf if reuses_gram else 0.0
        self.wants_curvature = True
        """Whether the next pass should sum the curvature again."""

    def search_path(
        self, params: Floats, Xt_dual: Floats, curvature: Curvature
    ) -> Callable[[float], Floats]:
        """Move to a point, and return the step from it as a function of the step size."""
        point = _Point(params, np.vstack([Xt_dual[:-1] - params[:-1], Xt_dual[-1]]), curvature)
        last = self._last
        self._last = point
        # The multinomial Hessian also has blocks between the classes.
        if isinstance(curvature, GramCurvature) and curvature.is_exact and not self._multinomial:
            self._pairs.clear()
            if self._l1:
                step = self._minimise_by_orthants(point, curvature)
                return lambda size: size * step
        elif last:
            self._learn(last, point)

        direction, signs, decrement = self._direction(point)
        fast_progress = _FAST_PROGRESS_IF_REUSED if self._reuses_gram else _FAST_PROGRESS
        self.wants_curvature = not decrement < fast_progress * self._decrement
        self._decrement = decrement
        return lambda size: _project(point, size * direction, signs)

    def _learn(self, last: _Point, point: _Point) -> None:
        """Remember the step between two points."""
        pair = _Pair(point.params - last.params, last.neg_gradient - point.neg_gradient)
        if isinstance(point.curvature, DiagonalCurvature):
            point.curvature.rescale(*pair)
        if self._reuses_gram or isinstance(point.curvature, DiagonalCurvature):
            # The risk flattens as the margins grow, so older pairs would make steps too short.
            ratio = point.curvature.total_weights / last.curvature.total_weights
            for step, change in self._pairs:
                _rescale_risk(change, step, ratio)
        self._pairs.append(pair)

    def _direction(self, point: _Point) -> tuple[Floats, Floats | None, float]:
        """Return the quasi-Newton step, the signs that it must keep, and the decrement."""
        params, rhs, curvature = point
        signs = free = None
        if self._l1:
            # A zero coefficient takes its sign from the gradient with the intercepts eliminated.
            entering = soft_threshold_array(curvature.centre(rhs), self._l1)
            signs = np.zeros(params.shape)
            signs[:-1] = np.sign(np.where(params[:-1] != 0, params[:-1], entering))
            free = np.abs(signs)
            free[-1] = 1
            rhs = (rhs - self._l1 * signs) * free
        direction = self._solve(curvature, rhs, free)
        return direction, signs, float(np.vdot(rhs, direction))

    def _solve(self, curvature: Curvature, rhs: Floats, free: Floats | None) -> Floats:
        """Apply the inverse Hessian by the two-loop recursion, where ``free`` is not 0."""

        def restrict(vector: Floats) -> Floats:
            return vector if free is None else vector * free

        vector = rhs.copy()
        used = []
        for step, change in reversed(self._pairs):
            if (product := np.vdot(restrict(step), change)) > 0:
                weight = float(np.vdot(step, vector) / product)
                _add_scaled(-weight, restrict(change), vector)
                used.append((step, change, product, weight))
        vector = self._zero_sums(curvature.solve(self._zero_sums(vector), free))
        for step, change, product, weight in reversed(used):
            _add_scaled(weight - np.vdot(change, vector) / product, restrict(step), vector)
        return vector

    def _zero_sums(self, vector: Floats) -> Floats:
        """Remove, in place, the constants that a multinomial model gains nothing by adding."""
        if self._multinomial:
            rows = vector[-1:] if self._l1 else vector
            rows -= rows.mean(axis=1, keepdims=True)
        return vector

    def _minimise_by_orthants(self, start: _Point, hessian: GramCurvature) -> Floats:
        """Repeatedly choose an orthant, take a Newton step in it, and project back on it."""
        point = start
        for _ in range(_MAX_ORTHANTS):
            direction, signs, _ = self._direction(point)
            assert signs is not None
            for n_halvings in range(_MAX_BACKTRACKS):
                step = _project(point, direction / 2**n_halvings, signs)
                product = hessian.multiply(step)
                if np.vdot(point.neg_gradient - 0.5 * product - self._l1 * signs, step) > 0:
                    point = _Point(point.params + step, point.neg_gradient - product, hessian)
                    break
            else:
                break
        return point.params - start.params


@jit
def _add_scaled(scale: float, vector: Floats, out: Floats) -> None:
    """Add scale·vector to ``out``, with no temporary array of the model's size."""
    for j in range(len(out)):
        axpy(scale, vector[j], out[j])


@jit
def _rescale_risk(change: Floats, step: Floats, ratio: Floats) -> None:
    """Multiply the risk's part of a change in the gradient by each output's ratio, in place."""
    for j in range(len(change)):
        is_penalised = j < len(change) - 1
        for k in range(len(ratio)):
            penalty_part = step[j, k] if is_penalised else 0.0
            change[j, k] = penalty_part + ratio[k] * (change[j, k] - penalty_part)


def _project(point: _Point, step: Floats, signs: Floats | None) -> Floats:
    """Return the step with each coefficient stopped at zero, if it would lose its sign."""
    if signs is None:
        return step
    projected = np.where((point.params + step) * signs < 0, -point.params, step)
    overshoot = (step - projected)[:-1]
    projected[-1] += (point.curvature.centres * overshoot).sum(axis=0)  # keep the mean score
    return projected

"""Sequential minimal optimisation (Platt, 1998) of the dual, over one dense block of the kernel.

Each iteration updates two coefficients, chosen by the second-order working set selection of Fan,
Chen and Lin (2005): i is the row of I_up with the largest derivative, and j the row of I_low with
which the objective increases most. `dual` defines the notation.

Where ‖β‖₁ is constrained, i and j are chosen among coefficients of one sign (Chang and Lin, 2001).
ν-SVR also allows a pair that lowers ‖β‖₁, and one that raises it while it is below its limit.

The diagonal is taken from the block itself, so that in float32 the two are rounded alike.
"""

import numpy as np

from widemargin.core.types import Floats
from widemargin.kernels.functions import Reals
from widemargin.numerics.jit import inline, jit, splice
from widemargin.numerics.simd import MAX_ARGMAX_LENGTH, argmax_key, sort_key
from widemargin.svm.dual import (
    NU_SVR,
    Dual,
    constrains_norm,
    derivative_offsets,
    significant_spare,
    spare_norm,
)
from widemargin.svm.kernel_block import KernelBlock, diagonal_value, row_start

ITERATION_OVERHEAD = 32
"""The fixed work of an iteration, counted in rows."""

_LOWEST_KEY = -(2**63)
_REACHES_BOUND = 1 - 1e-14  # a step that goes this fraction of the way lands exactly on the bound


def solve_block(
    block: Reals, dual: Dual, dual_coef: Floats, gradient: Floats, tol: float, max_iter: int
) -> int:
    """Run SMO until the KKT violation is at most ``tol``, and return the number of iterations.

    ``dual_coef`` and ``gradient`` are updated in place.
    """
    assert len(dual_coef) <= MAX_ARGMAX_LENGTH
    scratch = np.empty((3, len(dual_coef)))
    return smo(KernelBlock.of(block), dual, dual_coef, gradient, tol, max_iter, scratch)


@jit
def smo(
    block: KernelBlock,
    dual: Dual,
    dual_coef: Floats,
    gradient: Floats,
    tol: float,
    max_iter: int,
    scratch: Floats,
) -> int:
    """Do as `solve_block` does. ``scratch`` has three rows, each at least as long as the dual."""
    lower, upper, epsilon = dual.lower, dual.upper, dual.epsilon
    n_samples = len(gradient)
    diagonal = scratch[0]
    up_offset = scratch[1]
    low_offset = scratch[2]
    # LIBSVM's τ. The curvature is zero between duplicate rows, and negative under some kernels.
    tau = 1e-100
    for t in range(n_samples):
        diagonal[t] = diagonal_value(block, t)
        tau = max(tau, 1e-15 * abs(diagonal[t]))
        up_offset[t], low_offset[t] = derivative_offsets(lower[t], upper[t], epsilon, dual_coef[t])
    if constrains_norm(dual):
        return _smo_by_sign(block, dual, dual_coef, gradient, tol, max_iter, scratch, tau)
    i = n_samples - 1  # any row will do, since the first step is zero
    kernel_i = kernel_j = block.storage[row_start(block, i) :]
    step = 0.0
    max_up = gradient[0]
    for n_iter in range(max_iter + 1):
        # Apply the previous step to the gradient, and select i, in one pass. The keys are relative
        # to the previous maximum, so that their 12 digits suffice at any tolerance.
        best = _LOWEST_KEY
        for t in range(n_samples):
            gradient[t] -= step * (np.float64(kernel_i[t]) - kernel_j[t])
            best = max(best, argmax_key(gradient[t] + up_offset[t] - max_up, t))
        if n_iter == max_iter:
            break
        i = best % MAX_ARGMAX_LENGTH
        max_up = gradient[i] + up_offset[i]

        # Select j, and find the KKT violation.
        kernel_i = block.storage[row_start(block, i) :]
        kernel_ii = diagonal[i]
        best = violation_key = _LOWEST_KEY
        for t in range(n_samples):
            slope = max(max_up - (gradient[t] + low_offset[t]), 0.0)
            curvature = max(kernel_ii + diagonal[t] - 2.0 * kernel_i[t], tau)
            best = max(best, argmax_key(slope * slope / curvature, t))
            violation_key = max(violation_key, sort_key(slope))
        if violation_key <= sort_key(tol):
            return n_iter
        j = best % MAX_ARGMAX_LENGTH

        # Take the Newton step, clipped to the bounds. With ε > 0 the objective has a kink at zero,
        # which a single step must not cross.
        upper_i = 0.0 if epsilon > 0 and dual_coef[i] < 0 else upper[i]
        lower_j = 0.0 if epsilon > 0 and dual_coef[j] > 0 else lower[j]
        slope = max_up - (gradient[j] + low_offset[j])
        curvature = max(kernel_ii + diagonal[j] - 2.0 * kernel_i[j], tau)
        step, new_i, new_j = _clip(slope / curvature, dual_coef[i], upper_i, dual_coef[j], lower_j)
        if not step > 0 or (new_i == dual_coef[i] and new_j == dual_coef[j]):
            return n_iter
        kernel_j = block.storage[row_start(block, j) :]
        dual_coef[i] = new_i
        dual_coef[j] = new_j
        up_offset[i], low_offset[i] = derivative_offsets(lower[i], upper[i], epsilon, new_i)
        up_offset[j], low_offset[j] = derivative_offsets(lower[j], upper[j], epsilon, new_j)
    return max_iter


@splice
def _smo_by_sign(
    block: KernelBlock,
    dual: Dual,
    dual_coef: Floats,
    gradient: Floats,
    tol: float,
    max_iter: int,
    scratch: Floats,
    tau: float,
) -> int:
    """Iterate on a dual that constrains ‖β‖₁, once `smo` has filled ``scratch``."""
    n_samples = len(gradient)
    diagonal = scratch[0]
    up_offset = scratch[1]
    low_offset = scratch[2]
    spare = spare_norm(dual, dual_coef)
    kernel_i = kernel_j = block.storage[row_start(block, n_samples - 1) :]
    step = 0.0
    positive_origin = negative_origin = gradient[0]
    for n_iter in range(max_iter + 1):
        # Apply the previous step to the gradient, and select an i for each sign.
        best_positive = best_negative = _LOWEST_KEY
        for t in range(n_samples):
            gradient[t] -= step * (np.float64(kernel_i[t]) - kernel_j[t])
            is_negative = dual_coef[t] < 0
            origin = negative_origin if is_negative else positive_origin
            key = argmax_key(gradient[t] + up_offset[t] - origin, t)
            best_positive = max(best_positive, _LOWEST_KEY if is_negative else key)
            best_negative = max(best_negative, key if is_negative else _LOWEST_KEY)
        if n_iter == max_iter:
            break
        i_positive, positive_up = _selected(best_positive, gradient, up_offset)
        i_negative, negative_up = _selected(best_negative, gradient, up_offset)
        positive_origin = gradient[i_positive]
        negative_origin = gradient[i_negative]
        if dual.kind == NU_SVR and negative_up > positive_up:
            i_positive, positive_up = i_negative, negative_up
        elif spare > 0 and positive_up > negative_up:
            i_negative, negative_up = i_positive, positive_up

        # Select j, each candidate with the i of its sign, and find the KKT violation.
        kernel_positive = block.storage[row_start(block, i_positive) :]
        kernel_negative = block.storage[row_start(block, i_negative) :]
        positive_ii = diagonal[i_positive]
        negative_ii = diagonal[i_negative]
        best = violation_key = _LOWEST_KEY
        for t in range(n_samples):
            is_positive = dual_coef[t] > 0
            positive_part = positive_ii - 2.0 * kernel_positive[t]
            negative_part = negative_ii - 2.0 * kernel_negative[t]
            max_up = positive_up if is_positive else negative_up
            slope = max(max_up - (gradient[t] + low_offset[t]), 0.0)
            curvature = max(diagonal[t] + (positive_part if is_positive else negative_part), tau)
            best = max(best, argmax_key(slope * slope / curvature, t))
            violation_key = max(violation_key, sort_key(slope))
        if violation_key <= sort_key(tol):
            return n_iter
        j = best % MAX_ARGMAX_LENGTH
        i = i_positive if dual_coef[j] > 0 else i_negative
        kernel_i = block.storage[row_start(block, i) :]

        # Take the Newton step. It must neither cross zero nor take ‖β‖₁ past its limit.
        upper_i = 0.0 if dual_coef[i] < 0 else dual.upper[i]
        lower_j = 0.0 if dual_coef[j] > 0 else dual.lower[j]
        growth = 2 * (int(dual_coef[i] >= 0) - int(dual_coef[j] > 0))  # of ‖β‖₁, in a unit step
        step = (gradient[i] - gradient[j]) / max(diagonal[i] + diagonal[j] - 2.0 * kernel_i[j], tau)
        if growth > 0:
            step = min(step, spare / growth)
        step, new_i, new_j = _clip(step, dual_coef[i], upper_i, dual_coef[j], lower_j)
        if not step > 0 or (new_i == dual_coef[i] and new_j == dual_coef[j]):
            return n_iter
        kernel_j = block.storage[row_start(block, j) :]
        dual_coef[i] = new_i
        dual_coef[j] = new_j
        spare = significant_spare(dual, spare - growth * step)
        up_offset[i], low_offset[i] = derivative_offsets(dual.lower[i], dual.upper[i], 0.0, new_i)
        up_offset[j], low_offset[j] = derivative_offsets(dual.lower[j], dual.upper[j], 0.0, new_j)
    return max_iter


@inline
def _selected(key: int, gradient: Floats, up_offset: Floats) -> tuple[int, float]:
    """Return the row of the largest key and its derivative, which is −∞ if there was no row."""
    i = key % MAX_ARGMAX_LENGTH
    return i, -np.inf if key == _LOWEST_KEY else gradient[i] + up_offset[i]


@inline
def _clip(
    step: float, coef_i: float, upper_i: float, coef_j: float, lower_j: float
) -> tuple[float, float, float]:
    """Return the step that the bounds allow, and the two coefficients after it."""
    max_step_i = upper_i - coef_i
    max_step_j = coef_j - lower_j
    step = min(step, max_step_i, max_step_j)
    new_i = upper_i if step >= max_step_i * _REACHES_BOUND else coef_i + step
    new_j = lower_j if step >= max_step_j * _REACHES_BOUND else coef_j - step
    return step, new_i, new_j

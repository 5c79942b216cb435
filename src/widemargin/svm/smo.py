"""Sequential minimal optimisation (Platt, 1998) of the dual, over one dense block of the kernel.

Each iteration updates two coefficients, chosen by the second-order working set selection of Fan,
Chen and Lin (2005): i is the row of I_up with the largest derivative, and j the row of I_low with
which the objective increases most. `dual` defines the notation.

The diagonal is taken from the block itself, so that in float32 the two are rounded alike.
"""

import numpy as np

from widemargin.core.types import Floats
from widemargin.kernels.functions import Reals
from widemargin.numerics.jit import jit
from widemargin.numerics.simd import MAX_ARGMAX_LENGTH, argmax_key, sort_key
from widemargin.svm.dual import Dual, derivative_offsets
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
    _, lower, upper, epsilon = dual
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
        max_step_i = upper_i - dual_coef[i]
        max_step_j = dual_coef[j] - lower_j
        slope = max_up - (gradient[j] + low_offset[j])
        curvature = max(kernel_ii + diagonal[j] - 2.0 * kernel_i[j], tau)
        step = min(slope / curvature, max_step_i, max_step_j)
        new_i = upper_i if step >= max_step_i * _REACHES_BOUND else dual_coef[i] + step
        new_j = lower_j if step >= max_step_j * _REACHES_BOUND else dual_coef[j] - step
        if not step > 0 or (new_i == dual_coef[i] and new_j == dual_coef[j]):
            return n_iter
        kernel_j = block.storage[row_start(block, j) :]
        dual_coef[i] = new_i
        dual_coef[j] = new_j
        up_offset[i], low_offset[i] = derivative_offsets(lower[i], upper[i], epsilon, new_i)
        up_offset[j], low_offset[j] = derivative_offsets(lower[j], upper[j], epsilon, new_j)
    return max_iter

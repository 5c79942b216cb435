"""Sequential minimal optimisation (Platt, 1998) of the dual, over one dense block of the kernel.

Each iteration moves two multipliers: the one with the largest `up`, and the partner with which the
dual rises most (Fan, Chen and Lin, 2005). It ends when the KKT violation is at most the goal.

The diagonal is taken from the block itself, so that in float32 the two are rounded alike.
"""

import numpy as np

from widemargin.core.types import Floats
from widemargin.kernels.functions import Reals
from widemargin.numerics.jit import jit
from widemargin.numerics.simd import PLACES, ordered, tagged
from widemargin.svm.dual import Dual, offsets

MAX_BLOCK = PLACES

_LOWEST = -(2**63)


def solve_block(block: Reals, dual: Dual, beta: Floats, r: Floats, goal: float, most: int) -> int:
    """Improve β in place, and return the number of iterations. The residual r is used up."""
    assert len(beta) <= MAX_BLOCK
    diagonal, rise, fall = np.empty((3, len(beta)))
    diagonal[:] = block.diagonal()
    # Between copies of a row there is no curvature, and under some kernels it is negative.
    flattest = max(1e-15 * float(np.abs(diagonal).max()), 1e-100)
    return _iterate(block, dual, beta, r, goal, most, diagonal, flattest, rise, fall)


@jit
def _iterate(
    block: Reals,
    dual: Dual,
    beta: Floats,
    r: Floats,
    goal: float,
    most: int,
    diagonal: Floats,
    flattest: float,
    rise: Floats,
    fall: Floats,
) -> int:
    _, low, high, epsilon = dual
    for t in range(len(r)):
        rise[t], fall[t] = offsets(low[t], high[t], epsilon, beta[t])
    i, j, step, top = 0, 0, 0.0, r[0]
    for iteration in range(most):
        # Measured from the last top, values keep enough digits in their tags to the very end.
        line_i, line_j, best = block[i], block[j], _LOWEST
        for t in range(len(r)):
            r[t] -= step * (np.float64(line_i[t]) - line_j[t])
            best = max(best, tagged(r[t] + rise[t] - top, t))
        i = best % PLACES
        top = r[i] + rise[i]

        line_i, own, best, worst = block[i], diagonal[i], _LOWEST, _LOWEST
        for t in range(len(r)):
            slope = max(top - (r[t] + fall[t]), 0.0)
            curvature = max(own + diagonal[t] - 2.0 * line_i[t], flattest)
            best = max(best, tagged(slope * slope / curvature, t))
            worst = max(worst, ordered(slope))
        if worst <= ordered(goal):
            return iteration
        j = best % PLACES

        # With ε the dual has a corner at zero, where a step must pause.
        false_positive_limit = 0.0 if epsilon > 0 and beta[i] < 0 else high[i]
        floor = 0.0 if epsilon > 0 and beta[j] > 0 else low[j]
        curvature = max(own + diagonal[j] - 2.0 * line_i[j], flattest)
        step = min(
            (top - (r[j] + fall[j])) / curvature, false_positive_limit - beta[i], beta[j] - floor
        )
        risen = (
            false_positive_limit
            if step >= (false_positive_limit - beta[i]) * (1 - 1e-14)
            else beta[i] + step
        )
        fallen = floor if step >= (beta[j] - floor) * (1 - 1e-14) else beta[j] - step
        if not step > 0 or (risen == beta[i] and fallen == beta[j]):
            return iteration
        beta[i], beta[j] = risen, fallen
        rise[i], fall[i] = offsets(low[i], high[i], epsilon, risen)
        rise[j], fall[j] = offsets(low[j], high[j], epsilon, fallen)
    return most

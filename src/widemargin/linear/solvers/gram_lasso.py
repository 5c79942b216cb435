"""The minimum of a quadratic function plus the penalty, given its Hessian H as a matrix.

It finds the z that minimises −g·Δw + ½·ΔwᵀHΔw + l1·‖z‖₁ + ½·l2·‖z‖², where Δw = z − w. Epochs of
coordinate descent find which coefficients are non-zero (Friedman, Hastie and Tibshirani, 2010), and
a Cholesky factorisation then solves for them exactly, whatever the features' scales. A coefficient
that would change sign leaves the support, and the factor is downdated.
"""

import math

import numpy as np

from widemargin.core.deadline import is_overdue
from widemargin.core.types import Floats, Integers
from widemargin.linear.penalty import Penalty, coordinate_minimum
from widemargin.numerics import cholesky
from widemargin.numerics.gram import BLOCK_SPEEDUP
from widemargin.numerics.jit import jit
from widemargin.numerics.matmul import axpy
from widemargin.numerics.threads import WORK_PER_CALL, ThreadPool

_MAX_ROUNDS = 30
_FEATURES_PER_EPOCH = 16  # a factorisation costs about one epoch for each of this many features


def minimise_quadratic(
    hessian: Floats, penalty: Penalty, neg_gradient: Floats, z: Floats, tol: float, pool: ThreadPool
) -> float:
    """Move ``z`` from w to the minimum, or until no KKT violation exceeds ``tol``.

    The Hessian must be whole, with a positive diagonal. ``neg_gradient`` is overwritten. Return
    the work done, in stored values. Past the fit's deadline, it takes no further round.
    """
    support = np.arange(len(z))
    factor = np.empty_like(hessian)
    work = len(z) ** 3 / (3 * BLOCK_SPEEDUP)
    if not penalty.l1:
        neg_gradient -= penalty.l2 * z
        _solve_whole(hessian, support, penalty.l2, factor, neg_gradient)
        z += neg_gradient
        return work
    scratch = np.empty((3, len(z)))
    max_drops = 1 + WORK_PER_CALL // hessian.size
    is_exact = False
    for n_rounds in range(_MAX_ROUNDS):
        pool.raise_if_cancelled()
        if _run_epochs(hessian, penalty, neg_gradient, z, tol, is_exact):
            return n_rounds * work
        is_exact = _solve_on_support(
            hessian, penalty, neg_gradient, z, max_drops, support, factor, scratch
        )
        if is_overdue():
            break
    return (n_rounds + 1) * work


@jit
def _run_epochs(
    hessian: Floats, penalty: Penalty, neg_gradient: Floats, z: Floats, tol: float, is_exact: bool
) -> bool:
    """Run epochs until the signs settle, and return whether ``z`` is the minimum.

    ``is_exact`` says that it is the minimum on its support.
    """
    for _ in range(1 + len(z) // _FEATURES_PER_EPOCH):
        max_violation = 0.0
        n_flipped = 0
        for j in range(len(z)):
            minimum = coordinate_minimum(penalty, z[j], neg_gradient[j], hessian[j, j])
            change = minimum - z[j]
            if change != 0.0:
                n_flipped += minimum * z[j] <= 0.0
                z[j] = minimum
                max_violation = max(max_violation, abs(change) * (hessian[j, j] + penalty.l2))
                axpy(-change, hessian[j], neg_gradient)
        if max_violation <= tol or n_flipped == 0:
            return is_exact or max_violation <= tol
        is_exact = False
    return False


@jit
def _solve_on_support(
    hessian: Floats,
    penalty: Penalty,
    neg_gradient: Floats,
    z: Floats,
    max_drops: int,
    support: Integers,
    factor: Floats,
    scratch: Floats,
) -> bool:
    """Take Newton steps, each until a coefficient reaches zero. Return whether one was whole."""
    step = scratch[0]
    size = 0
    for j in range(len(z)):
        support[size] = j
        size += z[j] != 0.0
    cholesky.factorise(hessian, support[:size], penalty.l2, factor)
    for _ in range(max_drops):
        for k in range(size):
            j = support[k]
            step[k] = neg_gradient[j] - penalty.l2 * z[j] - math.copysign(penalty.l1, z[j])
        cholesky.solve(factor, size, step)
        overshoot = 1.0
        first = -1
        for k in range(size):
            if -step[k] / z[support[k]] > overshoot:
                overshoot = -step[k] / z[support[k]]
                first = k
        for k in range(size):
            j = support[k]
            change = -z[j] if k == first else step[k] / overshoot
            z[j] += change
            axpy(-change, hessian[j], neg_gradient)
        if first < 0:
            return True
        cholesky.delete(factor, size, first, scratch[1], scratch[2])
        size -= 1
        for k in range(first, size):
            support[k] = support[k + 1]
    return False


@jit
def _solve_whole(
    hessian: Floats, features: Integers, ridge: float, factor: Floats, rhs: Floats
) -> None:
    cholesky.factorise(hessian, features, ridge, factor)
    cholesky.solve(factor, len(features), rhs)

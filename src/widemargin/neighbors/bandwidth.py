"""Choose the bandwidth of kernel regression by leave-one-out cross-validation.

The search is in log(bandwidth): a coarse grid of doublings, a fine grid about the best of those,
and then the vertex of the parabola through the best three points.
"""

import math
from collections.abc import Callable

import numpy as np

from widemargin.core.types import Floats, Integers, Matrix
from widemargin.neighbors.kernel_regression import KernelRegressionModel
from widemargin.numerics.threads import ThreadPool

_COARSE_STEP = math.log(2)
_FINE_STEP = _COARSE_STEP / 4
_TIE_FACTOR = 1 + 1e-9
_CLEARLY_WORSE_FACTOR = 1.02


def choose_bandwidth(model: KernelRegressionModel, held_out: Integers, pool: ThreadPool) -> float:
    """Return the bandwidth with the least leave-one-out squared error on some training rows.

    A row's exact duplicates are left out with it. Otherwise they would predict one another, and the
    bandwidth would collapse to zero.
    """
    X = model.rows[held_out]
    y = model.targets[held_out]
    sample_weight = model.sample_weight[held_out]

    def loo_errors(log_bandwidths: Floats) -> Floats:
        predictions = model.predict(X, np.exp(log_bandwidths), pool, leave_out_matches=True)
        squared_errors = (predictions - y[:, None]) ** 2
        return np.asarray(np.average(squared_errors, axis=0, weights=sample_weight))

    diameter = _bounding_box_diagonal(model.rows)
    if not diameter > 0:
        return 1.0
    # From below the spacing of the rows, were they on a straight line, up to near-uniform weights.
    doublings = np.arange(-len(model.targets).bit_length() - 2, 4)
    grid = math.log(diameter) + _COARSE_STEP * doublings
    errors = _errors_until_worse(loo_errors, grid) if model.tol else loo_errors(grid)
    widest_best = grid[np.flatnonzero(errors <= errors.min() * _TIE_FACTOR)[-1]]

    grid = widest_best + _FINE_STEP * np.arange(-3, 4)
    errors = loo_errors(grid)
    best = int(errors.argmin().clip(1, len(grid) - 2))
    return math.exp(grid[best] + _FINE_STEP * _parabola_vertex(*errors[best - 1 : best + 2]))


def _errors_until_worse(loo_errors: Callable[[Floats], Floats], grid: Floats) -> Floats:
    """Return the errors along a rising grid, up to the first that is clearly above the best.

    Wide bandwidths are slow with a kd-tree of more than two features, since it can prune little.
    """
    errors: list[float] = []
    for k in range(len(grid)):
        errors.append(loo_errors(grid[k : k + 1])[0])
        if errors[-1] > _CLEARLY_WORSE_FACTOR * min(errors):
            break
    return np.array(errors)


def _parabola_vertex(left: float, middle: float, right: float) -> float:
    """Return where in [−1, 1] the parabola through values at −1, 0 and 1 is least, or 0 if flat."""
    curvature = left - 2 * middle + right
    if curvature > 1e-12 * middle:
        return float(np.clip(0.5 * (left - right) / curvature, -1, 1))
    return 0.0


def _bounding_box_diagonal(X: Matrix) -> float:
    if isinstance(X, np.ndarray):
        sides = X.max(axis=0).astype(np.float64) - X.min(axis=0)
    else:
        sides = (X.max(axis=0).astype(np.float64) - X.min(axis=0)).data
    return float(np.linalg.norm(sides))

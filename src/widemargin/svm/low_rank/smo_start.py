"""A warm start for exact SMO, from the multipliers of a quick low-rank fit.

On noisy data most multipliers end at their bounds, and SMO spends its time taking them there two at
a time. Where the kernel is near low rank, a fit over a few landmarks puts nearly all of them there.
"""

import math
from contextlib import closing

import numpy as np

from widemargin.core.types import Floats
from widemargin.kernels.factory import KernelFactory
from widemargin.kernels.functions import Kernel
from widemargin.numerics.threads import ThreadPool
from widemargin.svm.dual import C_SVM, Dual
from widemargin.svm.formulations import Formulation
from widemargin.svm.low_rank.rows import TrainingRows
from widemargin.svm.low_rank.search import LandmarkSearch, LowRankSettings

_MIN_ROWS = 40_000  # in a subproblem, below which SMO is too quick to pay for a trial
_MAX_ESTIMATED_GAP = 0.1
_ROUNDING = 0.02  # of its bound, within which a multiplier is put on a bound or at zero


def low_rank_start(
    factory: KernelFactory,
    formulation: Formulation,
    C: float,
    cache_bytes: float | None,
    pool: ThreadPool,
) -> Floats | None:
    """Return the coefficient matrix from which to start, or None where that would not pay."""
    kernel = factory.kernel
    if not isinstance(kernel, Kernel) or kernel.is_linear or not kernel.is_positive_semidefinite:
        return None
    if formulation.kind != C_SVM or math.isinf(C) or formulation.sizes.max() < _MIN_ROWS:
        return None
    search = LandmarkSearch(
        TrainingRows(factory, formulation, pool), C, LowRankSettings(cache_bytes=cache_bytes)
    )
    search.add_first_landmarks()
    if search.estimated_gap > _MAX_ESTIMATED_GAP:
        return None
    with closing(search.steps(None, proves=False)) as steps:
        next(steps)
    dual_coef = np.zeros((formulation.n_coef_rows, len(formulation.order)))
    for k, subproblem in enumerate(search.solver.subproblems):
        index = formulation.coef_index(slice(k, k + 1))
        dual_coef[index] = _rounded(subproblem.dual, subproblem.dual_coef)
    return dual_coef


def _rounded(dual: Dual, dual_coef: Floats) -> Floats:
    """Return β with nearly bounded entries on their bounds, and a sum that is still zero."""
    bounds = np.where(dual_coef > 0, dual.upper, dual.lower)
    rounded = np.where(np.abs(dual_coef) > (1 - _ROUNDING) * np.abs(bounds), bounds, dual_coef)
    rounded[np.abs(dual_coef) < _ROUNDING * np.abs(bounds)] = 0
    # The excess is taken from the entries that are furthest from their bounds.
    excess = rounded.sum()
    rows = np.flatnonzero(rounded * excess > 0)
    rows = rows[np.argsort(rounded[rows] / bounds[rows], kind="stable")]
    sizes = np.abs(rounded[rows])
    rounded[rows] = np.sign(excess) * (sizes.cumsum() - abs(excess)).clip(0, sizes)
    return rounded

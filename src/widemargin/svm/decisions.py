"""The sums Σ βᵢ·K(xᵢ, x) of every decision function, with a row for each and a column for each x.

β is in the layout that `formulations` describes. Under one-vs-one, the sum of a pair of classes has
one part from the support vectors of each.
"""

import math
from itertools import pairwise

import numpy as np

from widemargin.core.types import Floats, Integers
from widemargin.kernels.functions import Reals
from widemargin.kernels.operator import KernelOperator
from widemargin.numerics.jit import jit
from widemargin.numerics.threads import ThreadPool
from widemargin.numerics.validation import read_only
from widemargin.svm.weighted_rows import subtract_rows

# With fewer support vectors to a class, a matrix product for each class is mostly overhead.
_MIN_MEAN_GROUP_SIZE = 128
_PRODUCT_COST = 0.1  # of a coefficient and a kernel value, in the units of `WORK_PER_CALL`


def kernel_decisions(
    support: KernelOperator,
    dual_coef: Floats,
    group_sizes: Integers,
    queries: KernelOperator,
    pool: ThreadPool,
) -> Floats:
    """Return the sums for some queries."""
    if len(group_sizes) > 1 and len(support) < _MIN_MEAN_GROUP_SIZE * len(group_sizes):
        return block_decisions(support.block(queries, pool), dual_coef, group_sizes, pool)
    return sum_over_groups(group_sums(support, dual_coef, group_sizes, queries, pool))


def block_decisions(
    block: Reals, dual_coef: Floats, group_sizes: Integers, pool: ThreadPool
) -> Floats:
    """Return the sums, given K(support vectors, queries)."""
    if len(group_sizes) == 1:
        return np.asarray(dual_coef @ block)
    values = np.ascontiguousarray(block, np.float64)
    coef = read_only(np.ascontiguousarray(dual_coef, np.float64))
    starts = np.concatenate([[0], group_sizes.cumsum()])
    sums = np.zeros((math.comb(len(group_sizes), 2), block.shape[1]))

    def sum_chunk(pairs: slice) -> None:
        rows = np.empty(len(values), np.int64)
        _sum_pairs(values, coef, starts, pairs.start, rows, np.empty(len(values)), sums[pairs])

    pool.run(sum_chunk, len(sums), _PRODUCT_COST * dual_coef.size * block.shape[1])
    return sums


def group_sums(
    support: KernelOperator,
    weights: Floats,
    group_sizes: Integers,
    queries: KernelOperator,
    pool: ThreadPool,
) -> list[Floats]:
    """Return weights @ K(support, queries) over each group of support vectors."""
    queries = queries.prepared(pool)
    groups = group_slices(group_sizes)
    return [support[group].weighted_sums(weights[:, group], queries, pool) for group in groups]


def sum_over_groups(sums: list[Floats]) -> Floats:
    """Return a row for each decision function, from each group's sums for each coefficient row."""
    if len(sums) == 1:
        return sums[0]
    i, j = np.triu_indices(len(sums), 1)
    stacked = np.stack(sums)
    return np.asarray(stacked[i, j - 1] + stacked[j, i])


def group_slices(group_sizes: Integers) -> list[slice]:
    """Return consecutive slices of the given lengths."""
    return [slice(start, stop) for start, stop in pairwise([0, *group_sizes.cumsum().tolist()])]


@jit
def _sum_pairs(
    block: Floats,
    dual_coef: Floats,
    starts: Integers,
    first_pair: int,
    rows: Integers,
    weights: Floats,
    sums: Floats,
) -> None:
    """Add to the sums of the pairs from ``first_pair`` on. ``rows`` and ``weights`` are scratch.

    It takes one class at a time, whose kernel values then stay in the cache.
    """
    n_classes = len(starts) - 1
    for own in range(n_classes):
        for coef_row in range(n_classes - 1):
            i = min(own, coef_row)
            j = max(own, coef_row + 1)
            k = i * (2 * n_classes - i - 1) // 2 + j - i - 1 - first_pair
            if not 0 <= k < len(sums):
                continue
            coef = dual_coef[coef_row]
            count = 0
            for row in range(starts[own], starts[own + 1]):
                rows[count] = row
                weights[count] = -coef[row]
                count += coef[row] != 0  # many rows support only other pairs
            subtract_rows(block, rows[:count], weights, 0, sums[k])

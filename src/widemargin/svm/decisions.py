"""The sums Σ βᵢ·K(xᵢ, x) of every decision function, with a row for each and a column for each x.

β is in the layout that `formulations` describes. Under one-vs-one, the sum of a pair of classes has
one part from the support vectors of each.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from widemargin.core.types import Floats, Integers, Matrix
from widemargin.kernels.functions import Reals
from widemargin.kernels.operator import KernelOperator
from widemargin.numerics.jit import inline, inline_sum, jit
from widemargin.numerics.threads import ThreadPool
from widemargin.numerics.validation import read_only
from widemargin.svm.multiclass import pair_index

# With fewer support vectors to a class, a kernel block for each class is mostly overhead.
_MIN_MEAN_GROUP_SIZE = 128
_MAX_FEW_QUERIES = 4  # for more, a matrix product for each class repays its overhead

_pair_index = inline(pair_index)


def kernel_decisions(
    support: KernelOperator,
    dual_coef: Floats,
    group_sizes: Integers,
    queries: KernelOperator,
    pool: ThreadPool,
) -> Floats:
    """Return the sums for some queries. Any axes of ``dual_coef`` before its last two are kept."""
    if len(support) < _MIN_MEAN_GROUP_SIZE * len(group_sizes):
        return sum_rows(dual_coef, support.block(queries, pool), group_sizes)
    queries = queries.prepared(pool)
    weights = dual_coef.reshape(-1, len(support))
    shape = (*dual_coef.shape[:-1], len(queries))
    parts = (
        support[group].weighted_sums(weights[:, group], queries, pool).reshape(shape)
        for group in group_slices(group_sizes)
    )
    return _sum_over_groups(parts, len(group_sizes))


def sum_block(dual_coef: Floats, block: Reals, group_sizes: Integers) -> Floats:
    """Return the sums, given K(queries, support vectors)."""
    n_groups = len(group_sizes)
    if n_groups == 1 or len(block) > _MAX_FEW_QUERIES:
        return sum_rows(dual_coef, block.T, group_sizes)
    sums = np.zeros((len(block), n_groups * (n_groups - 1) // 2))
    _add_pair_sums(read_only(dual_coef), read_only(block), read_only(group_sizes), sums)
    return sums.T


def sum_rows(dual_coef: Floats, rows: Matrix | Reals, group_sizes: Integers) -> Floats:
    """Return Σ βᵢ·rowsᵢ for each decision function, given a row for each support vector."""
    parts = (np.asarray(dual_coef[..., group] @ rows[group]) for group in group_slices(group_sizes))
    return _sum_over_groups(parts, len(group_sizes))


def group_slices(group_sizes: Integers) -> list[slice]:
    """Return consecutive slices of the given lengths."""
    return [slice(start, stop) for start, stop in pairwise([0, *group_sizes.cumsum().tolist()])]


def _sum_over_groups(parts: Iterator[Floats], n_groups: int) -> Floats:
    """Add up the parts of each pair. Group k's part has a row for each other group, in order."""
    first = next(parts)
    if n_groups == 1:
        return first
    later_pairs = group_slices(np.arange(n_groups - 1, -1, -1))
    # The pair (i, k) is at row shifts[i] + k.
    shifts = np.array([pairs.start - i - 1 for i, pairs in enumerate(later_pairs)])
    sums = np.empty((*first.shape[:-2], later_pairs[-1].stop, first.shape[-1]))
    sums[..., later_pairs[0], :] = first
    for k, part in enumerate(parts, 1):
        sums[..., shifts[:k] + k, :] += part[..., :k, :]
        sums[..., later_pairs[k], :] = part[..., k:, :]
    return sums


@jit
def _add_pair_sums(dual_coef: Floats, block: Reals, group_sizes: Integers, sums: Floats) -> None:
    """Add each group's part to its pairs. ``sums`` has a row for each query."""
    n_groups = len(group_sizes)
    for query in range(len(block)):
        for row in range(n_groups - 1):
            start = 0
            for group in range(n_groups):
                stop = start + group_sizes[group]
                first, second = (group, row + 1) if group <= row else (row, group)
                pair = _pair_index(first, second, n_groups)
                sums[query, pair] += _dot(dual_coef[row], block[query], start, stop)
                start = stop


@inline_sum
def _dot(x: Floats, z: Reals, start: int, stop: int) -> float:
    total = 0.0
    for k in range(start, stop):
        total += x[np.uint64(k)] * z[np.uint64(k)]
    return total

"""Kernel regression with a kd-tree, to within a guaranteed error.

Each row's kernel value may be off by ``tol`` times the weight found so far, over the total sample
weight. The prediction is then off by less than ``tol`` times the range of the targets.

A node is pruned if its kernel values are all below that limit. It is replaced by its proxy points
if their error is below half of it; the other half allows for errors that are negative.
"""

import math

import numpy as np

from widemargin.core.types import Floats, Integers, Matrix
from widemargin.neighbors.gaussian_weights import (
    fill_weights,
    mean_terms,
    min_squared_distance,
    weighted_sums,
)
from widemargin.neighbors.interpolation import (
    MAX_PROXIES,
    Proxies,
    build_proxies,
    interpolated_sums,
    log_interpolation_error,
)
from widemargin.neighbors.kd_tree import (
    START,
    STOP,
    KdTree,
    Traversal,
    as_queries,
    build_tree,
    is_leaf,
    new_traversal,
    push_children,
    push_subtree,
    sort_by_leaf,
)
from widemargin.numerics.jit import inline, inline_sum, jit
from widemargin.numerics.simd import exp_negative
from widemargin.numerics.threads import ThreadPool

_LEAF_SIZE = 128
_POINTS_PER_CALL = 2**25  # after which Python can see Ctrl-C


class KdTreeSmoother:
    """Computes Gaussian-weighted means over dense rows with few features, to within ``tol``."""

    def __init__(
        self, X: Matrix, targets: Floats, sample_weight: Floats, tol: float, pool: ThreadPool
    ) -> None:
        self._tree = build_tree(X, pool, _LEAF_SIZE)
        leaves = self._tree.nodes[len(self._tree.nodes) // 2 :]
        self._max_leaf_size = int((leaves[:, STOP] - leaves[:, START]).max())
        # By columns, so that the distances to a leaf's points are vectorised.
        self._columns = np.ascontiguousarray(self._tree.points.T)
        terms = mean_terms(targets, sample_weight)
        self._terms = np.ascontiguousarray(terms[:, self._tree.indices])
        self._proxies = build_proxies(self._tree, self._terms)
        self._tol_per_weight = tol / sample_weight.sum()

    def predict(
        self, X: Matrix, gammas: Floats, leave_out_matches: bool, pool: ThreadPool
    ) -> Floats:
        """Return the mean for each query and each γ."""
        queries = as_queries(X)
        n_queries, n_features = queries.shape
        order, _ = sort_by_leaf(self._tree, queries, pool)
        means = np.empty((n_queries, len(gammas)))

        def predict_chunk(chunk: slice) -> None:
            traversal = new_traversal(n_features)
            scratch = np.empty((2, max(self._max_leaf_size, MAX_PROXIES)))
            for k, gamma in enumerate(gammas):
                pending = order[chunk]
                while len(pending):
                    pool.raise_if_cancelled()
                    n_done = _predict(
                        self._tree,
                        self._columns,
                        self._terms,
                        self._proxies,
                        queries,
                        pending,
                        gamma,
                        self._tol_per_weight,
                        leave_out_matches,
                        means[:, k],
                        traversal,
                        scratch,
                    )
                    pending = pending[n_done:]

        # A chunk checks for an interrupt by itself, so one for each thread is enough.
        pool.run(predict_chunk, n_queries, min(n_queries * 10_000, pool.workers * 2**24))
        return means


@jit
def _predict(
    tree: KdTree,
    columns: Floats,
    terms: Floats,
    proxies: Proxies,
    queries: Floats,
    order: Integers,
    gamma: float,
    tol_per_weight: float,
    leave_out_matches: bool,
    means: Floats,
    traversal: Traversal,
    scratch: Floats,
) -> int:
    """Predict the queries in ``order`` until a bounded amount of work is done; return how many."""
    n_visited = 0
    log_gamma = math.log(gamma)
    for position, q in enumerate(order):
        query = queries[q]
        minimum = np.inf  # the least squared distance so far, to which weights are relative
        cutoff = np.inf  # the squared distance beyond which nodes are pruned
        denominator = numerator = 0.0
        size = push_subtree(1, 0.0, traversal)
        while size:
            size -= 1
            node = traversal.stack[size]
            lower_bound = traversal.lower_bounds[size]
            if lower_bound > cutoff:
                continue
            may_hold_match = leave_out_matches and lower_bound == 0
            if node < len(proxies.terms) and not may_hold_match:
                log_error = log_interpolation_error(proxies, node, log_gamma)
                if log_error + math.log(2) < gamma * (lower_bound / 2 - cutoff):
                    n_visited += _LEAF_SIZE
                    weight, total = interpolated_sums(tree, proxies, node, query, gamma, scratch)
                    factor = math.exp(gamma * (minimum - lower_bound))
                    denominator += factor * weight
                    numerator += factor * total
                    cutoff = _cutoff(minimum, tol_per_weight * denominator, gamma)
                    continue
            if not is_leaf(tree, node):
                size = push_children(tree, node, query, False, traversal, size)
                continue

            start = tree.nodes[node, START]
            n_points = tree.nodes[node, STOP] - start
            n_visited += n_points
            squared_distances = scratch[0, :n_points]
            _fill_squared_distances(columns, start, query, squared_distances)
            if leave_out_matches or lower_bound < minimum:
                leaf_minimum = min_squared_distance(squared_distances, leave_out_matches)
                if leaf_minimum < minimum:
                    rescaling = exp_negative(gamma * (minimum - leaf_minimum))
                    denominator *= rescaling
                    numerator *= rescaling
                    minimum = leaf_minimum
            if minimum < np.inf:
                weights = scratch[1, :n_points]
                fill_weights(squared_distances, minimum, gamma, weights)
                leaf_weight, leaf_sum = weighted_sums(weights, terms[0, start:], terms[1, start:])
                denominator += leaf_weight
                numerator += leaf_sum
                cutoff = _cutoff(minimum, tol_per_weight * denominator, gamma)
        means[q] = numerator / denominator
        if n_visited > _POINTS_PER_CALL:
            return position + 1
    return len(order)


@inline
def _cutoff(minimum: float, max_error: float, gamma: float) -> float:
    """Return the squared distance at which the kernel, relative to ``minimum``, is max_error."""
    return minimum - math.log(max_error) / gamma


@inline_sum
def _fill_squared_distances(
    columns: Floats, start: int, query: Floats, squared_distances: Floats
) -> None:
    for j in range(len(squared_distances)):
        squared_distances[j] = 0.0
    for k in range(len(query)):
        column = columns[k, start:]
        value = query[k]
        for j in range(len(squared_distances)):
            squared_distances[j] += (column[j] - value) * (column[j] - value)

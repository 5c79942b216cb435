"""Chebyshev interpolation of the Gaussian kernel over the large nodes of a kd-tree.

Over a box that is at most a few bandwidths wide, the kernel is nearly a polynomial. A sum over the
node's points then equals a sum over a small grid of *proxy points*, each weighted by the sum of its
Lagrange polynomial over those points. The weights do not depend on the bandwidth.

With p proxy points along a side of length w, the interpolation error at a squared distance d² from
the box is below 2.2·(w·√(γ/8))^p/√p!·exp(−γ·d²/2). That follows from the remainder of Chebyshev
interpolation, and from Cramér's bound on the derivatives of the Gaussian.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander

from widemargin.core.types import Floats
from widemargin.neighbors.gaussian_weights import fill_weights, weighted_sums
from widemargin.neighbors.kd_tree import LOWER, START, STOP, UPPER, KdTree
from widemargin.numerics.jit import inline

_N_PER_SIDE = 24
MAX_PROXIES = _N_PER_SIDE**2

_MAX_FEATURES = 2  # with more, a node that is small enough has fewer points than its grid
_MIN_NODE_SIZE = 500  # on average
_POSITIONS = (chebpts1(_N_PER_SIDE) + 1) / 2  # along a side, from 0 to 1
_CHEBYSHEV_TO_LAGRANGE = np.linalg.inv(chebvander(chebpts1(_N_PER_SIDE), _N_PER_SIDE - 1))
# Two sides that each err by e < 1 together err by less than 3e.
_LOG_ERROR_FACTOR = math.log(3 * 2.2 / math.sqrt(8**_N_PER_SIDE * math.factorial(_N_PER_SIDE)))
_LOG_ROUNDING_ERROR = math.log(1e-13)


class Proxies(NamedTuple):
    """The proxy points of the nodes on a tree's upper levels, indexed as the nodes are."""

    terms: Floats
    """Their `mean_terms`, of shape (n_nodes, 2, n_proxies)."""
    log_widths: Floats
    """The logarithm of the longest side of each node's box."""


def build_proxies(tree: KdTree, terms: Floats) -> Proxies:
    """Return the proxies of the nodes that are large enough. ``terms`` is in the tree's order."""
    n_samples, n_features = tree.points.shape
    n_levels = (n_samples // _MIN_NODE_SIZE).bit_length() if n_features <= _MAX_FEATURES else 0
    n_nodes = 1 << n_levels  # with the unused node 0
    corners = tree.boxes[:n_nodes, LOWER]
    widths = tree.boxes[:n_nodes, UPPER] - corners
    sums = np.zeros((n_nodes, 2, _N_PER_SIDE if n_features == 2 else 1, _N_PER_SIDE))

    def bases(node: int, offsets: Floats) -> tuple[Floats, Floats]:
        """Return the Lagrange polynomials of a node's two sides, at offsets from its corner."""
        positions = offsets / np.where(widths[node] > 0, widths[node], 1)
        values = chebvander(2 * positions.T - 1, _N_PER_SIDE - 1) @ _CHEBYSHEV_TO_LAGRANGE
        return values[0] if n_features == 2 else np.ones((len(offsets), 1)), values[-1]

    for node in range(n_nodes - 1, 0, -1):
        if 2 * node >= n_nodes:
            points = slice(tree.nodes[node, START], tree.nodes[node, STOP])
            first, last = bases(node, tree.points[points] - corners[node])
            sums[node] = (first.T * terms[:, None, points]) @ last
            continue
        # The children's proxies give the same sums of polynomials as their points do.
        for child in (2 * node, 2 * node + 1):
            offsets = corners[child] - corners[node] + np.outer(_POSITIONS, widths[child])
            first, last = bases(node, offsets)
            sums[node] += first[: sums.shape[2]].T @ sums[child] @ last
    with np.errstate(divide="ignore"):
        return Proxies(sums.reshape(n_nodes, 2, -1), np.log(widths.max(axis=1)))


@inline
def log_interpolation_error(proxies: Proxies, node: int, log_gamma: float) -> float:
    """Return the logarithm of a bound on the kernel's error, less the term −γ·d²/2."""
    log_error = _LOG_ERROR_FACTOR + _N_PER_SIDE * (proxies.log_widths[node] + log_gamma / 2)
    return float(max(log_error, _LOG_ROUNDING_ERROR))


@inline
def interpolated_sums(
    tree: KdTree, proxies: Proxies, node: int, query: Floats, gamma: float, scratch: Floats
) -> tuple[float, float]:
    """Return a node's part of the denominator and the numerator, divided by exp(−γ·d²).

    ``scratch`` has two rows of at least `MAX_PROXIES` values. On the grid, the kernel is the outer
    product of its factors along the sides.
    """
    factors = scratch[0, : len(query) * _N_PER_SIDE]
    for k in range(len(query)):
        width = tree.boxes[node, UPPER, k] - tree.boxes[node, LOWER, k]
        offset = query[k] - tree.boxes[node, LOWER, k]
        outside = offset - min(max(offset, 0.0), width)
        for j in range(_N_PER_SIDE):
            difference = offset - width * _POSITIONS[j]
            factors[k * _N_PER_SIDE + j] = (difference - outside) * (difference + outside)
    fill_weights(factors, 0.0, gamma, scratch[1])
    weights = scratch[1, :_N_PER_SIDE]
    if len(query) == 2:
        weights = scratch[0, :MAX_PROXIES]
        _outer_product(scratch[1], weights)
    return weighted_sums(weights, proxies.terms[node, 0], proxies.terms[node, 1])


@inline
def _outer_product(factors: Floats, products: Floats) -> None:
    for i in range(_N_PER_SIDE):
        first = factors[i]
        for j in range(_N_PER_SIDE):
            products[i * _N_PER_SIDE + j] = first * factors[_N_PER_SIDE + j]

"""Find near-copies: rows that nearly equal one another, and share their target for that reason.

A row's near-copies are its nearest neighbours up to a large jump in distance. Such jumps also occur
by chance, so they count only if many rows have one, and if the neighbour before the jump agrees on
the target significantly more often than the one after it.
"""

from typing import NamedTuple

import numpy as np

from widemargin.core.types import Floats, Integers, Matrix
from widemargin.model_selection.copies import compact_columns
from widemargin.model_selection.splits import sample_rows
from widemargin.tasks.base import Targets

MAX_ROWS = 50_000
"""Finding every row's near-copies takes time quadratic in the rows."""

_N_PROBES = 400
_MAX_PROBED_ROWS = 200_000
_MAX_NEIGHBORS = 64
_MAX_RATIO = 0.55  # of the distances on either side of a jump
_MIN_FRACTION = 0.25
_MIN_T_STATISTIC = 3.5
_BLOCK_CELLS = 2**22


class _Neighbors(NamedTuple):
    indices: Integers
    """Each query's nearest rows, in order."""
    n_near: Integers
    """How many of them come before a jump, or 0 if there is none."""


def has_near_copies(X: Matrix, y: Targets, groups: Integers) -> bool:
    """Test a sample of rows for near-copies outside their own groups."""
    if len(y) > _MAX_PROBED_ROWS:
        head = slice(_MAX_PROBED_ROWS)
        return has_near_copies(X[head], y[head], groups[head])
    queries = sample_rows(len(y), 0, _N_PROBES)
    indices, n_near = _neighbors(X, queries, groups)
    found = np.flatnonzero(n_near)
    if len(found) < max(_MIN_FRACTION * len(queries), 10):
        return False
    if y.dtype.kind == "f":
        y = np.sort(y).searchsorted(y) / len(y)

    def differences(rows: Integers) -> Floats:
        own = y[queries[found]]
        steps = np.abs(own - y[rows]) if y.dtype.kind == "f" else own != y[rows]
        return np.asarray(steps.reshape(len(found), -1).mean(axis=1))

    gains = differences(indices[found, n_near[found]]) - differences(indices[found, 0])
    return bool(gains.mean() * np.sqrt(len(gains)) > _MIN_T_STATISTIC * gains.std())


def near_copy_pairs(X: Matrix, groups: Integers) -> tuple[Integers, Integers]:
    """Return the pairs of a row and one of its near-copies."""
    indices, n_near = _neighbors(X, np.arange(len(groups)), groups)
    rows, ranks = np.nonzero(np.arange(indices.shape[1]) < n_near[:, None])
    return rows, indices[rows, ranks]


def _neighbors(X: Matrix, queries: Integers, groups: Integers) -> _Neighbors:
    n_neighbors = min(_MAX_NEIGHBORS, len(groups) // 4 + 2)
    if not isinstance(X, np.ndarray):
        X = compact_columns(X)[0]
    squared_norms = np.einsum("ij,ij->i", X, X) if isinstance(X, np.ndarray) else (X * X).sum(1)
    # Distances below the rounding error of the products cannot be told apart.
    floor = 16 * np.finfo(X.dtype).eps * squared_norms.mean()
    transposed = X.T if isinstance(X, np.ndarray) else X.T.tocsr()
    parts = []
    for block in np.array_split(queries, 1 + len(queries) * len(groups) // _BLOCK_CELLS):
        products = (X if len(block) == len(groups) else X[block]) @ transposed
        squared = products if isinstance(products, np.ndarray) else products.toarray()
        squared *= -2
        squared += squared_norms
        squared[groups[block, None] == groups] = np.inf
        nearest = np.argpartition(squared, n_neighbors - 1, axis=1)[:, :n_neighbors]
        distances = np.take_along_axis(squared, nearest, axis=1) + squared_norms[block, None]
        order = distances.argsort(axis=1)
        distances = np.take_along_axis(distances, order, axis=1).clip(min=floor)
        ratios = np.ones((len(block), n_neighbors - 1))
        is_finite = np.isfinite(distances[:, 1:]) & (distances[:, 1:] > 0)
        np.divide(distances[:, :-1], distances[:, 1:], out=ratios, where=is_finite)
        n_near = (ratios.argmin(axis=1) + 1) * (ratios.min(axis=1) < _MAX_RATIO**2)
        parts.append((np.take_along_axis(nearest, order, axis=1), n_near))
    return _Neighbors(*map(np.concatenate, zip(*parts, strict=True)))

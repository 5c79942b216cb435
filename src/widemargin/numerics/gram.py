"""Weighted sums of the rows' outer products: from dense blocks, or value by value."""

import numpy as np

from widemargin.core.types import Floats
from widemargin.numerics.jit import inline, jit
from widemargin.numerics.rows import Rows, add_scaled, entry, span
from widemargin.numerics.tiles import add_product, aligned_empty, padded

BLOCK_SPEEDUP = 20
"""How much quicker a multiply-add is in a dense block than scattered."""

_BLOCK_ROWS = 96
_MAX_NARROW_WIDTH = 128  # up to which half as many rows are better, as they stay in the L1 cache


def gram_cost(rows: Rows) -> float:
    """Return the work in the Gram matrix of all the rows, in stored values."""
    return min(_scattered_cost(rows), _block_cost(rows))


def uses_blocks(rows: Rows) -> bool:
    """Return whether `add_moments` copies the rows into dense blocks, and so can shift them."""
    return _block_cost(rows) <= _scattered_cost(rows)


def moments_shape(rows: Rows) -> tuple[int, int]:
    """Return the shape of the output of `add_moments`. Its rows end in padding."""
    return rows.n_features + 2, padded(rows.n_features + 1, 8)


def add_moments(
    rows: Rows, chunk: slice, weights: Floats, multipliers: Floats, shift: Floats, out: Floats
) -> None:
    """Add a chunk's moments to ``out`` in one pass.

    With zᵢ = (xᵢ − shift, 1), the last row gets Σ βᵢ·(xᵢ, 1) and the others get the lower triangle
    of Σ θᵢzᵢzᵢᵀ. Weights θ may have either sign. A shift near the mean avoids cancellation in a
    feature like a timestamp. It must be zero unless `uses_blocks`.
    """
    width = out.shape[1]
    block_rows = _BLOCK_ROWS if width > _MAX_NARROW_WIDTH else _BLOCK_ROWS // 2
    blocks = aligned_empty((2, block_rows if uses_blocks(rows) else 0, width), np.float64)
    blocks[:, :, rows.n_features :] = 0
    _add_moments(rows, chunk.start, chunk.stop, weights, multipliers, shift, blocks, out)


def _scattered_cost(rows: Rows) -> float:
    return rows.values.size**2 / rows.n_samples


def _block_cost(rows: Rows) -> float:
    return rows.n_samples * rows.n_features**2 / BLOCK_SPEEDUP


@jit
def _add_moments(
    rows: Rows,
    start: int,
    stop: int,
    weights: Floats,
    multipliers: Floats,
    shift: Floats,
    blocks: Floats,
    out: Floats,
) -> None:
    gram = out[:-1]
    total = out[-1]
    multiplier_sum = 0.0
    n_gathered = 0
    for i in range(start, stop):
        if multipliers[i] != 0.0:
            add_scaled(rows, i, multipliers[i], total)
            multiplier_sum += multipliers[i]
        if weights[i] != 0.0 and blocks.size == 0:
            _add_outer_product(rows, i, weights[i], gram)
        elif weights[i] != 0.0:
            _gather(rows, i, weights[i], shift, blocks[0, n_gathered], blocks[1, n_gathered])
            n_gathered += 1
        if n_gathered and (n_gathered == blocks.shape[1] or i == stop - 1):
            add_product(blocks[1, :n_gathered, : len(gram)].T, blocks[0], gram, True)
            n_gathered = 0
    total[rows.n_features] += multiplier_sum


@inline
def _gather(rows: Rows, i: int, weight: float, shift: Floats, z: Floats, weighted: Floats) -> None:
    """Write zᵢ, and θᵢzᵢ."""
    start, n_values = span(rows, i)
    if n_values < len(shift):
        for j in range(len(shift)):
            z[j] = -shift[j]
            weighted[j] = -weight * shift[j]
    for k in range(n_values):
        j, x = entry(rows, start, k)
        shifted = x - shift[j]
        z[j] = shifted
        weighted[j] = weight * shifted
    z[len(shift)] = 1.0
    weighted[len(shift)] = weight


@inline
def _add_outer_product(rows: Rows, i: int, weight: float, gram: Floats) -> None:
    start, n_values = span(rows, i)
    last_row = gram[-1]
    last_row[rows.n_features] += weight
    for k in range(n_values):
        j, x = entry(rows, start, k)
        gram_row = gram[j]
        scale = weight * x
        last_row[j] += scale
        for earlier in range(k + 1):
            j, x = entry(rows, start, earlier)
            gram_row[j] += scale * x

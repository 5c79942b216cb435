"""Products of the rows with many planes at once, so that each row is fetched only once.

The planes are the columns of a table in C order, whose last line is the intercepts.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from widemargin.core.types import Floats
from widemargin.numerics.jit import inline, jit
from widemargin.numerics.rows import Dense, Rows, add_scaled, dot, entry, span
from widemargin.numerics.validation import read_only

_BLOCK_CELLS = 2**16
_ALL = read_only(np.empty((0, 0)))


def project(rows: Rows, planes: Floats, wanted: Floats | None = None) -> Floats:
    """Return a line of scores for each row; zeros for any whose line of ``wanted`` is all zero."""
    scores = np.zeros((rows.n_samples, planes.shape[1]))
    if isinstance(rows, Dense) and planes.shape[1] > 2 and wanted is None:
        for run, block in _widened(rows):
            scores[run] = block @ planes[:-1] + planes[-1]
        return scores
    mask = _ALL if wanted is None else read_only(wanted)
    _project(rows, read_only(planes), read_only(planes).reshape(-1), mask, scores)
    return scores


def add_images(rows: Rows, factors: Floats, images: Floats, *, squared: bool = False) -> None:
    """Add Σ (xᵢ, 1)·factorsᵢ to a table like that of the planes, or the same with x squared."""
    if isinstance(rows, Dense) and factors.shape[1] > 1:
        for run, block in _widened(rows):
            images[:-1] += (block * block if squared else block).T @ factors[run]
    else:
        _add_images(rows, read_only(factors), squared, images, images.reshape(-1))
    images[-1] += factors.sum(axis=0)


def _widened(rows: Dense) -> Iterator[tuple[slice, Floats]]:
    """Yield float64 blocks that stay in the processor's cache, for BLAS to multiply."""
    matrix, height = rows.values.reshape(rows.n_samples, -1), 16 + _BLOCK_CELLS // rows.n_features
    for start in range(0, rows.n_samples, height):
        run = slice(start, start + height)
        yield run, matrix[run].astype(np.float64, copy=False)


@jit
def _project(rows: Rows, planes: Floats, flat: Floats, wanted: Floats, scores: Floats) -> None:
    for i in range(rows.n_samples):
        if len(wanted) and _is_zero(wanted[i]):
            continue
        line = scores[i]
        if len(line) == 1:
            line[0] = dot(rows, i, flat) + flat[-1]
            continue
        if len(line) == 2:
            line[0], line[1] = _two_scores(rows, i, flat)
            continue
        _add(1.0, planes[-1], line)
        start, count = span(rows, i)
        for k in range(count):
            j, x = entry(rows, start, k)
            _add(x, planes[j], line)


@jit
def _add_images(rows: Rows, factors: Floats, squared: bool, images: Floats, flat: Floats) -> None:
    for i in range(rows.n_samples):
        line = factors[i]
        if _is_zero(line):
            continue
        if len(line) == 1 and not squared:
            add_scaled(rows, i, line[0], flat)
            continue
        start, count = span(rows, i)
        for k in range(count):
            j, x = entry(rows, start, k)
            if len(line) == 1:
                flat[j] += x * x * line[0]
            else:
                _add(x * x if squared else x, line, images[j])


@inline
def _two_scores(rows: Rows, i: int, flat: Floats) -> tuple[float, float]:
    """Two sums can stay in registers."""
    (start, count), first, second = span(rows, i), flat[-2], flat[-1]
    for k in range(count):
        j, x = entry(rows, start, k)
        at = np.uint64(2) * j
        first, second = first + x * flat[at], second + x * flat[at + np.uint64(1)]
    return first, second


@inline
def _add(scale: float, line: Any, total: Any) -> None:
    for k in range(len(line)):
        total[k] += scale * line[k]


@inline
def _is_zero(line: Any) -> bool:
    k = 0
    while k < len(line) and line[k] == 0.0:
        k += 1
    return k == len(line)

"""Short stand-ins for long rows, whose distances are never more than the rows' own.

A sketch is a row's leading principal components, and the length of the rest. Where those components
hold most of the variance, as in images, it rules out nearly all rows at an eighth of the cost.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import qr

from widemargin.core.types import Floats, Matrix
from widemargin.numerics.threads import ThreadPool

_FEWEST_COLUMNS, _FEWEST_ROWS = 128, 4000
_SAMPLE = 2000
_MOST_COMPONENTS = 126
_ENOUGH_VARIANCE = 0.8
_CHUNK = 1024


@dataclass(frozen=True, eq=False)
class Sketcher:
    mean: Floats
    axes: Floats
    """Orthonormal. The bound holds for any such, so they need not be exact components."""

    def sketch(self, X: Matrix, pool: ThreadPool) -> Floats:
        sketches = np.empty((X.shape[0], self.axes.shape[1] + 1))

        def job(share: slice) -> None:
            for start in range(share.start, share.stop, _CHUNK):
                run = slice(start, min(start + _CHUNK, share.stop))
                centred: Any = X[run] - self.mean
                sketches[run, :-1] = leading = centred @ self.axes
                rest = np.einsum("ij,ij->i", centred, centred) - np.einsum(
                    "ij,ij->i", leading, leading
                )
                sketches[run, -1] = np.sqrt(np.maximum(rest, 0))

        pool.run(job, X.shape[0], X.size * self.axes.shape[1] / 16)
        return sketches


def fit_sketcher(X: Matrix) -> Sketcher | None:
    """Find the components by subspace iteration on a sample, if they are worth it."""
    if not isinstance(X, np.ndarray) or X.shape[0] < _FEWEST_ROWS or X.shape[1] < _FEWEST_COLUMNS:
        return None
    sample = X[:: len(X) // _SAMPLE].astype(np.float64)
    mean = sample.mean(axis=0)
    sample -= mean
    axes: Any = np.random.default_rng(0).standard_normal(
        (X.shape[1], min(X.shape[1] // 8, _MOST_COMPONENTS))
    )
    for _ in range(3):
        axes = qr(sample.T @ (sample @ axes), mode="economic", check_finite=False)[0]
    is_worth_it = (
        np.linalg.norm(sample @ axes) ** 2 > _ENOUGH_VARIANCE * np.linalg.norm(sample) ** 2
    )
    return Sketcher(mean, axes) if is_worth_it else None

"""How far each column varies, and so which differences in it are more than rounding."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin.core.types import Floats, Integers
from widemargin.numerics.jit import jit
from widemargin.numerics.rows import Rows, add_scaled, entry, span

_STD_TOL = 1e-8  # two values coincide when this close, in standard deviations,
_ROUNDING_TOL = 1e-13  # or relative to their magnitude, which is all that float64 can resolve
_FINE_STD_TOL = 1e-10  # to which a QR factorisation in float64 tells columns apart


class ColumnSpread(NamedTuple):
    """Each column's mean, and its variance. Without an intercept, the mean is taken to be 0."""

    mean: Floats
    variance: Floats

    @property
    def resolution(self) -> Floats:
        """The distance within which two values of each column count as equal."""
        return self._distance(_STD_TOL)

    @property
    def fine_resolution(self) -> Floats:
        """The same, for columns that are stored and factorised in float64."""
        return self._distance(_FINE_STD_TOL)

    @property
    def is_constant(self) -> NDArray[np.bool_]:
        """Whether each column varies by no more than rounding."""
        return np.asarray(np.sqrt(self.variance) <= self.resolution)

    def _distance(self, std_tol: float) -> Floats:
        return np.asarray(std_tol * np.sqrt(self.variance) + _ROUNDING_TOL * np.abs(self.mean))


def measure_values(values: Floats, is_centred: bool) -> ColumnSpread:
    """Return the spread of one column."""
    mean = values.mean(keepdims=True) * is_centred
    return ColumnSpread(mean, np.square(values - mean).mean(keepdims=True))


def measure_columns(rows: Rows, included: NDArray[np.bool_], is_centred: bool) -> ColumnSpread:
    """Return the spread of the included rows, in one pass.

    Sums are taken about the first of them, so that an offset, as of a timestamp, costs no digits.
    """
    indices = np.flatnonzero(included)
    shift, sums, squares, n_stored = np.zeros((4, rows.n_features))
    _sum_deviations(rows, indices, is_centred, shift, sums, squares, n_stored)
    n_zeros = len(indices) - n_stored
    offset = (sums - n_zeros * shift) / len(indices) * is_centred
    variance = (squares + n_zeros * shift**2) / len(indices) - offset**2
    return ColumnSpread(shift + offset, np.maximum(variance, 0))


@jit
def _sum_deviations(
    rows: Rows,
    indices: Integers,
    is_centred: bool,
    shift: Floats,
    sums: Floats,
    squares: Floats,
    n_stored: Floats,
) -> None:
    if is_centred:
        add_scaled(rows, indices[0], 1.0, shift)
    for i in indices:
        start, n_values = span(rows, i)
        for k in range(n_values):
            j, x = entry(rows, start, k)
            deviation = x - shift[j]
            sums[j] += deviation
            squares[j] += deviation * deviation
            n_stored[j] += 1.0

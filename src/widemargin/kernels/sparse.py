"""The operator of a built-in kernel on sparse rows."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from widemargin.core.types import Floats, Integers
from widemargin.kernels.cancellation import finish_rbf_guarded
from widemargin.kernels.functions import Kernel, Reals
from widemargin.kernels.operator import IndexedOperator
from widemargin.numerics.jit import inline, inline_sum, jit
from widemargin.numerics.matvec import WeightedRows, score
from widemargin.numerics.rows import Sparse, entry, span
from widemargin.numerics.threads import ThreadPool
from widemargin.numerics.tiles import aligned_empty

_MIN_LANES = 16
_MAX_LANES = 256
_PANEL_SIZE = 2**19


@dataclass(frozen=True, eq=False)
class SparseOperator(IndexedOperator):
    """Some rows of a CSR matrix."""

    kernel: Kernel
    rows: Sparse
    guards_cancellation: bool
    """Whether the norms are so large that RBF values need `finish_rbf_guarded`."""

    @property
    def squared_norms(self) -> Reals:
        return self.rows.squared_norms[self.indices].astype(self.traits.dtype)

    def fill(self, other: Self, columns: slice, out: Reals) -> None:
        right = other[columns]
        _dot_products(self.rows, self.indices, right.rows, right.indices, out)
        if self.guards_cancellation or right.guards_cancellation:
            finish_rbf_guarded(
                self.rows, self.indices, right.rows, right.indices, self.kernel.gamma, out
            )
        else:
            self.kernel.finish(out, self.squared_norms, right.squared_norms)

    def weighted_sums(self, weights: Reals, other: Self, pool: ThreadPool) -> Floats:
        if not self.traits.is_linear:
            return super().weighted_sums(weights, other, pool)
        sums = np.empty((len(weights), len(other)))
        for k, selected_weights in enumerate(weights):
            row_weights = np.bincount(self.indices, selected_weights, self.rows.n_samples)
            coef = WeightedRows(self.rows, row_weights.astype(np.float64), pool).sum()
            sums[k] = score(other.rows, coef, 0.0, pool)[other.indices]
        return sums


def _dot_products(
    left: Sparse, left_indices: Integers, right: Sparse, right_indices: Integers, out: Reals
) -> None:
    """Write the dot products of some left rows with some right rows.

    A batch of right rows is scattered into a dense panel, with a SIMD lane for each row and a slot
    for each feature that the batch uses. Each stored value on the left then multiplies all the
    lanes at once. Slot 0 is all zeros, and stands for every feature that the batch does not use.
    """
    max_nnz = int((right.starts[right_indices + 1] - right.starts[right_indices]).max(initial=0))
    n_lanes = _MAX_LANES
    while n_lanes > _MIN_LANES:
        expected_slots = min(right.n_features, max_nnz * n_lanes // 8)
        if expected_slots * n_lanes <= _PANEL_SIZE:
            break
        n_lanes //= 2
    panel = aligned_empty((1 + min(right.n_features, max_nnz * n_lanes), n_lanes), out.dtype)
    panel[0] = 0
    slot_of_feature = np.zeros(right.n_features, np.int32)
    _multiply_by_panels(left, left_indices, right, right_indices, slot_of_feature, panel, out)


@jit
def _multiply_by_panels(
    left: Sparse,
    left_indices: Integers,
    right: Sparse,
    right_indices: Integers,
    slot_of_feature: NDArray[np.int32],
    panel: Reals,
    out: Reals,
) -> None:
    for first in range(0, len(right_indices), panel.shape[1]):
        batch = right_indices[first : first + panel.shape[1]]
        _scatter(right, batch, slot_of_feature, panel)
        for row, i in enumerate(left_indices):
            _multiply_row(left, i, slot_of_feature, panel, out[row, first : first + len(batch)])
        for i in batch:
            start, count = span(right, i)
            for k in range(count):
                j, _ = entry(right, start, k)
                slot_of_feature[j] = 0


@inline
def _scatter(
    rows: Sparse, batch: Integers, slot_of_feature: NDArray[np.int32], panel: Reals
) -> None:
    """Copy each row of the batch into its lane, giving a slot to each new feature."""
    n_slots = 0
    for lane, i in enumerate(batch):
        start, count = span(rows, i)
        for k in range(count):
            j, x = entry(rows, start, k)
            if not slot_of_feature[j]:
                n_slots += 1
                slot_of_feature[j] = n_slots
                slot = panel[n_slots]
                for other_lane in range(len(slot)):
                    slot[other_lane] = 0
            panel[slot_of_feature[j], lane] = x


@inline_sum
def _multiply_row(
    rows: Sparse, i: int, slot_of_feature: NDArray[np.int32], panel: Reals, sums: Reals
) -> None:
    """Set sums to xᵢ @ panel. Taking four values at a time saves loads and stores of the sums."""
    for lane in range(len(sums)):
        sums[lane] = 0
    start, count = span(rows, i)
    for k in range(0, count, 4):
        x0, z0 = _value_and_slot(rows, start, k, count, slot_of_feature, panel)
        x1, z1 = _value_and_slot(rows, start, k + 1, count, slot_of_feature, panel)
        x2, z2 = _value_and_slot(rows, start, k + 2, count, slot_of_feature, panel)
        x3, z3 = _value_and_slot(rows, start, k + 3, count, slot_of_feature, panel)
        for lane in range(len(sums)):
            sums[lane] += x0 * z0[lane] + x1 * z1[lane] + x2 * z2[lane] + x3 * z3[lane]


@inline
def _value_and_slot(
    rows: Sparse, start: int, k: int, count: int, slot_of_feature: NDArray[np.int32], panel: Reals
) -> tuple[np.floating[Any], Reals]:
    """Return a row's ``k``-th value and its slot. Past the end of the row, the slot is zeros."""
    j, x = entry(rows, start, min(k, count - 1))
    return panel.dtype.type(x), panel[slot_of_feature[j] if k < count else 0]

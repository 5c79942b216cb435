"""Products with the kernel matrix of the rows against the landmarks, which is never stored.

Each takes one pass over the rows for all the subproblems, so a row's kernel values serve every pair
of classes that it belongs to.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from widemargin.core.types import Floats, Integers
from widemargin.kernels.operator import KernelOperator
from widemargin.numerics.threads import ThreadPool
from widemargin.svm.formulations import Formulation


class LandmarkProducts:
    """The rows of a formulation, packed for products with any landmarks."""

    def __init__(
        self, operator: KernelOperator, formulation: Formulation, pool: ThreadPool
    ) -> None:
        self.operator = operator
        self._formulation = formulation
        self._pool = pool
        self._groups = {
            group: operator[formulation.group(group)].prepared(pool)
            for group in np.unique(formulation.groups).tolist()
        }

    def decisions(
        self, subproblems: Integers, landmarks: KernelOperator, alpha: Floats
    ) -> list[Floats]:
        """Return K(rows, landmarks)·α for the rows of each subproblem, given its row of α."""
        decisions = [np.empty(size) for size in self._formulation.sizes[subproblems]]
        alpha = alpha.astype(self.operator.traits.dtype, copy=False)
        for rows, members, parts in self._by_group(subproblems):
            sums = landmarks.weighted_sums(alpha[members], rows, self._pool)
            for member, part, values in zip(members, parts, sums, strict=True):
                decisions[member][part] = values
        return decisions

    def sums(
        self, subproblems: Integers, landmarks: KernelOperator, weights: Sequence[Floats]
    ) -> Floats:
        """Return weights·K(rows, landmarks) for each subproblem, given its matrix of weights."""
        sums = np.zeros((len(weights), len(weights[0]), len(landmarks)))
        for rows, members, parts in self._by_group(subproblems):
            pairs = zip(members, parts, strict=True)
            stacked = np.vstack([weights[member][:, part] for member, part in pairs])
            products = sums_over_rows(rows, stacked, landmarks, self._pool)
            sums[members] += products.reshape(len(members), -1, len(landmarks))
        return sums

    def _by_group(
        self, subproblems: Integers
    ) -> Iterator[tuple[KernelOperator, Integers, list[slice]]]:
        """Yield each group's rows, which of the subproblems cover it, and where it is in each."""
        groups = self._formulation.groups[subproblems]
        for group, rows in self._groups.items():
            members, positions = np.nonzero(groups == group)
            if len(members):
                first, last = slice(len(rows)), slice(-len(rows), None)
                yield rows, members, [last if position else first for position in positions]


def sums_over_rows(
    rows: KernelOperator, weights: Floats, other: KernelOperator, pool: ThreadPool
) -> Floats:
    """Return weights·K(rows, other), with the rows that have weight shared among the threads."""
    used = np.flatnonzero(weights.any(axis=0))
    other = other.prepared(pool)

    def sum_chunk(chunk: slice) -> Floats:
        chunk_weights = weights[:, used[chunk]].astype(rows.traits.dtype, copy=False)
        return rows[used[chunk]].weighted_sums(chunk_weights, other, pool.serial())

    chunks = pool.split(len(used), len(used) * len(other) * rows.traits.cost) if len(used) else []
    return sum(pool.map(sum_chunk, chunks), np.zeros((len(weights), len(other))))

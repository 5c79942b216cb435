"""The fitted kernel machine."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from widemargin.core.labels import ABSENT_CLASS_SCORE, decide
from widemargin.core.types import Floats, Integers, Matrix
from widemargin.kernels.factory import KernelFactory
from widemargin.kernels.functions import Kernel
from widemargin.kernels.gemm import ALIGNMENT
from widemargin.kernels.operator import KernelOperator
from widemargin.linear.model import LinearModel
from widemargin.numerics.threads import ThreadPool, thread_pool
from widemargin.svm.multiclass import least_margins

_BATCH_CELLS = 2**22
_THREADED_WORK = 2**21


@dataclass(frozen=True, eq=False)
class KernelModel:
    """Each decision is Σ βᵢ·K(xᵢ, x) + b over support vectors, laid out as in `formulation`."""

    kernel: Any
    """A `Kernel`, a function, or "precomputed"."""
    n_features: int
    support: Integers
    """The support vectors' row numbers in training."""
    vectors: Any
    """The support vectors, dense or CSR. They have no columns if the kernel is precomputed."""
    dual_coef: Floats
    intercept: Floats
    group_sizes: Integers
    """How many support vectors each class has in one-against-one; otherwise, how many in all."""

    def __post_init__(self) -> None:
        count, groups = self.support.size, self.group_sizes.size
        is_table = isinstance(self.kernel, str) and self.kernel == "precomputed"
        if not (is_table or isinstance(self.kernel, Kernel) or callable(self.kernel)):
            raise ValueError("a kernel machine needs a kernel")
        if not isinstance(self.vectors, np.ndarray | csr_array) or self.vectors.dtype.kind != "f":
            raise ValueError("support vectors must be a matrix of floats")
        lines, outputs = (
            (groups - 1, groups * (groups - 1) // 2) if groups > 1 else (self.intercept.size,) * 2
        )
        shapes = [
            (self.support.shape, (count,)),
            (self.vectors.shape, (count, 0 if is_table else self.n_features)),
            (self.dual_coef.shape, (lines, count)),
            (self.intercept.shape, (max(outputs, 1),)),
            (self.group_sizes.shape, (max(groups, 1),)),
        ]
        if any(found != expected for found, expected in shapes) or groups == 2:
            raise ValueError("the arrays of a kernel machine disagree in shape")
        if self.group_sizes.min() < 0 or sum(self.group_sizes.tolist()) != count:
            raise ValueError("the groups do not add up to the support vectors")
        if (self.support < 0).any() or (is_table and (self.support >= self.n_features).any()):
            raise ValueError("a support vector's row number is out of range")
        values = self.vectors.data if isinstance(self.vectors, csr_array) else self.vectors
        if not all(
            np.isfinite(part).all() for part in (values, self.dual_coef, self.intercept)
        ):
            raise ValueError("a kernel machine's numbers must be finite")

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def in_pairs(self) -> bool:
        return len(self.group_sizes) > 1

    @property
    def rows_kept(self) -> int:
        return len(self.support)

    @property
    def n_scores(self) -> int:
        return len(self.group_sizes) if self.in_pairs else len(self.intercept)

    def scores(self, X: Matrix) -> Floats:
        """Return a line of scores for each row. Between pairs, see `least_margins`."""
        scores = np.concatenate([least_margins(d) if self.in_pairs else d for d in self.batches(X)])
        if self.in_pairs:
            scores[:, self.group_sizes == 0] = ABSENT_CLASS_SCORE
        return scores

    def batches(self, X: Matrix, n_jobs: int | None = None) -> Iterator[Floats]:
        """Yield the decisions, one for each pair or class, for a bounded run of rows at a time."""
        row_cells = X.size // X.shape[0] + self.dual_coef.shape[0] * len(self.group_sizes)
        height = 1 + _BATCH_CELLS // row_cells
        is_small = X.size * len(self.support) < 16 * _THREADED_WORK and X.shape[0] < 256
        with nullcontext(ThreadPool()) if is_small else thread_pool(n_jobs) as pool:
            for start in range(0, X.shape[0], height):
                yield self._decide(X if height >= X.shape[0] else X[start : start + height], pool)

    def block(self, X: Matrix) -> Floats:
        """Return the kernel between each row and each support vector."""
        with thread_pool(None) as pool:
            queries = self._support_points[0].place(X, np.arange(X.shape[0]), pool)
            return np.asarray(queries.block(self._prepared_support, pool), np.float64)

    def classes(self) -> Floats:
        """Return the code of each support vector's class, if the machine is a classifier."""
        if self.in_pairs:
            return np.arange(len(self.group_sizes), dtype=np.float64).repeat(self.group_sizes)
        return decide(self.dual_coef.T).astype(np.float64)

    def contrast(self, first: Integers, second: Integers | None) -> Floats:
        """Return the support vectors' coefficients in each ``first`` score less each ``second``.

        Between pairs that is their own contest, which counts for the one and against the other.
        """
        if second is None or not self.in_pairs:
            return self.dual_coef[first] - (0 if second is None else self.dual_coef[second])
        own, first, second = self.classes(), first[:, None], second[:, None]
        rivals = np.where(own == first, second, first)
        lines = (rivals - (rivals > own)).clip(max=len(self.dual_coef) - 1)
        sizes = np.abs(self.dual_coef[lines, np.arange(len(own))])
        return np.asarray(2 * sizes * (1.0 * (own == first) - (own == second)))

    @cached_property
    def planes(self) -> LinearModel:
        """The same decisions as weights on the columns, if the kernel is linear."""
        return LinearModel(
            linear_weights(self.dual_coef, self.vectors, self.group_sizes), self.intercept
        )

    def _decide(self, X: Matrix, pool: ThreadPool) -> Floats:
        if isinstance(self.kernel, Kernel) and self.kernel.name == "linear":
            return self.planes.scores(X)
        groups = _slices(self.group_sizes)
        if isinstance(self.kernel, str):
            parts = [self.dual_coef[:, g] @ X[:, self.support[g]].T for g in groups]
        else:
            space, support = self._support_points
            queries = space.place(X, np.arange(X.shape[0]), pool)
            if len(queries) < ALIGNMENT // 2:  # too few to fill the lanes of a panel
                block = queries.block(self._prepared_support, pool)
                parts = [self.dual_coef[:, g] @ block[:, g].T for g in groups]
            else:
                queries = queries.prepared(pool)
                parts = [support[g].combine(self.dual_coef[:, g], queries, pool) for g in groups]
        return _add_pairs(parts).T + self.intercept

    @cached_property
    def _support_points(self) -> tuple[KernelFactory, KernelOperator]:
        space = KernelFactory.of(self.kernel, self.vectors)
        return space, space.points(np.arange(len(self.support)), ThreadPool())

    @cached_property
    def _prepared_support(self) -> KernelOperator:
        return self._support_points[1].prepared(ThreadPool())


def linear_weights(coefficients: Floats, vectors: Matrix, group_sizes: Integers) -> Floats:
    """Return each decision's Σ βᵢxᵢ."""
    return _add_pairs([coefficients[:, g] @ vectors[g] for g in _slices(group_sizes)])


def _slices(sizes: Integers) -> list[slice]:
    return [slice(*ends) for ends in pairwise([0, *sizes.cumsum().tolist()])]


def _add_pairs(parts: list[Any]) -> Floats:
    """Join what each group's support vectors give on each line into a line for each decision."""
    if len(parts) == 1:
        return np.asarray(parts[0])
    first, second = np.triu_indices(len(parts), 1)
    stacked = np.stack(parts)
    return np.asarray(stacked[first, second - 1] + stacked[second, first])

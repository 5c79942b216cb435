"""The operator of a built-in kernel on dense rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from widemargin.core.types import Floats
from widemargin.kernels import gemm
from widemargin.kernels.cancellation import finish_rbf_guarded
from widemargin.kernels.functions import Kernel, Reals
from widemargin.kernels.operator import Index, KernelOperator
from widemargin.numerics.rows import Dense
from widemargin.numerics.threads import ThreadPool
from widemargin.numerics.validation import read_only


@dataclass(frozen=True, eq=False)
class DenseOperator(KernelOperator):
    """Dense rows, whose dot products come from the packed matrix product in `gemm`."""

    kernel: Kernel
    matrix: Reals
    squared_norms: Reals
    guards_cancellation: bool
    """Whether the norms are so large that RBF values need `finish_rbf_guarded`."""
    panels: Reals | None = None
    """The packed rows, once the operator is `prepared`."""

    def __len__(self) -> int:
        return len(self.matrix)

    def __getitem__(self, index: Index) -> Self:
        return type(self)(
            self.traits,
            self.kernel,
            self.matrix[index],
            self.squared_norms[index],
            self.guards_cancellation,
        )

    def prepared(self, pool: ThreadPool) -> Self:
        return replace(self, panels=gemm.pack(self.matrix, pool)) if self.panels is None else self

    def fill(self, other: Self, columns: slice, out: Reals) -> None:
        assert other.panels is not None
        gemm.multiply(self.matrix, other.panels, columns.start, out)
        if self.guards_cancellation or other.guards_cancellation:
            right = other[columns]
            finish_rbf_guarded(
                self._as_rows(),
                np.arange(len(self)),
                right._as_rows(),
                np.arange(len(right)),
                self.kernel.gamma,
                out,
            )
        else:
            self.kernel.finish(out, self.squared_norms, other.squared_norms[columns])

    def weighted_sums(self, weights: Reals, other: Self, pool: ThreadPool) -> Floats:
        if not self.traits.is_linear:
            return super().weighted_sums(weights, other, pool)
        return np.asarray(weights @ self.matrix @ other.matrix.T, np.float64)

    def _as_rows(self) -> Dense:
        n_samples, n_features = self.matrix.shape
        values = read_only(self.matrix).reshape(-1)
        return Dense(values, n_samples, n_features, np.asarray(self.squared_norms))

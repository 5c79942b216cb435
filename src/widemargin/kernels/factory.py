"""Makes kernel operators from a built-in kernel, a precomputed matrix or a user's callable."""

import math
from dataclasses import dataclass
from typing import Literal, Self, TypeAlias

import numpy as np

from widemargin.core.exceptions import InputError
from widemargin.core.types import Integers, Matrix
from widemargin.kernels.functions import FloatType, Kernel
from widemargin.kernels.operator import KernelOperator
from widemargin.kernels.precomputed import (
    CALL_COST,
    LOOKUP_COST,
    CallableOperator,
    KernelCallable,
    PrecomputedOperator,
)
from widemargin.kernels.transform import InputTransform
from widemargin.numerics.device import current_device
from widemargin.numerics.threads import ThreadPool

AnyKernel: TypeAlias = Kernel | Literal["precomputed"] | KernelCallable


@dataclass(frozen=True)
class KernelFactory:
    """Makes operators for the rows of one matrix, and for queries to compare with those rows."""

    kernel: AnyKernel
    X: Matrix
    transform: InputTransform | None
    """None unless the kernel is built in."""

    @classmethod
    def of(cls, kernel: AnyKernel, X: Matrix, *, has_free_origin: bool = True) -> Self:
        """Return the factory on the current device. Under "precomputed", X is the Gram matrix.

        Without ``has_free_origin``, the rows are centred only if that changes no kernel value.
        """
        if not isinstance(kernel, Kernel):
            return cls(kernel, X, None)
        may_center = has_free_origin or not kernel.is_linear
        return cls(kernel, X, InputTransform(kernel, X, current_device(), may_center=may_center))

    @property
    def is_linear(self) -> bool:
        return isinstance(self.kernel, Kernel) and self.kernel.is_linear

    @property
    def cost(self) -> float:
        """The `KernelTraits.cost` of a value in float64."""
        if self.transform:
            return self.transform.cost(np.float64)
        return CALL_COST if callable(self.kernel) else LOOKUP_COST

    def operator(
        self, indices: Integers, pool: ThreadPool, dtype: FloatType = np.float64
    ) -> KernelOperator:
        """Return the operator for some rows of X. Only a built-in kernel can use float32."""
        operator = self._make(self.X, indices, dtype, pool)
        if dtype == np.float64 and not math.isfinite(operator.traits.error):
            raise InputError(
                "The kernel's values are too large to compute with. "
                "Scale the columns, or lower gamma or degree."
            )
        return operator

    def query_operator(self, queries: Matrix, pool: ThreadPool) -> KernelOperator:
        """Return the float64 operator for all the rows of another matrix."""
        return self._make(queries, np.arange(queries.shape[0]), np.float64, pool)

    def bytes_per_row(self, dtype: FloatType) -> float:
        """Estimate the memory that an operator takes for each row."""
        return self.transform.bytes_per_row(dtype) if self.transform else 8.0

    def _make(
        self, X: Matrix, indices: Integers, dtype: FloatType, pool: ThreadPool
    ) -> KernelOperator:
        if self.transform:
            return self.transform.operator(X, indices, dtype, pool)
        if callable(self.kernel):
            return CallableOperator.of(self.kernel, X, indices)
        assert isinstance(X, np.ndarray)
        return PrecomputedOperator.of(X, indices)

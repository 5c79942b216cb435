"""The three ways in which a kernel is given: a formula, a table, or a user's function."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from widemargin.core.exceptions import InputError
from widemargin.core.types import Integers, Matrix
from widemargin.kernels.functions import Kernel
from widemargin.kernels.operator import Called, KernelOperator, KernelTraits, Tabulated
from widemargin.kernels.vectors import InputTransform, Real
from widemargin.numerics.threads import ThreadPool
from widemargin.numerics.validation import read_only

AnyKernel: TypeAlias = Kernel | Literal["precomputed"] | Callable[[Any, Any], Any]

_EPSILON = float(np.finfo(np.float64).eps)
_SAMPLE = 64
LOOK_UP_COST, _CALL_COST = 1.0, 20.0


@dataclass(frozen=True)
class KernelFactory:
    """Makes points of the rows of one matrix, and of others that are to meet them."""

    kernel: AnyKernel
    X: Matrix
    frame: InputTransform | None

    @classmethod
    def of(cls, kernel: AnyKernel, X: Matrix) -> "KernelFactory":
        return cls(kernel, X, InputTransform(kernel, X) if isinstance(kernel, Kernel) else None)

    @property
    def is_linear(self) -> bool:
        return isinstance(self.kernel, Kernel) and self.kernel.name == "linear"

    def points(
        self, numbers: Integers, pool: ThreadPool, dtype: Real = np.float64
    ) -> KernelOperator:
        """Return some rows as points. Only a formula can make use of float32."""
        points = self.place(self.X, numbers, pool, dtype)
        if dtype == np.float64 and not math.isfinite(points.traits.error):
            raise InputError(
                "The kernel's values are too large to compute with. "
                "Scale the columns, or lower gamma or degree."
            )
        return points

    def place(
        self, X: Matrix, numbers: Integers, pool: ThreadPool, dtype: Real = np.float64
    ) -> KernelOperator:
        if self.frame:
            return self.frame.place(X, numbers, dtype, pool)
        if callable(self.kernel):
            sample = Called(_traits(_CALL_COST, 1.0), numbers[:_SAMPLE], self.kernel, X)
            size = float(np.abs(sample.block(sample, ThreadPool())).max(initial=0.0))
            return Called(_traits(_CALL_COST, size), numbers, self.kernel, X)
        assert isinstance(X, np.ndarray)
        return tabulated(X, numbers)

    def bytes_per_row(self, dtype: Real) -> float:
        return self.frame.bytes_per_row(dtype) if self.frame else 8.0


def tabulated(table: Any, numbers: Integers) -> KernelOperator:
    size = float(np.abs(table.diagonal()).max())
    return Tabulated(_traits(LOOK_UP_COST, size), numbers, read_only(table))


def _traits(cost: float, size: float) -> KernelTraits:
    return KernelTraits(np.float64, cost, size, _EPSILON * size)

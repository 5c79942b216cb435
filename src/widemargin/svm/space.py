"""The three ways in which a kernel is given: a formula, a table, or a user's function."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from widemargin.compute.admit import read_only
from widemargin.compute.kernels import Kernel
from widemargin.compute.points import Called, Points, Tabulated, Traits
from widemargin.compute.threads import Team
from widemargin.compute.vectors import Frame, Real
from widemargin.core.arrays import Integers, Matrix
from widemargin.core.errors import InputError

AnyKernel: TypeAlias = Kernel | Literal["precomputed"] | Callable[[Any, Any], Any]

_EPSILON = float(np.finfo(np.float64).eps)
_SAMPLE = 64
LOOK_UP_COST, _CALL_COST = 1.0, 20.0


@dataclass(frozen=True)
class Space:
    """Makes points of the rows of one matrix, and of others that are to meet them."""

    kernel: AnyKernel
    X: Matrix
    frame: Frame | None

    @classmethod
    def of(cls, kernel: AnyKernel, X: Matrix) -> "Space":
        return cls(kernel, X, Frame(kernel, X) if isinstance(kernel, Kernel) else None)

    @property
    def is_linear(self) -> bool:
        return isinstance(self.kernel, Kernel) and self.kernel.name == "linear"

    def points(self, numbers: Integers, team: Team, dtype: Real = np.float64) -> Points:
        """Return some rows as points. Only a formula can make use of float32."""
        points = self.place(self.X, numbers, team, dtype)
        if dtype == np.float64 and not math.isfinite(points.traits.error):
            raise InputError(
                "The kernel's values are too large to compute with. "
                "Scale the columns, or lower gamma or degree."
            )
        return points

    def place(self, X: Matrix, numbers: Integers, team: Team, dtype: Real = np.float64) -> Points:
        if self.frame:
            return self.frame.place(X, numbers, dtype, team)
        if callable(self.kernel):
            sample = Called(_traits(_CALL_COST, 1.0), numbers[:_SAMPLE], self.kernel, X)
            size = float(np.abs(sample.block(sample, Team())).max(initial=0.0))
            return Called(_traits(_CALL_COST, size), numbers, self.kernel, X)
        assert isinstance(X, np.ndarray)
        return tabulated(X, numbers)

    def bytes_per_row(self, dtype: Real) -> float:
        return self.frame.bytes_per_row(dtype) if self.frame else 8.0


def tabulated(table: Any, numbers: Integers) -> Points:
    size = float(np.abs(table.diagonal()).max())
    return Tabulated(_traits(LOOK_UP_COST, size), numbers, read_only(table))


def _traits(cost: float, size: float) -> Traits:
    return Traits(np.float64, cost, size, _EPSILON * size)

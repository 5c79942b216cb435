"""The built-in kernels, each a function of the dot product x·z and the two squared norms.

linear    x·z                      rbf        exp(−γ‖x − z‖²)
poly      (γ·x·z + coef0)^degree   sigmoid    tanh(γ·x·z + coef0)

To add a kernel, subclass `_Formula` and list it in `_FORMULAS`. No other file needs to change.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from widemargin.numerics.jit import jit
from widemargin.numerics.simd import exp_negative

Reals: TypeAlias = NDArray[np.floating[Any]]
"""An array of float32 or float64."""
FloatType: TypeAlias = type[np.floating[Any]]

MAX_DEGREE = 1000


class KernelBounds(NamedTuple):
    """Bounds on a kernel over rows of bounded norm, from which its rounding error is estimated."""

    value: float
    """An upper bound on |K(x, z)|."""
    derivative: float
    """An upper bound on the derivative of K with respect to x·z."""


@dataclass(frozen=True)
class Kernel:
    """A built-in kernel and its parameters."""

    name: str
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0

    def __post_init__(self) -> None:
        if self.name not in _FORMULAS:
            raise ValueError(f"there is no kernel called {self.name!r}")
        if not (0 < self.gamma < math.inf and math.isfinite(self.coef0)):
            raise ValueError("a kernel needs a positive gamma and a finite coef0")
        if not 0 <= self.degree <= MAX_DEGREE:
            raise ValueError("a kernel's degree is out of range")

    @property
    def is_linear(self) -> bool:
        return self.name == "linear"

    @property
    def is_positive_semidefinite(self) -> bool:
        """Whether every kernel matrix is, which makes the dual convex and its value a bound."""
        return _FORMULAS[self.name].is_positive_semidefinite(self)

    @property
    def allows_centering(self) -> bool:
        """Whether shifting all rows alike leaves the dual unchanged, given that Σ yᵢαᵢ = 0."""
        return _FORMULAS[self.name].allows_centering

    def finish(self, block: Reals, left_norms: Reals, right_norms: Reals) -> None:
        """Turn a block of dot products into kernel values in place, given the squared norms."""
        _FORMULAS[self.name].finish(self, block, left_norms, right_norms)

    def bounds(self, max_squared_norm: float) -> KernelBounds:
        """Return bounds that hold for all rows with at most this squared norm."""
        return _FORMULAS[self.name].bounds(self, max_squared_norm)


class _Formula(ABC):
    """The definition of one kernel. `Kernel` documents each member.

    Rows are rescaled before a formula sees them, and gamma inversely. So any formula but the linear
    one must depend on the rows only through γ·x·z, γ‖x‖² and γ‖z‖².
    """

    allows_centering = False

    @abstractmethod
    def is_positive_semidefinite(self, kernel: Kernel) -> bool: ...

    @abstractmethod
    def finish(
        self, kernel: Kernel, block: Reals, left_norms: Reals, right_norms: Reals
    ) -> None: ...

    @abstractmethod
    def bounds(self, kernel: Kernel, max_squared_norm: float) -> KernelBounds: ...


class _Linear(_Formula):
    allows_centering = True

    def is_positive_semidefinite(self, kernel: Kernel) -> bool:
        return True

    def finish(self, kernel: Kernel, block: Reals, left_norms: Reals, right_norms: Reals) -> None:
        """The dot products are the kernel values already."""

    def bounds(self, kernel: Kernel, max_squared_norm: float) -> KernelBounds:
        return KernelBounds(max_squared_norm, 1.0)


class _Polynomial(_Formula):
    def is_positive_semidefinite(self, kernel: Kernel) -> bool:
        return kernel.coef0 >= 0

    def finish(self, kernel: Kernel, block: Reals, left_norms: Reals, right_norms: Reals) -> None:
        _scale_and_shift(block, kernel)
        _power(block, kernel.degree)

    def bounds(self, kernel: Kernel, max_squared_norm: float) -> KernelBounds:
        base = np.float64(kernel.gamma * max_squared_norm + abs(kernel.coef0))
        with np.errstate(over="ignore"):
            derivative = kernel.degree * kernel.gamma * base ** max(kernel.degree - 1, 0)
            return KernelBounds(float(base**kernel.degree), float(derivative))


class _Rbf(_Formula):
    allows_centering = True

    def is_positive_semidefinite(self, kernel: Kernel) -> bool:
        return True

    def finish(self, kernel: Kernel, block: Reals, left_norms: Reals, right_norms: Reals) -> None:
        _finish_rbf(block, left_norms, right_norms, block.dtype.type(kernel.gamma))

    def bounds(self, kernel: Kernel, max_squared_norm: float) -> KernelBounds:
        return KernelBounds(1.0, 2 * kernel.gamma)


class _Sigmoid(_Formula):
    def is_positive_semidefinite(self, kernel: Kernel) -> bool:
        return False

    def finish(self, kernel: Kernel, block: Reals, left_norms: Reals, right_norms: Reals) -> None:
        _scale_and_shift(block, kernel)
        np.tanh(block, out=block)

    def bounds(self, kernel: Kernel, max_squared_norm: float) -> KernelBounds:
        return KernelBounds(1.0, kernel.gamma)


_FORMULAS: dict[str, _Formula] = {
    "linear": _Linear(),
    "poly": _Polynomial(),
    "rbf": _Rbf(),
    "sigmoid": _Sigmoid(),
}


def kernel_names() -> list[str]:
    """Return the names of the built-in kernels."""
    return list(_FORMULAS)


@jit
def _finish_rbf(
    block: Reals, left_norms: Reals, right_norms: Reals, gamma: np.floating[Any]
) -> None:
    for i in range(len(left_norms)):
        row = block[i]
        left_norm = left_norms[i]
        for j in range(len(right_norms)):
            # Doubling by addition keeps float32 from being widened.
            row[j] = exp_negative(gamma * (left_norm + right_norms[j] - (row[j] + row[j])))


def _scale_and_shift(block: Reals, kernel: Kernel) -> None:
    """Replace each x·z by γ·x·z + coef0."""
    block *= block.dtype.type(kernel.gamma)
    block += block.dtype.type(kernel.coef0)


def _power(base: Reals, degree: int) -> None:
    """Raise to a power in place by repeated squaring, many times as fast as NumPy's power."""
    factor = base.copy() if degree.bit_count() > 1 else base
    for bit in f"{degree:b}"[1:]:
        base *= base
        if bit == "1":
            base *= factor
    if degree == 0:
        base.fill(1)

"""Kernels that are a formula of the dot product and the two lengths.

linear    x·z                      rbf        exp(−γ‖x − z‖²)
poly      (γ·x·z + coef0)^degree   sigmoid    tanh(γ·x·z + coef0)
"""

import math
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from widemargin.numerics.jit import jit
from widemargin.numerics.simd import exp_negative

Name: TypeAlias = Literal["linear", "poly", "rbf", "sigmoid"]
Reals: TypeAlias = NDArray[np.floating[Any]]

MAX_DEGREE = 1000


@dataclass(frozen=True)
class Kernel:
    """A formula and its constants."""

    name: Name
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0

    def __post_init__(self) -> None:
        if not (0 < self.gamma < math.inf and math.isfinite(self.coef0)):
            raise ValueError("a kernel needs a positive gamma and a finite coef0")
        if not 0 <= self.degree <= MAX_DEGREE:
            raise ValueError("a kernel's degree is out of range")

    @property
    def is_semidefinite(self) -> bool:
        """Whether every Gram matrix is, which makes the dual convex and its value a bound."""
        return self.name in ("linear", "rbf") or (self.name == "poly" and self.coef0 >= 0)

    @property
    def ignores_origin(self) -> bool:
        """Whether moving every row alike changes no score, given that multipliers sum to zero."""
        return self.name in ("linear", "rbf")

    def finish(self, products: Reals, left: Reals, right: Reals) -> None:
        """Turn a block of dot products into kernel values, given each side's squared lengths."""
        gamma, coef0 = products.dtype.type(self.gamma), products.dtype.type(self.coef0)
        if self.name == "rbf":
            _finish_rbf(products, left, right, gamma)
        elif self.name != "linear":
            products *= gamma
            products += coef0
            if self.name == "poly":
                _power(products, self.degree)
            else:
                np.tanh(products, out=products)

    def size_and_slope(self, squared_length: float) -> tuple[float, float]:
        """Bound |K|, and its change for a unit of dot product, among rows no longer than this."""
        if self.name == "poly":
            base = np.float64(self.gamma * squared_length + abs(self.coef0))
            with np.errstate(over="ignore"):
                slope = self.degree * self.gamma * base ** max(self.degree - 1, 0)
                return float(base**self.degree), float(slope)
        if self.name == "linear":
            return squared_length, 1.0
        return 1.0, self.gamma * (2 if self.name == "rbf" else 1)


@jit
def _finish_rbf(block: Reals, left: Reals, right: Reals, gamma: Any) -> None:
    for i in range(len(left)):
        line, length = block[i], left[i]
        for j in range(len(right)):
            line[j] = exp_negative(gamma * (length + right[j] - (line[j] + line[j])))


def _power(base: Reals, degree: int) -> None:
    """Raise in place by squaring, which is many times as fast as NumPy's power."""
    factor = base.copy() if degree.bit_count() > 1 else base
    for bit in f"{degree:b}"[1:]:
        base *= base
        if bit == "1":
            base *= factor
    if degree == 0:
        base.fill(1)

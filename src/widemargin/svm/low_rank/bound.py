"""A lower bound on the optimum of the exact kernel problem, from any feasible dual coefficients.

The dual objective y·β − ε‖β‖₁ − ½βᵀKβ is such a bound, but βᵀKβ takes time quadratic in the support
vectors. An upper bound on it will do. In the kernel's feature space it is ‖r‖², with r = Σ βᵢφ(xᵢ).
Split the support vectors into blocks, so that r = Σ r_b. Let u_b be the projection of r_b on the
span of the landmarks, and u = Σ u_b. Then

    ‖r‖² = 2⟨u, r⟩ − ‖u‖² + ‖Σ (r_b − u_b)‖² ≤ 2⟨u, r⟩ − ‖u‖² + (Σ ‖r_b − u_b‖)²,

which needs the kernel values only within each block, and against the landmarks. It holds for any
u_b, so it does not depend on how accurate the projection is.

The r_b − u_b are nearly orthogonal, so B blocks overstate their part about B times, at 1/B of the
cost. Merging two blocks needs only the kernel values between them. So the blocks start small, and
are merged until the bound is tight enough.
"""

import heapq
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from widemargin.core.types import Floats, Integers
from widemargin.numerics.threads import ThreadPool
from widemargin.svm.dual import Dual, linear_term, make_feasible
from widemargin.svm.low_rank.nystrom import Nystrom
from widemargin.svm.low_rank.products import sums_over_rows

_FIRST_BLOCK_ROWS = 1024


@dataclass(frozen=True, eq=False)
class _Block:
    """Some support vectors, and r_b: their part of the weight vector."""

    rows: Integers
    dual_coef: Floats
    squared_norm: float
    """‖r_b‖²."""
    landmark_products: Floats
    """The inner product of r_b with each landmark."""
    residual_norm: float
    """An upper bound on ‖r_b − u_b‖."""


@dataclass(eq=False)
class _DualBound:
    """The bound of one subproblem."""

    linear_term: float
    projected: float
    """2⟨u, r⟩ − ‖u‖²."""
    blocks: list[_Block] = field(default_factory=list)

    @property
    def residual_norm(self) -> float:
        return sum(block.residual_norm for block in self.blocks)

    def value(self, squared_residual: float) -> float:
        """Return the dual objective at the best multiple of β from 0 to 1, all being feasible."""
        squared_norm = max(self.projected + squared_residual, 0.0)
        if self.linear_term >= squared_norm:
            return self.linear_term - 0.5 * squared_norm
        return 0.5 * self.linear_term**2 / squared_norm if self.linear_term > 0 else 0.0

    def proved(self) -> float:
        return self.value(self.residual_norm**2)

    def expected(self) -> float:
        """Estimate what a single block would prove, by taking the blocks to be orthogonal."""
        return self.value(sum(block.residual_norm**2 for block in self.blocks))

    def next_merge(self) -> tuple[float, _Block, _Block]:
        """Return about the most that a merge gains for its cost, and its two blocks."""
        first, second = heapq.nlargest(2, self.blocks, lambda b: b.residual_norm / len(b.rows) ** 2)
        norms = first.residual_norm, second.residual_norm
        gain = self.residual_norm * (sum(norms) - math.hypot(*norms))
        return gain / (len(first.rows) * len(second.rows)), first, second


class ExactLowerBound:
    """The bound, summed over the subproblems. It is computed in float64."""

    def __init__(
        self,
        nystrom: Nystrom,
        duals: Sequence[tuple[Dual, Integers, Floats]],
        random: np.random.Generator,
    ) -> None:
        """Each subproblem is given as its dual, its rows, and a β that is nearly feasible."""
        self._nystrom = nystrom
        self._operator = nystrom.operator
        self._pool = nystrom.pool
        self._landmarks = nystrom.features.landmarks
        self.landmark_gram = np.asarray(self._landmarks.block(self._landmarks, self._pool), float)
        self._bounds = [self._first_bound(*each, random) for each in duals]
        self.value = sum(bound.proved() for bound in self._bounds)
        self.expected = sum(bound.expected() for bound in self._bounds)
        """An estimate of ``value`` once all the blocks are merged."""
        self.work = 0.0
        """That of the merges so far, in the units of `KernelTraits.cost`."""

    def tighten(self) -> Iterator[bool]:
        """Merge two blocks for each step, in the subproblem where that gains the most."""
        queue = [
            (-bound.next_merge()[0], k)
            for k, bound in enumerate(self._bounds)
            if len(bound.blocks) > 1
        ]
        heapq.heapify(queue)
        while queue:
            _, k = heapq.heappop(queue)
            bound = self._bounds[k]
            _, first, second = bound.next_merge()
            self.value -= bound.proved()
            self.expected -= bound.expected()
            bound.blocks = [block for block in bound.blocks if block not in (first, second)]
            bound.blocks.append(self._merge(first, second))
            self.value += bound.proved()
            self.expected += bound.expected()
            if len(bound.blocks) > 1:
                heapq.heappush(queue, (-bound.next_merge()[0], k))
            yield True

    def _first_bound(
        self, dual: Dual, rows: Integers, dual_coef: Floats, random: np.random.Generator
    ) -> _DualBound:
        dual_coef = dual_coef.copy()
        make_feasible(dual, dual_coef)
        support = random.permutation(np.flatnonzero(dual_coef))
        if not len(support):
            return _DualBound(0.0, 0.0)
        parts = np.array_split(support, math.ceil(len(support) / _FIRST_BLOCK_ROWS))
        pool = self._pool.serial() if len(parts) > 1 else self._pool
        blocks = list(
            self._pool.map(lambda part: self._first_block(rows[part], dual_coef[part], pool), parts)
        )
        products = np.sum([block.landmark_products for block in blocks], axis=0)
        projected, rounding = self._project(products)
        return _DualBound(linear_term(dual, dual_coef), projected + rounding, blocks)

    def _first_block(self, rows: Integers, dual_coef: Floats, pool: ThreadPool) -> _Block:
        operator = self._operator[rows]
        squared_norm = float(
            sums_over_rows(operator, dual_coef[None], operator, pool)[0] @ dual_coef
        )
        products = sums_over_rows(operator, dual_coef[None], self._landmarks, pool)[0]
        return self._block(rows, dual_coef, squared_norm, products)

    def _merge(self, first: _Block, second: _Block) -> _Block:
        left = self._operator[first.rows]
        right = self._operator[second.rows]
        cross = sums_over_rows(left, first.dual_coef[None], right, self._pool)[0] @ second.dual_coef
        self.work += len(left) * len(right) * left.traits.cost
        return self._block(
            np.concatenate([first.rows, second.rows]),
            np.concatenate([first.dual_coef, second.dual_coef]),
            first.squared_norm + 2 * float(cross) + second.squared_norm,
            first.landmark_products + second.landmark_products,
        )

    def _block(
        self, rows: Integers, dual_coef: Floats, squared_norm: float, products: Floats
    ) -> _Block:
        projected, rounding = self._project(products)
        rounding += self._operator.traits.error * float(dual_coef @ dual_coef)
        residual_norm = math.sqrt(max(squared_norm - projected, 0.0) + rounding)
        return _Block(rows, dual_coef, squared_norm, products, residual_norm)

    def _project(self, products: Floats) -> tuple[float, float]:
        """Return 2⟨u, r⟩ − ‖u‖² for the projection u of r, and what rounding could add to it."""
        inverse = self._nystrom.inverse_factor
        alpha = (inverse @ products) @ inverse
        projected = float(alpha @ (2 * products - self.landmark_gram @ alpha))
        return projected, self._operator.traits.error * float(alpha @ alpha)

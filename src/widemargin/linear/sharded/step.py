"""Newton's step over blocks: the minimum of a quadratic model of the risk, under the true penalty.

The problem is scaled so that l2 is 1. Each plane's own `System` preconditions conjugate gradients,
whose every product is a pass. Few columns have their Gram matrix summed instead, which needs no
more passes and is blind to their scales. Under the elastic net, the weights keep to one orthant,
and any that would leave it stop at zero.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from widemargin.core.types import Floats
from widemargin.linear.hessian import (
    Diagonal,
    Factorised,
    System,
    conjugate_gradients,
    solve_each,
)
from widemargin.linear.penalty import soft_threshold_all
from widemargin.linear.sharded import reductions
from widemargin.linear.sharded.risks import Aim
from widemargin.numerics.blocks import Blocks

MAX_GRAM_WIDTH, MAX_GRAM_CELLS = 2048, 2**23

_ORTHANTS, _FREE_ORTHANTS = 2, 50  # the second is for when a product needs no pass
_SHORTENINGS = 20
_NEGLIGIBLE_FALL = 0.1  # a product costs as much as any other pass, so steps are rough


@dataclass(frozen=True)
class _Moments:
    """One plane's `Curvature`, over the columns that are ``free``."""

    mass: float
    sums: Floats
    squares: Floats
    table: Floats | None
    free: Floats

    @property
    def n_features(self) -> int:
        return len(self.sums)

    def sum(self) -> Floats:
        return self.sums * self.free

    def sum_of_squares(self) -> Floats:
        return self.squares * self.free

    def gram(self, centre: Floats) -> Floats:
        assert self.table is not None
        return self.table * np.outer(self.free, self.free)


class Quadratic:
    """The model about one point."""

    def __init__(
        self,
        blocks: Blocks,
        aim: Aim,
        planes: Floats,
        survey: reductions.Survey,
        free_intercept: bool,
    ) -> None:
        self._blocks, self._aim, self._planes, self._survey = blocks, aim, planes, survey
        self._free_intercept, self._grams = free_intercept, None
        self._masses = np.where(survey.sums[-1] > 0, survey.sums[-1], 1.0)
        self._centres = survey.sums[:-1] / self._masses * free_intercept
        width = len(self._centres)
        if width <= MAX_GRAM_WIDTH and aim.planes * width**2 <= MAX_GRAM_CELLS:
            lower = np.tril(blocks.total(partial(reductions.grams, aim, planes, self._centres))[0])
            self._grams = lower + np.tril(lower, -1).transpose(0, 2, 1)
        self._is_exact = self._grams is not None and not aim.multinomial

    def minimise(self, l1: float) -> Floats:
        """Return a step for the planes."""
        downhill = self._survey.image - without_intercepts(self._planes)
        downhill[-1] *= self._free_intercept
        if not l1:
            return self._solve(downhill, np.ones_like(downhill), slice(None))
        moved = self._planes.copy()
        for _ in range(_FREE_ORTHANTS if self._is_exact else _ORTHANTS):
            urges = downhill.copy()  # as they would be if the intercepts were at their best
            urges[:-1] -= self._centres * downhill[-1]
            signs = without_intercepts(
                np.sign(np.where(moved, moved, soft_threshold_all(urges, l1)))
            )
            free = np.vstack([np.abs(signs[:-1]), np.ones(self._aim.planes)])
            direction = self._solve((downhill - l1 * signs) * free, free, slice(-1, None))
            for halvings in range(_SHORTENINGS):
                trial = moved + direction / 2**halvings
                beyond = trial * (trial * signs < 0)
                trial -= beyond
                trial[-1] += (self._centres * beyond[:-1]).sum(axis=0)
                step = trial - moved
                bent = self._multiply(step)
                if np.vdot(downhill - 0.5 * bent - l1 * signs, step) > 0:
                    moved, downhill = trial, downhill - bent
                    break
            else:
                break
        return moved - self._planes

    def _solve(self, downhill: Floats, free: Floats, idle: slice) -> Floats:
        """In a joint model, the ``idle`` lines gain nothing by moving alike for every class."""
        systems = [self._system(k, free[:-1, k]) for k in range(self._aim.planes)]
        if self._is_exact:
            return solve_each(systems, downhill)

        def level(table: Floats) -> Floats:
            table = table.copy()
            table[idle] -= self._aim.multinomial * table[idle].mean(axis=1, keepdims=True)
            return table

        return conjugate_gradients(
            lambda direction: self._multiply(direction) * free,
            lambda residual: level(solve_each(systems, level(residual))),
            downhill,
            0.01 if self._aim.band else _NEGLIGIBLE_FALL,
        )

    def _system(self, k: int, free: Floats) -> System:
        _, _, sums, squares = self._survey
        table = None if self._grams is None else self._grams[k]
        moments = _Moments(float(self._masses[k]), sums[:-1, k], squares[:-1, k], table, free)
        return (Diagonal if table is None else Factorised)(moments, self._free_intercept)

    def _multiply(self, direction: Floats) -> Floats:
        if self._grams is not None and self._is_exact:
            shifts = self._masses * (direction[-1] + (self._centres * direction[:-1]).sum(axis=0))
            spread = np.einsum("kij,jk->ik", self._grams, direction[:-1])
            bent = np.vstack([spread + self._centres * shifts, shifts])
        else:
            (bent,) = self._blocks.total(
                partial(reductions.bend, self._aim, self._planes, direction)
            )
        bent[-1] *= self._free_intercept
        return np.asarray(bent + without_intercepts(direction))


def without_intercepts(planes: Floats) -> Floats:
    return np.vstack([planes[:-1], np.zeros(planes.shape[1])])

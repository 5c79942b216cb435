"""Solve a dual of any size through smaller ones (Osuna, Freund and Girosi, 1997; Joachims, 1999).

Holding all but some multipliers fixed leaves a dual of the same form, and that is used twice.

A round picks a working set of the worst violators, with some of the last set, and solves it by SMO
in its own block. One product, with the lines of the multipliers that moved, updates the residual.

Shrinking sets aside the rows that are well clear of the margin, and opens a level with the rest,
which may shrink in its turn. When a level is solved, one product updates the level above.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from widemargin.core.exceptions import NotSeparableError
from widemargin.core.types import Floats, Integers
from widemargin.linear.hard_margin import ADVICE
from widemargin.numerics.threads import WORK_PER_CALL, ThreadPool
from widemargin.svm.dual import Dual, Slopes, gain_and_norm
from widemargin.svm.kernel_cache import Gram
from widemargin.svm.smo import solve_block

_WORKING_SET = 512
_ROUND_GAIN = 0.05  # the factor by which a round cuts the violation within its working set
_LEVEL_GAIN = 0.03  # and a level, within its rows
_REACH = 0.5  # a row is set aside if its leeway is more than this times the violation
_SHRINK_TO = 0.25
_TOUCHING = 1e-12  # in squared distance, over the size of the kernel


@dataclass
class _Level:
    gram: Gram
    dual: Dual
    beta: Floats
    residual: Floats
    goal: float = 0.0
    rows: Integers = field(default_factory=lambda: np.arange(0))
    """Its rows' places in the level above."""
    recent: Integers = field(default_factory=lambda: np.arange(0))
    """What the last working set hands on."""


class Decomposition:
    """A dual on its way to the optimum, under one kernel matrix and its precision."""

    def __init__(
        self, gram: Gram, dual: Dual, beta: Floats, residual: Floats, shrinking: bool
    ) -> None:
        self._levels, self._shrinking = [_Level(gram, dual, beta, residual)], shrinking
        self.violation = math.inf
        self.iterations = 0
        self.finished = False

    @property
    def noise(self) -> float:
        """How far rounding may have moved a residual. No smaller violation means anything."""
        level = self._levels[-1]
        return level.gram.traits.error * float(np.linalg.norm(level.beta))

    def advance(self, tol: float, most: int, pool: ThreadPool) -> None:
        """Work for a moment, or ``most`` iterations. It finishes at ``tol`` or in the noise."""
        work, limit = 0.0, self.iterations + most
        while work < WORK_PER_CALL:
            pool.raise_if_cancelled()
            level = self._levels[-1]
            slopes = Slopes(level.dual, level.beta, level.residual)
            self.violation = slopes.violation
            if level.dual.is_hard():
                _check_separable(level)
            goal = max(tol, level.goal, self.noise)
            if self.violation > goal:
                if self.iterations >= limit:
                    return
                if self._shrink(slopes):
                    continue
                if done := self._take_round(slopes, goal, limit - self.iterations, pool):
                    work += done
                    continue
            if len(self._levels) == 1:
                self.finished = True
                return
            self._close_level(pool)
            self._levels[-1].recent = np.arange(0)
        level.gram.release()  # many unfinished duals may be waiting for their turn

    def move(self, beta: Floats, pool: ThreadPool) -> None:
        """Take other multipliers."""
        self.settle(pool)
        self._apply(beta, pool)

    def settle(self, pool: ThreadPool) -> tuple[Floats, Floats]:
        """Close all levels, and return the multipliers and their residual."""
        while len(self._levels) > 1:
            self._close_level(pool)
        return self._levels[0].beta, self._levels[0].residual

    def _shrink(self, slopes: Slopes) -> bool:
        """Open a level, if it would be much smaller. Each level first takes a round of its own."""
        level = self._levels[-1]
        if not self._shrinking or level.gram.is_whole or not len(level.recent):
            return False
        leeway = slopes.leeway(0.5 * (slopes.top + slopes.bottom))
        rows = np.flatnonzero(leeway <= _REACH * slopes.violation)
        if len(rows) > _SHRINK_TO * len(leeway):
            return False
        goal = max(level.goal, _LEVEL_GAIN * slopes.violation)
        parts = level.gram.restrict(rows), level.dual.restrict(rows), level.beta[rows]
        self._levels.append(_Level(*parts, level.residual[rows], goal, rows))
        return True

    def _close_level(self, pool: ThreadPool) -> None:
        inner = self._levels.pop()
        beta = self._levels[-1].beta.copy()
        beta[inner.rows] = inner.beta
        self._apply(beta, pool)

    def _take_round(self, slopes: Slopes, goal: float, most: int, pool: ThreadPool) -> float:
        """Return the work done: none if no multiplier can move."""
        level = self._levels[-1]
        if level.gram.is_whole:
            rows, most = (
                np.arange(len(level.beta)),
                min(most, WORK_PER_CALL // (32 + len(level.beta))),
            )
        else:
            fresh = _worst_violators(slopes, level.recent)
            rows, most = np.union1d(level.recent, fresh), min(most, 20 * _WORKING_SET)
            goal = max(0.5 * goal, _ROUND_GAIN * slopes.violation)
        moved, block = level.beta[rows], level.gram.block(rows, pool)
        count = solve_block(
            block, level.dual.restrict(rows), moved, level.residual[rows], goal, most
        )
        if not count:
            return 0.0
        self.iterations += count
        beta = level.beta.copy()
        beta[rows] = moved
        if not level.gram.is_whole:
            level.recent = _hand_on(level.dual, beta, fresh, level.recent)
        return count * (32 + len(rows)) + self._apply(beta, pool)

    def _apply(self, beta: Floats, pool: ThreadPool) -> float:
        level = self._levels[-1]
        changes, level.beta = beta - level.beta, beta
        level.gram.subtract(changes, level.residual, pool)
        return np.count_nonzero(changes) * len(beta) * level.gram.traits.cost


def _worst_violators(slopes: Slopes, taken: Integers) -> Integers:
    """Return the rows that most want to rise and to fall, to fill the working set."""
    count = (_WORKING_SET - len(taken)) // 2
    ends = []
    for urge in (-slopes.up, slopes.down.copy()):
        urge[taken] = np.inf
        worst = np.argpartition(urge, count)[:count]
        ends.append(worst[urge[worst] < np.inf])
    return np.union1d(*ends)


def _hand_on(dual: Dual, beta: Floats, fresh: Integers, recent: Integers) -> Integers:
    """Keep the newest of the free multipliers, since the next moves will unsettle them."""
    rows = np.concatenate([fresh, recent])
    free = (beta[rows] != 0) & (dual.low[rows] < beta[rows]) & (beta[rows] < dual.high[rows])
    return rows[free][: _WORKING_SET // 2] if free.any() else rows[:1]


def _check_separable(level: _Level) -> None:
    """2‖w‖/Σ|β| is the distance between two weighted means, one of each class."""
    mass, squared_norm = gain_and_norm(level.dual, level.beta, level.residual)
    if mass > 0 and squared_norm <= _TOUCHING * level.gram.traits.size * mass * mass:
        raise NotSeparableError(f"The classes overlap under this kernel, so C=inf fails. {ADVICE}")

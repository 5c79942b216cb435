"""Fit one plane by a rule that learns from mistakes, and choose the weights to keep.

Rows are visited in one cycle, again and again, until a whole cycle has no mistake. On rows that no
plane separates that never happens, and one of four rules ends the fit: the falling rate has all but
vanished; training errors have stopped falling; held-out errors have; or a cap is reached.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from widemargin.core.certificates import StopReason
from widemargin.core.types import Floats, Integers
from widemargin.numerics.matvec import pass_cost, score
from widemargin.numerics.rows import Rows
from widemargin.numerics.shuffle import shuffle
from widemargin.numerics.threads import WORK_PER_CALL, ThreadPool
from widemargin.online.epochs import Patience, Progress, Schedule
from widemargin.online.mistake_driven import ADDITIVE, MistakeRule
from widemargin.online.model import NO_SCORES, bounded_runs
from widemargin.online.weights import UPDATES, Targets, WeightVector

Keep: TypeAlias = Literal["auto", "last", "pocket", "average"]
Line: TypeAlias = tuple[Floats, float]

_FAR_MISTAKES = 100  # in one pass
_CALL_WORK = 20_000  # what a call from Python costs, in stored values


@dataclass(frozen=True)
class Options:
    keep: Keep = "auto"
    max_updates: int | None = None
    on_update: Callable[[int, Line], None] | None = None
    """Is told the row of each update, and the weights after it."""


class Trainer:
    """One plane's fit."""

    def __init__(
        self,
        rule: MistakeRule,
        plane: WeightVector,
        rows: Rows,
        lesson: Callable[[], Targets],
        schedule: Schedule,
        options: Options,
        pool: ThreadPool,
    ) -> None:
        """Arrays as long as the rows are made when the steps begin, and dropped at their end."""
        self._rule, self._plane, self._rows, self._make_lesson = rule, plane, rows, lesson
        self._schedule, self._options, self._pool = schedule, options, pool
        self._random = np.random.default_rng(schedule.seed)
        self._pocket: Line | None = None
        self._pocket_error = math.inf
        self._is_clean = False

    @property
    def updates(self) -> int:
        return int(self._plane.scalars[UPDATES])

    def kept(self) -> Line:
        """Return the weights that the fit gives if it ends now."""
        keep = self._options.keep
        if keep == "last" or (self._is_clean and keep != "average"):
            return self._plane.last()
        return self._pocket or self._plane.mean()

    def steps(self) -> Iterator[Progress]:
        """Yield after each pass, and within one that takes long."""
        self._lesson, held_out = self._make_lesson(), self._schedule.held_out
        self._judged = self._lesson.weights if held_out is None else held_out
        self._cycle = np.flatnonzero(self._lesson.weights > 0)
        if self._schedule.shuffle:
            shuffle(self._cycle, self._schedule.seed)
        patience, error = Patience(self._schedule), math.nan
        if self._options.keep == "pocket":
            self._offer(self._plane.last())
        while True:
            updates = self.updates
            work = 0
            for done in (
                self._pick_mistakes() if self._schedule.shuffle == "mistakes" else self._go_round()
            ):
                if (work := work + done) > WORK_PER_CALL:
                    work = 0
                    yield Progress(patience.passes, self.updates, error)
            self._is_clean = self.updates == updates
            error = self._review(self.updates - updates)
            # Winnow's mean goes on gaining by fits and starts, so it keeps all its patience.
            is_far = self._rule.kind == ADDITIVE and self.updates - updates >= _FAR_MISTAKES
            verdict = patience.verdict(error, is_far=is_far)
            if reason := self._own_reason() or verdict:
                del self._lesson, self._cycle
            yield Progress(patience.passes, self.updates, error, reason)

    def _go_round(self) -> Iterator[int]:
        """Make one cycle, yielding the work done."""
        is_watched = self._options.keep == "pocket" or self._options.on_update
        for run in bounded_runs(self._rows, len(self._cycle), self._pool):
            order = self._cycle[run]
            while len(order) and self._allowance():
                visited = self._learn(order, 1 if is_watched else self._allowance())
                order = order[visited:]
                yield pass_cost(self._rows) + _CALL_WORK if is_watched else 0
            if run.stop < len(self._cycle):
                yield WORK_PER_CALL

    def _pick_mistakes(self) -> Iterator[int]:
        """Update on a random one of all the rows that are wrong, as often as there are rows."""
        targets, weights = self._lesson
        for _ in range(min(len(self._cycle), self._allowance())):
            scores = score(self._rows, *self._plane.last(), self._pool)
            wrong = np.flatnonzero(self._rule.is_mistake(targets, scores) & (weights > 0))
            if not len(wrong):
                return
            self._learn(wrong[self._random.integers(len(wrong), size=1)], 1)
            yield 2 * pass_cost(self._rows) + _CALL_WORK

    def _learn(self, order: Integers, most: int) -> int:
        before = self.updates
        visited = self._rule.train_until(
            self._plane, self._rows, self._lesson, order, NO_SCORES, most
        )
        if self.updates > before and self._options.keep == "pocket":
            self._offer(self._plane.last())
        if self.updates > before and self._options.on_update:
            self._options.on_update(int(order[visited - 1]), self._plane.last())
        return visited

    def _allowance(self) -> int:
        return (self._options.max_updates or 2**62) - self.updates

    def _offer(self, line: Line) -> float:
        """Put weights in the pocket if they err less than those that are there."""
        if (error := self._error(line)) < self._pocket_error:
            self._pocket, self._pocket_error = line, error
        return error

    def _error(self, line: Line) -> float:
        wrong = (score(self._rows, *line, self._pool) > 0) != (self._lesson.targets > 0)
        return float(self._judged @ wrong / self._judged.sum())

    def _review(self, mistakes: int) -> float:
        """Return the error of the weights that would be kept, or failing that the pass's own."""
        if self._options.keep == "pocket":
            return self._pocket_error
        if self._schedule.tol is None:
            return mistakes / len(self._cycle)
        if self._options.keep == "auto":
            # The last weights are noisy, but show the progress towards a separating plane.
            return min(
                self._offer(self._plane.mean()),
                mistakes / len(self._cycle) if self._schedule.held_out is None else 1,
            )
        return self._error(self.kept())

    def _own_reason(self) -> StopReason | None:
        if self._is_clean:
            return "converged"
        if not self._allowance():
            return "max_updates"
        t0, tol = self._rule.t0, self._schedule.tol
        return "rate_vanished" if t0 and tol and t0 <= tol * (self.updates + t0) else None

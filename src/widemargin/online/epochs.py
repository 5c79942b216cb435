"""Fit by passes over the rows, until a stopping rule says that there is no more to gain."""

import math
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from widemargin.core.certificates import StopReason
from widemargin.core.driver import Limits, Outcome, Record, Step, drive
from widemargin.core.types import Floats
from widemargin.numerics.round_robin import round_robin
from widemargin.numerics.threads import ThreadPool


@dataclass(frozen=True)
class Schedule:
    """The order of the rows, and when to stop."""

    shuffle: bool | str = True
    seed: int = 0
    tol: float | None = 1e-3
    """The least fall in the error that counts as one. None turns the rules that need it off."""
    patience: int = 5
    far_patience: int = 5
    """The same, while so many rows are wrong that no clean cycle is in sight."""
    max_passes: int | None = None
    held_out: Floats | None = None
    """Weights on the rows that are kept out of training, to judge it by."""


@dataclass(frozen=True)
class Progress:
    """Where one plane stands."""

    passes: int
    updates: int
    error: float
    stop_reason: StopReason | None = None


class Patience:
    """Watches an error, pass by pass, for the point where it stops falling."""

    def __init__(self, schedule: Schedule) -> None:
        self._schedule, self._least, self._waited, self.passes = schedule, math.inf, 0, 0

    def verdict(self, error: float, *, is_far: bool = False) -> StopReason | None:
        schedule = self._schedule
        self.passes += 1
        if schedule.tol is not None:
            fell = error < self._least - schedule.tol
            self._least, self._waited = min(error, self._least), 0 if fell else self._waited + 1
            if self._waited >= (schedule.far_patience if is_far else schedule.patience):
                return "no_improvement" if schedule.held_out is None else "validation"
        if self.passes == schedule.max_passes:
            return "max_passes" if schedule.tol is None else "max_iter"
        return None


def run_passes(
    trainers: Iterable[Iterator[Progress]], count: int, limits: Limits, pool: ThreadPool
) -> Outcome[list[Progress]]:
    """Run each plane's trainer to its end. The outcome's reason is that of the least content."""

    def steps() -> Generator[Step[list[Progress]], None, None]:
        states: dict[int, Progress] = {}
        window = count if limits.max_time is not None else 8 * pool.workers
        for moved in round_robin(trainers, lambda state: state.stop_reason, window, pool):
            states.update(moved)
            known = list(states.values())
            reasons = [state.stop_reason for state in known if state.stop_reason]
            facts: Record = {
                "passes": max(state.passes for state in known),
                "updates": sum(state.updates for state in known),
                "error": float(np.mean([state.error for state in known])),
            }
            reason = min(reasons, key=_contentment) if len(reasons) == count else None
            yield Step(known, facts, len(reasons) / count if count > 1 else None, reason)

    return drive(steps(), replace(limits, max_iter=None))


def _contentment(reason: StopReason) -> int:
    return {"max_iter": 0, "converged": 2}.get(reason, 1)

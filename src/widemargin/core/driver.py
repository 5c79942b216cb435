"""The loop around every trainer.

A trainer is a generator of steps. It decides when it has converged or cannot go on; the driver
owns the limits, the history and the progress bar. Python regains control several times a second,
so Ctrl-C raises KeyboardInterrupt as it does anywhere else.
"""

import math
import time
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from typing import Generic, TypeAlias, TypeVar

from widemargin.core.certificates import StopReason
from widemargin.core.progress import progress_bar

State = TypeVar("State")
Record: TypeAlias = dict[str, int | float | str]


@dataclass(frozen=True)
class Limits:
    """When to give up, and whether to show the way there."""

    max_iter: int | None = None
    max_time: float | None = None
    verbose: bool = False


@dataclass(frozen=True)
class Step(Generic[State]):
    """Where a trainer stands."""

    state: State
    """What the fit returns if this step is the last."""
    record: Record
    """The step's line in the history."""
    progress: float | None
    """An estimate of the share of the work that is done."""
    stop_reason: StopReason | None = None


@dataclass(frozen=True)
class Outcome(Generic[State]):
    """Where a trainer ended, why, and by what way."""

    state: State
    stop_reason: StopReason
    history: list[Record]


def drive(steps: Generator[Step[State], None, None], limits: Limits) -> Outcome[State]:
    """Take steps, at least one, until the trainer or a limit calls a stop."""
    started = time.perf_counter()
    history: list[Record] = []
    with closing(steps), progress_bar("Fitting", limits.verbose) as show:
        while True:
            step = next(steps)
            seconds = time.perf_counter() - started
            history.append({"step": len(history) + 1, "seconds": seconds, **step.record})
            show(step.progress, _summarise(step.record))
            if reason := step.stop_reason or _limit_reached(limits, len(history), seconds):
                return Outcome(step.state, reason, history)


def estimate_progress(error: float, tol: float) -> float:
    """Estimate the progress of an error that falls from 1 to ``tol`` by a steady factor."""
    return 1.0 if error <= tol else max(0.0, math.log(error) / math.log(min(tol, 0.5)))


def _limit_reached(limits: Limits, steps: int, seconds: float) -> StopReason | None:
    if limits.max_iter is not None and steps >= limits.max_iter:
        return "max_iter"
    if limits.max_time is not None and seconds >= limits.max_time:
        return "max_time"
    return None


def _summarise(facts: Record) -> str:
    return "  ".join(
        f"{name} {fact:.4g}" if isinstance(fact, float) else f"{name} {fact}"
        for name, fact in facts.items()
    )

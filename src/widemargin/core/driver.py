"""The training loop that runs every trainer.

A trainer is a generator of steps. It decides when it has converged or cannot go on; the driver
applies the limits and keeps the history and the progress bar. Python regains control several times
a second, so Ctrl-C raises KeyboardInterrupt as it does anywhere else.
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
    """The most steps and seconds that a fit may take, and whether it shows a progress bar."""

    max_iter: int | None = None
    max_time: float | None = None
    verbose: bool = False


@dataclass(frozen=True)
class Step(Generic[State]):
    """What a trainer yields after each step."""

    state: State
    """What the fit returns if this step is the last."""
    record: Record
    """The step's entry in the history."""
    progress: float | None
    """The estimated fraction of the work that is done."""
    stop_reason: StopReason | None = None


@dataclass(frozen=True)
class Outcome(Generic[State]):
    """A trainer's final state, why it stopped, and the record of each step."""

    state: State
    stop_reason: StopReason
    history: list[Record]


def drive(steps: Generator[Step[State], None, None], limits: Limits) -> Outcome[State]:
    """Run a trainer for at least one step, until it stops by itself or reaches a limit."""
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
    """Return the fraction of the work done, if ``error`` falls geometrically from 1 to ``tol``."""
    return 1.0 if error <= tol else max(0.0, math.log(error) / math.log(min(tol, 0.5)))


def _limit_reached(limits: Limits, n_steps: int, seconds: float) -> StopReason | None:
    if limits.max_iter is not None and n_steps >= limits.max_iter:
        return "max_iter"
    if limits.max_time is not None and seconds >= limits.max_time:
        return "max_time"
    return None


def _summarise(record: Record) -> str:
    return "  ".join(
        f"{name} {value:.4g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in record.items()
    )

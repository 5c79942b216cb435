"""The epoch loop that the perceptron, Winnow and SGD share, and its stopping rules."""

import math
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from widemargin.core.certificates import StopReason
from widemargin.core.driver import Limits, Outcome, Record, Step, drive
from widemargin.core.types import Floats
from widemargin.numerics.round_robin import round_robin
from widemargin.numerics.threads import ThreadPool

_OUTPUTS_PER_WORKER = 8  # in training at once; each holds arrays of length n_samples


@dataclass(frozen=True)
class EpochSettings:
    """The order in which an epoch visits the rows, and when to stop."""

    shuffle: bool | str = True
    seed: int = 0
    tol: float | None = 1e-3
    """The least decrease in the error that counts as an improvement. None never stops early."""
    patience: int = 5
    """Stop after this many epochs without an improvement."""
    short_patience: int = 5
    """The same, for a perceptron that makes too many mistakes to be about to converge."""
    max_epochs: int | None = None
    validation_weight: Floats | None = None
    """The sample weights of the held-out rows, and zero for the others."""


@dataclass(frozen=True)
class EpochStatus:
    """The progress of one output."""

    n_epochs: int
    n_updates: int
    error: float
    stop_reason: StopReason | None = None


class StoppingRule:
    """Counts epochs, and stops when the error no longer improves or at ``max_epochs``."""

    def __init__(self, settings: EpochSettings) -> None:
        self.n_epochs = 0
        self._settings = settings
        self._best_error = math.inf
        self._epochs_without_improvement = 0

    def end_epoch(self, error: float, *, short_patience: bool = False) -> StopReason | None:
        """Record an epoch's error, and return the reason to stop if there is one."""
        settings = self._settings
        self.n_epochs += 1
        if settings.tol is not None:
            if error < self._best_error - settings.tol:
                self._epochs_without_improvement = 0
            else:
                self._epochs_without_improvement += 1
            self._best_error = min(error, self._best_error)
            patience = settings.short_patience if short_patience else settings.patience
            if self._epochs_without_improvement >= patience:
                return "no_improvement" if settings.validation_weight is None else "validation"
        if self.n_epochs == settings.max_epochs:
            # Without a tol the user asked for just this many epochs, so there is no warning.
            return "max_passes" if settings.tol is None else "max_iter"
        return None


def run_epochs(
    trainers: Iterable[Iterator[EpochStatus]], n_outputs: int, limits: Limits, pool: ThreadPool
) -> Outcome[list[EpochStatus]]:
    """Run each output's trainer until it stops, and report the worst of their stop reasons."""
    # Under a time limit all outputs advance together, so that none is left untrained.
    window = n_outputs if limits.max_time is not None else _OUTPUTS_PER_WORKER * pool.workers

    def steps() -> Generator[Step[list[EpochStatus]], None, None]:
        latest: dict[int, EpochStatus] = {}
        for advanced in round_robin(trainers, lambda status: status.stop_reason, window, pool):
            latest.update(advanced)
            statuses = list(latest.values())
            reasons = [status.stop_reason for status in statuses if status.stop_reason]
            record: Record = {
                "passes": max(status.n_epochs for status in statuses),
                "updates": sum(status.n_updates for status in statuses),
                "error": float(np.mean([status.error for status in statuses])),
            }
            progress = len(reasons) / n_outputs if n_outputs > 1 else None
            stop_reason = max(reasons, key=_severity) if len(reasons) == n_outputs else None
            yield Step(statuses, record, progress, stop_reason)

    # `StoppingRule` applies max_iter to each output's epochs; the driver would count steps.
    return drive(steps(), replace(limits, max_iter=None))


def _severity(reason: StopReason) -> int:
    return {"converged": 0, "max_iter": 2}.get(reason, 1)

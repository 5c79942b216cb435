"""The epoch loop that the perceptron, Winnow and SGD share, and its stopping rules."""

import math
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import compress, zip_longest
from typing import NamedTuple

from widemargin.core.certificates import StopReason
from widemargin.core.driver import Limits, Outcome, Record, Step, drive
from widemargin.core.types import Floats
from widemargin.numerics.matvec import pass_cost
from widemargin.numerics.round_robin import round_robin
from widemargin.numerics.rows import Rows
from widemargin.numerics.threads import ThreadPool

_OUTPUTS_PER_WORKER = 8  # in training at once; each holds arrays of length n_samples
_WORK_PER_STEP = 2**22  # a few milliseconds, against which a step's overhead is small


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
    """The same, for a perceptron that is far from converging."""
    max_epochs: int | None = None
    validation_weight: Floats | None = None
    """The sample weights of the held-out rows, and zero for the others."""


class EpochStatus(NamedTuple):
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

    def epochs_until_stop(self, at_most: int, *, short_patience: bool = False) -> int:
        """Return the fewest further epochs after which `end_epoch` may give a reason to stop."""
        settings = self._settings
        if settings.max_epochs is not None:
            at_most = min(at_most, settings.max_epochs - self.n_epochs)
        if settings.tol is not None:
            patience = settings.short_patience if short_patience else settings.patience
            at_most = min(at_most, patience - self._epochs_without_improvement)
        return max(1, at_most)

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


def epochs_per_step(rows: Rows) -> int:
    """Return how many epochs a trainer may run before it yields."""
    return max(1, _WORK_PER_STEP // (pass_cost(rows) + rows.n_features))


def run_epochs(
    trainers: Iterable[Iterator[list[EpochStatus]]],
    n_outputs: int,
    limits: Limits,
    pool: ThreadPool,
) -> Outcome[list[EpochStatus]]:
    """Run each output's trainer until it stops, and report the worst of their stop reasons.

    A trainer yields its status after each of the epochs that it ran in one step. The history has a
    record for each, with the seconds at the end of that step.
    """
    # Under a time limit all outputs advance together, so that none is left untrained.
    window = n_outputs if limits.max_time is not None else _OUTPUTS_PER_WORKER * pool.workers
    records: list[list[Record]] = []

    def steps() -> Generator[Step[list[EpochStatus]], None, None]:
        latest: dict[int, EpochStatus] = {}
        for advanced in round_robin(trainers, lambda epochs: epochs[-1].stop_reason, window, pool):
            records.append([])
            for statuses in zip_longest(*advanced.values()):
                latest.update(compress(zip(advanced, statuses, strict=True), statuses))
                n_epochs, n_updates, errors, stop_reasons = zip(*latest.values(), strict=True)
                error = sum(errors) / len(errors)
                records[-1].append(
                    {"passes": max(n_epochs), "updates": sum(n_updates), "error": error}
                )
            reasons = [reason for reason in stop_reasons if reason]
            progress = len(reasons) / n_outputs if n_outputs > 1 else None
            stop_reason = max(reasons, key=_severity) if len(reasons) == n_outputs else None
            yield Step(list(latest.values()), records[-1][-1], progress, stop_reason)

    # `StoppingRule` applies max_iter to each output's epochs; the driver would count steps.
    outcome = drive(steps(), replace(limits, max_iter=None))
    history: list[Record] = []
    for step, step_records in zip(outcome.history, records, strict=True):
        for record in step_records:
            history.append({"step": len(history) + 1, "seconds": step["seconds"], **record})
    return replace(outcome, history=history)


def _severity(reason: StopReason) -> int:
    return {"converged": 0, "max_iter": 2}.get(reason, 1)

"""The checkpoint of an out-of-core fit, from which the same command resumes it."""

import logging
import time
from dataclasses import dataclass, field
from pathlib import Path

from widemargin.core.exceptions import InputError, ModelFileError
from widemargin.core.types import Floats
from widemargin.linear.sharded.newton import NewtonState
from widemargin.serialization import container
from widemargin.serialization import file_schema as fs

SECONDS_BETWEEN_SAVES = 20.0

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FitProgress:
    fingerprint: str
    """A digest of the rows and the options."""
    states: dict[str, NewtonState] = field(default_factory=dict)
    """The solver's state for each fold, and for the final fit."""
    scores: dict[str, Floats] = field(default_factory=dict)
    """The held-out scores for each C that has been tried."""


class Checkpoint:
    """Saves a fit's progress at intervals. With no path, it saves nothing."""

    def __init__(self, path: Path | None, fingerprint: str) -> None:
        self._path = path
        self._saved_at = time.monotonic()
        self.progress = FitProgress(fingerprint)
        if path and path.exists():
            if (earlier := _read(path)).fingerprint == fingerprint:
                _log.info("Resuming from %s", path)
                self.progress = earlier
            else:
                _log.info("%s is for other data or options, so the fit starts afresh", path)

    def note(self, name: str, state: NewtonState) -> None:
        self.progress.states[name] = state
        if time.monotonic() - self._saved_at >= SECONDS_BETWEEN_SAVES:
            self.save()

    def save(self) -> None:
        if self._path and self.progress.states:
            container.write(_dump(self.progress), self._path)
        self._saved_at = time.monotonic()

    def remove(self) -> None:
        if self._path:
            self._path.unlink(missing_ok=True)


def _dump(progress: FitProgress) -> fs.CheckpointFile:
    states = {
        name: fs.NewtonState(weights=state.params, smoothing=state.smoothing)
        for name, state in progress.states.items()
    }
    return fs.CheckpointFile(progress.fingerprint, states, progress.scores)


def _read(path: Path) -> FitProgress:
    try:
        document, _ = container.read(path)
        with container.reporting_damage(path):
            saved = fs.validate(document, fs.CheckpointFile)
    except ModelFileError as error:
        raise InputError(
            f"{path} is not a sound checkpoint, and would be overwritten. Move it away."
        ) from error
    states = {
        name: NewtonState(state.weights, state.smoothing) for name, state in saved.states.items()
    }
    return FitProgress(saved.fingerprint, states, saved.scores)

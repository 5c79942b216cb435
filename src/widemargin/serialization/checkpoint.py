"""How far a long fit has come, saved as it goes so that the same command can resume it."""

import logging
import time
from dataclasses import dataclass, field
from pathlib import Path

from widemargin.core.exceptions import InputError, ModelFileError
from widemargin.core.types import Floats
from widemargin.linear.sharded.newton import NewtonState
from widemargin.serialization import model_file

SECONDS_BETWEEN_SAVES = 20.0

_KINDS = {"Progress": __name__, "NewtonState": NewtonState.__module__}

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Progress:
    fingerprint: str
    """Of the files and the options."""
    positions: dict[str, NewtonState] = field(default_factory=dict)
    """Where each fold's fit stands, and the final one."""
    scores: dict[str, Floats] = field(default_factory=dict)
    """Of the held-out rows, for each C that has been tried."""


class Checkpoint:
    """With no path, it keeps nothing."""

    def __init__(self, path: Path | None, fingerprint: str) -> None:
        self._path, self._saved_at, self.progress = path, time.monotonic(), Progress(fingerprint)
        if path and path.exists():
            if (earlier := _read(path)).fingerprint == fingerprint:
                _log.info("Resuming from %s", path)
                self.progress = earlier
            else:
                _log.info("%s is for other files or options, so the fit starts afresh", path)

    def note(self, name: str, position: NewtonState) -> None:
        self.progress.positions[name] = position
        if time.monotonic() - self._saved_at >= SECONDS_BETWEEN_SAVES:
            self.save()

    def save(self) -> None:
        if self._path and self.progress.positions:
            model_file.write(self.progress, self._path, _KINDS)
        self._saved_at = time.monotonic()

    def remove(self) -> None:
        if self._path:
            self._path.unlink(missing_ok=True)


def _read(path: Path) -> Progress:
    try:
        if isinstance(progress := model_file.read(path, _KINDS), Progress):
            return progress
    except ModelFileError:
        pass
    raise InputError(f"{path} is not a sound checkpoint, and would be overwritten. Move it away.")

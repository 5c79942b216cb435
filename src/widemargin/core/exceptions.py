"""The errors that a user can cause, and mend."""

from typing import Any


class InputError(ValueError):
    """Data or a setting cannot be used. The message names the place, the cause and the fix."""


class NotSeparableError(InputError):
    """A hard margin was asked for, and no plane separates the classes."""

    def __init__(self, message: str, multipliers: Any = None) -> None:
        super().__init__(message)
        self.multipliers = multipliers
        """Signed weights on the rows under which the two classes have one mean, if known."""


class LineError(InputError):
    """A line of a file, or a row of a frame, is at fault. All before it can be used."""

    def __init__(self, message: str, line: int = 0) -> None:
        super().__init__(message)
        self.line = line


class ModelFileError(InputError):
    """A model cannot be saved, or a file is not a sound model."""

"""The errors that a user can cause and fix."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:  # `widemargin --help` imports this module, and must not wait for NumPy
    from numpy.typing import ArrayLike


class InputError(ValueError):
    """Data or a setting cannot be used. The message names the place, the cause and the fix."""


class NotSeparableError(InputError):
    """A hard margin was asked for, and no hyperplane separates the classes."""

    def __init__(self, message: str, multipliers: "ArrayLike" = ()) -> None:
        super().__init__(message)
        self.multipliers = multipliers
        """Signed dual variables under which the two classes have one mean. Empty if unknown."""


class LineError(InputError):
    """A line of a file, or a row of a frame, is invalid. Those before it can be used."""

    def __init__(self, message: str, line: int = 0) -> None:
        super().__init__(message)
        self.line = line


class ModelFileError(InputError):
    """A model cannot be saved, or a file is not a valid model."""

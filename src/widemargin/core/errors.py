"""The errors that a user can cause, and mend."""


class InputError(ValueError):
    """Data or a setting cannot be used. The message names the place, the cause and the fix."""


class NotSeparableError(InputError):
    """A hard margin was asked for, and no plane separates the classes."""


class ModelFileError(InputError):
    """A model cannot be saved, or a file is not a sound model."""

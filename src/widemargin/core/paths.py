"""Paths as users type them."""

import os
from pathlib import Path


def expand_home(path: str | os.PathLike[str]) -> Path:
    """Return a path with a leading ``~`` or ``~user`` expanded. Any other name is left as it is.

    >>> expand_home("~5 left").name
    '~5 left'
    """
    return Path(os.path.expanduser(path))  # noqa: PTH111  # pathlib's raises for an unknown user

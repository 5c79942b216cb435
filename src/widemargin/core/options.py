"""Spell an option in a message as its reader would type it.

The library names the Python argument. While a command runs, the same message names the flag.
"""

import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

_FLAGS = {"parameters": "set", "types": "type"}
_NO_VALUE = object()

_is_command_line = False  # not a context variable, which worker threads would not inherit


def option(name: str, value: object = _NO_VALUE) -> str:
    """Return an option of `train`, `learn` or a model's methods, with its value if one is given.

    >>> option("ignore"), option("header", False), option("types", {"zip": "category"})
    ('ignore=', 'header=False', "types={'zip': 'category'}")
    >>> with command_line_spelling():
    ...     option("ignore"), option("header", False), option("types", {"zip": "category"})
    ('--ignore', '--no-header', '--type zip=category')
    """
    if not _is_command_line:
        return f"{name}=" if value is _NO_VALUE else f"{name}={value!r}"
    flag = _FLAGS.get(name, name).replace("_", "-")
    if value is _NO_VALUE or value is True:
        return f"--{flag}"
    if value is False:
        return f"--no-{flag}"
    if isinstance(value, Mapping):
        value = [f"{key}={'' if item is None else item}" for key, item in value.items()]
    words = map(str, value if isinstance(value, list | tuple) else [value])
    return " ".join(
        f"--{flag}{'=' if word[:1] == '-' else ' '}{shlex.quote(word)}" for word in words
    )


def is_command_line() -> bool:
    """Whether `option` returns flags."""
    return _is_command_line


def set_command_line(value: bool) -> None:
    """Make `option` return flags or Python arguments, in all threads of this process."""
    global _is_command_line
    _is_command_line = value


@contextmanager
def command_line_spelling() -> Iterator[None]:
    """Make `option` return flags, for the length of a command."""
    before = is_command_line()
    set_command_line(True)
    try:
        yield
    finally:
        set_command_line(before)

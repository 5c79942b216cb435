"""The entry point: runs a command, and turns a user's mistake into a message and an exit status."""

import logging
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from widemargin.cli.commands import app
from widemargin.cli.terminal import printable
from widemargin.core.exceptions import InputError
from widemargin.core.options import command_line_spelling

_log = logging.getLogger("widemargin")


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run the command line."""
    # Leaving by an exception, as Ctrl-C does, removes any half-written file.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    sys.exit(run(arguments))


def run(arguments: Sequence[str] | None) -> int:
    """Run one command, and return its exit status."""
    handler = _Messages()
    _log.addHandler(handler)
    _log.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings(), command_line_spelling():
            warnings.showwarning = lambda message, *_, **__: _log.warning("%s", message)
            app(arguments)
            sys.stdout.flush()
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError) as error:
        _log.error("%s", error)
        return 1
    except MemoryError as error:
        _log.error("There is not enough memory. %s", error)
        return 1
    except KeyboardInterrupt:
        _log.error("Interrupted.")
        return 130
    finally:
        _log.removeHandler(handler)
    return 0


class _Messages(logging.Handler):
    """Writes to standard error as it is at the time, since a progress bar stands in for it."""

    def emit(self, record: logging.LogRecord) -> None:
        heading = f"{record.levelname.capitalize()}: " if record.levelno > logging.INFO else ""
        print(heading + printable(record.getMessage()), file=sys.stderr)

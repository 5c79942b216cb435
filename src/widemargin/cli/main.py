"""The entry point: runs a command, and turns a user's mistake into a message and an exit status."""

import gc
import io
import logging
import re
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from cyclopts import App, Parameter

from widemargin.cli import libsvm_commands, model_commands, training_commands
from widemargin.cli.terminal import printable
from widemargin.core.exceptions import InputError
from widemargin.core.options import command_line_spelling
from widemargin.io.atomic import CheckedWriter

_STOP_SIGNALS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]
_COLLECTION_THRESHOLDS = 10_000, 20, 100  # of the garbage collector's three generations

_log = logging.getLogger("widemargin")

app = App(
    name="widemargin",
    help="Fast, certified margin learning, from a raw file to a decision.",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
app.command(training_commands.train, sort_key=1)
app.command(model_commands.predict, sort_key=2)
app.command(model_commands.evaluate, sort_key=3)
app.command(model_commands.explain, sort_key=4)
app.command(model_commands.report, sort_key=5)
app.command(model_commands.drift, sort_key=6)
app.command(model_commands.export, sort_key=7)
app.command(training_commands.learn, sort_key=8)
app.command(training_commands.compile_ahead, name="compile", sort_key=9)
for sort_key, (name, (command, files)) in enumerate(libsvm_commands.COMMANDS.items(), 10):
    usage = f"Usage: widemargin {name} [FLAGS] {files}"
    # -h is LIBSVM's flag for shrinking.
    app.command(command, name=name, sort_key=sort_key, usage=usage, help_flags=["--help"])


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run the command line."""
    # Imports and the columns of a wide table make many objects that last. Collecting all
    # generations as often as Python would takes a fifth of a short command's time.
    gc.set_threshold(*_COLLECTION_THRESHOLDS)
    for number in _STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as SIGHUP is under nohup
            signal.signal(number, _stop)
    # A character that the encoding lacks is escaped, as on standard error.
    sys.stdout = io.TextIOWrapper(
        CheckedWriter(open(1, "wb", buffering=0, closefd=False), "standard output"),  # noqa: SIM115
        sys.stdout.encoding,
        errors="backslashreplace",
        line_buffering=sys.stdout.isatty(),
    )
    status = run(arguments)
    gc.freeze()  # or Python would collect them several times more as it exits
    sys.exit(status)


def _stop(number: int, _frame: object) -> NoReturn:
    """Exit by an exception, as Ctrl-C does, so that work is saved and partial files are removed."""
    for repeated in _STOP_SIGNALS:  # a closing terminal sends SIGHUP twice
        signal.signal(repeated, signal.SIG_IGN)
    sys.exit(128 + number)


def run(arguments: Sequence[str] | None) -> int:
    """Run one command, and return its exit status."""
    handler = _StderrHandler()
    _log.addHandler(handler)
    _log.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings(), command_line_spelling():
            warnings.showwarning = lambda message, *_, **__: _log.warning("%s", message)
            app(arguments)
            sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has closed the pipe
        return 141
    except (InputError, OSError) as error:
        _log.error("%s", re.sub(r"^\[Errno \d+\] ", "", str(error)))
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


class _StderrHandler(logging.Handler):
    """Writes to the current ``sys.stderr``, which a progress bar replaces while it is shown."""

    def emit(self, record: logging.LogRecord) -> None:
        heading = f"{record.levelname.capitalize()}: " if record.levelno > logging.INFO else ""
        print(heading + printable(record.getMessage()), file=sys.stderr)

"""Contenders that run as whole processes."""

import json
import subprocess
import sys
from typing import Any

# The peak is read from /proc, since a child's own figure starts from its parent's.
_WIDEMARGIN = """
import atexit, re
atexit.register(lambda: print(re.findall(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[0]))
from widemargin.cli.main import main
main()
"""
_VOWPAL_WABBIT = "import sys, vowpalwabbit; vowpalwabbit.Workspace(sys.argv[1]).finish()"


def widemargin(*arguments: object) -> tuple[Any, float]:
    """Return a command's JSON, and its peak resident megabytes."""
    report, kilobytes = _python(_WIDEMARGIN, *arguments, "--json")
    return json.loads(report), int(kilobytes) * 1024 / 1e6


def vowpal_wabbit(options: str) -> None:
    _python(_VOWPAL_WABBIT, f"--quiet {options}")


def _python(program: str, *arguments: object) -> list[str]:
    command = [sys.executable, "-c", program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()

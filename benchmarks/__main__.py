"""Run the named races, or all of them, and print the results as Markdown."""

import argparse
import platform
from importlib import import_module

from widemargin.numerics.threads import count_workers

RACES = (
    "linear",
    "penalties",
    "kernel",
    "online",
    "boosting",
    "neighbors",
    "large",
    "small",
    "reading",
    "text",
    "startup",
    "ceilings",
)

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("races", nargs="*", help=f"any of: {', '.join(RACES)}")
races = parser.parse_args().races or RACES
if unknown := set(races).difference(RACES):
    parser.error(f"there is no race called {unknown.pop()}")

print(f"{count_workers(None)} cores, {platform.machine()}, Python {platform.python_version()}")
for name in races:
    import_module(f"benchmarks.{name}").run()

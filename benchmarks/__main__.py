"""Run the named benchmarks, or all of them, and print the results as Markdown."""

import argparse
import platform
from importlib import import_module

from widemargin.numerics.threads import count_workers

QUICK = ("everyday",)
BENCHMARKS = (
    "everyday",
    "documents",
    "wide",
    "linear",
    "penalties",
    "kernel",
    "online",
    "boosting",
    "neighbors",
    "large",
    "reading",
    "text",
    "startup",
    "ceilings",
    "coverage",
)

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("benchmarks", nargs="*", help=f"quick, or any of: {', '.join(BENCHMARKS)}")
benchmarks = parser.parse_args().benchmarks or BENCHMARKS
if benchmarks == ["quick"]:
    benchmarks = QUICK
if unknown := set(benchmarks).difference(BENCHMARKS):
    parser.error(f"there is no benchmark called {unknown.pop()}")

print(f"{count_workers(None)} cores, {platform.machine()}, Python {platform.python_version()}")
for name in benchmarks:
    import_module(f"benchmarks.{name}").run()

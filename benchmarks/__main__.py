"""Run the named benchmarks, or all of them, and print the results as Markdown.

Each runs in a process of its own, so that one peer's threads and memory do not slow the next.
"""

import argparse
import platform
import subprocess
import sys
import time

from widemargin.numerics.threads import count_workers

QUICK = ("everyday",)
BENCHMARKS = (
    "kernel",
    "low_rank",
    "linear",
    "boosting",
    "large",
    "reading",
    "text",
    "startup",
    "serving",
    "ceilings",
    "coverage",
    "penalties",
    "online",
    "neighbors",
    "documents",
    "wide",
    "tables",
    "gpu",
    "everyday",
)

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("benchmarks", nargs="*", help=f"quick, or any of: {', '.join(BENCHMARKS)}")
benchmarks = parser.parse_args().benchmarks or BENCHMARKS
if benchmarks == ["quick"]:
    benchmarks = QUICK
if unknown := set(benchmarks).difference(BENCHMARKS):
    parser.error(f"there is no benchmark called {unknown.pop()}")

print(f"{count_workers(None)} cores, {platform.machine()}, Python {platform.python_version()}")
failures = []
for name in benchmarks:
    print(f"\n## {name}", flush=True)
    started = time.perf_counter()
    program = f"from benchmarks.{name} import run; run()"
    if subprocess.run([sys.executable, "-c", program], check=False).returncode:
        failures.append(name)
    print(f"\n`{name}` took {(time.perf_counter() - started) / 60:.1f} minutes.", flush=True)
if failures:
    sys.exit(f"These benchmarks failed: {', '.join(failures)}")

"""Whole commands on generated tables of 100 rows and thousands of columns.

If time is linear in the columns, each further thousand costs the same at any width.
"""

import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.commands import widemargin
from widemargin.core.types import Floats

_N_ROWS = 100
_WIDTHS = (2_000, 5_000, 20_000)
_N_INFORMATIVE = 10
_REPEATS = 3


def _numbers(X: Floats) -> NDArray[Any]:
    return X.round(2).astype("U6")


def _small_integers(X: Floats) -> NDArray[Any]:
    return np.digitize(X, [-0.5, 0.7])


_KINDS: dict[str, Callable[[Floats], NDArray[Any]]] = {
    "Numbers": _numbers,
    "Numbers, 5% missing": lambda X: np.where(X * 1000 % 1 < 0.05, "NA", _numbers(X)),
    "Small integers": lambda X: _small_integers(X).astype("U1"),
    "Categories": lambda X: np.array(["AA", "AB", "BB"])[_small_integers(X)],
}


def run() -> None:
    print(f"\n### Generated tables of {_N_ROWS} rows: seconds for a whole command\n")
    print("| Cells | Columns | MB | `train` | `predict`, one row | `explain`, one row |")
    print("| --- | --- | --- | --- | --- | --- |")
    with TemporaryDirectory() as folder:
        table, row, model, output = (
            Path(folder, name) for name in ("table.csv", "row.csv", "model.wm", "output.csv")
        )
        commands = [
            ("train", table, "--target", "y", "-o", model),
            ("predict", model, row, "-o", output),
            ("explain", model, row, "-o", output),
        ]
        for kind, spell in _KINDS.items():
            for width in _WIDTHS if spell is _numbers else _WIDTHS[-1:]:
                header, *lines = _generate(width, spell)
                table.write_text("".join([header, *lines[:-1]]))
                row.write_text(header + lines[-1])
                seconds = " | ".join(f"{_time(*command):.2f}" for command in commands)
                megabytes = table.stat().st_size / 1e6
                print(f"| {kind} | {width:,} | {megabytes:.0f} | {seconds} |", flush=True)


def _generate(width: int, spell: Callable[[Floats], NDArray[Any]]) -> list[str]:
    """Return the header, the training rows and one more row, as lines of CSV."""
    X = np.random.default_rng(0).normal(size=(_N_ROWS + 1, width))
    y = np.where(X[:, :_N_INFORMATIVE].sum(axis=1) > 0, "yes", "no")
    header = [*(f"x{column}" for column in range(width)), "y"]
    return [",".join(cells) + "\n" for cells in (header, *np.column_stack([spell(X), y]).tolist())]


def _time(*arguments: object) -> float:
    """Return the median time of a command, which leaves out a first run that has to compile."""
    seconds = []
    for _ in range(_REPEATS):
        started = time.perf_counter()
        widemargin(*arguments)
        seconds.append(time.perf_counter() - started)
    return median(seconds)

"""Reading uncompressed LIBSVM files, against scikit-learn's reader."""

from pathlib import Path
from typing import Any

from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from xopen import xopen

from benchmarks import data
from benchmarks.harness import Contender, benchmark
from widemargin.io.reader import read_training


def run() -> None:
    generated = data.SCRATCH / "rcv1-shaped-100000.libsvm"
    if not generated.exists():
        X, y = data.rcv1_shaped()
        dump_svmlight_file(X[:100_000], y[:100_000], str(generated), zero_based=False)
    _compare_readers("100,000 generated rows in the shape of RCV1", generated)
    for name in ("sector.scale", "a9a"):
        with xopen(data.PUBLIC / "libsvm" / f"{name}.xz", "rb") as file:
            (data.SCRATCH / name).write_bytes(file.read())
        _compare_readers(name, data.SCRATCH / name)


def _compare_readers(title: str, path: Path) -> None:
    expected = load_svmlight_file(path)[0]

    def judge(X: Any) -> tuple[str, bool]:
        return ("differs", False) if (expected != X).nnz else ("the same matrix", True)

    contenders = [
        Contender("widemargin", lambda _: read_training(path)[1].inputs),
        Contender("scikit-learn", lambda _: load_svmlight_file(path)[0]),
    ]
    benchmark(f"Reading {title} ({path.stat().st_size / 1e6:.0f} MB)", contenders, judge)

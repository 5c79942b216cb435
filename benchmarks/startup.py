"""Whole commands in new processes, against the time that scikit-learn takes to be imported."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from benchmarks.harness import Contender, benchmark

_TRAIN = "-m widemargin train train.csv --target diagnosis -o table.wm"


def run() -> None:
    with TemporaryDirectory() as folder:

        def python(arguments: str, **variables: str) -> None:
            command, environment = [sys.executable, *arguments.split()], os.environ | variables
            subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)

        def timed(name: str, arguments: str) -> Contender:
            return Contender(name, lambda _: python(arguments))

        example = Path(__file__).parents[1] / "examples" / "breast_cancer.py"
        subprocess.run([sys.executable, example, folder], check=True)
        Path(folder, "rows.libsvm").write_text("+1 1:1\n-1 2:1\n" * 50)
        python(_TRAIN)
        python("-m widemargin train rows.libsvm -o rows.wm")
        contenders = [
            timed("`widemargin --help`", "-m widemargin --help"),
            timed("`predict`, 113 rows of CSV", "-m widemargin predict table.wm test.csv"),
            timed("`predict`, 100 rows of LIBSVM", "-m widemargin predict rows.wm rows.libsvm"),
            timed("`import sklearn.svm`", "-c __import__('sklearn.svm')"),
            timed("`train`, 456 rows", _TRAIN),
            Contender(
                "`train`, 456 rows, the first run: nothing is compiled yet",
                lambda _: python(_TRAIN, NUMBA_CACHE_DIR=mkdtemp(dir=folder)),
            ),
        ]
        benchmark("Starting up", contenders, lambda _: ("", True))

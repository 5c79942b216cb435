"""Processes as they are really run: crowded, forked, confined and cut short."""

import gzip
import lzma
import multiprocessing
import os
import subprocess
import sys
import zipfile
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import widemargin

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")

PERCEPTRON = """
import sys, numpy as np, scipy.sparse, widemargin
X = np.eye(4, dtype=sys.argv[1])
X = scipy.sparse.csr_array(X) if sys.argv[2] == "sparse" else X
print(widemargin.Perceptron().fit(X, [0, 1, 0, 1]).predict(X))
"""
CAPPED = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9, 2 * 10**9))
from widemargin.cli.main import main
main()
"""


def start(program, *arguments, **variables):
    command = [sys.executable, "-c", program, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, env=os.environ | variables, text=True, **pipes)


def test_many_processes_share_a_cold_cache(tmp_path):
    kinds = [("f4", "dense"), ("f8", "dense"), ("f8", "sparse"), ("f8", "sparse")]
    for _ in ("cold", "warm"):
        crowd = [start(PERCEPTRON, *kind, NUMBA_CACHE_DIR=str(tmp_path)) for kind in kinds]
        assert [process.communicate() for process in crowd] == [("[0 1 0 1]\n", "")] * len(kinds)


@pytest.mark.filterwarnings("ignore:.*use of fork.*:DeprecationWarning")
@pytest.mark.parametrize("kind", ["LinearSVC", "SVC", "KNeighborsClassifier"])
def test_a_fit_after_a_fork(kind):
    X = np.random.default_rng(0).standard_normal((1500, 700))
    model = getattr(widemargin, kind)(n_jobs=2).fit(X, X[:, 0] > 0)
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        again = pool.submit(model.fit, X, X[:, 0] > 0).result(timeout=120)
    assert_array_equal(again.predict(X[:50] + 1), model.predict(X[:50] + 1))


def test_only_the_cores_that_are_allowed_are_used():
    program = (
        "import os; os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})\n"
        "from widemargin.numerics.threads import count_workers; print(count_workers(None))"
    )
    assert start(program).communicate() == ("1\n", "")


def bomb(path):
    with lzma.open(path, "wb", preset=0) as file:
        for _ in range(20):
            file.write(b"1,2,3,a\n" * 2**19)


def workbook_bomb(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(2**25))


def long_line(path):
    with gzip.open(path, "wb", compresslevel=1) as file:
        file.write(b"1 1:1\n" * 100)
        for _ in range(70):
            file.write(b"12:3456 " * 2**19)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (bomb, "1,000 times its size"),
        (workbook_bomb, "1,000 times its size"),
        (long_line, "a line longer than 256 MB"),
        (lambda path: path.write_text("1 1:1\n2 9999999999:1\n"), "past the limit of 268,435,456"),
        (lambda path: path.write_text("1 1:1\n2 268435456:1\n" * 9), "GB of memory"),
        (lambda path: path.write_text("".join(f"c{k} 1:1\n" for k in range(47_000))), "47,000"),
    ],
)
def test_input_past_a_limit_is_refused_under_a_cap_on_memory(tmp_path, make, message):
    make(tmp_path / "rows")
    threads = dict.fromkeys(["OMP_NUM_THREADS", "POLARS_MAX_THREADS"], "2")  # each has a stack
    process = start(CAPPED, "train", tmp_path / "rows", "-o", tmp_path / "model.wm", **threads)
    assert message in process.communicate()[1]
    assert process.returncode == 1

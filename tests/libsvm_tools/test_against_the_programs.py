"""Models pass both ways between our commands and Debian's libsvm-tools and liblinear-tools."""

import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

KERNELS = ["-t 0", "-t 1 -d 2 -r 1 -g 0.3", "-t 2", "-t 3 -g 0.02 -r -0.1", "-t 4"]
# Where ν times the rows is a whole number, the optimum may leave rho, C or epsilon open.
TYPES = [
    ("-s 0 -c 2", "two"),
    ("-s 0 -w7 3 -w-2 0.5", "four"),
    ("-s 1 -n 0.61", "two"),
    ("-s 1 -n 0.51", "four"),
    ("-s 2 -n 0.31", "two"),
    ("-s 3 -c 2 -p 0.3", "real"),
    ("-s 4 -c 2 -n 0.41", "real"),
]
BOTH = ("ours", "theirs")
NUMBER = re.compile(r"-?\d+\.?\d*(?:e[-+]\d+)?")


def numbers_in(text):
    return np.array(NUMBER.findall(text), float)


def assert_same_text(found, expected, **tolerances):
    assert NUMBER.sub("#", found).split() == NUMBER.sub("#", expected).split()
    assert_allclose(numbers_in(found), numbers_in(expected), **tolerances)


@pytest.fixture
def exchange(ours, theirs):
    """Train with both programs, and check that both predictors agree on each model."""

    def call(program, flags, data, predict_flags="", atol=1e-9):
        printed = [
            train(f"{program}-train {flags} {data} {model}")
            for train, model in ((ours, "ours"), (theirs, "theirs"))
        ]
        for model in BOTH:
            command = f"{program}-predict {predict_flags} {data}.t {model}"
            score = ours(f"{command} {model}.out")
            assert_same_text(score, theirs(f"{command} expected"), rtol=1e-5)
            assert_same_text(read(f"{model}.out"), read("expected"), atol=atol)
        return printed

    return call


def read(name):
    return Path(name).read_text()


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("svm_type", "data"), TYPES)
def test_svm(exchange, svm_type, data, kernel):
    data += "-gram" * (kernel == "-t 4")
    printed = exchange("svm", f"{svm_type} {kernel} -e 1e-6", data)

    # The same problem was solved. A degenerate optimum leaves the support vectors open.
    results = [re.findall(r"^(?:nu|C|epsilon|obj) = [^,\n]*", text, re.M) for text in printed]
    assert_same_text(*map("\n".join, results), rtol=1e-3, atol=1e-4)
    keys = [[line.split()[0] for line in read(name).split("\nSV")[0].splitlines()] for name in BOTH]
    assert keys[0] == keys[1]
    if kernel == "-t 2":
        assert_same_text(*(read(name).split("\nSV")[0] for name in BOTH), atol=1e-3)
        counts = [re.findall(r"nB?SV = \d+", text) for text in printed]
        assert counts[0] == counts[1]
        assert_same_text(read("ours.out"), read("theirs.out"), atol=1e-3)


@pytest.mark.parametrize(("svm_type", "data"), [case for case in TYPES if "-s 2" not in case[0]])
def test_svm_probabilities(exchange, ours, theirs, svm_type, data):
    if data == "four":  # LIBSVM couples the pairs only to 0.005 / k, which may reverse a near tie
        ours(f"svm-train -b 1 {svm_type} four ours")
        theirs(f"svm-train -b 1 {svm_type} four theirs")
        for model in BOTH:
            ours(f"svm-predict -b 1 four.t {model} {model}.out")
            theirs(f"svm-predict -b 1 four.t {model} expected")
            found, expected = (
                np.loadtxt(name, skiprows=1) for name in (f"{model}.out", "expected")
            )
            assert_allclose(found[:, 1:], expected[:, 1:], atol=0.005)
            is_clear = np.diff(np.sort(expected[:, 1:]))[:, -1] > 0.01
            assert_allclose(found[is_clear, 0], expected[is_clear, 0])
    else:
        exchange("svm", f"-b 1 {svm_type}", data, "-b 1", atol=1e-6)
    if data != "real":  # the sigmoids come from different folds
        found, expected = (np.loadtxt(f"{name}.out", skiprows=1)[:, 1:] for name in BOTH)
        assert np.abs(found - expected).mean() < 0.06


@pytest.mark.parametrize("bias", ["", "-B 2"])
@pytest.mark.parametrize(
    ("flags", "data"),
    [
        *((f"-s {solver} -w-1 2", "two") for solver in range(8)),
        *((f"-s {solver}", "four") for solver in range(8)),
        *((f"-s {solver} -w7 3 -w0 0.5", "four") for solver in (1, 4, 6)),
        *((f"-s {solver} -p 0.3", "real") for solver in (11, 12, 13)),
    ],
)
def test_liblinear(exchange, flags, data, bias):
    with_probabilities = "-b 1" * (flags.split()[1] in "067" and bool(bias))
    exchange("liblinear", f"{flags} {bias} -c 0.25 -e 1e-8", data, with_probabilities, atol=1e-6)
    assert_same_text(read("ours"), read("theirs"), atol=5e-3)


@pytest.mark.parametrize("program", ["svm", "liblinear"])
def test_a_single_label(exchange, program):
    Path("one").write_text("3 1:1\n3 2:1\n")
    Path("one.t").write_text("3 1:-1\n4 5:1\n")
    exchange(program, "", "one")
    assert read("ours.out") == "3\n3\n"


def test_a_regression_without_support_vectors(exchange):
    exchange("svm", "-s 3 -p 1000", "real", "-q")  # a constant has no correlation to compare
    assert "total_sv 0" in read("ours")


@pytest.mark.parametrize("program", ["svm", "liblinear"])
def test_new_rows_may_have_fewer_features_or_more(exchange, program):
    for rows in ("1 1:0.5\n-1\n", "1 2:1 9:0.5\n-1 400:2\n"):
        Path("two.t").write_text(rows)
        exchange(program, "-s 3" if program == "svm" else "-s 11 -B 1", "two")


@pytest.mark.parametrize(
    ("command", "data"),
    [("svm-train -s 3", "real"), ("svm-train", "four"), ("liblinear-train -s 0 -e 1e-8", "four")],
)
def test_leave_one_out_needs_no_random_folds(ours, theirs, command, data):
    Path("few").write_text("".join(read(data).splitlines(keepends=True)[:25]))
    command += " -q -v 25 few"
    assert_same_text(ours(command), theirs(command), rtol=2e-3)


def test_grid_py_runs_on_our_trainer(ours, theirs):
    script = shutil.which("svm-grid") or pytest.skip("svm-grid is not installed")
    trainer = Path("trainer")
    trainer.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m widemargin svm-train "$@"\n')
    trainer.chmod(0o755)
    flags = "-log2c 1,1,1 -log2g -3,-3,1 -gnuplot null -svmtrain ./trainer"
    best = theirs(f"{sys.executable} {script} {flags} two").splitlines()[-1]
    accuracy = numbers_in(ours("svm-train -c 2 -g 0.125 -v 5 two"))
    assert_allclose(numbers_in(best), [2, 0.125, *accuracy])

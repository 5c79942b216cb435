import gzip
import random
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_svmlight_file
from sklearn.linear_model import LogisticRegression
from sklearn.svm import OneClassSVM

from widemargin.cli.main import run

SVM_MODEL = """svm_type c_svc
kernel_type polynomial
degree 2
gamma 1
coef0 0
nr_class 3
total_sv 3
rho 0 0 0
label 5 1 3
probA -1 -1 -1
probB 0 0 0
nr_sv 1 1 1
SV
1 1 1:1
-1 1 2:1
-1 -1 3:1
"""
LINEAR_MODEL = """solver_type L2R_LR
nr_class 3
label 5 1 3
nr_feature 3
bias 1
w
1 0 0
0 1 0
0 0 1
0 0 0.5
"""
MODELS = {"svm": SVM_MODEL, "liblinear": LINEAR_MODEL}
ROWS = "5 1:2\n1 2:2\n1 3:2\n"


def weights(name):
    return np.loadtxt(Path(name).read_text().split("\nw\n")[1].splitlines())


@pytest.mark.parametrize("program", MODELS)
@pytest.mark.parametrize(
    "save",
    [str.encode, lambda text: gzip.compress(text.replace("\n", "\r\n").encode("utf-8-sig"))],
)
def test_a_model_written_by_hand_predicts(ours, program, save):
    Path("model").write_bytes(save(MODELS[program]))
    Path("rows").write_bytes(save(ROWS))
    assert ours(f"{program}-predict rows model out").startswith("Accuracy = 66.6667% (2/3)")
    assert Path("out").read_text() == "5\n1\n3\n"
    assert ours(f"{program}-predict -q -b 1 rows model out") == ""
    assert Path("out").read_text().startswith("labels 5 1 3\n5 0.")


@pytest.mark.parametrize("program", MODELS)
def test_the_default_model_is_named_for_the_data_and_cross_validation_saves_none(ours, program):
    assert re.fullmatch(r"Cross Validation Accuracy = [\d.]+%\n", ours(f"{program}-train -v 3 two"))
    assert not Path("two.model").exists()
    assert ours(f"{program}-train -q {Path('two').absolute()}") == ours.stderr == ""
    assert "label 1 -1\n" in Path("two.model").read_text()


def test_a_name_may_begin_with_a_tilde_that_is_no_home_folder(ours):
    ours("liblinear-train two '~5 left'")
    assert Path("~5 left").is_file()


def test_h_is_shrinking_and_not_help(ours):
    assert "Total nSV" in ours("svm-train -h 0 -m 10 two")
    assert "Certificate: converged" in ours.stderr
    assert "-wLABEL" in ours("svm-train --help")


def test_prediction_does_without_scikit_learn():
    Path("rows").write_text(ROWS)
    program = "import sys; from widemargin.cli.main import run\n"
    for name, model in MODELS.items():
        Path(name).write_text(model)
        program += f"assert run('{name}-predict -b 1 rows {name} out'.split()) == 0\n"
    subprocess.run(
        [sys.executable, "-c", program + "assert 'sklearn' not in sys.modules"], check=True
    )


def test_an_unpenalised_bias(ours):
    ours("liblinear-train -s 0 -B 1 -R -e 1e-10 two model")
    expected = LogisticRegression(tol=1e-10).fit(*load_svmlight_file("two"))
    assert_allclose(weights("model"), [*expected.coef_[0], *expected.intercept_], atol=1e-4)


def test_the_linear_one_class_svm(ours):
    Path("rows").write_text(
        "".join(f"1 1:{2 + np.sin(k)} 2:{2 + np.cos(3 * k)}\n" for k in range(50))
    )
    X = load_svmlight_file("rows")[0].toarray()
    expected = OneClassSVM(kernel="linear", nu=0.25, tol=1e-8).fit(X)
    ours("liblinear-train -s 21 -n 0.25 -e 1e-8 rows model")
    assert_allclose(weights("model"), expected.coef_[0], rtol=1e-4)
    ours("liblinear-predict rows model out")
    is_clear = np.abs(expected.decision_function(X)) > 1e-3
    assert_allclose(np.loadtxt("out")[is_clear], expected.predict(X)[is_clear])


def test_one_class_probabilities_rise_by_tenths_of_the_training_rows(ours):
    ours("svm-train -s 2 -b 1 two model")
    ours("svm-predict -b 1 two model out")
    assert Path("out").read_text().startswith("label normal outlier\n")
    label, normal, outlier = np.loadtxt("out", skiprows=1).T
    assert_allclose(normal + outlier, 1)
    assert set(normal) == {0.001, *np.arange(1, 10) / 10, 0.999}
    assert normal[label < 0].max() == 0.5 == normal[label > 0].min()


def test_the_laplace_scale_is_the_mean_held_out_error(ours):
    ours("svm-train -s 3 -b 1 real model")
    scale = float(re.search(r"sigma=(.*)", ours("svm-predict -b 1 real.t model out"))[1])
    errors = np.loadtxt("out") - load_svmlight_file("real.t")[1]
    assert scale == pytest.approx(np.abs(errors).mean(), rel=0.3)


@pytest.mark.parametrize(("flags", "data"), [("-s 0", "four"), ("-s 11 -p 0.4", "real")])
def test_the_search_reports_its_best_setting(ours, flags, data):
    *steps, best = ours(f"liblinear-train -C -v 3 -B 1 -e 1e-8 {flags} {data}").splitlines()
    pattern = r"Best C = (\S+)(?: Best p = (\S+))?  CV (?:accuracy|MSE) = ([\d.]+)%?"
    C, epsilon, score = re.fullmatch(pattern, best).groups()
    scores = [float(step.rpartition("=")[2]) for step in steps]
    assert float(score) == (min if epsilon else max)(scores) != scores[0]
    flags += f" -p {epsilon}" if epsilon else ""
    printed = ours(f"liblinear-train -v 3 -B 1 -e 1e-8 {flags} -c {C} {data}")
    assert float(re.search(r"= ([\d.]+)", printed)[1]) == pytest.approx(float(score), rel=1e-3)


@pytest.mark.parametrize("command", ["svm-train", "svm-train -b 1", "liblinear-train -C"])
def test_a_fold_may_be_left_with_one_label(ours, command):
    Path("rows").write_text("1 1:1\n1 1:2\n1 1:3\n2 1:-5\n")
    assert "75%" in ours(f"{command} -q -v 9 rows")


@pytest.mark.parametrize(
    ("command", "warning"),
    [
        ("svm-train -t 0 -g 2 two", "-g has no effect on the linear kernel"),
        ("svm-train -s 1 -w1 2 two", "-w has no effect on nu_svc"),
        ("svm-train -w4 2 two", "-w4 has no effect: no row"),
        ("liblinear-train -p 1 two", "-p has no effect on L2R_L2LOSS_SVC_DUAL"),
    ],
)
def test_a_flag_that_is_no_part_of_the_problem_is_named(ours, command, warning):
    ours(command)
    assert warning in ours.stderr


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("svm-train", "and then the files DATA [MODEL]"),
        ("svm-train -x 1 two", "There is no flag -x"),
        ("svm-train -w 2 two", "There is no flag -w. The flags are"),
        ("svm-train -c two", "-c takes a number above 0, not 'two'"),
        ("svm-train -w1 0 two", "-w1 takes a number above 0"),
        ("liblinear-train -w1 1e308 -w1 9 two", "The values of -w1 multiply to inf"),
        ("svm-train -c", "-c takes a number above 0"),
        ("svm-train -g nan two", "-g takes"),
        ("svm-train -d 2.5 two", "-d takes a whole number"),
        ("svm-train -s 5 two", "-s takes one of 0, 1, 2, 3, 4"),
        ("svm-train -v 1 two", "-v takes a whole number, 2 or more"),
        ("svm-train two -q", "-q comes after the file two"),
        ("svm-train two two", "The output two is also an input"),
        ("svm-train absent", "absent cannot be read"),
        ("svm-train real", "real, row 1: the label"),
        ("svm-train -t 4 two", "two, row 1: under -t 4"),
        ("svm-train -s 1 -n 1 four", "nu is infeasible"),
        ("svm-train -s 2 -b 1 -n 1 rows", "-b 1 needs 5 training rows"),
        ("svm-train table", "table, row 1: the label 'a,b' is not a number"),
        ("svm-predict rows model model", "The output model is also an input"),
        ("svm-predict model rows out", "line 1 has the unknown key '5'"),
        ("liblinear-predict rows model out", "line 1 has the unknown key 'svm_type'"),
        ("liblinear-train -R -s 0 two", "needs -B 1"),
        ("liblinear-train -R -B 1 two", "-R needs -s to be one of 0, 2, 5, 6, 11"),
        ("liblinear-train -C -s 1 two", "-C needs -s"),
        ("liblinear-train -s 21 -B 1 two", "-B does not apply"),
        ("liblinear-train two-gram", "has a feature of index 0"),
    ],
)
def test_a_mistake_is_refused_by_name(ours, command, message):
    Path("rows").write_text(ROWS)
    Path("model").write_text(SVM_MODEL)
    Path("table").write_text("a,b\n1,2\n")
    assert message in ours(command, status=1)


@pytest.mark.parametrize("program", MODELS)
def test_probabilities_need_a_model_that_has_them(ours, program):
    ours(f"{program}-train two model")
    assert "-b 1" in ours(f"{program}-predict -b 1 two.t model out", status=1)


@pytest.mark.parametrize(
    ("program", "old", "new", "message"),
    [
        ("svm", "gamma 1\n", "", "it has no gamma line"),
        ("svm", "gamma 1", "gamma 1\ngamma 2", "line 5 repeats gamma"),
        ("svm", "gamma 1", "gamma -1", "a positive gamma"),
        ("svm", "rho 0 0 0", "rho 0 0", "rho has 2 values, and needs 3"),
        ("svm", "nr_sv 1 1 1", "nr_sv 1 1 2", "nr_sv does not add up"),
        ("svm", "nr_sv 1 1 1", "nr_sv 3 1 -1", "nr_sv has a value below 0"),
        ("svm", "-1 -1 3:1\n", "", "its header promises 3 lines, not 2"),
        ("svm", "-1 1 2:1", "-1 2:1", "line 15 has a coefficient that is not"),
        ("svm", "2:1", "2:x", "model, line 15: the value in '2:x'"),
        ("svm", "polynomial", "precomputed", "lacks its 0:SERIAL"),
        ("liblinear", "L2R_LR", "SGD", "solver_type is 'SGD'"),
        ("liblinear", "label 5", "label 5.5", "not a 32-bit integer"),
        ("liblinear", "bias 1", "bias -1", "its header promises 3 lines, not 4"),
        ("liblinear", "0 1 0", "0 1", "line 8 does not have 3 coefficients"),
        ("liblinear", "1 0 0", "1e308 0 0", "too large to compute with"),
    ],
)
def test_a_malformed_model_is_refused(ours, program, old, new, message):
    Path("model").write_text(MODELS[program].replace(old, new))
    Path("rows").write_text(ROWS)
    assert message in ours(f"{program}-predict rows model out", status=1)
    assert not Path("out").exists()


@pytest.mark.parametrize("program", MODELS)
def test_a_damaged_model_predicts_or_is_refused(program, fuzz_seed, capsys):
    words = ["", "\n", "\xff", "\0", "#", "SV", "w", "one_class", "nu_svr", "MCSVM_CS"]
    words += ["rbf", "linear", "sigmoid", "precomputed", "0:1", "0:9", "3:1e308", "99999:1"]
    words += ["0", "1", "2", "-1", "0.5", "1e308", "-1e308", "1e-320", "nan", "2147483647"]
    words += ["99999999999", "99999999999:1"]
    generator = random.Random(fuzz_seed)
    Path("rows").write_text(ROWS)
    statuses = set()
    for _ in range(150):
        tokens = re.split(r"(\s)", MODELS[program])
        for _ in range(generator.randint(1, 3)):
            tokens[generator.randrange(len(tokens) // 2) * 2] = generator.choice(words)
        Path("model").write_text("".join(tokens), "latin-1")
        status = run([f"{program}-predict", "-b", generator.choice("01"), "rows", "model", "out"])
        assert capsys.readouterr().err.startswith("Error: ") == bool(status)
        assert status or "nan" not in Path("out").read_text()
        statuses.add(status)
    assert statuses == {0, 1}


def test_a_model_of_many_blocks_is_read_exactly_and_its_lines_are_counted(ours):
    values = np.random.default_rng(0).normal(size=40_000).tolist()
    header = f"solver_type L2R_L2LOSS_SVR\nnr_feature {len(values)}\nbias -1\nw\n"
    text = header + "".join(f"\t{value:+.17g}  \n" for value in values)
    Path("model").write_text(text)
    Path("rows").write_text("0 1:1\n0 40000:1\n")
    ours("liblinear-predict rows model out")
    assert np.loadtxt("out").tolist() == [values[0], values[-1]]
    Path("model").write_text(text + "1 2\n")
    assert "line 40005 does not have 1" in ours("liblinear-predict rows model out", status=1)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("program", MODELS)
def test_any_arguments_give_a_run_or_a_message(program, fuzz_seed, capsys):
    flags = {"svm": "bcdeghmnprstv", "liblinear": "Bcenpssv"}[program]
    flags = [*(f"-{letter}" for letter in flags), "-w1", "-w1", "-w-7"]
    values = [*"0111223345", "0.5", "11", "13", "21", "1000", "-1", "1e-30", "1e30"]
    values += ["1e308", "1e-320", "nan", "", "٣"]
    words = [
        "-q",
        "-R",
        "-C",
        "--",
        "-w",
        "-w1.5",
        "--c=1",
        "-c1",
        "~no such user",
        ".",
        "",
        "é" * 300,
    ]
    generator = random.Random(fuzz_seed)
    Path("rows").write_text("".join(f"{k % 2} 1:{k % 2 + k / 20} 2:{k % 3}\n" for k in range(12)))
    Path("model").write_text(MODELS[program])
    statuses = set()
    for _ in range(100):
        arguments = [f"{program}-train"]
        for _ in range(generator.randint(0, 3)):
            arguments += [generator.choice(flags), generator.choice(values)]
        arguments += ["rows", "out"]
        if generator.random() < 0.2:
            arguments = [
                f"{program}-predict",
                "-b",
                generator.choice(values),
                "rows",
                "model",
                "out",
            ]
        if generator.random() < 0.4:
            place = generator.randint(1, len(arguments))
            arguments[place : place + generator.randrange(2)] = [generator.choice(words)]
        status = run(arguments)
        printed = capsys.readouterr()
        assert bool(re.search("^Error: .", printed.err, re.MULTILINE)) == bool(status), arguments
        statuses.add(status)
    assert statuses == {0, 1}

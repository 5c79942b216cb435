"""``mistakes=`` finds wrong labels, and says where each is."""

import os

import numpy as np
import polars as pl
import pytest

from widemargin import InputError, save, train
from widemargin.cli.main import run
from widemargin.model_selection.learner import Capabilities
from widemargin.pipeline.learners import LinearLearner

WRONG = [7, 100, 238]


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def points(names="abc"):
    """Return classes that are far apart, with a wrong label in each of the rows `WRONG`."""
    random = np.random.default_rng(0)
    codes = np.arange(240) % len(names)
    x, y = (8 * np.eye(3)[codes, :2] + random.normal(size=(240, 2))).round(3).T
    codes[WRONG] = (codes[WRONG] + 1) % len(names)
    ids = [f"{k:05}" for k in range(240)]
    return pl.DataFrame({"id": ids, "x": x, "y": y, "label": np.array([*names])[codes]})


def mistakes(source, target="label", **options):
    train(source, target, mistakes="found.csv", **options)
    return pl.read_csv("found.csv", schema_overrides={"id": pl.String})


def first_rows(found, n_rows=3):
    return sorted(found["row"][:n_rows] - 1)


@pytest.mark.parametrize("model", [None, "svm", "knn", "adaboost", "perceptron", "sgd"])
def test_wrong_labels_come_first_and_a_class_of_one_row_is_among_them(model):
    table = points()
    table[50, "label"] = "typo"
    found = mistakes(table, model=model)
    assert first_rows(found, 4) == sorted([*WRONG, 50])
    assert found["given"].equals(found["label"])
    assert (found["probability"] > found["given_probability"]).all()


def test_every_row_is_predicted_though_tuning_holds_out_few(monkeypatch):
    monkeypatch.setattr(LinearLearner, "capabilities", Capabilities(max_held_out=10))
    assert first_rows(mistakes(points())) == WRONG


@pytest.mark.parametrize(
    "options", [{}, {"time": "k"}, {"group": "k"}, {"weight": "k"}, {"cost": {"a": 1000}}]
)
def test_two_classes(options):
    table = points("ab").with_columns(k=1 + pl.int_range(240) // 2)
    found = mistakes(table, **options)
    assert first_rows(found) == WRONG
    assert (found["given"] != found["predicted"]).all()


def test_a_row_is_found_by_its_file_and_line_and_is_copied_as_text(tmp_path):
    table = points().with_columns(row=pl.lit("=1+1"))
    table[3, "label"] = None
    (tmp_path / "1.csv").write_text(table[:120].write_csv().replace("\n00005", "\n\n00005"))
    table[120:, ::-1].write_csv("2.csv")
    found = mistakes(["1.csv", "2.csv"], ignore="row")[:3].sort("row")
    assert found["place"].to_list() == ["1.csv, line 10", "1.csv, line 103", "2.csv, line 120"]
    assert found["id", "x", "y", "label"].equals(table[WRONG, :4])
    assert first_rows(found) == WRONG
    assert found[:, -1].to_list() == ["'=1+1"] * 3


def test_a_libsvm_file_has_row_numbers(tmp_path):
    lines = (f"{label} 1:{x} 2:{y}\n" for _, x, y, label in points("123").rows())
    (tmp_path / "rows").write_text("".join(lines))
    assert first_rows(mistakes("rows", None)) == WRONG


def test_multilabel_rows_name_the_disputed_label():
    table = points(("a", "b", "a,b"))
    table[30, "label"] = "b"
    table[60, "label"] = "a,rare"
    found = mistakes(table, task="multilabel")
    assert first_rows(found, 4) == sorted([*WRONG, 30])
    assert found.filter(row=8)["given", "predicted", "disputed"].row(0) == ("a,b", "b", "a")


def test_regression_lists_outlying_errors():
    table = points().with_columns(label=2 * pl.col("x") + np.random.default_rng(1).random(240))
    table[20, "label"] += 9
    found = mistakes(table)
    assert (found["row"][0], found["error"][0]) == (21, pytest.approx(-9, abs=1))
    assert len(found) < 12


def test_without_disputes_there_is_only_a_header():
    found = mistakes(points().filter(~pl.int_range(240).is_in(WRONG)))
    assert found.is_empty()
    assert found.columns[:4] == ["row", "place", "given", "predicted"]


@pytest.mark.parametrize("names", ["ab", "abc"])
def test_the_model_is_unchanged(names, tmp_path):
    save(train(points(names), "label"), "plain.wm")
    save(train(points(names), "label", mistakes="found.csv"), "checked.wm")
    assert (tmp_path / "plain.wm").read_bytes() == (tmp_path / "checked.wm").read_bytes()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("rows.csv", "also an input"),
        ("m.wm", "both name"),
        ("found.xlsx", "written as CSV"),
        ("absent/found.csv", "no folder"),
    ],
)
def test_a_bad_output_is_refused_before_training(name, message, capsys, tmp_path):
    points().write_csv("rows.csv")
    assert run(["train", "rows.csv", "--target", "label", "-o", "m.wm", "--mistakes", name]) == 1
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["rows.csv"]
    assert (tmp_path / "rows.csv").read_text() == points().write_csv()


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_refused():
    os.mkfifo("pipe")
    with pytest.raises(InputError, match=r"mistakes=.*pipe"):
        mistakes("pipe")

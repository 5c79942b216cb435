"""Exported models, run by onnxruntime, give what `predict` gives."""

from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnxruntime.capi.onnxruntime_pybind11_state import RuntimeException

import widemargin
from widemargin import InputError
from widemargin.cli import main
from widemargin.preprocessing.categorical import spell
from widemargin.svm.low_rank.model import LandmarkModel
from widemargin.tasks.classification import Classification

DEBT, HOME = 'debt "net"', "住房's"
HOMES = ["Own", "For rent", "自有", "Café (a+b)", "İzmir", "οδος", "ｶﾞｽ"]
SPELLINGS = [
    *("OWN", " own\u3000", "Ｏｗｎ", "own.", "own..", "owner", "FORRENT", "for  rent", "自 有。"),
    *("CAFE\u0301 (A+B)", "cafe (a+b)", "café aab", "İZMIR", "izmir", "ΟΔΟΣ", "ガス"),
    *("boat", "?", " NA ", "na", None),
]
SVM = {"C": 4.0, "gamma": 0.5}


@pytest.fixture(scope="module")
def table():
    random, n = np.random.default_rng(0), 600
    debt, home = random.lognormal(2, 1, n).round(1), random.choice(HOMES, n)
    lates = random.choice([0.0, 1, 2, 3, 4, 98], n)
    age, branch = random.integers(18, 80, n).astype(float), random.choice([1.0, 2.5, 7], n)
    risk = np.log(debt) + (lates == 98) + (branch == 7) + random.normal(0, 0.4, n)
    risk += 2 * ((age > 45) ^ np.isin(home, HOMES[:3])) + 2 * ((age > 30) & (lates > 2))
    columns = {DEBT: debt, HOME: home, "lates": lates, "age": age, "branch": branch}
    columns |= {"insured": random.random(n) < 0.5, "zip_code": 10_000 + age // 10}
    frame = pl.DataFrame(columns | {"risk": risk})
    return frame.with_columns(
        pl.when(pl.Series(random.random(n) > 0.1)).then(name).alias(name)
        for name in (DEBT, HOME, "branch", "zip_code")
    )


def with_target(table, kind):
    risk = table["risk"].to_numpy()
    ranks = risk.argsort().argsort() / len(risk)
    target = {
        "two": np.where(ranks > 0.7, "bad", "good"),
        "four": (4 * ranks).astype(int),
        "number": risk,
        "labels": np.array(["a", "a,b", "b,c", "a,b,c"])[(4 * ranks).astype(int)],
    }[kind]
    return table.drop("risk").with_columns(y=target)


def train(table, kind, **options):
    options |= {"special": {"lates": [96, 98]}, "types": {"branch": "category"}}
    if kind == "labels":
        options["task"] = "multilabel"
    return widemargin.train(with_target(table, kind), target="y", **options)


def with_odd_values(model, frame):
    """Add rows in which one column has an unusual value."""
    frame = frame.select(model.columns).cast({pl.selectors.numeric(): pl.Float64})
    rows = [frame]
    for column in frame:
        if column.dtype == pl.String:
            odd = [*SPELLINGS, *column.unique().sort().str.to_uppercase()]
        elif column.dtype == pl.Float64:
            odd = [None, 96, 98, -1e300, 1e300, column.min() - 3, 2 * column.max(), 0.5]
        else:
            continue
        rows.append(frame.head(len(odd)).with_columns(pl.Series(column.name, odd, column.dtype)))
    return pl.concat(rows)


def run(model, frame):
    exported = widemargin.export(model, format="onnx")
    onnx.checker.check_model(exported, full_check=True)
    session = onnxruntime.InferenceSession(exported)
    feed = {
        column.name: frame[column.name].cast(pl.Float64).to_numpy()
        if column.type == "tensor(double)"
        else spell(frame[column.name]).fill_null("").to_numpy()
        for column in session.get_inputs()
    }
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feed), strict=True))


def assert_agrees(model, frame):
    found, expected = run(model, frame), pl.concat(model.predict_tables(frame))
    assert list(found) == expected.columns
    for column in expected:
        if column.dtype == pl.Float64:
            rtol = 0 if column.name.startswith("probability") else 1e-6
            assert_allclose(found[column.name], column, rtol=rtol, atol=1e-6)
        elif isinstance(model.task, Classification):
            assert_array_equal(found[column.name], model.predict(frame))
        else:
            assert found[column.name].tolist() == column.fill_null("").to_list()


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("two", {"model": "logistic", "points": "600:50:20", "cost": {"bad": 4}}),
        ("two", {"model": "linear-svm", "max_false_positives": 0.05}),
        ("four", {"model": "logistic", "max_false_positives": {1: 0.02}, "cost": {1: 3, 2: 2}}),
        ("number", {"model": "linear-regression"}),
        ("labels", {"model": "logistic"}),
        ("two", {"model": "adaboost", "parameters": {"max_depth": 1}}),
        ("four", {"model": "adaboost", "parameters": {"max_depth": 1}}),
        ("two", {"model": "svm", "parameters": SVM}),
        ("four", {"model": "svm", "parameters": SVM}),
        ("four", {"model": "svm", "parameters": SVM | {"kernel": "poly", "multi_class": "ovr"}}),
        ("number", {"model": "svm", "parameters": SVM}),
    ],
    ids=str,
)
def test_each_learner_and_decision_rule(table, kind, options):
    model = train(table, kind, **options)
    assert_agrees(model, with_odd_values(model, table))


def test_a_bare_number_matches_the_category_that_adds_a_unit():
    frame = pl.DataFrame({"term": ["36 months", "60 months"] * 20, "y": ["good", "bad"] * 20})
    model = widemargin.train(frame, "y", model="logistic")
    assert_agrees(model, pl.DataFrame({"term": ["60", " ３６", "48", "60 Months"]}))


@pytest.mark.parametrize("kind", ["two", "number"])
def test_an_additive_model_with_pairs(table, kind):
    model = train(table, kind, model="additive", pairs=3)
    assert len(model.encoder.pairs)
    assert_agrees(model, with_odd_values(model, table))


def test_a_low_rank_svm(table):
    parameters = {"C": 1.0, "gamma": 0.05, "solver": "low_rank"}
    model = train(table, "four", model="svm", parameters=parameters)
    assert isinstance(model.predictor, LandmarkModel)
    assert_agrees(model, with_odd_values(model, table))


@pytest.mark.parametrize(
    "options", [{"points": "600:50:20", "pairs": 2}, {"model": "svm", "parameters": SVM}], ids=str
)
def test_german_credit(data_file, options):
    path = data_file("credit/german_credit.csv")
    model = widemargin.train(path, target="default", **options)
    assert_agrees(model, with_odd_values(model, pl.read_csv(path)))


@pytest.fixture(scope="module")
def logistic(table):
    return train(table, "two", model="logistic")


@pytest.mark.parametrize("n_rows", [0, 1])
def test_few_rows(table, logistic, n_rows):
    found = run(logistic, table.head(n_rows))
    assert_allclose(found["probability_bad"], logistic.predict_proba(table)[:n_rows, 0], atol=1e-6)


def test_the_command_writes_named_and_typed_inputs(logistic, tmp_path):
    saved, exported = str(tmp_path / "model.wm"), str(tmp_path / "model.onnx")
    widemargin.save(logistic, saved)
    assert main.run(["export", saved, "--format", "onnx", "-o", exported]) == 0
    inputs = onnxruntime.InferenceSession(exported).get_inputs()
    assert "zip_code" in logistic.encoder.categories.names
    assert {column.name: column.type for column in inputs} == {
        **dict.fromkeys([DEBT, "lates", "age", "zip_code"], "tensor(double)"),
        **dict.fromkeys([HOME, "branch", "insured"], "tensor(string)"),
    }


def test_the_command_writes_no_bytes_to_a_terminal(logistic, tmp_path, monkeypatch, capsys):
    widemargin.save(logistic, tmp_path / "model.wm")
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    assert main.run(["export", str(tmp_path / "model.wm"), "--format", "onnx"]) != 0
    assert "-o model.onnx" in capsys.readouterr().err


def test_a_model_that_learn_continued(table, tmp_path):
    widemargin.save(train(table, "two", model="sgd"), tmp_path / "model.wm")
    widemargin.learn(tmp_path / "model.wm", with_target(table, "two"))
    model = widemargin.load(tmp_path / "model.wm")
    assert_agrees(model, with_odd_values(model, table))


def test_booleans_may_be_digits(table, logistic):
    assert_agrees(logistic, table.cast({"insured": pl.Int8}))


def test_the_stricter_matching_of_format_1(table, logistic):
    categories = replace(logistic.encoder.categories, matching="nfc_lowercase_no_spaces")
    model = replace(logistic, encoder=replace(logistic.encoder, categories=categories))
    assert_agrees(model, with_odd_values(model, table))


def test_an_input_keeps_a_name_that_an_output_or_a_node_would_have(loans):
    loans = loans.rename({"debt": "score", "age": "_1"})
    model = widemargin.train(loans, target="outcome", model="logistic", points="600:50:20")
    (expected,) = model.predict_tables(loans)
    assert_allclose(run(model, loans)["score (2)"], expected["score"], rtol=1e-6)


def test_a_column_of_numbers_and_words(loans, tmp_path):
    debt = loans["debt"].cast(pl.String).scatter(range(0, 300, 10), "Undisclosed")
    loans = loans.with_columns(debt.scatter([1, 2], ["n/a", " -1e2 "]))
    loans.write_csv(tmp_path / "loans.csv")
    model = widemargin.train(tmp_path / "loans.csv", target="outcome", model="logistic")
    assert "debt (word)" in model.columns
    assert_agrees(model, loans)
    with pytest.raises(RuntimeException, match="Cast"):
        run(model, loans.with_columns(debt=pl.lit("5,000")))


def test_what_onnx_cannot_express_is_refused_by_name(loans):
    loans = loans.with_columns(day=pl.format("2020-01-{}", pl.col("age") % 18 + 10))
    for options, cause in [
        ({"model": "knn"}, "this knn model"),
        ({"model": "logistic", "types": {"home": "text"}}, "the text in 'home'"),
        ({"model": "logistic", "types": {"day": "date"}}, "the dates in 'day'"),
    ]:
        model = widemargin.train(loans, target="outcome", **options)
        with pytest.raises(InputError, match=f"ONNX cannot express {cause}"):
            widemargin.export(model, format="onnx")


@pytest.mark.parametrize("option", [{"dialect": "sqlite"}, {"table": "loans"}, {"keep": "age"}])
def test_the_options_of_sql_are_refused(logistic, option):
    with pytest.raises(InputError, match=f"{next(iter(option))}.* is for SQL"):
        widemargin.export(logistic, format="onnx", **option)


def test_the_name_of_the_file_sets_the_default_format(logistic, tmp_path):
    path = tmp_path / "model.onnx"
    widemargin.export(logistic, path)
    assert path.read_bytes() == widemargin.export(logistic, format="onnx")
    assert widemargin.export(logistic, path, format="sql") == widemargin.export(logistic)

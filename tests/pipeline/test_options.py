"""Every option of `train`, on every training path, is honoured alike or refused by name."""

import inspect
from dataclasses import dataclass, field, fields
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from distributed import Client

from widemargin import InputError, learn, load, train
from widemargin.io.options import ReadOptions
from widemargin.linear.sharded.newton import NewtonState
from widemargin.serialization.checkpoint import Checkpoint

PATHS = ("memory", "out of core", "cluster", "learn")


@pytest.fixture(scope="module")
def client():
    # Without an address it would take port 8787, which another test process may hold.
    address = "127.0.0.1:0"
    with Client(
        processes=False, n_workers=2, threads_per_worker=1, dashboard_address=address
    ) as own:
        yield own


@pytest.fixture(scope="module")
def table():
    """Enough rows to outgrow a budget of 1MB."""
    random = np.random.default_rng(0)
    debt = random.gamma(2, 10, 6000).round(1)
    code = random.integers(1, 5, 6000)
    is_bad = debt / 10 + (code == 2) + random.normal(0, 0.5, 6000) > 3
    home = random.choice(["own", "rent", "café"], 6000)
    outcome = np.where(is_bad, "bad", "good")
    return pl.DataFrame({"debt": debt, "code": code, "home": home, "outcome": outcome})


def as_csv(table, path):
    table.write_csv(path)


def reads_the_table(model, _):
    return model.columns == ("debt", "code", "home") and model.training.rows == 6000


@dataclass
class Case:
    """A value of one option, how to see that it was honoured, and where it is refused."""

    value: object
    is_honoured: object = reads_the_table
    refused_on: tuple = ()
    write: object = as_csv
    others: dict = field(default_factory=dict)
    on_stderr: tuple = ()


def with_title(table, path):
    path.write_text("a,b,c,d\n" + table.write_csv(), "utf-8")


def on_two_sheets(table, path):
    import xlsxwriter

    with xlsxwriter.Workbook(path) as book:
        table.head(100).write_excel(book, "first")
        table.write_excel(book, "second")


def with_stale_checkpoint(table, path):
    as_csv(table, path)
    checkpoint = Checkpoint(path.with_name("progress"), "other rows")
    checkpoint.note("final", NewtonState(np.zeros((3, 1)), 0.0))
    checkpoint.save()


def uses_the_checkpoint(model, _):
    """A fit over blocks removes its checkpoint as it ends. A fit in memory has none."""
    is_over_blocks = "passes" in model.training.history[0]
    return Path("progress").exists() != is_over_blocks


def share_predicted_bad(model, table):
    return np.mean(model.predict(table.filter(outcome="good")) == "bad")


def is_not_a_feature(validation):
    def is_honoured(model, _):
        is_told = model.training.estimate is None or validation in model.training.validation
        return model.columns == ("debt", "home") and is_told

    return is_honoured


def intercept(model):
    return getattr(model.predictor, "stored", model.predictor).intercept


CASES = [
    ("target", Case("home", lambda model, _: model.schema.target == "home")),
    ("model", Case("logistic", lambda m, _: m.training.learner == "logistic", ("learn",))),
    ("model", Case("sgd", lambda m, _: m.training.learner == "sgd", ("out of core", "cluster"))),
    (
        "task",
        Case(
            "regression",
            lambda model, _: model.task.name == "regression",
            others={"target": "code"},
        ),
    ),
    (
        "parameters",
        Case({"fit_intercept": False}, lambda model, _: not intercept(model).any()),
    ),
    (
        "parameters",
        Case(
            {"class_weight": {"bad": 50}},
            lambda model, table: share_predicted_bad(model, table) > 0.15,
            ("learn",),
        ),
    ),
    ("cost", Case({"bad": 50}, lambda m, table: share_predicted_bad(m, table) > 0.15, ("learn",))),
    (
        "max_false_positives",
        Case(0.01, lambda m, table: share_predicted_bad(m, table) < 0.015, ("learn",)),
    ),
    ("positive", Case("good", lambda model, _: model.task.event == "good", ("learn",))),
    ("points", Case("600:50:20", lambda m, t: "score" in next(m.predict_tables(t)), ("learn",))),
    ("ignore", Case(["code"], lambda model, _: model.columns == ("debt", "home"))),
    ("types", Case({"code": "category"}, lambda m, _: m.schema.columns[1].dtype == "string")),
    (
        "special",
        Case(
            {"code": [3, 4]},
            lambda model, _: (
                model.encoder.numbers[1].feature_names() == ["code", "code = 3", "code = 4"]
            ),
            ("learn",),
            others={"types": {"code": "number"}},
        ),
    ),
    ("group", Case("code", is_not_a_feature("with the same 'code'"), ("learn",))),
    ("time", Case("code", is_not_a_feature("later values of 'code'"), ("learn",))),
    ("weight", Case("code", is_not_a_feature("weighted by 'code'"))),
    ("map_label", Case({"bad": "late"}, lambda m, _: m.classes_.tolist() == ["good", "late"])),
    (
        "monotone",
        Case(
            {"debt": "up"}, lambda m, _: m.training.parameters["monotone"] == "debt up", PATHS[1:]
        ),
    ),
    ("pairs", Case(1, lambda model, _: model.training.learner == "additive", PATHS[1:])),
    ("memory", Case("1MB", lambda model, _: "passes" in model.training.history[0], ("learn",))),
    ("cluster", Case(Client, lambda model, _: "passes" in model.training.history[0], ("learn",))),
    ("checkpoint", Case("progress", uses_the_checkpoint, ("learn",), with_stale_checkpoint)),
    (
        "mistakes",
        Case("doubts.csv", lambda *_: pl.read_csv("doubts.csv")["given"].len() > 100, PATHS[1:]),
    ),
    ("verbose", Case(True, refused_on=("learn",), on_stderr=("Tuning", "Fitting"))),
    (
        "encoding",
        Case(
            "cp437",
            lambda model, _: model.schema.encoding == "cp437",
            write=lambda table, path: path.write_text(table.write_csv(), "cp437"),
        ),
    ),
    ("separator", Case("pipe", write=lambda table, path: table.write_csv(path, separator="|"))),
    (
        "decimal",
        Case(
            ",",
            lambda model, table: model.schema.decimal == "," and reads_the_table(model, table),
            write=lambda table, path: table.write_csv(path, separator=";", decimal_comma=True),
        ),
    ),
    (
        "header",
        Case(
            False,
            lambda model, _: model.training.rows == 6000,
            write=lambda table, path: table.write_csv(path, include_header=False),
            others={"target": 4},
        ),
    ),
    ("skip", Case(1, write=with_title)),
    (
        "quotes",
        Case(
            False,
            lambda model, _: model.classes_.tolist() == ['"bad', '"good'],
            write=lambda table, path: table.with_columns(outcome='"' + pl.col("outcome")).write_csv(
                path, quote_style="never"
            ),
        ),
    ),
    ("sheet", Case("second", write=on_two_sheets)),
]


def test_every_option_has_a_case():
    options = inspect.signature(train).parameters.keys() - {"source", "read_options"}
    assert {name for name, _ in CASES} == options | {field.name for field in fields(ReadOptions)}


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(("name", "case"), CASES, ids=[name for name, _ in CASES])
def test_an_option_is_honoured_or_refused_by_name(
    name, case, path, table, client, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    case.write(table, tmp_path / "rows")
    options = {"target": "outcome", name: client if case.value is Client else case.value}
    options |= case.others

    def run():
        if path == "learn":
            learn("model.wm", "rows", **options)
            return load("model.wm")
        where = {"memory": {}, "out of core": {"memory": "1MB"}, "cluster": {"cluster": client}}
        if path != "memory" and "model" not in options:  # each value of C costs many passes
            options["parameters"] = {"C": 0.1} | options.get("parameters", {})
        model = train("rows", **where[path] | options)
        assert path == "memory" or "passes" in model.training.history[0]
        return model

    if path in case.refused_on:
        with pytest.raises(InputError, match=f"{name}="):
            run()
    else:
        assert case.is_honoured(run(), table)
        printed = capsys.readouterr().err
        assert all(text in printed for text in case.on_stderr)


def test_an_unknown_keyword_is_refused_by_name(table):
    with pytest.raises(InputError, match=r"no option 'C'.*parameters=\{'C': 10\}"):
        train(table, "outcome", C=10)

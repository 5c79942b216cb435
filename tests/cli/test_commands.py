import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import widemargin
from widemargin.cli.main import run


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch, loans):
    """Run a command in a folder that holds loans.csv and a model of it, and return its output."""

    def call(*arguments, status=0):
        assert run(arguments) == status
        return capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    loans.write_csv("loans.csv")
    call("train", "loans.csv", "--target", "outcome", "-o", "loans.wm")
    return call


def test_train_prints_a_summary(cli):
    printed = cli("train", "loans.csv", "--target", "4", "--set", "C=2", "-o", "m.wm").out
    for text in ("300 rows: comma-separated", "Categories: home", "C=2", "converged", "Accuracy"):
        assert text in printed


def test_evaluate_prints_each_metric_with_its_interval_and_baseline(cli):
    metrics = widemargin.load("loans.wm").evaluate("loans.csv")
    low, high = metrics.brier_interval
    printed = cli("evaluate", "loans.wm", "loans.csv").out
    assert (
        f"Brier score  {metrics.brier:.4f} (95% interval {low:.4f} to {high:.4f}); "
        f"baseline {metrics.baseline_brier:.4f}\n"
    ) in printed
    assert "Predicted rate" in printed


def test_json_is_one_object(cli):
    options = ["--target", "outcome", "--set", "loss=hinge", "--set", "C=1", "--json"]
    trained = json.loads(cli("train", "loans.csv", *options, "-o", "m.wm").out)
    assert (trained["rows"], trained["parameters"]) == (300, {"loss": "hinge", "C": 1})
    assert trained["certificate"]["gap"] <= 1e-4
    measured = json.loads(cli("evaluate", "m.wm", "loans.csv", "--json").out)
    assert measured["roc_auc"] == widemargin.load("m.wm").evaluate("loans.csv").roc_auc


def test_predict_writes_a_line_for_each_row(cli, loans):
    loans.select("age", "home", "debt").write_csv("new.csv", separator=";")
    printed = cli("predict", "loans.wm", "new.csv").out
    assert cli("predict", "loans.wm", "new.csv", "-o", "out.csv", "--json").out == '{"rows": 300}\n'
    table = pl.read_csv("out.csv")
    model = widemargin.load("loans.wm")
    assert Path("out.csv").read_text() == printed
    assert table.columns == ["prediction", "probability_bad", "probability_good"]
    assert table["prediction"].to_list() == model.predict(loans).tolist()
    assert table["probability_bad"].to_list() == model.predict_proba(loans)[:, 0].tolist()


def test_a_count_of_one_is_singular(cli, loans):
    loans[:1].write_csv("one.csv")
    assert "1 row: error" in cli("learn", "loans.wm", "one.csv").err
    cli("report", "loans.wm", "one.csv", "-o", "page.html")
    assert "measured on 1 row of" in Path("page.html").read_text("utf-8")


def test_reasons_for_three_classes_point_to_explain(cli):
    cli("train", "loans.csv", "--target", "home", "--set", "C=1", "-o", "m.wm")
    assert "Use explain" in cli("predict", "m.wm", "loans.csv", "--reasons", "2", status=1).err


def test_labels_are_escaped_for_terminals_and_spreadsheets(cli, loans):
    labels = {"bad": "=2+2", "good": "\x1bc[b]"}
    loans.with_columns(pl.col("outcome").replace(labels)).write_parquet("odd")
    printed = cli("train", "odd", "--target", "outcome", "-o", "m.wm").out
    assert r"\x1bc[b]" in printed
    rows = csv.DictReader(io.StringIO(cli("predict", "m.wm", "odd").out))
    assert {row["prediction"] for row in rows} == {"'=2+2", "\x1bc[b]"}


def test_a_label_may_begin_with_a_sign(cli, loans):
    loans.with_columns(pl.col("outcome").replace({"bad": "-1", "good": "<=1"})).write_csv("new.csv")
    label_map = ["--map-label", "-1=bad", "--map-label", "<=1=good"]
    assert cli("evaluate", "loans.wm", "new.csv", *label_map) == cli(
        "evaluate", "loans.wm", "loans.csv"
    )


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train absent.csv -o old", "absent.csv"),
        ("train empty.csv -o old", "empty.csv"),
        ("train loans.csv -o old", "Likely: 'outcome'"),
        ("train loans.csv --target outcom -o old", "Did you mean 'outcome'"),
        ("train one.csv --target outcome -o old", "only one class"),
        ("train ragged.csv --target outcome -o old", "line 302"),
        ("train loans.csv --target outcome --set c=1 -o old", "Did you mean C"),
        ("train loans.csv --target outcome --set C=big -o old", "C must be a positive number"),
        ("train loans.csv --target outcome --set C -o old", "like C=10"),
        ("train loans.csv --target outcome --set random_state=x -o old", "random_state"),
        ("train loans.csv --target outcome --set class_weight={'x':1} -o old", "class_weight"),
        ("train loans.csv --target outcome --set class_weight={'bad':'x'} -o old", "class_weight"),
        ("train loans.csv --target outcome --model tree -o old", "Choose from: linear-svm"),
        ("train loans.csv --target outcome -o loans.csv", "is also an input"),
        ("train loans.csv --target outcome -o nowhere/m.wm", "there is no folder"),
        ("predict loans.csv loans.csv -o old", "not a widemargin model"),
        ("predict loans.csv loans.wm -o old", "loans.wm is a model, and loans.csv is not"),
        ("learn loans.csv loans.wm", "Give the model first"),
        ("learn laons.wm loans.csv", "a new one is started. Did you mean loans.wm?"),
        ("train loans.csv --target 4 --monotone 1=up --monotone debt=down -o old", "both up and"),
        ("predict absent.wm loans.csv -o old", "no model file absent.wm"),
        ("predict loans.wm narrow.csv -o old", "'debt'"),
        ("predict loans.wm ragged.csv -o old", "line 302"),
        ("explain loans.wm --top 0 -o old", "--top 0 is too small"),
        ("explain loans.wm --keep age -o old", "need a file to explain"),
        ("evaluate loans.wm unlabelled.csv", "needs 'outcome'"),
    ],
)
def test_a_mistake_gets_a_message_and_changes_no_file(cli, loans, command, message):
    Path("old").write_text("old")
    Path("empty.csv").touch()
    Path("ragged.csv").write_text(loans.write_csv() + "1,own,2,good,3,4\n")
    loans.filter(outcome="bad").write_csv("one.csv")
    loans.drop("debt").write_csv("narrow.csv")
    loans.drop("outcome").write_csv("unlabelled.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    printed = cli(*command.split(), status=1)
    assert printed.out == ""
    assert message in printed.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("arguments", "not_imported"),
    [(["--help"], "numpy polars"), (["predict", "loans.wm", "loans.csv"], "sklearn numba scipy")],
)
def test_quick_commands_avoid_the_slow_imports(cli, arguments, not_imported):
    command = [sys.executable, "-X", "importtime", "-m", "widemargin", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.split("|")[-1].strip() for line in log.splitlines()}
    assert "widemargin.cli.main" in imported
    assert not imported & set(not_imported.split())


def test_a_closed_pipe_is_no_error(cli, loans):
    pl.concat([loans] * 100).write_csv("long.csv")
    command = [sys.executable, "-m", "widemargin", "predict", "loans.wm", "long.csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_costs_groups_explanations_and_a_report(cli):
    options = ["--target", "outcome", "--cost", "bad=5", "--model", "auto", "--ignore", "age"]
    printed = cli("train", "loans.csv", *options, "-o", "m.wm").out
    assert all(text in printed for text in ("Mean cost", "Ranking", "kept"))
    printed = cli("evaluate", "m.wm", "loans.csv", "--by", "age").out
    assert all(text in printed for text in ("Confusion matrix", "Brier", "The label good, by age"))
    measured = json.loads(
        cli("evaluate", "loans.wm", "loans.csv", "--cost", "bad=5", "--by", "2", "--json").out
    )
    assert measured["groups"]["home"]["rent"]["mean_cost"] < measured["baseline_cost"]
    assert "Points towards outcome = bad" in cli("explain", "m.wm").out
    assert "Row 300, age" in cli("explain", "m.wm", "loans.csv", "--keep", "age").out
    assert json.loads(cli("explain", "m.wm", "loans.csv", "--json").out)["rows"] == 300
    assert "Saved" in cli("report", "m.wm", "loans.csv", "-o", "report.html").out


def test_guesses_can_be_overridden(cli, loans):
    loans.write_csv("bare.csv", include_header=False, separator="|")
    options = ["--separator", "pipe", "--no-header", "--skip", "100", "--type", "3=category"]
    printed = cli(
        "train", "bare.csv", *options, "--max-false-positives", "bad=5%", "-o", "m.wm"
    ).out
    assert all(text in printed for text in ("200 rows", "column 2, column 3", "at most 5%"))


def test_cells_are_escaped_in_every_output(cli, loans):
    rows = loans.with_columns(
        home=pl.col("home").replace("rent", "=[red]\x1bcrent"), pad=pl.lit("x" * 40)
    ).rename({"home": "@home"})
    rows.write_csv("odd.csv")
    cli("train", "odd.csv", "--target", "outcome", "-o", "m.wm")
    for command in (
        ["explain", "m.wm"],
        ["explain", "m.wm", "odd.csv"],
        ["evaluate", "m.wm", "odd.csv", "--by", "2"],
    ):
        printed = cli(*command).out
        assert "\x1b" not in printed
        assert "=[red]\\x1bcrent" in printed
    for command in (
        ["explain", "m.wm"],
        ["explain", "m.wm", "odd.csv"],
        ["predict", "m.wm", "odd.csv", "--keep", "2"],
    ):
        cli(*command, "-o", "out.csv")
        cells = {
            cell for row in csv.reader(io.StringIO(Path("out.csv").read_text())) for cell in row
        }
        assert "'@home" in cells
        assert not any(cell.startswith(("=", "@")) for cell in cells)


def test_after_compiling_ahead_nothing_is_left_to_compile(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    assert "no model 'svn'" in cli("compile", "svn", status=1).err
    command = [sys.executable, "-m", "widemargin"]
    subprocess.run([*command, "compile", "perceptron"], check=True, capture_output=True)
    options = ["--target", "outcome", "--model", "perceptron", "-o", "m.wm"]
    training = subprocess.run([*command, "train", "loans.csv", *options], capture_output=True)
    assert training.returncode == 0
    assert b"Compiling" not in training.stderr


def test_the_columns_of_groups_times_weights_and_types_reach_the_library(cli, loans):
    rows = loans.with_columns(who=pl.int_range(300) // 3, day=pl.int_range(300), w=pl.col("age"))
    rows.write_csv("rows.csv")
    start = ["rows.csv", "--target", "outcome", "--weight", "w"]
    cli("train", *start, "--group", "who", "--time", "day", "-o", "m.wm")
    model = widemargin.load("m.wm")
    assert model.schema.row_roles == {"group": "who", "time": "day", "weight": "w"}
    for command in (["evaluate"], ["report", "-o", "page.html"]):
        printed = cli(*command, "m.wm", "rows.csv", "--weight", "w", "--json").out
        assert json.loads(printed)["brier"] == model.evaluate("rows.csv", weight="w").brier
    cli("learn", "new.wm", *start, "--type", "who=category")
    assert widemargin.load("new.wm").encoder.strings == ("home", "who")
    assert "does not take --time" in cli("learn", "m.wm", "rows.csv", "--time", "day", status=1).err

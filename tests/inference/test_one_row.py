"""One row at a time: the same answers as a batch gives, for every kind of model and of value."""

import datetime
import os
import pickle
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest

import widemargin
from widemargin.core.exceptions import InputError
from widemargin.io.reader import read_batches
from widemargin.io.row import RowReader
from widemargin.io.schema import Column, Schema
from widemargin.preprocessing.categorical import level_key, spelling_key
from widemargin.preprocessing.text import fit_text
from widemargin.preprocessing.tokenizer import Tokenizer

WORDS = [
    "paid",
    "late",
    "again",
    "on",
    "time",
    "always",
    "never",
    "café",
    "好吃",
    "难吃",
    "£5",
    "*",
    "free",
    "call",
    "now",
    "ok",
]
AWKWARD = {
    "debt": [
        None,
        np.nan,
        "n/a",
        " 12.5 ",
        "$1,500",
        -40,
        1e9,
        1e300,
        np.float32(3.3),
        True,
        "(3)",
    ],
    "lates": [98, "98", 96.0, None, 50, np.int8(2), Decimal(1)],
    "Home Town": ["OWN", " Rent. ", "ｏｗｎ", "boat", None, "", "NA", 7, np.nan, pd.NA],
    "trip": ["3 km", "1,200 km", "undisclosed", "Undisclosed", 4, None, "-"],
    "note": ["", None, "ＦＲＥＥ\u200b call CALL call", "好吃 * ok!", "zzz", "\ud83d", 5],
}


@cache
def table():
    random = np.random.default_rng(0)
    n = 400
    debt = np.where(random.random(n) < 0.02, 5000, random.gamma(2, 10, n).round(1))
    home = random.choice(["own", "rent", "free"], n)
    notes = [" ".join(random.choice(WORDS, 7)) for _ in range(n)]
    lates = random.choice([0, 1, 2, 3, 5, 98], n)
    risk = 4.0 * ((debt > 17) ^ (home == "rent")) + lates % 7 / 3 + random.normal(0, 0.5, n)
    risk += [2 * ("late" in note) for note in notes]
    return pl.DataFrame(
        {
            "debt": pl.Series(np.where(random.random(n) < 0.1, np.nan, debt), nan_to_null=True),
            "lates": lates,
            "Home Town": home,
            "trip": [f"{k} km" if k % 9 else "undisclosed" for k in random.integers(1, 900, n)],
            "note": notes,
            "two": np.where(risk > 3.5, "bad", "good"),
            "three": np.digitize(risk, [2, 5]),
            "risk": risk,
            "tags": [",".join(["x"] + ["y"] * int(r > 2) + ["z"] * int(r % 1 > 0.5)) for r in risk],
        }
    )


TABULAR = ["debt", "lates", "Home Town", "trip"]
MODELS = {
    "additive": ("two", TABULAR, {"special": {"lates": [96, 98]}, "cost": {"bad": 3}}),
    "three classes": ("three", [*TABULAR, "note"], {"model": "logistic"}),
    "regression": ("risk", TABULAR, {"special": {"lates": 98}}),
    "multilabel": ("tags", TABULAR, {"task": "multilabel", "model": "logistic"}),
    "text": ("two", ["note"], {"max_false_positives": 0.2}),
    "neighbours": ("two", [*TABULAR, "note"], {"model": "knn"}),
    "kernel": ("three", TABULAR, {"model": "svm"}),
    "boosting": ("two", TABULAR, {"model": "adaboost", "special": {"lates": 98}}),
}


@cache
def trained(name):
    target, columns, options = MODELS[name]
    return widemargin.train(table().select(*columns, target), target, **options)


@pytest.fixture(params=[*MODELS, "started", "continued"])
def model(request, tmp_path):
    if request.param in MODELS:
        return trained(request.param)
    if request.param == "continued":
        widemargin.save(trained("three classes"), tmp_path / "model.wm")
    widemargin.learn(tmp_path / "model.wm", table().select(*TABULAR, "note", "three"), "three")
    return widemargin.load(tmp_path / "model.wm")


def awkward_rows(n_rows):
    random = np.random.default_rng(1)
    rows = table().head(n_rows).to_dicts()
    for row in rows:
        for name, values in AWKWARD.items():
            if random.random() < 0.4:
                row[name] = values[random.integers(len(values))]
    return rows


def test_one_row_gets_the_answers_of_a_batch(model):
    rows = awkward_rows(120)
    if model.task.name == "regression":
        assert list(map(model.predict_one, rows)) == pytest.approx(model.predict(rows), 1e-6, 1e-6)
        with pytest.raises(InputError, match="no probabilities"):
            model.predict_proba_one(rows[0])
        return
    found = list(map(model.predict_proba_one, rows))
    assert list(found[0]) == model.classes_.tolist()
    probabilities = [list(each.values()) for each in found]
    np.testing.assert_allclose(probabilities, model.predict_proba(rows), rtol=0, atol=1e-6)
    assert list(map(model.predict_one, rows)) == model.predict(rows).tolist()


@pytest.mark.parametrize("name", ["additive", "three classes", "multilabel"])
@pytest.mark.parametrize("options", [{"top": 2}, {"min_probability": 0.9}])
def test_one_row_is_routed_as_a_batch_is(name, options):
    model, rows = trained(name), awkward_rows(40)
    found = [model.predict_one(row, **options) for row in rows]
    assert found == model.predict(rows, **options).tolist()
    assert found != list(map(model.predict_one, rows))


def test_the_additive_model_has_a_pair():
    assert len(trained("additive").encoder.pairs)


NUMERALS = [
    *("1", "-0", "+1.", ".5", "1e3", "1_0", "inf", "-nan", "1,5", "1.234,5", "1,234.5", "80.000"),
    *("80,000", "1 234", "1'234.5", "１２．５", "٣", "−7", "(3)", "3-", "$5", "-$5", "5 €", "12%"),
    *(
        "0.5",
        "1.5",
        "7",
        "3 km",
        "3KM",
        "2 Days",
        "1 day",
        "R$ 4",
        "1:30",
        "1:02:03",
        "12:01 AM",
        "2h 1s",
    ),
    *(
        "$5/yr",
        "5/yr",
        "$5/mo",
        "＄5",
        "￥5",
        "¥5",
        '="5"',
        "'5",
        "'5%",
        "1.5万",
        "1,234亿",
        "1万5",
    ),
    *("1 day, 0:00:05", "-0:30", "PT5M", "TRUE", "false", "None", "#REF!", "--", "N/A", "", " 2 "),
    *("Gone", "word", "\x1b[1m4\x1b[0m", "007", "0", "1.0", "2024-07-02", "2/7/2024 10:00"),
    *("2024年7月2日", "2024Q3", 7, 7.0, 0.25, 1, True, np.inf, None, datetime.date(2024, 7, 2)),
    *(datetime.datetime(2024, 7, 2, 9), datetime.timedelta(minutes=2), np.float32(0.5)),
]
COLUMNS = [
    Column("x", "number", magnitudes=(1, 1)),
    Column("x", "number", magnitudes=(5000, 90000), words=("gone",)),
    Column("x", "number", magnitudes=(2, 90)),
    Column("x", "number", percent="signed"),
    Column("x", "number", percent="signed", magnitudes=(1, 30)),
    Column("x", "number", percent="fraction"),
    *(Column("x", "number", unit=unit) for unit in ("km", "days", "R$", "h:mm", "m:ss")),
    *(Column("x", "number", unit=unit) for unit in ("$ /yr", '=" "', "'", "￥")),
    Column("x", "string", spellings=("007",)),
    Column("x", "string", is_boolean=True),
    Column("x", "string", type="date-dmy"),
]


@pytest.mark.parametrize("column", COLUMNS)
@pytest.mark.parametrize("decimal", ".,")
def test_a_value_is_read_as_a_cell_of_a_frame_is(column, decimal):
    other = Column("other", "number")
    schema = Schema("frame", "y", (Column("y", "string"), column, other), decimal=decimal)
    reader = RowReader(schema, [*column.input_names, "other"])

    def in_a_frame(row):
        (batch,) = read_batches(pl.DataFrame([row]), schema, columns=reader.names)
        return list(batch.inputs.row(0))

    def outcome(read, row):
        try:
            return read(row)
        except InputError:
            return "refused"

    rows = [{"x": value, "other": "1"} for value in NUMERALS]
    rows += [{"x": "80.000", "other": other} for other in ("1,5", "1.5")]
    if column.dtype == "string":  # Polars has its own spelling of these
        rows = [row for row in rows if not isinstance(row["x"], datetime.timedelta)]
        rows = [r for r in rows if column.is_date or not isinstance(r["x"], datetime.datetime)]
    outcomes = [(row, outcome(reader.read, row), outcome(in_a_frame, row)) for row in rows]
    assert [each for each in outcomes if each[1] != each[2]] == []


@pytest.mark.parametrize("matching", ["folded", "nfc_lowercase_no_spaces"])
def test_a_spelling_has_the_key_of_a_level(matching):
    spellings = ["Paris.", "Ｐａｒｉｓ。", ".", "1.", "a\x1fb c\u3000", "ΟΔΟΣ", "İ", "e\u0301.", ""]
    keys = level_key(pl.Series(spellings), matching).to_list()
    assert [spelling_key(spelling, matching) for spelling in spellings] == keys


@pytest.mark.parametrize("char_range", [None, (2, 2), (2, 8), (3, 5)])
def test_one_text_has_the_features_of_a_batch(char_range):
    random = np.random.default_rng(2)
    texts = ["".join(random.choice([*"abé𝒳好吃* !"], n)) for n in range(60)] + ["a", "𐐀" * 50]
    tokenizer = Tokenizer((1, 3), (1, 3), char_range)
    encoder, _ = fit_text(pl.Series(texts[::2]), tokenizer)
    lookup = encoder.lookup()
    for text, expected in zip(texts, encoder.transform(pl.Series(texts)).toarray(), strict=True):
        features = np.bincount(*lookup.encode(text), minlength=encoder.n_features)
        np.testing.assert_allclose(features, expected, atol=1e-7)


def test_keys_are_matched_as_a_header_is():
    model = trained("additive")
    row = table().row(0, named=True)
    renamed = {name.upper().replace(" ", "_"): value for name, value in row.items()}
    assert model.predict_proba_one(renamed) == model.predict_proba_one(row)
    assert model.predict([row, renamed]).tolist() == [model.predict_one(pd.Series(row))] * 2


def test_mistakes_get_a_message():
    model = trained("additive")
    row = table().row(0, named=True)
    short = {name: value for name, value in row.items() if name != "debt"}
    for given, message in [
        (short, "lacks keys that the model needs: 'debt'"),
        (defaultdict(int, short), "lacks keys"),
        (row | {"debt": "much"}, "'debt' holds numbers, but 'much'"),
        (row | {"debt": [1]}, "'debt' has a value of type list"),
        ("some text", "A row is a dict"),
        (table().head(1), "A row is a dict"),
        (row | {"debt": 10**400}, "not a finite number"),
    ]:
        with pytest.raises(InputError, match=message):
            model.predict_one(given)
    with pytest.raises(InputError, match="takes a whole number of labels"):
        model.predict_one(row, top=0)
    with pytest.raises(InputError, match="Row 2 lacks keys"):
        model.predict([row, short])
    with pytest.raises(InputError, match="not a finite number"):
        model.predict([row, row | {"debt": 10**400}])
    with pytest.raises(InputError, match="A series is one column"):
        model.predict(pl.Series([1.0]))


def test_dicts_and_series_are_sources():
    model, rows = trained("additive"), table().head(5)
    expected = model.predict_proba(rows)
    np.testing.assert_array_equal(model.predict_proba(rows.to_dicts()), expected)
    np.testing.assert_array_equal(model.predict_proba(rows.to_dict(as_series=False)), expected)
    np.testing.assert_allclose(model.predict_proba(pd.Series(rows.to_dicts()[0])), expected[:1])
    assert model.explain(rows.row(0, named=True)).equals(model.explain(rows.head(1)))
    assert model.evaluate(table().to_dicts()).rows == len(table())

    text, notes = trained("text"), rows["note"].to_list()
    for series in (pl.Series(notes), pd.Series(notes)):
        assert text.predict(series).tolist() == list(map(text.predict_one, notes))


def test_a_model_of_json_lines_takes_nested_rows(tmp_path):
    rows = table().select(user=pl.struct("debt", "lates"), two="two")
    rows.write_ndjson(tmp_path / "rows.jsonl")
    model = widemargin.train(tmp_path / "rows.jsonl", "two", model="logistic")
    expected = model.predict(tmp_path / "rows.jsonl").tolist()
    assert list(map(model.predict_one, rows.to_dicts())) == expected
    assert model.predict(rows.to_dicts()).tolist() == expected


def test_threads_share_a_model():
    model, rows = trained("three classes"), awkward_rows(400)
    expected = list(map(model.predict_proba_one, rows))
    with ThreadPoolExecutor(4) as pool:
        fresh = pickle.loads(pickle.dumps(model))
        assert list(pool.map(fresh.predict_proba_one, rows)) == expected


def test_one_row_never_calls_polars(model):
    """So it works after a fork, even if the parent never made the tables."""
    fresh, rows, calls = pickle.loads(pickle.dumps(model)), awkward_rows(30), []
    model.predict_one(rows[0])  # imports and compiles
    sys.setprofile(lambda frame, *_: calls.append(frame.f_code.co_filename))
    try:
        list(map(fresh.predict_one, rows))
    finally:
        sys.setprofile(None)
    assert not [file for file in calls if file.startswith(pl.__path__[0])]


FORKING = """
import os, signal, polars, widemargin

polars.DataFrame({"x": [2, 1]}).group_by("x").len().sort("x")
model = widemargin.load("model.wm")
if not os.fork():
    signal.alarm(100)
    print(model.predict_one(%r), flush=True)
    os._exit(0)
os.wait()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_of_a_process_that_used_polars_predicts(tmp_path):
    model, row = trained("three classes"), table().row(0, named=True)
    widemargin.save(model, tmp_path / "model.wm")
    output = subprocess.check_output([sys.executable, "-c", FORKING % row], cwd=tmp_path, text=True)
    assert int(output) == model.predict_one(row)


@pytest.mark.parametrize(
    ("name", "header", "lines"),
    [
        ("text", "", ["late again, never on time", "paid", "ok"]),
        ("text", "", ['{"note": "late again"}', '{"note": "paid"}']),
        ("additive", "debt,lates,Home Town,trip\n", ["30,0,own,3 km", '3,0,"own","1,200 km"']),
    ],
)
def test_a_pipe_is_answered_line_by_line(name, header, lines, tmp_path):
    widemargin.save(trained(name), tmp_path / "model.wm")
    (tmp_path / "rows").write_text(header + "\n".join(lines))
    command = [sys.executable, "-m", "widemargin", "predict", tmp_path / "model.wm", "-"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    answers = []
    with ThreadPoolExecutor(1) as pool, subprocess.Popen(command, **pipes) as process:
        try:
            for at, line in enumerate(lines):
                print(line if at else header + line, file=process.stdin, flush=True)
                for _ in range(1 if at else 2):
                    answers.append(pool.submit(process.stdout.readline).result(60))
        finally:
            process.stdin.close()
    assert process.returncode == 0
    expected = trained(name).predict(tmp_path / "rows").tolist()
    assert [answer.split(",")[0] for answer in answers] == ["prediction", *expected]

"""A model's query gives the table of `predict`, in real databases."""

import datetime
import runpy
import sqlite3
import unicodedata
from dataclasses import replace
from functools import cache
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import psycopg
import pytest
import sqlglot
from xopen import xopen

from widemargin import InputError, export, load, save, train
from widemargin.cli.main import run
from widemargin.linear.model import LinearModel

SAVED = Path(__file__).parents[2] / "serialization" / "saved" / "1"
NAME = 'it\'s "年龄"; --\n%s'
HOMES = ["Own", "for rent", "Überlassen", "МОСКВА", "ΟΔΟΣ", "自有（全款）", "o'clock\\", "m²", None]


@cache
def applicants():
    n_rows = 900
    random = np.random.default_rng(0)
    debt = random.lognormal(2, 1, n_rows).round(2)
    age = random.integers(18, 80, n_rows)
    lates = random.choice([0, 1, 2, 3, 4, 98], n_rows)
    home = random.integers(len(HOMES), size=n_rows)
    risk = np.log(debt) + home % 3 + lates % 7 / 2 + 3 * ((age > 45) ^ (home < 4)) - 5.5
    risk += random.normal(0, 0.5, n_rows)
    return pl.DataFrame(
        {
            "debt": pl.Series(debt).scatter(np.arange(0, n_rows, 11), None),
            NAME: age,
            "lates": lates,
            "home": [HOMES[k] for k in home],
            "two": np.where(risk > 0.5, "bad", "g'ood"),
            "three": np.digitize(risk, [-1, 1]),
            "amount": risk,
            "tags": np.where(risk > 0, "a,", "b,") + np.where(home > 3, "c", "d"),
        }
    )


@cache
def new_applicants():
    """The training rows, and as many with values that training never had."""
    rows = applicants().select("debt", NAME, "lates", "home")
    homes = [home for home in HOMES if home]
    homes += [
        *(change(home) for home in homes for change in (str.upper, str.lower, str.title)),
        *(unicodedata.normalize("NFD", home) for home in homes),
        *(f" {home}{end}" for home in homes for end in (".", "。", "\t", "..")),
        *("ＯＷＮ", "For\u00a0Rent", "自有(全款)", "boat", "船", "", " ", "NA", "?", None),
    ]
    odd = {
        "debt": [None, float("nan"), -1e300, -5.0, 0.0, 1e-300, 3000.0, 1e7, 1e300],
        NAME: [None, -(2**62), 0, 17, 81, 2**62, 45, 46],
        "lates": [None, 96, 98, 97, 5, -1, 2],
        "home": homes,
    }
    others = {name: (values * len(rows))[: len(rows)] for name, values in odd.items()}
    return pl.concat([rows, pl.DataFrame(others)]).with_row_index("id").cast({"id": pl.Int64})


CASES = {
    "pairs": ("two", {"model": "additive", "pairs": 2, "points": "600:50:20"}),
    "costs": ("two", {"model": "logistic", "cost": {"bad": 4}}),
    "limit": ("two", {"model": "linear-svm", "max_false_positives": {"bad": 0.05}}),
    "classes": ("three", {"model": "logistic", "cost": {1: 3}}),
    "limit of three": ("three", {"model": "logistic", "max_false_positives": {1: 0.1}}),
    "limit and costs": (
        "three",
        {"model": "logistic", "max_false_positives": {1: 0.1}, "cost": {0: 2}},
    ),
    "regression": ("amount", {"model": "additive", "pairs": 1}),
    "trend": ("amount", {"model": "linear-regression"}),
    "stumps": ("two", {"model": "adaboost", "parameters": {"max_depth": 1}}),
    "stumps of three": ("three", {"model": "adaboost", "parameters": {"max_depth": 1}}),
    "labels": ("tags", {"model": "logistic", "task": "multilabel"}),
}


@cache
def trained(case):
    target, options = CASES[case]
    rows = applicants().select("debt", NAME, "lates", "home", target)
    return train(rows, target, special={"lates": (96, 98)}, **options)


@pytest.mark.parametrize("case", CASES)
def test_it_agrees_with_predict(assert_agrees, case):
    assert_agrees(trained(case), new_applicants(), keep=["id", NAME])


def test_the_cases_have_what_they_are_named_for():
    assert len(trained("pairs").encoder.pairs) > 0
    assert trained("trend").encoder.numbers.extrapolates


@pytest.mark.parametrize("case", ["costs", "classes", "labels"])
def test_huge_scores_neither_overflow_nor_underflow(assert_agrees, case):
    model = trained(case)
    steep = LinearModel(1e9 * model.predictor.coef, 1e9 * model.predictor.intercept)
    assert_agrees(replace(model, predictor=steep), new_applicants()[:200])


@pytest.mark.parametrize("table", ["order", "my 表'; --", 'a"b', "scores"])
def test_the_name_of_a_table_stays_text(assert_agrees, table):
    rows = new_applicants()[:5].with_columns(prediction=pl.lit("mine"))
    assert_agrees(trained("costs"), rows, table=table, keep=["prediction"])


def test_a_table_may_be_in_a_schema():
    assert 'FROM "risk"."loans.2024" src' in export(trained("costs"), table='risk."loans.2024"')


def test_a_column_that_the_table_lacks_is_an_error(in_sql):
    with pytest.raises((duckdb.Error, sqlite3.Error, psycopg.Error), match="home"):
        in_sql(trained("costs"), new_applicants().drop("home"))


def test_numbers_may_be_stored_as_text(assert_agrees, in_sql):
    rows = new_applicants()[:6].with_columns(debt=pl.Series(["1.5", " 20 ", "", "NA", "-", "1e2"]))
    assert_agrees(trained("costs"), rows)
    with pytest.raises((duckdb.Error, sqlite3.Error, psycopg.Error), match="12 or so"):
        in_sql(trained("costs"), rows.with_columns(debt=pl.lit("12 or so")))


def test_text_with_a_mark_of_thousands_is_not_read_as_a_fraction(assert_agrees, in_sql):
    model = trained("costs")
    model = replace(model, schema=replace(model.schema, decimal=","))
    rows = new_applicants()[:3]
    assert_agrees(model, rows.with_columns(debt=pl.Series([1.234, 80.0, None])))
    assert_agrees(model, rows.with_columns(debt=pl.Series(["0.125", "80", "1.5"])))
    with pytest.raises((duckdb.Error, sqlite3.Error, psycopg.Error), match=r"thousands: 80\.000"):
        in_sql(model, rows.with_columns(debt=pl.lit("80.000")))


@cache
def of_other_types():
    random = np.random.default_rng(1)
    days, kind = random.integers(0, 3000, 400), random.integers(0, 3, (4, 400))
    rows = pl.DataFrame(
        {
            "opened": [datetime.date(2016, 1, 1) + datetime.timedelta(int(n)) for n in days],
            "agent": np.array(["007", "012", "100"])[kind[0]],
            "branch": kind[1],
            "owner": kind[2] > 0,
            "flag": days % 2,
            "income": np.where(kind[3] == 0, "Über Limit", (days % 97).astype(str)),
            "rate": [f"{n % 83 / 10}%" for n in days],
            "distance": [f"{n % 71} km" for n in days],
            "pay": [f"${1000 + n % 59}/yr" for n in days],
            "term": np.array(["36 months", "60 months"])[days % 7 // 4],
            "y": days / 500 + kind.sum(axis=0) + days % 2 + random.normal(size=400),
        }
    )
    types = {"opened": "date", "agent": "category", "branch": "category"}
    return train(rows, "y", model="linear-regression", types=types), rows


def test_dates_codes_booleans_words_and_units(assert_agrees):
    model, rows = of_other_types()
    assert set(model.columns) == {*rows.columns[:-1], "income (word)"}
    assert_agrees(model, rows)
    assert_agrees(
        model, rows[:5].with_columns(pl.lit(None, pl.String).alias(c) for c in rows.columns)
    )
    retyped = {"opened": str, "agent": int, "branch": float, "owner": int, "flag": bool}
    assert_agrees(model, rows.cast(retyped).with_columns(rate=0.05, distance=12, term=60))


def test_a_point_among_thousands_is_an_error(assert_agrees, in_sql):
    model, rows = of_other_types()
    assert_agrees(model, rows.with_columns(pay=pl.lit("1050.125")))
    with pytest.raises((duckdb.Error, sqlite3.Error, psycopg.Error), match=r"thousands: 1\.050"):
        in_sql(model, rows.with_columns(pay=pl.lit("1.050")))


@pytest.mark.parametrize("rate", [8.67, "8.67"])
def test_a_percentage_without_its_sign_is_an_error(assert_agrees, in_sql, rate):
    model, rows = of_other_types()
    assert_agrees(model, rows.with_columns(rate=pl.lit("867%")))
    with pytest.raises((duckdb.Error, sqlite3.Error, psycopg.Error), match=r"sign: 8\.67"):
        in_sql(model, rows.with_columns(rate=pl.lit(rate)))


def test_leap_years(assert_agrees):
    model, rows = of_other_types()
    years, days = (1900, 2000, 2023, 2024), ("01-01", "02-28", "03-01", "12-31")
    dates = pl.Series([f"{year}-{day}" for year in years for day in days])
    assert_agrees(model, rows[: len(dates)].with_columns(opened=dates))


@pytest.mark.parametrize("date", ["01/02/2020", "2020-31-12"])
def test_a_date_in_another_order_is_an_error(in_sql, date):
    model, rows = of_other_types()
    with pytest.raises((duckdb.Error, sqlite3.Error, psycopg.Error), match=date):
        in_sql(model, rows.with_columns(opened=pl.lit(date)))


@cache
def wide(n_columns):
    X = np.random.default_rng(0).integers(2, 4, (40, n_columns))
    rows = pl.DataFrame(X).cast(pl.Int16)  # so that a row fits in a page of PostgreSQL
    model = train(rows.with_columns(y=X.sum(axis=1) / 7), "y", model="linear-regression")
    return model, rows


def test_a_sum_of_more_terms_than_an_expression_can_nest(assert_agrees):
    assert_agrees(*wide(1050))


def test_more_columns_than_the_database_allows_are_refused():
    model, _ = wide(1700)
    with pytest.raises(InputError, match="needs 1,700 columns, and postgres allows 1,664"):
        export(model, dialect="postgres")


@cache
def of_many_classes():
    codes = np.arange(520) % 130
    x = codes % 13 + np.random.default_rng(0).normal(0, 0.1, len(codes))
    rows = pl.DataFrame({"x": x, "z": codes // 13, "y": [f"c{code}" for code in codes]})
    return train(rows, "y", model="perceptron", task="classification"), rows[:20]


def test_more_classes_than_a_function_has_arguments(assert_agrees):
    assert_agrees(*of_many_classes())


@pytest.mark.parametrize(
    "name",
    [
        *("auto", "boosted-stumps", "column-types", "costs-continued", "false-positive-limit"),
        *("out-of-core-table", "table-perceptron"),
    ],
)
def test_a_model_of_format_1(assert_agrees, name, tmp_path):
    recipes = runpy.run_path(str(SAVED.parents[1] / "make_fixtures.py"))
    path = recipes["write_sources"](tmp_path)["loans.csv"]
    assert_agrees(load(SAVED / f"{name}.wm"), pl.read_csv(path, infer_schema=False), path)


@cache
def credit(path, target):
    """Return a model of a file's first rows, and other rows, typed and with markers as they are."""
    with xopen(path, "rb") as file:
        rows = pl.read_csv(file.read(), has_header=bool(target), infer_schema_length=None)
    rows = rows.head(4000)
    special = {name: (96, 98) for name in rows.columns if "Days" in name}
    return train(rows[::2], target or rows.columns[-1], special=special), rows[1::2]


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("crx.data", None),
        ("german_credit.csv", "default"),
        ("UCI_Credit_Card.csv.xz", "default.payment.next.month"),
        ("cs-training.csv.xz", "SeriousDlqin2yrs"),
        ("adult.data.xz", None),
    ],
)
def test_the_credit_sets(assert_agrees, data_file, name, target):
    model, rows = credit(data_file(f"credit/{name}"), target)
    assert_agrees(model, rows.select(model.columns))


def test_a_dialect_without_translation_knows_the_spellings_of_training(in_duckdb):
    model, rows = trained("costs"), applicants()
    found = in_duckdb(rows, "input", export(model, dialect="trino"))
    np.testing.assert_allclose(found[:, 1:], model.predict_proba(rows), atol=1e-6)


@pytest.mark.parametrize(
    "dialect", ["bigquery", "mysql", "oracle", "snowflake", "spark", "teradata", "tsql"]
)
def test_other_dialects_parse_with_names_intact(dialect):
    query = sqlglot.parse_one(export(trained("costs"), dialect=dialect, keep=NAME), read=dialect)
    assert query.named_selects == ["prediction", "probability_bad", "probability_g'ood", NAME]
    assert all(
        name.quoted or name.name.isascii() for name in query.find_all(sqlglot.exp.Identifier)
    )


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("text", "the text in"),
        ("libsvm", "LIBSVM"),
        ("learn-perceptron", "hashed"),
        ("unlabelled-knn", "knn"),
        ("boosted-trees", "adaboost"),
        ("LinearSVC", "not a LinearSVC"),
    ],
)
def test_what_it_cannot_express_is_refused_by_name(name, message):
    with pytest.raises(InputError, match=message):
        export(load(SAVED / f"{name}.wm"))


@pytest.mark.parametrize(
    "options", [{"format": "pmml"}, {"dialect": "excel"}, {"table": "risk."}, {"keep": 1}]
)
def test_a_bad_option_is_refused_by_name(options):
    with pytest.raises(InputError, match=f"{next(iter(options))}="):
        export(trained("costs"), **options)


def test_the_command_writes_the_query(tmp_path, capsys):
    model, path, output = trained("pairs"), tmp_path / "model.wm", tmp_path / "model.sql"
    save(model, path)
    expected = export(model.with_cost({"bad": 3}), dialect="sqlite", table="loans", keep="id")
    command = f"export {path} --format sql --dialect sqlite --table loans --keep id --cost bad=3"
    assert run([*command.split(), "-o", str(output)]) == run(command.split()) == 0
    assert output.read_text("utf-8") == capsys.readouterr().out == expected
    assert run(["export", str(path), "-o", str(path)]) == 1

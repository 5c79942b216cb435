"""Targets that would silently be misread: marks of thousands, units and missing labels."""

import polars as pl
import pytest

import widemargin
from widemargin import InputError
from widemargin.io.options import ColumnRoles, ReadOptions
from widemargin.io.reader import read_training

PRICES = [100_001 + 2_503 * (7 * row % 61) for row in range(120)]
POINTED = [f"{price:,}".replace(",", ".") for price in PRICES]
Y = ColumnRoles("y")


def table(ys, xs=None):
    xs = xs or [7 * row % 61 for row in range(len(ys))]
    return "x,y\n" + "".join(f"{x},{y}\n" for x, y in zip(xs, ys, strict=True))


def train(source, **options):
    return widemargin.train(source, target="y", **{"model": "linear-regression", **options})


def test_a_later_file_is_read_by_the_ranges_of_the_first(write, caplog):
    files = [write(table(PRICES, PRICES), "a.csv"), write(table(POINTED, POINTED), "b.csv")]
    _, batch = read_training(files, Y)
    assert batch.labels.cast(pl.Float64).to_list() == batch.inputs["x"].to_list() == 2 * PRICES
    assert "'100.001' is read as 100001, which fits the training range of 'y'" in caplog.text
    _, batch = read_training(files, Y, ReadOptions(decimal="."))
    assert batch.labels[len(PRICES)] == "100.001"


@pytest.mark.parametrize("options", [{}, {"memory": "1GB"}])
def test_training_on_files_with_and_without_thousands_points(write, options):
    model = train([write(table(PRICES), "a.csv"), write(table(POINTED), "b.csv")], **options)
    assert model.predict(pl.DataFrame({"x": [30]}))[0] == pytest.approx(175_091, rel=0.01)


@pytest.mark.parametrize("is_frame", [False, True])
def test_a_saved_model_rereads_or_refuses_a_new_target(write, read_new, tmp_path, is_frame):
    path = write(table(PRICES))
    widemargin.save(train(pl.read_csv(path) if is_frame else path), tmp_path / "m.wm")
    schema = widemargin.load(tmp_path / "m.wm").schema
    assert read_new(table(POINTED), schema)[1] == list(map(str, PRICES))
    with pytest.raises(InputError, match=r"line 2: the column 'y' .* only 182277 fits"):
        read_new(table(["182.277", "150000.5"]), schema)


@pytest.mark.parametrize("task", [None, "regression"])
@pytest.mark.parametrize("spelling", ["{} €", "${}", "{} EUR", "R$ {}", "{} €/Monat"])
def test_money_whose_points_may_all_mark_thousands_is_refused(write, spelling, task):
    path = write(table([spelling.format(p) for p in ["975", *POINTED]], [0.5] * 121))
    roles = ColumnRoles("y", task=task)
    with pytest.raises(InputError, match=r"line 3: the column 'y' has .*100\.001.*decimal=','"):
        read_training(path, roles)
    for decimal, first in [(",", "100001"), (".", "100.001")]:
        assert read_training(path, roles, ReadOptions(decimal=decimal))[1].labels[1] == first


@pytest.mark.parametrize(
    ("spelling", "last"), [("{}", "1.250"), ("{} km", "1.250"), ("${}M", "1.250"), ("${}", "1.25")]
)
def test_other_points_are_decimal_points(write, spelling, last):
    path = write(table(["a", "b"] * 60 + ["a"], [spelling.format(p) for p in [*POINTED, last]]))
    assert read_training(path, Y)[1].inputs["x"][0] == 100.001


@pytest.mark.parametrize("task", [None, "regression"])
@pytest.mark.parametrize(
    "units", [("${}K", "${}M"), ("{} EUR", "{} USD"), ("€{}", "¥{}"), ("{}", "{}k")]
)
def test_a_target_in_differing_units_is_refused(write, units, task):
    ys = [units[row % 3 == 0].format(price) for row, price in enumerate(PRICES[:61] * 3)]
    with pytest.raises(InputError, match=r"line \d: .* unit of .* task='classification'"):
        read_training(write(table(ys)), ColumnRoles("y", task=task))
    labels = read_training(write(table(ys)), ColumnRoles("y", task="classification"))[1].labels
    assert labels.to_list() == ys


def test_a_few_numbers_with_letters_are_labels(write):
    ys = [f"{grade}{letter}" for grade in range(1, 10) for letter in "abcde"] * 4
    assert read_training(write(table(ys)), Y)[1].labels.to_list() == ys


def test_a_new_target_in_another_currency_is_refused_as_such(write):
    model = train(write(table([f"€{price}" for price in PRICES])))
    with pytest.raises(InputError, match="'¥100001', whose unit or currency is not"):
        model.evaluate(write(table([f"¥{price}" for price in PRICES])))


def test_a_dump_has_no_label_where_it_has_a_null(write, read_new):
    text = table(["\\N", "mild", "NA"])
    schema, batch = read_training(write(text), Y)
    assert batch.labels.to_list() == read_new(text, schema)[1] == [None, "mild", "NA"]
    assert "\\N" not in schema.labels


@pytest.mark.parametrize("map_label", [{}, {"NA": "NA"}, {"NA": None}])
def test_a_label_that_may_be_missing_gets_a_warning(write, caplog, map_label):
    train(write(table(["NA", "mild", "severe"] * 10)), model="knn", map_label=map_label)
    assert ("'NA' is taken for a label" in caplog.text) == (not map_label)


@pytest.mark.parametrize("ys", [PRICES[:61], [row / 7 for row in range(30)] * 3])
def test_a_classifier_refuses_amounts_and_names_a_model_for_them(write, ys):
    with pytest.raises(InputError, match=r"model='adaboost' only classifies.*'linear-regression'"):
        train(write(table(ys)), model="adaboost")

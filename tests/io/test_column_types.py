"""One rule types every column: inputs and targets, in training and in new data."""

import polars as pl
import pytest

import widemargin
from widemargin import InputError
from widemargin.io.options import ColumnRoles, ReadOptions
from widemargin.io.reader import read_batches, read_training

PRICES = [1000 + 50 * (7 * row % 61) for row in range(200)]
Y = ColumnRoles("y")


def table(xs, ys=None, separator=","):
    ys = ys or ["a", "b"] * len(xs)
    return "".join(f"{x}{separator}{y}\n" for x, y in zip(["x", *xs], ["y", *ys], strict=False))


def targets(ys, separator=","):
    return table([3 * row % 17 for row in range(len(ys))], ys, separator)


@pytest.mark.parametrize(
    "spelling",
    [
        *("{} EUR", "EUR {}", "R$ {}", "R${}", "{} km", "{}km", "{} m²", "{} zł", "{}元"),
        *('"{:,} days"', '"${:,}/yr"', "${} p.a.", "${} per year", '"Rs. {:,}/-"', "{} €/Monat"),
        *("{} EUR / Jahr", "'{}", "'${}", '"=""{}"""'),
    ],
)
def test_a_unit_is_no_part_of_a_number(write, read_new, spelling):
    schema, batch = read_training(write(table([spelling.format(p) for p in PRICES])), Y)
    assert batch.inputs["x"].to_list() == PRICES
    assert read_new(f"x,z\n{spelling.format(1500)},1\n1600,1\n", schema)[0] == [(1500,), (1600,)]
    with pytest.raises(InputError, match=r"line 2: .*'1500 mi'"):
        read_new("x\n1500 mi\n", schema)


@pytest.mark.parametrize(
    "cells",
    [
        [f"A{p}" for p in PRICES],
        ["36 months", "60 months"] * 20,
        [f"{p}k" if row % 2 else p for row, p in enumerate(PRICES)],
        [f"{p} {'km' if row % 2 else 'm'}" for row, p in enumerate(PRICES)],
        [f"${p}/{'yr' if row % 2 else 'mo'}" for row, p in enumerate(PRICES)],
        [f"'{p - 500:04}" for p in PRICES],
        [f"'{10**17 + p}" for p in PRICES],
        [f"{p // 10}xx" for p in PRICES],
    ],
    ids=["codes", "few", "multiples", "two units", "two periods", "zeros", "long", "masked"],
)
def test_other_letters_beside_digits_make_strings(write, cells):
    assert read_training(write(table(cells)), Y)[1].inputs["x"].to_list() == list(map(str, cells))


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        (["09:30", "17:05"], [34200, 61500]),
        (["1:02:03", "0:00:01.5"], [3723, 1.5]),
        (["59:30", "1:02:03"], [3570, 3723]),
        (["12:15 AM", "3:00 pm"], [900, 54000]),
        (["1 days 00:00:10", "-1 days +23:59:00"], [86410, -60]),
        (["1h 30m", "45m"], [5400, 2700]),
        (["PT1H2S", "P1DT1M"], [3602, 86460]),
    ],
)
def test_durations_and_times_of_day_are_seconds(write, read_new, cells, seconds):
    schema, batch = read_training(write(table(cells)), Y)
    assert batch.inputs["x"].to_list() == seconds
    assert read_new(f"x,z\n{cells[0]},1\n", schema)[0] == [(seconds[0],)]


def test_a_unit_may_be_omitted_but_not_mixed(write, caplog):
    batch = read_training(write(table([*(f"{p} sq ft" for p in PRICES), 12])), Y)[1]
    assert batch.inputs["x"].to_list() == [*PRICES, 12]
    read_training(write(table([f"{p} {'km' if p % 100 else 'mi'}" for p in PRICES])), Y)
    assert "is not that of every row" in caplog.text
    with pytest.raises(InputError, match=r"line 5: the column 'x' .* '€3'"):
        read_training(write(table(["$1", "2", "($4)", "€3"])), Y)


@pytest.mark.parametrize("sign", "¥￥")
def test_a_currency_sign_may_be_of_either_width(write, read_new, sign):
    schema, _ = read_training(write(table([f"{sign}{p}" for p in PRICES])), Y)
    assert read_new('x,z\n"¥5,000.00",1\n￥7,1\n', schema)[0] == [(5000,), (7,)]
    with pytest.raises(InputError, match="'＄7' is not a finite number"):
        read_new("x\n＄7\n", schema)


def test_a_bare_number_matches_the_category_that_adds_a_unit(write, caplog):
    terms = ["1 month", "36 months", "60 months", "60+ months"]
    model = widemargin.train(write(table(terms * 20, ["a", "b", "c", "d"] * 20)), "y")
    for new in (write("x\n60\n1\n36\n", "new.csv"), pl.DataFrame({"x": [60.0, 1.0, 36.0]})):
        assert model.predict(new).tolist() == ["c", "a", "b"]
    assert [model.predict_one({"x": x}) for x in (60, "1", 36.0)] == ["c", "a", "b"]
    assert "not seen" not in caplog.text


def test_a_bare_number_matches_no_category_among_several_units(write, caplog):
    model = widemargin.train(write(table(["6 months", "2 years"] * 20)), "y")
    model.predict([{"x": 6}])
    assert "a category not seen in training ('6')" in caplog.text


def test_digits_may_be_of_any_width(write):
    batch = read_training(write(table(["１２９．０", "3", "－４", "١٢"])), Y)[1]
    assert batch.inputs["x"].to_list() == [129, 3, -4, 12]


@pytest.mark.parametrize("options", [{}, {"memory": "64MB"}], ids=["in memory", "in blocks"])
def test_a_word_that_recurs_among_numbers_is_a_level(write, tmp_path, tiny_blocks, options):
    cells = ["undisclosed"] * 300 + PRICES + [""] * 50
    labels = ["a"] * 300 + ["a" if price > 2500 else "b" for price in PRICES] + ["b"] * 50
    model = widemargin.train(write(table(cells, labels)), "y", **options)
    assert model.columns == ("x", "x (word)")
    widemargin.save(model, tmp_path / "m.wm")
    new = write("x,z\nUndisclosed,1\n,1\n1111,1\n3777,1\n", "new.csv")
    model = widemargin.load(tmp_path / "m.wm")
    assert model.predict(new).tolist() == ["a", "b", "b", "a"]
    assert len(model.explain(new))


def test_blocks_type_a_column_by_all_its_rows(write, tiny_blocks):
    cells = [f"{row % 4}" for row in range(300)] + ["x", "y", "z"] * 100
    path = write(table(cells))
    assert widemargin.train(path, "y", memory="64MB").schema.columns[0].dtype == "string"


@pytest.mark.parametrize("cell", ["-", "#DIV/0!", "None", "n.a."])
def test_a_marker_in_a_target_of_numbers_is_missing(write, cell):
    path = write(targets([*PRICES, cell]))
    assert read_training(path, Y)[1].labels.to_list() == [*map(str, PRICES), None]
    frame = pl.read_csv(path, schema_overrides={"y": pl.String})
    assert widemargin.train(frame, "y").task.name == "regression"


@pytest.mark.parametrize("n_words", [1, 30])
def test_a_word_in_a_target_of_numbers_is_refused_unless_it_is_mapped(write, n_words):
    path = write(targets([*(f'"{price:,}"' for price in PRICES), *["unknown"] * n_words]))
    with pytest.raises(InputError, match="line 202: the target 'y' holds numbers, but 'unknown'"):
        widemargin.train(path, "y")
    model = widemargin.train(path, "y", map_label={"unknown": None})
    assert (model.task.name, len(model.predict(path))) == ("regression", 200 + n_words)


def test_a_target_may_alone_show_the_decimal_comma(write):
    path = write(targets([f"{p / 500:g}".replace(".", ",") for p in PRICES], "\t"))
    assert read_training(path, Y)[1].labels.cast(float).to_list() == [p / 500 for p in PRICES]
    assert widemargin.train(path, "y").task.name == "regression"


def test_numbered_labels_between_commas_are_lists(write):
    assert (
        widemargin.train(write(targets(['"1,2"', 1, 2, '"2,3"'] * 9)), "y").task.name
        == "multilabel"
    )


def test_a_comma_in_a_libsvm_label_makes_a_list(write):
    path = write("1,3 1:1\n2,3 2:1\n1,4 3:1\n" * 9)
    assert widemargin.train(path).task.name == "multilabel"


@pytest.mark.parametrize(
    "labels",
    [["5%", "$5", "(1)"], ["5%", "10%"], ["(1)", "(2)"], ["none", "1", "2"], ["1", "2", "other"]],
)
def test_a_few_labels_stay_as_written(write, labels):
    assert read_training(write(targets(labels * 9)), Y)[1].labels.to_list() == labels * 9


def test_the_task_may_say_that_a_few_labels_are_numbers(write):
    batch = read_training(write(targets(["$5", "$10"] * 9)), ColumnRoles("y", task="regression"))[1]
    assert batch.labels.to_list() == ["5", "10"] * 9


def test_booleans_and_bits_stand_in_for_each_other(write, read_new):
    schema, _ = read_training(pl.DataFrame({"x": [True, None, False], "y": [0, 1, 0]}), Y)
    for new in ("x\n1\n0.0\n", "x\nTrue\nFALSE\n", pl.DataFrame({"x": [1.0, 0.0]})):
        assert read_new(new, schema)[0] == [("true",), ("false",)]
    schema, _ = read_training(write(table([1, 0, 1])), Y)
    for new in ("x\nTrue\nfalse\n", pl.DataFrame({"x": [True, False]})):
        assert read_new(new, schema)[0] == [(1,), (0,)]


def test_the_sizes_in_training_show_a_thousands_point(write, read_new, caplog):
    schema, _ = read_training(write(table([20 * price for price in PRICES])), Y)
    assert read_new("x,z\n80.000,1\n45000,1\n", schema)[0] == [(80_000,), (45_000,)]
    assert "line 2: '80.000' is read as 80000" in caplog.text
    with pytest.raises(
        InputError, match=r"line 2: .* makes 80, but only 80000 fits .*decimal='\.'"
    ):
        read_new("x,z\n80.000,1\n45000.5,1\n", schema)
    point = ReadOptions(decimal=".")
    (batch,) = read_batches(write("x\n80.000\n"), schema, columns=["x"], read_options=point)
    assert batch.inputs.item() == 80


def test_true_decimals_may_be_out_of_the_training_range(write, read_new):
    schema, _ = read_training(write(table([900, 5000, 800_000])), Y)
    assert read_new("x,z\n850.125,1\n1000.5,1\n", schema)[0] == [(850.125,), (1000.5,)]


@pytest.mark.parametrize("spelling", ["{}", "{} €"])
def test_points_that_may_all_mark_thousands_are_refused_between_semicolons(write, spelling):
    path = write(table([spelling.format(x) for x in ("40.500", "7", "135.200")], separator=";"))
    with pytest.raises(InputError, match=r"line 2: the column 'x' has '40\.500.*decimal=','"):
        read_training(path, Y)
    for decimal, first in [(",", 40_500), (".", 40.5)]:
        assert read_training(path, Y, ReadOptions(decimal=decimal))[1].inputs["x"][0] == first


@pytest.mark.parametrize(
    ("last", "first"), [("0.125", 40.5), ("7.5", 40.5), ("1234.567", 40.5), ("1.200.000", 40_500)]
)
def test_any_cell_may_show_what_a_point_means(write, last, first):
    path = write(table(["40.500"] * 1500 + [last], separator=";"))
    assert read_training(path, Y)[1].inputs["x"][0] == first


@pytest.mark.parametrize("other", ["22.500,50", "1.200.000"])
def test_another_row_cannot_make_a_number_a_thousand_times_larger(write, read_new, other):
    schema, _ = read_training(write(table([10.5, 40.5, 90.25], separator=";")), Y)
    assert read_new("x;z\n15.000;1\n", schema)[0] == [(15,)]
    with pytest.raises(InputError, match=r"line 2: .* makes 15000, but only 15 fits"):
        read_new(f"x;z\n15.000;1\n{other};1\n", schema)


def test_myriads_are_part_of_a_number(write):
    cells = ["10.33万", "40500", "1.2億", '"1,200万"']
    assert read_training(write(table(cells)), Y)[1].inputs["x"].to_list() == [
        *(103_300, 40_500, 120_000_000, 12_000_000)
    ]
    labels = ["5万", "10万"] * 9
    assert read_training(write(targets(labels)), Y)[1].labels.to_list() == labels


def test_a_few_numbers_that_are_typed_as_such_may_have_levels(write):
    path = write(table(["10+ years", "< 1 year", "1 year", "2 years", "7 years"] * 3))
    inputs = read_training(path, ColumnRoles("y", types={"x": "number"}))[1].inputs
    assert inputs["x"][:5].to_list() == [None, None, 1, 2, 7]
    assert inputs["x (word)"][:3].to_list() == ["10+ years", "< 1 year", "a number"]


def test_a_fraction_above_one_must_be_within_the_percentages_of_training(write, read_new):
    schema, _ = read_training(write(table(["4%", "50%", "105%"])), Y)
    assert read_new("x\n1.05\n", schema)[0] == [(1.05,)]
    with pytest.raises(InputError, match="2 would be 200%"):
        read_new("x\n2\n", schema)


@pytest.mark.parametrize("name", ["^c$", "*"])
def test_a_name_is_never_a_pattern(write, name):
    path = write(table(PRICES, ["a" if p > 2500 else "b" for p in PRICES]).replace("x", name))
    frame = pl.DataFrame({name: PRICES, "y": ["a" if p > 2500 else "b" for p in PRICES]})
    for source in (path, frame):
        model = widemargin.train(source, "y")
        assert model.predict(frame).tolist() == model.predict(path).tolist()
        assert len(model.explain(source))

"""Which lines of a table are rows, and the columns that say how to use a row."""

from datetime import UTC, datetime

import pandas as pd
import polars as pl
import pytest

import widemargin
from widemargin import InputError
from widemargin.io.options import ColumnRoles, ReadOptions
from widemargin.io.reader import read_batches, read_head, read_stream, read_training
from widemargin.io.roles import to_weights

TABLE = "name,a,b,y\nann,30,31,yes\nbob,35,39,no\n"
ROWS = [("ann", 30, 31), ("bob", 35, 39)]
Y = ColumnRoles("y")
LOANS = "who,x,when,w,y\n7,1,13/01/2024 10:30,2,a\n8,2,02/03/2024,0.5,b\n"
LOAN_ROLES = ColumnRoles("y", ignore=["who"], group="who", time=3, weight="w")


@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_a_repeated_header_is_passed_over(write, read_new, tiny_blocks, mark):
    path = write((mark + TABLE) * 9)
    schema, batch = read_training(path, Y)
    assert batch.inputs.rows() == read_new(path, schema)[0] == ROWS * 9


def test_a_reordered_header_is_refused(write):
    with pytest.raises(InputError, match="line 4: this is the header again"):
        read_training(write(TABLE + TABLE.replace("a,b", "b,a")), Y)


def test_a_title_above_labelled_texts_is_no_row(write, read_new):
    path = write("My report\t\n\t\n" + "ham\tsee you there\nspam\twin it all\n" * 5)
    schema, batch = read_training(path)
    assert batch.n_samples == len(read_new(path, schema)[0]) == 10


def test_numbers_as_names_are_matched_by_name(write, read_new):
    schema, _ = read_training(write("400,450,y\n0.1,0.2,a\n0.3,0.4,b\n"), Y)
    assert read_new("450,400\n2,1\n", schema) == ([(1, 2)], None)
    assert read_new("450,400,500\n2,1,3\n", schema) == ([(1, 2)], None)


@pytest.mark.parametrize("separator", [" ", "\t", ","])
@pytest.mark.parametrize("names", [("1", "2"), ("Fiat 128", "Volvo")])
def test_a_header_may_lack_a_name_for_the_row_names(write, read_new, separator, names):
    rows = [
        ['"a"', '"b"', '"y"'],
        [f'"{names[0]}"', "1.5", "2", '"p"'],
        [f'"{names[1]}"', "3", "4", '"q"'],
    ]
    path = write("".join(separator.join(row) + "\n" for row in rows))
    schema, batch = read_training(path, Y)
    assert (
        batch.inputs["a", "b"].rows() == read_new(path, schema, ["a", "b"])[0] == [(1.5, 2), (3, 4)]
    )


def test_new_data_may_not_end_in_totals(write, read_new):
    schema, _ = read_training(write(TABLE), Y)
    batches = read_batches(write(TABLE + "Total,65,70,\n"), schema, columns=["a"])
    assert next(batches).n_samples == 2
    with pytest.raises(InputError, match="line 4: this is a row of totals"):
        next(batches)
    schema, _ = read_training(write(TABLE.replace("ann", "total")), Y)
    assert len(read_new(TABLE + "Total,65,70,\n", schema)[0]) == 3


def test_an_empty_row_of_new_data_keeps_its_place(write, read_new, tiny_blocks):
    path = write(TABLE + (",,,\n" * 50 + "\nann,30,31,no\n") * 2 + ",,,\n" * 50)
    schema, batch = read_training(path, Y)
    assert read_new(path, schema)[0] == ROWS + ([(None,) * 3] * 50 + ROWS[:1]) * 2
    later = read_batches(path, schema, columns=["a"], is_training=True)
    assert batch.n_samples == sum(part.n_samples for part in later) == 4


@pytest.mark.parametrize("other", ["x", '"x, ""y"""'])
def test_extra_columns_are_copied_with_their_spaces(write, other):
    schema, _ = read_training(write(TABLE), Y)
    path = write(f"name,a,b\n  ann ,1,{other}\n", "new.csv")
    frames = pl.DataFrame({"name": ["  ann "]}), pd.DataFrame({"name": ["  ann "]})
    for source in (path, write('{"name": "  ann "}\n', "new.jsonl"), *frames):
        (batch,) = read_batches(source, schema, columns=["name"], extras=["name"])
        assert (batch.inputs.item(), batch.extras.item()) == ("ann", "  ann ")


def test_colour_codes_are_no_part_of_a_cell(write):
    path = write(TABLE.replace("ann,30", "\x1b[31mann\x1b[0m,\x1b[1m30\x1b[0m"))
    assert read_training(path, Y)[1].inputs.rows() == ROWS


def test_a_quoted_cell_past_the_limit_is_refused(write, tiny_blocks, monkeypatch):
    monkeypatch.setattr("widemargin.io.csv.parser.MAX_LINE_BYTES", 1000)
    with pytest.raises(InputError, match="line 4: a quoted cell goes on for more than"):
        read_training(write(TABLE + '"' + 'say ""so""\n' * 200 + '",1,2,no\n'), Y)


def test_every_entry_point_reads_the_group_the_time_and_the_weight(write):
    path = write(LOANS)
    schema, twice = read_training([path, write(LOANS, "more.csv")], LOAN_ROLES)
    assert (schema.group, schema.time, schema.weight) == ("who", "when", "w")
    times = [datetime(2024, 1, 13, 10, 30, tzinfo=UTC), datetime(2024, 3, 2, tzinfo=UTC)]
    for batch in (
        twice,
        read_head(path, LOAN_ROLES, ReadOptions())[1],
        next(read_stream(path, LOAN_ROLES, ReadOptions())[2]),
        next(read_batches(path, schema, columns=["x"], is_training=True)),
    ):
        assert batch.columns == ["x"]
        assert batch.group[-2:].to_list() == ["7", "8"]
        assert batch.time[-2:].to_list() == [time.timestamp() for time in times]
        assert batch.weight[-2:].to_list() == [2, 0.5]


@pytest.mark.parametrize(
    "times",
    [
        [9, 10],
        ["2023-12", "2024-03"],
        ["2023Q4", "2024Q1"],
        ["Dec 2023", "Feb 2024"],
        ["9:30", "10:00"],
        ["2024-01-01T12:00:00+05:00", "2024-01-01T08:00:00Z"],
        [datetime(2024, 1, 1, 9, tzinfo=UTC), datetime(2024, 1, 1, 10, tzinfo=UTC)],
        [datetime(2024, 1, 1, 9, tzinfo=UTC).date(), datetime(2024, 1, 2, tzinfo=UTC).date()],
    ],
)
def test_times_sort_in_their_order(times):
    frame = pl.DataFrame({"t": times, "x": [1, 2], "y": [0, 1]})
    early, late = read_training(frame, ColumnRoles("y", time="t", group="t"))[1].time
    assert early < late


@pytest.mark.parametrize("content", ["7,5,x,1,a\n", "7,5,x,1\n", "5,a\n", "5\n", "x\n5\n"])
def test_new_data_needs_no_group_time_or_weight(write, read_new, content):
    schema, _ = read_training(write(LOANS), LOAN_ROLES)
    assert read_new(content, schema, ["x"])[0] == [(5,)]


@pytest.mark.parametrize(
    ("old", "new"),
    [("0.5", "-1"), ("0.5", ""), ("0.5", "inf"), ("02/03/2024", ""), ("02/03/2024", "soon")],
)
def test_a_bad_time_or_weight_is_refused_by_line(write, old, new):
    with pytest.raises(InputError, match=r"line 3: the column '(w|when)'"):
        read_training(write(LOANS.replace(old, new)), LOAN_ROLES)


def test_roles_that_cannot_hold_are_refused(write):
    with pytest.raises(InputError, match="'y' is the target, so it cannot be given to weight="):
        read_training(write(LOANS), ColumnRoles("y", weight="y"))
    with pytest.raises(InputError, match="no column for group="):
        read_training(write("1 1:2\n"), ColumnRoles(group=1))
    with pytest.raises(InputError, match="new, row 12: the column 'w' has '-2'"):
        to_weights(pl.Series("w", [" 1", "-2"]), ".", "new", 10)


def test_evaluation_refuses_a_label_map_that_matches_nothing(write):
    path = write("x,y\n" + "1,a\n2,b\n3,c\n" * 9)
    model = widemargin.train(path, "y", map_label={"c": "b"})
    model.evaluate(write("x,y\n1,a\n2,b\n", "new.csv"), map_label={"c": "b"})
    with pytest.raises(InputError, match="no row has the label 'd'"):
        model.evaluate(path, map_label={"d": "a"})

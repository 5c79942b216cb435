from datetime import date

import polars as pl
import pytest

from widemargin import InputError
from widemargin.io.dates import to_seconds
from widemargin.io.options import ColumnRoles
from widemargin.io.reader import read_training
from widemargin.io.row import RowReader


def test_a_spreadsheets_serial_numbers_are_dates(write):
    path = write("opened;y\n45475;p\n45475,75;q\n2024-07-02;p\n2024;q\n")
    schema, batch = read_training(path, ColumnRoles("y", types={"opened": "date"}))
    assert batch.inputs["opened"].to_list() == [2024.5, 2024.5, 2024.5, 2024]
    assert RowReader(schema, ["opened"]).read({"opened": 45475}) == [2024.5]


@pytest.mark.parametrize("column_type", ["date", "date-dmy"])
def test_a_two_digit_year_is_read_only_if_its_century_is_plain(write, column_type):
    roles = ColumnRoles("y", types={"born": column_type})
    young, old = date.today().year - 30, date.today().year - 60
    rows = f"born,y\n15.01.{young % 100:02},p\n16.01.1950,q\n"
    assert read_training(write(rows), roles)[1].inputs["born"].floor().to_list() == [young, 1950]
    with pytest.raises(InputError, match=f"line 4.* in {old} or in {old + 100}"):
        read_training(write(f"{rows}15.01.{old % 100:02},p\n"), roles)


@pytest.mark.parametrize(
    ("cell", "hours"),
    [("1 Jan 1970 12:00 EST", 12), ("1 Jan 1970 12:00 -0500", 17), ("25569.5", 12)],
)
def test_only_an_offset_moves_a_time(cell, hours):
    assert to_seconds(pl.Series([cell]), False).to_list() == [3600 * hours]


def test_an_impossible_offset_is_no_time():
    assert to_seconds(pl.Series(["1 Jan 1970 12:00 +9900"]), False).to_list() == [None]


@pytest.mark.parametrize("cell", ["Apr-13", "APRIL-13", "04.2013", "4.2013", "04/2013", "Apr-2013"])
def test_a_month_may_come_with_only_its_year(cell):
    seconds = to_seconds(pl.Series([cell, "2013-04-01"]), day_first=True)
    assert seconds[0] == seconds[1]


def test_a_time_may_be_a_number_with_the_year_first(write):
    _, batch = read_training(write("t,x,y\n201912,1,p\n202001,2,q\n"), ColumnRoles("y", time="t"))
    assert batch.time.to_list() == [201912, 202001]


def test_months_with_a_point_before_the_year_are_times(write):
    path = write("month;x;y\n05.2023;1,5;p\n12.2022;2;q\n01.2020;3;p\n")
    assert read_training(path, ColumnRoles("y", time="month"))[1].time.arg_sort()[
        ::-1
    ].to_list() == [0, 1, 2]


@pytest.mark.parametrize("times", [["052023", "122022"], [15032024, 1122023], [5.2023, 12.202]])
def test_a_time_that_is_a_number_with_the_year_last_is_refused(times):
    frame = pl.DataFrame({"t": times, "x": [1, 2], "y": ["p", "q"]})
    with pytest.raises(InputError, match="seems to end in its year"):
        read_training(frame, ColumnRoles("y", time="t"))
    read_training(frame, ColumnRoles("y", time="t", types={"t": "number"}))


@pytest.mark.parametrize(
    ("spelling", "cause"),
    [
        ("%y-%m-%d", "seems to have its year first"),
        ("%m%d%y", "seems to end in its year"),
        ("%d%m%y", "seems to end in its year"),
        ("%y%m%d", None),
        ("%d-%m-%y", None),
        ("%m/%d/%y", None),
    ],
)
def test_a_time_with_a_short_year_is_sorted_or_refused(spelling, cause):
    days = pl.date_range(date(2022, 1, 1), date(2024, 6, 1), "11d", eager=True)
    frame = pl.DataFrame({"t": days.dt.strftime(spelling)}).with_columns(x=1, y=pl.lit("p"))
    if cause:
        with pytest.raises(InputError, match=cause):
            read_training(frame, ColumnRoles("y", time="t"))
    else:
        assert read_training(frame, ColumnRoles("y", time="t"))[1].time.is_sorted()

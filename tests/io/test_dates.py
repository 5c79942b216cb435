import polars as pl
import pytest

from widemargin.io.dates import to_seconds
from widemargin.io.options import ColumnRoles
from widemargin.io.reader import read_training
from widemargin.io.row import RowReader


def test_a_spreadsheets_serial_numbers_are_dates(write):
    path = write("opened;y\n45475;p\n45475,75;q\n2024-07-02;p\n2024;q\n")
    schema, batch = read_training(path, ColumnRoles("y", types={"opened": "date"}))
    assert batch.inputs["opened"].to_list() == [2024.5, 2024.5, 2024.5, 2024]
    assert RowReader(schema, ["opened"]).read({"opened": 45475}) == [2024.5]


@pytest.mark.parametrize(
    ("cell", "hours"),
    [("1 Jan 1970 12:00 EST", 12), ("1 Jan 1970 12:00 -0500", 17), ("25569.5", 12)],
)
def test_only_an_offset_moves_a_time(cell, hours):
    assert to_seconds(pl.Series([cell]), False).to_list() == [3600 * hours]


def test_an_impossible_offset_is_no_time():
    assert to_seconds(pl.Series(["1 Jan 1970 12:00 +9900"]), False).to_list() == [None]

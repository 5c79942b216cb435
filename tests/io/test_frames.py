"""Frames and Parquet files give what the CSV file written from them gives."""

import datetime
import decimal
import gzip
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

from widemargin.core.exceptions import InputError
from widemargin.io.options import ColumnRoles
from widemargin.io.reader import read_training

DATA = {
    "count": [1, None, 3],
    "share": [0.5, float("nan"), 2.0],
    "typed": ["1", "?", " 2.5"],
    "town": [" Rome", "", None],
    "owner": [True, False, None],
    "day": [datetime.date(2024, 1, 31), None, datetime.date(2024, 2, 1)],
    "y": [0, 1, 0],
}
ROWS = [
    (1, 0.5, 1, "Rome", "true", "2024-01-31"),
    (None, None, None, None, "false", None),
    (3, 2, 2.5, None, None, "2024-02-01"),
]


def saved(path, save):
    save(path)
    return path


def gzipped_parquet(path):
    pl.DataFrame(DATA).write_parquet(path)
    path.write_bytes(gzip.compress(path.read_bytes()))
    return path


SOURCES = {
    "polars": lambda _: pl.DataFrame(DATA),
    "lazy": lambda _: pl.LazyFrame(DATA).cast({"town": pl.Categorical}),
    "pandas": lambda _: pd.DataFrame(DATA, index=[7, 7, 2]),
    "pandas objects": lambda _: pd.DataFrame(DATA, dtype=object).astype({"y": int}),
    "pandas nullable": lambda _: (
        pd.DataFrame(DATA).convert_dtypes().astype({"town": "category", "day": "datetime64[s]"})
    ),
    "parquet": lambda path: saved(path, pl.DataFrame(DATA).write_parquet),
    "gzipped parquet": gzipped_parquet,
}


@pytest.mark.parametrize("kind", SOURCES)
def test_frames_and_csv_files_stand_in_for_each_other(tmp_path, read_new, tiny_blocks, kind):
    source = SOURCES[kind](tmp_path / "data[1]")
    schema, batch = read_training(source, ColumnRoles("y"))
    assert (batch.inputs.rows(), batch.labels.to_list()) == (ROWS, [0, 1, 0])
    assert batch.inputs.dtypes == [pl.Float64] * 3 + [pl.String] * 3

    path = tmp_path / "data.csv"
    pd.DataFrame(DATA).to_csv(path, index=False)
    assert read_new(path, schema) == (ROWS, ["0", "1", "0"])
    assert read_new(source, read_training(path, ColumnRoles("y"))[0]) == (ROWS, [0, 1, 0])


@pytest.mark.parametrize("codes", [[7, 3, None], [7.0, 3.0, None]])
def test_codes_that_arrive_as_numbers_are_spelt_as_in_training(write, read_new, codes):
    schema, _ = read_training(write("code,y\n007,a\n3,b\nX,a\nY,b\n"), ColumnRoles("y"))
    assert read_new(pl.DataFrame({"code": codes}), schema)[0] == [("007",), ("3",), (None,)]


def test_numbers_can_be_names(write, read_new):
    frame = pd.DataFrame(np.array([[0.5, 1.5, 1], [2.5, 3.5, np.nan]]))
    schema, batch = read_training(frame, ColumnRoles(2))
    assert (batch.inputs.columns, batch.labels.to_list()) == (["0", "1"], [1, None])
    assert read_new(frame[[1, 0]], schema)[0] == [(0.5, 1.5), (2.5, 3.5)]
    assert read_new(frame[[0, 1]], read_training(write("1,2,a\n3,4,b\n"))[0])[0][0] == (0.5, 1.5)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (pl.DataFrame({"x": [1.0, np.inf], "y": [0, 1]}), "row 2: the column 'x' .* 'inf'"),
        (pl.DataFrame({"x": [[1], [2]], "y": [0, 1]}), "the column 'x' holds List"),
        (pl.DataFrame({"x": [], "y": []}), "has no rows"),
        (pd.DataFrame([[1, 2, 3]], columns=["x", "x", "y"]), "share a name"),
        (pl.DataFrame(), "has no columns"),
        (np.zeros((2, 2)), "not ndarray"),
    ],
)
def test_a_bad_frame_is_named(source, message):
    with pytest.raises(InputError, match=message):
        read_training(source, ColumnRoles("y"))


def test_pandas_is_read_without_pyarrow():
    script = (
        "import sys; sys.modules['pyarrow'] = None\n"
        "import pandas as pd; from widemargin.io.options import ColumnRoles\n"
        "from widemargin.io.reader import read_training\n"
        "frame = pd.DataFrame({'a': ['x', None], 'b': pd.array([None, 2]), 'y': ['p', 'q']})\n"
        "frame['c'] = frame['y'].astype('category')\n"
        "print(read_training(frame, ColumnRoles('y'))[1].inputs.rows())"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.strip() == "[('x', None, 'p'), (None, 2.0, 'q')]"


TIMES = {
    "wait": [datetime.timedelta(days=1, seconds=1.5), None],
    "at": [datetime.time(1, 30), None],
    "y": [0, 1],
}


def test_durations_and_times_of_day_are_seconds(tmp_path):
    parquet = saved(tmp_path / "data", pl.DataFrame(TIMES).write_parquet)
    for source in (pl.DataFrame(TIMES), pd.DataFrame(TIMES), parquet):
        inputs = read_training(source, ColumnRoles("y"))[1].inputs
        assert inputs.rows() == [(86401.5, 5400), (None, None)]


def test_a_pandas_index_in_parquet_is_no_input(tmp_path):
    metadata = {"pandas": json.dumps({"index_columns": ["id", {"kind": "range"}]})}
    frame = pl.DataFrame({"x": [1, 2], "y": [0, 1], "id": [7, 3]})
    frame.write_parquet(tmp_path / "data", metadata=metadata)
    assert read_training(tmp_path / "data", ColumnRoles("y"))[1].columns == ["x"]
    assert read_training(tmp_path / "data", ColumnRoles("id"))[1].columns == ["x", "y"]


@pytest.mark.parametrize(("dtype", "first"), [(pl.Decimal(20, 0), 10**19), (pl.Int64, 2**60)])
def test_long_codes_stay_distinct(read_new, dtype, first):
    codes = pl.Series([decimal.Decimal(first), decimal.Decimal(first + 1)]).cast(dtype)
    frame = pl.DataFrame({"x": codes, "y": [0, 1]})
    schema, batch = read_training(frame, ColumnRoles("y"))
    assert batch.inputs.rows() == read_new(frame, schema)[0] == [(str(first),), (str(first + 1),)]


@pytest.mark.parametrize("freq", ["Y-DEC", "Q-DEC", "M", "D"])
def test_a_period_in_parquet_reads_as_in_its_frame(tmp_path, freq):
    periods = pd.period_range("1969-12-31", periods=3, freq=freq)
    dtype = pl.Extension("pandas.period", pl.Int64, json.dumps({"freq": freq}))
    stored = pl.Series([*(period.ordinal for period in periods), None]).ext.to(dtype)
    pl.DataFrame({"x": stored, "y": 1}).write_parquet(tmp_path / "data")
    frame = pd.DataFrame({"x": [*periods, None], "y": 1})
    inputs = (
        read_training(data, ColumnRoles("y"))[1].inputs for data in (tmp_path / "data", frame)
    )
    assert next(inputs).equals(next(inputs))
    assert pl.get_extension_type("pandas.period") is None


def test_an_ignored_column_may_hold_anything(tmp_path):
    frame = pl.DataFrame({"a": [[1], [2]], "b": [b"\xff", b""], "x": [1, 2], "y": [0, 1]})
    for source in (frame, saved(tmp_path / "data", frame.write_parquet)):
        assert read_training(source, ColumnRoles("y", ignore=["A", 2]))[1].columns == ["x"]


def test_half_a_character_is_replaced():
    frame = pd.DataFrame({"x": ["cut \ud83d", None], "y": [0, 1]}, dtype=object)
    assert read_training(frame, ColumnRoles("y"))[1].inputs.rows() == [("cut ?",), (None,)]


def test_parquet_that_unpacks_past_the_limit_is_refused(tmp_path):
    frame = pl.select(x=pl.repeat(True, 10**7), y=pl.repeat(True, 10**7))
    frame.write_parquet(tmp_path / "data", row_group_size=10**7)
    with pytest.raises(InputError, match="1,000 times its size"):
        read_training(tmp_path / "data", ColumnRoles("y"))


def test_a_column_of_dicts_may_change_its_type_between_chunks(tiny_blocks):
    rows = [{"x": x, "y": 0} for x in (None, None, 1, 2, 0.5, 1.5, "3", 4)]
    inputs = read_training(rows, ColumnRoles("y"))[1].inputs
    assert inputs["x"].to_list() == [None, None, 1, 2, 0.5, 1.5, 3, 4]

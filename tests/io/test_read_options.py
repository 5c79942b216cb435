"""Each guess about a file gives way to what the user says."""

import polars as pl
import pytest

from widemargin import InputError
from widemargin.io.options import ColumnRoles, ReadOptions
from widemargin.io.reader import read_batches, read_training


@pytest.mark.parametrize(
    ("content", "read_options", "rows"),
    [
        ("a;b,x\nc;d,y\n", {"separator": "comma", "header": False}, [("a;b",), ("c;d",)]),
        ("a\tx;1\nb\ty;2\n", {"separator": ";", "header": False}, [("a\tx",), ("b\ty",)]),
        ("n;y\n1.234;a\n2.500;b\n", {"decimal": ","}, [(1234,), (2500,)]),
        ("n;y\n1,234;a\n2,500;b\n", {"decimal": "."}, [(1234,), (2500,)]),
        ("2023,2\n1,a\n2,b\n", {"header": True}, [(1,), (2,)]),
        ("text,label\nb,a\n", {"header": False}, [("text",), ("b",)]),
        ("7,7\n8,8\nn,y\n1,a\n2,b\n", {"skip": 2}, [(1,), (2,)]),
        ('n,y\n"up,a\n"down,b\n', {"quotes": False}, [('"up',), ('"down',)]),
        ('"up"\ta\n"down"\tb\n', {"quotes": True, "header": False}, [("up",), ("down",)]),
    ],
)
def test_an_option_overrides_the_guess(write, content, read_options, rows):
    schema, batch = read_training(write(content), ColumnRoles(2), ReadOptions(**read_options))
    assert batch.inputs.rows() == rows
    again = read_batches(
        write(content),
        schema,
        columns=batch.inputs.columns,
        read_options=ReadOptions(**read_options),
    )
    assert next(again).inputs.rows() == rows


def test_new_data_inherits_what_training_was_told(write, read_new):
    content = 'a;b;c,n,y\n"p;q;r,1.234,x\nr;s;t,2.000,z\n'
    read_options = ReadOptions(separator=",", quotes=False, decimal=",")
    schema, batch = read_training(write(content), ColumnRoles("y"), read_options)
    assert (
        read_new(content, schema)[0] == batch.inputs.rows() == [('"p;q;r', 1234), ("r;s;t", 2000)]
    )


@pytest.mark.parametrize(
    ("content", "read_options", "message"),
    [
        ("a,b\n1,2\n", {"separator": "x"}, "separator= must be"),
        ("a,b\n1,2\n", {"sheet": "1"}, "sheet= does not apply"),
        ("a,b\n1,2\n", {"skip": 5}, "has no rows"),
        ("1 1:2\n0 2:1\n", {"header": True}, "header= does not apply"),
    ],
)
def test_an_option_is_honoured_or_refused(write, content, read_options, message):
    with pytest.raises(InputError, match=message):
        read_training(write(content), ColumnRoles(1), ReadOptions(**read_options))


@pytest.mark.parametrize(
    "dates",
    [
        ["2024-07-02", "2023-01-13 10:30:00"],
        ["02.07.2024", "13.01.2023"],
        ["7/2/24", "1/13/23 9:00 PM"],
        ["2 July 2024", "Jan 13, 2023"],
        ["2024年7月2日", "2023年1月13日"],
        ["20240702", "20230113"],
    ],
)
def test_a_date_is_its_year_however_spelt(write, read_new, dates):
    content = f"on;y\n{dates[0]};a\n{dates[1]};b\n;b\n"
    schema, batch = read_training(write(content), ColumnRoles("y", types={"on": "date"}))
    assert batch.inputs["on"].to_list() == [2024.5, 2023.0329, None]
    assert read_new(f"on\n{dates[0]}\n", schema)[0] == [(2024.5,)]


def test_an_ambiguous_date_is_asked_about(write, read_new):
    path = write("on,y\n01/01/2024,a\n02/07/2024,b\n")
    with pytest.raises(InputError, match=r"line 3: '02/07/2024' could .* date-dmy"):
        read_training(path, ColumnRoles("y", types={"on": "date"}))
    schema, batch = read_training(path, ColumnRoles("y", types={"on": "date-dmy"}))
    assert batch.inputs["on"].to_list() == [2024, 2024.5]
    with pytest.raises(InputError, match=r"line 2: .* day before the month"):
        read_new("on\n01/13/2024\n", schema)


def test_several_files_are_one_table(write, tmp_path):
    write("a,b,y\n1,,x\n2,,z\n", "part-0.csv")
    write("y;b;a\nx;0,5;3\n", "part-1.csv")
    write("", "_SUCCESS")
    for source in (tmp_path / "part-*", tmp_path, sorted(tmp_path.glob("part-*"))):
        schema, batch = read_training(source, ColumnRoles("y"))
        assert batch.inputs.rows() == [(1, None), (2, None), (3, 0.5)]
        labels = pl.concat(part.labels for part in read_batches(source, schema, columns=["a"]))
        assert labels.to_list() == batch.labels.to_list() == ["x", "z", "x"]
    with pytest.raises(InputError, match=r"bare\.csv lacks the target"):
        read_training([tmp_path / "part-0.csv", write("a,b\n1,2\n", "bare.csv")], ColumnRoles("y"))


def test_any_libsvm_file_may_set_the_index_base(write):
    schema, batch = read_training([write("1 1:2\n", "a"), write("0 0:3 2:1\n", "b")])
    assert (schema.index_base, batch.inputs.toarray().tolist()) == (0, [[0, 2, 0], [3, 0, 1]])

import polars as pl
import pytest

import widemargin
from widemargin import InputError
from widemargin.io.options import ColumnRoles
from widemargin.io.reader import read_training

Y = ColumnRoles("y")
MARKERS = ["_SUCCESS", ".part-0.crc", "part-0.crc", "Thumbs.db", ".DS_Store", "README.md"]


@pytest.fixture
def folder(tmp_path):
    def folder(files):
        for name, content in {**files, **dict.fromkeys(MARKERS, "\0\1")}.items():
            path = tmp_path / "parts" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, pl.DataFrame):
                content.write_parquet(path)
            else:
                path.write_text(content)
        return tmp_path / "parts"

    return folder


@pytest.mark.parametrize(
    "names",
    [("feb.csv", "jan.csv"), ("0.part", "1.part"), ("a.txt", "b"), ("2023/a.csv", "2024/a.csv")],
)
def test_a_folder_of_tables_is_one_table(folder, read_new, names):
    path = folder(dict(zip(names, ["x,y\n1,p\n2,q\n", "y,x\np,3\n"], strict=True)))
    for source in (path, path / "*"):
        schema, batch = read_training(source, Y)
        assert batch.inputs.rows() == [(1,), (2,), (3,)]
        assert read_new(source, schema) == ([(1,), (2,), (3,)], ["p", "q", "p"])


@pytest.mark.parametrize("empty", ["", "\n", "x,y\n", pl.DataFrame({"x": [1], "y": [1]}).clear()])
def test_an_empty_part_is_passed_over(folder, read_new, empty):
    path = folder({"part-0": empty, "part-1": "x,y\n1,p\n2,q\n", "part-2": empty})
    schema, batch = read_training(path, Y)
    assert batch.inputs.rows() == read_new(path, schema)[0] == [(1,), (2,)]


def test_folders_give_partition_columns(folder, read_new):
    rows = pl.DataFrame({"x": [1], "y": ["p"]})
    names = ["New%20York", "__HIVE_DEFAULT_PARTITION__", "north"]
    path = folder({f"year=2024/region={name}/part-0.parquet": rows for name in names})
    expected = [(1, 2024, "New York"), (1, 2024, None), (1, 2024, "north")]
    for source in (path, path / "*/*/*.parquet", path / "*/region=*", path / "**/*.parquet"):
        schema, batch = read_training(source, Y)
        assert batch.inputs.rows() == read_new(source, schema)[0] == expected
    one = path / "year=2024/region=north/part-0.parquet"
    assert read_new(one, schema)[0] == expected[2:]
    assert read_training(one, Y)[1].columns == ["x"]


def test_partitions_are_read_out_of_core_too(folder):
    files = {
        f"region={region}/part-0.parquet": pl.DataFrame({"x": [1, 2, 3] * 20, "y": [y] * 60})
        for region, y in [("north", "p"), ("south", "q")]
    }
    path = folder(files | {"region=east/part-0.parquet": ""})
    assert widemargin.train(path, "y", memory="1MB").evaluate(path).accuracy == 1


def test_a_stray_file_among_tables_is_named(folder):
    path = folder({"a.csv": "x,y\n1,p\n", "b.csv": "x,y\n1,p\n", "notes.txt": "hello"})
    with pytest.raises(InputError, match=r"but also .*notes\.txt"):
        read_training(path, Y)


def test_folders_of_plain_texts_are_classes(folder, read_new):
    path = folder({"ham/1.txt": "a,b\nc,d", "ham/Thumbs.db": "\0", "spam/1.txt": "win"})
    schema, batch = read_training(path)
    assert batch.labels.to_list() == ["ham", "spam"]
    assert read_new(path / "ham", schema, ["body"])[0] == [("a,b\nc,d",)]


def test_a_part_of_nothing_but_separators_is_passed_over(write):
    paths = [write(",\n,\n", "a.csv"), write("x,y\n1,p\n2,q\n", "b.csv")]
    assert read_training(paths, ColumnRoles("y"))[1].inputs["x"].to_list() == [1, 2]


def test_a_column_that_only_a_later_file_has_is_named(write, caplog):
    files = [write("x,y\n1,p\n", "a.csv"), write("x,z,y,\n2,3,q,\n", "b.csv")]
    assert read_training(files, Y)[1].inputs.columns == ["x"]
    assert "b.csv: left out 'z', which the first file lacks" in caplog.text

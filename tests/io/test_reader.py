"""The reader's entry points agree with each other, and a new format serves them all."""

import bz2
import gzip
import json
import os
import threading

import polars as pl
import pytest
from scipy.sparse import vstack

from widemargin import InputError
from widemargin.core.options import command_line_spelling
from widemargin.io import formats, numerals
from widemargin.io.file import FileFormat
from widemargin.io.frames import open_frame
from widemargin.io.options import ColumnRoles, ReadOptions
from widemargin.io.reader import read_batches, read_head, read_stream, read_training
from widemargin.io.sources import describe_storage

TABLE = "rate;on;code;note;y\n" + "12,5%;13/01/2024;007;x;1,5\n7%;02/07/2024;A;y;2\n;;B;z;NA\n" * 9
ROLES = ColumnRoles("y", ignore=["note"], types={"on": "date", "code": "category"})
DEFAULTS = ReadOptions()


def assert_entry_points_agree(source, roles):
    schema, whole = read_training(source, roles)
    head_schema, head = read_head(source, roles, DEFAULTS)
    stream_schema, sample, stream = read_stream(source, roles, DEFAULTS)
    assert head_schema == stream_schema == schema
    by_schema = read_batches(source, schema, columns=whole.columns)
    for batches in ([head], [sample], list(stream), list(by_schema)):
        assert pl.concat(batch.inputs for batch in batches).equals(whole.inputs)
        assert pl.concat(batch.labels for batch in batches).equals(whole.labels)
    return whole


def test_every_entry_point_reads_a_table_alike(write):
    whole = assert_entry_points_agree(write(TABLE), ROLES)
    assert whole.inputs.row(0) == (0.125, 2024.0328, "007")
    assert whole.labels.head(3).to_list() == ["1.5", "2", None]


def test_a_new_format_needs_only_an_entry_in_the_registry(write, monkeypatch):
    json_array = FileFormat(
        description="JSON",
        options=(),
        matches=lambda file: file.head.startswith(b"[{"),
        open=lambda file: open_frame(pl.DataFrame(json.loads(b"".join(file.chunks)))),
    )
    monkeypatch.setattr(formats, "FORMATS", (json_array, *formats.FORMATS))
    path = write('[{"x": "1,200.5", "y": "a"}, {"x": "?", "y": "b"}]')
    assert assert_entry_points_agree(path, ColumnRoles("y")).inputs.rows() == [(1200.5,), (None,)]
    with pytest.raises(InputError, match="which is JSON"):
        read_training(path, ColumnRoles("y"), ReadOptions(skip=1))


def test_the_cast_reuses_the_numbers_that_inference_parsed(write, monkeypatch):
    parsed = []
    initialize = numerals.ParsedNumbers.__init__

    def recording(self, strings, *args):
        parsed.append(tuple(strings))
        initialize(self, strings, *args)

    monkeypatch.setattr(numerals.ParsedNumbers, "__init__", recording)
    read_training(write("n,rate,y\n1,5%,a\n2,7%,b\n"), ColumnRoles("y"))
    assert parsed.count(("1", "2")) == parsed.count(("5%", "7%")) == 1


def test_a_libsvm_stream_counts_from_zero_and_repeats_its_sample(write):
    path = write("a 3:1 1:2 3:4\nb 2:1\n" * 600)
    schema, sample, batches = read_stream(path, ColumnRoles(), DEFAULTS)
    assert (schema.index_base, schema.n_features, sample.n_samples) == (0, 4, 1000)
    X = vstack([batch.inputs for batch in batches])
    assert X.toarray().tolist() == [[0, 2, 0, 5], [0, 0, 1, 0]] * 600


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ("x,y\n" + "1,a\n2,b\n" * 5 + "oops,a\n3,b\n", 12),
        ("x,y\n" + "1,a\n2,b\n" * 5 + "1,2,3\n3,b\n", 12),
        ("a 1:1\nb 1:2\n" * 5 + "a 1:oops\nb 1:3\n", 11),
    ],
    ids=["cell", "width", "libsvm"],
)
def test_a_stream_yields_the_rows_before_a_bad_line_in_its_sample(write, content, line):
    roles = ColumnRoles("y" if content.startswith("x") else None)
    _, sample, batches = read_stream(write(content), roles, DEFAULTS)
    assert sample.n_samples == next(batches).n_samples == 10
    with pytest.raises(InputError, match=f"line {line}:"):
        next(batches)


def test_a_wrong_column_name_is_refused_before_the_rows_are_parsed(write):
    path = write(TABLE + "a broken row\n")
    for read in (read_training, read_head, read_stream):
        with pytest.raises(InputError, match="no column 'z'"):
            read(path, ColumnRoles("y", ignore=["z"]), DEFAULTS)


def test_a_message_names_the_argument_or_the_flag(write):
    with pytest.raises(InputError, match="with target="):
        read_training(write(TABLE))
    with command_line_spelling(), pytest.raises(InputError, match="with --target"):
        read_training(write(TABLE))


def test_storage_is_told_from_the_content(write, tmp_path):
    assert describe_storage(write(TABLE)) == (False, False)
    assert describe_storage(write("1 1:2\n")) == (True, False)
    assert describe_storage(write(gzip.compress(b"1 1:2\n"))) == (True, True)
    pl.DataFrame({"x": [1]}).write_parquet(tmp_path / "table")
    assert describe_storage(tmp_path / "table") == (False, True)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs a named pipe")
def test_a_compressed_pipe_has_the_same_limit_as_a_file(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    content = bz2.compress(b"1,2,3,a\n" * 2**15) * 80
    threading.Thread(target=pipe.write_bytes, args=[content], daemon=True).start()
    with pytest.raises(InputError, match="1,000 times its size"):
        read_training(pipe)

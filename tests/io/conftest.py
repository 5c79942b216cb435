from dataclasses import replace

import polars as pl
import pytest

from widemargin.io.file import OpenRequest
from widemargin.io.reader import read_batches


@pytest.fixture
def write(tmp_path):
    """Write text or bytes to a new file, exactly as given."""

    def write(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def read_new(write):
    """Read text, a path or a frame for a model of all the inputs; return its rows and labels."""

    def read_new(source, schema, columns=None):
        if isinstance(source, str | bytes):
            source = write(source, "new.csv")
        if columns is None:
            columns = [column.name for column in schema.columns if column.name != schema.target]
        batches = list(read_batches(source, schema, columns=columns))
        inputs = pl.concat([batch.inputs for batch in batches])
        assert inputs.columns == columns
        if batches[0].labels is None:
            return inputs.rows(), None
        return inputs.rows(), pl.concat([batch.labels for batch in batches]).to_list()

    return read_new


@pytest.fixture
def tiny_blocks(monkeypatch):
    """Make every few lines a block, so that small files cross the borders between blocks."""

    def tiny_request(*args, **kwargs):
        return replace(OpenRequest(*args, **kwargs), block_bytes=31)

    monkeypatch.setattr("widemargin.io.stream.CHUNK_BYTES", 31)
    monkeypatch.setattr("widemargin.io.reader.OpenRequest", tiny_request)
    monkeypatch.setattr("widemargin.io.csv.format.BLOCK_BYTES", 150)
    monkeypatch.setattr("widemargin.io.frames.CHUNK_ROWS", 2)

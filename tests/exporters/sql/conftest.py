"""Real databases. Each fixture is a function that loads a frame as a table and runs a query."""

import os
import shutil
import signal
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import psycopg
import pytest

from widemargin import export

TYPES = {
    pl.Float64: "DOUBLE PRECISION",
    pl.Int16: "SMALLINT",
    pl.Int64: "BIGINT",
    pl.Boolean: "BOOLEAN",
    pl.Date: "DATE",
}


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def create(table, frame):
    types = (f"{quoted(name)} {TYPES.get(type, 'TEXT')}" for name, type in frame.schema.items())
    return f"CREATE TABLE {quoted(table)} ({', '.join(types)})"


def fetch(cursor):
    names = [column[0] for column in cursor.description]
    return pl.DataFrame(cursor.fetchall(), names, orient="row", infer_schema_length=None)


@pytest.fixture
def in_sqlite():
    def run(frame, table, query):
        with closing(sqlite3.connect(":memory:")) as connection:
            connection.execute(create(table, frame))
            insert = f"INSERT INTO {quoted(table)} VALUES ({', '.join('?' * frame.width)})"
            connection.executemany(insert, frame.cast({pl.Date: pl.String}).rows())
            return fetch(connection.execute(query))

    return run


@pytest.fixture
def in_duckdb(tmp_path):
    def run(frame, table, query):
        frame.write_parquet(path := tmp_path / "rows.parquet")
        with duckdb.connect(config={"threads": 1}) as connection:
            connection.execute(f"CREATE TABLE {quoted(table)} AS FROM read_parquet(?)", [str(path)])
            return fetch(connection.execute(query))

    return run


@pytest.fixture(scope="session")
def postgres_socket():
    """Start a server that listens only on a socket in a temporary folder, and yield the folder."""
    initdb = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    if initdb is None:
        pytest.skip("PostgreSQL is not installed")
    user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
    with tempfile.TemporaryDirectory() as folder:  # whose path is short enough for a socket
        if user:
            shutil.chown(folder, user)
        there = {"cwd": folder, "user": user, "stdout": subprocess.DEVNULL}
        # In the C locale, LOWER knows only ASCII.
        options = ["--no-sync", "--auth=trust", "--username=test", "--locale=C", "--encoding=UTF8"]
        subprocess.run([initdb, "-D", "data", *options], check=True, **there)
        # Unlike pg_ctl, this leaves the server in our process group, to be stopped along with us.
        programs = Path(initdb).resolve().parent
        start = [programs / "postgres", "-D", "data", "-F", "-h", "", "-k", folder]
        is_ready = [programs / "pg_isready", "-h", folder, "-U", "test", "-d", "postgres"]
        with subprocess.Popen(start, **there) as server:
            try:
                while subprocess.call(is_ready, **there):
                    assert server.poll() is None, "PostgreSQL did not start"
                    time.sleep(0.05)
                yield folder
            finally:
                server.send_signal(signal.SIGINT)


@pytest.fixture
def in_postgres(postgres_socket):
    def run(frame, table, query):
        # Closing without a commit drops the table.
        with closing(psycopg.connect(host=postgres_socket, user="test", dbname="postgres")) as db:
            db.execute(create(table, frame))
            with db.cursor().copy(f"COPY {quoted(table)} FROM STDIN") as copy:
                for row in frame.rows():
                    copy.write_row(row)
            return fetch(db.execute(query))

    return run


@pytest.fixture(params=["duckdb", "sqlite", "postgres"])
def in_sql(request):
    """Predict the rows of a frame in each database."""
    run = request.getfixturevalue(f"in_{request.param}")

    def predict(model, frame, **options):
        query = export(model, dialect=request.param, **options)
        return run(frame, options.get("table", "input"), query)

    return predict


@pytest.fixture
def assert_agrees(in_sql):
    """Check that a database gives the table of `predict` for a frame, or for its ``source``."""

    def check(model, frame, source=None, keep=(), **options):
        tables = model.predict_tables(frame if source is None else source, keep=keep)
        expected, actual = pl.concat(tables), in_sql(model, frame, keep=keep, **options)
        assert actual.columns == expected.columns
        for found, wanted in zip(actual, expected, strict=True):
            if wanted.dtype.is_float():
                np.testing.assert_allclose(found, wanted, rtol=1e-6, atol=1e-6, err_msg=found.name)
            else:
                assert found.cast(pl.String).to_list() == wanted.cast(pl.String).to_list()

    return check

"""Parquet files."""

import json
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.io.file import FileFormat, InputFile
from widemargin.io.frames import PANDAS_PERIOD, typed_table
from widemargin.io.options import ColumnRoles
from widemargin.io.stream import check_compression_ratio
from widemargin.io.table import Table
from widemargin.io.target import find_column

_MAGIC = b"PAR1\x15"  # the format's magic number, and the first byte of the record after it
_PANDAS_INDEX = r"^__index_level_\d+__$"
_EXTENSION_LOCK = threading.Lock()  # Polars has one registry for the whole process


def _open(file: InputFile) -> Table:
    """Open a Parquet file. Only the columns that are asked for are ever read."""
    # Polars seeks in a Parquet file, which it cannot do in a pipe or through compression.
    content = file.path if _is_seekable(file.path) else b"".join(file.chunks)
    with _reporting_damage(file.name), _keeping_periods():
        frame = pl.scan_parquet(content, glob=False, hive_partitioning=False)
        frame = frame.select(pl.exclude(_PANDAS_INDEX))
        names = frame.collect_schema().names()
        n_rows = frame.select(pl.len()).collect().item()
        metadata = pl.read_parquet_metadata(content)
    n_bytes = len(content) if isinstance(content, bytes) else content.stat().st_size
    check_compression_ratio(file.name, n_bytes, n_rows * len(names), "save it as CSV")

    def take(positions: Sequence[int], start: int, length: int) -> list[pl.Series]:
        with _reporting_damage(file.name), _keeping_periods():
            return frame.select(pl.nth(positions)).slice(start, length).collect().get_columns()

    request = file.request
    table = typed_table(file.name, "parquet", names, n_rows, take, request)
    index = [table.names[names.index(name)] for name in _index_columns(metadata) if name in names]
    with suppress(InputError, ValueError):  # the index may be what is to be predicted
        index.remove(table.names[find_column(str(request.target), table)])
    return replace(table, default_roles=ColumnRoles(ignore=index))


def _index_columns(metadata: dict[str, str]) -> list[object]:
    """Return the columns that were a pandas frame's index, and so were no part of its data."""
    try:
        return list(json.loads(metadata["pandas"])["index_columns"])
    except (LookupError, TypeError, ValueError):
        return []


def _is_seekable(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


@contextmanager
def _keeping_periods() -> Iterator[None]:
    """Make Polars 1 keep the type of pandas' periods, as Polars 2 does, until the block ends."""
    with ExitStack() as stack:
        if pl.__version__.startswith("1."):
            stack.enter_context(_EXTENSION_LOCK)
            if pl.get_extension_type(PANDAS_PERIOD) is None:
                pl.register_extension_type(PANDAS_PERIOD, pl.Extension)
                stack.callback(pl.unregister_extension_type, PANDAS_PERIOD)
        yield


@contextmanager
def _reporting_damage(name: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(f"{name} is damaged or cut short: {error}") from error


FORMAT = FileFormat(
    description="a Parquet file",
    options=("decimal",),
    matches=lambda file: file.head.startswith(_MAGIC),
    open=_open,
)

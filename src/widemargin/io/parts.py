"""The files of a table that is kept in parts, and the columns that their folders' names give."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from widemargin.io.sources import is_marker
from widemargin.io.table import Cells, Table, find_columns
from widemargin.io.values import tidied, to_series

_TABLE_NAME = re.compile(
    r"(?i)part[-._]?\d.*|.*\.(csv|tsv|part|parquet|parq|pq|jsonl|ndjson|libsvm|xls[xmb]?|ods)"
    r"(\.(gz|bz2|xz|zst))?"
)
_PARTITION = re.compile(r"([^=]+)=(.*)")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class PartFile:
    """A file that is a part of a table, as opposed to one that was given alone."""

    path: Path

    def __fspath__(self) -> str:
        return str(self.path)


def files_under(path: Path, visited: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Yield a file, or a folder's files at any depth, less those that Spark would pass over."""
    if not path.is_dir():
        yield path
    elif (real := path.resolve()) not in visited:  # symbolic links can form a cycle
        for child in sorted(path.iterdir()):
            is_hidden = child.name.startswith((".", "_")) and not is_partition(child)
            if not (is_hidden or is_marker(child)):
                yield from files_under(child, visited | {real})


def has_table_name(path: Path) -> bool:
    """Whether a file is named as a table is. By content, a table cannot be told from a text."""
    return _TABLE_NAME.fullmatch(path.name) is not None


def is_partition(folder: Path) -> bool:
    """Whether a folder is named as in ``region=north``."""
    return _PARTITION.fullmatch(folder.name) is not None


def with_partition_columns(table: Table, path: Path) -> Table:
    """Add a column for each ``name=value`` folder around a file, unless it has that column."""
    values = {}
    for folder in reversed([*takewhile(is_partition, path.absolute().parents)]):
        name, _, value = map(unquote, folder.name.partition("="))
        if not find_columns([name], table.names, table.source):
            values[name] = tidied(to_series([None if value == _NULL_PARTITION else value]))
    if not values:
        return table
    constants = range(len(table.names), len(table.names) + len(values))

    def read(positions: Sequence[int]) -> Iterator[Cells]:
        own = [position for position in positions if position not in constants] or [0]
        index = {position: at for at, position in enumerate([*own, *constants])}
        for cells in table.read(own):
            added = [value.new_from_index(0, len(cells)) for value in values.values()]
            verbatim = cells.verbatim and [*cells.verbatim, *added]
            joined = Cells([*cells.columns, *added], cells.origin, cells.lines, verbatim=verbatim)
            yield joined.select([index[position] for position in positions])

    return replace(table, names=[*table.names, *values], read=read)

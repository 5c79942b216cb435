"""Read a file or a frame, whatever its format, for training or for a trained model.

Formats are told apart by content. The LIBSVM reader is imported only when it is needed, since it
brings Numba and SciPy, which take longer to load than a small table takes to predict.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

import polars as pl

from widemargin.core.errors import InputError, LineError
from widemargin.io import delimited, frames, matching, training
from widemargin.io.dialect import Record, guess_dialect, looks_like_libsvm, sample_lines
from widemargin.io.header import find_shape, looks_like_header
from widemargin.io.layout import Batch, Layout
from widemargin.io.live import gather, whole_lines
from widemargin.io.stream import (
    CHUNK_BYTES,
    STANDARD_INPUT,
    line_blocks,
    peek,
    read_chunks,
    to_utf8,
)
from widemargin.io.table import Table, name_key

Source: TypeAlias = str | os.PathLike[str] | Any
"""A path, or a pandas or Polars frame."""

TABLE_BLOCK_BYTES = 2**23

_FIRST_LINES = 1000
_PARQUET = b"PAR1\x15"  # the format's mark, and the first byte of the record that follows it
_ONLY_LABELS = re.compile(rb"([ \t]*+[-+.\deE]*+[ \t]*+(#.*)?\n)*+")


@dataclass(frozen=True)
class _Text:
    """An open text file, as chunks of UTF-8."""

    name: str
    encoding: str
    is_libsvm: bool
    chunks: Iterator[bytes]
    live: bool

    def blocks(self, size: int) -> Iterator[bytes]:
        if self.live:
            return whole_lines(self.chunks, self.name)
        return line_blocks(self.chunks, self.name, size)

    def table_blocks(self) -> tuple[str, Iterator[str]]:
        """Return the first block, and all of them."""
        return peek(map(bytes.decode, self.blocks(TABLE_BLOCK_BYTES)), self.name)


def read_training(
    source: Source,
    *,
    target: str | int | None = None,
    encoding: str | None = None,
    ignore: Sequence[str | int] = (),
) -> tuple[Layout, Batch]:
    """Read a whole source, and record how it was read.

    ``target`` is a column's name, or else its position from 1. The columns in ``ignore`` are left
    out unchecked, so that a fault in a column that will not be used stops nothing.
    """
    return _read_training(_open(source, encoding, None, live=False), target, ignore)


def follow_new(
    source: Source, *, target: str | int | None, encoding: str | None, ignore: Sequence[str | int]
) -> tuple[Layout, Batch, Iterator[Batch]]:
    """Return the layout of a stream's first lines, their rows, and then all rows as they arrive."""
    opened = _open(source, encoding, None, live=True)
    if isinstance(opened, Table):
        read = opened.read
        head = replace(opened, read=lambda positions: islice(read(positions), 1))
        layout, sample = training.read_table(head, target, ignore)
    else:
        first, blocks = peek(opened.blocks(CHUNK_BYTES), opened.name)
        lines = first.splitlines(keepends=True)[:_FIRST_LINES]
        layout, sample = _read_first_lines(opened, lines, target, ignore)
        opened = replace(opened, chunks=blocks)
    columns = sample.inputs.columns if isinstance(sample.inputs, pl.DataFrame) else []
    return layout, sample, _read_batches(opened, layout, columns)


def _read_first_lines(
    opened: _Text, lines: list[bytes], target: str | int | None, ignore: Sequence[str | int]
) -> tuple[Layout, Batch]:
    """Stop short of a bad line. It is met again, once the rows before it have been used."""
    try:
        return _read_training(replace(opened, chunks=iter([b"".join(lines)])), target, ignore)
    except LineError as error:
        with suppress(InputError):
            return _read_first_lines(opened, lines[: error.line - 1], target, ignore)
        raise


def _read_training(
    opened: Table | _Text, target: str | int | None, ignore: Sequence[str | int]
) -> tuple[Layout, Batch]:
    if isinstance(opened, Table):
        return training.read_table(opened, target, ignore)
    if opened.is_libsvm:
        from widemargin.io import libsvm

        if target not in (None, 1, "1", libsvm.TARGET):
            raise InputError(
                f"{opened.name} is a LIBSVM file, so its labels come first. Leave out --target."
            )
        if ignore:
            raise InputError(f"{opened.name} is a LIBSVM file, which has no columns to --ignore.")
        return libsvm.read_training(opened.blocks(CHUNK_BYTES), opened.name, live=opened.live)

    def is_header(row: list[str], body: Sequence[Record]) -> bool:
        is_named = isinstance(target, str) and not target.strip().isdecimal()
        return (is_named and name_key(str(target)) in map(name_key, row)) or looks_like_header(
            row, body
        )

    first, blocks = opened.table_blocks()
    lines = sample_lines(first)
    dialect = guess_dialect(first, lines)
    if not (records := dialect.records(lines)):
        raise InputError(f"{opened.name} has no rows.")
    shape = find_shape(records, is_header, spaced=dialect.separator == " ")
    table = delimited.open_table(blocks, opened.name, dialect, shape)
    layout, batch = training.read_table(table, target, ignore)
    return replace(
        layout,
        first_line=shape.first_line,
        separator=dialect.separator,
        quoted=dialect.quoted,
        encoding=opened.encoding,
    ), batch


def read_batches(
    source: Source,
    layout: Layout,
    *,
    columns: Sequence[str],
    encoding: str | None = None,
    live: bool = False,
) -> Iterator[Batch]:
    """Read new data for a trained model, in batches of bounded size.

    Each batch holds exactly ``columns``, with the kinds that they had in training, and the labels
    if the source has the target. The rows before a bad line come before its error. From a ``live``
    source, rows come as soon as they arrive.
    """
    yield from _read_batches(_open(source, encoding, layout, live=live), layout, columns)


def _read_batches(opened: Table | _Text, layout: Layout, columns: Sequence[str]) -> Iterator[Batch]:
    if layout.format == "libsvm":
        yield from _read_libsvm(opened, layout)
        return
    trained = {column.name: column for column in layout.columns}
    needed = [trained[name] for name in columns]
    if isinstance(opened, Table):
        table, shape, decimal = opened, None, layout.decimal
    else:
        if opened.is_libsvm and any(column.kind == "number" for column in needed):
            raise InputError(
                f"{opened.name} is a LIBSVM file, but the model was trained on a table."
            )
        first, blocks = opened.table_blocks()
        dialect, shape = matching.recognise(first, opened.name, layout, needed)
        table = delimited.open_table(blocks, opened.name, dialect, shape)
        # Another separator means another program's habits. A lone column has none to go by.
        decimal = (
            layout.decimal
            if shape.most == 1 or dialect.separator == layout.separator
            else table.decimal
        )
    positions = matching.locate(table, layout, needed, shape)
    yield from matching.read_matched(table, layout, needed, positions, decimal)


def _read_libsvm(opened: Table | _Text, layout: Layout) -> Iterator[Batch]:
    from widemargin.io import libsvm

    if isinstance(opened, _Text):
        first, blocks = peek(opened.blocks(CHUNK_BYTES), opened.name)
        # Any word can be a label, so a table's lines would pass for rows of zeros.
        if b":" in first or _ONLY_LABELS.fullmatch(first):
            batches = libsvm.read_batches(blocks, opened.name, layout, live=opened.live)
            return peek(batches, opened.name)[1]
    name = opened.name if isinstance(opened, _Text) else opened.source
    raise InputError(
        f"{name} is a table, but the model was trained on a LIBSVM file and needs one."
    )


def _open(
    source: Source, encoding: str | None, trained: Layout | None, *, live: bool
) -> Table | _Text:
    if not isinstance(source, str | os.PathLike):
        return frames.open_frame(source)
    path, name = Path(source).expanduser(), os.fspath(source)
    name = "standard input" if path == STANDARD_INPUT else name
    head, chunks = peek(gather(read_chunks(path, live=True)) if live else read_chunks(path), name)
    if head.startswith(_PARQUET):
        # Polars seeks in a Parquet file, which it cannot do in a pipe or through compression.
        return frames.open_parquet(path if _begins_with(path, _PARQUET) else b"".join(chunks), name)
    # What reads as LIBSVM is ASCII where it matters, and decoding would take longer than parsing.
    may_be_libsvm = encoding is None and (trained is None or trained.format == "libsvm")
    if may_be_libsvm and looks_like_libsvm(head) and head.isascii():
        return _Text(name, "utf-8", True, chunks, live)
    encoding, chunks = to_utf8(
        chunks, name, encoding, trained.encoding if trained else "utf-8", live=live
    )
    head, chunks = peek(chunks, name)
    return _Text(name, encoding, looks_like_libsvm(head), chunks, live)


def _begins_with(path: Path, mark: bytes) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(mark)) == mark

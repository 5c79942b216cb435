"""Read a source, whatever its format, for training or for a trained model.

The LIBSVM reader is imported only when it is needed, since it brings Numba and SciPy, which take
longer to load than a small table takes to predict.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

import polars as pl

from widemargin.core.exceptions import InputError, LineError
from widemargin.io import delimited, infer, matching
from widemargin.io.cast import Conformer
from widemargin.io.dialect import Record, guess_dialect, sample_lines
from widemargin.io.header import find_shape, looks_like_header
from widemargin.io.infer import NO_ROLES, ColumnRoles
from widemargin.io.options import DEFAULT_READ_OPTIONS, ReadOptions
from widemargin.io.schema import Batch, Schema
from widemargin.io.sources import (
    TABLE_BLOCK_BYTES,
    Opened,
    Source,
    Text,
    name_of,
    open_source,
    parts_of,
)
from widemargin.io.stream import CHUNK_BYTES, peek
from widemargin.io.table import Cells, Table, name_key

_FIRST_LINES = 1000
_ONLY_LABELS = re.compile(rb"([ \t]*+[-+.\deE]*+[ \t]*+(#.*)?\n)*+")


def read_training(
    source: Source, roles: ColumnRoles = NO_ROLES, read_options: ReadOptions = DEFAULT_READ_OPTIONS
) -> tuple[Schema, Batch]:
    """Read a whole source, and record how it was read. Of several tables, the first decides."""
    first, *others = parts_of(source)
    opened = open_source(first, read_options, None, roles.target, (), live=False)
    if isinstance(opened, Text) and opened.is_libsvm:
        return _read_libsvm_training(
            opened, roles, (_open_libsvm(part, read_options) for part in others)
        )
    schema, batch = _read_training(opened, roles, read_options)
    if not others:
        return schema, batch
    assert isinstance(batch.inputs, pl.DataFrame)
    batches = [batch, *_read_labelled(others, schema, batch.inputs.columns, read_options)]
    return infer.join_tables(schema, batches)


def _read_labelled(
    parts: Sequence[Source], schema: Schema, columns: Sequence[str], read_options: ReadOptions
) -> Iterator[Batch]:
    """Read more training data, every part of which must have the target."""
    for part in parts:
        for batch in read_batches(
            part, schema, columns=columns, read_options=read_options, is_training=True
        ):
            if batch.labels is None:
                raise InputError(f"{name_of(part)} lacks the target {schema.target!r}.")
            yield batch


def _open_libsvm(part: Source, read_options: ReadOptions) -> Text:
    opened = open_source(part, read_options, None, None, (), live=False)
    if not (isinstance(opened, Text) and opened.is_libsvm):
        raise InputError(f"{opened.source} is not a LIBSVM file, as the first one is.")
    return opened


def read_head(
    source: Source, roles: ColumnRoles, read_options: ReadOptions
) -> tuple[Schema, Batch]:
    """Return the layout that a large source's first block shows, and that block's rows.

    Any LIBSVM index may yet come, so they are taken to count from 0.
    """
    opened = open_source(parts_of(source)[0], read_options, None, roles.target, (), live=False)
    if isinstance(opened, Text):
        size = CHUNK_BYTES if opened.is_libsvm else TABLE_BLOCK_BYTES
        lines = peek(opened.blocks(size), opened.source)[0].splitlines(keepends=True)
        schema, head = _read_first_lines(opened, lines, roles, read_options)
        return replace(schema, index_base=0, n_features=0) if opened.is_libsvm else schema, head
    return _read_training(
        _with_first_batch(opened)[0] if isinstance(opened, Table) else opened, roles, read_options
    )


def read_stream(
    source: Source, roles: ColumnRoles, read_options: ReadOptions
) -> tuple[Schema, Batch, Iterator[Batch]]:
    """Return the layout of a stream's first lines, their rows, and then all rows as they arrive."""
    first_part, *others = parts_of(source)
    opened = open_source(first_part, read_options, None, roles.target, (), live=True)
    if isinstance(opened, Text):
        first, blocks = peek(opened.blocks(CHUNK_BYTES), opened.source)
        lines = first.splitlines(keepends=True)[:_FIRST_LINES]
        schema, sample = _read_first_lines(opened, lines, roles, read_options)
        opened = replace(opened, chunks=blocks)
    elif isinstance(opened, Table):
        head, opened = _with_first_batch(opened)
        schema, sample = _read_training(head, roles, read_options)
    else:
        schema, sample = _read_training(opened, roles, read_options)
    columns = sample.inputs.columns if isinstance(sample.inputs, pl.DataFrame) else []
    later = (
        read_batches(part, schema, columns=columns, read_options=read_options, live=True)
        for part in others
    )
    batches = _read_batches(opened, schema, columns, (), read_options)
    return schema, sample, chain(batches, chain.from_iterable(later))


def _with_first_batch(table: Table) -> tuple[Table, Table]:
    """Return a table of only the first batch, and one of all, though the source is read once."""
    first, batches = peek(table.read(range(len(table.names))), table.source)

    def of(batches: Iterator[Cells]) -> Table:
        return replace(table, read=lambda positions: (b.select(positions) for b in batches))

    return of(iter([first])), of(batches)


def _read_first_lines(
    opened: Text, lines: list[bytes], roles: ColumnRoles, read_options: ReadOptions
) -> tuple[Schema, Batch]:
    """Stop short of a bad line. It is met again, once the rows before it have been used."""
    try:
        return _read_training(replace(opened, chunks=iter([b"".join(lines)])), roles, read_options)
    except LineError as error:
        with suppress(InputError):
            return _read_first_lines(opened, lines[: error.line - 1], roles, read_options)
        raise


def _read_training(
    opened: Opened, roles: ColumnRoles, read_options: ReadOptions
) -> tuple[Schema, Batch]:
    if isinstance(opened, Table):
        if opened.format == "mail":
            place, *texts, target = opened.names
            types = dict.fromkeys(texts, "text") | dict(roles.types)
            roles = ColumnRoles(target, [place, *roles.ignore], types)
        return infer.read_table(opened, roles, read_options.decimal)
    if isinstance(opened, Text) and opened.is_libsvm:
        return _read_libsvm_training(opened, roles)

    def is_header(row: list[str], body: Sequence[Record]) -> bool:
        names_target = isinstance(target := roles.target, str) and not target.strip().isdecimal()
        is_named = names_target and name_key(str(target)) in map(name_key, row)
        return is_named or looks_like_header(row, body)

    facts: dict[str, Any]
    if isinstance(opened, Text):
        first, blocks = opened.table_blocks()
        lines = sample_lines(first, read_options.skip or 0)
        dialect = guess_dialect(first, lines, read_options)
        records, spaced = dialect.records(lines), dialect.separator == " "
        shape = find_shape(records, is_header, read_options, opened.source, spaced=spaced)
        table = delimited.open_table(blocks, opened.source, dialect, shape)
        facts = {**vars(dialect), "encoding": opened.encoding}
    else:
        shape = find_shape(opened.records(), is_header, read_options, opened.source, spaced=False)
        table, facts = opened.table(shape), {"sheet": opened.name}
    schema, batch = infer.read_table(table, roles, read_options.decimal)
    return replace(schema, first_line=shape.first_line, **facts), batch


def _read_libsvm_training(
    opened: Text, roles: ColumnRoles, others: Iterable[Text] = ()
) -> tuple[Schema, Batch]:
    from widemargin.io import libsvm

    is_libsvm = f"{opened.source} is a LIBSVM file"
    if roles.target not in (None, 1, "1", libsvm.TARGET):
        raise InputError(f"{is_libsvm}, so its labels come first. Leave out --target.")
    if roles.ignore or roles.types:
        raise InputError(f"{is_libsvm}, which has no columns to --ignore or to give a --type.")
    files = ((text.blocks(CHUNK_BYTES), text.source) for text in chain([opened], others))
    return libsvm.read_training(files, live=opened.live)


def read_batches(
    source: Source,
    schema: Schema,
    *,
    columns: Sequence[str],
    extras: Sequence[str | int] = (),
    read_options: ReadOptions = DEFAULT_READ_OPTIONS,
    live: bool = False,
    block_bytes: int = CHUNK_BYTES,
    is_training: bool = False,
) -> Iterator[Batch]:
    """Read new data for a trained model, in batches of bounded size.

    Each batch holds exactly ``columns``, with the kinds that they had in training, and the labels
    if the source has the target. The rows before a bad line come before its error. From a ``live``
    source, rows come as soon as they arrive. ``block_bytes`` is for LIBSVM files.
    """
    for part in parts_of(source, schema):
        opened = open_source(part, read_options, schema, schema.target, columns, live=live)
        yield from _read_batches(
            opened, schema, columns, extras, read_options, block_bytes, is_training
        )


def _read_batches(
    opened: Opened,
    schema: Schema,
    columns: Sequence[str],
    extras: Sequence[str | int],
    read_options: ReadOptions,
    block_bytes: int = CHUNK_BYTES,
    is_training: bool = False,
) -> Iterator[Batch]:
    if schema.format == "libsvm":
        if extras:
            raise InputError(f"A LIBSVM file has no column {extras[0]!r}.")
        return _read_libsvm(opened, schema, block_bytes)
    trained = {column.name: column for column in schema.columns}
    needed = [trained[name] for name in columns]
    shape, decimal = None, schema.decimal
    if isinstance(opened, Table):
        table = opened
    elif isinstance(opened, Text):
        if opened.is_libsvm and any(column.dtype == "number" for column in needed):
            raise InputError(
                f"{opened.source} is a LIBSVM file, but the model was trained on a table."
            )
        first, blocks = opened.table_blocks()
        dialect, shape = matching.recognise(first, opened.source, schema, needed, read_options)
        table = delimited.open_table(blocks, opened.source, dialect, shape)
        # Another separator means another program's habits. A lone column has none to go by.
        if shape.most > 1 and dialect.separator != schema.separator:
            decimal = table.decimal
    else:
        is_header = matching.header_test(schema)
        shape = find_shape(opened.records(), is_header, read_options, opened.source, spaced=False)
        table, decimal = opened.table(shape), "."
    positions = matching.locate(table, schema, needed, shape)
    return Conformer(
        needed,
        schema.columns[schema.target_position],
        positions,
        matching.locate_extras(table, schema, positions, extras),
        read_options.decimal or decimal,
        read_options.decimal is not None,
    ).read(infer.refusing_totals(table) if is_training else table)


def _read_libsvm(opened: Opened, schema: Schema, block_bytes: int) -> Iterator[Batch]:
    from widemargin.io import libsvm

    if isinstance(opened, Text):
        first, blocks = peek(opened.blocks(block_bytes), opened.source)
        # Any word can be a label, so a table's lines would pass for rows of zeros.
        if b":" in first or _ONLY_LABELS.fullmatch(first):
            batches = libsvm.read_batches(blocks, opened.source, schema, live=opened.live)
            return peek(batches, opened.source)[1]
    raise InputError(
        f"{opened.source} is a table, but the model was trained on a LIBSVM file and needs one."
    )

"""Read a source of any format: infer a schema from training rows, and read rows by a schema.

===============  ==================  =========================================
Function         Infers from         Returns
===============  ==================  =========================================
`read_training`  all rows            all rows, in one batch
`read_head`      the first chunk     that chunk
`read_stream`    the first chunk     that chunk, then all rows as they arrive
`read_batches`   (given a schema)    all rows, in batches of bounded size
===============  ==================  =========================================

Each parses its source once and from the front, so the source may be a pipe.
"""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain

from widemargin.core.exceptions import InputError, LineError
from widemargin.io.cast import Caster, cast_rows, cast_sparse
from widemargin.io.file import OpenRequest
from widemargin.io.formats import open_part, parts_of
from widemargin.io.header import check_one_header_row
from widemargin.io.infer import check_roles, concat_batches, infer_schema
from widemargin.io.matching import locate_columns, locate_extras
from widemargin.io.options import DEFAULT_READ_OPTIONS, NO_ROLES, ColumnRoles, ReadOptions
from widemargin.io.schema import Batch, Schema
from widemargin.io.sources import Source, name_of
from widemargin.io.sparse import SparseRows, SparseTable
from widemargin.io.stream import CHUNK_BYTES, peek
from widemargin.io.sums import SumCheck, refusing_sums
from widemargin.io.table import Cells, Table, default_name, format_names
from widemargin.io.totals import refusing_totals

_SPREAD_SAMPLE_BYTES = 2**25
_STREAM_SAMPLE_LINES = 1000
"""A stream's first chunk is whatever has arrived. A fixed sample makes the schema repeatable."""

_log = logging.getLogger(__name__)


def read_training(
    source: Source,
    roles: ColumnRoles = NO_ROLES,
    read_options: ReadOptions = DEFAULT_READ_OPTIONS,
    n_jobs: int | None = None,
) -> tuple[Schema, Batch]:
    """Return the schema of a source and all its rows.

    Of several tables, the first decides the schema. Of several LIBSVM files, all do.
    """
    request = OpenRequest(read_options, roles.target, ignore=roles.ignore, n_jobs=n_jobs)
    first, *others = parts_of(source, request)
    table = open_part(first, request)
    check_roles(table, roles)
    if isinstance(table, SparseTable):
        tables = chain([table], (_open_sparse(part, request) for part in others))
        rows = SparseRows.concat([chunk for part in tables for chunk in part.read_labelled()])
        return _infer_and_cast(table, rows, roles, read_options)

    cells = refusing_totals(table).read_all()
    schema, batch = _infer_and_cast(table, cells, roles, read_options)
    SumCheck().check(batch, cells)
    if not others:
        return schema, batch
    batches = [batch]
    for part in others:
        for later in read_batches(
            part, schema, columns=batch.columns, read_options=read_options, is_training=True
        ):
            if later.labels is None:
                raise InputError(f"{name_of(part)} lacks the target {schema.target!r}.")
            batches.append(later)
    return concat_batches(schema, batches)


def read_head(
    source: Source, roles: ColumnRoles, read_options: ReadOptions, *, spread: bool = False
) -> tuple[Schema, Batch]:
    """Return the schema that the first chunk of a large source shows, and that chunk's rows.

    With ``spread``, a table is read to its end, and evenly spaced rows stand for the first chunk.
    A LIBSVM file's indices are taken to count from 0, and its number of features is left open.
    """
    request = OpenRequest(read_options, roles.target, ignore=roles.ignore, n_jobs=1)
    table = open_part(parts_of(source, request)[0], request)
    if spread and isinstance(table, Table):
        table = table.with_chunks([table.read_sample(_SPREAD_SAMPLE_BYTES)])
    schema, head, _ = _infer_from_sample(table, roles, read_options, max_lines=None)
    return replace(schema, n_features=0), head


def read_stream(
    source: Source, roles: ColumnRoles, read_options: ReadOptions
) -> tuple[Schema, Batch, Iterator[Batch]]:
    """Return the schema that a stream's first rows show, those rows, and all rows as they come."""
    request = OpenRequest(
        read_options, roles.target, live=True, keep_empty_rows=True, ignore=roles.ignore
    )
    first, *others = parts_of(source, request)
    table = open_part(first, request)
    schema, sample, table = _infer_from_sample(table, roles, read_options, _STREAM_SAMPLE_LINES)
    columns = sample.columns
    batches = _read_table(
        table, schema, columns, (), read_options, is_matched=True, is_training=True, is_new=False
    )
    later = (
        read_batches(
            part, schema, columns=columns, read_options=read_options, live=True, is_training=True
        )
        for part in others
    )
    return schema, sample, chain(batches, chain.from_iterable(later))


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
    is_new: bool = True,
    n_jobs: int | None = None,
    expects_labels: bool = False,
) -> Iterator[Batch]:
    """Read a source by a schema, in batches of bounded size.

    The rows before a bad line are yielded before its error is raised.

    Parameters
    ----------
    source : path, list of paths or data frame
        Its format may differ from that of the training source.
    schema : Schema
        How the training source was read.
    columns : sequence of str
        The input columns of each batch, which get the types that they had in training.
    extras : sequence of str or int
        Further columns to return as the source has them, by name or by position from 1.
    read_options : ReadOptions
        Overrides of the guesses about this source.
    live : bool
        Yield rows as soon as they arrive, without waiting for a full batch.
    block_bytes : int
        The bytes of a LIBSVM file that make one batch.
    is_training : bool
        Read the schema's group, time and weight too, and refuse a word in a target of numbers.
    is_new : bool
        Whether the schema came from another source, whose ranges then tell what ``80.000`` means.
    n_jobs : int, optional
        The threads that parse a LIBSVM file.
    expects_labels : bool
        Take a line that may be one text, or a new label and a text, for the second.

    Yields
    ------
    Batch
        It has labels if the source has the target.
    """
    request = OpenRequest(
        read_options,
        schema.target,
        schema,
        columns,
        live,
        block_bytes,
        keep_empty_rows=live or not is_training,
        n_jobs=n_jobs,
        expects_labels=expects_labels,
    )
    for part in parts_of(source, request):
        table = open_part(part, request)
        # Only text files and workbooks, which have a sample, are likely to have footers.
        if isinstance(table, Table) and (is_training or (schema.refuses_totals and table.sample)):
            table = refusing_totals(table)
        if isinstance(table, SparseTable) and schema.index_base == 0 and not (live or is_training):
            table = table.refusing_indices_from_1(schema.n_features)
        yield from _read_table(
            table,
            schema,
            columns,
            extras,
            read_options,
            is_matched=False,
            is_training=is_training,
            is_new=is_new,
        )


def _infer_and_cast(
    table: Table | SparseTable,
    rows: Cells | SparseRows,
    roles: ColumnRoles,
    read_options: ReadOptions,
    *,
    is_sample: bool = False,
) -> tuple[Schema, Batch]:
    if isinstance(table, Table) and isinstance(rows, Cells) and table.header:
        check_one_header_row(table.sample or (), rows)
    schema, inputs = infer_schema(table, rows, roles, read_options.decimal, is_sample=is_sample)
    return schema, cast_rows(rows, schema, inputs)


def _infer_from_sample(
    table: Table | SparseTable, roles: ColumnRoles, read_options: ReadOptions, max_lines: int | None
) -> tuple[Schema, Batch, Table | SparseTable]:
    """Return the schema of the first chunk, its rows, and the table with that chunk put back.

    ``max_lines`` limits the sample of a text file.
    """
    check_roles(table, roles)
    if isinstance(table, SparseTable):
        first, chunks = peek(table.chunks, table.source)
        (rows,) = replace(table, chunks=iter([first.head(max_lines)])).read_labelled()
        schema, sample = _infer_and_cast(table, rows, roles, read_options, is_sample=True)
        return schema, sample, replace(table, chunks=chunks)

    def infer(cells: Cells) -> tuple[Schema, Batch]:
        rows = refusing_totals(table.with_chunks([cells])).read_all()
        try:
            return _infer_and_cast(table, rows, roles, read_options, is_sample=True)
        except LineError as error:
            # Stop short of a bad line. It is met again once the rows before it have been used.
            if len(valid := cells.before(error.line)):
                with suppress(InputError):
                    return infer(valid)
            raise

    head, all_cells = peek(table.read_columns(), table.source)
    if max_lines is not None and table.is_text:
        head = head.before(max_lines + 1 + (read_options.skip or 0)) or head
    return *infer(head), table.with_chunks(all_cells)


def _read_table(
    table: Table | SparseTable,
    schema: Schema,
    columns: Sequence[str],
    extras: Sequence[str | int],
    read_options: ReadOptions,
    *,
    is_matched: bool,
    is_training: bool,
    is_new: bool,
) -> Iterator[Batch]:
    """Read an open table by a schema. It ``is_matched`` if the schema was inferred from it."""
    if isinstance(table, SparseTable):
        if extras:
            raise InputError(f"A LIBSVM file has no column {extras[0]!r}.")
        return (cast_sparse(rows, schema) for rows in peek(table.chunks, table.source)[1])

    if is_matched:
        positions = schema.positions
        decimal = schema.decimal
    else:
        needed = [*columns, *schema.row_roles.values()] if is_training else columns
        table = table if schema.header else table.with_sample()
        positions = locate_columns(table, schema, needed)
        if is_training and table.header and schema.header:
            _warn_of_further_columns(table, positions.values())
        decimal = read_options.decimal or table.decimal or schema.decimal
    caster = Caster(
        schema,
        columns,
        positions,
        locate_extras(table, schema, positions, extras),
        decimal,
        is_decimal_fixed=read_options.decimal is not None,
        is_training=is_training,
        is_new=is_new,
    )
    return refusing_sums(table, caster.read) if is_training else caster.read(table)


def _warn_of_further_columns(table: Table, matched: Iterable[int]) -> None:
    unmatched = sorted(set(range(len(table.names))) - set(matched))
    if names := [table.names[at] for at in unmatched if table.names[at] != default_name(at)]:
        _log.warning(
            "%s: left out %s, which the first file lacks", table.source, format_names(names)
        )


def _open_sparse(part: Source, request: OpenRequest) -> SparseTable:
    table = open_part(part, request)
    if not isinstance(table, SparseTable):
        raise InputError(f"{table.source} is not a LIBSVM file, as the first one is.")
    return table

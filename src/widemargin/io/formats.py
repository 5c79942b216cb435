"""The registry of file formats, and the opening of a source by it.

To add a format, write a module whose ``FORMAT`` recognises a file and opens it as a `Table`
(`parquet` is a short one), list it in `FORMATS`, and add its name to `schema.Format`, since model
files record it. Inference, casting and column matching then apply as they are. Every format's
module is imported when a command starts, so it should import slow libraries only on opening a file.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from widemargin.core.exceptions import InputError
from widemargin.io import excel, fasttext, jsonl, parquet, records
from widemargin.io.csv import format as csv
from widemargin.io.file import FileFormat, InputFile, OpenRequest
from widemargin.io.libsvm import format as libsvm
from widemargin.io.mail import format as mail
from widemargin.io.parts import (
    PartFile,
    files_under,
    has_table_name,
    is_partition,
    with_partition_columns,
)
from widemargin.io.schema import Schema
from widemargin.io.sources import Source, advice_for_texts, name_of, paths_of
from widemargin.io.sparse import SparseTable
from widemargin.io.stream import STANDARD_INPUT, NoRowsError, read_chunks
from widemargin.io.table import Table

FORMATS: tuple[FileFormat, ...] = (
    parquet.FORMAT,
    excel.FORMAT,
    mail.FORMAT,
    jsonl.FORMAT,
    libsvm.FORMAT,
    fasttext.FORMAT,
    csv.FORMAT,
)
"""The first that matches is used. Those that decode text come last, and CSV takes any text."""

_SAMPLE_FILES = 10
_MAX_EMPTY_BYTES = 2**16


def parts_of(source: Source, request: OpenRequest) -> list[Source]:
    """Split a source into the parts to be opened one by one. Those without rows are left out.

    Mail is a single part however many paths it has, since its paths are its classes.
    """
    paths = paths_of(source)
    if not paths or (len(paths) == 1 and not paths[0].is_dir()):
        return [source]
    files = [file for path in paths for file in files_under(path)]
    if not files or _is_mail(paths, files, request.schema):
        return [source]
    if any(map(has_table_name, files)):
        for stray in (file for file in files if not has_table_name(file) and file not in paths):
            raise InputError(
                f"{name_of(source)} holds tables, but also {stray}. "
                "Move that away, or choose the files with a pattern such as 'folder/*.csv'."
            )
    parts = [PartFile(file) for file in files]
    return [part for part in parts if not _is_empty(part, request)] or [parts[0]]


def _is_mail(paths: Sequence[Path], files: Sequence[Path], schema: Schema | None) -> bool:
    """Whether files are messages or plain texts, each of them a row, rather than tables."""
    folders = [path for path in paths if path.is_dir() and not is_partition(path)]
    if folders and 2 * sum(map(has_table_name, files)) >= len(files):
        return False
    is_flat = len(paths) == 1 and all(
        file.parent == paths[0] or is_partition(file.parent) for file in files
    )
    if folders and (not is_flat or (schema is not None and schema.format == "mail")):
        return True
    heads = ((file, next(read_chunks(file), b"")) for file in files if file.is_file())
    sample = islice(((file, head) for file, head in heads if head), _SAMPLE_FILES)
    return any(mail.is_mail(file, head, schema, is_only_file=False) for file, head in sample)


def _is_empty(part: PartFile, request: OpenRequest) -> bool:
    """Whether a file has no rows, though it may have a header."""
    if not part.path.is_file() or part.path.stat().st_size > _MAX_EMPTY_BYTES:
        return False
    try:
        table = open_part(part, replace(request, columns=(), live=False, keep_empty_rows=False))
        chunks = (
            table.chunks if isinstance(table, SparseTable) else table.read([0][: len(table.names)])
        )
        return next(chunks, None) is None
    except InputError as error:  # any other is raised again when the part's turn comes
        return isinstance(error, NoRowsError)


def open_part(part: Source, request: OpenRequest) -> Table | SparseTable:
    """Open one of `parts_of`. The format of a file is recognised from its content."""
    paths = paths_of(part)
    name = name_of(part)
    if not paths:
        request.options.check_applicable(["decimal"], "the source", "a data frame")
        table = records.open_object(part, request)
        _check_sparsity(table.source, request, is_sparse=False)
        return table
    if len(paths) > 1 or paths[0].is_dir():
        _check_format(mail.FORMAT, name, request)
        return mail.open_mail(paths, name, request)
    if request.takes_texts and paths[0] != STANDARD_INPUT and not paths[0].exists():
        raise InputError(f"{name} cannot be read: no such file or directory. {advice_for_texts()}")
    file = InputFile(paths[0], name, request)
    file_format = next(candidate for candidate in FORMATS if candidate.matches(file))
    _check_format(file_format, name, request)
    opened = file_format.open(file)
    # Without a header, columns go by position, which further ones would upset.
    is_named = request.schema.header if request.schema else isinstance(part, PartFile)
    if isinstance(opened, Table) and opened.header and is_named:
        opened = with_partition_columns(opened, file.path)
    if isinstance(opened, Table) and request.schema and request.schema.format == "mail":
        mail.check_stands_for_mail(opened, request)
    return opened


def _check_format(file_format: FileFormat, name: str, request: OpenRequest) -> None:
    request.options.check_applicable(file_format.options, name, file_format.description)
    _check_sparsity(name, request, is_sparse=file_format.is_sparse)


def _check_sparsity(name: str, request: OpenRequest, *, is_sparse: bool) -> None:
    """A table of any format can stand in for another, but not for a LIBSVM file."""
    if request.schema is None or is_sparse == request.expects_sparse:
        return
    if is_sparse:
        raise InputError(f"{name} is a LIBSVM file, but the model was trained on a table.")
    raise InputError(
        f"{name} is a table, but the model was trained on a LIBSVM file and needs one."
    )

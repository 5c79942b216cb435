"""The registry of file formats, and the opening of a source by it.

To add a format, write a module whose ``FORMAT`` recognises a file and opens it as a `Table`
(`parquet` is the shortest), list it in `FORMATS`, and add its name to `schema.Format`, since model
files record it. Inference, casting and column matching then apply as they are. Every format's
module is imported when a command starts, so it should import slow libraries only on opening a file.
"""

import re
from pathlib import Path

from widemargin.core.exceptions import InputError
from widemargin.io import excel, frames, parquet
from widemargin.io.csv import format as csv
from widemargin.io.file import FileFormat, InputFile, OpenRequest
from widemargin.io.libsvm import format as libsvm
from widemargin.io.mail import format as mail
from widemargin.io.schema import Schema
from widemargin.io.sources import Source, name_of, paths_of
from widemargin.io.sparse import SparseTable
from widemargin.io.stream import read_chunks
from widemargin.io.table import Table

FORMATS: tuple[FileFormat, ...] = (
    parquet.FORMAT,
    excel.FORMAT,
    mail.FORMAT,
    libsvm.FORMAT,
    csv.FORMAT,
)
"""The first that matches is used. Those that decode text come last, and CSV takes any text."""

_PART_NAME = re.compile(r"part[-._]?\d|.*\.parquet$")


def parts_of(source: Source, schema: Schema | None = None) -> list[Source]:
    """Split a source into the parts to be opened one by one.

    Mail is a single part however many paths it has, since its paths are its classes.
    """
    paths = paths_of(source)
    if len(paths) == 1 and paths[0].is_dir() and (files := _partition_files(paths[0])):
        return [*files]
    if len(paths) < 2 or _is_mail_collection(paths, schema):
        return [source]
    return [*paths]


def _partition_files(folder: Path) -> list[Path]:
    """Return the files of a table that Spark or Dask wrote as a folder, or none."""
    paths = sorted(path for path in folder.iterdir() if not path.name.startswith((".", "_")))
    return paths if all(_PART_NAME.match(path.name) and path.is_file() for path in paths) else []


def _is_mail_collection(paths: list[Path], schema: Schema | None) -> bool:
    """Decide by the first path that is a folder or has any content."""
    for path in paths:
        if path.is_dir():
            return True
        if path.is_file() and (head := next(read_chunks(path), b"")):
            return mail.is_mail(path, head, schema, is_only_file=False)
    return False


def open_part(part: Source, request: OpenRequest) -> Table | SparseTable:
    """Open one of `parts_of`. The format of a file is recognised from its content."""
    paths = paths_of(part)
    name = name_of(part)
    if not paths:
        request.options.check_applicable(["decimal"], "the source", "a data frame")
        table = frames.open_frame(part)
        _check_sparsity(table.source, request, is_sparse=False)
        return table
    if len(paths) > 1 or paths[0].is_dir():
        _check_format(mail.FORMAT, name, request)
        return mail.open_mail(paths, name, request)
    file = InputFile(paths[0], name, request)
    file_format = next(candidate for candidate in FORMATS if candidate.matches(file))
    _check_format(file_format, name, request)
    return file_format.open(file)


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

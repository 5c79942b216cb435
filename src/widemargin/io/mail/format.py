"""Open mail as a table with a row for each message.

A file in a folder that has no mail headers is a message with only a body, so folders of plain
texts are read too.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path

import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.io.file import FileFormat, InputFile, OpenRequest
from widemargin.io.mail import TEXT_COLUMNS
from widemargin.io.mail.detect import looks_like_mbox, looks_like_message
from widemargin.io.options import ColumnRoles
from widemargin.io.schema import Schema
from widemargin.io.sources import is_marker
from widemargin.io.stream import STANDARD_INPUT, read_chunks
from widemargin.io.table import Cells, Table, format_names, name_key, row_numbers
from widemargin.io.values import tidied, to_series

_NAME_COLUMN = "message"
_FOLDER_TARGET = "label"

_CHUNK_MESSAGES = 2000
_MAILDIR_FOLDERS = {"cur", "new"}
_DOT_OR_SUFFIXES = re.compile(r"(?i)^\.|(\.(mbox|mbx|gz|bz2|xz|zst))+$")


def is_mail(path: Path, head: bytes, schema: Schema | None, *, is_only_file: bool) -> bool:
    """Whether a file is an mbox or a message.

    Lines of text can pass for mail headers, so those count only where mail is to be expected:
    for a model trained on mail, or among several training files.
    """
    if path.suffix.lower() == ".eml":
        return True
    expects_mail = schema.format == "mail" if schema else not is_only_file
    if expects_mail:
        return looks_like_mbox(head) or looks_like_message(head)
    return b"From " in head[:20] and looks_like_mbox(head)


def open_mail(
    paths: Sequence[Path], name: str, request: OpenRequest, chunks: Iterator[bytes] | None = None
) -> Table:
    """Open mail whose label is its folder or mbox, or else the header that the target names.

    ``chunks`` are those of the only path, if it has been opened already.
    """
    from widemargin.io.mail import message as mime  # slow to import

    _check_model_takes_mail(name, request)
    target = _target_column(request.target, request.schema)
    if target in (_NAME_COLUMN, *TEXT_COLUMNS):
        raise InputError(f"The target of mail is its folder or a header, not {target!r}.")

    def read_rows() -> Iterator[tuple[str | None, ...]]:
        for path, folder_label in _labelled_files(paths):
            for place, content in mime.split_messages(str(path), chunks or read_chunks(path)):
                message, body = mime.parse_message(content, place, request.options.encoding)
                is_header = target != _FOLDER_TARGET
                label = mime.header_text(message, target) if is_header else folder_label
                yield place, *mime.input_texts(message, body).values(), label

    def read(positions: Sequence[int]) -> Iterator[Cells]:
        all_rows = read_rows()
        n_before = 0
        while rows := list(islice(all_rows, _CHUNK_MESSAGES)):
            columns = [tidied(to_series([row[position] for row in rows])) for position in positions]
            yield Cells(columns, f"{name}, message", row_numbers(n_before, len(rows)))
            n_before += len(rows)

    return Table(
        name,
        "mail",
        [_NAME_COLUMN, *TEXT_COLUMNS, target],
        read,
        default_roles=ColumnRoles(target, [_NAME_COLUMN], dict.fromkeys(TEXT_COLUMNS, "text")),
        has_row_names=True,
    )


def labels_from_names(paths: Sequence[Path], schema: Schema) -> pl.Series:
    """Return the distinct labels that a model would take from the names of mboxes and folders."""
    is_by_name = _target_column(schema.target, schema) == name_key(schema.target) == _FOLDER_TARGET
    labels = dict.fromkeys(label for _, label in _labelled_files(paths)) if is_by_name else {}
    return tidied(to_series(list(labels))).drop_nulls()


def check_stands_for_mail(table: Table, request: OpenRequest) -> None:
    """Refuse, for a model of mail, a table that has no column by the name of one of its texts.

    A model of a single text takes a single column, whatever its name.
    """
    needed = _required_columns(request)
    if not needed or len(needed) == len(table.names) == 1:
        return
    if set(needed).isdisjoint(map(name_key, table.names)):
        raise InputError(
            f"{table.source} is not mail, but the model was trained on mail. Give an mbox, a "
            "message with its headers, a folder with one text in each file, or a table whose "
            f"header has {format_names(needed)}."
        )


def _check_model_takes_mail(name: str, request: OpenRequest) -> None:
    """Refuse mail for a model of a table, unless its inputs are named as a message's texts."""
    needed = _required_columns(request)
    if absent := [column for column in needed if name_key(column) not in TEXT_COLUMNS]:
        layout = "one text on each line" if len(needed) == 1 else "those columns"
        raise InputError(
            f"{name} is read as mail, with the texts {format_names(TEXT_COLUMNS)}, but the model "
            f"was trained on a table and needs {format_names(absent)}. Give a file with {layout}, "
            "or train a model on mail."
        )


def _required_columns(request: OpenRequest) -> list[str]:
    return [column.name for column in request.needed if not column.optional]


def _target_column(target: str | int | None, schema: Schema | None) -> str:
    """Return the name of the column of labels. Only a model of mail takes them from a header."""
    is_given = target is not None and (schema is None or schema.format == "mail")
    return str(target) if is_given else _FOLDER_TARGET


def _labelled_files(paths: Sequence[Path]) -> Iterator[tuple[Path, str | None]]:
    """Yield each file with its label.

    Each of several paths is a class. So is each folder or mbox within a single folder, and any
    other file beside those has no label.
    """
    entries = _children(paths[0]) if len(paths) == 1 and paths[0].is_dir() else []
    classes = {entry for entry in entries if entry.is_dir() or _is_mbox(entry)}
    for entry in entries if classes else paths:
        label = _label_of(entry) if entry in classes or not classes else None
        for path in _walk(entry, visited=set()):
            yield path, label


def _label_of(entry: Path) -> str | None:
    """Return the name of an mbox or a folder, or of the folder that holds a lone message."""
    if entry == STANDARD_INPUT:
        return None
    path = entry.resolve() if entry.name in ("", "..") else entry.absolute()
    if path.is_file() and not _is_mbox(path):
        path = path.parent
    name = path.parent.name if path.name in _MAILDIR_FOLDERS else path.name
    return _DOT_OR_SUFFIXES.sub("", name)


def _is_mbox(path: Path) -> bool:
    with closing(read_chunks(path)) as chunks:
        return looks_like_mbox(next(chunks, b""))


def _children(folder: Path) -> list[Path]:
    """Return the entries of a folder that may hold mail."""
    children = sorted(folder.iterdir())
    if (folder / "cur").is_dir():
        # A Maildir has its server's files beside the mail, and its subfolders begin with a dot.
        return [
            child
            for child in children
            if child.name in _MAILDIR_FOLDERS or (child / "cur").is_dir()
        ]
    return [child for child in children if not (child.name.startswith(".") or is_marker(child))]


def _walk(entry: Path, visited: set[Path]) -> Iterator[Path]:
    if not entry.is_dir():
        yield entry
    elif entry.resolve() not in visited:  # symbolic links can form a cycle
        visited.add(entry.resolve())
        for child in _children(entry):
            yield from _walk(child, visited)


def _matches(file: InputFile) -> bool:
    return is_mail(file.path, file.head, file.request.schema, is_only_file=True)


FORMAT = FileFormat(
    description="mail",
    options=("encoding",),
    matches=_matches,
    open=lambda file: open_mail([file.path], file.name, file.request, file.chunks),
)

"""Open mail as a table with a row for each message.

A file in a folder that has no mail headers is a message with only a body, so folders of plain
texts are read too.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path

from widemargin.core.exceptions import InputError
from widemargin.io.file import FileFormat, InputFile, OpenRequest
from widemargin.io.mail.detect import looks_like_mbox, looks_like_message
from widemargin.io.options import ColumnRoles
from widemargin.io.schema import Schema
from widemargin.io.sources import is_marker
from widemargin.io.stream import read_chunks
from widemargin.io.table import Cells, Table, row_numbers
from widemargin.io.values import tidied, to_series

_NAME_COLUMN = "message"
_TEXT_COLUMNS = ("sender", "subject", "body")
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
    from widemargin.io.mail.message import parse_message, split_messages  # slow to import

    target = _FOLDER_TARGET
    if request.target is not None and (request.schema is None or request.schema.format == "mail"):
        target = str(request.target)
    if target in (_NAME_COLUMN, *_TEXT_COLUMNS):
        raise InputError(f"The target of mail is its folder or a header, not {target!r}.")

    def read_rows() -> Iterator[tuple[str | None, ...]]:
        for path, folder_label in _labelled_files(paths):
            for place, content in split_messages(path, chunks or read_chunks(path)):
                message, body = parse_message(content, place, request.options.encoding)
                label = folder_label if target == _FOLDER_TARGET else message[target]
                cells = place, message["from"], message["subject"], body, label
                yield tuple(None if cell is None else str(cell) for cell in cells)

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
        [_NAME_COLUMN, *_TEXT_COLUMNS, target],
        read,
        default_roles=ColumnRoles(target, [_NAME_COLUMN], dict.fromkeys(_TEXT_COLUMNS, "text")),
        has_row_names=True,
    )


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


def _label_of(entry: Path) -> str:
    """Return the name of an mbox or a folder, or of the folder that holds a lone message."""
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

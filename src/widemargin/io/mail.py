"""Mail as a table: mbox files, single messages, and folders that hold one class each.

A file in a folder that has no mail headers is a message with only a body, so folders of plain
texts are read too.
"""

import codecs
import mailbox
import re
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from email import message_from_bytes, policy
from email.headerregistry import HeaderRegistry
from email.message import Message
from html.parser import HTMLParser
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.io.stream import decode, read_chunks
from widemargin.io.table import Cells, Table, tidy

PLACE, LABEL = "message", "label"
TEXTS = ("sender", "subject", "body")

_BATCH = 2000
_MARKS = codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE
_READABLE = "text", "multipart"
_MAILDIR = {"cur", "new"}
_MBOX = re.compile(rb"(\xef\xbb\xbf)?\s*From [^\n]*\n[!-9;-~]+:")
_HEADERS = re.compile(rb"(?:[!-9;-~]+:.*\n(?:[ \t].*\n)*+)++")
_USUAL_HEADER = re.compile(rb"(?im)^(from|subject|received):")
# With every header as plain text, no malformed address in a spam can stop the parser.
_POLICY: Any = policy.default.clone(header_factory=HeaderRegistry(use_default_map=False))


def looks_like_mbox(head: bytes) -> bool:
    return _MBOX.match(head) is not None


def looks_like_message(head: bytes) -> bool:
    headers = _HEADERS.match(head)
    return bool(headers and _USUAL_HEADER.search(headers[0]))


def open_mail(
    paths: Sequence[Path],
    name: str,
    target: str,
    encoding: str | None,
    chunks: Iterator[bytes] | None = None,
) -> Table:
    """Open mail whose class is where it lies, or else the header ``target``.

    ``chunks`` are those of the only path, if it has been opened.
    """

    def rows() -> Iterator[tuple[str | None, ...]]:
        for path, label in _labelled_files(paths):
            for place, raw in _messages(path, chunks or read_chunks(path)):
                message = _parse(raw, place)
                body = _body(message, encoding)
                kind = label if target == LABEL else message[target]
                yield place, message["from"], message["subject"], body, kind

    def read(positions: Sequence[int]) -> Iterator[Cells]:
        waiting, done = rows(), 0
        while batch := list(islice(waiting, _BATCH)):
            columns = [
                pl.Series([_plain(row[at]) for row in batch], dtype=pl.String) for at in positions
            ]
            tidied = [pl.select(tidy(pl.lit(column))).to_series() for column in columns]
            numbers = pl.int_range(done + 1, (done := done + len(batch)) + 1, eager=True)
            yield Cells(tidied, f"{name}, message", numbers)

    if target in (PLACE, *TEXTS):
        raise InputError(f"The target of mail is its folder or a header, not {target!r}.")
    return Table(name, "mail", [PLACE, *TEXTS, target], read)


def _plain(cell: object) -> str | None:
    """Some charsets can spell half a character, which Polars would refuse."""
    return None if cell is None else str(cell).encode(errors="replace").decode()


def _labelled_files(paths: Sequence[Path]) -> Iterator[tuple[Path, str | None]]:
    """Each of several paths is a class. So is each folder or mbox within a single folder."""
    entries = _children(paths[0]) if len(paths) == 1 and paths[0].is_dir() else []
    classes = {entry for entry in entries if entry.is_dir() or _is_mbox(entry)}
    for entry in entries if classes else paths:
        label = _label(entry) if entry in classes or not classes else None
        yield from ((path, label) for path in _files(entry, set()))


def _label(entry: Path) -> str:
    """Return the name of an mbox or a folder, or of the folder that holds a lone message."""
    place = entry.absolute() if entry.name not in ("", "..") else entry.resolve()
    if place.is_file() and not _is_mbox(place):
        place = place.parent
    name = place.parent.name if place.name in _MAILDIR else place.name
    return re.sub(r"(?i)^\.|(\.(mbox|mbx|gz|bz2|xz|zst))+$", "", name)


def _is_mbox(path: Path) -> bool:
    with closing(read_chunks(path)) as chunks:
        return looks_like_mbox(next(chunks, b""))


def _children(folder: Path) -> list[Path]:
    """A Maildir has its server's files beside the mail, and its other folders begin with a dot."""
    children = sorted(folder.iterdir())
    if (folder / "cur").is_dir():
        return [c for c in children if c.name in _MAILDIR or (c / "cur").is_dir()]
    return [child for child in children if not child.name.startswith(".")]


def _files(entry: Path, seen: set[Path]) -> Iterator[Path]:
    if not entry.is_dir():
        yield entry
    elif entry.resolve() not in seen:  # links can make a circle
        seen.add(entry.resolve())
        for child in _children(entry):
            yield from _files(child, seen)


def _messages(path: Path, chunks: Iterator[bytes]) -> Iterator[tuple[str, bytes]]:
    head = next(chunks, b"")
    if not (start := _MBOX.match(head)):
        if head:
            yield str(path), b"".join([head, *chunks])
        return
    # The library seeks in a file of its own opening, which neither a pipe nor compression allows.
    with TemporaryDirectory() as folder:
        with Path(folder, "mbox").open("wb") as copy:
            copy.write(head[start[0].index(b"From ") :])
            copy.writelines(chunks)
        with closing(mailbox.mbox(copy.name)) as box:
            for number, key in enumerate(box.iterkeys(), 1):
                yield f"{path}:{number}", box.get_bytes(key).replace(b"\n>From ", b"\nFrom ")


def _parse(raw: bytes, place: str) -> Any:
    if raw.startswith(_MARKS):  # as an editor saves it, while the parser needs bare ASCII headers
        raw = decode(raw, None, "utf-8").encode()
    try:
        return message_from_bytes(raw if looks_like_message(raw) else b"\n" + raw, policy=_POLICY)
    except RecursionError:
        raise InputError(f"{place}: the message's parts are nested too deeply.") from None


def _body(message: Message, encoding: str | None) -> str:
    """Return the plain text, or else the HTML's, and then the names of any attachments."""
    plain: list[str] = []
    pages: list[str] = []
    names = []
    for part in message.walk():
        charset, is_attached = "utf-8", part.get_content_disposition() == "attachment"
        with suppress(TypeError, ValueError):  # which malformed parameters raise
            names.append(part.get_filename() or "")
            charset = part.get_content_charset(charset)
        # A multipart whose boundary never comes is shown as text by mail readers.
        if not (is_attached or part.is_multipart()) and part.get_content_maintype() in _READABLE:
            content: Any = part.get_payload(decode=True)
            texts = pages if part.get_content_subtype() == "html" else plain
            texts.append(decode(content, encoding, charset))
    body = "\n".join(plain).strip() or _Visible("\n".join(pages)).text
    return "\n".join(filter(None, [body, *names]))


class _Visible(HTMLParser):
    """What a reader of a page sees, and where its links lead."""

    _WITHIN_WORDS = frozenset({"b", "i", "u", "em", "strong", "span", "font"})

    def __init__(self, page: str) -> None:
        super().__init__()
        self._pieces: list[str] = []
        self._is_hidden = False
        self.feed(page.replace("<![", "<!"))  # the parser asserts that it knows each such section
        self.close()
        self.text = " ".join("".join(self._pieces).split())

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.handle_endtag(tag)
        self._is_hidden = tag in ("script", "style")
        self._pieces += [f"{value} " for name, value in attrs if name == "href" and value]

    def handle_endtag(self, tag: str) -> None:
        self._is_hidden = False
        self._pieces.append("" if tag in self._WITHIN_WORDS else " ")

    def handle_data(self, data: str) -> None:
        self._pieces.append("" if self._is_hidden else data)

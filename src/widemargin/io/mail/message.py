"""Split an mbox into messages, and extract the text of a MIME message."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from email import message_from_bytes, policy
from email.headerregistry import HeaderRegistry
from email.message import Message
from html.parser import HTMLParser
from itertools import chain, repeat
from typing import NamedTuple, cast

from widemargin.core.exceptions import InputError
from widemargin.io.encoding import decode_leniently
from widemargin.io.mail import TEXT_COLUMNS
from widemargin.io.mail.detect import MBOX_START, header_lines, looks_like_message

_BYTE_ORDER_MARKS = codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE
_POSTMARK_DATE = re.compile(rb" [A-Z][a-z]{2} +[A-Z][a-z]{2} +\d+ \d+:\d\d")
# A multipart whose boundary never comes is shown as text by mail readers.
_TEXT_TYPES = "text", "multipart"
_INLINE_TAGS = frozenset({"b", "i", "u", "em", "strong", "span", "font"})
_MAX_HEADER_CHARACTERS = 10_000  # the time to parse a header grows as the square of its length
# With every header as plain text, no malformed address in a spam can stop the parser.
_PLAIN_HEADERS = HeaderRegistry(use_default_map=False)
_POLICY = policy.default.clone(
    header_factory=lambda name, value: _PLAIN_HEADERS(name, value[:_MAX_HEADER_CHARACTERS])
)


class _TextPart(NamedTuple):
    content: str
    is_html: bool


def split_messages(name: str, chunks: Iterator[bytes]) -> Iterator[tuple[str, bytes]]:
    """Yield the name and the content of each message of an mbox, or of a file that is one."""
    head = next(chunks, b"")
    if not head:
        return
    mbox_start = MBOX_START.match(head)
    if not mbox_start:
        yield name, b"".join([head, *chunks])
        return
    first = head[mbox_start[0].index(b"From ") + len(b"From ") :]
    for number, content in enumerate(_split_mbox(chain([first], chunks)), 1):
        yield f"{name}:{number}", content.replace(b"\n>From ", b"\nFrom ")


def _split_mbox(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Yield messages. A ``From`` line begins one only if it has a date or mail headers follow it.

    The `mailbox` module splits at every such line, though many programs leave them in bodies.
    """
    pieces: list[bytes] = []
    for piece in _split_at(b"\nFrom ", chunks):
        postmark, _, content = piece.partition(b"\n")
        if pieces and not (_POSTMARK_DATE.search(postmark) or looks_like_message(content + b"\n")):
            pieces.append(piece)
            continue
        if pieces:
            yield b"\nFrom ".join(pieces) + b"\n"
        pieces = [content]
    yield b"\nFrom ".join(pieces)


def _split_at(separator: bytes, chunks: Iterator[bytes]) -> Iterator[bytes]:
    rest = bytearray()
    for chunk in chunks:
        n_searched = max(len(rest) - len(separator), 0)
        rest += chunk
        if rest.find(separator, n_searched) >= 0:
            *pieces, rest = rest.split(separator)
            yield from map(bytes, pieces)
    yield bytes(rest)


def parse_message(content: bytes, name: str, encoding: str | None) -> tuple[Message, str]:
    """Return a message, for its headers, and the text of its body."""
    if content.startswith(_BYTE_ORDER_MARKS):  # the parser needs headers in bare ASCII
        content = decode_leniently(content, None, "utf-8").encode()
        encoding = None
    headers = header_lines(content)
    try:
        # After a first blank line, all of the content is the body.
        message = message_from_bytes(content if headers else b"\n" + content, policy=_POLICY)
        body = _body_text(message, encoding)
    except RecursionError:
        raise InputError(f"{name}: the message's parts are nested too deeply.") from None
    if not headers.isascii():  # the parser takes such bytes for UTF-8, whatever the charset
        charset = next(filter(None, map(_charset, message.walk())), "utf-8")
        headers = decode_leniently(headers, encoding, charset).encode()
        message = message_from_bytes(headers, policy=_POLICY)
    return message, body


def input_texts(message: Message, body: str) -> dict[str, str | None]:
    """Return the cell of each of `TEXT_COLUMNS`, given what `parse_message` returned."""
    cells = header_text(message, "from"), header_text(message, "subject"), body
    return dict(zip(TEXT_COLUMNS, cells, strict=True))


def header_text(message: Message, name: str) -> str | None:
    """Return the decoded text of a header, or None if the message lacks it."""
    header = message[name]
    return None if header is None else str(header)


def _charset(part: Message) -> str | None:
    with suppress(TypeError, ValueError):  # which malformed parameters raise
        return part.get_content_charset()
    return None


def _body_text(message: Message, encoding: str | None) -> str:
    """Return the text of the inline parts, and then the names of any attachments."""
    texts = [
        _html_to_text(part.content) if part.is_html else part.content
        for part in _inline_parts(message, encoding)
    ]
    for part in message.walk():
        with suppress(TypeError, ValueError):  # which malformed parameters raise
            texts.append(part.get_filename() or "")
    return "\n".join(filter(None, texts))


def _inline_parts(part: Message, encoding: str | None) -> list[_TextPart]:
    """Return the texts that are not blank. Of alternatives, the first plain one is preferred."""
    if part.is_multipart():
        children = cast(list[Message], part.get_payload())
        groups = filter(None, map(_inline_parts, children, repeat(encoding)))
        if part.get_content_type() == "multipart/alternative":
            return min(groups, key=lambda group: any(text.is_html for text in group), default=[])
        return list(chain.from_iterable(groups))
    is_attachment = part.get_content_disposition() == "attachment"
    if is_attachment or part.get_content_maintype() not in _TEXT_TYPES:
        return []
    payload = cast(bytes, part.get_payload(decode=True))
    content = decode_leniently(payload, encoding, _charset(part) or "utf-8").strip()
    return [_TextPart(content, part.get_content_subtype() == "html")] if content else []


def _html_to_text(html: str) -> str:
    """Return the visible text of a page, and the targets of its links."""
    extractor = _TextExtractor()
    html = html.replace("<![", "<!")  # the parser asserts that it knows each such section
    # A last tag ends the text. `close` would take quadratic time over tags that never end.
    extractor.feed(html + "<br>")
    return " ".join("".join(extractor.fragments).split())


class _TextExtractor(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.fragments: list[str] = []
        self._is_hidden = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._separate_words(tag)
        self._is_hidden = tag in ("script", "style")
        self.fragments += [f"{value} " for name, value in attrs if name == "href" and value]

    def handle_endtag(self, tag: str) -> None:
        self._separate_words(tag)
        self._is_hidden = False

    def handle_data(self, data: str) -> None:
        if not self._is_hidden:
            self.fragments.append(data)

    def _separate_words(self, tag: str) -> None:
        if tag not in _INLINE_TAGS:  # which may come in the middle of a word
            self.fragments.append(" ")

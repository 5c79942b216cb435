"""Recognise an mbox or a single message from its first bytes."""

import re

MBOX_START = re.compile(rb"(\xef\xbb\xbf)?\s*From [^\n]*\n[!-9;-~]+:")

_HEADERS = re.compile(rb"(?:[!-9;-~]+:.*\n(?:[ \t].*\n)*+)++")
_COMMON_HEADER = re.compile(rb"(?im)^(from|subject|received|mime-version):")


def looks_like_mbox(head: bytes) -> bool:
    return MBOX_START.match(head) is not None


def looks_like_message(head: bytes) -> bool:
    return bool(header_lines(head))


def header_lines(content: bytes) -> bytes:
    """Return the headers that begin a message, or nothing if the content is no message."""
    headers = _HEADERS.match(content)
    return headers[0] if headers and _COMMON_HEADER.search(headers[0]) else b""

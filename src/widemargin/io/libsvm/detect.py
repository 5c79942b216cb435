"""Recognise LIBSVM text from its first bytes."""

import codecs
import re

from widemargin.io.stream import normalize_newlines

_SAMPLE_BYTES = 2**16
_SAMPLE_ROWS = 20
_SAMPLE_TOKENS = 5

_PAIR = re.compile(rb"(\d+|qid):[^,;:]*")
# A date is not a label, or its time of day would pass for a pair.
_LABEL = re.compile(rb"(?!\d+[-/.]\d+[-/.]\d)[^,;|]+|[-+.\d]+(,[-+.\d]+)+")
_ONLY_LABELS = re.compile(rb"([ \t]*+[-+.\deE]*+[ \t]*+(#.*)?\n)*+")


def looks_like_libsvm(head: bytes) -> bool:
    """Whether most lines begin with a label, and most of what follows is index:value pairs."""
    rows: list[list[bytes]] = []
    for line in head[:_SAMPLE_BYTES].splitlines():
        tokens = line.partition(b"#")[0].split(None, _SAMPLE_TOKENS)[:_SAMPLE_TOKENS]
        if len(tokens) > 1:
            rows.append(tokens)
            if len(rows) == _SAMPLE_ROWS:
                break
    n_labels = sum(_LABEL.fullmatch(tokens[0]) is not None for tokens in rows)
    is_pair = [_PAIR.fullmatch(token) is not None for tokens in rows for token in tokens[1:]]
    return 2 * n_labels > len(rows) and 2 * sum(is_pair) >= len(is_pair)


def could_be_libsvm(head: bytes) -> bool:
    """A weaker test, for when LIBSVM is expected: there is some pair, or only numeric labels.

    Any word can be a label, so without it the lines of a table would pass for rows of zeros.
    """
    if b":" in head:
        return True
    lines = normalize_newlines(head.removeprefix(codecs.BOM_UTF8)) + b"\n"
    return _ONLY_LABELS.fullmatch(lines) is not None

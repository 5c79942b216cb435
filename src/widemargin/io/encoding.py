"""Detect the encoding of text, and transcode it to UTF-8."""

import codecs
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from widemargin.core.exceptions import InputError
from widemargin.core.options import option

_SAMPLE_CHUNKS = 64
_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
_LEGACY = ("cp1252", "gb18030", "big5hkscs")


def to_utf8(
    chunks: Iterator[bytes], name: str, encoding: str | None, expected: str, *, live: bool
) -> tuple[str, Iterator[bytes]]:
    """Return the encoding, given or detected, and the chunks in UTF-8.

    ``expected`` is the encoding of the training file.
    """
    if encoding is None:
        sample = list(islice(chunks, 1 if live else _SAMPLE_CHUNKS))
        encoding = _detect(b"".join(sample), expected)
        chunks = chain(sample, chunks)
    if encoding is None:
        raise InputError(
            f"{name} is not text, a workbook or Parquet. Save the data as CSV; "
            f"or, if it is text after all, give its encoding with {option('encoding')}."
        )
    encoding = _canonical_name(encoding)
    return encoding, _transcode(chunks, name, encoding)


def decode_leniently(content: bytes, encoding: str | None, expected: str) -> str:
    """Decode a mail message, replacing bad bytes, since nobody can mend them. Binary is empty."""
    encoding = encoding or _detect(content, expected)
    return content.decode(_canonical_name(encoding), "replace") if encoding else ""


def decoding_error(place: str, encoding: str) -> InputError:
    """Return the error for bytes that are not text in the given encoding."""
    return InputError(
        f"{place}: the file is not valid {encoding}. "
        f"Give its encoding with {option('encoding')}, or save it as UTF-8."
    )


def _canonical_name(encoding: str) -> str:
    try:
        "".encode(encoding)  # also refuses the codecs that are not for text
    except LookupError:
        raise InputError(f"{option('encoding')}: {encoding!r} is not a known encoding.") from None
    return codecs.lookup(encoding).name


def _detect(sample: bytes, expected: str) -> str | None:
    """Return the likeliest encoding, or None for binary data."""
    import chardet  # here, because LIBSVM and Parquet files do without it
    from chardet.registry import lookup_encoding

    # One row is too little to tell legacy encodings apart, so an expected one is the only choice.
    known = lookup_encoding(expected)
    legacy = _LEGACY if known is None or known in _UNICODE else (known,)
    encoding = chardet.detect(
        sample,
        max_bytes=max(len(sample), 1),
        include_encodings=_UNICODE + legacy,
        no_match_encoding="utf-8",
        compat_names=False,
    )["encoding"]
    return "utf-8" if encoding == "ascii" else encoding


def _transcode(chunks: Iterable[bytes], name: str, encoding: str) -> Iterator[bytes]:
    """Yield UTF-8. The text before a bad byte is yielded before its error is raised."""
    decoder = codecs.getincrementaldecoder(encoding)()
    line = 1
    for chunk in chain(chunks, [b""]):
        try:
            utf8 = decoder.decode(chunk, final=not chunk).encode()
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                line += error.object.count(b"\n", 0, error.start)
                yield error.object[: error.start].decode(encoding, "replace").encode()
            raise decoding_error(f"{name}, line {line}", encoding) from None
        line += utf8.count(b"\n")
        yield utf8

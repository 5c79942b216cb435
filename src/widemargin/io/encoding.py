"""Detect the encoding of text, and transcode it to UTF-8.

chardet is made for prose. Given a table of numbers with a few accented words, it often names a
wrong encoding, so it is given only those words, and its answer counts only if it is a clear one.
"""

import codecs
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from widemargin.core.exceptions import InputError
from widemargin.core.options import option

COLOUR_CODE = r"\x1b\[[0-9;]*[A-Za-z]"
"""A terminal's escape sequence, as in a pasted log."""

_SAMPLE_CHUNKS = 64
_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
_WESTERN = "cp1252"
_OTHER_LATIN = ("cp1250", "cp1254", "cp1257")
_OTHER_ALPHABETS = ("cp1251", "koi8-r", "cp1253", "cp1255", "cp1256", "cp874")
_EAST_ASIAN = ("cp932", "euc_jis_2004", "cp949", "gb18030", "big5hkscs")
_LEGACY = (_WESTERN, *_OTHER_LATIN, *_OTHER_ALPHABETS, *_EAST_ASIAN)

_ASCII = bytes(range(128))
# Each of these may be a later byte of an East Asian character.
_WORD = re.compile(rb"(?:[\x80-\xff][0-9|]?|[@-{}~])++")
_CONTROLS = bytes([*range(9), *range(14, 32)])
_MAX_WORD_BYTES = 2**20
# Letters with an accent among others without, and signs where they belong. Icelandic's
# own letters are more often Turkish ones misread.
_WESTERN_WORD = re.compile(
    r"(?![À-ÿ]{2,}$)(?!.*[À-ÿ]{3})(?!.*[ÐÝÞðýþ])"
    r"[£€¥§µ¿¡±]?[ -~À-ÿŠšŒœŽž‘’‚“”„«»–—…•´°ºª©®™\xa0\xad]*[²³€£]?|."
)

# chardet's confidence is about 0.2 for a few sentences, and under 0.02 for a wrong encoding.
_MIN_CONFIDENCE = 0.04
_MIN_LEAD = 2
_MIN_LEAD_OVER_WESTERN = 4  # which is by far the commonest
_MIN_HIGH_BYTES = 5
_MAX_ASCII_BYTES = 2**16  # enough to tell ASCII text from UTF-16 and from binary data
_MANY_WORDS = 20


class _Guess(NamedTuple):
    encoding: str | None
    """None for binary data."""
    readings: Sequence[tuple[str, str]] = ()
    """If it is ambiguous: the likeliest encodings, each with some words as it reads them."""


def to_utf8(
    chunks: Iterator[bytes], name: str, encoding: str | None, expected: str, *, live: bool
) -> tuple[str, Iterator[bytes]]:
    """Return the encoding, given or detected, and the chunks in UTF-8.

    ``expected`` is the encoding of the training file.
    """
    if encoding is None:
        sample = list(islice(chunks, 1 if live else _SAMPLE_CHUNKS))
        encoding, readings = _detect(b"".join(sample), expected)
        if readings:
            listed = ", ".join(f"{words!r} in {candidate}" for candidate, words in readings)
            raise InputError(
                f"{name} has too little text to show its encoding: it reads {listed}. "
                f"Give the right one, as in {option('encoding', encoding)}, or save it as UTF-8."
            )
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
    if encoding is None:
        encoding = _detect(content, expected).encoding
        if encoding == "iso8859-1":  # which browsers and mail readers take for its superset
            encoding = _WESTERN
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


def _detect(sample: bytes, expected: str) -> _Guess:
    """Return the likeliest encoding, as chardet ranks them."""
    import chardet  # here, because LIBSVM and Parquet files do without it
    from chardet.registry import lookup_encoding

    # One row is too little to tell legacy encodings apart, so an expected one is the only choice.
    known = lookup_encoding(expected)
    legacy = _LEGACY if known is None or known in _UNICODE else (known,)
    if b"\x1b[" in sample:  # which chardet would take for binary data
        sample = re.sub(COLOUR_CODE.encode(), b"", sample)
    if sample.isascii():
        sample = sample[:_MAX_ASCII_BYTES]
    words = _legacy_words(sample)
    if 2 * sum(map(_is_utf8, words)) > len(words) > _MANY_WORDS:
        return _Guess("utf-8")  # with a few bad bytes, which are reported by line
    evidence = b" ".join([b"", *words, b""]) if words else sample  # no word is a magic number
    results = chardet.detect_all(
        evidence,
        ignore_threshold=True,
        max_bytes=max(len(evidence), 1),
        include_encodings=_UNICODE + legacy,
        no_match_encoding=legacy[0] if words else "utf-8",
        compat_names=False,
    )
    best = results[0]["encoding"]
    if not words or len(legacy) == 1 or best not in legacy:
        return _Guess("utf-8" if best == "ascii" else best)
    ranking = {str(result["encoding"]): result["confidence"] for result in results}
    return _choose_legacy(words, ranking)


def _legacy_words(sample: bytes) -> list[bytes]:
    """Return the distinct words that are not ASCII, if the sample is not Unicode."""
    if sample.isascii() or _is_utf8(sample, may_be_cut=True):
        return []
    if len(sample.translate(None, _CONTROLS)) < 0.99 * len(sample):  # UTF-16, or binary data
        return []
    lines = b"\n".join(line for line in sample.splitlines() if not line.isascii())
    end = lines.find(b"\n", _MAX_WORD_BYTES)
    words = dict.fromkeys(_WORD.findall(lines if end < 0 else lines[:end]))
    return [word for word in words if not word.isascii()]


def _is_utf8(content: bytes, may_be_cut: bool = False) -> bool:
    try:
        codecs.utf_8_decode(content, "strict", not may_be_cut)
    except UnicodeDecodeError:
        return False
    return True


def _choose_legacy(words: Sequence[bytes], ranking: dict[str, float]) -> _Guess:
    """Return a clear winner; or else Windows-1252, if plausible; or else an ambiguous guess."""
    evidence = b" ".join(words)
    western = evidence.decode(_WESTERN, "replace")
    # Encodings that give the same text are one candidate, by the name of the commonest.
    candidates: dict[str, tuple[str, float]] = {}
    for encoding, confidence in ranking.items():
        text = evidence.decode(encoding, "replace")
        candidates.setdefault(text, (_WESTERN if text == western else encoding, confidence))
    (best, confidence), *rivals = candidates.values()

    floor = _MIN_LEAD_OVER_WESTERN * candidates.get(western, (_WESTERN, 0))[1]
    to_beat = max(_MIN_CONFIDENCE, _MIN_LEAD * rivals[0][1] if rivals else 0)
    has_evidence = len(evidence.translate(None, _ASCII)) >= _MIN_HIGH_BYTES
    is_clear = confidence > (_MIN_CONFIDENCE if best == _WESTERN else max(to_beat, floor))
    if has_evidence and is_clear:
        return _Guess(best)

    is_other_latin = best in _OTHER_LATIN and confidence > max(_MIN_CONFIDENCE, floor)
    n_plausible = sum(_WESTERN_WORD.fullmatch(word) is not None for word in western.split(" "))
    # Many words that fit no language were garbled by an earlier conversion.
    is_garbled = len(words) >= _MANY_WORDS and confidence < 2 * _MIN_CONFIDENCE
    is_plausible = 2 * n_plausible > len(words) or is_garbled
    if is_plausible and not is_other_latin and "\ufffd" not in western:
        return _Guess(_WESTERN)
    shown = dict.fromkeys([best, *(name for name, _ in rivals[:2]), _WESTERN])
    return _Guess(best, [(name, evidence.decode(name, "replace")[:30]) for name in shown])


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

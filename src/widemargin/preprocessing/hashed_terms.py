"""Cut UTF-8 into terms and hash them, in one compiled pass with no strings in between.

The terms are those of `tokens`: words, marks, and the characters and pairs of unspaced scripts.
Here characters are classed by fixed ranges, not by Unicode's tables, so that no later version of
those can move a feature. The hash is FNV-1a over code points.
"""

import math
from typing import Any

import numpy as np
import polars as pl

from widemargin.numerics.jit import inline, jit
from widemargin.preprocessing.sparse import Sparse, from_rows
from widemargin.preprocessing.strings import utf8

_SPACE, _MARK, _LETTER, _DIGIT, _UNSPACED = range(5)
_PRIME, _SCRAMBLER = 0x100000001B3, 0x1E3779B97F4A7C15

_RANGES = [
    (_SPACE, "\x00 \x7f\xa0\u2000\u200f\u3000\u3000\ufeff\ufeff"),
    (_MARK, "!/:@[^``{~\xa1\xbf\u2010\u2bff\u3001\u303f\ufe00\ufe6f\uff00\uff20\uffff\uffff"),
    (_DIGIT, "09"),
    (_UNSPACED, "\u0e00\u0e7f\u3040\u30ff\u3400\u9fff\uf900\ufaff"),
]
_KINDS = np.full(2**16, _LETTER, np.uint8)
"""The last entry stands for all beyond it, which are mostly emoji."""
for _kind, _ends in _RANGES:
    for _first, _last in zip(_ends[::2], _ends[1::2], strict=True):
        _KINDS[ord(_first) : ord(_last) + 1] = _kind


def hash_terms(texts: pl.Series, salt: int, bits: int) -> Sparse:
    """Return a row for each text, with (1 + ln count)/4 for each term, in order of first use."""
    text, ends = utf8(texts.fill_null("").str.to_lowercase())
    most = 2 * len(text) + 1
    columns, weights, lengths = (
        np.empty(most, np.int32),
        np.empty(most, np.float32),
        np.empty_like(ends),
    )
    count = _hash(
        text, ends, salt, bits, _KINDS, np.zeros(1 << bits, np.int32), columns, weights, lengths
    )
    return from_rows(weights[:count], columns[:count], lengths, 1 << bits)


@jit
def _hash(
    text: Any,
    ends: Any,
    salt: int,
    bits: int,
    kinds: Any,
    counts: Any,
    columns: Any,
    weights: Any,
    lengths: Any,
) -> int:
    at = count = 0
    for row, end in enumerate(ends):
        first, before = count, 0
        while at < end:
            point, at = _decode(text, at)
            kind, key = kinds[np.uint64(min(point, len(kinds) - 1))], (salt ^ point) * _PRIME
            if kind == _LETTER or kind == _DIGIT:  # noqa: SIM109  # `in` compiles to a loop
                shape, has_digits = (
                    (salt ^ (0 if kind == _DIGIT else point)) * _PRIME,
                    kind == _DIGIT,
                )
                while at < end:
                    point, after = _decode(text, at)
                    following = kinds[np.uint64(min(point, len(kinds) - 1))]
                    if not _LETTER <= following <= _DIGIT:
                        break
                    key, shape = (
                        (key ^ point) * _PRIME,
                        (shape ^ (0 if following == _DIGIT else point)) * _PRIME,
                    )
                    at, has_digits = after, has_digits | (following == _DIGIT)
                if has_digits:
                    count = _note(shape, bits, counts, columns, count)
            elif kind == _UNSPACED and before:
                count = _note((before ^ point) * _PRIME, bits, counts, columns, count)
            if kind != _SPACE:
                count = _note(key, bits, counts, columns, count)
            before = key if kind == _UNSPACED else 0
        for k in range(first, count):
            column = np.uint32(columns[k])
            weights[k] = 0.25 if counts[column] == 1 else (1 + math.log(counts[column])) / 4
            counts[column] = 0
        lengths[row] = count - first
    return count


@inline
def _decode(text: Any, at: int) -> tuple[int, int]:
    """Return the code point that begins here, and where the next does."""
    point = int(text[np.uint64(at)])
    if point < 0x80:
        return point, at + 1
    size = 2 + (point >= 0xE0) + (point >= 0xF0)
    point &= 0x7F >> size
    for k in range(1, size):
        point = point << 6 | int(text[at + k]) & 0x3F
    return point, at + size


@inline
def _note(key: int, bits: int, counts: Any, columns: Any, count: int) -> int:
    """Count a term, and return the number of entries, which is one more if it is new to its row."""
    column = np.uint64((key ^ key >> 32) * _SCRAMBLER >> 64 - bits & (1 << bits) - 1)
    columns[np.uint64(count)] = column
    counts[column] += 1
    return count + int(counts[column] == 1)

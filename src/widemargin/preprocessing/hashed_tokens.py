"""Split UTF-8 text into tokens and hash them, in one compiled pass that makes no strings.

The tokens are of the kinds that `tokenizer` defines: words, punctuation marks, and the characters
and bigrams of unspaced scripts. But a hashed model has no vocabulary, so its features must never
move. Characters are therefore classified by the fixed ranges and not by Unicode's tables,
which change between versions. The hash is FNV-1a over code points.
"""

import math
from functools import cache

import numpy as np
import polars as pl
from numpy.typing import NDArray

from widemargin.numerics.jit import inline, jit
from widemargin.preprocessing.sparse import Sparse, csr_from_rows
from widemargin.preprocessing.strings import to_utf8
from widemargin.preprocessing.tokenizer import UNSPACED_RANGES

_SPACE, _PUNCTUATION, _LETTER, _DIGIT, _UNSPACED = range(5)
_FNV_PRIME = 0x100000001B3
_MIX_MULTIPLIER = 0x1E3779B97F4A7C15

# Inclusive ranges of code points. All others are letters, or else in `UNSPACED_RANGES`.
_RANGES = {
    _SPACE: [(0x00, 0x20), (0x7F, 0xA0), (0x2000, 0x200F), (0x3000, 0x3000), (0xFEFF, 0xFEFF)],
    _PUNCTUATION: [
        (0x21, 0x2F),
        (0x3A, 0x40),
        (0x5B, 0x5E),
        (0x60, 0x60),
        (0x7B, 0x7E),
        (0xA1, 0xBF),
        (0x2010, 0x2BFF),
        (0x3001, 0x303F),
        (0xFE00, 0xFE6F),
        (0xFF00, 0xFF20),
        (0xFFFF, 0xFFFF),  # stands for all higher code points too, which are mostly emoji
    ],
    _DIGIT: [(0x30, 0x39)],
}


@cache
def _tabulate_classes(unspaced_scripts: tuple[str, ...]) -> NDArray[np.uint8]:
    unspaced = [span for script in unspaced_scripts for span in UNSPACED_RANGES[script]]
    classes = np.full(2**16, _LETTER, np.uint8)
    for character_class, ranges in (_RANGES | {_UNSPACED: unspaced}).items():
        for first, last in ranges:
            classes[first : last + 1] = character_class
    return classes


def hash_tokens(
    texts: pl.Series,
    seed: int,
    bits: int,
    unspaced_scripts: tuple[str, ...],
    unit_norm: bool = False,
) -> Sparse:
    """Return a row of 2^bits features for each text, with (1 + ln count)/4 for each token.

    A row's entries are in order of first occurrence. With ``unit_norm`` they are then rescaled.
    """
    text, ends = to_utf8(texts.fill_null("").str.to_lowercase())
    return hash_utf8(text, ends, seed, bits, unspaced_scripts, unit_norm)


def hash_utf8(
    text: NDArray[np.uint8],
    ends: NDArray[np.int64],
    seed: int,
    bits: int,
    unspaced_scripts: tuple[str, ...],
    unit_norm: bool,
) -> Sparse:
    """Return `hash_tokens` of texts in lower case, given their bytes and their end offsets."""
    max_nnz = 2 * len(text) + 1
    counts = np.zeros(1 << bits, np.int32)
    indices = np.empty(max_nnz, np.int32)
    weights = np.empty(max_nnz, np.float32)
    row_lengths = np.empty_like(ends)
    classes = _tabulate_classes(unspaced_scripts)
    nnz = _hash_rows(text, ends, seed, bits, classes, counts, indices, weights, row_lengths)
    if unit_norm:
        _normalize_rows(weights, row_lengths)
    return csr_from_rows(weights[:nnz], indices[:nnz], row_lengths, 1 << bits)


@jit
def _hash_rows(
    text: NDArray[np.uint8],
    ends: NDArray[np.int64],
    seed: int,
    bits: int,
    classes: NDArray[np.uint8],
    counts: NDArray[np.int32],
    indices: NDArray[np.int32],
    weights: NDArray[np.float32],
    row_lengths: NDArray[np.int64],
) -> int:
    """Fill a CSR matrix and return its number of entries. ``counts`` is zero between rows."""
    position = nnz = 0
    for row, end in enumerate(ends):
        row_start = nnz
        previous_key = 0  # of the previous character, if it is of an unspaced script
        while position < end:
            code, position = _decode_utf8(text, position)
            kind = classes[np.uint64(min(code, len(classes) - 1))]
            key = (seed ^ code) * _FNV_PRIME
            if kind == _LETTER or kind == _DIGIT:  # noqa: SIM109  # `in` compiles to a loop
                # A word's shape is the word with all its digits made equal.
                shape_key = (seed ^ (0 if kind == _DIGIT else code)) * _FNV_PRIME
                has_digits = kind == _DIGIT
                while position < end:
                    code, next_position = _decode_utf8(text, position)
                    next_kind = classes[np.uint64(min(code, len(classes) - 1))]
                    if not _LETTER <= next_kind <= _DIGIT:
                        break
                    key = (key ^ code) * _FNV_PRIME
                    shape_key = (shape_key ^ (0 if next_kind == _DIGIT else code)) * _FNV_PRIME
                    has_digits |= next_kind == _DIGIT
                    position = next_position
                if has_digits:
                    nnz = _add_token(shape_key, bits, counts, indices, nnz)
            elif kind == _UNSPACED and previous_key:
                nnz = _add_token((previous_key ^ code) * _FNV_PRIME, bits, counts, indices, nnz)
            if kind != _SPACE:
                nnz = _add_token(key, bits, counts, indices, nnz)
            previous_key = key if kind == _UNSPACED else 0
        for entry in range(row_start, nnz):
            feature = np.uint32(indices[entry])
            weights[entry] = 0.25 if counts[feature] == 1 else (1 + math.log(counts[feature])) / 4
            counts[feature] = 0
        row_lengths[row] = nnz - row_start
    return nnz


@jit
def _normalize_rows(weights: NDArray[np.float32], row_lengths: NDArray[np.int64]) -> None:
    start = 0
    for length in row_lengths:
        row = weights[start : start + length]
        squared_norm = 0.0
        for entry in range(length):
            squared_norm += row[entry] ** 2
        scale = np.float32(1 / math.sqrt(squared_norm))
        for entry in range(length):
            row[entry] *= scale
        start += length


@inline
def _decode_utf8(text: NDArray[np.uint8], position: int) -> tuple[int, int]:
    """Return the code point that begins at a position, and the position of the next."""
    code = int(text[np.uint64(position)])
    if code < 0x80:
        return code, position + 1
    size = 2 + (code >= 0xE0) + (code >= 0xF0)
    code &= 0x7F >> size
    for k in range(1, size):
        code = (code << 6) | (int(text[position + k]) & 0x3F)
    return code, position + size


@inline
def _add_token(
    key: int, bits: int, counts: NDArray[np.int32], indices: NDArray[np.int32], nnz: int
) -> int:
    """Count a token, and return the number of entries: one more if it is new to its row."""
    mixed = (key ^ (key >> 32)) * _MIX_MULTIPLIER
    feature = np.uint64((mixed >> (64 - bits)) & ((1 << bits) - 1))
    indices[np.uint64(nnz)] = feature
    counts[feature] += 1
    return nnz + int(counts[feature] == 1)

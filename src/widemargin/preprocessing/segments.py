"""Split long texts into segments and count them, in one compiled pass that makes no strings.

This is a fast first stage for the tokeniser, which supplies the character classes and tokenises
each distinct segment. A text is split only where no token can span the split: at white space, and
around each punctuation mark in a run of ASCII.
"""

import secrets

import numpy as np
import polars as pl
from numpy.typing import NDArray

from widemargin.numerics.jit import inline, jit
from widemargin.preprocessing.sparse import Sparse, csr_from_rows
from widemargin.preprocessing.strings import to_utf8

# The classes of bytes are bit flags, so that their union over a run says what it contains.
_SPACE = 0
_PUNCTUATION = 1
_WORD = 2
_NON_ASCII = 4

_HASH_MULTIPLIER = 0x1E3779B97F4A7C15
_SEPARATOR = ord(" ")

# The columns of the table of segments.
_POOL_OFFSET = 0
_LAST_ENTRY = 1


def count_segments(
    texts: pl.Series, is_space: NDArray[np.bool_], is_word: NDArray[np.bool_]
) -> tuple[pl.Series, Sparse]:
    """Return the distinct segments, and the number of times that each text has each.

    ``is_space`` and ``is_word`` classify the 128 ASCII characters.

    >>> is_space = np.array([chr(code).isspace() for code in range(128)])
    >>> is_word = np.array([chr(code).isalnum() for code in range(128)])
    >>> segments, counts = count_segments(pl.Series(["Go, go go", "né,go"]), is_space, is_word)
    >>> segments.to_list(), counts.toarray().tolist()
    (['Go', ',', 'go', 'né,go'], [[1.0, 1.0, 2.0, 0.0], [0.0, 0.0, 0.0, 1.0]])
    """
    classes = np.full(256, _NON_ASCII, np.uint8)
    classes[:128] = np.select([is_space, is_word], [_SPACE, _WORD], _PUNCTUATION)
    text, ends = to_utf8(texts)
    indices = np.empty(len(text), np.int32)
    counts = np.empty(len(text), np.float32)
    row_lengths = np.empty_like(ends)
    pool = np.empty(2 * len(text), np.uint8)
    # A hash table that fits the processor's cache is worth an occasional retry with a larger one.
    capacity = 1 << (len(text) // 128).bit_length()
    while True:
        slots = np.zeros(4 * capacity, np.uint32)
        table = np.zeros((capacity + 1, 2), np.uint32)
        # The seed changes no result. It keeps any one input from always causing many collisions.
        seed = secrets.randbits(63)
        n_segments, nnz = _count(
            text, ends, classes, seed, slots, table, pool, indices, counts, row_lengths
        )
        if n_segments >= 0:
            break
        capacity *= 8
    joined = pool[: table[n_segments, _POOL_OFFSET]].tobytes().decode()
    segments: pl.Series = pl.Series([joined]).str.split(chr(_SEPARATOR))[0].head(-1)
    return segments, csr_from_rows(counts[:nnz], indices[:nnz], row_lengths, n_segments)


@jit
def _count(
    text: NDArray[np.uint8],
    ends: NDArray[np.int64],
    classes: NDArray[np.uint8],
    seed: int,
    slots: NDArray[np.uint32],
    table: NDArray[np.uint32],
    pool: NDArray[np.uint8],
    indices: NDArray[np.int32],
    counts: NDArray[np.float32],
    row_lengths: NDArray[np.int64],
) -> tuple[int, int]:
    """Fill a CSR matrix, and return its numbers of columns and entries, or −1 if the table is full.

    ``pool`` receives the distinct segments, each followed by a separator. For each, ``table`` has
    its offset in the pool, and 1 + the position of its latest entry in the matrix.
    """
    position = n_segments = nnz = 0
    for row, end in enumerate(ends):
        row_start = nnz
        while position < end:
            run_end = position
            run_classes = 0
            while run_end < end and classes[text[np.uint64(run_end)]] != _SPACE:
                run_classes |= classes[text[np.uint64(run_end)]]
                run_end += 1
            while position < run_end:
                if n_segments + 1 == len(table):
                    return -1, 0
                if run_classes == _WORD or run_classes & _NON_ASCII:
                    stop = run_end
                else:
                    stop = _end_of_ascii_segment(text, position, run_end, classes)
                segment = _intern(text, position, stop, seed, slots, table, pool, n_segments)
                n_segments += segment == n_segments
                position = stop
                if table[segment, _LAST_ENTRY] > row_start:
                    counts[np.uint64(table[segment, _LAST_ENTRY] - 1)] += 1
                else:
                    indices[np.uint64(nnz)] = segment
                    counts[np.uint64(nnz)] = 1
                    nnz += 1
                    table[segment, _LAST_ENTRY] = nnz
            position = min(run_end + 1, end)
        row_lengths[row] = nnz - row_start
    return n_segments, nnz


@inline
def _end_of_ascii_segment(
    text: NDArray[np.uint8], start: int, end: int, classes: NDArray[np.uint8]
) -> int:
    """Return the end of the word, or of the single punctuation mark, that begins at ``start``."""
    stop = start
    while stop < end and classes[text[np.uint64(stop)]] == _WORD:
        stop += 1
    return max(stop, start + 1)


@inline
def _intern(
    text: NDArray[np.uint8],
    start: int,
    stop: int,
    seed: int,
    slots: NDArray[np.uint32],
    table: NDArray[np.uint32],
    pool: NDArray[np.uint8],
    n_segments: int,
) -> int:
    """Return a segment's index, by linear probing. A new one is added as ``n_segments``."""
    size = stop - start
    key = seed
    for k in range(start, stop):
        key = (key ^ text[np.uint64(k)]) * _HASH_MULTIPLIER
    slot = key >> 32
    while True:
        slot = (slot + 1) & (len(slots) - 1)
        segment = int(slots[np.uint64(slot)]) - 1
        if segment < 0:
            break
        offset = int(table[np.uint64(segment), _POOL_OFFSET])
        same = 0
        while same < size and pool[np.uint64(offset + same)] == text[np.uint64(start + same)]:
            same += 1
        if same == size and pool[np.uint64(offset + size)] == _SEPARATOR:
            return segment
    offset = int(table[n_segments, _POOL_OFFSET])
    for k in range(size):
        pool[offset + k] = text[start + k]
    pool[offset + size] = _SEPARATOR
    table[n_segments + 1, _POOL_OFFSET] = offset + size + 1
    slots[slot] = n_segments + 1
    return n_segments

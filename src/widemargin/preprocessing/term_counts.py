"""Cut long texts into pieces and count them, in one compiled pass with no strings in between.

A cut is made only where `tokens` would make one too: at white space, and around each mark within a
run of ASCII. What the pieces mean is left to that module.
"""

import secrets
from typing import Any

import numpy as np
import polars as pl

from widemargin.numerics.jit import inline, jit
from widemargin.preprocessing.sparse import Sparse, from_rows
from widemargin.preprocessing.strings import utf8

_SPACE, _MARK, _LETTER, _WIDE = 0, 1, 2, 4
_KINDS = np.array(
    [_LETTER if chr(b).isalnum() else _MARK for b in range(128)] + [_WIDE] * 128, np.uint8
)
_KINDS[list(b" \t\n\r")], _KINDS[ord("_")] = _SPACE, _LETTER
_PRIME = 0x1E3779B97F4A7C15


def tally_pieces(texts: pl.Series) -> tuple[pl.Series, Sparse]:
    """Return the distinct pieces, and how often each text has each.

    >>> pieces, counts = tally_pieces(pl.Series(["Go, go go", "né,go"]))
    >>> pieces.to_list(), counts.toarray().tolist()
    (['Go', ',', 'go', 'né,go'], [[1.0, 1.0, 2.0, 0.0], [0.0, 0.0, 0.0, 1.0]])
    """
    text, ends = utf8(texts)
    columns, counts = np.empty(len(text), np.int32), np.empty(len(text), np.float32)
    lengths, pool = np.empty_like(ends), np.empty(2 * len(text), np.uint8)
    distinct, room = -1, 1 << (len(text) // 128).bit_length()
    while distinct < 0:  # a table that fits the processor's cache is worth a rare second try
        slots, known = np.zeros(4 * room, np.uint32), np.zeros((room + 1, 2), np.uint32)
        salt = secrets.randbits(63)  # changes no result, and keeps any text from crowding the slots
        distinct, used = _tally(
            text, ends, _KINDS, salt, slots, known, pool, columns, counts, lengths
        )
        room *= 8
    spelt = pool[: known[distinct, 0]].tobytes().decode()
    pieces: pl.Series = pl.Series([spelt]).str.split(" ")[0].head(-1)
    return pieces, from_rows(counts[:used], columns[:used], lengths, distinct)


@jit
def _tally(
    text: Any,
    ends: Any,
    kinds: Any,
    salt: int,
    slots: Any,
    known: Any,
    pool: Any,
    columns: Any,
    counts: Any,
    lengths: Any,
) -> tuple[int, int]:
    """Return the numbers of pieces, or −1 if there is no room, and of entries.

    ``known`` has for each piece where it lies in the pool, and 1 + its latest entry.
    """
    at = distinct = used = 0
    for row, end in enumerate(ends):
        first = used
        while at < end:
            run, seen = at, 0
            while run < end and kinds[text[np.uint64(run)]] != _SPACE:
                seen, run = seen | kinds[text[np.uint64(run)]], run + 1
            while at < run:
                if distinct + 1 == len(known):
                    return -1, 0
                stop = (
                    run if seen == _LETTER or seen & _WIDE else _end_of_word(text, at, run, kinds)
                )
                piece = _intern(text, at, stop, salt, slots, known, pool, distinct)
                distinct, at = distinct + (piece == distinct), stop
                if known[piece, 1] > first:
                    counts[np.uint64(known[piece, 1] - 1)] += 1
                else:
                    columns[np.uint64(used)], counts[np.uint64(used)] = piece, 1
                    used += 1
                    known[piece, 1] = used
            at = min(run + 1, end)
        lengths[row] = used - first
    return distinct, used


@inline
def _end_of_word(text: Any, at: int, end: int, kinds: Any) -> int:
    stop = at
    while stop < end and kinds[text[np.uint64(stop)]] == _LETTER:
        stop += 1
    return max(stop, at + 1)


@inline
def _intern(
    text: Any, start: int, stop: int, salt: int, slots: Any, known: Any, pool: Any, distinct: int
) -> int:
    """Return a piece's number, which is ``distinct`` if it is new."""
    key, size = salt, stop - start
    for k in range(start, stop):
        key = (key ^ text[np.uint64(k)]) * _PRIME
    slot = key >> 32
    while True:
        slot = (slot + 1) & (len(slots) - 1)
        piece = int(slots[np.uint64(slot)]) - 1
        if piece < 0:
            break
        at, same = int(known[np.uint64(piece), 0]), 0
        while same < size and pool[np.uint64(at + same)] == text[np.uint64(start + same)]:
            same += 1
        if same == size and pool[np.uint64(at + size)] == 32:
            return piece
    at = int(known[distinct, 0])
    for k in range(size):
        pool[at + k] = text[start + k]
    pool[at + size], known[distinct + 1, 0], slots[slot] = 32, at + size + 1, distinct + 1
    return distinct

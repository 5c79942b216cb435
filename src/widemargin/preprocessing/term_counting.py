"""Count the terms of many texts, in one compiled pass that makes no strings.

The terms are those of `Tokenizer.terms`. A text's tokens are copied to a line, with a space after
each but the characters of unspaced scripts. Every term is then a slice of that line, which is
looked up in a hash table.
"""

import secrets
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from widemargin.numerics.jit import inline, jit
from widemargin.preprocessing.characters import SPACE, UNSPACED, WORD
from widemargin.preprocessing.sparse import Sparse, csr_from_rows
from widemargin.preprocessing.strings import to_utf8

_HASH_MULTIPLIER = 0x1E3779B97F4A7C15
_SEPARATOR = ord("\n")
_WILDCARD = ord("*")
NO_NGRAMS = (1, 0)
_POOL_BYTES_PER_TERM = 32

# The columns of `Counter.table`.
_POOL_OFFSET = 0
_LAST_ENTRY = 1

# The entries of `Counter.sizes`.
_N_TERMS = 0
_NNZ = 1
_ROW_START = 2
_IS_FULL = 3


class Counter(NamedTuple):
    """A hash table of terms, and the entries of the CSR matrix of their counts."""

    seed: int
    """It changes no result, but keeps any one input from always causing many collisions."""
    slots: NDArray[np.uint32]
    """1 + the index of a term, or 0."""
    table: NDArray[np.int64]
    """For each term, its offset in the pool and 1 + the position of its latest entry."""
    pool: NDArray[np.uint8]
    """The distinct terms, each followed by a separator."""
    indices: NDArray[np.integer]
    counts: NDArray[np.floating]
    sizes: NDArray[np.int64]


def count_terms(
    texts: pl.Series,
    classes: bytes,
    word_range: tuple[int, int],
    unspaced_range: tuple[int, int],
    char_range: tuple[int, int] | None,
) -> tuple[pl.Series, Sparse]:
    """Return the distinct terms of texts in normal form, and how often each text has each.

    >>> from widemargin.preprocessing.characters import character_classes
    >>> texts = pl.Series(["go, go", "né"])
    >>> terms, counts = count_terms(texts, character_classes(("Han",)), (1, 2), (1, 2), None)
    >>> terms.to_list(), counts.toarray().tolist()[0]
    (['go', ',', 'go ,', ', go', 'né'], [2.0, 1.0, 1.0, 1.0, 0.0])
    """
    text, ends = to_utf8(texts)
    longest = int(np.diff(ends, prepend=0).max(initial=0))
    line = np.empty(2 * longest, np.uint8)
    starts = np.empty(longest, np.int64)
    row_lengths = np.empty_like(ends)
    ranges = word_range, unspaced_range, char_range or NO_NGRAMS
    max_nnz = len(text) * max_terms_per_byte(*ranges)
    indices = np.empty(max_nnz, np.int32)
    counts = np.empty(max_nnz, np.float32)
    # A hash table that fits the processor's cache is worth an occasional retry with a larger one.
    is_mostly_words = word_range[1] == 1 and text[::61].max(initial=0) < 0xE0
    capacity = 1 << (len(text) // (64 if is_mostly_words else 4) + 64).bit_length()
    kinds = np.frombuffer(classes, np.uint8)
    while True:
        counter = Counter(
            seed=secrets.randbits(63),
            slots=np.zeros(2 * capacity, np.uint32),
            table=np.zeros((capacity + 1, 2), np.int64),
            pool=np.empty(_POOL_BYTES_PER_TERM * capacity, np.uint8),
            indices=indices,
            counts=counts,
            sizes=np.zeros(4, np.int64),
        )
        count_rows(text, ends, kinds, *ranges, line, starts, counter, row_lengths)
        n_terms, nnz, _, is_full = counter.sizes.tolist()
        if not is_full:
            break
        capacity *= 8
    joined = counter.pool[: counter.table[n_terms, _POOL_OFFSET]].tobytes().decode()
    terms: pl.Series = pl.Series([joined]).str.split(chr(_SEPARATOR))[0].head(-1)
    return terms, csr_from_rows(counts[:nnz], indices[:nnz], row_lengths, n_terms)


def max_terms_per_byte(
    word_range: tuple[int, int], unspaced_range: tuple[int, int], char_range: tuple[int, int]
) -> int:
    """Return a bound on a text's number of terms, as a multiple of its size."""
    low, high = char_range
    # A word has at most one n-gram for each character and n, and one more bigram.
    return max(word_range[1], unspaced_range[1]) + high - low + 1 + (low == 2)


@jit
def count_rows(
    text: NDArray[np.uint8],
    ends: NDArray[np.int64],
    classes: NDArray[np.uint8],
    word_range: tuple[int, int],
    unspaced_range: tuple[int, int],
    char_range: tuple[int, int],
    line: NDArray[np.uint8],
    starts: NDArray[np.int64],
    counter: Counter,
    row_lengths: NDArray[np.int64],
) -> None:
    """Fill the counter, or stop once it is full. ``starts`` receives the tokens' offsets."""
    sizes = counter.sizes
    position = 0
    for row, end in enumerate(ends):
        sizes[_ROW_START] = sizes[_NNZ]
        stop = n_tokens = 0
        was_unspaced = False
        while position < end:
            kind, token_end = _next_token(text, position, end, classes)
            if kind == SPACE:
                position = token_end
                n_tokens *= not was_unspaced
                continue
            is_unspaced = kind == UNSPACED
            n_tokens *= is_unspaced == was_unspaced
            was_unspaced = is_unspaced
            starts[n_tokens] = stop
            n_tokens += 1
            while position < token_end:
                line[np.uint64(stop)] = text[np.uint64(position)]
                stop += 1
                position += 1
            low, high = unspaced_range if is_unspaced else word_range
            for n in range(low, min(high, n_tokens) + 1):
                _add(counter, line, starts[n_tokens - n], stop, False, False)
            if kind == WORD and char_range[1]:
                _add_char_ngrams(counter, line, starts[n_tokens - 1], stop, char_range)
            if not is_unspaced:
                line[stop] = SPACE
                stop += 1
        if sizes[_IS_FULL]:
            return
        row_lengths[row] = sizes[_NNZ] - sizes[_ROW_START]


@inline
def _width(first_byte: int) -> int:
    """Return the number of bytes of a character in UTF-8."""
    return 1 + (first_byte >= 0xC0) + (first_byte >= 0xE0) + (first_byte >= 0xF0)


@inline
def _next_character(
    text: NDArray[np.uint8], start: int, classes: NDArray[np.uint8]
) -> tuple[int, int]:
    """Return the class and the end of the character that begins at ``start``."""
    code = np.int64(text[np.uint64(start)])
    if code < 0x80:
        return classes[np.uint64(code)], start + 1
    width = _width(int(code))
    code &= 0x7F >> width
    for k in range(start + 1, start + width):
        code = code << 6 | text[np.uint64(k)] & 0x3F
    return classes[np.uint64(code)], start + width


@inline
def _next_token(
    text: NDArray[np.uint8], start: int, end: int, classes: NDArray[np.uint8]
) -> tuple[int, int]:
    """Return the class and the end of the word, or other character, that begins at ``start``."""
    kind, stop = _next_character(text, start, classes)
    while kind == WORD and stop < end:
        next_kind, next_stop = _next_character(text, stop, classes)
        if next_kind != WORD:
            break
        stop = next_stop
    return kind, stop


@inline
def _add_char_ngrams(
    counter: Counter, line: NDArray[np.uint8], start: int, end: int, sizes: tuple[int, int]
) -> None:
    """Count the character n-grams of the word ``line[start:end]``."""
    low, high = sizes
    is_inside = False  # the first n-grams begin with the word's boundary
    while start < end:
        stop = start
        n = 0 if is_inside else 1
        while n < high and stop <= end:
            is_open = stop < end
            stop += _width(line[stop]) if is_open else 1
            n += 1
            if n >= low and (is_inside or is_open):
                _add(counter, line, start, min(stop, end), is_inside, is_open)
        start += _width(line[start]) * is_inside
        is_inside = True


@inline
def _add(
    counter: Counter, line: NDArray[np.uint8], start: int, stop: int, before: bool, after: bool
) -> None:
    """Count the term ``line[start:stop]``, with a wildcard ``before`` or ``after`` it."""
    _, _, table, pool, indices, counts, sizes = counter
    n_terms = sizes[_N_TERMS]
    offset = table[np.uint64(n_terms), _POOL_OFFSET]
    if n_terms + 1 == len(table) or offset + stop - start + 3 > len(pool):
        sizes[_IS_FULL] = True
        return
    # The term is written after the last in the pool, where it stays only if it is new.
    pool[np.uint64(offset)] = _WILDCARD
    end = offset + before
    for k in range(start, stop):
        pool[np.uint64(end)] = line[np.uint64(k)]
        end += 1
    pool[np.uint64(end)] = _WILDCARD
    end += after
    pool[np.uint64(end)] = _SEPARATOR
    term = np.uint64(_intern(counter, offset, end + 1))
    if table[term, _LAST_ENTRY] > sizes[_ROW_START]:
        counts[np.uint64(table[term, _LAST_ENTRY] - 1)] += 1
    else:
        nnz = sizes[_NNZ]
        indices[np.uint64(nnz)] = term
        counts[np.uint64(nnz)] = 1
        table[term, _LAST_ENTRY] = sizes[_NNZ] = nnz + 1


@inline
def _intern(counter: Counter, start: int, stop: int) -> int:
    """Return the index of the term ``pool[start:stop]``. A new one is added."""
    seed, slots, table, pool, _, _, sizes = counter
    slot = find_slot(seed, slots, table, pool, pool, start, stop)
    term = int(slots[np.uint64(slot)]) - 1
    if term < 0:
        term = int(sizes[_N_TERMS])
        table[term + 1, _POOL_OFFSET] = stop
        slots[slot] = sizes[_N_TERMS] = term + 1
    return term


@inline
def find_slot(
    seed: int,
    slots: NDArray[np.uint32],
    table: NDArray[np.int64],
    pool: NDArray[np.uint8],
    text: NDArray[np.uint8],
    start: int,
    stop: int,
) -> int:
    """Return the slot of the term ``text[start:stop]``, or an empty one, by linear probing."""
    key = seed
    for k in range(start, stop):
        key = (key ^ text[np.uint64(k)]) * _HASH_MULTIPLIER
    slot = key >> 32
    while True:
        slot = (slot + 1) & (len(slots) - 1)
        term = int(slots[np.uint64(slot)]) - 1
        if term < 0:
            return slot
        shift = table[np.uint64(term), _POOL_OFFSET] - start
        k = start
        while k < stop and pool[np.uint64(k + shift)] == text[np.uint64(k)]:
            k += 1
        if k == stop:
            return slot

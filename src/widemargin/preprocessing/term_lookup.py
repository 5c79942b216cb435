"""The tf-idf features of one text, in one compiled call that makes no strings."""

import math
import secrets
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from widemargin.core.types import Floats, Integers
from widemargin.numerics.jit import jit
from widemargin.preprocessing.characters import character_classes, normalize_text
from widemargin.preprocessing.ragged import run_starts
from widemargin.preprocessing.term_counting import (
    NO_NGRAMS,
    Counter,
    count_rows,
    find_slot,
    max_terms_per_byte,
)
from widemargin.preprocessing.tokenizer import MAX_NGRAM, Tokenizer

# A character n-gram with its wildcards and separator. Word n-grams take less on average.
_MAX_BYTES_PER_TERM = 4 * MAX_NGRAM + 3
_N_SCALARS = 6  # the counter's four sizes, the text's end, and its number of terms


class TermLookup:
    """A vocabulary as a hash table, with each term's weight. Threads may share it.

    >>> features, values = TermLookup(["a", "b"], np.array([3.0, 4]), Tokenizer()).encode("B c a")
    >>> features.tolist(), values.round(6).tolist()
    ([1, 0], [0.8, 0.6])
    """

    def __init__(self, terms: Sequence[str], weights: Floats, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._ranges = (
            tokenizer.word_ngram_range,
            tokenizer.unspaced_ngram_range,
            tokenizer.char_ngram_range or NO_NGRAMS,
        )
        self._terms_per_byte = max_terms_per_byte(*self._ranges)
        lines = [f"{term}\n".encode() for term in terms]
        offsets = run_starts(np.fromiter(map(len, lines), np.int64))[:, None].copy()
        pool = np.frombuffer(b"".join(lines), np.uint8)
        slots = np.zeros(2 << len(lines).bit_length(), np.uint32)
        seed = secrets.randbits(63)
        _fill_slots(seed, slots, offsets, pool)
        classes = np.frombuffer(character_classes(tokenizer.unspaced_scripts), np.uint8)
        self._constants = classes, np.array(self._ranges), seed, slots, offsets, pool, weights

    def encode(self, text: str) -> tuple[Integers, Floats]:
        """Return the features of a text that are not zero, and their values."""
        tokenizer = self._tokenizer
        data = normalize_text(text, tokenizer.normalization, lowercase=tokenizer.lowercase).encode()
        n_bytes = len(data)
        max_terms = n_bytes * self._terms_per_byte + 2
        integers = np.empty(max_terms + n_bytes + _N_SCALARS, np.int64)
        values = np.empty(max_terms)
        n_known = _tfidf(
            np.frombuffer(data, np.uint8),
            *self._constants,
            np.empty(1 << (max_terms + max_terms // 4).bit_length(), np.uint32),
            np.empty((max_terms, 2), np.int64),
            np.empty(2 * n_bytes + _MAX_BYTES_PER_TERM * max_terms, np.uint8),
            integers,
            values,
        )
        return integers[:n_known], values[:n_known]


@jit
def _fill_slots(
    seed: int, slots: NDArray[np.uint32], offsets: Integers, pool: NDArray[np.uint8]
) -> None:
    for term in range(len(offsets) - 1):
        start, stop = offsets[term, 0], offsets[term + 1, 0]
        slots[find_slot(seed, slots, offsets, pool, pool, start, stop)] = term + 1


@jit
def _tfidf(
    text: NDArray[np.uint8],
    classes: NDArray[np.uint8],
    ranges: Integers,
    seed: int,
    known_slots: NDArray[np.uint32],
    known_offsets: Integers,
    known_pool: NDArray[np.uint8],
    weights: Floats,
    slots: NDArray[np.uint32],
    table: Integers,
    characters: NDArray[np.uint8],
    integers: Integers,
    values: Floats,
) -> int:
    """Write the known terms' features to ``integers`` and ``values``, and return their number.

    The last five arrays are uninitialised. They are few, since each costs more than a word does.
    """
    n_bytes = len(text)
    line, pool = characters[: 2 * n_bytes], characters[2 * n_bytes :]
    features, starts = integers[: len(values)], integers[len(values) : -_N_SCALARS]
    sizes, ends, row_lengths = integers[-_N_SCALARS:-2], integers[-2:-1], integers[-1:]
    slots[:] = 0
    table[:] = 0
    sizes[:] = 0
    ends[0] = n_bytes
    counter = Counter(seed, slots, table, pool, features, values, sizes)
    words = ranges[0, 0], ranges[0, 1]
    unspaced = ranges[1, 0], ranges[1, 1]
    chars = ranges[2, 0], ranges[2, 1]
    count_rows(text, ends, classes, words, unspaced, chars, line, starts, counter, row_lengths)
    n_known = 0
    squared_norm = 0.0
    for term in range(row_lengths[0]):  # in one row, the entries are in the order of the terms
        start, stop = table[term, 0], table[term + 1, 0]
        slot = find_slot(seed, known_slots, known_offsets, known_pool, pool, start, stop)
        feature = np.int64(known_slots[slot]) - 1
        if feature >= 0:
            count = values[term]
            value = weights[feature] * (1.0 if count == 1 else 1 + math.log(count))
            features[n_known] = feature
            values[n_known] = value
            squared_norm += value * value
            n_known += 1
    norm = math.sqrt(squared_norm)
    for entry in range(n_known):
        values[entry] = np.float32(values[entry] / norm)  # rounded as in a batch
    return n_known

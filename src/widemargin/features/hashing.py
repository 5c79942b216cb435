"""A table as hashed features, which need no look at the data and so suit a stream.

A string is cut into terms, as text is, each weighing (1 + ln count)/4. A term with digits also
counts as its shape, with each digit as 0, since a price or a telephone number seldom comes twice. A
number is the five nested intervals that hold it, from a factor of 16 down to one part in 500, so
that any curve can be learnt at any scale. A number, or a short text, then has a length of about 1.

Places come from CRC-32 and arithmetic alone, which are the same on every machine and in every
version.
"""

import zlib
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np
import polars as pl
from numpy.typing import NDArray

from widemargin.features.sparse import Sparse, from_rows, one_below_another
from widemargin.features.tokens import Counts, count_terms

MAX_BITS = 28

_DROPPED_BITS = np.array([54, 52, 50, 47, 43], np.uint64)  # of a float64, whose last 52 are digits
_SCRAMBLER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio


@dataclass(frozen=True)
class HashEncoder:
    numbers: tuple[str, ...]
    strings: tuple[str, ...]
    bits: int

    def __post_init__(self) -> None:
        if not self.columns or not 1 <= self.bits <= MAX_BITS:
            raise ValueError(f"hashing needs a column, and from 1 to {MAX_BITS} bits")

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.numbers, *self.strings)

    @property
    def width(self) -> int:
        return 1 << self.bits

    @property
    def is_sparse(self) -> bool:
        return True

    def transform(self, frame: pl.DataFrame) -> Sparse:
        """Make float32 features. A row gets the same ones alone as in any batch."""
        blocks = [self._hash_numbers(frame.select(self.numbers))] if self.numbers else []
        for name in self.strings:
            slices = count_terms(frame[name])
            blocks.append(one_below_another([self._hash_terms(counts, name) for counts in slices]))
        return reduce(add, blocks)

    def describe(self) -> list[str]:
        return [f"Hashed: {len(self.numbers)} columns of numbers, {len(self.strings)} of strings"]

    def count_unseen(self, frame: pl.DataFrame) -> dict[str, int]:
        return {}

    def _hash_terms(self, counts: Counts, name: str) -> Sparse:
        terms, matrix = counts
        matrix.data = (1 + np.log(matrix.data)) / 4
        shaped = terms.str.contains("[0-9]").arg_true()
        shapes = terms[shaped].str.replace_all("[0-9]", "0") + "#"
        return self._hash(terms, matrix, name) + self._hash(
            shapes, matrix[:, shaped.to_numpy()], name
        )

    def _hash(self, terms: pl.Series, weights: Sparse, name: str) -> Sparse:
        salt = zlib.crc32(name.encode())
        keys = np.array([zlib.crc32(term, salt) for term in terms.cast(pl.Binary)], np.uint64)
        return self._rows(
            weights.data, self._place(keys).take(weights.indices), np.diff(weights.indptr)
        )

    def _hash_numbers(self, frame: pl.DataFrame) -> Sparse:
        values = frame.to_numpy().astype(np.float64, order="C") + 0.0  # so that −0 is 0
        bits = np.where(np.isnan(values), np.uint64(2**64 - 1), values.view(np.uint64))
        salts = np.array([zlib.crc32(name.encode()) for name in frame.columns], np.uint64)
        keys = (bits[:, :, None] >> _DROPPED_BITS << np.uint64(6) | _DROPPED_BITS) + (
            salts[:, None] << np.uint64(32)
        )
        weights = np.full(keys.size, len(_DROPPED_BITS) ** -0.5)
        return self._rows(weights, self._place(keys).ravel(), np.full(len(frame), keys[0].size))

    def _place(self, keys: NDArray[np.uint64]) -> NDArray[np.int32]:
        mixed = keys * _SCRAMBLER
        mixed ^= mixed >> np.uint64(32)
        return (mixed * _SCRAMBLER >> np.uint64(64 - self.bits)).astype(np.int32)

    def _rows(
        self, weights: NDArray[np.floating], places: NDArray[np.int32], lengths: NDArray[np.integer]
    ) -> Sparse:
        matrix = from_rows(weights.astype(np.float32), places, lengths, self.width)
        matrix.sum_duplicates()
        return matrix

"""A table as hashed features, which need no look at the data and so suit a stream.

A string is cut into terms, as text is, each weighing (1 + ln count)/4. A term with digits also
counts as its shape, with each digit as 0, since a price or a telephone number seldom comes twice. A
number is the five nested intervals that hold it, from a factor of 16 down to one part in 500, so
that any curve can be learnt at any scale. A number, or a short text, then has a length of about 1.

Places come from CRC-32, FNV-1a and arithmetic alone, which are the same on every machine and in
every version.
"""

import zlib
from dataclasses import dataclass

import numpy as np
import polars as pl

from widemargin.preprocessing.hashed_terms import hash_terms
from widemargin.preprocessing.sparse import Sparse, from_rows, side_by_side

MAX_BITS = 28

_DROPPED_BITS = np.array([54, 52, 50, 47, 43], np.uint64)  # of a float64, whose last 52 are digits
_SCRAMBLER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio


@dataclass(frozen=True)
class HashEncoder:
    numbers: tuple[str, ...]
    strings: tuple[str, ...]
    bits: int
    undecided: tuple[str, ...] = ()
    """Those of the strings that were empty at first. Their values count as numbers too."""

    def __post_init__(self) -> None:
        if (
            not 0 < len(self.columns) == len(set(self.columns))
            or set(self.undecided) - set(self.strings)
            or not 1 <= self.bits <= MAX_BITS
        ):
            raise ValueError(f"hashing needs distinct columns, and from 1 to {MAX_BITS} bits")

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.numbers, *self.strings)

    @property
    def n_features(self) -> int:
        return 1 << self.bits

    @property
    def is_sparse(self) -> bool:
        return True

    def transform(self, frame: pl.DataFrame) -> Sparse:
        """Make float32 features, unsorted. A row gets the same ones alone as in any batch."""
        numbers = frame.select(
            frame[name].cast(pl.Float64, strict=False) for name in self.numbers + self.undecided
        )
        blocks = [self._hash_numbers(numbers)] if numbers.width else []
        blocks += [
            hash_terms(frame[name], zlib.crc32(name.encode()), self.bits) for name in self.strings
        ]
        if len(blocks) == 1:
            return blocks[0]
        joined = side_by_side(blocks)
        return from_rows(
            joined.data, joined.indices % self.n_features, np.diff(joined.indptr), self.n_features
        )

    def only(self, name: str) -> "HashEncoder":
        """Return the encoder of one column, whose features lie where they do in this one's."""
        parts = self.numbers, self.strings, self.undecided
        numbers, strings, undecided = ((name,) * (name in part) for part in parts)
        return HashEncoder(numbers, strings, self.bits, undecided)

    def describe(self) -> list[str]:
        return [f"Hashed: {len(self.numbers)} columns of numbers, {len(self.strings)} of strings"]

    def count_unseen(self, frame: pl.DataFrame) -> dict[str, int]:
        return {}

    def _hash_numbers(self, frame: pl.DataFrame) -> Sparse:
        values = frame.to_numpy().astype(np.float64, order="C") + 0.0  # so that −0 is 0
        bits = np.where(np.isnan(values), np.uint64(2**64 - 1), values.view(np.uint64))
        salts = np.array([zlib.crc32(name.encode()) for name in frame.columns], np.uint64)
        keys = (bits[:, :, None] >> _DROPPED_BITS << np.uint64(6) | _DROPPED_BITS) + (
            salts[:, None] << np.uint64(32)
        )
        keys *= _SCRAMBLER
        places = (keys ^ keys >> np.uint64(32)) * _SCRAMBLER >> np.uint64(64 - self.bits)
        weights = np.full(keys.size, len(_DROPPED_BITS) ** -0.5, np.float32)
        return from_rows(
            weights, places.ravel(), np.full(len(frame), keys[0].size), self.n_features
        )

"""Feature hashing of a table. It needs no fit, so it suits a stream.

A string is normalised and split into tokens, each of weight 1 + ln count. A token with digits also
counts as its shape, with all digits made equal, since a price or a telephone number seldom repeats.
A number is encoded as the five nested intervals that contain it, from a factor of 16 down to one
part in 500, so that any function of it can be learned at any scale. Each cell's features have a
norm of 1, times any scale of its column.

Feature indices depend only on Unicode's normal form, CRC-32, FNV-1a and integer arithmetic, so they
are the same on every machine and in every version.
"""

import zlib
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from widemargin.core.types import Floats, Matrix
from widemargin.preprocessing.characters import normalize_text, normalize_texts
from widemargin.preprocessing.hashed_tokens import hash_tokens, hash_utf8
from widemargin.preprocessing.sparse import Sparse, csr_from_rows, csr_hstack
from widemargin.preprocessing.tokenizer import UNSPACED_SCRIPTS, check_scripts
from widemargin.preprocessing.unseen import Unseen, count_empty_texts

DEFAULT_BITS = 20
MAX_BITS = 28

# The low bits of a float64 that are dropped for each interval. Its mantissa has 52.
_DROPPED_BITS = np.array([54, 52, 50, 47, 43], np.uint64)
_GOLDEN_RATIO_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ divided by the golden ratio
_MISSING_BITS = np.uint64(2**64 - 1)


@dataclass(frozen=True)
class HashEncoder:
    """An encoder that hashes the named columns into 2^bits features."""

    numbers: tuple[str, ...]
    strings: tuple[str, ...]
    bits: int
    undecided: tuple[str, ...] = ()
    """The string columns that were empty in the first rows. They are hashed as numbers too."""
    unspaced_scripts: tuple[str, ...] = UNSPACED_SCRIPTS
    is_normalized: bool = True
    """If not, as in format 1, a string is only lower-cased, and its weights are divided by 4."""
    scales: Mapping[str, float] = field(default_factory=dict)
    """The factor of a column's features, if it is not 1."""

    def __post_init__(self) -> None:
        check_scripts(self.unspaced_scripts)
        if not all(0 < scale <= 1 for scale in self.scales.values()):
            raise ValueError("the scale of a hashed column must be above 0, and at most 1")
        has_distinct_columns = 0 < len(self.columns) == len(set(self.columns))
        if (
            not has_distinct_columns
            or not set(self.undecided) <= set(self.strings)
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
        """Return float32 features with unsorted indices. They do not depend on the other rows."""
        numbers = frame.select(
            frame[name].cast(pl.Float64, strict=False) for name in self.numbers + self.undecided
        )
        blocks = [self._hash_numbers(numbers.to_numpy())] if numbers.width else []
        blocks += [self._hash_strings(frame[name]) for name in self.strings]
        if len(blocks) == 1:
            return blocks[0]
        # Stacking interleaves the blocks' rows, and the modulus puts them in one feature space.
        stacked = csr_hstack(blocks)
        indices = stacked.indices % self.n_features
        return csr_from_rows(stacked.data, indices, np.diff(stacked.indptr), self.n_features)

    def hash_row(self, cells: Mapping[str, float | str | None]) -> Iterator[Sparse]:
        """Yield matrices whose sum is `transform` of one row. This does not use Polars."""
        if names := self.numbers + self.undecided:
            yield self._hash_numbers(np.array([[_as_number(cells[name]) for name in names]]))
        for name in self.strings:
            text = "" if cells[name] is None else str(cells[name])
            if self.is_normalized:
                text = normalize_text(text, "NFKC", lowercase=False)
            data = np.frombuffer(text.lower().encode(), np.uint8)
            settings = _seed(name), self.bits, self.unspaced_scripts, self.is_normalized
            yield self._scaled(name, hash_utf8(data, np.array([len(data)]), *settings))

    def select(self, column: str) -> "HashEncoder":
        """Return the encoder of one column, whose features have the same indices as here."""

        def keep(names: tuple[str, ...]) -> tuple[str, ...]:
            return (column,) if column in names else ()

        return replace(
            self,
            numbers=keep(self.numbers),
            strings=keep(self.strings),
            undecided=keep(self.undecided),
        )

    def describe(self) -> list[str]:
        groups = {"Hashed numbers": self.numbers, "Hashed strings": self.strings}
        return [f"{heading}: {', '.join(names)}" for heading, names in groups.items() if names]

    def count_unseen(self, frame: pl.DataFrame, features: Matrix) -> Counter[Unseen]:
        """Count only the rows with no input, since hashing keeps no record of training values."""
        if self.numbers or len(self.strings) > 1:
            return Counter()
        return count_empty_texts(frame[self.strings[0]], is_only_input=True)

    def _hash_strings(self, column: pl.Series) -> Sparse:
        texts = column.cast(pl.String).fill_null("")
        if self.is_normalized:
            texts = normalize_texts(texts, "NFKC", lowercase=False)
        seed = _seed(column.name)
        features = hash_tokens(texts, seed, self.bits, self.unspaced_scripts, self.is_normalized)
        return self._scaled(column.name, features)

    def _scaled(self, name: str, features: Sparse) -> Sparse:
        if name in self.scales:
            features.data *= self.scales[name]
        return features

    def _hash_numbers(self, values: Floats) -> Sparse:
        names = self.numbers + self.undecided
        values = values.astype(np.float64, order="C") + 0.0  # turns −0 into 0
        patterns = np.where(np.isnan(values), _MISSING_BITS, values.view(np.uint64))
        seeds = np.array([_seed(name) for name in names], np.uint64)
        # A key combines an interval, its resolution and the column's seed.
        keys = ((patterns[:, :, None] >> _DROPPED_BITS) << np.uint64(6)) | _DROPPED_BITS
        keys += seeds[:, None] << np.uint64(32)
        keys *= _GOLDEN_RATIO_MULTIPLIER
        keys ^= keys >> np.uint64(32)
        keys *= _GOLDEN_RATIO_MULTIPLIER
        indices = keys >> np.uint64(64 - self.bits)
        scales = np.repeat([self.scales.get(name, 1) for name in names], len(_DROPPED_BITS))
        weights = np.tile((scales * len(_DROPPED_BITS) ** -0.5).astype(np.float32), len(values))
        row_lengths = np.full(len(values), len(names) * len(_DROPPED_BITS))
        return csr_from_rows(weights, indices.ravel(), row_lengths, self.n_features)


def _as_number(cell: float | str | None) -> float:
    """Return a cell as Polars casts it to a float, with NaN for what is no number."""
    if cell is None or (isinstance(cell, str) and ("_" in cell or not cell.isascii())):
        return np.nan
    try:
        return float(cell)
    except ValueError:
        return np.nan


def _seed(column: str) -> int:
    return zlib.crc32(column.encode())

"""What the two model files share: ``key values`` lines, a line that ends them, and a body."""

import io
import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from widemargin.core.exceptions import ModelFileError
from widemargin.core.plurals import counted
from widemargin.core.types import Floats, Integers
from widemargin.io.atomic import replacing
from widemargin.io.stream import CHUNK_BYTES, line_blocks, name_of_path, read_chunks
from widemargin.libsvm_tools.data import is_c_int, to_number

Header: TypeAlias = Mapping[str, str | float | Floats | Integers | None]
"""The value of each key. A key whose value is None is left out."""

_LINES_PER_BATCH = 1024
_WHITESPACE_TO_SPACES = bytes.maketrans(b"\t\n\v\f", b"    ")


class ModelText:
    """A model file whose header has been read. Each accessor checks the values that it returns.

    Attributes
    ----------
    n_header_lines : int
        The lines before the body.
    """

    def __init__(self, path: Path, program: str, keys: Collection[str], last_line: str) -> None:
        self.name = name_of_path(path)
        self._program = program
        self._blocks = line_blocks(read_chunks(path), self.name, CHUNK_BYTES)
        self._block = io.BytesIO()
        self._header: dict[str, list[str]] = {}
        for line_number, line in enumerate(self._lines(), 1):
            key, *words = line.decode(errors="replace").split() or [""]
            if key == last_line and not words:
                self.n_header_lines = line_number
                return
            if key in self._header:
                raise self.error(f"line {line_number} repeats {key}")
            if key in keys:
                self._header[key] = words
            elif key:
                raise self.error(f"line {line_number} has the unknown key {key[:40]!r}")
        raise self.error(f"it ends before the line {last_line!r}")

    def __contains__(self, key: str) -> bool:
        return key in self._header

    def error(self, cause: str) -> ModelFileError:
        return ModelFileError(f"{self.name} is not a valid model from {self._program}: {cause}.")

    def choice(self, key: str, choices: Collection[str]) -> str:
        (word,) = self._words(key, 1)
        if word not in choices:
            raise self.error(f"{key} is {word[:40]!r}, and not one of {', '.join(choices)}")
        return word

    def numbers(self, key: str, count: int) -> Floats:
        values = np.fromiter(map(to_number, self._words(key, count)), np.float64)
        if not np.isfinite(values).all():
            raise self.error(f"{key} has a value that is not a finite number")
        return values

    def number(self, key: str) -> float:
        return float(self.numbers(key, 1)[0])

    def integers(self, key: str, count: int, minimum: float = -math.inf) -> Integers:
        values = self.numbers(key, count)
        if not is_c_int(values).all():
            raise self.error(f"{key} has a value that is not a 32-bit integer")
        if (values < minimum).any():
            raise self.error(f"{key} has a value below {minimum}")
        return values.astype(np.int64)

    def integer(self, key: str, minimum: int) -> int:
        return int(self.integers(key, 1, minimum)[0])

    def body(self, n_lines: int, n_numbers: int, rests: list[bytes] | None = None) -> Floats:
        """Return the numbers that begin each line. What follows them is appended to ``rests``."""
        parts = [np.empty(0)]
        first_line = self.n_header_lines + 1
        for block in filter(None, chain([self._block.read()], self._blocks)):
            numbers = block if rests is None else _split_off_rests(block, n_numbers, rests)
            parts.append(self._parse_numbers(numbers, n_numbers, first_line))
            first_line += block.count(b"\n")
        if (n_found := first_line - self.n_header_lines - 1) != n_lines:
            raise self.error(f"its header promises {counted(n_lines, 'line')}, not {n_found:,}")
        return np.concatenate(parts).reshape(n_lines, n_numbers)

    def _lines(self) -> Iterator[bytes]:
        """Yield the lines, and leave the rest of the current block in ``_block``."""
        for block in self._blocks:
            self._block = io.BytesIO(block)
            while line := self._block.readline():
                yield line

    def _parse_numbers(self, block: bytes, n_numbers: int, first_line: int) -> Floats:
        """Return the numbers of some whole lines, each of which must have so many."""
        spaced = block.translate(_WHITESPACE_TO_SPACES)
        is_space = np.frombuffer(spaced, np.uint8) == ord(" ")
        word_ends = np.flatnonzero(is_space[1:] > is_space[:-1])
        line_ends = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n"))
        is_wrong = np.diff(word_ends.searchsorted(line_ends), prepend=0) != n_numbers
        if is_wrong.any():
            line_number = first_line + is_wrong.argmax()
            expected = counted(n_numbers, "coefficient")
            raise self.error(f"line {line_number} does not have {expected}")
        words = pl.Series([spaced.decode(errors="replace")]).str.split(" ")[0]
        values: Floats = words.filter(words != "").cast(pl.Float64, strict=False).to_numpy()
        if not (is_finite := np.isfinite(values)).all():
            line_number = first_line + is_finite.argmin() // n_numbers
            raise self.error(f"line {line_number} has a coefficient that is not a finite number")
        return values

    def _words(self, key: str, count: int) -> list[str]:
        if key not in self._header:
            raise self.error(f"it has no {key} line")
        if len(words := self._header[key]) != count:
            raise self.error(f"{key} has {len(words):,} values, and needs {count:,}")
        return words


def _split_off_rests(block: bytes, n_words: int, rests: list[bytes]) -> bytes:
    """Return each line's first words, and append what follows them to ``rests``."""
    heads = []
    for line in block.splitlines():
        words = line.split(None, n_words)
        rests.append(words.pop() if len(words) > n_words else b"")
        heads.append(b" ".join([*words, b"\n"]))
    return b"".join(heads)


def write_model(path: Path, header: Header, last_line: str, body: Iterable[str]) -> None:
    """Write a model file."""
    lines = (
        f"{key} {value if isinstance(value, str) else format_numbers(value)}"
        for key, value in header.items()
        if value is not None
    )
    write_lines(path, chain(map(str.rstrip, lines), [last_line], body))


def write_lines(path: Path, lines: Iterable[str]) -> None:
    """Replace a file with some lines."""
    rest = iter(lines)
    with replacing(path) as file:
        while batch := list(islice(rest, _LINES_PER_BATCH)):
            file.write("\n".join([*batch, ""]).encode())


def format_numbers(values: ArrayLike) -> str:
    """Return numbers with all their digits.

    >>> format_numbers([1, -0.0, 0.1])
    '1 0 0.10000000000000001'
    """
    return next(format_rows(np.ravel(values)[None])).rstrip()


def format_rows(matrix: NDArray[np.number[Any]]) -> Iterator[str]:
    """Yield each row's numbers with all their digits, and a space after each."""
    template = "%.17g " * matrix.shape[1]
    for start in range(0, len(matrix), _LINES_PER_BATCH):
        batch = matrix[start : start + _LINES_PER_BATCH] + 0.0  # which turns −0 into 0
        yield from (template % tuple(row) for row in batch.tolist())

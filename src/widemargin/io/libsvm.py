"""LIBSVM files: blocks of lines are parsed on several threads and put together in order."""

import math
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array

from widemargin.core.exceptions import InputError, LineError
from widemargin.core.types import Floats
from widemargin.io.libsvm_scan import count_lines_and_pairs, scan
from widemargin.io.schema import MAX_INDEX, Batch, Schema
from widemargin.io.stream import peek, undecodable
from widemargin.numerics.threads import count_workers

TARGET = "label"

_TOKEN = re.compile(rb"[^ \t\n#]*")
_LABELLED_LINE = re.compile(rb"^[ \t]*[^\s#:]+[\s#]", re.MULTILINE)


class _Rows(NamedTuple):
    """A parsed block, with the file's own indices."""

    lines: int
    labels: str
    lengths: NDArray[np.int32]
    indices: NDArray[np.int32]
    values: Floats


class _BlockError(Exception):
    """A fault on a line of a block, whose own place in the file its thread cannot know."""

    def __init__(self, block: bytes, at: int, cause: str) -> None:
        self.lines_before, self.cause = block.count(b"\n", 0, at), cause
        self.sound = block[: block.rfind(b"\n", 0, at) + 1]


def read_training(
    files: Iterable[tuple[Iterator[bytes], str]], *, live: bool
) -> tuple[Schema, Batch]:
    """Read whole files, given as blocks with a name.

    Indices count from 1 unless one of them is 0, or in a ``live`` stream may yet be.
    """
    parts = []
    for blocks, name in files:
        parts += (own := list(_parse_blocks(blocks, name, lowest=0)))
        if not any(part.labels.strip() for part in own):
            raise InputError(f"{name} has no labels. Begin each line with one, as in '+1 3:0.5'.")
    base = min(int(part.indices.min(initial=0 if live else 1)) for part in parts)
    batch = _assemble(parts, base, least_width=0)
    return Schema(
        "libsvm", TARGET, header=False, index_base=base, n_features=batch.inputs.shape[1]
    ), batch


def read_batches(
    blocks: Iterator[bytes], name: str, schema: Schema, *, live: bool
) -> Iterator[Batch]:
    """Read new rows. A batch is as wide as the training file, or wider if its indices need it."""
    for part in _parse_blocks(blocks, name, lowest=schema.index_base, live=live):
        if len(part.lengths):
            yield _assemble([part], schema.index_base, schema.n_features)


def _parse_blocks(
    blocks: Iterator[bytes], name: str, lowest: int, *, live: bool = False
) -> Iterator[_Rows]:
    first, blocks = peek(blocks, name)
    # Without its label, a row of zeros is a blank line.
    keep_blank_lines = _LABELLED_LINE.search(first) is None
    workers, line = count_workers(None), 1
    running: deque[Future[_Rows]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        while (block := next(blocks, None)) or running:
            if block:
                running.append(pool.submit(_parse, block, lowest, keep_blank_lines))
            if block and len(running) <= (0 if live else 2 * workers):
                continue
            try:
                part = running.popleft().result()
            except _BlockError as error:
                if error.sound:
                    yield _parse(error.sound, lowest, keep_blank_lines)
                line += error.lines_before
                raise LineError(f"{name}, line {line}: {error.cause}", line) from None
            except UnicodeDecodeError:
                raise undecodable(name, "utf-8") from None
            line += part.lines
            yield part


def _parse(block: bytes, lowest: int, keep_blank_lines: bool) -> _Rows:
    text = np.frombuffer(block, np.uint8)
    lines, most = count_lines_and_pairs(text)
    labels, lengths = np.empty(len(text), np.uint8), np.empty(lines, np.int32)
    indices, values, doubts = np.empty(most, np.int32), np.empty(most), np.empty(most, np.int64)
    letters, rows, pairs, doubted, end = scan(
        text, lowest, MAX_INDEX, keep_blank_lines, labels, lengths, indices, values, doubts
    )
    values = values[:pairs]
    if doubted:
        values[np.isnan(values)] = [_value(block, at) for at in doubts[:doubted].tolist()]
    if end < len(text):
        raise _BlockError(block, end, _explain(_token(block, end), lowest))
    return _Rows(
        lines, labels[:letters].tobytes().decode(), lengths[:rows], indices[:pairs], values
    )


def _token(block: bytes, at: int) -> str:
    return next(_TOKEN.finditer(block, at))[0].decode(errors="replace")


def _value(block: bytes, at: int) -> float:
    """Read the value of a pair that the compiled scan left in doubt."""
    token = _token(block, at)
    try:
        if math.isfinite(value := float(token.partition(":")[2])) and "_" not in token:
            return value
    except ValueError:
        pass
    raise _BlockError(block, at, f"the value in {token[:40]!r} is not a finite number.")


def _explain(token: str, lowest: int) -> str:
    if re.match(r"0+:", token) and lowest:
        return "a feature has index 0, but the training file's indices began at 1."
    if re.match(r"[0-9]+:", token):
        return f"the index in {token[:40]!r} is past the limit of {MAX_INDEX:,}."
    return f"expected index:value, as in 3:0.5, but found {token[:40]!r}."


def _assemble(parts: Sequence[_Rows], base: int, least_width: int) -> Batch:
    indices = np.concatenate([part.indices for part in parts])
    indices -= base
    lengths = np.concatenate([part.lengths for part in parts])
    starts: NDArray[np.integer] = np.zeros(
        len(lengths) + 1, np.int32 if len(indices) < 2**31 else np.int64
    )
    np.cumsum(lengths, out=starts[1:])
    shape = len(lengths), max(least_width, int(indices.max(initial=-1)) + 1)
    values = np.concatenate([part.values for part in parts])
    matrix = csr_array((values, indices, starts), shape)
    matrix.sum_duplicates()  # which only looks, when the indices are in order

    lines = pl.Series(TARGET, ["".join(part.labels for part in parts)])
    labels = lines.str.split("\n")[0].head(-1).alias(TARGET).replace("", None)
    return Batch(matrix, labels if labels.count() else None)

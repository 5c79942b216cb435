"""Parse blocks of LIBSVM lines on several threads, and yield their rows in order."""

import math
import re
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import numpy as np

from widemargin.core.exceptions import LineError
from widemargin.io.encoding import decoding_error
from widemargin.io.libsvm.scan import count_lines_and_colons, scan
from widemargin.io.schema import MAX_INDEX
from widemargin.io.sparse import SparseRows
from widemargin.io.stream import peek
from widemargin.numerics.threads import count_workers

_TOKEN = re.compile(rb"[^ \t\n#]*")
_LABELLED_LINE = re.compile(rb"^[ \t]*[^\s#:]+[\s#]", re.MULTILINE)


class _BlockError(Exception):
    """An error at an offset of a block. The parsing thread does not know its line in the file."""

    def __init__(self, block: bytes, offset: int, cause: str) -> None:
        self.cause = cause
        self.n_lines_before = block.count(b"\n", 0, offset)
        self.valid_lines = block[: block.rfind(b"\n", 0, offset) + 1]


def parse_blocks(
    blocks: Iterator[bytes], name: str, min_index: int, n_jobs: int | None, *, live: bool = False
) -> Iterator[SparseRows]:
    """Yield the rows of each block that has any. Those before a bad line come before its error.

    An index below ``min_index`` is an error. If the source is ``live``, no block is read ahead.
    """
    first, blocks = peek(blocks, name)
    # In a file without labels, a row of zeros is a blank line.
    keep_blank_lines = _LABELLED_LINE.search(first) is None
    parse = partial(_parse_block, name=name, min_index=min_index, keep_blank_lines=keep_blank_lines)
    n_threads = count_workers(n_jobs)
    max_pending = 0 if live else 2 * n_threads
    pending: deque[Future[tuple[SparseRows, int]]] = deque()
    line = 1
    with ThreadPoolExecutor(n_threads) as executor:
        while (block := next(blocks, None)) or pending:
            if block:
                pending.append(executor.submit(parse, block))
                if len(pending) <= max_pending:
                    continue
            try:
                rows, n_lines = pending.popleft().result()
            except _BlockError as error:
                if error.valid_lines:
                    rows, _ = parse(error.valid_lines)
                    if len(rows):
                        yield rows
                line += error.n_lines_before
                raise LineError(f"{name}, line {line}: {error.cause}", line) from None
            line += n_lines
            if len(rows):
                yield rows


def _parse_block(
    block: bytes, name: str, min_index: int, keep_blank_lines: bool
) -> tuple[SparseRows, int]:
    """Return the rows of a block, and its number of lines."""
    text = np.frombuffer(block, np.uint8)
    n_lines, max_nnz = count_lines_and_colons(text)
    labels = np.empty(len(text), np.uint8)
    row_nnz = np.empty(n_lines, np.int32)
    indices = np.empty(max_nnz, np.int32)
    values = np.empty(max_nnz)
    deferred = np.empty(max_nnz, np.int64)
    n_label_bytes, n_rows, nnz, n_deferred, end = scan(
        text, min_index, MAX_INDEX, keep_blank_lines, labels, row_nnz, indices, values, deferred
    )
    values = values[:nnz]
    if n_deferred:
        offsets = deferred[:n_deferred].tolist()
        values[np.isnan(values)] = [_parse_value(block, offset) for offset in offsets]
    if end < len(text):
        raise _BlockError(block, end, _describe_bad_token(_token_at(block, end), min_index))
    try:
        label_lines = labels[:n_label_bytes].tobytes().decode()
    except UnicodeDecodeError:
        raise decoding_error(name, "utf-8") from None
    return SparseRows.from_arrays(label_lines, row_nnz[:n_rows], indices[:nnz], values), n_lines


def _token_at(block: bytes, offset: int) -> str:
    return next(_TOKEN.finditer(block, offset))[0].decode(errors="replace")


def _parse_value(block: bytes, offset: int) -> float:
    """Parse the value of a pair that the compiled scan deferred to Python."""
    token = _token_at(block, offset)
    with suppress(ValueError):
        value = float(token.partition(":")[2])
        if math.isfinite(value) and "_" not in token:
            return value
    raise _BlockError(block, offset, f"the value in {token[:40]!r} is not a finite number.")


def _describe_bad_token(token: str, min_index: int) -> str:
    if min_index and re.match(r"0+:", token):
        return (
            "a feature has index 0, but the training file's indices began at 1. Write both alike."
        )
    if re.match(r"[0-9]+:", token):
        return f"the index in {token[:40]!r} is past the limit of {MAX_INDEX:,}."
    return f"expected index:value, as in 3:0.5, but found {token[:40]!r}."

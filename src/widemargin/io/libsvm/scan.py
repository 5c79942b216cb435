"""The compiled pass over a block of LIBSVM lines: ``label index:value index:value # comment``.

Every block ends in a line break, which stops each loop, so none tests for the end of the text.
"""

import math

import numpy as np
from numpy.typing import NDArray

from widemargin.core.types import Floats, Integers
from widemargin.io.libsvm.floats import Bytes, byte_at, scan_digits, scan_float
from widemargin.numerics.jit import inline, jit

_TAB, _NEWLINE, _SPACE, _HASH, _COLON, _Q, _I, _D = b"\t\n #:qid"


@jit
def count_lines_and_colons(text: Bytes) -> tuple[int, int]:
    """Count the lines, and the colons, which bound the number of pairs."""
    n_lines = n_colons = 0
    for at in range(len(text)):
        n_lines += byte_at(text, at) == _NEWLINE
        n_colons += byte_at(text, at) == _COLON
    return n_lines, n_colons


@inline
def _skip_blanks(text: Bytes, at: int) -> int:
    while byte_at(text, at) == _SPACE or byte_at(text, at) == _TAB:
        at += 1
    return at


@inline
def _ends_line(byte: int) -> bool:
    return (byte == _NEWLINE) | (byte == _HASH)


@inline
def _ends_token(byte: int) -> bool:
    return (byte == _SPACE) | (byte == _TAB) | _ends_line(byte)


@inline
def _skip_token(text: Bytes, at: int) -> int:
    while not _ends_token(byte_at(text, at)):
        at += 1
    return at


@inline
def _is_query_id(text: Bytes, at: int) -> bool:
    return (
        byte_at(text, at) == _Q
        and byte_at(text, at + 1) == _I
        and byte_at(text, at + 2) == _D
        and byte_at(text, at + 3) == _COLON
    )


@jit
def scan(
    text: Bytes,
    min_index: int,
    max_index: int,
    keep_blank_lines: bool,
    labels: Bytes,
    row_nnz: NDArray[np.int32],
    indices: NDArray[np.int32],
    values: Floats,
    deferred: Integers,
) -> tuple[int, int, int, int, int]:
    """Parse a block into the output arrays, and return how much of each was filled.

    Each row adds a line to ``labels``, an entry to ``row_nnz``, and its pairs to ``indices`` and
    ``values``. A value that `scan_float` cannot decide is NaN, and ``deferred`` lists the offsets
    of those pairs. The last result is the offset at which the scan ended: short of the end if a
    token is not a pair with an index from ``min_index`` to ``max_index``.
    """
    at: int = np.int64(0)  # type: ignore[assignment]  # a literal would compile callees twice
    n_label_bytes = n_rows = nnz = n_deferred = 0
    while at < len(text):
        at = end = _skip_blanks(text, at)
        if not _ends_line(byte_at(text, at)) or (keep_blank_lines and byte_at(text, at) != _HASH):
            while not _ends_token(byte_at(text, end)) and byte_at(text, end) != _COLON:
                end += 1
            while byte_at(text, end) != _COLON and at < end:  # else the row has no label
                labels[n_label_bytes] = byte_at(text, at)
                n_label_bytes += 1
                at += 1
            labels[n_label_bytes] = _NEWLINE
            n_label_bytes += 1

            row_start = nnz
            at = _skip_blanks(text, at)
            while not _ends_line(byte_at(text, at)):
                index, colon = scan_digits(text, at, np.uint64(0))
                is_pair = byte_at(text, colon) == _COLON and 0 < colon - at < 19
                if is_pair and min_index <= np.int64(index) <= max_index:
                    value, end = scan_float(text, colon + 1)
                    if math.isnan(value) or not _ends_token(byte_at(text, end)):
                        value = math.nan
                        end = _skip_token(text, end)
                        deferred[n_deferred] = at
                        n_deferred += 1
                    indices[np.uint64(nnz)] = index
                    values[np.uint64(nnz)] = value
                    nnz += 1
                elif _is_query_id(text, at):
                    end = _skip_token(text, at)
                else:
                    return n_label_bytes, n_rows, nnz, n_deferred, at
                at = _skip_blanks(text, end)
            row_nnz[n_rows] = nnz - row_start
            n_rows += 1
        while byte_at(text, at) != _NEWLINE:
            at += 1
        at += 1
    return n_label_bytes, n_rows, nnz, n_deferred, at

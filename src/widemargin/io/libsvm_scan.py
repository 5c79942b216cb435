"""The compiled pass over a block of LIBSVM lines: ``label index:value index:value # comment``.

Every block ends in a line break, which stops each loop, so none tests for the end of the text.
"""

import math

import numpy as np
from numpy.typing import NDArray

from widemargin.core.types import Floats, Integers
from widemargin.io.floats import Bytes, byte_at, scan_digits, scan_float
from widemargin.numerics.jit import inline, jit

_TAB, _NEWLINE, _SPACE, _HASH, _COLON, _Q, _I, _D = b"\t\n #:qid"


@jit
def count_lines_and_pairs(text: Bytes) -> tuple[int, int]:
    """Count the lines, and the colons: there are no more pairs than those."""
    lines = colons = 0
    for at in range(len(text)):
        lines += byte_at(text, at) == _NEWLINE
        colons += byte_at(text, at) == _COLON
    return lines, colons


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
    lowest: int,
    highest: int,
    keep_blank_lines: bool,
    labels: Bytes,
    lengths: NDArray[np.int32],
    indices: NDArray[np.int32],
    values: Floats,
    doubts: Integers,
) -> tuple[int, int, int, int, int]:
    """Fill the arrays with a line of ``labels`` and a length for each row, and with its pairs.

    A value in doubt is NaN, and ``doubts`` lists where those pairs begin. Return how much of
    ``labels``, ``lengths``, ``values`` and ``doubts`` was filled, and where the scan ended: short
    of the end if a token is not a pair with an index from ``lowest`` to ``highest``.
    """
    at: int = np.int64(0)  # type: ignore[assignment]  # for a literal, callees compile twice
    letters = rows = pairs = doubted = 0
    while at < len(text):
        at = end = _skip_blanks(text, at)
        if not _ends_line(byte_at(text, at)) or (keep_blank_lines and byte_at(text, at) != _HASH):
            while not _ends_token(byte_at(text, end)) and byte_at(text, end) != _COLON:
                end += 1
            while byte_at(text, end) != _COLON and at < end:  # else the row has no label
                labels[letters] = byte_at(text, at)
                letters, at = letters + 1, at + 1
            labels[letters] = _NEWLINE
            letters += 1

            first, at = pairs, _skip_blanks(text, at)
            while not _ends_line(byte_at(text, at)):
                index, colon = scan_digits(text, at, np.uint64(0))
                is_pair = byte_at(text, colon) == _COLON and 0 < colon - at < 19
                if is_pair and lowest <= np.int64(index) <= highest:
                    value, end = scan_float(text, colon + 1)
                    if math.isnan(value) or not _ends_token(byte_at(text, end)):
                        value, end, doubts[doubted] = math.nan, _skip_token(text, end), at
                        doubted += 1
                    indices[np.uint64(pairs)], values[np.uint64(pairs)] = index, value
                    pairs += 1
                elif _is_query_id(text, at):
                    end = _skip_token(text, at)
                else:
                    return letters, rows, pairs, doubted, at
                at = _skip_blanks(text, end)
            lengths[rows] = pairs - first
            rows += 1
        while byte_at(text, at) != _NEWLINE:
            at += 1
        at += 1
    return letters, rows, pairs, doubted, at

"""Cut texts into terms and count them.

A term is a lower-cased word, a punctuation mark or symbol, or, in scripts that are written
without spaces, a character or a pair of neighbouring characters.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl

from widemargin.preprocessing.sparse import Sparse, from_rows
from widemargin.preprocessing.strings import factorize

UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"
"""A character of a script that puts no spaces between words."""

# Small slices repeat work on the same words; in large ones the tokens take too much memory.
_SLICE_BYTES = 12 << 20
_WORTH_COMPILED_CODE = 1 << 19  # loading it takes longer than a few texts do

_Slice = TypeVar("_Slice")
_Result = TypeVar("_Result")


class Counts(NamedTuple):
    """How often each of the sorted `terms` occurs in each text: a canonical CSR matrix."""

    terms: pl.Series
    matrix: Sparse


def count_terms(texts: pl.Series) -> list[Counts]:
    """Count the terms of consecutive slices of the texts. A null is an empty text.

    >>> [(terms, matrix)] = count_terms(pl.Series(["Go, go 吃饭"]))
    >>> terms.to_list(), matrix.toarray().tolist()
    ([',', 'go', '吃', '吃饭', '饭'], [[1.0, 2.0, 1.0, 1.0, 1.0]])
    """
    return map_slices(_count_slice, _slices(texts.fill_null("")))


def map_slices(work: Callable[[_Slice], _Result], slices: Iterable[_Slice]) -> list[_Result]:
    """Work on slices in as many threads as Polars has; it, NumPy and SciPy release the GIL."""
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        return list(pool.map(work, slices))


def _slices(texts: pl.Series) -> Iterator[pl.Series]:
    ends = np.cumsum(texts.str.len_bytes().to_numpy() + 1, dtype=np.int64)
    total, threads = int(ends[-1]) if len(ends) else 0, pl.thread_pool_size()
    # Equal slices, and as many for each thread, if there is enough to share.
    count = min(threads * (1 + total // (threads * _SLICE_BYTES)), 1 + 16 * total // _SLICE_BYTES)
    cuts = (np.flatnonzero(np.diff((ends - 1) * count // max(total, 1))) + 1).tolist()
    for start, stop in zip([0, *cuts], [*cuts, len(texts)], strict=True):
        yield texts[start:stop]


def _count_slice(texts: pl.Series) -> Counts:
    # Most pieces repeat, so only the distinct ones meet the regular expressions, which are slow:
    # (texts × pieces) @ (pieces × terms).
    if texts.str.len_bytes().sum() < _WORTH_COMPILED_CODE:
        pieces, pieces_in_texts = _tally(texts.str.split(" "))
    else:
        from widemargin.preprocessing.term_counts import tally_pieces

        pieces, pieces_in_texts = tally_pieces(texts)
    terms, terms_in_pieces = _tally(_terms_of(pieces))
    order = terms.arg_sort()
    # Going through CSC both orders the columns and sorts each row's indices, in linear time.
    by_term = (pieces_in_texts @ terms_in_pieces).tocsc()
    return Counts(terms.gather(order), by_term[:, order.to_numpy()].tocsr())


def _tally(lists: pl.Series) -> tuple[pl.Series, Sparse]:
    """Return the distinct strings, and a matrix with a 1 for each string of each list."""
    codes, distinct = factorize(lists.explode(empty_as_null=False))
    ones = np.ones(len(codes), np.float32)
    return distinct, from_rows(ones, codes, lists.list.len().to_numpy(), len(distinct))


def _terms_of(pieces: pl.Series) -> pl.Series:
    lowered = pieces.str.normalize("NFC").str.to_lowercase()
    singles = lowered.str.extract_all(rf"[\w--{UNSPACED}]+|\S")
    if not lowered.str.contains(UNSPACED).any():
        return singles
    # Matches cannot overlap, so the pairs at odd places come from runs without their first member.
    pair = f"{UNSPACED}{{2}}"
    shifted = lowered.str.replace_all(f"{UNSPACED}({UNSPACED}*)", "$1")
    return singles.list.concat([lowered.str.extract_all(pair), shifted.str.extract_all(pair)])

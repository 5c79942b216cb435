"""Vectorised mappings from strings to integers, for categories and vocabularies."""

import numpy as np
import polars as pl
from numpy.typing import NDArray


def factorize(strings: pl.Series) -> tuple[NDArray[np.uint32], pl.Series]:
    """Return a code for each string, and the distinct strings, in no particular order.

    Expensive work can then be done once for each distinct string.

    >>> codes, distinct = factorize(pl.Series(["b", "a", "b"]))
    >>> len(distinct), distinct.gather(codes).to_list()
    (2, ['b', 'a', 'b'])
    """
    # Private categories, since Polars' global ones hold every string that the process has seen.
    codes = strings.cast(pl.Categorical(pl.Categories.random())).to_physical().to_numpy()
    # Asking the categories for their strings would run a Python loop.
    n_distinct = int(codes.max()) + 1 if len(codes) else 0
    row_of_code = np.empty(n_distinct, np.uint32)
    row_of_code[codes] = np.arange(len(codes), dtype=np.uint32)
    return codes, strings.gather(row_of_code)


def to_utf8(strings: pl.Series) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """Return the concatenated bytes of strings that have no nulls, and the end offset of each."""
    joined = np.frombuffer(strings.str.join("").cast(pl.Binary).item(), np.uint8)
    return joined, strings.str.len_bytes().to_numpy().cumsum(dtype=np.int64)


def find_sorted(strings: pl.Series, known: pl.Series) -> NDArray[np.int32]:
    """Return the index of each string in the sorted series ``known``, or −1 if it is not there.

    Binary search needs no hash table to be built, so one row is cheap however many are known.

    >>> find_sorted(pl.Series(["c", "b", "z"]), pl.Series(["a", "c"])).tolist()
    [1, -1, -1]
    """
    nearest = known.search_sorted(strings).clip(upper_bound=len(known) - 1)
    is_found = known.gather(nearest) == strings
    return np.where(is_found.to_numpy(), nearest.to_numpy().astype(np.int32), -1)

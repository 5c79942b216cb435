"""Strings to integers: the look-ups that categories and text are built on."""

import numpy as np
import polars as pl
from numpy.typing import NDArray


def factorize(strings: pl.Series) -> tuple[NDArray[np.uint32], pl.Series]:
    """Number the distinct strings, in no set order, so that costly work is done once for each.

    >>> codes, distinct = factorize(pl.Series(["b", "a", "b"]))
    >>> len(distinct), distinct.gather(codes).to_list()
    (2, ['b', 'a', 'b'])
    """
    # Private categories, since Polars' global ones hold every string that the process has seen.
    codes = strings.cast(pl.Categorical(pl.Categories.random())).to_physical().to_numpy()
    # Asking the categories for their strings would run a Python loop.
    rows = np.empty(int(codes.max()) + 1 if len(codes) else 0, np.uint32)
    rows[codes] = np.arange(len(codes), dtype=np.uint32)
    return codes, strings.gather(rows)


def utf8(strings: pl.Series) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """Return the bytes of strings with no nulls, end to end, and where each ends."""
    joined = np.frombuffer(strings.str.join("").cast(pl.Binary).item(), np.uint8)
    return joined, strings.str.len_bytes().to_numpy().cumsum(dtype=np.int64)


def locate(strings: pl.Series, known: pl.Series) -> NDArray[np.int32]:
    """Find each string's position among sorted ones, or −1.

    A binary search needs no table to be built, so one row costs little however many are known.

    >>> locate(pl.Series(["c", "b", "z"]), pl.Series(["a", "c"])).tolist()
    [1, -1, -1]
    """
    nearest = known.search_sorted(strings).clip(upper_bound=len(known) - 1)
    found = known.gather(nearest) == strings
    return np.where(found.to_numpy(), nearest.to_numpy().astype(np.int32), -1)


def is_ascending(strings: pl.Series) -> bool:
    """Say whether the strings are sorted and distinct, as `locate` needs them."""
    return bool((strings[:-1] < strings[1:]).all())

"""Ragged arrays: runs of different lengths, such as each column's knots, in one flat array."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.core.types import Integers


def run_starts(lengths: NDArray[np.integer[Any]]) -> Integers:
    """Return where each run starts, and lastly where the array ends.

    >>> run_starts(np.array([2, 3])).tolist()
    [0, 2, 5]
    """
    return np.concatenate([[0], lengths.cumsum(dtype=np.int64)])


def run_of_entries(lengths: Integers) -> Integers:
    """Return the run that each entry is in.

    >>> run_of_entries(np.array([2, 3])).tolist()
    [0, 0, 1, 1, 1]
    """
    return np.arange(len(lengths)).repeat(lengths)


def entries_of_runs(starts: Integers, runs: Integers) -> Integers:
    """Return the positions of the entries of some runs, one run after another.

    >>> entries_of_runs(np.array([0, 2, 5]), np.array([1, 0])).tolist()
    [2, 3, 4, 0, 1]
    """
    lengths = starts[runs + 1] - starts[runs]
    shifts: Integers = (starts[runs + 1] - lengths.cumsum()).repeat(lengths)
    return shifts + np.arange(len(shifts))


def run_sums(values: NDArray[Any], starts: Integers) -> NDArray[Any]:
    """Return the sum of each run, along the first axis. No run may be empty."""
    sums: NDArray[Any] = np.add.reduceat(values, starts[:-1], dtype=np.result_type(values, int))
    return sums

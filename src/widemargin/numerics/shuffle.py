"""Random permutations and hashes for compiled loops.

The generator's state is passed in and returned. Numba's own generator has hidden per-thread state,
with which a seed would not determine the result.
"""

import numpy as np

from widemargin.core.types import Integers
from widemargin.numerics.jit import inline, jit

# Knuth's 64-bit linear congruential generator. Its low bits are weak, and are not used.
_MULTIPLIER = 6364136223846793005
_INCREMENT = 1442695040888963407

_MIN_RUNS = 8192
_MAX_RUN_LENGTH = 16


@jit
def shuffle(order: Integers, state: int) -> int:
    """Shuffle in place (Fisher and Yates), and return the generator's new state.

    A long array is shuffled in runs of up to 16 neighbours. Their rows are adjacent in memory,
    which saves a third of an epoch's time, and thousands of runs still mix rows sorted by label.
    """
    run_length = min(max(1, len(order) // _MIN_RUNS), _MAX_RUN_LENGTH)
    for last in range(len(order) // run_length - 1, 0, -1):
        state = state * _MULTIPLIER + _INCREMENT  # wraps around
        other = int((state >> 11 & (2**53 - 1)) * 2.0**-53 * (last + 1))
        for k in range(run_length):
            a = np.uint64(last * run_length + k)
            b = np.uint64(other * run_length + k)
            order[a], order[b] = order[b], order[a]
    return state


@inline
def uniform_hash(number: int) -> float:
    """Return a pseudo-random value in [0, 1) that depends on the number alone."""
    for _ in range(3):
        number = number * _MULTIPLIER + _INCREMENT
        number ^= number >> 32 & (2**32 - 1)
    return (number >> 11 & (2**53 - 1)) * 2.0**-53

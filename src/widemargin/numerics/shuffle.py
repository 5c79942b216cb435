"""Random orders for compiled loops.

The generator's state is passed in and handed back. Numba's own generator is hidden state of each
thread, under which a seed would not fix the result.
"""

import numpy as np

from widemargin.core.types import Integers
from widemargin.numerics.jit import inline, jit

# Knuth's 64-bit linear congruential generator. Only its high bits, the good ones, are used.
_MULTIPLIER = 6364136223846793005
_INCREMENT = 1442695040888963407

_MIN_RUNS, _MAX_RUN = 8192, 16


@jit
def shuffle(order: Integers, state: int) -> int:
    """Shuffle in place (Fisher and Yates), and return the generator's new state.

    A long order moves in runs of up to 16 neighbours. Their rows lie together in memory, which
    saves a third of a pass, and thousands of runs still mix even a file that is sorted by label.
    """
    run = min(max(1, len(order) // _MIN_RUNS), _MAX_RUN)
    for last in range(len(order) // run - 1, 0, -1):
        state = state * _MULTIPLIER + _INCREMENT  # wraps around
        other = int((state >> 11 & (2**53 - 1)) * 2.0**-53 * (last + 1))
        for k in range(run):
            a, b = np.uint64(last * run + k), np.uint64(other * run + k)
            order[a], order[b] = order[b], order[a]
    return state


@inline
def uniform_hash(number: int) -> float:
    """Return a random value in [0, 1) that depends on the number alone."""
    for _ in range(3):
        number = number * _MULTIPLIER + _INCREMENT
        number ^= number >> 32 & (2**32 - 1)
    return (number >> 11 & (2**53 - 1)) * 2.0**-53

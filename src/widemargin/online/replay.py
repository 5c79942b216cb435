"""A replay buffer, which keeps a stream that is sorted by class from erasing the earlier classes.

Once one class has had a long run, each new row is followed by steps on random earlier rows, until
one is of the same class. So the rarer that class has been, the more the others are replayed, and it
gets about the share of the steps that shuffling would give it. There are at most two replays for
each class, or a class whose run has just begun would get too few steps. A stream in which one class
is simply common needs about one replayed row for each new one.

The buffer is a uniform sample of the rows so far (Vitter's reservoir sampling). Its random numbers
are hashes of a row's position in the stream, so the result does not depend on how rows are batched.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from widemargin.core.types import Floats, Integers
from widemargin.numerics.jit import jit
from widemargin.numerics.shuffle import uniform_hash

CAPACITY = 2048
SMALL_CAPACITY = 512
"""For rows with the hundreds of n-grams that a trained vocabulary finds in a text."""

_MAX_RUN_WITHOUT_REPLAY = 32
_MAX_REPLAYS = 16
_REPLAYS_PER_CLASS = 2


class ReplayBatch(NamedTuple):
    """A batch of new rows, interleaved with replayed ones."""

    X: csr_array
    """The buffer's rows, followed by the new rows."""
    class_codes: Integers
    sample_weight: Floats
    order: Integers
    """The rows of ``X`` on which to take steps."""
    first_visits: Integers
    """For each new row, the position in ``order`` of its first step."""


@dataclass(frozen=True, eq=False)
class ReplayBuffer:
    """A uniform sample of up to ``capacity`` of the labelled rows of a stream."""

    X: csr_array
    class_codes: Integers
    sample_weight: Floats
    max_replays: int = _MAX_REPLAYS
    """The most earlier rows that follow one new row."""
    n_seen: int = 0
    """The number of labelled rows in the stream so far."""
    last_class: int = -1
    run_length: int = 0
    """The number of consecutive rows, up to the latest, that have had ``last_class``."""
    capacity: int = CAPACITY

    def __post_init__(self) -> None:
        size = min(self.n_seen, self.capacity)
        if (
            not isinstance(self.X, csr_array)
            or self.X.shape[0] != size
            or self.class_codes.shape != (size,)
            or self.sample_weight.shape != (size,)
        ):
            raise ValueError("the size of the replay buffer does not match its count of rows")
        if not 0 < self.capacity <= CAPACITY:
            raise ValueError("the capacity of the replay buffer is out of range")
        if not 0 <= self.run_length <= self.n_seen < 2**62 or not 0 < self.max_replays < 100:
            raise ValueError("the counts of the replay buffer are out of range")

    @classmethod
    def empty(cls, capacity: int = CAPACITY) -> "ReplayBuffer":
        no_rows = csr_array(np.empty((0, 1), np.float32))
        return cls(no_rows, np.arange(0), np.empty(0), capacity=capacity)

    @property
    def is_replaying(self) -> bool:
        """Whether the current run of one class is long enough for rows to be replayed."""
        return self.run_length > _MAX_RUN_WITHOUT_REPLAY

    def interleave(
        self, X: csr_array, class_codes: Integers, sample_weight: Floats, n_classes: int
    ) -> tuple[ReplayBatch, "ReplayBuffer"]:
        """Return the steps to take for a batch of new rows, and the buffer after those rows.

        A row with a negative class code has no label. It is visited once and never stored.
        """
        n_stored = len(self.class_codes)
        # The stream may have gained features since the rows were stored.
        stored = csr_array((self.X.data, self.X.indices, self.X.indptr), (n_stored, X.shape[1]))
        all_rows = vstack([stored, X], format="csr")
        all_codes = np.append(self.class_codes, class_codes)
        all_weights = np.append(self.sample_weight, sample_weight)

        reservoir = np.arange(self.capacity)
        max_replays = min(self.max_replays, _REPLAYS_PER_CLASS * n_classes)
        order = np.empty((1 + max_replays) * X.shape[0], np.int64)
        first_visits = np.empty(X.shape[0], np.int64)
        n_steps, n_seen, last_class, run_length = _interleave(
            all_codes,
            max_replays,
            self.n_seen,
            self.last_class,
            self.run_length,
            reservoir,
            order,
            first_visits,
        )
        kept = reservoir[:n_seen]
        batch = ReplayBatch(all_rows, all_codes, all_weights, order[:n_steps], first_visits)
        return batch, ReplayBuffer(
            all_rows[kept],
            all_codes[kept],
            all_weights[kept],
            self.max_replays,
            n_seen,
            last_class,
            run_length,
            self.capacity,
        )

    def recoded(self, new_codes: Integers) -> "ReplayBuffer":
        """Return the buffer after a class is added. ``new_codes`` has each old class's new code."""
        return replace(self, class_codes=new_codes[self.class_codes], last_class=-1)


@jit
def _interleave(
    class_codes: Integers,
    max_replays: int,
    n_seen: int,
    last_class: int,
    run_length: int,
    reservoir: Integers,
    order: Integers,
    first_visits: Integers,
) -> tuple[int, int, int, int]:
    """Fill ``order`` and ``first_visits``, and update the row indices in ``reservoir``."""
    capacity = len(reservoir)
    n_stored = len(class_codes) - len(first_visits)
    n_steps = 0
    for i in range(n_stored, len(class_codes)):
        first_visits[i - n_stored] = n_steps
        order[n_steps] = i
        n_steps += 1
        if class_codes[i] < 0:
            continue
        run_length = run_length + 1 if class_codes[i] == last_class else 1
        last_class = class_codes[i]
        if run_length > _MAX_RUN_WITHOUT_REPLAY:
            for draw in range(max_replays):
                uniform = uniform_hash(2 * n_seen + (draw << 48))
                order[n_steps] = reservoir[int(uniform * min(n_seen, capacity))]
                n_steps += 1
                if class_codes[order[n_steps - 1]] == last_class:
                    break
        slot = n_seen if n_seen < capacity else int(uniform_hash(2 * n_seen + 1) * (n_seen + 1))
        if slot < capacity:
            reservoir[slot] = i
        n_seen += 1
    return n_steps, n_seen, last_class, run_length

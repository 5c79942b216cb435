"""A sample of the rows so far, to go over again when a stream dwells on one class.

In a file that is sorted by label, the last class would otherwise wipe out all the others. So once
one class has run on for long, each new row is followed by a random old one. The sample is uniform
(Vitter's reservoir), and its chances come from each row's number, not from how rows are batched.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array, vstack

from widemargin.core.types import Integers
from widemargin.numerics.jit import jit
from widemargin.numerics.shuffle import uniform_hash

SIZE = 2048
_LONG_RUN = 32


@dataclass(frozen=True, eq=False)
class ReplayBuffer:
    X: Any
    """CSR."""
    class_codes: Integers
    n_seen: int = 0
    last_class: int = -1
    run_length: int = 0

    def __post_init__(self) -> None:
        count = min(self.n_seen, SIZE)
        if not isinstance(self.X, csr_array) or (self.X.shape[0], *self.class_codes.shape) != (
            count,
            count,
        ):
            raise ValueError("the sample does not match its count")
        if not 0 <= self.run_length <= self.n_seen < 2**62:
            raise ValueError("the sample's counts are out of range")

    @property
    def is_dwelling(self) -> bool:
        return self.run_length > _LONG_RUN

    @classmethod
    def empty(cls) -> "ReplayBuffer":
        return cls(csr_array((0, 1), dtype=np.float32), np.arange(0))

    def plan(self, X: Any, codes: Integers) -> tuple[Any, Integers, Integers, "ReplayBuffer"]:
        """Return the old rows above the new, their codes, the order of visits and the next sample.

        New rows with a negative code are visited once, and never sampled.
        """
        old = csr_array(
            (self.X.data, self.X.indices, self.X.indptr), (len(self.class_codes), X.shape[1])
        )
        rows, codes = vstack([old, csr_array(X)], format="csr"), np.append(self.class_codes, codes)
        holders, order = np.arange(SIZE), np.empty(2 * X.shape[0], np.int64)
        visits, seen, last, run = _plan(
            codes,
            len(self.class_codes),
            self.n_seen,
            self.last_class,
            self.run_length,
            holders,
            order,
        )
        holders = holders[:seen]
        return (
            rows,
            codes,
            order[:visits],
            ReplayBuffer(rows[holders], codes[holders], seen, last, run),
        )


@jit
def _plan(
    codes: Integers, first: int, seen: int, last: int, run: int, holders: Integers, order: Integers
) -> tuple[int, int, int, int]:
    visits = 0
    for i in range(first, len(codes)):
        order[visits] = i
        visits += 1
        if codes[i] < 0:
            continue
        run, last = run + 1 if codes[i] == last else 1, codes[i]
        if run > _LONG_RUN:
            order[visits] = holders[int(uniform_hash(2 * seen) * min(seen, len(holders)))]
            visits += 1
        slot = seen if seen < len(holders) else int(uniform_hash(2 * seen + 1) * (seen + 1))
        if slot < len(holders):
            holders[slot] = i
        seen += 1
    return visits, seen, last, run

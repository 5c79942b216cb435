"""Classes as solvers see them: codes from 0, in the order of the sorted labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats, Integers

MAX_CLASSES = 20_000

ABSENT_CLASS_SCORE = float(np.finfo(np.float32).min)
"""The score of a class that had no weight in training: below every other, and yet finite."""


@dataclass(frozen=True)
class Classes:
    """The class of each row."""

    codes: Integers
    count: int

    @property
    def n_scores(self) -> int:
        return count_scores(self.count)

    def total_weights(self, row_weights: Floats) -> Floats:
        """Return the total weight of each class."""
        return np.bincount(self.codes, row_weights, self.count).astype(np.float64)

    def present(self, row_weights: Floats) -> Integers:
        """Return the classes that have weight, of which there must be two."""
        present = np.flatnonzero(self.total_weights(row_weights) > 0)
        if len(present) < 2:
            raise InputError(
                "The weights are zero for every row"
                + (" outside one class" if len(present) else "")
                + ". Training needs weight on at least two classes."
            )
        return present

    def balanced_weights(self, row_weights: Floats) -> Floats:
        """Return the factors that give all classes the same weight, and keep the total."""
        totals, present = self.total_weights(row_weights), self.present(row_weights)
        factors = np.zeros(self.count)
        factors[present] = totals.sum() / (len(present) * totals[present])
        return factors

    def signs(self, code: int) -> Floats:
        """Return +1 for the rows of one class, and −1 for the rest."""
        return np.where(self.codes == code, 1.0, -1.0)

    def signs_for_score(self, k: int) -> Floats:
        """Return the signs that score ``k`` should have."""
        return self.signs(1 if self.count == 2 else k)


def binary_code(count: int) -> Floats:
    """Return each class's binary digits as ±1, the highest first.

    >>> binary_code(3).tolist()
    [[-1.0, -1.0], [-1.0, 1.0], [1.0, -1.0]]
    """
    digits = np.arange(count)[:, None] >> np.arange((count - 1).bit_length())[::-1] & 1
    return np.where(digits, 1.0, -1.0)


def count_scores(n_classes: int) -> int:
    """Two classes need one score, that of the second. More need one each."""
    return 1 if n_classes == 2 else n_classes


def encode(labels: NDArray[Any], name: str) -> tuple[NDArray[Any], Classes]:
    """Return the sorted distinct labels, and each row's place among them."""
    distinct = np.unique(labels)
    if len(distinct) < 2:
        raise one_class(name, distinct.tolist()[0])
    if len(distinct) > MAX_CLASSES:
        raise too_many_classes(name, len(distinct), len(labels))
    return distinct, Classes(np.searchsorted(distinct, labels), len(distinct))


def one_class(name: str, label: object) -> InputError:
    return InputError(f"{name} holds only one class, {label!r}. Training needs at least two.")


def too_many_classes(name: str, count: int, rows: int) -> InputError:
    return InputError(
        f"{name} holds {count:,} distinct values in {rows:,} rows, too many to be classes. "
        "A quantity calls for a regression model; otherwise choose another column."
    )


def decide(scores: Floats) -> Integers:
    """Return the code of the highest score. A tie, or a single score of 0, goes to the first.

    >>> decide(np.array([[-1.0], [0.0], [2.0]])), decide(np.array([[1.0, 3.0, 3.0]]))
    (array([0, 0, 1]), array([1]))
    """
    if scores.shape[1] == 1:
        return (scores[:, 0] > 0).astype(np.int64)
    return np.asarray(scores.argmax(axis=1), dtype=np.int64)


def score_ranges(scores: Floats) -> Floats:
    """Return how far the highest of each line of scores is above the lowest."""
    return np.asarray(np.abs(scores[:, 0]) if scores.shape[1] == 1 else np.ptp(scores, axis=1))

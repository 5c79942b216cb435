"""Label encoding: solvers see classes as codes from 0, in the order of the sorted labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats, Integers

MAX_CLASSES = 20_000

ABSENT_CLASS_SCORE = float(np.finfo(np.float32).min)
"""The score of a class that had no weight in training: finite, but below every other."""


@dataclass(frozen=True)
class Classes:
    """The class code of each row, and the number of classes."""

    codes: Integers
    count: int

    @property
    def n_scores(self) -> int:
        """The number of scores that a model of these classes gives each row."""
        return count_scores(self.count)

    def total_weights(self, sample_weight: Floats) -> Floats:
        """Return the total weight of each class."""
        return np.bincount(self.codes, sample_weight, self.count).astype(np.float64)

    def present(self, sample_weight: Floats, *, allow_one: bool = False) -> Integers:
        """Return the codes of the classes that have weight. Raise if there are too few."""
        present = np.flatnonzero(self.total_weights(sample_weight) > 0)
        if len(present) < (1 if allow_one else 2):
            raise InputError(
                "The weights are zero for every row"
                + (" outside one class" if len(present) else "")
                + ". Training needs weight on at least two classes."
            )
        return present

    def only_present(self, sample_weight: Floats) -> int | None:
        """Return the code of the class that has all the weight, or None if several have some."""
        if sample_weight.all() and self.count > 1:  # the usual case, which needs no totals
            return None
        present = self.present(sample_weight, allow_one=True)
        return int(present[0]) if len(present) == 1 else None

    def balanced_weights(self, sample_weight: Floats) -> Floats:
        """Return the class weights that equalise the classes and preserve the total weight."""
        totals = self.total_weights(sample_weight)
        present = self.present(sample_weight, allow_one=True)
        class_weight = np.zeros(self.count)
        class_weight[present] = totals.sum() / (len(present) * totals[present])
        return class_weight

    def signs(self, code: int) -> Floats:
        """Return +1 for the rows of one class, and −1 for the rest."""
        return np.asarray(2.0 * (self.codes == code) - 1.0)

    def signs_for_score(self, k: int) -> Floats:
        """Return the ±1 targets of score ``k`` under one-vs-rest."""
        return self.signs(1 if self.count == 2 else k)


def binary_code(n_classes: int) -> Floats:
    """Return an output code: each class's binary digits as ±1, most significant first.

    >>> binary_code(3).tolist()
    [[-1.0, -1.0], [-1.0, 1.0], [1.0, -1.0]]
    """
    shifts = np.arange((n_classes - 1).bit_length())[::-1]
    digits = (np.arange(n_classes)[:, None] >> shifts) & 1
    return np.where(digits, 1.0, -1.0)


def count_scores(n_classes: int) -> int:
    """Return the number of scores: one for two classes (that of the second), else one each."""
    return 1 if n_classes == 2 else n_classes


def encode(
    labels: NDArray[Any], name: str, *, allow_one: bool = False
) -> tuple[NDArray[Any], Classes]:
    """Return the sorted distinct labels, and each row's index into them."""
    if labels.dtype.kind == "i" and labels.min() >= 0 and labels.max() < MAX_CLASSES:
        is_present = np.bincount(labels) > 0  # far quicker than sorting or hashing
        distinct = np.flatnonzero(is_present).astype(labels.dtype)
        codes = (is_present.cumsum() - 1).take(labels)
    else:
        distinct = np.unique(labels)
        codes = np.searchsorted(distinct, labels)
    if len(distinct) < 2 and not allow_one:
        raise one_class(name, distinct.tolist()[0])
    if len(distinct) > MAX_CLASSES:
        raise too_many_classes(name, len(distinct), len(labels))
    return distinct, Classes(codes, len(distinct))


def one_class(name: str, label: object) -> InputError:
    """Return the error for a target with a single class."""
    return InputError(f"{name} holds only one class, {label!r}. Training needs at least two.")


def too_many_classes(name: str, n_classes: int, n_samples: int) -> InputError:
    """Return the error for a target with too many distinct values to be classes."""
    return InputError(
        f"{name} holds {n_classes:,} distinct values in {n_samples:,} rows, "
        "too many to be classes. For a numeric target use a regression model; "
        "otherwise choose another column."
    )


def decide(scores: Floats) -> Integers:
    """Return each row's top-scoring class. A tie, or a single score of 0, goes to the first.

    >>> decide(np.array([[-1.0], [0.0], [2.0]])), decide(np.array([[1.0, 3.0, 3.0]]))
    (array([0, 0, 1]), array([1]))
    """
    if scores.shape[1] == 1:
        return (scores[:, 0] > 0).astype(np.int64)
    return np.asarray(scores.argmax(axis=1), dtype=np.int64)


def score_ranges(scores: Floats) -> Floats:
    """Return each row's highest score minus its lowest; for a single score, its magnitude."""
    return np.asarray(np.abs(scores[:, 0]) if scores.shape[1] == 1 else np.ptp(scores, axis=1))

"""From one-vs-one decisions, in the order (0, 1), (0, 2), ..., to a score for each class."""

import math
from collections.abc import Iterator
from typing import TypeVar

import numpy as np

from widemargin.core.types import Floats, Integers
from widemargin.numerics.jit import jit

Index = TypeVar("Index", int, Integers)


def votes(decisions: Floats) -> Floats:
    """Return each class's number of wins. A decision of 0 goes to the second class, as in LIBSVM.

    >>> votes(np.array([[2.0, -1.0, -3.0]]))
    array([[1., 0., 2.]])
    """
    wins = np.zeros((count_classes(decisions.shape[1]), len(decisions)))
    _count_wins(np.ascontiguousarray(decisions.T), wins)
    return wins.T


@jit
def _count_wins(decisions: Floats, wins: Floats) -> None:
    """Both arrays have a column for each query."""
    pair = 0
    for i in range(len(wins)):
        for j in range(i + 1, len(wins)):
            values = decisions[pair]
            first_wins = wins[i]
            second_wins = wins[j]
            for query in range(len(values)):
                first_wins[query] += values[query] > 0
                second_wins[query] += values[query] <= 0
            pair += 1


def votes_with_confidence(decisions: Floats) -> Floats:
    """Return scikit-learn's "ovr" scores: the votes, with ties broken by the summed decisions.

    The sum is squashed to less than a third of a vote, so that it can do nothing but break a tie.
    """
    sums = np.zeros_like(decisions, shape=(len(decisions), count_classes(decisions.shape[1])))
    for i, against_later in _split_by_first_class(decisions):
        sums[:, i] += against_later.sum(axis=1)
        sums[:, i + 1 :] -= against_later
    scores: Floats = votes(decisions) + sums / (3 * (np.abs(sums) + 1))
    return scores


def least_margins(decisions: Floats) -> Floats:
    """Return each class's smallest decision value against any other class.

    A class that wins all its pairs is the only one above zero. Unlike votes, these scores also say
    by how much, which probability calibration needs.

    >>> least_margins(np.array([[2.0, -1.0, -3.0]]))
    array([[-1., -3.,  1.]])
    """
    least = np.full_like(
        decisions, np.inf, shape=(len(decisions), count_classes(decisions.shape[1]))
    )
    for i, against_later in _split_by_first_class(decisions):
        least[:, i] = np.minimum(least[:, i], against_later.min(axis=1))
        np.minimum(least[:, i + 1 :], -against_later, out=least[:, i + 1 :])
    return least


def pair_index(first: Index, second: Index, n_classes: int) -> Index:
    """Return the place of a pair of classes, the lower one first, among all the pairs."""
    return first * (2 * n_classes - first - 3) // 2 + second - 1


def count_classes(n_pairs: int) -> int:
    """Return the number of classes that have so many pairs."""
    return 1 + math.isqrt(2 * n_pairs)


def _split_by_first_class(decisions: Floats) -> Iterator[tuple[int, Floats]]:
    """Yield each class but the last, with its decisions against the later classes."""
    n_later_classes = np.arange(count_classes(decisions.shape[1]) - 1, 1, -1)
    return enumerate(np.split(decisions, n_later_classes.cumsum(), axis=1))

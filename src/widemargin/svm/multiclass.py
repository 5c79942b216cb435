"""From a decision for each pair of classes, in the order (0, 1), (0, 2), ..., to one for each."""

import math
from collections.abc import Iterator

import numpy as np

from widemargin.core.types import Floats


def votes(decisions: Floats) -> Floats:
    """Count each class's wins. A decision of 0 goes to the second class, as in LIBSVM.

    >>> votes(np.array([[2.0, -1.0, -3.0]]))
    array([[1., 0., 2.]])
    """
    wins = np.zeros((len(decisions), _count_classes(decisions)))
    for first, against in _contests(decisions):
        wins[:, first] += (against > 0).sum(axis=1)
        wins[:, first + 1 :] += against <= 0
    return wins


def graded_votes(decisions: Floats) -> Floats:
    """Add less than a third of a vote, by the sum of the margins, as scikit-learn does."""
    sums = np.zeros((len(decisions), _count_classes(decisions)))
    for first, against in _contests(decisions):
        sums[:, first] += against.sum(axis=1)
        sums[:, first + 1 :] -= against
    graded: Floats = votes(decisions) + sums / (3 * (np.abs(sums) + 1))
    return graded


def least_margins(decisions: Floats) -> Floats:
    """Score each class by its margin over its strongest rival.

    A class that wins all its contests is the only one above zero. Unlike votes, the scores also say
    how narrowly, which is what a probability needs.

    >>> least_margins(np.array([[2.0, -1.0, -3.0]]))
    array([[-1., -3.,  1.]])
    """
    least = np.full((len(decisions), _count_classes(decisions)), np.inf)
    for first, against in _contests(decisions):
        least[:, first] = np.minimum(least[:, first], against.min(axis=1))
        np.minimum(least[:, first + 1 :], -against, out=least[:, first + 1 :])
    return least


def _count_classes(decisions: Floats) -> int:
    return 1 + math.isqrt(2 * decisions.shape[1])


def _contests(decisions: Floats) -> Iterator[tuple[int, Floats]]:
    """Yield each class but the last, with its decisions against the later ones."""
    rivals = np.arange(_count_classes(decisions) - 1, 1, -1)
    return enumerate(np.split(decisions, rivals.cumsum(), axis=1))

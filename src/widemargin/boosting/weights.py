"""AdaBoost's distribution over the training rows, and its multiplicative update.

SAMME, and either algorithm for two classes, has one weight for each row. AdaBoost.MH for more
classes has one for each pair of a row and a class.

Throughout this package, the *class sums* of a set of rows are a vector with each class's weight in
the rows of that class (W₊). Where the weights are over pairs, it goes on with each class's weight
in the other rows (W₋), and so has the length 2·n_classes.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin.core.labels import Classes
from widemargin.core.types import Floats
from widemargin.numerics.jit import inline_sum, jit


class Distribution(NamedTuple):
    """The boosting weights. They sum to 1, and are updated in place."""

    y: NDArray[np.int16]
    """Each row's class code."""
    true_class: Floats
    """Each row's weight, or that of the pair of the row and its true class."""
    signed: Floats
    """For two classes, that weight times the label as ±1. Otherwise unused."""
    other_classes: Floats
    """The weight of each row and wrong class. It has no columns unless weights are over pairs."""


def log_loss_terms(
    scores: Floats, classes: Classes, sample_weight: Floats, is_real: bool
) -> Floats:
    """Return the logarithm of each term of the exponential loss, which is 1 at scores of 0.

    There is a column for each class where the weights are over pairs, and otherwise one column.
    """
    log_weight = np.log(sample_weight / sample_weight.sum())[:, None]
    n_classes = classes.count
    if n_classes == 2:
        return np.asarray(log_weight - classes.signs(1)[:, None] * scores)
    if is_real:
        is_true_class = classes.codes[:, None] == np.arange(n_classes)
        margins = np.where(is_true_class, scores, -scores)
        return np.asarray(log_weight - math.log(n_classes) - margins)
    true_class_scores = np.take_along_axis(scores, classes.codes[:, None], 1)
    return np.asarray(log_weight - true_class_scores * (n_classes - 1) / n_classes)


def initial_distribution(
    scores: Floats, classes: Classes, sample_weight: Floats, is_real: bool
) -> Distribution:
    """Return the normalised terms of the exponential loss at the given training scores."""
    log_terms = log_loss_terms(scores, classes, sample_weight, is_real)
    terms = np.exp(log_terms - log_terms.max())
    terms /= terms.sum()
    y = classes.codes.astype(np.int16)
    if terms.shape[1] == 1:
        weights = terms.reshape(-1)
        return Distribution(y, weights, weights * (2 * y - 1), np.empty((len(y), 0)))
    rows = np.arange(len(y))
    true_class = terms[rows, y]
    terms[rows, y] = 0
    return Distribution(y, true_class, np.empty(0), terms)


@inline_sum
def accumulate_row(weights: Distribution, i: int, class_sums: Floats) -> None:
    """Add the weights of row ``i`` to the class sums."""
    class_sums[np.uint64(weights.y[i])] += weights.true_class[i]
    n_other = weights.other_classes.shape[1]
    for c in range(n_other):
        class_sums[np.uint64(n_other + c)] += weights.other_classes[i, c]


@jit
def reweight(
    weights: Distribution, leaves: NDArray[np.int32], factors: Floats, class_sums: Floats
) -> None:
    """Multiply each row's weights by its leaf's factors, and add them to zeroed class sums.

    ``factors`` has a row for each leaf, laid out as class sums are.
    """
    if len(class_sums) == 2:
        _reweight_binary(weights, leaves, factors, class_sums)
        return
    for i in range(len(leaves)):
        leaf_factors = factors[np.uint32(leaves[i])]
        weights.true_class[i] *= leaf_factors[np.uint64(weights.y[i])]
        _multiply(weights.other_classes[i], leaf_factors[weights.other_classes.shape[1] :])
        accumulate_row(weights, i, class_sums)


@inline_sum
def _reweight_binary(
    weights: Distribution, leaves: NDArray[np.int32], factors: Floats, class_sums: Floats
) -> None:
    """`reweight` for two classes, whose two sums can stay in registers."""
    y, true_class, signed, _ = weights
    negative = positive = 0.0
    for i in range(len(leaves)):
        weight = true_class[i] * factors[np.uint32(leaves[i]), np.uint64(y[i])]
        true_class[i] = weight
        signed[i] = weight * (2 * y[i] - 1)
        negative += weight * (1 - y[i])
        positive += weight * y[i]
    class_sums[0] = negative
    class_sums[1] = positive


@inline_sum
def _multiply(values: Floats, factors: Floats) -> None:
    for c in range(len(values)):
        values[c] *= factors[c]

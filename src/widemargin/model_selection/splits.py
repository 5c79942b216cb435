"""The fold splitter: every division of rows into training and held-out rows is made here.

A fold leaves rows out by giving them a weight of zero, so that no fold copies the matrix.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats, Integers

N_FOLDS = 5

HashRange: TypeAlias = tuple[float, float]
"""A fold of sharded rows: those whose `fold_hash` falls in this range are held out."""

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio, whose multiples spread evenly


class Fold(NamedTuple):
    """One split of rows that are in memory."""

    train_weight: Floats
    """The sample weight of every row during the fit. It is zero for held-out rows."""
    test: Integers
    """The held-out rows."""


def stratified_folds(strata: Integers, weights: Floats, seed: int, max_held_out: int) -> list[Fold]:
    """Return folds that each hold out a fifth of every stratum.

    Rows of weight zero are never held out. Nor is the only row of a stratum, so that every fold
    trains on every class. Folds stop once ``max_held_out`` rows are held out, since more would
    change no choice.
    """
    counts = np.bincount(strata, weights > 0)
    eligible = np.flatnonzero((counts > 1)[strata] & (weights > 0))
    order = _shuffle_within_strata(eligible, strata, seed)
    n_folds = min(N_FOLDS, len(order), math.ceil(N_FOLDS * max_held_out / len(order)))
    folds = []
    for k in range(n_folds):
        test = np.sort(order[k::N_FOLDS])
        train_weight = np.ones(len(strata))
        train_weight[test] = 0.0
        folds.append(Fold(_with_total(train_weight, len(strata)), test))
    return folds


def folds_from_cv(
    cv: object,
    X: object,
    y: ArrayLike,
    sample_weight: Floats,
    groups: ArrayLike | None = None,
    *,
    classifier: bool,
    keep_total: bool,
) -> list[Fold]:
    """Return the folds of a scikit-learn ``cv`` argument.

    With ``keep_total``, each fold's weights are scaled up to the total of all the rows, so that a
    value of C regularises a fold as it does the final fit.
    """
    from sklearn.model_selection import check_cv

    folds = []
    for train, test in check_cv(cv, y, classifier=classifier).split(X, y, groups):
        weight = sample_weight * np.bincount(train, minlength=len(sample_weight))
        folds.append(Fold(_with_total(weight, sample_weight.sum()) if keep_total else weight, test))
    return folds


def held_out_rows(folds: Iterable[Fold]) -> Integers:
    """Return the held-out rows of all the folds, in the order in which they are scored."""
    return np.concatenate([fold.test for fold in folds])


def fold_hash(row_numbers: Integers) -> Floats:
    """Return a number in [0, 1) for each row, which no partition of the data changes."""
    return (row_numbers.astype(np.uint64) * _GOLDEN >> np.uint64(11)) / 2.0**53


def hash_folds(n_samples: int, max_held_out: float) -> list[HashRange]:
    """Return folds of a fifth of the rows each, until ``max_held_out`` rows are held out.

    >>> hash_folds(1_000_000, 50_000), hash_folds(150_000, 50_000)
    ([(0.0, 0.05)], [(0.0, 0.2), (0.2, 0.4)])
    """
    needed = max_held_out / n_samples
    share = min(1 / N_FOLDS, needed)
    n_folds = min(N_FOLDS, math.ceil(needed / share))
    return [(k * share, (k + 1) * share) for k in range(n_folds)]


def validation_split(
    weights: Floats, strata: Integers, share: float, seed: int
) -> tuple[Floats, Floats]:
    """Return training and validation weights for early stopping.

    A share of each stratum is held out, but never all of one.
    """
    order = _shuffle_within_strata(np.flatnonzero(weights > 0), strata, seed)
    ranks = np.arange(len(order)) - np.searchsorted(strata[order], strata[order])
    counts = np.bincount(strata[order])[strata[order]]
    is_held_out = np.zeros(len(weights), bool)
    is_held_out[order] = ranks < np.minimum(np.ceil(share * counts), counts - 1)
    if not is_held_out.any():
        raise InputError("There are too few rows to hold some out. Set early_stopping=False.")
    return weights * ~is_held_out, weights * is_held_out


def sample_rows(n_samples: int, seed: int, most: int = 20_000) -> Integers:
    """Return all the row numbers, or a sorted random sample of ``most`` of them."""
    if n_samples <= most:
        return np.arange(n_samples)
    return np.sort(np.random.default_rng(seed).choice(n_samples, most, replace=False))


def stratified_sample(strata: Integers, size: int, seed: int) -> Integers:
    """Return about ``size`` rows, with enough of each stratum to fill every fold."""
    rates = np.maximum(size / len(strata), 4 * N_FOLDS / np.bincount(strata))
    return np.flatnonzero(np.random.default_rng(seed).random(len(strata)) < rates[strata])


def _shuffle_within_strata(rows: Integers, strata: Integers, seed: int) -> Integers:
    """Return the rows sorted by stratum, and in random order within each."""
    shuffled = np.random.default_rng(seed).permutation(rows)
    return shuffled[np.argsort(strata[shuffled], kind="stable")]


def _with_total(weights: Floats, total: float) -> Floats:
    return weights * (total / float(weights.sum()))

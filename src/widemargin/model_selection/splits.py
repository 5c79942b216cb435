"""The fold splitter: every division of rows into training and held-out rows is made here.

A fold leaves rows out by giving them a weight of zero, so that no fold copies the matrix.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from widemargin.core.exceptions import InputError
from widemargin.core.options import option
from widemargin.core.types import Floats, Integers
from widemargin.metrics.intervals import Mask, SampleDesign

N_FOLDS = 5

HashRange: TypeAlias = tuple[float, float]
"""A fold of sharded rows: those whose `fold_hash` falls in this range are held out."""

# The errors of folds are correlated, since they share training rows, and the final model is not
# any fold's. So the estimate varies more than a test set's (Bates, Hastie and Tibshirani, 2023).
_CV_INFLATION = 1.5

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio, whose multiples spread evenly


class Fold(NamedTuple):
    """One split of rows that are in memory."""

    train_weight: Floats
    """The sample weight of every row during the fit. It is zero for held-out rows."""
    test: Integers
    """The held-out rows."""


@dataclass(frozen=True, eq=False)
class RowMetadata:
    """What decides how rows are weighted and split. None means that all rows are alike."""

    sample_weight: Floats | None = None
    """Positive, with a mean of 1."""
    groups: Integers | None = None
    """Rows with the same code are never on both sides of a split."""
    time: Floats | None = None
    """Rows are validated only by models that were trained on earlier ones."""
    n_copies: Integers | None = None
    """The size of each row's set of exact copies, which counts once in validation."""

    def __getitem__(self, rows: Integers) -> "RowMetadata":
        return RowMetadata(*(None if v is None else v[rows] for v in vars(self).values()))

    @property
    def is_exchangeable(self) -> bool:
        """Whether any row may be held out from any others."""
        return self.groups is None and self.time is None

    def weights(self, n_samples: int) -> Floats:
        """Return the sample weights, which are ones by default."""
        return np.ones(n_samples) if self.sample_weight is None else self.sample_weight

    def design(self, n_samples: int) -> SampleDesign:
        """Return the weights and groups under which these rows are evaluated, when held out."""
        weights = self.weights(n_samples)
        if self.n_copies is not None:
            weights = weights / self.n_copies
        return SampleDesign(weights, self.groups, _CV_INFLATION)


def make_folds(
    strata: Integers, is_eligible: Mask, metadata: RowMetadata, seed: int, max_held_out: int
) -> list[Fold]:
    """Return the folds of cross-validation: stratified, with groups kept whole, or in time order.

    Only rows that are eligible are held out, and only if their fold trains on their stratum. Folds
    stop once ``max_held_out`` rows are held out, since more would change no choice.
    """
    n_samples = len(strata)
    groups = np.arange(n_samples) if metadata.groups is None else metadata.groups
    if metadata.time is None:
        splits = _stratified_splits(strata, is_eligible, groups, seed)
    else:
        splits = _time_splits(metadata.time, groups, seed)

    min_strata = min(int(np.count_nonzero(np.bincount(strata, is_eligible))), 2)
    sample_weight = metadata.weights(n_samples)
    folds: list[Fold] = []
    for is_train, is_test in splits:
        is_trained = np.bincount(strata, is_train & is_eligible) > 0
        test = np.flatnonzero(is_test & is_eligible & is_trained[strata])
        if len(test) and is_trained.sum() >= min_strata:
            folds.append(Fold(_with_total(sample_weight * is_train, n_samples), test))
        if sum(len(fold.test) for fold in folds) >= max_held_out:
            break
    # Probabilities that were calibrated on one class would give every row that class.
    if not folds or len(np.unique(strata[held_out_rows(folds)])) < min_strata:
        raise no_folds_error(by_time=metadata.time is not None)
    return folds


def partition_folds(strata: Integers, metadata: RowMetadata, seed: int) -> list[Fold]:
    """Return folds that hold out every row once, for rows that are not in time order.

    The groups that are alone in their strata make a further fold.
    """
    n_samples = len(strata)
    folds = make_folds(strata, np.ones(n_samples, bool), metadata, seed, n_samples)
    rest = np.delete(np.arange(n_samples), held_out_rows(folds))
    if not len(rest):
        return folds
    weights = metadata.weights(n_samples)
    groups = np.arange(n_samples) if metadata.groups is None else metadata.groups
    return [*folds, Fold(_with_total(weights * ~np.isin(groups, groups[rest]), n_samples), rest)]


def calibration_folds(
    codes: Integers, sample_weight: Floats, seed: int
) -> tuple[list[Fold], Integers]:
    """Return stratified folds, and the rows of the classes that have too few to be held out.

    In each fold, every class keeps its total weight, so that its model is like the final one.
    """
    has_weight = sample_weight > 0
    is_eligible = has_weight & (np.bincount(codes, has_weight)[codes] >= N_FOLDS)
    totals = np.bincount(codes, sample_weight)[codes]
    folds = []
    if is_eligible.any():
        for is_train, is_test in _stratified_splits(
            codes, is_eligible, np.arange(len(codes)), seed
        ):
            weights = sample_weight * is_train
            np.divide(weights, np.bincount(codes, weights)[codes], out=weights, where=has_weight)
            folds.append(Fold(weights * totals, np.flatnonzero(is_test)))
    return folds, np.flatnonzero(has_weight & ~is_eligible)


def assign_folds(strata: Integers, n_folds: int, seed: int) -> Integers:
    """Return each row's fold. The rows of each stratum are shuffled, and dealt out in turn."""
    order = _shuffle_within_strata(np.arange(len(strata)), strata, seed)
    return order.argsort() % n_folds


def _stratified_splits(
    strata: Integers, is_eligible: Mask, groups: Integers, seed: int
) -> Iterator[tuple[Mask, Mask]]:
    """Deal the groups of each stratum out to the folds in turn.

    A group belongs to the rarest stratum among its rows. The only group of a stratum is never held
    out, so that every fold trains on every class.
    """
    rows = np.flatnonzero(is_eligible)
    commonest_first = rows[np.argsort(-np.bincount(strata[rows])[strata[rows]], kind="stable")]
    group_strata = np.full(groups.max() + 1, -1)
    group_strata[groups[commonest_first]] = strata[commonest_first]  # the last assignment stays
    candidates = np.flatnonzero(group_strata >= 0)
    n_groups = np.bincount(group_strata[candidates])
    candidates = candidates[n_groups[group_strata[candidates]] > 1]
    order = _shuffle_within_strata(candidates, group_strata, seed)
    group_folds = np.full(len(group_strata), -1)
    group_folds[order] = np.arange(len(order)) % N_FOLDS
    row_folds = group_folds[groups]
    return ((row_folds != k, row_folds == k) for k in range(N_FOLDS))


def _time_splits(time: Floats, groups: Integers, seed: int) -> Iterator[tuple[Mask, Mask]]:
    """Hold out each tenth of the later half of the rows, the latest first.

    Rows of one time stay together. A fold trains on the earlier rows of the groups that it does not
    hold out. If most groups span both halves, as in a panel, that would leave too few: each fold
    then holds out the later half of a fifth of the groups.
    """
    starts = period_starts(time, 1 - np.arange(1, N_FOLDS + 1) / (2 * N_FOLDS))
    is_later = time >= starts[0]
    if np.isin(groups[~is_later], groups[is_later]).mean() > 0.5:
        one_stratum = np.zeros(len(time), np.int64)
        for is_train, is_test in _stratified_splits(one_stratum, is_later, groups, seed):
            yield is_train & ~is_later, is_test & is_later
        return
    for start, stop in list(pairwise([*starts, math.inf]))[::-1]:
        is_test = (start <= time) & (time < stop)
        yield (time < start) & ~np.isin(groups, groups[is_test]), is_test


def period_starts(time: Floats, quantiles: Floats) -> Floats:
    """Return the distinct times at some quantiles, each of which has earlier rows to train on."""
    later = time[time > time.min()]
    if not len(later):
        raise InputError(f"{option('time')}: every row has the same time, so none is later.")
    return np.unique(np.quantile(time, quantiles, method="higher").clip(min=later.min()))


def no_folds_error(*, by_time: bool) -> InputError:
    """Return the error for rows that cannot be split into useful folds."""
    if by_time:
        return InputError(
            f"{option('time')}: the earlier and the later rows must each have two classes, "
            "in different groups if there are any."
        )
    return InputError(
        "There are too few groups of rows to hold some out. Two classes must each occur in two "
        "groups, and copies of a row are one group."
    )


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
    weights: Floats, strata: Integers, validation_fraction: float, seed: int
) -> tuple[Floats, Floats]:
    """Return training and validation weights for early stopping.

    That fraction of each stratum is held out, but never all of one.
    """
    order = _shuffle_within_strata(np.flatnonzero(weights > 0), strata, seed)
    ranks = np.arange(len(order)) - np.searchsorted(strata[order], strata[order])
    counts = np.bincount(strata[order])[strata[order]]
    is_held_out = np.zeros(len(weights), bool)
    is_held_out[order] = ranks < np.minimum(np.ceil(validation_fraction * counts), counts - 1)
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

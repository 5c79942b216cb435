"""Rows kept out of training, to judge it by."""

import numpy as np

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats, Integers


def validation_split(
    weights: Floats, strata: Integers, share: float, seed: int
) -> tuple[Floats, Floats]:
    """Split the weights in two, holding out a share of each stratum but never all of one."""
    order = np.random.default_rng(seed).permutation(np.flatnonzero(weights > 0))
    order = order[np.argsort(strata[order], kind="stable")]
    ranks = np.arange(len(order)) - np.searchsorted(strata[order], strata[order])
    sizes = np.bincount(strata[order])[strata[order]]
    held = np.zeros(len(weights), bool)
    held[order] = ranks < np.minimum(np.ceil(share * sizes), sizes - 1)
    if not held.any():
        raise InputError("There are too few rows to hold some out. Set early_stopping=False.")
    return weights * ~held, weights * held


def sample_rows(height: int, seed: int, most: int = 20_000) -> Integers:
    """Return all the row numbers, or a sample of them if they are too many."""
    if height <= most:
        return np.arange(height)
    return np.sort(np.random.default_rng(seed).choice(height, most, replace=False))

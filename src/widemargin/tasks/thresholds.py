"""A threshold for each label of a multilabel model, from held-out probabilities.

The thresholds maximise macro-F1 plus micro-F1. A rare label's own F1 peaks wherever its few rows
happen to fall, so each label's curve is smoothed along the thresholds, and shrunk towards the mean
curve of the labels that are about as frequent.
"""

import numpy as np

from widemargin.core.types import Floats, Integers
from widemargin.metrics.bands import to_probability
from widemargin.metrics.intervals import Mask

_LOG_ODDS = np.linspace(-8, 4, 49)
_CANDIDATES = to_probability(_LOG_ODDS)
_HALF = int(_LOG_ODDS.searchsorted(0))
_BANDWIDTH = 0.5  # of the Gaussian smoothing, in log-odds and in the log of a label's rows
_PRIOR_ROWS = 100  # with this many rows, a label's own curve counts as much as the mean curve
_MICRO_WEIGHTS = (1, 4, 16, 64)


def fit_thresholds(probabilities: Floats, y: Mask, weights: Floats) -> Floats:
    """Return each label's threshold. Micro-F1 on these rows is no lower than it is at ½."""
    labels = np.arange(y.shape[1])
    hits, totals = _f1_terms(probabilities, y, weights)

    def micro_f1(chosen: Integers | int) -> float:
        return float(hits[chosen, labels].sum() / (totals[chosen, labels].sum() or 1))

    best = max(range(len(_CANDIDATES)), key=micro_f1)
    f1 = np.divide(hits, totals, out=np.zeros_like(hits), where=totals > 0)
    # Micro-F1 is a ratio of sums over the labels. To first order, this is each label's part in it.
    micro_gains = (hits - micro_f1(best) * totals) / (totals[best].mean() or 1)
    tie_break = 1e-9 * np.abs(_LOG_ODDS)[:, None]
    for micro_weight in _MICRO_WEIGHTS:
        gains = _smoothed(f1 + micro_weight * micro_gains, y.sum(axis=0))
        chosen = (gains - tie_break).argmax(axis=0)
        if micro_f1(chosen) >= micro_f1(_HALF):
            return np.asarray(_CANDIDATES[chosen])
    return np.full(len(labels), 0.5)


def _f1_terms(probabilities: Floats, y: Mask, weights: Floats) -> tuple[Floats, Floats]:
    """Return the numerator and the denominator of F1, for each candidate and each label."""
    hits = np.empty((len(_CANDIDATES), y.shape[1]))
    totals = np.empty_like(hits)
    for label, (column, truth) in enumerate(zip(probabilities.T, y.T, strict=True)):
        n_passed = _CANDIDATES.searchsorted(column)
        true, predicted = (
            np.bincount(n_passed, part, len(_CANDIDATES) + 1)[::-1].cumsum()[::-1]
            for part in (weights * truth, weights)
        )
        hits[:, label] = 2 * true[1:]
        totals[:, label] = true[0] + predicted[1:]
    return hits, totals


def _smoothed(gains: Floats, n_rows: Integers) -> Floats:
    """Smooth each label's column of gains, and shrink it towards those of labels of its size."""
    kernel = _gaussian(_LOG_ODDS)
    gains = kernel @ gains / kernel.sum(axis=1, keepdims=True)
    sizes, codes, n_labels = np.unique(n_rows, return_inverse=True, return_counts=True)
    sums = np.array([np.bincount(codes, row) for row in gains])
    kernel = _gaussian(np.log1p(sizes))
    means = sums @ kernel / (n_labels @ kernel)
    return np.asarray((n_rows * gains + _PRIOR_ROWS * means[:, codes]) / (n_rows + _PRIOR_ROWS))


def _gaussian(points: Floats) -> Floats:
    return np.asarray(np.exp(-0.5 * ((points[:, None] - points) / _BANDWIDTH) ** 2))

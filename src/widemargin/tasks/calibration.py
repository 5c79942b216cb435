"""From scores to probabilities: Platt's sigmoid for two classes, a softmax for more.

Both are fitted by maximum likelihood to scores of rows that the model did not train on. A weak
prior keeps the slope positive and finite when those rows are few, or are all on the right side.
"""

import math
from dataclasses import dataclass

import numpy as np

from widemargin.core.labels import ABSENT_CLASS_SCORE
from widemargin.core.types import Floats, Integers

# Normal priors on log(slope × the standard deviation of the scores), and on the offset.
_PRIOR_MEAN = np.array([math.log(2.0), 0.0])
_PRIOR_STD = np.array([1.5, 10.0])


@dataclass(frozen=True)
class Calibration:
    """The log-odds are slope × score + offset. With more than two classes the offset is 0."""

    slope: float
    offset: float

    def __post_init__(self) -> None:
        if not (0 < self.slope < math.inf and math.isfinite(self.offset)):
            raise ValueError("a calibration needs a positive slope and a finite offset")

    def probabilities(self, scores: Floats) -> Floats:
        """Return each class's probability, for each row of scores.

        >>> Calibration(1.0, 0.0).probabilities(np.array([[-1000.0, -900.0, -800.0]])).round(9)
        array([[0., 0., 1.]])
        """
        return np.exp(self.log_probabilities(scores))

    def log_odds(self, score: float) -> float:
        """Return the log-odds of the second of two classes, for one row."""
        return self.slope * score + self.offset

    def two_probabilities(self, score: float) -> tuple[float, float]:
        """Return `probabilities` of two classes for one row, without arrays."""
        log_odds = self.log_odds(score)
        odds = math.exp(-abs(log_odds))
        likelier = 1 / (1 + odds)
        return (odds * likelier, likelier) if log_odds > 0 else (likelier, odds * likelier)

    def log_probabilities(self, scores: Floats) -> Floats:
        """Return the logarithms of the probabilities, which do not underflow."""
        return _log_softmax(_for_each_class(self.slope * scores + self.offset))


UNCALIBRATED = Calibration(1.0, 0.0)


def calibrate(scores: Floats, codes: Integers, weights: Floats) -> tuple[Calibration, float]:
    """Return the best calibration, and its mean log loss, prior included."""
    from scipy.optimize import minimize  # imported lazily, to keep `predict` quick to start

    is_binary = scores.shape[1] == 1
    rows = np.arange(len(codes))
    # A class that had no weight in a fold's training has no real score, and no probability.
    is_real = scores > ABSENT_CLASS_SCORE / 2
    centre = scores.mean(axis=0 if is_binary else 1, keepdims=True, where=is_real)
    centred = np.where(is_real, scores - centre, 0.0)
    std = float(centred.std(where=is_real)) or 1.0
    # In column order, sums over a few classes run along memory.
    standardised = np.asfortranarray(_for_each_class(centred / std))
    floors = None if is_real.all() else np.where(is_real, 0.0, ABSENT_CLASS_SCORE)
    weights = weights / weights.mean()

    def loss(parameters: Floats) -> tuple[float, Floats]:
        log_slope, offset = parameters
        logits = math.exp(log_slope) * standardised
        logits[:, 1] += offset
        logs = _log_softmax(logits if floors is None else logits + floors)
        errors = np.exp(logs)
        errors[rows, codes] -= 1
        d_slope = math.exp(log_slope) * weights @ np.einsum("ij,ij->i", errors, standardised)
        d_offset = weights @ errors[:, 1] if is_binary else 0.0
        z = (parameters - _PRIOR_MEAN) / _PRIOR_STD
        total = 0.5 * z @ z - weights @ logs[rows, codes]
        gradient = [d_slope, d_offset] + z / _PRIOR_STD
        return total / len(rows), gradient / len(rows)

    bounds = [(-20.0, 20.0), (None, None)]
    best = minimize(loss, np.zeros(2), jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-9)
    slope = math.exp(best.x[0]) / std
    offset = float(best.x[1]) - slope * centre.item() if is_binary else 0.0
    return Calibration(slope, offset), float(best.fun)


def _for_each_class(logits: Floats) -> Floats:
    """A single score is that of the second class against the first."""
    return np.hstack([np.zeros_like(logits), logits]) if logits.shape[1] == 1 else logits


def _log_softmax(logits: Floats) -> Floats:
    if logits.shape[1] == 2:  # NumPy is slow to reduce along so short an axis
        log_odds = logits[:, 1] - logits[:, 0]
        log_total = np.log1p(np.exp(-np.abs(log_odds)))
        return np.column_stack([np.minimum(side, 0) - log_total for side in (-log_odds, log_odds)])
    shifted: Floats = logits - logits.max(axis=1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return shifted

"""Rows in bands of equal weight by their score, with what a cut-off at each band would approve."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from widemargin.core.types import Floats, Integers
from widemargin.metrics.intervals import Interval, Mask, SampleDesign

_N_BANDS = 10


@dataclass(frozen=True)
class ScoreBand:
    """About a tenth of the rows. A cut-off at it approves its own rows and all safer ones."""

    rows: int
    probability: float
    """The cut-off: the band's highest probability of the event."""
    mean_probability: float
    event_rate: float
    event_rate_interval: Interval
    approval_rate: float
    approved_event_rate: float
    """The event rate among the approved rows."""
    events_declined: float | None
    """The share of all events that the cut-off declines. None if there are no events."""
    score: float | None
    """The cut-off in points, if the model has a scale of them."""


def score_bands(
    log_odds: Floats,
    is_event: Mask,
    design: SampleDesign,
    to_points: Callable[[float], float] | None = None,
) -> tuple[ScoreBand, ...]:
    """Return up to ten bands, the safest first. Rows of equal log-odds stay together.

    >>> log_odds, is_event = np.array([0.0, 0, 0, 99]), np.array([0, 0, 1, 1]) > 0
    >>> bands = score_bands(log_odds, is_event, SampleDesign.independent(4))
    >>> [(band.probability, band.approval_rate, band.events_declined) for band in bands]
    [(0.5, 0.75, 0.5), (1.0, 1.0, 0.0)]
    """
    probabilities = to_probability(log_odds)
    codes = _band_codes(log_odds, design.weights)
    approved = np.bincount(codes, design.weights).cumsum()
    events = np.bincount(codes, design.weights * is_event).cumsum()
    bands = []
    for code in range(len(approved)):
        rows = np.flatnonzero(codes == code)
        band = design[rows]
        event_rate, interval = band.mean_and_interval(is_event[rows].astype(np.float64))
        bands.append(
            ScoreBand(
                rows=len(rows),
                probability=float(probabilities[rows].max()),
                mean_probability=band.mean(probabilities[rows]),
                event_rate=event_rate,
                event_rate_interval=interval,
                approval_rate=float(approved[code] / approved[-1]),
                approved_event_rate=float(events[code] / approved[code]),
                events_declined=float(1 - events[code] / events[-1]) if events[-1] else None,
                score=to_points(float(log_odds[rows].max())) if to_points else None,
            )
        )
    return tuple(bands)


def to_probability(log_odds: Floats | float) -> Floats:
    """Return the logistic function, without the time that importing SciPy's takes."""
    return np.asarray(np.exp(-np.logaddexp(0, np.negative(log_odds))))


def _band_codes(values: Floats, weights: Floats) -> Integers:
    """Put each distinct value in the tenth that holds the middle of its weight."""
    levels = np.unique(values, return_inverse=True)[1]
    masses = np.bincount(levels, weights)
    middles = (masses.cumsum() - masses / 2) / masses.sum()
    tenths = np.minimum(middles * _N_BANDS, _N_BANDS - 1).astype(np.int64)
    return np.unique(tenths, return_inverse=True)[1][levels]

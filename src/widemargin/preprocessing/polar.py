"""Hyperspherical coordinates: polar in two dimensions, spherical in three, and so on.

x₁ = r·cos φ₁,   x₂ = r·sin φ₁·cos φ₂,   ...,   xₙ = r·sin φ₁ ⋯ sin φₙ₋₁

The last angle lies in [−π, π], and the others in [0, π]. One dimension has only the radius.
"""

import numpy as np

from widemargin.core.types import Floats


def to_polar(X: Floats) -> Floats:
    """Return each row's radius, then its angles.

    >>> to_polar(np.array([[0.0, -2.0]])).round(4)
    array([[ 2.    , -1.5708]])
    """
    # Column j is the norm of X[:, j:].
    tail_norms = np.hypot.accumulate(np.abs(X[:, ::-1]), axis=1)[:, ::-1]
    # The last angle takes the signed last coordinate, so that it covers the whole circle.
    opposite_sides = np.hstack([tail_norms[:, 1:-1], X[:, 1:][:, -1:]])
    return np.hstack([tail_norms[:, :1], np.arctan2(opposite_sides, X[:, :-1])])


def from_polar(polar: Floats) -> Floats:
    """Return Cartesian coordinates: the inverse of `to_polar`."""
    angles = polar[:, 1:]
    tail_norms = np.hstack([polar[:, :1], np.sin(angles)]).cumprod(axis=1)
    X: Floats = tail_norms * np.hstack([np.cos(angles), np.ones((len(polar), 1))])
    return X

"""Polar coordinates in the plane, spherical ones in space, and so on in any dimension.

x₁ = r·cos φ₁,   x₂ = r·sin φ₁·cos φ₂,   ...,   xₙ = r·sin φ₁ ⋯ sin φₙ₋₁

The last angle lies in [−π, π], and the others in [0, π]. On a line, the radius is all there is.
"""

import numpy as np

from widemargin.core.types import Floats


def to_polar(X: Floats) -> Floats:
    """Return each row's radius, then its angles.

    >>> to_polar(np.array([[0.0, -2.0]])).round(4)
    array([[ 2.    , -1.5708]])
    """
    tails = np.hypot.accumulate(np.abs(X[:, ::-1]), axis=1)[:, ::-1]
    opposite = np.hstack([tails[:, 1:-1], X[:, 1:][:, -1:]])
    return np.hstack([tails[:, :1], np.arctan2(opposite, X[:, :-1])])


def from_polar(polar: Floats) -> Floats:
    """Undo `to_polar`."""
    angles, ones = polar[:, 1:], np.ones((len(polar), 1))
    tails = np.hstack([polar[:, :1], np.sin(angles)]).cumprod(axis=1)
    rows: Floats = tails * np.hstack([np.cos(angles), ones])
    return rows

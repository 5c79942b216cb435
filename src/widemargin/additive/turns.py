"""Which turning points of a fitted curve are significant, and which are due to chance."""

from itertools import pairwise

import numpy as np

from widemargin.additive.terms import Term
from widemargin.core.types import Floats

_CLEAR_CHANGE = 2.0  # in standard errors


def clear_signs(curve: Term, values: Floats, curvatures: Floats) -> Floats:
    """Return the direction, 1 or −1, that a curve should have over each of its intervals.

    A run is a stretch over which it rises, or falls. While some run has no clear change between
    any two of its knots, the least clear one is merged with its neighbours. The standard errors
    are those of the curve's posterior, with the other terms fixed.
    """
    cells = curve.cells
    gram = cells.products(cells, curvatures, cells.sums(curvatures))
    knots = slice(cells.axes[0].n_levels, None)
    covariance = np.linalg.inv(gram + curve.precision / curve.variance)[knots, knots]
    values = values[knots]
    variances = covariance.diagonal()[:, None] + covariance.diagonal() - 2 * covariance
    # The rise from each knot to each later one, in standard errors.
    rises = np.triu((values - values[:, None]) / np.sqrt(variances + np.eye(len(values))))
    signs = np.where(np.diff(values) < 0, -1.0, 1.0)
    while len(turns := 1 + np.flatnonzero(np.diff(signs))):
        clearest, start, end = min(
            ((signs[start] * rises[start:end, start : end + 1]).max(), start, end)
            for start, end in pairwise([0, *turns, len(signs)])
        )
        if clearest >= _CLEAR_CHANGE:
            break
        signs[start:end] *= -1
    return signs

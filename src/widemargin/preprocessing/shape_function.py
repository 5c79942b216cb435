"""A numeric column's shape function: the weighted sum of its features, as a table."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from widemargin.core.types import Floats
from widemargin.preprocessing.numeric import NumericTerms
from widemargin.preprocessing.outliers import compress


@dataclass(frozen=True, eq=False)
class ShapeFunction:
    """What one column adds to a linear model's scores, which are on the last axis of each array."""

    positions: Floats
    """The knots, with their tails compressed. The function is linear between them."""
    heights: Floats
    """At each knot."""
    trends: Floats | None
    """The rise per training range below the first knot and above the last, if it extrapolates."""
    missing: Floats
    codes: dict[float, Floats]

    @classmethod
    def of(cls, term: NumericTerms, weights: Floats) -> Self:
        """Return that of a single term, given a row of weights for each of its features."""
        n_ramps = len(term.knots) - 1
        codes = term.special.codes_of(0).tolist()
        missing, *of_codes = term.encode(np.array([[np.nan, *codes]])) @ weights
        return cls(
            positions=compress(term.knots, *term.tails[:, 0]),
            heights=np.pad(weights[:n_ramps].cumsum(axis=0), [(1, 0), (0, 0)]),
            trends=term.trends() @ weights if term.extrapolates and n_ramps else None,
            missing=missing,
            codes=dict(zip(codes, of_codes, strict=True)),
        )

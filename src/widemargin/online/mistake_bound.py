"""What the weights of a fit prove about its mistakes (Novikoff, 1962).

If some unit vector gives every row a margin of at least ρ, and no row is longer than R, the
perceptron makes at most (R² + 2γ/η)/ρ² updates from zero at a constant rate η with a margin γ. Both
are measured with the constant 1 appended to each row. Any plane that separates the rows has a ρ,
and so gives a bound; the widest gives the best.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from widemargin.core.certificates import MistakeCertificate, StopReason
from widemargin.core.types import Floats
from widemargin.numerics.matvec import score
from widemargin.numerics.rows import Rows
from widemargin.numerics.threads import ThreadPool
from widemargin.online.mistake_driven import MistakeRule
from widemargin.online.weights import Targets


def novikoff_bound(radius: float, margin: float, thickness: float = 0.0) -> float:
    """Return the bound, where ``thickness`` is γ/η.

    >>> round(novikoff_bound(2.05053, 0.066458))
    952
    """
    return (radius**2 + 2 * thickness) / margin**2


def certify(
    rule: MistakeRule,
    rows: Rows,
    lines: Sequence[tuple[Floats, float]],
    lessons: Iterable[Targets],
    updates: int,
    reason: StopReason,
    pool: ThreadPool,
    *,
    is_textbook: bool,
) -> MistakeCertificate:
    """Count the planes' errors. If the run ``is_textbook``, add up their bounds too."""
    errors, margins, radius = 0, [], 0.0
    for (weights, intercept), (targets, row_weights) in zip(lines, lessons, strict=True):
        counted = row_weights > 0
        scores, targets = score(rows, weights, intercept, pool)[counted], targets[counted]
        errors += int(((scores > 0) != (targets > 0)).sum())
        radius = math.sqrt(rows.squared_norms[counted].max() + rule.fit_intercept)
        least = float((targets * scores).min())
        margins.append(least / math.hypot(np.linalg.norm(weights), intercept) if least > 0 else 0.0)
    bound = None
    if is_textbook and min(margins) > 0:
        bound = sum(novikoff_bound(radius, margin, rule.margin / rule.rate) for margin in margins)
    return MistakeCertificate(
        reason == "converged", reason, updates, errors, radius, min(margins) or None, bound
    )

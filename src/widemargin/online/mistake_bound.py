"""The perceptron's mistake bound (Novikoff, 1962), and the certificate of a mistake-driven fit.

Suppose that some unit vector gives every row a margin of at least ρ, and that no row has a norm
above R. Starting from zero, with a constant learning rate η and a required margin γ, the perceptron
then makes at most (R² + 2γ/η)/ρ² updates. R and ρ are measured with a constant 1 appended to each
row. Every separating hyperplane gives a bound, and the maximum-margin one gives the tightest.
"""

import math
from collections.abc import Sequence

import numpy as np

from widemargin.core.certificates import MistakeCertificate, StopReason
from widemargin.numerics.matvec import score
from widemargin.numerics.threads import ThreadPool
from widemargin.online.mistake_driven import ADDITIVE, MistakeRule
from widemargin.online.training_set import TrainingSet
from widemargin.online.weights import Hyperplane


def novikoff_bound(radius: float, margin: float, required_margin: float = 0.0) -> float:
    """Return the bound for R = ``radius``, ρ = ``margin`` and γ/η = ``required_margin``.

    >>> round(novikoff_bound(2.05053, 0.066458))
    952
    """
    return (radius**2 + 2 * required_margin) / margin**2


def mistake_certificate(
    rule: MistakeRule,
    data: TrainingSet,
    hyperplanes: Sequence[Hyperplane],
    pool: ThreadPool,
    *,
    n_updates: int,
    stop_reason: StopReason,
    started_at_zero: bool,
) -> MistakeCertificate:
    """Return the training errors and margin of a fit, and Novikoff's bound if it applies."""
    is_used = data.sample_weight > 0
    radius = data.radius(rule.fit_intercept)
    n_errors = 0
    margins = []
    for output, (coef, intercept) in enumerate(hyperplanes):
        scores = score(data.rows, coef, intercept, pool)[is_used]
        y = data.y_for_output(output)[is_used]
        n_errors += int(((scores > 0) != (y > 0)).sum())
        functional_margin = float((y * scores).min())
        if functional_margin > 0:
            margins.append(functional_margin / math.hypot(np.linalg.norm(coef), intercept))
        else:
            margins.append(0.0)

    has_unit_weights = (data.sample_weight[is_used] == 1).all()
    is_plain_perceptron = rule.kind == ADDITIVE and not rule.t0 and has_unit_weights
    bound = None
    if is_plain_perceptron and started_at_zero and min(margins) > 0:
        bound = sum(novikoff_bound(radius, margin, rule.margin / rule.rate) for margin in margins)
    converged = stop_reason == "converged"
    margin = min(margins) or None
    return MistakeCertificate(converged, stop_reason, n_updates, n_errors, radius, margin, bound)

"""The compiled loops over rows. With rows kept as codes, every product with X is a histogram.

``fractions`` is None for a term whose rows lie at their codes.
"""

from widemargin.additive.axes import Codes, Fractions
from widemargin.core.types import Floats, Integers
from widemargin.numerics import losses
from widemargin.numerics.jit import jit


@jit
def add_scores(codes: Codes, fractions: Fractions | None, values: Floats, scores: Floats) -> None:
    """Add X·values to the scores."""
    for i in range(len(codes)):
        value = values[codes[i]]
        if fractions is not None:
            value += fractions[i] * (values[codes[i] + 1] - value)
        scores[i] += value


@jit
def add_sums(codes: Codes, fractions: Fractions | None, weights: Floats, sums: Floats) -> None:
    """Add Xᵀ·weights to the sums."""
    for i in range(len(codes)):
        upper = 0.0
        if fractions is not None:
            upper = fractions[i] * weights[i]
            sums[codes[i] + 1] += upper
        sums[codes[i]] += weights[i] - upper


@jit
def add_products(
    rows: Integers,
    codes: Codes,
    fractions: Fractions | None,
    other_codes: Codes,
    other_fractions: Fractions | None,
    weights: Floats,
    block: Floats,
) -> None:
    """Add Xᵀ·diag(weights)·Z over some rows to the block. Z is the other term's matrix."""
    for i in rows:
        row = codes[i]
        column = other_codes[i]
        left = weights[i]
        right = 0.0
        if other_fractions is not None:
            right = other_fractions[i] * left
            left -= right
        share = 1.0
        if fractions is not None:
            share -= fractions[i]
            block[row + 1, column] += fractions[i] * left
            if other_fractions is not None:
                block[row + 1, column + 1] += fractions[i] * right
        block[row, column] += share * left
        if other_fractions is not None:
            block[row, column + 1] += share * right


@jit
def add_pair_sums(codes: Codes, betas: Floats, curvatures: Floats, first: int, out: Floats) -> None:
    """Add up both weights by cell, for one row of ``codes`` paired with each earlier row."""
    for second in range(first):
        for i in range(len(betas)):
            row = codes[first, i]
            column = codes[second, i]
            out[second, row, column, 0] += betas[i]
            out[second, row, column, 1] += curvatures[i]


@jit
def evaluate_loss(
    loss: int, y: Floats, costs: Floats, scores: Floats, out: tuple[Floats, Floats, Floats]
) -> None:
    """Write each row's loss, its negative gradient and its curvature, all times its cost."""
    values, betas, curvatures = out
    if loss == losses.LOG_LOSS:  # a constant loss lets the compiler vectorise the loop
        for i in range(len(y)):
            values[i] = costs[i] * losses.value(losses.LOG_LOSS, y[i], scores[i])
            betas[i], curvatures[i] = losses.dual_step(
                losses.LOG_LOSS, y[i], costs[i], 0.0, scores[i], 0.0
            )
    else:
        for i in range(len(y)):
            values[i] = costs[i] * losses.value(loss, y[i], scores[i])
            betas[i], curvatures[i] = losses.dual_step(loss, y[i], costs[i], 0.0, scores[i], 0.0)

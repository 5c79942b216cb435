"""The sums that Newton's method needs, each from one pass over some blocks of rows.

``params`` has shape (n_features + 1, n_outputs): the coefficients, then a row of intercepts. All
outputs share each pass. Scores are recomputed every time, which costs little beside reading the
rows, and leaves a pass with no state. Each function returns a tuple that adds up across workers.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from widemargin.core.types import Floats
from widemargin.linear.sharded.risks import BlockRisk, LossSettings, risk_type
from widemargin.numerics.matmul import add_rmatmul, matmul, slice_rows
from widemargin.numerics.matvec import WeightedRows
from widemargin.numerics.rows import Rows
from widemargin.numerics.threads import ThreadPool

_MAX_SCORES = 2**18  # that are held at once


class BlockTargets(NamedTuple):
    """The targets of a block's rows, with their sample weights and fold hashes."""

    targets: Floats
    """Class codes, or regression targets."""
    weights: Floats
    fold_hash: Floats
    """A number in [0, 1) for each row, which decides the fold that holds it out."""


LabelledBlocks: TypeAlias = Iterable[tuple[Rows, BlockTargets]]


class GradientStatistics(NamedTuple):
    """The risk's derivatives at a point. Here x̃ = (x, 1), and θ is a row's Hessian diagonal."""

    Xt_dual: Floats
    """Σ βᵢx̃ᵢ, the negative gradient."""
    multiplier_totals: Floats
    """The sums from which the multipliers can be made feasible."""
    weighted_sums: Floats
    """Σ θᵢx̃ᵢ."""
    weighted_squares: Floats
    """Σ θᵢx̃ᵢ²."""


class HeldOutScores(NamedTuple):
    """The scores of the held-out rows of positive weight, and what else is known of those rows."""

    fold_hash: Floats
    targets: Floats
    weights: Floats
    scores: Floats
    """Of shape (n_held_out, n_outputs)."""


def gradient_statistics(
    settings: LossSettings, params: Floats, blocks: LabelledBlocks
) -> GradientStatistics:
    """Return the risk's gradient, and the moments that precondition its Hessian."""
    Xt_dual, sums, squares = np.zeros((3, *params.shape))
    totals = np.zeros(())
    for rows, risk, scores in _scored_chunks(settings, params, blocks):
        multipliers, curvatures = risk.differentiate(scores)
        diagonal = risk.hessian_diagonal(curvatures)
        _add_Xt_dot(rows, multipliers, Xt_dual)
        _add_Xt_dot(rows, diagonal, sums)
        _add_Xt_dot(rows, diagonal, squares, squared=True)
        totals = totals + risk.multiplier_totals(multipliers)
    return GradientStatistics(Xt_dual, totals, sums, squares)


def duality_gap_terms(
    settings: LossSettings, params: Floats, factors: Floats | None, blocks: LabelledBlocks
) -> tuple[float, float, Floats]:
    """Return the risk, the sum of dual values and X̃ᵀβ, with β scaled by any balancing factors."""
    total_risk = total_dual_sum = 0.0
    Xt_dual = np.zeros(params.shape)
    for rows, risk, scores in _scored_chunks(settings, params, blocks):
        multipliers, _ = risk.differentiate(scores)
        if factors is not None:
            multipliers = risk.balance(multipliers, factors)
        chunk_risk, chunk_dual_sum = risk.risk_and_dual_sum(scores, multipliers)
        total_risk += chunk_risk
        total_dual_sum += chunk_dual_sum
        _add_Xt_dot(rows, multipliers, Xt_dual)
    return total_risk, total_dual_sum, Xt_dual


def hessian_vector_product(
    settings: LossSettings, params: Floats, vector: Floats, blocks: LabelledBlocks
) -> tuple[Floats]:
    """Return the Hessian-vector product of the risk, for a vector of the shape of ``params``."""
    product = np.zeros(params.shape)
    for rows, risk, both in _scored_chunks(settings, np.hstack([params, vector]), blocks):
        scores, score_changes = np.hsplit(both, 2)
        _, curvatures = risk.differentiate(scores.copy())
        _add_Xt_dot(rows, risk.score_hessian_product(curvatures, score_changes), product)
    return (product,)


def gram_matrices(
    settings: LossSettings, params: Floats, centres: Floats, blocks: LabelledBlocks
) -> tuple[Floats]:
    """Return for each output the lower triangle of Σ θᵢ(xᵢ − centre)(xᵢ − centre)ᵀ."""
    n_features = len(params) - 1
    grams = np.zeros((settings.n_outputs, n_features, n_features))
    for rows, risk, scores in _scored_chunks(settings, params, blocks):
        _, curvatures = risk.differentiate(scores)
        diagonals = risk.hessian_diagonal(curvatures).T.copy()
        for gram, theta, centre in zip(grams, diagonals, centres.T, strict=True):
            if total_weight := theta.sum():
                weighted = WeightedRows(rows._replace(n_features=n_features), theta, ThreadPool())
                mean = weighted.sum() / total_weight
                gram += weighted.gram(mean) + total_weight * np.outer(mean - centre, mean - centre)
    return (grams,)


def directional_derivatives(
    settings: LossSettings, params: Floats, step: Floats, step_sizes: Floats, blocks: LabelledBlocks
) -> tuple[Floats]:
    """Return the risk's slope along a step, at each of several step sizes."""
    slopes = np.zeros(len(step_sizes))
    for _, risk, both in _scored_chunks(settings, np.hstack([params, step]), blocks):
        scores, score_changes = np.hsplit(both, 2)
        for k, step_size in enumerate(step_sizes):
            multipliers, _ = risk.differentiate(scores + step_size * score_changes)
            slopes[k] -= np.vdot(multipliers, score_changes)
    return (slopes,)


def score_held_out(
    settings: LossSettings, params: Floats, blocks: LabelledBlocks
) -> tuple[list[HeldOutScores]]:
    """Return the scores of the held-out rows, in parts."""
    parts = []
    for rows, (targets, weights, fold_hash) in _chunks(blocks, settings.n_outputs):
        wanted = _is_held_out(settings, fold_hash) & (weights > 0)
        scores = matmul(rows, params[:-1], params[-1], wanted)
        parts.append(
            HeldOutScores(fold_hash[wanted], targets[wanted], weights[wanted], scores[wanted])
        )
    return (parts,)


def _add_Xt_dot(rows: Rows, weights: Floats, out: Floats, *, squared: bool = False) -> None:
    """Add X̃ᵀ·weights to an array of the shape of ``params``."""
    add_rmatmul(rows, weights, out[:-1], squared=squared)
    out[-1] += weights.sum(axis=0)


def _scored_chunks(
    settings: LossSettings, params: Floats, blocks: LabelledBlocks
) -> Iterator[tuple[Rows, BlockRisk, Floats]]:
    """Yield each chunk of rows with its risk, in which held-out rows cost nothing, and scores."""
    for rows, (targets, weights, fold_hash) in _chunks(blocks, settings.n_outputs):
        costs = settings.C * weights * ~_is_held_out(settings, fold_hash)
        risk = risk_type(settings)(settings, targets, costs)
        yield rows, risk, matmul(rows, params[:-1], params[-1])


def _is_held_out(settings: LossSettings, fold_hash: Floats) -> NDArray[np.bool_]:
    start, stop = settings.held_out
    return (fold_hash >= start) & (fold_hash < stop)


def _chunks(blocks: LabelledBlocks, n_outputs: int) -> Iterator[tuple[Rows, BlockTargets]]:
    """Yield the blocks cut into chunks, which bounds the memory that their scores take."""
    chunk_rows = 1 + _MAX_SCORES // n_outputs
    for rows, targets in blocks:
        for start in range(0, rows.n_samples, chunk_rows):
            chunk = slice(start, min(start + chunk_rows, rows.n_samples))
            yield slice_rows(rows, chunk), BlockTargets(*(field[chunk] for field in targets))

"""The sums that the solver needs, all from one pass over some blocks of rows.

``params`` has shape (n_features + 1, n_outputs): the coefficients, then a row of intercepts. All
outputs share each pass. Scores are recomputed every time, which costs little beside reading the
rows, and leaves a pass with no state. Each function returns a tuple that adds up across workers.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import compress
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


class DualPoint(NamedTuple):
    """Feasible multipliers, in a form that needs no state for a row."""

    settings: LossSettings
    params: Floats
    """The multipliers are the negative gradient in the scores here, and then balanced."""
    balancing_factors: Floats

    def multipliers(self, risk: BlockRisk, scores: Floats) -> Floats:
        """Return the multipliers of a block's rows, from their scores at this point."""
        own_risk = replace(risk, settings=self.settings)
        unbalanced, _ = own_risk.differentiate(np.ascontiguousarray(scores))
        return risk.balance(unbalanced, self.balancing_factors)


class Query(NamedTuple):
    """What a pass is to compute."""

    settings: LossSettings
    params: Floats
    dual_point: DualPoint | None
    """The point of the lower bound. If None, it is the unbalanced multipliers at ``params``."""
    wants_curvature: bool
    gram_centres: Floats | None
    """If given, the second moments are Gram matrices about these centres."""


class RiskSums(NamedTuple):
    """The answer to a `Query`. Here x̃ = (x, 1), and θ is a row's Hessian diagonal."""

    risk: float
    smoothed_risk: float
    Xt_dual: Floats
    """Σ βᵢx̃ᵢ, the negative gradient."""
    multiplier_totals: Floats
    """The sums from which the multipliers can be balanced."""
    dual_sum: float
    """The sum of the dual values at the dual point."""
    Xt_dual_point: Floats
    """Σ βᵢx̃ᵢ at the query's dual point, or empty if it has none."""
    curvature_totals: Floats
    """Σ θᵢ for each output."""
    weighted_sums: Floats
    """Σ θᵢx̃ᵢ, or empty if the curvature is not wanted."""
    second_moments: Floats
    """Σ θᵢx̃ᵢ², or each output's lower triangle of Σ θᵢ(xᵢ − centre)(xᵢ − centre)ᵀ, or empty."""


class HeldOutScores(NamedTuple):
    """The scores of the held-out rows of positive weight, and what else is known of those rows."""

    fold_hash: Floats
    targets: Floats
    weights: Floats
    scores: Floats
    """Of shape (n_held_out, n_outputs)."""


def sum_risk(query: Query, blocks: LabelledBlocks) -> RiskSums:
    """Return the risk, its gradient, the terms of a lower bound, and perhaps the curvature."""
    settings, params, dual_point, wants_curvature, gram_centres = query
    n_outputs = settings.n_outputs
    n_features = len(params) - 1
    wants_diagonal = wants_curvature and gram_centres is None
    wants_grams = wants_curvature and not wants_diagonal
    # The sums that have the shape of `params` lie side by side, so X is read once for all of them.
    is_summed = (True, dual_point is not None, wants_diagonal, wants_diagonal)
    products = np.zeros((len(params), sum(is_summed) * n_outputs))
    gram_sums = np.zeros(params.shape if wants_grams else 0)
    grams = np.zeros((n_outputs, n_features, n_features) if wants_grams else 0)
    total_risk = smoothed_risk = dual_sum = 0.0
    totals = np.zeros(())
    curvature_totals = np.zeros(n_outputs)
    all_params = np.hstack([params, dual_point.params]) if dual_point else params
    for rows, risk, all_scores in _scored_chunks(settings, all_params, blocks):
        scores = np.ascontiguousarray(all_scores[:, :n_outputs])
        multipliers, curvatures = risk.differentiate(scores)
        totals = totals + risk.multiplier_totals(multipliers)
        dual_multipliers = multipliers
        if dual_point:
            dual_multipliers = dual_point.multipliers(risk, all_scores[:, n_outputs:])
        chunk_risk, chunk_smoothed_risk, chunk_dual_sum = risk.sum_terms(scores, dual_multipliers)
        total_risk += chunk_risk
        smoothed_risk += chunk_smoothed_risk
        dual_sum += chunk_dual_sum
        diagonals = risk.hessian_diagonal(curvatures)
        curvature_totals += diagonals.sum(axis=0)
        weights = compress((multipliers, dual_multipliers, diagonals, diagonals), is_summed)
        _add_Xt_dot(rows, np.hstack(list(weights)), products, n_squared=wants_diagonal * n_outputs)
        if wants_grams:
            assert gram_centres is not None
            _add_grams(rows, diagonals, gram_centres, gram_sums, grams)
    parts = iter(np.hsplit(products, sum(is_summed)))
    Xt_dual, Xt_dual_point, weighted_sums, squares = (
        next(parts).copy() if summed else np.zeros(0) for summed in is_summed
    )
    return RiskSums(
        total_risk,
        smoothed_risk,
        Xt_dual,
        totals,
        dual_sum,
        Xt_dual_point,
        curvature_totals,
        gram_sums if wants_grams else weighted_sums,
        grams if wants_grams else squares,
    )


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


def _add_Xt_dot(rows: Rows, weights: Floats, out: Floats, *, n_squared: int) -> None:
    """Add X̃ᵀ·weights to an array with a row for each feature, and one for the intercept."""
    add_rmatmul(rows, weights, out[:-1], n_squared=n_squared)
    out[-1] += weights.sum(axis=0)


def _add_grams(rows: Rows, diagonals: Floats, centres: Floats, sums: Floats, grams: Floats) -> None:
    """Add each output's Σ θᵢx̃ᵢ, and its lower triangle of Σ θᵢ(xᵢ − centre)(xᵢ − centre)ᵀ."""
    rows = rows._replace(n_features=len(centres))
    for k, (theta, centre) in enumerate(zip(diagonals.T.copy(), centres.T, strict=True)):
        if total_weight := theta.sum():
            weighted = WeightedRows(rows, theta, ThreadPool())
            mean = weighted.sum() / total_weight
            sums[:, k] += total_weight * np.append(mean, 1)
            grams[k] += weighted.gram(mean) + total_weight * np.outer(mean - centre, mean - centre)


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

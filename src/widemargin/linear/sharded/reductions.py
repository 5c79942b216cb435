"""The sums that Newton's method needs, each from one pass over some blocks.

Planes come as a table with a column for each, whose last line is the intercepts. All of them share
each pass. Scores are computed afresh every time: that costs little beside reading the rows, and
leaves a pass with no state.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from widemargin.core.types import Floats
from widemargin.linear.sharded.risks import Aim, Risk, risk_of
from widemargin.numerics.matmul import add_images, project
from widemargin.numerics.matvec import WeightedRows
from widemargin.numerics.rows import Dense, Rows
from widemargin.numerics.threads import ThreadPool

_CELLS = 2**18  # scores that are held at once


class BlockTargets(NamedTuple):
    """What a block's rows are to teach."""

    targets: Floats
    """Class codes, or quantities."""
    weights: Floats
    fold_hash: Floats
    """From 0 to 1, by which rows are held out."""


class Survey(NamedTuple):
    """The risk about a point. With x̃ = (x, 1) and θ each plane's own curvature:"""

    image: Floats
    """Σ βᵢx̃ᵢ."""
    flows: Any
    sums: Floats
    """Σ θᵢx̃ᵢ."""
    squares: Floats
    """Σ θᵢx̃ᵢ²."""


def survey(aim: Aim, planes: Floats, blocks: Iterable[tuple[Rows, BlockTargets]]) -> Survey:
    (image, sums, squares), flows = np.zeros((3, *planes.shape)), np.zeros(())
    for rows, risk, scores in _score(aim, planes, blocks):
        multipliers, curvatures = risk.differentiate(scores)
        add_images(rows, multipliers, image)
        add_images(rows, diagonal := risk.diagonal(curvatures), sums)
        add_images(rows, diagonal, squares, squared=True)
        flows = flows + risk.flows(multipliers)
    return Survey(image, flows, sums, squares)


def certify(
    aim: Aim, planes: Floats, factors: Floats | None, blocks: Iterable[tuple[Rows, BlockTargets]]
) -> tuple[Floats, Floats]:
    """Return the risk and the dual sum, and the image, of multipliers that the factors balance."""
    sums, image = np.zeros(2), np.zeros_like(planes)
    for rows, risk, scores in _score(aim, planes, blocks):
        multipliers, _ = risk.differentiate(scores)
        multipliers = multipliers if factors is None else risk.balance(multipliers, factors)
        sums += risk.measure(scores, multipliers)
        add_images(rows, multipliers, image)
    return sums, image


def bend(
    aim: Aim, planes: Floats, direction: Floats, blocks: Iterable[tuple[Rows, BlockTargets]]
) -> tuple[Floats]:
    """Multiply a direction by the risk's Hessian."""
    image = np.zeros_like(planes)
    for rows, risk, both in _score(aim, np.hstack([planes, direction]), blocks):
        scores, changes = np.hsplit(both, 2)
        add_images(rows, risk.bend(risk.differentiate(scores.copy())[1], changes), image)
    return (image,)


def grams(
    aim: Aim, planes: Floats, centres: Floats, blocks: Iterable[tuple[Rows, BlockTargets]]
) -> tuple[Floats]:
    """Return for each plane the lower triangle of Σ θᵢ(xᵢ − centre)(xᵢ − centre)ᵀ."""
    width = len(planes) - 1
    tables = np.zeros((aim.planes, width, width))
    for rows, risk, scores in _score(aim, planes, blocks):
        diagonals = risk.diagonal(risk.differentiate(scores)[1]).T.copy()
        for table, theta, centre in zip(tables, diagonals, centres.T, strict=True):
            if mass := theta.sum():
                weighted = WeightedRows(rows._replace(n_features=width), theta, ThreadPool())
                mean = weighted.sum() / mass
                table += weighted.gram(mean) + mass * np.outer(mean - centre, mean - centre)
    return (tables,)


def slopes(
    aim: Aim,
    planes: Floats,
    step: Floats,
    lengths: Floats,
    blocks: Iterable[tuple[Rows, BlockTargets]],
) -> tuple[Floats]:
    """Return the risk's slope at several lengths along a step."""
    sums = np.zeros(len(lengths))
    for _, risk, both in _score(aim, np.hstack([planes, step]), blocks):
        scores, changes = np.hsplit(both, 2)
        sums -= [np.vdot(risk.differentiate(scores + t * changes)[0], changes) for t in lengths]
    return (sums,)


def score_held_out(
    aim: Aim, planes: Floats, blocks: Iterable[tuple[Rows, BlockTargets]]
) -> tuple[list[Floats]]:
    """Return tables of the held-out rows: the lot, the target, the weight, and then the scores."""
    tables = []
    for rows, lesson in _slices(blocks, aim.planes):
        chosen = _is_held_out(aim, lesson) & (lesson.weights > 0)
        scores = project(rows, planes, chosen[:, None].astype(np.float64))
        columns = lesson.fold_hash, lesson.targets, lesson.weights, scores
        tables.append(np.column_stack([column[chosen] for column in columns]))
    return (tables,)


def _score(
    aim: Aim, planes: Floats, blocks: Iterable[tuple[Rows, BlockTargets]]
) -> Iterator[tuple[Rows, Risk, Floats]]:
    for rows, lesson in _slices(blocks, aim.planes):
        costs = aim.C * lesson.weights * ~_is_held_out(aim, lesson)
        yield rows, risk_of(aim)(aim, lesson.targets, costs), project(rows, planes)


def _is_held_out(aim: Aim, lesson: BlockTargets) -> Any:
    return (lesson.fold_hash >= aim.held_out[0]) & (lesson.fold_hash < aim.held_out[1])


def _slices(
    blocks: Iterable[tuple[Rows, BlockTargets]], planes: int
) -> Iterator[tuple[Rows, BlockTargets]]:
    height = 1 + _CELLS // planes
    for rows, lesson in blocks:
        for start in range(0, rows.n_samples, height):
            stop = min(start + height, rows.n_samples)
            part: Rows
            if isinstance(rows, Dense):
                part = rows._replace(
                    values=rows.values[start * rows.n_features : stop * rows.n_features]
                )
            else:
                part = rows._replace(starts=rows.starts[start : stop + 1])
            part = part._replace(
                n_samples=stop - start, squared_norms=rows.squared_norms[start:stop]
            )
            yield part, BlockTargets(*(column[start:stop] for column in lesson))

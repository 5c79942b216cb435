"""Learn a threshold network by covering: add half-spaces until the rows are right, or a cap is met.

A cell starts as all of space. Each new half-space cuts rows of other classes out of it, and keeps
as many as it can of the class's rows that no earlier cell holds. The cut is the best by Quinlan's
FOIL gain, along a few directions: that of a linear SVM, those of single columns, those between
pairs of rows, and a random one. When a cell holds no stranger, or cutting gains nothing, the next
one starts.
"""

import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from widemargin.core.driver import Step
from widemargin.core.labels import Classes
from widemargin.core.types import Floats, Integers, Matrix
from widemargin.linear.model import LinearModel
from widemargin.linear.problem import LossTerms, Problem
from widemargin.linear.solver_selection import SolverSettings, run_solvers
from widemargin.numerics.losses import SQUARED_HINGE
from widemargin.numerics.matvec import WeightedRows, score
from widemargin.numerics.rows import Rows
from widemargin.numerics.threads import ThreadPool
from widemargin.numerics.validation import as_rows
from widemargin.online.network import NetworkModel

_COLUMNS, _PAIRS, _SVM_STEPS = 8, 4, 20
_NEGLIGIBLE = 1e-6
_FAR = 1e4  # times a column's range

HalfSpace = tuple[Floats, float]


@dataclass
class Cover:
    """The cells of one class so far."""

    wanted: Floats
    """The weight of each row of the class that no cell holds yet."""
    strangers: Floats
    negligible: float
    """A gain in weight that is not worth a unit."""
    cells: list[list[HalfSpace]] = field(default_factory=list)

    @property
    def units(self) -> int:
        return sum(map(len, self.cells))


def grow(
    X: Matrix, classes: Classes, weights: Floats, max_units: int, seed: int, pool: ThreadPool
) -> Generator[Step[NetworkModel], None, None]:
    """Yield the network after each round, in which each class gains a cell."""
    rows, random, origin = as_rows(X, pool), np.random.default_rng(seed), np.zeros(X.shape[1])
    if isinstance(X, np.ndarray):  # squares of a timestamp would leave no digits for its spread
        origin += X[0] * (np.abs(X[0]) > _FAR * np.ptp(X, axis=0))
        rows = as_rows(X - origin, pool) if origin.any() else rows
    least = weights.sum() * min(_NEGLIGIBLE, 0.01 / np.count_nonzero(weights))
    codes = [1] if classes.count == 2 else range(classes.count)
    covers = [
        Cover(weights * (classes.codes == k), weights * (classes.codes != k), least) for k in codes
    ]
    growing = [cover for cover in covers if cover.wanted.any()]
    while True:
        growing = [cover for cover in growing if _add_cell(rows, cover, max_units, random, pool)]
        growing = [cover for cover in growing if cover.wanted.any() and cover.units < max_units]
        units = [cover.units for cover in covers]
        reason: Any = (
            None if growing else "max_units" if max(units) >= max_units else "no_improvement"
        )
        left = sum(int(np.count_nonzero(cover.wanted)) for cover in covers)
        facts: Any = {"units": sum(units), "uncovered": left}
        yield Step(_assemble(covers, origin), facts, max(units) / max_units, reason)


def _add_cell(
    rows: Rows, cover: Cover, max_units: int, random: np.random.Generator, pool: ThreadPool
) -> bool:
    """Add a cell, if one is found that puts more rows right than wrong."""
    wanted, strangers, cell = cover.wanted, cover.strangers, list[HalfSpace]()
    while strangers.any() and cover.units + len(cell) < max_units:
        inside = np.flatnonzero(wanted + strangers)
        cuts = (
            _best_cut(direction, score(rows, direction, 0.0, pool), inside, wanted, strangers)
            for direction in _directions(rows, wanted, strangers, random, pool)
        )
        gain, half_space = max(cuts, key=lambda cut: cut[0])
        if gain <= cover.negligible:
            break
        cell.append(half_space)
        kept = score(rows, *half_space, pool) >= 0
        wanted, strangers = wanted * kept, strangers * kept
    if wanted.sum() - strangers.sum() <= cover.negligible:
        return False
    cover.cells.append(cell)
    cover.wanted = cover.wanted - wanted
    return True


def _directions(
    rows: Rows, wanted: Floats, strangers: Floats, random: np.random.Generator, pool: ThreadPool
) -> Iterator[Floats]:
    """Of two equal cuts the first is taken, so single columns, which read best, come first."""
    sides = [WeightedRows(rows, side / side.sum(), pool) for side in (wanted, strangers)]
    means, squares = [side.sum() for side in sides], [side.sum_of_squares() for side in sides]
    spreads = [
        np.sqrt(np.maximum(square - mean**2, 0))
        for mean, square in zip(means, squares, strict=True)
    ]
    contrast = np.abs(means[0] - means[1]) + np.abs(spreads[0] - spreads[1])
    contrast /= np.maximum(contrast + spreads[0] + spreads[1], 1e-300)
    for j in np.argsort(-contrast, kind="stable")[:_COLUMNS]:
        yield np.eye(1, rows.n_features, j)[0]

    costs = (
        100
        / (float((spreads[0] ** 2 + spreads[1] ** 2).sum()) or 1.0)
        * (wanted / wanted.sum() + strangers / strangers.sum())
    )
    costs *= math.sqrt(np.count_nonzero(costs))
    problem = Problem(rows, LossTerms(SQUARED_HINGE, np.where(wanted > 0, 1.0, -1.0), costs), True)
    *_, last = islice(
        run_solvers(problem, problem.origin(), SolverSettings(tol=1e-2), pool), _SVM_STEPS
    )
    yield last.best.point.weights

    for _ in range(_PAIRS):
        pair = np.zeros(rows.n_samples)
        pair[[random.choice(np.flatnonzero(side)) for side in (wanted, strangers)]] = 1, -1
        yield WeightedRows(rows, pair, pool).sum()

    # Along a random direction one row lies furthest out, and to cut it off always gains something.
    yield random.standard_normal(rows.n_features) / np.where(
        spreads[0] + spreads[1], spreads[0] + spreads[1], 1
    )


def _best_cut(
    direction: Floats, heights: Floats, inside: Integers, wanted: Floats, strangers: Floats
) -> tuple[float, HalfSpace]:
    """Return the gain of the best cut, on either side, and its half-space with a unit normal."""
    best, length = (0.0, (direction, 0.0)), float(np.linalg.norm(direction))
    rising = inside[np.argsort(heights[inside])]
    for sign, order in ((1, rising[::-1]), (-1, rising)):
        levels, kept = sign * heights[order], wanted[order].cumsum()
        purity = np.maximum(kept / (kept + strangers[order].cumsum()), 1e-300)
        gains = (kept * np.log(purity / purity[-1]))[:-1]
        gains[np.isclose(levels[:-1], levels[1:], rtol=1e-13, atol=0)] = 0
        if gains[k := int(gains.argmax())] > best[0] + 1e-12:
            middle = 0.5 * float(levels[k] + levels[k + 1])
            best = float(gains[k]), (sign * direction / length, -middle / length)
    return best


def _assemble(covers: list[Cover], origin: Floats) -> NetworkModel:
    """A layer cannot be empty, so one of no use stands in where nothing was learnt."""
    cells = [(k, cell) for k, cover in enumerate(covers) for cell in cover.cells]
    spaces = [space for _, cell in cells for space in cell] or [(0 * origin, 0.0)]
    sizes = np.array([len(cell) for _, cell in cells] or [0])
    ands = np.arange(len(sizes))[:, None] == np.resize(
        np.repeat(np.arange(len(sizes)), sizes), len(spaces)
    )
    ors = np.arange(len(covers))[:, None] == np.array([k for k, _ in cells] or [-1])
    return NetworkModel(
        LinearModel(
            np.array([weights for weights, _ in spaces]),
            np.array([b - w @ origin for w, b in spaces]),
        ),
        LinearModel(ands * (sizes[:, None] > 0) * 1.0, 0.5 - sizes),
        LinearModel(ors * 1.0, np.full(len(covers), -0.5)),
    )

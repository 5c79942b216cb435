"""Learn a threshold network by sequential covering, one class against the rest.

A cell starts as the whole space. Each half-space added to it excludes negative rows, and retains as
many as it can of the positive rows that no earlier cell covers. The half-space is the split with
the highest FOIL gain (Quinlan) along a few candidate directions. The next cell starts when this one
has no negative rows left or no split has a gain. Training ends when every positive row is covered,
no useful cell is found, or there are ``max_units`` half-spaces.
"""

import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np

from widemargin.core.certificates import StopReason
from widemargin.core.driver import Record, Step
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
from widemargin.online.weights import Hyperplane

_N_AXIS_DIRECTIONS = 8
_N_PAIR_DIRECTIONS = 4
_MAX_SVM_STEPS = 20
_MIN_RELATIVE_GAIN = 1e-6  # as a share of the total sample weight
_LARGE_OFFSET = 1e4  # as a multiple of a feature's range


@dataclass
class _Cover:
    """The cells found so far for one class. A half-space is where its hyperplane scores ≥ 0."""

    positive_weight: Floats
    """The sample weight of each row of the class that no cell covers yet, and else zero."""
    negative_weight: Floats
    """The sample weight of each row of another class, and else zero."""
    min_gain: float
    """A split or a cell must gain more than this to be added."""
    cells: list[list[Hyperplane]] = field(default_factory=list)

    @property
    def n_units(self) -> int:
        return sum(len(cell) for cell in self.cells)


class _HalfSpaceCandidate(NamedTuple):
    gain: float
    half_space: Hyperplane


def grow_network(
    X: Matrix, classes: Classes, sample_weight: Floats, max_units: int, seed: int, pool: ThreadPool
) -> Generator[Step[NetworkModel], None, None]:
    """Yield the network after each round. A round adds one cell for each unfinished class."""
    rng = np.random.default_rng(seed)
    rows = as_rows(X, pool)
    origin = np.zeros(X.shape[1])
    if isinstance(X, np.ndarray):
        # Shift features such as timestamps, whose variance would be lost in rounding their squares.
        origin += X[0] * (np.abs(X[0]) > _LARGE_OFFSET * np.ptp(X, axis=0))
        if origin.any():
            rows = as_rows(X - origin, pool)

    min_gain = sample_weight.sum() * min(_MIN_RELATIVE_GAIN, 0.01 / np.count_nonzero(sample_weight))
    covers = []
    for code in [1] if classes.count == 2 else range(classes.count):
        is_positive = classes.codes == code
        covers.append(_Cover(sample_weight * is_positive, sample_weight * ~is_positive, min_gain))

    active = [cover for cover in covers if cover.positive_weight.any()]
    while True:
        grown = [cover for cover in active if _add_cell(rows, cover, max_units, rng, pool)]
        active = [
            cover for cover in grown if cover.positive_weight.any() and cover.n_units < max_units
        ]
        most_units = max(cover.n_units for cover in covers)
        stop_reason: StopReason | None = None
        if not active:
            stop_reason = "max_units" if most_units >= max_units else "no_improvement"
        record: Record = {
            "units": sum(cover.n_units for cover in covers),
            "uncovered": sum(int(np.count_nonzero(cover.positive_weight)) for cover in covers),
        }
        yield Step(_build_network(covers, origin), record, most_units / max_units, stop_reason)


def _add_cell(
    rows: Rows, cover: _Cover, max_units: int, rng: np.random.Generator, pool: ThreadPool
) -> bool:
    """Grow a cell, and add it if it has more positive than negative weight. Return if it has."""
    positive_weight = cover.positive_weight
    negative_weight = cover.negative_weight
    cell: list[Hyperplane] = []
    while negative_weight.any() and cover.n_units + len(cell) < max_units:
        inside = np.flatnonzero(positive_weight + negative_weight)
        candidates = (
            _best_half_space(rows, direction, inside, positive_weight, negative_weight, pool)
            for direction in _candidate_directions(
                rows, positive_weight, negative_weight, rng, pool
            )
        )
        best = max(candidates, key=lambda candidate: candidate.gain)
        if best.gain <= cover.min_gain:
            break
        cell.append(best.half_space)
        is_retained = score(rows, *best.half_space, pool) >= 0
        positive_weight = positive_weight * is_retained
        negative_weight = negative_weight * is_retained
    if positive_weight.sum() - negative_weight.sum() <= cover.min_gain:
        return False
    cover.cells.append(cell)
    cover.positive_weight = cover.positive_weight - positive_weight
    return True


def _candidate_directions(
    rows: Rows,
    positive_weight: Floats,
    negative_weight: Floats,
    rng: np.random.Generator,
    pool: ThreadPool,
) -> Iterator[Floats]:
    """Yield the directions along which to look for a split.

    Of two splits with equal gain the earlier is used, so single features, which make the most
    readable rules, come first.
    """
    positive_mean, positive_std = _mean_and_std(rows, positive_weight, pool)
    negative_mean, negative_std = _mean_and_std(rows, negative_weight, pool)

    # The features whose distributions differ most between positive and negative rows.
    contrast = np.abs(positive_mean - negative_mean) + np.abs(positive_std - negative_std)
    contrast /= np.maximum(contrast + positive_std + negative_std, 1e-300)
    for j in np.argsort(-contrast, kind="stable")[:_N_AXIS_DIRECTIONS]:
        yield np.eye(1, rows.n_features, j)[0]

    total_variance = float((positive_std**2 + negative_std**2).sum())
    yield _svm_direction(rows, positive_weight, negative_weight, total_variance, pool)

    # The difference between a random positive and a random negative row.
    for _ in range(_N_PAIR_DIRECTIONS):
        signs = np.zeros(rows.n_samples)
        signs[rng.choice(np.flatnonzero(positive_weight))] = 1
        signs[rng.choice(np.flatnonzero(negative_weight))] = -1
        yield WeightedRows(rows, signs, pool).sum()

    # Along a random direction a single row is the most extreme, so some split has a gain.
    spread = positive_std + negative_std
    yield rng.standard_normal(rows.n_features) / np.where(spread, spread, 1)


def _mean_and_std(rows: Rows, sample_weight: Floats, pool: ThreadPool) -> tuple[Floats, Floats]:
    """Return the weighted mean and standard deviation of each feature."""
    weighted = WeightedRows(rows, sample_weight / sample_weight.sum(), pool)
    mean = weighted.sum()
    return mean, np.sqrt(np.maximum(weighted.sum_of_squares() - mean**2, 0))


def _svm_direction(
    rows: Rows,
    positive_weight: Floats,
    negative_weight: Floats,
    total_variance: float,
    pool: ThreadPool,
) -> Floats:
    """Return the weights of a roughly fitted linear SVM, with the two classes balanced."""
    balanced = positive_weight / positive_weight.sum() + negative_weight / negative_weight.sum()
    costs = 100 / (total_variance or 1.0) * balanced
    costs *= math.sqrt(np.count_nonzero(costs))
    y = np.where(positive_weight > 0, 1.0, -1.0)
    problem = Problem(rows, LossTerms(SQUARED_HINGE, y, costs), fit_intercept=True)
    steps = run_solvers(problem, problem.origin(), SolverSettings(tol=1e-2), pool)
    *_, last_step = islice(steps, _MAX_SVM_STEPS)
    return last_step.best.point.coef


def _best_half_space(
    rows: Rows,
    direction: Floats,
    inside: Integers,
    positive_weight: Floats,
    negative_weight: Floats,
    pool: ThreadPool,
) -> _HalfSpaceCandidate:
    """Return the best split of the rows ``inside`` the cell, with ±direction as its unit normal.

    The FOIL gain is the retained positive weight times the log of the factor by which the cell's
    precision grows.
    """
    projections = score(rows, direction, 0.0, pool)
    norm = float(np.linalg.norm(direction))
    ascending = inside[np.argsort(projections[inside])]
    best = _HalfSpaceCandidate(0.0, Hyperplane(direction, 0.0))
    for sign, order in ((1, ascending[::-1]), (-1, ascending)):
        # Split k retains the rows order[: k + 1].
        values = sign * projections[order]
        retained = positive_weight[order].cumsum()
        precision = np.maximum(retained / (retained + negative_weight[order].cumsum()), 1e-300)
        gains = (retained * np.log(precision / precision[-1]))[:-1]
        gains[np.isclose(values[:-1], values[1:], rtol=1e-13, atol=0)] = 0  # cannot split a tie
        k = int(gains.argmax())
        if gains[k] > best.gain + 1e-12 * min(1.0, retained[-1]):  # weights may all be tiny
            threshold = 0.5 * float(values[k] + values[k + 1])
            half_space = Hyperplane(sign * direction / norm, -threshold / norm)
            best = _HalfSpaceCandidate(float(gains[k]), half_space)
    return best


def _build_network(covers: list[_Cover], origin: Floats) -> NetworkModel:
    """Return the covers as three layers, on the features as they were before the shift."""
    cells = [(output, cell) for output, cover in enumerate(covers) for cell in cover.cells]
    half_spaces = [half_space for _, cell in cells for half_space in cell]
    # A layer cannot be empty, so one in which nothing was learnt gets an unconnected unit.
    half_spaces = half_spaces or [Hyperplane(np.zeros(len(origin)), 0.0)]
    and_coef = np.zeros((max(len(cells), 1), len(half_spaces)))
    or_coef = np.zeros((len(covers), len(and_coef)))
    first_unit = 0
    for k, (output, cell) in enumerate(cells):
        and_coef[k, first_unit : first_unit + len(cell)] = 1
        or_coef[output, k] = 1
        first_unit += len(cell)
    return NetworkModel(
        LinearModel(
            np.array([coef for coef, _ in half_spaces]),
            np.array([intercept - coef @ origin for coef, intercept in half_spaces]),
        ),
        LinearModel(and_coef, 0.5 - and_coef.sum(axis=1)),
        LinearModel(or_coef, np.full(len(covers), -0.5)),
    )

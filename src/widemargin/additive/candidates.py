"""The terms that a model could gain: finer steps of a curve, and two-way tables.

A candidate is scored by its evidence: the rise in the log marginal likelihood if it were added to
the quadratic model of the loss, ½·gᵀ(H + Λ)⁻¹g − ½·ln det(I + Λ⁻¹H). That takes two histograms,
and also picks the term's variance and its number of bands. The second part is the complexity
penalty. That of a table leaves out its two margins, which the model has already.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from scipy.linalg.lapack import dpbsv, dsygv

from widemargin.additive.axes import Column
from widemargin.additive.histograms import add_pair_sums
from widemargin.additive.problem import Point
from widemargin.additive.terms import Cells, Term, as_matrix, local_term, neighbour_penalty
from widemargin.core.types import Floats

_FINE_INTERVALS = 128
_BANDS = 6, 8, 16, 32
_COARSE_BANDS = 8  # those on which pairs are ranked
_SHORTLIST = 2  # times the number of pairs that may be added
_MIN_EVIDENCE = 3.0
_CURVE_INFLATION = 3.0  # of the variance: one Newton step understates a sharp peak
_MIN_GAIN = 1e-4  # as a share of the objective
# More bands must raise the evidence by the first share of itself, or the second of the objective.
_MIN_REFINEMENT = 0.2
_LARGE_GAIN = 0.01
_GAIN_PER_CELL = 0.03  # and by this much for each cell, since someone has to read them
_PRIOR_TO_DATA = 100 / 3.0 ** np.arange(10)  # ratios of the prior's precision to a mean cell's
_STEPS_BACK = 2


@dataclass(frozen=True, eq=False)
class _Candidate:
    """A term that could be added, at its best prior variance, with its values after one step."""

    cells: Cells
    evidence: float
    variance: float
    values: Floats
    step: int = 0
    """The place of its variance in the search."""
    coarser: "_Candidate | None" = None
    """The table with fewer bands, which is tried if this one has too many cells."""


class _Penalised:
    """A banded penalty Λ, and a diagonal Hessian H."""

    def __init__(self, penalty: Floats, diagonal: Floats) -> None:
        self._diagonal = diagonal
        self._penalty = penalty
        self._log_root = np.log(dpbsv(penalty, diagonal, lower=True)[0][0]).sum()

    def solve(self, variance: float, gradient: Floats) -> tuple[float, Floats]:
        """Return ½·ln det(I + Λ⁻¹H) and (H + Λ)⁻¹g, where Λ is divided by the variance."""
        matrix = self._penalty.copy(order="F")
        matrix[0] += variance * self._diagonal
        factor, values, _ = dpbsv(matrix, variance * gradient, lower=True, overwrite_ab=True)
        return float(np.log(factor[0]).sum() - self._log_root), values


def finer_steps(
    columns: Sequence[Column], point: Point, directions: Sequence[int], n_coef: int
) -> Iterator[Term]:
    """Yield finer steps for the free curves that they clearly help, within ``n_coef`` in all."""
    queue = [
        _score(Cells.of((at,), (column.knots(_FINE_INTERVALS),)), point.betas, point.curvatures)
        for at, column in enumerate(columns)
        if len(column.values) > 2 and not directions[at]
    ]
    for chosen in _select(queue, point, n_coef, len(queue)):
        yield local_term(chosen.cells, _CURVE_INFLATION * chosen.variance)


def tables(
    columns: Sequence[Column],
    point: Point,
    directions: Sequence[int],
    n_coef: int,
    n_pairs: int,
    taken: Collection[tuple[int, ...]],
) -> Iterator[Term]:
    """Yield tables for up to ``n_pairs`` new pairs that clearly help, within ``n_coef`` in all."""

    def scored(pair: tuple[int, ...], n_bands: int, near: int = 0) -> _Candidate:
        cells = Cells.of(pair, tuple(columns[at].bands(n_bands) for at in pair))
        return _score(cells, point.betas, point.curvatures, near)

    def table(pair: tuple[int, ...]) -> _Candidate:
        # The steps of a monotone table are dense, and too slow to solve for on a fine grid.
        most = _COARSE_BANDS if any(directions[at] for at in pair) else _BANDS[-1]
        best = scored(pair, _BANDS[0])
        for n_bands in (n for n in _BANDS[1:] if n <= most):
            finer = scored(pair, n_bands, best.step)
            needed = min(_MIN_REFINEMENT * best.evidence, _LARGE_GAIN * point.objective)
            needed = max(needed, _GAIN_PER_CELL * (finer.cells.size - best.cells.size))
            if finer.evidence < max(best.evidence + needed, _MIN_EVIDENCE):
                break
            best = replace(finer, coarser=best)
        return best

    ranked = _rank_pairs(columns, point.betas, point.curvatures)
    shortlist = [pair for pair in ranked if pair not in taken][: _SHORTLIST * n_pairs]
    queue = list(map(table, shortlist))
    for chosen in islice(_select(queue, point, n_coef, len(ranked)), n_pairs):
        saturates = _cross_trend(chosen, point.curvatures, directions) < 0
        yield local_term(chosen.cells, chosen.variance).monotone(directions, saturates=saturates)


def _select(
    queue: list[_Candidate], point: Point, n_coef: int, n_tried: int
) -> Iterator[_Candidate]:
    """Yield candidates, best first, each scored on the gradient that those before it leave.

    The selection is lazy (Minoux, 1978): only the leader is scored again. The more were tried, the
    more evidence it takes, since noise gives one in eᵏ of them an evidence of k. The more have been
    found, the less it takes, as in Benjamini and Hochberg's control of false discoveries.
    """
    betas = point.betas.copy()
    n_found = 0
    while queue := sorted(queue, key=lambda c: c.evidence):
        least = _MIN_EVIDENCE + math.log(n_tried / (n_found + 1))
        least = max(least, _MIN_GAIN * point.objective)
        leader = queue.pop()
        if leader.evidence < least:
            return
        cells = leader.cells
        if cells.size > n_coef:
            queue += [leader.coarser] if leader.coarser else []
            continue
        if n_found:
            again = _score(cells, betas, point.curvatures, leader.step)
            leader = replace(again, coarser=leader.coarser)
        if leader.evidence < max([least, *(c.evidence for c in queue)]):
            queue.append(leader)
            continue
        n_found += 1
        n_coef -= cells.size
        change = np.zeros(len(betas))
        cells.add_scores(leader.values, change)
        betas -= point.curvatures * change
        yield leader


def _cross_trend(table: _Candidate, curvatures: Floats, directions: Sequence[int]) -> float:
    """Return a number that is positive if a table's two monotone columns reinforce each other."""
    cells = table.cells
    if not all(directions[at] for at in cells.columns):
        return 0.0
    first, second = cells.axes
    by_cell = np.reshape([cells.sums(curvatures), table.values], (2, first.size, second.size))
    masses, values = by_cell[:, first.n_levels :, second.n_levels :]
    rows, columns = (
        directions[at] * (axis.positions - np.average(axis.positions, weights=margin + 1e-12))
        for at, axis, margin in zip(
            cells.columns, cells.axes, (masses.sum(axis=1), masses.sum(axis=0)), strict=True
        )
    )
    return float(rows @ (masses * values) @ columns)


def _score(cells: Cells, betas: Floats, curvatures: Floats, near: int = 0) -> _Candidate:
    """Return a candidate at its best variance. A curve's H is lumped on to its diagonal.

    The search for a table's variance starts just before the step ``near``.
    """
    gradient = cells.sums(betas)
    diagonal = cells.sums(curvatures)
    own = _Penalised(neighbour_penalty(cells.axes, cells.ridge), diagonal)
    is_table = len(cells.axes) == 2
    best = _Candidate(cells, -np.inf, 1.0, gradient)
    variances = 1 / (_PRIOR_TO_DATA * max(float(diagonal.mean()), 1e-6))
    first = max(near - _STEPS_BACK, 0) if is_table else 0
    of_margins = _margin_complexities(cells, diagonal, variances) if is_table else 0 * variances
    for step, variance in enumerate(variances.tolist()[first:], first):
        complexity, values = own.solve(variance, gradient)
        evidence = float(gradient @ values / 2 - complexity + of_margins[step])
        if evidence > best.evidence:
            best = _Candidate(cells, evidence, variance, values, step)
        elif is_table:  # a curve's evidence may dip and rise, if its rows are mostly one value
            break
    return best


def _margin_complexities(cells: Cells, diagonal: Floats, variances: Floats) -> Floats:
    """Return for each variance the complexity penalty of what the curves span of a table."""
    first, second = cells.axes
    by_cell = diagonal.reshape(first.size, second.size)
    # Along an axis on which a function is constant, only the ridge on its levels is left.
    ridges = [axis.n_levels / axis.size for axis in (first, second)]
    constant = diagonal.sum() / ((cells.ridge + sum(ridges)) * cells.size)
    doubled = -np.log1p(variances * constant)  # both margins include it
    for at, axis in enumerate(cells.axes):
        penalty = as_matrix(neighbour_penalty((axis,), cells.ridge + ridges[1 - at]))
        hessian = np.diag(by_cell.sum(axis=1 - at) * axis.size / cells.size)
        eigenvalues = dsygv(hessian, penalty, jobz="N")[0]
        doubled += np.log1p(np.outer(variances, eigenvalues)).sum(axis=1)
    return np.asarray(doubled / 2)


def _rank_pairs(
    columns: Sequence[Column], betas: Floats, curvatures: Floats
) -> list[tuple[int, ...]]:
    """Return all pairs of columns, by the evidence for a coarse table of independent cells."""
    axes = [column.bands(_COARSE_BANDS) for column in columns]
    codes = np.stack([axis.codes for axis in axes])
    size = max(axis.size for axis in axes)
    total = max(float(curvatures.sum()), 1e-6)
    variances = size**2 / total / _PRIOR_TO_DATA[:8:2, None, None, None]
    evidence: dict[tuple[int, ...], float] = {}
    for first in range(1, len(columns)):
        sums = np.zeros((first, size, size, 2))
        add_pair_sums(codes, betas, curvatures, first, sums)
        spreads = 1 + variances * sums[..., 1]
        by_cell = variances * sums[..., 0] ** 2 / spreads - np.log(spreads)
        for second, value in enumerate(by_cell.sum(axis=(2, 3)).max(axis=0).tolist()):
            evidence[second, first] = value
    return sorted(evidence, key=lambda pair: -evidence[pair])

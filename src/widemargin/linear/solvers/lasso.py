"""The step of the proximal Newton method: a quadratic model of the risk, under the true penalty.

Over some of the columns, with curvatures θ, it finds the weights z and the shift Δb that minimise

    −pull·Δw − imbalance·Δb + ½·Σ θᵢ(xᵢ·Δw + Δb)² + l1·‖z‖₁ + ½·l2·‖z‖²,    where Δw = z − w.

Δb is eliminated, which centres the columns. The rest is coordinate descent. Over many columns it
goes by their values, with Anderson's extrapolation (Bertrand and Massias, 2021). Over few it goes
by their Gram matrix, and solves exactly for the weights that are not zero, whatever their scales.
"""

import math
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import cho_solve

from widemargin.core.types import Floats, Integers
from widemargin.linear.hessian import cholesky
from widemargin.linear.penalty import Penalty, soft_threshold
from widemargin.numerics.columns import as_matrix, without_rows
from widemargin.numerics.jit import inline, inline_sum, jit
from widemargin.numerics.matvec import WeightedRows, score
from widemargin.numerics.rows import Rows, dot, entry, span
from widemargin.numerics.shuffle import shuffle
from widemargin.numerics.threads import ThreadPool
from widemargin.numerics.validation import as_rows

_ALWAYS_GRAM, _NEVER_GRAM = 64, 2048
_MEMORY = 5  # sweeps between extrapolations
_MOST_ROUNDS = 20
_GAIN = 0.1
_DAMPING = 1e-12


class WorkingSet:
    """Some columns, as rows."""

    def __init__(self, numbers: Integers, columns: Rows, pool: ThreadPool) -> None:
        self.numbers, self.columns, self._pool = numbers, columns, pool
        self._seed = 0
        self.wants_gram = len(numbers) <= _ALWAYS_GRAM

    def shuffle(self, order: Integers) -> None:
        self._seed = shuffle(order, self._seed)

    def pull(self, multipliers: Floats) -> Floats:
        return score(self.columns, multipliers, 0.0, self._pool)

    def times(self, step: Floats) -> Floats:
        return WeightedRows(self.columns, step, self._pool).sum()

    def gram(self, curvatures: Floats, centre: Floats) -> Floats:
        lower = np.tril(WeightedRows(self._rows, curvatures, self._pool).gram(centre))
        return lower + np.tril(lower, -1).T

    @cached_property
    def _rows(self) -> Rows:
        matrix: Any = as_matrix(self.columns).T
        return as_rows(matrix if isinstance(matrix, np.ndarray) else matrix.tocsr(), self._pool)


class Lasso:
    """The model for one set of curvatures, ready for any pull."""

    def __init__(
        self,
        working: WorkingSet,
        curvatures: Floats,
        penalty: Penalty,
        free_intercept: bool,
        pool: ThreadPool,
    ) -> None:
        self._working, self._curvatures, self._penalty, self._pool = (
            working,
            curvatures,
            penalty,
            pool,
        )
        self._mass = (float(curvatures.sum()) or 1.0) if free_intercept else math.inf
        self._sums, squares = np.empty((2, len(working.numbers)))
        self._columns = without_rows(working.columns, curvatures)
        _sum_columns(self._columns, curvatures, self._sums, squares)
        self._centre = self._sums / self._mass
        # Where the risk is flat, a weight takes a long step, and the line search cuts it short.
        self._least_bends = _DAMPING * (squares + squares.mean()) + 1e-100
        self._bends = np.maximum(squares - self._sums * self._centre, self._least_bends)

    def solve(
        self, weights: Floats, pull: Floats, imbalance: float, violation: float, gap: float
    ) -> tuple[Floats, float]:
        """Return Δw and Δb, the more exactly the smaller the fit's ``gap`` already is."""
        pull, moved = pull - imbalance * self._centre, weights.copy()
        if self._working.wants_gram:
            self._by_gram(moved, pull, _GAIN * violation)
        elif not self._by_columns(weights, moved, pull, min(max(0.4 * gap, 0.02), 0.3)):
            self._working.wants_gram = len(weights) <= _NEVER_GRAM
        step = moved - weights
        return step, imbalance / self._mass - float(self._centre @ step)

    def _by_columns(self, weights: Floats, z: Floats, pull: Floats, looseness: float) -> bool:
        """Sweep until the gains dwindle, by Nash's test, and say whether they did."""
        columns, theta = self._columns, self._curvatures
        bent, trail = np.zeros(columns.n_features), np.empty((_MEMORY + 1, len(z)))
        fall, sweeps = 0.0, 0
        for _ in range(_MOST_ROUNDS):
            self._pool.raise_if_cancelled()
            chosen = np.arange(len(z))
            for sweep in range(len(trail)):
                if sweep < 2:  # the sweeps that are extrapolated must share one order
                    self._working.shuffle(chosen)
                shift = float(self._centre @ (z - weights))
                gain = _sweep(
                    columns,
                    chosen,
                    theta,
                    self._bends,
                    self._sums,
                    self._centre,
                    self._penalty,
                    pull,
                    z,
                    bent,
                    shift,
                )
                fall, sweeps = fall + gain, sweeps + 1
                if sweeps * gain <= looseness * fall:
                    return True
                trail[sweep], chosen = z, chosen[z[chosen] != 0] if sweep == 0 else chosen
            self._extrapolate(trail, weights, pull, z, bent)
        return False

    def _extrapolate(
        self, trail: Floats, weights: Floats, pull: Floats, z: Floats, bent: Floats
    ) -> None:
        """Jump to the mix of the last iterates whose moves cancel, if it is better."""
        moves = np.diff(trail, axis=0)
        with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
            mix = np.linalg.solve(moves @ moves.T, np.ones(_MEMORY))
            guess = mix / mix.sum() @ trail[1:]
            guess[~(guess * z > 0)] = 0
            leap = guess - z
            changes = WeightedRows(self._columns, leap, self._pool).sum()
            shift, further = float(self._centre @ (z - weights)), float(self._sums @ leap)
            rise = changes @ (bent + 0.5 * self._curvatures * changes) - pull @ leap
            rise -= further * (shift + 0.5 * further / self._mass)
            rise += self._penalty.l1 * (np.abs(guess) - np.abs(z)).sum()
            if rise + 0.5 * self._penalty.l2 * leap @ (guess + z) < 0:
                z[:] = guess
                bent += self._curvatures * changes

    @cached_property
    def _gram(self) -> Floats:
        gram = self._working.gram(self._curvatures, self._centre)
        np.fill_diagonal(gram, np.where(gram.diagonal() > 0, gram.diagonal(), self._least_bends))
        return gram

    def _by_gram(self, z: Floats, pull: Floats, goal: float) -> None:
        gram, (l1, l2) = self._gram, self._penalty
        for _ in range(5 * _MOST_ROUNDS):
            self._pool.raise_if_cancelled()
            if _sweep_gram(gram, self._penalty, pull, z) <= goal:
                return
            if len(free := np.flatnonzero(z)):
                factor = cholesky(gram[np.ix_(free, free)], l2)
                step = cho_solve(factor, pull[free] - l2 * z[free] - l1 * np.sign(z[free]))
                # The step holds only until the first weight reaches zero.
                shares = -step / z[free]
                if shares.max() > 1:
                    step /= shares.max()
                    step[shares.argmax()] = -z[free[shares.argmax()]]
                z[free] += step
                pull -= step @ gram[free]


@inline
def _best_weight(penalty: Penalty, z: float, pull: float, bend: float) -> float:
    return soft_threshold(bend * z + pull, penalty.l1) / (bend + penalty.l2)


@jit
def _sum_columns(columns: Rows, theta: Floats, sums: Floats, squares: Floats) -> None:
    for j in range(columns.n_samples):
        sums[j], squares[j] = _moments(columns, j, theta)


@inline_sum
def _moments(columns: Rows, j: int, theta: Floats) -> tuple[float, float]:
    start, count = span(columns, j)
    total = squares = 0.0
    for k in range(count):
        i, x = entry(columns, start, k)
        total += theta[i] * x
        squares += theta[i] * x * x
    return total, squares


@jit
def _sweep(
    columns: Rows,
    chosen: Integers,
    theta: Floats,
    bends: Floats,
    sums: Floats,
    centre: Floats,
    penalty: Penalty,
    pull: Floats,
    z: Floats,
    bent: Floats,
    shift: float,
) -> float:
    """Keep ``bent`` = θ·XΔw and ``shift`` = centre·Δw, and return the least that was gained."""
    gain = 0.0
    for j in chosen:
        left = pull[j] - dot(columns, j, bent) + sums[j] * shift
        change = _best_weight(penalty, z[j], left, bends[j]) - z[j]
        if change != 0.0:
            z[j] += change
            shift += centre[j] * change
            gain += 0.5 * change * change * (bends[j] + penalty.l2)
            start, count = span(columns, j)
            for k in range(count):
                i, x = entry(columns, start, k)
                bent[i] += change * x * theta[i]
    return gain


@jit
def _sweep_gram(gram: Floats, penalty: Penalty, pull: Floats, z: Floats) -> float:
    worst = 0.0
    for j in range(len(gram)):
        line = gram[j]
        change = _best_weight(penalty, z[j], pull[j], line[j]) - z[j]
        if change != 0.0:
            z[j] += change
            worst = max(worst, abs(change) * (line[j] + penalty.l2))
            for k in range(len(z)):
                pull[k] -= change * line[k]
    return worst

"""Kernel regression (Nadaraya and Watson, 1964): a mean of all the targets, weighted by nearness.

A row at distance d weighs exp(−d²/2h²). The nearest row's d² is taken off first, which changes no
ratio, and keeps a far query from dividing zero by zero.

With few columns and many rows, a kd-tree leaves out each box whose rows all weigh so little that,
were every row as light, they would be under a share ``tol`` of the weight found so far. What is
left out is then under ``tol`` of the total, and the prediction is off by under ``tol`` times y's
range.
"""

import math
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from widemargin.core.types import Floats, Integers, Matrix
from widemargin.kernels.functions import Kernel
from widemargin.kernels.vectors import InputTransform
from widemargin.neighbors.distances import distance
from widemargin.neighbors.kd_tree import MAX_DEPTH, Tree, build_tree, floor_of, in_leaf_order
from widemargin.numerics.jit import inline, inline_sum, jit
from widemargin.numerics.simd import exp_negative
from widemargin.numerics.threads import ThreadPool, thread_pool
from widemargin.numerics.validation import as_rows

MAX_TREE_WIDTH = 6

_LEAF = 128
_BLOCK_CELLS = 2**19
_FEW_COLUMNS = 16
_FINE = math.log(2) / 4
_MOST_DOUBT = 1e-10


@dataclass(frozen=True, eq=False)
class KernelRegressionModel:
    rows: Any
    """Dense or CSR."""
    targets: Floats
    sample_weight: Floats
    bandwidth: float
    tol: float
    """Above zero for the tree."""

    def __post_init__(self) -> None:
        if (
            not isinstance(self.rows, np.ndarray | csr_array)
            or self.rows.ndim != 2
            or self.rows.dtype not in (np.float32, np.float64)
        ):
            raise ValueError("kernel regression needs a matrix of rows")
        if {self.targets.shape, self.sample_weight.shape} != {self.rows.shape[:1]} or not len(
            self.targets
        ):
            raise ValueError("each row needs a target and a weight")
        if not (1e-150 < self.bandwidth < 1e150 and (self.sample_weight > 0).all()):
            raise ValueError("the bandwidth or a weight is out of range")
        if self.tol and not isinstance(self.rows, np.ndarray):
            raise ValueError("the tree needs dense rows")

    def __getstate__(self) -> dict[str, Any]:
        return {part.name: getattr(self, part.name) for part in fields(self)}

    @property
    def n_features(self) -> int:
        return int(self.rows.shape[1])

    @property
    def rows_kept(self) -> int:
        return len(self.targets)

    @property
    def n_scores(self) -> int:
        return 1

    def scores(self, X: Matrix) -> Floats:
        with thread_pool(None) as pool:
            return self.predict(X, np.array([self.bandwidth]), pool)

    def predict(
        self, X: Any, bandwidths: Floats, pool: ThreadPool, *, leave_out_matches: bool = False
    ) -> Floats:
        """Return a column for each bandwidth. Without a row's exact matches, it may be NaN."""
        X = self._like_rows(X)
        means, gammas = np.empty((X.shape[0], len(bandwidths))), 0.5 / bandwidths**2
        (self._by_tree if self.tol else self._by_blocks)(X, gammas, leave_out_matches, means, pool)
        return means

    def shares(self, X: Matrix) -> Floats:
        """Return for each query the part that each row has in its mean."""
        weights, pool = np.zeros((X.shape[0], len(self.targets))), ThreadPool()
        _measure_below(as_rows(self._like_rows(X), pool), 0, as_rows(self.rows, pool), 0.0, weights)
        _fade_lines(weights, 0.5 / self.bandwidth**2)
        weights *= self.sample_weight
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    def _like_rows(self, X: Any) -> Any:
        X = (
            X[:, : self.n_features] if X.shape[1] > self.n_features else X
        )  # that adds alike to every d²
        if isinstance(self.rows, np.ndarray) == isinstance(X, np.ndarray):
            return X
        return csr_array(X) if isinstance(X, np.ndarray) else X.toarray()

    def _by_blocks(
        self, X: Matrix, gammas: Floats, skip: bool, means: Floats, pool: ThreadPool
    ) -> None:
        rows, asked, height = (
            as_rows(self.rows, pool),
            as_rows(X, pool),
            6 + _BLOCK_CELLS // len(self.targets),
        )
        points: Any = self._points(pool)
        sums = np.array([self.sample_weight, self.sample_weight * self.targets])

        def job(share: slice) -> None:
            for start in range(share.start, share.stop, height):
                pool.raise_if_cancelled()
                numbers = np.arange(start, min(start + height, share.stop))
                squares, doubt = np.zeros((len(numbers), rows.n_samples)), math.inf
                if points:
                    some: Any = vars(self)["_frame"].place(X, numbers, np.float64, pool.serial())
                    some.fill(points, slice(0, rows.n_samples), squares)
                    squares *= -2
                    squares += some.squared_norms[:, None] + points.squared_norms
                    doubt = 4 * (some.traits.error + points.traits.error)
                # Products will do but for near matches, unless the bandwidth is too fine.
                _measure_below(
                    asked,
                    start,
                    rows,
                    doubt if doubt * gammas.max() < _MOST_DOUBT else math.inf,
                    squares,
                )
                _average(
                    squares,
                    sums,
                    gammas,
                    skip,
                    np.empty(rows.n_samples),
                    means[start : start + len(numbers)],
                )

        pool.run(
            job,
            asked.n_samples,
            asked.n_samples * (rows.n_samples * len(gammas) + rows.values.size / 16),
        )

    def _points(self, pool: ThreadPool) -> Any:
        if self.n_features >= _FEW_COLUMNS and "_frame" not in vars(self):
            frame = InputTransform(Kernel("linear"), self.rows)
            points = frame.place(self.rows, np.arange(len(self.targets)), np.float64, pool)
            vars(self).update(_prepared=points.prepared(pool), _frame=frame)
        return vars(self).get("_prepared")

    def _by_tree(self, X: Any, gammas: Floats, skip: bool, means: Floats, pool: ThreadPool) -> None:
        if "_tree" not in vars(self):
            tree = build_tree(self.rows, pool, _LEAF)
            sums = np.array([self.sample_weight, self.sample_weight * self.targets])[:, tree.rows]
            vars(self)["_tree"] = (
                tree,
                np.ascontiguousarray(tree.points.T),
                np.ascontiguousarray(sums),
            )
        (tree, columns, sums), asked = (
            vars(self)["_tree"],
            np.require(X, np.float64, ["C", "WRITEABLE"]),
        )
        order, share_left_out = (
            in_leaf_order(tree, asked, pool),
            self.tol / self.sample_weight.sum(),
        )

        def job(share: slice) -> None:
            stack, scratch = np.empty(MAX_DEPTH, np.int64), np.empty((4, max(_LEAF, MAX_DEPTH)))
            for k, gamma in enumerate(gammas):
                waiting = order[share]
                while len(waiting):
                    pool.raise_if_cancelled()
                    done = _walk(
                        tree,
                        columns,
                        sums,
                        asked,
                        waiting,
                        gamma,
                        share_left_out,
                        skip,
                        means[:, k],
                        stack,
                        scratch,
                    )
                    waiting = waiting[done:]

        pool.run(job, len(asked), min(len(asked) * 10_000, pool.workers * 2**24))


def choose_bandwidth(smoother: KernelRegressionModel, sample: Integers, pool: ThreadPool) -> float:
    """Return the bandwidth with the least leave-one-out error on some rows.

    A row's exact copies are left out with it. Otherwise they would predict one another, and the
    bandwidth would collapse to zero.
    """
    X, y, weights = smoother.rows[sample], smoother.targets[sample], smoother.sample_weight[sample]

    def errors(logs: Any) -> Floats:
        means = smoother.predict(X, np.exp(np.atleast_1d(logs)), pool, leave_out_matches=True)
        return np.asarray(np.average((means - y[:, None]) ** 2, axis=0, weights=weights))

    spread = _spread(smoother.rows)
    if not spread > 0:
        return 1.0
    # From below the spacing of rows along a line, up to where all rows weigh alike.
    logs = math.log(spread) + math.log(2) * np.arange(-len(smoother.targets).bit_length() - 2, 4)
    found = _rising_until_worse(errors, logs) if smoother.tol else errors(logs)
    best = logs[np.flatnonzero(found <= found.min() * (1 + 1e-9))[-1]]
    logs = best + _FINE * np.arange(-3, 4)
    at = int((found := errors(logs)).argmin().clip(1, len(logs) - 2))
    before, least, after = found[at - 1 : at + 2]
    bend = before - 2 * least + after  # of the parabola through the best three
    shift = np.clip(0.5 * (before - after) / bend, -1, 1) if bend > 1e-12 * least else 0.0
    return math.exp(logs[at] + _FINE * shift)


def _rising_until_worse(errors: Any, logs: Floats) -> Floats:
    """Through the tree a wide bandwidth is dear, so stop at the first that is clearly too wide."""
    found: list[float] = []
    for log in logs:
        found.append(errors(log)[0])
        if found[-1] > 1.02 * min(found):
            break
    return np.array(found)


def _spread(X: Any) -> float:
    """Return the diagonal of the rows' box."""
    sides = X.max(axis=0).astype(np.float64) - X.min(axis=0)
    return float(np.linalg.norm(sides if isinstance(sides, np.ndarray) else sides.data))


@jit
def _measure_below(asked: Any, first: int, rows: Any, limit: float, squares: Floats) -> None:
    for q in range(len(squares)):
        line = squares[q]
        for j in range(len(line)):
            if line[j] <= limit:
                line[j] = distance(asked, first + q, rows, j, False)


@jit
def _average(
    squares: Floats, sums: Floats, gammas: Floats, skip: bool, weights: Floats, means: Floats
) -> None:
    for q in range(len(squares)):  # iterating over lines would hide that they are contiguous
        nearest = _least(squares[q], skip)
        for k, gamma in enumerate(gammas):
            _fade(squares[q], nearest, gamma, weights)
            mass, total = _add_up(weights, sums[0], sums[1])
            means[q, k] = total / mass


@jit
def _fade_lines(squares: Floats, gamma: float) -> None:
    for q in range(len(squares)):
        _fade(squares[q], _least(squares[q], False), gamma, squares[q])


@inline_sum
def _least(squares: Floats, skip: bool) -> float:
    """Return the least, having first put exact matches out of reach if they are to be skipped."""
    least = np.inf
    for j in range(len(squares)):
        squares[j] = np.inf if skip and squares[j] == 0 else squares[j]
        least = min(least, squares[j])
    return least


@inline
def _fade(squares: Floats, nearest: float, gamma: float, weights: Floats) -> None:
    """This has a loop of its own, since within a sum it would not use vector instructions."""
    for j in range(len(squares)):
        weights[j] = exp_negative(gamma * (squares[j] - nearest))


@inline_sum
def _add_up(weights: Floats, row_weights: Floats, products: Floats) -> tuple[float, float]:
    mass = total = 0.0
    for j in range(len(weights)):
        mass, total = mass + weights[j] * row_weights[j], total + weights[j] * products[j]
    return mass, total


@jit
def _walk(
    tree: Tree,
    columns: Floats,
    sums: Floats,
    queries: Floats,
    order: Integers,
    gamma: float,
    share_left_out: float,
    skip: bool,
    means: Floats,
    nodes: Integers,
    scratch: Floats,
) -> int:
    """Predict queries in order until a moment's work is done, and return how many."""
    floors, corner, work = scratch[0], scratch[1, : len(columns)], 0
    for done, q in enumerate(order):
        query, nearest, mass, total, reach = queries[q], np.inf, 0.0, 0.0, np.inf
        nodes[0], floors[0], waiting = 1, 0.0, 1
        while waiting:
            waiting -= 1
            node = nodes[waiting]
            if floors[waiting] > reach:
                continue
            if 2 * node < len(tree.spans):
                left = floor_of(tree, 2 * node, query, corner, False)
                right = floor_of(tree, 2 * node + 1, query, corner, False)
                nodes[waiting], floors[waiting] = 2 * node + (left <= right), max(left, right)
                nodes[waiting + 1], floors[waiting + 1] = (
                    2 * node + (left > right),
                    min(left, right),
                )
                waiting += 2
                continue
            start, stop = tree.spans[node, 0], tree.spans[node, 1]
            squares, work = scratch[2, : stop - start], work + stop - start
            _fill_squares(columns, start, query, squares)
            least = _least(squares, skip) if skip or floors[waiting] < nearest else nearest
            if least < nearest:
                fading = exp_negative(gamma * (nearest - least))
                nearest, mass, total = least, mass * fading, total * fading
            if nearest < np.inf:
                weights = scratch[3, : stop - start]
                _fade(squares, nearest, gamma, weights)
                more_mass, more = _add_up(weights, sums[0, start:], sums[1, start:])
                mass, total = mass + more_mass, total + more
                reach = nearest - math.log(share_left_out * mass) / gamma
        means[q] = total / mass
        if work > 2**25:
            return done + 1
    return len(order)


@inline_sum
def _fill_squares(columns: Floats, start: int, query: Floats, squares: Floats) -> None:
    for j in range(len(squares)):
        squares[j] = 0.0
    for k in range(len(query)):
        column, value = columns[k, start:], query[k]
        for j in range(len(squares)):
            squares[j] += (column[j] - value) * (column[j] - value)

"""The compiled epochs of `dual_cd`.

Once epochs make slow progress, each starts from an extrapolation of the last two. The momentum
grows as Nesterov's does, and restarts whenever the dual objective falls (O'Donoghue and Candès,
2015). Since v is linear in β, extrapolating reads no rows. A multiplier that it takes out of its
box is put back when the epoch reaches its row.
"""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from widemargin.core.types import Floats, Integers
from widemargin.linear.penalty import soft_threshold
from widemargin.linear.problem import LossTerms
from widemargin.numerics import losses
from widemargin.numerics.jit import inline, inline_sum, jit
from widemargin.numerics.prefetch import prefetch
from widemargin.numerics.rows import Rows, add_scaled, dot, entry, prefetch_row, prefetch_span, span
from widemargin.numerics.shuffle import shuffle

# Prefetch distances, in rows: for a row's values, and before that for where they are stored.
_PREFETCH_VALUES = 5
_PREFETCH_SPAN = 12

_SHRINKING_FACTOR = 0.7  # times the root-mean-square KKT violation
_EPOCH_OVERHEAD = 4  # what starting an epoch costs, in rows
_SLOW_RATIO = 0.5  # of one epoch's gap to that of the one before, above which momentum helps
_MOMENTUM_DELAY = 4  # after k epochs without a restart, the momentum is k / (k + this)

_STATUS = np.dtype(
    [
        ("seed", np.int64),
        ("n_active", np.int64),
        ("streak", np.int64),  # epochs since the momentum restarted
        ("intercept", np.float64),
        ("multiplier_sum", np.float64),
        ("shrinking_threshold", np.float64),  # the KKT slack above which a row is dropped
        ("gap", np.float64),  # of the visited rows, as each was reached
        ("previous_gap", np.float64),
        ("rows_increase", np.float64),  # of their terms of the Lagrangian, over the last epoch
    ]
)

Status: TypeAlias = Any
"""The scalars that epochs change: a NumPy record, which compiled code takes by reference."""


class RowSums(NamedTuple):
    """Sums over the rows that were visited."""

    n_kept: int
    gap: float
    n_violations: int
    squared_violations: float
    multiplier_change: float
    increase: float
    """That of the rows' terms of the Lagrangian, since the last epoch ended."""


class DualState(NamedTuple):
    """The arrays that epochs change, and the constants of the map from β to w and b."""

    order: Integers
    """It begins with the indices of the active rows."""
    beta: Floats
    v: Floats
    """w itself. Under L1 it holds pairs (vⱼ, sⱼ), and wⱼ = soft_threshold(vⱼ, l1)·sⱼ."""
    previous_beta: Floats
    previous_v: Floats
    """Where the epoch before the last ended. It is empty if there is to be no momentum."""
    l1: float
    rho: float


def initial_status(seed: int, n_active: int, intercept: float) -> Status:
    fields = seed, n_active, 0, intercept, 0.0, math.inf, math.inf, math.inf, 0.0
    return np.array([fields], _STATUS).view(np.recarray)[0]


@jit
def run_epochs(
    rows: Rows, terms: LossTerms, state: DualState, status: Status, goal: float, max_visits: int
) -> int:
    """Run epochs until one's gap is within the goal, and return how many rows they visited."""
    n_visits = 0
    while True:
        begin_epoch(rows, state, status)
        n_visits += int(status.n_active) + _EPOCH_OVERHEAD
        order = state.order[: status.n_active]
        sums = RowSums(*update_rows(rows, terms, state, status, order, state.v, 1))
        end_epoch(state, status, sums)
        if n_visits >= max_visits or not status.gap > goal:
            return n_visits


@jit
def begin_epoch(rows: Rows, state: DualState, status: Status) -> None:
    """Apply the momentum, and shuffle the active rows."""
    active_values = status.n_active * rows.values.size / rows.n_samples
    is_slow = status.streak > 0 or status.gap > _SLOW_RATIO * status.previous_gap
    if is_slow and 0 < len(state.previous_v) < active_values and status.gap < math.inf:
        if status.streak > 0 and not status.rows_increase > _penalty_increase(state):
            status.streak = 0
        _extrapolate(state, status, status.streak / (status.streak + _MOMENTUM_DELAY))
        status.streak += 1
    else:
        status.streak = 0
    status.seed = shuffle(state.order[: status.n_active], status.seed)


@jit
def update_rows(
    rows: Rows,
    terms: LossTerms,
    state: DualState,
    status: Status,
    order: Integers,
    v: Floats,
    n_copies: int,
) -> tuple[int, float, int, float, float, float]:
    """Update the rows in ``order`` on a copy of v, and return the fields of `RowSums`.

    The rows that stay active are moved to the front of ``order``.
    """
    loss, y, costs, epsilon = terms
    beta = state.beta
    intercept = first_intercept = status.intercept
    has_momentum = status.streak > 0
    shrinking_threshold = status.shrinking_threshold
    n_kept = n_violations = 0
    gap = squared_violations = total_change = increase = 0.0
    for position in range(len(order)):
        if position + _PREFETCH_SPAN < len(order):
            i = order[position + _PREFETCH_SPAN]
            prefetch_span(rows, i)
            prefetch(rows.squared_norms, i)
            prefetch(beta, i)
            prefetch(state.previous_beta if has_momentum else beta, i)
            prefetch(y, i)
            prefetch(costs, i)
            prefetch_row(rows, order[position + _PREFETCH_VALUES])
        i = order[position]
        if state.l1:
            score, squared_norm = _thresholded_dot(rows, i, v, state.l1)
        else:
            score = dot(rows, i, v)
            squared_norm = rows.squared_norms[i]
        score += intercept
        feasible = losses.nearest_feasible(loss, y[i], costs[i], beta[i])
        slack = losses.kkt_slack(loss, y[i], costs[i], feasible, score, epsilon)
        has_violation = slack < 0.0
        if has_violation:
            gap += _row_gap(loss, y[i], costs[i], feasible, score, epsilon)
            n_violations += 1
            squared_violations += slack * slack
        if has_violation or feasible != beta[i]:
            prox = n_copies * (squared_norm + state.rho)
            new_beta, _ = losses.dual_step(loss, y[i], costs[i], beta[i], score, prox, epsilon)
            change = new_beta - beta[i]
            beta[i] = new_beta
            if state.l1:
                _add_scaled_to_pairs(rows, i, n_copies * change, v)
            else:
                add_scaled(rows, i, n_copies * change, v)
            intercept += n_copies * change * state.rho
            total_change += change
        step = beta[i] - state.previous_beta[i] if has_momentum else 0.0
        ridge, _, _ = losses.box(loss, y[i], costs[i])
        increase += step * (y[i] - first_intercept - ridge * (beta[i] - 0.5 * step))
        increase -= epsilon * (abs(beta[i]) - abs(beta[i] - step))
        order[n_kept] = i
        n_kept += slack <= shrinking_threshold or step != 0.0  # v's momentum includes that step
    return n_kept, gap, n_violations, squared_violations, total_change, increase


@jit
def end_epoch(state: DualState, status: Status, sums: RowSums) -> None:
    """Record an epoch's sums, and move the centre of the intercept's proximal term."""
    status.n_active = sums.n_kept
    status.previous_gap = status.gap
    status.gap = sums.gap
    status.rows_increase = sums.increase
    status.shrinking_threshold = _shrinking_threshold(sums.n_violations, sums.squared_violations)
    status.multiplier_sum += sums.multiplier_change
    status.intercept += state.rho * (sums.multiplier_change + status.multiplier_sum)


@jit
def unshrink(terms: LossTerms, state: DualState, status: Status, scores: Floats) -> None:
    """Choose the active rows, and sum the gap, from all the rows. The scores are overwritten."""
    loss, y, costs, epsilon = terms
    slacks = scores
    n_violations = n_active = 0
    gap = squared_violations = 0.0
    for i in range(len(y)):
        gap += _row_gap(loss, y[i], costs[i], state.beta[i], scores[i], epsilon)
        slacks[i] = losses.kkt_slack(loss, y[i], costs[i], state.beta[i], scores[i], epsilon)
        n_violations += slacks[i] < 0.0
        squared_violations += min(slacks[i], 0.0) ** 2
    threshold = _shrinking_threshold(n_violations, squared_violations)
    for i in range(len(y)):
        state.order[n_active] = i
        n_active += slacks[i] <= threshold
    status.n_active = n_active
    status.streak = 0
    status.shrinking_threshold = threshold
    status.gap = gap


@inline
def _shrinking_threshold(n_violations: int, squared_violations: float) -> float:
    return _SHRINKING_FACTOR * math.sqrt(squared_violations / max(n_violations, 1))


@inline
def _row_gap(loss: int, y: float, cost: float, beta: float, score: float, epsilon: float) -> float:
    """Return one row's term of the duality gap, or for the log loss an estimate of it."""
    if loss == losses.LOG_LOSS and cost > 0.0:  # a χ² divergence takes no logarithms
        p = y * beta / cost
        q = y * losses.negative_gradient(loss, y, score)
        return 2.0 * cost * (p - q) ** 2 / max((p + q) * (2.0 - p - q), 1e-300)
    risk = cost * losses.value(loss, y, score, epsilon) if cost < math.inf else 0.0
    return abs(risk + beta * score - losses.dual_value(loss, y, cost, beta, epsilon))


@inline_sum
def _penalty_increase(state: DualState) -> float:
    """Return how much ½‖v‖² has risen over the last epoch."""
    increase = 0.0
    for j in range(len(state.v)):
        increase += 0.5 * (state.v[j] + state.previous_v[j]) * (state.v[j] - state.previous_v[j])
    return increase


@inline
def _extrapolate(state: DualState, status: Status, momentum: float) -> None:
    for j in range(len(state.v)):
        _move_on(state.v, state.previous_v, j, momentum)
    total_change = 0.0
    for i in state.order[: status.n_active]:
        total_change += _move_on(state.beta, state.previous_beta, i, momentum)
    status.multiplier_sum += total_change
    status.intercept += state.rho * total_change


@inline
def _move_on(values: Floats, previous: Floats, k: int, momentum: float) -> float:
    """Add a fraction of an entry's last step to it, and return the change."""
    change: float = momentum * (values[k] - previous[k])
    previous[k] = values[k]
    values[k] += change
    return change


@inline_sum
def _thresholded_dot(rows: Rows, i: int, pairs: Floats, l1: float) -> tuple[float, float]:
    """Return xᵢ·w, and an upper bound on its derivative in βᵢ."""
    start, n_values = span(rows, i)
    total = squared_norm = 0.0
    for k in range(n_values):
        j, x = entry(rows, start, k)
        offset = np.uint64(2) * j
        scaled = x * pairs[offset + np.uint64(1)]
        total += scaled * soft_threshold(pairs[offset], l1)
        squared_norm += scaled * x
    return total, squared_norm


@inline_sum
def _add_scaled_to_pairs(rows: Rows, i: int, scale: float, pairs: Floats) -> None:
    start, n_values = span(rows, i)
    for k in range(n_values):
        j, x = entry(rows, start, k)
        pairs[np.uint64(2) * j] += scale * x

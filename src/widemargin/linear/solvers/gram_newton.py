"""Newton's method for one output and few features, with the Hessian kept as a Gram matrix.

The multipliers β − θ·Δscore that a Newton step predicts satisfy the dual's conditions on Xᵀβ
exactly. So the duality gap can be predicted from the scores, without a pass over X, and the true
gap is computed only when it promises to be small enough.

Under an L1 penalty each step solves a lasso (Lee, Sun and Saunders, 2014), and of many dense
features only a working set takes part.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from widemargin.core.deadline import is_overdue
from widemargin.core.types import Floats, Integers
from widemargin.linear.problem import Iterate, LossTerms, PrimalDual, Problem, sum_terms
from widemargin.linear.solvers import prox_newton
from widemargin.linear.solvers.quadratic_model import QuadraticModel
from widemargin.linear.solvers.smoothed_risk import SmoothedRisk
from widemargin.numerics import losses
from widemargin.numerics.columns import as_matrix
from widemargin.numerics.jit import inline_sum, jit
from widemargin.numerics.rows import Dense
from widemargin.numerics.threads import WORK_PER_CALL, ThreadPool
from widemargin.numerics.validation import as_rows

# The true gap is computed at least this often, so that limits and the history see progress.
_MAX_NEWTON_STEPS = 16
_MAX_WORK = 16 * WORK_PER_CALL

_ALWAYS_WHOLE_FEATURES = 64
# The first working set is a tenth of the features, within these bounds.
_MIN_FIRST_FEATURES = 32
_MAX_FIRST_FEATURES = 64
_MAX_WORKING_FEATURES = 512  # beyond this, coordinate descent on the columns is quicker
# A working set is solved until no KKT violation exceeds this fraction of the largest outside it.
_EXCLUDED_TOL = 0.3
_MIN_RELATIVE_GRADIENT = 0.7  # times l1, below which a feature is unlikely to enter the support


def solve(problem: Problem, start: PrimalDual, pool: ThreadPool, tol: float) -> Iterator[Iterate]:
    """Yield an iterate after each run of Newton steps."""
    rows = problem.rows
    point = start
    if start.coef.any():
        scores = problem.scores(start.coef, start.intercept, pool)
    else:
        scores = np.full(rows.n_samples, start.intercept)
    risk_value, _, _ = sum_terms(problem.terms, scores, start.multipliers)
    objective = problem.penalty.value(start.coef) + risk_value
    risk = SmoothedRisk(problem, Iterate(start, objective, 0.0))
    selects = problem.l1 and isinstance(rows, Dense) and rows.n_features > _ALWAYS_WHOLE_FEATURES
    if selects:
        Xt_dual = problem.Xt_dot(_centred_multipliers(problem, risk, scores), pool)
    while not risk.has_stalled:
        if not selects:
            point = _descend(problem, risk, point, scores, pool, tol)
        elif len(features := _select(problem.l1, point.coef, Xt_dual)) <= _MAX_WORKING_FEATURES:
            max_excluded = float(np.delete(np.abs(Xt_dual), features).max(initial=problem.l1))
            kkt_tol = _EXCLUDED_TOL * (max_excluded - problem.l1)
            point = _descend_on(features, problem, risk, point, scores, pool, tol, kkt_tol)
        else:
            break
        iterate, scores, Xt_dual = problem.assess(point, pool)
        yield iterate
    if problem.l1:
        yield from prox_newton.solve(problem, point, pool, tol)


def _centred_multipliers(problem: Problem, risk: SmoothedRisk, scores: Floats) -> Floats:
    """Return the multipliers after a Newton step in the intercept, which makes their sum zero."""
    multipliers, curvatures = risk.differentiate(scores)
    if problem.fit_intercept:
        multipliers -= multipliers.sum() / (curvatures.sum() or 1.0) * curvatures
    return multipliers


def _select(l1: float, coef: Floats, Xt_dual: Floats) -> Integers:
    """Return the support, and as many again of the features that are nearest to entering it."""
    priorities = np.where(coef == 0, np.abs(Xt_dual), np.inf)
    features = np.flatnonzero(priorities >= min(_MIN_RELATIVE_GRADIENT * l1, priorities.max()))
    first_size = min(max(len(coef) // 10, _MIN_FIRST_FEATURES), _MAX_FIRST_FEATURES)
    size = max(first_size, 2 * int(np.count_nonzero(coef != 0)))
    if len(features) <= size:
        return features
    return np.sort(features[np.argpartition(priorities[features], -size)[-size:]])


def _descend_on(
    features: Integers,
    problem: Problem,
    risk: SmoothedRisk,
    start: PrimalDual,
    scores: Floats,
    pool: ThreadPool,
    tol: float,
    kkt_tol: float,
) -> PrimalDual:
    """Take the Newton steps of `_descend` on a copy of some columns that include the support."""
    X = as_matrix(problem.rows)
    assert isinstance(X, np.ndarray)
    columns = np.empty((len(X), len(features)), X.dtype)

    def copy(chunk: slice) -> None:
        X[chunk].take(features, axis=1, out=columns[chunk], mode="clip")  # "raise" would buffer

    pool.run(copy, len(X), 4 * columns.size)
    narrow = replace(problem, rows=as_rows(columns, pool))
    point = _descend(
        narrow, risk, replace(start, coef=start.coef[features]), scores, pool, tol, kkt_tol
    )
    coef = np.zeros(len(start.coef))
    coef[features] = point.coef
    return replace(point, coef=coef)


def _descend(
    problem: Problem,
    risk: SmoothedRisk,
    start: PrimalDual,
    scores: Floats,
    pool: ThreadPool,
    tol: float,
    kkt_tol: float = 0.0,
) -> PrimalDual:
    """Take Newton steps until the predicted gap is within ``tol``. It overwrites the scores.

    Under L1, each step may leave KKT violations of up to ``kkt_tol``.
    """
    model = QuadraticModel(problem, pool)
    coef = start.coef
    intercept = start.intercept
    predicted = np.empty(len(scores))
    multipliers, curvatures = risk.differentiate(scores)
    for _ in range(_MAX_NEWTON_STEPS):
        model.update(multipliers, curvatures)
        coef_step, intercept_step = model.minimise(coef, kkt_tol)
        changes = problem.scores(coef_step, intercept_step, pool)
        step_size, decrement = risk.line_search(coef, coef_step, scores, changes, multipliers)
        if not math.isfinite(decrement):
            raise FloatingPointError("the Newton step is not finite")
        coef = coef + step_size * coef_step
        intercept += step_size * intercept_step
        gap, risk_value = _advance(
            problem.terms,
            problem.rows.squared_norms,
            multipliers,
            model.curvatures,
            changes,
            step_size,
            scores,
            predicted,
        )
        gap += 0.5 * problem.l2 * (1 - step_size) ** 2 * float(coef_step.dot(coef_step))
        is_near = gap <= tol * (problem.penalty.value(coef) + risk_value)
        multipliers, curvatures = risk.differentiate(scores)
        if risk.update_smoothing(multipliers, decrement):
            multipliers, curvatures = risk.differentiate(scores)
        if is_near or risk.has_stalled or model.work > _MAX_WORK or is_overdue():
            break
    return PrimalDual(coef, intercept, predicted)


@jit
def _advance(
    terms: LossTerms,
    squared_norms: Floats,
    multipliers: Floats,
    curvatures: Floats,
    score_changes: Floats,
    step_size: float,
    scores: Floats,
    predicted: Floats,
) -> tuple[float, float]:
    """Move the scores and predict the multipliers. Return the rows' part of the gap, and the risk.

    A multiplier that must be clipped to its box moves Xᵀβ, which adds to the gap.
    """
    for i in range(len(scores)):
        scores[i] += step_size * score_changes[i]
        predicted[i] = multipliers[i] - curvatures[i] * score_changes[i]
    gap = _clip(terms, squared_norms, scores, predicted)
    risk, dual_sum, _ = sum_terms(terms, scores, predicted)
    return gap + risk - dual_sum, risk


@inline_sum
def _clip(terms: LossTerms, squared_norms: Floats, scores: Floats, multipliers: Floats) -> float:
    """Clip the multipliers, and return Σ βᵢ·scoreᵢ + ½·Σ ‖Δβᵢ·xᵢ‖²."""
    loss, y, costs, _ = terms
    total = 0.0
    for i in range(len(y)):
        beta = losses.nearest_feasible(loss, y[i], costs[i], multipliers[i])
        total += beta * scores[i] + 0.5 * (beta - multipliers[i]) ** 2 * squared_norms[i]
        multipliers[i] = beta
    return total

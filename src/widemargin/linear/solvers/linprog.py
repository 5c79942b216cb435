"""A piecewise-linear loss under a pure L1 penalty, solved as a linear programme by HiGHS.

    maximise  y·β    subject to  |Σ βᵢxᵢⱼ| ≤ l1 for each feature j,  Σ βᵢ = 0,  β within its box

The coefficients and the intercept are the Lagrange multipliers of those constraints. Few of the
features' constraints are active, so constraint generation adds them in rounds, the most violated
first, until none is violated.
"""

import threading
from collections.abc import Iterator
from concurrent.futures import Future, wait
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult, linprog
from scipy.sparse import block_array, csr_array, eye_array

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats
from widemargin.linear.problem import Iterate, PrimalDual, Problem, dual_boxes, negative_gradients
from widemargin.numerics.columns import ColumnExtractor, as_matrix
from widemargin.numerics.threads import ThreadPool

MAX_NONZEROS = 5_000_000

_MIN_FEATURES_PER_ROUND = 256
_POLL_SECONDS = 0.25
_ROUNDING_TOL = 1e-13


def solve(problem: Problem, start: PrimalDual, pool: ThreadPool) -> Iterator[Iterate]:
    """Yield an iterate after each round, and the last one again at intervals while HiGHS runs."""
    _check_size(problem)
    iterate, scores, _ = problem.assess(start, pool)
    yield iterate
    Xt_dual = problem.Xt_dot(negative_gradients(problem.terms, scores), pool)
    extractor = ColumnExtractor(problem.rows, pool)
    features = np.flatnonzero(start.coef)
    while True:
        priorities = np.abs(Xt_dual)
        priorities[features] = 0
        n_new = max(_MIN_FEATURES_PER_ROUND, len(features))
        features = np.union1d(features, np.argsort(-priorities)[:n_new])
        columns = csr_array(as_matrix(extractor.take(features))).astype(np.float64)
        future = _solve_in_background(problem, columns)
        while not wait([future], _POLL_SECONDS).done:
            yield iterate
        result = future.result()
        if result.status != 0:
            return

        duals = -result.eqlin.marginals
        coef = np.zeros(problem.rows.n_features)
        coef[features] = _zero_rounding_errors(duals[:-1], columns)
        intercept = float(duals[-1]) if problem.fit_intercept else 0.0
        multipliers = result.x[: problem.rows.n_samples]
        iterate, _, Xt_dual = problem.assess(PrimalDual(coef, intercept, multipliers), pool)
        yield iterate
        if np.delete(np.abs(Xt_dual), features).max(initial=0) <= problem.l1:
            return


def _check_size(problem: Problem) -> None:
    n_nonzero = np.count_nonzero(problem.rows.values)
    if n_nonzero > MAX_NONZEROS:
        raise InputError(
            f"This loss under a pure L1 penalty is a linear programme, which takes at most "
            f"{MAX_NONZEROS:,} non-zero values, and X has {n_nonzero:,}. "
            "Use a squared loss, or l1_ratio=0.99."
        )


def _zero_rounding_errors(coef: Floats, columns: "csr_array[np.float64]") -> Floats:
    """Return the coefficients, with exact zeros for those too small to affect any score."""
    effects = np.abs(coef) * abs(columns).sum(axis=1)
    return np.where(effects > _ROUNDING_TOL * effects.max(), coef, 0.0)


def _solve_in_background(
    problem: Problem, columns: "csr_array[np.float64]"
) -> Future[OptimizeResult]:
    """Start HiGHS on a daemon thread, since neither Ctrl-C nor ``max_time`` can interrupt it.

    The variables are β, and then v = Xᵀβ for the given features.
    """
    n_features, n_samples = columns.shape
    _, lower, upper = dual_boxes(problem.terms)
    sum_constraint = csr_array(np.full((1, n_samples), float(problem.fit_intercept)))
    # SciPy's type stubs reject an empty block, sparse constraints, and bounds in an array.
    blocks: Any = [[columns, -eye_array(n_features)], [sum_constraint, None]]
    A_eq: Any = block_array(blocks)
    b_eq = np.zeros(n_features + 1)
    v_bounds = np.tile([-problem.l1, problem.l1], (n_features, 1))
    bounds: Any = np.vstack([np.column_stack([lower, upper]), v_bounds])
    c: Floats = -np.append(problem.terms.targets, np.zeros(n_features))
    future = Future[OptimizeResult]()

    def run() -> None:
        try:
            future.set_result(linprog(c, A_eq=A_eq, b_eq=b_eq, bounds=bounds, method="highs-ipm"))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future

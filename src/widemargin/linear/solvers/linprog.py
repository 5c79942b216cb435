"""A loss of straight pieces under a pure L1 penalty, solved as a linear programme by HiGHS.

    maximise  y·β    subject to  |Σ βᵢxᵢⱼ| ≤ l1 for each column j,  Σ βᵢ = 0,  β within its box

The weights and the intercept are the prices of those constraints. Few of the columns' constraints
bind, so they are added in rounds, the most violated first, until none is left.
"""

import threading
from collections.abc import Iterator
from concurrent.futures import Future, wait
from typing import Any

import numpy as np
from scipy.optimize import linprog
from scipy.sparse import block_array, csr_array, eye_array

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats
from widemargin.linear.problem import Iterate, PrimalDual, Problem, boxes, negative_gradients
from widemargin.numerics.columns import Transposer, as_matrix
from widemargin.numerics.matvec import WeightedRows
from widemargin.numerics.threads import ThreadPool

MAX_VALUES = 5_000_000

_FIRST_COLUMNS = 256
_HEARTBEAT = 0.25
_ROUNDING = 1e-13


def _check_size(problem: Problem) -> None:
    if (size := np.count_nonzero(problem.rows.values)) > MAX_VALUES:
        raise InputError(
            f"This loss under a pure L1 penalty is a linear programme, which takes at most "
            f"{MAX_VALUES:,} non-zero values, and X has {size:,}. "
            "Use a squared loss, or l1_ratio=0.99."
        )


def solve(problem: Problem, start: PrimalDual, pool: ThreadPool) -> Iterator[Iterate]:
    """Yield an iterate after each round, and the last one again while HiGHS works."""
    _check_size(problem)
    iterate, scores, _ = problem.assess(start, pool)
    yield iterate
    image = WeightedRows(problem.rows, negative_gradients(problem.terms, scores), pool).sum()
    columns, chosen = Transposer(problem.rows, pool), np.flatnonzero(start.weights)
    while True:
        urges = np.abs(image)
        urges[chosen] = 0
        new = np.argsort(-urges)[: max(_FIRST_COLUMNS, len(chosen))]
        chosen = np.union1d(chosen, new)
        some = csr_array(as_matrix(columns.take(chosen))).astype(np.float64)
        answer = _in_background(problem, some)
        while not wait([answer], _HEARTBEAT).done:
            yield iterate
        if (result := answer.result()).status != 0:
            return
        weights, prices = np.zeros(problem.rows.n_features), -result.eqlin.marginals
        effects = np.abs(prices[:-1]) * abs(some).sum(axis=1)
        weights[chosen] = np.where(effects > _ROUNDING * effects.max(), prices[:-1], 0.0)
        point = PrimalDual(
            weights, float(prices[-1]) * problem.fit_intercept, result.x[: problem.rows.n_samples]
        )
        iterate, _, image = problem.assess(point, pool)
        yield iterate
        if np.delete(np.abs(image), chosen).max(initial=0) <= problem.l1:
            return


def _in_background(problem: Problem, columns: Any) -> Future[Any]:
    """HiGHS cannot be interrupted, so Ctrl-C and ``max_time`` leave it to finish unheard."""
    _, low, high = boxes(problem.terms)
    count = columns.shape[0]
    balance = np.full((1, len(low)), float(problem.fit_intercept))
    blocks: Any = [[columns, -eye_array(count)], [csr_array(balance), None]]
    equations: Any = block_array(blocks)
    gains: Floats = np.append(problem.terms.targets, np.zeros(count))
    bounds: Any = np.vstack(
        [np.column_stack([low, high]), np.tile([-problem.l1, problem.l1], (count, 1))]
    )
    answer = Future[Any]()

    def work() -> None:
        try:
            answer.set_result(
                linprog(
                    -gains,
                    A_eq=equations,
                    b_eq=np.zeros(count + 1),
                    bounds=bounds,
                    method="highs-ipm",
                )
            )
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return answer

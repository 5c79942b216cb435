"""Several independent problems over the same rows, as in one-vs-rest, run as one trainer.

Each step advances every unfinished problem by one step, in parallel, so that a fit that is cut
short has trained all classes alike. Objectives and lower bounds are summed.
"""

from collections.abc import Generator, Iterable, Iterator

import numpy as np

from widemargin.core.certificates import StopReason, relative_gap
from widemargin.core.driver import Record, Step, estimate_progress
from widemargin.linear.problem import Iterate, PrimalDual
from widemargin.linear.solver_selection import SolverState
from widemargin.numerics.round_robin import round_robin
from widemargin.numerics.threads import ThreadPool


def one_vs_rest_steps(
    runs: Iterable[Iterator[SolverState]],
    n_problems: int,
    pool: ThreadPool,
    *,
    tol: float,
    max_concurrent: int,
    keep_multipliers: bool,
) -> Generator[Step[list[Iterate]], None, None]:
    """Advance each problem's run of solvers in turn, and yield the best iterate of each.

    At most ``max_concurrent`` problems are in progress at once, which bounds the memory.
    """
    states: dict[int, SolverState] = {}
    for advanced in round_robin(runs, lambda state: state.stop_reason, max_concurrent, pool):
        for k, state in advanced.items():
            states[k] = state if keep_multipliers else _without_multipliers(state)

        iterates = [state.best for state in states.values()]
        objective, lower_bound = sum_bounds(iterates)
        gap = relative_gap(objective, lower_bound)
        record: Record = {
            "solver": "+".join(sorted({state.solver for state in advanced.values()})),
            "objective": objective,
            "lower_bound": lower_bound,
            "gap": gap,
        }
        stop_reason: StopReason | None = None
        if len(states) == n_problems and all(state.stop_reason for state in advanced.values()):
            is_separable = any(state.stop_reason == "separable" for state in states.values())
            stop_reason = "converged" if gap <= tol else "stalled"
            stop_reason = "separable" if is_separable else stop_reason
        progress = sum(estimate_progress(iterate.gap, tol) for iterate in iterates) / n_problems
        yield Step(iterates, record, progress, stop_reason)


def sum_bounds(iterates: Iterable[Iterate]) -> tuple[float, float]:
    """Return the summed objective and lower bound, the bound capped in case of rounding."""
    iterates = list(iterates)
    objective = sum(iterate.objective for iterate in iterates)
    lower_bound = sum(iterate.lower_bound for iterate in iterates)
    return objective, min(objective, lower_bound)


def _without_multipliers(state: SolverState) -> SolverState:
    best = state.best
    point = PrimalDual(best.point.coef, best.point.intercept, np.empty(0))
    bare = Iterate(point, best.objective, best.lower_bound)
    return SolverState(bare, state.solver, state.stop_reason)

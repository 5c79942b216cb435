"""Several problems over the same rows, such as one for each class, as one trainer.

Each step moves every unfinished problem on by a step of its own, on a thread of its own, so that a
fit that is cut short has trained all classes alike. Objectives and bounds are summed.
"""

from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace

import numpy as np

from widemargin.core.certificates import StopReason, relative_gap
from widemargin.core.driver import Record, Step, estimate_progress
from widemargin.linear.problem import Iterate
from widemargin.linear.solver_selection import SolverState
from widemargin.numerics.round_robin import round_robin
from widemargin.numerics.threads import ThreadPool


def lockstep(
    routes: Iterable[Iterator[SolverState]],
    count: int,
    pool: ThreadPool,
    *,
    tol: float,
    window: int,
    keep_multipliers: bool,
) -> Generator[Step[list[Iterate]], None, None]:
    """Follow ``count`` routes, at most ``window`` at a time to bound the memory that they hold."""
    standings: dict[int, SolverState] = {}
    for moved in round_robin(routes, lambda standing: standing.stop_reason, window, pool):
        for k, standing in moved.items():
            standings[k] = standing if keep_multipliers else _without_multipliers(standing)

        best = [standing.best for standing in standings.values()]
        objective, lower_bound = sum_bounds(best)
        gap = relative_gap(objective, lower_bound)
        solvers = "+".join(sorted({standing.solver for standing in moved.values()}))
        facts: Record = {
            "solver": solvers,
            "objective": objective,
            "lower_bound": lower_bound,
            "gap": gap,
        }
        reason: StopReason | None = None
        if len(best) == count and all(standing.stop_reason for standing in moved.values()):
            reason = "converged" if gap <= tol else "stalled"
        done = sum(estimate_progress(iterate.gap, tol) for iterate in best) / count
        yield Step(best, facts, done, reason)


def sum_bounds(iterates: Iterable[Iterate]) -> tuple[float, float]:
    """Return the summed objective and lower bound. Rounding cannot put the second on top."""
    objective, bound = map(sum, zip(*((i.objective, i.lower_bound) for i in iterates), strict=True))
    return objective, min(objective, bound)


def _without_multipliers(standing: SolverState) -> SolverState:
    point = replace(standing.best.point, multipliers=np.empty(0))
    return replace(standing, best=replace(standing.best, point=point))

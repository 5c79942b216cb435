"""Several problems over the same rows, such as one for each class, as one trainer.

Each step moves every unfinished problem on by a step of its own, on a thread of its own, so that a
fit that is cut short has trained all classes alike. Objectives and bounds are summed.
"""

from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace

import numpy as np

from widemargin.compute.threads import Team
from widemargin.compute.turns import take_turns
from widemargin.core.certificates import StopReason, relative_gap
from widemargin.core.driver import Record, Step, share_done
from widemargin.linear.problem import Iterate
from widemargin.linear.route import Standing


def lockstep(
    routes: Iterable[Iterator[Standing]],
    count: int,
    team: Team,
    *,
    tol: float,
    window: int,
    keep_multipliers: bool,
) -> Generator[Step[list[Iterate]], None, None]:
    """Follow ``count`` routes, at most ``window`` at a time to bound the memory that they hold."""
    standings: dict[int, Standing] = {}
    for moved in take_turns(routes, lambda standing: standing.stop_reason, window, team):
        for k, standing in moved.items():
            standings[k] = standing if keep_multipliers else _without_multipliers(standing)

        best = [standing.best for standing in standings.values()]
        objective, lower_bound = add_up(best)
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
        done = sum(share_done(iterate.gap, tol) for iterate in best) / count
        yield Step(best, facts, done, reason)


def add_up(iterates: Iterable[Iterate]) -> tuple[float, float]:
    """Return the summed objective and lower bound. Rounding cannot put the second on top."""
    objective, bound = map(sum, zip(*((i.objective, i.lower_bound) for i in iterates), strict=True))
    return objective, min(objective, bound)


def _without_multipliers(standing: Standing) -> Standing:
    point = replace(standing.best.point, multipliers=np.empty(0))
    return replace(standing, best=replace(standing.best, point=point))

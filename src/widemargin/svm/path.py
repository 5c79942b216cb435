"""Cross-validate a kernel machine along a path of C.

The kernel matrix is computed once, if memory allows, for all folds, pairs of classes and values of
C. Each dual starts from its solution at the last C. All is in float64, and nothing is certified.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from widemargin.compute.points import Points
from widemargin.compute.threads import Team
from widemargin.core.arrays import Floats, Integers
from widemargin.svm.fit import cache_budget
from widemargin.svm.formulation import Formulation, Task
from widemargin.svm.gram import Gram
from widemargin.svm.machine import Machine, Settings
from widemargin.svm.space import LOOK_UP_COST, Space, tabulated


class Fold(NamedTuple):
    formulation: Formulation
    held_out: Integers


class Verdict(NamedTuple):
    decisions: Floats
    """For each C, held-out row and output."""
    converged: bool


def follow_path(
    space: Space, folds: Sequence[Fold], costs: Sequence[float], settings: Settings, team: Team
) -> Iterator[Verdict]:
    """Yield each fold's verdict."""
    everyone, budget = np.arange(space.X.shape[0]), cache_budget(settings)
    points = space.points(everyone, team)
    if points.traits.cost > LOOK_UP_COST and 8 * len(points) ** 2 <= 0.75 * budget:
        points, budget = tabulated(points.block(points, team), everyone), 0.25 * budget
    jobs = [(fold, task) for fold in folds for task in fold.formulation.tasks]
    crew, members = (team, team.alone()) if len(jobs) >= team.workers else (team.alone(), team)

    def solve(job: tuple[Fold, Task]) -> Verdict:
        return _follow_task(points, *job, costs, budget / crew.workers, settings, members)

    verdicts = crew.map(solve, jobs)
    for formulation, held_out in folds:
        decisions, converged = (
            np.tile(formulation.idle_intercepts, (len(costs), len(held_out), 1)),
            True,
        )
        for task, verdict in zip(formulation.tasks, verdicts, strict=False):
            decisions[:, :, task.output] = verdict.decisions
            converged &= verdict.converged
        yield Verdict(decisions, converged)


def _follow_task(
    points: Points,
    fold: Fold,
    task: Task,
    costs: Sequence[float],
    budget: float,
    settings: Settings,
    team: Team,
) -> Verdict:
    formulation = fold.formulation
    members = points[formulation.order[formulation.rows(task)]]
    gram, beta, converged = Gram.of(members, budget), np.zeros(len(members)), True
    betas, intercepts = np.empty((len(costs), len(members))), np.empty((len(costs), 1))
    for k in np.argsort(costs):
        machine = Machine(gram, None, formulation.dual(task, costs[k]), beta, settings, team)
        while (solution := machine.advance()) is None:
            pass
        betas[k] = beta = solution.beta
        intercepts[k] = solution.proof.intercept + formulation.offset
        converged &= solution.stop_reason == "converged"
    support = np.flatnonzero(betas.any(axis=0))
    sums = members[support].combine(betas[:, support], points[fold.held_out], team)
    return Verdict(sums + intercepts, converged)

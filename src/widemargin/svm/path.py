"""Cross-validate a kernel machine along a path of C.

The kernel matrix is computed once, if memory allows, for all folds, pairs of classes and values of
C. Each dual starts from its solution at the last C. All is in float64, and nothing is certified.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from widemargin.core.types import Floats, Integers
from widemargin.kernels.factory import LOOK_UP_COST, KernelFactory, tabulated
from widemargin.kernels.operator import KernelOperator
from widemargin.numerics.threads import ThreadPool
from widemargin.svm.fit import cache_budget
from widemargin.svm.formulations import Formulation, Subproblem
from widemargin.svm.kernel_cache import Gram
from widemargin.svm.solver import Machine, SmoSettings


class PathFold(NamedTuple):
    formulation: Formulation
    held_out: Integers


class FoldResult(NamedTuple):
    decisions: Floats
    """For each C, held-out row and output."""
    converged: bool


def cross_validate_path(
    space: KernelFactory,
    folds: Sequence[PathFold],
    costs: Sequence[float],
    settings: SmoSettings,
    pool: ThreadPool,
) -> Iterator[FoldResult]:
    """Yield each fold's verdict."""
    everyone, budget = np.arange(space.X.shape[0]), cache_budget(settings)
    points = space.points(everyone, pool)
    if points.traits.cost > LOOK_UP_COST and 8 * len(points) ** 2 <= 0.75 * budget:
        points, budget = tabulated(points.block(points, pool), everyone), 0.25 * budget
    jobs = [(fold, task) for fold in folds for task in fold.formulation.tasks]
    crew, members = (pool, pool.serial()) if len(jobs) >= pool.workers else (pool.serial(), pool)

    def solve(job: tuple[PathFold, Subproblem]) -> FoldResult:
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
        yield FoldResult(decisions, converged)


def _follow_task(
    points: KernelOperator,
    fold: PathFold,
    task: Subproblem,
    costs: Sequence[float],
    budget: float,
    settings: SmoSettings,
    pool: ThreadPool,
) -> FoldResult:
    formulation = fold.formulation
    members = points[formulation.order[formulation.rows(task)]]
    gram, beta, converged = Gram.of(members, budget), np.zeros(len(members)), True
    betas, intercepts = np.empty((len(costs), len(members))), np.empty((len(costs), 1))
    for k in np.argsort(costs):
        machine = Machine(gram, None, formulation.dual(task, costs[k]), beta, settings, pool)
        while (solution := machine.advance()) is None:
            pass
        betas[k] = beta = solution.beta
        intercepts[k] = solution.proof.intercept + formulation.offset
        converged &= solution.stop_reason == "converged"
    support = np.flatnonzero(betas.any(axis=0))
    sums = members[support].combine(betas[:, support], points[fold.held_out], pool)
    return FoldResult(sums + intercepts, converged)

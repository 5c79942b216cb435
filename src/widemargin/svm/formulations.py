"""Classification and regression as short set-ups for the one dual.

The rows that have weight are put in order of class. A fit's multipliers then lie in one table with
a column for each of those rows, in LIBSVM's layout: for one-against-one, a row's multiplier against
class j is on line j if j comes before its own class, and on line j − 1 otherwise.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np

from widemargin.core.labels import ABSENT_CLASS_SCORE, Classes
from widemargin.core.types import Floats, Integers
from widemargin.numerics.memory import require
from widemargin.svm.dual import Dual

_BYTES_PER_TASK = 1000


@dataclass(frozen=True)
class Subproblem:
    """One dual."""

    output: int
    """The place of its decision among the model's."""
    groups: tuple[int, ...]
    lines: tuple[int, ...]
    """Where each group's multipliers go."""
    positive: int | None = None
    """The class on the positive side. None in regression."""


@dataclass(frozen=True)
class Formulation:
    """The duals of one fit, whatever the kernel and C."""

    order: Integers
    targets: Floats | Integers
    weights: Floats
    groups: Sequence[slice]
    """One for each class in one-against-one. Otherwise one in all."""
    tasks: Sequence[Subproblem]
    n_lines: int
    idle_intercepts: Floats
    """The decision of each output, should it have no task because a class has no weight."""
    epsilon: float = 0.0
    offset: float = 0.0
    """What was taken off the targets."""

    def rows(self, task: Subproblem) -> Integers:
        return np.concatenate(
            [np.arange(self.groups[g].start, self.groups[g].stop) for g in task.groups]
        )

    def cells(self, task: Subproblem) -> tuple[Integers, Integers]:
        """Return where the task's multipliers lie in the table."""
        sizes = [self.groups[g].stop - self.groups[g].start for g in task.groups]
        return np.repeat(task.lines, sizes), self.rows(task)

    def dual(self, task: Subproblem, C: float) -> Dual:
        rows = self.rows(task)
        targets, costs = self.targets[rows], C * self.weights[rows]
        if task.positive is None:
            return Dual(targets.astype(np.float64), -costs, costs, self.epsilon)
        above = targets == task.positive
        low, high = np.where(above, 0.0, -costs), np.where(above, costs, 0.0)
        return Dual(np.where(above, 1.0, -1.0), low, high, 0.0)


def classification(classes: Classes, weights: Floats, *, in_pairs: bool) -> Formulation:
    """Set up two classes, each against the rest, or each pair."""
    present, count = classes.present(weights).tolist(), classes.count
    order = np.flatnonzero(weights > 0)
    order = order[np.argsort(classes.codes[order], kind="stable")]
    rows = order, classes.codes[order], weights[order]
    if count == 2 or not in_pairs:
        codes = [1] if count == 2 else range(count)
        tasks = [Subproblem(k, (0,), (k,), code) for k, code in enumerate(codes) if code in present]
        return Formulation(
            *rows,
            [slice(0, len(order))],
            tasks,
            len(codes),
            np.full(len(codes), ABSENT_CLASS_SCORE),
        )

    require(
        count**2 / 2 * _BYTES_PER_TASK,
        f"A machine for each pair of {count:,} classes",
        "Use multi_class='ovr'.",
    )
    starts = np.searchsorted(rows[1], np.arange(count + 1)).tolist()
    has_weight = classes.total_weights(weights) > 0
    pairs = list(combinations(range(count), 2))
    tasks = [
        Subproblem(k, (a, b), (b - 1, a), a)
        for k, (a, b) in enumerate(pairs)
        if has_weight[a] and has_weight[b]
    ]
    idle = np.array([1.0 if has_weight[a] else -1.0 for a, _ in pairs])
    return Formulation(*rows, [slice(*ends) for ends in pairwise(starts)], tasks, count - 1, idle)


def regression(targets: Floats, weights: Floats, epsilon: float) -> Formulation:
    """Set up the loss max(0, |y − score| − ε). Centred targets keep their digits."""
    order = np.flatnonzero(weights > 0)
    offset = float(np.median(targets[order]))
    rows = order, targets[order] - offset, weights[order]
    return Formulation(
        *rows, [slice(0, len(order))], [Subproblem(0, (0,), (0,))], 1, np.zeros(1), epsilon, offset
    )

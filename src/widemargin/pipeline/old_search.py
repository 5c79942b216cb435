"""Cross-validation: folds, and the search for the setting that predicts held-out rows best.

For classes and topics, a setting is judged by the log loss of its calibrated held-out scores. That
is smoother than the error rate, so fewer rows tell two settings apart, and it rewards ranking as
well as deciding. A quantity is judged by its mean error.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.core.types import Floats, Integers
from widemargin.inference.records import Trial
from widemargin.tasks.base import Task

FOLDS = 5

_NOISE = 1e-3  # a smaller gain does not justify a more flexible model


def make_folds(strata: Integers, weights: Floats, seed: int, enough: int) -> list[Integers]:
    """Return the rows that each fold holds out: its share of each stratum.

    The only row of a class is never held out, so that every fold trains on every class. Once
    ``enough`` rows are held out, further folds would change no choice, and are not made.
    """
    sizes = np.bincount(strata, weights > 0)
    shuffled = np.random.default_rng(seed).permutation(
        np.flatnonzero((sizes > 1)[strata] & (weights > 0))
    )
    dealt = shuffled[np.argsort(strata[shuffled], kind="stable")]
    count = min(FOLDS, len(dealt), math.ceil(FOLDS * enough / len(dealt)))
    return [np.sort(dealt[k::FOLDS]) for k in range(count)]


@dataclass(frozen=True)
class Choice:
    """A setting, with what cross-validation made of it."""

    trial: Trial
    task: Task
    scores: Floats


@dataclass
class Search:
    """Judges settings, and keeps the best. Of two that are as good, the earlier stays."""

    task: Task
    y: NDArray[Any]
    weights: Floats
    seed: int
    enough: int
    show: Callable[[Trial], None]
    trials: list[Trial] = field(default_factory=list)
    _best: Choice | None = None

    @cached_property
    def folds(self) -> list[tuple[Floats, Integers]]:
        """For each fold, row weights that leave it out with no copy of the rows, and its rows.

        The weights keep their total, so that a fold's scores have the size of the final model's.
        """
        height, folds = len(self.y), []
        for held_out in make_folds(self.task.strata(self.y), self.weights, self.seed, self.enough):
            kept = np.full(height, height / (height - len(held_out)))
            kept[held_out] = 0.0
            folds.append((kept, held_out))
        return folds

    @property
    def best(self) -> Choice:
        assert self._best is not None
        return self._best

    def sample(self, count: int) -> tuple[Integers, "Search"]:
        """Return about ``count`` rows, with several of each class, and a search over them."""
        strata = self.task.strata(self.y)
        chances = np.maximum(count / len(strata), 4 * FOLDS / np.bincount(strata))[strata]
        rows = np.flatnonzero(np.random.default_rng(self.seed).random(len(strata)) < chances)
        return rows, replace(
            self, y=self.y[rows], weights=self.weights[rows], enough=len(rows), trials=[]
        )

    def judge(self, parameters: dict[str, float], fold_scores: Iterable[Floats]) -> float:
        """Take each fold's held-out scores, and return their loss over that of the best so far."""
        scores, rows = np.concatenate(list(fold_scores)), self.held_out
        task, loss = self.task.calibrated(scores, self.y[rows], self.weights[rows])
        self.trials.append(trial := Trial(parameters, loss))
        self.show(trial)
        if self._best is None or loss < (1 - _NOISE) * self._best.trial.loss:
            self._best = Choice(trial, task, scores)
        return loss / self._best.trial.loss

    @cached_property
    def held_out(self) -> Integers:
        """The rows of all the folds, in the order in which their scores are to come."""
        return np.concatenate([rows for _, rows in self.folds])

"""Cross-validation: folds, and the search for the setting that predicts held-out rows best.

A setting is judged by the log loss of its calibrated held-out scores. That is smoother than the
error rate, so fewer rows tell two settings apart, and it rewards ranking as well as deciding.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from widemargin.core.arrays import Floats, Integers
from widemargin.core.classes import Classes
from widemargin.core.errors import InputError
from widemargin.workflow.calibration import Calibration, calibrate
from widemargin.workflow.trained import Trial

FOLDS = 5

_NOISE = 1e-3  # a smaller gain in log loss does not justify a more flexible model


def make_folds(classes: Classes, weights: Floats, seed: int, enough: int) -> list[Integers]:
    """Return the rows that each fold holds out: its share of each class.

    The only row of a class is never held out, so that every fold trains on every class. Once
    ``enough`` rows are held out, further folds would change no choice, and are not made.
    """
    sizes = np.bincount(classes.codes[weights > 0], minlength=classes.count)
    if np.count_nonzero(sizes > 1) < 2:
        raise InputError(
            "There are too few rows: choosing a model and its probabilities needs two classes "
            "with at least two rows each."
        )
    eligible = np.flatnonzero((sizes > 1)[classes.codes] & (weights > 0))
    shuffled = np.random.default_rng(seed).permutation(eligible)
    dealt = shuffled[np.argsort(classes.codes[shuffled], kind="stable")]
    count = min(FOLDS, len(dealt), math.ceil(FOLDS * enough / len(dealt)))
    return [np.sort(dealt[k::FOLDS]) for k in range(count)]


def without(held_out: Integers, height: int) -> Floats:
    """Return row weights that leave a fold out, with no copy of the rows.

    They keep their total, so that a fold's scores have the size of the final model's.
    """
    weights = np.full(height, height / (height - len(held_out)))
    weights[held_out] = 0.0
    return weights


@dataclass(frozen=True)
class Choice:
    """A setting, with what cross-validation made of it."""

    trial: Trial
    calibration: Calibration
    scores: Floats


class Search:
    """Judges settings, and keeps the best. Of two that are as good, the earlier stays."""

    def __init__(
        self,
        classes: Classes,
        weights: Floats,
        seed: int,
        enough: int,
        show: Callable[[Trial], None],
    ) -> None:
        self.folds = make_folds(classes, weights, seed, enough)
        self._everything = classes, weights, seed
        held_out = np.concatenate(self.folds)
        self.codes, self._weights, self._show = classes.codes[held_out], weights[held_out], show
        self.trials: list[Trial] = []
        self._best: Choice | None = None

    @property
    def best(self) -> Choice:
        assert self._best is not None
        return self._best

    def sample(self, count: int) -> tuple[Integers, "Search"]:
        """Return about ``count`` rows, with several of each class, and a search over them."""
        classes, weights, seed = self._everything
        sizes = np.bincount(classes.codes)
        chances = np.maximum(count / len(weights), 4 * FOLDS / sizes)[classes.codes]
        rows = np.flatnonzero(np.random.default_rng(seed).random(len(weights)) < chances)
        some = Classes(classes.codes[rows], classes.count)
        return rows, Search(some, weights[rows], seed, len(rows), self._show)

    def judge(self, parameters: dict[str, float], fold_scores: Iterable[Floats]) -> float:
        """Take each fold's held-out scores, and return their loss over that of the best so far."""
        scores = np.concatenate(list(fold_scores))
        calibration, loss = calibrate(scores, self.codes, self._weights)
        self.trials.append(trial := Trial(parameters, loss))
        self._show(trial)
        if self._best is None or loss < (1 - _NOISE) * self._best.trial.loss:
            self._best = Choice(trial, calibration, scores)
        return loss / self._best.trial.loss

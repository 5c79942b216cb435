"""Tune C on held-out rows, and make the final fit, over blocks."""

import logging
import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from widemargin.core.types import Floats, Integers
from widemargin.estimators import parameters
from widemargin.inference.records import Trial
from widemargin.linear.sharded.newton import NewtonState, ShardedFit, ShardedFitter
from widemargin.numerics.blocks import Blocks
from widemargin.pipeline.old_search import FOLDS, Search
from widemargin.pipeline.path_search import TUNING_TOL, walk
from widemargin.serialization.checkpoint import Checkpoint
from widemargin.tasks.base import Task

_ENOUGH_ROWS, _ENOUGH_SCORES = 50_000, 2**21
_FINAL = "final"

_log = logging.getLogger(__name__)


class _HeldOutSearch(Search):
    """It has the targets of the held-out rows alone."""

    @property
    def held_out(self) -> Integers:
        return np.arange(len(self.y))


@dataclass(frozen=True)
class Course:
    """The fits of one estimator to one set of blocks."""

    estimator: Any
    blocks: Blocks
    task: Task
    rows: int
    n_features: int
    checkpoint: Checkpoint

    def tune(self, is_open: bool, squared_length: float) -> Search:
        """Folds hold out a fifth each, until they hold out enough. Of many rows, one fold will."""
        enough = min(_ENOUGH_ROWS, _ENOUGH_SCORES / self.task.n_scores) / self.rows
        share = min(1 / FOLDS, enough)
        folds = [(k * share, (k + 1) * share) for k in range(min(FOLDS, math.ceil(enough / share)))]
        known = self._fitter(1.0, (0.0, folds[-1][1])).score_held_out(self._position("nothing"))
        y = known[:, 1] if self.task.name == "regression" else known[:, 1].astype(np.int64)
        search = _HeldOutSearch(self.task, y, known[:, 2], 0, len(y), _report)
        progress = self.checkpoint.progress

        def judge(setting: dict[str, float]) -> float:
            C = setting.get("C", self.estimator.C)
            if is_new := repr(C) not in progress.scores:
                progress.scores[repr(C)] = np.vstack([self._score_fold(C, fold) for fold in folds])
            ratio = search.judge(setting, [progress.scores[repr(C)]])
            if is_new and search.best.trial is search.trials[-1]:
                self.checkpoint.note(_FINAL, progress.positions[repr(folds[0])])
            return ratio

        if is_open:
            walk(lambda C: judge({"C": C}), squared_length, search)
        else:
            judge({})
        return search

    def finish(self, C: float) -> ShardedFit:
        return self._fit(
            self._fitter(C, (0.0, 0.0)), _FINAL, self.estimator.tol, self.estimator.verbose
        )

    def _score_fold(self, C: float, fold: tuple[float, float]) -> Floats:
        """The costs keep their total, so that a fold's scores are as large as the final ones."""
        fitter = self._fitter(C / (1 - fold[1] + fold[0]), fold)
        fit = self._fit(fitter, repr(fold), max(self.estimator.tol, TUNING_TOL), verbose=False)
        self.checkpoint.note(repr(fold), fit.position)
        return fitter.score_held_out(fit.position)[:, 3:]

    def _fit(self, fitter: ShardedFitter, name: str, tol: float, verbose: bool) -> ShardedFit:
        limits = replace(parameters.limits(self.estimator), verbose=verbose)
        return fitter.fit(self._position(name), tol, limits, partial(self.checkpoint.note, name))

    def _fitter(self, C: float, held_out: tuple[float, float]) -> ShardedFitter:
        multinomial = self.estimator.is_multinomial(self.task.n_scores)
        return ShardedFitter(
            self.blocks, replace(self.estimator.objective(), C=C), multinomial, held_out
        )

    def _position(self, name: str) -> NewtonState:
        positions = self.checkpoint.progress.positions
        return positions.get(name) or NewtonState.origin(self.n_features, self.task.n_scores)


def _report(trial: Trial) -> None:
    for C in trial.parameters.values():
        _log.info("C %.3g: held-out loss %.4g", C, trial.loss)

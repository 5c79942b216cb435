"""Compare the learners that suit some data, and keep the simplest within noise of the best.

Each is tuned first. All then meet on the same folds, which are not those that tuned them, and whose
features are fitted to their own training rows.
"""

import logging
import math
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn.base import clone

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats, Integers
from widemargin.inference.records import RankedLearner
from widemargin.io.schema import Schema
from widemargin.pipeline.fitting import Features, fit_features, tune, uncertified
from widemargin.pipeline.old_search import Search, make_folds
from widemargin.pipeline.registry import LEARNERS
from widemargin.tasks.base import Task

_ENOUGH_ROWS = 20_000
_SEED = 1
_MOST_COLUMNS = 1000  # beyond this, as with words, planes do as well as anything and far sooner

_SIMPLEST_FIRST = {
    "linear-svm": math.inf,
    "logistic": math.inf,
    "linear-regression": math.inf,
    "adaboost": 1_000_000,
    "knn": 200_000,
    "kernel-regression": 50_000,
    "svm": 50_000,
}
"""Each learner, and the most rows on which it takes minutes and not hours."""

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Entrant:
    """A tuned learner."""

    name: str
    features: Features
    estimator: Any
    search: Search


def choose(
    inputs: Any, schema: Schema, y: Any, task: Task, verbose: bool
) -> tuple[Entrant, tuple[RankedLearner, ...]]:
    """Return the winner, and the ranking."""
    features = cache(partial(fit_features, inputs, schema))
    entrants = []
    for name in _suitable(task, features("scaled")):
        _log.info("Tuning %s", name)
        made = features(LEARNERS[name].numbers)
        entrants.append(Entrant(name, made, *tune(LEARNERS[name], made.X, y, task, {}, verbose)))
    folds = make_folds(task.strata(y), np.ones(len(y)), _SEED, _ENOUGH_ROWS)
    by_fold = [_score_fold(entrants, inputs, schema, y, held_out) for held_out in folds]
    scores = [np.concatenate(parts) for parts in zip(*by_fold, strict=True)]
    standings = _stand(entrants, scores, y[np.concatenate(folds)], task)
    ranking = tuple(sorted(standings, key=lambda standing: standing.loss))
    close = (e for e, s in zip(entrants, standings, strict=True) if s.is_close_to(ranking[0]))
    return next(close), ranking


def _suitable(task: Task, features: Features) -> list[str]:
    height, width = features.X.shape
    is_wide = width > _MOST_COLUMNS or bool(features.encoder and features.encoder.texts)
    return [
        name
        for name, most in _SIMPLEST_FIRST.items()
        if task.name in LEARNERS[name].estimators
        and (most == math.inf or (height <= most and not is_wide))
    ]


def _score_fold(
    entrants: list[Entrant], inputs: Any, schema: Schema, y: Any, held_out: Integers
) -> list[Floats]:
    kept = np.delete(np.arange(len(y)), held_out)

    @cache
    def make(numbers: Any) -> tuple[Any, Any]:
        try:
            features = fit_features(inputs[kept], schema, numbers)
        except InputError as error:
            raise InputError(f"There are too few rows to compare learners. {error}") from None
        return features.X, features.transform(inputs[held_out])

    scores = []
    for entrant in entrants:
        (X, asked), estimator = make(LEARNERS[entrant.name].numbers), clone(entrant.estimator)
        if hasattr(estimator, "n_neighbors"):
            estimator.n_neighbors = min(estimator.n_neighbors, len(kept))
        with uncertified():
            scores.append(estimator.fit(X, y[kept]).model_.scores(asked))
    return scores


def _stand(
    entrants: list[Entrant], scores: list[Floats], y: Any, task: Task
) -> list[RankedLearner]:
    tasks = [task.calibrated(part, y, np.ones(len(y)))[0] for part in scores]
    losses = np.array([fitted.losses(part, y) for fitted, part in zip(tasks, scores, strict=True)])
    means = losses.mean(axis=1)
    # Row by row, since a row that is hard for one learner is hard for all.
    noises = (losses - losses[means.argmin()]).std(axis=1) / math.sqrt(len(y))
    return [
        RankedLearner(
            entrant.name, float(mean), float(noise), fitted.measure(fitted.outcomes(part, y))
        )
        for entrant, mean, noise, fitted, part in zip(
            entrants, means, noises, tasks, scores, strict=True
        )
    ]

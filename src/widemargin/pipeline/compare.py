"""``model="auto"``: compare the learners that suit the data, and keep the simplest good one.

Each is tuned first. All are then scored on the same new folds, with the preprocessor fitted inside
each fold. The simplest whose loss is within two standard errors of the best is kept.
"""

import logging
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats, Matrix
from widemargin.inference.records import RankedLearner, Trial
from widemargin.metrics.intervals import SampleDesign
from widemargin.model_selection.learner import Learner, TrainingSet
from widemargin.model_selection.splits import Fold, held_out_rows, make_folds
from widemargin.model_selection.tuner import Tuner, paired_error
from widemargin.pipeline.additive_learner import unmet_requirement
from widemargin.pipeline.config import TrainConfig
from widemargin.pipeline.dataset import Features, InMemoryDataset, InMemoryFeatures
from widemargin.pipeline.registry import ADDITIVE, LEARNERS, make_learner
from widemargin.pipeline.text_learner import adapt_to_text
from widemargin.preprocessing.knots import NumberEncoding
from widemargin.tasks.base import Targets, Task

_MAX_HELD_OUT = 20_000
_SEED = 1  # not that of the folds that tuned them
_MAX_FEATURES = 1000  # beyond this, as with text, a linear model does as well and far sooner

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TunedLearner:
    """A learner, its features, and the result of its search."""

    learner: Learner
    features: Features
    tuner: Tuner


def compare_learners(
    dataset: InMemoryDataset, config: TrainConfig, on_trial: Callable[[Trial], None]
) -> tuple[TunedLearner, tuple[RankedLearner, ...]]:
    """Return the learner that is kept, and the ranking of all, best first."""
    encode = cache(dataset.encode)
    candidates = []
    for name, params in _suitable_learners(encode("scaled")).items():
        _log.info("Tuning %s", name)
        own_config = replace(config, model=name, parameters={**config.parameters, **params})
        learner = make_learner(own_config, dataset.task)
        features = encode(learner.capabilities.numbers)
        learner = adapt_to_text(learner, features.data, config.memory)
        candidates.append(TunedLearner(learner, features, features.tune(learner, on_trial)))

    strata = dataset.task.strata(dataset.y)
    metadata = encode("scaled").data.metadata
    folds = make_folds(strata, np.ones(len(strata), bool), metadata, _SEED, _MAX_HELD_OUT)
    by_fold = [_score_fold(candidates, dataset, fold) for fold in folds]
    scores = {
        candidate.learner.name: np.vstack(parts)
        for candidate, parts in zip(candidates, zip(*by_fold, strict=True), strict=True)
    }
    rows = held_out_rows(folds)
    ranking = _rank(scores, dataset.y[rows], dataset.task, metadata[rows].design(len(rows)))
    good = {ranked.learner for ranked in ranking if ranked.is_close_to(ranking[0])}
    return next(c for c in candidates if c.learner.name in good), ranking


def _suitable_learners(features: InMemoryFeatures) -> dict[str, Mapping[str, object]]:
    """Return the learners to try, each with the parameters that the size of the data calls for."""
    n_samples, n_features = features.data.X.shape
    is_wide = n_features > _MAX_FEATURES or bool(features.encoder and features.encoder.texts)
    needed = math.inf if is_wide else n_samples
    return {
        name: {} if entry.auto_max_rows >= needed else entry.large_params or {}
        for name, entry in LEARNERS.items()
        if features.data.task.name in entry.tasks
        and (entry.auto_max_rows >= needed or (entry.large_params and not is_wide))
        and not (name == ADDITIVE and unmet_requirement(features.data, is_asked=False))
        and (entry.learner.capabilities.weighted or features.data.metadata.sample_weight is None)
    }


def _score_fold(
    candidates: list[TunedLearner], dataset: InMemoryDataset, fold: Fold
) -> list[Floats]:
    training_rows = dataset.take(np.flatnonzero(fold.train_weight))

    @cache
    def encode(numbers: NumberEncoding) -> tuple[TrainingSet, Matrix]:
        try:
            features = training_rows.encode(numbers)
        except InputError as error:
            raise InputError(f"There are too few rows to compare learners. {error}") from None
        return features.data, features.transform(dataset.inputs[fold.test])

    scores = []
    for candidate in candidates:
        data, X_test = encode(candidate.learner.capabilities.numbers)
        fit = candidate.learner.fit(data, candidate.tuner.best.trial.parameters)
        if fit.encoder and isinstance(dataset.inputs, pl.DataFrame):
            X_test = fit.encoder.transform(dataset.inputs[fold.test])
        scores.append(fit.predictor.scores(X_test))
    return scores


def _rank(
    scores: dict[str, Floats], y: Targets, task: Task, design: SampleDesign
) -> tuple[RankedLearner, ...]:
    tasks = {name: task.calibrated(scores[name], y, design.weights)[0] for name in scores}
    losses = {name: tasks[name].losses(scores[name], y) for name in scores}
    order = sorted(scores, key=lambda name: design.mean(losses[name]))

    return tuple(
        RankedLearner(
            name,
            design.mean(losses[name]),
            paired_error(losses[name] - losses[order[0]], design),
            tasks[name].metrics(tasks[name].outcomes(scores[name], y), design),
        )
        for name in order
    )

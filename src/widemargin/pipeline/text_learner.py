"""The linear learner for tables with text, which also chooses the terms and their weighting."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import lru_cache, partial
from typing import cast

import numpy as np
from numpy.typing import NDArray

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats, Matrix
from widemargin.estimators.linear import LinearClassifier, LinearEstimator
from widemargin.estimators.parameters import check_n_jobs, one_of
from widemargin.inference.records import Trial
from widemargin.model_selection import grids
from widemargin.model_selection.learner import FitResult, TrainingSet
from widemargin.model_selection.splits import N_FOLDS, Fold
from widemargin.model_selection.tuner import HeldOutScorer, Params, Tuner
from widemargin.numerics.threads import thread_pool
from widemargin.pipeline.budget import read_budget
from widemargin.pipeline.learners import BaseLearner, LinearLearner
from widemargin.pipeline.text_features import (
    TOKENIZERS,
    WEIGHTINGS,
    TextFeatureSet,
    terms_worth_trying,
)
from widemargin.tasks.base import Targets

_PLAIN_RECIPE = {"terms": "words", "weighting": "idf"}
"""The parameters of a recipe, at the values under which any learner sees text."""

_DEFAULT_MEMORY = 4 << 30
_SEARCH_WORK = 2**25  # stored values times outputs, over the folds that score one setting
_MIN_PARALLEL_SIZE = 2**18  # stored values; with fewer, threads would mostly wait for the GIL
_TUNING_TOL = 1e-2


def adapt_to_text(
    learner: BaseLearner, data: TrainingSet | None, memory: int | str | None
) -> BaseLearner:
    """Return a `TextLearner` in place of a linear one, if the data are in memory and have text."""
    if isinstance(learner, LinearLearner) and data and data.table and data.table.encoder.texts:
        n_bytes = _DEFAULT_MEMORY if memory is None else read_budget(memory).total
        return TextLearner(learner, data, n_bytes)
    for name, plain in _PLAIN_RECIPE.items():
        if (value := learner.params.get(name, plain)) != plain:
            raise InputError(
                f"{name}={value!r} is for a table with text that is trained on in memory. "
                "Leave it out."
            )
    return learner


class TextLearner(LinearLearner):
    """Tunes C on words, then tries the other weightings and longer terms, and then refines C.

    If fits are slow, settings are compared on fewer folds, and only the best is scored on all.
    """

    def __init__(self, linear: LinearLearner, data: TrainingSet, memory: int) -> None:
        assert data.table is not None
        super().__init__(linear.name, linear.estimator, linear.params)
        self._terms = terms_worth_trying(data.table, memory)
        if "terms" in self.params:
            self._terms = [one_of("terms", self.params["terms"], TOKENIZERS)]
        self._weightings = ["idf"]
        n_classes = max(data.task.n_scores, 2) if data.task.name == "classification" else 2
        if data.task.name != "regression" and not self.estimator.is_multinomial(n_classes):
            self._weightings = list(WEIGHTINGS)
        if "weighting" in self.params:
            reason = "Naive Bayes weights are for one class against the rest."
            self._weightings = [
                one_of("weighting", self.params["weighting"], self._weightings, reason)
            ]
        self._features = lru_cache(len(TOKENIZERS))(TextFeatureSet.fit)

    @property
    def tuning_tol(self) -> float:
        return max(self.estimator.tol, _TUNING_TOL)

    def tune(self, data: TrainingSet, on_trial: Callable[[Trial], None]) -> Tuner:
        max_held_out = self.capabilities.max_held_out
        n_folds = max(1, _SEARCH_WORK // (int(data.X.size) * data.task.n_scores))
        # Half a fold less, since folds differ in size and are added until there are this many rows.
        n_searched = max(1, int((n_folds - 0.5) * data.n_samples / N_FOLDS))
        searched = self._make_tuner(data, min(n_searched, max_held_out), on_trial)
        self._search_recipes(searched, data)
        tuner = self._make_tuner(data, max_held_out, on_trial)
        if len(tuner.cv.y) == len(searched.cv.y):
            return searched
        tuner.evaluate(searched.best.trial.parameters)
        tuner.trials[:0] = searched.trials
        return tuner

    def held_out_scorer(self, data: TrainingSet, folds: Sequence[Fold]) -> HeldOutScorer:
        n_jobs = check_n_jobs(self.estimator.n_jobs)
        template = self._fold_estimator()
        is_large = data.X.size >= _MIN_PARALLEL_SIZE
        # Threads take a class each, or with a single output a fold each.
        by_fold = is_large and data.task.n_scores == 1 and len(folds) > 1
        if by_fold:
            template.set_params(n_jobs=1)

        @lru_cache(1)
        def fold_fits(terms: str, weighting: str) -> list[_FoldFit]:
            features = self._features(data, terms)
            with thread_pool(n_jobs if is_large else 1) as pool:
                return list(pool.map(partial(_FoldFit, template, features, weighting), folds))

        def score(grid: Sequence[Params]) -> Iterator[Floats]:
            for params in grid:
                fits = fold_fits(params["terms"], params["weighting"])
                refit = partial(_FoldFit.refit, params=without_recipe(params))
                with thread_pool(n_jobs if by_fold else 1) as pool:
                    scores = np.vstack(list(pool.map(refit, fits)))
                yield scores

        return score

    def fit(self, data: TrainingSet, params: Params, *, verbose: bool = False) -> FitResult:
        features = self._features(data, params["terms"])
        weights = data.metadata.sample_weight
        X, scales = features.for_training(
            np.ones(data.n_samples) if weights is None else weights,
            params["weighting"],
        )
        estimator = self.with_params(without_recipe(params))
        if verbose:
            estimator.set_params(verbose=True)
        _fit_scaled(estimator, X, data.y, weights, scales)
        return replace(self._result(estimator, replace(data, X=X)), encoder=features.encoder)

    def _search_recipes(self, tuner: Tuner, data: TrainingSet) -> None:
        first: Params = {"terms": self._terms[0], "weighting": self._weightings[0]}
        is_tuned = "C" not in self.params
        if not is_tuned:
            tuner.evaluate(first)
        elif self.estimator.objective().l1_ratio or data.task.name == "regression":
            grids.search_path(tuner, lambda C: {"C": C} | first, data.mean_squared_norm)
        else:
            tuner.evaluate({"C": grids.typical_C(data.mean_squared_norm)} | first)
            grids.search_locally(tuner, "C", grids.GRID_FACTOR)
        for weighting in self._weightings[1:]:
            tuner.evaluate(tuner.best.trial.parameters | {"weighting": weighting})
        for terms in self._terms[1:]:
            tuner.evaluate(tuner.best.trial.parameters | {"terms": terms})
        if is_tuned:
            grids.search_locally(tuner, "C", grids.GRID_FACTOR**0.5)


class _FoldFit:
    """A fold's own features and scales, and a copy of an unfitted estimator."""

    def __init__(
        self, estimator: LinearEstimator, features: TextFeatureSet, weighting: str, fold: Fold
    ) -> None:
        self._estimator = copy(estimator)
        self._X, self._scales = features.for_training(fold.train_weight, weighting)
        self._X_test = self._X[fold.test]
        self._y = features.data.y
        self._weights = fold.train_weight

    def refit(self, params: Params) -> Floats:
        """Fit a setting, from the last fit, and return the scores of the held-out rows."""
        self._estimator.set_params(**params)
        _fit_scaled(self._estimator, self._X, self._y, self._weights, self._scales)
        return self._estimator.model_.scores(self._X_test)


def without_recipe(params: Params) -> Params:
    """Return the parameters that are the estimator's."""
    return {name: value for name, value in params.items() if name not in _PLAIN_RECIPE}


def _fit_scaled(
    estimator: LinearEstimator,
    X: Matrix,
    y: Targets,
    sample_weight: Floats | None,
    scales: NDArray[np.float32] | None,
) -> None:
    if scales is None:
        estimator.fit(X, y, sample_weight)
    else:
        cast(LinearClassifier, estimator).fit_scaled(X, y, sample_weight, scales)

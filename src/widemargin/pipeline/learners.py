"""The `Learner` of each family of estimators: how it is cross-validated, tuned and fitted."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import ClassVar, Generic, Protocol, TypeVar

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from widemargin.core.exceptions import InputError
from widemargin.core.labels import Classes
from widemargin.core.types import Floats, Integers, Matrix
from widemargin.estimators import parameters
from widemargin.estimators.adaboost import AdaBoostClassifier
from widemargin.estimators.base import Estimator
from widemargin.estimators.k_neighbors import KNeighborsClassifier, KNeighborsRegressor
from widemargin.estimators.kernel_regressor import KernelRegressor
from widemargin.estimators.linear import LinearEstimator
from widemargin.estimators.perceptron import Perceptron
from widemargin.estimators.sgd_classifier import SGDClassifier
from widemargin.estimators.sgd_regressor import SGDRegressor
from widemargin.estimators.threshold_network import ThresholdNetwork
from widemargin.estimators.validation import class_weights
from widemargin.estimators.winnow import Winnow
from widemargin.inference.records import Trial
from widemargin.linear.model import LinearModel
from widemargin.linear.row_space import RowSpace, is_worthwhile
from widemargin.model_selection import grids
from widemargin.model_selection.learner import Capabilities, FitResult, FoldFits, TrainingSet
from widemargin.model_selection.splits import (
    Fold,
    held_out_rows,
    make_folds,
)
from widemargin.model_selection.tuner import CrossValidation, HeldOutScorer, Params, Tuner
from widemargin.neighbors.model import candidate_n_neighbors
from widemargin.numerics.columns import as_matrix
from widemargin.numerics.threads import thread_pool
from widemargin.numerics.validation import as_rows
from widemargin.serialization.online_state import OnlineState, weights_by_label
from widemargin.tasks.base import Task
from widemargin.tasks.classification import Classification

E = TypeVar("E", bound=Estimator)

MAX_HELD_OUT_SLOW = 5000
"""For the learners whose fits or predictions are expensive."""
_FITS_PER_SEARCH = 40  # about, over all folds


class DataSummary(Protocol):
    """What a search along a regularisation path needs, of rows in memory or in blocks."""

    @property
    def n_samples(self) -> int: ...

    @property
    def mean_squared_norm(self) -> float: ...


class BaseLearner(ABC):
    """What all learners share: the folds, the tuner and the weights of classes."""

    capabilities = Capabilities()
    defaults: ClassVar[Mapping[str, object]] = {}
    """Parameters for which `train` departs from an estimator's defaults."""

    def __init__(self, name: str, params: Mapping[str, object], class_weight: object) -> None:
        self.name = name
        self.params = params
        self._class_weight = class_weight

    @abstractmethod
    def search(self, tuner: Tuner, data: TrainingSet) -> None:
        """Propose settings of the parameters that are not fixed."""

    @abstractmethod
    def held_out_scorer(self, data: TrainingSet, folds: Sequence[Fold]) -> HeldOutScorer:
        """Return the function that scores the folds' held-out rows, for a grid of settings."""

    @abstractmethod
    def fit(self, data: TrainingSet, params: Params, *, verbose: bool = False) -> FitResult:
        """Fit one setting to all the rows."""

    def tune(self, data: TrainingSet, on_trial: Callable[[Trial], None]) -> Tuner:
        tuner = self._make_tuner(data, self.capabilities.max_held_out, on_trial)
        self.search(tuner, data)
        return tuner

    def class_weights(self, task: Task, codes: Integers, counts: Floats) -> Floats | None:
        """Return each class's factor under ``class_weight``, or None if there are no classes."""
        if not isinstance(task, Classification):
            return None
        classes = Classes(codes, len(task.labels.names))
        factors = class_weights(self._class_weight, np.arange(classes.count), classes, counts)
        classes.present(counts * factors[codes])  # raises if fewer than two are
        return factors

    @property
    def _seed(self) -> int:
        return parameters.seed(self.params.get("random_state") or 0)

    def _class_factors(self, data: TrainingSet, *, normalised: bool = False) -> Floats | None:
        """Return the `class_weights` of a fit. ``normalised``, they leave the mean weight at 1."""
        weights = data.metadata.design(data.n_samples).weights
        factors = self.class_weights(data.task, data.y, weights)
        if factors is None or not normalised:
            return factors
        return factors / float(np.average(factors[data.y], weights=weights))

    def _make_tuner(
        self, data: TrainingSet, max_held_out: int, on_trial: Callable[[Trial], None]
    ) -> Tuner:
        design = data.metadata.design(data.n_samples)
        factors = self._class_factors(data)
        is_eligible = np.ones(data.n_samples, bool) if factors is None else factors[data.y] > 0
        strata = data.task.strata(data.y)
        folds = make_folds(strata, is_eligible, data.metadata, self._seed, max_held_out)
        rows = held_out_rows(folds)
        cv = CrossValidation(data.y[rows], design[rows], factors, self.held_out_scorer(data, folds))
        return Tuner(data.task, cv, on_trial)


class EstimatorLearner(BaseLearner, Generic[E]):
    """A learner over one of our estimators, which by default is refitted for each fold."""

    def __init__(self, name: str, estimator: E, params: Mapping[str, object]) -> None:
        super().__init__(name, params, estimator.get_params().get("class_weight"))
        self.estimator = estimator

    def held_out_scorer(self, data: TrainingSet, folds: Sequence[Fold]) -> HeldOutScorer:
        fits = FoldFits(self._fold_estimator(), data.X, data.y, folds)
        return lambda grid: (np.vstack([s for _, s in fits.fit(**params)]) for params in grid)

    def fit(self, data: TrainingSet, params: Params, *, verbose: bool = False) -> FitResult:
        estimator = self.with_params(params)
        if verbose and "verbose" in estimator.get_params():
            estimator.set_params(verbose=True)
        return self._result(estimator.fit(data.X, data.y, data.metadata.sample_weight), data)

    def with_params(self, params: Mapping[str, object]) -> E:
        """Return an unfitted copy of the estimator, with some parameters changed."""
        estimator: E = clone(self.estimator).set_params(**params)
        return estimator

    def _fold_estimator(self) -> E:
        return self.estimator

    def _result(self, fitted: E, data: TrainingSet) -> FitResult:
        return FitResult(fitted.model_, fitted.certificate_, fitted.history_)


class LinearLearner(EstimatorLearner[LinearEstimator]):
    """Follows the regularisation path, with each fold's fit warm-started from its last."""

    capabilities = Capabilities(sharded=True)

    def search(self, tuner: Tuner, data: DataSummary) -> None:
        if "C" in self.params:
            tuner.evaluate({})
        else:
            grids.search_path(tuner, lambda C: {"C": C}, data.mean_squared_norm)

    def held_out_scorer(self, data: TrainingSet, folds: Sequence[Fold]) -> HeldOutScorer:
        return super().held_out_scorer(replace(data, X=self._narrowed(data.X)), folds)

    @property
    def tuning_tol(self) -> float:
        """The duality gap at which a fit that only scores a setting stops."""
        return max(self.estimator.tol, 1e-3)

    def _narrowed(self, X: Matrix) -> Matrix:
        """Return wide rows as their coordinates in their own span, and any others as they are.

        Under the plain L2 penalty, every fold at every C has the same held-out scores there.
        """
        objective = self.estimator.objective()
        if objective.l1_ratio or not isinstance(X, np.ndarray):
            return X
        with thread_pool(parameters.check_n_jobs(self.estimator.n_jobs)) as pool:
            rows = as_rows(X, pool)
            if not is_worthwhile(rows, objective.loss, _FITS_PER_SEARCH):
                return X
            space = RowSpace(rows, objective.fit_intercept, pool)
        return as_matrix(space.coordinates) if space.rank else X

    def _fold_estimator(self) -> LinearEstimator:
        return self.with_params({"warm_start": True, "tol": self.tuning_tol})


class SgdLearner(EstimatorLearner[SGDClassifier | SGDRegressor]):
    """Follows the same path as `LinearLearner`, with alpha = 1/(C·n_samples)."""

    def search(self, tuner: Tuner, data: TrainingSet) -> None:
        def params_for(C: float) -> Params:
            return {"alpha": float(f"{1 / (C * data.n_samples):.3g}")}

        if "alpha" in self.params or self.estimator.penalty is None:
            tuner.evaluate({})
        else:
            grids.search_path(tuner, params_for, data.mean_squared_norm)

    def _result(self, fitted: SGDClassifier | SGDRegressor, data: TrainingSet) -> FitResult:
        result = super()._result(fitted, data)
        if isinstance(fitted, SGDRegressor):
            return result
        rule = fitted.update_rule(data.mean_squared_norm, data.X.shape[1], data.n_samples)
        weights = weights_by_label(data.task, self._class_factors(data, normalised=True))
        return replace(result, online_state=OnlineState(rule, class_weights=weights).packed())


class MistakeDrivenLearner(EstimatorLearner[Perceptron | Winnow]):
    """Has nothing to tune. The norm of its weights is arbitrary, so scores are divided by it."""

    def search(self, tuner: Tuner, data: TrainingSet) -> None:
        tuner.evaluate({})

    def held_out_scorer(self, data: TrainingSet, folds: Sequence[Fold]) -> HeldOutScorer:
        fits = FoldFits(self.estimator, data.X, data.y, folds)
        return lambda grid: (
            np.vstack([scores / _coef_norm(model) for model, scores in fits.fit(**params)])
            for params in grid
        )

    def _result(self, fitted: Perceptron | Winnow, data: TrainingSet) -> FitResult:
        result = replace(super()._result(fitted, data), score_scale=_coef_norm(fitted.model_))
        if self.params.get("multi_class") == "code":
            return result
        rule = fitted.update_rule(data.mean_squared_norm, data.X.shape[1], data.n_samples)
        weights = weights_by_label(data.task, self._class_factors(data, normalised=True))
        # Its scores grow as it learns, so `learn` calibrates them again from recent margins.
        state = OnlineState(rule, margins=np.empty(0), class_weights=weights)
        return replace(result, online_state=state.packed())


class NetworkLearner(EstimatorLearner[ThresholdNetwork]):
    """Allows more half-spaces for as long as that helps."""

    capabilities = Capabilities("scaled", MAX_HELD_OUT_SLOW)

    def search(self, tuner: Tuner, data: TrainingSet) -> None:
        grid: list[Params] = [{"max_units": 4**k} for k in range(4)]
        grids.search_in_order(tuner, [{}] if "max_units" in self.params else grid)


class BoostingLearner(EstimatorLearner[AdaBoostClassifier]):
    """Doubles the rounds for as long as that helps, with each fold continuing its last fit."""

    capabilities = Capabilities("raw", MAX_HELD_OUT_SLOW)
    defaults: ClassVar[Mapping[str, object]] = {"algorithm": "MH"}

    def search(self, tuner: Tuner, data: TrainingSet) -> None:
        grid: list[Params] = [{"n_estimators": 25 * 2**k} for k in range(8)]
        is_fixed = "n_estimators" in self.params
        grids.search_in_order(tuner, [{}] if is_fixed else grid, grids.CLEARLY_WORSE)

    def _fold_estimator(self) -> AdaBoostClassifier:
        return self.with_params({"warm_start": True})


class NeighborsLearner(EstimatorLearner[KNeighborsClassifier | KNeighborsRegressor]):
    """Scores every k from one query, the largest first.

    Rows are left out one at a time, unless groups or time call for whole folds.
    """

    capabilities = Capabilities("scaled", MAX_HELD_OUT_SLOW, weighted=False, keeps_rows=True)

    def search(self, tuner: Tuner, data: TrainingSet) -> None:
        is_tuned = self.params.get("n_neighbors", "auto") == "auto"
        candidates = candidate_n_neighbors(data.n_samples)[::-1]
        ks = candidates if is_tuned else [int(self.estimator.n_neighbors)]
        grid: list[Params] = [{"n_neighbors": int(k)} for k in ks]
        tuner.evaluate(*grid)

    def held_out_scorer(self, data: TrainingSet, folds: Sequence[Fold]) -> HeldOutScorer:
        def score(grid: Sequence[Params]) -> list[Floats]:
            ks = [int(params["n_neighbors"]) for params in grid]
            model = self.with_params({"n_neighbors": min(ks)}).fit(data.X, data.y).model_
            with thread_pool(self.estimator.n_jobs) as pool:
                if data.metadata.is_exchangeable:
                    outputs = model.leave_one_out(held_out_rows(folds), ks, pool)
                else:
                    by_fold = [
                        model.leave_fold_out(np.flatnonzero(fold.train_weight), fold.test, ks, pool)
                        for fold in folds
                    ]
                    outputs = map(np.vstack, zip(*by_fold, strict=True))
                return [model.as_scores(output) for output in outputs]

        return score

    def fit(self, data: TrainingSet, params: Params, *, verbose: bool = False) -> FitResult:
        # A fold of a comparison has fewer rows than k was tuned on.
        n_neighbors = min(int(params["n_neighbors"]), data.n_samples)
        return FitResult(self.with_params({"n_neighbors": n_neighbors}).fit(data.X, data.y).model_)


class KernelRegressionLearner(EstimatorLearner[KernelRegressor]):
    """Takes the estimator's own leave-one-out bandwidth.

    Leaving out one row favours too narrow a bandwidth if rows are in groups or in time order. Wider
    ones are then tried on whole folds.
    """

    capabilities = Capabilities("scaled", MAX_HELD_OUT_SLOW, keeps_rows=True)

    def search(self, tuner: Tuner, data: TrainingSet) -> None:
        bandwidth = self.with_params({}).fit(data.X, data.y, data.metadata.sample_weight).bandwidth_
        is_settled = data.metadata.is_exchangeable or bandwidth == self.estimator.bandwidth
        tuner.evaluate({"bandwidth": bandwidth})
        # The loss is level until the bandwidth reaches other groups, so there is no early stop.
        while not is_settled and bandwidth**2 < data.mean_squared_norm:
            bandwidth *= 1.5
            tuner.evaluate({"bandwidth": bandwidth})
            is_settled = tuner.last_loss_ratio > grids.CLEARLY_WORSE**10

    def held_out_scorer(self, data: TrainingSet, folds: Sequence[Fold]) -> HeldOutScorer:
        if not data.metadata.is_exchangeable:
            return super().held_out_scorer(data, folds)

        def score(params: Params) -> Floats:
            model = self.with_params(params).fit(data.X, data.y, data.metadata.sample_weight).model_
            queries = data.X[held_out_rows(folds)]
            with thread_pool(self.estimator.n_jobs) as pool:
                means = model.predict(
                    queries, np.array([model.bandwidth]), pool, leave_out_matches=True
                )
            if np.isnan(means).any():
                raise InputError("Every row has the same features, so there is nothing to learn.")
            return means

        return lambda grid: map(score, grid)

    def _result(self, fitted: KernelRegressor, data: TrainingSet) -> FitResult:
        return FitResult(fitted.model_)


@contextmanager
def ignoring_convergence() -> Iterator[None]:
    """Silence the warnings of fits that only score a setting. The final fit is certified."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        warnings.filterwarnings("ignore", "Inconsistent values")  # the final fit says it once
        yield


def _coef_norm(model: LinearModel) -> float:
    return float(np.linalg.norm(model.coef)) or 1.0

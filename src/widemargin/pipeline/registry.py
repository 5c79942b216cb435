"""The learners that `train` offers, by the names that ``model=`` takes."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from widemargin.core.exceptions import InputError
from widemargin.core.options import option
from widemargin.estimators.adaboost import AdaBoostClassifier
from widemargin.estimators.base import Estimator
from widemargin.estimators.k_neighbors import KNeighborsClassifier, KNeighborsRegressor
from widemargin.estimators.kernel_regressor import KernelRegressor
from widemargin.estimators.linear_regressor import LinearRegressor
from widemargin.estimators.linear_svc import LinearSVC
from widemargin.estimators.logistic import LogisticRegression
from widemargin.estimators.perceptron import Perceptron
from widemargin.estimators.sgd_classifier import SGDClassifier
from widemargin.estimators.sgd_regressor import SGDRegressor
from widemargin.estimators.svc import SVC
from widemargin.estimators.svr import SVR
from widemargin.estimators.threshold_network import ThresholdNetwork
from widemargin.estimators.winnow import Winnow
from widemargin.model_selection.learner import TrainingSet
from widemargin.pipeline import learners
from widemargin.pipeline.additive_learner import (
    PARAMETERS,
    AdditiveLearner,
    Settings,
    unmet_requirement,
)
from widemargin.pipeline.config import AUTO, TrainConfig
from widemargin.pipeline.kernel_learner import MAX_EXACT_ROWS, KernelLearner
from widemargin.pipeline.learners import BaseLearner, EstimatorLearner
from widemargin.pipeline.text_learner import without_recipe
from widemargin.tasks.base import Task, TaskName
from widemargin.tasks.classification import Classification
from widemargin.tasks.labels import UNKNOWN, Labels

ADDITIVE = "additive"


@dataclass(frozen=True)
class Entry:
    """A learner, and its estimator for each task that it can do. The additive model has none."""

    learner: type[EstimatorLearner[Any] | AdditiveLearner]
    estimators: dict[TaskName, type[Estimator]]
    auto_max_rows: float = 0
    """``model="auto"`` tries it on up to this many rows, on which it takes minutes, not hours."""
    large_params: Mapping[str, object] | None = None
    """If there are any, it is tried with these on any number of rows beyond that."""

    @property
    def tasks(self) -> Collection[TaskName]:
        return AdditiveLearner.tasks if self.learner is AdditiveLearner else self.estimators


LEARNERS = {
    "linear-svm": Entry(
        learners.LinearLearner, {"classification": LinearSVC, "multilabel": LinearSVC}, math.inf
    ),
    "logistic": Entry(
        learners.LinearLearner,
        {"classification": LogisticRegression, "multilabel": LogisticRegression},
        math.inf,
    ),
    "linear-regression": Entry(learners.LinearLearner, {"regression": LinearRegressor}, math.inf),
    ADDITIVE: Entry(AdditiveLearner, {}, math.inf),
    "sgd": Entry(
        learners.SgdLearner, {"classification": SGDClassifier, "regression": SGDRegressor}
    ),
    "perceptron": Entry(learners.MistakeDrivenLearner, {"classification": Perceptron}),
    "winnow": Entry(learners.MistakeDrivenLearner, {"classification": Winnow}),
    "adaboost": Entry(learners.BoostingLearner, {"classification": AdaBoostClassifier}, 1_000_000),
    "knn": Entry(
        learners.NeighborsLearner,
        {"classification": KNeighborsClassifier, "regression": KNeighborsRegressor},
        200_000,
    ),
    "kernel-regression": Entry(
        learners.KernelRegressionLearner, {"regression": KernelRegressor}, 50_000
    ),
    "svm": Entry(
        KernelLearner,
        {"classification": SVC, "regression": SVR},
        MAX_EXACT_ROWS,
        large_params={"solver": "low_rank"},
    ),
    "network": Entry(learners.NetworkLearner, {"classification": ThresholdNetwork}),
}
"""Simplest first. The first that can do a task is its default, unless `prefers_additive`."""


def learners_by_task(model: str | None, task: str | None) -> dict[TaskName, str]:
    """Return the tasks that the user's choices allow, each with the name of its learner."""
    if model not in (None, AUTO, *LEARNERS):
        raise InputError(f"There is no model {model!r}. Choose from: {', '.join(LEARNERS)}, auto.")
    choices: dict[TaskName, str] = {}
    for name in LEARNERS if model is None or model == AUTO else [model]:
        for kind in LEARNERS[name].tasks:
            choices.setdefault(kind, name)
    if task is not None and task not in choices:
        raise InputError(
            f"{option('task')} must be {' or '.join(choices)} for this model, not {task!r}."
        )
    return {kind: name for kind, name in choices.items() if task in (None, kind)}


def check_shape(config: TrainConfig) -> None:
    """Refuse ``monotone=`` and ``pairs=`` for a learner that would not keep to them."""
    if config.model in (None, ADDITIVE):
        return
    asked = config.shape.asked
    entry = LEARNERS.get(str(config.model))
    if config.shape.pairs == 0 and not (entry and entry.learner is learners.LinearLearner):
        asked = asked or option("pairs")
    if asked:
        raise InputError(
            f"{asked} is for the additive model, so leave out {option('model', config.model)}."
        )


def prefers_additive(config: TrainConfig, data: TrainingSet) -> bool:
    """Whether the additive model is the default. A given C is taken for the linear learner's."""
    if config.model is not None:
        return False
    has_parameters = config.parameters.keys() <= set(PARAMETERS) - {"C"}
    return bool(config.shape.asked) or (
        has_parameters and not unmet_requirement(data, is_asked=False)
    )


def make_learner(config: TrainConfig, task: Task) -> BaseLearner:
    """Return the learner that the user chose, or the task's default, with their parameters."""
    name = learners_by_task(config.model, config.task)[task.name]
    unknown = min(config.parameters.keys() - PARAMETERS, default=None)
    if name == ADDITIVE and unknown is not None:
        raise InputError(
            f"{config.shape.asked or option('model', name)} means the additive model, which has no "
            f"parameter {unknown!r}. It has {', '.join(PARAMETERS)}."
        )
    entry = LEARNERS[name]
    if config.roles.weight is not None and not entry.learner.capabilities.weighted:
        raise InputError(f"{option('model', name)} does not take {option('weight')}.")
    params = {**entry.learner.defaults, **config.parameters}
    coded: dict[str, Any] = dict(params)
    if isinstance(task, Classification) and isinstance(given := params.get("class_weight"), dict):
        coded["class_weight"] = _by_code(given, task.labels)
    if entry.learner is learners.LinearLearner:
        coded = without_recipe(coded)
    is_C_implied = "alpha" in coded or coded.get("penalty", "auto") is None
    if name == "logistic" and is_C_implied and "C" not in coded:  # or the learner would tune C
        params["C"] = coded["C"] = make_estimator(name, task.name, coded).objective().C
        coded.pop("alpha", None)
    if issubclass(entry.learner, EstimatorLearner):
        return entry.learner(name, make_estimator(name, task.name, coded), params)
    if "class_weight" in params and not isinstance(task, Classification):
        raise InputError("class_weight is for a target of classes, so leave it out.")
    return AdditiveLearner(name, Settings(**coded), params, config.shape)


def make_estimator(name: str, task: TaskName, params: Mapping[str, object]) -> Estimator:
    """Return a learner's estimator, or say which parameter is wrong."""
    kind = LEARNERS[name].estimators[task]
    known = kind().get_params()
    if (unknown := min(params.keys() - known.keys(), default=None)) is not None:
        alike = [other for other in known if other.lower() == unknown.lower().replace("-", "_")]
        hint = f"Did you mean {alike[0]}?" if alike else f"It has {', '.join(known)}."
        raise InputError(f"{kind.__name__} has no parameter {unknown!r}. {hint}")
    estimator = kind(**params)
    estimator.check_params()
    if params.get("kernel") == "precomputed" or callable(params.get("kernel")):
        raise InputError("train makes its own features, so it takes only built-in kernels.")
    if params.get("metric") in ("precomputed", "haversine") or callable(params.get("weights")):
        raise InputError(
            "train makes its own features, and saves no function. For metric='precomputed' or "
            f"'haversine', or a function as weights, use {kind.__name__} itself."
        )
    return estimator


def _by_code(class_weight: Mapping[object, float], labels: Labels) -> dict[int, float]:
    """Estimators are fitted to class codes, and the user names labels."""
    by_code = {labels.code_of(label): weight for label, weight in class_weight.items()}
    if UNKNOWN in by_code:
        raise InputError(f"class_weight={class_weight} names a label not in {labels.names}.")
    return by_code

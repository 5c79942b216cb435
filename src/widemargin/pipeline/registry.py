"""The learners that `train` offers, by the names that ``--model`` takes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from widemargin.core.exceptions import InputError
from widemargin.core.types import Matrix
from widemargin.estimators.adaboost import AdaBoostClassifier
from widemargin.estimators.kernel_regressor import KernelRegressor
from widemargin.estimators.linear import LinearRegressor, LinearSVC, LogisticRegression
from widemargin.estimators.neighbors import KNeighborsClassifier, KNeighborsRegressor
from widemargin.estimators.perceptron import Perceptron, Winnow
from widemargin.estimators.sgd import SGDClassifier, SGDRegressor
from widemargin.estimators.svm import SVC, SVR
from widemargin.estimators.threshold_network import ThresholdNetwork
from widemargin.pipeline.kernel_search import ENOUGH_ROWS, search_kernel
from widemargin.pipeline.neighbor_search import search_bandwidth, search_neighbors
from widemargin.pipeline.old_search import Search
from widemargin.pipeline.path_search import (
    search_linear,
    search_network,
    search_rounds,
    search_sgd,
    validate_directions,
)
from widemargin.preprocessing.numeric import NumberRecipe
from widemargin.tasks.base import TaskName


@dataclass(frozen=True)
class Learner:
    """The estimator for each task, the features that suit it, and the way to tune it."""

    estimators: dict[TaskName, type[Any]]
    tune: Callable[[Any, Matrix, set[str], Search], None]
    """Lets the search judge settings of the parameters that are not in the fixed set."""
    numbers: NumberRecipe = "ramps"
    """If they are "scaled", so are the features of a LIBSVM file."""
    enough_rows: int = 50_000
    """How many rows cross-validation need hold out."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """Parameters for which `train` departs from the estimator's defaults."""

    def make(self, task: TaskName, parameters: Mapping[str, Any]) -> Any:
        """Return the estimator, or say which parameter is wrong."""
        kind = self.estimators[task]
        known = kind().get_params()
        for name in parameters.keys() - known.keys():
            alike = [other for other in known if other.lower() == name.lower().replace("-", "_")]
            hint = f"Did you mean {alike[0]}?" if alike else f"It has {', '.join(known)}."
            raise InputError(f"{kind.__name__} has no parameter {name!r}. {hint}")
        estimator = kind(**parameters)
        estimator.check_params()
        if parameters.get("kernel") == "precomputed" or callable(parameters.get("kernel")):
            raise InputError(
                "train makes its own features, so the kernel must be a formula's name."
            )
        return estimator


AUTO = "auto"

_BOOSTING = {"algorithm": "MH"}

LEARNERS = {
    "linear-svm": Learner({"classification": LinearSVC, "multilabel": LinearSVC}, search_linear),
    "logistic": Learner(
        {"classification": LogisticRegression, "multilabel": LogisticRegression}, search_linear
    ),
    "linear-regression": Learner({"regression": LinearRegressor}, search_linear),
    "sgd": Learner({"classification": SGDClassifier, "regression": SGDRegressor}, search_sgd),
    "svm": Learner(
        {"classification": SVC, "regression": SVR}, search_kernel, "scaled", ENOUGH_ROWS
    ),
    "perceptron": Learner({"classification": Perceptron}, validate_directions),
    "winnow": Learner({"classification": Winnow}, validate_directions),
    "adaboost": Learner(
        {"classification": AdaBoostClassifier}, search_rounds, "raw", ENOUGH_ROWS, _BOOSTING
    ),
    "knn": Learner(
        {"classification": KNeighborsClassifier, "regression": KNeighborsRegressor},
        search_neighbors,
        "scaled",
        ENOUGH_ROWS,
    ),
    "kernel-regression": Learner(
        {"regression": KernelRegressor}, search_bandwidth, "scaled", ENOUGH_ROWS
    ),
    "network": Learner({"classification": ThresholdNetwork}, search_network, "scaled", ENOUGH_ROWS),
}


def offers(model: str | None, task: str | None) -> dict[TaskName, str]:
    """Return the tasks that the user has left open, and for each the first learner that is."""
    if model not in (None, AUTO, *LEARNERS):
        raise InputError(f"There is no model {model!r}. Choose from: {', '.join(LEARNERS)}, auto.")
    names = list(LEARNERS)[::-1] if model is None or model == AUTO else [model]
    choices = {kind: name for name in names for kind in LEARNERS[name].estimators}
    if task is not None and task not in choices:
        raise InputError(f"--task must be {' or '.join(choices)} for this model, not {task!r}.")
    return {kind: name for kind, name in choices.items() if task in (None, kind)}

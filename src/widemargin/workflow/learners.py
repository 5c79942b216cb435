"""The learners that `train` offers, by the names that ``--model`` takes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from widemargin.core.arrays import Integers, Matrix
from widemargin.core.errors import InputError
from widemargin.estimators.linear_svc import LinearSVC
from widemargin.estimators.perceptron import Perceptron
from widemargin.estimators.sgd import SGDClassifier
from widemargin.estimators.svc import SVC
from widemargin.estimators.threshold_network import ThresholdNetwork
from widemargin.estimators.winnow import Winnow
from widemargin.features.numbers import NumberRecipe
from widemargin.workflow.kernel_search import ENOUGH_ROWS, search_kernel
from widemargin.workflow.path_search import only_validate, search_linear, search_network, search_sgd
from widemargin.workflow.validation import Search


@dataclass(frozen=True)
class Learner:
    """An estimator, the features that suit it, and the way to tune it."""

    estimator: type[Any]
    numbers: NumberRecipe
    """If they are "scaled", so are the features of a LIBSVM file."""
    enough_rows: int
    """How many rows cross-validation need hold out."""
    tune: Callable[[Any, Matrix, Integers, set[str], Search], None]
    """Lets the search judge settings of the parameters that are not in the fixed set."""

    def make(self, parameters: Mapping[str, Any]) -> Any:
        """Return the estimator, or say at once which parameter is wrong."""
        known = self.estimator().get_params()
        for name in parameters.keys() - known.keys():
            alike = [other for other in known if other.lower() == name.lower().replace("-", "_")]
            hint = f"Did you mean {alike[0]}?" if alike else f"It has {', '.join(known)}."
            raise InputError(f"{self.estimator.__name__} has no parameter {name!r}. {hint}")
        estimator = self.estimator(**parameters)
        estimator._check_parameters()
        if parameters.get("kernel") == "precomputed" or callable(parameters.get("kernel")):
            raise InputError(
                "train makes its own features, so the kernel must be a formula's name."
            )
        return estimator


LEARNERS = {
    "linear-svm": Learner(LinearSVC, "ramps", 50_000, search_linear),
    "svm": Learner(SVC, "scaled", ENOUGH_ROWS, search_kernel),
    "sgd": Learner(SGDClassifier, "ramps", 50_000, search_sgd),
    "perceptron": Learner(Perceptron, "ramps", 50_000, only_validate),
    "winnow": Learner(Winnow, "ramps", 50_000, only_validate),
    "network": Learner(ThresholdNetwork, "scaled", ENOUGH_ROWS, search_network),
}


def find_learner(name: str) -> Learner:
    if name not in LEARNERS:
        raise InputError(f"There is no model {name!r}. Choose from: {', '.join(LEARNERS)}.")
    return LEARNERS[name]

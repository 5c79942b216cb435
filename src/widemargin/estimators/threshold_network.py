"""The network of step units."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from widemargin.core.certificates import NetworkCertificate
from widemargin.core.driver import drive
from widemargin.core.exceptions import InputError
from widemargin.core.labels import decide
from widemargin.estimators import parameters, validation
from widemargin.estimators.base import warn_unless_converged
from widemargin.estimators.classifier import Classifier
from widemargin.linear.model import LinearModel
from widemargin.numerics.threads import thread_pool
from widemargin.online.network import NetworkModel
from widemargin.online.network_fit import grow


class ThresholdNetwork(Classifier):
    """Three layers of step units: half-spaces, AND for convex cells, and OR for their union.

    Parameters
    ----------
    max_units : int
        Half-spaces are added, for each class, until the training rows are right or there are so
        many. Fewer give a simpler rule, which on noisy data is also a better one.
    class_weight, max_time, n_jobs, random_state, verbose
        As for `LinearSVC`.

    Attributes
    ----------
    layers_ : list of (weights, biases)
    certificate_ : NetworkCertificate

    Examples
    --------
    >>> xor = ThresholdNetwork().fit([[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1])
    >>> xor.predict([[0, 0], [1, 1], [0, 1], [1, 0]]).tolist()
    [0, 0, 1, 1]
    >>> print(ThresholdNetwork().fit([[1], [2], [3]], ["out", "pass", "out"]).rule(["size"]))
    pass if (size ≥ 1.5 and size ≤ 2.5)
    """

    model_: NetworkModel

    def __init__(
        self,
        max_units: int = 32,
        *,
        class_weight: dict[Any, float] | str | None = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.max_units = max_units
        self.class_weight = class_weight
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @classmethod
    def from_layers(cls, layers: Sequence[tuple[Any, Any]], classes: Any = (0, 1)) -> Self:
        """Write a network down: three pairs of weights, a line for each unit, and biases.

        A unit fires when its sum is at least 0. One output unit fires for the second class.
        """
        network = cls()
        try:
            made = [
                LinearModel(np.array(w, float, ndmin=2), np.array(b, float, ndmin=1))
                for w, b in layers
            ]
            network.model_, network.classes_ = NetworkModel(*made), np.asarray(classes)
            network.n_features_in_, network.history_ = network.model_.n_features, []
            network.check_state()
        except (ValueError, TypeError) as error:
            raise InputError(
                f"layers must be three pairs of weights and biases: {error}."
            ) from None
        network.certificate_ = NetworkCertificate(True, "converged", made[0].n_scores, 0)
        return network

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to dense or sparse rows."""
        self.check_params()
        X, labels, classes = validation.check_classification(self, X, y)
        weights = validation.combined_weights(self, sample_weight, labels, classes)
        seed = parameters.seed(self.random_state)
        with thread_pool(parameters.jobs(self.n_jobs)) as pool:
            outcome = drive(
                grow(X, classes, weights, self.max_units, seed, pool), parameters.limits(self)
            )
        self.classes_, self.model_, self.history_ = labels, outcome.state, outcome.history
        errors = int(((decide(self.model_.scores(X)) != classes.codes) & (weights > 0)).sum())
        reason, units = (
            outcome.stop_reason if errors else "converged",
            int(outcome.history[-1]["units"]),
        )
        self.certificate_ = NetworkCertificate(not errors, reason, units, errors)
        warn_unless_converged(self)
        return self

    @property
    def layers_(self) -> list[tuple[Any, Any]]:
        layers = self.model_.half_spaces, self.model_.cells, self.model_.unions
        return [(layer.coef, layer.intercept) for layer in layers]

    def rule(self, feature_names: Sequence[str] | None = None) -> str:
        """Spell out, in a line for each output, the OR of ANDs under which it fires."""
        rules = self.model_.rules(validation.feature_names(self, feature_names))
        labels = self.classes_[-len(rules) :]
        return "\n".join(f"{label} if {rule}" for label, rule in zip(labels, rules, strict=True))

    def check_params(self) -> None:
        parameters.whole("max_units", self.max_units), parameters.limits(self)

"""`ThresholdNetwork`: a classifier whose regions are unions of convex cells."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from widemargin.core.certificates import NetworkCertificate
from widemargin.core.driver import drive
from widemargin.core.exceptions import InputError
from widemargin.core.labels import decide
from widemargin.core.types import Floats
from widemargin.estimators import parameters, validation
from widemargin.estimators.base import warn_unless_converged
from widemargin.estimators.classifier import Classifier
from widemargin.estimators.validation import MatrixLike
from widemargin.linear.model import LinearModel
from widemargin.numerics.threads import thread_pool
from widemargin.online.network import NetworkModel
from widemargin.online.network_fit import grow_network


class ThresholdNetwork(Classifier):
    """Three layers of threshold units: half-spaces, AND for convex cells, and OR for their union.

    It is learnt by sequential covering, and `rule` prints it as an OR of ANDs of inequalities.

    Parameters
    ----------
    max_units : int, default=32
        The maximum number of half-spaces for each class. They are added until the training rows are
        all correct. Fewer give a simpler rule, which on noisy data also generalises better.
    class_weight : dict, "balanced" or None, default=None
        A factor for the sample weights of each class. "balanced" gives all classes the same total.
    max_time : float or None, default=None
        Stop after about this many seconds.
    n_jobs : int or None, default=None
        The number of threads. None uses all available cores.
    random_state : int, RandomState or None, default=0
        Seeds the random directions along which splits are tried.
    verbose : bool, default=False
        Show a progress bar on standard error.

    Attributes
    ----------
    layers_ : list of (ndarray, ndarray)
        The weights, of shape (n_units, n_inputs), and the biases of each of the three layers.
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    certificate_ : NetworkCertificate
        The numbers of half-spaces and of training errors. It has converged if there are no errors.
    history_ : list of dict
        After each round: the "units" so far, the rows still "uncovered", and the "seconds".
    model_ : NetworkModel
        The three layers, as the model that predicts.
    n_features_in_ : int
        The number of features seen in training.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had string column names.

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
        random_state: parameters.RandomState = 0,
        verbose: bool = False,
    ) -> None:
        self.max_units = max_units
        self.class_weight = class_weight
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @classmethod
    def from_layers(
        cls, layers: Sequence[tuple[ArrayLike, ArrayLike]], classes: ArrayLike = (0, 1)
    ) -> Self:
        """Return a fitted network with the given weights.

        Parameters
        ----------
        layers : three pairs of (weights, biases)
            The weights of a layer have shape (n_units, n_inputs). A unit fires when its weighted
            inputs plus its bias are at least 0.
        classes : array-like, default=(0, 1)
            The labels. With two, the single output unit fires for the second.

        Returns
        -------
        ThresholdNetwork
        """
        network = cls()
        try:
            linear_layers = [
                LinearModel(np.array(weights, float, ndmin=2), np.array(biases, float, ndmin=1))
                for weights, biases in layers
            ]
            network.model_ = NetworkModel(*linear_layers)
            network.classes_ = np.asarray(classes)
            network.n_features_in_ = network.model_.n_features
            network.history_ = []
            network.check_state()
        except (ValueError, TypeError) as error:
            raise InputError(
                f"layers must be three pairs of weights and biases: {error}."
            ) from None
        n_units = network.model_.half_spaces.n_scores
        network.certificate_ = NetworkCertificate(True, "converged", n_units, training_errors=0)
        return network

    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Add half-spaces until the training rows are all correct or a limit is reached.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row in the gain of a split.

        Returns
        -------
        self
        """
        self.check_params()
        X, labels, classes = validation.check_classification(self, X, y)
        weights = validation.effective_sample_weight(self, sample_weight, labels, classes)
        seed = parameters.seed(self.random_state)
        with thread_pool(parameters.check_n_jobs(self.n_jobs)) as pool:
            steps = grow_network(X, classes, weights, self.max_units, seed, pool)
            outcome = drive(steps, parameters.limits(self))
        self.classes_ = labels
        self.model_ = outcome.state
        self.history_ = outcome.history

        with self._using_n_jobs():
            scores = self.model_.scores(X)
        is_wrong = decide(scores) != classes.codes
        n_errors = int((is_wrong & (weights > 0)).sum())
        self.certificate_ = NetworkCertificate(
            converged=not n_errors,
            stop_reason=outcome.stop_reason if n_errors else "converged",
            units=int(outcome.history[-1]["units"]),
            training_errors=n_errors,
        )
        warn_unless_converged(self)
        return self

    @property
    def layers_(self) -> list[tuple[Floats, Floats]]:
        layers = (self.model_.half_spaces, self.model_.cells, self.model_.unions)
        return [(layer.coef, layer.intercept) for layer in layers]

    def rule(self, feature_names: Sequence[str] | None = None) -> str:
        """Return the network as text: for each output, the OR of ANDs under which it fires.

        Parameters
        ----------
        feature_names : sequence of str, optional
            By default, the names seen in training, or else x0, x1 and so on.

        Returns
        -------
        str
            One line for each output.
        """
        rules = self.model_.rules(validation.feature_names(self, feature_names))
        labels = self.classes_[-len(rules) :]  # of two classes, only the second has an output
        return "\n".join(f"{label} if {rule}" for label, rule in zip(labels, rules, strict=True))

    def check_params(self) -> None:
        """Raise InputError if a parameter is invalid."""
        parameters.integer("max_units", self.max_units)
        parameters.limits(self)

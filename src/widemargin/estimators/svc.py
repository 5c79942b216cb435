"""The kernel support vector classifier."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from widemargin.core.arrays import Floats, Integers, Matrix
from widemargin.core.classes import decide
from widemargin.estimators import inputs, parameters
from widemargin.estimators.base import warn_unless_converged
from widemargin.estimators.classifier import Classifier
from widemargin.estimators.kernel_machine import KernelMachine
from widemargin.svm.formulation import Formulation, classification
from widemargin.svm.voting import graded_votes, votes


class SVC(KernelMachine, Classifier):  # type: ignore[misc]
    """A support vector classifier with a kernel, solved by SMO and certified in float64.

    Parameters
    ----------
    C : float
        The cost of a unit of hinge loss. ``float("inf")`` asks for a hard margin, and raises
        `NotSeparableError` if the classes overlap under the kernel.
    kernel : "rbf", "linear", "poly", "sigmoid", "precomputed" or function
        A function takes two matrices of rows and returns their block of kernel values. Several
        threads may call it at once, unless ``n_jobs=1``.
    degree, gamma, coef0
        As in scikit-learn. ``gamma="scale"`` counts each row by its ``sample_weight``.
    shrinking : bool
    tol : float
        The fit ends when the largest violation of the KKT conditions is at most this.
    cache_size : float or None
        Megabytes for kernel values. None allows up to a quarter of the free memory.
    class_weight : None, "balanced" or dict
    multi_class : "ovo" or "ovr"
        A machine for each pair of classes, or for each class against the rest.
    decision_function_shape : "ovr" or "ovo"
    break_ties : bool
        Settle a tied vote by the margins, not in favour of the first class.
    warm_start : bool
        Start from the last fit's multipliers, which saves time after a change of C or gamma.
    max_iter : int
        SMO iterations for each machine. −1 means as many as keep making progress.
    max_time : float or None
        Seconds after which to stop solving, and certify what there is.
    n_jobs : int or None
        Threads. None means all the cores that the process may use.
    probability : False
    random_state : any
        Has no effect, since nothing here is random.
    verbose : bool
        Show a progress bar on standard error.

    Attributes
    ----------
    support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_, classes_, class_weight_
        As in scikit-learn, with the same order and signs.
    n_iter_ : array of int
        SMO iterations for each machine.
    certificate_ : KernelCertificate
    history_ : list of dict
        For each step: the seconds, the machines solved, the iterations and the violation.
    model_ : KernelModel

    Examples
    --------
    >>> svm = SVC(C=10).fit([[0, 0], [1, 1], [0, 1], [1, 0]], ["same", "same", "differ", "differ"])
    >>> svm.predict([[0.9, 0.1]]).tolist(), svm.certificate_.n_free
    (['differ'], 4)
    """

    n_support_: Integers
    class_weight_: Floats

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float | None = None,
        class_weight: dict[Any, float] | str | None = None,
        multi_class: str = "ovo",
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        warm_start: bool = False,
        max_iter: int | None = -1,
        max_time: float | None = None,
        n_jobs: int | None = None,
        probability: bool = False,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.multi_class = multi_class
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.warm_start = warm_start
        self.max_iter = max_iter
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.probability = probability
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to dense or sparse rows. A weight of 3 on a row is the same as three copies of it."""
        self.n_iter_ = self._fit(X, y, sample_weight)
        codes = np.searchsorted(self.classes_, np.asarray(y).ravel()[self.support_])
        self.n_support_ = np.bincount(codes, minlength=len(self.classes_))
        warn_unless_converged(self)
        return self

    def decision_function(self, X: Any) -> Floats:
        """Return a score for each row and class, or pair; for two classes, that of the second."""
        scores: Floats = self._decide(X, self._shape)
        return scores

    def predict(self, X: Any) -> NDArray[Any]:
        """Return a label for each row."""
        codes: Integers = self._decide(
            X, lambda decisions: self._choose(decisions, self.model_.in_pairs)
        )
        return self.classes_.take(codes)

    def _shape(self, decisions: Floats) -> Floats:
        if self.model_.in_pairs and self.decision_function_shape == "ovr":
            return graded_votes(decisions)
        return decisions[:, 0] if decisions.shape[1] == 1 else decisions

    def _choose(self, decisions: Floats, in_pairs: bool) -> Integers:
        tally = graded_votes if self.break_ties else votes
        return decide(tally(decisions) if in_pairs else decisions)

    @property
    def _in_pairs(self) -> bool:
        return self.multi_class == "ovo" and len(self.classes_) > 2

    def _read(self, X: Any, y: Any) -> tuple[Matrix, Callable[[Floats], Formulation]]:
        X, self.classes_, classes = inputs.classified(self, X, y)

        def formulate(weights: Floats) -> Formulation:
            self.class_weight_ = inputs.class_weights(
                self.class_weight, self.classes_, classes, weights
            )
            weights = weights * self.class_weight_[classes.codes]
            return classification(classes, weights, in_pairs=self._in_pairs)

        return X, formulate

    def _judge(self, decisions: Floats, y: Any, weights: Floats) -> float:
        predicted = self.classes_[self._choose(decisions, self._in_pairs)]
        return float(np.average(predicted == y, weights=weights))

    def _cost(self) -> float:
        return parameters.positive("C", self.C, infinite=True)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        in_pairs = parameters.one_of("multi_class", self.multi_class, ["ovo", "ovr"]) == "ovo"
        shapes = ["ovr", "ovo"] if in_pairs else ["ovr"]
        parameters.one_of("decision_function_shape", self.decision_function_shape, shapes)
        parameters.flag("break_ties", self.break_ties)
        advice = "For probabilities, use CalibratedClassifierCV(SVC(), ensemble=False)."
        parameters.one_of("probability", self.probability, [False], advice)

"""What `SVC` and `SVR` share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Self, get_args

import numpy as np
from numpy.typing import NDArray
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from widemargin.core.certificates import KernelCertificate
from widemargin.core.exceptions import InputError
from widemargin.core.labels import decide
from widemargin.core.types import Floats, Integers, Matrix
from widemargin.estimators import parameters, validation
from widemargin.estimators.base import CertifiedEstimator, warn_unless_converged
from widemargin.estimators.classifier import Classifier
from widemargin.kernels.factory import AnyKernel, KernelFactory
from widemargin.kernels.functions import MAX_DEGREE, Kernel, Name
from widemargin.numerics.matvec import WeightedRows
from widemargin.numerics.rows import Rows
from widemargin.numerics.threads import ThreadPool, thread_pool
from widemargin.numerics.validation import as_rows
from widemargin.svm.fit import fit_machines
from widemargin.svm.formulations import Formulation, classification, regression
from widemargin.svm.model import KernelModel
from widemargin.svm.multiclass import graded_votes, votes
from widemargin.svm.path import FoldResult, PathFold, cross_validate_path
from widemargin.svm.solver import SmoSettings


class KernelMachine(CertifiedEstimator, ABC):
    """An estimator whose decisions are sums of kernel values."""

    model_: KernelModel
    certificate_: KernelCertificate
    n_iter_: Any

    @property
    def support_(self) -> Integers:
        return self.model_.support

    @property
    def support_vectors_(self) -> Any:
        return self.model_.vectors

    @property
    def dual_coef_(self) -> Floats:
        return self.model_.dual_coef

    @property
    def intercept_(self) -> Floats:
        return self.model_.intercept

    @property
    def coef_(self) -> Floats:
        if getattr(self.model_.kernel, "name", None) != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        return self.model_.planes.coef

    @property
    def fit_status_(self) -> int:
        return int(not self.certificate_.converged)

    @abstractmethod
    def _read(self, X: Any, y: Any) -> tuple[Matrix, Callable[[Floats], Formulation]]:
        """Check the training data, and return the way to its duals from the rows' weights."""

    @abstractmethod
    def _judge(self, decisions: Floats, y: Any, weights: Floats) -> float:
        """Return what `score` would, from the decisions."""

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> Integers:
        """Fit, and return each machine's iterations."""
        self.check_params()
        earlier = self.__dict__.pop("model_", None)  # which would not suit the new classes
        X, formulate = self._read(X, y)
        weights = validation.check_nonzero_weights(sample_weight, X.shape[0])
        formulation, limits = formulate(weights), parameters.limits(self)
        earlier = earlier if self.warm_start else None
        with self._assemble() as pool:
            space = self._space(X, weights, pool)
            fit = fit_machines(
                space, formulation, self._cost(), self._settings(), limits, pool, earlier
            )
        self.model_, self.certificate_, self.history_ = fit.model, fit.certificate, fit.history
        return fit.iterations

    def cross_validate_path(
        self,
        X: Any,
        y: Any,
        weights: Floats,
        folds: Sequence[tuple[Floats, Integers]],
        costs: Sequence[float],
    ) -> Iterator[FoldResult]:
        """Yield a verdict for each fold: the weights to train with, and the rows to hold out."""
        X, formulate = self._read(X, y)
        planned = [PathFold(formulate(kept), held_out) for kept, held_out in folds]
        with self._assemble() as pool:
            yield from cross_validate_path(
                self._space(X, weights, pool), planned, costs, self._settings(), pool
            )

    def effective_gamma(self, X: Matrix) -> float:
        kernel = self._space(X, np.ones(X.shape[0]), ThreadPool()).kernel
        assert isinstance(kernel, Kernel)
        return kernel.gamma

    def _assemble(self) -> AbstractContextManager[ThreadPool]:
        return thread_pool(parameters.jobs(self.n_jobs))

    def _decide(self, X: Any, reduce: Callable[[Floats], Any]) -> Any:
        """Apply ``reduce`` to the decisions for each batch of rows."""
        matrix = validation.check_predict_input(self, X)
        batches = self.model_.batches(matrix, parameters.jobs(self.n_jobs))
        return np.concatenate([reduce(decisions) for decisions in batches])

    def check_params(self) -> None:
        self._cost(), self._settings(), self._kernel(lambda: 1.0, 1), parameters.limits(self)
        parameters.jobs(self.n_jobs), parameters.flag("warm_start", self.warm_start)

    def _cost(self) -> float:
        return parameters.positive("C", self.C)

    def _settings(self) -> SmoSettings:
        megabytes = self.cache_size
        return SmoSettings(
            tol=parameters.positive("tol", self.tol),
            max_iter=parameters.limits(self).max_iter,
            shrinking=parameters.flag("shrinking", self.shrinking),
            cache_bytes=None
            if megabytes is None
            else parameters.positive("cache_size", megabytes) * 2**20,
        )

    def _space(self, X: Matrix, sample_weight: Floats, pool: ThreadPool) -> KernelFactory:
        rows = as_rows(X, pool)
        if self.kernel == "precomputed":
            _check_table(X)
        return KernelFactory.of(
            self._kernel(lambda: _variance(rows, sample_weight, pool), X.shape[1]), X
        )

    def _kernel(self, variance: Callable[[], float], width: int) -> AnyKernel:
        if callable(self.kernel):
            return self.kernel  # type: ignore[no-any-return]
        name: Any = parameters.one_of(
            "kernel", self.kernel, (*get_args(Name), "precomputed"), "A function will do too."
        )
        if isinstance(self.gamma, str):
            rule = parameters.one_of(
                "gamma", self.gamma, ["scale", "auto"], "A number will do too."
            )
            spread = 1.0 if rule == "auto" or name in ("linear", "precomputed") else variance()
            gamma = 1 / (width * spread) if spread > 1e-300 else 1.0
        else:
            gamma = parameters.positive("gamma", self.gamma)
        degree = parameters.whole("degree", self.degree, 0)
        if degree > MAX_DEGREE:
            raise InputError(f"degree={degree} is past the limit of {MAX_DEGREE}.")
        kernel = Kernel(name, gamma, degree, parameters.finite("coef0", self.coef0))
        return "precomputed" if name == "precomputed" else kernel

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags


def _variance(rows: Rows, weights: Floats, pool: ThreadPool) -> float:
    """Return the variance of all the values, each counted by its row's weight."""
    weighted = WeightedRows(rows, weights / weights.sum(), pool)
    mean = float(weighted.sum().mean())
    return weighted.scatter_about(mean) / rows.n_features


def _check_table(X: Matrix) -> None:
    if not isinstance(X, np.ndarray):
        raise InputError("Sparse precomputed kernels are not supported. Pass a dense array.")
    if X.shape[0] != X.shape[1]:
        raise InputError(f"A precomputed kernel must be a square matrix, not of shape {X.shape}.")
    sample = X[:: 1 + len(X) // 256, :: 1 + len(X) // 256]
    if np.abs(sample - sample.T).max() > 1e-4 * np.abs(sample).max():
        raise InputError("A precomputed kernel must be symmetric: K[i, j] equal to K[j, i].")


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
    def is_one_vs_one(self) -> bool:
        return self.multi_class == "ovo" and len(self.classes_) > 2

    def _read(self, X: Any, y: Any) -> tuple[Matrix, Callable[[Floats], Formulation]]:
        X, self.classes_, classes = validation.check_classification(self, X, y)

        def formulate(weights: Floats) -> Formulation:
            self.class_weight_ = validation.class_weights(
                self.class_weight, self.classes_, classes, weights
            )
            weights = weights * self.class_weight_[classes.codes]
            return classification(classes, weights, in_pairs=self.is_one_vs_one)

        return X, formulate

    def _judge(self, decisions: Floats, y: Any, weights: Floats) -> float:
        predicted = self.classes_[self._choose(decisions, self.is_one_vs_one)]
        return float(np.average(predicted == y, weights=weights))

    def _cost(self) -> float:
        return parameters.positive("C", self.C, infinite=True)

    def check_params(self) -> None:
        super().check_params()
        in_pairs = parameters.one_of("multi_class", self.multi_class, ["ovo", "ovr"]) == "ovo"
        shapes = ["ovr", "ovo"] if in_pairs else ["ovr"]
        parameters.one_of("decision_function_shape", self.decision_function_shape, shapes)
        parameters.flag("break_ties", self.break_ties)
        advice = "For probabilities, use CalibratedClassifierCV(SVC(), ensemble=False)."
        parameters.one_of("probability", self.probability, [False], advice)


class SVR(RegressorMixin, KernelMachine):  # type: ignore[misc]
    """Support vector regression with a kernel, solved by SMO and certified in float64.

    Minimises ½‖w‖² + C·Σ sᵢ·max(0, |yᵢ − scoreᵢ| − epsilon), where sᵢ is the row's weight. ``tol``
    and ``epsilon`` are in the units of y. The other parameters and attributes are those of `SVC`.

    Examples
    --------
    >>> SVR(kernel="linear", C=10, epsilon=0).fit([[0], [1], [2]], [1, 3, 5]).predict([[3]])
    array([7.])
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float | None = None,
        warm_start: bool = False,
        max_iter: int | None = -1,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.C = C
        self.epsilon = epsilon
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.tol = tol
        self.cache_size = cache_size
        self.warm_start = warm_start
        self.max_iter = max_iter
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to dense or sparse rows. A weight of 3 on a row is the same as three copies of it."""
        self.n_iter_ = int(self._fit(X, y, sample_weight)[0])
        warn_unless_converged(self)
        return self

    def predict(self, X: Any) -> Floats:
        """Return a number for each row."""
        predictions: Floats = self._decide(X, lambda decisions: decisions[:, 0])
        return predictions

    @property
    def n_support_(self) -> Integers:
        return np.array([len(self.support_)])

    def _read(self, X: Any, y: Any) -> tuple[Matrix, Callable[[Floats], Formulation]]:
        X, targets = validation.check_regression(self, X, y)
        return X, lambda weights: regression(targets, weights, float(self.epsilon))

    def _judge(self, decisions: Floats, y: Any, weights: Floats) -> float:
        return float(r2_score(y, decisions[:, 0], sample_weight=weights))

    def check_params(self) -> None:
        super().check_params()
        parameters.non_negative("epsilon", self.epsilon)

    def check_state(self) -> None:
        super().check_state()
        if (self.model_.n_scores, self.model_.n_features) != (1, self.n_features_in_):
            raise ValueError("the model does not match the features")

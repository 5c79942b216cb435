"""The kernel SVM estimators: `SVC`, `SVR` and their base class."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags

from widemargin.core.certificates import KernelCertificate, LowRankCertificate
from widemargin.core.exceptions import InputError
from widemargin.core.labels import decide
from widemargin.core.types import Floats, Integers, Matrix
from widemargin.estimators import parameters, validation
from widemargin.estimators.base import CertifiedEstimator, warn_unless_converged
from widemargin.estimators.classifier import Classifier
from widemargin.estimators.validation import MatrixLike
from widemargin.kernels.factory import AnyKernel, KernelFactory
from widemargin.kernels.functions import MAX_DEGREE, Kernel, kernel_names
from widemargin.kernels.precomputed import KernelCallable, check_gram_matrix
from widemargin.model_selection.splits import Fold
from widemargin.numerics.matvec import WeightedRows
from widemargin.numerics.overflow import refusing_overflow
from widemargin.numerics.rows import Rows
from widemargin.numerics.threads import ThreadPool, thread_pool
from widemargin.numerics.validation import as_rows
from widemargin.svm import formulations, path
from widemargin.svm.fit import fit_svm, is_convex
from widemargin.svm.low_rank.fit import cross_validate_low_rank, fit_low_rank
from widemargin.svm.low_rank.search import LowRankSettings
from widemargin.svm.model import KernelModel
from widemargin.svm.multiclass import votes, votes_with_confidence
from widemargin.svm.solver import SmoSettings

Formulate: TypeAlias = Callable[[Floats], formulations.Formulation]
"""Sets up the subproblems of validated training data, for given sample weights."""
Scalar = TypeVar("Scalar", bound=np.generic)

_MEAN_ROUNDING = 1e-14


class KernelSVM(CertifiedEstimator, ABC):
    """The base of `SVC` and `SVR`. A subclass supplies the formulation and the score."""

    model_: KernelModel
    certificate_: KernelCertificate | LowRankCertificate

    @property
    def support_(self) -> Integers:
        return self.model_.support

    @property
    def support_vectors_(self) -> Matrix:
        return self.model_.vectors

    @property
    def dual_coef_(self) -> Floats:
        return self.model_.dual_coef

    @property
    def intercept_(self) -> Floats:
        return self.model_.intercept

    @property
    def coef_(self) -> Floats:
        if not self.model_.is_linear:
            raise AttributeError("coef_ is only available when using a linear kernel")
        return self.model_.linear_model.coef

    @property
    def fit_status_(self) -> int:
        return int(not self.certificate_.converged)

    def check_params(self) -> None:
        """Raise InputError, naming the parameter, if any is invalid."""
        self._checked_C()
        self._solver_settings()
        parameters.device(self.device)
        if not isinstance(self._checked_kernel(), Kernel):
            parameters.one_of("device", self.device, ["cpu"], "A GPU needs a built-in kernel.")
        parameters.check_n_jobs(self.n_jobs)
        parameters.boolean("warm_start", self.warm_start)

    def effective_gamma(self, X: Matrix) -> float:
        """Return the gamma that an unweighted fit to X would use. The kernel must be built in."""
        kernel = self._kernel_for(X, np.ones(X.shape[0]), ThreadPool())
        assert isinstance(kernel, Kernel)
        return kernel.gamma

    def cross_validate_path(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: Floats,
        folds: Sequence[Fold],
        Cs: Sequence[float],
    ) -> list[path.FoldResult]:
        """Return each fold's held-out decision values at each C. The limits apply to each fit.

        ``sample_weight`` is used only for ``gamma="scale"``, which all the folds share. No model is
        kept, but attributes that describe the data, such as ``classes_``, are set: use a clone.
        """
        matrix, formulate = self._check_training_data(X, y)
        path_folds = [path.PathFold(formulate(train_weight), test) for train_weight, test in folds]
        settings = self._solver_settings()
        limits = parameters.limits(self)
        with self._solving() as pool:
            factory = KernelFactory.of(self._kernel_for(matrix, sample_weight, pool), matrix)
            if isinstance(settings, LowRankSettings):
                results = cross_validate_low_rank(factory, path_folds, Cs, settings, limits, pool)
            else:
                results = path.cross_validate_path(factory, path_folds, Cs, settings, limits, pool)
            return list(results)

    @abstractmethod
    def score_decisions(self, decisions: Floats, y: ArrayLike, sample_weight: Floats) -> float:
        """Return what `score` would, given decision values from `cross_validate_path`."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags

    @abstractmethod
    def _check_training_data(self, X: MatrixLike, y: ArrayLike) -> tuple[Matrix, Formulate]:
        """Return X as a matrix, and the function that sets up its subproblems."""

    def _fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None) -> Integers:
        """Fit, and return the number of iterations for each decision function."""
        self.check_params()
        matrix, formulate = self._check_training_data(X, y)
        weights = validation.check_nonzero_weights(sample_weight, matrix.shape[0])
        formulation = formulate(weights)
        C = self._checked_C()
        settings = self._solver_settings()
        limits = parameters.limits(self)
        previous = self.model_ if self.warm_start and self._has_model else None
        with self._solving() as pool:
            factory = KernelFactory.of(self._kernel_for(matrix, weights, pool), matrix)
            if isinstance(settings, LowRankSettings):
                fit = fit_low_rank(factory, formulation, C, settings, limits, pool, previous)
            else:
                fit = fit_svm(factory, formulation, C, settings, limits, pool, previous)
        self.model_ = fit.model
        self.certificate_ = fit.certificate
        self.history_ = fit.history
        return fit.n_iter

    @contextmanager
    def _solving(self) -> Iterator[ThreadPool]:
        """Yield the threads of a fit. Overflow is refused, unless it may be the user's kernel's."""
        advice = "Bring C, gamma, the weights and the data nearer to 1."
        with (
            self._using_n_jobs(),
            self._using_device(),
            nullcontext() if callable(self.kernel) else refusing_overflow(advice),
            thread_pool(None) as pool,
        ):
            yield pool

    def _map_decisions(
        self, X: MatrixLike, function: Callable[[Floats], NDArray[Scalar]]
    ) -> NDArray[Scalar]:
        """Apply a function to the decision values of X, batch by batch to bound the memory."""
        matrix = validation.check_predict_input(self, X)
        with self._using_n_jobs(), self._using_device():
            return np.concatenate(list(map(function, self.model_.decision_batches(matrix))))

    def _checked_C(self) -> float:
        return parameters.scale("C", self.C)

    def _solver_settings(self) -> SmoSettings | LowRankSettings:
        cache_bytes = None
        if self.cache_size is not None:
            cache_bytes = parameters.positive("cache_size", self.cache_size) * 2**20
        tol = parameters.positive("tol", self.tol)
        shrinking = parameters.boolean("shrinking", self.shrinking)
        max_iter = parameters.limits(self).max_iter
        max_gap = parameters.fraction("max_gap", self.max_gap)
        parameters.positive("max_gap", max_gap)
        n_components = parameters.integer("n_components", self.n_components)
        if parameters.one_of("solver", self.solver, ["smo", "low_rank"]) == "smo":
            return SmoSettings(tol, max_iter, shrinking, cache_bytes)
        if is_convex(self._checked_kernel()) is False:
            raise InputError(
                "solver='low_rank' needs a positive semi-definite kernel: not 'sigmoid', nor "
                "'poly' with a negative coef0. Use solver='smo'."
            )
        if math.isinf(self._checked_C()):
            raise InputError("solver='low_rank' needs a finite C. Use solver='smo'.")
        seed = parameters.seed(getattr(self, "random_state", None) or 0)
        return LowRankSettings(max_gap, n_components, tol, shrinking, cache_bytes, seed)

    def _checked_kernel(self) -> AnyKernel:
        """Return the kernel, with 1 in place of a gamma that depends on the data."""
        if callable(self.kernel):
            function: KernelCallable = self.kernel
            return function
        names = [*kernel_names(), "precomputed"]
        name = parameters.one_of("kernel", self.kernel, names, "A callable is accepted too.")
        if isinstance(self.gamma, str):
            parameters.one_of("gamma", self.gamma, ["scale", "auto"], "A number is accepted too.")
            gamma = 1.0
        else:
            gamma = parameters.scale("gamma", self.gamma)
        degree = parameters.integer("degree", self.degree, 0)
        if degree > MAX_DEGREE:
            raise InputError(f"degree={degree} is above the limit of {MAX_DEGREE}.")
        coef0 = parameters.finite("coef0", self.coef0)
        return "precomputed" if name == "precomputed" else Kernel(name, gamma, degree, coef0)

    def _kernel_for(self, X: Matrix, sample_weight: Floats, pool: ThreadPool) -> AnyKernel:
        """Validate the values of X, and return the kernel with its gamma resolved."""
        rows = as_rows(X, pool)
        kernel = self._checked_kernel()
        if kernel == "precomputed":
            check_gram_matrix(X)
        if not isinstance(kernel, Kernel) or not isinstance(self.gamma, str):
            return kernel
        variance = 1.0
        if self.gamma == "scale" and not kernel.is_linear:
            variance = _variance(rows, sample_weight, pool)
        return replace(kernel, gamma=1 / (rows.n_features * variance) if variance > 1e-300 else 1.0)


class SVC(KernelSVM, Classifier):  # type: ignore[misc]
    """C-support vector classification, exact or over landmarks, and certified in float64.

    It minimises ½‖w‖² + C·Σ sᵢ·max(0, 1 − yᵢ·f(xᵢ)), where sᵢ is the row's sample weight times its
    class weight. The attributes have the order and signs of scikit-learn's ``SVC``.

    Parameters
    ----------
    C : float, default=1.0
        The weight of the hinge loss. ``float("inf")`` asks for a hard margin, and raises
        `NotSeparableError` if the classes overlap under the kernel.
    kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable, default="rbf"
        With "precomputed", X holds kernel values against the training rows. A callable takes two
        matrices of rows and returns their kernel matrix. Several threads may call it at once,
        unless ``n_jobs=1``.
    degree : int, default=3
        The degree of the "poly" kernel, (gamma·x·z + coef0)^degree.
    gamma : {"scale", "auto"} or float, default="scale"
        The coefficient of the "rbf", "poly" and "sigmoid" kernels. "auto" is 1 / n_features, and
        "scale" is 1 / (n_features · X.var()), with each row counted by its ``sample_weight``.
    coef0 : float, default=0.0
        The constant term of the "poly" and "sigmoid" kernels.
    solver : {"smo", "low_rank"}, default="smo"
        "smo" solves the exact problem, in time about quadratic in the rows. "low_rank" solves it
        over a few landmarks, in time about linear, and proves its gap to the exact optimum. That
        needs a finite C and a positive semi-definite kernel.
    max_gap : float, default=0.01
        Under "low_rank", landmarks are added until the relative gap is at most this.
    n_components : int, default=4096
        Under "low_rank", the most landmarks.
    shrinking : bool, default=True
        Whether to set aside, for a time, the rows that are far from violating the KKT conditions.
    tol : float, default=1e-3
        The fit stops when the largest violation of the KKT conditions is at most this, and the
        relative duality gap is at most 1%.
        Under "low_rank", it is the largest relative gap of the problem over the landmarks.
    cache_size : float or None, default=None
        The size of the kernel cache, in megabytes. None allows up to a quarter of the free memory.
        Under "low_rank" it bounds the features, and None allows at most 1,536.
    class_weight : dict, "balanced" or None, default=None
        Multiplies C for each label. "balanced" gives every class the same total weight.
    multi_class : {"ovo", "ovr"}, default="ovo"
        Whether more than two classes are fitted one-vs-one or one-vs-rest.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        Whether `decision_function` returns a column for each class or for each pair of classes.
        "ovo" needs ``multi_class="ovo"``.
    break_ties : bool, default=False
        Whether the decision values settle a tied one-vs-one vote. If not, the first class wins.
    warm_start : bool, default=False
        Whether to start from the previous fit's dual coefficients, which saves time after a change
        of C or gamma.
    max_iter : int or None, default=-1
        The most SMO iterations for each binary subproblem. With -1 or None, the solver runs for as
        long as it makes progress. Under "low_rank", an iteration solves one working set.
    max_time : float or None, default=None
        Seconds after which to stop solving, and certify the current solution.
    device : {"cpu", "cuda"}, default="cpu"
        "cuda" computes the values of a built-in kernel on a GPU, through CuPy.
    n_jobs : int or None, default=None
        The number of threads. None means all the cores that the process may use.
    probability : False, default=False
        Only False is accepted. For probabilities, use ``CalibratedClassifierCV``.
    random_state : int, RandomState or None, default=None
        Draws the landmarks of "low_rank". None is the same as 0, so a fit can be repeated.
    verbose : bool, default=False
        Whether to show a progress bar on standard error.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    class_weight_ : ndarray of shape (n_classes,)
        The multiplier of C for each class.
    support_ : ndarray of shape (n_SV,)
        The indices of the support vectors, grouped by class. Under "low_rank", this and the next
        three describe the landmarks, and ``dual_coef_`` has a row for each decision function.
    support_vectors_ : ndarray or sparse array of shape (n_SV, n_features)
        The support vectors. They have no columns if the kernel is precomputed.
    n_support_ : ndarray of shape (n_classes,)
        The number of support vectors in each class.
    dual_coef_ : ndarray of shape (n_classes - 1, n_SV)
        yᵢαᵢ for each support vector, in LIBSVM's layout. One-vs-rest has a row for each class.
    intercept_ : ndarray of shape (n_outputs,)
        The constant of each decision function: one for two classes, and otherwise one for each
        pair of classes or, under one-vs-rest, for each class.
    coef_ : ndarray of shape (n_outputs, n_features)
        The primal weights. Available only for the linear kernel.
    n_iter_ : ndarray of shape (n_outputs,)
        The solver's iterations for each decision function.
    fit_status_ : int
        0 if the fit converged, and 1 otherwise.
    certificate_ : KernelCertificate or LowRankCertificate
        Bounds on the optimum of the exact problem, and why the fit stopped.
    history_ : list of dict
        For each step, the seconds and the solver's progress.
    model_ : KernelModel
        The fitted model, which predicts without scikit-learn.
    n_features_in_ : int
        The number of features seen in training.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X was a frame whose column names are all strings.

    Examples
    --------
    >>> svm = SVC(C=10).fit([[0, 0], [1, 1], [0, 1], [1, 0]], ["same", "same", "differ", "differ"])
    >>> svm.predict([[0.9, 0.1]]).tolist(), svm.certificate_.n_free
    (['differ'], 4)
    """

    n_iter_: NDArray[np.integer[Any]]
    n_support_: Integers
    class_weight_: Floats

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str | KernelCallable = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        solver: str = "smo",
        max_gap: float = 0.01,
        n_components: int = 4096,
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
        device: str = "cpu",
        n_jobs: int | None = None,
        probability: bool = False,
        random_state: int | np.random.RandomState | None = None,
        verbose: bool = False,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.solver = solver
        self.max_gap = max_gap
        self.n_components = n_components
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
        self.device = device
        self.n_jobs = n_jobs
        self.probability = probability
        self.random_state = random_state
        self.verbose = verbose

    @property
    def is_one_vs_one(self) -> bool:
        """Whether there is a decision function for each pair of ``classes_``."""
        return self.multi_class == "ovo" and len(self.classes_) > 2

    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. Warn with ConvergenceWarning if the fit stops short of ``tol``.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows, or their Gram matrix if ``kernel="precomputed"``.
        y : array-like of shape (n_samples,)
            The labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Multiplies each row's C. A weight of 3 is equivalent to three copies of the row.

        Returns
        -------
        self
        """
        self.n_iter_ = self._fit(X, y, sample_weight)
        codes = np.searchsorted(self.classes_, np.asarray(y).ravel()[self.support_])
        self.n_support_ = np.bincount(codes, minlength=len(self.classes_))
        warn_unless_converged(self)
        return self

    def decision_function(self, X: MatrixLike) -> Floats:
        """Return the decision values of the rows of X.

        For two classes the shape is (n_samples,), and a positive value means ``classes_[1]``.
        Otherwise there is a column for each class or pair, as ``decision_function_shape`` says.
        """
        return self._map_decisions(X, self._shape_decisions)

    def predict(self, X: MatrixLike) -> NDArray[Any]:
        """Return the predicted label of each row of X."""
        codes = self._map_decisions(
            X, lambda decisions: self._predict_codes(decisions, self.model_.is_one_vs_one)
        )
        return self.classes_.take(codes)

    def score_decisions(self, decisions: Floats, y: ArrayLike, sample_weight: Floats) -> float:
        """Return the accuracy of the decision values that `cross_validate_path` returns."""
        predicted = self.classes_[self._predict_codes(decisions, self.is_one_vs_one)]
        return float(np.average(predicted == y, weights=sample_weight))

    def check_params(self) -> None:
        """Raise InputError, naming the parameter, if any is invalid."""
        super().check_params()
        multi_class = parameters.one_of("multi_class", self.multi_class, ["ovo", "ovr"])
        self._checked_shape(has_pairs=multi_class == "ovo")
        parameters.boolean("break_ties", self.break_ties)
        advice = "For probabilities, use CalibratedClassifierCV(SVC(), ensemble=False)."
        parameters.one_of("probability", self.probability, [False], advice)

    def _checked_C(self) -> float:
        return parameters.scale("C", self.C, infinite=True)

    def _check_training_data(self, X: MatrixLike, y: ArrayLike) -> tuple[Matrix, Formulate]:
        matrix, self.classes_, classes = validation.check_classification(self, X, y)

        def formulate(sample_weight: Floats) -> formulations.Formulation:
            self.class_weight_ = validation.class_weights(
                self.class_weight, self.classes_, classes, sample_weight
            )
            weights = sample_weight * self.class_weight_[classes.codes]
            return formulations.classification(classes, weights, one_vs_one=self.is_one_vs_one)

        return matrix, formulate

    def _checked_shape(self, *, has_pairs: bool) -> str:
        shapes = ["ovr", "ovo"] if has_pairs else ["ovr"]
        return parameters.one_of("decision_function_shape", self.decision_function_shape, shapes)

    def _shape_decisions(self, decisions: Floats) -> Floats:
        shape = self._checked_shape(has_pairs=self.model_.is_one_vs_one or len(self.classes_) == 2)
        if self.model_.is_one_vs_one and shape == "ovr":
            return votes_with_confidence(decisions)
        return decisions[:, 0] if decisions.shape[1] == 1 else decisions

    def _predict_codes(self, decisions: Floats, is_one_vs_one: bool) -> Integers:
        if not is_one_vs_one:
            return decide(decisions)
        break_ties = parameters.boolean("break_ties", self.break_ties)
        return decide(votes_with_confidence(decisions) if break_ties else votes(decisions))


class SVR(RegressorMixin, KernelSVM):  # type: ignore[misc]
    """Epsilon-support vector regression, exact or over landmarks, and certified in float64.

    It minimises ½‖w‖² + C·Σ sᵢ·max(0, |yᵢ − f(xᵢ)| − epsilon), where sᵢ is the row's sample weight.

    Parameters
    ----------
    C : float, default=1.0
        The weight of the epsilon-insensitive loss.
    epsilon : float, default=0.1
        The largest error that has no loss, in the units of y.
    kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable, default="rbf"
        With "precomputed", X holds kernel values against the training rows. A callable takes two
        matrices of rows and returns their kernel matrix. Several threads may call it at once,
        unless ``n_jobs=1``.
    degree : int, default=3
        The degree of the "poly" kernel, (gamma·x·z + coef0)^degree.
    gamma : {"scale", "auto"} or float, default="scale"
        The coefficient of the "rbf", "poly" and "sigmoid" kernels. "auto" is 1 / n_features, and
        "scale" is 1 / (n_features · X.var()), with each row counted by its ``sample_weight``.
    coef0 : float, default=0.0
        The constant term of the "poly" and "sigmoid" kernels.
    solver : {"smo", "low_rank"}, default="smo"
        "smo" solves the exact problem, in time about quadratic in the rows. "low_rank" solves it
        over a few landmarks, in time about linear, and proves its gap to the exact optimum. That
        needs a finite C and a positive semi-definite kernel.
    max_gap : float, default=0.01
        Under "low_rank", landmarks are added until the relative gap is at most this.
    n_components : int, default=4096
        Under "low_rank", the most landmarks.
    shrinking : bool, default=True
        Whether to set aside, for a time, the rows that are far from violating the KKT conditions.
    tol : float, default=1e-3
        The fit stops when the largest violation of the KKT conditions, in the units of y, is at
        most this, and the relative duality gap is at most 1%.
        Under "low_rank", it is the largest relative gap of the problem over the landmarks.
    cache_size : float or None, default=None
        The size of the kernel cache, in megabytes. None allows up to a quarter of the free memory.
        Under "low_rank" it bounds the features, and None allows at most 1,536.
    warm_start : bool, default=False
        Whether to start from the previous fit's dual coefficients, which saves time after a change
        of C or gamma.
    max_iter : int or None, default=-1
        The most SMO iterations that the fit may take. With -1 or None, the solver runs for as
        long as it makes progress. Under "low_rank", an iteration solves one working set.
    max_time : float or None, default=None
        Seconds after which to stop solving, and certify the current solution.
    device : {"cpu", "cuda"}, default="cpu"
        "cuda" computes the values of a built-in kernel on a GPU, through CuPy.
    n_jobs : int or None, default=None
        The number of threads. None means all the cores that the process may use.
    verbose : bool, default=False
        Whether to show a progress bar on standard error.

    Attributes
    ----------
    support_ : ndarray of shape (n_SV,)
        The indices of the support vectors. Under "low_rank", this and the next three describe the
        landmarks.
    support_vectors_ : ndarray or sparse array of shape (n_SV, n_features)
        The support vectors. They have no columns if the kernel is precomputed.
    n_support_ : ndarray of shape (1,)
        The number of support vectors.
    dual_coef_ : ndarray of shape (1, n_SV)
        αᵢ − αᵢ* for each support vector.
    intercept_ : ndarray of shape (1,)
        The constant of the regression function.
    coef_ : ndarray of shape (1, n_features)
        The primal weights. Available only for the linear kernel.
    n_iter_ : int
        The solver's iterations.
    fit_status_ : int
        0 if the fit converged, and 1 otherwise.
    certificate_ : KernelCertificate or LowRankCertificate
        Bounds on the optimum of the exact problem, and why the fit stopped.
    history_ : list of dict
        For each step, the seconds and the solver's progress.
    model_ : KernelModel
        The fitted model, which predicts without scikit-learn.
    n_features_in_ : int
        The number of features seen in training.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X was a frame whose column names are all strings.

    Examples
    --------
    >>> svm = SVR(kernel="linear", C=10, epsilon=0).fit([[0], [1], [2]], [1, 3, 5])
    >>> svm.predict([[3]]).round(3)
    array([7.])
    """

    n_iter_: int

    def __init__(
        self,
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
        kernel: str | KernelCallable = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        solver: str = "smo",
        max_gap: float = 0.01,
        n_components: int = 4096,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float | None = None,
        warm_start: bool = False,
        max_iter: int | None = -1,
        max_time: float | None = None,
        device: str = "cpu",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.C = C
        self.epsilon = epsilon
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.solver = solver
        self.max_gap = max_gap
        self.n_components = n_components
        self.shrinking = shrinking
        self.tol = tol
        self.cache_size = cache_size
        self.warm_start = warm_start
        self.max_iter = max_iter
        self.max_time = max_time
        self.device = device
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def n_support_(self) -> Integers:
        return np.array([len(self.support_)])

    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. Warn with ConvergenceWarning if the fit stops short of ``tol``.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows, or their Gram matrix if ``kernel="precomputed"``.
        y : array-like of shape (n_samples,)
            The regression targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Multiplies each row's C. A weight of 3 is equivalent to three copies of the row.

        Returns
        -------
        self
        """
        self.n_iter_ = int(self._fit(X, y, sample_weight)[0])
        warn_unless_converged(self)
        return self

    def predict(self, X: MatrixLike) -> Floats:
        """Return the predicted target of each row of X."""
        return self._map_decisions(X, lambda decisions: decisions[:, 0])

    def score_decisions(self, decisions: Floats, y: ArrayLike, sample_weight: Floats) -> float:
        """Return the R² of the decision values that `cross_validate_path` returns."""
        return float(r2_score(y, decisions[:, 0], sample_weight=sample_weight))

    def check_params(self) -> None:
        """Raise InputError, naming the parameter, if any is invalid."""
        super().check_params()
        parameters.scale("epsilon", self.epsilon, zero=True)

    def check_state(self) -> None:
        """Raise ValueError if the attributes that were loaded from a file disagree."""
        super().check_state()
        if self.model_.n_scores != 1 or self.model_.n_features != self.n_features_in_:
            raise ValueError("the model does not match the features")

    def _check_training_data(self, X: MatrixLike, y: ArrayLike) -> tuple[Matrix, Formulate]:
        matrix, targets = validation.check_regression(self, X, y)

        def formulate(sample_weight: Floats) -> formulations.Formulation:
            return formulations.regression(targets, sample_weight, float(self.epsilon))

        return matrix, formulate


def _variance(rows: Rows, sample_weight: Floats, pool: ThreadPool) -> float:
    """Return the variance of all the values in the matrix, each weighted by its row's weight."""
    weighted = WeightedRows(rows, sample_weight / sample_weight.sum(), pool)
    mean = float(weighted.sum().mean())
    variance = weighted.scatter_about(mean) / rows.n_features
    return variance if math.sqrt(variance) > _MEAN_ROUNDING * abs(mean) else 0.0

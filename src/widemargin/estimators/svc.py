"""The kernel SVM classifiers: `SVC`, `NuSVC` and their base class."""

from abc import abstractmethod
from contextlib import closing
from copy import copy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from widemargin.core.exceptions import InputError
from widemargin.core.labels import Classes, decide
from widemargin.core.types import Floats, Integers, Matrix
from widemargin.estimators import parameters, validation
from widemargin.estimators.base import warn_unless_converged
from widemargin.estimators.classifier import Classifier
from widemargin.estimators.svm import Formulate, KernelSVM
from widemargin.estimators.validation import MatrixLike
from widemargin.kernels.precomputed import KernelCallable
from widemargin.model_selection.splits import calibration_folds
from widemargin.svm import formulations, probability
from widemargin.svm.fit import KernelFit
from widemargin.svm.low_rank.search import LowRankSettings
from widemargin.svm.multiclass import votes, votes_with_confidence
from widemargin.svm.probability import Sigmoids
from widemargin.svm.solver import SmoSettings


class BaseSVC(KernelSVM, Classifier):  # type: ignore[misc]
    """The base of `SVC` and `NuSVC`: votes and probabilities. A subclass has the formulation."""

    n_iter_: NDArray[np.integer[Any]]
    n_support_: Integers
    class_weight_: Floats
    sigmoids_: Sigmoids | None

    @property
    def probA_(self) -> Floats:
        return self.sigmoids_.A if self.sigmoids_ else np.empty(0)

    @property
    def probB_(self) -> Floats:
        return self.sigmoids_.B if self.sigmoids_ else np.empty(0)

    @property
    def is_one_vs_one(self) -> bool:
        """Whether there is a decision function for each pair of ``classes_``."""
        return self._has_pairs() and len(self.classes_) > 2

    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. Warn with ConvergenceWarning if the fit stops short of ``tol``.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows, or their Gram matrix if ``kernel="precomputed"``.
        y : array-like of shape (n_samples,)
            The labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Multiplies each row's loss. A weight of 3 is equivalent to three copies of the row.

        Returns
        -------
        self
        """
        self.fit_with_details(X, y, sample_weight)
        warn_unless_converged(self)
        return self

    def fit_with_details(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> KernelFit:
        fit = super().fit_with_details(X, y, sample_weight)
        self.n_iter_ = fit.n_iter
        self.n_support_ = np.bincount(self._codes(y, self.support_), minlength=len(self.classes_))
        self.sigmoids_ = self.fit_sigmoids(X, y, sample_weight) if self._is_calibrated() else None
        return fit

    def fit_sigmoids(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Sigmoids:
        """Return Platt's sigmoids for the fitted model, given the data that it was fitted to.

        They are fitted to held-out decision values. A class with fewer rows than there are folds
        cannot spare any, so its decision values are the model's own.
        """
        matrix = validation.check_predict_input(self, X)
        codes = self._codes(y, slice(None))
        weights = validation.check_sample_weight(sample_weight, len(codes))
        used_weights = weights * (self.class_weight_[codes] > 0)
        own_decisions = np.zeros((len(codes), len(self.classes_) - 1))

        def store(rows: Integers, decisions: Floats) -> None:
            own_decisions[rows] = probability.against_other_classes(
                _favouring_first(decisions), codes[rows], len(self.classes_)
            )

        folds, rest = calibration_folds(codes, used_weights, self._seed())
        if folds:
            results = copy(self)._fold_results(X, y, weights, folds, [self._checked_C()])
            with closing(results):
                for fold, result in zip(folds, results, strict=True):
                    store(fold.test, result.decisions[0])
        if len(rest):
            with self._using_n_jobs(), self._using_device():
                store(rest, np.concatenate(list(self.model_.decision_batches(matrix[rest]))))
        return probability.fit_sigmoids(own_decisions, codes, used_weights)

    def decision_function(self, X: MatrixLike) -> Floats:
        """Return the decision values of the rows of X.

        For two classes the shape is (n_samples,), and a positive value means ``classes_[1]``.
        Otherwise there is a column for each class or pair, as ``decision_function_shape`` says.
        """
        return self._map_decisions(X, self._shape_decisions)

    def predict(self, X: MatrixLike) -> NDArray[Any]:
        """Return the predicted label of each row of X."""
        codes = self._map_decisions(X, self._predict_codes)
        return self.classes_.take(codes)

    def _is_calibrated(self) -> bool:
        value = parameters.unless_deprecated(self.probability, False)
        return parameters.boolean("probability", value)

    def _check_has_probabilities(self) -> bool:
        if self.probability in (False, "deprecated"):
            raise AttributeError("predict_proba is not available when probability=False")
        return True

    @available_if(_check_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: MatrixLike) -> Floats:
        """Return each class's probability, for each row of X. It needs ``probability=True``."""
        return self._map_decisions(X, self._probabilities)

    @available_if(_check_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: MatrixLike) -> Floats:
        """Return the logarithms of `predict_proba`."""
        return np.log(self._map_decisions(X, self._probabilities))

    @property
    def predicts_likeliest(self) -> bool:
        """Whether labels follow the probabilities. Class weights are costs, which overrule them."""
        return self.sigmoids_ is not None and self._is_calibrated() and self.class_weight is None

    def score_decisions(self, decisions: Floats, y: ArrayLike, sample_weight: Floats) -> float:
        """Return the accuracy of the decision values that `cross_validate_path` returns."""
        predicted = self.classes_[self._vote(decisions, self.is_one_vs_one)]
        return float(np.average(predicted == y, weights=sample_weight))

    def check_params(self) -> None:
        """Raise InputError, naming the parameter, if any is invalid."""
        super().check_params()
        self._checked_shape(has_pairs=self._has_pairs())
        parameters.boolean("break_ties", self.break_ties)
        if self._is_calibrated() and not self._has_pairs():
            raise InputError("probability=True needs multi_class='ovo'.")

    def check_state(self) -> None:
        """Raise ValueError if the attributes that were loaded from a file disagree."""
        super().check_state()
        if self.sigmoids_ and self.sigmoids_.A.shape != self.model_.intercept.shape:
            raise ValueError("the sigmoids do not match the decision functions")

    @abstractmethod
    def _formulate(self, classes: Classes, sample_weight: Floats) -> formulations.Formulation:
        """Set up the subproblems, once ``class_weight_`` is known."""

    def _has_pairs(self) -> bool:
        """Return whether more than two classes would be fitted one-vs-one."""
        return True

    def _check_training_data(self, X: MatrixLike, y: ArrayLike) -> tuple[Matrix, Formulate]:
        matrix, self.classes_, classes = validation.check_classification(self, X, y)

        def formulate(sample_weight: Floats) -> formulations.Formulation:
            self.class_weight_ = validation.class_weights(
                self.class_weight, self.classes_, classes, sample_weight
            )
            return self._formulate(classes, sample_weight)

        return matrix, formulate

    def _codes(self, y: ArrayLike, rows: Integers | slice) -> Integers:
        return np.searchsorted(self.classes_, np.asarray(y).ravel()[rows])

    def _checked_shape(self, *, has_pairs: bool) -> str:
        shapes = ["ovr", "ovo"] if has_pairs else ["ovr"]
        return parameters.one_of("decision_function_shape", self.decision_function_shape, shapes)

    def _shape_decisions(self, decisions: Floats) -> Floats:
        shape = self._checked_shape(has_pairs=self.model_.is_one_vs_one or len(self.classes_) == 2)
        if self.model_.is_one_vs_one and shape == "ovr":
            return votes_with_confidence(decisions)
        return decisions[:, 0] if decisions.shape[1] == 1 else decisions

    def _probabilities(self, decisions: Floats) -> Floats:
        if self.sigmoids_ is None:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False. Fit again."
            )
        return self.sigmoids_.probabilities(_favouring_first(decisions))

    def _predict_codes(self, decisions: Floats) -> Integers:
        if self.predicts_likeliest:
            return decide(self._probabilities(decisions))
        return self._vote(decisions, self.model_.is_one_vs_one)

    def _vote(self, decisions: Floats, is_one_vs_one: bool) -> Integers:
        if not is_one_vs_one:
            return decide(decisions)
        break_ties = parameters.boolean("break_ties", self.break_ties)
        return decide(votes_with_confidence(decisions) if break_ties else votes(decisions))


def _favouring_first(decisions: Floats) -> Floats:
    """Return decision values that are positive for the first class of each pair, even of one."""
    return -decisions if decisions.shape[1] == 1 else decisions


class SVC(BaseSVC):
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
    probability : bool, default=False
        Whether to provide `predict_proba`, which takes five more fits and ``multi_class="ovo"``.
        `predict` then returns the likeliest class, unless there is a ``class_weight``.
    random_state : int, RandomState or None, default=None
        Draws the folds of ``probability`` and the landmarks of "low_rank". None is the same as 0,
        so a fit can be repeated.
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
    support_vectors_ : ndarray or sparse matrix of shape (n_SV, n_features)
        The support vectors. They have no columns if the kernel is precomputed.
    n_support_ : ndarray of shape (n_classes,)
        The number of support vectors in each class.
    dual_coef_ : ndarray or sparse matrix of shape (n_classes - 1, n_SV)
        yᵢαᵢ for each support vector, in LIBSVM's layout. One-vs-rest has a row for each class.
    intercept_ : ndarray of shape (n_outputs,)
        The constant of each decision function: one for two classes, and otherwise one for each
        pair of classes or, under one-vs-rest, for each class.
    coef_ : ndarray or sparse matrix of shape (n_outputs, n_features)
        The primal weights. Available only for the linear kernel.
    probA_, probB_ : ndarray of shape (n_outputs,)
        The first class of each pair has probability 1 / (1 + exp(A·f + B)), where the decision
        value f is positive for that class. They are empty without ``probability``.
    sigmoids_ : Sigmoids or None
        The same sigmoids, which give probabilities without scikit-learn.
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
        probability: bool | str = False,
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

    def _checked_C(self) -> float:
        return parameters.scale("C", self.C, infinite=True)

    def _solver_settings(self) -> SmoSettings | LowRankSettings:
        return self._chosen_solver()

    def _has_pairs(self) -> bool:
        return parameters.one_of("multi_class", self.multi_class, ["ovo", "ovr"]) == "ovo"

    def _formulate(self, classes: Classes, sample_weight: Floats) -> formulations.Formulation:
        weights = sample_weight * self.class_weight_[classes.codes]
        return formulations.classification(classes, weights, one_vs_one=self.is_one_vs_one)


class NuSVC(BaseSVC):
    """Nu-support vector classification, certified in float64.

    For each pair of classes it minimises ½‖w‖² + Σ sᵢ·(max(0, r − yᵢ·f(xᵢ)) − nu·r), over the
    margin r too, and then divides f by r. That gives the model of `SVC` at C = 1/r.

    Parameters
    ----------
    nu : float, default=0.5
        An upper bound on the share of rows that miss the margin, and a lower bound on the share of
        support vectors. It must be above 0, and at most twice the smaller class's share of a pair.
    class_weight : dict, "balanced" or None, default=None
        Multiplies the loss of each label, relative to the lightest. "balanced" allows any nu.
    kernel, degree, gamma, coef0, shrinking, tol, cache_size, warm_start, max_iter, max_time
        As in `SVC`.
    decision_function_shape, break_ties, probability, random_state, device, n_jobs, verbose
        As in `SVC`.

    Attributes
    ----------
    certificate_ : KernelCertificate
        Bounds on the optimum of the problem above, which is negative, and why the fit stopped.
    classes_, class_weight_, support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_
        As in `SVC`.
    probA_, probB_, sigmoids_, n_iter_, fit_status_, history_, model_
        As in `SVC`.
    n_features_in_, feature_names_in_
        As in `SVC`.

    Examples
    --------
    >>> svm = NuSVC(kernel="linear").fit([[0], [1], [3], [4]], ["low", "low", "high", "high"])
    >>> svm.predict([[1.9], [2.1]]).tolist()
    ['low', 'high']
    """

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: str | KernelCallable = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float | None = None,
        class_weight: dict[Any, float] | str | None = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        warm_start: bool = False,
        max_iter: int | None = -1,
        max_time: float | None = None,
        device: str = "cpu",
        n_jobs: int | None = None,
        probability: bool | str = False,
        random_state: int | np.random.RandomState | None = None,
        verbose: bool = False,
    ) -> None:
        self.nu = nu
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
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

    def _formulate(self, classes: Classes, sample_weight: Floats) -> formulations.Formulation:
        return formulations.nu_classification(
            classes, sample_weight, self.class_weight_, self._checked_nu()
        )

"""The kernel SVM classifiers: `SVC` and `NuSVC`."""

from typing import Any

import numpy as np

from widemargin.core.labels import Classes
from widemargin.core.types import Floats
from widemargin.estimators import parameters
from widemargin.estimators.base_svc import BaseSVC
from widemargin.kernels.precomputed import KernelCallable
from widemargin.svm import formulations
from widemargin.svm.low_rank.search import LowRankSettings
from widemargin.svm.solver import SmoSettings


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

"""The kernel SVM regressors: `SVR`, `NuSVR` and their base class."""

from abc import abstractmethod
from functools import partial
from typing import Self

from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from widemargin.core.types import Floats, Matrix
from widemargin.estimators import parameters, validation
from widemargin.estimators.base import warn_unless_converged
from widemargin.estimators.svm import Formulate, SingleOutputSVM
from widemargin.estimators.validation import MatrixLike
from widemargin.kernels.precomputed import KernelCallable
from widemargin.svm import formulations
from widemargin.svm.low_rank.search import LowRankSettings
from widemargin.svm.solver import SmoSettings


class BaseSVR(RegressorMixin, SingleOutputSVM):  # type: ignore[misc]
    """The base of `SVR` and `NuSVR`. A subclass has the formulation."""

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
        self.fit_with_details(X, y, sample_weight)
        warn_unless_converged(self)
        return self

    def predict(self, X: MatrixLike) -> Floats:
        """Return the predicted target of each row of X."""
        return self._map_decisions(X, lambda decisions: decisions[:, 0])

    def score_decisions(self, decisions: Floats, y: ArrayLike, sample_weight: Floats) -> float:
        """Return the R² of the decision values that `cross_validate_path` returns."""
        return float(r2_score(y, decisions[:, 0], sample_weight=sample_weight))

    @abstractmethod
    def _formulate(self, y: Floats, sample_weight: Floats) -> formulations.Formulation:
        """Set up the dual."""

    def _checked_C(self) -> float:
        return parameters.scale("C", self.C)

    def _check_training_data(self, X: MatrixLike, y: ArrayLike) -> tuple[Matrix, Formulate]:
        matrix, targets = validation.check_regression(self, X, y)
        return matrix, partial(self._formulate, targets)


class SVR(BaseSVR):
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
    support_vectors_ : ndarray or sparse matrix of shape (n_SV, n_features)
        The support vectors. They have no columns if the kernel is precomputed.
    n_support_ : ndarray of shape (1,)
        The number of support vectors.
    dual_coef_ : ndarray or sparse matrix of shape (1, n_SV)
        αᵢ − αᵢ* for each support vector.
    intercept_ : ndarray of shape (1,)
        The constant of the regression function.
    coef_ : ndarray or sparse matrix of shape (1, n_features)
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

    def check_params(self) -> None:
        """Raise InputError, naming the parameter, if any is invalid."""
        super().check_params()
        parameters.scale("epsilon", self.epsilon, zero=True)

    def _solver_settings(self) -> SmoSettings | LowRankSettings:
        return self._chosen_solver()

    def _formulate(self, y: Floats, sample_weight: Floats) -> formulations.Formulation:
        return formulations.regression(y, sample_weight, float(self.epsilon))


class NuSVR(BaseSVR):
    """Nu-support vector regression, certified in float64.

    It minimises ½‖w‖² + C·Σ sᵢ·(max(0, |yᵢ − f(xᵢ)| − ε) + nu·ε), over ε ≥ 0 too. That gives the
    model of `SVR` at the ε that it finds.

    Parameters
    ----------
    nu : float, default=0.5
        An upper bound on the share of rows whose error exceeds ε and, unless ε is 0, a lower bound
        on the share of support vectors. It must be above 0, and at most 1.
    C, kernel, degree, gamma, coef0, shrinking, tol, cache_size, warm_start, max_iter, max_time
        As in `SVR`.
    device, n_jobs, verbose
        As in `SVR`.

    Attributes
    ----------
    certificate_ : KernelCertificate
        Bounds on the optimum of the problem above, and why the fit stopped.
    support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_, n_iter_, fit_status_
        As in `SVR`.
    history_, model_, n_features_in_, feature_names_in_
        As in `SVR`.

    Examples
    --------
    >>> svm = NuSVR(kernel="linear", C=10).fit([[0], [1], [2]], [1, 3, 5])
    >>> svm.predict([[3]]).round(3)
    array([7.])
    """

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: str | KernelCallable = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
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
        self.nu = nu
        self.C = C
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
        self.device = device
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _formulate(self, y: Floats, sample_weight: Floats) -> formulations.Formulation:
        return formulations.nu_regression(y, sample_weight, self._checked_nu())

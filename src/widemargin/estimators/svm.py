"""The base classes of the kernel SVM estimators."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import ClassVar, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import Tags

from widemargin.core.certificates import KernelCertificate, LowRankCertificate
from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats, Integers, Matrix
from widemargin.estimators import parameters, validation
from widemargin.estimators.base import CertifiedEstimator
from widemargin.estimators.validation import MatrixLike, SparseResult
from widemargin.kernels.factory import AnyKernel, KernelFactory
from widemargin.kernels.functions import MAX_DEGREE, Kernel, kernel_names
from widemargin.kernels.precomputed import KernelCallable, check_gram_matrix
from widemargin.model_selection.splits import Fold
from widemargin.numerics.matvec import WeightedRows
from widemargin.numerics.overflow import refusing_overflow
from widemargin.numerics.rows import Rows
from widemargin.numerics.threads import ThreadPool, thread_pool
from widemargin.numerics.validation import as_rows, read_only
from widemargin.svm import formulations, path
from widemargin.svm.fit import KernelFit, fit_svm, is_convex
from widemargin.svm.low_rank.fit import cross_validate_low_rank, fit_low_rank
from widemargin.svm.low_rank.search import LowRankSettings
from widemargin.svm.model import KernelModel
from widemargin.svm.solver import SmoSettings

Formulate: TypeAlias = Callable[[Floats], formulations.Formulation]
"""Sets up the subproblems of validated training data, for given sample weights."""
FittedMatrix: TypeAlias = "Matrix | SparseResult"
Scalar = TypeVar("Scalar", bound=np.generic)

_MEAN_ROUNDING = 1e-14


class KernelSVM(CertifiedEstimator, ABC):
    """The base of the kernel SVMs. A subclass supplies the formulation and the predictions."""

    model_: KernelModel
    certificate_: KernelCertificate | LowRankCertificate

    _has_free_origin: ClassVar[bool] = True
    """Whether the intercept can make up for a shift of every row in the kernel's feature space."""

    @property
    def support_(self) -> Integers:
        return self.model_.support

    @property
    def support_vectors_(self) -> FittedMatrix:
        return self._stored_like_X(self.model_.vectors)

    @property
    def dual_coef_(self) -> FittedMatrix:
        return self._stored_like_X(self.model_.dual_coef)

    @property
    def intercept_(self) -> Floats:
        return self.model_.intercept

    @property
    def coef_(self) -> FittedMatrix:
        if not self.model_.is_linear:
            raise AttributeError("coef_ is only available when using a linear kernel")
        return self._stored_like_X(read_only(self.model_.linear_model.coef))

    @property
    def fit_status_(self) -> int:
        return int(not self.certificate_.converged)

    def check_params(self) -> None:
        """Raise InputError, naming the parameter, if any is invalid."""
        self._checked_C()
        if hasattr(self, "nu"):
            self._checked_nu()
        self._solver_settings()
        parameters.device(self.device)
        if not isinstance(self._checked_kernel(), Kernel):
            parameters.one_of("device", self.device, ["cpu"], "A GPU needs a built-in kernel.")
        parameters.check_n_jobs(self.n_jobs)
        parameters.boolean("warm_start", self.warm_start)

    def fit_with_details(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> KernelFit:
        """Fit without a warning, and return what the solver found for each decision function."""
        self.check_params()
        matrix, formulate = self._check_training_data(X, y)
        weights = validation.check_nonzero_weights(sample_weight, matrix.shape[0])
        formulation = formulate(weights)
        C = self._checked_C()
        settings = self._solver_settings()
        limits = parameters.limits(self)
        previous = self.model_ if self.warm_start and self._has_model else None
        with self._solving() as pool:
            factory = self._factory(matrix, weights, pool)
            if isinstance(settings, LowRankSettings):
                fit = fit_low_rank(factory, formulation, C, settings, limits, pool, previous)
            else:
                fit = fit_svm(factory, formulation, C, settings, limits, pool, previous)
        self.model_ = fit.model
        self.certificate_ = fit.certificate
        self.history_ = fit.history
        return fit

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
        return list(self._fold_results(X, y, sample_weight, folds, Cs))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags

    @abstractmethod
    def _check_training_data(self, X: MatrixLike, y: ArrayLike) -> tuple[Matrix, Formulate]:
        """Return X as a matrix, and the function that sets up its subproblems."""

    def _fold_results(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: Floats,
        folds: Sequence[Fold],
        Cs: Sequence[float],
    ) -> Generator[path.FoldResult, None, None]:
        """Yield the results of `cross_validate_path` one by one."""
        matrix, formulate = self._check_training_data(X, y)
        path_folds = [path.PathFold(formulate(train_weight), test) for train_weight, test in folds]
        settings = self._solver_settings()
        limits = parameters.limits(self)
        with self._solving() as pool:
            factory = self._factory(matrix, sample_weight, pool)
            if isinstance(settings, LowRankSettings):
                results = cross_validate_low_rank(factory, path_folds, Cs, settings, limits, pool)
            else:
                results = path.cross_validate_path(factory, path_folds, Cs, settings, limits, pool)
            yield from results

    def _factory(self, X: Matrix, sample_weight: Floats, pool: ThreadPool) -> KernelFactory:
        kernel = self._kernel_for(X, sample_weight, pool)
        return KernelFactory.of(kernel, X, has_free_origin=self._has_free_origin)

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

    def _stored_like_X(self, values: Matrix) -> FittedMatrix:
        """Return a fitted matrix as scikit-learn does: sparse if the training rows were."""
        if isinstance(self.model_.vectors, np.ndarray) or callable(self.model_.kernel):
            return values
        return validation.as_sparse_result(values)

    def _checked_C(self) -> float:
        """Return C, which is 1 for an estimator that has no such parameter."""
        return 1.0

    def _checked_nu(self) -> float:
        return parameters.scale("nu", parameters.fraction("nu", self.nu))

    def _seed(self) -> int:
        return parameters.seed(getattr(self, "random_state", None) or 0)

    def _solver_settings(self) -> SmoSettings | LowRankSettings:
        return self._smo_settings()

    def _smo_settings(self) -> SmoSettings:
        cache_bytes = None
        if self.cache_size is not None:
            cache_bytes = parameters.positive("cache_size", self.cache_size) * 2**20
        tol = parameters.positive("tol", self.tol)
        shrinking = parameters.boolean("shrinking", self.shrinking)
        return SmoSettings(tol, parameters.limits(self).max_iter, shrinking, cache_bytes)

    def _chosen_solver(self) -> SmoSettings | LowRankSettings:
        """Return the settings of an estimator that has the parameter ``solver``."""
        smo = self._smo_settings()
        max_gap = parameters.fraction("max_gap", self.max_gap)
        parameters.positive("max_gap", max_gap)
        n_components = parameters.integer("n_components", self.n_components)
        if parameters.one_of("solver", self.solver, ["smo", "low_rank"]) == "smo":
            return smo
        if is_convex(self._checked_kernel()) is False:
            raise InputError(
                "solver='low_rank' needs a positive semi-definite kernel: not 'sigmoid', nor "
                "'poly' with a negative coef0. Use solver='smo'."
            )
        if math.isinf(self._checked_C()):
            raise InputError("solver='low_rank' needs a finite C. Use solver='smo'.")
        return LowRankSettings(
            max_gap, n_components, smo.tol, smo.shrinking, smo.cache_bytes, self._seed()
        )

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


class SingleOutputSVM(KernelSVM):
    """A kernel SVM with one decision function: a regressor, or the one-class SVM."""

    n_iter_: int

    @property
    def n_support_(self) -> Integers:
        return np.array([len(self.support_)])

    def fit_with_details(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> KernelFit:
        fit = super().fit_with_details(X, y, sample_weight)
        self.n_iter_ = int(fit.n_iter[0])
        return fit

    def check_state(self) -> None:
        """Raise ValueError if the attributes that were loaded from a file disagree."""
        super().check_state()
        if self.model_.n_scores != 1 or self.model_.n_features != self.n_features_in_:
            raise ValueError("the model does not match the features")


def _variance(rows: Rows, sample_weight: Floats, pool: ThreadPool) -> float:
    """Return the variance of all the values in the matrix, each weighted by its row's weight."""
    weighted = WeightedRows(rows, sample_weight / sample_weight.sum(), pool)
    mean = float(weighted.sum().mean())
    variance = weighted.scatter_about(mean) / rows.n_features
    return variance if math.sqrt(variance) > _MEAN_ROUNDING * abs(mean) else 0.0

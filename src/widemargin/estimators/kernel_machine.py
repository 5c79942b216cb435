"""What `SVC` and `SVR` share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, get_args

import numpy as np

from widemargin.compute.admit import as_rows
from widemargin.compute.kernels import MAX_DEGREE, Kernel, Name
from widemargin.compute.products import WeightedRows
from widemargin.compute.rows import Rows
from widemargin.compute.threads import Team, assemble
from widemargin.core.arrays import Floats, Integers, Matrix
from widemargin.core.certificates import KernelCertificate
from widemargin.core.errors import InputError
from widemargin.estimators import inputs, parameters
from widemargin.estimators.base import Learner
from widemargin.svm.fit import fit_machines
from widemargin.svm.formulation import Formulation
from widemargin.svm.machine import Settings
from widemargin.svm.model import KernelModel
from widemargin.svm.path import Fold, Verdict, follow_path
from widemargin.svm.space import AnyKernel, Space


class KernelMachine(Learner, ABC):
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
        return self.model_.coefficients

    @property
    def intercept_(self) -> Floats:
        return self.model_.intercepts

    @property
    def coef_(self) -> Floats:
        if getattr(self.model_.kernel, "name", None) != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        return self.model_.planes.weights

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
        self._check_parameters()
        earlier = self.__dict__.pop("model_", None)  # which would not suit the new classes
        X, formulate = self._read(X, y)
        weights = inputs.some_weights(sample_weight, X.shape[0])
        formulation, limits = formulate(weights), parameters.limits(self)
        earlier = earlier if self.warm_start else None
        with self._assemble() as team:
            space = self._space(X, weights, team)
            fit = fit_machines(
                space, formulation, self._cost(), self._settings(), limits, team, earlier
            )
        self.model_, self.certificate_, self.history_ = fit.model, fit.certificate, fit.history
        return fit.iterations

    def _cross_validate(
        self,
        X: Any,
        y: Any,
        weights: Floats,
        folds: Sequence[tuple[Floats, Integers]],
        costs: Sequence[float],
    ) -> Iterator[Verdict]:
        """Yield a verdict for each fold: the weights to train with, and the rows to hold out."""
        X, formulate = self._read(X, y)
        planned = [Fold(formulate(kept), held_out) for kept, held_out in folds]
        with self._assemble() as team:
            yield from follow_path(
                self._space(X, weights, team), planned, costs, self._settings(), team
            )

    def _find_gamma(self, X: Matrix) -> float:
        kernel = self._space(X, np.ones(X.shape[0]), Team()).kernel
        assert isinstance(kernel, Kernel)
        return kernel.gamma

    def _assemble(self) -> AbstractContextManager[Team]:
        return assemble(parameters.jobs(self.n_jobs))

    def _decide(self, X: Any, reduce: Callable[[Floats], Any]) -> Any:
        """Apply ``reduce`` to the decisions for each batch of rows."""
        matrix = inputs.queries(self, X)
        batches = self.model_.batches(matrix, parameters.jobs(self.n_jobs))
        return np.concatenate([reduce(decisions) for decisions in batches])

    def _check_parameters(self) -> None:
        self._cost(), self._settings(), self._kernel(lambda: 1.0, 1), parameters.limits(self)
        parameters.jobs(self.n_jobs), parameters.flag("warm_start", self.warm_start)

    def _cost(self) -> float:
        return parameters.positive("C", self.C)

    def _settings(self) -> Settings:
        megabytes = self.cache_size
        return Settings(
            tol=parameters.positive("tol", self.tol),
            max_iter=parameters.limits(self).max_iter,
            shrinking=parameters.flag("shrinking", self.shrinking),
            cache_bytes=None
            if megabytes is None
            else parameters.positive("cache_size", megabytes) * 2**20,
        )

    def _space(self, X: Matrix, sample_weight: Floats, team: Team) -> Space:
        rows = as_rows(X, team)
        if self.kernel == "precomputed":
            _check_table(X)
        return Space.of(self._kernel(lambda: _variance(rows, sample_weight, team), X.shape[1]), X)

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


def _variance(rows: Rows, weights: Floats, team: Team) -> float:
    """Return the variance of all the values, each counted by its row's weight."""
    weighted = WeightedRows(rows, weights / weights.sum(), team)
    mean = float(weighted.sum().mean())
    return weighted.scatter_about(mean) / rows.width


def _check_table(X: Matrix) -> None:
    if not isinstance(X, np.ndarray):
        raise InputError("Sparse precomputed kernels are not supported. Pass a dense array.")
    if X.shape[0] != X.shape[1]:
        raise InputError(f"A precomputed kernel must be a square matrix, not of shape {X.shape}.")
    sample = X[:: 1 + len(X) // 256, :: 1 + len(X) // 256]
    if np.abs(sample - sample.T).max() > 1e-4 * np.abs(sample).max():
        raise InputError("A precomputed kernel must be symmetric: K[i, j] equal to K[j, i].")

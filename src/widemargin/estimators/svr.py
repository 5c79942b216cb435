"""Support vector regression."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from widemargin.core.arrays import Floats, Integers, Matrix
from widemargin.estimators import inputs, parameters
from widemargin.estimators.base import warn_unless_converged
from widemargin.estimators.kernel_machine import KernelMachine
from widemargin.svm.formulation import Formulation, regression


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
        X, targets = inputs.measured(self, X, y)
        return X, lambda weights: regression(targets, weights, float(self.epsilon))

    def _judge(self, decisions: Floats, y: Any, weights: Floats) -> float:
        return float(r2_score(y, decisions[:, 0], sample_weight=weights))

    def _check_parameters(self) -> None:
        super()._check_parameters()
        parameters.non_negative("epsilon", self.epsilon)

    def _check_state(self) -> None:
        super()._check_state()
        if (self.model_.n_scores, self.model_.width) != (1, self.n_features_in_):
            raise ValueError("the model does not match the features")

"""Logistic regression."""

import math
from typing import Any

import numpy as np
from scipy.special import log_expit, log_softmax

from widemargin.compute.losses import LOG_LOSS
from widemargin.core.arrays import Floats, Integers
from widemargin.core.errors import InputError
from widemargin.estimators import inputs, parameters
from widemargin.estimators.linear import LinearClassifier
from widemargin.linear.fit import Objective


class LogisticRegression(LinearClassifier):
    """Minimises C·Σ sᵢ·log loss + r·‖w‖₁ + (1 − r)·½‖w‖², and stops on the duality gap.

    r is ``l1_ratio``. More than two classes are fitted jointly, as a multinomial model, and several
    labels each on its own. The other parameters and attributes are those of `LinearSVC`.

    Examples
    --------
    >>> X, y = [[0, 1], [1, 0], [2, 1], [3, 0]], ["no", "no", "yes", "yes"]
    >>> model = LogisticRegression(l1_ratio=1, C=3).fit(X, y)
    >>> (model.coef_ != 0).tolist(), model.predict_proba([[1.5, 0]]).round(2).tolist()
    ([[True, False]], [[0.5, 0.5]])
    """

    def __init__(
        self,
        penalty: str = "l2",
        *,
        C: float = 1.0,
        l1_ratio: float = 0.0,
        tol: float = 1e-4,
        solver: str = "auto",
        dual: bool | str = "auto",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: dict[Any, float] | str | None = None,
        warm_start: bool = False,
        max_iter: int | None = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.l1_ratio = l1_ratio
        self.tol = tol
        self.solver = solver
        self.dual = dual
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.max_iter = max_iter
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @property
    def n_iter_(self) -> Integers:
        return np.array([len(self.history_)])

    def predict_proba(self, X: Any) -> Floats:
        """Return each row's probability for each class or label."""
        return np.exp(self.predict_log_proba(X))

    @inputs.lazy_on_dask
    def predict_log_proba(self, X: Any) -> Floats:
        scores = self._scores(X)
        if self.multilabel_:
            return log_expit(scores)
        return log_expit(scores * [-1, 1]) if scores.shape[1] == 1 else log_softmax(scores, axis=1)

    def _is_joint(self, count: int) -> bool:
        return count > 2

    def _objective(self) -> Objective:
        if self.penalty is None or math.inf == self.C:
            raise InputError(
                "With no penalty there is no bound to certify. Use a large C, such as 1e9."
            )
        C, free = (
            parameters.positive("C", self.C),
            parameters.flag("fit_intercept", self.fit_intercept),
        )
        return Objective(LOG_LOSS, C, free, self._l1_ratio(unset=0.0))

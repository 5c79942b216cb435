"""Linear models by stochastic gradient descent."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import log_expit, softmax
from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if

from widemargin.core.certificates import GapCertificate, relative_gap
from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats
from widemargin.estimators import parameters, validation
from widemargin.estimators.base import warn_unless_converged
from widemargin.estimators.online import OnlineClassifier, OnlineEstimator
from widemargin.linear.model import LinearModel
from widemargin.linear.one_vs_rest import sum_bounds
from widemargin.numerics import losses
from widemargin.numerics.rows import Rows
from widemargin.numerics.threads import ThreadPool
from widemargin.online.epochs import Schedule, run_passes
from widemargin.online.model import to_model
from widemargin.online.sgd import SgdRule
from widemargin.online.sgd_fit import (
    bracket,
    constant_fit,
    descend,
    find_delay,
    find_rate,
    usual_rate,
    with_gain,
)
from widemargin.online.weights import Targets


class _Descent(OnlineEstimator):
    _losses: ClassVar[dict[str, int]]

    def _make_rule(self, rows: Rows, lesson: Targets, height: float | None) -> SgdRule:
        rule, seed = self._plain_rule(), parameters.seed(self.random_state)
        if self._losses is losses.REGRESSION_LOSSES and self.fit_intercept and self.eta0 is None:
            rule = replace(rule, initial_intercept=constant_fit(rule, lesson)[0])
        if self.eta0 is None:
            rule = with_gain(rule, float(np.median(rows.squared_norms[lesson.weights > 0][:1000])))
        return self._with_rate(rule, lambda: find_rate(rule, rows, lesson, seed), height)

    def update_rule(self, squared_length: float, width: int, height: int) -> SgdRule:
        if hasattr(self, "online_model_"):  # go on at the rate that the fit had reached
            fitted: Any = self.online_model_.rule
            slowing = (fitted.t0 + height) / (fitted.t0 + self.t_)
            return replace(fitted, rate=fitted.rate * slowing**fitted.power_t)  # type: ignore[no-any-return]
        rule = self._plain_rule()
        return self._with_rate(rule, lambda: usual_rate(rule, squared_length), None)

    def _with_rate(self, rule: SgdRule, find: Callable[[], float], height: float | None) -> SgdRule:
        rule = replace(rule, rate=find()) if self.eta0 is None else rule
        is_open = self.t0 is None and self.learning_rate == "optimal"
        return replace(rule, t0=find_delay(rule, height)) if is_open else rule

    def _plain_rule(self) -> SgdRule:
        """Return the rule as far as the parameters settle it."""
        loss = self._losses[parameters.one_of("loss", self.loss, self._losses)]
        ratios = {
            "l2": 0.0,
            "l1": 1.0,
            "elasticnet": parameters.fraction("l1_ratio", self.l1_ratio),
            None: 0.0,
        }
        ratio = ratios[parameters.one_of("penalty", self.penalty, ratios)]
        alpha = parameters.non_negative("alpha", self.alpha) * (self.penalty is not None)
        powers = {
            "optimal": 1.0,
            "constant": 0.0,
            "invscaling": parameters.non_negative("power_t", self.power_t),
        }
        return SgdRule(
            loss=loss,
            l1=alpha * ratio,
            l2=alpha * (1 - ratio),
            rate=1.0 if self.eta0 is None else parameters.positive("eta0", self.eta0),
            t0=1.0 if self.t0 is None else parameters.positive("t0", self.t0),
            power_t=powers[parameters.one_of("learning_rate", self.learning_rate, powers)],
            intercept_rate_ratio=float(parameters.flag("fit_intercept", self.fit_intercept)),
            clip_steps=self.eta0 is None,
            average_from=parameters.whole("average", self.average, 0),
        )

    def _run(
        self, rows: Rows, lesson: Callable[[int], Targets], schedule: Schedule, pool: ThreadPool
    ) -> None:
        rule, planes = self.online_model_.rule, self.online_model_.weight_vectors
        assert isinstance(rule, SgdRule)
        members, places = pool if len(planes) == 1 else pool.serial(), range(len(planes))
        trainers = (descend(rule, planes[k], rows, lesson(k), schedule, members) for k in places)
        outcome = run_passes(trainers, len(planes), parameters.limits(self), pool)
        lines = list(map(rule.read, planes))
        self.linear_model_, self.history_ = to_model(lines), outcome.history
        self.n_iter_ = max(progress.passes for progress in outcome.state)
        ends = pool.map(lambda k: bracket(rule, lines[k], rows, lesson(k), members), places)
        objective, bound = sum_bounds(ends)
        reason = outcome.stop_reason
        has_settled = reason in ("no_improvement", "validation")
        self.certificate_ = GapCertificate(
            has_settled, reason, objective, bound, relative_gap(objective, bound)
        )

    def check_params(self) -> None:
        self._plain_rule(), self._schedule(1, None), parameters.flag("shuffle", self.shuffle)
        if self.t0 is not None and self.learning_rate == "constant":
            raise InputError("t0 has no meaning with learning_rate='constant'.")


class SGDClassifier(_Descent, OnlineClassifier):
    """Minimises the mean loss + alpha·penalty, one row at a step.

    A step costs only the row's non-zeros, whatever the penalty and with averaging too.

    Parameters
    ----------
    loss : "hinge", "squared_hinge" or "log_loss"
    penalty : "l2", "l1", "elasticnet" or None
        ½‖w‖², ‖w‖₁, or those mixed by ``l1_ratio``. The intercept is not penalised.
    alpha : float
    learning_rate : "optimal", "constant" or "invscaling"
        After t steps the rate is ``eta0 / (1 + t/t0)`` to the power 1, 0 or ``power_t``.
    eta0, t0 : float or None
        None finds ``eta0`` by trial on 1,000 rows, and sets ``t0`` from it and ``alpha``.
    average : bool or int
        Return the mean of the weights over all steps, or over those from this one on.
    shuffle : bool
        Take the rows in a new random order on each pass.
    tol, n_iter_no_change
        End the fit when the mean loss has not fallen by ``tol`` in so many passes.
    early_stopping, validation_fraction
        Measure that loss on rows held out of training.
    max_iter, max_time
        Caps on passes and on seconds.
    fit_intercept, class_weight, warm_start, n_jobs, random_state, verbose
        As for `LinearSVC`.

    Attributes
    ----------
    coef_, intercept_, classes_, n_iter_, t_
        As in scikit-learn.
    certificate_ : GapCertificate
        ``converged`` means that the loss stopped falling. ``gap`` bounds how far off that was.

    Examples
    --------
    >>> sgd = SGDClassifier().partial_fit([[1, 0, 0]], ["ham"]).partial_fit([[0, 1, 0]], ["spam"])
    >>> sgd.partial_fit([[0, 0, 1]], ["eggs"]).classes_.tolist()
    ['eggs', 'ham', 'spam']
    """

    _losses = losses.CLASSIFICATION_LOSSES

    def __init__(
        self,
        loss: str = "hinge",
        *,
        penalty: str | None = "l2",
        alpha: float = 1e-4,
        l1_ratio: float = 0.15,
        fit_intercept: bool = True,
        learning_rate: str = "optimal",
        eta0: float | None = None,
        t0: float | None = None,
        power_t: float = 0.5,
        average: bool | int = False,
        shuffle: bool = True,
        tol: float | None = 1e-3,
        n_iter_no_change: int | str = 5,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        max_iter: int | None = 1000,
        max_time: float | None = None,
        class_weight: dict[Any, float] | str | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.loss = loss
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.learning_rate = learning_rate
        self.eta0 = eta0
        self.t0 = t0
        self.power_t = power_t
        self.average = average
        self.shuffle = shuffle
        self.tol = tol
        self.n_iter_no_change = n_iter_no_change
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.max_iter = max_iter
        self.max_time = max_time
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @available_if(lambda self: self.loss == "log_loss")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        """Return each class's probability against the rest, scaled so that a row's sum to 1."""
        scores = self._scores(X)
        both = np.hstack([-scores, scores]) if len(self.classes_) == 2 else scores
        return softmax(log_expit(both), axis=1)


class SGDRegressor(RegressorMixin, _Descent):  # type: ignore[misc]
    """Minimises the mean loss + alpha·penalty, one row at a step.

    ``loss`` is "squared_error", which is halved, or "absolute_error". The other parameters and
    attributes are those of `SGDClassifier`, except that ``tol`` is a share of the loss of a
    constant, so that it suits any unit of y.

    Examples
    --------
    >>> SGDRegressor().fit([[0], [1], [2], [3]], [100, 101, 102, 103]).predict([[4]]).round()
    array([104.])
    """

    _losses = losses.REGRESSION_LOSSES

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        penalty: str | None = "l2",
        alpha: float = 1e-4,
        l1_ratio: float = 0.15,
        fit_intercept: bool = True,
        learning_rate: str = "optimal",
        eta0: float | None = None,
        t0: float | None = None,
        power_t: float = 0.25,
        average: bool | int = False,
        shuffle: bool = True,
        tol: float | None = 1e-3,
        n_iter_no_change: int | str = 5,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        max_iter: int | None = 1000,
        max_time: float | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.loss = loss
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.learning_rate = learning_rate
        self.eta0 = eta0
        self.t0 = t0
        self.power_t = power_t
        self.average = average
        self.shuffle = shuffle
        self.tol = tol
        self.n_iter_no_change = n_iter_no_change
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.max_iter = max_iter
        self.max_time = max_time
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @property
    def model_(self) -> LinearModel:
        return self._planes

    @property
    def coef_(self) -> Floats:
        return np.asarray(self._planes.coef[0])

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        coef_init: Any = None,
        intercept_init: Any = None,
    ) -> Self:
        """Make passes over the rows until a stopping rule holds. Weights scale the steps."""
        self.check_params()
        X, targets = validation.check_regression(self, X, y)
        weights, strata = (
            validation.check_nonzero_weights(sample_weight, len(targets)),
            np.zeros(len(targets), int),
        )
        self._fit(X, lambda _: targets, 1, weights, strata, (coef_init, intercept_init))
        warn_unless_converged(self)
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Make one pass over a batch."""
        self.check_params()
        parameters.one_of("early_stopping", self.early_stopping, [False], "A stream has no end.")
        X, targets = validation.check_regression(
            self, X, y, reset=not hasattr(self, "online_model_")
        )
        if (weights := validation.check_sample_weight(sample_weight, len(targets))).any():
            self._learn(X, lambda _: targets, 1, weights)
        return self

    def predict(self, X: Any) -> Floats:
        """Return a number for each row."""
        matrix = validation.check_predict_input(self, X)
        return self.model_.scores(matrix)[:, 0]

    def _run(
        self, rows: Rows, lesson: Callable[[int], Targets], schedule: Schedule, pool: ThreadPool
    ) -> None:
        if schedule.tol is not None:
            schedule = replace(
                schedule, tol=schedule.tol * constant_fit(self._plain_rule(), lesson(0))[1]
            )
        super()._run(rows, lesson, schedule, pool)

    def check_state(self) -> None:
        super().check_state()
        shapes = {
            (len(self.online_model_.weight_vectors), self.online_model_.n_features),
            self._planes.coef.shape,
        }
        if shapes != {(1, self.n_features_in_)}:
            raise ValueError("the plane does not match the features")

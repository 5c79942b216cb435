"""The base class of `SGDClassifier` and `SGDRegressor`."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from widemargin.core.certificates import MAX_GAP, GapCertificate, relative_gap
from widemargin.core.exceptions import InputError
from widemargin.estimators import parameters
from widemargin.estimators.online import OnlineEstimator
from widemargin.linear.one_vs_rest import sum_bounds
from widemargin.linear.problem import Iterate
from widemargin.numerics import losses
from widemargin.numerics.threads import ThreadPool
from widemargin.online.epochs import EpochSettings
from widemargin.online.sgd import SgdRule
from widemargin.online.sgd_fit import (
    default_rate,
    default_t0,
    finish_fit,
    select_rate,
    sgd_epochs,
    with_intercept_rate,
)
from widemargin.online.training_set import TrainingSet

_NORM_SAMPLES = 1000  # the rows from which the median squared norm is estimated
_DIVERGENCE = 100  # a fit has diverged if its objective is this many times that of no weights


class BaseSGD(OnlineEstimator):
    """The base of the estimators that train by stochastic gradient descent."""

    _losses: ClassVar[dict[str, int]]

    # The parameters that both subclasses have.
    loss: str
    penalty: str | None
    alpha: float
    l1_ratio: float | None
    fit_intercept: bool
    learning_rate: str
    eta0: float | None
    t0: float | None
    power_t: float
    average: bool | int

    def check_params(self) -> None:
        """Raise InputError if a parameter is invalid."""
        # Building these validates the parameters that they read.
        self._rule_from_params()
        self._epoch_settings(n_samples=1)
        parameters.boolean("shuffle", self.shuffle)
        parameters.scale("epsilon", self.epsilon, zero=True)
        if self.t0 is not None and self.learning_rate == "constant":
            raise InputError("t0 has no meaning with learning_rate='constant'.")

    def update_rule(self, squared_norm: float, n_features: int, n_samples: int) -> SgdRule:
        """Return the rule for `learn`, after ``n_samples`` rows of this mean squared norm."""
        if self._has_started:
            # `learn` resumes at step n_samples. Give it there the rate that the fit had reached.
            rule = self._fitted_rule
            decay = (rule.t0 + n_samples) / (rule.t0 + self.t_)
            return replace(rule, rate=rule.rate * decay**rule.power_t)
        rule = self._rule_from_params()
        if self._selects_rate:
            rule = replace(rule, rate=default_rate(rule, squared_norm))
        return self._with_default_t0(rule, None)

    def _rule_from_params(self) -> SgdRule:
        """Return the rule that the parameters give. An unset ``eta0`` or ``t0`` is 1 here."""
        loss = self._losses[parameters.one_of("loss", self.loss, self._losses)]
        is_unset = self.l1_ratio is None and self.penalty != "elasticnet"
        l1_ratios = {
            "l2": 0.0,
            "l1": 1.0,
            "elasticnet": 0.0 if is_unset else parameters.fraction("l1_ratio", self.l1_ratio),
            None: 0.0,
        }
        l1_ratio = l1_ratios[parameters.one_of("penalty", self.penalty, l1_ratios)]
        alpha = parameters.scale("alpha", self.alpha, zero=True)
        if self.penalty is None:
            alpha = 0.0
        powers = {
            "optimal": 1.0,
            "constant": 0.0,
            "invscaling": parameters.non_negative("power_t", self.power_t),
        }
        return SgdRule(
            loss=loss,
            l1=alpha * l1_ratio,
            l2=alpha * (1 - l1_ratio),
            rate=1.0 if self._selects_rate else parameters.scale("eta0", self.eta0),
            t0=1.0 if self.t0 is None else parameters.scale("t0", self.t0),
            power_t=powers[parameters.one_of("learning_rate", self.learning_rate, powers)],
            intercept_rate_ratio=float(parameters.boolean("fit_intercept", self.fit_intercept)),
            clip_steps=self._selects_rate,
            average_from=parameters.integer("average", self.average, 0),
        )

    @property
    def _selects_rate(self) -> bool:
        """Whether ``eta0`` is unset. Under "optimal", scikit-learn 1.6 writes that as 0."""
        is_zero = isinstance(self.eta0, int | float) and self.eta0 == 0
        return self.eta0 is None or (is_zero and self.learning_rate == "optimal")

    @property
    def _fitted_rule(self) -> SgdRule:
        rule = self.online_model_.rule
        assert isinstance(rule, SgdRule)
        return rule

    def _select_rule(self, data: TrainingSet, n_samples: int | None) -> SgdRule:
        rule = self._rule_from_params()
        seed = parameters.seed(self.random_state)
        if self._selects_rate:  # with a given eta0, the steps are exactly the textbook ones
            squared_norms = data.rows.squared_norms[data.sample_weight > 0][:_NORM_SAMPLES]
            rule = replace(rule, initial_intercept=self._initial_intercept(data))
            median = float(np.sort(squared_norms)[len(squared_norms) // 2])
            rule = with_intercept_rate(rule, median)
            rule = replace(rule, rate=select_rate(rule, data, seed))
        return self._with_default_t0(rule, n_samples)

    def _continued_rule(self) -> SgdRule:
        """Keep from the fitted rule what was chosen from the data."""
        fitted = self._fitted_rule
        rule = self._rule_from_params()
        is_t0_chosen = self.t0 is None and self.learning_rate == "optimal"
        has_same_intercept = rule.fit_intercept == fitted.fit_intercept
        return replace(
            rule,
            rate=fitted.rate if self._selects_rate else rule.rate,
            t0=fitted.t0 if is_t0_chosen else rule.t0,
            initial_intercept=fitted.initial_intercept,
            intercept_rate_ratio=(fitted if has_same_intercept else rule).intercept_rate_ratio,
        )

    def _initial_intercept(self, data: TrainingSet) -> float:
        return 0.0

    def _with_default_t0(self, rule: SgdRule, n_samples: int | None) -> SgdRule:
        if self.t0 is None and self.learning_rate == "optimal":
            return replace(rule, t0=default_t0(rule, n_samples))
        return rule

    def _run_epochs(self, data: TrainingSet, settings: EpochSettings, pool: ThreadPool) -> None:
        rule = self._fitted_rule
        weight_vectors = self.online_model_.weight_vectors
        inner_pool = pool if data.n_outputs == 1 else pool.serial()  # else a thread per output
        trainers = (
            sgd_epochs(rule, weights, data.rows, data.targets(output), settings, inner_pool)
            for output, weights in enumerate(weight_vectors)
        )
        reason = self._run_trainers(trainers, pool)

        def finish(output: int) -> Iterate:
            targets = data.targets(output)
            return finish_fit(rule, weight_vectors[output], data.rows, targets, inner_pool)

        objective, lower_bound = sum_bounds(pool.map(finish, range(data.n_outputs)))
        self.linear_model_ = self.online_model_.to_linear_model()
        if not self._selects_rate and not objective <= _DIVERGENCE * self._null_objective(data):
            reason = "diverged"
        gap = relative_gap(objective, lower_bound)
        self.certificate_ = GapCertificate(
            converged=reason in ("no_improvement", "validation") and gap <= MAX_GAP,
            stop_reason=reason,
            objective=objective,
            lower_bound=lower_bound,
            gap=gap,
        )

    def _null_objective(self, data: TrainingSet) -> float:
        """Return about the objective at weights of zero: the mean of y², or 1 for each output."""
        targets = data.targets(0)
        power = 2 if self._fitted_rule.loss == losses.SQUARED_ERROR else 1
        mean_loss = np.average(np.abs(targets.y) ** power, weights=targets.sample_weight)
        return data.n_outputs * float(mean_loss)

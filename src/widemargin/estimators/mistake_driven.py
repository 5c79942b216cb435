"""The base class of `Perceptron` and `Winnow`."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, cast, get_args

import numpy as np

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats, Matrix
from widemargin.estimators import parameters
from widemargin.estimators.online_classifier import OnlineClassifier
from widemargin.numerics.threads import ThreadPool
from widemargin.online.epochs import EpochSettings
from widemargin.online.mistake_bound import mistake_certificate
from widemargin.online.mistake_driven import ADDITIVE, POSITIVE, MistakeRule
from widemargin.online.mistake_driven_fit import (
    Keep,
    MistakeDrivenTrainer,
    MistakeFitSettings,
)
from widemargin.online.model import to_linear_model
from widemargin.online.threshold import is_far_from_origin
from widemargin.online.training_set import TrainingSet
from widemargin.online.weights import Hyperplane, UpdateRule


class MistakeDrivenClassifier(OnlineClassifier):
    """The base of the classifiers that change their weights only on a mistake."""

    # The parameters that both subclasses have.
    keep: str
    margin: float
    learning_rate: str
    eta0: float
    t0: float | None
    max_updates: int | None
    record: bool

    updates_: list[dict[str, Any]]

    def check_params(self) -> None:
        """Raise InputError if a parameter is invalid."""
        parameters.one_of("keep", self.keep, get_args(Keep))
        parameters.one_of("shuffle", self.shuffle, [True, False, "mistakes"])
        parameters.one_of("learning_rate", self.learning_rate, ["constant", "falling"])
        if (self.t0 is None) == (self.learning_rate == "falling"):
            raise InputError(
                "t0 and learning_rate='falling' go together: the rate is eta0/(t + t0)."
            )
        parameters.boolean("record", self.record)
        if self.max_updates is not None:
            parameters.integer("max_updates", self.max_updates)
        # Building these validates the parameters that they read.
        self._base_rule()
        self._epoch_settings(n_samples=1)

    def update_rule(self, squared_norm: float, n_features: int, n_samples: int) -> MistakeRule:
        """Return the rule for `learn`: that of the fit, or else that of the parameters."""
        return self._fitted_rule if self._has_started else self._rule_from_params(n_features)

    @abstractmethod
    def _rule_from_params(self, n_features: int) -> MistakeRule:
        """Return the update rule as far as it can be known without seeing any rows."""

    def _base_rule(self) -> MistakeRule:
        """Return a perceptron's rule with the parameters that both subclasses have."""
        return MistakeRule(
            kind=ADDITIVE,
            rate=parameters.scale("eta0", self.eta0),
            t0=parameters.scale("t0", self.t0) if self.learning_rate == "falling" else 0.0,
            margin=parameters.scale("margin", self.margin, zero=True),
            averaged=self.keep in ("auto", "average"),
        )

    @property
    def _fitted_rule(self) -> MistakeRule:
        rule = self.online_model_.rule
        assert isinstance(rule, MistakeRule)
        return rule

    def _select_rule(self, data: TrainingSet, n_samples: int | None) -> MistakeRule:
        return self._rule_from_params(data.rows.n_features)

    def _continued_rule(self) -> MistakeRule:
        rule = self._rule_from_params(self.online_model_.n_features)
        fitted = self._fitted_rule
        if (rule.kind, rule.initial_intercept) != (fitted.kind, fitted.initial_intercept):
            raise InputError("partial_fit cannot change balanced or threshold. Call fit.")
        if self.keep != "auto" and rule.averaged != fitted.averaged:
            raise InputError(f"partial_fit cannot change keep to {self.keep!r}. Call fit.")
        return replace(rule, averaged=fitted.averaged)

    def _intercept_shifts(self, rule: UpdateRule, data: TrainingSet) -> Floats:
        """Scale the shifts to one step, since the size of the scores follows the learning rate."""
        assert isinstance(rule, MistakeRule)
        if rule.kind == POSITIVE:  # its threshold changes by factors, and must stay positive
            return np.zeros(data.n_outputs)
        return rule.rate * super()._intercept_shifts(rule, data)

    def _run_epochs(self, data: TrainingSet, settings: EpochSettings, pool: ThreadPool) -> None:
        rule = self._fitted_rule
        weight_vectors = self.online_model_.weight_vectors
        started_at_zero = all(weights.is_zero for weights in weight_vectors)
        inner_pool = pool if data.n_outputs == 1 else pool.serial()  # else a thread per output
        self.updates_ = []

        trainers = []
        for output, weights in enumerate(weight_vectors):
            on_update = partial(self._record_update, output) if self.record else None
            fit_settings = MistakeFitSettings(cast(Keep, self.keep), self.max_updates, on_update)
            trainers.append(
                MistakeDrivenTrainer(
                    rule, weights, data, output, settings, fit_settings, inner_pool
                )
            )
        stop_reason = self._run_trainers((trainer.epochs() for trainer in trainers), pool)

        may_refit = stop_reason != "converged" and rule.fit_intercept and rule.kind != POSITIVE
        refit_intercept = may_refit and is_far_from_origin(data)
        hyperplanes = [trainer.result(refit_intercept=refit_intercept) for trainer in trainers]
        self.updates_.sort(key=lambda update: update["output"])  # threads interleave the outputs
        self.linear_model_ = to_linear_model(hyperplanes)
        self.certificate_ = mistake_certificate(
            rule,
            data,
            hyperplanes,
            pool,
            n_updates=self.n_updates_,
            stop_reason=stop_reason,
            started_at_zero=started_at_zero,
        )

    def _record_update(self, output: int, row: int, hyperplane: Hyperplane) -> None:
        coef, intercept = hyperplane
        self.updates_.append({"output": output, "row": row, "coef": coef, "intercept": intercept})

    def _check_partial_fit_params(self) -> None:
        reason = "partial_fit never has all the rows at once."
        parameters.one_of("keep", self.keep, ["auto", "last", "average"], reason)
        parameters.one_of("shuffle", self.shuffle, [True, False], reason)
        parameters.one_of("max_updates", self.max_updates, [None], "It applies only to fit.")
        parameters.one_of("record", self.record, [False], "Read coef_ after each row instead.")
        super()._check_partial_fit_params()

    def _partial_fit(
        self,
        X: Matrix,
        y_for_output: Callable[[int], Floats],
        n_outputs: int,
        sample_weight: Floats,
    ) -> None:
        super()._partial_fit(X, y_for_output, n_outputs, sample_weight)
        self.updates_ = []

"""What the user asked of `train`, and the steps of it that do not depend on where the rows lie."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from widemargin.core.driver import Record
from widemargin.core.exceptions import InputError
from widemargin.estimators.perceptron import MistakeDriven
from widemargin.inference.model import TrainedModel, deciding
from widemargin.inference.online_state import PackedOnlineState
from widemargin.inference.records import RankedLearner, TrainingRecord
from widemargin.io.infer import ColumnRoles
from widemargin.io.options import ReadOptions
from widemargin.io.schema import Schema
from widemargin.pipeline.old_search import Search
from widemargin.pipeline.path_search import length_of
from widemargin.pipeline.registry import AUTO, LEARNERS, offers
from widemargin.preprocessing.scaling import Scaling
from widemargin.preprocessing.table import TableEncoder
from widemargin.serialization.online_state import OnlineState
from widemargin.tasks.base import Task
from widemargin.tasks.classification import Classification
from widemargin.tasks.decision import DecisionRule, fit_limit, lead, read_costs, read_limit
from widemargin.tasks.infer import find_task
from widemargin.tasks.regression import Regression

_STEPS_KEPT = 200

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fitted:
    """A fitted estimator, and how it came about."""

    schema: Schema
    encoder: TableEncoder | None
    scaling: Scaling | None
    learner: str
    estimator: Any
    search: Search
    rows: int
    squared_length: float
    """The mean over the rows."""
    leaky_columns: tuple[str, ...]
    ranking: tuple[RankedLearner, ...] = ()
    unlabelled: tuple[int, ...] = ()


@dataclass(frozen=True)
class Brief:
    """The options of `train`."""

    roles: ColumnRoles
    read_options: ReadOptions
    model: str | None
    task: str | None
    fixed: dict[str, Any]
    cost: dict[Any, float]
    rate: Any
    renamed: dict[str, str]
    verbose: bool

    def __post_init__(self) -> None:
        offers(self.model, self.task)
        if self.model == AUTO and self.fixed:
            raise InputError("--set is for one learner's parameters, so name it with --model.")

    def learner_for(self, task: Task) -> str:
        return offers(self.model, self.task)[task.name]

    def find_task(self, labels: pl.Series, schema: Schema) -> Task:
        """Return the task that a target sets, with its costs."""
        allowed, is_guess = offers(self.model, self.task), self.task is None
        task = find_task(labels, self.renamed, allowed, is_guess=is_guess, typed=schema.is_typed)
        if isinstance(task, Regression):
            task = replace(task, is_robust=self.fixed.get("loss") == "absolute_error")
        if not self.cost and self.rate is None:
            return task
        task = deciding(task, "--cost" if self.cost else "--max-false-positives")
        if self.rate is not None:  # a mistake in it should not wait for the fit
            read_limit(self.rate, task.labels, task.encode(labels)[0])
        return replace(task, decision=DecisionRule(read_costs(self.cost, task.labels)))

    def conclude(self, fitted: Fitted) -> TrainedModel:
        search, estimator = fitted.search, fitted.estimator
        task = search.best.task if self.rate is None else self._with_ceiling(search)
        training = TrainingRecord(
            fitted.learner,
            fitted.rows,
            {**LEARNERS[fitted.learner].defaults, **self.fixed, **search.best.trial.parameters},
            tuple(search.trials),
            task.measure(task.outcomes(search.best.scores, search.y[search.held_out])),
            getattr(estimator, "certificate_", None),
            _thin(getattr(estimator, "history_", [])),
            fitted.ranking,
            fitted.leaky_columns,
            fitted.unlabelled,
        )
        online_state = _make_sequel(fitted) if isinstance(task, Classification) else None
        if isinstance(task, Classification) and isinstance(estimator, MistakeDriven):
            # Its folds were scored by weights of length 1.
            slope = task.calibration.slope / length_of(estimator.model_)
            task = replace(task, calibration=replace(task.calibration, slope=slope))
        return TrainedModel(
            fitted.schema,
            fitted.encoder,
            fitted.scaling,
            task,
            estimator.model_,
            training,
            online_state,
        )

    def _with_ceiling(self, search: Search) -> Task:
        task = search.best.task
        assert isinstance(task, Classification)
        label, rate = read_limit(self.rate, task.labels, search.y)
        code = task.labels.names.index(label)
        others = search.best.scores[search.y[search.held_out] != code]
        false_positive_limit = fit_limit(label, rate, lead(task.logs(others), code))
        return replace(
            task, decision=replace(task.decision, false_positive_limit=false_positive_limit)
        )


def _thin(history: list[Record]) -> tuple[Record, ...]:
    """Times are dropped, so that the same data give the same file."""
    steps = np.unique(np.linspace(0, len(history) - 1, min(len(history), _STEPS_KEPT), dtype=int))
    return tuple({k: fact for k, fact in history[at].items() if k != "seconds"} for at in steps)


def _make_sequel(fitted: Fitted) -> PackedOnlineState | None:
    estimator = fitted.estimator
    if not hasattr(estimator, "update_rule") or getattr(estimator, "multi_class", "") == "code":
        return None
    rule = estimator.update_rule(fitted.squared_length, estimator.model_.n_features, fitted.rows)
    # The size of a mistake-driven learner's scores drifts, so its probabilities are fitted anew.
    margins = np.empty(0) if isinstance(estimator, MistakeDriven) else None
    return OnlineState(rule, margins=margins).packed()

"""What the user asked of `train`, and the steps of it that do not depend on where the rows lie."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from widemargin.core.driver import Record
from widemargin.core.errors import InputError
from widemargin.estimators.mistake_driven import MistakeDriven
from widemargin.features.scaling import Scaling
from widemargin.features.table import TableEncoder
from widemargin.io.hints import Hints
from widemargin.io.layout import Layout
from widemargin.io.training import Roles
from widemargin.workflow.decision import Decision, fit_ceiling, lead, read_ceiling, read_costs
from widemargin.workflow.learners import AUTO, LEARNERS, offers
from widemargin.workflow.path_search import length_of
from widemargin.workflow.records import Standing, Training
from widemargin.workflow.sequel import StreamState
from widemargin.workflow.tasks.classification import Classification
from widemargin.workflow.tasks.guess import find_task
from widemargin.workflow.tasks.regression import Regression
from widemargin.workflow.tasks.task import Task
from widemargin.workflow.trained import Sequel, TrainedModel, deciding
from widemargin.workflow.validation import Search

_STEPS_KEPT = 200

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fitted:
    """A fitted estimator, and how it came about."""

    layout: Layout
    encoder: TableEncoder | None
    scaling: Scaling | None
    learner: str
    estimator: Any
    search: Search
    rows: int
    squared_length: float
    """The mean over the rows."""
    giveaways: tuple[str, ...]
    ranking: tuple[Standing, ...] = ()
    unlabelled: tuple[int, ...] = ()


@dataclass(frozen=True)
class Brief:
    """The options of `train`."""

    roles: Roles
    hints: Hints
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

    def find_task(self, labels: pl.Series, layout: Layout) -> Task:
        """Return the task that a target sets, with its costs."""
        allowed, is_guess = offers(self.model, self.task), self.task is None
        task = find_task(labels, self.renamed, allowed, is_guess=is_guess, typed=layout.is_typed)
        if isinstance(task, Regression):
            task = replace(task, is_robust=self.fixed.get("loss") == "absolute_error")
        if not self.cost and self.rate is None:
            return task
        task = deciding(task, "--cost" if self.cost else "--max-false-positives")
        if self.rate is not None:  # a mistake in it should not wait for the fit
            read_ceiling(self.rate, task.labels, task.encode(labels)[0])
        return replace(task, decision=Decision(read_costs(self.cost, task.labels)))

    def conclude(self, fitted: Fitted) -> TrainedModel:
        search, estimator = fitted.search, fitted.estimator
        task = search.best.task if self.rate is None else self._with_ceiling(search)
        training = Training(
            fitted.learner,
            fitted.rows,
            {**LEARNERS[fitted.learner].defaults, **self.fixed, **search.best.trial.parameters},
            tuple(search.trials),
            task.measure(task.outcomes(search.best.scores, search.y[search.held_out])),
            getattr(estimator, "certificate_", None),
            _thin(getattr(estimator, "history_", [])),
            fitted.ranking,
            fitted.giveaways,
            fitted.unlabelled,
        )
        sequel = _make_sequel(fitted) if isinstance(task, Classification) else None
        if isinstance(task, Classification) and isinstance(estimator, MistakeDriven):
            # Its folds were scored by weights of length 1.
            slope = task.calibration.slope / length_of(estimator.model_)
            task = replace(task, calibration=replace(task.calibration, slope=slope))
        return TrainedModel(
            fitted.layout, fitted.encoder, fitted.scaling, task, estimator.model_, training, sequel
        )

    def _with_ceiling(self, search: Search) -> Task:
        task = search.best.task
        assert isinstance(task, Classification)
        label, rate = read_ceiling(self.rate, task.labels, search.y)
        code = task.labels.names.index(label)
        others = search.best.scores[search.y[search.held_out] != code]
        ceiling = fit_ceiling(label, rate, lead(task.logs(others), code))
        return replace(task, decision=replace(task.decision, ceiling=ceiling))


def _thin(history: list[Record]) -> tuple[Record, ...]:
    """Times are dropped, so that the same data give the same file."""
    steps = np.unique(np.linspace(0, len(history) - 1, min(len(history), _STEPS_KEPT), dtype=int))
    return tuple({k: fact for k, fact in history[at].items() if k != "seconds"} for at in steps)


def _make_sequel(fitted: Fitted) -> Sequel | None:
    estimator = fitted.estimator
    if (
        not hasattr(estimator, "_rule_for_stream")
        or getattr(estimator, "multi_class", "") == "code"
    ):
        return None
    rule = estimator._rule_for_stream(fitted.squared_length, estimator.model_.width, fitted.rows)
    # The size of a mistake-driven learner's scores drifts, so its probabilities are fitted anew.
    margins = np.empty(0) if isinstance(estimator, MistakeDriven) else None
    return StreamState(rule, margins=margins).packed()

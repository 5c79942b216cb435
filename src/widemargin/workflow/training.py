"""From a raw file to a model: read, make features, tune, calibrate and fit."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from widemargin.core.arrays import Matrix
from widemargin.core.driver import Record
from widemargin.core.errors import InputError
from widemargin.estimators.mistake_driven import MistakeDriven
from widemargin.estimators.path import mean_squared_length
from widemargin.io.hints import Hints
from widemargin.io.read import read_training
from widemargin.io.sources import Source, name_of
from widemargin.io.training import Roles
from widemargin.workflow.choosing import Entrant, choose
from widemargin.workflow.decision import Decision, fit_ceiling, lead, read_ceiling, read_costs
from widemargin.workflow.fitting import fit_features, tune
from widemargin.workflow.giveaways import find_giveaways
from widemargin.workflow.labels import count_unlabelled
from widemargin.workflow.learners import AUTO, LEARNERS, offers
from widemargin.workflow.path_search import length_of
from widemargin.workflow.records import Standing, Training
from widemargin.workflow.sequel import StreamState
from widemargin.workflow.tasks.classification import Classification
from widemargin.workflow.tasks.guess import find_task
from widemargin.workflow.tasks.regression import Regression
from widemargin.workflow.tasks.task import Task
from widemargin.workflow.trained import Columns, Sequel, TrainedModel, deciding, listed, spelt
from widemargin.workflow.validation import Search

_STEPS_KEPT = 200

_log = logging.getLogger(__name__)


def train(
    source: Source,
    target: str | int | None = None,
    *,
    model: str | None = None,
    task: str | None = None,
    parameters: Mapping[str, Any] | None = None,
    cost: Mapping[Any, float] | None = None,
    max_false_positives: float | Mapping[Any, float] | None = None,
    ignore: Columns = (),
    types: Mapping[str | int, str] | None = None,
    map_label: Mapping[Any, Any] | None = None,
    verbose: bool = False,
    **hints: Any,
) -> TrainedModel:
    """Train on a file or a frame. The same data and options give the same model.

    Parameters
    ----------
    source : path, list of paths, or pandas or Polars frame
    target : str or int
        The column to predict: its name, or its position from 1. Needed if the table has names.
    model : str
        The learner. By default "linear-svm", or "linear-regression" for a quantity. "auto"
        compares those that suit the data.
    task : "classification", "multilabel" or "regression"
        What the target is, if the guess is wrong.
    parameters : dict
        Parameters of the learner's estimator. Cross-validation tunes what they leave open.
    cost : dict
        What it costs to get a row of each true class wrong. Any other costs 1.
    max_false_positives : float, or dict of one label
        The largest share of the other rows that may be given that label, or the rarer of two.
    ignore : list of str or int
        Columns to keep out of the model.
    types : dict
        For any column that is guessed wrong: "number", "category", "text" or "date".
    map_label : dict
        Old labels and their new spellings. None leaves a label's rows out.
    verbose : bool
        Show progress on standard error.
    **hints
        Override guesses about a file: encoding, separator, decimal, header, skip, quotes, sheet.

    Examples
    --------
    >>> loans = pl.DataFrame({"debt": [1, 2, 3, 7, 8, 9], "paid": ["yes"] * 3 + ["no"] * 3})
    >>> train(loans, target="paid").predict(pl.DataFrame({"debt": [2.5, 20]})).tolist()
    ['yes', 'no']
    """
    choices, fixed = offers(model, task), dict(parameters or {})
    if model == AUTO and fixed:
        raise InputError("--set is for one learner's parameters, so name it with --model.")
    layout, batch = read_training(
        source, Roles(target, listed(ignore), types or {}), Hints(**hints)
    )
    assert batch.labels is not None
    found = find_task(
        batch.labels, spelt(map_label), choices, is_guess=task is None, typed=layout.is_typed
    )
    if isinstance(found, Regression):
        found = replace(found, is_robust=fixed.get("loss") == "absolute_error")
    y, kept = found.encode(batch.labels)
    count_unlabelled(kept, name_of(source))
    found, ceiling = _read_decision(found, y, cost, max_false_positives)
    inputs: Any = batch.inputs if kept.all() else batch.inputs[np.flatnonzero(kept)]
    del batch

    ranking: tuple[Standing, ...] = ()
    if model == AUTO:
        entrant, ranking = choose(inputs, layout, y, found, verbose)
    else:
        learner = LEARNERS[name := choices[found.name]]
        features = fit_features(inputs, layout, learner.numbers)
        entrant = Entrant(name, features, *tune(learner, features.X, y, found, fixed, verbose))
    features, estimator, search = entrant.features, entrant.estimator, entrant.search
    giveaways = _point_out_giveaways(inputs, entrant, y)
    found = _with_ceiling(search, *ceiling) if ceiling else search.best.task
    estimate = found.measure(found.outcomes(search.best.scores, y[search.held_out]))

    estimator.set_params(**({"verbose": verbose} if hasattr(estimator, "verbose") else {}))
    estimator.fit(features.X, y)
    training = Training(
        entrant.name,
        len(y),
        {**LEARNERS[entrant.name].defaults, **fixed, **search.best.trial.parameters},
        tuple(search.trials),
        estimate,
        getattr(estimator, "certificate_", None),
        _thin(getattr(estimator, "history_", [])),
        ranking,
        giveaways,
        tuple(np.flatnonzero(~kept).tolist()) if hasattr(estimator.model_, "rows_kept") else (),
    )
    sequel = None
    if isinstance(found, Classification):
        sequel = _make_sequel(estimator, features.X)
        if isinstance(estimator, MistakeDriven):  # whose folds were scored by weights of length 1
            slope = found.calibration.slope / length_of(estimator.model_)
            found = replace(found, calibration=replace(found.calibration, slope=slope))
    return TrainedModel(
        layout, features.encoder, features.scaling, found, estimator.model_, training, sequel
    )


def _read_decision(
    task: Task, y: Any, cost: Mapping[Any, float] | None, rate: float | Mapping[Any, float] | None
) -> tuple[Task, tuple[str, float] | None]:
    """Return the task with its costs, and the label and rate of any ceiling."""
    if not cost and rate is None:
        return task, None
    task = deciding(task, "--cost" if cost else "--max-false-positives")
    ceiling = None if rate is None else read_ceiling(rate, task.labels, y)
    return replace(task, decision=Decision(read_costs(cost or {}, task.labels))), ceiling


def _with_ceiling(search: Search, label: str, rate: float) -> Task:
    task = search.best.task
    assert isinstance(task, Classification)
    code = task.labels.names.index(label)
    others = search.best.scores[search.y[search.held_out] != code]
    ceiling = fit_ceiling(label, rate, lead(task.logs(others), code))
    return replace(task, decision=replace(task.decision, ceiling=ceiling))


def _point_out_giveaways(inputs: Any, entrant: Entrant, y: Any) -> tuple[str, ...]:
    if not (isinstance(inputs, pl.DataFrame) and (encoder := entrant.features.encoder)):
        return ()
    names = find_giveaways(inputs, encoder, y, is_quantity=entrant.search.task.name == "regression")
    for name in names:
        _log.warning(
            "The column %r gives the target away. If it is only known afterwards, keep it out "
            "with --ignore.",
            name,
        )
    return names


def _thin(history: list[Record]) -> tuple[Record, ...]:
    """Times are dropped, so that the same data give the same file."""
    steps = np.unique(np.linspace(0, len(history) - 1, min(len(history), _STEPS_KEPT), dtype=int))
    return tuple({k: fact for k, fact in history[at].items() if k != "seconds"} for at in steps)


def _make_sequel(estimator: Any, X: Matrix) -> Sequel | None:
    if (
        not hasattr(estimator, "_rule_for_stream")
        or getattr(estimator, "multi_class", "") == "code"
    ):
        return None
    rule = estimator._rule_for_stream(mean_squared_length(X), X.shape[1], X.shape[0])
    # The size of a mistake-driven learner's scores drifts, so its probabilities are fitted anew.
    return StreamState(
        rule, margins=np.empty(0) if isinstance(estimator, MistakeDriven) else None
    ).packed()

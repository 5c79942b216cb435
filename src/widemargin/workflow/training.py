"""From a raw file to a model: read, make features, tune, calibrate and fit."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from sklearn.exceptions import ConvergenceWarning

from widemargin.core.arrays import Matrix
from widemargin.core.classes import Classes
from widemargin.core.errors import InputError
from widemargin.core.progress import progress_bar
from widemargin.estimators.inputs import class_weights
from widemargin.estimators.mistake_driven import MistakeDriven
from widemargin.estimators.parameters import seed
from widemargin.estimators.path import mean_squared_length
from widemargin.features.scaling import fit_scaling
from widemargin.features.table import TableEncoder, fit_table
from widemargin.io.layout import Batch
from widemargin.io.read import Source, read_training
from widemargin.workflow.labels import UNKNOWN, Labels, count_unlabelled
from widemargin.workflow.learners import LEARNERS, Learner, offers
from widemargin.workflow.path_search import length_of
from widemargin.workflow.sequel import StreamState
from widemargin.workflow.tasks.classification import Classification
from widemargin.workflow.tasks.guess import find_task
from widemargin.workflow.tasks.regression import Regression
from widemargin.workflow.tasks.task import Task
from widemargin.workflow.trained import Sequel, TrainedModel, Training, Trial, name_of, spelt
from widemargin.workflow.validation import Search


def train(
    source: Source,
    target: str | int | None = None,
    *,
    model: str | None = None,
    task: str | None = None,
    parameters: Mapping[str, Any] | None = None,
    ignore: str | Sequence[str | int] = (),
    map_label: Mapping[Any, Any] | None = None,
    encoding: str | None = None,
    verbose: bool = False,
) -> TrainedModel:
    """Train on a file or a frame. The same data and options give the same model.

    Parameters
    ----------
    source : path, or pandas or Polars frame
    target : str or int
        The column to predict: its name, or its position from 1. Needed if the table has names.
    model : str
        The learner. By default "linear-svm", or "linear-regression" for a quantity.
    task : "classification", "multilabel" or "regression"
        What the target is, if the guess is wrong.
    parameters : dict
        Parameters of the learner's estimator. Cross-validation tunes what they leave open.
    ignore : list of str or int
        Columns to keep out of the model.
    map_label : dict
        Old labels and their new spellings. None leaves a label's rows out.
    encoding : str
        The file's encoding, if the guess is wrong.
    verbose : bool
        Show progress on standard error.

    Examples
    --------
    >>> loans = pl.DataFrame({"debt": [1, 2, 3, 7, 8, 9], "paid": ["yes"] * 3 + ["no"] * 3})
    >>> train(loans, target="paid").predict(pl.DataFrame({"debt": [2.5, 20]})).tolist()
    ['yes', 'no']
    """
    choices, fixed = offers(model, task), dict(parameters or {})
    ignore = [ignore] if isinstance(ignore, str | int) else ignore
    layout, batch = read_training(source, target=target, encoding=encoding, ignore=ignore)
    assert batch.labels is not None
    found = find_task(
        batch.labels, spelt(map_label), choices, is_guess=task is None, typed=layout.is_typed
    )
    learner = LEARNERS[choices[found.name]]
    fixed = {**learner.defaults, **fixed}
    estimator = learner.make(found.name, fixed)
    if isinstance(found, Regression):
        found = replace(found, is_robust=fixed.get("loss") == "absolute_error")
    y, kept = found.encode(batch.labels)
    count_unlabelled(kept, name_of(source))
    encoder, X = _make_features(batch, kept, learner)
    del batch
    scaling = fit_scaling(X) if encoder is None and learner.numbers == "scaled" else None
    X = scaling.transform(X) if scaling else X

    search = _tune(learner, estimator, X, y, found, set(fixed), verbose)
    chosen = search.best.trial.parameters
    shown = {"verbose": verbose} if hasattr(estimator, "verbose") else {}
    estimator.set_params(**chosen, **shown).fit(X, y)
    trials, certificate = tuple(search.trials), getattr(estimator, "certificate_", None)
    training = Training(
        choices[found.name], len(y), fixed | chosen, trials, search.estimate(), certificate
    )
    found, sequel = search.best.task, None
    if isinstance(found, Classification):
        sequel = _make_sequel(estimator, X)
        if isinstance(estimator, MistakeDriven):  # whose folds were scored by weights of length 1
            slope = found.calibration.slope / length_of(estimator.model_)
            found = replace(found, calibration=replace(found.calibration, slope=slope))
    return TrainedModel(layout, encoder, scaling, found, estimator.model_, training, sequel)


def _tune(
    learner: Learner, estimator: Any, X: Matrix, y: Any, task: Task, fixed: set[str], verbose: bool
) -> Search:
    weights = (
        _weigh_classes(estimator, task.labels, y)
        if isinstance(task, Classification)
        else np.ones(len(y))
    )
    with progress_bar("Tuning", verbose) as show, warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # only the final fit is certified

        def report(trial: Trial) -> None:
            setting = "  ".join(f"{name} {value:.3g}" for name, value in trial.parameters.items())
            show(None, f"{setting}  held-out loss {trial.loss:.4g}")

        state = seed(getattr(estimator, "random_state", 0) or 0)
        search = Search(task, y, weights, state, learner.enough_rows, report)
        learner.tune(estimator, X, fixed, search)
    return search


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


def _make_features(batch: Batch, kept: Any, learner: Learner) -> tuple[TableEncoder | None, Matrix]:
    if isinstance(batch.inputs, pl.DataFrame):
        return fit_table(batch.inputs.filter(kept), numbers=learner.numbers)
    if not batch.inputs.shape[1]:
        raise InputError("The file has labels but no features.")
    return None, batch.inputs if kept.all() else batch.inputs[kept]


def _weigh_classes(estimator: Any, labels: Labels, codes: Any) -> Any:
    """Restate ``class_weight`` for codes, and return each row's factor."""
    if isinstance(given := getattr(estimator, "class_weight", None), dict):
        estimator.class_weight = {labels.code_of(label): given[label] for label in given}
        if UNKNOWN in estimator.class_weight:
            raise InputError(f"class_weight={given} names a label that is not in {labels.names}.")
    classes, ones = Classes(codes, len(labels.names)), np.ones(len(codes))
    return class_weights(
        getattr(estimator, "class_weight", None), np.arange(classes.count), classes, ones
    )[codes]

"""From a raw file to a model: read, make features, tune, calibrate and fit."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from sklearn.exceptions import ConvergenceWarning

from widemargin.core.arrays import Matrix
from widemargin.core.classes import Classes
from widemargin.core.errors import InputError
from widemargin.core.progress import progress_bar
from widemargin.estimators.inputs import class_weights
from widemargin.estimators.parameters import seed
from widemargin.features.scaling import fit_scaling
from widemargin.features.table import TableEncoder, fit_table
from widemargin.io.layout import Batch
from widemargin.io.read import Source, read_training
from widemargin.workflow.labels import UNKNOWN, Labels, find_labels
from widemargin.workflow.learners import Learner, find_learner
from widemargin.workflow.metrics import measure
from widemargin.workflow.path_search import mean_squared_length
from widemargin.workflow.sequel import StreamState
from widemargin.workflow.trained import (
    TrainedModel,
    Training,
    Trial,
    keep_labelled,
    name_of,
    spelt,
)
from widemargin.workflow.validation import Search


def train(
    source: Source,
    target: str | int | None = None,
    *,
    model: str = "linear-svm",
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
        The learner.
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
    learner, fixed = find_learner(model), dict(parameters or {})
    estimator = learner.make(fixed)
    ignore = [ignore] if isinstance(ignore, str | int) else ignore
    layout, batch = read_training(source, target=target, encoding=encoding, ignore=ignore)
    assert batch.labels is not None
    labels = find_labels(batch.labels, spelt(map_label), typed=layout.is_typed)
    codes = labels.encode(batch.labels, {})
    kept = keep_labelled(codes, name_of(source))
    classes = Classes(codes[kept], len(labels.names))
    encoder, X = _make_features(batch, kept, learner)
    del batch
    scaling = fit_scaling(X) if encoder is None and learner.numbers == "scaled" else None
    X = scaling.transform(X) if scaling else X

    factors = _weigh_classes(estimator, labels, classes)
    with progress_bar("Tuning", verbose) as show, warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # only the final fit is certified

        def report(trial: Trial) -> None:
            setting = "  ".join(f"{name} {value:.3g}" for name, value in trial.parameters.items())
            show(None, f"{setting}  held-out log loss {trial.loss:.4f}")

        weights, state = factors[classes.codes], seed(estimator.random_state or 0)
        search = Search(classes, weights, state, learner.enough_rows, report)
        learner.tune(estimator, X, classes.codes, set(fixed), search)
    best = search.best
    estimator.set_params(**best.trial.parameters, verbose=verbose).fit(X, classes.codes)

    ranking = best.scores[:, 0] if classes.count == 2 else None
    training = Training(
        learner=model,
        rows=len(classes.codes),
        parameters=fixed | best.trial.parameters,
        trials=tuple(search.trials),
        estimate=measure(search.codes, best.calibration.decide(best.scores)[0], ranking),
        certificate=estimator.certificate_,
    )
    sequel = None
    if hasattr(estimator, "_rule_for_stream") and fixed.get("multi_class") != "code":
        rule = estimator._rule_for_stream(mean_squared_length(X), X.shape[1], X.shape[0])
        sequel = StreamState(rule).packed()
    return TrainedModel(
        layout, encoder, scaling, labels, estimator.model_, best.calibration, training, sequel
    )


def _make_features(batch: Batch, kept: Any, learner: Learner) -> tuple[TableEncoder | None, Matrix]:
    if isinstance(batch.inputs, pl.DataFrame):
        return fit_table(batch.inputs.filter(kept), numbers=learner.numbers)
    if not batch.inputs.shape[1]:
        raise InputError("The file has labels but no features.")
    return None, batch.inputs if kept.all() else batch.inputs[kept]


def _weigh_classes(estimator: Any, labels: Labels, classes: Classes) -> Any:
    """Restate ``class_weight`` for codes, and return each class's factor."""
    if isinstance(given := estimator.class_weight, dict):
        estimator.class_weight = {labels.code_of(label): given[label] for label in given}
        if UNKNOWN in estimator.class_weight:
            raise InputError(f"class_weight={given} names a label that is not in {labels.names}.")
    ones = np.ones(len(classes.codes))
    return class_weights(estimator.class_weight, np.arange(classes.count), classes, ones)

"""One learner on one set of rows: its features, its estimator and the search for its settings."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from sklearn.exceptions import ConvergenceWarning

from widemargin.core.exceptions import InputError
from widemargin.core.labels import Classes
from widemargin.core.progress import progress_bar
from widemargin.core.types import Matrix
from widemargin.estimators.parameters import seed
from widemargin.estimators.validation import class_weights
from widemargin.inference.records import Trial
from widemargin.io.schema import Schema
from widemargin.pipeline.old_search import Search
from widemargin.pipeline.registry import Learner
from widemargin.preprocessing.numeric import NumberRecipe
from widemargin.preprocessing.scaling import Scaling, fit_scaling
from widemargin.preprocessing.table import TableEncoder, fit_table
from widemargin.tasks.base import Task
from widemargin.tasks.classification import Classification
from widemargin.tasks.labels import UNKNOWN, Labels


@dataclass(frozen=True)
class Features:
    """The features of some training rows, and the way to make those of others."""

    X: Matrix
    encoder: TableEncoder | None = None
    scaling: Scaling | None = None

    def transform(self, inputs: Any) -> Any:
        maker = self.encoder or self.scaling
        return maker.transform(inputs) if maker else inputs


def fit_features(inputs: Any, schema: Schema, numbers: NumberRecipe) -> Features:
    if isinstance(inputs, pl.DataFrame):
        encoder, X = fit_table(inputs, numbers=numbers, kinds=given_kinds(schema))
        return Features(X, encoder)
    if not inputs.shape[1]:
        raise InputError("The file has labels but no features.")
    if numbers != "scaled":
        return Features(inputs)
    scaling = fit_scaling(inputs)
    return Features(scaling.transform(inputs), None, scaling)


def given_kinds(schema: Schema) -> dict[str, str]:
    return {c.name: "number" if c.is_date else c.type for c in schema.columns if c.type}


def tune(
    learner: Learner, X: Matrix, y: Any, task: Task, fixed: Mapping[str, Any], verbose: bool
) -> tuple[Any, Search]:
    """Return the estimator with the best of the settings that ``fixed`` leaves open, unfitted."""
    estimator = learner.make(task.name, {**learner.defaults, **fixed})
    weights = np.ones(len(y))
    if isinstance(task, Classification):
        weights = weigh_classes(estimator, task.labels, y, weights)[y]
    with progress_bar("Tuning", verbose) as show, uncertified():

        def report(trial: Trial) -> None:
            setting = "  ".join(f"{name} {value:.3g}" for name, value in trial.parameters.items())
            show(None, f"{setting}  held-out loss {trial.loss:.4g}")

        state = seed(getattr(estimator, "random_state", 0) or 0)
        search = Search(task, y, weights, state, learner.enough_rows, report)
        learner.tune(estimator, X, {*learner.defaults, *fixed}, search)
    return estimator.set_params(**search.best.trial.parameters), search


@contextmanager
def uncertified() -> Iterator[None]:
    """Only the final fit is certified."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield


def weigh_classes(estimator: Any, labels: Labels, codes: Any, counts: Any) -> Any:
    """Restate ``class_weight`` for codes, and return each class's factor."""
    if isinstance(given := getattr(estimator, "class_weight", None), dict):
        estimator.class_weight = {labels.code_of(label): given[label] for label in given}
        if UNKNOWN in estimator.class_weight:
            raise InputError(f"class_weight={given} names a label that is not in {labels.names}.")
    classes, given = Classes(codes, len(labels.names)), getattr(estimator, "class_weight", None)
    return class_weights(given, np.arange(classes.count), classes, counts)

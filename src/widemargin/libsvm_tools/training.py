"""What svm-train and liblinear-train share: their files, and cross-validation."""

import logging
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats, Integers
from widemargin.io.atomic import check_writable
from widemargin.io.overwrite import check_not_input
from widemargin.libsvm_tools.data import Data, is_c_int, read_data
from widemargin.libsvm_tools.flags import Arguments
from widemargin.model_selection.splits import assign_folds

FILES = "DATA [MODEL]"

_log = logging.getLogger(__name__)


def model_path(given: Arguments) -> Path:
    """Return where to save the model: by default, in the current folder, named for the data."""
    data_path, *named = given.files
    path = named[0] if named else Path(f"{data_path.name}.model")
    check_writable(path)
    check_not_input(path, data_path)
    return path


def read_training_data(given: Arguments, *, is_classification: bool) -> Data:
    """Read the training rows, and check any labels against the class weights."""
    data = read_data(given.files[0])
    if not data.X.nnz:
        raise InputError(f"{data.name} has no features. A line has the form '+1 3:0.5 7:1'.")
    if not is_classification:
        return data
    if not is_c_int(data.y).all():
        row = int(is_c_int(data.y).argmin())
        raise InputError(
            f"{data.name}, row {row + 1}: the label {data.y[row]:.15g} is not a 32-bit integer. "
            "Number the classes, or choose a regression with -s."
        )
    labels = set(data.y.tolist())
    if len(labels) == 1:
        _log.warning("%s has only one label, which the model will always predict.", data.name)
    for label in given.class_weight:
        if label not in labels:
            _log.warning("-w%d has no effect: no row of %s has that label.", label, data.name)
    return data


def splits(data: Data, n_folds: float, *, stratify: bool) -> Iterator[tuple[Integers, Integers]]:
    """Yield the training and held-out rows of each fold. There is at most a fold for each row."""
    if len(data) < 2:
        raise InputError(f"{data.name} has only one row, so none can be held out.")
    n_folds = int(min(n_folds, len(data)))
    strata = data.y.astype(np.int64) if stratify else np.zeros(len(data), np.int64)
    folds = assign_folds(strata, n_folds, seed=0)
    for k in range(n_folds):
        yield np.flatnonzero(folds != k), np.flatnonzero(folds == k)


def cross_predict(
    fit_predict: Callable[[Data, Data], Floats], data: Data, n_folds: float, *, stratify: bool
) -> Floats:
    """Return each row's prediction by a model that was trained on the other folds."""
    predicted = np.empty(len(data))
    for train, test in splits(data, n_folds, stratify=stratify):
        predicted[test] = fit_predict(data[train], data[test])
    return predicted

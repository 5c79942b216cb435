"""The search of ``liblinear-train -C``: C by doubling, and in regression also epsilon.

The ranges are those of Chu et al. (2015), "Warm start for parameter selection of linear
classifiers", and Hsia and Lin (2020), "Parameter selection for linear support vector regression".
"""

import math
from collections.abc import Iterator

import numpy as np

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats
from widemargin.libsvm_tools import training
from widemargin.libsvm_tools.data import Data
from widemargin.libsvm_tools.liblinear_fit import LiblinearTrainer
from widemargin.libsvm_tools.liblinear_model import is_logistic, is_regression
from widemargin.libsvm_tools.results import mean_squared_error, percent_correct
from widemargin.model_selection.splits import N_FOLDS
from widemargin.numerics.overflow import MAX_MAGNITUDE

_MAX_CLASSIFICATION_C = 2.0**10
_MAX_REGRESSION_C = 2.0**20
_N_EPSILONS = 20

# C stops rising once the weights have changed by less than this fraction at so many doublings.
_MIN_CHANGE = 1e-3
_MAX_UNCHANGED = 3


def search(trainer: LiblinearTrainer, data: Data) -> None:
    """Print the cross-validated score of each setting, and then the best."""
    given = trainer.given.flags
    verbose = "-q" not in given
    if not is_regression(trainer.solver_type):
        accuracies = {}
        for C, predicted in _held_out_path(trainer, data, epsilon=0.0):
            accuracies[C] = percent_correct(data.y, predicted)
            if verbose:
                print(f"log2c={math.log2(C):7.2f}\trate={accuracies[C]:g}")
        C = max(accuracies, key=accuracies.__getitem__)
        print(f"Best C = {C:g}  CV accuracy = {accuracies[C]:g}%")
        return

    if not data.y.any():
        raise InputError(f"-C has nothing to search for: every target of {data.name} is 0.")
    epsilons = np.arange(_N_EPSILONS)[::-1] * np.abs(data.y).max() / _N_EPSILONS
    errors = {}
    for epsilon in epsilons[epsilons <= given.get("-p", math.inf)].tolist():
        for C, predicted in _held_out_path(trainer, data, epsilon):
            error = errors[C, epsilon] = mean_squared_error(data.y, predicted)
            if verbose:
                print(f"log2c={math.log2(C):7.2f}\tp={epsilon:7.2f}\tMean squared error={error:g}")
    C, epsilon = min(errors, key=errors.__getitem__)
    print(f"Best C = {C:g} Best p = {epsilon:g}  CV MSE = {errors[C, epsilon]:g}")


def _held_out_path(
    trainer: LiblinearTrainer, data: Data, epsilon: float
) -> Iterator[tuple[float, Floats]]:
    """Yield each C with the held-out predictions, until the weights no longer change."""
    is_classification = not is_regression(trainer.solver_type)
    max_C = _MAX_CLASSIFICATION_C if is_classification else _MAX_REGRESSION_C
    first_C = min(trainer.given.flags.get("-c") or _first_C(trainer, data, epsilon), max_C)
    Cs = np.ldexp(first_C, np.arange(1 + int(math.log2(max_C) - math.log2(first_C))))
    n_folds = trainer.given.flags.get("-v", N_FOLDS)
    folds = [
        (test, data[test], trainer.fit_path(data[train], Cs, epsilon))
        for train, test in training.splits(data, n_folds, stratify=is_classification)
    ]
    previous: Floats | float = 0.0
    n_unchanged = 0
    for C in Cs.tolist():
        predicted = np.empty(len(data))
        coefs = []
        for test, held_out, path in folds:
            model = next(path).model
            predicted[test] = model.predict(held_out)
            coefs.append(model.coef)
        yield C, predicted
        coef = np.concatenate(coefs)
        is_unchanged = np.linalg.norm(coef - previous) <= _MIN_CHANGE * np.linalg.norm(coef)
        n_unchanged = n_unchanged + 1 if is_unchanged else 0
        if n_unchanged == _MAX_UNCHANGED:
            return
        previous = coef


def _first_C(trainer: LiblinearTrainer, data: Data, epsilon: float) -> float:
    """Return a power of two below which every C gives much the same, underfitted, model."""
    with np.errstate(all="ignore"):  # the result is clipped, and the fit refuses extreme data
        max_squared_norm = data.X.power(2).sum(axis=1).max() + np.square(max(trainer.bias, 0))
        if is_regression(trainer.solver_type):
            sizes = np.abs(data.y)
            loss = (((sizes - epsilon).clip(min=0) / sizes.sum()) ** 2).sum()
            C = 0.1**2 * loss / (8 * max_squared_norm)
        else:
            C = 1 / (len(data) * max_squared_norm * (1 if is_logistic(trainer.solver_type) else 2))
        return float(np.fmax(2 ** np.floor(np.log2(C)), 1 / MAX_MAGNITUDE))

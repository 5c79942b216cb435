"""Searches that propose settings to a `Tuner`, from the most regularised to the most flexible."""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from widemargin.core.types import Matrix
from widemargin.model_selection.tuner import Params, Tuner

GRID_FACTOR = 4.0
"""The ratio of neighbouring values of C, and of gamma."""
CLEARLY_WORSE = 1.005
"""A ratio of losses that is not noise."""

_SMALLEST_C = 2.0**-6  # times the reciprocal of the mean squared norm of the rows
_MAX_TRIALS = 24
_PATIENCE = 2
_KERNEL_CS = (0.25, 1.0, 4.0, 16.0, 64.0)
_LARGER_KERNEL_CS = (256.0, 1024.0, 4096.0)
_MAX_GAMMA_STEPS = 6


def mean_squared_norm(X: Matrix) -> float:
    """Return the mean of ‖x‖² over the rows."""
    values = (X if isinstance(X, np.ndarray) else X.data).ravel()
    return float(np.einsum("i,i", values, values, dtype=np.float64)) / int(X.shape[0])


def smallest_C(squared_norm: float) -> float:
    """Return where a regularisation path starts: the model is then nearly a difference of means."""
    return _SMALLEST_C / squared_norm if 0 < squared_norm < math.inf else 1.0


def typical_C(squared_norm: float) -> float:
    """Return the value on the grid that is near the best for most sparse, wide rows."""
    return _on_grid(smallest_C(squared_norm) / _SMALLEST_C)


def search_locally(tuner: Tuner, name: str, factor: float) -> None:
    """From the best setting, divide a parameter by a factor while that helps, or else multiply."""
    for step in (1 / factor, factor):
        for _ in range(_MAX_TRIALS):
            best = tuner.best.trial.parameters
            params = best | {name: best[name] * step}
            if any(trial.parameters == params for trial in tuner.trials):
                break
            tuner.evaluate(params)


def search_path(tuner: Tuner, params_for: Callable[[float], Params], squared_norm: float) -> None:
    """Raise C until it has twice failed to help. If it never helped, lower it instead."""
    first = _on_grid(smallest_C(squared_norm))
    C = first
    failures = 0
    while failures < _PATIENCE and len(tuner.trials) < _MAX_TRIALS:
        tuner.evaluate(params_for(C))
        if tuner.trials_since_best == 0:
            failures = 0
        elif tuner.last_loss_ratio > CLEARLY_WORSE or (C >= 1 and _is_non_constant(tuner)):
            failures += 1
        C *= GRID_FACTOR

    C = first
    lowest = tuner.trials[0]
    while tuner.best.trial is lowest and len(tuner.trials) < _MAX_TRIALS + _PATIENCE:
        C /= GRID_FACTOR
        tuner.evaluate(params_for(C))
        lowest = tuner.trials[-1]


def search_in_order(tuner: Tuner, grid: Iterable[Params], max_loss_ratio: float = math.inf) -> None:
    """Evaluate settings in turn, until two in a row fail to help or one is past the ratio."""
    for params in grid:
        tuner.evaluate(params)
        if tuner.trials_since_best >= _PATIENCE or tuner.last_loss_ratio > max_loss_ratio:
            break


def search_kernel(tuner: Tuner, base: Params, gamma: float | None, C_unit: float | None) -> None:
    """Move gamma down and then up while that helps, with a path of C at each value.

    ``base`` is part of every setting. A ``gamma`` or ``C_unit`` of None leaves that parameter as
    the estimator has it.
    """

    def evaluate_path(params: Params, Cs: Sequence[float] = _KERNEL_CS) -> None:
        tuner.evaluate(*([params] if C_unit is None else [params | {"C": C_unit * C} for C in Cs]))

    evaluate_path(base if gamma is None else base | {"gamma": gamma})
    for factor in (1 / GRID_FACTOR, GRID_FACTOR):
        current = gamma
        for _ in range(_MAX_GAMMA_STEPS):
            if current is None or tuner.best.trial.parameters["gamma"] != current:
                break
            current *= factor
            evaluate_path(base | {"gamma": current})
    for C in _LARGER_KERNEL_CS:
        best = tuner.best.trial.parameters
        if C_unit is not None and best["C"] == C_unit * C / GRID_FACTOR:
            evaluate_path(best, [C])


def search_neighbors(
    tuner: Tuner, names: Sequence[str], is_allowed: Callable[[Params], bool]
) -> None:
    """From the best setting, move each named parameter one step up, or else down, if that helps."""
    for name in names:
        origin = tuner.best.trial.parameters
        for factor in (GRID_FACTOR, 1 / GRID_FACTOR):
            if name in origin and tuner.best.trial.parameters == origin:
                params = origin | {name: origin[name] * factor}
                if is_allowed(params):
                    tuner.evaluate(params)


def _on_grid(C: float) -> float:
    return float(GRID_FACTOR ** round(math.log(C, GRID_FACTOR)))


def _is_non_constant(tuner: Tuner) -> bool:
    """Say whether the best model is more than a constant.

    Until it is, a level loss may only mean that the penalty still holds the coefficients at zero.
    """
    if tuner.trials[0].loss > CLEARLY_WORSE * tuner.best.trial.loss:
        return True
    scale = tuner.cv.y.std() if tuner.task.name == "regression" else 1.0
    return bool(tuner.best.scores.std(axis=0).max() > 0.1 * scale)

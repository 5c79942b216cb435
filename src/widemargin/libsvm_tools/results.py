"""The result lines of prediction and of cross-validation."""

import numpy as np

from widemargin.core.types import Floats


def percent_correct(y: Floats, predicted: Floats) -> float:
    return 100 * float(np.mean(predicted == y))


def mean_squared_error(y: Floats, predicted: Floats) -> float:
    with np.errstate(over="ignore"):
        return float(np.mean((predicted - y) ** 2))


def regression_lines(y: Floats, predicted: Floats) -> list[str]:
    """Return the two lines that score a regression. A constant has no correlation.

    >>> regression_lines(np.array([1.0, 2.0]), np.array([2.0, 2.0]))
    ['Mean squared error = 0.5', 'Squared correlation coefficient = nan']
    """
    with np.errstate(all="ignore"):
        a = y - y.mean()
        b = predicted - predicted.mean()
        squared_correlation = (a @ b) ** 2 / ((a @ a) * (b @ b))
    return [
        f"Mean squared error = {mean_squared_error(y, predicted):g}",
        f"Squared correlation coefficient = {squared_correlation:g}",
    ]


def print_cross_validation(y: Floats, predicted: Floats, *, is_regression: bool) -> None:
    accuracy = f"Accuracy = {percent_correct(y, predicted):g}%"
    for line in regression_lines(y, predicted) if is_regression else [accuracy]:
        print("Cross Validation", line)

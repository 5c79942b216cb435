"""From what scikit-learn's users pass to what the learners take."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from widemargin.compute.admit import as_rows
from widemargin.compute.threads import Team
from widemargin.core.arrays import Floats, Matrix
from widemargin.core.classes import Classes, encode
from widemargin.core.errors import InputError

# NaN and ∞ are left to `as_rows`, which finds them in a pass that it makes anyway, and says where.
_MATRIX = {
    "accept_sparse": "csr",
    "dtype": [np.float64, np.float32],
    "order": "C",
    "ensure_all_finite": False,
}


def classified(estimator: Any, X: Any, y: Any) -> tuple[Matrix, NDArray[Any], Classes]:
    """Return the training matrix, the sorted labels and each row's class."""
    X, y = validate_data(estimator, X, y, **_MATRIX)
    if y.dtype.kind == "O" and not all(isinstance(label, str) for label in y):
        raise InputError("Unknown label type: y mixes kinds of value, or has missing labels.")
    labels, classes = encode(y, "y")
    check_classification_targets(labels[[0, 0, -1]] if y.dtype.kind != "f" else labels.repeat(3))
    return X, labels, classes


def measured(estimator: Any, X: Any, y: Any) -> tuple[Matrix, Floats]:
    """Return the training matrix and the numbers to predict."""
    X, y = validate_data(estimator, X, y, y_numeric=True, **_MATRIX)
    return X, y.astype(np.float64)


def queries(estimator: Any, X: Any) -> Matrix:
    """Return a checked matrix of rows for a fitted estimator to predict."""
    check_is_fitted(estimator)
    matrix: Matrix = validate_data(estimator, X, reset=False, **_MATRIX)
    as_rows(matrix, Team())
    return matrix


def row_weights(sample_weight: Any, height: int) -> Floats:
    """Return each row's weight."""
    if sample_weight is None or np.isscalar(sample_weight):
        sample_weight = np.full(height, 1.0 if sample_weight is None else sample_weight)
    weights: Floats = check_array(
        sample_weight, dtype=np.float64, ensure_2d=False, input_name="sample_weight"
    )
    if weights.shape != (height,):
        raise InputError(f"sample_weight has shape {weights.shape}, but X has {height} rows.")
    if weights.min() < 0:
        raise InputError(f"sample_weight is negative at row {weights.argmin()} (counting from 0).")
    return weights


def class_weights(
    class_weight: Any, labels: NDArray[Any], classes: Classes, row_weights: Floats
) -> Floats:
    """Return the factor by which each class multiplies the weights of its rows."""
    if class_weight is None:
        return np.ones(classes.count)
    if isinstance(class_weight, dict):
        if not all(isinstance(f, Real) and 0 <= float(f) < np.inf for f in class_weight.values()):
            raise InputError("class_weight must give each label a finite number, 0 or more.")
        factors: Floats = compute_class_weight(class_weight, classes=labels, y=labels)
        return factors
    if not (isinstance(class_weight, str) and class_weight == "balanced"):
        raise InputError(f"class_weight must be None, 'balanced' or a dict, not {class_weight!r}.")
    return classes.balancing(row_weights)

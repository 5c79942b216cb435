"""From what scikit-learn's users pass to what the learners take."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import wraps
from numbers import Real
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_array, get_tags
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from widemargin.core.exceptions import InputError
from widemargin.core.labels import MAX_CLASSES, Classes, encode, too_many_classes
from widemargin.core.types import Floats, Matrix
from widemargin.numerics.validation import check_matrix

Method = TypeVar("Method", bound=Callable[..., Any])

# NaN and ∞ are left to `as_rows`, which finds them in a pass that it makes anyway, and says where.
MATRIX = {
    "accept_sparse": "csr",
    "dtype": [np.float64, np.float32],
    "order": "C",
    "ensure_all_finite": False,
}


def is_dask(X: Any) -> bool:
    """Say whether X is a Dask array, without importing Dask."""
    return hasattr(X, "__dask_graph__") and hasattr(X, "chunks")


def lazy_on_dask(method: Method) -> Method:
    """Let a method that takes rows answer a Dask array with another."""

    @wraps(method)
    def answer(estimator: Any, X: Any) -> Any:
        if not is_dask(X):
            return method(estimator, X)
        from widemargin.distributed.dask_arrays import map_rows

        return map_rows(getattr(copy(estimator), method.__name__), X)

    return cast(Method, answer)


def check_classification(estimator: Any, X: Any, y: Any) -> tuple[Matrix, NDArray[Any], Classes]:
    """Return the training matrix, the sorted labels and each row's class."""
    X, y = check_labelled(estimator, X, y, reset=True)
    return X, *encode(y, "y")


def check_labelled(estimator: Any, X: Any, y: Any, *, reset: bool) -> tuple[Matrix, NDArray[Any]]:
    """Return the training matrix and its labels."""
    X, y = _validated(estimator, X, y, reset=reset)
    if y.dtype.kind == "O" and not all(isinstance(label, str) for label in y):
        raise InputError("Unknown label type: y mixes kinds of value, or has missing labels.")
    # The check is slow, and one fraction is all that it needs to see.
    if y.dtype.kind not in "biuUf" or (y.dtype.kind == "f" and (y % 1).any()):
        check_classification_targets(y[[(y % 1).argmax() if y.dtype.kind == "f" else 0]])
    return X, y


def _validated(estimator: Any, X: Any, y: Any, *, reset: bool, **options: Any) -> tuple[Any, Any]:
    is_ready = (
        type(y) is np.ndarray
        and _is_ready(estimator, X)
        and y.shape == X.shape[:1]
        and y.dtype.kind in "biuf"
        and np.isfinite(y).all()
    )
    if not (is_ready and (reset or X.shape[1] == estimator.n_features_in_)):
        return validate_data(estimator, X, y, reset=reset, **options, **MATRIX)  # type: ignore[no-any-return]
    estimator.n_features_in_ = X.shape[1]
    return X, np.ascontiguousarray(y)


def _is_ready(estimator: Any, X: Any) -> bool:
    """Say whether scikit-learn's checks, which outlast a small job, would leave X as it is."""
    return (
        type(X) is np.ndarray
        and X.ndim == 2
        and X.size > 0
        and X.dtype in (np.float64, np.float32)
        and X.flags.c_contiguous
        and not hasattr(estimator, "feature_names_in_")
    )


def is_indicator(y: Any) -> bool:
    """Say whether y has a column for each of several labels."""
    shape = y.shape if hasattr(y, "shape") else np.asarray(y, object).shape
    return len(shape) == 2 and shape[1] > 1


def check_multilabel(estimator: Any, X: Any, y: Any) -> tuple[Matrix, NDArray[np.bool_]]:
    """Return the training matrix, and whether each row has each label."""
    X, y = validate_data(estimator, X, y, multi_output=True, **MATRIX)
    y = (
        y
        if isinstance(y, np.ndarray)
        else y.astype(np.int8 if np.isin(y.data, (0, 1)).all() else float).toarray()
    )
    if not ((y == 0) | (y == 1)).all():
        raise InputError("Unknown label type: a y with several columns must hold only 0 and 1.")
    return X, y.astype(bool)


def all_labels(*groups: Any) -> NDArray[Any]:
    """Return the sorted distinct labels of several arrays."""
    arrays = [np.asarray(group).ravel() for group in groups]
    if len({array.dtype.kind in "OUS" for array in arrays}) > 1:
        raise InputError("The labels mix strings and numbers.")
    labels = np.unique(np.concatenate(arrays))
    if len(labels) > MAX_CLASSES:
        raise too_many_classes("y", len(labels), sum(map(len, arrays)))
    return labels


def shaped(name: str, value: Any, shape: tuple[int, ...]) -> Floats:
    """Return a copy of finite numbers in the given shape. Dimensions of 1 may be left out."""
    array = np.array(value, np.float64)
    if (
        array.squeeze().shape != tuple(size for size in shape if size != 1)
        or not np.isfinite(array).all()
    ):
        raise InputError(
            f"{name} must be finite, and of shape {shape}; its shape is {array.shape}."
        )
    return array.reshape(shape)


def check_regression(
    estimator: Any, X: Any, y: Any, *, reset: bool = True
) -> tuple[Matrix, Floats]:
    """Return the training matrix and the numbers to predict."""
    X, y = _validated(estimator, X, y, reset=reset, y_numeric=True)
    return X, y.astype(np.float64)


def check_predict_input(estimator: Any, X: Any) -> Matrix:
    """Return a checked matrix of rows for a fitted estimator to predict."""
    if not (_is_ready(estimator, X) and X.shape[1] == _fitted_width(estimator)):
        check_is_fitted(estimator)
        X = validate_data(estimator, X, reset=False, **MATRIX)
        if X.shape[1] != _fitted_width(estimator):
            raise NotFittedError(f"The last fit of this {type(estimator).__name__} did not finish.")
    return check_matrix(X, allow_missing=get_tags(estimator).input_tags.allow_nan)


def _fitted_width(estimator: Any) -> int | None:
    width: int | None = estimator._width
    return width if width == getattr(estimator, "n_features_in_", None) else None


def feature_names(estimator: Any, given: Sequence[str] | None) -> Sequence[str]:
    """Return the given names, or those seen in training, or x0, x1 and so on."""
    width = estimator.n_features_in_
    names = getattr(estimator, "feature_names_in_", None) if given is None else given
    if names is not None and len(names) != width:
        raise InputError(f"Expected {width} feature names, not {len(names)}.")
    return [f"x{j}" for j in range(width)] if names is None else list(names)


def check_sample_weight(sample_weight: Any, height: int) -> Floats:
    """Return each row's weight."""
    if sample_weight is None:
        return np.ones(height)
    if np.isscalar(sample_weight):
        sample_weight = np.full(height, sample_weight)
    weights: Floats = check_array(
        sample_weight, dtype=np.float64, ensure_2d=False, input_name="sample_weight"
    )
    if weights.shape != (height,):
        raise InputError(f"sample_weight has shape {weights.shape}, but X has {height} rows.")
    if weights.min() < 0:
        raise InputError(f"sample_weight is negative at row {weights.argmin()} (counting from 0).")
    return weights


def check_nonzero_weights(sample_weight: Any, height: int) -> Floats:
    """Return each row's weight, which must not be zero for all."""
    weights = check_sample_weight(sample_weight, height)
    if not weights.any():
        raise InputError("The weights are zero for every row. Training needs weight on some.")
    return weights


def combined_weights(
    estimator: Any, sample_weight: Any, labels: NDArray[Any], classes: Classes
) -> Floats:
    """Return each row's weight times its class's. Two classes must have some."""
    weights = check_sample_weight(sample_weight, len(classes.codes))
    weights = (
        weights * class_weights(estimator.class_weight, labels, classes, weights)[classes.codes]
    )
    classes.present(weights)
    return weights


def label_weights(class_weight: Any, y: NDArray[Any]) -> Floats:
    """Return each row's class weight, in a batch that may lack some of the classes."""
    if not isinstance(class_weight, dict | None):
        raise InputError(
            "partial_fit cannot know the classes' sizes, so class_weight must be a dict."
        )
    labels, codes = np.unique(y, return_inverse=True)
    here = {label: (class_weight or {}).get(label, 1.0) for label in labels.tolist()}
    return class_weights(
        class_weight and here, labels, Classes(codes, len(labels)), np.ones(len(y))
    )[codes]


def class_weights(
    class_weight: Any, labels: NDArray[Any], classes: Classes, check_sample_weight: Floats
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
    return classes.balanced_weights(check_sample_weight)

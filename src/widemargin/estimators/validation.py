"""Validation of the data that estimators are given: X, y, sample weights and class weights."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import wraps
from numbers import Real
from typing import Any, TypeAlias, TypeGuard, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array, csr_matrix, sparray, spmatrix
from sklearn import get_config
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_array
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from widemargin.core.exceptions import InputError
from widemargin.core.labels import MAX_CLASSES, Classes, encode, too_many_classes
from widemargin.core.model import Model
from widemargin.core.types import Floats, Matrix
from widemargin.estimators import parameters
from widemargin.estimators.base import Estimator
from widemargin.linear.model import LinearModel
from widemargin.numerics.checked_scores import checked_scores
from widemargin.numerics.overflow import MAX_MAGNITUDE
from widemargin.numerics.validation import check_matrix

MatrixLike: TypeAlias = ArrayLike | sparray | spmatrix
"""X as a user may pass it: an array, nested lists, a data frame or a sparse matrix."""

SparseResult: TypeAlias = "csr_array[Any] | csr_matrix[Any]"

Method = TypeVar("Method", bound=Callable[..., Any])

NO_WEIGHT = "Invalid input - all samples have zero or negative weights. Some must be positive."
DASK_ADVICE = "If the Dask array fits there, pass X.compute()."

CHECK_ARRAY_OPTIONS = {
    "accept_sparse": "csr",
    "dtype": [np.float64, np.float32],
    "order": "C",
    "ensure_all_finite": False,
}
"""Options for `validate_data`. NaN and ∞ are left to `check_matrix` and `as_rows`, which find them
in a pass that they make anyway, and name the row and column."""


def is_dask(X: object) -> bool:
    """Return whether X is a Dask array, without importing Dask."""
    return hasattr(X, "__dask_graph__") and hasattr(X, "chunks")


def refuse_dask(name: str, X: object) -> None:
    """Raise InputError if X is a Dask array, which the named fit could only load whole."""
    if is_dask(X):
        raise InputError(f"{name} needs all the rows in memory, on one machine. {DASK_ADVICE}")


def lazy_on_dask(method: Method) -> Method:
    """Decorate a prediction method, so that it maps a Dask array lazily to another."""

    @wraps(method)
    def wrapper(estimator: Estimator, X: Any) -> Any:
        if not is_dask(X):
            return method(estimator, X)
        from widemargin.distributed.dask_arrays import map_rows

        # A copy, so that a refit before the array is computed does not change the result.
        return map_rows(getattr(copy(estimator), method.__name__), X)

    return cast(Method, wrapper)


def check_classification(
    estimator: Estimator, X: MatrixLike, y: ArrayLike, *, allow_one: bool = False
) -> tuple[Matrix, NDArray[Any], Classes]:
    """Return the training matrix, the sorted distinct labels and each row's class.

    There must be two classes, unless ``allow_one``.
    """
    matrix, labels = check_labelled(estimator, X, y, reset=True)
    return matrix, *encode(labels, "y", allow_one=allow_one)


def check_labelled(
    estimator: Estimator, X: MatrixLike, y: ArrayLike, *, reset: bool
) -> tuple[Matrix, NDArray[Any]]:
    """Return the training matrix and each row's label.

    ``reset`` records the features of X on the estimator. Otherwise X must match those recorded.
    """
    matrix, labels = _check_X_y(estimator, X, y, reset=reset)
    return matrix, check_labels(labels)


def check_labels(labels: NDArray[Any]) -> NDArray[Any]:
    """Return a vector of class labels, unless they are continuous or of mixed kinds."""
    kind = labels.dtype.kind
    if kind == "O" and not all(isinstance(label, str) for label in labels):
        raise InputError(
            "Unknown label type: y has the dtype object, and holds more than strings. "
            "Drop any missing labels, and convert the rest to numbers or to strings."
        )
    # scikit-learn's check is slow, so it is shown only one label that it might refuse.
    if kind == "f":
        fractional = np.flatnonzero(labels % 1)
        if len(fractional):
            check_classification_targets(labels[fractional[:1]])
    elif kind not in "biuU":
        check_classification_targets(labels[:1])
    return labels


def check_regression(
    estimator: Estimator,
    X: MatrixLike,
    y: ArrayLike,
    *,
    reset: bool = True,
    multi_output: bool = False,
) -> tuple[Matrix, Floats]:
    """Return the training matrix and regression targets. ``reset`` is as in `check_labelled`."""
    matrix, targets = _check_X_y(estimator, X, y, reset, y_numeric=True, multi_output=multi_output)
    if isinstance(targets, sparray | spmatrix):
        raise InputError("y is sparse, and regression needs dense targets. Use y.toarray().")
    return matrix, check_targets(targets)


def check_unlabelled(estimator: Estimator, X: MatrixLike) -> Matrix:
    """Return the training matrix of an estimator that takes no y."""
    if _needs_no_conversion(X, estimator):
        estimator.n_features_in_ = X.shape[1]
        return X
    matrix: Matrix = validate_data(estimator, X, **CHECK_ARRAY_OPTIONS)
    return matrix


def check_targets(y: NDArray[Any]) -> Floats:
    """Return regression targets in float64, unless one is not finite or too large."""
    targets = y.astype(np.float64)
    largest = np.abs(targets).max(initial=0.0)
    if not np.isfinite(largest):
        raise InputError("y contains NaN or infinity.")
    if largest > MAX_MAGNITUDE:
        raise InputError(f"y reaches {largest:g}, which is too large to compute with. Rescale it.")
    return targets


def _check_X_y(
    estimator: Estimator, X: MatrixLike, y: ArrayLike, reset: bool, **y_options: bool
) -> tuple[Matrix, NDArray[Any]]:
    """Do what `validate_data` does, but skip it for arrays that it would not change."""
    if (
        _needs_no_conversion(X, estimator)
        and type(y) is np.ndarray
        and y.shape == X.shape[:1]
        and (y.dtype.kind in "biu" or (y.dtype.kind == "f" and np.isfinite(y).all()))
        and (reset or X.shape[1] == estimator.n_features_in_)
    ):
        estimator.n_features_in_ = X.shape[1]
        return X, np.ascontiguousarray(y)
    matrix, targets = validate_data(
        estimator, X, y, reset=reset, **y_options, **CHECK_ARRAY_OPTIONS
    )
    return matrix, targets


def _needs_no_conversion(X: object, estimator: Estimator) -> TypeGuard[Matrix]:
    """Return whether `validate_data`, which is slower than a small fit, would leave X as it is."""
    return (
        ((type(X) is np.ndarray and X.flags.c_contiguous) or isinstance(X, csr_array | csr_matrix))
        and X.ndim == 2
        and X.size > 0
        and X.dtype in (np.float64, np.float32)
        and not hasattr(estimator, "feature_names_in_")
    )


def is_multilabel(y: Any) -> bool:
    """Return whether y is a multilabel indicator matrix, with a column for each label."""
    shape = y.shape if hasattr(y, "shape") else np.asarray(y, object).shape
    return len(shape) == 2 and shape[1] > 1


def check_multilabel(
    estimator: Estimator, X: MatrixLike, y: MatrixLike
) -> tuple[Matrix, NDArray[np.bool_]]:
    """Return the training matrix, and a dense indicator matrix of each row's labels."""
    matrix, indicator = validate_data(estimator, X, y, multi_output=True, **CHECK_ARRAY_OPTIONS)
    if not isinstance(indicator, np.ndarray):
        is_binary = np.isin(indicator.data, (0, 1)).all()  # if so, one byte for each cell will do
        indicator = indicator.astype(np.int8 if is_binary else float).toarray()
    if not ((indicator == 0) | (indicator == 1)).all():
        raise InputError("Unknown label type: a y with several columns must hold only 0 and 1.")
    return matrix, indicator.astype(bool)


def check_multioutput(
    estimator: Estimator, X: MatrixLike, y: MatrixLike
) -> tuple[Matrix, NDArray[Any]]:
    """Return the training matrix, and a dense y with a column for each target."""
    matrix, targets = validate_data(estimator, X, y, multi_output=True, **CHECK_ARRAY_OPTIONS)
    return matrix, targets if isinstance(targets, np.ndarray) else targets.toarray()


def check_stored_rows(X: Matrix) -> Matrix:
    """Return a validated matrix as a model stores it: finite, and dense or canonical CSR."""
    return check_matrix(X if isinstance(X, np.ndarray) else csr_array(X), allow_missing=False)


def unique_labels(*groups: ArrayLike) -> NDArray[Any]:
    """Return the sorted distinct labels of several arrays."""
    arrays = [np.asarray(group).ravel() for group in groups]
    if len({array.dtype.kind in "OUS" for array in arrays}) > 1:
        raise InputError("The labels mix strings and numbers.")
    labels = np.unique(np.concatenate(arrays))
    if len(labels) > MAX_CLASSES:
        raise too_many_classes("y", len(labels), sum(map(len, arrays)))
    return labels


def check_shape(name: str, value: ArrayLike, shape: tuple[int, ...]) -> Floats:
    """Return a finite array as a copy in the given shape. It may lack the dimensions of size 1."""
    array = np.array(value, np.float64)
    squeezed_shape = tuple(size for size in shape if size != 1)
    if array.squeeze().shape != squeezed_shape or not np.isfinite(array).all():
        raise InputError(
            f"{name} must be finite, and of shape {shape}; its shape is {array.shape}."
        )
    return array.reshape(shape)


def as_sparse_result(X: Matrix) -> SparseResult:
    """Return a CSR matrix or array, as scikit-learn's ``sparse_interface`` setting asks."""
    return csr_array(X) if get_config().get("sparse_interface") == "sparray" else csr_matrix(X)


def check_fitted(estimator: Estimator) -> None:
    """Raise NotFittedError unless the estimator has a model."""
    if not estimator._has_model:
        raise NotFittedError(
            f"This {type(estimator).__name__} instance is not fitted yet. Call fit first."
        )


def check_predict_input(estimator: Estimator, X: MatrixLike) -> Matrix:
    """Return X as a matrix that the fitted estimator can predict from."""
    return _check_values(estimator, _convert_predict_input(estimator, X))


def predict_scores(estimator: Estimator, X: MatrixLike) -> Floats:
    """Validate X, and return the scores of ``model_``, of shape (n_samples, n_scores)."""
    matrix = _convert_predict_input(estimator, X)
    model: Model = estimator.model_
    with estimator._using_n_jobs():
        if isinstance(model, LinearModel):
            scores = checked_scores(matrix, model.coef, model.intercept)
            if scores is not None:
                return scores
        return model.scores(_check_values(estimator, matrix))


def _convert_predict_input(estimator: Estimator, X: MatrixLike) -> Matrix:
    """Return X as a matrix with the features of the fit. Its values are yet to be checked."""
    check_fitted(estimator)
    if _needs_no_conversion(X, estimator) and X.shape[1] == estimator.n_features_in_:
        return X
    matrix: Matrix = validate_data(estimator, X, reset=False, **CHECK_ARRAY_OPTIONS)
    return matrix


def _check_values(estimator: Estimator, X: Matrix) -> Matrix:
    return check_matrix(X, allow_missing=estimator.__sklearn_tags__().input_tags.allow_nan)


def feature_names(estimator: Estimator, given: Sequence[str] | None) -> Sequence[str]:
    """Return the given names, or else those seen in training, or else x0, x1 and so on."""
    n_features = estimator.n_features_in_
    names = getattr(estimator, "feature_names_in_", None) if given is None else given
    if names is None:
        return [f"x{j}" for j in range(n_features)]
    if len(names) != n_features:
        raise InputError(f"Expected {n_features} feature names, not {len(names)}.")
    return list(names)


def check_sample_weight(sample_weight: ArrayLike | None, n_samples: int) -> Floats:
    """Return a finite, non-negative weight for each row. None gives 1, and a scalar is repeated."""
    if sample_weight is None:
        return np.ones(n_samples)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_samples, sample_weight)
    weights: Floats = check_array(
        sample_weight, dtype=np.float64, ensure_2d=False, input_name="sample_weight"
    )
    if weights.shape != (n_samples,):
        raise InputError(
            f"sample_weight.shape == {weights.shape}, expected {(n_samples,)}: one for each row."
        )
    if weights.min() < 0:
        if weights.max() <= 0:
            raise InputError(NO_WEIGHT)
        raise InputError(
            "Negative values in data passed to `sample_weight`, "
            f"as at row {weights.argmin()} (counting from 0). To leave a row out, give it 0."
        )
    parameters.scale("the largest sample_weight", weights.max(), zero=True)
    return weights


def check_nonzero_weights(sample_weight: ArrayLike | None, n_samples: int) -> Floats:
    """Return `check_sample_weight`'s weights, unless they are all zero."""
    weights = check_sample_weight(sample_weight, n_samples)
    if not weights.any():
        raise InputError(NO_WEIGHT)
    return weights


def effective_sample_weight(
    estimator: Estimator,
    sample_weight: ArrayLike | None,
    labels: NDArray[Any],
    classes: Classes,
    *,
    allow_one: bool = False,
) -> Floats:
    """Return each row's sample weight times its class weight.

    Two classes must have weight, or with ``allow_one`` one.
    """
    weights = check_sample_weight(sample_weight, len(classes.codes))
    if sample_weight is None and estimator.class_weight is None:
        return weights
    factors = class_weights(estimator.class_weight, labels, classes, weights)
    weights = weights * factors[classes.codes]
    classes.present(weights, allow_one=allow_one)  # raises if too few are
    return weights


def batch_class_weights(class_weight: object, y: NDArray[Any]) -> Floats:
    """Return each row's class weight, in a batch for ``partial_fit`` that may lack some classes."""
    if not isinstance(class_weight, dict | None):
        raise InputError(
            "partial_fit cannot know the classes' sizes, so class_weight must be a dict."
        )
    if not class_weight:
        return np.ones(len(y))
    labels, codes = np.unique(y, return_inverse=True)
    in_batch = {label: class_weight.get(label, 1.0) for label in labels.tolist()}
    return class_weights(in_batch, labels, Classes(codes, len(labels)), np.ones(len(y)))[codes]


def class_weights(
    class_weight: object, labels: NDArray[Any], classes: Classes, sample_weight: Floats
) -> Floats:
    """Return each class's weight, from None, "balanced" or a dict of labels' weights."""
    if class_weight is None:
        return np.ones(classes.count)
    if isinstance(class_weight, dict):
        given = class_weight.values()
        if not all(isinstance(weight, Real) and 0 <= float(weight) < np.inf for weight in given):
            raise InputError("class_weight must give each label a finite number, 0 or more.")
        weights: Floats = compute_class_weight(class_weight, classes=labels, y=labels)
        parameters.scale("the largest class_weight", weights.max(), zero=True)
        return weights
    if not (isinstance(class_weight, str) and class_weight == "balanced"):
        raise InputError(f"class_weight must be None, 'balanced' or a dict, not {class_weight!r}.")
    return classes.balanced_weights(sample_weight)

"""The k-nearest-neighbours classifier and regressor."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from widemargin.core.exceptions import InputError
from widemargin.core.labels import encode
from widemargin.core.types import Floats, Integers, Matrix
from widemargin.estimators import parameters, validation
from widemargin.estimators.neighbors import NeighborsBase
from widemargin.estimators.validation import MatrixLike
from widemargin.model_selection.splits import sample_rows
from widemargin.neighbors.model import NeighborsModel, candidate_n_neighbors
from widemargin.neighbors.search import NeighborSearch

_PROVISIONAL_N_NEIGHBORS = 10  # what LSH is tuned for, while "auto" has yet to choose


class _KNeighborsPredictor(NeighborsBase):
    """What the k-nearest-neighbours classifier and regressor share."""

    model_: NeighborsModel
    loo_errors_: dict[int, float]

    def __init__(
        self,
        n_neighbors: int | str = 5,
        *,
        weights: str | Callable[[Floats], Floats] | None = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float = 2,
        metric_params: None = None,
        recall: float | None = None,
        device: str = "cpu",
        n_jobs: int | None = None,
        random_state: parameters.RandomState = 0,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.recall = recall
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state

    @property
    def n_neighbors_(self) -> int:
        fitted = self.model_.n_neighbors
        if self.n_neighbors != "auto":
            return parameters.integer("n_neighbors", self.n_neighbors)
        if not self.loo_errors_:
            raise InputError("n_neighbors='auto' was set after the fit. Fit again to choose it.")
        return fitted

    def check_params(self) -> None:
        """Raise InputError, naming the parameter, if one is invalid or cannot be honoured."""
        super().check_params()
        self._is_by_distance()
        if self.n_neighbors != "auto":
            parameters.integer("n_neighbors", self.n_neighbors)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    @property
    def _search(self) -> NeighborSearch:
        return self.model_.search

    @property
    def _k(self) -> int:
        return self.n_neighbors_

    def _is_by_distance(self) -> bool:
        if callable(self.weights) or self.weights is None:
            return False
        return parameters.one_of("weights", self.weights, ["uniform", "distance"]) == "distance"

    def _weight_function(self) -> Callable[[Floats], Floats] | None:
        return self.weights if callable(self.weights) else None

    def _current_model(self) -> NeighborsModel:
        """Return the model under ``n_neighbors`` and ``weights``, which may be set after a fit."""
        model = self.model_
        k = self.n_neighbors_
        by_distance = self._is_by_distance()
        function = self._weight_function()
        fitted = (model.n_neighbors, model.by_distance, model.weight_function)
        if (k, by_distance, function) == fitted:
            return model
        return replace(model, n_neighbors=k, by_distance=by_distance, weight_function=function)

    def _fit(self, X: Matrix, targets: Floats, n_classes: int) -> None:
        is_auto = self.n_neighbors == "auto"
        k = _PROVISIONAL_N_NEIGHBORS if is_auto else int(self.n_neighbors)
        search = self._make_search(X, k)
        model = NeighborsModel(
            search, targets, n_classes, k, self._is_by_distance(), self._weight_function()
        )
        errors = self._leave_one_out_errors(model) if is_auto else {}
        if is_auto:  # a tie goes to the larger k, which has the lower variance
            model = replace(model, n_neighbors=min(errors, key=lambda k: (errors[k], -k)))
        self.model_ = model
        self.loo_errors_ = errors

    def _leave_one_out_errors(self, model: NeighborsModel) -> dict[int, float]:
        n_samples = len(model.targets)
        if n_samples < 2:
            raise InputError("n_neighbors='auto' cannot be chosen from 1 sample.")
        held_out = sample_rows(n_samples, parameters.seed(self.random_state))
        y = model.targets[held_out]
        candidates = candidate_n_neighbors(n_samples)
        errors = {}
        with self._computing() as pool:
            outputs_by_k = model.leave_one_out(held_out, candidates, pool)
            for k, outputs in zip(candidates, outputs_by_k, strict=True):
                if model.n_classes:
                    errors[k] = float(np.mean(outputs.argmax(axis=-1) != y))
                else:
                    errors[k] = float(np.mean((outputs.reshape(y.shape) - y) ** 2))
        return errors

    def _predict_in_batches(
        self, X: MatrixLike | None, convert: Callable[[Floats], NDArray[Any]]
    ) -> NDArray[Any]:
        """Convert each batch of the model's outputs as it comes, so that memory stays bounded."""
        queries = self._check_queries(X)
        model = self._current_model()
        with self._computing() as pool:
            return np.concatenate([convert(batch) for batch in model.outputs(queries, pool)])


class KNeighborsClassifier(ClassifierMixin, _KNeighborsPredictor):  # type: ignore[misc]
    """Predicts by a vote of the k nearest rows. A tie goes to the class with the nearest row.

    The estimator keeps X itself, not a copy, so do not change it after ``fit``.

    Parameters
    ----------
    n_neighbors : int or "auto", default=5
        The number of neighbours, k. "auto" chooses it by leave-one-out cross-validation.
    weights : {"uniform", "distance"} or callable, default="uniform"
        "distance" weights each neighbour by 1/d. Exact matches then share all the weight.
        A function maps an array of distances to one of weights.
    algorithm : {"auto", "brute", "kd_tree", "ball_tree", "lsh"}, default="auto"
        The index. Brute force and the kd-tree are exact and give the same neighbours. "auto" picks
        the faster, as does "ball_tree", and "kd_tree" on sparse rows. "lsh" is approximate, by
        locality-sensitive hashing.
    leaf_size : int, default=30
        Accepted as in scikit-learn, where it changes only the speed. The kd-tree sets its own.
    metric : str, default="minkowski"
        "minkowski", "euclidean" (or "l2"), "manhattan" (or "l1", "cityblock"), "cosine", or for
        dense rows "haversine", "braycurtis", "canberra", "chebyshev", "correlation", "hamming",
        "jaccard", "sqeuclidean" or "precomputed". "lsh" takes Euclidean, cosine and haversine.
    p : float, default=2
        The power of the "minkowski" metric: 1 is Manhattan, and 2 is Euclidean.
    metric_params : None, default=None
        Accepted as in scikit-learn. None of these metrics has other parameters.
    recall : float or None, default=None
        For "lsh" only, the fraction of the true neighbours to find. None is 0.9.
    device : {"cpu", "cuda"}, default="cpu"
        "cuda" searches by brute force on a GPU, through CuPy. It takes the metrics of "lsh".
    n_jobs : int or None, default=None
        The number of threads. None and -1 mean all cores.
    random_state : int, RandomState or None, default=0
        Seeds "lsh", and the choice of the 20,000 rows on which "auto" compares values of k.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted. If y had several columns, a list with those of each.
    all_classes_ : ndarray
        The sorted labels of all the columns of y together.
    outputs_2d_ : bool
        Whether y had several columns.
    n_neighbors_ : int
        The k in use.
    loo_errors_ : dict of int to float
        The leave-one-out error rate of each k that "auto" tried. Otherwise empty.
    model_ : NeighborsModel
        The frozen model, which holds the training rows and predicts without scikit-learn.
    effective_metric_ : str
        ``metric``, but for "minkowski" with a ``p`` of 1, 2 or infinity the name of that distance.
    effective_metric_params_ : dict
        ``p``, if the effective metric is "minkowski". Otherwise empty.
    n_samples_fit_ : int
        The number of training rows.
    recall_ : float
        The fraction of the true neighbours found for a sample of the rows. 1 for an exact index.
    n_features_in_ : int
        The number of features in training.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the features, if X had string column names.

    Examples
    --------
    >>> KNeighborsClassifier(2).fit([[-1], [2]], ["A", "B"]).predict([[1.5], [0]]).tolist()
    ['B', 'A']
    """

    all_classes_: NDArray[Any]

    @property
    def classes_(self) -> Any:
        if not self.outputs_2d_:
            return self.all_classes_
        return [self.all_classes_[codes] for codes in self._codes_by_target()]

    @property
    def outputs_2d_(self) -> bool:
        return self.model_.targets.ndim == 2

    def fit(self, X: MatrixLike, y: ArrayLike) -> Self:
        """Store and index dense or sparse rows with their labels, in one column or several."""
        self.check_params()
        if validation.is_multilabel(y):
            matrix, labels = validation.check_multioutput(self, X, y)
            validation.check_labels(labels.ravel())
        else:
            matrix, labels = validation.check_labelled(self, X, y, reset=True)
        self.all_classes_, classes = encode(labels.ravel(), "y", allow_one=True)
        self._fit(matrix, classes.codes.reshape(labels.shape).astype(np.float64), classes.count)
        return self

    def predict(self, X: MatrixLike | None) -> NDArray[Any]:
        """Return a label for each row. If X is None, for each training row from the others."""
        codes = self._predict_in_batches(X, lambda probabilities: probabilities.argmax(axis=-1))
        return self.all_classes_.take(codes)

    def predict_proba(self, X: MatrixLike | None) -> Any:
        """Return each class's fraction of the vote; for several columns of y, a list of those.

        X may be None, as in `predict`.
        """
        votes = self._predict_in_batches(X, lambda probabilities: probabilities)
        if votes.ndim == 2:
            return votes
        return [votes[:, k, codes] for k, codes in enumerate(self._codes_by_target())]

    def check_state(self) -> None:
        """Raise ValueError if the attributes that were loaded from a file disagree."""
        super().check_state()
        if self.all_classes_.shape != (self.model_.n_classes,):
            raise ValueError("the model does not match the classes")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _codes_by_target(self) -> list[Integers]:
        """Return the classes that occur in each column of y."""
        return [np.unique(column).astype(np.int64) for column in self.model_.targets.T]


class KNeighborsRegressor(RegressorMixin, _KNeighborsPredictor):  # type: ignore[misc]
    """Predicts the mean target of the k nearest rows.

    The estimator keeps X itself, not a copy, so do not change it after ``fit``.

    Parameters
    ----------
    n_neighbors : int or "auto", default=5
        The number of neighbours, k. "auto" chooses it by leave-one-out cross-validation.
    weights : {"uniform", "distance"} or callable, default="uniform"
        "distance" weights each neighbour by 1/d. Exact matches then share all the weight.
        A function maps an array of distances to one of weights.
    algorithm : {"auto", "brute", "kd_tree", "ball_tree", "lsh"}, default="auto"
        The index. Brute force and the kd-tree are exact and give the same neighbours. "auto" picks
        the faster, as does "ball_tree", and "kd_tree" on sparse rows. "lsh" is approximate, by
        locality-sensitive hashing.
    leaf_size : int, default=30
        Accepted as in scikit-learn, where it changes only the speed. The kd-tree sets its own.
    metric : str, default="minkowski"
        "minkowski", "euclidean" (or "l2"), "manhattan" (or "l1", "cityblock"), "cosine", or for
        dense rows "haversine", "braycurtis", "canberra", "chebyshev", "correlation", "hamming",
        "jaccard", "sqeuclidean" or "precomputed". "lsh" takes Euclidean, cosine and haversine.
    p : float, default=2
        The power of the "minkowski" metric: 1 is Manhattan, and 2 is Euclidean.
    metric_params : None, default=None
        Accepted as in scikit-learn. None of these metrics has other parameters.
    recall : float or None, default=None
        For "lsh" only, the fraction of the true neighbours to find. None is 0.9.
    device : {"cpu", "cuda"}, default="cpu"
        "cuda" searches by brute force on a GPU, through CuPy. It takes the metrics of "lsh".
    n_jobs : int or None, default=None
        The number of threads. None and -1 mean all cores.
    random_state : int, RandomState or None, default=0
        Seeds "lsh", and the choice of the 20,000 rows on which "auto" compares values of k.

    Attributes
    ----------
    n_neighbors_ : int
        The k in use.
    loo_errors_ : dict of int to float
        The leave-one-out mean squared error of each k that "auto" tried. Otherwise empty.
    model_ : NeighborsModel
        The frozen model, which holds the training rows and predicts without scikit-learn.
    effective_metric_ : str
        ``metric``, but for "minkowski" with a ``p`` of 1, 2 or infinity the name of that distance.
    effective_metric_params_ : dict
        ``p``, if the effective metric is "minkowski". Otherwise empty.
    n_samples_fit_ : int
        The number of training rows.
    recall_ : float
        The fraction of the true neighbours found for a sample of the rows. 1 for an exact index.
    n_features_in_ : int
        The number of features in training.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the features, if X had string column names.

    Examples
    --------
    >>> KNeighborsRegressor(3, weights="distance").fit([[1], [2], [3]], [1, 2, 3]).predict([[1]])
    array([1.])
    """

    def fit(self, X: MatrixLike, y: ArrayLike) -> Self:
        """Store and index dense or sparse rows with their targets, in one column or several."""
        self.check_params()
        is_vector = type(y) is np.ndarray and y.ndim == 1
        check = validation.check_regression if is_vector else validation.check_multioutput
        matrix, targets = check(self, X, y)
        self._fit(matrix, validation.check_targets(targets), n_classes=0)
        return self

    def predict(self, X: MatrixLike | None) -> Floats:
        """Return a prediction for each row. If X is None, for each training row from the others."""
        means = self._predict_in_batches(X, lambda means: means)
        return means[:, 0] if self.model_.targets.ndim == 1 else means

"""The estimators that look up nearest rows."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats, Integers, Matrix
from widemargin.estimators import parameters, validation
from widemargin.estimators.base import Estimator
from widemargin.model_selection.splits import sample_rows
from widemargin.neighbors.distances import Metric
from widemargin.neighbors.model import NeighborsModel, candidate_counts
from widemargin.neighbors.search import NeighborSearch, choose_algorithm
from widemargin.numerics.threads import thread_pool
from widemargin.numerics.validation import check_matrix

_METRICS: dict[str, Metric] = {
    **dict.fromkeys(["euclidean", "l2"], "euclidean"),
    **dict.fromkeys(["manhattan", "cityblock", "l1"], "manhattan"),
    "cosine": "cosine",
}
_RECALL = 0.9


def _joined(batches: Any) -> Any:
    return batches[0] if len(batches) == 1 else np.vstack(batches)


class _Lookup(Estimator):
    """An estimator that keeps its rows in a store."""

    @property
    def n_samples_fit_(self) -> int:
        return len(self._store)

    @property
    def recall_(self) -> float:
        """The share of true neighbours found for a sample of the rows. 1 for an exact index."""
        with thread_pool(parameters.jobs(self.n_jobs)) as pool:
            return float(getattr(self._store.index(pool), "recall", 1.0))

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Return each query's nearest rows, in order. With no X, each row's among the others."""
        queries = self._queries(X)
        count = self._count if n_neighbors is None else parameters.whole("n_neighbors", n_neighbors)
        with thread_pool(parameters.jobs(self.n_jobs)) as pool:
            distances, rows = zip(*self._store.nearest(queries, count, pool), strict=True)
        return (_joined(distances), _joined(rows)) if return_distance else _joined(rows)

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """Return the same as a sparse matrix of ones, or with ``mode="distance"`` of distances."""
        return self._graph(self.kneighbors(X, n_neighbors), mode)

    def _graph(self, found: Any, mode: str) -> Any:
        distances, rows = found
        values, starts = np.concatenate(distances), np.cumsum([0, *map(len, rows)])
        if parameters.one_of("mode", mode, ["connectivity", "distance"]) == "connectivity":
            values[:] = 1
        return csr_array((values, np.concatenate(rows), starts), (len(rows), self.n_samples_fit_))

    def _queries(self, X: Any) -> Matrix | None:
        check_is_fitted(self)
        return None if X is None else validation.check_predict_input(self, X)

    def _make_store(self, X: Any, count: int) -> NeighborSearch:
        """The rows are not copied, so changing them later spoils the index."""
        X = check_matrix(X if isinstance(X, np.ndarray) else csr_array(X), allow_missing=False)
        algorithm = (
            choose_algorithm(X, self._metric()) if self.algorithm == "auto" else self.algorithm
        )
        recall = _RECALL if self.recall is None else float(self.recall)
        store = NeighborSearch(
            X, self._metric(), algorithm, count, recall, parameters.seed(self.random_state)
        )
        if algorithm != "brute":  # which has only a copy to make, and can leave that to a query
            with thread_pool(parameters.jobs(self.n_jobs)) as pool:
                store.index(pool)
        return store

    def _metric(self) -> Metric:
        if parameters.one_of("metric", self.metric, [*_METRICS, "minkowski"]) == "minkowski":
            return "manhattan" if parameters.one_of("p", self.p, [1, 2]) == 1 else "euclidean"
        parameters.one_of("p", self.p, [2], "It is only for metric='minkowski'.")
        return _METRICS[self.metric]

    def check_params(self) -> None:
        parameters.one_of("algorithm", self.algorithm, ["auto", "brute", "kd_tree", "lsh"])
        self._metric()
        if self.algorithm != "lsh":
            parameters.one_of("recall", self.recall, [None], "Only algorithm='lsh' is inexact.")
        elif self.recall is not None:
            parameters.fraction("recall", self.recall)

    def check_state(self) -> None:
        super().check_state()
        if self._store.rows.shape[1] != self.n_features_in_:
            raise ValueError("the rows do not match the features")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.algorithm != "kd_tree"
        return tags


class NearestNeighbors(_Lookup):
    """Finds the rows nearest to a query. Equal distances go by row number.

    Parameters
    ----------
    n_neighbors : int
    radius : float
    algorithm : "auto", "brute", "kd_tree" or "lsh"
        All but "lsh" are exact, and give the same answers. "auto" is always exact.
    metric : "euclidean", "manhattan", "cosine", or "minkowski" with ``p`` 1 or 2
    recall : float or None
        For "lsh", the share of the true neighbours to find. None is 0.9. ``recall_`` reports it.
    n_jobs : int or None
    random_state : int, RandomState or None
        Seeds the hashing.

    Examples
    --------
    >>> NearestNeighbors(n_neighbors=2).fit([[0], [3], [1], [3]]).kneighbors([[2]])
    (array([[1., 1.]]), array([[1, 2]]))
    """

    search_: NeighborSearch

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        metric: str = "minkowski",
        p: float = 2,
        recall: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.algorithm = algorithm
        self.metric = metric
        self.p = p
        self.recall = recall
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        self.check_params()
        parameters.non_negative("radius", self.radius)
        self.search_ = self._make_store(validate_data(self, X, **validation.MATRIX), self._count)
        return self

    def radius_neighbors(
        self,
        X: Any = None,
        radius: float | None = None,
        return_distance: bool = True,
        sort_results: bool = True,
    ) -> Any:
        """Return an array for each query, of its rows up to the radius. They are in order."""
        queries = self._queries(X)
        reach = parameters.non_negative("radius", self.radius if radius is None else radius)
        with thread_pool(parameters.jobs(self.n_jobs)) as pool:
            distances, rows = (
                np.fromiter(part, object)
                for part in zip(*self._store.within(queries, reach, pool), strict=True)
            )
        return (distances, rows) if return_distance else rows

    def radius_neighbors_graph(
        self, X: Any = None, radius: float | None = None, mode: str = "connectivity"
    ) -> Any:
        return self._graph(self.radius_neighbors(X, radius), mode)

    @property
    def _store(self) -> NeighborSearch:
        return self.search_

    @property
    def _width(self) -> int | None:
        return int(self.search_.rows.shape[1]) if hasattr(self, "search_") else None

    @property
    def _count(self) -> int:
        return parameters.whole("n_neighbors", self.n_neighbors)


class _Voting(_Lookup):
    model_: NeighborsModel
    loo_errors_: dict[int, float]

    def __init__(
        self,
        n_neighbors: int | str = 5,
        *,
        weights: str = "uniform",
        algorithm: str = "auto",
        metric: str = "minkowski",
        p: float = 2,
        recall: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.metric = metric
        self.p = p
        self.recall = recall
        self.n_jobs = n_jobs
        self.random_state = random_state

    @property
    def n_neighbors_(self) -> int:
        return self.model_.count

    @property
    def _store(self) -> NeighborSearch:
        return self.model_.store

    @property
    def _count(self) -> int:
        return self.model_.count

    def _fit(self, X: Matrix, targets: Floats, n_classes: int) -> None:
        is_open = self.n_neighbors == "auto"
        count = 10 if is_open else int(self.n_neighbors)
        store = self._make_store(X, count)
        self.model_ = NeighborsModel(store, targets, n_classes, count, self.weights == "distance")
        self.loo_errors_ = self._leave_one_out() if is_open else {}
        if is_open:  # of two that err alike, the larger k is the steadier
            self.model_ = replace(
                self.model_, count=min(reversed(self.loo_errors_), key=self.loo_errors_.__getitem__)
            )

    def _leave_one_out(self) -> dict[int, float]:
        model = self.model_
        if len(model.store) < 2:
            raise InputError("n_neighbors='auto' cannot be chosen from 1 sample.")
        rows, counts = (
            sample_rows(len(model.store), parameters.seed(self.random_state)),
            candidate_counts(len(model.store)),
        )
        truth = model.targets[rows]
        with thread_pool(parameters.jobs(self.n_jobs)) as pool:
            errors = [
                np.mean(
                    answers.argmax(axis=1) != truth
                    if model.n_classes
                    else (answers[:, 0] - truth) ** 2
                )
                for answers in model.left_out(rows, counts, pool)
            ]
        return dict(zip(counts, map(float, errors), strict=True))

    def _answer(self, X: Any, reduce: Any) -> Any:
        queries = self._queries(X)
        with thread_pool(parameters.jobs(self.n_jobs)) as pool:
            return np.concatenate(
                [reduce(answers) for answers in self.model_.answers(queries, pool)]
            )

    def check_params(self) -> None:
        super().check_params()
        parameters.one_of("weights", self.weights, ["uniform", "distance"])
        if self.n_neighbors != "auto":
            parameters.whole("n_neighbors", self.n_neighbors)


class KNeighborsClassifier(ClassifierMixin, _Voting):  # type: ignore[misc]
    """Predicts by a vote of the nearest rows. A tied vote goes to the class with the nearest row.

    ``n_neighbors="auto"`` chooses k by leaving one out, and leaves ``n_neighbors_`` and
    ``loo_errors_``. ``weights`` is "uniform", or "distance" for 1/d. The other parameters are those
    of `NearestNeighbors`.

    Examples
    --------
    >>> KNeighborsClassifier(2).fit([[-1], [2]], ["A", "B"]).predict([[1.5], [0]]).tolist()
    ['B', 'A']
    """

    classes_: NDArray[Any]

    def fit(self, X: Any, y: Any) -> Self:
        self.check_params()
        X, self.classes_, classes = validation.check_classification(self, X, y)
        self._fit(X, classes.codes.astype(np.float64), classes.count)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Return a label for each row. With no X, for each training row from the others."""
        codes: Integers = self._answer(X, lambda shares: shares.argmax(axis=1))
        return self.classes_[codes]

    def predict_proba(self, X: Any) -> Floats:
        """Return each class's share of the vote."""
        shares: Floats = self._answer(X, lambda shares: shares)
        return shares

    def check_state(self) -> None:
        super().check_state()
        if self.classes_.shape != (self.model_.n_classes,):
            raise ValueError("the model does not match the classes")


class KNeighborsRegressor(RegressorMixin, _Voting):  # type: ignore[misc]
    """Predicts the mean of the nearest rows. The parameters are those of `KNeighborsClassifier`.

    Examples
    --------
    >>> KNeighborsRegressor(3, weights="distance").fit([[1], [2], [3]], [1, 2, 3]).predict([[1]])
    array([1.])
    """

    def fit(self, X: Any, y: Any) -> Self:
        self.check_params()
        self._fit(*validation.check_regression(self, X, y), n_classes=0)
        return self

    def predict(self, X: Any) -> Floats:
        """Return a number for each row. With no X, for each training row from the others."""
        means: Floats = self._answer(X, lambda means: means[:, 0])
        return means

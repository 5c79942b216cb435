"""`NearestNeighbors`, and the base class of the estimators that search stored rows."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse
from sklearn.utils import Tags

from widemargin.core.types import Floats, Integers, Matrix
from widemargin.estimators import parameters, validation
from widemargin.estimators.base import Estimator
from widemargin.estimators.validation import MatrixLike, SparseResult
from widemargin.neighbors.distances import Metric
from widemargin.neighbors.pairwise import PAIRWISE_METRICS
from widemargin.neighbors.search import NeighborSearch, choose_algorithm

_METRICS: dict[str, Metric] = {
    "euclidean": "euclidean",
    "l2": "euclidean",
    "manhattan": "manhattan",
    "cityblock": "manhattan",
    "l1": "manhattan",
    "cosine": "cosine",
    "haversine": "haversine",
    **{name: name for name in PAIRWISE_METRICS},
}
_METRIC_BY_POWER: dict[float, Metric] = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}
_ALGORITHMS = ("auto", "brute", "kd_tree", "ball_tree", "lsh")
_DEFAULT_RECALL = 0.9


class NeighborsBase(Estimator):
    """An estimator that stores its training rows and answers k-nearest queries."""

    @property
    def n_samples_fit_(self) -> int:
        return len(self._search)

    @property
    def effective_metric_(self) -> str:
        fitted = self._search.metric
        return str(self.metric) if self.metric != "minkowski" else fitted

    @property
    def effective_metric_params_(self) -> dict[str, float]:
        return {"p": self._search.p} if self._search.metric == "minkowski" else {}

    @property
    def recall_(self) -> float:
        with self._computing() as pool:
            return self._search.index(pool).recall

    def kneighbors(
        self,
        X: MatrixLike | None = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
    ) -> Any:
        """Return each query's nearest training rows, nearest first.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None, default=None
            The queries. None means the training rows, none of which is then its own neighbour.
        n_neighbors : int or None, default=None
            The number of neighbours. None takes the estimator's.
        return_distance : bool, default=True
            Whether to return the distances too.

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            Only with ``return_distance``.
        indices : ndarray of shape (n_queries, n_neighbors)
            The neighbours' rows in the training data.
        """
        queries = self._check_queries(X)
        k = self._k if n_neighbors is None else parameters.integer("n_neighbors", n_neighbors)
        with self._computing() as pool:
            distances, indices = zip(*self._search.nearest(queries, k, pool), strict=True)
        return (_stack(distances), _stack(indices)) if return_distance else _stack(indices)

    def kneighbors_graph(
        self,
        X: MatrixLike | None = None,
        n_neighbors: int | None = None,
        mode: str = "connectivity",
    ) -> SparseResult:
        """Return the result of `kneighbors` as a CSR matrix of shape (n_queries, n_samples_fit).

        Each neighbour's entry is 1, or with ``mode="distance"`` its distance.
        """
        distances, indices = self.kneighbors(X, n_neighbors)
        return self._graph(distances, indices, mode)

    def check_params(self) -> None:
        """Raise InputError, naming the parameter, if one is invalid or cannot be honoured."""
        parameters.one_of("algorithm", self.algorithm, _ALGORITHMS)
        parameters.integer("leaf_size", self.leaf_size)
        parameters.one_of("metric_params", self.metric_params or None, [None])
        self._effective_metric()
        if parameters.device(self.device) == "cuda":
            reason = "device='cuda' searches by brute force."
            parameters.one_of("algorithm", self.algorithm, ["auto", "brute"], reason)
        if self.algorithm != "lsh":
            parameters.one_of("recall", self.recall, [None], "Only algorithm='lsh' is inexact.")
        elif self.recall is not None:
            parameters.fraction("recall", self.recall)

    def check_state(self) -> None:
        """Raise ValueError if the attributes that were loaded from a file disagree."""
        super().check_state()
        if self._search.n_features != self.n_features_in_:
            raise ValueError("the rows do not match the features")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.metric == "precomputed"
        return tags

    @property
    def _search(self) -> NeighborSearch:
        """The fitted training rows and their index."""
        raise NotImplementedError

    @property
    def _k(self) -> int:
        """The number of neighbours for a query that does not give one."""
        raise NotImplementedError

    def _graph(
        self, distances: Sequence[Floats], indices: Sequence[Integers], mode: str
    ) -> SparseResult:
        values = np.concatenate(distances)
        if parameters.one_of("mode", mode, ["connectivity", "distance"]) == "connectivity":
            values[:] = 1
        indptr = np.cumsum([0, *map(len, indices)])
        shape = (len(indices), self.n_samples_fit_)
        graph = csr_array((values, np.concatenate(indices), indptr), shape)
        return validation.as_sparse_result(graph)

    def _check_queries(self, X: MatrixLike | None) -> Matrix | None:
        validation.check_fitted(self)
        return None if X is None else validation.check_predict_input(self, X)

    def _make_search(self, X: Matrix, n_neighbors: int) -> NeighborSearch:
        X = validation.check_stored_rows(X)
        metric = self._effective_metric()
        algorithm = self.algorithm
        has_tree = not issparse(X) and metric not in PAIRWISE_METRICS
        if algorithm in ("auto", "ball_tree") or (algorithm == "kd_tree" and not has_tree):
            algorithm = choose_algorithm(X, metric)
        recall = _DEFAULT_RECALL if self.recall is None else float(self.recall)
        seed = parameters.seed(self.random_state)
        search = NeighborSearch(X, metric, algorithm, n_neighbors, recall, seed, self._power())
        # On the CPU, brute force's set-up is little more than a copy, left to the first query.
        if algorithm != "brute" or self.device != "cpu":
            with self._computing() as pool:
                search.index(pool)
        return search

    def _effective_metric(self) -> Metric:
        metric = _METRICS[parameters.one_of("metric", self.metric, _METRICS)]
        power = self._power()
        return _METRIC_BY_POWER.get(power, metric) if metric == "minkowski" else metric

    def _power(self) -> float:
        """Return ``p``. As in scikit-learn, it applies only to "minkowski"."""
        return parameters.positive("p", self.p, infinite=True)


class NearestNeighbors(NeighborsBase):
    """Finds the training rows nearest to a query. Equal distances are ordered by row index.

    The estimator keeps X itself, not a copy, so do not change it after ``fit``.

    Parameters
    ----------
    n_neighbors : int, default=5
        The default number of neighbours for `kneighbors`, and the one for which "lsh" is tuned.
    radius : float, default=1.0
        The default radius for `radius_neighbors`.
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
        Seeds "lsh".

    Attributes
    ----------
    search_ : NeighborSearch
        The training rows and their index.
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
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.recall = recall
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Store and index dense or sparse rows. y is there only for scikit-learn's pipelines."""
        self.check_params()
        _check_radius(self.radius)
        self.search_ = self._make_search(validation.check_unlabelled(self, X), self._k)
        return self

    def radius_neighbors(
        self,
        X: MatrixLike | None = None,
        radius: float | None = None,
        return_distance: bool = True,
        sort_results: bool = True,
    ) -> Any:
        """Return the training rows within a radius of each query, nearest first.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None, default=None
            The queries. None means the training rows, none of which is then its own neighbour.
        radius : float or None, default=None
            Rows at exactly this distance are included. None takes the estimator's.
        return_distance : bool, default=True
            Whether to return the distances too.
        sort_results : bool, default=True
            False allows any order, as in scikit-learn. The results are sorted either way.

        Returns
        -------
        distances : ndarray of n_queries arrays
            Only with ``return_distance``.
        indices : ndarray of n_queries arrays
            The neighbours' rows in the training data.
        """
        queries = self._check_queries(X)
        radius = _check_radius(self.radius if radius is None else radius)
        with self._computing() as pool:
            results = zip(*self._search.within(queries, radius, pool), strict=True)
        distances, indices = (np.fromiter(arrays, object) for arrays in results)
        return (distances, indices) if return_distance else indices

    def radius_neighbors_graph(
        self,
        X: MatrixLike | None = None,
        radius: float | None = None,
        mode: str = "connectivity",
        sort_results: bool = True,
    ) -> SparseResult:
        """Return the result of `radius_neighbors` as a CSR matrix, as `kneighbors_graph` does."""
        distances, indices = self.radius_neighbors(X, radius, sort_results=sort_results)
        return self._graph(distances, indices, mode)

    @property
    def _search(self) -> NeighborSearch:
        return self.search_

    @property
    def _has_model(self) -> bool:
        return hasattr(self, "search_")

    @property
    def _k(self) -> int:
        return parameters.integer("n_neighbors", self.n_neighbors)


def _check_radius(radius: object) -> float:
    is_infinite = isinstance(radius, float) and radius == np.inf
    return np.inf if is_infinite else parameters.non_negative("radius", radius)


def _stack(batches: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Return the batches as one array, without copying a single one."""
    return batches[0] if len(batches) == 1 else np.vstack(batches)

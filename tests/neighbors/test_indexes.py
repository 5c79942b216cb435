"""Brute force, the kd-tree and LSH, against SciPy's pairwise distances."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array, random_array
from scipy.spatial.distance import cdist

from widemargin import InputError, NearestNeighbors
from widemargin.neighbors.quantisation import Quantiser, quantised_limit
from widemargin.numerics.threads import ThreadPool

EXACT_INDEXES = [("brute", np.asarray), ("brute", csr_array), ("kd_tree", np.asarray)]
SCIPY_METRICS = {"euclidean": "euclidean", "manhattan": "cityblock", "cosine": "cosine"}


def low_rank(n_samples, n_features, seed=0):
    """Make rows that lie near a fixed subspace of ten dimensions, as images do."""
    rng = np.random.default_rng(seed)
    basis = np.random.default_rng(9).standard_normal((10, n_features))
    signal = rng.standard_normal((n_samples, 10)) @ basis
    return signal + 0.2 * rng.standard_normal(signal.shape)


@pytest.mark.parametrize(("algorithm", "container"), EXACT_INDEXES)
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@given(
    seed=st.integers(0, 10**6),
    n_samples=st.integers(1, 300),
    n_features=st.sampled_from([1, 2, 5, 40]),
    offset=st.sampled_from([0, 1e4, 1.7e9]),
    k=st.integers(1, 40),
)
def test_exact_indexes_order_ties_by_row_even_far_from_the_origin(
    algorithm, container, metric, seed, n_samples, n_features, offset, k
):
    """The values are integers, so the sums are exact in any order."""
    rng = np.random.default_rng(seed)

    def small_integers(n_rows):
        shape = (n_rows, n_features)
        values = rng.integers(-2, 3, shape) * (rng.random(shape) < 0.5)
        return values + offset * np.eye(n_features)[0]

    X = small_integers(n_samples)
    queries = small_integers(20)
    k = min(k, n_samples)
    true_distances = cdist(queries, X, SCIPY_METRICS[metric])
    true_order = np.argsort(true_distances, axis=1, kind="stable")

    model = NearestNeighbors(algorithm=algorithm, metric=metric).fit(container(X))
    distances, indices = model.kneighbors(container(queries), k)
    assert_array_equal(indices, true_order[:, :k])
    assert_array_equal(distances, np.sort(true_distances, axis=1)[:, :k])

    radius = true_distances[0, 0]
    within = model.radius_neighbors(container(queries), radius, return_distance=False)
    for q, found in enumerate(within):
        assert_array_equal(found, true_order[q, : np.sum(true_distances[q] <= radius)])


@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
@pytest.mark.parametrize("metric", SCIPY_METRICS)
@pytest.mark.parametrize(
    ("n_samples", "n_features", "scale"),
    [(70_000, 3, 1), (5000, 160, 1), (500, 20, 1e-30), (500, 20, 1e30)],
    ids=["two blocks of rows", "PCA projection", "float32 underflows", "float32 overflows"],
)
def test_exact_indexes_find_the_true_neighbours_of_real_values(
    algorithm, metric, n_samples, n_features, scale
):
    X = scale * low_rank(n_samples, n_features)
    queries = scale * low_rank(60, n_features, seed=1)
    true_distances = cdist(queries, X, SCIPY_METRICS[metric])
    true_indices = np.argsort(true_distances, axis=1)[:, :5]

    model = NearestNeighbors(algorithm=algorithm, metric=metric).fit(X)
    distances, indices = model.kneighbors(queries)
    assert_array_equal(indices, true_indices)
    expected = np.take_along_axis(true_distances, true_indices, axis=1)
    # SciPy computes 1 − cos, which has only an absolute precision.
    assert_allclose(distances, expected, rtol=1e-13, atol=1e-13 if metric == "cosine" else 0)


@pytest.mark.parametrize("algorithm", ["brute", "kd_tree", "lsh"])
def test_large_float32_values_keep_their_difference(algorithm):
    X = np.array([[10000], [10001]], np.float32)
    distances, _ = NearestNeighbors(n_neighbors=1, algorithm=algorithm).fit(X).kneighbors()
    assert distances.tolist() == [[1], [1]]


@pytest.mark.parametrize("algorithm", ["kd_tree", "lsh"])
def test_many_duplicates_of_two_points(algorithm):
    X = np.tile([[0.0, 1.0], [5.0, 5.0]], (100_000, 1))
    distances, indices = NearestNeighbors(n_neighbors=3, algorithm=algorithm).fit(X).kneighbors()
    assert not distances.any()
    assert indices[0].tolist() == [2, 4, 6]
    assert indices[-1].tolist() == [1, 3, 5]


def test_a_row_of_zeros_is_at_a_cosine_distance_of_one_from_every_row():
    model = NearestNeighbors(n_neighbors=2, metric="cosine").fit([[0, 0], [3, 4]])
    distances, _ = model.kneighbors([[0, 0], [6, 8]])
    assert_allclose(distances, [[1, 1], [0, 1]], atol=1e-15)


@pytest.mark.parametrize("metric", SCIPY_METRICS)
def test_a_feature_unseen_in_training_counts_in_the_distance(metric):
    queries = np.array([[1.0, 0, 0, 2]])
    search = NearestNeighbors(metric=metric).fit(csr_array(np.eye(3))).search_
    ((distances, _),) = search.nearest(csr_array(queries), 3, ThreadPool())
    assert_allclose(distances, cdist(queries, np.eye(3, 4), SCIPY_METRICS[metric]))


@pytest.mark.parametrize("recall", [0.6, 0.9, 0.99])
@pytest.mark.parametrize(("n_features", "metric"), [(30, "euclidean"), (160, "cosine")])
def test_lsh_reaches_and_reports_its_recall(recall, n_features, metric):
    X = low_rank(8000, n_features)
    queries = low_rank(3000, n_features, seed=1)  # so many that their own sampling error is small
    model = NearestNeighbors(n_neighbors=10, algorithm="lsh", metric=metric, recall=recall).fit(X)
    distances, indices = model.kneighbors(queries)
    expected = np.take_along_axis(cdist(queries[:100], X, metric), indices[:100], axis=1)
    assert_allclose(distances[:100], expected, atol=1e-12)

    exact = NearestNeighbors(n_neighbors=10, metric=metric).fit(X)
    true_radii = exact.kneighbors(queries)[0][:, -1:]
    reached = np.mean(distances <= true_radii + 1e-12)
    assert recall - 0.01 <= reached < 1
    assert model.recall_ == pytest.approx(reached, abs=0.05)


@pytest.mark.parametrize("unit", [1e-30, 1, 1e30])
def test_quantised_distances_are_lower_bounds_despite_outliers_and_near_duplicates(unit):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((30, 20)) * np.geomspace(1, [1] * 19 + [1e6], 30) * unit
    X = np.vstack([X, -X, X * (1 + 1e-5 * rng.standard_normal(X.shape))])
    quantiser = Quantiser.fit(X[:10])
    codes = quantiser.transform(X)
    found = cdist(codes, codes, "sqeuclidean")
    assert found.max() < 2**31
    assert (found <= quantised_limit.py_func(cdist(X, X), quantiser.scale, X.shape[1])).all()
    assert_allclose(found[:5, :5] ** 0.5 / quantiser.scale, cdist(X[:5], X[:5]), rtol=0.01)


@pytest.mark.parametrize("k", [5, 700, 3000])
def test_lsh_takes_sparse_rows_and_always_returns_k_distinct_rows(k):
    X = random_array((3000, 5000), density=0.004, rng=0, format="csr")
    model = NearestNeighbors(algorithm="lsh", metric="cosine", recall=0.3).fit(X)
    indices = model.kneighbors(X[:20], k, return_distance=False)
    assert [len(set(found)) for found in indices.tolist()] == [k] * 20
    assert indices[:, 0].tolist() == list(range(20))
    assert indices.max() < 3000


@pytest.mark.parametrize(
    ("params", "container"),
    [
        ({"metric": "haversine"}, np.asarray),
        ({"metric": "chebyshev", "algorithm": "lsh"}, np.asarray),
        ({"algorithm": "lsh", "p": 1}, np.asarray),
        ({"recall": 0.5}, np.asarray),
        ({"p": 3}, csr_array),
    ],
)
def test_what_an_index_cannot_do_is_refused_by_name(params, container):
    with pytest.raises(InputError, match=next(iter(params))):
        NearestNeighbors(**params).fit(container(np.eye(3)))


def assert_finds_true_neighbours(model, X, queries, k=5):
    dense = [M if isinstance(M, np.ndarray) else M.toarray() for M in (queries, X)]
    expected = np.sort(cdist(*dense), axis=1)[:, :k]
    assert_allclose(model.kneighbors(queries, k)[0], expected, rtol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("offset", [0, 1000])
def test_brute_force_stays_exact_as_its_set_up_grows_with_the_queries(dtype, offset):
    X = (offset + low_rank(4000, 128)).astype(dtype)
    model = NearestNeighbors(algorithm="brute").fit(X)
    for n_queries in (1, 70, 250, 300):  # direct twice, then packed, then projected
        assert_finds_true_neighbours(model, X, offset + low_rank(n_queries, 128, seed=n_queries))


@pytest.mark.parametrize("n_samples", [300, 70_000], ids=["one block", "several blocks"])
def test_sparse_rows_with_frequent_rare_and_unused_features(n_samples):
    rng = np.random.default_rng(0)
    frequencies = 0.9 / np.arange(1, 101)
    shape = (n_samples + 30, 100)
    values = rng.standard_normal(shape) * (rng.random(shape) < frequencies)
    values[30:, -5:] = 0
    queries, X = map(csr_array, np.split(values, [30]))
    assert_finds_true_neighbours(NearestNeighbors().fit(X), X, queries)


@pytest.mark.parametrize("k", [1, 10, 100], ids=["one", "a sorted heap", "a binary heap"])
@pytest.mark.parametrize("n_features", [2, 4])
def test_the_kd_tree_is_exact_within_and_between_tight_clusters(n_features, k):
    rng = np.random.default_rng(0)
    centres = rng.random((20, n_features))
    X = rng.normal(np.repeat(centres, 1000, axis=0), 1e-4)
    queries = np.vstack([X[::500] + 1e-5, rng.uniform(-1, 2, (40, n_features))])
    assert_finds_true_neighbours(NearestNeighbors(algorithm="kd_tree").fit(X), X, queries, k)


@pytest.mark.parametrize("offset", [0, 1e4])
def test_a_first_search_separates_rows_that_float32_cannot(offset):
    rng = np.random.default_rng(0)
    centres = offset + rng.standard_normal((30, 200))
    X = centres.repeat(8, axis=0) + 1e-9 * rng.standard_normal((240, 200))
    indices = NearestNeighbors(n_neighbors=3).fit(X).kneighbors(centres, return_distance=False)
    assert (indices == cdist(centres, X).argsort(axis=1)[:, :3]).all()

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array, random_array
from scipy.spatial.distance import cdist

from widemargin import InputError, NearestNeighbors

EXACT = [("brute", np.asarray), ("brute", csr_array), ("kd_tree", np.asarray)]
NAMES = {"euclidean": "euclidean", "manhattan": "cityblock", "cosine": "cosine"}


def clustered(height, width, seed=0):
    """Make rows that lie near a few dimensions, as images do."""
    random = np.random.default_rng(seed)
    basis = np.random.default_rng(9).standard_normal((10, width))
    return random.standard_normal((height, 10)) @ basis + 0.2 * random.standard_normal(
        (height, width)
    )


@pytest.mark.parametrize(("algorithm", "store"), EXACT)
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@given(
    st.integers(0, 10**6),
    st.integers(1, 300),
    st.sampled_from([1, 2, 5, 40]),
    st.sampled_from([0, 1e4, 1.7e9]),
    st.integers(1, 40),
)
def test_each_exact_index_equals_brute_force_ties_and_offsets_included(
    algorithm, store, metric, seed, height, width, offset, count
):
    random = np.random.default_rng(seed)
    X, Q = (
        random.integers(-2, 3, (n, width)) * (random.random((n, width)) < 0.5)
        + offset * np.eye(width)[0]
        for n in (height, 20)
    )
    true, count = cdist(Q, X, NAMES[metric]), min(count, height)
    index = NearestNeighbors(algorithm=algorithm, metric=metric).fit(store(X))
    distances, rows = index.kneighbors(store(Q), count)
    assert_array_equal(rows, np.argsort(true, axis=1, kind="stable")[:, :count])
    assert_array_equal(distances, np.sort(true, axis=1)[:, :count])
    radius = true[0, 0]
    for line, near in zip(
        true, index.radius_neighbors(store(Q), radius, return_distance=False), strict=True
    ):
        assert near.tolist() == np.argsort(line, kind="stable")[: (line <= radius).sum()].tolist()


@pytest.mark.parametrize("metric", NAMES)
@pytest.mark.parametrize(
    ("height", "width", "scale"),
    [(70_000, 3, 1), (5000, 160, 1), (500, 20, 1e-30), (500, 20, 1e30)],
)
def test_exact_indexes_agree_to_the_bit_on_real_numbers(metric, height, width, scale):
    X, Q = scale * clustered(height, width), scale * clustered(60, width, seed=1)
    scan, tree = (
        NearestNeighbors(algorithm=a, metric=metric).fit(X).kneighbors(Q)
        for a in ("brute", "kd_tree")
    )
    assert all(map(np.array_equal, scan, tree))
    assert_allclose(
        scan[0],
        np.sort(cdist(Q, X, NAMES[metric]), axis=1)[:, :5],
        atol=1e-13 * (metric == "cosine"),
    )


@pytest.mark.parametrize("algorithm", ["brute", "kd_tree", "lsh"])
def test_neighbouring_float32_values_are_one_apart(algorithm):
    X = np.array([[10000], [10001]], np.float32)
    assert NearestNeighbors(n_neighbors=1, algorithm=algorithm).fit(X).kneighbors()[0].tolist() == [
        [1],
        [1],
    ]


@pytest.mark.parametrize("algorithm", ["kd_tree", "lsh"])
def test_many_copies_of_two_points(algorithm):
    X = np.tile([[0.0, 1.0], [5.0, 5.0]], (100_000, 1))
    distances, rows = NearestNeighbors(n_neighbors=3, algorithm=algorithm).fit(X).kneighbors()
    assert not distances.any()
    assert (rows[0].tolist(), rows[-1].tolist()) == ([2, 4, 6], [1, 3, 5])


def test_a_row_of_zeros_is_at_right_angles_to_all():
    distances, _ = (
        NearestNeighbors(n_neighbors=2, metric="cosine")
        .fit([[0, 0], [3, 4]])
        .kneighbors([[0, 0], [6, 8]])
    )
    assert_allclose(distances, [[1, 1], [0, 1]])


@pytest.mark.parametrize("recall", [0.6, 0.9, 0.99])
@pytest.mark.parametrize(("width", "metric"), [(30, "euclidean"), (160, "cosine")])
def test_hashing_reaches_and_reports_its_recall(recall, width, metric):
    X, Q = clustered(8000, width), clustered(500, width, seed=1)
    hashed = NearestNeighbors(n_neighbors=10, algorithm="lsh", metric=metric, recall=recall).fit(X)
    (distances, rows), true = hashed.kneighbors(Q), cdist(Q, X, metric)
    assert_allclose(distances, np.take_along_axis(true, rows, 1), atol=1e-12)
    reached = (distances <= np.sort(true, axis=1)[:, 9:10] + 1e-12).mean()
    assert recall - 0.01 <= reached == pytest.approx(hashed.recall_, abs=0.05)
    assert reached < 1


def test_hashing_takes_sparse_rows_and_always_returns_k():
    X = random_array((3000, 5000), density=0.004, rng=0, format="csr")
    hashed = NearestNeighbors(algorithm="lsh", metric="cosine", recall=0.3).fit(X)
    for count in (5, 700, 3000):
        rows = hashed.kneighbors(X[:20], count, return_distance=False)
        assert [len(set(line)) for line in rows.tolist()] == [count] * 20
        assert (rows[:, 0].tolist(), rows.max() < 3000) == (list(range(20)), True)


@pytest.mark.parametrize(
    ("options", "store"),
    [
        ({"algorithm": "kd_tree"}, csr_array),
        ({"algorithm": "lsh", "p": 1}, np.asarray),
        ({"recall": 0.5}, np.asarray),
        ({"p": 3}, np.asarray),
    ],
)
def test_what_an_index_cannot_do_is_refused_by_name(options, store):
    with pytest.raises(InputError, match=next(iter(options))):
        NearestNeighbors(**options).fit(store(np.eye(3)))

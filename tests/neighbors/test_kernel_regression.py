"""Kernel regression, by brute force and with the kd-tree, and the choice of its bandwidth."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from scipy.special import softmax
from statsmodels.nonparametric.kernel_regression import KernelReg

from widemargin import KernelRegressor
from widemargin.numerics.threads import ThreadPool

ALGORITHMS = ["brute", "kd_tree"]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_worked_example(algorithm):
    model = KernelRegressor(0.5**0.5, algorithm=algorithm).fit([[0], [1], [2]], [0, 1, 4])
    assert model.predict([[0.5]])[0] == pytest.approx(0.7218263, abs=1e-7)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_distant_query_gets_the_target_of_its_nearest_row(algorithm):
    model = KernelRegressor(0.01, algorithm=algorithm).fit([[0], [1]], [0, 1])
    assert model.predict([[10]])[0] == pytest.approx(1, abs=1e-15)


def test_predictions_agree_with_statsmodels(noisy_sine):
    X, y = noisy_sine(200, 2)
    queries, _ = noisy_sine(30, 2, seed=1)
    expected, _ = KernelReg(y, X, "cc", "lc", bw=[0.4, 0.4], rng=0).fit(queries)
    assert_allclose(KernelRegressor(0.4).fit(X, y).predict(queries), expected, rtol=0, atol=1e-11)


@pytest.mark.parametrize("container", [np.asarray, csr_array])
@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_many_features_keep_their_precision_far_from_the_origin(noisy_sine, container, offset):
    X, y = noisy_sine(300, 40)
    X[::2, 1] += offset
    expected = softmax(-cdist(X[:20], X, "sqeuclidean") / 50, axis=1) @ y
    model = KernelRegressor(5).fit(container(X), y)
    assert_allclose(model.predict(container(X[:20])), expected, atol=1e-9)


@pytest.mark.parametrize("tol", [0.1, 1e-6])
@pytest.mark.parametrize("bandwidth", [0.003, 0.1, 10])
def test_the_kd_tree_is_within_its_error_bound(noisy_sine, tol, bandwidth):
    X, y = noisy_sine(6000, 2)
    queries = 2 * noisy_sine(300, 2, seed=1)[0]
    sample_weight = np.random.default_rng(0).exponential(size=6000) ** 3
    tree = KernelRegressor(bandwidth, tol=tol).fit(X, y, sample_weight)
    exact = KernelRegressor(bandwidth, algorithm="brute").fit(X, y, sample_weight)
    assert tree.error_bound_ == tol * np.ptp(y)
    assert np.abs(tree.predict(queries) - exact.predict(queries)).max() <= tree.error_bound_


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("unit", [1e-6, 1e6])
@pytest.mark.parametrize("n_copies", [1, 2])
def test_the_bandwidth_minimises_the_leave_one_out_error_despite_duplicates(
    noisy_sine, algorithm, unit, n_copies
):
    X, y = noisy_sine(200)
    squared_distances = cdist(X, X, "sqeuclidean")
    np.fill_diagonal(squared_distances, np.inf)

    def loo_error(bandwidth):
        predicted = softmax(-squared_distances / (2 * bandwidth**2), axis=1) @ y
        return np.mean((predicted - y) ** 2)

    model = KernelRegressor(algorithm=algorithm).fit(
        unit * X.repeat(n_copies, axis=0), y.repeat(n_copies)
    )
    least_error = min(map(loo_error, np.geomspace(0.01, 3, 100)))
    assert loo_error(model.bandwidth_ / unit) < 1.01 * least_error


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_pickle_leaves_out_what_prediction_built(noisy_sine, algorithm):
    X, y = noisy_sine(100)
    model = KernelRegressor(0.3, algorithm=algorithm).fit(X, y)
    size = len(pickle.dumps(model))
    predicted = model.predict(X)
    assert len(pickle.dumps(model)) == size
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(X), predicted)


@pytest.mark.parametrize("n_features", [1, 2])
@pytest.mark.parametrize("layout", ["uniform", "far from the origin", "on a grid", "heavy-tailed"])
def test_interpolation_over_large_nodes_is_within_the_error_bound(n_features, layout):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 6, (20_000, n_features))
    y = np.sin(X.sum(axis=1)) + rng.standard_normal(len(X))
    X = {
        "uniform": X,
        "far from the origin": X + 1.7e12,
        "on a grid": X.round(),
        "heavy-tailed": np.tan(X),
    }[layout]
    queries = X[:40] + rng.standard_normal((40, n_features)) * np.geomspace(1e-3, 50, 40)[:, None]
    queries = np.vstack([X[:10], queries])
    sample_weight = rng.exponential(size=len(X)) ** 3
    bandwidths = np.geomspace(0.01, 100, 7)
    exact = KernelRegressor(1, algorithm="brute").fit(X, y, sample_weight).model_
    for leave_out in (False, True):
        expected = exact.predict(queries, bandwidths, ThreadPool(), leave_out_matches=leave_out)
        for tol in (0.1, 1e-6, 1e-11):
            tree = KernelRegressor(1, tol=tol).fit(X, y, sample_weight)
            found = tree.model_.predict(
                queries, bandwidths, ThreadPool(), leave_out_matches=leave_out
            )
            assert np.abs(found - expected).max() <= tree.error_bound_

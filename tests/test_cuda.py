"""device="cuda" against the CPU. Without a GPU, only its refusals are tested."""

import pickle
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.base import clone

from widemargin import (
    SVC,
    SVR,
    InputError,
    KernelRegressor,
    KNeighborsClassifier,
    NearestNeighbors,
    grid_search,
)
from widemargin.kernels import cuda
from widemargin.numerics import device


@pytest.fixture
def gpu(monkeypatch):
    """Skip the test if there is no GPU. Tiles are made small, so that there are several."""
    try:
        device.cupy()
    except InputError as error:
        pytest.skip(str(error))
    monkeypatch.setattr(cuda, "_TILE_SIZE", 2**18)


def blobs(n_samples, n_features=10, n_classes=2):
    random = np.random.default_rng(0)
    X = random.standard_normal((n_samples, n_features))
    return X, (X[:, :n_classes] + random.standard_normal((n_samples, n_classes))).argmax(axis=1)


def far_apart(X):
    """Move half of the rows so far that dot products lose their distances."""
    return X + 1e7 * (np.arange(len(X)) % 2)[:, None]


def on_both(estimator, X, y):
    return [clone(estimator).set_params(device=name).fit(X, y) for name in ("cpu", "cuda")]


@pytest.mark.parametrize(
    ("svm", "n_samples", "n_classes", "convert"),
    [
        (SVC(), 5000, 2, np.asarray),
        (SVC(), 4000, 3, np.float32),
        (SVC(), 300, 4, np.asarray),
        (SVC(multi_class="ovr"), 2500, 3, np.asarray),
        (SVC(kernel="poly", coef0=1, degree=3, C=0.1), 2500, 2, np.asarray),
        (SVC(kernel="sigmoid", gamma=0.001), 2500, 2, np.asarray),
        (SVC(kernel="linear"), 2500, 2, np.asarray),
        (SVC(gamma=0.1), 2500, 2, far_apart),
        (SVC(), 2500, 2, lambda X: csr_array(X * (X > 1))),
        (SVR(), 2500, 2, np.asarray),
    ],
)
def test_an_svm_reaches_the_same_optimum(gpu, svm, n_samples, n_classes, convert):
    X, y = blobs(n_samples, n_classes=n_classes)
    X = convert(X)
    on_cpu, on_gpu = on_both(clone(svm).set_params(tol=1e-7), X, y)
    assert on_gpu.certificate_.converged
    assert on_gpu.certificate_.objective == pytest.approx(on_cpu.certificate_.objective, rel=1e-6)
    assert on_gpu.certificate_.lower_bound <= on_cpu.certificate_.objective * (1 + 1e-12)
    for rows in (X, X[:1]):
        with device.using_device("cuda"):
            scores = on_gpu.model_.scores(rows)
        assert_allclose(scores, on_gpu.model_.scores(rows), atol=1e-8)
        assert_allclose(scores, on_cpu.model_.scores(rows), atol=1e-4)


def test_the_low_rank_solver_brackets_the_exact_optimum(gpu):
    X, y = blobs(3000, n_features=3)
    certificate = SVC(solver="low_rank", device="cuda").fit(X, y).certificate_
    exact = SVC(tol=1e-7).fit(X, y).certificate_
    assert certificate.converged
    assert certificate.lower_bound <= exact.objective
    assert exact.lower_bound <= certificate.objective


def test_grid_search_gives_the_same_scores(gpu):
    X, y = blobs(600)
    searches = [
        grid_search(SVC(device=name, tol=1e-7), {"C": [0.1, 1]}, X, y) for name in ("cpu", "cuda")
    ]
    assert_allclose(*(search.cv_results_["mean_test_score"] for search in searches))


def test_a_model_moves_between_devices(gpu):
    X, y = blobs(1000)
    for estimator in (SVC(), KNeighborsClassifier(), KernelRegressor(1.0)):
        expected = estimator.set_params(device="cuda").fit(X, y).predict(X)
        moved = pickle.loads(pickle.dumps(estimator)).set_params(device="cpu")
        assert_allclose(moved.predict(X), expected, atol=1e-9)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(
    "convert", [np.asarray, np.float32, np.round, far_apart, lambda X: csr_array(X * (X > 1))]
)
def test_neighbours_are_the_same_rows_in_the_same_order(gpu, metric, convert):
    X = convert(blobs(1700, n_features=5)[0])
    search = NearestNeighbors(metric=metric, algorithm="brute")
    on_cpu, on_gpu = on_both(search, X[200:], None)
    for queries, k in [(X[:400], 1), (X[:1], 300), (X[:3], 1500), (None, 7)]:
        assert_array_equal(on_gpu.kneighbors(queries, k), on_cpu.kneighbors(queries, k))
    graphs = [each.radius_neighbors_graph(X[:50], 1.0) for each in (on_cpu, on_gpu)]
    assert_array_equal(graphs[0].indices, graphs[1].indices)


@pytest.mark.parametrize("convert", [np.asarray, np.round, far_apart, csr_array])
@pytest.mark.parametrize("bandwidth", ["auto", 0.01, 1.0])
def test_kernel_regression_gives_the_same_means(gpu, convert, bandwidth):
    X, y = blobs(1200, n_features=4)
    X = convert(X)
    on_cpu, on_gpu = on_both(KernelRegressor(bandwidth), X[200:], y[200:])
    assert on_gpu.bandwidth_ == pytest.approx(on_cpu.bandwidth_, rel=1e-5)
    assert_allclose(on_gpu.predict(X[:400]), on_cpu.predict(X[:400]), atol=1e-5)


def test_the_manhattan_distance_is_refused(gpu):
    with pytest.raises(InputError, match="device='cuda' takes metric"):
        NearestNeighbors(p=1, device="cuda").fit(blobs(10)[0])


def test_a_full_gpu_gets_a_message(gpu):
    with pytest.raises(InputError, match="too little free memory"), device.using_device("cuda"):
        device.cupy().empty(2**42, np.uint8)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (SVC(device="gpu"), "device"),
        (SVC(device="cuda", kernel="precomputed"), "needs a built-in kernel"),
        (KNeighborsClassifier(device="cuda", algorithm="lsh"), "searches by brute force"),
        (KernelRegressor(device="cuda", algorithm="kd_tree"), "weighs every row"),
    ],
)
def test_what_a_gpu_cannot_do_is_refused_by_name(estimator, message):
    with pytest.raises(InputError, match=message):
        estimator.fit(*blobs(10))


@pytest.mark.parametrize("kind", [SVC, KNeighborsClassifier, KernelRegressor])
def test_without_cupy_the_message_names_the_extra(monkeypatch, kind):
    monkeypatch.setitem(sys.modules, "cupy", None)
    device.cupy.cache_clear()
    with pytest.raises(InputError, match="'cuda' extra"):
        kind(device="cuda").fit(*blobs(10))

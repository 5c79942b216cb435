import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import pairwise_kernels

from widemargin.kernels.dense import DenseOperator
from widemargin.kernels.functions import Kernel
from widemargin.kernels.sparse import SparseOperator
from widemargin.kernels.transform import InputTransform
from widemargin.numerics.threads import ThreadPool, thread_pool

KERNELS = [
    Kernel("rbf", 0.03),
    Kernel("sigmoid", 0.01, coef0=-0.5),
    *(Kernel("poly", 0.05, degree, 1.0) for degree in (0, 1, 2, 3, 6)),
]


def make_rows(n_samples, n_features, density, seed=0):
    """Return random rows whose first feature is dense and off centre."""
    rng = np.random.default_rng(seed)
    shape = (n_samples, n_features)
    X = rng.normal(1, 1, shape) * (rng.random(shape) < density)
    X[:, 0] += 3
    return X


def operators(kernel, X, Z, dtype=np.float64):
    transform = InputTransform(kernel, X)
    return [transform.operator(M, np.arange(M.shape[0]), dtype, ThreadPool()) for M in (X, Z)]


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("to_matrix", [np.asarray, csr_array])
@pytest.mark.parametrize(
    ("density", "operator_type"), [(0.9, DenseOperator), (0.05, SparseOperator)]
)
def test_blocks_are_within_their_estimated_error(kernel, dtype, to_matrix, density, operator_type):
    X = make_rows(70, 100, density)
    Z = make_rows(600, 100, density, seed=1)
    params = {"gamma": kernel.gamma, "degree": kernel.degree, "coef0": kernel.coef0}
    expected = 1  # scikit-learn refuses degree 0
    if kernel.degree:
        expected = pairwise_kernels(X, Z, kernel.name, filter_params=True, **params)
    left, right = operators(kernel, to_matrix(X), to_matrix(Z), dtype)
    assert type(left) is operator_type
    error = max(left.traits.error, right.traits.error)
    if dtype == np.float64:
        error *= 4  # the reference has as much rounding error of its own
    assert_allclose(left.block(right, ThreadPool()), expected, rtol=0, atol=error)


@pytest.mark.parametrize("density", [0.9, 0.05])
def test_sparse_queries_may_be_unsorted_and_use_other_features(density):
    X = make_rows(70, 100, density)
    X[:, [5, 99]] = 0
    X[:, 50] += 2
    Z = csr_array(make_rows(9, 103, 0.3, seed=1) * (np.arange(9) > 0)[:, None])
    Z = csr_array((Z.data[::-1], Z.indices[::-1], Z.nnz - Z.indptr[::-1]), Z.shape)
    left, right = operators(KERNELS[0], csr_array(X), Z)
    distances = cdist(np.pad(X, [(0, 0), (0, 3)]), Z.toarray(), "sqeuclidean")
    assert_allclose(left.block(right, ThreadPool()), np.exp(-0.03 * distances), atol=1e-12)


def test_weighted_sums_on_threads_equal_the_product_with_the_block():
    left, right = operators(KERNELS[0], make_rows(1100, 10, 1), make_rows(3000, 10, 1, seed=1))
    weights = np.random.default_rng(0).standard_normal((3, 1100))
    with thread_pool(2) as pool:
        expected = weights @ left.block(right, pool)
        assert_allclose(left.weighted_sums(weights, right, pool), expected, atol=1e-11)


@pytest.mark.parametrize("density", [0.9, 0.02])
def test_distant_clusters_suffer_no_cancellation(density):
    X = make_rows(40, 100, density)
    X[::2, 0] += 1.7e9
    left, right = operators(Kernel("rbf", 0.01), X, X)
    expected = np.exp(-0.01 * cdist(X, X, "sqeuclidean"))
    assert_allclose(left.block(right, ThreadPool()), expected, atol=1e-7)


@pytest.mark.parametrize("density", [0.9, 0.02])
def test_a_feature_unseen_in_training_counts_in_the_distance(density):
    X = make_rows(20, 100, density)
    Z = make_rows(30, 105, 0.5, seed=1)
    left, right = operators(Kernel("rbf", 0.01), csr_array(X), csr_array(Z))
    expected = np.exp(-0.01 * cdist(np.pad(X, [(0, 0), (0, 5)]), Z, "sqeuclidean"))
    assert_allclose(left.block(right, ThreadPool()), expected)

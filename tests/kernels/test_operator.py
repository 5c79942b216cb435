import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import pairwise_kernels

from widemargin.kernels.functions import Kernel
from widemargin.kernels.vectors import DenseVectors, InputTransform, SparseVectors
from widemargin.numerics.threads import ThreadPool, thread_pool

KERNELS = [
    Kernel("rbf", 0.03),
    Kernel("sigmoid", 0.01, coef0=-0.5),
    *(Kernel("poly", 0.05, degree, 1.0) for degree in (0, 1, 2, 3, 6)),
]


def make(height, width, density, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(1, 1, (height, width)) * (random.random((height, width)) < density)
    X[:, 0] += 3
    return X


def place(kernel, X, Z, dtype=np.float64):
    frame = InputTransform(kernel, X)
    return (frame.place(M, np.arange(M.shape[0]), dtype, ThreadPool()) for M in (X, Z))


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("store", [np.asarray, csr_array])
@pytest.mark.parametrize(("density", "kind"), [(0.9, DenseVectors), (0.05, SparseVectors)])
def test_blocks_are_right_to_the_error_that_they_claim(kernel, dtype, store, density, kind):
    X, Z = make(70, 100, density), make(600, 100, density, seed=1)
    constants = {"gamma": kernel.gamma, "degree": kernel.degree, "coef0": kernel.coef0}
    expected = (
        pairwise_kernels(X, Z, kernel.name, filter_params=True, **constants) if kernel.degree else 1
    )
    left, right = place(kernel, store(X), store(Z), dtype)
    assert type(left) is kind
    error = max(left.traits.error, right.traits.error)
    assert_allclose(
        left.block(right, ThreadPool()),
        expected,
        rtol=0,
        atol=error * (1 if dtype == np.float32 else 4),
    )


def test_combining_on_threads_equals_the_product_with_the_block():
    left, right = place(KERNELS[0], make(1100, 10, 1), make(3000, 10, 1, seed=1))
    weights = np.random.default_rng(0).standard_normal((3, 1100))
    with thread_pool(2) as pool:
        assert_allclose(
            left.combine(weights, right, pool), weights @ left.block(right, pool), atol=1e-11
        )


@pytest.mark.parametrize(("dtype", "end"), [(np.float32, 79), (np.float64, 590)])
def test_exp_is_right_to_a_few_roundings_and_ends_in_zero(dtype, end):
    x = np.append(np.linspace(0, end, 10_001), [1e4, 1e30, np.inf]).astype(dtype)
    block = np.zeros((1, len(x)), dtype)
    Kernel("rbf").finish(block, np.zeros(1, dtype), x)
    assert_allclose(block[0], np.exp(-x.astype(np.float64)), rtol=2 * np.finfo(dtype).eps)


@pytest.mark.parametrize("density", [0.9, 0.02])
def test_clusters_far_apart_keep_their_inner_distances(density):
    X = make(40, 100, density)
    X[::2, 0] += 1.7e9
    left, right = place(Kernel("rbf", 0.01), X, X)
    assert_allclose(
        left.block(right, ThreadPool()), np.exp(-0.01 * cdist(X, X, "sqeuclidean")), atol=1e-7
    )


@pytest.mark.parametrize("density", [0.9, 0.02])
def test_an_unseen_column_counts_in_a_distance(density):
    X, Z = make(20, 100, density), make(30, 105, 0.5, seed=1)
    left, right = place(Kernel("rbf", 0.01), csr_array(X), csr_array(Z))
    expected = np.exp(-0.01 * cdist(np.pad(X, [(0, 0), (0, 5)]), Z, "sqeuclidean"))
    assert_allclose(left.block(right, ThreadPool()), expected)

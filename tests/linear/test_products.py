"""Products with X against NumPy, and the rows that they take."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

from widemargin import InputError
from widemargin.numerics.columns import ColumnExtractor, as_matrix, column_moments
from widemargin.numerics.gram import add_moments, moments_shape
from widemargin.numerics.matmul import add_rmatmul, matmul, slice_rows
from widemargin.numerics.matvec import WeightedRows, scores_and_Xt_dual
from widemargin.numerics.shuffle import shuffle
from widemargin.numerics.threads import ThreadPool, thread_pool
from widemargin.numerics.tiles import add_product, padded
from widemargin.numerics.validation import as_rows


@pytest.mark.parametrize("container", [np.asarray, csr_array])
@pytest.mark.parametrize(
    ("n_samples", "n_features", "density"), [(40_000, 30, 1.0), (50, 200, 0.02)]
)
def test_vector_products_equal_numpy(container, n_samples, n_features, density):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_samples, n_features)) * (
        rng.random((n_samples, n_features)) < density
    )
    theta = rng.random(n_samples).round(1)
    v = rng.standard_normal(n_features)
    centre = theta @ X / theta.sum()
    with thread_pool(2) as pool:
        rows = as_rows(container(X), pool)
        weighted = WeightedRows(rows, theta, pool)
        scores, Xt_dual = scores_and_Xt_dual(rows, v, 2.0, theta, pool)
        pairs = [
            (rows.squared_norms, (X**2).sum(axis=1)),
            (scores, X @ v + 2),
            (Xt_dual, theta @ X),
            (weighted.sum(), theta @ X),
            (weighted.sum_of_squares(), theta @ X**2),
            (weighted.gram_vector_product(v, 0.5), (theta * (X @ v - 0.5)) @ X),
            (np.tril(weighted.gram(centre)), np.tril((X - centre).T * theta @ (X - centre))),
        ]
    for ours, theirs in pairs:
        assert_allclose(ours, theirs, atol=1e-8)


@pytest.mark.parametrize("container", [np.asarray, csr_array])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_outputs", [1, 2, 3, 4, 5, 10, 17])
def test_matrix_products_equal_numpy(container, dtype, n_outputs):
    rng = np.random.default_rng(0)
    whole = (rng.standard_normal((3000, 50)) * (rng.random((3000, 50)) < 0.3)).astype(dtype)
    chunk = slice(7, 2900)
    rows = slice_rows(as_rows(container(whole), ThreadPool()), chunk)
    X = whole[chunk].astype(np.float64)
    coef = rng.standard_normal((50, n_outputs))
    intercept = rng.standard_normal(n_outputs)
    wanted = rng.random(len(X)) < 0.5
    scores = X @ coef + intercept
    masked = scores * wanted[:, None]
    assert_allclose(matmul(rows, coef, intercept), scores, atol=1e-10)
    assert_allclose(matmul(rows, coef, intercept, wanted), masked, atol=1e-10)
    for n_plain in {0, n_outputs // 2, n_outputs}:
        out = np.ones((50, n_outputs))
        add_rmatmul(rows, masked, out, n_squared=n_outputs - n_plain)
        expected = np.hstack([X.T @ masked[:, :n_plain], (X**2).T @ masked[:, n_plain:]])
        assert_allclose(out, 1 + expected, atol=1e-8)


@pytest.mark.parametrize("container", [np.asarray, csr_array])
def test_extracted_columns_and_their_moments_equal_numpy(noisy, container):
    X, _ = noisy()
    features = np.array([1, 2, 5])
    columns = ColumnExtractor(as_rows(container(X), ThreadPool()), ThreadPool()).take(features)
    assert_allclose(csr_array(as_matrix(columns)).toarray(), X[:, features].T)
    theta = np.arange(len(X)) % 3.0
    expected = [theta @ X[:, features], theta @ X[:, features] ** 2]
    assert_allclose(column_moments(columns, theta), expected, atol=1e-10)


def test_matrices_in_canonical_form_are_not_copied():
    dense = np.ones((3, 2), np.float32)
    sparse = csr_array(dense)
    assert np.shares_memory(as_rows(dense, ThreadPool()).values, dense)
    assert np.shares_memory(as_rows(sparse, ThreadPool()).values, sparse.data)
    assert np.shares_memory(as_rows(sparse, ThreadPool()).columns, sparse.indices)


@pytest.mark.parametrize(
    ("array", "index", "value"), [("indices", 1, 2), ("indices", 0, -1), ("indptr", 1, 9)]
)
def test_a_damaged_sparse_matrix_is_refused(array, index, value):
    X = csr_array(np.ones((3, 2)))
    getattr(X, array)[index] = value
    with pytest.raises(InputError, match="damaged sparse matrix"):
        as_rows(X, ThreadPool())


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("n_rows", "depth", "n_columns"), [(1, 1, 1), (7, 100, 20), (70, 5, 99)])
def test_a_tiled_product_equals_numpy(dtype, n_rows, depth, n_columns):
    rng = np.random.default_rng(0)
    width = padded(n_columns, np.dtype(dtype).itemsize)
    left = rng.standard_normal((n_rows, depth)).astype(dtype)
    right = rng.standard_normal((depth, width)).astype(dtype)
    out = np.ones((n_rows + 1, width), dtype)
    add_product(left, right, out, False)
    assert_allclose(out[:-1], 1 + left @ right, atol=1e-4)
    assert (out[-1] == 1).all()


@pytest.mark.parametrize("container", [np.asarray, csr_array])
@pytest.mark.parametrize(("n_features", "density"), [(7, 1.0), (150, 0.5), (150, 0.02)])
def test_moments_take_weights_of_either_sign(container, n_features, density):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((300, n_features)) * (rng.random((300, n_features)) < density)
    theta, beta = rng.integers(-1, 2, (2, 300)) * rng.random((2, 300))
    rows = as_rows(container(X), ThreadPool())
    out = np.zeros(moments_shape(rows))
    add_moments(rows, slice(0, 300), theta, beta, np.zeros(n_features), out)
    Z = np.column_stack([X, np.ones(300)])
    assert_allclose(np.tril(out[:-1, : n_features + 1]), np.tril(Z.T * theta @ Z), atol=1e-10)
    assert_allclose(out[-1, : n_features + 1], beta @ Z, atol=1e-10)


@pytest.mark.parametrize("length", [0, 1, 100, 200_003])
def test_a_shuffle_is_a_repeatable_permutation(length):
    first = np.arange(length)
    second = np.arange(length)
    assert shuffle(first, 7) == shuffle(second, 7)
    assert np.array_equal(first, second)
    assert np.array_equal(np.sort(first), np.arange(length))


@pytest.mark.parametrize(("length", "n_shuffles"), [(100, 400), (200_003, 1)])
def test_shuffles_are_uncorrelated_with_the_original_order(length, n_shuffles):
    correlations = []
    for seed in range(n_shuffles):
        order = np.arange(length)
        shuffle(order, seed)
        correlations.append(np.corrcoef(order, np.arange(length))[0, 1])
    standard_error = 1 / np.sqrt(length * n_shuffles)
    assert abs(np.mean(correlations)) < 5 * standard_error

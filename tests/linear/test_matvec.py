import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

from widemargin import InputError
from widemargin.numerics.matvec import WeightedRows, multiply
from widemargin.numerics.shuffle import shuffle
from widemargin.numerics.threads import ThreadPool, thread_pool
from widemargin.numerics.validation import as_rows


@pytest.mark.parametrize("store", [np.asarray, csr_array])
@pytest.mark.parametrize(("height", "width", "density"), [(40_000, 30, 1.0), (50, 200, 0.02)])
def test_products_equal_numpy(store, height, width, density):
    random = np.random.default_rng(0)
    X = random.standard_normal((height, width)) * (random.random((height, width)) < density)
    theta, v = random.random(height).round(1), random.standard_normal(width)
    centre = theta @ X / theta.sum()
    with thread_pool(2) as pool:
        rows = as_rows(store(X), pool)
        weighted = WeightedRows(rows, theta, pool)
        scores, image = multiply(rows, v, 2.0, theta, pool)
        pairs = [
            (rows.squared_norms, (X**2).sum(axis=1)),
            (scores, X @ v + 2),
            (image, theta @ X),
            (weighted.sum(), theta @ X),
            (weighted.sum_of_squares(), theta @ X**2),
            (weighted.gram_times(v, 0.5), (theta * (X @ v - 0.5)) @ X),
            (np.tril(weighted.gram(centre)), np.tril((X - centre).T * theta @ (X - centre))),
        ]
    for ours, theirs in pairs:
        assert_allclose(ours, theirs, atol=1e-8)


def test_tidy_matrices_are_not_copied():
    dense = np.ones((3, 2), np.float32)
    sparse = csr_array(dense)
    assert np.shares_memory(as_rows(dense, ThreadPool()).values, dense)
    assert np.shares_memory(as_rows(sparse, ThreadPool()).values, sparse.data)
    assert np.shares_memory(as_rows(sparse, ThreadPool()).columns, sparse.indices)


@pytest.mark.parametrize(
    ("part", "at", "value"), [("indices", 1, 2), ("indices", 0, -1), ("indptr", 1, 9)]
)
def test_a_damaged_sparse_matrix_is_refused(part, at, value):
    X = csr_array(np.ones((3, 2)))
    getattr(X, part)[at] = value
    with pytest.raises(InputError, match="damaged sparse matrix"):
        as_rows(X, ThreadPool())


@pytest.mark.parametrize("count", [0, 1, 100, 200_003])
def test_a_shuffle_is_a_repeatable_permutation(count):
    first, second = np.arange(count), np.arange(count)
    assert shuffle(first, 7) == shuffle(second, 7)
    assert np.array_equal(first, second)
    assert np.array_equal(np.sort(first), np.arange(count))
    assert count < 2 or abs(np.corrcoef(first, np.arange(count))[0, 1]) < 0.3

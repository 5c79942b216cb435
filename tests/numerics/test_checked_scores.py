"""Linear scores against NumPy's, and the refusal of bad rows in the same pass."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from widemargin import InputError, LinearRegressor
from widemargin.numerics.checked_scores import checked_scores
from widemargin.numerics.threads import default_n_jobs


def make_problem(n_samples, n_features, n_outputs, dtype=np.float64):
    rng = np.random.default_rng(0)
    shape = (n_samples, n_features)
    X = (rng.standard_normal(shape) * (rng.random(shape) < 0.7)).astype(dtype)
    return X, rng.standard_normal((n_outputs, n_features)), rng.standard_normal(n_outputs)


@pytest.mark.parametrize("container", [np.asarray, csr_array])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(1, 1, 1), (7, 3, 1), (6, 203, 2), (9, 203, 6), (5, 4, 30)])
def test_scores_have_the_precision_of_float64(container, dtype, shape):
    X, coef, intercept = make_problem(*shape, dtype)
    expected = X.astype(np.float64) @ coef.T + intercept
    assert_allclose(checked_scores(container(X), coef, intercept), expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("container", [np.asarray, csr_array])
def test_threads_give_the_same_bits(container):
    X, coef, intercept = make_problem(3003, 500, 10)
    with default_n_jobs(1):
        expected = checked_scores(container(X), coef, intercept)
    with default_n_jobs(3):
        assert_array_equal(checked_scores(container(X), coef, intercept), expected)
    assert_allclose(expected, X @ coef.T + intercept, atol=1e-11)


@pytest.mark.parametrize("container", [np.asarray, csr_array])
@pytest.mark.parametrize("n_outputs", [1, 30])
@pytest.mark.parametrize("value", [np.nan, np.inf, -1e101])
def test_a_bad_value_is_found_anywhere_even_without_a_weight(container, n_outputs, value):
    for position in np.ndindex(5, 3):
        X = np.ones((5, 3))
        X[position] = value
        assert checked_scores(container(X), np.zeros((n_outputs, 3)), np.zeros(n_outputs)) is None


@pytest.mark.parametrize(
    ("array", "index", "value"),
    [
        *(("indices", index, value) for index in range(3) for value in (-1, 3)),
        *(("indptr", index, value) for index in range(4) for value in (-1, 10)),
    ],
)
def test_a_damaged_sparse_matrix_is_refused(array, index, value):
    model = LinearRegressor().fit(np.eye(3), [1.0, 2.0, 3.0])
    X = csr_array(np.ones((3, 3)))
    getattr(X, array)[index] = value
    with pytest.raises(InputError, match="damaged sparse matrix"):
        model.predict(X)


def test_repeated_columns_add_up_and_large_valid_rows_are_scored():
    model = LinearRegressor().fit(np.eye(3), [1.0, 2.0, 4.0])
    repeated = csr_array(([1.0, 2.0, 3.0], [2, 0, 2], [0, 3]), (1, 3))
    assert_allclose(model.predict(repeated), model.coef_ @ [2, 0, 4] + model.intercept_)
    assert_allclose(model.predict(9e99 * np.eye(3)), 9e99 * model.coef_.ravel())

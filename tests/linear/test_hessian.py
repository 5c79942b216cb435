"""The Cholesky factor of a Hessian, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import cho_solve

from widemargin.linear.hessian import factorise_hessian


def test_it_solves_for_some_features_from_the_lower_triangle():
    X = np.random.default_rng(0).standard_normal((20, 5))
    features = np.array([0, 2, 3])
    rhs = np.array([1.0, -2.0, 3.0])
    expected = np.linalg.solve(np.eye(3) + X[:, features].T @ X[:, features], rhs)
    factor = factorise_hessian(np.tril(X.T @ X), features)
    assert_allclose(cho_solve(factor, rhs, check_finite=False), expected)


def test_huge_collinear_features_still_give_a_descent_direction():
    rhs = np.array([1.0, -2.0])
    factor = factorise_hessian(np.full((2, 2), 2.0**100), np.arange(2))
    assert 0 < rhs @ cho_solve(factor, rhs, check_finite=False) < np.inf


def test_a_hessian_that_no_jitter_mends_is_refused():
    with pytest.raises(FloatingPointError):
        factorise_hessian(np.array([[1.0, 0.0], [1e100, 1.0]]), np.arange(2))

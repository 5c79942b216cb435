import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from sklearn.pipeline import make_pipeline

from widemargin import (
    Perceptron,
    PolarFeatures,
    separability,
)

XOR = np.array([[0, 0], [1, 1], [0, 1], [1, 0]]), np.array([0, 0, 1, 1])


@given(st.integers(0, 10**6), st.integers(2, 60), st.integers(1, 20), st.booleans(), st.booleans())
def test_the_proof_verifies_for_either_answer(seed, n_samples, n_features, is_sparse, is_binary):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_samples, n_features)) * 10 ** rng.uniform(-1, 2, n_features)
    if is_binary:
        X = np.sign(X).clip(0)
    y = np.arange(n_samples) % 2
    proof = separability(csr_array(X) if is_sparse else X, y)
    if proof.separable:
        assert math.hypot(*proof.coef, proof.intercept) == pytest.approx(1)
        assert ((2 * y - 1) * (X @ proof.coef + proof.intercept)).min() == pytest.approx(
            proof.margin
        )
        assert proof.margin > 0
    else:
        assert proof.weights.min() >= 0
        for side in (y == 0, y == 1):
            assert proof.weights[side].sum() == pytest.approx(1)
            assert_allclose(proof.weights[side] @ X[side], proof.point, atol=1e-7)


def test_a_large_offset_does_not_change_the_answer():
    assert separability([[1.7e9], [1.7e9 + 1]], [0, 1]).separable
    assert not separability(XOR[0] + 1.7e9, XOR[1]).separable


@pytest.mark.parametrize("n_features", [2, 3, 7])
def test_polar_features_separate_concentric_shells_and_are_invertible(n_features):
    X = np.random.default_rng(0).standard_normal((200, n_features))
    y = np.arange(200) % 2
    X *= ((1 + y) / np.linalg.norm(X, axis=1))[:, None]
    assert make_pipeline(PolarFeatures(), Perceptron()).fit(X, y).score(X, y) == 1
    polar = PolarFeatures(center="mean").fit(X)
    assert_allclose(polar.inverse_transform(polar.transform(X)), X, atol=1e-12)

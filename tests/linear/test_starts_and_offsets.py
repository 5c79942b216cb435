"""A fit is never worse than its start, and does not depend on a column's offset."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import widemargin as wm
from widemargin.core.deadline import time_limit
from widemargin.linear.offsets import centre_offset_columns
from widemargin.linear.penalty import Penalty
from widemargin.linear.problem import PrimalDual
from widemargin.linear.solvers import gram_lasso
from widemargin.numerics.columns import as_matrix
from widemargin.numerics.threads import ThreadPool
from widemargin.numerics.validation import as_rows


def words_and_a_number(offset, scale, n_classes=2):
    rng = np.random.default_rng(0)
    words = rng.random((150, 280)) * (rng.random((150, 280)) < 0.04)
    y = (words @ rng.normal(size=(280, n_classes))).argmax(axis=1)
    return np.column_stack([words, offset + scale * rng.normal(size=150)]), y


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("estimator", [wm.LogisticRegression(C=100), wm.LinearSVC(loss="hinge")])
def test_an_offset_changes_neither_the_optimum_nor_the_scores(container, n_classes, estimator):
    X, y = words_and_a_number(1.7e9, 3, n_classes)
    centred = X - np.append(np.zeros(280), 1.7e9)
    estimator.set_params(tol=1e-7, max_iter=200)
    expected = estimator.fit(container(centred), y).decision_function(centred)
    assert estimator.fit(container(X), y).certificate_.converged
    assert_allclose(estimator.decision_function(X), expected, atol=0.02)


def test_a_warm_start_is_moved_with_the_offsets():
    X, y = words_and_a_number(2010, 5)
    model = wm.LogisticRegression(warm_start=True).fit(X, y)
    assert len(model.fit(X, y).history_) == 1


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_centring_is_exact_and_leaves_other_columns(dtype):
    rng = np.random.default_rng(0)
    X = (rng.uniform(-1, 1, (40, 3)) * [1e3, 1, 10] + [1e4, 0, -1e5]).astype(dtype)
    pool = ThreadPool()
    centred = centre_offset_columns(as_rows(X, pool), pool)
    assert_equal(centred.offsets != 0, [True, False, True])
    assert_equal(as_matrix(centred.rows) + centred.offsets, X.astype(float))
    X[-1, 2] = 0
    assert centre_offset_columns(as_rows(X, pool), pool) is None


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])  # the dense use the row space
def test_no_step_is_worse_than_zero_coefficients(container):
    X, y = (array[:120] for array in words_and_a_number(1.7e9, 1e6))
    X[0, -1] = 0  # so that the column is not centred
    model = wm.LogisticRegression(C=100).fit(container(X), y)
    assert model.certificate_.converged
    worst = max(step["objective"] for step in model.history_)
    assert worst <= 100 * len(y) * np.log(2) * (1 + 1e-12)


def test_a_fit_that_is_cut_short_is_no_worse_than_its_warm_start():
    X, y = words_and_a_number(0, 1e6)
    model = wm.LogisticRegression(C=100, warm_start=True).fit(X, y)
    objective = model.certificate_.objective
    model.coef_ = model.coef_  # which drops the multipliers
    with pytest.warns(ConvergenceWarning):
        model.set_params(solver="dual_cd", max_iter=1).fit(X, y)
    assert model.certificate_.objective == pytest.approx(objective)


def test_a_warm_start_that_is_worse_than_none_is_given_up():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 5)) + 1e4, rng.integers(2, size=100)
    model = wm.LogisticRegression(C=20, warm_start=True, max_iter=3).fit(X, y)
    objective = model.certificate_.objective
    model.coef_ = model.coef_ + 1
    assert model.fit(X, y).certificate_.objective == pytest.approx(objective, rel=1e-4)


def test_a_coefficient_that_extrapolation_drops_leaves_the_score_of_the_centre():
    previous = PrimalDual(np.array([3.0, 1.0]), 0.0, np.ones(1))
    latest = PrimalDual(np.array([1.0, 2.0]), 1.0, np.ones(1))
    point = latest.extrapolate(previous, 1.0, np.array([1e4, 10.0]))
    assert_equal(point.coef, [0, 3])
    assert point.intercept == 2 - 1e4


def test_past_the_deadline_the_lasso_takes_no_further_round(monkeypatch):
    rounds = []
    monkeypatch.setattr(gram_lasso, "_run_epochs", lambda *_: rounds.append(1))
    with time_limit(0):
        gram_lasso.minimise_quadratic(
            np.eye(2), Penalty(0.1, 0.0), np.ones(2), np.ones(2), 0.0, ThreadPool()
        )
    assert len(rounds) == 1

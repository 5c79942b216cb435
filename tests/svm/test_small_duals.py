"""Batches of small duals reach the optima that the solver of one dual reaches, and certify them."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn import svm as libsvm
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import pairwise_kernels

from widemargin import SVC, SVR, grid_search
from widemargin.svm import scheduler, small_duals


def clusters(sizes, n_features=5):
    """Return overlapping classes of the given sizes, in random order."""
    rng = np.random.default_rng(0)
    y = rng.permutation(np.arange(len(sizes)).repeat(sizes))
    centres = 1.5 * rng.standard_normal((len(sizes), n_features))
    return centres[y] + rng.standard_normal((len(y), n_features)), y


def check_pairs(svm, X, y, weights):
    """Recompute the certificate of one-vs-one, pair by pair, from the public attributes."""
    gram = pairwise_kernels(X, metric=svm.kernel, filter_params=True, gamma=svm.gamma, coef0=0)
    dual_coef = np.zeros((len(svm.classes_) - 1, len(y)))
    dual_coef[:, svm.support_] = svm.dual_coef_
    objective = lower_bound = 0
    for (i, j), intercept in zip(combinations(svm.classes_, 2), svm.intercept_, strict=True):
        if not (weights[y == i].any() and weights[y == j].any()):
            continue
        signs = 1.0 * (y == i) - (y == j)
        coef = dual_coef[j - 1] * (y == i) + dual_coef[i] * (y == j)
        C = svm.C * weights * np.abs(signs)
        assert ((signs * coef >= 0) & (signs * coef <= C)).all()
        assert abs(coef.sum()) <= 1e-9 * np.abs(coef).sum()
        sums = gram @ coef
        objective += coef @ sums / 2 + C @ (1 - signs * (sums + intercept)).clip(0)
        lower_bound += signs @ coef - coef @ sums / 2
    assert svm.certificate_.objective == pytest.approx(objective, rel=1e-8)
    assert svm.certificate_.lower_bound == pytest.approx(lower_bound, rel=1e-8)


@pytest.mark.parametrize("shrinking", [True, False])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("batch_values", [1, 5000, 2**18])
def test_uneven_classes_are_certified_without_the_general_solver(
    monkeypatch, kernel, shrinking, batch_values
):
    monkeypatch.setattr(small_duals, "_BATCH_VALUES", batch_values)
    monkeypatch.delattr(scheduler, "DualSolver")
    X, y = clusters([1, 150, 7, 30, 64, 2, 200, 65])
    weights = np.random.default_rng(1).integers(0, 4, len(y)) * (y != 3) + (y == 0)
    svm = SVC(kernel=kernel, gamma=0.2, C=3, shrinking=shrinking).fit(X, y, weights)
    assert svm.certificate_.kkt_violation <= svm.tol
    assert svm.certificate_.gap <= 0.01
    assert svm.history_[-1]["iterations"] == svm.n_iter_.sum()
    check_pairs(svm, X, y, weights)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("max_work", [1, 10**4])
def test_duals_that_run_out_of_work_are_finished_by_the_general_solver(
    monkeypatch, kernel, max_work
):
    X, y = clusters([60, 10, 80, 40])
    svm = SVC(kernel=kernel, gamma=0.2, tol=1e-6)
    grid = {"C": [0.1, 10]}
    expected = grid_search(svm, grid, X, y, cv=2).cv_results_["mean_test_score"]
    monkeypatch.setattr(small_duals, "WORK_PER_CALL", max_work)
    assert svm.fit(X, y).certificate_.kkt_violation <= svm.tol
    check_pairs(svm, X, y, np.ones(len(y)))
    assert_allclose(grid_search(svm, grid, X, y, cv=2).cv_results_["mean_test_score"], expected)


@pytest.mark.parametrize("estimator", [SVR(), SVC(multi_class="ovr"), SVC(C=1e4)], ids=repr)
def test_a_cache_too_small_for_the_blocks_gives_the_same_optimum(estimator):
    X, y = clusters([100, 50, 120])
    batched = estimator.set_params(cache_size=None).fit(X, y).certificate_
    general = estimator.set_params(cache_size=1e-3).fit(X, y).certificate_
    assert batched.lower_bound == pytest.approx(general.lower_bound, rel=1e-4)


def test_max_iter_limits_each_pair():
    X, y = clusters([60, 2, 2, 80])
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        svm = SVC(gamma=0.2, max_iter=9).fit(X, y)
    assert svm.n_iter_.max() == 9
    check_pairs(svm, X, y, np.ones(len(y)))


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("sizes", [[600, 300, 250], [500, 3, 400, 200, 600]], ids=str)
def test_classes_that_are_far_apart_are_certified_by_chunking(monkeypatch, kernel, sizes):
    monkeypatch.delattr(scheduler, "are_small")
    X, y = clusters(sizes)
    X += 15 * np.eye(5)[y]
    weights = np.random.default_rng(1).integers(1, 4, len(y)) * (y != 3)
    svm = SVC(kernel=kernel, gamma=0.005).fit(X, y, weights)
    assert svm.certificate_.kkt_violation <= svm.tol
    check_pairs(svm, X, y, weights)


@pytest.mark.parametrize("epsilon", [1, 100])
def test_a_wide_tube_is_certified_by_chunking(monkeypatch, epsilon):
    monkeypatch.delattr(scheduler, "are_small")
    X, _ = clusters([800])
    params = {"kernel": "linear", "epsilon": epsilon, "tol": 1e-6}
    ours, theirs = (cls(**params).fit(X, X[:, 0]) for cls in (SVR, libsvm.SVR))
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-3)


def test_threads_do_not_change_the_bits():
    X, y = clusters([25] * 60)
    one, three = (SVC(n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 3))
    assert_array_equal(one.dual_coef_, three.dual_coef_)
    assert one.certificate_ == three.certificate_


@pytest.mark.parametrize("n_queries", [1, 400])
@pytest.mark.parametrize("sizes", [[6] * 50, [700] * 3], ids=["small classes", "large classes"])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_decisions_match_libsvms(sizes, n_queries, is_sparse):
    X, y = clusters(sizes, n_features=60)
    X[np.random.default_rng(1).random(X.shape) < 0.95] = 0
    params = {"tol": 1e-7, "decision_function_shape": "ovo"}
    ours = SVC(**params).fit(csr_array(X) if is_sparse else X, y)
    queries = X[:n_queries] + 0.1
    expected = libsvm.SVC(**params).fit(X, y).decision_function(queries)
    assert_allclose(ours.decision_function(queries), expected, atol=1e-4)

"""Certificates are correct, and no setting of the solver changes the solution."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.model_selection import KFold, cross_val_score
from sklearn.preprocessing import scale

from widemargin import SVC, SVR, InputError, LinearSVC, NotSeparableError, grid_search, load, save
from widemargin.numerics import memory
from widemargin.svm import solver


def rings(n_samples, n_features=4, seed=0):
    """Return Gaussian rows, their noisy norms, and three classes in concentric rings."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_samples, n_features))
    radii = np.linalg.norm(X, axis=1) + 0.1 * rng.standard_normal(n_samples)
    return X, radii, np.searchsorted(np.quantile(radii, [0.3, 0.6]), radii)


def check_certificate(svm, X, y, weights=1.0):
    """Recompute the certificate over all the rows, from the public attributes alone."""
    C = svm.C * weights * np.ones(len(y))
    dual_coef = np.zeros(len(y))
    dual_coef[svm.support_] = svm.dual_coef_[0]
    params = {"gamma": svm.gamma, "coef0": svm.coef0}
    block = pairwise_kernels(X, svm.support_vectors_, svm.kernel, filter_params=True, **params)
    sums = block @ svm.dual_coef_[0]
    if isinstance(svm, SVC):
        y = np.where(y == svm.classes_[1], 1, -1)
        epsilon = 0
        lower, upper = np.minimum(y * C, 0), np.maximum(y * C, 0)
        losses = 1 - y * (sums + svm.intercept_)
    else:
        epsilon = svm.epsilon
        lower, upper = -C, C
        losses = np.abs(y - sums - svm.intercept_) - epsilon
    assert ((lower <= dual_coef) & (dual_coef <= upper)).all()
    assert abs(dual_coef.sum()) <= 1e-9 * np.abs(dual_coef).sum()
    max_up = (y - sums - np.where(dual_coef >= 0, epsilon, -epsilon))[dual_coef < upper].max()
    min_low = (y - sums - np.where(dual_coef > 0, epsilon, -epsilon))[dual_coef > lower].min()
    squared_norm = dual_coef @ sums
    certificate = svm.certificate_
    assert certificate.kkt_violation == pytest.approx(max(0, max_up - min_low), abs=1e-9)
    assert certificate.objective == pytest.approx(squared_norm / 2 + C @ losses.clip(0), rel=1e-9)
    dual = y @ dual_coef - epsilon * np.abs(dual_coef).sum() - squared_norm / 2
    assert certificate.lower_bound == pytest.approx(dual, rel=1e-9)
    margin = 2 / math.sqrt(squared_norm) if squared_norm > 0 else math.inf
    assert certificate.margin == pytest.approx(margin)
    assert certificate.n_bounded == ((np.abs(dual_coef) == C) & (C > 0)).sum()
    assert certificate.n_free + certificate.n_bounded == len(svm.support_)


@given(st.integers(0, 10**6), st.integers(12, 200), st.integers(-2, 4), st.integers(-3, 1))
def test_certificates_are_correct(seed, n_samples, log_C, log_gamma):
    X, radii, classes = rings(n_samples, seed=seed)
    weights = (np.arange(n_samples) + 1.0) % 12 / 4
    for estimator_type, y in ((SVC, classes > 0), (SVR, radii)):
        svm = estimator_type(C=10.0**log_C, gamma=10.0**log_gamma).fit(X, y, weights)
        assert svm.certificate_.kkt_violation <= 1e-3
        assert svm.certificate_.gap <= 0.01
        check_certificate(svm, X, y, weights)


@pytest.mark.parametrize("estimator_type", [SVC, SVR])
def test_a_sigmoid_kernel_reaches_a_kkt_point(estimator_type):
    """Its dual is not convex, so another solver may stop at a different one."""
    X, radii, classes = rings(300)
    y = classes > 0 if estimator_type is SVC else radii
    weights = np.random.default_rng(0).uniform(0.1, 3, 300)
    svm = estimator_type(kernel="sigmoid", C=2, gamma=0.05, coef0=0.2).fit(X, y, weights)
    assert svm.certificate_.kkt_violation <= svm.tol
    check_certificate(svm, X, y, weights)


@pytest.mark.parametrize("estimator_type", [SVC, SVR])
@pytest.mark.parametrize(
    "settings",
    [{}, {"shrinking": False}, {"cache_size": 1e-9}, {"cache_size": 1, "n_jobs": 1}, {"tol": 1e-9}],
)
def test_working_sets_shrinking_and_the_kernel_cache_keep_the_certificate_correct(
    estimator_type, settings
):
    X, radii, classes = rings(5000)
    y = classes > 0 if estimator_type is SVC else radii
    svm = estimator_type(C=3, gamma=0.3, **settings).fit(X, y)
    assert svm.certificate_.kkt_violation <= svm.tol
    check_certificate(svm, X, y)


@pytest.mark.parametrize("multi_class", ["ovo", "ovr"])
def test_classes_that_share_a_kernel_cache_reach_their_own_optima(multi_class):
    X, _, y = rings(6600, n_features=3)
    X = np.hstack([X, np.random.default_rng(1).normal(0, 0.01, (6600, 150))])
    shape = {"multi_class": multi_class, "decision_function_shape": multi_class}
    together = SVC(gamma=0.3, cache_size=10, **shape).fit(X, y).decision_function(X[:50])
    rows = y > 0 if multi_class == "ovo" else y >= 0
    alone = SVC(gamma=0.3).fit(X[rows], y[rows] == (1 if multi_class == "ovo" else 2))
    assert_allclose(together[:, 2], alone.decision_function(X[:50]), atol=5e-3)


@pytest.mark.parametrize("limit", [{"max_iter": 40}, {"max_time": 1e-9}])
def test_a_limit_leaves_a_correct_certificate(limit):
    X, _, y = rings(8000)
    with pytest.warns(ConvergenceWarning, match=f"Raise {next(iter(limit))}"):
        svm = SVC(C=1000, gamma=0.3, **limit).fit(X, y > 0)
    assert (svm.certificate_.stop_reason, svm.fit_status_) == (next(iter(limit)), 1)
    check_certificate(svm, X, y > 0)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_target_in_small_units_is_fitted(kernel):
    X = np.linspace(-1, 1, 100)[:, None]
    y = 1e-4 * X[:, 0]
    svm = SVR(epsilon=1e-6, kernel=kernel).fit(X, y)
    assert svm.certificate_.gap <= 0.01
    assert svm.score(X, y) > 0.99
    assert (
        grid_search(svm, {"C": [1]}, X, y, cv=KFold(shuffle=True, random_state=0)).best_score_
        > 0.99
    )


@pytest.mark.parametrize(
    "params",
    [
        {"C": 1e4},
        {"C": 1e7},
        {"C": math.inf, "tol": 0.5},
        {"C": 1e4, "kernel": "poly"},
        {"C": 1e4, "kernel": "sigmoid"},
    ],
    ids=str,
)
def test_converged_means_a_gap_of_at_most_one_percent(params):
    X, y = load_breast_cancer(return_X_y=True)
    certificate = SVC(**params).fit(scale(X), y).certificate_
    assert certificate.converged
    assert 0 <= certificate.gap <= 0.01


def test_a_gap_that_rounding_keeps_open_is_not_called_converged():
    X, y = load_breast_cancer(return_X_y=True)
    with pytest.warns(ConvergenceWarning, match="Precision was lost"):
        svm = SVC(C=1e30).fit(scale(X), y)
    assert svm.score(scale(X), y) == 1


@pytest.mark.parametrize(
    ("y", "epsilon"), [([7, 7], 0), ([0.1, 0.4], 0.15), ([1000.1, 1000.3], 0.1), ([0, 1], 5)]
)
def test_an_objective_of_zero_has_converged(y, epsilon):
    certificate = SVR(epsilon=epsilon).fit([[0], [1]], y).certificate_
    assert (certificate.converged, certificate.gap) == (True, 0)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("limit", [{"max_iter": 20}, {"max_time": 1e-9}], ids=str)
def test_a_search_scores_the_fits_that_its_limit_allows(limit):
    X, y, _ = rings(3000)
    svm = SVR(gamma=0.3, n_jobs=1, **limit)
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        search = grid_search(svm, {"C": [100, 1000]}, X, y, cv=KFold(2))
    expected = cross_val_score(svm.set_params(C=1000), X, y, cv=KFold(2)).mean()
    assert search.cv_results_["mean_test_score"][1] == pytest.approx(expected, rel=0.01)


def test_a_time_limit_trains_every_pair():
    X, _, y = rings(8000)
    with pytest.warns(ConvergenceWarning):
        assert SVC(C=1000, max_time=1e-9).fit(X, y).n_iter_.all()


@pytest.mark.parametrize("change", [{"C": 12}, {"C": 8}, {"gamma": 0.32}])
def test_a_warm_start_saves_iterations(change):
    X, _, y = rings(1000)
    cold = SVC(C=10, gamma=0.3).set_params(**change).fit(X, y)
    warm = SVC(C=10, gamma=0.3, warm_start=True).fit(X, y).set_params(**change).fit(X, y)
    assert warm.n_iter_.sum() < cold.n_iter_.sum()
    assert warm.certificate_.lower_bound == pytest.approx(cold.certificate_.lower_bound, rel=1e-5)


@pytest.mark.parametrize("n_samples", [100, 400])
def test_a_warm_start_survives_other_data(n_samples):
    X, _, y = rings(n_samples, seed=1)
    svm = SVC(gamma=0.3, warm_start=True).fit(rings(200)[0], rings(200)[2] > 0).fit(X, y > 1)
    check_certificate(svm, X, y > 1)


def test_the_textbook_hard_margin():
    svm = SVC(kernel="linear", C=math.inf).fit([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    assert_allclose([*svm.coef_[0], *svm.intercept_], [0.5, 0.5, -2], atol=1e-6)
    assert svm.support_.tolist() == [2, 0]
    assert_allclose(svm.dual_coef_, [[-0.25, 0.25]], atol=1e-6)
    assert svm.certificate_.margin == pytest.approx(2 * math.sqrt(2))


def test_a_hard_margin_separates_what_the_kernel_can():
    X, _, y = rings(300)
    svm = SVC(C=math.inf, gamma=1).fit(X, y)
    assert (svm.score(X, y), svm.certificate_.n_bounded) == (1, 0)
    with pytest.raises(NotSeparableError):
        SVC(C=math.inf).fit([[0], [1], [1]], [0, 0, 1])
    for kernel in ({"kernel": "linear"}, {"kernel": "poly", "degree": 1}):
        with pytest.raises(NotSeparableError):
            SVC(C=math.inf, **kernel).fit(X, y)


def test_a_row_of_weight_zero_is_not_a_support_vector():
    svm = SVC(kernel="linear", C=10).fit([[-5], [-1], [1]], [0, 0, 1], [0, 1, 1])
    assert svm.support_.tolist() == [1, 2]
    assert_allclose([svm.coef_[0, 0], svm.intercept_[0]], [1, 0], atol=1e-6)


@pytest.mark.parametrize("gamma", ["scale", 1.0])
def test_huge_kernel_values_converge_in_a_few_iterations(gamma):
    svm = SVC(kernel="poly", degree=2, gamma=gamma).fit([[1, 99999], [2, 99999]], [0, 1])
    assert svm.n_iter_[0] < 10
    assert svm.predict([[1, 99999], [2, 99999]]).tolist() == [0, 1]


def test_lost_precision_and_overflow_are_reported():
    X, y = [[1, 1e9], [2, 1e9]], [0, 1]
    with pytest.warns(ConvergenceWarning, match="Precision was lost"):
        assert (
            SVC(kernel="poly", degree=2, gamma=1).fit(X, y).certificate_.stop_reason == "precision"
        )
    with pytest.raises(InputError, match="too large"):
        SVC(kernel="poly", degree=30, gamma=1).fit(X, y)


def test_a_fit_that_cannot_converge_stops_as_stalled(monkeypatch):
    monkeypatch.setattr(solver, "_PATIENCE", 10**5)
    X, _, y = rings(200)
    with pytest.warns(ConvergenceWarning, match="scale the columns"):
        svm = SVC(kernel="poly", degree=1, gamma=1).fit(X * [1, 10, 1e3, 1e4], y > 0)
    assert svm.certificate_.stop_reason == "stalled"


def test_a_linear_kernel_reaches_the_optimum_on_unscaled_columns(noisy):
    X, y = noisy(2000, 4)
    X *= [1, 10, 100, 1000]
    optimum = LinearSVC(loss="hinge", tol=1e-8).fit(X, y).certificate_.objective
    assert SVC(kernel="linear").fit(X, y).certificate_.objective == pytest.approx(optimum, rel=1e-4)


@pytest.mark.parametrize("to_matrix", [np.asarray, csr_array])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_an_offset_changes_nothing_but_rounding(to_matrix, kernel, tmp_path):
    X, _, y = rings(200)
    X = (X * 1024).round() / 1024  # so that adding the offset is exact
    y = X[:, 0] + y > 1
    offset = 1.7e9
    shifted = to_matrix(X + np.array([offset, 0, 0, 0]))
    expected = SVC(kernel=kernel, gamma=0.3, tol=1e-6).fit(X, y).decision_function(X)
    svm = SVC(kernel=kernel, gamma=0.3, tol=1e-6).fit(shifted, y)
    assert_allclose(svm.decision_function(shifted), expected, rtol=0, atol=1e-4)

    # Another processor may sum the support vectors in another order.
    save(svm, tmp_path / "svm.wm")
    model = load(tmp_path / "svm.wm").model_
    order = np.arange(len(model.support))[::-1]
    model = replace(model, vectors=model.vectors[order], dual_coef=model.dual_coef[:, order])
    assert_allclose(model.scores(shifted)[:, 0], expected, rtol=0, atol=1e-4)


def test_neighbouring_float32_values_stay_apart():
    X = np.array([[10000], [10001]], np.float32)
    assert_allclose(
        SVC(gamma=1).fit(X, [0, 1]).decision_function(X), np.array([-1, 1]) * (1 - math.exp(-1))
    )


def test_a_problem_too_large_for_memory_is_refused_before_it_starts(monkeypatch):
    monkeypatch.setattr(memory, "free_bytes", lambda: 10**8)
    with pytest.raises(InputError, match=r"needs about .* GB"):
        SVC().fit(np.ones((10**6, 1)), np.arange(10**6) % 2)
    with pytest.raises(InputError, match="each pair of 2,000 classes"):
        SVC().fit(np.ones((8000, 1)), np.arange(8000) % 2000)


def test_the_certificate_says_when_the_dual_may_not_be_a_bound():
    X, _, y = rings(100)
    assert "no bound" in str(SVC(kernel="sigmoid").fit(X, y).certificate_)
    assert "a bound if" in str(SVC(kernel="precomputed").fit(X @ X.T, y).certificate_)

"""The low-rank solver: its bounds against LIBSVM's optimum, its limits, and its model."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import laplacian_kernel, pairwise_kernels, rbf_kernel
from sklearn.utils.estimator_checks import parametrize_with_checks

import widemargin
from widemargin import SVC, SVR, InputError
from widemargin.svm.low_rank import bound, smo_start

KERNELS = {
    "rbf": {"gamma": 0.3},
    "poly": {"gamma": 0.5, "degree": 3, "coef0": 1.0},
    "linear": {},
}
EPSILON = 0.1
stops_early = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def wave(n_samples, n_features=3):
    """Return rows, and a noisy smooth function of them."""
    random = np.random.default_rng(0)
    X = random.standard_normal((n_samples, n_features))
    return X, np.sin(2 * X[:, 0]) + X[:, 0] * X[:, 1] + 0.5 * random.standard_normal(n_samples)


def low_rank(cls=SVC, **params):
    return cls(solver="low_rank", **params)


def objective(model, K, y, weights):
    """Return the exact problem's objective at a model of one output, from public attributes."""
    alpha = model.dual_coef_[0]
    decisions = K[:, model.support_] @ alpha + model.intercept_[0]
    if y.dtype == bool:
        losses = np.maximum(1 - np.where(y, 1, -1) * decisions, 0)
    else:
        losses = np.maximum(np.abs(y - decisions) - EPSILON, 0)
    return (
        alpha @ K[np.ix_(model.support_, model.support_)] @ alpha / 2 + model.C * weights @ losses
    )


@stops_early
@pytest.mark.parametrize("n_components", [1, 7, 60, 4096])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("cls", [SVC, SVR])
def test_the_bounds_bracket_the_optimum_of_libsvm(cls, kernel, is_weighted, n_components):
    X, y = wave(300)
    y = y > 0 if cls is SVC else y
    weights = np.random.default_rng(1).gamma(2, 0.5, 300) if is_weighted else np.ones(300)
    params = {"C": 2.0, "kernel": kernel, **KERNELS[kernel]}
    K = pairwise_kernels(X, metric=kernel, **KERNELS[kernel])
    reference = getattr(svm, cls.__name__)(tol=1e-6, **params).fit(X, y, weights)
    optimum = objective(reference, K, y, weights)

    model = low_rank(cls, n_components=n_components, **params).fit(X, y, weights)
    certificate = model.certificate_
    assert certificate.lower_bound <= optimum <= certificate.objective * (1 + 1e-4)
    assert certificate.n_components == len(model.support_) <= n_components
    assert certificate.converged == (certificate.gap <= 0.01)
    assert certificate.converged or (
        n_components < 4096 and certificate.stop_reason == "n_components"
    )
    if kernel != "linear":  # whose coefficients are on centred rows
        assert certificate.objective == pytest.approx(objective(model, K, y, weights), rel=1e-8)


@stops_early
@pytest.mark.parametrize("n_components", [10, 40, 200])
@pytest.mark.parametrize("cls", [SVC, SVR])
def test_the_bound_holds_over_many_blocks_and_working_sets(
    cls, n_components, monkeypatch, assert_bounds_overlap
):
    monkeypatch.setattr(bound, "_FIRST_BLOCK_ROWS", 50)
    X, y = wave(5000)
    y = y > 0 if cls is SVC else y
    model = low_rank(cls, n_components=n_components).fit(X, y)
    assert_bounds_overlap(model.certificate_, cls().fit(X, y).certificate_)
    assert model.certificate_.converged or n_components < 200


def test_a_kernel_far_from_low_rank_ends_with_an_honest_gap(assert_bounds_overlap):
    X, y = wave(1000, 30)
    with pytest.warns(ConvergenceWarning, match="raise n_components"):
        model = low_rank(gamma=1.0, n_components=100).fit(X, y > 0)
    exact = SVC(gamma=1.0).fit(X, y > 0).certificate_
    assert (model.certificate_.stop_reason, model.fit_status_) == ("n_components", 1)
    assert model.certificate_.gap >= 1 - exact.objective / model.certificate_.objective > 0.3
    assert_bounds_overlap(model.certificate_, exact)


def test_memory_stops_the_landmarks_and_says_so(assert_bounds_overlap):
    X, y = wave(3000, 10)
    with pytest.warns(ConvergenceWarning, match="raise cache_size"):
        model = low_rank(cache_size=0.2).fit(X, y > 0)
    assert model.certificate_.stop_reason == "memory"
    assert len(model.support_) < 100
    assert_bounds_overlap(model.certificate_, SVC().fit(X, y > 0).certificate_)


@pytest.mark.parametrize(("limit", "value"), [("max_iter", 1), ("max_time", 1e-6)])
def test_a_fit_that_is_cut_short_keeps_true_bounds(limit, value, assert_bounds_overlap):
    X, y = wave(4000, 6)
    with pytest.warns(ConvergenceWarning, match=f"Raise {limit}"):
        model = low_rank(**{limit: value}).fit(X, y > 0)
    assert_bounds_overlap(model.certificate_, SVC().fit(X, y > 0).certificate_)


@pytest.mark.parametrize("multi_class", ["ovo", "ovr"])
@pytest.mark.parametrize("n_samples", [400, 6000])
def test_many_classes_share_the_landmarks(multi_class, n_samples, assert_bounds_overlap):
    X, y = wave(n_samples, 2)
    labels = np.digitize(y, [-1, 0, 1])
    params = {"multi_class": multi_class, "decision_function_shape": multi_class}
    model = low_rank(class_weight="balanced", **params).fit(X, labels)
    exact = SVC(class_weight="balanced", **params).fit(X, labels)
    assert_bounds_overlap(model.certificate_, exact.certificate_)
    assert np.mean(model.predict(X) == exact.predict(X)) > 0.93
    assert_array_equal(model.n_support_, np.bincount(labels[model.support_]))
    K = rbf_kernel(X, model.support_vectors_, gamma=model.model_.kernel.gamma)
    expected = K @ model.dual_coef_.T + model.intercept_
    assert_allclose(model.decision_function(X), expected, atol=1e-6)
    assert_allclose(model.decision_function(X[:1]), expected[:1], atol=1e-6)


def test_a_contrast_is_the_decision_function_of_its_pair():
    X, y = wave(300)
    model = low_rank().fit(X, np.digitize(y, [-1, 0, 1])).model_
    first, second = np.array(list(itertools.combinations(range(4), 2))).T
    assert_array_equal(model.contrast(first, second), 2 * model.dual_coef)
    assert_array_equal(model.contrast(second, first), -2 * model.dual_coef)


def test_sparse_rows_a_gram_matrix_and_a_callable_solve_the_same_problem(assert_bounds_overlap):
    X = sparse.random_array((400, 200), density=0.03, format="csr", rng=0)
    y = X @ np.random.default_rng(0).standard_normal(200) > 0
    exact = SVC(gamma=0.1).fit(X, y)
    K = rbf_kernel(X, gamma=0.1)
    for kernel, rows in [("rbf", X), ("precomputed", K), (lambda a, b: rbf_kernel(a, b, 0.1), X)]:
        model = low_rank(kernel=kernel, gamma=0.1, max_gap=1e-4).fit(rows, y)
        assert_bounds_overlap(model.certificate_, exact.certificate_)
        assert_allclose(model.decision_function(rows), exact.decision_function(X), atol=0.05)
    assert "positive semi-definite" in str(low_rank(kernel=laplacian_kernel).fit(X, y).certificate_)


def test_a_row_of_zero_weight_is_left_out():
    model = low_rank(kernel="linear", C=10, max_gap=1e-9).fit(
        [[-5], [-1], [1]], [0, 0, 1], [0, 1, 1]
    )
    assert_allclose([model.coef_[0, 0], model.intercept_[0]], [1, 0], atol=1e-4)
    assert 0 not in model.support_


@pytest.mark.parametrize("multi_class", ["ovo", "ovr"])
def test_a_class_of_zero_weight_is_never_predicted(multi_class):
    X = np.array([[0.0], [1], [4], [5], [8], [9]])
    model = low_rank(multi_class=multi_class).fit(X, list("AABBCC"), [1, 1, 0, 0, 1, 1])
    assert model.decision_function(X).shape == (6, 3)
    assert set(model.predict(X)) == {"A", "C"}
    assert 1 not in model.model_.scores(X).argmax(axis=1)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_large_offset_costs_no_precision(kernel, assert_bounds_overlap):
    X, y = wave(500)
    shifted = X + np.array([1.7e9, 0, 0])
    model = low_rank(kernel=kernel, gamma=0.3).fit(shifted, y > 0)
    exact = SVC(kernel=kernel, gamma=0.3).fit(X, y > 0)
    assert_bounds_overlap(
        model.certificate_, SVC(kernel=kernel, gamma=0.3).fit(shifted, y > 0).certificate_
    )
    assert model.score(shifted, y > 0) == pytest.approx(exact.score(X, y > 0), abs=0.03)


@pytest.mark.parametrize("kernel", KERNELS)
def test_equal_rows_need_one_landmark(kernel):
    model = low_rank(kernel=kernel).fit(np.ones((9, 2)), [0, 0, 1] * 3)
    assert (model.certificate_.n_components, model.predict([[1, 1]])[0]) == (1, 0)
    assert model.certificate_.objective == pytest.approx(6, rel=0.01)


def test_huge_kernel_values_are_solved_or_said_to_have_lost_precision():
    model = low_rank(kernel="poly", degree=2, gamma=1.0)
    X = [[1, 99999], [2, 99999]]
    assert model.fit(X, [0, 1]).predict(X).tolist() == [0, 1]
    with pytest.warns(ConvergenceWarning, match="precision"):
        model.fit([[1, 1e9], [2, 1e9]], [0, 1])


@pytest.mark.parametrize("scale", [0.0, 1e-6, 1e6])
def test_a_target_in_any_units_converges(scale, assert_bounds_overlap):
    X, y = wave(3000, 2)
    params = {"C": scale or 1.0, "epsilon": 0.1 * scale}
    model = low_rank(SVR, **params).fit(X, 1e3 * scale + scale * y)
    assert_bounds_overlap(
        model.certificate_, SVR(**params).fit(X, 1e3 * scale + scale * y).certificate_
    )


def test_a_warm_start_keeps_the_landmarks_and_saves_iterations():
    X, y = wave(5000, 4)
    warm = low_rank(warm_start=True).fit(X, y > 0)
    landmarks = warm.support_
    warm.set_params(C=1.1).fit(X, y > 0)
    assert np.isin(landmarks, warm.support_).all()
    assert warm.n_iter_ < low_rank(C=1.1).fit(X, y > 0).n_iter_
    for solver in ("smo", "low_rank"):  # each starts afresh from the other's model
        assert warm.set_params(solver=solver).fit(X[:500], y[:500] > 0).certificate_.converged


@pytest.mark.parametrize(("cls", "bins"), [(SVC, [0]), (SVC, [-1, 1]), (SVR, None)])
def test_smo_reaches_the_same_optimum_sooner_from_a_low_rank_start(cls, bins, monkeypatch):
    X, y = wave(6000, 2)
    y = np.digitize(y, bins) if bins else y
    cold = cls().fit(X, y)
    monkeypatch.setattr(smo_start, "_MIN_ROWS", 1000)
    warm = cls().fit(X, y)
    assert warm.certificate_.objective == pytest.approx(cold.certificate_.objective, rel=1e-4)
    assert len(warm.support_) == pytest.approx(len(cold.support_), rel=0.01)
    assert np.sum(warm.n_iter_) < np.sum(cold.n_iter_)


def test_the_seed_draws_the_landmarks():
    X, y = wave(2000)
    fits = [low_rank(random_state=seed).fit(X, y > 0) for seed in (None, None, 1)]
    assert_array_equal(fits[0].dual_coef_, fits[1].dual_coef_)
    assert not np.array_equal(fits[0].support_, fits[2].support_)


def test_a_grid_search_agrees_with_the_exact_one():
    X, y = wave(1500, 2)
    grid = {"C": [10, 0.01, 1], "gamma": [0.01, 0.5]}
    results = [widemargin.grid_search(each, grid, X, y > 0, cv=2) for each in (low_rank(), SVC())]
    assert_allclose(*(result.cv_results_["mean_test_score"] for result in results), atol=0.02)


@pytest.mark.parametrize(("cls", "bins"), [(SVC, [0]), (SVC, [-1, 0, 1]), (SVR, None)])
def test_a_saved_model_equals_the_original(cls, bins, tmp_path):
    X, y = wave(300)
    model = low_rank(cls).fit(X, np.digitize(y, bins) if bins else y)
    widemargin.save(model, tmp_path / "model.wm")
    loaded = widemargin.load(tmp_path / "model.wm")
    assert_array_equal(loaded.model_.scores(X), model.model_.scores(X))
    assert_array_equal(loaded.model_.classes(), model.model_.classes())
    assert loaded.certificate_ == model.certificate_


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"kernel": "sigmoid"}, "positive semi-definite"),
        ({"kernel": "poly", "coef0": -1}, "positive semi-definite"),
        ({"C": np.inf}, "finite C"),
        ({"max_gap": 0}, "max_gap"),
        ({"n_components": 0}, "n_components"),
    ],
)
def test_what_it_cannot_do_is_refused(params, message):
    with pytest.raises(InputError, match=message):
        low_rank(**params).fit([[0], [1]], [0, 1])


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_ctrl_c_ends_a_long_fit(assert_ctrl_c_ends_fit):
    X, y = wave(100_000, 30)
    low_rank().fit(X[:3000, :3], y[:3000] > 0)
    assert_ctrl_c_ends_fit(low_rank(C=100), X, y > 0)


@stops_early  # some checks set n_components=1
@parametrize_with_checks([low_rank(SVC), low_rank(SVR)])
def test_scikit_learn_contract(estimator, check):
    if "sample_weight_equivalence" in check.func.__name__:
        estimator = clone(estimator).set_params(max_gap=1e-12)
    check(estimator)

"""The ν formulations and the one-class SVM, against LIBSVM and against their own definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm as theirs
from sklearn.base import clone
from sklearn.datasets import make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV

from widemargin import SVC, SVR, InputError, NuSVC, NuSVR, OneClassSVM, grid_search

CLASSES = [NuSVC, NuSVR, OneClassSVM]


def make_data(cls, n_samples=150, n_classes=2):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_samples, 5)) + 1
    y = X[:, 0] - np.sin(2 * X[:, 1]) + 0.3 * rng.normal(size=n_samples)
    return X, y if cls is NuSVR else y.argsort().argsort() * n_classes // n_samples


def values(model, X):
    return getattr(model, "decision_function", model.predict)(X)


@pytest.fixture(params=["small", "working sets"])
def solver_params(request):
    """Give the parameters that lead to one solver or the other."""
    return {} if request.param == "small" else {"cache_size": 0.05}


@pytest.mark.parametrize("cls", CLASSES)
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_the_model_is_libsvms(cls, kernel, solver_params):
    X, y = make_data(cls, 300, n_classes=3)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    params = {"kernel": kernel, "nu": 0.8, "gamma": 0.1, "tol": 1e-6}
    ours = cls(**params, **solver_params).fit(X, y, weights)
    reference = getattr(theirs, cls.__name__)(**params).fit(X, y, weights)
    assert_allclose(values(ours, X), values(reference, X), atol=2e-3)
    assert_allclose(ours.intercept_, reference.intercept_, atol=2e-3)
    assert ours.certificate_.gap < 1e-5


def objectives(model, X, y, nu, gamma):
    """Return the primal and dual objectives, from the fitted attributes alone."""
    coef, f = model.dual_coef_[0], values(model, X)
    half_norm = coef @ rbf_kernel(model.support_vectors_, gamma=gamma) @ coef / 2
    total = nu * len(y)
    if hasattr(model, "offset_"):
        assert coef.sum() == pytest.approx(total)
        return half_norm + np.maximum(-f, 0).sum() - total * model.offset_[0], -half_norm
    assert coef.sum() == pytest.approx(0, abs=1e-9)
    if hasattr(model, "classes_"):
        r = total / np.abs(coef).sum()
        loss = np.maximum(0, 1 - (2 * y - 1) * f).sum()
        return r * r * half_norm + r * (loss - total), -r * r * half_norm
    assert np.abs(coef).sum() <= total * (1 + 1e-9)
    largest_errors = np.sort(np.abs(y - f))[-round(total) :]  # their sum is the loss at the best ε
    return half_norm + largest_errors.sum(), coef @ y[model.support_] - half_norm


@pytest.mark.parametrize("cls", CLASSES)
@pytest.mark.parametrize(("n_samples", "nu"), [(200, 0.3), (200, 0.9), (3000, 0.3)])
def test_the_certificate_is_true_and_the_objective_is_libsvms(cls, n_samples, nu):
    X, y = make_data(cls, n_samples)
    ours = cls(nu=nu, gamma=0.2).fit(X, y)
    primal, dual = objectives(ours, X, y, nu, 0.2)
    assert ours.certificate_.lower_bound == pytest.approx(dual, rel=1e-8)
    assert primal <= ours.certificate_.objective + 1e-8 * abs(primal)
    assert primal == pytest.approx(ours.certificate_.objective, rel=1e-3)
    reference = getattr(theirs, cls.__name__)(nu=nu, gamma=0.2).fit(X, y)
    assert dual == pytest.approx(objectives(reference, X, y, nu, 0.2)[1], rel=1e-4)
    assert ours.certificate_.n_bounded <= nu * n_samples <= len(ours.support_)


def test_the_equivalent_C_and_epsilon_give_the_same_model():
    X, y = make_data(NuSVC)
    model = NuSVC(tol=1e-8)
    fit = model.fit_with_details(X, y)
    same = SVC(C=fit.C[0], tol=1e-8).fit(X, y)
    assert_allclose(values(model, X), values(same, X), atol=1e-5)
    assert model.certificate_.margin == pytest.approx(same.certificate_.margin)
    assert fit.objectives[0] == pytest.approx(2 / same.certificate_.margin**2)

    X, y = make_data(NuSVR)
    model = NuSVR(tol=1e-8)
    same = SVR(epsilon=model.fit_with_details(X, y).epsilon, tol=1e-8).fit(X, y)
    assert_allclose(model.predict(X), same.predict(X), atol=1e-5)


def test_a_nu_that_does_not_bind_gives_a_tube_of_no_width(solver_params):
    X, y = make_data(NuSVR, 300)
    model = NuSVR(nu=0.9, C=10, gamma=2, tol=1e-8, **solver_params)
    assert model.fit_with_details(X, y).epsilon == 0
    same = SVR(epsilon=0, C=10, gamma=2, tol=1e-8).fit(X, y)
    assert_allclose(model.predict(X), same.predict(X), atol=1e-5)


@pytest.mark.parametrize("cls", CLASSES)
@pytest.mark.parametrize("nu", [1e-3, 1])
def test_the_ends_of_the_range_of_nu(cls, nu, solver_params):
    model = cls(nu=nu, gamma=2, **solver_params).fit(*make_data(cls))
    assert model.certificate_.converged
    assert model.certificate_.n_bounded <= nu * 150 <= len(model.support_)


@pytest.mark.parametrize("cls", CLASSES)
@pytest.mark.parametrize("nu", [0, -0.1, 1.1, np.nan, "half"])
def test_an_invalid_nu_is_named(cls, nu):
    with pytest.raises(InputError, match="nu must be"):
        cls(nu=nu).fit(*make_data(cls))


def test_an_infeasible_nu_is_refused_and_balancing_allows_it():
    X, y = make_data(NuSVC, n_classes=10)
    with pytest.raises(InputError, match=r"infeasible.*at most 0\.2,"):
        NuSVC().fit(X, y == 0)
    assert NuSVC(class_weight="balanced").fit(X, y == 0).predict(X)[y == 0].all()


def test_class_weights_are_sample_weights_that_nu_does_not_count():
    X, y = make_data(NuSVC)
    by_class = NuSVC(nu=0.8, class_weight={0: 2, 1: 6}, gamma=0.2, tol=1e-8).fit(X, y)
    by_row = NuSVC(nu=0.4, gamma=0.2, tol=1e-8).fit(X, y, 1 + 2 * y)
    assert_allclose(values(by_class, X), values(by_row, X), atol=1e-5)


@pytest.mark.parametrize("nu", [0.001, 0.05, 0.5])
def test_at_most_a_share_nu_of_the_training_rows_are_outliers(nu, solver_params):
    X, _ = make_data(OneClassSVM, 300)
    assert (OneClassSVM(nu=nu, gamma=1, **solver_params).fit_predict(X) == -1).mean() <= nu


def test_classes_that_leave_no_margin_are_refused():
    with pytest.raises(InputError, match="Raise nu"):
        NuSVC(kernel="linear").fit([[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1])


def test_a_margin_that_all_but_vanishes_is_refused_soon(monkeypatch):
    monkeypatch.setattr("widemargin.svm.solver._NU_TIGHTENING_WORK", 0)
    X, y = make_moons(1200, noise=0.3, random_state=0)
    with pytest.raises(InputError, match="Raise nu"):
        NuSVC(nu=0.05, cache_size=5).fit(X, y)


def test_rows_that_surround_the_origin_are_named_as_the_cause():
    X, _ = make_data(OneClassSVM)
    with pytest.warns(ConvergenceWarning, match="surround the origin"):
        OneClassSVM(kernel="linear").fit(X - 1)


def test_rows_and_classes_of_no_weight_are_left_out():
    X, y = [[0], [1], [4], [5], [8], [9], [20]], list("AABBCCA")
    model = NuSVC(probability=True).fit(X, y, [1, 1, 0, 0, 1, 1, 0])
    assert set(model.support_) <= {0, 1, 4, 5}
    assert model.decision_function(X).shape == (7, 3)
    assert "B" not in model.predict(X)
    assert model.predict_proba(X)[:, 1].max() < 1e-6


def test_constant_data():
    assert_array_equal(NuSVR().fit([[0], [1], [2]], [7, 7, 7]).predict([[5]]), [7])
    assert OneClassSVM().fit([[3]]).predict([[3], [9]]).tolist() == [1, -1]


@pytest.mark.parametrize("cls", CLASSES)
def test_a_warm_start_reaches_the_same_model(cls, solver_params):
    X, y = make_data(cls, 300, n_classes=3)
    warm = cls(warm_start=True, tol=1e-7, **solver_params).fit(X[::-1], y[::-1])
    for nu, rows in [(0.7, slice(None)), (0.4, slice(250))]:
        cold = clone(warm.set_params(nu=nu)).fit(X[rows], y[rows])
        assert_allclose(values(warm.fit(X[rows], y[rows]), X), values(cold, X), atol=1e-4)


@pytest.mark.parametrize("cls", CLASSES)
def test_a_fit_that_is_cut_short_still_brackets_the_optimum(cls):
    X, y = make_data(cls)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        short = cls(max_iter=3).fit(X, y).certificate_
    assert short.lower_bound < cls().fit(X, y).certificate_.lower_bound < short.objective


@pytest.mark.parametrize("cls", [NuSVC, NuSVR])
def test_grid_search_scores_as_scikit_learn_does(cls):
    X, y = make_data(cls, n_classes=3)
    grid = {"nu": [0.4, 0.7]} | ({"C": [10, 0.1]} if cls is NuSVR else {})
    model = cls(gamma=0.2, tol=1e-7)
    ours = grid_search(model, grid, X, y, cv=3).cv_results_
    reference = GridSearchCV(model, grid, cv=3).fit(X, y).cv_results_
    assert_allclose(ours["mean_test_score"], reference["mean_test_score"], atol=1e-5)


@pytest.mark.parametrize("cls", [SVC, SVR, *CLASSES])
def test_sparse_rows_give_scikit_learns_sparse_attributes(cls):
    X, _ = make_data(NuSVC)
    y = X[:, 0] > 1
    ours = cls(kernel="linear").fit(sparse.csr_array(X), y)
    reference = getattr(theirs, cls.__name__)(kernel="linear").fit(sparse.csr_array(X), y)
    for name in ("dual_coef_", "support_vectors_", "coef_"):
        assert type(getattr(ours, name)) is type(getattr(reference, name))

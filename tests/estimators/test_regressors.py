"""The regressors that scikit-learn also has, against its objectives and its attributes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn import linear_model, svm
from sklearn.exceptions import ConvergenceWarning

import widemargin as wm
from widemargin import InputError
from widemargin.linear import least_squares, solver_selection


def data(n_samples=80, n_features=6, n_targets=None):
    rng = np.random.default_rng(0)
    X = rng.normal(1, 1, (n_samples, n_features)) * (rng.random((n_samples, n_features)) < 0.6)
    Y = X @ rng.normal(size=(n_features, n_targets or 1)) + rng.normal(5, 1, (n_samples, 1))
    return X, Y if n_targets else Y[:, 0], rng.integers(0, 4, n_samples).astype(float)


def objective(model, X, y, weights):
    """Return the objective as scikit-learn's manual scales it."""
    errors = np.abs(model.predict(X).reshape(len(y), -1) - y.reshape(len(y), -1))
    l2 = np.sum(np.atleast_2d(model.coef_) ** 2, axis=1)
    name = type(model).__name__
    if name == "LinearSVR":
        power = 2 if model.loss.startswith("squared") else 1
        return np.sum(model.C * weights @ np.maximum(errors - model.epsilon, 0) ** power + l2 / 2)
    if name in ("LinearRegression", "Ridge"):
        return np.sum(weights @ errors**2 + getattr(model, "alpha", 0) * l2)
    penalty = model.l1_ratio * np.abs(model.coef_).sum() + (1 - model.l1_ratio) * l2.sum() / 2
    return np.sum(weights @ errors**2) / (2 * weights.sum()) + model.alpha * penalty


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("LinearRegression", {}),
        ("Ridge", {"alpha": 3.0}),
        ("Lasso", {"alpha": 0.1}),
        ("ElasticNet", {"alpha": 0.1, "l1_ratio": 0.3}),
    ],
)
@pytest.mark.parametrize("shape", [(80, 6), (30, 40), (20, 70)])
@pytest.mark.parametrize("n_targets", [None, 1, 3])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_model_is_that_of_scikit_learn(name, params, shape, n_targets, fit_intercept):
    X, y, weights = data(*shape, n_targets)
    params = params | {"fit_intercept": fit_intercept}
    exact = {"tol": 1e-12, "max_iter": 10**6} if name in ("Lasso", "ElasticNet") else {}
    theirs = getattr(linear_model, name)(**params, **exact).fit(X, y, weights)
    optimum = objective(theirs, X, y, weights)
    for container in (np.asarray, csr_array):
        ours = getattr(wm, name)(**params).fit(container(X), y, weights)
        certificate = ours.certificate_
        assert certificate.objective == pytest.approx(objective(ours, X, y, weights), abs=1e-9)
        assert certificate.objective == pytest.approx(optimum, rel=1e-4, abs=1e-9)
        assert certificate.lower_bound <= optimum * (1 + 1e-9)
        assert ours.coef_.shape == theirs.coef_.shape
        assert ours.predict(X).shape == theirs.predict(X).shape
        if fit_intercept:
            assert np.shape(ours.intercept_) == np.shape(theirs.intercept_)
        if not exact:
            assert_allclose(ours.coef_, theirs.coef_, atol=1e-8)


@pytest.mark.parametrize("loss", ["epsilon_insensitive", "squared_epsilon_insensitive"])
@pytest.mark.parametrize("solver", ["auto", "dual_cd", "newton", "interior_point"])
@pytest.mark.parametrize("epsilon", [0.3, 100])
def test_linear_svr_reaches_the_optimum_of_liblinear(loss, solver, epsilon):
    X, y, weights = data()
    params = {"loss": loss, "epsilon": epsilon, "C": 0.5, "fit_intercept": False}
    theirs = svm.LinearSVR(**params, tol=1e-9, max_iter=10**6, random_state=0)
    optimum = objective(theirs.fit(X, y, weights), X, y, weights)
    ours = wm.LinearSVR(**params, solver=solver).fit(X, y, weights)
    assert ours.certificate_.objective == pytest.approx(objective(ours, X, y, weights))
    assert ours.certificate_.objective == pytest.approx(optimum, rel=1e-4)
    assert ours.certificate_.lower_bound <= optimum * (1 + 1e-9)


@pytest.mark.parametrize("epsilon", [0.3, 100])
def test_linear_svr_has_the_free_intercept_of_a_kernel_svr(epsilon):
    X, y, _ = data()
    ours = wm.LinearSVR(epsilon=epsilon, tol=1e-9).fit(X, y + 1000)
    theirs = svm.SVR(kernel="linear", epsilon=epsilon, tol=1e-9).fit(X, y + 1000)
    assert_allclose(ours.coef_, theirs.coef_[0], atol=1e-3)
    assert ours.intercept_.shape == (1,)


def dependent_columns():
    X, y, _ = data()
    levels = np.eye(3)[np.arange(len(y)) % 3]
    return np.column_stack([X, 3 * X[:, 0], levels, np.full(len(y), 0.1), 0 * y]), y


def test_dependent_columns_get_the_solution_of_least_norm():
    X, y = dependent_columns()
    ours, theirs = wm.LinearRegression().fit(X, y), linear_model.LinearRegression().fit(X, y)
    assert ours.rank_ == theirs.rank_ == 8
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-9)
    assert_allclose(ours.singular_, theirs.singular_, atol=1e-9)


def test_the_solution_has_least_norm_when_x_is_too_large_to_factorise(monkeypatch):
    for module in (least_squares, solver_selection):
        monkeypatch.setattr(module, "uses_cholesky", lambda _: False)
    X, y = dependent_columns()
    ours = wm.LinearRegression().fit(csr_array(X), y)
    assert ours.rank_ is None
    assert_allclose(ours.coef_, linear_model.LinearRegression().fit(X, y).coef_, atol=1e-5)


def test_least_squares_does_not_depend_on_the_units_of_columns():
    X, y, _ = data()
    units = np.array([1e-12, 1e12, 1, 1, 1e-3, 1e5])
    scaled = wm.LinearRegression().fit(X * units, y)
    assert_allclose(scaled.coef_ * units, wm.LinearRegression().fit(X, y).coef_, rtol=1e-9)


def test_least_squares_resolves_columns_that_the_gram_matrix_cannot():
    x = np.linspace(0, 1, 200)
    y = np.sin(20 * x)
    model = wm.LinearRegression().fit(np.vander(x, 12)[:, :-1], y)
    errors = np.polynomial.Chebyshev.fit(x, y, 11)(x) - y
    assert model.certificate_.objective == pytest.approx(errors @ errors, rel=1e-5)
    assert model.rank_ == 11


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "Lasso", "LassoCV", "LinearSVR"])
def test_constant_data_give_a_constant_model(name):
    X, y, _ = data()
    assert_allclose(getattr(wm, name)().fit(X, 0 * y + 0.1).predict(X), 0.1)
    assert_allclose(getattr(wm, name)().fit(0 * X + 0.1, y).coef_, 0, atol=1e-6)


def test_an_exact_fit_converges_at_zero():
    X, _, _ = data()
    model = wm.LinearRegression().fit(X, X @ np.arange(6) + 1e6)
    assert (model.certificate_.converged, model.certificate_.objective) == (True, 0)
    assert_allclose(model.coef_, np.arange(6), atol=1e-8)


@pytest.mark.parametrize("noise", [1, 1e-4])
def test_ridge_is_certified_from_a_float32_gram_matrix_or_in_spite_of_it(noise):
    X, y, weights = data(400, 150)
    X = (1e3 * (X[:, :1] + noise * X)).astype(np.float32)
    ours = wm.Ridge().fit(X, y, weights)
    X = X.astype(np.float64)
    theirs = linear_model.Ridge(solver="svd").fit(X, y, weights)
    assert objective(ours, X, y, weights) == pytest.approx(objective(theirs, X, y, weights), 1e-4)


def test_ridge_takes_an_alpha_for_each_target():
    X, Y, weights = data(n_targets=3)
    alpha = np.array([0, 1, 50.0])
    ours = wm.Ridge(alpha).fit(X, Y, weights)
    assert_allclose(ours.coef_, linear_model.Ridge(alpha).fit(X, Y, weights).coef_)
    assert ours.certificate_.objective == pytest.approx(objective(ours, X, Y, weights))
    with pytest.raises(InputError, match="alpha has 2 values, and the number of targets is 3"):
        wm.Ridge([1, 2]).fit(X, Y)


def test_a_lasso_that_is_cut_short_warns():
    X, y, _ = data(100, 400)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert wm.Lasso(1e-3, max_iter=1).fit(X, y).dual_gap_ > 0


def test_positive_coefficients_are_refused_by_name():
    with pytest.raises(InputError, match="positive=True"):
        wm.Lasso(positive=True).fit(*data())


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "Lasso"])
@pytest.mark.parametrize("n_targets", [1, 3])
def test_several_targets_keep_their_shapes_in_a_file(name, n_targets, tmp_path):
    X, Y, _ = data(n_targets=n_targets)
    model = getattr(wm, name)().fit(X, Y)
    wm.save(model, tmp_path / "model.wm")
    loaded = wm.load(tmp_path / "model.wm")
    assert_array_equal(loaded.predict(X), model.predict(X), strict=True)
    assert_array_equal(loaded.intercept_, model.intercept_, strict=True)


def test_powers_of_a_year_are_told_apart():
    years = np.linspace(1990, 2020, 200)
    targets = np.sin(years / 3)
    _, (best,), *_ = np.linalg.lstsq(np.vander(years - 2005, 5), targets)
    model = wm.LinearRegression().fit(np.vander(years, 5)[:, :-1], targets)
    assert model.rank_ == 4
    assert model.certificate_.objective == pytest.approx(best, rel=1e-4)

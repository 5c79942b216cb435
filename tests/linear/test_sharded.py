"""The sharded solver against the in-memory ones."""

from unittest.mock import Mock

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import widemargin as wm
from widemargin import InputError, LinearRegressor, LinearSVC, LogisticRegression
from widemargin.linear.sharded import reductions

MODELS = {
    "squared hinge": LinearSVC(),
    "hinge": LinearSVC(loss="hinge"),
    "logistic": LogisticRegression(),
    "squared error": LinearRegressor(),
    "elastic squared hinge": LinearSVC("elasticnet", l1_ratio=0.7, C=0.1),
    "elastic logistic": LogisticRegression(l1_ratio=0.7, C=0.3),
    "elastic squared error": LinearRegressor(l1_ratio=0.7, C=0.03),
}


@pytest.fixture(autouse=True)
def _one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def max_error(model):
    """Return the distance from the optimal coefficients that strong convexity allows."""
    gap = model.certificate_.objective - model.certificate_.lower_bound
    return np.sqrt(2 * max(gap, 1e-12) / model.objective().penalty.l2)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("gram", [True, False])
def test_it_finds_the_optimum_of_sorted_rows(
    noisy, monkeypatch, name, n_classes, fit_intercept, gram, assert_same_optimum
):
    monkeypatch.setattr("widemargin.linear.sharded.curvature.MAX_GRAM_FEATURES", 100 if gram else 0)
    X, y = noisy(300, 20, n_classes)
    X = X[y.argsort()]
    y = np.sort(y)
    weights = np.arange(300) % 3
    model = clone(MODELS[name]).set_params(fit_intercept=fit_intercept)
    exact = clone(model).set_params(tol=1e-8).fit(X, y, weights)
    chunks = (
        da.from_array(X, (170, 8)) if gram else da.from_array(X, (170, -1)).map_blocks(csr_array)
    )
    model.fit(chunks, da.from_array(y, 70), weights)
    assert_same_optimum(model, exact)
    assert np.linalg.norm(model.coef_ - exact.coef_) <= max_error(model) + max_error(exact)


@pytest.mark.parametrize("name", [name for name in MODELS if "elastic" in name])
@pytest.mark.parametrize("gram", [True, False])
def test_the_elastic_net_gives_the_same_exact_zeros(noisy, monkeypatch, name, gram):
    monkeypatch.setattr("widemargin.linear.sharded.curvature.MAX_GRAM_FEATURES", 100 if gram else 0)
    X, y = noisy(300, 20, 4)
    X[:, 10:] *= 0.01  # so that these features' gradients are far below the L1 threshold
    model = clone(MODELS[name]).set_params(tol=1e-8)
    zeros = model.fit(X, y).coef_ == 0
    assert zeros[..., 10:].all()
    assert_array_equal(model.fit(da.from_array(X, 170), y).coef_ == 0, zeros)


@pytest.mark.parametrize("name", MODELS)
def test_scales_and_offsets_do_no_harm(noisy, name, assert_same_optimum):
    X, y = noisy(300)
    X = X * [1, 1e3, 1e-2, 1, 1e5, 1] + [0, 0, 0, 1e4, 0, 0]
    sharded = clone(MODELS[name]).fit(da.from_array(X, 100), y)
    assert_same_optimum(sharded, clone(MODELS[name]).fit(X, y))


def test_labels_class_weights_and_lazy_predictions(noisy):
    X, codes = noisy(120, 6, 4)
    y = np.array(list("abcd"))[codes]
    chunks = da.from_array(X, (50, 3))
    model = LogisticRegression(class_weight={"a": 3, "b": 0}, tol=1e-9)
    exact = clone(model).fit(X, y)
    assert_array_equal(model.fit(chunks, y).predict(chunks).compute(), exact.predict(X))
    assert_allclose(model.predict_proba(chunks).compute(), exact.predict_proba(X), atol=1e-4)
    assert model.score(chunks, y) == exact.score(X, y)
    assert model.set_params(class_weight="balanced").fit(chunks, y).certificate_.objective == (
        pytest.approx(clone(model).fit(X, y).certificate_.objective)
    )


@pytest.mark.parametrize("model", [wm.Ridge(30, tol=1e-10), wm.ElasticNet(0.1, tol=1e-10)])
@pytest.mark.parametrize("shape", [(-1,), (-1, 1)])
def test_regressors_with_an_alpha_fit_as_in_memory(noisy, model, shape, assert_same_optimum):
    X, y = noisy()
    y, weights = y.reshape(shape), np.arange(len(y)) % 3
    exact = clone(model).fit(X, y, weights)
    sharded = clone(model).fit(da.from_array(X, 50), y, weights)
    assert sharded.history_[-1]["passes"]
    assert_same_optimum(sharded, exact)
    assert_allclose(sharded.predict(X), exact.predict(X), atol=1e-4, strict=True)
    assert np.shape(sharded.intercept_) == np.shape(exact.intercept_)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_limits_and_warm_starts(noisy, fit_intercept):
    X, y = noisy()
    model = LogisticRegression(max_iter=2, warm_start=True, fit_intercept=fit_intercept)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model.fit(chunks := da.from_array(X, 50), y)
    model.set_params(max_iter=None).fit(chunks, y)
    assert len(model.fit(chunks, y).history_) == 1


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (LinearSVC("l1"), "pure L1"),
        (LinearSVC(C=np.inf), "C=inf"),
        (LinearSVC(multi_class="crammer_singer"), "crammer_singer"),
        (LinearSVC("elasticnet", "hinge", l1_ratio=0.5), "elastic net"),
        (LinearSVC(solver="dual_cd"), "dual_cd"),
        (LinearSVC(dual=True), "dual=True"),
        (LinearRegressor(loss="absolute_error"), "absolute_error"),
        (wm.ElasticNet(l1_ratio=1), "pure L1"),
        (wm.Ridge(alpha=0), "no penalty"),
        (wm.Lasso(), "Lasso"),
        (wm.LassoCV(), "LassoCV"),
        (wm.LinearRegression(), "LinearRegression"),
        (wm.LinearSVR(), "LinearSVR"),
        (wm.LogisticRegressionCV(), "LogisticRegressionCV"),
    ],
)
def test_anything_else_is_refused_by_name(noisy, model, name):
    X, y = noisy()
    with pytest.raises(InputError, match=f"{name}.* needs all the rows.*X.compute"):
        model.fit(da.from_array(X), y)


def test_a_bad_value_is_found(noisy):
    X, y = noisy()
    X[70, 1] = np.nan
    with pytest.raises(InputError, match=r"begins at row 50.*NaN at row 20"):
        LinearSVC().fit(da.from_array(X, 50), y)


@pytest.mark.parametrize(
    "container", [pd.Series, lambda y: y.astype(object), lambda y: y[:, None], list]
)
def test_labels_may_come_in_any_container(noisy, container):
    X, codes = noisy()
    y = np.array(["no", "yes"])[codes]
    chunks = da.from_array(X, 50)
    model = LinearSVC().fit(chunks, container(y))
    assert_array_equal(model.predict(X), LinearSVC().fit(chunks, y).predict(X))


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("gram", [True, False])
def test_logistic_regression_takes_few_passes(
    documents, monkeypatch, fit_intercept, gram, assert_same_optimum
):
    monkeypatch.setattr("widemargin.linear.sharded.curvature.MAX_GRAM_FEATURES", 500 if gram else 0)
    X, y = documents
    model = LogisticRegression(C=8, fit_intercept=fit_intercept)
    exact = clone(model).fit(X, y)
    model.fit(da.from_array(X, (2000, -1), asarray=False), y)
    assert_same_optimum(model, exact)
    assert model.history_[-1]["passes"] <= 20


@pytest.mark.parametrize(("name", "max_grams"), [("logistic", 3), ("squared error", 1)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_costly_gram_matrix_is_reused(
    monkeypatch, name, max_grams, fit_intercept, assert_same_optimum
):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 80)) * np.geomspace(1, 1e3, 80) + 3
    y = 1.0 * ((X - 3) @ (0.25 / X.std(axis=0)) + rng.logistic(size=4000) > 0)
    add_grams = Mock(wraps=reductions._add_grams)
    monkeypatch.setattr(reductions, "_add_grams", add_grams)
    model = clone(MODELS[name]).set_params(fit_intercept=fit_intercept)
    exact = clone(model).fit(X, y)
    assert_same_optimum(model.fit(da.from_array(X, -1), y), exact)
    assert 1 <= add_grams.call_count <= max_grams
    assert model.history_[-1]["passes"] <= 14


@pytest.mark.parametrize("name", MODELS)
def test_every_pass_has_true_bounds(documents, monkeypatch, name):
    monkeypatch.setattr("widemargin.linear.sharded.curvature.MAX_GRAM_FEATURES", 0)
    X, y = documents
    exact = clone(MODELS[name]).set_params(tol=1e-7).fit(X, y).certificate_
    model = clone(MODELS[name]).set_params(tol=1e-3)
    for step in model.fit(da.from_array(X, (2000, -1), asarray=False), y).history_:
        assert step["lower_bound"] <= exact.objective * (1 + 1e-12)
        assert exact.lower_bound <= step["objective"] * (1 + 1e-12)

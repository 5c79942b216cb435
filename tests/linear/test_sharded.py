"""The solver over blocks against the solvers that hold all the rows."""

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from widemargin import InputError, LinearRegressor, LinearSVC, LogisticRegression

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


def assert_same_optimum(ours, theirs):
    assert ours.converged
    assert ours.lower_bound <= theirs.objective * (1 + 1e-12)
    assert theirs.lower_bound <= ours.objective * (1 + 1e-12)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("gram", [True, False])
def test_it_finds_the_optimum_of_sorted_rows(noisy, monkeypatch, name, classes, intercept, gram):
    monkeypatch.setattr("widemargin.linear.sharded.step.MAX_GRAM_WIDTH", 100 * gram)
    X, y = noisy(300, 20, classes)
    X, y, weights = X[y.argsort()], np.sort(y), np.arange(300) % 3
    model = clone(MODELS[name]).set_params(fit_intercept=intercept)
    exact = clone(model).set_params(tol=1e-8).fit(X, y, weights)
    chunks = (
        da.from_array(X, (170, 8)) if gram else da.from_array(X, (170, -1)).map_blocks(csr_array)
    )
    model.fit(chunks, da.from_array(y, 70), weights)
    assert_same_optimum(model.certificate_, exact.certificate_)
    assert_allclose(model.coef_, exact.coef_, atol=0.1)
    assert np.mean((model.coef_ == 0) == (exact.coef_ == 0)) >= 0.9


@pytest.mark.parametrize("name", MODELS)
def test_scales_and_offsets_do_no_harm(noisy, name):
    X, y = noisy(300)
    X = X * [1, 1e3, 1e-2, 1, 1e5, 1] + [0, 0, 0, 1e4, 0, 0]
    model = clone(MODELS[name])
    assert_same_optimum(
        model.fit(da.from_array(X, 100), y).certificate_, model.fit(X, y).certificate_
    )


def test_labels_class_weights_and_lazy_predictions(noisy):
    X, codes = noisy(classes=4)
    y, chunks = np.array(list("abcd"))[codes], da.from_array(X, (50, 3))
    model = LogisticRegression(class_weight={"a": 3, "b": 0}, tol=1e-9)
    exact = clone(model).fit(X, y)
    assert_array_equal(model.fit(chunks, y).predict(chunks).compute(), exact.predict(X))
    assert_allclose(model.predict_proba(chunks).compute(), exact.predict_proba(X), atol=1e-4)
    assert model.score(chunks, y) == exact.score(X, y)
    assert model.set_params(class_weight="balanced").fit(chunks, y).certificate_.objective == (
        pytest.approx(clone(model).fit(X, y).certificate_.objective)
    )


def test_limits_and_warm_starts(noisy):
    X, y = noisy()
    model = LogisticRegression(max_iter=2, warm_start=True)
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
        (LinearRegressor(loss="absolute_error"), "absolute_error"),
    ],
)
def test_anything_else_is_refused_by_name(noisy, model, name):
    X, y = noisy()
    with pytest.raises(InputError, match=f"{name}.* needs all the rows"):
        model.fit(da.from_array(X), y)


def test_a_bad_value_is_found(noisy):
    X, y = noisy()
    X[70, 1] = np.nan
    with pytest.raises(InputError, match=r"begins at row 50.*NaN at row 20"):
        LinearSVC().fit(da.from_array(X, 50), y)


@pytest.mark.parametrize(
    "hold", [pd.Series, lambda y: y.astype(object), lambda y: y[:, None], list]
)
def test_labels_may_come_in_any_container(noisy, hold):
    X, codes = noisy()
    y = np.array(["no", "yes"])[codes]
    model = LinearSVC().fit(da.from_array(X, 50), hold(y))
    assert_array_equal(model.predict(X), LinearSVC().fit(X, y).predict(X))

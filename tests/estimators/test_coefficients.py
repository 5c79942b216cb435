"""``coef_`` and ``intercept_`` can be assigned, and made sparse."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning, NotFittedError

import widemargin as wm

EXACT = [wm.LinearSVC, wm.LogisticRegression, wm.LinearRegressor]
ONLINE = [wm.SGDClassifier, wm.SGDRegressor, wm.Perceptron, wm.Winnow]


def scores(model, X):
    return model.decision_function(X) if is_classifier(model) else model.predict(X)


def copy_fitted(source, target, names=("coef_", "intercept_")):
    for name in (*names, "classes_") if is_classifier(source) else names:
        setattr(target, name, getattr(source, name))
    return target


@pytest.mark.parametrize("cls", EXACT + ONLINE)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_assigned_coefficients_predict_and_are_saved_without_a_bound(
    cls, n_classes, noisy, tmp_path
):
    X, y = noisy(classes=n_classes)
    model = cls().fit(X, y)
    expected = 2 * scores(model, X) + 1
    model.coef_ = 2 * model.coef_
    model.intercept_ = 2 * model.intercept_ + 1
    wm.save(model, tmp_path / "model.wm")
    for each in (model, wm.load(tmp_path / "model.wm")):
        assert_allclose(scores(each, X), expected, atol=1e-9)
        assert (each.certificate_.converged, each.certificate_.stop_reason) == (False, "assigned")


@pytest.mark.parametrize("cls", EXACT + ONLINE)
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("names", [("coef_", "intercept_"), ("intercept_", "coef_")])
def test_a_model_can_be_built_without_a_fit(cls, n_classes, names, noisy):
    X, y = noisy(classes=n_classes)
    fitted = cls().fit(X, y)
    assert_array_equal(copy_fitted(fitted, cls(), names).predict(X), fitted.predict(X))


@pytest.mark.parametrize("cls", EXACT)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_warm_start_begins_at_assigned_coefficients(cls, n_classes, noisy):
    X, y = noisy(classes=n_classes)
    fitted = cls(tol=1e-12).fit(X, y)
    warm = copy_fitted(fitted, cls(warm_start=True, tol=0.1)).fit(X, y)
    assert_allclose(warm.coef_, fitted.coef_, atol=1e-4)


@pytest.mark.parametrize("cls", EXACT)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_fit_of_no_steps_gives_the_objective_at_its_start(cls, n_classes, noisy):
    X, y = noisy(classes=n_classes)
    fitted = cls().fit(X, y)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = copy_fitted(fitted, cls(warm_start=True, max_iter=0, tol=1e-15)).fit(X, y)
    assert model.history_ == []
    assert_allclose(scores(model, X), scores(fitted, X), atol=1e-9)
    assert model.certificate_.objective == pytest.approx(fitted.certificate_.objective)


@pytest.mark.parametrize("cls", ONLINE)
@pytest.mark.parametrize("is_trained", [False, True])
def test_partial_fit_continues_from_assigned_coefficients(cls, is_trained, noisy):
    X, y = noisy(classes=3)
    fitted = cls().fit(X, y)
    model = cls(eta0=1e-12).partial_fit(-X, y) if is_trained else cls(eta0=1e-12)
    copy_fitted(fitted, model).partial_fit(X[:1], y[:1])
    assert_allclose(scores(model, X), scores(fitted, X), atol=1e-6)


def test_coefficients_that_cannot_be_a_model_are_refused(noisy):
    model = wm.LinearSVC().fit(*noisy(classes=3))
    with pytest.raises(wm.InputError, match="intercept_ would have 2 values"):
        model.intercept_ = [1, 2]
    with pytest.raises(ValueError, match="coef_ contains NaN"):
        model.coef_ = model.coef_ * np.nan
    assert model.certificate_.converged


@pytest.mark.parametrize("cls", EXACT + ONLINE)
def test_sparsify_changes_only_the_type_of_coef(cls, noisy):
    X, y = noisy()
    with pytest.raises(NotFittedError):
        cls().sparsify()
    model = cls().fit(X, y)
    coef, expected = model.coef_, model.predict(X)
    with config_context(sparse_interface="spmatrix"):
        assert type(model.sparsify().coef_) is sparse.csr_matrix
    with config_context(sparse_interface="sparray"):
        assert type(model.coef_) is sparse.csr_array
    assert_array_equal(model.coef_.toarray(), np.atleast_2d(coef))
    assert_array_equal(model.predict(X), expected)
    assert_array_equal(model.densify().coef_, coef, strict=True)
    assert_array_equal(model.sparsify().fit(X, y).coef_, coef, strict=True)

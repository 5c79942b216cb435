"""LassoCV and LogisticRegressionCV, against scikit-learn's and against one fit at a time."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from scipy.sparse import csr_array
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, cross_val_score

import widemargin as wm
from widemargin import InputError
from widemargin.linear import lasso_path


@pytest.mark.parametrize("max_gram_features", [0, 2048])
@pytest.mark.parametrize("container", [np.asarray, csr_array])
@pytest.mark.parametrize("shape", [(90, 8), (30, 150)])
def test_lasso_cv_is_that_of_scikit_learn(noisy, monkeypatch, max_gram_features, container, shape):
    monkeypatch.setattr(lasso_path, "MAX_FEATURES", max_gram_features)
    X, y = noisy(*shape)
    y = y + X[:, 0]
    weights = 1.0 + np.arange(len(y)) % 3
    params = {"alphas": 12, "eps": 0.02, "cv": 3, "tol": 1e-10}
    ours = wm.LassoCV(**params).fit(container(X), y, weights)
    theirs = linear_model.LassoCV(**params, max_iter=10**6).fit(X, y, weights)
    for name in ("alphas_", "alpha_", "mse_path_", "coef_", "intercept_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-4, err_msg=name)
    assert ours.certificate_.converged


def test_a_time_limit_that_is_not_reached_does_not_change_lasso_cv(noisy):
    X, y = noisy()
    limited = wm.LassoCV(alphas=5, max_time=600).fit(X, y)
    assert_equal(limited.mse_path_, wm.LassoCV(alphas=5).fit(X, y).mse_path_)


@pytest.mark.parametrize("offset", [0, 1e4])
def test_lasso_cv_fits_zeros_to_a_target_that_no_column_is_correlated_with(offset):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(50, 6)), rng.normal(size=50)
    X, y = np.vstack([X, X]) + offset, np.append(y, -y)
    model = wm.LassoCV(alphas=10).fit(X, y)
    assert model.certificate_.converged
    assert not model.coef_.any()
    assert model.alphas_[0] == pytest.approx(X.std(axis=0).max() * y.std())


@pytest.mark.parametrize("kind", [wm.LassoCV, wm.LogisticRegressionCV])
def test_inner_fits_warn_once_and_in_the_name_of_the_search(noisy, monkeypatch, kind):
    monkeypatch.setattr(lasso_path, "MAX_FEATURES", 0)
    with pytest.warns(ConvergenceWarning) as caught:
        kind(max_iter=0, cv=2).fit(*noisy())
    assert {warning.filename for warning in caught} == {__file__}
    inner, final = (str(warning.message) for warning in caught)
    assert inner.startswith(f"{kind.__name__}: ")
    assert "of the fits that compare penalties stopped early (max_iter)" in inner
    assert final.startswith(f"{kind.__name__}: not converged")


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("l1_ratios", [[0.0], [0.5, 1.0]])
def test_each_score_is_that_of_a_separate_fit(noisy, n_classes, l1_ratios):
    X, y = noisy(90, 5, n_classes)
    Cs = [10, 0.05, 0.5]
    shared = {"cv": 3, "scoring": "neg_log_loss"}
    model = wm.LogisticRegressionCV(Cs=Cs, l1_ratios=l1_ratios, tol=1e-10, **shared)
    model.set_params(use_legacy_attributes=False).fit(X, y)
    fits = [[wm.LogisticRegression(C=C, l1_ratio=r, tol=1e-10) for C in Cs] for r in l1_ratios]
    scores = np.array([[cross_val_score(fit, X, y, **shared) for fit in row] for row in fits])
    assert_allclose(model.scores_, np.moveaxis(scores, 2, 0), atol=1e-4)
    j, k = np.unravel_index(scores.sum(axis=2).argmax(), scores.shape[:2])
    assert (model.l1_ratio_, model.C_) == (l1_ratios[j], Cs[k])
    assert_allclose(model.predict_proba(X), fits[j][k].fit(X, y).predict_proba(X), atol=1e-4)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("refit", [True, False])
@pytest.mark.parametrize("is_legacy", [True, False])
def test_the_attributes_are_those_of_scikit_learn(noisy, n_classes, refit, is_legacy):
    X, y = noisy(90, 5, n_classes)
    params = {"Cs": [0.01, 1], "cv": 3, "scoring": "neg_log_loss", "class_weight": "balanced"}
    params |= {"refit": refit, "use_legacy_attributes": is_legacy, "tol": 1e-10, "l1_ratios": [0]}
    ours = wm.LogisticRegressionCV(**params).fit(X, y)
    # From 1.10, scikit-learn would weight the held-out scores by class.
    params["scoring"] = lambda model, X, y, sample_weight=None: -log_loss(y, model.predict_proba(X))
    theirs = linear_model.LogisticRegressionCV(**params, max_iter=1000).fit(X, y)
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    for name in ("C_", "Cs_", "l1_ratio_", "coef_", "intercept_", "scores_", "coefs_paths_"):
        values = [getattr(model, name) for model in (ours, theirs)]
        if isinstance(values[1], dict):
            assert list(values[0]) == list(values[1])
            values = [list(value.values()) for value in values]
        assert np.shape(values[0]) == np.shape(values[1])
        assert_allclose(*values, atol=1e-4, err_msg=name)


def test_a_class_may_be_absent_from_a_fold():
    X, y = np.arange(12.0)[:, None], np.repeat(list("abc"), 4)
    model = wm.LogisticRegressionCV(Cs=2, cv=KFold(3)).fit(X, y)
    assert_equal(model.scores_["a"], np.zeros((3, 2)))
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    scores = model.set_params(scoring="neg_log_loss").fit(X, y).scores_["a"]
    assert_allclose(scores, np.log(np.finfo(float).eps))


def test_a_penalty_that_contradicts_the_ratios_is_refused(noisy):
    with pytest.raises(InputError, match="contradicts l1_ratios"):
        wm.LogisticRegressionCV(penalty="l1", l1_ratios=[0.5]).fit(*noisy())


@pytest.mark.parametrize(
    ("cls", "names"),
    [
        (wm.LassoCV, ["alpha_", "alphas_", "mse_path_"]),
        (wm.LogisticRegressionCV, ["C_", "Cs_", "scores_", "coefs_paths_", "n_iter_"]),
    ],
)
def test_the_search_is_saved(noisy, cls, names, tmp_path):
    model = cls(cv=2).fit(*noisy())
    wm.save(model, tmp_path / "model.wm")
    loaded = wm.load(tmp_path / "model.wm")
    for name in names:
        assert_equal(getattr(loaded, name), getattr(model, name))

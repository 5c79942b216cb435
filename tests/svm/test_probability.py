"""Platt's sigmoids and pairwise coupling, and `probability=True`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.datasets import make_classification
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV

import widemargin
from widemargin import SVC, InputError, NuSVC
from widemargin.svm.probability import Sigmoids, fit_sigmoids


def make_data(n_samples, n_classes, **options):
    return make_classification(
        n_samples, 8, n_informative=5, n_classes=n_classes, flip_y=0.1, random_state=0, **options
    )


def test_coupling_recovers_probabilities_whose_pairs_agree():
    p = np.random.default_rng(0).dirichlet(np.ones(5), 20)
    i, j = np.triu_indices(5, 1)
    sigmoids = Sigmoids(np.full(10, -1.0), np.zeros(10))
    assert_allclose(sigmoids.probabilities(np.log(p[:, i] / p[:, j])), p, atol=1e-10)


def test_the_sigmoid_that_drew_the_labels_is_found():
    rng = np.random.default_rng(0)
    f = rng.normal(size=50_000)
    codes = (rng.random(len(f)) > expit(2 * f - 1)).astype(int)
    sigmoids = fit_sigmoids(f[:, None], codes, np.ones(len(f)))
    assert_allclose([sigmoids.A[0], sigmoids.B[0]], [-2, 1], atol=0.1)


def test_decision_values_that_mislead_give_the_shares_of_the_classes():
    codes = np.repeat([0, 1], [300, 100])
    sigmoids = fit_sigmoids(codes[:, None] - 0.5, codes, np.ones(400))
    assert sigmoids.A[0] < 0
    assert_allclose(sigmoids.probabilities(np.array([[1.0]])), [[0.75, 0.25]], atol=0.01)


@pytest.mark.parametrize("cls", [SVC, NuSVC])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_probabilities_are_calibrated_and_agree_with_the_labels(cls, n_classes, tmp_path):
    X, y = make_data(3000, n_classes)
    model = cls(probability=True, gamma=0.3).fit(X[:600], y[:600])
    X, y = X[600:], y[600:]
    p = model.predict_proba(X)
    assert_allclose(p.sum(axis=1), 1)
    assert_array_equal(p.argmax(axis=1), model.predict(X))
    assert p.max(axis=1).mean() == pytest.approx(model.score(X, y), abs=0.1)
    assert log_loss(y, p) < 0.75 * np.log(n_classes)
    assert_allclose(model.predict_log_proba(X), np.log(p))
    widemargin.save(model, tmp_path / "model.wm")
    assert_array_equal(widemargin.load(tmp_path / "model.wm").predict_proba(X), p)


def test_A_and_B_have_libsvms_signs():
    X, y = make_data(200, 2)
    model = SVC(probability=True).fit(X, y)
    first = 1 / (1 + np.exp(-model.probA_ * model.decision_function(X) + model.probB_))
    assert_allclose(model.predict_proba(X)[:, 0], first)


@pytest.mark.parametrize("cls", [SVC, NuSVC])
@pytest.mark.parametrize("sizes", [(1, 1), (2, 2, 2), (2, 5, 6)])
def test_classes_with_few_rows(cls, sizes):
    y = np.arange(len(sizes)).repeat(sizes)
    X = (10 * y + np.arange(len(y)) / 10)[:, None]
    model = cls(probability=True).fit(X, y)
    assert_array_equal(model.predict_proba(X).argmax(axis=1), y)


def test_the_largest_feasible_nu_is_feasible_in_every_fold():
    y = np.repeat([0, 1], [7, 13])
    assert NuSVC(nu=0.7, probability=True).fit(np.arange(20)[:, None], y).probA_[0] < 0


def test_class_weights_still_decide_the_labels():
    X, y = make_data(400, 2, weights=[0.9])
    model = SVC(class_weight="balanced")
    labels = model.fit(X, y).predict(X)
    assert_array_equal(model.set_params(probability=True).fit(X, y).predict(X), labels)
    assert model.predict_proba(X)[:, 1].mean() < labels.mean()


def test_other_solvers_and_a_precomputed_kernel_give_the_same_probabilities():
    X, y = make_data(200, 3)
    expected = SVC(probability=True, gamma=0.1).fit(X, y).predict_proba(X)
    gram = rbf_kernel(X, gamma=0.1)
    for params, data in [
        ({"kernel": "precomputed"}, gram),
        ({"kernel": "precomputed", "max_time": 1e3}, gram),
        ({"solver": "low_rank", "max_gap": 1e-3}, X),
    ]:
        model = SVC(probability=True, gamma=0.1, **params).fit(data, y)
        assert_allclose(model.predict_proba(data), expected, atol=0.1)


def test_probabilities_must_be_asked_for_before_the_fit():
    X, y = make_data(60, 3)
    model = SVC().fit(X, y)
    assert not hasattr(model, "predict_proba")
    assert model.probA_.size == 0
    with pytest.raises(NotFittedError, match="probability=False"):
        model.set_params(probability=True).predict_proba(X)
    with pytest.raises(InputError, match="multi_class"):
        model.set_params(multi_class="ovr").fit(X, y)


@pytest.mark.parametrize("cls", [SVC, NuSVC])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_folds_that_share_kernel_blocks_give_the_sigmoids_of_separate_fits(
    cls, n_classes, class_weight
):
    X, y = make_data(150, n_classes)
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    shared, separate = (
        cls(probability=True, class_weight=class_weight, tol=1e-8, max_time=max_time)
        for max_time in (None, 1000)
    )
    shared.fit(X, y, weights)
    separate.fit(X, y, weights)
    assert_allclose([shared.probA_, shared.probB_], [separate.probA_, separate.probB_], atol=1e-5)


def test_grid_search_scores_the_labels_that_the_probabilities_give():
    X, y = make_data(150, 3, weights=[0.6, 0.2])
    model, grid = SVC(probability=True, gamma=0.1), {"C": [0.01, 1]}
    ours = widemargin.grid_search(model, grid, X, y, cv=3).cv_results_["mean_test_score"]
    assert_allclose(ours, GridSearchCV(model, grid, cv=3).fit(X, y).cv_results_["mean_test_score"])
    by_votes = widemargin.grid_search(SVC(gamma=0.1), grid, X, y, cv=3)
    assert ours[0] != by_votes.cv_results_["mean_test_score"][0]

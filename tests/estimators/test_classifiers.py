"""What must hold for every classifier."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import KFold

import widemargin
from widemargin import InputError
from widemargin.estimators.classifier import Classifier

EXPORTS = [getattr(widemargin, name) for name in widemargin.__all__]
CLASSIFIERS = [cls for cls in EXPORTS if isinstance(cls, type) and issubclass(cls, Classifier)]


@pytest.fixture(params=CLASSIFIERS)
def make(request, tight):
    return partial(request.param, **tight(request.param))


def test_class_weights_equal_sample_weights(make, noisy):
    if "nu" in make().get_params():
        pytest.skip("nu is a share of the rows, which class weights leave as it is")
    X, y = noisy(120, 6, 3)
    if "class_weight" not in make().get_params():
        pytest.skip("it has no class_weight")
    if "Cs" in make().get_params():  # sample weights also count in the held-out scores
        make = partial(make, Cs=[1.0])
    # gamma="scale" would depend on the sample weights, and not on the class weights.
    gamma = {"gamma": 0.2} if "gamma" in make().get_params() else {}
    by_class = make(class_weight={1: 5}, **gamma).fit(X, y)
    by_row = make(**gamma).fit(X, y, np.where(y == 1, 5, 1))
    assert_allclose(by_class.decision_function(X), by_row.decision_function(X), atol=1e-4)


def test_a_class_of_weight_zero_keeps_its_column_and_is_never_predicted(make):
    X = [[0], [1], [4], [5], [8], [9]]
    y = list("AABBCC")
    model = make().fit(X, y, [1, 1, 0, 0, 1, 1])
    grid = np.linspace(-20, 20, 81)[:, None]
    assert model.decision_function(grid).shape == (81, 3)
    assert set(model.predict(grid)) == {"A", "C"}


def test_the_order_of_two_rows_does_not_change_the_sign(make):
    if "cv" in make().get_params():
        pytest.skip("two rows make no folds")
    for X, y in [([[0], [1]], ["a", "b"]), ([[1], [0]], ["b", "a"])]:
        assert_array_equal(np.sign(make().fit(X, y).decision_function([[0], [1]])), [-1, 1])


def test_a_continuous_target_is_refused_wherever_its_fraction_is(make):
    with pytest.raises(ValueError, match="Unknown label type: continuous"):
        make().fit([[0], [1], [2]], [0.0, 1.0, 1.5])


def test_one_class_and_too_many_are_refused(make):
    if make.func is not widemargin.AdaBoostClassifier:  # as in scikit-learn
        with pytest.raises(InputError, match="only one class, 'a'"):
            make().fit([[0], [1]], ["a", "a"])
    with pytest.raises(InputError, match=r"47,000 distinct.*regression"):
        make().fit(np.ones((47_000, 1)), np.arange(47_000))


@pytest.mark.parametrize("n_classes", [3, 4])
@pytest.mark.parametrize(
    "model",
    [
        widemargin.LogisticRegression(),
        widemargin.SGDClassifier("log_loss"),
        widemargin.AdaBoostClassifier(),
        widemargin.AdaBoostClassifier(algorithm="MH"),
    ],
    ids=repr,
)
def test_a_class_of_weight_zero_has_no_probability(model, noisy, n_classes):
    X, y = noisy(200, 6, n_classes)
    probabilities = clone(model).fit(X, y, y != 1).predict_proba(X)
    assert not probabilities[:, 1].any()
    without = clone(model).fit(X[y != 1], y[y != 1])
    assert_allclose(probabilities.sum(axis=1), 1)
    assert (
        np.mean(
            without.classes_.take(without.predict_proba(X).argmax(axis=1))
            == probabilities.argmax(axis=1)
        )
        > 0.8
    )


@pytest.mark.parametrize("cls", [widemargin.LinearSVC, widemargin.LogisticRegression])
def test_a_path_copes_with_a_class_of_weight_zero(cls, noisy):
    X, y = noisy(200, 6, 4)
    folds = list(KFold(3).split(X))
    path = widemargin.regularisation_path(
        cls(tol=1e-8), X, y, [0.1, 1, 10], cv=folds, sample_weight=y != 1
    )
    without = widemargin.regularisation_path(
        cls(tol=1e-8), X[y != 1], y[y != 1], [0.1, 1, 10], cv=None
    )
    assert_allclose(path.structural_risk, without.structural_risk, rtol=1e-6)
    assert_allclose(path.empirical_error, without.empirical_error, atol=0.01)
    assert (path.cv_error < 0.6).all()


@pytest.mark.parametrize("multi_class", ["ovo", "ovr"])
def test_a_grid_search_copes_with_a_class_of_weight_zero(multi_class):
    y = np.arange(60) % 3
    svm = widemargin.SVC(multi_class=multi_class)
    search = widemargin.grid_search(svm, {"C": [1, 10]}, y[:, None], y, sample_weight=y != 1)
    assert search.best_score_ == 1

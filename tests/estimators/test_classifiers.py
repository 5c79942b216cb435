"""What must hold for every classifier."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

import widemargin
from widemargin import InputError
from widemargin.estimators.classifier import Classifier

EXPORTS = [getattr(widemargin, name) for name in widemargin.__all__]
CLASSIFIERS = [cls for cls in EXPORTS if isinstance(cls, type) and issubclass(cls, Classifier)]


@pytest.fixture(params=CLASSIFIERS)
def make(request, tight):
    return partial(request.param, **tight(request.param))


def test_class_weights_equal_sample_weights(make, noisy):
    X, y = noisy(120, 6, 3)
    if "class_weight" not in make().get_params():
        pytest.skip("it has no class_weight")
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
    for X, y in [([[0], [1]], ["a", "b"]), ([[1], [0]], ["b", "a"])]:
        assert_array_equal(np.sign(make().fit(X, y).decision_function([[0], [1]])), [-1, 1])


def test_a_continuous_target_is_refused_wherever_its_fraction_is(make):
    with pytest.raises(ValueError, match="Unknown label type: continuous"):
        make().fit([[0], [1], [2]], [0.0, 1.0, 1.5])


def test_one_class_and_too_many_are_refused(make):
    with pytest.raises(InputError, match="only one class, 'a'"):
        make().fit([[0], [1]], ["a", "a"])
    with pytest.raises(InputError, match=r"47,000 distinct.*regression"):
        make().fit(np.ones((47_000, 1)), np.arange(47_000))


def test_predicting_after_a_failed_refit_with_other_features_is_refused(make, noisy):
    model = make().fit(*noisy(120, 6))
    X, y = noisy(120, 8)
    with pytest.raises(InputError):
        model.fit(X, 0 * y)
    with pytest.raises(NotFittedError):
        model.predict(X)

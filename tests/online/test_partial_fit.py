import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from widemargin import InputError, Perceptron, SGDClassifier, SGDRegressor, Winnow, load, save

CLASSIFIERS = [Perceptron, Winnow, SGDClassifier]


@pytest.mark.parametrize("estimator_class", CLASSIFIERS)
def test_several_batches_equal_one(noisy, estimator_class):
    X, y = noisy(120, 6, 3)
    params = {"shuffle": False, "eta0": 0.1}
    whole = estimator_class(**params).partial_fit(X, y)
    batched = estimator_class(**params)
    for part in np.split(np.arange(120), [1, 50]):
        batched.partial_fit(X[part], y[part], classes=[0, 1, 2])
    assert_array_equal(batched.coef_, whole.coef_)


@pytest.mark.parametrize("estimator_class", [*CLASSIFIERS, SGDRegressor])
def test_saving_and_rows_of_weight_zero_change_nothing(noisy, estimator_class, tmp_path):
    X, y = noisy(120, 6, 3)
    params = {"average": True, "penalty": "elasticnet"} if "SGD" in estimator_class.__name__ else {}
    uninterrupted = (
        estimator_class(**params).partial_fit(X[:60], y[:60]).partial_fit(X[60:], y[60:])
    )
    save(estimator_class(**params).partial_fit(X[:60], y[:60]), tmp_path / "model.wm")
    resumed = load(tmp_path / "model.wm").partial_fit(X[:5], y[:5] + 7, sample_weight=np.zeros(5))
    resumed.partial_fit(X[50:], y[50:], sample_weight=np.arange(70) >= 10)
    assert_array_equal(resumed.coef_, uninterrupted.coef_)


@pytest.mark.parametrize("estimator_class", CLASSIFIERS)
@pytest.mark.parametrize("arrival", ["abc", "cba", "bac", "bca"])
def test_classes_may_first_appear_in_any_batch(estimator_class, arrival):
    rows = dict(zip("abc", np.eye(3), strict=True))
    model = estimator_class()
    for count in (1, 2, 3):
        labels = list(arrival[:count])
        for _ in range(10):
            model.partial_fit([rows[label] for label in labels], labels)
        assert model.predict([rows[label] for label in labels]).tolist() == labels
    assert model.decision_function(np.eye(3)).shape == (3, 3)


@pytest.mark.parametrize("estimator_class", CLASSIFIERS)
def test_a_third_class_keeps_what_was_learnt_of_two(noisy, estimator_class):
    X, y = noisy()
    model = estimator_class().fit(X, 2 * y)
    before = model.partial_fit(X[:1], [0]).decision_function(X)
    model._add_classes(np.arange(3))
    assert_allclose(
        model.online_model_.to_linear_model().scores(X)[:, [0, 2]],
        np.column_stack([-before, before]),
    )


@pytest.mark.parametrize(("first", "second"), [("last", "average"), ("average", "last")])
def test_averaging_cannot_be_switched_in_mid_stream(noisy, first, second):
    X, y = noisy(40, 3)
    model = Perceptron(keep=first).partial_fit(X, y).set_params(keep=second)
    with pytest.raises(InputError, match=f"cannot change keep to '{second}'"):
        model.partial_fit(X, y)

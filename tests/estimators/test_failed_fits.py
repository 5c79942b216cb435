"""A fit that fails changes nothing, and numbers too extreme to compute with are refused."""

import pickle
import warnings

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning, NotFittedError

import widemargin
from widemargin import InputError, SGDClassifier, SGDRegressor
from widemargin.online.model import OnlineModel

EXPORTS = [getattr(widemargin, name) for name in widemargin.__all__]
ESTIMATORS = [cls for cls in EXPORTS if hasattr(cls, "fit")]
ONLINE = [cls for cls in ESTIMATORS if hasattr(cls, "partial_fit")]
SCALES = ["C", "alpha", "gamma", "epsilon", "eta0", "margin", "learning_rate"]


def data_for(cls, noisy, n_features, n_classes):
    X, y = noisy(60, n_features, n_classes)
    if cls is widemargin.TextFeatures:
        return pl.DataFrame({f"text {n_features}": [f"word{k}" for k in y]}), y
    return pl.DataFrame(X), y


@pytest.mark.parametrize("cls", ESTIMATORS)
def test_an_interrupt_at_any_assignment_leaves_the_last_fit(cls, noisy, monkeypatch):
    old, new = data_for(cls, noisy, 4, 2), data_for(cls, noisy, 6, 3)
    model = cls().fit(*old)
    before = vars(model).copy()
    countdown = 0

    def assign(self, name, value):
        nonlocal countdown
        object.__setattr__(self, name, value)
        countdown -= 1
        if countdown == 0:
            raise KeyboardInterrupt

    monkeypatch.setattr(cls, "__setattr__", assign)
    for n_assignments in range(1, 100):
        countdown = n_assignments
        try:
            getattr(model, "fit_transform", model.fit)(*new)
        except KeyboardInterrupt:
            assert vars(model).keys() == before.keys()
            assert all(vars(model)[name] is before[name] for name in before)
        else:
            break
    assert n_assignments > 2


def test_a_refit_on_bad_input_leaves_the_old_labels():
    knn = widemargin.KNeighborsClassifier(1)
    with pytest.raises(InputError, match="NaN at row 1"):
        knn.fit([[0], [np.nan]], ["ham", "spam"])
    with pytest.raises(NotFittedError):
        knn.predict([[0]])
    knn.fit([[0], [1]], ["cat", "dog"])
    with pytest.raises(InputError, match="NaN at row 1"):
        knn.fit([[0], [np.nan]], ["ham", "spam"])
    assert knn.predict([[0], [1]]).tolist() == ["cat", "dog"]


@pytest.mark.parametrize(
    "model",
    [
        *(cls() for cls in ONLINE),
        SGDClassifier(penalty="elasticnet", average=True, eta0=1, alpha=3),
    ],
    ids=repr,
)
@pytest.mark.parametrize("n_features", [5, 5000])
@pytest.mark.parametrize("n_classes_before", [1, 3])
def test_an_interrupted_batch_is_undone(model, n_features, n_classes_before, monkeypatch):
    model = pickle.loads(pickle.dumps(model))
    X = sparse.random_array((12, n_features), density=3 / n_features, rng=0, format="csr")
    model.partial_fit(X, np.arange(12) % n_classes_before)
    before = pickle.dumps(vars(model))
    learn = OnlineModel.learn

    def learn_and_interrupt(*args):
        learn(*args)
        raise KeyboardInterrupt

    monkeypatch.setattr(OnlineModel, "learn", learn_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.partial_fit(X[:6], np.arange(1, 7) % 3)
    assert pickle.dumps(vars(model)) == before


def test_a_batch_that_overflows_is_refused_and_undone(noisy):
    X, y = noisy()
    sgd = SGDRegressor(eta0=0.01).partial_fit(X, y)
    before = sgd.online_model_.to_linear_model().coef[0]
    with pytest.raises(InputError, match="overflowed"):
        sgd.partial_fit(1e9 * X, y)
    assert_array_equal(sgd.coef_, before)


@pytest.mark.parametrize("value", [1e300, 1e-300])
@pytest.mark.parametrize(
    ("cls", "name"),
    [
        (cls, name)
        for cls in ESTIMATORS
        for name, default in cls().get_params().items()
        if name in SCALES and not (name == "learning_rate" and isinstance(default, str))
    ],
)
def test_an_extreme_parameter_is_refused_by_name(cls, name, value, noisy):
    with pytest.raises(InputError, match=f"{name}=.* to compute with"):
        cls(**{name: value}).fit(*noisy())


@pytest.mark.parametrize("cls", [cls for cls in ESTIMATORS if "max_time" in cls().get_params()])
def test_extreme_weights_and_targets_are_refused(cls, noisy):
    X, y = noisy()
    for weight in (1e300, 1e-300):
        with pytest.raises(InputError, match=r"sample_weight.* to compute with"):
            cls().fit(X, y, weight)
    if "class_weight" in cls().get_params():
        with pytest.raises(InputError, match=r"class_weight.* to compute with"):
            cls(class_weight={1: 1e300}).fit(X, y)
    if not hasattr(cls, "decision_function"):
        with pytest.raises(InputError, match="y reaches"):
            cls().fit(X, 1e200 * y)


@pytest.mark.parametrize("cls", [cls for cls in ESTIMATORS if "C" in cls().get_params()])
def test_numbers_that_overflow_only_together_are_not_fitted_silently(cls, noisy):
    X, y = noisy()
    with warnings.catch_warnings(action="error"), pytest.raises((InputError, ConvergenceWarning)):
        cls(C=1e100, max_iter=50).fit(1e60 * X, y, 1e100)


@pytest.mark.parametrize("cls", [SGDClassifier, SGDRegressor])
def test_sgd_says_when_it_has_diverged(cls, noisy):
    loss = "hinge" if cls is SGDClassifier else "absolute_error"
    with pytest.warns(ConvergenceWarning, match="diverged"):
        assert (
            not cls(loss, learning_rate="constant", eta0=1e30).fit(*noisy()).certificate_.converged
        )


@pytest.mark.parametrize("cls", [*ONLINE, widemargin.ThresholdNetwork, widemargin.KernelRegressor])
def test_tiny_weights_do_not_matter_to_a_learner_without_C(cls, noisy):
    X, y = noisy()
    assert cls().fit(X, y, 2.0**-100).score(X, y) == pytest.approx(cls().fit(X, y).score(X, y))


def test_sgd_is_converged_only_within_the_gap(noisy):
    X, y = noisy(600)
    near = SGDClassifier("log_loss", alpha=0.1, average=True, n_iter_no_change=30).fit(X, y)
    far = SGDClassifier(learning_rate="constant", eta0=1e-20).fit(X, y)
    assert (near.certificate_.converged, far.certificate_.converged) == (True, False)

"""Parameters take effect when they do in scikit-learn, and n_jobs reaches every prediction."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import widemargin as wm
from widemargin.numerics import threads


@pytest.mark.parametrize(
    ("model", "change", "method"),
    [
        (wm.KNeighborsClassifier(), {"n_neighbors": 1}, "predict_proba"),
        (
            wm.KNeighborsClassifier("auto"),
            {"n_neighbors": 4, "weights": "distance"},
            "predict_proba",
        ),
        (wm.KNeighborsRegressor(), {"weights": "distance"}, "predict"),
        (wm.KNeighborsRegressor(), {"n_neighbors": 2}, "kneighbors"),
        (wm.NearestNeighbors(), {"n_neighbors": 2}, "kneighbors"),
        (wm.KernelRegressor(), {"bandwidth": 7}, "predict"),
        (wm.SVC(), {"decision_function_shape": "ovo"}, "decision_function"),
        (wm.SVC(), {"break_ties": True}, "predict"),
    ],
    ids=repr,
)
def test_a_parameter_of_prediction_applies_without_a_refit(model, change, method, noisy, tmp_path):
    X, y = noisy(120, 6, 4)
    queries = X + 0.3
    expected = getattr(clone(model).set_params(**change).fit(X, y), method)(queries)
    changed = clone(model).fit(X, y).set_params(**change)
    assert_array_equal(getattr(changed, method)(queries), expected)
    wm.save(changed, tmp_path / "model.wm")
    assert_array_equal(getattr(wm.load(tmp_path / "model.wm"), method)(queries), expected)


@pytest.mark.parametrize(
    ("model", "change"),
    [
        (wm.KNeighborsClassifier(), {"n_neighbors": "auto"}),
        (wm.KNeighborsClassifier(), {"weights": "far"}),
        (wm.SVC(), {"break_ties": "yes"}),
        (wm.LinearSVC(), {"n_jobs": 0}),
    ],
    ids=repr,
)
def test_a_parameter_that_cannot_apply_without_a_refit_is_refused_by_name(model, change, noisy):
    X, y = noisy(120, 6, 3)
    with pytest.raises(wm.InputError, match=next(iter(change))):
        clone(model).fit(X, y).set_params(**change).predict(X)


@pytest.mark.parametrize(("first", "then"), [("ovr", "code"), ("code", "ovr")])
def test_a_parameter_of_the_fit_does_not_change_predictions(first, then, noisy):
    X, y = noisy(120, 6, 4)
    model = wm.Perceptron(multi_class=first).fit(X, y)
    expected = model.predict(X)
    assert_array_equal(model.set_params(multi_class=then).predict(X), expected)
    with pytest.raises(wm.InputError, match="multi_class"):
        model.partial_fit(X, y)


@pytest.mark.parametrize("cls", [wm.SGDClassifier, wm.SGDRegressor, wm.Perceptron])
def test_a_learning_rate_set_between_batches_applies(cls, noisy):
    X, y = noisy()
    model = cls(**({"keep": "last"} if cls is wm.Perceptron else {})).partial_fit(X, y)
    before = model.coef_
    assert_allclose(model.set_params(eta0=1e-15).partial_fit(X, 1 - y).coef_, before, atol=1e-9)


def test_a_change_that_the_training_state_cannot_take_is_refused(noisy):
    X, y = noisy()
    with pytest.raises(wm.InputError, match="L1 penalty"):
        wm.SGDClassifier().partial_fit(X, y).set_params(penalty="l1").partial_fit(X, y)


@pytest.mark.parametrize("cls", [wm.LogisticRegression, wm.LinearSVC])
@pytest.mark.parametrize(("penalty", "l1_ratio", "meant"), [("l2", 1, 0), ("l1", 0.5, 1)])
def test_a_named_penalty_overrules_l1_ratio_with_a_warning(cls, penalty, l1_ratio, meant, noisy):
    X, y = noisy()
    with pytest.warns(UserWarning, match="Inconsistent values") as caught:
        model = cls(penalty, l1_ratio=l1_ratio).fit(X, y)
    assert caught[0].filename == __file__
    assert_array_equal(model.coef_, cls(l1_ratio=meant).fit(X, y).coef_)


@pytest.mark.parametrize("l1_ratio", [1, None])
def test_sgd_uses_l1_ratio_only_for_the_elastic_net(l1_ratio, noisy):
    X, y = noisy()
    expected = wm.SGDClassifier().fit(X, y).coef_
    assert_array_equal(wm.SGDClassifier(penalty="l2", l1_ratio=l1_ratio).fit(X, y).coef_, expected)


@pytest.fixture
def pool_sizes(monkeypatch):
    """The sizes of the pools that get threads, on what seems a machine of eight cores."""
    sizes = []
    executor = threads.ThreadPoolExecutor
    monkeypatch.setattr(threads, "_count_cores", lambda: 8)
    monkeypatch.setattr(threads, "_WORK_PER_THREAD", 1)  # threads start only once they have work
    monkeypatch.setattr(
        threads, "ThreadPoolExecutor", lambda n, name: sizes.append(n) or executor(n, name)
    )
    monkeypatch.setattr("widemargin.boosting.scorecard._MIN_THREADED_WORK", 0)
    return sizes


@pytest.mark.parametrize(
    "model",
    [
        wm.SVC(),
        wm.SVR(),
        wm.KNeighborsClassifier(),
        wm.KernelRegressor(),
        wm.AdaBoostClassifier(),
        wm.AdaBoostClassifier(wm.SVC(), n_estimators=2),
    ],
    ids=repr,
)
def test_an_estimator_fits_and_predicts_on_n_jobs_threads(model, noisy, pool_sizes):
    X, y = noisy(300)
    model = clone(model).set_params(n_jobs=3).fit(X, y)
    only_stores_rows = isinstance(model, wm.KNeighborsClassifier)
    assert set(pool_sizes) == (set() if only_stores_rows else {3})
    pool_sizes.clear()
    model.set_params(n_jobs=2).predict(X)
    assert set(pool_sizes) == {2}
    assert threads.count_workers(None) == 8


@pytest.mark.parametrize("learner", ["svm", "knn", "kernel-regression", "adaboost"])
def test_a_trained_model_keeps_to_its_n_jobs(learner, noisy, pool_sizes):
    X, y = noisy(300, 2)
    target = X.sum(axis=1) + y if learner == "kernel-regression" else np.where(y, "a", "b")
    frame = pl.DataFrame(X).with_columns(y=target)
    fixed = {"svm": {"C": 1, "gamma": 1}, "adaboost": {"n_estimators": 5}}.get(learner, {})
    model = wm.train(frame, "y", model=learner, parameters={"n_jobs": 3, **fixed})
    for use in (lambda _: None, model.predict, model.explain):
        use(frame)
        assert set(pool_sizes) == {3}
        pool_sizes.clear()


def test_train_does_not_warn_of_the_penalty_for_each_fold(loans):
    with pytest.warns(UserWarning, match="Inconsistent values") as caught:
        wm.train(loans, loans.columns[-1], parameters={"penalty": "l2", "l1_ratio": 1})
    assert len(caught) == 1

"""Fits to one class, as in a resample without the rare one. They succeed as in scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.ensemble import BaggingClassifier
from sklearn.metrics import roc_auc_score

import widemargin as wm

X = np.random.default_rng(0).normal(size=(24, 3))
QUERIES = 100 * X
WEIGHTED = [
    wm.LogisticRegression(),
    wm.LogisticRegression(class_weight="balanced"),
    wm.LinearSVC(),
    wm.SGDClassifier(),
    wm.SGDClassifier("log_loss", penalty="l1"),
    wm.Perceptron(),
    wm.Perceptron(margin=5, multi_class="code"),
    wm.AdaBoostClassifier(),
    wm.AdaBoostClassifier(algorithm="MH", early_stopping=True),
    wm.AdaBoostClassifier(wm.SVC()),
]


def reloaded(model, tmp_path):
    wm.save(model, tmp_path / "model.wm")
    return wm.load(tmp_path / "model.wm")


@pytest.mark.parametrize(("labels", "only"), [("ab", "a"), ("ab", "b"), ("abc", "b")])
@pytest.mark.parametrize("model", WEIGHTED, ids=repr)
def test_the_only_class_with_weight_is_always_predicted(model, labels, only, tmp_path):
    y = np.resize(list(labels), len(X))
    model = reloaded(clone(model).fit(X, y, y == only), tmp_path)
    assert model.classes_.tolist() == list(labels)
    assert set(model.predict(QUERIES)) == {only}
    if hasattr(model, "predict_proba"):
        assert set(model.classes_[model.predict_proba(QUERIES).argmax(axis=1)]) == {only}
    for name in ("objective", "lower_bound", "training_errors", "training_error"):
        assert getattr(model.certificate_, name, 0) == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize(
    "model",
    [
        wm.KNeighborsClassifier(),
        wm.KNeighborsClassifier("auto"),
        wm.AdaBoostClassifier(),
        wm.AdaBoostClassifier(wm.LinearSVC()),
    ],
    ids=repr,
)
def test_neighbours_and_boosting_take_a_single_label(model, tmp_path):
    model = reloaded(clone(model).fit(X, ["a"] * len(X)), tmp_path)
    assert model.classes_.tolist() == ["a"]
    assert set(model.predict(QUERIES)) == {"a"}
    assert_allclose(model.predict_proba(QUERIES), np.ones((len(X), 1)))


WITHOUT_INTERCEPT = [
    make(fit_intercept=False) for make in (wm.LogisticRegression, wm.SGDClassifier, wm.Perceptron)
]


@pytest.mark.parametrize(
    "model", [*WEIGHTED, *WITHOUT_INTERCEPT, wm.SVC(), wm.NuSVC(), wm.Winnow()], ids=repr
)
def test_too_little_weight_is_refused(model):
    y = np.arange(len(X)) % 2
    with pytest.raises(wm.InputError, match="zero"):
        clone(model).fit(X, y, 0 * y if model in WEIGHTED else y)


@pytest.mark.parametrize(
    "model",
    [wm.LogisticRegression(tol=1e-10), wm.SGDClassifier("log_loss")],
    ids=repr,
)
def test_a_warm_start_recovers_from_one_class(model):
    y = np.arange(len(X)) % 2
    warm = clone(model).set_params(warm_start=True).fit(X, y, y).fit(X, y)
    assert_allclose(warm.predict_proba(X), clone(model).fit(X, y).predict_proba(X), atol=1e-4)


@pytest.mark.parametrize(
    "model", [wm.LogisticRegression(), wm.LinearSVC(), wm.AdaBoostClassifier()], ids=repr
)
def test_members_of_one_class_do_not_swamp_the_scores_of_a_bagged_model(model):
    rows = np.random.default_rng(0).normal(size=(500, 2))
    y = rows[:, 0] > np.sort(rows[:, 0])[-11]
    bagged = BaggingClassifier(model, n_estimators=20, max_samples=0.1, random_state=0).fit(rows, y)
    assert not all(y[sample].any() for sample in bagged.estimators_samples_)
    assert roc_auc_score(y, bagged.decision_function(rows)) > 0.95


@pytest.mark.parametrize("model", ["linear-svm", "logistic", "sgd", "perceptron", "adaboost"])
def test_train_refuses_weight_on_one_class(model, tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("x,w,y\n" + "".join(f"{k % 7},{k % 2},{'ab'[k % 2]}\n" for k in range(60)))
    with pytest.raises(wm.InputError, match="one class"):
        wm.train(path, target="y", model=model, weight="w")
    if model != "adaboost":
        with pytest.raises(wm.InputError, match="one class"):
            wm.train(path, target="y", model=model, parameters={"class_weight": {"a": 0}})

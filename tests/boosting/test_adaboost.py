"""AdaBoost: its split search, bounds, scorecard, weak learners and stopping rules."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn import ensemble
from sklearn.datasets import load_digits, load_iris
from sklearn.dummy import DummyClassifier
from sklearn.tree import DecisionTreeClassifier
from xopen import xopen

from widemargin import (
    SVC,
    AdaBoostClassifier,
    InputError,
    ModelFileError,
    Perceptron,
    load,
    save,
    train,
)

ALGORITHMS = ["SAMME", "MH"]


def awkward_data(seed, n_samples, n_features, n_classes):
    """Make X with ties, zeros, both signs and missing values, random labels, and sample weights."""
    rng = np.random.default_rng(seed)
    shape = (n_samples, n_features)
    X = rng.integers(-3, 4, shape).astype(float)
    is_continuous = rng.random(n_features) < 0.3
    X += is_continuous * rng.random(shape)
    X[rng.random(shape) < 0.3 * rng.integers(0, 2, n_features)] = np.nan
    y = rng.permutation(n_samples) % n_classes
    return X, y, rng.uniform(0.1, 2, n_samples)


def split_criterion(y, sample_weight, goes_right, algorithm):
    """Return a split's weighted error or Gini impurity under SAMME, or its Z under AdaBoost.MH."""
    sides = (goes_right, ~goes_right)
    positive = np.array([np.bincount(y[side], sample_weight[side], y.max() + 1) for side in sides])
    positive = positive / sample_weight.sum()
    if algorithm == "SAMME" and y.max() == 1:
        return 1 - positive.max(axis=1).sum()
    if algorithm == "SAMME":
        return 1 - sum(side @ side / side.sum() for side in positive if side.any())
    negative = (positive.sum(axis=1, keepdims=True) - positive).clip(0)
    return 2 * np.sqrt(positive * negative).mean(axis=1).sum()


def best_criterion(X, y, sample_weight, algorithm):
    """Return the least `split_criterion` of all stumps, with missing values on either side."""
    return min(
        split_criterion(y, sample_weight, goes_right, algorithm)
        for column in X.T
        for threshold in [-np.inf, *np.unique(column[~np.isnan(column)])]
        for goes_right in (column > threshold, ~(column <= threshold))
    )


def test_a_worked_example():
    X = np.arange(10.0)[:, None]
    y = [1, 1, 1, -1, -1, -1, 1, 1, 1, -1]
    model = AdaBoostClassifier(n_estimators=3).fit(X, y)
    trees = model.model_.ensemble
    assert trees.thresholds[trees.roots].tolist() == [2.5, 8.5, 5.5]
    assert_allclose(model.estimator_errors_, [0.3, 0.214286, 0.181818], atol=1e-6)
    assert_allclose(model.estimator_weights_ / 2, [0.423649, 0.649641, 0.752039], atol=1e-6)
    assert list(model.staged_score(X, y))[1:] == [0.7, 1]
    assert model.certificate_.error_bound == pytest.approx(0.580193, abs=1e-6)


def test_the_published_results(data_file):
    training = np.loadtxt(data_file("homework/hw2_adaboost_train.dat"))
    test = np.loadtxt(data_file("homework/hw2_adaboost_test.dat"))
    model = AdaBoostClassifier(n_estimators=300).fit(training[:, :2], training[:, 2])
    test_errors = 1 - np.array(list(model.staged_score(test[:, :2], test[:, 2])))
    assert model.estimator_errors_[0] == pytest.approx(0.24)
    assert model.alphas_[0] == pytest.approx(0.57634, abs=1e-5)
    assert model.history_[0]["Z"] == pytest.approx(0.854166, abs=1e-5)
    assert model.estimator_errors_.min() == pytest.approx(0.178728, abs=1e-6)
    assert model.certificate_.training_error == 0
    assert test_errors[[0, -1]] == pytest.approx([0.29, 0.132])


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@given(
    seed=st.integers(0, 10**6),
    n_samples=st.integers(6, 60),
    n_features=st.integers(1, 5),
    n_classes=st.integers(2, 4),
    container=st.sampled_from([np.asarray, csr_array]),
)
def test_the_first_stump_is_the_best_of_all(
    algorithm, seed, n_samples, n_features, n_classes, container
):
    X, y, sample_weight = awkward_data(seed, n_samples, n_features, n_classes)
    model = AdaBoostClassifier(n_estimators=1, algorithm=algorithm)
    trees = model.fit(container(X), y, sample_weight).model_.ensemble
    goes_right = np.zeros(n_samples, bool)
    if len(trees) and trees.features[0] >= 0:
        column = X[:, trees.features[0]]
        is_above = column > trees.thresholds[0]
        goes_right = np.where(np.isnan(column), trees.missing_goes_right[0], is_above)
    found = split_criterion(y, sample_weight, goes_right, algorithm)
    assert found == pytest.approx(best_criterion(X, y, sample_weight, algorithm), abs=1e-7)


@given(
    seed=st.integers(0, 10**6),
    n_samples=st.integers(10, 80),
    learning_rate=st.sampled_from([0.3, 1, 1.5]),
)
def test_a_later_stump_is_the_best_of_all_although_columns_are_pruned(
    seed, n_samples, learning_rate
):
    X, y, sample_weight = awkward_data(seed, n_samples, 12, 2)
    X[np.random.default_rng(seed).random(X.shape) < np.linspace(0, 0.97, 12)] = 0
    model = AdaBoostClassifier(n_estimators=12, learning_rate=learning_rate)
    *earlier_votes, _ = model.fit(X, y, sample_weight).model_.ensemble.contributions(X)
    scores = sum(earlier_votes, np.zeros((n_samples, 1)))[:, 0]
    last_weights = sample_weight * np.exp(-(2 * y - 1) * scores)
    least_error = best_criterion(X, y, last_weights, "SAMME")
    assert model.estimator_errors_[-1] == pytest.approx(least_error, abs=1e-10)


@pytest.mark.parametrize(("algorithm", "n_classes"), [("SAMME", 2), ("MH", 2), ("MH", 4)])
@given(
    seed=st.integers(0, 10**6),
    n_samples=st.integers(6, 80),
    n_estimators=st.integers(1, 30),
    max_depth=st.integers(1, 3),
    learning_rate=st.floats(0.1, 1.5),
)
def test_the_product_of_the_normalisers_bounds_the_training_error(
    algorithm, n_classes, seed, n_samples, n_estimators, max_depth, learning_rate
):
    X, y, sample_weight = awkward_data(seed, n_samples, 3, n_classes)
    model = AdaBoostClassifier(
        n_estimators=n_estimators,
        max_depth=max_depth,
        algorithm=algorithm,
        learning_rate=learning_rate,
    )
    certificate = model.fit(X, y, sample_weight).certificate_
    assert certificate.training_error == pytest.approx(1 - model.score(X, y, sample_weight))
    assert certificate.hamming_loss <= certificate.error_bound
    product = np.prod([step["Z"] for step in model.history_])
    assert certificate.error_bound == pytest.approx(product, rel=1e-6)
    assert np.abs(model.margins_).max() <= 1 + 1e-12


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_scorecard_equals_the_sum_of_the_stumps(algorithm, n_classes):
    X, y, _ = awkward_data(0, 300, 5, n_classes)
    X_test, _, _ = awkward_data(1, 300, 5, n_classes)
    model = AdaBoostClassifier(n_estimators=200, algorithm=algorithm).fit(X, y)
    *_, decisions = model.staged_decision_function(X_test)
    for container in (np.asarray, csr_array):
        assert_allclose(model.decision_function(container(X_test)), decisions, atol=1e-12)
    *_, probabilities = model.staged_predict_proba(X_test)
    assert_allclose(model.predict_proba(X_test), probabilities)


def test_a_scorecard_names_the_features_and_the_label():
    model = AdaBoostClassifier().fit([[1], [2], [3], [np.nan]], ["good", "good", "bad", "bad"])
    card = model.scorecard(["debts"])
    assert card.columns[2] == "points for good"
    assert card.rows() == [
        ("base", "", 0.5),
        ("debts", "up to 2.5", 0),
        ("debts", "over 2.5", -1),
        ("debts", "missing", -1),
    ]


@pytest.mark.parametrize("value", [1.0, 1.7e9, -5e-324, 1e308])
def test_a_stump_separates_adjacent_floats(value):
    X = [[value], [np.nextafter(value, np.inf)]]
    assert AdaBoostClassifier().fit(X, [0, 1]).predict(X).tolist() == [0, 1]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_deeper_trees_learn_an_interaction_that_stumps_cannot(algorithm):
    X = np.random.default_rng(0).standard_normal((2000, 4))
    y = X[:, 0] * X[:, 2] > 0
    stumps = AdaBoostClassifier(algorithm=algorithm).fit(X[:1000], y[:1000])
    trees = AdaBoostClassifier(max_depth=3, algorithm=algorithm).fit(X[:1000], y[:1000])
    assert stumps.score(X[1000:], y[1000:]) < 0.6
    assert trees.score(X[1000:], y[1000:]) > 0.95
    assert trees.feature_importances_[[0, 2]].sum() > 0.7
    with pytest.raises(InputError, match="stumps"):
        trees.scorecard()


@pytest.mark.parametrize("container", [np.asarray, csr_array])
def test_each_tree_predicts_the_rows_that_it_was_credited_with(container):
    X, y, weights = awkward_data(0, 300, 5, 3)
    model = AdaBoostClassifier(n_estimators=5, max_depth=3).fit(X, y, weights)
    for tree, error in zip(model.estimators_, model.estimator_errors_, strict=True):
        is_wrong = tree.scores(container(X)).argmax(axis=1) != y
        assert error == pytest.approx(np.average(is_wrong, weights=weights))
        weights[is_wrong] *= 2 * (1 - error) / error


def test_a_stump_has_the_importance_of_its_own_feature_alone(noisy):
    model = AdaBoostClassifier(n_estimators=10).fit(*noisy())
    stumps = model.model_.ensemble
    importances = [tree.feature_importances() for tree in model.estimators_]
    assert_array_equal(importances, np.eye(6)[stumps.features[stumps.roots]])


def test_with_many_classes_the_stumps_are_scikit_learns(noisy):
    X, y = noisy(300, 6, 5)
    ours = AdaBoostClassifier(n_estimators=15).fit(X, y)
    theirs = ensemble.AdaBoostClassifier(n_estimators=15, random_state=0).fit(X, y)
    assert_allclose(ours.estimator_errors_, theirs.estimator_errors_)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-12)


def test_threads_that_share_a_bound_find_the_same_stumps(noisy):
    X, y = noisy(15_000, 20, 4)
    one, three = (AdaBoostClassifier(n_estimators=8, n_jobs=n).fit(X, y) for n in (1, 3))
    assert_array_equal(one.model_.ensemble.thresholds, three.model_.ensemble.thresholds)


def test_mh_is_far_better_than_samme_on_many_classes():
    X, y = load_digits(return_X_y=True)

    def accuracy(algorithm):
        return AdaBoostClassifier(algorithm=algorithm).fit(X[::2], y[::2]).score(X[1::2], y[1::2])

    assert accuracy("MH") > max(0.9, accuracy("SAMME") + 0.1)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_boosting_scikit_learns_stump_gives_scikit_learns_model(noisy, n_classes):
    X, y = noisy(300, 6, n_classes)
    stump = DecisionTreeClassifier(max_depth=1)
    params = {"n_estimators": 15, "learning_rate": 0.7, "random_state": 0}
    ours = AdaBoostClassifier(stump, **params).fit(X, y)
    theirs = ensemble.AdaBoostClassifier(stump, **params).fit(X, y)
    for name in ("estimator_weights_", "estimator_errors_", "feature_importances_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name))
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-12)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X))


@pytest.mark.parametrize("weak_learner", [Perceptron(max_iter=3, tol=None), SVC(C=0.3)])
def test_our_own_estimators_can_be_boosted_and_saved(noisy, weak_learner, tmp_path):
    X, _ = noisy(300)
    y = np.digitize(np.abs(X[:, 0] + X[:, 1]), [0.3, 1.2])
    model = AdaBoostClassifier(weak_learner, n_estimators=20).fit(X, y)
    assert len(model.estimators_) > 1

    # Replay SAMME's weight updates from each weak learner's mistakes.
    weights = np.ones(len(y))
    for fitted, error in zip(model.estimators_, model.estimator_errors_, strict=True):
        is_wrong = fitted.scores(X).argmax(axis=1) != y
        assert error == pytest.approx(np.average(is_wrong, weights=weights))
        weights[is_wrong] *= 2 * (1 - error) / error

    save(model, tmp_path / "model.wm")
    loaded = load(tmp_path / "model.wm")
    assert_array_equal(loaded.decision_function(X), model.decision_function(X))
    assert repr(loaded) == repr(model)


def test_saving_another_librarys_weak_learner_is_refused_by_name(noisy, tmp_path):
    model = AdaBoostClassifier(DecisionTreeClassifier()).fit(*noisy())
    with pytest.raises(ModelFileError, match="DecisionTreeClassifier"):
        save(model, tmp_path / "model.wm")


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_warm_start_equals_a_single_fit(noisy, algorithm, n_classes):
    X, y = noisy(120, 6, n_classes)
    cold = AdaBoostClassifier(n_estimators=25, algorithm=algorithm).fit(X, y)
    warm = AdaBoostClassifier(n_estimators=10, algorithm=algorithm, warm_start=True).fit(X, y)
    warm.set_params(n_estimators=25).fit(X, y)
    assert_allclose(warm.decision_function(X), cold.decision_function(X), atol=1e-12)
    with pytest.raises(InputError, match="at least the 25"):
        warm.set_params(n_estimators=5).fit(X, y)


def test_early_stopping_keeps_the_rounds_up_to_the_best(noisy):
    model = AdaBoostClassifier(n_estimators=5000, early_stopping=True).fit(*noisy(1000))
    errors = [step["held_out_error"] for step in model.history_]
    assert model.certificate_.stop_reason == "validation"
    assert len(model.estimators_) == np.argmin(errors) + 1


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("learning_rate", [3, 1000])
def test_a_high_learning_rate_gives_a_finite_model(algorithm, learning_rate):
    X, y = load_iris(return_X_y=True)
    model = AdaBoostClassifier(n_estimators=30, learning_rate=learning_rate, algorithm=algorithm)
    assert np.isfinite(model.fit(X, y).predict_proba(X)).all()


def test_a_perfect_weak_learner_outvotes_the_earlier_rounds():
    X = np.random.default_rng(0).standard_normal((50, 2))
    model = AdaBoostClassifier(n_estimators=20, warm_start=True).fit(X, X[:, 0] + X[:, 1] < 0)
    y = X[:, 0] > 0
    model.set_params(n_estimators=30).fit(X, y)
    assert model.certificate_.stop_reason == "converged"
    assert model.certificate_.rounds == 21
    assert model.score(X, y) == 1


@pytest.mark.parametrize(
    ("weak_learner", "X", "y", "majority"),
    [
        (None, [[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1], 0),
        (DummyClassifier(strategy="constant", constant=0), [[0]] * 3, [0, 1, 1], 1),
    ],
    ids=["no edge", "negative edge"],
)
def test_a_useless_first_weak_learner_gives_the_majority_class(weak_learner, X, y, majority):
    model = AdaBoostClassifier(weak_learner).fit(X, y)
    assert model.certificate_.stop_reason == "useless_learner"
    assert (model.predict(X) == majority).all()


@pytest.mark.parametrize(
    ("name", "target", "min_auc"),
    [
        ("credit/UCI_Credit_Card.csv.xz", "default.payment.next.month", 0.778),
        ("credit/cs-training.csv.xz", "SeriousDlqin2yrs", 0.852),
    ],
)
def test_train_on_credit_data(data_file, fifths, name, target, min_auc, tmp_path):
    training, test = fifths(data_file(name), header=True)
    save(train(training, target, model="adaboost"), tmp_path / "model.wm")
    assert load(tmp_path / "model.wm").evaluate(test).roc_auc >= min_auc


def test_train_on_adult(data_file):
    path = data_file("credit/adult.data.xz")
    model = train(path, model="adaboost", parameters={"n_estimators": 200})
    test_labels = {"<=50K.": "<=50K", ">50K.": ">50K"}
    assert model.evaluate(data_file("credit/adult.test.xz"), map_label=test_labels).roc_auc >= 0.905


def test_train_on_letter(data_file, tmp_path):
    with xopen(data_file("dense/letter-recognition.data.xz")) as file:
        lines = file.readlines()
    (tmp_path / "train").write_text("".join(lines[:16_000]))
    (tmp_path / "test").write_text("".join(lines[16_000:]))
    model = train(tmp_path / "train", model="adaboost", parameters={"n_estimators": 400})
    assert model.evaluate(tmp_path / "test").accuracy >= 0.8


def test_the_weak_learner_is_an_attribute_after_a_fit():
    X, y = [[0], [1]], [0, 1]
    tree = DecisionTreeClassifier()
    assert not hasattr(AdaBoostClassifier(tree), "estimator_")
    assert AdaBoostClassifier(tree).fit(X, y).estimator_ is tree
    assert AdaBoostClassifier().fit(X, y).estimator_ is None

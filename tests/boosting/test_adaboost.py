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


def untidy(seed, height, width, classes):
    """Make rows with ties, zeros, both signs and missing values, and weights for them."""
    random = np.random.default_rng(seed)
    X = random.integers(-3, 4, (height, width)) + (random.random(width) < 0.3) * random.random(
        (height, width)
    )
    X[random.random(X.shape) < 0.3 * random.integers(0, 2, width)] = np.nan
    y = random.permutation(height) % classes
    return X, y, random.uniform(0.1, 2, height)


def sides(X):
    """Yield every way to cut the rows in two."""
    for column in X.T:
        for threshold in [-np.inf, *np.unique(column[~np.isnan(column)])]:
            yield column > threshold
            yield ~(column <= threshold)


def cost(y, weights, right, algorithm):
    sums = (
        np.array([np.bincount(y[side], weights[side], y.max() + 1) for side in (right, ~right)])
        / weights.sum()
    )
    if algorithm == "SAMME":
        return 1 - sums.max(axis=1).sum()
    return 2 * np.sqrt(sums * (sums.sum(axis=1, keepdims=True) - sums).clip(0)).mean(axis=1).sum()


def test_the_worked_case():
    X, y = np.arange(10.0)[:, None], [1, 1, 1, -1, -1, -1, 1, 1, 1, -1]
    model = AdaBoostClassifier(n_estimators=3).fit(X, y)
    forest = model.model_.ensemble
    assert forest.thresholds[forest.roots].tolist() == [2.5, 8.5, 5.5]
    assert_allclose(model.estimator_errors_, [0.3, 0.214286, 0.181818], atol=1e-6)
    assert_allclose(model.estimator_weights_ / 2, [0.423649, 0.649641, 0.752039], atol=1e-6)
    assert list(model.staged_score(X, y))[1:] == [0.7, 1]
    assert model.certificate_.error_bound == pytest.approx(0.580193, abs=1e-6)


def test_the_published_run(data_file):
    training, test = (
        np.loadtxt(data_file(f"homework/hw2_adaboost_{part}.dat")) for part in ("train", "test")
    )
    model = AdaBoostClassifier(n_estimators=300).fit(training[:, :2], training[:, 2])
    errors = 1 - np.array(list(model.staged_score(test[:, :2], test[:, 2])))
    first = model.estimator_errors_[0], model.alphas_[0], errors[0], model.history_[0]["Z"]
    assert first == pytest.approx((0.24, 0.57634, 0.29, 0.854166), abs=1e-5)
    last = model.certificate_.training_error, model.estimator_errors_.min(), errors[-1]
    assert last == pytest.approx((0, 0.178728, 0.132), abs=1e-6)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@given(
    st.integers(0, 10**6), st.integers(6, 60), st.integers(1, 5), st.integers(2, 4), st.booleans()
)
def test_the_stump_equals_a_brute_force_search(algorithm, seed, height, width, classes, is_sparse):
    X, y, weights = untidy(seed, height, width, classes)
    model = AdaBoostClassifier(n_estimators=1, algorithm=algorithm).fit(
        csr_array(X) if is_sparse else X, y, weights
    )
    scores = model.model_.scores(X)
    found = cost(y, weights, ~np.isclose(scores, scores[0]).all(axis=1), algorithm)
    assert found == pytest.approx(
        min(cost(y, weights, right, algorithm) for right in sides(X)), abs=1e-7
    )


@given(st.integers(0, 10**6), st.integers(10, 80), st.sampled_from([0.3, 1, 1.5]))
def test_every_later_stump_is_exact_though_light_columns_are_skipped(seed, height, rate):
    X, y, weights = untidy(seed, height, 12, 2)
    X[np.random.default_rng(seed).random(X.shape) < np.linspace(0, 0.97, 12)] = 0
    model = AdaBoostClassifier(n_estimators=12, learning_rate=rate).fit(X, y, weights)
    votes = list(model.model_.ensemble.contributions(X))
    now = weights * np.exp(-(2 * y - 1) * sum(votes[:-1], np.zeros((height, 1)))[:, 0])
    assert model.estimator_errors_[-1] == pytest.approx(
        min(cost(y, now, right, "SAMME") for right in sides(X)), abs=1e-10
    )


@given(
    st.integers(0, 10**6),
    st.integers(6, 80),
    st.integers(1, 30),
    st.integers(1, 3),
    st.sampled_from([("SAMME", 2), ("MH", 2), ("MH", 4)]),
    st.floats(0.1, 1.5),
)
def test_the_error_never_passes_the_product_of_the_normalisers(
    seed, height, rounds, depth, kind, rate
):
    X, y, weights = untidy(seed, height, 3, kind[1])
    model = AdaBoostClassifier(
        n_estimators=rounds, max_depth=depth, algorithm=kind[0], learning_rate=rate
    )
    certificate = model.fit(X, y, weights).certificate_
    assert certificate.training_error == pytest.approx(1 - model.score(X, y, weights))
    assert certificate.hamming_loss <= certificate.error_bound
    assert certificate.error_bound == pytest.approx(
        np.prod([step["Z"] for step in model.history_]), rel=1e-6
    )
    assert np.abs(model.margins_).max() <= 1 + 1e-12


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("classes", [2, 3])
def test_the_scorecard_equals_the_stumps_one_by_one(algorithm, classes):
    X, y, _ = untidy(0, 300, 5, classes)
    model, new = (
        AdaBoostClassifier(n_estimators=200, algorithm=algorithm).fit(X, y),
        untidy(1, 300, 5, 2)[0],
    )
    *_, last = model.staged_decision_function(new)
    for store in (np.asarray, csr_array):
        assert_allclose(model.decision_function(store(new)), last, atol=1e-12)
    assert_allclose(list(model.staged_predict_proba(new))[-1], model.predict_proba(new))


def test_a_scorecard_reads_in_the_users_words():
    X, y = [[1], [2], [3], [np.nan]], ["good", "good", "bad", "bad"]
    card = AdaBoostClassifier().fit(X, y).scorecard(["debts"])
    assert card.columns[2] == "points for good"
    assert card.rows() == [
        ("base", "", 0.5),
        ("debts", "up to 2.5", 0),
        ("debts", "over 2.5", -1),
        ("debts", "missing", -1),
    ]


def test_neighbouring_floats_and_timestamps_are_told_apart():
    for low in (1.0, 1.7e9, -5e-324, 1e308):
        X = [[low], [np.nextafter(low, np.inf)]]
        assert AdaBoostClassifier().fit(X, [0, 1]).predict(X).tolist() == [0, 1]


def test_deeper_trees_learn_what_stumps_cannot():
    X = np.random.default_rng(0).standard_normal((2000, 4))
    y = X[:, 0] * X[:, 2] > 0
    for algorithm in ALGORITHMS:
        stumps, trees = (
            AdaBoostClassifier(max_depth=d, algorithm=algorithm).fit(X[:1000], y[:1000])
            for d in (1, 3)
        )
        assert stumps.score(X[1000:], y[1000:]) < 0.6 < 0.95 < trees.score(X[1000:], y[1000:])
        assert trees.feature_importances_[[0, 2]].sum() > 0.7
    with pytest.raises(InputError, match="stumps"):
        trees.scorecard()


def test_mh_is_far_better_than_samme_on_many_classes():
    X, y = load_digits(return_X_y=True)
    samme, mh = (
        AdaBoostClassifier(algorithm=a).fit(X[::2], y[::2]).score(X[1::2], y[1::2])
        for a in ALGORITHMS
    )
    assert mh > max(0.9, samme + 0.1)


@pytest.mark.parametrize("classes", [2, 3])
def test_with_their_tree_it_is_scikit_learns(noisy, classes):
    X, y = noisy(300, classes=classes)
    tree = DecisionTreeClassifier(max_depth=1)
    ours, theirs = (
        kind(tree, n_estimators=15, learning_rate=0.7).fit(X, y)
        for kind in (AdaBoostClassifier, ensemble.AdaBoostClassifier)
    )
    for name in ("estimator_weights_", "estimator_errors_", "feature_importances_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name))
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-12)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X))


@pytest.mark.parametrize("member", [Perceptron(max_iter=3, tol=None), SVC(C=0.3)])
def test_our_own_learners_are_boosted_and_saved(noisy, member, tmp_path):
    X, _ = noisy(300)
    y = np.digitize(np.abs(X[:, 0] + X[:, 1]), [0.3, 1.2])
    model = AdaBoostClassifier(member, n_estimators=20).fit(X, y)
    scores = list(model.staged_score(X, y))
    assert scores[-1] > scores[0]
    save(model, tmp_path / "model.wm")
    loaded = load(tmp_path / "model.wm")
    assert_array_equal(loaded.decision_function(X), model.decision_function(X))
    assert repr(loaded) == repr(model)


def test_another_librarys_learner_is_refused_by_name(noisy, tmp_path):
    with pytest.raises(ModelFileError, match="DecisionTreeClassifier"):
        save(AdaBoostClassifier(DecisionTreeClassifier()).fit(*noisy()), tmp_path / "model.wm")


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("classes", [2, 3])
def test_a_warm_start_equals_one_run(noisy, algorithm, classes):
    X, y = noisy(classes=classes)
    warm = AdaBoostClassifier(n_estimators=10, algorithm=algorithm, warm_start=True).fit(X, y)
    cold = AdaBoostClassifier(n_estimators=25, algorithm=algorithm).fit(X, y)
    assert_allclose(
        warm.set_params(n_estimators=25).fit(X, y).decision_function(X), cold.decision_function(X)
    )
    with pytest.raises(InputError, match="at least the 25"):
        warm.set_params(n_estimators=5).fit(X, y)


def test_early_stopping_keeps_the_rounds_up_to_the_best(noisy):
    model = AdaBoostClassifier(n_estimators=5000, early_stopping=True).fit(*noisy(1000))
    errors = [step["held_out_error"] for step in model.history_]
    assert (model.certificate_.stop_reason, len(model.estimators_)) == (
        "validation",
        np.argmin(errors) + 1,
    )


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("rate", [3, 1000])
def test_a_high_learning_rate_leaves_a_finite_model(algorithm, rate):
    X, y = load_iris(return_X_y=True)
    model = AdaBoostClassifier(n_estimators=30, learning_rate=rate, algorithm=algorithm).fit(X, y)
    assert np.isfinite(model.predict_proba(X)).all()


def test_a_perfect_learner_in_a_later_round_decides():
    X = np.random.default_rng(0).standard_normal((50, 2))
    model = AdaBoostClassifier(n_estimators=20, warm_start=True).fit(X, X[:, 0] + X[:, 1] < 0)
    model.set_params(n_estimators=30).fit(X, X[:, 0] > 0)
    assert (
        model.certificate_.stop_reason,
        model.certificate_.rounds,
        model.score(X, X[:, 0] > 0),
    ) == ("converged", 21, 1)


def test_a_useless_first_learner_gives_the_majority_and_says_why():
    xor = AdaBoostClassifier().fit([[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1])
    wrong = AdaBoostClassifier(DummyClassifier(strategy="constant", constant=0)).fit(
        [[0]] * 3, [0, 1, 1]
    )
    assert {xor.certificate_.stop_reason, wrong.certificate_.stop_reason} == {"useless_learner"}
    assert (xor.predict([[1, 0]])[0], wrong.predict([[0]])[0]) == (0, 1)


@pytest.mark.parametrize(
    ("name", "target", "least"),
    [
        ("credit/UCI_Credit_Card.csv.xz", "default.payment.next.month", 0.778),
        ("credit/cs-training.csv.xz", "SeriousDlqin2yrs", 0.852),
    ],
)
def test_train_ranks_credit_risks(data_file, fifths, name, target, least, tmp_path):
    training, test = fifths(data_file(name), header=True)
    save(train(training, target, model="adaboost"), tmp_path / "model.wm")
    assert load(tmp_path / "model.wm").evaluate(test).roc_auc >= least


def test_train_on_adult(data_file):
    model = train(data_file("credit/adult.data.xz"), model="adaboost")
    joins = {"<=50K.": "<=50K", ">50K.": ">50K"}
    assert model.evaluate(data_file("credit/adult.test.xz"), map_label=joins).roc_auc >= 0.905


def test_train_on_letter(data_file, tmp_path):
    with xopen(data_file("dense/letter-recognition.data.xz")) as file:
        lines = file.readlines()
    (tmp_path / "train").write_text("".join(lines[:16_000]))
    (tmp_path / "test").write_text("".join(lines[16_000:]))
    assert train(tmp_path / "train", model="adaboost").evaluate(tmp_path / "test").accuracy >= 0.8

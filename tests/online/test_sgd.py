import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from widemargin import (
    InputError,
    LinearSVC,
    Perceptron,
    SGDClassifier,
    SGDRegressor,
    Winnow,
    load,
    save,
)
from widemargin.linear.model import LinearModel
from widemargin.numerics.losses import CLASSIFICATION_LOSSES, REGRESSION_LOSSES

SLOPES = {
    "hinge": lambda y, s: y * (y * s < 1),
    "squared_hinge": lambda y, s: 2 * y * max(0, 1 - y * s),
    "log_loss": lambda y, s: y / (1 + np.exp(y * s)),
    "squared_error": lambda y, s: y - s,
    "absolute_error": lambda y, s: np.sign(y - s),
}
ONLINE = [Perceptron, Winnow, SGDClassifier]


def kind_for(loss):
    return SGDClassifier if loss in CLASSIFICATION_LOSSES else SGDRegressor


@pytest.mark.parametrize("loss", SLOPES)
@pytest.mark.parametrize("average", [False, True, 100])
@pytest.mark.parametrize("alpha", [0.01, 5])
def test_lazy_steps_equal_the_textbooks(noisy, loss, average, alpha):
    X, y = noisy()
    y, w, b, seen = 2.0 * y - 1, np.zeros(6), 0.0, []
    for t, (x, target) in enumerate(2 * list(zip(X, y, strict=True))):
        rate, pull = 10 / (t + 200), SLOPES[loss](target, w @ x + b)
        w, b = (1 - rate * alpha) * w + rate * pull * x, b + rate * pull
        seen.append([*w, b])
    options = {"eta0": 0.05, "t0": 200, "shuffle": False, "tol": None, "max_iter": 2}
    sgd = kind_for(loss)(loss, alpha=alpha, average=average, **options).fit(csr_array(X), y)
    expected = np.mean(seen[average - 1 :], axis=0) if average else seen[-1]
    assert_allclose(np.append(sgd.coef_, sgd.intercept_), expected, rtol=1e-8)


@pytest.mark.parametrize("loss", SLOPES)
@pytest.mark.parametrize("penalty", ["l2", "l1", "elasticnet", None])
def test_defaults_come_near_the_optimum_dense_or_sparse(noisy, loss, penalty):
    X, y = noisy(2000, 10)
    y = y if loss in CLASSIFICATION_LOSSES else 50 + X[:, 0] + y
    dense, sparse = (
        kind_for(loss)(loss, penalty=penalty, alpha=0.01).fit(M, y) for M in (X, csr_array(X))
    )
    assert_allclose(dense.coef_, sparse.coef_, atol=1e-9)
    long = kind_for(loss)(loss, penalty=penalty, alpha=0.01, tol=None, max_iter=300).fit(X, y)
    assert dense.certificate_.lower_bound <= long.certificate_.objective
    assert dense.certificate_.objective <= 1.03 * long.certificate_.objective


def test_the_certificate_is_in_the_units_of_the_mean_loss(noisy):
    X, y = noisy(500)
    optimum = 0.01 * LinearSVC(C=1 / (0.01 * 500), tol=1e-9).fit(X, y).certificate_.objective
    certificate = SGDClassifier("squared_hinge", alpha=0.01, tol=None).fit(X, y).certificate_
    assert certificate.lower_bound <= optimum <= certificate.objective <= 1.001 * optimum


def test_l1_gives_exact_zeros(noisy):
    X, _ = noisy(3000, 40)
    sgd = SGDClassifier(penalty="l1", alpha=0.02).fit(X, X[:, 0] > X[:, 1])
    assert np.flatnonzero(sgd.coef_[0]).tolist() == [0, 1]


def test_storage_does_not_change_a_regression():
    X, y = np.arange(4.0)[:, None], 100 + np.arange(4.0)
    dense, sparse = (SGDRegressor().fit(M, y) for M in (X, csr_array(X)))
    assert_array_equal(dense.predict(X), sparse.predict(X))
    assert_allclose(dense.predict(X), y, atol=0.25)


@pytest.mark.parametrize("loss", REGRESSION_LOSSES)
@pytest.mark.parametrize("unit", [1e-4, 1e5])
def test_a_regression_suits_any_unit(noisy, loss, unit):
    X, _ = noisy(1000)
    y = unit * (7 + X[:, 0] - 2 * X[:, 1])
    assert SGDRegressor(loss, penalty=None).fit(X, y).score(X, y) > 0.99


def test_a_rare_long_row_does_not_blow_up_the_weights(noisy):
    X, _ = noisy(20_000)
    X[123] *= 1e4
    assert SGDRegressor().fit(X, X[:, 0]).score(X[200:], X[200:, 0]) > 0.99
    with pytest.raises(InputError, match="overflowed"):
        SGDRegressor(learning_rate="constant", eta0=10).fit(X, X[:, 0])


def test_the_decay_stops_at_zero():
    sgd = SGDClassifier(
        alpha=3, learning_rate="constant", eta0=1, shuffle=False, fit_intercept=False
    )
    assert sgd.partial_fit([[1, 0], [0, 2]], [0, 1]).coef_.tolist() == [[0, 2]]


def test_probabilities_survive_scores_that_underflow():
    sgd = SGDClassifier("log_loss").fit([[0], [1], [2]], [0, 1, 2])
    sgd.linear_model_ = LinearModel(np.zeros((3, 1)), np.array([-1000.0, -900, -800]))
    assert_allclose(sgd.predict_proba([[0]]), [[0, 0, 1]], atol=1e-12)


def test_a_sorted_file_is_as_good_as_a_shuffled_one(noisy):
    X, y = noisy(200_000)
    order = np.argsort(y)
    mixed, ordered = (
        SGDClassifier(tol=None, max_iter=2).fit(X[o], y[o]) for o in (slice(None), order)
    )
    assert ordered.score(X, y) > mixed.score(X, y) - 0.01


@pytest.mark.parametrize("kind", ONLINE)
def test_batches_equal_the_whole(noisy, kind):
    X, y = noisy(classes=3)
    options = {"shuffle": False, "eta0": 0.1}
    whole, batched = kind(**options).partial_fit(X, y), kind(**options)
    for part in np.split(np.arange(120), [1, 50]):
        batched.partial_fit(X[part], y[part], classes=[0, 1, 2])
    assert_array_equal(batched.coef_, whole.coef_)


@pytest.mark.parametrize("kind", [*ONLINE, SGDRegressor])
def test_a_pause_and_rows_of_weight_zero_change_nothing(noisy, kind, tmp_path):
    X, y = noisy(classes=3)
    options = {"average": True, "penalty": "elasticnet"} if "SGD" in kind.__name__ else {}
    steady = kind(**options).partial_fit(X[:60], y[:60]).partial_fit(X[60:], y[60:])
    save(kind(**options).partial_fit(X[:60], y[:60]), tmp_path / "model.wm")
    paused = load(tmp_path / "model.wm").partial_fit(X[:5], y[:5] + 7, sample_weight=np.zeros(5))
    paused.partial_fit(X[50:], y[50:], sample_weight=np.arange(70) >= 10)
    assert_array_equal(paused.coef_, steady.coef_)


@pytest.mark.parametrize("kind", ONLINE)
@pytest.mark.parametrize("arrival", ["abc", "cba", "bac", "bca"])
def test_classes_may_come_late(kind, arrival):
    rows, model = dict(zip("abc", np.eye(3), strict=True)), kind()
    for count in (1, 2, 3):
        labels = list(arrival[:count])
        for _ in range(10):
            model.partial_fit([rows[label] for label in labels], labels)
        assert model.predict([rows[label] for label in labels]).tolist() == labels
    assert model.decision_function(np.eye(3)).shape == (3, 3)


@pytest.mark.parametrize("kind", ONLINE)
def test_a_third_class_keeps_what_was_learnt_of_two(noisy, kind):
    X, y = noisy()
    model = kind().fit(X, 2 * y)
    before = model.partial_fit(X[:1], [0]).decision_function(X)
    model._add_classes(np.arange(3))
    assert_allclose(
        model.online_model_.model().scores(X)[:, [0, 2]], np.column_stack([-before, before])
    )

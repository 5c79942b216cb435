import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

from widemargin import InputError, LinearSVC, SGDClassifier, SGDRegressor
from widemargin.linear.model import LinearModel
from widemargin.numerics.losses import CLASSIFICATION_LOSSES, REGRESSION_LOSSES

NEGATIVE_GRADIENTS = {
    "hinge": lambda y, s: y * (y * s < 1),
    "squared_hinge": lambda y, s: 2 * y * max(0, 1 - y * s),
    "log_loss": lambda y, s: y / (1 + np.exp(y * s)),
    "squared_error": lambda y, s: y - s,
    "absolute_error": lambda y, s: np.sign(y - s),
}


def estimator_for(loss):
    return SGDClassifier if loss in CLASSIFICATION_LOSSES else SGDRegressor


@pytest.mark.parametrize("loss", NEGATIVE_GRADIENTS)
@pytest.mark.parametrize("average", [False, True, 100])
@pytest.mark.parametrize("alpha", [0.01, 5])
def test_lazy_updates_equal_the_textbook_updates(noisy, loss, average, alpha):
    X, y = noisy()
    y = 2.0 * y - 1
    coef = np.zeros(6)
    intercept = 0.0
    iterates = []
    for t, (x, target) in enumerate(2 * list(zip(X, y, strict=True))):
        rate = 10 / (t + 200)
        step = rate * NEGATIVE_GRADIENTS[loss](target, coef @ x + intercept)
        coef = (1 - rate * alpha) * coef + step * x
        intercept += step
        iterates.append([*coef, intercept])
    params = {"eta0": 0.05, "t0": 200, "shuffle": False, "tol": None, "max_iter": 2}
    sgd = estimator_for(loss)(loss, alpha=alpha, average=average, **params).fit(csr_array(X), y)
    expected = np.mean(iterates[average - 1 :], axis=0) if average else iterates[-1]
    assert_allclose(np.append(sgd.coef_, sgd.intercept_), expected, rtol=1e-8)


@pytest.mark.parametrize("loss", NEGATIVE_GRADIENTS)
@pytest.mark.parametrize("penalty", ["l2", "l1", "elasticnet", None])
def test_defaults_come_near_the_optimum_dense_or_sparse(noisy, loss, penalty):
    X, y = noisy(2000, 10)
    y = y if loss in CLASSIFICATION_LOSSES else 50 + X[:, 0] + y
    dense, sparse = (
        estimator_for(loss)(loss, penalty=penalty, alpha=0.01).fit(M, y) for M in (X, csr_array(X))
    )
    assert_allclose(dense.coef_, sparse.coef_, atol=1e-9)
    long = estimator_for(loss)(loss, penalty=penalty, alpha=0.01, tol=None, max_iter=300).fit(X, y)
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


def test_dense_and_sparse_rows_give_the_same_regression():
    X = np.arange(4.0)[:, None]
    y = 100 + np.arange(4.0)
    dense, sparse = (SGDRegressor().fit(M, y) for M in (X, csr_array(X)))
    assert_allclose(dense.predict(X), sparse.predict(X), rtol=1e-12)
    assert_allclose(dense.predict(X), y, atol=0.25)


@pytest.mark.parametrize("loss", REGRESSION_LOSSES)
@pytest.mark.parametrize("unit", [1e-4, 1e5])
def test_a_regression_suits_any_unit(noisy, loss, unit):
    X, _ = noisy(1000)
    y = unit * (7 + X[:, 0] - 2 * X[:, 1])
    assert SGDRegressor(loss, penalty=None).fit(X, y).score(X, y) > 0.99


def test_a_rare_row_of_large_norm_does_not_make_the_weights_diverge(noisy):
    X, _ = noisy(20_000)
    X[123] *= 1e4
    assert SGDRegressor().fit(X, X[:, 0]).score(X[200:], X[200:, 0]) > 0.99
    with pytest.raises(InputError, match="overflowed"):
        SGDRegressor(learning_rate="constant", eta0=10).fit(X, X[:, 0])


def test_the_weight_decay_factor_is_never_negative():
    sgd = SGDClassifier(
        alpha=3, learning_rate="constant", eta0=1, shuffle=False, fit_intercept=False
    )
    assert sgd.partial_fit([[1, 0], [0, 2]], [0, 1]).coef_.tolist() == [[0, 2]]


def test_probabilities_survive_scores_that_underflow():
    sgd = SGDClassifier("log_loss").fit([[0], [1], [2]], [0, 1, 2])
    sgd.linear_model_ = LinearModel(np.zeros((3, 1)), np.array([-1000.0, -900, -800]))
    assert_allclose(sgd.predict_proba([[0]]), [[0, 0, 1]], atol=1e-12)


def test_rows_sorted_by_class_are_as_good_as_shuffled_ones(noisy):
    X, y = noisy(200_000)
    order = np.argsort(y, stable=True)
    shuffled, ordered = (
        SGDClassifier(tol=None, max_iter=2).fit(X[o], y[o]) for o in (slice(None), order)
    )
    assert ordered.score(X, y) > shuffled.score(X, y) - 0.01


@pytest.mark.parametrize("loss", NEGATIVE_GRADIENTS)
@pytest.mark.parametrize("average", [False, True])
def test_a_fit_ends_at_the_best_intercept_and_continues_from_it(noisy, loss, average):
    X, y = noisy(5000)
    y = 2.0 * y - 1 if loss in CLASSIFICATION_LOSSES else 50 + X[:, 0] + y
    sgd = estimator_for(loss)(loss, average=average, tol=None, max_iter=1).fit(X, y)
    scores = X @ sgd.coef_.ravel() + sgd.intercept_

    def slope(shift):
        return sum(map(NEGATIVE_GRADIENTS[loss], y, scores + shift))

    assert slope(-0.02) >= 0 >= slope(0.02)
    assert sgd.online_model_.to_linear_model().intercept == sgd.intercept_


def test_the_history_has_every_epoch(noisy):
    history = SGDClassifier(tol=None, max_iter=30).fit(*noisy()).history_
    assert [(record["step"], record["passes"]) for record in history] == [
        (k, k) for k in range(1, 31)
    ]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("offset", [0, 1])
def test_rows_that_say_little_about_each_other_are_still_fitted(offset, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(offset, size=(40, 1000))
    y = rng.normal(size=40)
    assert SGDClassifier().fit(X, y > 0).score(X, y > 0) == 1
    assert SGDRegressor().fit(X, y).score(X, y) > 0.9

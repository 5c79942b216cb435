import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from widemargin import (
    InputError,
    Perceptron,
    Winnow,
    load,
    save,
)


def test_the_textbook_example():
    X = np.array(
        [[int(bit) for bit in row] for row in ["1100", "0110", "1001", "0011", "0111", "1000"]]
    )
    winnow = Winnow(threshold=4, balanced=False, shuffle=False).fit(X, X[:, 0])
    assert (winnow.n_updates_, winnow.coef_.tolist()) == (4, [[8, 1, 0.5, 1]])


def test_winnows_doubled_weights_give_the_same_score():
    x = np.array([1, 0.7, -0.4])
    winnow = Winnow(threshold=0).fit([x, -x], [1, 0], coef_init=[0.5, 0.2, -0.3])
    assert_allclose(winnow.doubled_coef_, [[0.5, 0.2, 0, 0, 0, 0.3]])
    assert_allclose([*winnow.decision_function([x]), *winnow.doubled_coef_ @ [*x, *-x]], 0.76)


def test_balanced_winnow_is_winnow_on_the_doubled_row(noisy):
    X, y = noisy()
    params = {"threshold": 1, "keep": "last", "max_updates": 50, "alpha": 1.5}
    doubled = Winnow(balanced=False, **params).fit(np.hstack([X, -X]), y).coef_[0]
    assert_allclose(Winnow(**params).fit(X, y).coef_[0], doubled[:6] - doubled[6:])


@pytest.mark.parametrize("n_features", [64, 4096])
def test_winnow_learns_a_disjunction_within_littlestones_bound(n_features):
    X = (np.random.default_rng(0).random((1000, n_features)) < 0.2).astype(np.float32)
    winnow = Winnow(balanced=False).fit(X, X[:, :3].any(axis=1))
    assert winnow.certificate_.converged
    assert winnow.n_updates_ <= 2 + 3 * 3 * (1 + math.log2(n_features))


def test_a_learnt_threshold_adapts_to_small_values():
    X = np.array([[0.0], [0.001]])
    y = [0, 1]
    assert Winnow(balanced=False, threshold="learn", max_iter=20).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("balanced", [True, False])
@pytest.mark.parametrize(("scale", "updates"), [(1, 10**6), (1e6, 1000)])
def test_winnow_never_overflows(noisy, balanced, scale, updates):
    X, y = noisy(2000)
    winnow = Winnow(balanced=balanced, keep="average", tol=None, max_iter=None, max_updates=updates)
    assert np.isfinite(winnow.fit(X * scale, y).decision_function(X * scale)).all()


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("scale", [1, 1 / 16, 1000])
def test_the_default_factor_suits_features_of_any_scale(seed, scale):
    X, y = load_digits(return_X_y=True)
    X_train, X_test, y_train, y_test = train_test_split(X * scale, y, random_state=seed)
    params = {"random_state": seed, "n_iter_no_change": 20}
    winnow = Winnow(**params).fit(X_train, y_train)
    perceptron = Perceptron(**params).fit(X_train, y_train)
    assert winnow.alpha_ < 2
    assert winnow.score(X_test, y_test) > perceptron.score(X_test, y_test) - 0.03


@pytest.mark.parametrize("seed", range(5))
def test_the_default_factor_stays_large_if_few_features_are_relevant(seed):
    X = np.random.default_rng(seed).choice([-1.0, 1.0], (1000, 1000))
    y = X[:, :5].sum(axis=1) > 0
    winnow = Winnow(random_state=seed).fit(X[:500], y[:500])
    assert winnow.alpha_ == 2
    assert winnow.score(X[500:], y[500:]) > 0.98


@pytest.mark.parametrize(
    ("params", "alpha"),
    [({"alpha": 3}, 3), ({"balanced": False}, 2), ({"keep": "last"}, 2), ({"keep": "average"}, 2)],
)
def test_only_the_defaults_choose_the_factor(noisy, params, alpha):
    assert Winnow(**params).fit(*noisy(1000, 30)).alpha_ == pytest.approx(alpha)


def test_partial_fit_uses_the_textbook_factor_or_that_of_the_fit(noisy, tmp_path):
    X, y = noisy(1000, 30, 4)
    X *= 10
    assert Winnow().partial_fit(X, y).alpha_ == 2

    fitted = Winnow().fit(X, y)
    save(fitted, tmp_path / "model.wm")
    assert load(tmp_path / "model.wm").partial_fit(X, y).alpha_ == fitted.alpha_ < 2
    assert fitted.update_rule(1.0, 30, 1000) == fitted.online_model_.rule


@pytest.mark.parametrize("alpha", [1, -2, "best", None])
def test_an_invalid_factor_is_refused(noisy, alpha):
    with pytest.raises(InputError, match="alpha"):
        Winnow(alpha=alpha).fit(*noisy())

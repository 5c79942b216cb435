"""The log loss with no penalty, against SciPy's optimum."""

import math

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import log_softmax
from sklearn.datasets import load_breast_cancer, load_iris

from widemargin.core.driver import Limits
from widemargin.core.exceptions import InputError
from widemargin.core.labels import decide, encode
from widemargin.linear import solver_selection
from widemargin.linear.fit import LinearFitter, Objective
from widemargin.linear.outputs import for_classes
from widemargin.linear.solver_selection import SolverSettings
from widemargin.numerics.losses import LOG_LOSS
from widemargin.numerics.threads import ThreadPool
from widemargin.numerics.validation import as_rows


def fit(X, y, max_iter=None, **settings):
    pool = ThreadPool()
    objective = Objective(LOG_LOSS, math.inf)
    fitter = LinearFitter(objective, SolverSettings(**settings), Limits(max_iter), pool)
    _, classes = encode(y, "y")
    rows, weights = as_rows(X, pool), np.ones(len(y))
    if classes.count > 2:
        return fitter.fit_multinomial(rows, classes, weights)
    return fitter.fit_one_vs_rest(rows, for_classes(classes, weights))


def softmax_data(n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4))
    return X, (X @ rng.normal(size=(4, n_classes)) + rng.gumbel(size=(300, n_classes))).argmax(1)


def optimum(X, y):
    X = np.column_stack([X, np.ones(len(X))])
    truth = np.eye(y.max() + 1)[y]

    def risk(coef):
        log_p = log_softmax(X @ coef.reshape(X.shape[1], -1), axis=1)
        return -(truth * log_p).sum(), (X.T @ (np.exp(log_p) - truth)).ravel()

    return minimize(risk, np.zeros(X.shape[1] * truth.shape[1]), jac=True, tol=1e-10).fun


SAME_SPAN = {
    "plain": lambda X: X,
    "sparse": csr_array,
    "scaled": lambda X: X * [1e-9, 1, 1e9, 1e3],
    "offset": lambda X: X + np.array([0, 1e6, 0, 0]),
    "dependent": lambda X: np.column_stack([X, X[:, 0], X[:, 1] - X[:, 2]]),
    "constant": lambda X: np.column_stack([X, np.full(len(X), 0.1), np.zeros(len(X))]),
}


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("columns", SAME_SPAN)
def test_the_bounds_enclose_the_optimum_whatever_the_columns(n_classes, columns):
    X, y = softmax_data(n_classes)
    best = optimum(X, y)
    for max_iter in (1, 3, None):
        certificate = fit(SAME_SPAN[columns](X), y, max_iter).certificate
        assert certificate.lower_bound <= best * (1 + 1e-7)
        assert certificate.objective >= best * (1 - 1e-7)
    assert certificate.converged


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("columns", ["scaled", "dependent", "constant"])
def test_conjugate_gradients_reach_the_optimum(n_classes, columns, monkeypatch):
    monkeypatch.setattr(solver_selection, "uses_cholesky", lambda _: False)
    X, y = softmax_data(n_classes)
    certificate = fit(SAME_SPAN[columns](X), y).certificate
    assert certificate.converged
    assert certificate.objective == pytest.approx(optimum(X, y), rel=1e-4)


def test_separable_classes_are_separated_and_reported():
    X, y = load_breast_cancer(return_X_y=True)
    result = fit(X, y)
    assert (result.certificate.stop_reason, result.certificate.lower_bound) == ("separable", 0)
    assert "finite C" in result.certificate.advice
    assert (decide(result.model.scores(X)) == y).all()


def test_one_separable_class_leaves_the_infimum_of_the_others():
    X, y = load_iris(return_X_y=True)
    certificate = fit(X, y).certificate
    assert certificate.converged
    assert certificate.objective == pytest.approx(optimum(X[50:], y[50:] - 1), rel=1e-4)


def test_a_solver_that_needs_a_penalty_is_refused():
    with pytest.raises(InputError, match="needs a penalty"):
        fit(*softmax_data(2), solver="dual_cd")


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("longest", [10, 100])
def test_the_bound_holds_where_only_a_small_difference_of_columns_matters(seed, longest):
    rng = np.random.default_rng(seed)
    start = 1.7e9 + rng.uniform(0, 3e8, 500).round()
    duration = rng.integers(1, longest, 500)
    y = (duration / longest + rng.normal(0, 0.1, 500) > 0.5).astype(int)
    best = optimum(np.column_stack([(start - start.mean()) / 1e8, duration / longest]), y)
    certificate = fit(np.column_stack([start, start + duration]), y).certificate
    assert certificate.lower_bound <= best * (1 + 1e-4)

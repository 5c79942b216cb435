"""Dual coordinate descent's momentum, its repair of the L1 bound, and its threads."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from widemargin import LinearSVC, LogisticRegression
from widemargin.linear.fit import Objective
from widemargin.linear.solvers import dual_cd
from widemargin.numerics import losses
from widemargin.numerics.threads import thread_pool
from widemargin.numerics.validation import as_rows

MODELS = {
    "hinge": LinearSVC(loss="hinge", C=3),
    "squared hinge": LinearSVC(C=10),
    "L1 logistic": LogisticRegression(l1_ratio=1, C=2),
    "L1 squared hinge": LinearSVC("l1"),
    "elastic logistic": LogisticRegression(l1_ratio=0.9, C=2),
}


@pytest.fixture(autouse=True)
def _share_small_epochs(monkeypatch):
    monkeypatch.setattr(dual_cd, "_MIN_WORK_PER_COPY", 1000)
    monkeypatch.setattr(dual_cd, "WORK_PER_CALL", 30_000)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_it_finds_newtons_optimum(documents, name, fit_intercept, n_jobs, assert_same_optimum):
    data = *documents, np.arange(4000) % 4
    model = clone(MODELS[name]).set_params(fit_intercept=fit_intercept, n_jobs=n_jobs)
    exact = clone(model).set_params(solver="newton", tol=1e-7).fit(*data)
    assert_same_optimum(model.set_params(solver="dual_cd", random_state=0).fit(*data), exact)
    assert_array_equal(clone(model).fit(*data).coef_, model.coef_)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_momentum_keeps_the_multipliers_feasible_and_w_their_sum(documents, n_jobs):
    X, y = documents
    signs = 2.0 * y - 1
    streaks = []
    with thread_pool(n_jobs) as pool:
        problem = Objective(losses.HINGE, 3.0).problem(as_rows(X, pool), signs, np.ones(len(y)))
        descent = dual_cd.DualCoordinateDescent(problem, problem.origin(), pool, seed=0)
        for _ in range(30):
            descent.run_epochs(0.0, 0.0, max_visits=1)
            streaks.append(descent.status.streak)
            beta = descent.state.beta
            assert_array_equal(signs * beta, np.clip(signs * beta, 0, 3))
            assert_allclose(descent.state.v, X.T @ beta, atol=1e-9)
            assert descent.status.multiplier_sum == pytest.approx(beta.sum(), abs=1e-9)
    assert max(streaks) > 1

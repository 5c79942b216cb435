"""The mathematics: each solver's objective and lower bound enclose the true optimum."""

import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import LinearConstraint, minimize
from scipy.sparse import csr_array, hstack, random_array
from xopen import xopen

from widemargin import LinearSVC, NotSeparableError

SOLVERS = ["auto", "dual_cd", "newton", "interior_point"]
LOSSES = ["hinge", "squared_hinge"]


def objective(svm, X, y, weights=1.0):
    signs = np.where(np.asarray(y)[:, None] == svm.classes_[-len(svm.coef_) :], 1, -1)
    hinge = np.maximum(0, 1 - signs * (X @ svm.coef_.T + svm.intercept_))
    risks = (hinge ** (1 if svm.loss == "hinge" else 2)).sum(axis=1)
    return 0.5 * (svm.coef_**2).sum() + svm.C * (weights * risks).sum()


def independent_optimum(X, y, costs, loss, fit_intercept):
    """Solve the primal, with a slack for each row, by SciPy's sequential quadratic programming."""
    n_samples, n_features = X.shape
    power = 1 if loss == "hinge" else 2
    signs = 2.0 * y[:, None] - 1
    margins = np.hstack([signs * X, signs * fit_intercept, np.eye(n_samples)])

    def value_and_gradient(v):
        w = v[:n_features]
        slack = v[n_features + 1 :]
        gradient = np.concatenate([w, [0], power * costs * slack ** (power - 1)])
        return 0.5 * w @ w + costs @ slack**power, gradient

    start = np.concatenate([np.zeros(n_features + 1), np.ones(n_samples)])
    bounds = [(None, None)] * (n_features + 1) + [(0, None)] * n_samples
    options = {"method": "SLSQP", "tol": 1e-12, "options": {"maxiter": 1000}}
    constraint = LinearConstraint(margins, 1)
    return minimize(
        value_and_gradient, start, jac=True, bounds=bounds, constraints=constraint, **options
    ).fun


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("C", [0.01, 1, 30])
def test_every_step_bounds_an_independent_optimum(noisy, C, loss, fit_intercept):
    X, y = noisy(60, 5)
    weights = np.random.default_rng(1).integers(0, 4, 60).astype(float)
    optimum = independent_optimum(X, y, C * weights, loss, fit_intercept)
    for solver in SOLVERS:
        for container in (np.asarray, csr_array):
            svm = LinearSVC(C=C, loss=loss, fit_intercept=fit_intercept, solver=solver, tol=1e-6)
            certificate = svm.fit(container(X), y, weights).certificate_
            assert certificate.gap <= 1e-6
            assert certificate.objective == pytest.approx(objective(svm, X, y, weights), rel=1e-12)
            for record in svm.history_:
                assert record["lower_bound"] <= optimum * (1 + 1e-7)
                assert record["objective"] >= optimum * (1 - 1e-7)


@given(
    st.integers(0, 10**6),
    st.integers(8, 80),
    st.integers(1, 40),
    st.integers(2, 4),
    st.sampled_from(LOSSES),
    st.integers(-4, 2),
)
def test_default_fits_converge_on_unscaled_features(
    noisy, seed, n_samples, n_features, n_classes, loss, log_C
):
    X, y = noisy(n_samples, n_features, n_classes, seed)
    X *= 10 ** np.random.default_rng(seed).uniform(-2, 3, n_features)
    svm = LinearSVC(loss=loss, C=10.0**log_C).fit(X, y)
    assert svm.certificate_.gap <= 1e-4
    assert svm.certificate_.objective == pytest.approx(objective(svm, X, y), rel=1e-6)


@pytest.mark.parametrize("loss", LOSSES)
def test_wide_data_with_a_few_large_features_switch_solver(loss):
    rng = np.random.default_rng(0)
    large = rng.standard_normal((1000, 3))
    X = hstack([random_array((1000, 6000), density=0.003, rng=rng), large * [1, 1e2, 1e4]])
    svm = LinearSVC(loss=loss).fit(X, large.sum(axis=1) + rng.standard_normal(1000) > 0)
    assert svm.certificate_.converged
    assert svm.history_[0]["solver"] == "dual_cd"
    assert svm.history_[-1]["solver"] == "newton"


def test_parallel_dual_cd_reaches_the_optimum_on_rows_sorted_by_class():
    rng = np.random.default_rng(0)
    X = random_array((60_000, 2000), density=0.04, rng=rng, format="csr") / 5
    scores = X @ rng.standard_normal(2000) + 0.3 * rng.standard_normal(60_000)
    X = X[np.argsort(scores)]
    y = np.arange(60_000) > 40_000
    one, two, again = (LinearSVC(solver="dual_cd", n_jobs=n).fit(X, y) for n in (1, 2, 2))
    assert two.certificate_.objective == pytest.approx(one.certificate_.objective, rel=1e-4)
    assert np.array_equal(two.coef_, again.coef_)


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_textbook_hard_margin(solver):
    svm = LinearSVC(C=math.inf, solver=solver, tol=1e-10, warm_start=True)
    svm.fit([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    assert_allclose([*svm.coef_[0], *svm.intercept_], [0.5, 0.5, -2], atol=1e-4)
    assert_allclose(abs(svm._warm_starts[0].multipliers), [0.25, 0, 0.25], atol=1e-4)
    assert 2 / np.linalg.norm(svm.coef_) == pytest.approx(2 * math.sqrt(2))


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    ("X", "y"),
    [([[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1]), ([[1.0], [1.0], [2.0]], [0, 1, 1])],
)
def test_a_hard_margin_on_overlapping_classes_is_an_error(X, y, solver):
    with pytest.raises(NotSeparableError, match="Use a finite C"):
        LinearSVC(C=math.inf, solver=solver).fit(X, y)


def test_copies_of_a_feature_share_its_coefficient(noisy):
    X, y = noisy(120, 1)
    coef = LinearSVC().fit(np.tile(X, 4), y).coef_[0]
    assert_allclose(coef, coef[0])


@pytest.mark.parametrize("loss", LOSSES)
def test_the_intercept_is_unpenalised_so_an_offset_changes_nothing(noisy, loss):
    X, y = noisy()
    near, far = (LinearSVC(loss=loss).fit(X + np.eye(6)[0] * offset, y) for offset in (0, 1.7e9))
    assert far.certificate_.objective == pytest.approx(near.certificate_.objective, rel=2e-4)


@pytest.mark.parametrize(
    ("name", "optimum"), [("a9a.xz", 11433.387), ("ijcnn1.xz", 8590.16), ("taiwan", 13068.790)]
)
def test_known_optima(libsvm, data_file, name, optimum):
    if name == "taiwan":
        with xopen(data_file("credit/UCI_Credit_Card.csv.xz"), "rb") as file:
            table = pl.read_csv(file.read(), infer_schema_length=None).to_numpy()
        X = table[:, 1:-1]
        y = table[:, -1]
    else:
        X, y = libsvm(name)
    certificate = LinearSVC(loss="hinge").fit(X, y).certificate_
    assert certificate.gap <= 1e-4
    assert certificate.lower_bound - 0.005 <= optimum <= certificate.objective + 0.005

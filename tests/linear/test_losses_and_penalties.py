"""Every loss with every penalty, against SciPy's sequential quadratic programming."""

import threading
from typing import get_args

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import LinearConstraint, minimize
from scipy.sparse import csr_array, random_array
from scipy.special import expit, log_softmax
from sklearn import linear_model, svm
from sklearn.datasets import load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import cross_val_score
from xopen import xopen

from widemargin import (
    InputError,
    LinearRegressor,
    LinearSVC,
    LogisticRegression,
    regularisation_path,
)
from widemargin.core.labels import decide
from widemargin.linear.solver_selection import Solver
from widemargin.linear.solvers import gram_newton, linprog, rotated_softmax

SINGLE_OUTPUT = ["hinge", "squared_hinge", "log_loss", "squared_error", "absolute_error"]
MULTINOMIAL = ["multinomial", "crammer_singer"]
GRID = [
    (loss, l1_ratio)
    for loss in SINGLE_OUTPUT + MULTINOMIAL
    for l1_ratio in (0, 0.5, 1)
    if loss != "crammer_singer" or l1_ratio == 0
]


def is_regression(loss):
    return loss in ("squared_error", "absolute_error")


def make(loss, **params):
    if loss in ("log_loss", "multinomial"):
        return LogisticRegression(**params)
    if loss == "crammer_singer":
        return LinearSVC(multi_class=loss, **params)
    return (LinearRegressor if is_regression(loss) else LinearSVC)(loss=loss, **params)


def make_data(noisy, loss, n_samples=40, n_features=4, seed=0):
    X, y = noisy(n_samples, n_features, 3 if loss in MULTINOMIAL else 2, seed)
    return (X, 5 + y + X[:, 0]) if is_regression(loss) else (X, y)


def linear_pieces(loss, y):
    """Return the slopes and offsets of the linear functions of which a loss is the maximum."""
    ones = np.ones((len(y), 1))
    if loss == "crammer_singer":
        return [(np.eye(3)[k] - np.eye(3)[y], 1.0 * (y != k)) for k in range(3)]
    if loss == "absolute_error":
        return [(ones, -y), (-ones, y)]
    if loss == "hinge":
        return [(1 - 2 * y[:, None], np.ones(len(y))), (0 * ones, np.zeros(len(y)))]
    return []


def smooth_loss(loss, y, scores):
    """Return each row's loss, and its gradient in the scores."""
    if loss == "multinomial":
        log_proba = log_softmax(scores, axis=1)
        return -log_proba[np.arange(len(y)), y], np.exp(log_proba) - np.eye(3)[y]
    if loss == "squared_error":
        return (scores[:, 0] - y) ** 2, 2 * (scores - y[:, None])
    signs = 2 * y[:, None] - 1
    if loss == "log_loss":
        return np.logaddexp(0, -signs * scores)[:, 0], -signs * expit(-signs * scores)
    hinge = np.maximum(0, 1 - signs * scores)
    return hinge[:, 0] ** 2, -2 * signs * hinge


def objective(loss, l1_ratio, costs, X, y, model):
    scores = X @ model.coef.T + model.intercept
    if pieces := linear_pieces(loss, y):
        losses = np.max([(slopes * scores).sum(axis=1) + offsets for slopes, offsets in pieces], 0)
    else:
        losses, _ = smooth_loss(loss, y, scores)
    penalty = l1_ratio * np.abs(model.coef).sum() + (1 - l1_ratio) / 2 * (model.coef**2).sum()
    return costs @ losses + penalty


def independent_optimum(loss, l1_ratio, costs, X, y, fit_intercept):
    """The variables are w's positive and negative parts, b, and any slack for each row."""
    n_outputs = 3 if loss in MULTINOMIAL else 1
    pieces = linear_pieces(loss, y)
    design = np.hstack([X, -X, np.full((len(y), 1), fit_intercept)])
    n_coef = X.shape[1] * n_outputs
    n_params = design.shape[1] * n_outputs

    def value_and_gradient(variables):
        coef = variables[:n_coef] - variables[n_coef : 2 * n_coef]
        gradient = np.zeros(len(variables))
        gradient[: 2 * n_coef] = l1_ratio + (1 - l1_ratio) * np.append(coef, -coef)
        if pieces:
            losses = variables[n_params:]
            gradient[n_params:] = costs
        else:
            scores = design @ variables[:n_params].reshape(-1, n_outputs)
            losses, slopes = smooth_loss(loss, y, scores)
            gradient[:n_params] += (design.T @ (costs[:, None] * slopes)).ravel()
        penalty = l1_ratio * variables[: 2 * n_coef].sum() + (1 - l1_ratio) / 2 * coef @ coef
        return costs @ losses + penalty, gradient

    def slack_is_above(slopes, offsets):
        piece = np.einsum("ij,ik->ijk", design, slopes).reshape(len(y), -1)
        return LinearConstraint(np.hstack([-piece, np.eye(len(y))]), offsets)

    start = np.append(np.zeros(n_params), np.full(len(y) if pieces else 0, 20.0))
    return minimize(
        value_and_gradient,
        start,
        method="SLSQP",
        jac=True,
        bounds=[(0, None)] * (2 * n_coef) + [(None, None)] * (len(start) - 2 * n_coef),
        constraints=[slack_is_above(*piece) for piece in pieces],
        tol=1e-12,
        options={"maxiter": 2000},
    ).fun


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(("loss", "l1_ratio"), GRID)
def test_every_solver_bounds_an_independent_optimum(noisy, loss, l1_ratio, fit_intercept):
    X, y = make_data(noisy, loss)
    weights = np.random.default_rng(1).integers(0, 4, 40).astype(float)
    optimum = independent_optimum(loss, l1_ratio, 0.7 * weights, X, y, fit_intercept)
    for solver in ("auto", *get_args(Solver)):
        tol = {"gradient": 1e-2, "dual_cd": 1e-4}.get(solver, 1e-6)
        model = make(
            loss, C=0.7, l1_ratio=l1_ratio, fit_intercept=fit_intercept, solver=solver, tol=tol
        )
        for container in (np.asarray, csr_array):
            try:
                certificate = model.fit(container(X), y, weights).certificate_
            except InputError as error:
                assert solver not in ("auto", "newton") and "Use solver='auto'" in str(error)  # noqa: PT017, PT018
                continue
            assert certificate.objective == pytest.approx(
                objective(loss, l1_ratio, 0.7 * weights, X, y, model.model_)
            )
            assert certificate.objective == pytest.approx(optimum, rel=1.1 * tol)
            assert max(record["lower_bound"] for record in model.history_) <= optimum * (1 + 1e-8)


@pytest.mark.parametrize(("loss", "l1_ratio"), GRID)
@settings(max_examples=12)
@given(st.integers(0, 10**6), st.integers(8, 150), st.integers(1, 100), st.integers(-3, 2))
def test_default_fits_converge_on_unscaled_features(
    noisy, loss, l1_ratio, seed, n_samples, n_features, log_C
):
    X, y = make_data(noisy, loss, n_samples, n_features, seed)
    X *= 10 ** np.random.default_rng(seed).uniform(-1, 2, n_features)
    assert make(loss, C=10.0**log_C, l1_ratio=l1_ratio).fit(X, y).certificate_.gap <= 1e-4


@pytest.mark.parametrize(("loss", "l1_ratio"), GRID)
@pytest.mark.parametrize("shape", [(300, 5000), (6000, 1200)])
def test_default_fits_converge_on_sparse_rows(loss, l1_ratio, shape):
    rng = np.random.default_rng(0)
    X = random_array(shape, density=40 / shape[1], rng=rng, format="csr") / 4
    scores = X @ (rng.standard_normal((shape[1], 3)) * (rng.random((shape[1], 1)) < 0.2))
    y = (
        scores[:, 0]
        if is_regression(loss)
        else scores[:, : 3 if loss in MULTINOMIAL else 2].argmax(axis=1)
    )
    C = 0.3 if l1_ratio == 1 and shape[0] > 1000 else 2
    assert make(loss, l1_ratio=l1_ratio, C=C).fit(X, y).certificate_.gap <= 1e-4


@pytest.mark.parametrize(("loss", "l1_ratio"), GRID)
def test_default_fits_converge_on_real_unscaled_tables(data_file, loss, l1_ratio):
    if loss in MULTINOMIAL:
        X, y = load_wine(return_X_y=True)
    else:
        name = (
            "dense/california_housing.csv.xz"
            if is_regression(loss)
            else "credit/UCI_Credit_Card.csv.xz"
        )
        with xopen(data_file(name), "rb") as file:
            table = pl.read_csv(file.read(), infer_schema_length=None).drop(
                "ID", "ocean_proximity", strict=False
            )
        X, y = np.hsplit(table.drop_nulls().to_numpy(), [-1])
    assert make(loss, l1_ratio=l1_ratio).fit(X, y.ravel()).certificate_.gap <= 1e-4


@pytest.mark.parametrize("loss", SINGLE_OUTPUT + MULTINOMIAL)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("offset", [0, 1e7])
def test_wide_rows_are_solved_in_their_span_as_sparse_ones_are_without_it(
    noisy, loss, dtype, offset, assert_same_optimum
):
    X, y = make_data(noisy, loss, 30, 150)
    X[:, -1] += offset
    X[1] = X[0]
    X = X.astype(dtype)
    weights = np.arange(30) % 4.0
    dense = make(loss, C=0.01, warm_start=True).fit(X, y, weights)
    dense.set_params(C=0.1).fit(X, y, weights)
    assert dense.certificate_.objective == pytest.approx(
        objective(loss, 0, 0.1 * weights, X, y, dense.model_)
    )
    centred = X - np.eye(150)[-1] * offset
    assert_same_optimum(dense, make(loss, C=0.1).fit(csr_array(centred), y, weights), rtol=1e-9)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    "scales", [0, 1, [1e8] + [1] * 99], ids=["no span", "even", "rounded away"]
)
def test_wide_ridge_converges_whatever_is_left_of_the_span(noisy, scales, fit_intercept):
    X, y = make_data(noisy, "squared_error", 20, 100)
    assert LinearRegressor(fit_intercept=fit_intercept).fit(X * scales, y).certificate_.converged


@pytest.mark.parametrize("loss", ["squared_hinge", "log_loss", "squared_error"])
@pytest.mark.parametrize("l1_ratio", [0.5, 1])
@pytest.mark.parametrize("max_features", [70, 512])
def test_dense_working_sets_agree_with_sparse_ones(
    noisy, monkeypatch, loss, l1_ratio, max_features, assert_same_optimum
):
    monkeypatch.setattr(gram_newton, "_MAX_WORKING_FEATURES", max_features)
    X, y = make_data(noisy, loss, 120, 400)
    weights = np.arange(120) % 3.0
    dense = make(loss, l1_ratio=l1_ratio).fit(X, y, weights)
    assert_same_optimum(
        dense, make(loss, l1_ratio=l1_ratio).fit(csr_array(X), y, weights), rtol=1e-9
    )


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("shape", [(900, 7, 40), (500, 900, 3), (500, 120, 2)])
def test_lbfgs_agrees_with_newton(noisy, shape, fit_intercept, monkeypatch, assert_same_optimum):
    monkeypatch.setattr(LogisticRegression, "_solver_aliases", ())  # or "lbfgs" would mean "auto"
    X, y = noisy(*shape)
    weights = np.arange(len(y)) % 3.0
    lbfgs, newton = (
        LogisticRegression(solver=solver, fit_intercept=fit_intercept).fit(X + 1, y, weights)
        for solver in ("lbfgs", "newton")
    )
    assert_same_optimum(lbfgs, newton, rtol=1e-9)


@pytest.mark.parametrize("loss", ["log_loss", "squared_hinge", "squared_error"])
def test_lbfgs_gives_way_on_ill_conditioned_features(noisy, loss):
    X, y = make_data(noisy, loss, 2000, 300)
    rng = np.random.default_rng(0)
    model = make(loss).fit(X * np.logspace(-2, 2, 300) @ rng.standard_normal((300, 300)), y)
    assert model.certificate_.converged
    assert [record["solver"] for record in model.history_[:2]] == ["lbfgs", "newton"]


def test_newton_starts_where_copies_of_X_would_not_fit(noisy, monkeypatch):
    monkeypatch.setattr(rotated_softmax, "has_room", lambda _: False)
    assert LogisticRegression().fit(*noisy(300, 10, 4)).history_[0]["solver"] == "newton"


def test_newton_takes_over_where_float32_ends(noisy):
    X, y = noisy(300, 10, 4)
    model = LogisticRegression(tol=1e-13).fit(1000 * X, y)
    assert model.certificate_.converged
    assert [model.history_[k]["solver"] for k in (0, -1)] == ["lbfgs", "newton"]


@pytest.mark.parametrize("seed", range(4))
def test_an_elastic_net_hinge_converges_on_separable_rows_under_a_large_C(noisy, seed):
    X, y = noisy(20, 50, 2, seed)
    X *= 10 ** np.random.default_rng(seed).uniform(-1, seed, 50)
    assert (
        LinearSVC(loss="hinge", C=1e5, l1_ratio=0.5, max_iter=50).fit(X, y).certificate_.converged
    )


@pytest.mark.parametrize("loss", [*SINGLE_OUTPUT, "multinomial"])
def test_l1_gives_irrelevant_features_exactly_zero(noisy, loss):
    X, _ = noisy(4000, 30)
    if is_regression(loss):
        y = X[:, 0] - X[:, 1]
    else:
        y = (X[:, 0] > X[:, 1]).astype(int)
        if loss in MULTINOMIAL:
            y[(y == 1) & (X[:, 0] > 1)] = 2
    # The threshold 1/C is several times an irrelevant feature's gradient, of order √n_samples.
    coef = make(loss, l1_ratio=1, C=0.004).fit(X, y).model_.coef
    assert np.flatnonzero(coef.any(axis=0)).tolist() == [0, 1]


@pytest.mark.parametrize(("loss", "l1_ratio"), GRID)
def test_a_warm_start_changes_no_answer(noisy, loss, l1_ratio):
    X, y = make_data(noisy, loss, 200, 10)
    warm = make(loss, l1_ratio=l1_ratio, warm_start=True).fit(X, y).set_params(C=3).fit(X, y)
    cold = make(loss, l1_ratio=l1_ratio, C=3).fit(X, y)
    assert warm.certificate_.objective == pytest.approx(cold.certificate_.objective, rel=2e-4)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_logistic_regression_agrees_with_scikit_learn(noisy, n_classes):
    X, y = noisy(120, 6, n_classes)
    ours = LogisticRegression(tol=1e-12).fit(X, y)
    theirs = linear_model.LogisticRegression(tol=1e-10).fit(X, y)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-4)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-4)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_crammer_singer_agrees_with_scikit_learn(noisy, n_classes):
    X, y = noisy(120, 6, n_classes)
    params = {"multi_class": "crammer_singer", "fit_intercept": False, "tol": 1e-9}
    theirs = svm.LinearSVC(max_iter=10**6, random_state=0, **params).fit(X, y)
    assert_allclose(LinearSVC(**params).fit(X, y).coef_, theirs.coef_, atol=1e-3)


def test_ridge_and_the_lasso_agree_with_scikit_learn(noisy):
    X, y = noisy()
    ridge = linear_model.Ridge(alpha=0.5).fit(X, y)
    lasso = linear_model.Lasso(alpha=1 / (2 * len(y)), tol=1e-10).fit(X, y)
    assert_allclose(LinearRegressor(tol=1e-10).fit(X, y).coef_, ridge.coef_, atol=1e-5)
    assert_allclose(LinearRegressor(l1_ratio=1, tol=1e-10).fit(X, y).coef_, lasso.coef_, atol=1e-5)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error"])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_constant_target_is_fitted_exactly(noisy, loss, l1_ratio):
    X, _ = noisy()
    assert_allclose(make(loss, l1_ratio=l1_ratio).fit(X, np.full(len(X), 0.1)).predict(X), 0.1)


@pytest.mark.parametrize("estimator_type", [LinearSVC, LogisticRegression])
@pytest.mark.parametrize("container", [np.asarray, csr_array])
def test_several_labels_are_each_their_own_problem(noisy, estimator_type, container):
    X, y = noisy(120, 6, 3)
    Y = np.column_stack([y == 0, y != 1, y < 0, y >= 0]).astype(int)
    model = estimator_type(class_weight="balanced", tol=1e-10).fit(X, container(Y))
    alone = estimator_type(class_weight="balanced", tol=1e-10).fit(X, Y[:, 1])
    assert_allclose(model.decision_function(X)[:, 1], alone.decision_function(X), atol=1e-4)
    assert model.predict(X)[:, 2:].tolist() == Y[:, 2:].tolist()


def test_a_linear_programme_has_a_size_limit_and_honours_max_time(noisy, monkeypatch):
    X, y = noisy()
    fit_returned = threading.Event()
    monkeypatch.setattr(linprog, "linprog", lambda *_, **__: fit_returned.wait(60))
    with pytest.warns(ConvergenceWarning, match="max_time"):
        LinearSVC("l1", "hinge", max_time=0.1).fit(X, y)
    fit_returned.set()
    monkeypatch.setattr(linprog, "MAX_NONZEROS", 100)
    with pytest.raises(InputError, match="at most 100 non-zero values"):
        LinearSVC("l1", "hinge").fit(X, y)


@pytest.mark.parametrize("loss", ["squared_hinge", "multinomial", "absolute_error"])
def test_the_path_reports_what_cold_fits_would(noisy, loss):
    X, y = make_data(noisy, loss, 150, 20)
    estimator = make(loss, l1_ratio=0.5, tol=1e-8)
    path = regularisation_path(estimator, X, y, [3, 0.001, 0.1], cv=3)
    assert path.C.tolist() == [0.001, 0.1, 3]
    assert path.n_nonzero[0] == 0
    assert (np.diff(path.empirical_risk) < 0).all()
    assert (
        (path.cv_interval[:, 0] < path.cv_error) & (path.cv_error < path.cv_interval[:, 1])
    ).all()

    cold = estimator.set_params(C=3).fit(X, y)
    assert path.structural_risk[2] == pytest.approx(
        objective(loss, 0.5, np.full(150, 3), X, y, cold.model_) / 450
    )
    penalty = objective(loss, 0.5, np.zeros(150), X, y, cold.model_)
    assert path.structural_risk[2] - path.empirical_risk[2] == pytest.approx(
        penalty / 450, rel=1e-3
    )
    scoring = "neg_mean_absolute_error" if is_regression(loss) else "accuracy"
    cv_score = cross_val_score(estimator.set_params(C=4.5), X, y, cv=3, scoring=scoring).mean()
    cv_error = -cv_score if is_regression(loss) else 1 - cv_score
    assert path.cv_error[2] == pytest.approx(cv_error, abs=1e-3)
    if not is_regression(loss):
        assert path.empirical_error[2] == (decide(path.models[2].scores(X)) != y).mean()


def test_a_path_takes_repeated_values_of_C_and_refuses_none(noisy):
    X, y = noisy()
    path = regularisation_path(LogisticRegression(), X, y, [1, 1, 2, 2, 4], cv=None)
    objectives = [certificate.objective for certificate in path.certificates]
    assert objectives[0] == pytest.approx(objectives[1], rel=2e-4)
    assert all(certificate.converged for certificate in path.certificates)
    with pytest.raises(InputError, match="Cs is empty"):
        regularisation_path(LogisticRegression(), X, y, [])


def test_a_path_needs_a_penalty(noisy):
    with pytest.raises(InputError, match="penalty=None"):
        regularisation_path(LogisticRegression(penalty=None), *noisy())

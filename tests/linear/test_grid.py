"""Every loss with every penalty, against SciPy's sequential quadratic programming."""

import time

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
from widemargin.linear.solvers import linprog

PLAIN = ["hinge", "squared_hinge", "log_loss", "squared_error", "absolute_error"]
JOINT = ["multinomial", "crammer_singer"]
GRID = [
    (loss, r) for loss in PLAIN + JOINT for r in (0, 0.5, 1) if (loss, r > 0) != (JOINT[1], True)
]


def make(loss, **options):
    if loss in ("log_loss", "multinomial"):
        return LogisticRegression(**options)
    if loss == "crammer_singer":
        return LinearSVC(multi_class=loss, **options)
    return (LinearRegressor if "error" in loss else LinearSVC)(loss=loss, **options)


def targets(noisy, loss, height=40, width=4, seed=0):
    X, y = noisy(height, width, 3 if loss in JOINT else 2, seed)
    return X, 5 + y + X[:, 0] if "error" in loss else y


def pieces(loss, y):
    """Return the slopes and heights of the straight pieces of which a loss is the maximum."""
    if loss == "crammer_singer":
        return [(np.eye(3)[k] - np.eye(3)[y], 1.0 * (y != k)) for k in range(3)]
    ones = np.ones((len(y), 1))
    if loss == "absolute_error":
        return [(ones, -y), (-ones, y)]
    return [(ones * (1 - 2 * y[:, None]), ones[:, 0]), (0 * ones, 0 * y)] if loss == "hinge" else []


def smooth_loss(loss, y, scores):
    """Return each row's loss and its slopes."""
    if loss == "multinomial":
        logs = log_softmax(scores, axis=1)
        return -logs[np.arange(len(y)), y], np.exp(logs) - np.eye(3)[y]
    if loss == "squared_error":
        return (scores[:, 0] - y) ** 2, 2 * (scores - y[:, None])
    signs = 2 * y[:, None] - 1
    if loss == "log_loss":
        return np.logaddexp(0, -signs * scores)[:, 0], -signs * expit(-signs * scores)
    shortfalls = np.maximum(0, 1 - signs * scores)
    return shortfalls[:, 0] ** 2, -2 * signs * shortfalls


def objective(loss, ratio, costs, X, y, W, b):
    scores, lines = X @ W + b, pieces(loss, y)
    losses = (
        np.max([(s * scores).sum(1) + h for s, h in lines], 0)
        if lines
        else smooth_loss(loss, y, scores)[0]
    )
    return costs @ losses + ratio * np.abs(W).sum() + (1 - ratio) / 2 * (W**2).sum()


def independent_optimum(loss, ratio, costs, X, y, intercept):
    """The variables are W's positive and negative parts, b, and any slack for each row."""
    count, lines = 3 if loss in JOINT else 1, pieces(loss, y)
    design, size = np.hstack([X, -X, np.full((len(y), 1), intercept)]), X.shape[1] * count
    free = design.shape[1] * count

    def value(v):
        w, slope = v[:size] - v[size : 2 * size], np.zeros(len(v))
        slope[: 2 * size] = ratio + (1 - ratio) * np.append(w, -w)
        if lines:
            losses, slope[free:] = v[free:], costs
        else:
            losses, slopes = smooth_loss(loss, y, design @ v[:free].reshape(-1, count))
            slope[:free] += (design.T @ (costs[:, None] * slopes)).ravel()
        return costs @ losses + ratio * v[: 2 * size].sum() + (1 - ratio) / 2 * w @ w, slope

    above = [
        LinearConstraint(
            np.hstack([-np.einsum("ij,ik->ijk", design, s).reshape(len(y), -1), np.eye(len(y))]), h
        )
        for s, h in lines
    ]
    start = np.append(np.zeros(free), np.full(len(y) * bool(lines), 20.0))
    bounds = [(0, None)] * (2 * size) + [(None, None)] * (len(start) - 2 * size)
    options = {"method": "SLSQP", "tol": 1e-12, "options": {"maxiter": 2000}}
    return minimize(value, start, jac=True, bounds=bounds, constraints=above, **options).fun


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("loss", "ratio"), GRID)
def test_every_solver_brackets_an_independent_optimum(noisy, loss, ratio, intercept):
    X, y = targets(noisy, loss)
    weights = np.random.default_rng(1).integers(0, 4, 40).astype(float)
    optimum = independent_optimum(loss, ratio, 0.7 * weights, X, y, intercept)
    for solver in ("auto", "dual_cd", "newton", "interior_point", "linear_programme", "gradient"):
        tol = {"gradient": 1e-2, "dual_cd": 1e-4}.get(solver, 1e-6)
        model = make(loss, C=0.7, l1_ratio=ratio, fit_intercept=intercept, solver=solver, tol=tol)
        for store in (np.asarray, csr_array):
            try:
                certificate = model.fit(store(X), y, weights).certificate_
            except InputError as error:
                assert solver not in ("auto", "newton") and "Use solver='auto'" in str(error)  # noqa: PT017, PT018
                continue
            W, b = model.model_.coef.T, model.model_.intercept
            assert certificate.objective == pytest.approx(
                objective(loss, ratio, 0.7 * weights, X, y, W, b)
            )
            assert certificate.objective == pytest.approx(optimum, rel=1.1 * tol)
            assert max(record["lower_bound"] for record in model.history_) <= optimum * (1 + 1e-8)


@pytest.mark.parametrize(("loss", "ratio"), GRID)
@settings(max_examples=12)
@given(st.integers(0, 10**6), st.integers(8, 150), st.integers(1, 100), st.integers(-3, 2))
def test_default_fits_converge_on_unscaled_columns(noisy, loss, ratio, seed, height, width, power):
    X, y = targets(noisy, loss, height, width, seed)
    X *= 10 ** np.random.default_rng(seed).uniform(-1, 2, width)
    assert make(loss, C=10.0**power, l1_ratio=ratio).fit(X, y).certificate_.gap <= 1e-4


@pytest.mark.parametrize(("loss", "ratio"), GRID)
@pytest.mark.parametrize("shape", [(300, 5000), (6000, 1200)])
def test_default_fits_converge_on_sparse_rows(loss, ratio, shape):
    random = np.random.default_rng(0)
    X = random_array(shape, density=40 / shape[1], rng=random, format="csr") / 4
    scores = X @ (random.standard_normal((shape[1], 3)) * (random.random((shape[1], 1)) < 0.2))
    y = scores[:, 0] if "error" in loss else scores[:, : 3 if loss in JOINT else 2].argmax(axis=1)
    assert (
        make(loss, l1_ratio=ratio, C=0.3 if ratio == 1 and shape[0] > 1000 else 2)
        .fit(X, y)
        .certificate_.gap
        <= 1e-4
    )


@pytest.mark.parametrize(("loss", "ratio"), GRID)
def test_default_fits_converge_on_real_unscaled_tables(data_file, loss, ratio):
    if loss in JOINT:
        X, y = load_wine(return_X_y=True)
    else:
        name = (
            "dense/california_housing.csv.xz"
            if "error" in loss
            else "credit/UCI_Credit_Card.csv.xz"
        )
        with xopen(data_file(name), "rb") as file:
            table = pl.read_csv(file.read(), infer_schema_length=None).drop(
                "ID", "ocean_proximity", strict=False
            )
        X, y = np.hsplit(table.drop_nulls().to_numpy(), [-1])
    assert make(loss, l1_ratio=ratio).fit(X, y.ravel()).certificate_.gap <= 1e-4


@pytest.mark.parametrize("loss", [*PLAIN, "multinomial"])
def test_l1_gives_irrelevant_columns_exactly_zero(noisy, loss):
    X, _ = noisy(1000, 30)
    y = (
        X[:, 0] - X[:, 1]
        if "error" in loss
        else (X[:, 0] > X[:, 1]) * (1 + (X[:, 0] > 1) * (loss in JOINT))
    )
    weights = make(loss, l1_ratio=1, C=0.01).fit(X, y).model_.coef
    assert np.flatnonzero(weights.any(axis=0)).tolist() == [0, 1]


@pytest.mark.parametrize(("loss", "ratio"), GRID)
def test_a_warm_start_changes_no_answer(noisy, loss, ratio):
    X, y = targets(noisy, loss, 200, 10)
    warm = make(loss, l1_ratio=ratio, warm_start=True).fit(X, y).set_params(C=3).fit(X, y)
    cold = make(loss, l1_ratio=ratio, C=3).fit(X, y)
    assert warm.certificate_.objective == pytest.approx(cold.certificate_.objective, rel=2e-4)


@pytest.mark.parametrize("classes", [2, 4])
def test_scikit_learns_models_are_ours(noisy, classes):
    X, y = noisy(classes=classes)
    ours, theirs = (
        kind(tol=1e-10).fit(X, y) for kind in (LogisticRegression, linear_model.LogisticRegression)
    )
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-4)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-4)
    options = {
        "multi_class": "crammer_singer",
        "fit_intercept": False,
        "tol": 1e-9,
        "max_iter": 10**6,
    }
    assert_allclose(
        LinearSVC(**options).fit(X, y).coef_, svm.LinearSVC(**options).fit(X, y).coef_, atol=1e-3
    )
    ridge, lasso = (
        linear_model.Ridge(alpha=0.5),
        linear_model.Lasso(alpha=1 / (2 * len(y)), tol=1e-10),
    )
    for ratio, peer in enumerate((ridge, lasso)):
        assert_allclose(
            LinearRegressor(l1_ratio=ratio, tol=1e-10).fit(X, y).coef_,
            peer.fit(X, y).coef_,
            atol=1e-5,
        )


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error"])
@pytest.mark.parametrize("ratio", [0, 1])
def test_a_constant_target_is_fitted_exactly(noisy, loss, ratio):
    X, _ = noisy()
    assert_allclose(make(loss, l1_ratio=ratio).fit(X, np.full(len(X), 0.1)).predict(X), 0.1)


@pytest.mark.parametrize("kind", [LinearSVC, LogisticRegression])
@pytest.mark.parametrize("store", [np.asarray, csr_array])
def test_several_labels_are_each_their_own_problem(noisy, kind, store):
    X, y = noisy(classes=3)
    Y = np.column_stack([y == 0, y != 1, y < 0, y >= 0]).astype(int)
    model = kind(class_weight="balanced", tol=1e-10).fit(X, store(Y))
    alone = kind(class_weight="balanced", tol=1e-10).fit(X, Y[:, 1])
    assert_allclose(model.decision_function(X)[:, 1], alone.decision_function(X), atol=1e-4)
    assert model.predict(X)[:, 2:].tolist() == Y[:, 2:].tolist()


def test_a_linear_programme_has_a_size_limit_and_honours_max_time(noisy, monkeypatch):
    X, y = noisy()
    monkeypatch.setattr(linprog, "linprog", lambda *_, **__: time.sleep(1))
    with pytest.warns(ConvergenceWarning, match="max_time"):
        LinearSVC("l1", "hinge", max_time=0.1).fit(X, y)
    monkeypatch.setattr(linprog, "MAX_VALUES", 100)
    with pytest.raises(InputError, match="at most 100 non-zero values"):
        LinearSVC("l1", "hinge").fit(X, y)


@pytest.mark.parametrize("loss", ["squared_hinge", "multinomial", "absolute_error"])
def test_the_path_reports_what_cold_fits_would(noisy, loss):
    X, y = targets(noisy, loss, 150, 20)
    estimator = make(loss, l1_ratio=0.5, tol=1e-8)
    path = regularisation_path(estimator, X, y, [3, 0.003, 0.1], cv=3)
    assert (path.C.tolist(), path.n_nonzero[0]) == ([0.003, 0.1, 3], 0)
    assert (np.diff(path.empirical_risk) < 0).all()
    assert (
        (path.cv_interval[:, 0] < path.cv_error) & (path.cv_error < path.cv_interval[:, 1])
    ).all()

    cold = estimator.set_params(C=3).fit(X, y)
    W, b = cold.model_.coef.T, cold.model_.intercept
    assert path.structural_risk[2] == pytest.approx(
        objective(loss, 0.5, np.full(150, 3), X, y, W, b) / 450
    )
    penalty = objective(loss, 0.5, np.zeros(150), X, y, W, b)
    assert path.structural_risk[2] - path.empirical_risk[2] == pytest.approx(
        penalty / 450, rel=1e-3
    )
    scoring = "neg_mean_absolute_error" if "error" in loss else "accuracy"
    held_out = cross_val_score(estimator.set_params(C=4.5), X, y, cv=3, scoring=scoring).mean()
    assert path.cv_error[2] == pytest.approx(("error" not in loss) - held_out, abs=1e-3)
    if "error" not in loss:
        assert path.empirical_error[2] == (decide(path.models[2].scores(X)) != y).mean()

"""LinearSVC as a scikit-learn estimator."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from widemargin import InputError, LinearSVC, TableFeatures


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_it_agrees_with_liblinear_where_the_problems_are_the_same(noisy, loss, n_classes):
    X, y = noisy(120, 6, n_classes)
    ours = LinearSVC(loss=loss, fit_intercept=False, tol=1e-10).fit(X, y)
    theirs = svm.LinearSVC(
        loss=loss, fit_intercept=False, tol=1e-8, max_iter=10**6, random_state=0
    ).fit(X, y)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-3)
    assert ours.decision_function(X).shape == theirs.decision_function(X).shape


def test_a_warm_start_saves_steps_and_changes_no_answer(noisy):
    X, y = noisy(2000, 50)
    cold = LinearSVC(C=1.05, loss="hinge", solver="dual_cd").fit(X, y)
    warm = LinearSVC(loss="hinge", solver="dual_cd", warm_start=True).fit(X, y)
    first_coef = warm.coef_
    copy = first_coef.copy()
    warm.set_params(C=1.05).fit(X, y)
    assert warm.n_iter_ < cold.n_iter_
    assert warm.certificate_.objective == pytest.approx(cold.certificate_.objective, rel=1e-4)
    assert np.array_equal(first_coef, copy)


@pytest.mark.parametrize("shape", [(50, 6, 2), (120, 3, 2), (120, 6, 3)])
def test_a_warm_start_survives_other_data(noisy, shape):
    warm = LinearSVC(warm_start=True).fit(*noisy()).fit(*noisy(*shape, seed=1))
    cold = LinearSVC().fit(*noisy(*shape, seed=1))
    assert warm.certificate_.objective == pytest.approx(cold.certificate_.objective, rel=1e-4)


@pytest.mark.parametrize(("limit", "value"), [("max_iter", 1), ("max_time", 1e-9)])
def test_a_limit_leaves_a_usable_model_and_a_true_certificate(noisy, limit, value):
    X, y = noisy(500, 20, 3)
    with pytest.warns(ConvergenceWarning, match=f"Raise {limit}"):
        short = LinearSVC(loss="hinge", tol=1e-12, **{limit: value}).fit(X, y)
    optimum = LinearSVC(loss="hinge", tol=1e-9).fit(X, y).certificate_.objective
    assert short.certificate_.stop_reason == limit
    assert short.n_iter_ == 1
    assert short.certificate_.lower_bound <= optimum <= short.certificate_.objective
    assert short.coef_.any(axis=1).all()


@pytest.mark.parametrize(
    "parameter",
    [
        {"C": 0},
        {"C": "1"},
        {"C": np.nan},
        {"tol": -1},
        {"loss": "log"},
        {"penalty": "l3"},
        {"solver": "sag"},
        {"intercept_scaling": 0},
        {"max_iter": 0.5},
        {"class_weight": "even"},
        {"dual": True, "solver": "newton"},
    ],
)
def test_a_parameter_that_cannot_be_honoured_is_refused_by_name(noisy, parameter):
    with pytest.raises(InputError, match=next(iter(parameter))):
        LinearSVC(**parameter).fit(*noisy())


def test_it_works_inside_scikit_learn(loans):
    table = loans.drop("outcome").to_dicts()
    y = loans["outcome"].to_numpy()
    frame = pytest.importorskip("pandas").DataFrame(table)
    pipeline = make_pipeline(TableFeatures(), LinearSVC())
    search = GridSearchCV(pipeline, {"linearsvc__C": [1e-4, 1]}).fit(frame, y)
    assert search.best_params_ == {"linearsvc__C": 1}
    calibrated = CalibratedClassifierCV(pipeline).fit(frame, y)
    assert calibrated.score(frame, y) == pytest.approx(search.score(frame, y), abs=0.05)

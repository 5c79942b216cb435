"""Agreement with LIBSVM: live, through scikit-learn, and with its published results."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.metrics.pairwise import laplacian_kernel, pairwise_kernels
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import MinMaxScaler

from widemargin import SVC, SVR, ModelFileError, grid_search, load, save, train

KERNEL_PARAMS = {"gamma": 0.05, "degree": 3, "coef0": 0.2}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "precomputed", laplacian_kernel])
@pytest.mark.parametrize(("ours", "theirs"), [(SVC, svm.SVC), (SVR, svm.SVR)])
def test_objectives_and_predictions_agree(noisy, ours, theirs, kernel, weighted):
    X, y = noisy(300)
    target = 2.0 * y - 1 if ours is SVC else X[:, 0] * X[:, 1] + y
    weights = np.random.default_rng(0).uniform(0.1, 3, 300) if weighted else None
    metric = "rbf" if kernel == "precomputed" else kernel
    K = (
        kernel(X)
        if callable(kernel)
        else pairwise_kernels(X, None, metric, filter_params=True, **KERNEL_PARAMS)
    )
    X = K if kernel == "precomputed" else X
    model, reference = (
        estimator_type(kernel=kernel, C=2, **KERNEL_PARAMS).fit(X, target, weights)
        for estimator_type in (ours, theirs)
    )
    dual_coef = reference.dual_coef_[0]
    rows = reference.support_
    dual = (
        target[rows] @ dual_coef
        - reference.epsilon * np.abs(dual_coef).sum()
        - dual_coef @ K[rows][:, rows] @ dual_coef / 2
    )
    assert model.certificate_.lower_bound == pytest.approx(dual, rel=1e-4)
    method = "decision_function" if ours is SVC else "predict"
    assert_allclose(getattr(model, method)(X[:99]), getattr(reference, method)(X[:99]), atol=2e-2)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(
    "options",
    [{"decision_function_shape": "ovo"}, {"break_ties": True, "class_weight": "balanced"}],
)
def test_attributes_have_scikit_learns_layout_and_signs(noisy, n_classes, kernel, options):
    X, y = noisy(150, 6, n_classes)
    X += np.random.default_rng(0).normal(0, 0.1, X.shape)
    model, reference = (
        estimator_type(kernel=kernel, tol=1e-8, **options).fit(X, y)
        for estimator_type in (SVC, svm.SVC)
    )
    names = [
        "support_",
        "support_vectors_",
        "n_support_",
        "dual_coef_",
        "intercept_",
        "class_weight_",
    ]
    for name in names + ["coef_"] * (kernel == "linear"):
        assert_allclose(getattr(model, name), getattr(reference, name), atol=1e-3, err_msg=name)
    queries = np.random.default_rng(1).standard_normal((500, 6))
    assert_allclose(
        model.decision_function(queries), reference.decision_function(queries), atol=1e-4
    )
    assert_array_equal(model.predict(queries), reference.predict(queries))
    assert model.n_iter_.shape == reference.n_iter_.shape


def test_heart_scale(libsvm):
    model = SVC(gamma=1 / 13).fit(*libsvm("heart_scale"))
    assert model.certificate_.lower_bound == pytest.approx(100.877286, rel=1e-6)
    assert -model.intercept_[0] == pytest.approx(0.424632, abs=1e-3)
    assert (len(model.support_), model.certificate_.n_bounded) == (132, 107)


@pytest.mark.parametrize(
    ("name", "scaled", "C", "gamma", "n_correct", "objective", "n_support"),
    [
        ("svmguide1", False, 1, 1 / 4, 2677, 1061.528918, 3053),
        ("svmguide1", True, 1, 1 / 4, 3846, 507.307046, 630),
        ("svmguide1", True, 2, 2, 3875, None, None),
        ("svmguide3", False, 1, 1 / 22, 1, 545.901031, None),
        ("svmguide3", True, 1, 1 / 22, 5, None, None),
        ("svmguide3", True, 128, 0.125, 36, None, None),
        ("svmguide3", True, 8, 0.125, 30, None, None),
    ],
)
def test_the_practical_guide(libsvm, name, scaled, C, gamma, n_correct, objective, n_support):
    X, y = libsvm(name)
    X_test, y_test = libsvm(f"{name}.t", n_features=X.shape[1])
    if scaled:
        scaler = MinMaxScaler((-1, 1))
        X = scaler.fit_transform(X.toarray())
        X_test = scaler.transform(X_test.toarray())
    model = SVC(C=C, gamma=gamma).fit(X, y)
    # One test row of svmguide1 scores 0.0002 at the optimum, so the tolerance decides its side.
    margins = model.decision_function(X_test) * np.where(y_test == model.classes_[1], 1, -1)
    assert (margins > model.tol).sum() <= n_correct <= (margins > -model.tol).sum()
    assert objective is None or model.certificate_.lower_bound == pytest.approx(objective, rel=1e-6)
    assert n_support is None or len(model.support_) == pytest.approx(n_support, rel=0.01)


def test_train_scales_and_tunes_svmguide1(data_file, tmp_path):
    model = train(data_file("libsvm/svmguide1"), model="svm")
    test = data_file("libsvm/svmguide1.t")
    save(model, tmp_path / "model.wm")
    assert model.evaluate(test).accuracy >= 0.965
    assert_array_equal(load(tmp_path / "model.wm").predict_proba(test), model.predict_proba(test))


@pytest.mark.parametrize("n_features", [6, 60])
@pytest.mark.parametrize(("ours", "theirs"), [(SVC, svm.SVC), (SVR, svm.SVR)])
def test_a_grid_search_equals_scikit_learns(noisy, ours, theirs, n_features):
    X, y = noisy(200, n_features, 3)
    grid = {"C": [10, 0.3, 2], "gamma": [0.01, 0.1]}
    model = grid_search(ours(tol=1e-6), grid, X, y, cv=3)
    reference = GridSearchCV(theirs(tol=1e-6), grid, cv=3).fit(X, y)
    assert (model.best_params_, model.cv_results_["params"]) == (
        reference.best_params_,
        reference.cv_results_["params"],
    )
    for name in ("split0_test_score", "mean_test_score", "std_test_score"):
        assert_allclose(model.cv_results_[name], reference.cv_results_[name], atol=1e-4)
    assert_allclose(model.best_estimator_.predict(X), reference.predict(X), atol=1e-3)


def test_a_callable_kernel_cannot_be_saved_and_a_precomputed_one_can(noisy, tmp_path):
    X, y = noisy()
    with pytest.raises(ModelFileError, match="Cannot save kernel"):
        save(SVC(kernel=laplacian_kernel).fit(X, y), tmp_path / "model.wm")
    fitted = SVR(kernel="precomputed").fit(X @ X.T, y)
    save(fitted, tmp_path / "model.wm")
    assert_allclose(load(tmp_path / "model.wm").predict(X[:5] @ X.T), fitted.predict(X[:5] @ X.T))


@pytest.mark.parametrize("density", [1, 0.05])
@pytest.mark.parametrize("n_queries", [1, 4, 5])
def test_the_pairs_of_a_few_rows_agree(density, n_queries):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((150, 100)) * (rng.random((150, 100)) < density)
    y = rng.integers(6, size=150)
    model, reference = (
        kind(tol=1e-8, decision_function_shape="ovo").fit(X, y) for kind in (SVC, svm.SVC)
    )
    queries = X[:n_queries] / 2
    expected = reference.decision_function(queries)
    assert_allclose(model.decision_function(queries), expected, atol=1e-5)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("distance", [1, 10])  # too many support vectors for chunking, and few
@pytest.mark.parametrize("n_classes", [2, 3])
def test_an_easy_problem_needs_no_whole_kernel_matrix(monkeypatch, kernel, distance, n_classes):
    rng = np.random.default_rng(0)
    y = np.arange(1200) % n_classes
    X = rng.standard_normal((1200, 3)) + distance * y[:, None]
    weights = rng.integers(1, 10, size=1200)
    if distance == 10:
        monkeypatch.delattr("widemargin.svm.scheduler.SmallDuals")
    model, reference = (
        kind(kernel=kernel, gamma=0.01, tol=1e-6, decision_function_shape="ovo").fit(X, y, weights)
        for kind in (SVC, svm.SVC)
    )
    assert model.certificate_.converged
    assert_allclose(model.decision_function(X), reference.decision_function(X), atol=1e-2)

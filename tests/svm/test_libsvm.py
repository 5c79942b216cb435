"""Agreement with LIBSVM: live, through scikit-learn, and with its published results."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.metrics.pairwise import laplacian_kernel, pairwise_kernels
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import MinMaxScaler

from widemargin import SVC, SVR, ModelFileError, grid_search, load, save, train

CONSTANTS = {"gamma": 0.05, "degree": 3, "coef0": 0.2}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "kernel", ["linear", "poly", "rbf", "sigmoid", "precomputed", laplacian_kernel]
)
@pytest.mark.parametrize(("ours", "theirs"), [(SVC, svm.SVC), (SVR, svm.SVR)])
def test_objectives_and_predictions_agree(noisy, ours, theirs, kernel, weighted):
    X, y = noisy(300)
    target = 2.0 * y - 1 if ours is SVC else X[:, 0] * X[:, 1] + y
    weights = np.random.default_rng(0).uniform(0.1, 3, 300) if weighted else None
    formula = "rbf" if kernel == "precomputed" else kernel
    K = (
        kernel(X)
        if callable(kernel)
        else pairwise_kernels(X, None, formula, filter_params=True, **CONSTANTS)
    )
    X = K if kernel == "precomputed" else X
    mine, peer = (
        kind(kernel=kernel, C=2, **CONSTANTS).fit(X, target, weights) for kind in (ours, theirs)
    )
    beta, rows = peer.dual_coef_[0], peer.support_
    dual = (
        target[rows] @ beta - peer.epsilon * np.abs(beta).sum() - beta @ K[rows][:, rows] @ beta / 2
    )
    assert mine.certificate_.lower_bound == pytest.approx(dual, rel=1e-4)
    method = "decision_function" if ours is SVC else "predict"
    assert_allclose(getattr(mine, method)(X[:99]), getattr(peer, method)(X[:99]), atol=2e-2)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(
    "options",
    [{"decision_function_shape": "ovo"}, {"break_ties": True, "class_weight": "balanced"}],
)
def test_attributes_have_scikit_learns_layout_and_signs(noisy, classes, kernel, options):
    X, y = noisy(150, classes=classes)
    X += np.random.default_rng(0).normal(0, 0.1, X.shape)
    mine, peer = (kind(kernel=kernel, tol=1e-8, **options).fit(X, y) for kind in (SVC, svm.SVC))
    names = [
        "support_",
        "support_vectors_",
        "n_support_",
        "dual_coef_",
        "intercept_",
        "class_weight_",
    ]
    for name in names + ["coef_"] * (kernel == "linear"):
        assert_allclose(getattr(mine, name), getattr(peer, name), atol=1e-3, err_msg=name)
    queries = np.random.default_rng(1).standard_normal((500, 6))
    assert_allclose(mine.decision_function(queries), peer.decision_function(queries), atol=1e-4)
    assert_array_equal(mine.predict(queries), peer.predict(queries))
    assert mine.n_iter_.shape == peer.n_iter_.shape


def test_heart_scale(libsvm):
    model = SVC(gamma=1 / 13).fit(*libsvm("heart_scale"))
    assert model.certificate_.lower_bound == pytest.approx(100.877286, rel=1e-6)
    assert -model.intercept_[0] == pytest.approx(0.424632, abs=1e-3)
    assert (len(model.support_), model.certificate_.n_bounded) == (132, 107)


@pytest.mark.parametrize(
    ("name", "scaled", "C", "gamma", "right", "objective", "supports"),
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
def test_the_practical_guide(libsvm, name, scaled, C, gamma, right, objective, supports):
    X, y = libsvm(name)
    Z, truth = libsvm(f"{name}.t", n_features=X.shape[1])
    if scaled:
        scaler = MinMaxScaler((-1, 1))
        X, Z = scaler.fit_transform(X.toarray()), scaler.transform(Z.toarray())
    model = SVC(C=C, gamma=gamma).fit(X, y)
    # One test row of svmguide1 scores 0.0002 at the optimum, so the tolerance decides its side.
    margins = model.decision_function(Z) * np.where(truth == model.classes_[1], 1, -1)
    assert (margins > model.tol).sum() <= right <= (margins > -model.tol).sum()
    assert objective is None or model.certificate_.lower_bound == pytest.approx(objective, rel=1e-6)
    assert supports is None or len(model.support_) == pytest.approx(supports, rel=0.01)


def test_train_scales_and_tunes_svmguide1(data_file, tmp_path):
    model, test = train(data_file("libsvm/svmguide1"), model="svm"), data_file("libsvm/svmguide1.t")
    save(model, tmp_path / "model.wm")
    assert model.evaluate(test).accuracy >= 0.965
    assert_array_equal(load(tmp_path / "model.wm").predict_proba(test), model.predict_proba(test))


@pytest.mark.parametrize("width", [6, 60])
@pytest.mark.parametrize(("ours", "theirs"), [(SVC, svm.SVC), (SVR, svm.SVR)])
def test_a_grid_search_equals_scikit_learns(noisy, ours, theirs, width):
    X, y = noisy(200, width, classes=3)
    grid = {"C": [10, 0.3, 2], "gamma": [0.01, 0.1]}
    mine = grid_search(ours(tol=1e-6), grid, X, y, cv=3)
    peer = GridSearchCV(theirs(tol=1e-6), grid, cv=3).fit(X, y)
    assert (mine.best_params_, mine.cv_results_["params"]) == (
        peer.best_params_,
        peer.cv_results_["params"],
    )
    for name in ("split0_test_score", "mean_test_score", "std_test_score"):
        assert_allclose(mine.cv_results_[name], peer.cv_results_[name], atol=1e-4)
    assert_allclose(mine.best_estimator_.predict(X), peer.predict(X), atol=1e-3)


def test_a_function_cannot_be_saved_and_a_table_can(noisy, tmp_path):
    X, y = noisy()
    with pytest.raises(ModelFileError, match="Cannot save kernel"):
        save(SVC(kernel=laplacian_kernel).fit(X, y), tmp_path / "model.wm")
    live = SVR(kernel="precomputed").fit(X @ X.T, y)
    save(live, tmp_path / "model.wm")
    assert_array_equal(load(tmp_path / "model.wm").predict(X[:5] @ X.T), live.predict(X[:5] @ X.T))

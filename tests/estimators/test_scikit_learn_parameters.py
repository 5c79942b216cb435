"""What people write for scikit-learn's estimators works for ours."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context, linear_model, neighbors
from sklearn.metrics import brier_score_loss, log_loss
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.utils import all_estimators

import widemargin as wm

SHARED = [theirs for name, theirs in all_estimators() if name in wm.__all__]


@pytest.mark.parametrize("theirs", SHARED)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_default_parameters_of_scikit_learn_are_accepted(theirs, noisy):
    ours = getattr(wm, theirs.__name__)(**theirs().get_params())
    assert ours.fit(*noisy()).n_features_in_ == 6


@pytest.mark.parametrize(
    ("cls", "unset"),
    [(wm.SGDClassifier, {"eta0": 0.0}), (wm.AdaBoostClassifier, {"algorithm": "deprecated"})],
)
def test_what_scikit_learn_1_6_writes_for_unset_means_our_default(cls, unset, noisy):
    X, y = noisy()
    expected = cls().fit(X, y).decision_function(X)
    assert_array_equal(cls(**unset).fit(X, y).decision_function(X), expected)


def test_a_constant_learning_rate_of_zero_is_refused(noisy):
    with pytest.raises(wm.InputError, match="eta0"):
        wm.SGDClassifier(learning_rate="constant", eta0=0).fit(*noisy())


@pytest.mark.parametrize("solver", ["lbfgs", "liblinear", "newton-cg", "newton-cd", "saga"])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_solver_name_of_scikit_learn_means_auto(solver, l1_ratio, noisy):
    X, y = noisy(classes=3)
    X = sparse.csr_array(X)
    named = wm.LogisticRegression(solver=solver, l1_ratio=l1_ratio).fit(X, y)
    assert_array_equal(named.coef_, wm.LogisticRegression(l1_ratio=l1_ratio).fit(X, y).coef_)


@pytest.mark.parametrize(
    ("params", "n_alphas"),
    [
        ({"alphas": None, "n_alphas": 100}, 100),
        ({"alphas": "warn", "n_alphas": "deprecated"}, 100),
        ({"n_alphas": 7}, 7),
        ({"alphas": [1, 2], "n_alphas": 100}, 2),
    ],
)
def test_the_grid_of_the_lasso_as_older_versions_give_it(params, n_alphas, noisy):
    assert len(wm.LassoCV(**params).fit(*noisy()).alphas_) == n_alphas


def test_two_sizes_for_the_grid_of_the_lasso_are_refused(noisy):
    with pytest.raises(wm.InputError, match="both set"):
        wm.LassoCV(alphas=5, n_alphas=7).fit(*noisy())


@pytest.mark.parametrize("kind", [wm.LogisticRegression, wm.LogisticRegressionCV])
def test_multi_class_takes_only_its_default(kind):
    kind(multi_class="deprecated").check_params()
    with pytest.raises(wm.InputError, match="OneVsRestClassifier"):
        kind(multi_class="ovr").check_params()


def test_alpha_is_the_inverse_of_C(noisy, loans):
    X, y = noisy()
    expected = wm.LogisticRegression(C=0.25).fit(X, y).coef_
    assert_array_equal(wm.LogisticRegression(alpha=4).fit(X, y).coef_, expected)
    with pytest.raises(wm.InputError, match="alpha=4 and C=2 are both set"):
        wm.LogisticRegression(alpha=4, C=2).fit(X, y)
    by_alpha, by_C = (
        wm.train(loans, "outcome", model="logistic", parameters=given).predict_proba(loans)
        for given in ({"alpha": 4}, {"C": 0.25})
    )
    assert_array_equal(by_alpha, by_C)


def test_alphas_are_the_inverses_of_Cs(noisy):
    X, y = noisy()
    by_alpha = wm.LogisticRegressionCV(alphas=[4, 0.5]).fit(X, y)
    assert_array_equal(by_alpha.coef_, wm.LogisticRegressionCV(Cs=[0.25, 2]).fit(X, y).coef_)
    assert by_alpha.alphas_.tolist() == [4, 0.5]
    assert by_alpha.alpha_ * by_alpha.C_ == 1
    with pytest.raises(wm.InputError, match="both set"):
        wm.LogisticRegressionCV(alphas=[4], Cs=[2]).fit(X, y)


@pytest.mark.parametrize("params", [{"penalty": None}, {"C": np.inf, "l1_ratio": 1}, {"alpha": 0}])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_each_way_to_ask_for_no_penalty(params, n_classes, noisy):
    X, y = noisy(classes=n_classes)
    theirs = linear_model.LogisticRegression(solver="newton-cg", tol=1e-10)
    theirs.set_params(**{"alpha": 0} if "alpha" in theirs.get_params() else {"C": np.inf})
    ours = wm.LogisticRegression(tol=1e-12, **params).fit(X, y)
    assert_allclose(ours.predict_proba(X), theirs.fit(X, y).predict_proba(X), atol=1e-5)


def test_no_penalty_overrules_C_with_a_warning(noisy):
    with pytest.warns(UserWarning, match="penalty=None will ignore the C"):
        wm.LogisticRegression(None, C=4).fit(*noisy())


def test_train_fits_with_no_penalty(loans, tmp_path):
    by_penalty, by_C = (
        wm.train(loans, "outcome", model="logistic", parameters=given)
        for given in ({"penalty": None}, {"C": np.inf})
    )
    wm.save(by_penalty, tmp_path / "model.wm")
    loaded = wm.load(tmp_path / "model.wm")
    assert_array_equal(loaded.predict_proba(loans), by_C.predict_proba(loans))


@pytest.mark.parametrize("interface", ["spmatrix", "sparray"])
@pytest.mark.parametrize("algorithm", ["ball_tree", "kd_tree"])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_graphs_are_those_of_scikit_learn(interface, algorithm, container):
    X = container(np.random.default_rng(0).normal(size=(60, 2)))
    ours = wm.NearestNeighbors(algorithm=algorithm, leaf_size=5, radius=np.inf).fit(X)
    theirs = neighbors.NearestNeighbors(radius=np.inf).fit(X)
    for method in ("kneighbors_graph", "radius_neighbors_graph"):
        with config_context(sparse_interface=interface):
            graph, expected = (getattr(each, method)(mode="distance") for each in (ours, theirs))
        assert type(graph) is type(expected)
        assert_allclose(graph.toarray(), expected.toarray())


@pytest.mark.parametrize("scoring", ["neg_log_loss", "neg_brier_score"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_probabilities_are_scored_on_a_fold_of_one_row(scoring, n_classes, noisy):
    X, y = noisy(20, classes=n_classes)
    search = wm.LogisticRegressionCV(Cs=[1.0], cv=LeaveOneOut(), scoring=scoring, tol=1e-12)
    scores = search.set_params(use_legacy_attributes=False).fit(X, y).scores_
    held_out = cross_val_predict(
        wm.LogisticRegression(tol=1e-12), X, y, cv=LeaveOneOut(), method="predict_proba"
    )
    loss = log_loss if scoring == "neg_log_loss" else brier_score_loss
    assert_allclose(-scores.mean(), loss(y, held_out[:, 1] if n_classes == 2 else held_out), 1e-4)

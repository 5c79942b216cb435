import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn import neighbors
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from statsmodels.nonparametric.kernel_regression import KernelReg

from widemargin import KernelRegressor, KNeighborsClassifier, KNeighborsRegressor, load, save, train
from widemargin.cli.main import run
from widemargin.numerics.threads import ThreadPool

PATHS = ["brute", "kd_tree"]


def wave(height, width=1, seed=0):
    random = np.random.default_rng(seed)
    X = random.uniform(0, 6, (height, width))
    return X, np.sin(X[:, 0]) + 0.2 * random.standard_normal(height)


def test_the_published_errors(data_file):
    training, test = (
        np.loadtxt(data_file(f"homework/hw4_knn_{part}.dat")) for part in ("train", "test")
    )
    one, five = (KNeighborsClassifier(k).fit(training[:, :-1], training[:, -1]) for k in (1, 5))
    errors = [
        1 - model.score(rows[:, :-1], rows[:, -1])
        for model, rows in ((one, test), (five, training), (five, test))
    ]
    assert errors == pytest.approx([0.344, 0.16, 0.316])


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("store", [np.asarray, csr_array])
def test_votes_and_means_are_scikit_learns(weights, store, tmp_path):
    (X, y), Q = wave(200, 3), wave(50, 3, seed=1)[0]
    for kind, target, method in (
        (KNeighborsClassifier, y.round(), "predict_proba"),
        (KNeighborsRegressor, y, "predict"),
    ):
        save(kind(weights=weights).fit(store(X), target), tmp_path / "model.wm")
        peer = getattr(neighbors, kind.__name__)(weights=weights).fit(X, target)
        assert_allclose(
            getattr(load(tmp_path / "model.wm"), method)(Q), getattr(peer, method)(Q), atol=1e-8
        )


@pytest.mark.parametrize("algorithm", [*PATHS, "lsh"])
@pytest.mark.parametrize("labels", [["A", "B"], ["B", "A"]])
def test_a_tied_vote_goes_to_the_nearer(algorithm, labels):
    model = KNeighborsClassifier(2, algorithm=algorithm).fit([[-1], [2]], labels)
    assert model.predict([[1.5], [0.5]]).tolist() == labels[::-1]
    assert model.classes_[model.predict_proba([[1.5]]).argmax()] == labels[1]


def test_k_is_chosen_as_by_leaving_out_each_row_in_turn():
    X, y = wave(60)
    model = KNeighborsRegressor("auto").fit(X, y)
    for count in (1, 5):
        errors = cross_val_predict(neighbors.KNeighborsRegressor(count), X, y, cv=LeaveOneOut()) - y
        assert model.loo_errors_[count] == pytest.approx((errors**2).mean())
    assert model.loo_errors_[model.n_neighbors_] == min(model.loo_errors_.values())


@pytest.mark.parametrize("algorithm", PATHS)
def test_kernel_regressions_worked_cases(algorithm):
    worked = KernelRegressor(0.5**0.5, algorithm=algorithm).fit([[0], [1], [2]], [0, 1, 4])
    assert worked.predict([[0.5]])[0] == pytest.approx(0.7218263, abs=1e-7)
    assert (
        KernelRegressor(0.01, algorithm=algorithm).fit([[0], [1]], [0, 1]).predict([[10]])[0] == 1
    )


def test_it_agrees_with_statsmodels():
    (X, y), Q = wave(200, 2), wave(30, 2, seed=1)[0]
    expected = KernelReg(y, X, "cc", "lc", bw=[0.4, 0.4], rng=0).fit(Q)[0]
    assert_allclose(KernelRegressor(0.4).fit(X, y).predict(Q), expected, rtol=1e-10)


@pytest.mark.parametrize("store", [np.asarray, csr_array])
@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_many_columns_and_an_offset(store, offset):
    X, y = wave(300, 40)
    X[::2, 1] += offset
    expected = softmax(-cdist(X[:20], X, "sqeuclidean") / 50, axis=1) @ y
    assert_allclose(KernelRegressor(5).fit(store(X), y).predict(store(X[:20])), expected, atol=1e-9)


@pytest.mark.parametrize("tol", [0.1, 1e-6])
@pytest.mark.parametrize("bandwidth", [0.003, 0.1, 10])
def test_the_tree_keeps_its_bound(tol, bandwidth):
    (X, y), Q = wave(6000, 2), 2 * wave(300, 2, seed=1)[0]
    weights = np.random.default_rng(0).exponential(size=6000) ** 3
    tree, exact = (
        KernelRegressor(bandwidth, algorithm=a, tol=tol).fit(X, y, weights)
        for a in ("auto", "brute")
    )
    assert np.abs(tree.predict(Q) - exact.predict(Q)).max() <= tree.error_bound_ == tol * np.ptp(y)


@pytest.mark.parametrize("algorithm", PATHS)
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_bandwidth_is_sensible_also_with_each_row_twice(algorithm, unit):
    X, y = wave(50)
    once, twice = (
        KernelRegressor(algorithm=algorithm).fit(unit * X.repeat(n, 0), y.repeat(n)) for n in (1, 2)
    )
    assert 0.1 < once.bandwidth_ / unit < 0.6
    assert twice.bandwidth_ == pytest.approx(once.bandwidth_, rel=0.03)


@pytest.mark.parametrize(
    ("model", "target"), [("knn", "outcome"), ("knn", "risk"), ("kernel-regression", "risk")]
)
def test_train_tunes_saves_and_says_that_it_keeps_the_rows(loans, tmp_path, capsys, model, target):
    table = loans.with_columns(risk=pl.col("debt") + 20 * (pl.col("home") == "rent")).drop("age")
    table = table.drop({"outcome": "risk", "risk": "outcome"}[target])
    table[:200].write_csv(tmp_path / "rows.csv")
    command = ["train", str(tmp_path / "rows.csv"), "--target", target, "--model", model]
    assert run([*command, "-o", str(tmp_path / "model.wm")]) == 0
    assert "200 training rows" in capsys.readouterr().err
    saved = load(tmp_path / "model.wm")
    assert_array_equal(saved.predict(table), train(table[:200], target, model=model).predict(table))
    metrics = saved.evaluate(table[200:])
    assert (
        metrics.accuracy > 0.85
        if target == "outcome"
        else metrics.rmse < 0.3 * metrics.baseline_rmse
    )


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_an_unseen_column_counts_in_a_distance(metric):
    X, Q = np.eye(3), np.array([[1.0, 0, 0, 2]])
    store = KNeighborsRegressor(metric=metric).fit(csr_array(X), [0, 1, 2]).model_.store
    ((distances, _),) = store.nearest(csr_array(Q), 3, ThreadPool())
    assert_allclose(distances, cdist(Q, np.eye(3, 4), metric.replace("manhattan", "cityblock")))

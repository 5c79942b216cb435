"""The other metrics, several targets and weight functions give scikit-learn's answers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn import neighbors

import widemargin as wm

RANDOM = np.random.default_rng(0)
X, QUERIES = RANDOM.uniform(-1.5, 1.5, (300, 2)), RANDOM.uniform(-1.5, 1.5, (40, 2))


@pytest.mark.parametrize(
    "params",
    [{"p": 3}, {"p": np.inf}, *({"metric": name} for name in ("haversine", "canberra"))],
    ids=repr,
)
def test_a_metric_finds_the_same_rows(params, reloaded):
    ours = reloaded(wm.NearestNeighbors(radius=0.4, **params).fit(X))
    theirs = neighbors.NearestNeighbors(radius=0.4, **params).fit(X)
    for queries in (QUERIES, None):
        assert_allclose(ours.kneighbors(queries), theirs.kneighbors(queries), atol=1e-12)
        graphs = [each.radius_neighbors_graph(queries).toarray() for each in (ours, theirs)]
        assert_array_equal(*graphs)


def test_equal_distances_are_ordered_by_row():
    rows = np.round(X)
    expected = cdist(rows, rows, "hamming").argsort(axis=1, kind="stable")[:, :50]
    found = wm.NearestNeighbors(metric="hamming").fit(rows).kneighbors(rows, 50, False)
    assert_array_equal(found, expected)


def test_precomputed_distances_predict_as_the_rows_do():
    y = X.sum(axis=1)
    model = wm.KNeighborsRegressor("auto", metric="precomputed").fit(cdist(X, X), y)
    expected = wm.KNeighborsRegressor("auto").fit(X, y).predict(QUERIES)
    assert_allclose(model.predict(cdist(QUERIES, X)), expected)
    with pytest.raises(wm.InputError, match="negative"):
        model.predict(-cdist(QUERIES, X))
    with pytest.raises(wm.InputError, match="sparse"):  # an absent entry is not a distance of 0
        model.predict(csr_array(cdist(QUERIES, X)))


def test_an_undefined_distance_is_refused():
    with pytest.raises(wm.InputError, match="undefined"):
        wm.NearestNeighbors(metric="correlation").fit(X).kneighbors([[1, 1]])


@pytest.mark.parametrize("n_targets", [1, 2])
def test_several_regression_targets(n_targets, reloaded):
    y = X[:, :n_targets] ** 2
    ours = reloaded(wm.KNeighborsRegressor().fit(X, y))
    expected = neighbors.KNeighborsRegressor().fit(X, y).predict(QUERIES)
    assert_allclose(ours.predict(QUERIES), expected, strict=True)


def test_several_columns_of_classes(reloaded):
    y = np.column_stack(
        [np.where(X[:, 0] > 0, "b", "c"), np.array(list("abcd"))[np.arange(300) % 4]]
    )
    ours = reloaded(wm.KNeighborsClassifier(weights="distance").fit(X, y))
    theirs = neighbors.KNeighborsClassifier(weights="distance").fit(X, y)
    assert_array_equal(ours.predict(QUERIES), theirs.predict(QUERIES))
    for k in range(2):
        assert_array_equal(ours.classes_[k], theirs.classes_[k])
        assert_allclose(ours.predict_proba(QUERIES)[k], theirs.predict_proba(QUERIES)[k])


def test_a_function_weights_the_neighbours():
    ours, theirs = (
        package.KNeighborsRegressor(weights=lambda d: np.exp(-d)).fit(X, X[:, 0])
        for package in (wm, neighbors)
    )
    assert_allclose(ours.predict(QUERIES), theirs.predict(QUERIES))
    with pytest.raises(wm.InputError, match="weights"):
        ours.set_params(weights=np.zeros_like).predict(QUERIES)

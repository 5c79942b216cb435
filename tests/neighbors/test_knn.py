"""Classification and regression by the k nearest neighbours."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from sklearn import neighbors
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from widemargin import KNeighborsClassifier, KNeighborsRegressor, load, save


def test_the_published_error_rates(data_file):
    training = np.loadtxt(data_file("homework/hw4_knn_train.dat"))
    test = np.loadtxt(data_file("homework/hw4_knn_test.dat"))

    def error(k, rows):
        model = KNeighborsClassifier(k).fit(training[:, :-1], training[:, -1])
        return 1 - model.score(rows[:, :-1], rows[:, -1])

    errors = [error(1, test), error(5, training), error(5, test)]
    assert errors == pytest.approx([0.344, 0.16, 0.316])


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("container", [np.asarray, csr_array])
@pytest.mark.parametrize(
    ("estimator", "reference", "method"),
    [
        (KNeighborsClassifier, neighbors.KNeighborsClassifier, "predict_proba"),
        (KNeighborsRegressor, neighbors.KNeighborsRegressor, "predict"),
    ],
)
def test_a_saved_model_predicts_as_scikit_learn_does(
    noisy_sine, weights, container, estimator, reference, method, tmp_path
):
    X, y = noisy_sine(200, 3)
    queries, _ = noisy_sine(50, 3, seed=1)
    if estimator is KNeighborsClassifier:
        y = y.round()
    save(estimator(weights=weights).fit(container(X), y), tmp_path / "model.wm")
    predicted = getattr(load(tmp_path / "model.wm"), method)(queries)
    expected = getattr(reference(weights=weights).fit(X, y), method)(queries)
    assert_allclose(predicted, expected, atol=1e-8)


@pytest.mark.parametrize("algorithm", ["brute", "kd_tree", "lsh"])
@pytest.mark.parametrize("labels", [["A", "B"], ["B", "A"]])
def test_a_tied_vote_goes_to_the_class_of_the_nearer_row(algorithm, labels):
    model = KNeighborsClassifier(2, algorithm=algorithm).fit([[-1], [2]], labels)
    assert model.predict([[1.5], [0.5]]).tolist() == labels[::-1]
    assert model.classes_[model.predict_proba([[1.5]]).argmax()] == labels[1]


def test_auto_chooses_k_by_leave_one_out_error(noisy_sine):
    X, y = noisy_sine(60)
    model = KNeighborsRegressor("auto").fit(X, y)
    for k in (1, 5):
        predicted = cross_val_predict(neighbors.KNeighborsRegressor(k), X, y, cv=LeaveOneOut())
        assert model.loo_errors_[k] == pytest.approx(np.mean((predicted - y) ** 2))
    assert model.loo_errors_[model.n_neighbors_] == min(model.loo_errors_.values())


def test_auto_breaks_a_tie_for_the_larger_k():
    X = np.r_[0:10, 100:110][:, None]
    model = KNeighborsClassifier("auto").fit(X, X[:, 0] > 50)
    assert set(model.loo_errors_.values()) == {0}
    assert model.n_neighbors_ == max(model.loo_errors_)


@pytest.mark.parametrize("params", [{}, {"p": 1}, {"p": 3}, {"metric": "l2"}, {"metric": "cosine"}])
@pytest.mark.parametrize("y", [[0, 1, 1], [[0, 1], [1, 0], [1, 1]]])
def test_the_descriptive_attributes_are_scikit_learns(params, y):
    ours = KNeighborsClassifier(1, **params).fit(np.eye(3), y)
    theirs = neighbors.KNeighborsClassifier(1, **params).fit(np.eye(3), y)
    assert (ours.effective_metric_, ours.outputs_2d_) == (
        theirs.effective_metric_,
        theirs.outputs_2d_,
    )
    given = {name: value for name, value in theirs.effective_metric_params_.items() if value}
    assert ours.effective_metric_params_ == given

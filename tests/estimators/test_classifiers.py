"""What must hold for every classifier. New ones are found through the package's exports."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

import widemargin
from widemargin import InputError
from widemargin.estimators.classifier import Classifier

EXPORTS = [getattr(widemargin, name) for name in widemargin.__all__]
ESTIMATORS = [
    kind
    for kind in EXPORTS
    if hasattr(kind, "fit") and kind.__name__ not in ("TableFeatures", "TextFeatures")
]
CLASSIFIERS = [kind for kind in ESTIMATORS if issubclass(kind, Classifier)]

BY_ROW_ORDER = "The fit depends on the order of the rows, so a weight is not the same as repeats."


def is_convex(kind):
    return kind.__name__ in ("LinearSVC", "LogisticRegression", "LinearRegressor", "SVC", "SVR")


@pytest.fixture(params=CLASSIFIERS)
def make(request):
    """Make each classifier, with a tolerance under which equal problems give equal answers."""
    return partial(request.param, **({"tol": 1e-11} if is_convex(request.param) else {}))


def declared_failures(estimator):
    if is_convex(type(estimator)) or not hasattr(estimator, "partial_fit"):
        return {}
    names = (f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse"))
    return dict.fromkeys(names, BY_ROW_ORDER)


@parametrize_with_checks([kind() for kind in ESTIMATORS], expected_failed_checks=declared_failures)
def test_scikit_learn_contract(estimator, check):
    if "sample_weight_equivalence" in check.func.__name__ and is_convex(type(estimator)):
        estimator = clone(estimator).set_params(tol=1e-13)
    check(estimator)


@pytest.mark.parametrize(
    "kind", [k for k in CLASSIFIERS if is_convex(k) or k is widemargin.AdaBoostClassifier]
)
def test_weights_are_repeats(kind, noisy):
    X, y = noisy(classes=3)
    weights = np.arange(len(y)) % 4
    for options in (
        [{"tol": 1e-11}, {"tol": 1e-11, "class_weight": "balanced"}] if is_convex(kind) else [{}]
    ):
        weighted = kind(**options).fit(X, y, weights)
        repeated = clone(weighted).fit(X.repeat(weights, 0), y.repeat(weights))
        assert_allclose(weighted.decision_function(X), repeated.decision_function(X), atol=1e-4)


def test_class_weights_are_row_weights(make, noisy):
    X, y = noisy(classes=3)
    if "class_weight" not in make().get_params():
        pytest.skip("it has no class_weight")
    gamma = {"gamma": 0.2} if "gamma" in make().get_params() else {}  # "scale" follows row weights
    by_class = make(class_weight={1: 5}, **gamma).fit(X, y)
    by_row = make(**gamma).fit(X, y, np.where(y == 1, 5, 1))
    assert_allclose(by_class.decision_function(X), by_row.decision_function(X), atol=1e-4)


def test_a_class_of_weight_zero_keeps_its_column_and_is_never_predicted(make):
    X, y = [[0], [1], [4], [5], [8], [9]], list("AABBCC")
    model = make().fit(X, y, [1, 1, 0, 0, 1, 1])
    grid = np.linspace(-20, 20, 81)[:, None]
    assert model.decision_function(grid).shape == (81, 3)
    assert set(model.predict(grid)) == {"A", "C"}


def unsorted(X):
    X = sparse.csr_array(X[:, ::-1])
    return sparse.csr_array((X.data, X.shape[1] - 1 - X.indices, X.indptr), X.shape)


def stored_twice(X):
    X = sparse.csr_array(X)
    return sparse.csr_array((X.data.repeat(2) / 2, X.indices.repeat(2), X.indptr * 2), X.shape)


def long_indices(X):
    X = sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def single(X):
    return X.astype(np.float32)


STORES = [sparse.csr_matrix, sparse.csc_array, sparse.coo_array, np.asfortranarray]


@pytest.mark.parametrize("store", [*STORES, unsorted, stored_twice, long_indices, single])
def test_storage_changes_nothing(make, noisy, store):
    X, y = noisy()
    X = single(X).astype(np.float64)
    X[5] = 0
    stored = store(X)
    parts = [getattr(stored, name) for name in ("data", "indices") if hasattr(stored, "indptr")]
    before = [part.copy() for part in parts]
    scores = make().fit(stored, y).decision_function(stored)
    assert_allclose(scores, make().fit(X, y).decision_function(X), atol=1e-4)
    assert all(map(np.array_equal, parts, before))


def test_the_order_of_two_rows_does_not_change_the_sign(make):
    for X, y in [([[0], [1]], ["a", "b"]), ([[1], [0]], ["b", "a"])]:
        assert_array_equal(np.sign(make().fit(X, y).decision_function([[0], [1]])), [-1, 1])


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_value_that_is_not_finite_is_named_with_its_place(make, noisy, store, value, word):
    X, y = noisy()
    model = make().fit(X, y)
    if word == "NaN" and get_tags(model).input_tags.allow_nan:
        pytest.skip("it takes NaN as a missing value")
    X[7, 3] = value
    for call in (lambda: make().fit(store(X), y), lambda: model.predict(store(X))):
        with pytest.raises(InputError, match=f"{word} at row 7, column 3"):
            call()


def test_one_class_and_too_many_are_refused(make):
    with pytest.raises(InputError, match="only one class, 'a'"):
        make().fit([[0], [1]], ["a", "a"])
    with pytest.raises(InputError, match=r"47,000 distinct.*regression"):
        make().fit(np.ones((47_000, 1)), np.arange(47_000))


def test_a_fit_that_failed_leaves_nothing_to_predict_wrongly_with(make, noisy):
    model, (X, y) = make().fit(*noisy()), noisy(width=8)
    with pytest.raises(InputError):
        model.fit(X, 0 * y)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_fits_in_two_threads_equal_their_solo_runs(make, noisy):
    sets = [noisy(600, 30, 3, seed) for seed in range(2)]

    def fit(data):
        return make().fit(*data).decision_function(data[0])

    with ThreadPoolExecutor(2) as pool:
        assert all(map(np.array_equal, pool.map(fit, sets), map(fit, sets)))


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("classes", [2, 5])
def test_ctrl_c_ends_a_long_fit_and_its_threads(make, classes):
    random = np.random.default_rng(0)
    X = sparse.random_array((40_000, 5000), density=0.01, rng=random, format="csr")
    X = X @ sparse.diags_array(10 ** random.uniform(0, 4, 5000))
    y = random.integers(0, classes, 40_000)
    model, threads = make(), threading.active_count()
    endless = {"C": 1e4} if is_convex(type(model)) else {"tol": None, "max_iter": 10**9}
    endless |= {"max_units": 10**6, "n_estimators": 10**9}
    model.set_params(**{name: endless[name] for name in endless.keys() & model.get_params()})
    caught = threading.Event()

    def press():
        """Python drops an interrupt that lands in a garbage collector's callback."""
        while not caught.wait(0.5):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    def interrupt(*_):
        if not caught.is_set():
            raise KeyboardInterrupt

    presser, handler = threading.Thread(target=press), signal.signal(signal.SIGINT, interrupt)
    presser.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, y)
    finally:
        caught.set()
        presser.join()
        signal.signal(signal.SIGINT, handler)
    assert threading.active_count() == threads
    assert not hasattr(model, "certificate_")


def test_a_saved_classifier_equals_the_live_one(make, noisy, tmp_path):
    X, y = noisy(classes=3)
    live = make().fit(X, np.array(list("abc"))[y])
    widemargin.save(live, tmp_path / "model.wm")
    loaded = widemargin.load(tmp_path / "model.wm")
    assert_array_equal(loaded.decision_function(X), live.decision_function(X))
    assert_array_equal(loaded.predict(X), live.predict(X), strict=True)
    assert (loaded.get_params(), loaded.certificate_) == (live.get_params(), live.certificate_)
    assert loaded.history_ == live.history_

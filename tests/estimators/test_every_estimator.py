"""What must hold for every estimator. New ones are found through the package's exports."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

import widemargin
from widemargin import InputError

EXPORTS = [getattr(widemargin, name) for name in widemargin.__all__]
ESTIMATORS = [
    kind
    for kind in EXPORTS
    if hasattr(kind, "fit") and kind.__name__ not in ("TableFeatures", "TextFeatures")
]

BY_ROW_ORDER = "The fit depends on the order of the rows, so a weight is not the same as repeats."


def is_convex(kind):
    return "C" in kind().get_params()


@pytest.fixture(params=ESTIMATORS)
def make(request, tight):
    return partial(request.param, **tight(request.param))


def answers(model, X):
    if isinstance(model, widemargin.NearestNeighbors):
        return model.kneighbors(X)[0]
    methods = (getattr(model, name, None) for name in ("decision_function", "predict", "transform"))
    return next(filter(None, methods))(X)


def skip_unless_sparse(model):
    if not get_tags(model).input_tags.sparse:
        pytest.skip("it takes only dense rows")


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


@pytest.mark.parametrize("kind", [*filter(is_convex, ESTIMATORS), widemargin.AdaBoostClassifier])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_weights_are_repeats(kind, noisy, tight, class_weight):
    (X, y), weighted = noisy(classes=3), kind(**tight(kind))
    if "class_weight" in weighted.get_params():
        weighted.set_params(class_weight=class_weight)
    weights = np.arange(len(y)) % 4
    repeated = clone(weighted).fit(X.repeat(weights, 0), y.repeat(weights))
    assert_allclose(answers(weighted.fit(X, y, weights), X), answers(repeated, X), atol=1e-4)


def test_a_timestamp_costs_no_digits(make, noisy):
    """Learners that step row by row, and polar coordinates, depend on the origin by nature."""
    model, (X, y) = make(), noisy()
    if hasattr(model, "partial_fit") or hasattr(model, "transform"):
        pytest.skip("it depends on the origin")
    if "gamma" in model.get_params():
        model.set_params(gamma=0.2)  # "scale" takes the variance of all cells together
    if "tol" in model.get_params():
        model.set_params(tol=1e-6)
    moved = X + (offset := 1.7e9 * np.eye(6)[0])
    X = moved - offset
    assert_allclose(
        answers(clone(model).fit(moved, y), moved), answers(model.fit(X, y), X), atol=0.02
    )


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
    if sparse.issparse(stored := store(X)):
        skip_unless_sparse(make())
    parts = [getattr(stored, name) for name in ("data", "indices") if hasattr(stored, "indptr")]
    before = [part.copy() for part in parts]
    scores = answers(make().fit(stored, y), stored)
    assert_allclose(scores, answers(make().fit(X, y), X), atol=1e-4)
    assert all(map(np.array_equal, parts, before))


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_value_that_is_not_finite_is_named_with_its_place(make, noisy, store, value, word):
    X, y = noisy()
    model = make().fit(X, y)
    if word == "NaN" and get_tags(model).input_tags.allow_nan:
        pytest.skip("it takes NaN as a missing value")
    if store is not np.asarray:
        skip_unless_sparse(model)
    X[7, 3] = value
    for call in (lambda: make().fit(store(X), y), lambda: answers(model, store(X))):
        with pytest.raises(InputError, match=f"{word} at row 7, column 3"):
            call()


def test_fits_in_two_threads_equal_their_solo_runs(make, noisy):
    sets = [noisy(600, 30, 3, seed) for seed in range(2)]

    def fit(data):
        return answers(make().fit(*data), data[0])

    with ThreadPoolExecutor(2) as pool:
        assert all(map(np.array_equal, pool.map(fit, sets), map(fit, sets)))


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("classes", [2, 5])
def test_ctrl_c_ends_a_long_fit_and_its_threads(make, classes):
    if "max_time" not in make().get_params() or (classes > 2 and not is_classifier(make())):
        pytest.skip("it has no such fit")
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


def test_a_saved_estimator_equals_the_live_one(make, noisy, tmp_path):
    X, y = noisy(classes=3)
    live = make().fit(X, np.array(list("abc"))[y] if is_classifier(make()) else y)
    widemargin.save(live, tmp_path / "model.wm")
    loaded = widemargin.load(tmp_path / "model.wm")
    assert_array_equal(answers(loaded, X), answers(live, X))
    assert loaded.get_params() == live.get_params()
    for name in ("certificate_", "history_"):
        assert getattr(loaded, name, None) == getattr(live, name, None)
    if is_classifier(live):
        assert_array_equal(loaded.predict(X), live.predict(X), strict=True)

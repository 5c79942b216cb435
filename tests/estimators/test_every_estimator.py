"""What must hold for every estimator. New ones are found through the package's exports."""

import inspect
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

import widemargin
from widemargin import InputError
from widemargin.estimators.linear import LinearEstimator

EXPORTS = [getattr(widemargin, name) for name in widemargin.__all__]
ALL_ESTIMATORS = [cls for cls in EXPORTS if hasattr(cls, "fit")]
NON_NUMERIC_INPUTS = {
    widemargin.TableFeatures: pl.DataFrame({"age": [30, 40, 50], "home": ["own", "rent", "own"]}),
    widemargin.TextFeatures: ["free money", "free lunch", "money for lunch"],
}
ESTIMATORS = [cls for cls in ALL_ESTIMATORS if cls not in NON_NUMERIC_INPUTS]
"""Those that take a numeric matrix."""

BY_ROW_ORDER = "The fit depends on the order of the rows, so a weight is not the same as repeats."


def is_convex(cls):
    return bool(cls().get_params().keys() & {"C", "nu"}) or issubclass(cls, LinearEstimator)


@pytest.fixture(params=ESTIMATORS)
def make(request, tight):
    return partial(request.param, **tight(request.param))


def outputs(model, X):
    """Return the most informative numeric output that the estimator has."""
    if isinstance(model, widemargin.NearestNeighbors):
        return model.kneighbors(X)[0]
    methods = (getattr(model, name, None) for name in ("decision_function", "predict", "transform"))
    return next(filter(None, methods))(X)


def skip_unless_sparse(model):
    if not get_tags(model).input_tags.sparse:
        pytest.skip("it takes only dense rows")


def declared_failures(estimator):
    if isinstance(estimator, widemargin.NuSVC):
        return {"check_class_weight_classifiers": "At most a share nu of a class is given up."}
    if is_convex(type(estimator)) or not hasattr(estimator, "partial_fit"):
        return {}
    names = [f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")]
    return dict.fromkeys(names, BY_ROW_ORDER)


@parametrize_with_checks([cls() for cls in ESTIMATORS], expected_failed_checks=declared_failures)
def test_scikit_learn_contract(estimator, check):
    if "sample_weight_equivalence" in check.func.__name__ and is_convex(type(estimator)):
        estimator = clone(estimator).set_params(tol=1e-13)
        if isinstance(estimator, widemargin.NuSVC):
            estimator.set_params(nu=0.3)  # these classes are too unequal for the default
    check(estimator)


def documented_names(cls, section):
    """Return the names that one section of a class's numpydoc docstring describes."""
    _, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.cleandoc(cls.__doc__), flags=re.M)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    entries = re.findall(r"^\w[\w, ]*", sections.get(section, ""), flags=re.M)
    return {name.strip() for entry in entries for name in entry.split(",")}


@pytest.mark.parametrize("cls", ALL_ESTIMATORS)
def test_the_docstring_lists_exactly_the_parameters(cls):
    assert documented_names(cls, "Parameters") == set(cls().get_params(deep=False))


@pytest.mark.parametrize("cls", ALL_ESTIMATORS)
def test_the_docstring_lists_every_fitted_attribute(cls, noisy):
    data = [NON_NUMERIC_INPUTS[cls]] if cls in NON_NUMERIC_INPUTS else noisy()
    names = dir(cls().fit(*data))  # which has the properties too
    fitted = {name for name in names if name.endswith("_") and not name.startswith("_")}
    assert fitted - documented_names(cls, "Attributes") == set()


@pytest.mark.parametrize(
    ("cls", "params"),
    [
        (cls, params)
        for cls in [*filter(is_convex, ESTIMATORS), widemargin.AdaBoostClassifier]
        if "cv" not in cls().get_params()  # repeated rows make other folds
        for params in ({}, {"class_weight": "balanced"})
        if params.keys() <= cls().get_params().keys()
    ],
)
def test_sample_weights_equal_repeated_rows(cls, params, noisy, tight):
    X, y = noisy(120, 6, 3)
    weighted = cls(**params, **tight(cls))
    weights = np.arange(len(y)) % 4
    repeated = clone(weighted).fit(X.repeat(weights, 0), y.repeat(weights))
    assert_allclose(outputs(weighted.fit(X, y, weights), X), outputs(repeated, X), atol=1e-4)


def test_a_large_offset_in_a_feature_costs_no_precision(make, noisy):
    """The offset is a Unix time. Online learners and polar coordinates depend on the origin."""
    model = make()
    X, y = noisy()
    if hasattr(model, "partial_fit") or hasattr(model, "transform"):
        pytest.skip("it depends on the origin")
    if "gamma" in model.get_params():
        model.set_params(gamma=0.2)  # "scale" takes the variance of all of X
    if "tol" in model.get_params():
        model.set_params(tol=1e-6)
    offset = 1.7e9 * np.eye(6)[0]
    shifted = X + offset
    X = shifted - offset  # rounded as the shifted values are
    assert_allclose(
        outputs(clone(model).fit(shifted, y), shifted), outputs(model.fit(X, y), X), atol=0.02
    )


def unsorted_indices(X):
    X = sparse.csr_array(X[:, ::-1])
    return sparse.csr_array((X.data, X.shape[1] - 1 - X.indices, X.indptr), X.shape)


def duplicate_entries(X):
    X = sparse.csr_array(X)
    return sparse.csr_array((X.data.repeat(2) / 2, X.indices.repeat(2), X.indptr * 2), X.shape)


def int64_indices(X):
    X = sparse.csr_array(X)
    X.indices = X.indices.astype(np.int64)
    X.indptr = X.indptr.astype(np.int64)
    return X


def float32(X):
    return X.astype(np.float32)


CONTAINERS = [sparse.csr_matrix, sparse.csc_array, sparse.coo_array, np.asfortranarray]


@pytest.mark.parametrize(
    "container", [*CONTAINERS, unsorted_indices, duplicate_entries, int64_indices, float32]
)
def test_the_storage_format_changes_neither_the_model_nor_the_input(make, noisy, container):
    X, y = noisy()
    X = float32(X).astype(np.float64)
    X[5] = 0
    stored = container(X)
    if sparse.issparse(stored):
        skip_unless_sparse(make())
    is_compressed = sparse.issparse(stored) and stored.format in ("csr", "csc")
    parts = [stored.data, stored.indices] if is_compressed else []
    before = [part.copy() for part in parts]
    scores = outputs(make().fit(stored, y), stored)
    assert_allclose(scores, outputs(make().fit(X, y), X), atol=1e-4)
    assert all(map(np.array_equal, parts, before))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_value_that_is_not_finite_is_named_with_its_place(make, noisy, container, value, word):
    X, y = noisy()
    model = make().fit(X, y)
    if word == "NaN" and get_tags(model).input_tags.allow_nan:
        pytest.skip("it takes NaN as a missing value")
    if container is not np.asarray:
        skip_unless_sparse(model)
    X[7, 3] = value
    for call in (lambda: make().fit(container(X), y), lambda: outputs(model, container(X))):
        with pytest.raises(InputError, match=f"{word} at row 7, column 3"):
            call()


def test_fits_in_two_threads_equal_sequential_fits(make, noisy):
    datasets = [noisy(600, 30, 3, seed) for seed in range(2)]

    def fit(data):
        return outputs(make().fit(*data), data[0])

    with ThreadPoolExecutor(2) as pool:
        assert all(map(np.array_equal, pool.map(fit, datasets), map(fit, datasets)))


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("n_classes", [2, 5])
def test_ctrl_c_ends_a_long_fit_and_its_threads(make, n_classes, assert_ctrl_c_ends_fit):
    if "max_time" not in make().get_params() or (n_classes > 2 and not is_classifier(make())):
        pytest.skip("it has no such fit")
    rng = np.random.default_rng(0)
    X = sparse.random_array((40_000, 5000), density=0.01, rng=rng, format="csr")
    X = X @ sparse.diags_array(10 ** rng.uniform(0, 4, 5000))
    y = rng.integers(0, n_classes, 40_000)
    model = make()
    endless = {"C": 1e4} if is_convex(type(model)) else {"tol": None, "max_iter": 10**9}
    if isinstance(model, LinearEstimator) and "C" not in model.get_params():
        endless = {"alpha": 1e-6, "tol": 1e-300}
    endless |= {"max_units": 10**6, "n_estimators": 10**9}
    model.set_params(**{name: endless[name] for name in endless.keys() & model.get_params()})
    assert_ctrl_c_ends_fit(model, X, y)


def test_a_saved_estimator_equals_the_original(make, noisy, tmp_path):
    X, y = noisy(120, 6, 3)
    original = make().fit(X, np.array(list("abc"))[y] if is_classifier(make()) else y)
    widemargin.save(original, tmp_path / "model.wm")
    loaded = widemargin.load(tmp_path / "model.wm")
    assert_array_equal(outputs(loaded, X), outputs(original, X))
    assert loaded.get_params() == original.get_params()
    for name in ("certificate_", "history_"):
        assert getattr(loaded, name, None) == getattr(original, name, None)
    if is_classifier(original):
        assert_array_equal(loaded.predict(X), original.predict(X), strict=True)

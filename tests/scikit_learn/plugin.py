"""A pytest plugin that puts our estimators in the place of scikit-learn's, in its own tests.

Tests that use none of them are left out. Those in ``expected_failures.toml`` must fail, and
all the others must pass.
"""

import re
import tomllib
from collections import Counter
from importlib import import_module
from inspect import isfunction, unwrap
from pathlib import Path
from types import CodeType

import numpy as np
import pytest
import sklearn
from sklearn.base import BaseEstimator
from sklearn.utils import all_estimators

import widemargin

ROOT = Path(sklearn.__file__).parent
FILES = {
    "test_svm": "svm",
    "test_sparse": "svm",
    "test_logistic": "linear_model",
    "test_perceptron": "linear_model",
    "test_sgd": "linear_model",
    "test_base": "linear_model",
    "test_ridge": "linear_model",
    "test_coordinate_descent": "linear_model",
    "test_sparse_coordinate_descent": "linear_model",
    "test_weight_boosting": "ensemble",
    "test_neighbors": "neighbors",
}
"""The test files of the classes that we share with scikit-learn, and the package of each."""

SHARED = {name: theirs for name, theirs in all_estimators() if name in widemargin.__all__}
EXPECTED_FAILURES = Path(__file__).with_name("expected_failures.toml")
# Its reference is computed in float32, and misses the test's tolerance under some BLAS kernels.
DEPENDS_ON_THE_PROCESSOR = "test_linear_regression_vs_lstsq[float32]"


def pytest_configure():
    # `all_estimators` has imported all of scikit-learn, so its own code keeps its own classes.
    for name, theirs in SHARED.items():
        package = import_module(theirs.__module__.partition("._")[0])
        setattr(package, name, getattr(widemargin, name))


def pytest_runtest_setup(item):
    if item.name == DEPENDS_ON_THE_PROCESSOR:
        pytest.skip("its own rounding decides it")
    np.random.seed(0)  # noqa: NPY002  # some of the tests draw from the global generator


def uses_ours(value, seen):
    """Return whether a value is one of our estimators, or holds or names one."""
    if isinstance(value, list | tuple):
        return any(uses_ours(part, seen) for part in value)
    if isinstance(value, BaseEstimator):
        return uses_ours([type(value), *vars(value).values()], seen)
    if isinstance(value, type):
        return any(base.__module__.startswith("widemargin") for base in value.__mro__)
    if not isfunction(value) or ".tests." not in value.__module__ or value in seen:
        return False
    function = unwrap(value)
    names = set(names_in(function.__code__))
    named_values = [function.__globals__.get(name) for name in names]
    return bool(names & SHARED.keys()) or uses_ours(named_values, seen | {value})


def names_in(code):
    """Yield the global and attribute names in a function's code, and in its inner functions."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from names_in(constant)


def expected_failures(file):
    """Yield the name, as a pattern, and the reason of each expected failure in a test file."""
    for kind, groups in tomllib.loads(EXPECTED_FAILURES.read_text("utf-8")).items():
        for group in groups:
            for name in group.get(file, []):
                yield name, f"{kind}: {group['reason']}"


def matches(pattern, item):
    """Return whether a test has the name. Without brackets, a name covers all of its cases."""
    expression = ".*".join(map(re.escape, pattern.split("*")))
    return pattern == item.originalname or re.fullmatch(expression, item.name)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    if isinstance(collector, pytest.Module) and report.passed:
        report.result = [item for item in report.result if is_about_ours(item)]
        for pattern, reason in expected_failures(collector.path.stem):
            items = [item for item in report.result if matches(pattern, item)]
            if not items:
                report.outcome = "failed"
                report.longrepr = f"{EXPECTED_FAILURES.name} lists {pattern}, which is no test."
            for item in items:
                item.add_marker(pytest.mark.xfail(reason=reason, strict=True))
    return report


def is_about_ours(item):
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return uses_ours([item.function, *parameters], frozenset())


def pytest_terminal_summary(terminalreporter):
    """Print how many of each file's tests passed, of those that ran."""
    passed, ran = Counter(), Counter()
    for outcome in ("passed", "xpassed", "failed", "xfailed"):
        for report in terminalreporter.stats.get(outcome, []):
            file = Path(report.location[0]).stem
            ran[file] += 1
            passed[file] += outcome.endswith("passed")
    for file in sorted(ran):
        terminalreporter.line(f"{file}: {passed[file]} of {ran[file]} pass")

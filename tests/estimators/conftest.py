import pytest


@pytest.fixture
def tight():
    """Give an estimator's class the tolerance under which equal problems have equal answers."""
    return lambda kind: {"tol": 1e-11} if "C" in kind().get_params() else {}

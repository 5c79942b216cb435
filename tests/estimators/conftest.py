import pytest


@pytest.fixture
def tight():
    """Give the parameters under which an estimator class solves equal problems to equal models."""

    def params(estimator_class):
        is_convex = "C" in estimator_class().get_params()
        return {"tol": 1e-11} if is_convex else {}

    return params

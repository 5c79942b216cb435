import pytest


@pytest.fixture
def tight():
    """Give the parameters under which an estimator class solves equal problems to equal models."""

    def params(estimator_class):
        is_convex = estimator_class().get_params().keys() & {"C", "nu"}
        return {"tol": 1e-11} if is_convex else {}

    return params

import pytest

from widemargin.estimators.linear import LinearEstimator


@pytest.fixture
def tight():
    """Give the parameters under which an estimator class solves equal problems to equal models."""

    def params(estimator_class):
        has_C_or_nu = estimator_class().get_params().keys() & {"C", "nu"}
        is_convex = has_C_or_nu or issubclass(estimator_class, LinearEstimator)
        return {"tol": 1e-11} if is_convex else {}

    return params

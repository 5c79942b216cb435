"""Each loss against its own dual and its numerical derivative."""

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from widemargin.numerics import losses, simd


@pytest.fixture(autouse=True, scope="module")
def uncompiled():
    """Compiled, these functions can be called only from other compiled code."""
    with pytest.MonkeyPatch.context() as patch:
        for name, function in list(vars(losses).items()):
            if hasattr(function, "py_func"):
                patch.setattr(losses, name, function.py_func)
        yield


loss_tags = st.sampled_from(list(losses.LOSSES.values()))
signs = st.sampled_from([-1.0, 1.0])
costs = st.floats(0.01, 100)
numbers = st.floats(-5, 5)


def test_the_vectorisable_logarithms_are_accurate():
    logs = numba.njit(lambda x: (simd.log(x), simd.log1p(x), simd.log1p(-x / (2 + 2 * x))))
    x = np.concatenate([np.logspace(-300, 300, 999), np.linspace(0.5, 2, 999)])
    expected = np.column_stack([np.log(x), np.log1p(x), np.log1p(-x / (2 + 2 * x))])
    np.testing.assert_allclose([logs(value) for value in x], expected, rtol=1e-15)


@given(loss_tags, signs, costs, numbers, numbers)
def test_a_dual_value_bounds_the_loss_from_below(loss, y, cost, score, beta):
    beta = losses.nearest_feasible(loss, y, cost, beta)
    bound = losses.dual_value(loss, y, cost, beta) - beta * score
    assert bound <= cost * losses.value(loss, y, score) + 1e-9


@given(loss_tags, signs, costs, numbers.filter(lambda score: abs(abs(score) - 1) > 1e-3))
def test_a_dual_step_with_no_proximal_term_gives_the_negative_gradient(loss, y, cost, score):
    difference = losses.value(loss, y, score + 1e-6) - losses.value(loss, y, score - 1e-6)
    beta, _ = losses.dual_step(loss, y, cost, 0.0, score, 1e-12)
    assert -beta == pytest.approx(cost * difference / 2e-6, rel=1e-5, abs=1e-6)
    assert -losses.negative_gradient(loss, y, score) == pytest.approx(
        difference / 2e-6, rel=1e-5, abs=1e-6
    )


@given(loss_tags, signs, costs, numbers, numbers, st.floats(0.1, 10))
def test_a_dual_step_leaves_no_kkt_violation(loss, y, cost, score, beta, prox):
    beta = losses.nearest_feasible(loss, y, cost, beta)
    new_beta, _ = losses.dual_step(loss, y, cost, beta, score, prox)
    assert losses.kkt_slack(loss, y, cost, new_beta, score + prox * (new_beta - beta)) >= (
        -1e-4 if loss == losses.LOG_LOSS else -1e-9
    )

import pytest
from hypothesis import given
from hypothesis import strategies as st

from widemargin.numerics import losses


@pytest.fixture(autouse=True, scope="module")
def uncompiled():
    """Compiled, these functions can be called only from other compiled code."""
    with pytest.MonkeyPatch.context() as patch:
        for name, function in list(vars(losses).items()):
            if hasattr(function, "py_func"):
                patch.setattr(losses, name, function.py_func)
        yield


kinds = st.sampled_from(list(losses.LOSSES.values()))
signs, costs, numbers = st.sampled_from([-1.0, 1.0]), st.floats(0.01, 100), st.floats(-5, 5)


@given(kinds, signs, costs, numbers, numbers)
def test_a_dual_value_bounds_the_loss_from_below(loss, y, cost, score, beta):
    beta = losses.nearest_feasible(loss, y, cost, beta)
    bound = losses.dual_value(loss, y, cost, beta) - beta * score
    assert bound <= cost * losses.value(loss, y, score) + 1e-9


@given(kinds, signs, costs, numbers.filter(lambda score: abs(abs(score) - 1) > 1e-3))
def test_a_free_step_gives_the_slope_of_the_loss(loss, y, cost, score):
    rise = losses.value(loss, y, score + 1e-6) - losses.value(loss, y, score - 1e-6)
    beta, _ = losses.dual_step(loss, y, cost, 0.0, score, 1e-12)
    assert -beta == pytest.approx(cost * rise / 2e-6, rel=1e-5, abs=1e-6)


@given(kinds, signs, costs, numbers, numbers, st.floats(0.1, 10))
def test_a_step_leaves_no_violation(loss, y, cost, score, beta, stiffness):
    beta = losses.nearest_feasible(loss, y, cost, beta)
    moved, _ = losses.dual_step(loss, y, cost, beta, score, stiffness)
    assert losses.kkt_slack(loss, y, cost, moved, score + stiffness * (moved - beta)) >= (
        -1e-4 if loss == losses.LOG_LOSS else -1e-9
    )

import numpy as np
import pytest
from scipy.special import expit, softmax

from widemargin.tasks.calibration import calibrate


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_a_sigmoid_is_recovered_at_any_scale(scale):
    random = np.random.default_rng(0)
    scores = random.normal(5, 1, (20_000, 1))
    codes = (random.random(20_000) < expit(3 * scores[:, 0] - 16)).astype(int)
    calibration, _ = calibrate(scale * scores, codes, np.ones(20_000))
    assert (calibration.slope * scale, calibration.offset) == pytest.approx((3, -16), rel=0.05)


def test_a_temperature_is_recovered():
    random = np.random.default_rng(0)
    scores = random.standard_normal((20_000, 4))
    codes = random.multinomial(1, softmax(2.5 * scores, axis=1)).argmax(axis=1)
    calibration, _ = calibrate(scores, codes, np.ones(20_000))
    assert (calibration.slope, calibration.offset) == pytest.approx((2.5, 0), rel=0.05)


@pytest.mark.parametrize("scores", [[-2, -1, 1, 2], [2, 1, -1, -2], [0, 0, 0, 0]])
def test_four_rows_never_give_certainty_or_a_reversed_slope(scores):
    column = np.array(scores, float)[:, None]
    calibration, _ = calibrate(column, np.array([0, 0, 1, 1]), np.ones(4))
    assert calibration.slope > 0
    assert calibration.probabilities(column).max() < 0.999

import numpy as np
import pytest
from sklearn.datasets import make_circles, make_moons

from widemargin import InputError, ThresholdNetwork

XOR = np.array([[0, 0], [1, 1], [0, 1], [1, 0]]), np.array([0, 0, 1, 1])


def test_a_network_from_given_layers():
    first = [[-1, 0], [0, -1], [1, 0], [0, 1]], [0.5, 0.75, -1.5, -0.25]
    layers = [first, ([[1, 1, 0, 0], [0, 0, 1, 1]], [-1.5, -1.5]), ([1, 1], -0.5)]
    network = ThresholdNetwork.from_layers(layers)
    x, y = np.mgrid[-1:3:0.25, -1:3:0.25].reshape(2, -1)
    expected = ((x <= 0.5) & (y <= 0.75)) | ((x >= 1.5) & (y >= 0.25))
    assert network.predict(np.column_stack([x, y])).tolist() == expected.tolist()
    assert network.rule("xy") == "1 if (x ≤ 0.5 and y ≤ 0.75) or (x ≥ 1.5 and y ≥ 0.25)"
    with pytest.raises(InputError, match="three pairs"):
        ThresholdNetwork.from_layers(layers[:2])


def test_a_network_learns_classes_that_are_not_linearly_separable():
    assert ThresholdNetwork().fit(*XOR).certificate_.converged
    for make in (make_moons, make_circles):
        training, test = (make(500, noise=0.03, random_state=seed) for seed in (0, 1))
        network = ThresholdNetwork().fit(*training)
        assert network.score(*training) == 1
        assert network.score(*test) > 0.95
        rebuilt = ThresholdNetwork.from_layers(network.layers_)
        assert np.array_equal(rebuilt.predict(test[0]), network.predict(test[0]))


def test_a_network_stops_at_max_units(noisy):
    certificate = ThresholdNetwork(5).fit(*noisy(500)).certificate_
    assert (certificate.stop_reason, certificate.units) == ("max_units", 5)

import numpy as np
import pytest


@pytest.fixture(scope="session")
def noisy_sine():
    """Make uniform rows whose target is the sine of the first feature, plus noise."""

    def make(n_samples, n_features=1, seed=0):
        rng = np.random.default_rng(seed)
        X = rng.uniform(0, 6, (n_samples, n_features))
        return X, np.sin(X[:, 0]) + 0.2 * rng.standard_normal(n_samples)

    return make

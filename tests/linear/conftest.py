import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.preprocessing import normalize


@pytest.fixture(scope="session")
def documents():
    """Sparse rows of unit length, whose words follow Zipf's law, and noisy labels."""
    random = np.random.default_rng(0)
    frequencies = 1 / np.arange(10, 410)
    X = normalize(
        csr_array(random.poisson(20 * frequencies / frequencies.sum(), (4000, 400)) * 1.0)
    )
    scores = X @ random.standard_normal(400)
    return X, (scores + 0.3 * random.standard_normal(4000) > 0.2).astype(int)


@pytest.fixture(scope="session")
def assert_same_optimum(assert_bounds_overlap):
    """Check that two fitted estimators have converged, and that their bounds overlap."""

    def check(first, second, rtol=1e-12):
        assert first.certificate_.converged
        assert second.certificate_.converged
        assert_bounds_overlap(first.certificate_, second.certificate_, rtol)

    return check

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

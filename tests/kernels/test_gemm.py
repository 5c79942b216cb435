import numpy as np
import pytest
from numba.core import config
from numpy.testing import assert_array_equal

from widemargin.kernels import gemm
from widemargin.numerics import tiles
from widemargin.numerics.threads import ThreadPool


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_features", [1, 17, 1030])
@pytest.mark.parametrize(("n_left", "n_right"), [(1, 65), (6, 128), (13, 203)])
def test_the_product_is_right_at_the_edges_of_tiles_and_panels(dtype, n_features, n_left, n_right):
    """Sums of small integers are exact in any order."""
    rng = np.random.default_rng(0)
    left = rng.integers(-9, 10, (n_left, n_features)).astype(dtype)
    right = rng.integers(-9, 10, (n_right, n_features)).astype(dtype)
    panels = gemm.pack(right, ThreadPool())
    for first in (0, gemm.ALIGNMENT):
        out = np.full((n_left, n_right - first), np.nan, dtype)
        gemm.multiply(left, panels, first, out)
        assert_array_equal(out, left @ right[first:].T)


@pytest.mark.parametrize(
    ("features", "vector_bytes"),
    [("+avx2,+avx512f", 64), ("+avx2,-avx512f", 32), ("+avx2,+fma", 32), ("+neon", 16), ("", 16)],
)
def test_the_vector_width_follows_numbas_target(monkeypatch, features, vector_bytes):
    monkeypatch.setattr(config, "CPU_FEATURES", features)
    assert tiles.vector_bytes() == vector_bytes


@pytest.mark.parametrize("size", [1, 70, 1100])
def test_a_triangular_product_equals_the_full_one(size):
    random = np.random.default_rng(0)
    left = random.standard_normal((13, size))
    right = np.tril(random.standard_normal((size, size)))
    out = np.empty((13, size))
    gemm.multiply(left, gemm.pack(right, ThreadPool()), 0, out, is_triangular=True)
    np.testing.assert_allclose(out, left @ right.T, atol=1e-10)

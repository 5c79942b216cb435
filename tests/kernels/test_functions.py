import numpy as np
import pytest
from numpy.testing import assert_allclose

from widemargin import SVC
from widemargin.kernels import functions
from widemargin.kernels.functions import Kernel, KernelBounds


@pytest.mark.parametrize(("dtype", "largest"), [(np.float32, 79), (np.float64, 590)])
def test_exp_is_accurate_to_two_ulps_and_underflows_to_zero(dtype, largest):
    x = np.append(np.linspace(0, largest, 10_001), [1e4, 1e30, np.inf]).astype(dtype)
    block = np.zeros((1, len(x)), dtype)
    Kernel("rbf").finish(block, np.zeros(1, dtype), x)
    assert_allclose(block[0], np.exp(-x.astype(np.float64)), rtol=2 * np.finfo(dtype).eps)


def test_an_unknown_kernel_is_refused():
    with pytest.raises(ValueError, match="no kernel called 'laplacian'"):
        Kernel("laplacian")


class Cauchy(functions._Formula):
    """1 / (1 + γ‖x − z‖²)."""

    allows_centering = True

    def is_positive_semidefinite(self, kernel):
        return True

    def finish(self, kernel, block, left_norms, right_norms):
        block[:] = 1 / (1 + kernel.gamma * (left_norms[:, None] + right_norms - 2 * block))

    def bounds(self, kernel, max_squared_norm):
        return KernelBounds(1.0, 2 * kernel.gamma)


def test_a_new_kernel_needs_only_its_formula(noisy, monkeypatch):
    monkeypatch.setitem(functions._FORMULAS, "cauchy", Cauchy())
    X, y = noisy()
    gram = 1 / (1 + 0.1 * ((X[:, None] - X) ** 2).sum(axis=2))
    expected = SVC(kernel="precomputed", tol=1e-8).fit(gram, y).decision_function(gram)
    svm = SVC(kernel="cauchy", gamma=0.1, tol=1e-8).fit(X, y)
    assert_allclose(svm.decision_function(X), expected, atol=1e-6)

"""The fitted kernel SVM."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from widemargin.core.labels import ABSENT_CLASS_SCORE, decide
from widemargin.core.types import Floats, Integers, Matrix
from widemargin.kernels.factory import AnyKernel, KernelFactory
from widemargin.kernels.functions import Kernel, Reals
from widemargin.kernels.gemm import ALIGNMENT
from widemargin.kernels.operator import KernelOperator
from widemargin.kernels.sparse import SparseOperator
from widemargin.linear.model import LinearModel
from widemargin.numerics.device import Device, current_device
from widemargin.numerics.threads import ThreadPool, thread_pool
from widemargin.svm.decisions import kernel_decisions, sum_block, sum_rows
from widemargin.svm.multiclass import least_margins

_BATCH_SIZE = 2**22  # values of X, and partial sums, in one batch of predictions

# A prediction below both of these is over before a thread pool could start.
_MIN_THREADED_WORK = 2**25
_MIN_THREADED_ROWS = 256


class _SupportRows:
    """The operators of a model's support vectors, on the device that is current when it is made."""

    def __init__(self, kernel: AnyKernel, vectors: Matrix) -> None:
        self.factory = KernelFactory.of(kernel, vectors)
        self.operator = self.factory.operator(np.arange(vectors.shape[0]), ThreadPool())

    @cached_property
    def packed(self) -> KernelOperator:
        return self.operator.prepared(ThreadPool())


@dataclass(frozen=True, eq=False)
class KernelModel:
    """Decision functions Σ βᵢ·K(xᵢ, x) + b over the support vectors xᵢ."""

    kernel: AnyKernel
    n_features: int
    support: Integers
    """The support vectors' indices in the training data."""
    vectors: Matrix
    """The support vectors. They have no columns if the kernel is precomputed."""
    dual_coef: Floats
    """β, with a column for each support vector, in the layout that `formulations` describes."""
    intercept: Floats
    group_sizes: Integers
    """The number of support vectors of each class under one-vs-one; otherwise, just the total."""
    coef: Matrix | None = None
    """Under the linear kernel, the w that ``intercept`` matches. None means Σ βᵢxᵢ as it stands."""

    def __post_init__(self) -> None:
        is_precomputed = isinstance(self.kernel, str) and self.kernel == "precomputed"
        if not (is_precomputed or isinstance(self.kernel, Kernel) or callable(self.kernel)):
            raise ValueError("a kernel SVM needs a kernel")
        is_matrix = isinstance(self.vectors, np.ndarray | csr_array)
        if not is_matrix or self.vectors.dtype not in (np.float32, np.float64):
            raise ValueError("support vectors must be a matrix of floats")

        n_support = self.support.size
        n_groups = self.group_sizes.size
        if n_groups > 1:
            n_coef_rows = n_groups - 1
            n_outputs = n_groups * (n_groups - 1) // 2
        else:
            n_coef_rows = n_outputs = self.intercept.size
        shapes = [
            (self.support.shape, (n_support,)),
            (self.vectors.shape, (n_support, 0 if is_precomputed else self.n_features)),
            (self.dual_coef.shape, (n_coef_rows, n_support)),
            (self.intercept.shape, (max(n_outputs, 1),)),
            (self.group_sizes.shape, (max(n_groups, 1),)),
        ]
        arrays = [self.vectors, self.dual_coef, self.intercept]
        if self.coef is not None:
            if not self.is_linear or self.coef.dtype != np.float64:
                raise ValueError("only a linear kernel has primal weights, which are float64")
            shapes.append((self.coef.shape, (n_outputs, self.n_features)))
            arrays.append(self.coef)
        # A binary problem has one group, never two.
        if any(found != expected for found, expected in shapes) or n_groups == 2:
            raise ValueError("the arrays of a kernel SVM disagree in shape")
        if self.group_sizes.min() < 0 or sum(self.group_sizes.tolist()) != n_support:
            raise ValueError("the groups do not add up to the support vectors")
        if (self.support < 0).any() or (is_precomputed and (self.support >= self.n_features).any()):
            raise ValueError("a support vector's index is out of range")
        values = (array if isinstance(array, np.ndarray) else array.data for array in arrays)
        if not all(np.isfinite(array).all() for array in values):
            raise ValueError("a kernel SVM's values must be finite")

    def __getstate__(self) -> dict[str, object]:
        """Leave the cached properties out of a pickle."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def is_paired_class_present(self) -> NDArray[np.bool_]:
        """Under one-vs-one, whether each class had weight in training. Otherwise it is empty."""
        return self.group_sizes > 0 if len(self.group_sizes) > 1 else np.empty(0, bool)

    @property
    def is_one_vs_one(self) -> bool:
        return len(self.is_paired_class_present) > 0

    @property
    def is_linear(self) -> bool:
        return isinstance(self.kernel, Kernel) and self.kernel.is_linear

    @property
    def n_stored_rows(self) -> int:
        """The number of training rows that the model stores."""
        return len(self.support)

    @property
    def n_scores(self) -> int:
        return len(self.is_paired_class_present) or len(self.intercept)

    @cached_property
    def linear_model(self) -> LinearModel:
        """The same decision functions in primal form. Valid only if the kernel is linear."""
        coef = self.coef
        if coef is None:
            coef = sum_rows(self.dual_coef, self.vectors, self.group_sizes)
        dense = coef if isinstance(coef, np.ndarray) else coef.toarray()
        return LinearModel(np.asarray(dense, np.float64), self.intercept)

    def scores(self, X: Matrix) -> Floats:
        """Return scores of shape (n_samples, n_scores): under one-vs-one, `least_margins`."""
        if not self.is_one_vs_one:
            return np.concatenate(list(self.decision_batches(X)))
        scores = np.concatenate([least_margins(batch) for batch in self.decision_batches(X)])
        scores[:, ~self.is_paired_class_present] = ABSENT_CLASS_SCORE
        return scores

    def decision_batches(self, X: Matrix) -> Iterator[Floats]:
        """Yield the decision values of each batch of rows. Batching bounds the memory."""
        n_samples = X.shape[0]
        values_per_row = X.size // n_samples + len(self.dual_coef) * len(self.group_sizes)
        batch_rows = 1 + _BATCH_SIZE // values_per_row
        if batch_rows >= ALIGNMENT // 2:
            batch_rows += -batch_rows % ALIGNMENT  # a whole number of SIMD vectors
        work = X.size * len(self.support)
        is_small = work < _MIN_THREADED_WORK and n_samples < _MIN_THREADED_ROWS
        with nullcontext(ThreadPool()) if is_small else thread_pool(None) as pool:
            for start in range(0, n_samples, batch_rows):
                batch = X if batch_rows >= n_samples else X[start : start + batch_rows]
                yield self._decisions(batch, pool)

    def block(self, X: Matrix) -> Floats:
        """Return K(X, support vectors)."""
        with thread_pool(None) as pool:
            queries = self._support_rows.factory.query_operator(X, pool)
            return np.asarray(queries.block(self._support_rows.packed, pool), np.float64)

    def classes(self) -> Floats:
        """Return the class code of each support vector, if the model is a classifier."""
        if self.is_one_vs_one:
            return np.arange(len(self.group_sizes), dtype=np.float64).repeat(self.group_sizes)
        return decide(self.dual_coef.T).astype(np.float64)

    def contrast(self, first: Integers, second: Integers | None) -> Floats:
        """Return each support vector's coefficient in score ``first`` minus score ``second``.

        The result has a row for each entry of ``first``. Under one-vs-one the difference is taken
        to be twice the decision function of that pair, which counts for one and against the other.
        """
        if second is None:
            return self.dual_coef[first]
        if not self.is_one_vs_one:
            return self.dual_coef[first] - self.dual_coef[second]
        own_class = self.classes()
        is_first = own_class == first[:, None]
        is_second = own_class == second[:, None]
        other_class = np.where(is_first, second[:, None], first[:, None])
        coef_rows = (other_class - (other_class > own_class)).clip(max=len(self.dual_coef) - 1)
        alpha = np.abs(self.dual_coef[coef_rows, np.arange(len(own_class))])
        return np.asarray(2 * alpha * (is_first.astype(np.float64) - is_second))

    def _decisions(self, X: Matrix, pool: ThreadPool) -> Floats:
        if self.is_linear:
            return self.linear_model.scores(X)
        if isinstance(self.kernel, str):
            assert isinstance(X, np.ndarray)
            sums = sum_block(self.dual_coef, X[:, self.support], self.group_sizes)
        elif X.shape[0] < ALIGNMENT // 2:  # too few rows to fill the SIMD lanes of a packed panel
            sums = sum_block(self.dual_coef, self._block_of_few(X, pool), self.group_sizes)
        else:
            queries = self._support_rows.factory.query_operator(X, pool)
            support = self._support_rows.operator
            sums = kernel_decisions(support, self.dual_coef, self.group_sizes, queries, pool)
        sums += self.intercept[:, None]
        return sums.T

    def _block_of_few(self, X: Matrix, pool: ThreadPool) -> Reals:
        """Return K(X, support vectors). A sparse right operand is packed anew for each block."""
        queries = self._support_rows.factory.query_operator(X, pool)
        if isinstance(queries, SparseOperator):
            return self._support_rows.operator.block(queries, pool).T
        return queries.block(self._support_rows.packed, pool)

    @property
    def _support_rows(self) -> _SupportRows:
        """The support vectors on the current device."""
        device = current_device()
        if device not in self._support_by_device:
            self._support_by_device[device] = _SupportRows(self.kernel, self.vectors)
        return self._support_by_device[device]

    @cached_property
    def _support_by_device(self) -> dict[Device, _SupportRows]:
        return {}

"""LIBSVM's model: its predictions, and its file."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats, Integers, Matrix, SparseMatrix
from widemargin.io.libsvm.parser import parse_blocks
from widemargin.io.sparse import SparseRows
from widemargin.kernels.functions import Kernel
from widemargin.libsvm_tools.data import Data, is_c_int, with_columns
from widemargin.libsvm_tools.model_text import Header, ModelText, format_rows, write_model
from widemargin.numerics.memory import require
from widemargin.svm.model import KernelModel
from widemargin.svm.multiclass import votes
from widemargin.svm.probability import Sigmoids

SVM_TYPES = ("c_svc", "nu_svc", "one_class", "epsilon_svr", "nu_svr")
"""In the order of ``-s``."""
KERNEL_PARAMETERS = {
    "linear": (),
    "polynomial": ("degree", "gamma", "coef0"),
    "rbf": ("gamma",),
    "sigmoid": ("gamma", "coef0"),
    "precomputed": (),
}
"""In the order of ``-t``."""
N_DENSITY_MARKS = 10

_KEYS = (
    *("svm_type", "kernel_type", "degree", "gamma", "coef0", "nr_class", "total_sv", "rho"),
    *("label", "probA", "probB", "prob_density_marks", "nr_sv"),
)
_EXTREME_PROBABILITY = 0.001  # of a one-class score beyond all the marks


@dataclass(frozen=True, eq=False)
class SvmModel:
    """A decision function Σ βᵢ·K(xᵢ, x) − rho for each pair of labels, or else a single one."""

    svm_type: str
    kernel: Kernel | None
    """None if it is precomputed."""
    vectors: SparseMatrix
    """The support vectors. Under a precomputed kernel, only their serial numbers."""
    dual_coef: Floats
    """β, in the layout that `svm.formulations` describes. The earlier label is positive."""
    rho: Floats
    labels: Integers | None
    """None unless the model is a classifier."""
    group_sizes: Integers
    """The number of support vectors of each label, or else just the total."""
    prob_a: Floats | None = None
    """The slope of each pair's sigmoid. In regression, the scale of the errors' Laplace density."""
    prob_b: Floats | None = None
    density_marks: Floats | None = None
    """The one-class scores at which the probability of being normal rises by a tenth."""

    @property
    def is_regression(self) -> bool:
        return self.svm_type.endswith("svr")

    @property
    def has_probabilities(self) -> bool:
        return self.prob_a is not None or self.density_marks is not None

    def decision_batches(self, data: Data) -> Iterator[Floats]:
        """Yield the decision values of each batch of rows, with a column for each function."""
        if not len(self.dual_coef.T):
            yield np.tile(-self.rho, (len(data), 1))
            return
        X: Matrix
        if self.kernel is None:
            X = kernel_values(data, serial_numbers(self.vectors))
        else:
            X = with_columns(data.X, max(data.X.shape[1], self.vectors.shape[1]))
        yield from self._kernel_model.decision_batches(X)

    def predict(self, data: Data) -> Floats:
        """Return each row's label, regression target, or ±1 for normal and outlier."""
        return np.concatenate(list(map(self._decide, self._finite_decisions(data))))

    def predict_proba(self, data: Data) -> tuple[Floats, Floats]:
        """Return each row's label, and the probability of each label, or of normal and outlier."""
        if self.density_marks is not None:
            decisions = np.concatenate(list(self._finite_decisions(data)))
            normal = (self.density_marks <= decisions).mean(axis=1)
            normal = normal.clip(_EXTREME_PROBABILITY, 1 - _EXTREME_PROBABILITY)
            return self._decide(decisions), np.column_stack([normal, 1 - normal])
        assert self.labels is not None
        assert self.prob_a is not None
        assert self.prob_b is not None
        sigmoids = Sigmoids(self.prob_a, self.prob_b)
        with np.errstate(over="ignore"):  # a sigmoid is right at infinity too
            batches = map(sigmoids.probabilities, self._finite_decisions(data))
            probabilities = np.vstack(list(batches))
        return self.labels[probabilities.argmax(axis=1)].astype(np.float64), probabilities

    def write(self, path: Path) -> None:
        kernel_type = kernel_type_of(self.kernel)
        header: Header = {
            "svm_type": self.svm_type,
            "kernel_type": kernel_type,
            **{name: getattr(self.kernel, name) for name in KERNEL_PARAMETERS[kernel_type]},
            "nr_class": 2 if self.labels is None else len(self.labels),
            "total_sv": self.vectors.shape[0],
            "rho": self.rho,
            "label": self.labels,
            "probA": self.prob_a,
            "probB": self.prob_b,
            "prob_density_marks": self.density_marks,
            "nr_sv": None if self.labels is None else self.group_sizes,
        }
        write_model(path, header, "SV", self._vector_lines())

    @classmethod
    def read(cls, path: Path) -> Self:
        text = ModelText(path, "svm-train", _KEYS, "SV")
        svm_type = text.choice("svm_type", SVM_TYPES)
        kernel = _read_kernel(text)
        n_support = text.integer("total_sv", 0)
        labels = None
        group_sizes = np.array([n_support])
        n_classes = 2
        if svm_type.endswith("svc"):
            n_classes = text.integer("nr_class", 1)
            labels = text.integers("label", n_classes)
            group_sizes = text.integers("nr_sv", n_classes, 0)
            if group_sizes.sum() != n_support:
                raise text.error("nr_sv does not add up to total_sv")
        n_pairs = n_classes * (n_classes - 1) // 2
        rho = text.numbers("rho", n_pairs)

        prob_a = prob_b = marks = None
        if svm_type == "one_class":
            if "prob_density_marks" in text:
                marks = text.numbers("prob_density_marks", N_DENSITY_MARKS)
        elif "probA" in text:
            prob_a = text.numbers("probA", n_pairs)
            prob_b = None if labels is None else text.numbers("probB", n_pairs)

        pairs: list[bytes] = []
        dual_coef = np.ascontiguousarray(text.body(n_support, n_classes - 1, pairs).T)
        vectors = _parse_vectors(text, pairs)
        if kernel is None and not are_serial_numbers(vectors).all():
            raise text.error("a support vector of a precomputed kernel lacks its 0:SERIAL")
        return cls(
            svm_type, kernel, vectors, dual_coef, rho, labels, group_sizes, prob_a, prob_b, marks
        )

    @cached_property
    def _kernel_model(self) -> KernelModel:
        n_support, n_features = self.vectors.shape
        if self.kernel and self.kernel.is_linear:
            job = f"A linear kernel over {n_features:,} features"
            require(24 * len(self.rho) * n_features, job, "Number the features more densely.")
        return KernelModel(
            kernel=self.kernel or "precomputed",
            n_features=n_features if self.kernel else n_support,
            support=np.arange(n_support),
            vectors=self.vectors if self.kernel else np.empty((n_support, 0)),
            dual_coef=self.dual_coef,
            intercept=-self.rho,
            group_sizes=self.group_sizes if len(self.rho) > 1 else np.array([n_support]),
        )

    def _finite_decisions(self, data: Data) -> Iterator[Floats]:
        return map(data.check_scores, self.decision_batches(data))

    def _decide(self, decisions: Floats) -> Floats:
        if self.labels is not None:
            return np.asarray(self.labels[votes(decisions).argmax(axis=1)], np.float64)
        return decisions[:, 0] if self.is_regression else np.where(decisions[:, 0] > 0, 1.0, -1.0)

    def _vector_lines(self) -> Iterator[str]:
        vectors = self.vectors
        coefs = format_rows(self.dual_coef.T)
        for coef, (start, stop) in zip(coefs, pairwise(vectors.indptr), strict=True):
            indices = vectors.indices[start:stop].tolist()
            pairs = map("{}:{:.15g} ".format, indices, vectors.data[start:stop].tolist())
            yield coef + "".join(pairs)


def make_kernel(kernel_type: str, parameters: dict[str, float]) -> Kernel | None:
    """Return the kernel of a ``kernel_type``, given those of its parameters that it uses."""
    if kernel_type == "precomputed":
        return None
    return Kernel(
        "poly" if kernel_type == "polynomial" else kernel_type,
        parameters.get("gamma", 1.0),
        int(parameters.get("degree", 3)),
        parameters.get("coef0", 0.0),
    )


def kernel_type_of(kernel: Kernel | None) -> str:
    if kernel is None:
        return "precomputed"
    return "polynomial" if kernel.name == "poly" else kernel.name


def are_serial_numbers(X: SparseMatrix) -> NDArray[np.bool_]:
    """Return whether each row has a serial number, as those of a precomputed kernel must."""
    values = X[:, :1].toarray().ravel().astype(np.float64)
    return is_c_int(values) & (values >= 1)


def serial_numbers(X: SparseMatrix) -> Integers:
    """Return the value at index 0 of each row: the index that holds kernel values against it."""
    return X[:, :1].toarray().ravel().astype(np.int64)


def kernel_values(data: Data, serials: Integers) -> Floats:
    """Return the precomputed kernel between some rows and the training rows of these numbers."""
    if serials.max() >= data.X.shape[1]:
        raise InputError(
            f"{data.name} has no index {serials.max()}. Under a precomputed kernel, each row "
            "needs its kernel value against every training row."
        )
    require(20 * len(data) * len(serials), "The precomputed kernel", "Use fewer rows.")
    return np.asarray(data.X[:, serials].toarray(), np.float64)


def _read_kernel(text: ModelText) -> Kernel | None:
    kernel_type = text.choice("kernel_type", KERNEL_PARAMETERS)
    parameters = {
        name: text.integer(name, 0) if name == "degree" else text.number(name)
        for name in KERNEL_PARAMETERS[kernel_type]
    }
    try:
        return make_kernel(kernel_type, parameters)
    except ValueError as error:
        raise text.error(str(error)) from None


def _parse_vectors(text: ModelText, pairs: list[bytes]) -> SparseMatrix:
    """Parse each support vector's pairs as a row of data, on the line that it has in the file."""
    if not pairs:
        return csr_array((0, 1))
    block = b"\n" * text.n_header_lines + b"".join(b"0 %b\n" % line for line in pairs)
    rows = SparseRows.concat(list(parse_blocks(iter([block]), text.name, 0, n_jobs=1)))
    return rows.to_matrix(index_base=0, min_features=1)

"""The scores of linear and kernel models, from a float64 matrix of features.

Products are Gemm's, with any factor already in the constant. onnxruntime would fuse a MatMul and a
Mul into one operator, whose factor is float32.
"""

import numpy as np
from numpy.typing import NDArray

from widemargin.core.exceptions import InputError
from widemargin.core.labels import ABSENT_CLASS_SCORE
from widemargin.core.types import Floats, Integers, Matrix
from widemargin.exporters.onnx.graph import Graph, Tensor
from widemargin.kernels.functions import Kernel
from widemargin.linear.model import LinearModel
from widemargin.svm.decisions import group_slices
from widemargin.svm.model import KernelModel


def decisions(graph: Graph, model: LinearModel | KernelModel, X: Tensor) -> Tensor:
    """Return a column for each decision function: under one-vs-one, for each pair of classes."""
    if isinstance(model, LinearModel):
        return graph.op("Gemm", X, model.coef.T, model.intercept)
    if model.is_linear:
        return decisions(graph, model.linear_model, X)
    if not isinstance(model.kernel, Kernel):
        kind = "precomputed" if isinstance(model.kernel, str) else "callable"
        raise InputError(f"ONNX cannot express a {kind} kernel. Use a built-in one, such as 'rbf'.")

    parts = []
    for group in group_slices(model.group_sizes):
        vectors, dual_coef = _dense(model.vectors[group]), model.dual_coef[:, group]
        if not len(vectors):  # runtimes differ over empty products
            vectors, dual_coef = np.zeros((1, model.n_features)), np.zeros((len(dual_coef), 1))
        parts.append(graph.op("Gemm", _kernel_block(graph, model.kernel, X, vectors), dual_coef.T))
    sums = graph.op("Concat", *parts, axis=1)
    if len(parts) > 1:  # each class has a part in its pair with each other class
        sums = graph.reduce("ReduceSum", graph.take(sums, _sides_of_pairs(len(parts))), 2)
    return graph.op("Add", sums, model.intercept)


def kernel_scores(graph: Graph, model: KernelModel, X: Tensor) -> Tensor:
    """Return `KernelModel.scores`."""
    values = decisions(graph, model, X)
    if not model.is_one_vs_one:
        return values
    least = graph.reduce("ReduceMin", _margins(graph, values, model.n_scores), 2)
    return graph.op("Where", model.is_paired_class_present, least, ABSENT_CLASS_SCORE)


def votes(graph: Graph, values: Tensor, n_classes: int) -> Tensor:
    """Return `multiclass.votes` of one-vs-one decisions."""
    pairs, is_first = _pairs_of_classes(n_classes)
    first_wins = graph.op("Greater", graph.take(values, pairs), 0.0)
    wins = graph.cast(graph.op("Equal", first_wins, is_first), np.float64)
    return graph.reduce("ReduceSum", wins, 2)


def votes_with_confidence(graph: Graph, values: Tensor, n_classes: int) -> Tensor:
    """Return `multiclass.votes_with_confidence` of one-vs-one decisions."""
    sums = graph.reduce("ReduceSum", _margins(graph, values, n_classes), 2)
    bounds = graph.op("Mul", graph.op("Add", graph.op("Abs", sums), 1.0), 3.0)
    return graph.op("Add", votes(graph, values, n_classes), graph.op("Div", sums, bounds))


def _kernel_block(graph: Graph, kernel: Kernel, X: Tensor, vectors: Floats) -> Tensor:
    """Return K(X, vectors)."""
    if kernel.name == "rbf":
        center = np.median(vectors, axis=0)  # far from the origin, ‖x‖² + ‖z‖² − 2x·z would cancel
        X, vectors = graph.op("Sub", X, center), vectors - center
        gamma = kernel.gamma
        partial = graph.op("Gemm", X, 2 * gamma * vectors.T, -gamma * (vectors**2).sum(axis=1))
        norms = graph.reduce("ReduceSumSquare", X, 1, keepdims=True)
        return graph.op("Exp", graph.op("Sub", partial, graph.op("Mul", norms, gamma)))
    base = graph.op("Gemm", X, kernel.gamma * vectors.T, np.full(len(vectors), float(kernel.coef0)))
    if kernel.name == "poly":
        return graph.op("Pow", base, float(kernel.degree))
    if kernel.name == "sigmoid":
        return graph.op("Tanh", base)
    raise InputError(f"The {kernel.name} kernel has no export to ONNX.")


def _margins(graph: Graph, values: Tensor, n_classes: int) -> Tensor:
    """Return each class's decision against each other, of shape (n, n_classes, n_classes − 1)."""
    pairs, is_first = _pairs_of_classes(n_classes)
    return graph.op("Mul", graph.take(values, pairs), np.where(is_first, 1.0, -1.0))


def _sides_of_pairs(n_classes: int) -> Integers:
    """Return each pair's two positions in a flattened (n_classes, n_classes − 1) array.

    >>> _sides_of_pairs(3).tolist()
    [[0, 2], [1, 4], [3, 5]]
    """
    first, second = np.triu_indices(n_classes, 1)
    return np.column_stack([first * (n_classes - 1) + second - 1, second * (n_classes - 1) + first])


def _pairs_of_classes(n_classes: int) -> tuple[Integers, NDArray[np.bool_]]:
    """Return each class's pair with each other class, and whether it is the first of the two."""
    pairs, sides = np.divmod(_sides_of_pairs(n_classes).argsort(axis=None), 2)
    return pairs.reshape(n_classes, -1), sides.reshape(n_classes, -1) == 0


def _dense(matrix: Matrix) -> Floats:
    return np.asarray(matrix if isinstance(matrix, np.ndarray) else matrix.toarray(), np.float64)

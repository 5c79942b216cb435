"""A builder of ONNX graphs, in which a NumPy value may stand wherever a tensor's name does."""

from collections.abc import Collection, Iterator
from itertools import count
from typing import Any, NewType, TypeAlias

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray
from onnx import helper, numpy_helper

OPSET = 20
"""The first version with regular expressions."""
ML_DOMAIN = "ai.onnx.ml"
ML_OPSET = 4
"""The first version in which LabelEncoder takes float64."""

Tensor = NewType("Tensor", str)
"""The name of a value in a graph."""
Operand: TypeAlias = Tensor | NDArray[Any] | np.generic | float
"""A tensor or a constant. Python's numbers are int64 and float64."""

_AXES_AS_INPUT_SINCE = {"ReduceSum": 13}
_OTHER_AXES_AS_INPUT_SINCE = 18


class Graph:
    """Nodes in the order of their evaluation, and their constants.

    Parameters
    ----------
    opset : int
        The version of the standard operators, from 13.
    prefix : str
        Begins each name that the graph makes up.
    taken : collection of str
        Names that it must not make up.
    """

    def __init__(self, opset: int = OPSET, prefix: str = "", taken: Collection[str] = ()) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._opset = opset
        names = (f"{prefix}_{number}" for number in count())
        self._names: Iterator[str] = (name for name in names if name not in taken)

    def op(self, op_type: str, *operands: Operand, **attributes: Any) -> Tensor:
        """Add a node, and return its output."""
        return self.ops(op_type, 1, *operands, **attributes)[0]

    def ops(
        self, op_type: str, n_outputs: int, *operands: Operand, **attributes: Any
    ) -> list[Tensor]:
        """Add a node, and return its first outputs."""
        inputs = [self._tensor(operand) for operand in operands]
        outputs = [Tensor(next(self._names)) for _ in range(n_outputs)]
        self.nodes.append(helper.make_node(op_type, inputs, outputs, outputs[0], **attributes))
        return outputs

    def name(self, tensor: Tensor, name: str) -> None:
        """Give a tensor the name by which it is known outside the graph."""
        self.nodes.append(helper.make_node("Identity", [tensor], [name], next(self._names)))

    def cast(self, tensor: Tensor, dtype: DTypeLike) -> Tensor:
        return self.op("Cast", tensor, to=element_type(dtype))

    def as_column(self, vector: Tensor) -> Tensor:
        """Return a tensor of shape (n,) with the shape (n, 1)."""
        return self.op("Unsqueeze", vector, np.array([1]))

    def take(self, matrix: Tensor, columns: int | NDArray[np.integer[Any]]) -> Tensor:
        """Return ``matrix[:, columns]``."""
        return self.op("Gather", matrix, columns, axis=1)

    def reduce(self, op_type: str, tensor: Tensor, axis: int, *, keepdims: bool = False) -> Tensor:
        """Apply ReduceSum, ReduceMin or the like along one axis."""
        if self._opset < _AXES_AS_INPUT_SINCE.get(op_type, _OTHER_AXES_AS_INPUT_SINCE):
            return self.op(op_type, tensor, axes=[axis], keepdims=int(keepdims))
        return self.op(op_type, tensor, np.array([axis]), keepdims=int(keepdims))

    def lookup(self, tensor: Tensor, keys: NDArray[Any]) -> Tensor:
        """Return each value's position in ``keys``, or −1. NaN is found like any other key."""
        return self.op(
            "LabelEncoder",
            tensor,
            domain=ML_DOMAIN,
            keys_tensor=numpy_helper.from_array(keys),
            values_tensor=numpy_helper.from_array(np.arange(len(keys))),
            default_tensor=numpy_helper.from_array(np.array([-1])),
        )

    def _tensor(self, operand: Operand) -> Tensor:
        if isinstance(operand, str):
            return Tensor(operand)
        self.constants.append(numpy_helper.from_array(np.asarray(operand), next(self._names)))
        return Tensor(self.constants[-1].name)


def strings(values: object) -> NDArray[Any]:
    """Return a string, or a sequence of them, as a constant."""
    return np.array(values, object)


def element_type(dtype: DTypeLike) -> int:
    """Return ONNX's code for a NumPy type. That of strings is ``object``."""
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

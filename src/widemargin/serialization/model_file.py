"""The model file: a safetensors file of arrays, one of which is a JSON document in UTF-8.

The document is a tree of frozen dataclasses. What JSON cannot say is an object with a tag:

    {"$kind": "LinearModel", ...}         a dataclass, and its fields
    {"$array": "3"}                       the tensor of that name
    {"$strings": [...], "objects": true}  an array of strings
    {"$csr": [data, indices, indptr], "shape": [2, 3]}
    {"$float": "inf"}                     a number that is not finite
    {"$pairs": [[key, value], ...]}       a mapping whose keys are not all plain strings

Reading runs no code from the file. It makes only the kinds that the caller lists, checks each field
against its annotation, and leaves each dataclass to check its own shapes and indices.
"""

import json
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, TypeAlias, TypeVar, get_args, get_origin

import msgspec
import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from widemargin.core.exceptions import ModelFileError
from widemargin.io.atomic import replacing

FORMAT_VERSION = 1

Kinds: TypeAlias = Mapping[str, str]
"""The name of each dataclass that a file may hold, and the module that defines it."""

Value = TypeVar("Value")

_MARK, _DOCUMENT = "widemargin_format", "document"


def write(value: object, path: str | os.PathLike[str], kinds: Kinds) -> None:
    """Save a tree of dataclasses, atomically."""
    content = to_bytes(value, kinds)
    with replacing(path) as file:
        file.write(content)


def read(path: str | os.PathLike[str], kinds: Kinds) -> object:
    """Load and check what `write` saved."""
    return _assemble(lambda: _read_tensors(Path(path).expanduser()), kinds, path)


def to_bytes(value: object, kinds: Kinds) -> bytes:
    encoder = _Encoder(kinds)
    document = json.dumps(encoder.encode(value, "the model"), separators=(",", ":"))
    tensors = {_DOCUMENT: np.frombuffer(document.encode(), np.uint8), **encoder.tensors}
    return safetensors.numpy.save(tensors, {_MARK: str(FORMAT_VERSION)})


def from_bytes(content: bytes, kinds: Kinds) -> object:
    """Load a file that lay within another, and so has its version."""
    return _assemble(lambda: safetensors.numpy.load(content), kinds, "This")


def _assemble(
    load: Callable[[], dict[str, NDArray[Any]]], kinds: Kinds, path: str | os.PathLike[str]
) -> object:
    try:
        tensors = load()
        document = tensors.pop(_DOCUMENT).tobytes()
        return json.loads(document, object_hook=lambda node: _decode(node, tensors, kinds))
    except ModelFileError:
        raise
    except (
        ValueError,
        TypeError,
        LookupError,
        ArithmeticError,
        RecursionError,
        safetensors.SafetensorError,
    ) as error:
        raise damaged(path, error) from error


def conform(value: object, annotation: type[Value]) -> Value:
    """Return the value as the annotated type, or raise ValueError."""
    return msgspec.convert(value, annotation, dec_hook=_check_array)


def damaged(path: str | os.PathLike[str], cause: object) -> ModelFileError:
    return ModelFileError(f"{path} is a damaged model file: {str(cause)[:200]}.")


def _read_tensors(path: Path) -> dict[str, NDArray[Any]]:
    if not path.is_file():
        raise ModelFileError(f"There is no model file {path}.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            version = (file.metadata() or {}).get(_MARK)
            if version == str(FORMAT_VERSION):
                return {name: file.get_tensor(name) for name in file.offset_keys()}
    except (safetensors.SafetensorError, TypeError, AttributeError, ValueError) as error:
        raise ModelFileError(
            f"{path} is not a widemargin model, or is damaged or cut short ({error})."
        ) from error
    if version is None:
        raise ModelFileError(f"{path} is a safetensors file, but not a widemargin model.")
    raise ModelFileError(
        f"{path} has format version {version[:20]}, and this release reads up to "
        f"{FORMAT_VERSION}. Upgrade widemargin."
    )


class _Encoder:
    def __init__(self, kinds: Kinds) -> None:
        self._kinds = kinds
        self.tensors: dict[str, NDArray[Any]] = {}

    def encode(self, value: Any, name: str) -> Any:
        """Return what JSON can hold. ``name`` is for the error."""
        kind = type(value)
        match value:
            case np.generic() if value.dtype.kind in "biufU":
                return self.encode(value.item(), name)
            case float() if not math.isfinite(value):
                return {"$float": str(value)}
            case None | int() | float() | str():
                return value
            case list() | tuple():
                return [self.encode(item, name) for item in value]
            case dict() if all(isinstance(key, str) and key[:1] != "$" for key in value):
                return {key: self.encode(item, key) for key, item in value.items()}
            case dict():
                return {"$pairs": self.encode(list(value.items()), name)}
            case np.ndarray() if value.dtype.kind in "biuf":
                self.tensors[key := str(len(self.tensors))] = np.ascontiguousarray(value)
                return {"$array": key}
            case np.ndarray() if value.ndim == 1 and all(isinstance(s, str) for s in value):
                return {"$strings": value.tolist(), "objects": value.dtype == object}
            case _ if getattr(value, "format", None) == "csr":
                parts = [value.data, value.indices, value.indptr]
                return {"$csr": self.encode(parts, name), "shape": self.encode(value.shape, name)}
            case _ if is_dataclass(value) and self._kinds.get(kind.__name__) == kind.__module__:
                content = {field.name: getattr(value, field.name) for field in fields(value)}
                return {"$kind": kind.__name__, **self.encode(content, name)}
        raise ModelFileError(
            f"Cannot save {name}, a {kind.__module__}.{kind.__qualname__}: a model file holds "
            "only numbers, strings and widemargin's own models. Pickle can save it."
        )


def _decode(node: dict[str, Any], tensors: dict[str, NDArray[Any]], kinds: Kinds) -> Any:
    match node:
        case {"$kind": kind, **content}:
            if kind not in kinds:
                raise ValueError(f"it holds a {kind!r}, which this release does not know")
            return conform(content, resolve_name(f"{kinds[kind]}:{kind}"))
        case {"$array": name}:
            return tensors.pop(name)
        case {"$strings": strings, "objects": objects}:
            return np.array(conform(strings, list[str]), object if objects else str)
        case {"$csr": [data, indices, starts], "shape": [height, width]}:
            from scipy.sparse import csr_array  # slow to import, and few models need it

            matrix = csr_array((data, indices, starts), (height, width))
            matrix.check_format(full_check=True)
            if (np.diff(matrix.indptr) < 0).any():  # SciPy does not look if the last is zero
                raise ValueError("a sparse matrix's rows overlap")
            if matrix.dtype not in (np.float32, np.float64):
                raise ValueError(f"a sparse matrix holds {matrix.dtype}")
            return matrix
        case {"$float": number}:
            return float(number)
        case {"$pairs": pairs}:
            return dict(pairs)
    return node


def _check_array(annotation: Any, value: Any) -> Any:
    """msgspec checks the class of what it does not know. An array must have its dtype, too."""
    if isinstance(value, np.ndarray):
        (scalar,) = get_args(get_args(annotation)[1]) if get_args(annotation) else (Any,)
        if scalar is not Any and not np.issubdtype(value.dtype, get_origin(scalar) or scalar):
            raise ValueError(f"an array holds {value.dtype}")
    return value

"""The container of a model file: safetensors arrays, one of which is a JSON document in UTF-8.

A value that JSON lacks is written as an object with a tag:

    {"$array": "3"}                       the tensor of that name
    {"$strings": [...], "objects": true}  an array of strings
    {"$float": "inf"}                     a number that is not finite
    {"$pairs": [[key, value], ...]}       a mapping whose keys are not all plain strings

Reading runs no code from the file.
"""

import json
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import msgspec
import numpy as np
import safetensors
import safetensors.numpy

from widemargin.core.exceptions import ModelFileError
from widemargin.core.paths import expand_home
from widemargin.io.atomic import replacing
from widemargin.serialization.file_schema import FORMAT_VERSION, Array

Document: TypeAlias = dict[str, Any]
"""A JSON object that is not yet validated, with its tagged values decoded."""

_VERSION_KEY = "widemargin_format"
_DOCUMENT_KEY = "document"


def write(content: msgspec.Struct, path: str | os.PathLike[str]) -> None:
    """Write a struct in the current format, atomically."""
    tensors: dict[str, Array] = {}
    text = json.dumps(_encode(content, "the model", tensors), separators=(",", ":"))
    tensors[_DOCUMENT_KEY] = np.frombuffer(text.encode(), np.uint8)
    data = safetensors.numpy.save(tensors, {_VERSION_KEY: str(FORMAT_VERSION)})
    with replacing(path) as file:
        file.write(data)


def read(path: str | os.PathLike[str]) -> tuple[Document, int]:
    """Return a file's document and its format version."""
    path = expand_home(path)
    if not path.is_file():
        raise ModelFileError(f"There is no model file {path}.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            version = _parse_version((file.metadata() or {}).get(_VERSION_KEY), path)
            tensors = {name: file.get_tensor(name) for name in file.offset_keys()}
    except ModelFileError:
        raise
    except (safetensors.SafetensorError, TypeError, AttributeError, ValueError) as error:
        raise ModelFileError(
            f"{path} is not a widemargin model, or is damaged or cut short ({error})."
        ) from error
    with reporting_damage(path):
        return _parse_document(tensors), version


def from_bytes(data: bytes) -> Document:
    """Return the document of a container that is held in memory."""
    return _parse_document(safetensors.numpy.load(data))


@contextmanager
def reporting_damage(name: str | os.PathLike[str]) -> Iterator[None]:
    """Turn the errors that invalid content causes into a `ModelFileError` that names the file."""
    try:
        yield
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
        cause = str(error)[:200].rstrip(".")
        raise ModelFileError(f"{name} is a damaged model file: {cause}.") from error


def check_fields(node: object, expected: set[str], owner: str) -> Document:
    """Return a node that is an object with exactly the expected fields, or raise ValueError."""
    if not isinstance(node, dict):
        raise ValueError(f"{owner} is not an object")
    if unknown := node.keys() - expected:
        raise ValueError(f"{owner} has the unknown field {min(unknown)!r}")
    if missing := expected - node.keys():
        raise ValueError(f"{owner} lacks the field {min(missing)!r}")
    return node


def unsupported(name: str, value: object) -> ModelFileError:
    """Return the error for a value that a model file cannot hold."""
    kind = type(value)
    return ModelFileError(
        f"Cannot save {name}, a {kind.__module__}.{kind.__qualname__}: a model file holds "
        "only numbers, strings and widemargin's own models. Pickle can save it."
    )


def _parse_version(text: str | None, path: Path) -> int:
    if text is None:
        raise ModelFileError(f"{path} is a safetensors file, but not a widemargin model.")
    if text not in map(str, range(1, FORMAT_VERSION + 1)):
        raise ModelFileError(
            f"{path} has format version {text[:20]}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade widemargin."
        )
    return int(text)


def _parse_document(tensors: dict[str, Array]) -> Document:
    text = tensors.pop(_DOCUMENT_KEY).tobytes()
    document = json.loads(text, object_hook=lambda node: _decode(node, tensors))
    if not isinstance(document, dict):
        raise ValueError("it holds no model")
    if tensors:
        raise ValueError(f"no field refers to the array {min(tensors)!r}")
    return document


def _encode(value: object, name: str, tensors: dict[str, Array]) -> object:
    """Return a value as JSON can hold it, moving arrays to ``tensors``. ``name`` is for errors."""
    match value:
        case np.generic() if value.dtype.kind in "biufU":
            return _encode(value.item(), name, tensors)
        case float() if not math.isfinite(value):
            return {"$float": str(value)}
        case None | int() | float() | str():
            return value
        case list() | tuple():
            return [_encode(item, name, tensors) for item in value]
        case dict() if all(isinstance(key, str) and key[:1] != "$" for key in value):
            return {key: _encode(item, key, tensors) for key, item in value.items()}
        case dict():
            return {"$pairs": _encode(list(value.items()), name, tensors)}
        case np.ndarray() if value.dtype.kind in "biuf":
            key = str(len(tensors))
            tensors[key] = np.ascontiguousarray(value)
            return {"$array": key}
        case np.ndarray() if value.ndim == 1 and all(isinstance(item, str) for item in value):
            return {"$strings": value.tolist(), "objects": value.dtype == object}
        case msgspec.Struct():
            config = value.__struct_config__
            tag = {} if config.tag_field is None else {config.tag_field: config.tag}
            return _encode(tag | msgspec.structs.asdict(value), name, tensors)
    raise unsupported(name, value)


def _decode(node: Document, tensors: dict[str, Array]) -> object:
    match node:
        case {"$array": name, **rest} if not rest:
            return tensors.pop(name)
        case {"$strings": strings, "objects": objects, **rest} if not rest:
            return np.array(msgspec.convert(strings, list[str]), object if objects else str)
        case {"$float": number, **rest} if not rest:
            return float(number)
        case {"$pairs": pairs, **rest} if not rest:
            return dict(pairs)
    return node

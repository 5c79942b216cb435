"""The device that computes kernel values and distances: the CPU, or a GPU through CuPy."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from types import ModuleType
from typing import Literal, TypeAlias, cast

from widemargin.core.exceptions import InputError

Device: TypeAlias = Literal["cpu", "cuda"]

_device: ContextVar[Device] = ContextVar("device", default="cpu")


def current_device() -> Device:
    """Return the device that `using_device` has set, which is otherwise the CPU."""
    return _device.get()


@contextmanager
def using_device(device: Device) -> Iterator[None]:
    """Compute on this device for a while. That is how ``device`` reaches a frozen model."""
    memory_errors = (cupy().cuda.memory.OutOfMemoryError,) if device == "cuda" else ()
    token = _device.set(device)
    try:
        yield
    except memory_errors as error:
        raise InputError(
            "The GPU has too little free memory for a dense copy of the rows. "
            "Use fewer rows, or device='cpu'."
        ) from error
    finally:
        _device.reset(token)


@cache
def cupy() -> ModuleType:
    """Return CuPy, or raise InputError if it is not installed or finds no GPU."""
    try:
        import cupy
    except ImportError as error:
        raise InputError(
            "device='cuda' needs CuPy. Install widemargin's 'cuda' extra, or use device='cpu'."
        ) from error
    try:
        cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        raise InputError(f"device='cuda' found no GPU ({error}). Use device='cpu'.") from error
    return cast(ModuleType, cupy)

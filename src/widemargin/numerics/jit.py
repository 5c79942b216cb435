"""The decorators through which every function in this package is compiled by Numba.

Compiled functions release the GIL and cannot allocate: Python owns all memory and passes it in.
That spares the inner loops Numba's atomic reference counts, over which threads would contend.
"""

import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from widemargin.numerics.cache import CodeCache, can_save

Function = TypeVar("Function", bound=Callable[..., Any])

_FLAGS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}

INLINE = _FLAGS | {"forceinline": True, "fastmath": False}
"""Compiler flags for a function that is inlined into an inner loop."""


def jit(function: Function) -> Function:
    """Compile a function that Python calls: on first use, and once for each machine."""
    dispatcher = numba.njit(fastmath=False, **_FLAGS)(function)
    dispatcher._cache = CodeCache(function, getattr(dispatcher, "_cache", None))
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    """Compile a function into each compiled function that calls it."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **INLINE)(function))


def splice(function: Function) -> Function:
    """Paste a function into its one caller before compiling, and never compile it alone.

    Numba optimises a function's callees again with it, so each level above a long loop takes time.
    """
    return cast(Function, numba.njit(inline="always", **_FLAGS)(function))


def inline_sum(function: Function) -> Function:
    """Inline a function whose sums may be reassociated for SIMD. NaN and ∞ keep their meaning."""
    flags = INLINE | {"fastmath": {"reassoc", "contract"}}
    return cast(Function, numba.njit(no_cpython_wrapper=True, **flags)(function))


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Logs, once, that the first run is slow because it compiles."""

    has_logged = False

    def on_start(self, compilation: event.Event) -> None:
        module = compilation.data["dispatcher"].py_func.__module__ or ""
        if not self.has_logged and module.startswith("widemargin."):
            self.has_logged = True
            note = "only the first run waits for this" if can_save() else "no cache is writable"
            logging.getLogger(__name__).info("Compiling for this machine (%s)", note)

    def on_end(self, compilation: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())

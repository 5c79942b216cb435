"""The one way in which this package compiles a function.

Numba's disk cache watches only the file that defines a function, not the functions that it calls
nor the compiler's flags, so after an upgrade it can run old code. Our cache lives in a folder named
after a digest of every compiled source, this file and its flags included. For that to hold,
compiled code may use constants and functions only from modules that import this one.

Compiled functions release the GIL and cannot allocate: Python owns all memory and passes it in.
That spares the inner loops Numba's atomic reference counts, over which threads would contend.
"""

import hashlib
import logging
import os
import stat
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parent.parent
_FLAGS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}

INLINE = _FLAGS | {"forceinline": True, "fastmath": False}
"""Flags for a piece of an inner loop."""


def jit(function: Function) -> Function:
    """Compile a function that Python calls: on first use, and once for each machine."""
    folder = cache_folder()
    # Numba reads this setting once, while it decorates, so other libraries' caches stay put.
    theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder or "")
    try:
        compiler = numba.njit(cache=folder is not None, fastmath=False, **_FLAGS)
        return cast(Function, compiler(function))
    finally:
        numba.config.CACHE_DIR = theirs


def inline(function: Function) -> Function:
    """Compile a function into each compiled function that calls it."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **INLINE)(function))


def inline_sum(function: Function) -> Function:
    """Inline a sum that may be regrouped into vector lanes. NaN and ∞ keep their meaning."""
    flags = INLINE | {"fastmath": {"reassoc", "contract"}}
    return cast(Function, numba.njit(no_cpython_wrapper=True, **flags)(function))


def source_digest(package: Path) -> str:
    """Digest all the sources under ``package`` that can reach a compiled function."""
    digest = hashlib.sha256(repr(numba.config.BOUNDSCHECK).encode())
    for path in sorted(package.rglob("*.py")):
        source = path.read_bytes()
        if b"widemargin.compute.jit" in source:  # as this very file does
            digest.update(source)
    return digest.hexdigest()[:16]


@cache
def cache_folder() -> Path | None:
    """Return the folder for compiled code, or None where no safe one can be written."""
    root = Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir()) / "widemargin"
    folder = root / source_digest(_PACKAGE)
    try:
        for level in (root, folder):
            level.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not _is_private(level):
                return None
    except OSError:
        return None
    return folder if os.access(folder, os.W_OK) else None


def _is_private(folder: Path) -> bool:
    """Cache files are pickles: whoever can write them can run code as us."""
    if os.name != "posix":
        return True
    status = folder.stat()
    return status.st_uid == os.getuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Says once why the first run is slow."""

    said = False

    def on_start(self, compilation: Any) -> None:
        module = compilation.data["dispatcher"].py_func.__module__ or ""
        if not self.said and module.startswith("widemargin."):
            self.said = True
            when = "only the first run waits for this" if cache_folder() else "no cache is writable"
            logging.getLogger(__name__).info("Compiling for this machine (%s)", when)

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())

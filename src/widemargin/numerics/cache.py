"""The on-disk cache of compiled code: one file for each function, signature and target processor.

It replaces Numba's own cache, which has three faults:

- It watches only the file that defines a function, so an upgrade can run stale code.
- A function's signatures share one index file, on which two processes can race.
- It fails in a read-only folder, as in a container image that was compiled ahead of time.

The folder is named after a digest of the modules that import `jit`. Compiled code may therefore use
constants and functions only from those modules.
"""

import hashlib
import os
import pickle
import stat
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numba
import platformdirs
from numba.core import serialize
from numba.core.base import BaseContext
from numba.core.codegen import CPUCodegen
from numba.core.compiler import CompileResult

_PACKAGE = Path(__file__).parent.parent


@dataclass(frozen=True)
class CodeCache:
    """The cache of one function, with the interface that Numba's dispatcher expects."""

    function: Callable[..., object]

    @property
    def cache_path(self) -> Path | None:
        return cache_folder()

    def load_overload(self, signature: object, context: BaseContext) -> CompileResult | None:
        if (path := self._path(signature, context.codegen())) is None:
            return None
        try:
            parts = pickle.loads(path.read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):  # missing or truncated
            return None
        # Numba's cache would now load its typing tables, for 0.3 s. Only compiling needs them.
        return CompileResult._rebuild(context, *parts)

    def save_overload(self, signature: object, result: CompileResult) -> None:
        path = self._path(signature, result.codegen)
        if path is None or result.library.has_dynamic_globals:  # valid in this process only
            return
        # Numba has no object code to save, and raises, if Ctrl-C landed in LLVM's callback.
        with (
            suppress(OSError, RuntimeError),
            tempfile.TemporaryDirectory(dir=path.parent) as folder,
        ):
            temporary = Path(folder, path.name)
            temporary.write_bytes(serialize.dumps(result._reduce()))
            temporary.chmod(0o644)
            temporary.replace(path)

    def _path(self, signature: object, codegen: CPUCodegen) -> Path | None:
        name = f"{self.function.__module__}.{self.function.__name__}"
        target = codegen.magic_tuple()  # follows NUMBA_CPU_NAME and NUMBA_CPU_FEATURES
        key = hashlib.sha256(f"{signature} {target}".encode()).hexdigest()[:24]
        return self.cache_path and self.cache_path / f"{name}.{key}"


def source_digest(package: Path) -> str:
    """Return a digest of the compiler's settings and the compiled modules under ``package``."""
    settings = numba.__version__, sys.version, numba.config.BOUNDSCHECK
    digest = hashlib.sha256(repr(settings).encode())
    for path in sorted(package.rglob("*.py")):
        source = path.read_bytes()
        if b"widemargin.numerics.jit" in source or path.name == "jit.py":
            digest.update(source)
    return digest.hexdigest()[:16]


@cache
def cache_folder() -> Path | None:
    """Return the folder for compiled code, or None where there is no safe one."""
    root = Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir()) / "widemargin"
    folder = root / source_digest(_PACKAGE)
    try:
        for level in (root, folder):
            level.mkdir(mode=0o755, parents=True, exist_ok=True)
            if not _is_trusted(level):
                return None
    except OSError:
        return None
    return folder


def can_save() -> bool:
    """Return whether newly compiled code can be written to the cache."""
    return (folder := cache_folder()) is not None and os.access(folder, os.W_OK)


def _is_trusted(folder: Path) -> bool:
    """Return whether only this user or root can write here. The files are pickles, so run code."""
    if os.name != "posix":
        return True
    status = folder.stat()
    return status.st_uid in (0, os.getuid()) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)

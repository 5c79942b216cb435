"""Compiled code on disk: one file for each function, signature and processor.

It stands in for Numba's own cache, which watches only the file that defines a function, so that an
upgrade can run old code; shares an index among a function's signatures, which two processes can
cross; and fails in a folder that it cannot write, as in an image that was compiled ahead.

The folder is named after a digest of every compiled source. For that to hold, compiled code may use
constants and functions only from modules that import `jit`.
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
from typing import Any

import numba
import platformdirs
from numba.core import serialize
from numba.core.compiler import CompileResult

_PACKAGE = Path(__file__).parent.parent


@dataclass(frozen=True)
class CodeCache:
    """What a Numba dispatcher asks of its cache."""

    function: Callable[..., Any]

    @property
    def cache_path(self) -> Path | None:
        return cache_folder()

    def load_overload(self, signature: Any, context: Any) -> Any:
        if (path := self._path(signature, context.codegen())) is None:
            return None
        try:
            parts = pickle.loads(path.read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):  # never written, or cut by a crash
            return None
        # Numba would now load all its typing tables, for 0.3 s. Only compiling needs them.
        return CompileResult._rebuild(context, *parts)

    def save_overload(self, signature: Any, result: Any) -> None:
        path = self._path(signature, result.codegen)
        if path is None or result.library.has_dynamic_globals:  # those are this process's addresses
            return
        with suppress(OSError), tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            draft.write_bytes(serialize.dumps(result._reduce()))
            draft.chmod(0o644)
            draft.replace(path)

    def _path(self, signature: Any, codegen: Any) -> Path | None:
        name = f"{self.function.__module__}.{self.function.__name__}"
        key = hashlib.sha256(f"{signature} {codegen.magic_tuple()}".encode()).hexdigest()[:24]
        return self.cache_path and self.cache_path / f"{name}.{key}"


def source_digest(package: Path) -> str:
    """Digest the compiler's setting, and the sources under ``package`` that can reach its code."""
    setting = numba.__version__, sys.version, numba.config.BOUNDSCHECK
    digest = hashlib.sha256(repr(setting).encode())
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
    return (folder := cache_folder()) is not None and os.access(folder, os.W_OK)


def _is_trusted(folder: Path) -> bool:
    """Cache files are pickles: whoever can write them can run code as us."""
    if os.name != "posix":
        return True
    status = folder.stat()
    return status.st_uid in (0, os.getuid()) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)

"""The on-disk cache of compiled code: one file for each function, signature and target processor.

It replaces Numba's own cache, which has three faults:

- It watches only the file that defines a function, so an upgrade can run stale code.
- A function's signatures share one index file, on which two processes can race.
- It fails in a read-only folder, as in a container image that was compiled ahead of time.

The folder is named after a digest of the modules that import `jit`. Compiled code may therefore use
constants and functions only from those modules. Folders that are no longer used are deleted.

It rests on private interfaces of Numba. If those change, code is compiled in each process instead.
"""

import hashlib
import logging
import os
import pickle
import shutil
import stat
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numba
import platformdirs

_PACKAGE = Path(__file__).parent.parent
_DIGEST_LENGTH = 16
_MAX_UNUSED_SECONDS = 30 * 24 * 3600


@dataclass(frozen=True)
class CodeCache:
    """The cache of one function, with the interface that Numba's dispatcher expects."""

    function: Callable[..., object]
    null_cache: object
    """The dispatcher's own, which does nothing. It takes any call that is not defined here."""

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "null_cache"), name)

    @property
    def cache_path(self) -> Path | None:
        return cache_folder()

    def load_overload(self, *arguments: Any, **keywords: Any) -> Any:
        return _guarded(self._load, arguments, keywords)

    def save_overload(self, *arguments: Any, **keywords: Any) -> None:
        _guarded(self._save, arguments, keywords)

    def _load(self, signature: object, context: Any) -> Any:
        from numba.core.compiler import CompileResult

        if (path := self._path(signature, context.codegen())) is None:
            return None
        try:
            parts = pickle.loads(path.read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):  # missing or truncated
            return None
        # Numba's cache would now load its typing tables, for 0.3 s. Only compiling needs them.
        return CompileResult._rebuild(context, *parts)

    def _save(self, signature: object, result: Any) -> None:
        from numba.core import serialize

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

    def _path(self, signature: object, codegen: Any) -> Path | None:
        name = f"{self.function.__module__}.{self.function.__name__}"
        target = codegen.magic_tuple()  # follows NUMBA_CPU_NAME and NUMBA_CPU_FEATURES
        key = hashlib.sha256(f"{signature} {target}".encode()).hexdigest()[:24]
        return self.cache_path and self.cache_path / f"{name}.{key}"


def _guarded(step: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """Return the result of a step, or None if this version of Numba makes it fail."""
    try:
        return step(*arguments, **keywords)
    except Exception as error:
        _warn_once(type(error).__name__)
        return None


@cache
def _warn_once(cause: str) -> None:
    logging.getLogger(__name__).warning(
        "Compiled code cannot be cached under Numba %s (%s), so each run compiles it again.",
        numba.__version__,
        cause,
    )


def source_digest(package: Path) -> str:
    """Return a digest of the compiler's settings and the compiled modules under ``package``."""
    settings = numba.__version__, sys.version, numba.config.BOUNDSCHECK
    digest = hashlib.sha256(repr(settings).encode())
    for path in sorted(package.rglob("*.py")):
        source = path.read_bytes()
        if b"widemargin.numerics.jit" in source or path.name == "jit.py":
            digest.update(source)
    return digest.hexdigest()[:_DIGEST_LENGTH]


@cache
def cache_folder() -> Path | None:
    """Return the folder for compiled code, or None where there is no safe one."""
    root = Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir()) / "widemargin"
    folder = root / source_digest(_PACKAGE)
    try:
        is_new = not folder.exists()
        for level in (root, folder):
            level.mkdir(mode=0o755, parents=True, exist_ok=True)
            if not _is_trusted(level):
                return None
    except OSError:
        return None
    with suppress(OSError):  # it may be read-only
        os.utime(folder)
        if is_new:
            _delete_unused(root)
    return folder


def _delete_unused(root: Path) -> None:
    """Delete the folders of other versions that no process has opened for a month."""
    for folder in root.glob("[0-9a-f]" * _DIGEST_LENGTH):
        if time.time() - folder.stat().st_mtime > _MAX_UNUSED_SECONDS:
            shutil.rmtree(folder, ignore_errors=True)


def can_save() -> bool:
    """Return whether newly compiled code can be written to the cache."""
    return (folder := cache_folder()) is not None and os.access(folder, os.W_OK)


def _is_trusted(folder: Path) -> bool:
    """Return whether only this user or root can write here. The files are pickles, so run code."""
    if os.name != "posix":
        return True
    status = folder.stat()
    return status.st_uid in (0, os.getuid()) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)

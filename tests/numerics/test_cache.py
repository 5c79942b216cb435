import os

import numba
import numpy as np
import pytest

from widemargin.numerics import cache
from widemargin.numerics.jit import jit

IMPORT = "from widemargin.numerics.jit import jit\n"


def first(values):
    return values[0]


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "cache_folder", cache.cache_folder.__wrapped__)
    return tmp_path / "widemargin"


def count_hits(*dtypes):
    """Call a new dispatcher, as a new process would."""
    compiled = jit(first)
    assert all(compiled(np.full(1, 3, dtype)) == 3 for dtype in dtypes)
    return compiled.stats.cache_hits.total()


def test_the_digest_follows_compiled_sources_only(tmp_path):
    (tmp_path / "callee.py").write_text(IMPORT + "STEP = 1")
    (tmp_path / "plain.py").write_text("A = 1")
    before = cache.source_digest(tmp_path)
    (tmp_path / "plain.py").write_text("A = 2")
    assert cache.source_digest(tmp_path) == before
    (tmp_path / "callee.py").write_text(IMPORT + "STEP = 2")
    assert cache.source_digest(tmp_path) != before


def test_each_signature_has_a_file_and_a_truncated_one_is_recompiled(root):
    assert (count_hits("f4"), count_hits("f8", "f4")) == (0, 1)
    truncated, intact = root.glob("*/*")
    truncated.write_bytes(truncated.read_bytes()[:100])
    assert (count_hits("f4", "f8"), count_hits("f4", "f8")) == (1, 2)
    assert os.name != "posix" or intact.stat().st_mode & 0o777 == 0o644


def test_code_for_another_processor_is_not_loaded(root, monkeypatch):
    count_hits("f4")
    monkeypatch.setattr(numba.config, "CPU_NAME", "another")
    assert (count_hits("f4"), count_hits("f4")) == (0, 1)


def test_a_folder_that_cannot_be_written_is_still_read(root, monkeypatch):
    def refuse(**_):
        raise PermissionError

    count_hits("f4")
    monkeypatch.setattr("tempfile.TemporaryDirectory", refuse)
    assert (count_hits("f4", "f8"), count_hits("f4", "f8")) == (1, 1)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_a_folder_that_others_can_write_is_not_used(root):
    count_hits("f4")
    root.chmod(0o777)
    assert count_hits("f4") == 0


@pytest.mark.parametrize(
    "private",
    [
        "numba.core.compiler.CompileResult._rebuild",
        "numba.core.compiler.CompileResult._reduce",
        "numba.core.codegen.CPUCodegen.magic_tuple",
    ],
)
def test_a_change_in_numba_costs_only_the_cache(root, monkeypatch, caplog, private):
    monkeypatch.delattr(private)
    cache._warn_once.cache_clear()
    assert (count_hits("f4"), count_hits("f4")) == (0, 0)
    assert caplog.text.count("cannot be cached") == 1


def test_a_new_version_deletes_only_the_folders_of_unused_ones(root):
    unused, recent, other = (root / name for name in ("0" * 16, "1" * 16, "blocks"))
    for folder in (unused, recent, other):
        folder.mkdir(0o755, parents=True)
        (folder / "file").touch()
    root.chmod(0o755)
    for folder in (unused, other):
        os.utime(folder, (0, 0))
    count_hits("f4")
    assert [folder.exists() for folder in (unused, recent, other)] == [False, True, True]


def test_code_still_compiles_when_no_folder_can_be_made(root):
    root.touch()
    assert (count_hits("f4"), count_hits("f4")) == (0, 0)

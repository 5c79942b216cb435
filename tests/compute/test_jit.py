import os

import numba
import pytest

from widemargin.compute import jit

IMPORT = "from widemargin.compute.jit import jit\n"


def test_the_digest_follows_compiled_sources_only(tmp_path):
    (tmp_path / "callee.py").write_text(IMPORT + "STEP = 1")
    (tmp_path / "plain.py").write_text("A = 1")
    before = jit.source_digest(tmp_path)
    (tmp_path / "plain.py").write_text("A = 2")
    assert jit.source_digest(tmp_path) == before
    (tmp_path / "callee.py").write_text(IMPORT + "STEP = 2")
    assert jit.source_digest(tmp_path) != before


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_a_folder_that_others_can_write_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert jit.cache_folder.__wrapped__().parent == tmp_path / "widemargin"
    (tmp_path / "widemargin").chmod(0o777)
    assert jit.cache_folder.__wrapped__() is None


def test_code_still_compiles_when_no_folder_can_be_made(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "file"))
    monkeypatch.setattr(jit, "cache_folder", jit.cache_folder.__wrapped__)
    assert jit.cache_folder() is None
    assert jit.jit(lambda x: x + 1)(1) == 2

import json
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.numpy


@pytest.fixture(scope="session")
def recipes():
    """The data and the helpers of make_fixtures.py, which is a script and not on the path."""
    return SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("make_fixtures.py"))))


@pytest.fixture(scope="session")
def sources(recipes, tmp_path_factory):
    return recipes.write_sources(tmp_path_factory.mktemp("sources"))


@pytest.fixture(scope="session")
def rewrite(tmp_path_factory):
    """Copy a model file, letting a function change its document and its tensors."""
    copy = tmp_path_factory.mktemp("rewritten") / "model.wm"

    def rewritten(path, change, version=None):
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() if version is None else {"widemargin_format": version}
        tensors = safetensors.numpy.load_file(path)
        document = json.loads(tensors.pop("document").tobytes())
        change(document, tensors)
        tensors["document"] = np.frombuffer(json.dumps(document).encode(), np.uint8)
        safetensors.numpy.save_file(tensors, copy, metadata)
        return copy

    return rewritten


def pytest_generate_tests(metafunc):
    """Run a test that takes `saved_case` on every fixture: its path, data and expected outputs."""
    if "saved_case" not in metafunc.fixturenames:
        return
    cases = {
        f"{index.parent.name}/{name}": case | {"path": index.with_name(f"{name}.wm")}
        for index in sorted(Path(__file__).parent.glob("saved/*/expected.json"))
        for name, case in json.loads(index.read_text()).items()
    }
    metafunc.parametrize("saved_case", cases.values(), ids=cases.keys())

"""Run the installed scikit-learn's own tests on our estimators.

    python -m tests.scikit_learn [FILE ...] [pytest's options]

A FILE is a name such as ``test_svm``. Without one, all the files run.
"""

import sys
from pathlib import Path

import pytest

from tests.scikit_learn import plugin

arguments = sys.argv[1:]
files = [name for name in arguments if name in plugin.FILES] or plugin.FILES
options = [argument for argument in arguments if argument not in plugin.FILES]
paths = [str(plugin.ROOT / plugin.FILES[name] / "tests" / f"{name}.py") for name in files]
settings = ["-c", str(Path(__file__).with_name("pytest.ini")), f"--rootdir={plugin.ROOT}"]
sys.exit(pytest.main([*settings, f"--confcutdir={plugin.ROOT}", *paths, *options]))

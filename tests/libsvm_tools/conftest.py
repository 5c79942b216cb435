import shlex
import shutil
import subprocess

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file

from widemargin.cli.main import run


@pytest.fixture(scope="session")
def data_files(tmp_path_factory):
    """Training and test files for each task, as features and as a precomputed kernel."""
    folder = tmp_path_factory.mktemp("libsvm")
    random = np.random.default_rng(0)
    four = random.permutation(200) % 4
    X = random.normal(0, 0.6, (200, 6)) * (random.random((200, 6)) < 0.5)
    X[np.arange(200), four] += 1  # off the origin, as a linear one-class SVM needs
    X = X.round(4)
    targets = {
        "two": np.array([-1, 1, 1, -1])[four],
        "four": np.array([7, -2, 30, 0])[four],  # not in sorted order
        "real": (X @ np.arange(6) / 4 + four).round(3),
    }
    gram = np.column_stack([np.arange(1, 201), (X @ X[:120].T / 4 + 1) ** 2])
    for name, y in targets.items():
        for suffix, rows in (("", slice(120)), (".t", slice(120, None))):
            dump_svmlight_file(X[rows], y[rows], f"{folder}/{name}{suffix}", zero_based=False)
            dump_svmlight_file(gram[rows], y[rows], f"{folder}/{name}-gram{suffix}")
    return folder


@pytest.fixture(autouse=True)
def in_folder_of_data(data_files, tmp_path, monkeypatch):
    shutil.copytree(data_files, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def ours(capsys):
    """Run one of our commands, and return what it printed: its error, if it is to fail."""

    def call(command, status=0):
        found = run(shlex.split(command))
        printed = capsys.readouterr()
        call.stderr = printed.err
        assert found == status, printed.err
        return printed.err if status else printed.out

    return call


@pytest.fixture
def theirs():
    """Run a program of LIBSVM or LIBLINEAR, and return what it printed."""

    def call(command):
        words = shlex.split(command)
        if not shutil.which(words[0]):
            pytest.skip(f"{words[0]} is not installed")
        return subprocess.run(words, check=True, capture_output=True, text=True).stdout

    return call

import os
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import settings
from sklearn.datasets import load_svmlight_file
from xopen import xopen

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

DATA = Path(os.environ.get("WIDEMARGIN_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def data_file():
    """Find a public data set by its path under WIDEMARGIN_DATA, or skip the test."""

    def find(name):
        if not (DATA / name).exists():
            pytest.skip(f"{name} is not in WIDEMARGIN_DATA")
        return DATA / name

    return find


@pytest.fixture(scope="session")
def libsvm(data_file):
    """Read a public LIBSVM file with scikit-learn's reader."""

    @cache
    def read(name, **options):
        with xopen(data_file(f"libsvm/{name}"), "rb") as file:
            return load_svmlight_file(file, **options)

    return read


@pytest.fixture(scope="session")
def noisy():
    """Make rows, half of whose values are zero, with classes that overlap."""

    def make(n_samples=120, n_features=6, classes=2, seed=0):
        random = np.random.default_rng(seed)
        X = random.normal(0.3, 1, (n_samples, n_features)) * (
            random.random((n_samples, n_features)) < 0.5
        )
        scores = X @ random.standard_normal((n_features, classes))
        y = (scores + random.standard_normal(scores.shape)).argmax(axis=1)
        y[: 2 * classes] = np.tile(np.arange(classes), 2)
        return X, y

    return make


@pytest.fixture
def loans():
    """A made-up table of loans, whose outcome follows the debt and the home."""
    random = np.random.default_rng(0)
    debt, home = random.gamma(2, 10, 300).round(1), random.choice(["own", "rent", "free"], 300)
    risk = debt / 10 + 2 * (home == "rent") + random.normal(0, 0.5, 300)
    age = random.integers(18, 80, 300)
    outcome = np.where(risk > 3, "bad", "good")
    return pl.DataFrame({"debt": debt, "home": home, "age": age, "outcome": outcome})


@pytest.fixture
def fifths(tmp_path):
    """Split a file into its every fifth row, for testing, and the rest."""

    def split(path, *, header):
        with xopen(path, "rb") as file:
            top, rows = file.readline() if header else b"", file.readlines()
        (tmp_path / "test").write_bytes(top + b"".join(rows[4::5]))
        del rows[4::5]
        (tmp_path / "train").write_bytes(top + b"".join(rows))
        return tmp_path / "train", tmp_path / "test"

    return split

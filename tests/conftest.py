import logging
import os
import signal
import threading
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import settings
from numba.core.compiler_lock import global_compiler_lock
from numpy.testing import assert_allclose
from sklearn.datasets import load_svmlight_file
from xopen import xopen

import widemargin

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

DATA = Path(os.environ.get("WIDEMARGIN_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(autouse=True)
def _reset_log_level():
    """A command that runs in this process sets the level to INFO."""
    yield
    logging.getLogger("widemargin").setLevel(logging.NOTSET)


@pytest.fixture(params=range(int(os.environ.get("WIDEMARGIN_FUZZ", "1"))))
def fuzz_seed(request):
    """Each seed of a fuzz test. WIDEMARGIN_FUZZ is their number."""
    return request.param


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


@pytest.fixture
def reloaded(tmp_path):
    """Save a model, and return what loads from its file."""

    def save_and_load(model):
        widemargin.save(model, tmp_path / "reloaded.wm")
        return widemargin.load(tmp_path / "reloaded.wm")

    return save_and_load


@pytest.fixture(scope="session")
def assert_bounds_overlap():
    """Check that each of two certificates has a lower bound below the other's objective."""

    def check(first, second, rtol=1e-9):
        assert first.lower_bound <= second.objective * (1 + rtol)
        assert second.lower_bound <= first.objective * (1 + rtol)

    return check


@pytest.fixture(scope="session")
def assert_reasons_add_up():
    """Check that the points of each prediction's reasons sum to its score."""

    def check(reasons, **tolerances):
        predictions = reasons.group_by("row", "prediction")
        sums = predictions.agg(pl.col("points").sum(), pl.col("score").first())
        assert sums.height
        assert_allclose(sums["points"], sums["score"], **tolerances)

    return check


@pytest.fixture
def assert_ctrl_c_ends_fit():
    """Check that SIGINT ends a long fit and its threads, and leaves the estimator unfitted."""
    if not hasattr(signal, "pthread_kill"):
        pytest.skip("needs POSIX signals")

    def check(model, X, y):
        earlier_threads = set(threading.enumerate())
        caught = threading.Event()

        def send_interrupts():
            """Repeat, since Python drops one that lands in a garbage collector's callback."""
            while not caught.wait(0.5):
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

        def interrupt(*_):
            if not (caught.is_set() or global_compiler_lock.is_locked()):  # not in Numba's compiler
                raise KeyboardInterrupt

        sender = threading.Thread(target=send_interrupts)
        previous_handler = signal.signal(signal.SIGINT, interrupt)
        sender.start()
        try:
            with pytest.raises(KeyboardInterrupt):
                model.fit(X, y)
        finally:
            caught.set()
            sender.join()
            signal.signal(signal.SIGINT, previous_handler)
        # A repeated interrupt can cut short the fit's wait for a worker that is still compiling.
        for thread in set(threading.enumerate()) - earlier_threads:
            thread.join(120)
            assert not thread.is_alive()
        assert not hasattr(model, "certificate_")

    return check

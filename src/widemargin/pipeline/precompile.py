"""Compile ahead, by doing small jobs that take the same paths as large ones."""

import logging
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import starmap
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from scipy.sparse import csr_array
from sklearn.base import is_regressor
from sklearn.datasets import dump_svmlight_file

from widemargin.core.exceptions import InputError
from widemargin.estimators.linear import LinearEstimator
from widemargin.numerics.cache import cache_folder, can_save
from widemargin.pipeline.initial_model import STREAMING_LEARNERS
from widemargin.pipeline.learn import learn
from widemargin.pipeline.learners import LinearLearner
from widemargin.pipeline.registry import ADDITIVE, LEARNERS, learners_by_task
from widemargin.pipeline.train import train
from widemargin.preprocessing.tokenizer import count_tokens

_SHAPES = (5100, 3), (1000, 100), (300, 600)
_LONG_TEXT = 2**16

_log = logging.getLogger(__name__)


def precompile(names: Iterable[str] = ()) -> Path:
    """Compile what some learners, or all, need at their defaults. Return the cache's folder."""
    names = [name for given in names for name in learners_by_task(given, None).values()] or LEARNERS
    if (cache := cache_folder()) is None or not can_save():
        raise InputError("There is nowhere to keep compiled code. Set NUMBA_CACHE_DIR to a folder.")
    count_tokens(pl.Series(["a few words " * _LONG_TEXT]))
    with TemporaryDirectory() as folder:
        for name in dict.fromkeys(names):
            _log.info("Compiling %s", name)
            with _quietly():
                if name == ADDITIVE:
                    _run_additive()
                    continue
                _run_estimators(name)
                _run_commands(name, Path(folder))
    return cache


def _make_data(n_samples: int, n_features: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return rows, and targets for each task: for classification, of two classes and of three."""
    random = np.random.default_rng(0)
    X = random.standard_normal((n_samples, n_features)) * (
        random.random((n_samples, n_features)) < 4 / n_features
    )
    y = X.sum(axis=1) + random.standard_normal(n_samples)
    return X, {"two": np.digitize(y, [0]), "three": np.digitize(y, [-1, 1]), "regression": y}


def _run_additive() -> None:
    X, targets = _make_data(300, 3)
    table = pl.DataFrame(X).with_columns(before=X[:, 0] > 0, y=targets["two"])
    table = table.insert_column(0, pl.Series("whole", X[:, 1].round()))
    train(table, "y", model=ADDITIVE).predict(table)


def _run_estimators(name: str) -> None:
    """Each shape selects other solvers, and each storage type is compiled on its own."""
    for kind in set(LEARNERS[name].estimators.values()):
        for X, targets in starmap(_make_data, _SHAPES):
            for target in ["regression"] if is_regressor(kind()) else ["two", "three"]:
                for rows in (X, X.astype(np.float32), csr_array(X), csr_array(X, dtype=np.float32)):
                    kind().fit(rows, targets[target]).predict(rows)
                    if issubclass(kind, LinearEstimator):
                        # Newton's method takes over a hard problem.
                        kind(solver="newton").fit(rows, targets[target])


def _run_commands(name: str, folder: Path) -> None:
    X, targets = _make_data(300, 3)
    for target, y in targets.items():
        task = "regression" if target == "regression" else "classification"
        if task not in LEARNERS[name].estimators:
            continue
        table = pl.DataFrame(X).with_columns(y=y)
        words = pl.format("this is {} and that is {}", *(table[:, j].round(1) for j in (0, 1)))
        dump_svmlight_file(X, y, str(folder / "rows"))
        for number, source in enumerate([table, table.with_columns(words), folder / "rows"]):
            column = None if isinstance(source, Path) else "y"
            train(source, column, model=name, task=task).predict(source)
            path = folder / f"{name}-{target}-{number}"
            if name in STREAMING_LEARNERS and task == "classification":
                learn(path, source, column, model=name)
            elif LEARNERS[name].learner is LinearLearner:
                learn(path, source, column, task=task)
    if LEARNERS[name].learner.capabilities.sharded:
        for values in (X, X.round()):  # whole numbers are cached as float32
            dump_svmlight_file(
                np.tile(values, (300, 1)), np.tile(targets["two"], 300), str(folder / "many")
            )
            train(folder / "many", model=name, memory="1MB", parameters={"C": 1})


@contextmanager
def _quietly() -> Iterator[None]:
    logger = logging.getLogger("widemargin")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)

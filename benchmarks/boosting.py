"""AdaBoost against scikit-learn's, with 100 stumps each.

Our stump has the least weighted error and theirs the least Gini impurity, so the models differ a
little. Their trees cannot be boosted with missing values, so those are filled in for both.
"""

import timeit
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn import ensemble
from sklearn.feature_extraction.text import TfidfVectorizer
from xopen import xopen

import widemargin
from benchmarks import data
from benchmarks.harness import Contender, benchmark, close_to_best
from widemargin.core.types import Floats, Matrix

N_ESTIMATORS = 100


def run() -> None:
    _benchmark("Generated, 50,000 × 30 continuous columns", *_generate(50_000))
    _benchmark("Give Me Some Credit", *_load_credit())
    _benchmark("SMS Spam Collection as tf-idf", *_load_spam())
    small = _fit_seconds(50_000)
    large = _fit_seconds(500_000)
    print(
        f"\nTen times the generated rows: {small:.2f} s to {large:.2f} s, {large / small:.1f} times"
    )


def _generate(n_samples: int) -> tuple[Floats, NDArray[np.bool_]]:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_samples, 30))
    return X, np.sin(X) @ rng.standard_normal(30) + rng.standard_normal(n_samples) > 0


def _load_credit() -> tuple[Floats, Floats]:
    with xopen(data.PUBLIC / "credit" / "cs-training.csv.xz", "rb") as file:
        frame = pl.read_csv(file.read(), null_values="NA", infer_schema_length=None)
    table = frame.fill_null(-1).to_numpy()
    return np.ascontiguousarray(table[:, 2:]), table[:, 1]


def _load_spam() -> tuple[Matrix, NDArray[np.str_]]:
    with xopen(data.PUBLIC / "text" / "SMSSpamCollection.xz") as file:
        labels, messages = zip(*(line.split("\t", 1) for line in file), strict=True)
    return TfidfVectorizer().fit_transform(messages), np.array(labels)


def _fit_seconds(n_samples: int) -> float:
    model = widemargin.AdaBoostClassifier(n_estimators=N_ESTIMATORS)
    return min(timeit.repeat(partial(model.fit, *_generate(n_samples)), number=1, repeat=5))


def _benchmark(title: str, X: Matrix, y: NDArray[Any]) -> None:
    models = {
        "widemargin": widemargin.AdaBoostClassifier(n_estimators=N_ESTIMATORS),
        "scikit-learn": ensemble.AdaBoostClassifier(n_estimators=N_ESTIMATORS),
    }

    accuracy = close_to_best("training accuracy", lambda labels: np.mean(labels == y), 0.005)

    fits = [Contender(name, lambda _, m=model: m.fit(X, y)) for name, model in models.items()]
    benchmark(f"{title}: fitting", fits, lambda model: accuracy(model.predict(X)), 5)
    predicts = [Contender(name, lambda _, m=model: m.predict(X)) for name, model in models.items()]
    benchmark(f"{title}: predicting", predicts, accuracy)

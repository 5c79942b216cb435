"""AdaBoost against scikit-learn's, with 100 stumps each.

Our stump has the least weighted error and theirs the least Gini impurity, so the models differ a
little. Their trees cannot be boosted with missing values, so both get those filled in.
"""

import timeit
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from sklearn import ensemble
from sklearn.feature_extraction.text import TfidfVectorizer
from xopen import xopen

import widemargin
from benchmarks import data
from benchmarks.race import Contender, race

ROUNDS = 100


def run() -> None:
    _race("Generated, 50,000 × 30 continuous columns", *_generate(50_000))
    with xopen(data.PUBLIC / "credit" / "cs-training.csv.xz", "rb") as file:
        table = (
            pl.read_csv(file.read(), null_values="NA", infer_schema_length=None)
            .fill_null(-1)
            .to_numpy()
        )
    _race("Give Me Some Credit", np.ascontiguousarray(table[:, 2:]), table[:, 1])
    with xopen(data.PUBLIC / "text" / "SMSSpamCollection.xz") as file:
        labels, messages = zip(*(line.split("\t", 1) for line in file), strict=True)
    _race(
        "SMS Spam Collection as tf-idf", TfidfVectorizer().fit_transform(messages), np.array(labels)
    )

    model = widemargin.AdaBoostClassifier(n_estimators=ROUNDS)
    small, large = (
        min(timeit.repeat(partial(model.fit, *_generate(n)), number=1, repeat=5))
        for n in (50_000, 500_000)
    )
    print(
        f"\nTen times the generated rows: {small:.2f} s to {large:.2f} s, {large / small:.1f} times"
    )


def _generate(height: int) -> tuple[Any, Any]:
    random = np.random.default_rng(0)
    X = random.standard_normal((height, 30))
    return X, np.sin(X) @ random.standard_normal(30) + random.standard_normal(height) > 0


def _race(title: str, X: Any, y: Any) -> None:
    models = {
        "widemargin": widemargin.AdaBoostClassifier(n_estimators=ROUNDS),
        "scikit-learn": ensemble.AdaBoostClassifier(n_estimators=ROUNDS),
    }

    def judge(labels: Any) -> tuple[str, bool]:
        return f"training accuracy {np.mean(labels == y):.4f}", True

    fits = [Contender(name, lambda _, m=model: m.fit(X, y)) for name, model in models.items()]
    race(f"{title}: fitting", fits, lambda model: judge(model.predict(X)), 5)
    race(
        f"{title}: predicting",
        [Contender(name, lambda _, m=model: m.predict(X)) for name, model in models.items()],
        judge,
    )

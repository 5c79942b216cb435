"""One row at a time: `predict_proba_one` against a scikit-learn pipeline of the same kind.

Both start from a dict or a string, and answer each test row in turn. The pipeline ends in logistic
regression, which gives probabilities sooner than a calibrated SVM does.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xopen import xopen

import widemargin
from benchmarks import data
from benchmarks.harness import Contender, benchmark
from widemargin.inference.model import TrainedModel

N_ROWS = 200
TOLERANCE = 1e-6


def run() -> None:
    german = pd.read_csv(data.PUBLIC / "credit" / "german_credit.csv")
    _benchmark_table("German", german, "default")
    taiwan = pd.read_csv(data.PUBLIC / "credit" / "UCI_Credit_Card.csv.xz", index_col=0)
    _benchmark_table("Taiwan", taiwan, "default.payment.next.month")
    with xopen(data.PUBLIC / "text" / "SMSSpamCollection.xz", encoding="utf-8") as file:
        lines = [line.rstrip("\n").split("\t", 1) for line in file]
    _benchmark_texts("SMS", pd.DataFrame(lines, columns=["label", "text"]), "word")
    reviews = pd.read_csv(data.PUBLIC / "text" / "waimai_10k.csv.xz")
    _benchmark_texts("waimai", reviews.rename(columns={"review": "text"}), "char")


def _split(frame: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    is_test = np.arange(len(frame)) % 5 == 4
    return frame[~is_test], frame[is_test].sample(N_ROWS, random_state=0)


def _benchmark_table(name: str, frame: pd.DataFrame, target: str) -> None:
    train, test = _split(frame)
    model = widemargin.train(train, target)
    features = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
    )
    pipeline = make_pipeline(features, LogisticRegression())
    pipeline.fit(train.drop(columns=target), train[target])
    _compare(
        f"{name}: {len(model.columns)} columns and {len(model.encoder.pairs)} pairs",
        model,
        test.drop(columns=target).to_dict("records"),
        model.predict_proba(test),
        lambda row: pipeline.predict_proba(pd.DataFrame([row])),
    )


def _benchmark_texts(name: str, frame: pd.DataFrame, analyzer: str) -> None:
    """The pipeline gets the kinds of terms that `train` chooses."""
    train, test = _split(frame)
    model = widemargin.train(train, "label")
    tokenizer = model.encoder.texts[0].encoder.tokenizer
    ngrams = tokenizer.word_ngram_range if analyzer == "word" else tokenizer.unspaced_ngram_range
    features = TfidfVectorizer(analyzer=analyzer, ngram_range=ngrams, sublinear_tf=True)
    if sizes := tokenizer.char_ngram_range:
        characters = TfidfVectorizer(analyzer="char_wb", ngram_range=sizes, sublinear_tf=True)
        features = make_union(features, characters)
    pipeline = make_pipeline(features, LogisticRegression()).fit(train["text"], train["label"])
    _compare(
        f"{name}: {analyzer} n-grams {ngrams}, and within words {sizes}",
        model,
        test["text"].to_list(),
        model.predict_proba(test),
        lambda text: pipeline.predict_proba([text]),
    )


def _compare(
    title: str, model: TrainedModel, rows: Sequence[Any], batch: Any, peer: Callable[[Any], Any]
) -> None:
    def judge(answers: list[dict[Any, float]]) -> tuple[str, bool]:
        error = np.abs([list(answer.values()) for answer in answers] - batch).max()
        return f"within {error:.0e} of predict_proba", error <= TOLERANCE

    contenders = [
        Contender("widemargin", lambda _: list(map(model.predict_proba_one, rows))),
        Contender("scikit-learn", lambda _: list(map(peer, rows)), judge=lambda _: ("", True)),
    ]
    benchmark(f"{title}, {len(rows)} rows one by one", contenders, judge)

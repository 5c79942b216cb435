"""Benchmarks on text: making features, and training a classifier beside scikit-learn and fastText.

Everyone starts from rows in memory, in a process that has trained once, and tunes on the training
rows alone. fastText is not charged for preparing its files. It autotunes for our time rounded up to
whole seconds, and is then trained again on all the rows for free.
"""

import math
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC
from xopen import xopen

import widemargin
from benchmarks import data, text_peers
from benchmarks.harness import Contender, benchmark, close_to_best

Split = tuple[pl.DataFrame, pl.DataFrame]


def _tsv(name: str, columns: tuple[str, str] = ("label", "text")) -> pl.DataFrame:
    with xopen(data.PUBLIC / "text" / f"{name}.xz", encoding="utf-8", newline="\n") as file:
        rows = [line.rstrip("\r\n").split("\t", 1) for line in file]
    return pl.DataFrame(rows, list(columns), orient="row")


def _csv(name: str, label: str, *texts: str, **options: Any) -> pl.DataFrame:
    with xopen(data.PUBLIC / "text" / f"{name}.csv.xz", "rb") as file:
        rows = pl.read_csv(file.read(), infer_schema=False, **options)
    return rows.select(label=label, text=pl.concat_str(texts, separator=" ").fill_null(""))


def _every_fifth(rows: pl.DataFrame) -> Split:
    is_test = pl.int_range(pl.len()) % 5 == 4
    return rows.filter(~is_test), rows.filter(is_test)


SETS = {
    "SMS": lambda: _every_fifth(_tsv("SMSSpamCollection")),
    "AG News": lambda: _every_fifth(
        _csv("ag_news_test", "a", "b", "c", has_header=False, new_columns=list("abc"))
    ),
    "waimai": lambda: _every_fifth(_csv("waimai_10k", "label", "review")),
    "Shopping": lambda: _every_fifth(_csv("online_shopping_10_cats", "label", "review")),
    "THUCNews": lambda: tuple(
        _tsv(f"thucnews_titles_{part}.tsv", ("text", "label")) for part in ("dev", "test")
    ),
    "20 Newsgroups": lambda: (_tsv("20news_train.tsv"), _tsv("20news_test.tsv")),
}


def run() -> None:
    _benchmark_features(_tsv("20news_train.tsv"))
    benchmark_training(SETS)


def _benchmark_features(rows: pl.DataFrame) -> None:
    labels, texts = rows["label"].to_list(), rows["text"].to_list()
    contenders = [
        Contender("widemargin", lambda _: widemargin.TextFeatures().fit_transform(texts)),
        Contender("TfidfVectorizer", lambda _: TfidfVectorizer().fit_transform(texts)),
    ]
    title = f"Features of 20 Newsgroups ({sum(map(len, texts)) / 1e6:.0f} MB)"

    def accuracy_of_features(X: Any) -> float:
        return LinearSVC().fit(X[::2], labels[::2]).score(X[1::2], labels[1::2])

    benchmark(title, contenders, close_to_best("an SVM's accuracy", accuracy_of_features, 0.005), 5)


def benchmark_training(names: Iterable[str]) -> None:
    """Train everyone on some of the sets."""
    for name in names:
        with TemporaryDirectory() as folder:
            _compare(name, *SETS[name](), Path(folder))


def _compare(name: str, train: pl.DataFrame, test: pl.DataFrame, folder: Path) -> None:
    fasttext_train = text_peers.write_fasttext(train, folder / "train.txt")
    fasttext_test = text_peers.write_fasttext(test, folder / "test.txt")

    def accuracy(model: Any) -> float:
        if isinstance(model, widemargin.TrainedModel):
            return model.evaluate(test).accuracy
        if hasattr(model, "score"):
            return model.score(test["text"].to_list(), test["label"].to_numpy())
        return model.test(fasttext_test)[1]

    def judge(model: Any) -> tuple[str, bool]:
        return f"test accuracy {accuracy(model):.4f}", True

    contenders = [
        Contender("widemargin", lambda _: widemargin.train(train, "label")),
        Contender(
            "scikit-learn",
            lambda _: text_peers.train_script(train),
            warm_up=lambda: text_peers.train_script(train.sample(400, seed=0)),
        ),
        Contender("fastText", lambda _: text_peers.train_fasttext(fasttext_train)),
    ]
    seconds = math.ceil(benchmark(name, contenders, judge, 3)["widemargin"])
    try:
        quality, _ = judge(text_peers.autotune_fasttext(train, folder, seconds)(fasttext_train))
    except RuntimeError as error:  # it had no time to train once
        quality = str(error)
    print(f"| fastText, autotuned | {seconds} | | | {quality} |", flush=True)

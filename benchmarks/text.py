"""Benchmarks on text: making features, and training from a file to a saved model."""

import pickle
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC
from xopen import xopen

import widemargin
from benchmarks import data
from benchmarks.harness import Contender, benchmark, close_to_best

_SCRIPT = """
import pickle, sys
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

labels, texts = zip(*(line.split("\\t", 1) for line in open(sys.argv[1], encoding="utf-8")))
search = GridSearchCV(LinearSVC(), {"C": list(map(float, sys.argv[3:]))}, cv=5, n_jobs=-1)
model = make_pipeline(TfidfVectorizer(sublinear_tf=True), search).fit(texts, labels)
pickle.dump(model, open(sys.argv[2], "wb"))
"""


def run() -> None:
    labels, texts = _read("20news_train.tsv.xz")
    contenders = [
        Contender("widemargin", lambda _: widemargin.TextFeatures().fit_transform(texts)),
        Contender("TfidfVectorizer", lambda _: TfidfVectorizer().fit_transform(texts)),
    ]
    title = f"Features of 20 Newsgroups ({sum(map(len, texts)) / 1e6:.0f} MB)"

    def accuracy_of_features(X: Any) -> float:
        return LinearSVC().fit(X[::2], labels[::2]).score(X[1::2], labels[1::2])

    benchmark(title, contenders, close_to_best("an SVM's accuracy", accuracy_of_features, 0.005), 5)
    with TemporaryDirectory() as folder:
        _benchmark_training(Path(folder))


def _read(name: str) -> tuple[list[str], list[str]]:
    """Return the labels and the texts of a public data set."""
    with xopen(data.PUBLIC / "text" / name, encoding="utf-8") as file:
        rows = [line.split("\t", 1) for line in file]
    return [label for label, _ in rows], [text for _, text in rows]


def _benchmark_training(folder: Path) -> None:
    source = folder / "train.tsv"
    ours = folder / "model.wm"
    theirs = folder / "model.pickle"
    with (
        xopen(data.PUBLIC / "text" / "20news_train.tsv.xz", "rb") as compressed,
        source.open("wb") as file,
    ):
        shutil.copyfileobj(compressed, file)
    grid = [trial.parameters["C"] for trial in widemargin.train(source).training.trials]
    labels, texts = _read("20news_test.tsv.xz")

    def python(*arguments: object) -> None:
        subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)

    def train_ours(_: None) -> Path:
        python("-m", "widemargin", "train", source, "-o", ours)
        return ours

    def train_theirs(_: None) -> Path:
        python("-c", _SCRIPT, source, theirs, *grid)
        return theirs

    def accuracy(model: Path) -> float:
        if model == theirs:
            return pickle.loads(model.read_bytes()).score(texts, labels)
        return widemargin.load(model).evaluate(data.PUBLIC / "text" / "20news_test.tsv.xz").accuracy

    contenders = [Contender("widemargin", train_ours), Contender("scikit-learn", train_theirs)]
    title = f"20 Newsgroups from file to saved model, whole processes, {len(grid)} values of C"
    benchmark(title, contenders, close_to_best("test accuracy", accuracy, 0.005), 3)

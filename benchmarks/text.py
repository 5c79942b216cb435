"""Benchmarks on text: making features, and training from a file to a saved model."""

import pickle
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from sklearn.feature_extraction.text import TfidfVectorizer
from xopen import xopen

import widemargin
from benchmarks import data
from benchmarks.harness import Contender, benchmark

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
    _, texts = _read("20news_train.tsv.xz")
    contenders = [
        Contender("widemargin", lambda _: widemargin.TextFeatures().fit_transform(texts)),
        Contender("TfidfVectorizer", lambda _: TfidfVectorizer().fit_transform(texts)),
    ]
    title = f"Features of 20 Newsgroups ({sum(map(len, texts)) / 1e6:.0f} MB)"
    benchmark(title, contenders, lambda X: (f"{X.shape[1]:,} features, {X.nnz:,} entries", True), 5)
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

    def score_ours(_: None) -> tuple[str, bool]:
        metrics = widemargin.load(ours).evaluate(data.PUBLIC / "text" / "20news_test.tsv.xz")
        return f"test accuracy {metrics.accuracy:.4f}", True

    def score_theirs(_: None) -> tuple[str, bool]:
        return f"test accuracy {pickle.loads(theirs.read_bytes()).score(texts, labels):.4f}", True

    contenders = [
        Contender(
            "widemargin",
            lambda _: python("-m", "widemargin", "train", source, "-o", ours),
            judge=score_ours,
        ),
        Contender("scikit-learn", lambda _: python("-c", _SCRIPT, source, theirs, *grid)),
    ]
    title = f"20 Newsgroups from file to saved model, whole processes, {len(grid)} values of C"
    benchmark(title, contenders, score_theirs, 3)

"""The online learners: against scikit-learn on rows, and against Vowpal Wabbit on raw messages."""

import re
import time
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from xopen import xopen

import widemargin
from benchmarks import commands, data
from benchmarks.race import Contender, race

ALPHA = 1e-4
REPEATS = 2000


def run() -> None:
    warnings.simplefilter("ignore", ConvergenceWarning)
    _race_passes(*data.rcv1_shaped())
    _race_stream()
    _count_mistakes()


def _race_passes(X: csr_array, y: Any) -> None:
    cost = 1 / (ALPHA * len(y))
    optimum = ALPHA * widemargin.LinearSVC(loss="hinge", C=cost).fit(X, y).certificate_.lower_bound
    wide = csr_array((X.data, X.indices, X.indptr), (X.shape[0], 100 * X.shape[1]))

    def excess(model: Any) -> tuple[str, bool]:
        w = model.coef_[0, : X.shape[1]]
        risk = np.maximum(0, 1 - y * (X @ w + model.intercept_)).mean()
        return f"{(risk + ALPHA / 2 * w @ w) / optimum - 1:.2%} above the optimum", True

    def accuracy(model: Any) -> tuple[str, bool]:
        scores = X @ model.coef_[0, : X.shape[1]] + model.intercept_
        return f"training accuracy {np.mean(y * scores > 0):.4f}", True

    for name, judge in (("SGDClassifier", excess), ("Perceptron", accuracy)):
        for passes in (1, 5):
            ours, theirs = (
                getattr(m, name)(max_iter=passes, tol=None) for m in (widemargin, linear_model)
            )
            contenders = [
                Contender("widemargin", lambda _, m=ours: m.fit(X, y)),
                Contender("widemargin, 100 times the columns", lambda _, m=ours: m.fit(wide, y)),
                Contender("scikit-learn", lambda _, m=theirs: m.fit(X, y)),
            ]
            race(
                f"{name}, generated rows in the shape of RCV1: max_iter={passes}",
                contenders,
                judge,
                3,
            )


def _race_stream() -> None:
    with xopen(data.PUBLIC / "text" / "SMSSpamCollection.xz") as file:
        lines = file.readlines()
    # Vowpal Wabbit is given its own format, already cut into words and marks, at no charge.
    pairs = (line.lower().split("\t", 1) for line in lines)
    words = re.compile(r"\w+|[^\s|:]").findall
    examples = [f"{1 if y == 'spam' else -1} | {' '.join(words(text))}\n" for y, text in pairs]
    with TemporaryDirectory() as folder:
        stream, theirs, model = (Path(folder, name) for name in ("stream", "stream.vw", "model.wm"))
        theirs.write_text("".join(examples) * REPEATS)

        def learn(_: None) -> tuple[Any, float]:
            model.unlink(missing_ok=True)
            return commands.widemargin("learn", model, stream)

        def wabbit(_: None) -> None:
            commands.vowpal_wabbit(f"--binary --loss_function hinge -d {theirs}")

        print("\n### `widemargin learn` on the SMS Spam Collection, repeated\n")
        print("| Messages | Seconds | Peak MB | Accuracy |\n| --- | --- | --- | --- |")
        for repeats in (1, REPEATS // 10, REPEATS):
            stream.write_text("".join(lines) * repeats)
            started = time.perf_counter()
            tally, peak = learn(None)
            seconds, rows, accuracy = (
                time.perf_counter() - started,
                tally["rows"],
                tally["accuracy"],
            )
            print(f"| {rows:,} | {seconds:.1f} | {peak:.0f} | {accuracy:.4f} |")
        contenders = [
            Contender("widemargin", learn),
            Contender("Vowpal Wabbit, reading the file itself", wabbit),
        ]
        race(
            f"{len(lines) * REPEATS:,} messages, whole processes",
            contenders,
            lambda _: ("", True),
            3,
        )


def _count_mistakes() -> None:
    print("\n### Mistakes on an OR of 3 among d generated Boolean columns, a fifth of them 1\n")
    print("| d | Winnow | Perceptron |\n| --- | --- | --- |")
    for width in (16, 64, 256, 1024, 4096):
        X = (np.random.default_rng(0).random((20_000, width), np.float32) < 0.2).astype(np.float32)
        learners = widemargin.Winnow(balanced=False), widemargin.Perceptron()
        winnow, perceptron = (model.fit(X, X[:, :3].any(axis=1)).n_updates_ for model in learners)
        print(f"| {width:,} | {winnow:,} | {perceptron:,} |")

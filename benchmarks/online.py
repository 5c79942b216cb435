"""The online learners: against scikit-learn on rows, and against Vowpal Wabbit on raw messages."""

import re
import time
import warnings
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from xopen import xopen

import widemargin
from benchmarks import commands, data, feedback
from benchmarks.harness import Contender, benchmark, close_to_best

ALPHA = 1e-4
SMS_COPIES = 2000


def run() -> None:
    warnings.simplefilter("ignore", ConvergenceWarning)
    benchmark_epochs("generated rows in the shape of RCV1", *data.rcv1_shaped(), (1, 5))
    _benchmark_stream()
    feedback.run()
    _count_mistakes()


def benchmark_epochs(title: str, X: csr_array, y: NDArray[Any], epochs: Sequence[int]) -> None:
    """Time equal numbers of epochs. Empty features are added to show that they cost nothing."""
    n_samples, n_features = X.shape
    svm = widemargin.LinearSVC(loss="hinge", C=1 / (ALPHA * n_samples)).fit(X, y)
    optimum = ALPHA * svm.certificate_.lower_bound
    X_padded = csr_array((X.data, X.indices, X.indptr), (n_samples, 100 * n_features))

    def margins(model: Any) -> NDArray[Any]:
        return y * (X @ model.coef_[0, :n_features] + model.intercept_)

    def optimality(model: Any) -> float:
        penalty = ALPHA / 2 * np.vdot(model.coef_, model.coef_)
        return optimum / (np.maximum(0, 1 - margins(model)).mean() + penalty)

    comparisons = [
        ("SGDClassifier", "the optimum over the objective", optimality),
        ("Perceptron", "training accuracy", lambda model: np.mean(margins(model) > 0)),
    ]
    for name, quality, measure in comparisons:
        for n_epochs in epochs:
            ours = getattr(widemargin, name)(max_iter=n_epochs, tol=None)
            theirs = getattr(linear_model, name)(max_iter=n_epochs, tol=None, random_state=0)
            contenders = [
                Contender("widemargin", lambda _, m=ours: m.fit(X, y)),
                Contender(
                    "widemargin, 100 times the columns", lambda _, m=ours: m.fit(X_padded, y)
                ),
                Contender("scikit-learn", lambda _, m=theirs: m.fit(X, y)),
            ]
            judge = close_to_best(quality, measure, 0.0005)
            benchmark(f"{name}, {title}: max_iter={n_epochs}", contenders, judge, 3)


def _benchmark_stream() -> None:
    """Time `widemargin learn` on many copies of the SMS Spam Collection."""
    with xopen(data.PUBLIC / "text" / "SMSSpamCollection.xz") as file:
        lines = file.readlines()
    with TemporaryDirectory() as folder:
        stream_path = Path(folder, "stream")
        vowpal_path = Path(folder, "stream.vw")
        model_path = Path(folder, "model.wm")
        # Vowpal Wabbit gets its own format, already tokenised, and the conversion is not timed.
        vowpal_path.write_text("".join(map(_to_vowpal_wabbit, lines)) * SMS_COPIES)

        def run_widemargin(_: None) -> tuple[Any, float]:
            model_path.unlink(missing_ok=True)
            return commands.widemargin("learn", model_path, stream_path)

        def run_vowpal_wabbit(_: None) -> None:
            commands.vowpal_wabbit(f"--binary --loss_function hinge -d {vowpal_path}")

        def progressive_accuracy(result: tuple[Any, float] | None) -> float:
            """Vowpal Wabbit's is from a run of its own, which also writes its predictions."""
            if result is not None:
                return result[0]["accuracy"]
            output = Path(folder, "predictions")
            commands.vowpal_wabbit(f"--binary --loss_function hinge -d {vowpal_path} -p {output}")
            is_spam = np.tile([line.startswith("spam") for line in lines], SMS_COPIES)
            return np.mean((np.fromfile(output, sep="\n") > 0) == is_spam)

        print("\n### `widemargin learn` on the SMS Spam Collection, repeated\n")
        print("| Messages | Seconds | Peak MB | Accuracy |\n| --- | --- | --- | --- |")
        for n_copies in (1, SMS_COPIES // 10, SMS_COPIES):
            stream_path.write_text("".join(lines) * n_copies)
            started = time.perf_counter()
            result, peak_mb = run_widemargin(None)
            seconds = time.perf_counter() - started
            print(
                f"| {result['rows']:,} | {seconds:.1f} | {peak_mb:.0f} | {result['accuracy']:.4f} |"
            )
        contenders = [
            Contender("widemargin", run_widemargin, warm_up=lambda: None),  # it has just run
            Contender(
                "Vowpal Wabbit, reading the file itself",
                run_vowpal_wabbit,
                warm_up=lambda: commands.vowpal_wabbit(f"--examples 1000 -d {vowpal_path}"),
            ),
        ]
        title = f"{len(lines) * SMS_COPIES:,} messages, whole processes"
        benchmark(title, contenders, close_to_best("accuracy", progressive_accuracy, 0.001), 3)


def _to_vowpal_wabbit(line: str) -> str:
    label, text = line.lower().split("\t", 1)
    tokens = re.findall(r"\w+|[^\s|:]", text)
    return f"{1 if label == 'spam' else -1} | {' '.join(tokens)}\n"


def _count_mistakes() -> None:
    """Show how the mistakes grow with the number of irrelevant features."""
    print("\n### Mistakes on an OR of 3 among d generated Boolean columns, a fifth of them 1\n")
    print("| d | Winnow | Perceptron |\n| --- | --- | --- |")
    for n_features in (16, 64, 256, 1024, 4096):
        uniform = np.random.default_rng(0).random((20_000, n_features), np.float32)
        X = (uniform < 0.2).astype(np.float32)
        y = X[:, :3].any(axis=1)
        winnow = widemargin.Winnow(balanced=False).fit(X, y)
        perceptron = widemargin.Perceptron().fit(X, y)
        print(f"| {n_features:,} | {winnow.n_updates_:,} | {perceptron.n_updates_:,} |")

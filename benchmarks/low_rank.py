"""The low-rank SVM against our exact one, and against scikit-learn's `Nystroem` with `LinearSVC`.

Our times include the proof. A time counts if the test accuracy is within 0.002 of the best.
scikit-learn gets float32 rows, its dual solver at a loose tolerance, and the fewest landmarks that
happen to reach that accuracy, which a user could not know without the exact fit.
"""

import time
import warnings
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from xopen import xopen

import widemargin
from benchmarks import data
from benchmarks.harness import Contender, benchmark, close_to_best, with_peak_memory

Array = NDArray[Any]
Split = tuple[Array, Array, Array, Array]

MAX_ACCURACY_LOSS = 0.002
N_LANDMARKS = (1000, 1500, 2000)
PEER_TOL = 1.0


def run() -> None:
    warnings.simplefilter("ignore")
    _compare(
        "Flights, 300,000 rows",
        flights(300_000),
        C=1,
        gamma=1 / 7,
        with_peer=True,
    )
    _compare("Flights, 30,000 rows", flights(30_000), C=100, gamma=1 / 7)
    images, labels = data.fashion("train")
    test_images, test_labels = data.fashion("t10k")
    split = images[:20_000], labels[:20_000] % 2, test_images, test_labels % 2
    gamma = float(1 / (images.shape[1] * images.var()))
    _compare("Fashion-MNIST, 20,000 rows, odd against even", split, C=10, gamma=gamma)
    _measure_scaling()


def flights(n_samples: int) -> Split:
    """Return the first rows, standardised, and the last 20,000 to test on."""
    with xopen(data.PUBLIC / "dense" / "flights.csv.xz") as file:
        table = np.loadtxt(file, delimiter=",", skiprows=1)
    X = (table[:, :-1] - table[:n_samples, :-1].mean(axis=0)) / table[:n_samples, :-1].std(axis=0)
    return X[:n_samples], table[:n_samples, -1], X[-20_000:], table[-20_000:, -1]


def generate(n_samples: int, distribution: str) -> tuple[Array, Array]:
    """Return rows of 10 columns, with labels that are noisy and nonlinear."""
    random = np.random.default_rng(0)
    X = random.standard_normal((n_samples, 10))
    if distribution == "near a 4-D surface":
        X = np.tanh(X[:, :4] @ np.random.default_rng(1).normal(0, 0.5, (4, 10))) + 0.05 * X
    signal = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2]
    return X, signal + 0.5 * random.standard_normal(n_samples) > 0


def _compare(title: str, split: Split, C: float, gamma: float, *, with_peer: bool = False) -> None:
    X, y, X_test, y_test = split
    X32 = X.astype(np.float32)
    models = {}

    def ours(solver: str) -> Contender:
        def fit(_: None) -> Any:
            models[solver] = widemargin.SVC(C=C, gamma=gamma, solver=solver).fit(X, y)
            return models[solver]

        small = widemargin.SVC(C=C, gamma=gamma, solver=solver)
        return Contender(f"widemargin, {solver}", fit, warm_up=lambda: small.fit(X[::7], y[::7]))

    def theirs(n_components: int, step: int = 1) -> Any:
        features = Nystroem(gamma=gamma, n_components=n_components, random_state=0)
        svm = LinearSVC(C=C, loss="hinge", tol=PEER_TOL, random_state=0)
        return make_pipeline(features, svm).fit(X32[::step], y[::step])

    accuracy = close_to_best("test accuracy", lambda m: m.score(X_test, y_test), MAX_ACCURACY_LOSS)
    contenders = [ours("low_rank"), ours("smo")]
    if with_peer:
        name = "Nystroem and LinearSVC"
        warm_up = partial(theirs, N_LANDMARKS[0], step=100)
        contenders.append(Contender(name, theirs, N_LANDMARKS, "landmarks", warm_up=warm_up))
    benchmark(f"{title}: C {C:g}, gamma {gamma:.3g}", contenders, accuracy, 3)
    for solver, model in models.items():
        print(f"\n{solver}: {model.certificate_}")
    contenders = [Contender(name, lambda _, m=m: m.predict(X_test)) for name, m in models.items()]
    accuracy = close_to_best(
        "accuracy", lambda labels: np.mean(labels == y_test), MAX_ACCURACY_LOSS
    )
    benchmark(f"{title}: predicting {len(y_test):,} rows", contenders, accuracy, 3)


def _measure_scaling() -> None:
    print("\n### Generated rows of 10 columns, at the defaults\n")
    print("| Rows | Number | Seconds | Extra MB | Landmarks | Gap |")
    print("| --- | --- | --- | --- | --- | --- |")
    model = widemargin.SVC(solver="low_rank")
    for distribution in ("near a 4-D surface", "independent and Gaussian"):
        for n_samples in (100_000, 1_000_000):
            rows = generate(n_samples, distribution)
            started = time.perf_counter()
            _, megabytes = with_peak_memory(lambda rows: model.fit(*rows), rows)
            certificate = model.certificate_
            print(
                f"| {distribution} | {n_samples:,} | {time.perf_counter() - started:.1f} "
                f"| {megabytes} | {certificate.n_components:,} | {certificate.gap:.2g} |",
                flush=True,
            )

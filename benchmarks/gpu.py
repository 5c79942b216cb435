"""device="cuda" against our own CPU path on all the cores of the same machine.

Each time includes the copies to and from the GPU. The GPU's result is the reference, and the CPU's
counts only if it agrees.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks import data
from benchmarks.harness import Contender, benchmark
from benchmarks.low_rank import flights
from widemargin import SVC, InputError, KernelRegressor, NearestNeighbors
from widemargin.numerics.device import cupy

REPEATS = 3


def run() -> None:
    try:
        print(cupy().cuda.runtime.getDeviceProperties(0)["name"].decode())
    except InputError as error:
        print(f"Skipped. {error}")
        return
    images, labels = data.fashion("train")
    test_images, _ = data.fashion("t10k")
    rows, delays, test_rows, _ = flights(100_000)
    _svm("Fashion-MNIST", SVC(C=10), images, labels, test_images)
    _neighbors("Fashion-MNIST", images, test_images)
    _kernel_regression("Fashion-MNIST", 2.0, images, labels, test_images)
    _svm("Flights", SVC(gamma=1 / 7), rows, delays, test_rows)
    _kernel_regression("Flights", 0.5, rows, delays, test_rows)
    _neighbors("Flights", rows, test_rows)


def _svm(name: str, svm: SVC, X: Any, y: Any, queries: Any) -> None:
    def fit(device: str) -> Any:
        return svm.set_params(device=device).fit(X, y).certificate_.objective

    def predict(device: str) -> Any:
        return svm.set_params(device=device).decision_function(queries)

    _compare(f"{name}: RBF SVM on {len(X):,} rows", fit, 1e-4)
    _compare(f"{name}: its decision values for {len(queries):,} rows", predict, 1e-9)


def _neighbors(name: str, X: Any, queries: Any) -> None:
    def search(device: str) -> Any:
        return NearestNeighbors(n_neighbors=10, device=device).fit(X).kneighbors(queries)[1]

    _compare(f"{name}: 10 neighbours of {len(queries):,} rows", search, 0)


def _kernel_regression(name: str, bandwidth: float, X: Any, y: Any, queries: Any) -> None:
    def predict(device: str) -> Any:
        return KernelRegressor(bandwidth, device=device).fit(X, y).predict(queries)

    _compare(f"{name}: kernel regression at {len(queries):,} rows", predict, 1e-9)


def _compare(title: str, job: Callable[[str], Any], tolerance: float) -> None:
    results = []

    def judge(result: Any) -> tuple[str, bool]:
        results.append(result)
        difference = np.abs(result - results[0]).max() / np.abs(results[0]).max()
        return f"relative difference {difference:.1g}", difference <= tolerance

    contenders = [Contender(name, lambda _, name=name: job(name)) for name in ("cuda", "cpu")]
    benchmark(title, contenders, judge, REPEATS)

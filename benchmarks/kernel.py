"""The RBF SVM against scikit-learn (LIBSVM) and scikit-learn-intelex, all at ``tol=1e-3``.

A time counts if the dual objective is within 1e-4 of the optimum. The peers get 4 GB of kernel
cache, and dense rows, on which both are faster; intelex runs in both precisions. Our times
include the certificate.
"""

import time
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import sklearnex.svm
from numpy.typing import NDArray
from sklearn import svm
from sklearn.base import BaseEstimator
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV

import widemargin
from benchmarks import data
from benchmarks.harness import Contender, benchmark, close_to_best, with_peak_memory

Array = NDArray[Any]

MAX_DUAL_ERROR = 1e-4
CACHE_MB = 4096
GRID = {"C": [0.1, 1, 10, 100, 1000], "gamma": [0.001, 0.003, 0.01, 0.03, 0.1]}


def run() -> None:
    images, labels = data.fashion("train")
    X = images[:20_000]
    y = np.isin(labels[:20_000], [0, 2, 4, 8])
    gamma = float(1 / (X.shape[1] * X.var()))
    fashion = _benchmark_fit("Fashion-MNIST, 20,000 rows, two classes", X, y, C=10, gamma=gamma)
    _benchmark_fit("a9a", *_dense("a9a.xz"), C=1, gamma=0.05)
    _benchmark_fit("ijcnn1", *_dense("ijcnn1.xz"), C=32, gamma=2)
    _benchmark_fit("letter, 26 classes", *data.letter(), C=16, gamma=8)
    _benchmark_prediction(fashion, data.fashion("t10k")[0])
    _all_of_fashion(images, labels)
    _benchmark_search(images[:5000], labels[:5000])


def _dense(name: str) -> tuple[Array, Array]:
    X, y = data.libsvm(name)
    return X.toarray(), y


def _benchmark_fit(title: str, X: Array, y: Array, **params: float) -> dict[str, BaseEstimator]:
    """Time the fit, and return each library's last model."""
    optimum = widemargin.SVC(tol=1e-6, **params).fit(X, y).certificate_.lower_bound
    models = {}

    def judge(model: BaseEstimator) -> tuple[str, bool]:
        error = 1 - _dual_objective(model, X, y, params["gamma"]) / optimum
        return f"{abs(error):.0e} from the optimum", abs(error) <= MAX_DUAL_ERROR

    def contender(name: str, make: type[BaseEstimator], rows: Array, **options: float) -> Contender:
        def fit(_: None) -> BaseEstimator:
            models[name] = make(**params, **options).fit(rows, y)
            return models[name]

        return Contender(name, fit, warm_up=lambda: make(**params).fit(rows[::20], y[::20]))

    X64 = X.astype(np.float64)
    X32 = X.astype(np.float32)
    contenders = [
        contender("widemargin", widemargin.SVC, X),
        contender("scikit-learn", svm.SVC, X64, cache_size=CACHE_MB),
        contender("intelex, float64", sklearnex.svm.SVC, X64, cache_size=CACHE_MB),
        contender("intelex, float32", sklearnex.svm.SVC, X32, cache_size=CACHE_MB),
    ]
    benchmark(
        f"{title}: C {params['C']:g}, gamma {params['gamma']:.3g}", contenders, judge, repeats=5
    )
    return models


def _dual_objective(model: BaseEstimator, X: Array, y: Array, gamma: float) -> float:
    """Return the dual objective, summed over the one-vs-one pairs, from public attributes."""
    vectors = X[model.support_].astype(np.float64)
    dual_coef = model.dual_coef_.astype(np.float64)
    classes, codes = np.unique(y[model.support_], return_inverse=True)
    total = 0.0
    for a, b in combinations(range(len(classes)), 2):
        beta = dual_coef[b - 1] * (codes == a) + dual_coef[a] * (codes == b)
        block = rbf_kernel(vectors[beta != 0], gamma=gamma)
        total += np.abs(beta).sum() - beta[beta != 0] @ block @ beta[beta != 0] / 2
    return total


def _benchmark_prediction(models: dict[str, BaseEstimator], X: Array) -> None:
    expected = models["widemargin"].predict(X)

    def judge(labels: Array) -> tuple[str, bool]:
        n_different = (labels != expected).sum()
        return f"{n_different} labels differ from ours", n_different <= len(labels) / 1000

    contenders = [
        Contender(name, lambda _, m=model: m.predict(X), warm_up=partial(model.predict, X[:100]))
        for name, model in models.items()
    ]
    benchmark("Predicting Fashion-MNIST's 10,000 test rows with those models", contenders, judge, 5)


def _all_of_fashion(X: Array, y: Array) -> None:
    started = time.perf_counter()
    model, megabytes = with_peak_memory(lambda _: widemargin.SVC(C=10).fit(X, y), None)
    seconds = time.perf_counter() - started
    accuracy = model.score(*data.fashion("t10k"))
    print("\n### Fashion-MNIST, 60,000 rows, ten classes: C 10\n")
    print(f"{seconds:.1f} s, {megabytes} MB beyond the input, test accuracy {accuracy:.4f}")


def _benchmark_search(X: Array, y: Array) -> None:
    judge = close_to_best("best accuracy", lambda search: search.best_score_, 0.001)
    peer = GridSearchCV(svm.SVC(cache_size=CACHE_MB), GRID, cv=5, n_jobs=-1)
    contenders = [
        Contender("widemargin", lambda _: widemargin.grid_search(widemargin.SVC(), GRID, X, y)),
        Contender(
            "GridSearchCV over scikit-learn, all cores",
            lambda _: peer.fit(X, y),
            warm_up=lambda: peer.fit(X[:200], y[:200]),
        ),
    ]
    benchmark(
        "A 5 × 5 grid with five folds: Fashion-MNIST, 5,000 rows, ten classes", contenders, judge, 3
    )

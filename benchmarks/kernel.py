"""The RBF SVM against scikit-learn (LIBSVM) and scikit-learn-intelex, all at ``tol=1e-3``.

A time counts if the dual objective is within 1e-4 of the optimum. The peers get 4 GB of cache, and
dense rows, on which both are faster; intelex runs in both precisions. Our times include the
certificate.
"""

import time
from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np
import sklearnex.svm
from sklearn import svm
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV

import widemargin
from benchmarks import data
from benchmarks.race import Contender, race, with_peak_memory

QUALITY = 1e-4
CACHE = 4096
GRID = {"C": [0.1, 1, 10, 100, 1000], "gamma": [0.001, 0.003, 0.01, 0.03, 0.1]}


def run() -> None:
    images, kinds = data.fashion("train")
    X, y = images[:20_000], np.isin(kinds[:20_000], [0, 2, 4, 8])
    gamma = float(1 / (X.shape[1] * X.var()))
    fashion = _race("Fashion-MNIST, 20,000 rows, two classes", X, y, C=10, gamma=gamma)
    _race("a9a", *_dense("a9a.xz"), C=1, gamma=0.05)
    _race("ijcnn1", *_dense("ijcnn1.xz"), C=32, gamma=2)
    _race("letter, 26 classes", *data.letter(), C=16, gamma=8)
    _race_prediction(fashion, data.fashion("t10k")[0])
    _all_of_fashion(images, kinds)
    _race_search(images[:5000], kinds[:5000])


def _dense(name: str) -> tuple[Any, Any]:
    X, y = data.libsvm(name)
    return X.toarray(), y


def _race(title: str, X: Any, y: Any, **setting: float) -> dict[str, Any]:
    """Return each contender's last model."""
    optimum = widemargin.SVC(tol=1e-6, **setting).fit(X, y).certificate_.lower_bound
    models = {}

    def judge(model: Any) -> tuple[str, bool]:
        shortfall = 1 - _dual_objective(model, X, y, setting["gamma"]) / optimum
        return f"{abs(shortfall):.0e} from the optimum", abs(shortfall) <= QUALITY

    def contender(name: str, make: Callable[..., Any], rows: Any, **more: float) -> Contender:
        def fit(_: None) -> Any:
            models[name] = make(**setting, **more).fit(rows, y)
            return models[name]

        return Contender(name, fit)

    double, single = X.astype(np.float64), X.astype(np.float32)
    contenders = [
        contender("widemargin", widemargin.SVC, X),
        contender("scikit-learn", svm.SVC, double, cache_size=CACHE),
        contender("intelex, float64", sklearnex.svm.SVC, double, cache_size=CACHE),
        contender("intelex, float32", sklearnex.svm.SVC, single, cache_size=CACHE),
    ]
    race(f"{title}: C {setting['C']:g}, gamma {setting['gamma']:.3g}", contenders, judge, repeats=5)
    return models


def _dual_objective(model: Any, X: Any, y: Any, gamma: float) -> float:
    """Sum the duals of all pairs of classes, from scikit-learn's attributes."""
    vectors, coefficients = (
        X[model.support_].astype(np.float64),
        model.dual_coef_.astype(np.float64),
    )
    classes, codes = np.unique(y[model.support_], return_inverse=True)
    total = 0.0
    for a, b in combinations(range(len(classes)), 2):
        beta = coefficients[b - 1] * (codes == a) + coefficients[a] * (codes == b)
        block = rbf_kernel(vectors[beta != 0], gamma=gamma)
        total += np.abs(beta).sum() - beta[beta != 0] @ block @ beta[beta != 0] / 2
    return total


def _race_prediction(models: dict[str, Any], X: Any) -> None:
    expected = models["widemargin"].predict(X)

    def judge(labels: Any) -> tuple[str, bool]:
        return f"{(labels != expected).sum()} labels differ from ours", True

    contenders = [
        Contender(name, lambda _, m=model: m.predict(X)) for name, model in models.items()
    ]
    race("Predicting Fashion-MNIST's 10,000 test rows with those models", contenders, judge, 5)


def _all_of_fashion(X: Any, y: Any) -> None:
    started = time.perf_counter()
    model, megabytes = with_peak_memory(lambda _: widemargin.SVC(C=10).fit(X, y), None)
    seconds, accuracy = time.perf_counter() - started, model.score(*data.fashion("t10k"))
    print("\n### Fashion-MNIST, 60,000 rows, ten classes: C 10\n")
    print(f"{seconds:.1f} s, {megabytes} MB beyond the input, test accuracy {accuracy:.4f}")


def _race_search(X: Any, y: Any) -> None:
    def judge(search: Any) -> tuple[str, bool]:
        return f"accuracy {search.best_score_:.4f} at {search.best_params_}", True

    peer = GridSearchCV(svm.SVC(cache_size=CACHE), GRID, cv=5, n_jobs=-1)
    contenders = [
        Contender("widemargin", lambda _: widemargin.grid_search(widemargin.SVC(), GRID, X, y)),
        Contender("GridSearchCV over scikit-learn, all cores", lambda _: peer.fit(X, y)),
    ]
    race(
        "A 5 × 5 grid with five folds: Fashion-MNIST, 5,000 rows, ten classes", contenders, judge, 3
    )

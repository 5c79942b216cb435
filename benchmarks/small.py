"""Small data, where overhead decides: each estimator that scikit-learn has, at its defaults."""

import timeit
import warnings
from collections.abc import Callable
from functools import partial

from sklearn import datasets, ensemble, linear_model, neighbors, svm
from sklearn.base import is_regressor
from sklearn.preprocessing import scale

import widemargin

PEERS = {
    "LinearSVC": svm.LinearSVC,
    "LogisticRegression": linear_model.LogisticRegression,
    "LinearRegressor": partial(linear_model.Ridge, 0.5),  # the same objective
    "SVC": svm.SVC,
    "SVR": svm.SVR,
    "Perceptron": linear_model.Perceptron,
    "SGDClassifier": linear_model.SGDClassifier,
    "SGDRegressor": linear_model.SGDRegressor,
    "AdaBoostClassifier": ensemble.AdaBoostClassifier,
    "KNeighborsClassifier": neighbors.KNeighborsClassifier,
    "KNeighborsRegressor": neighbors.KNeighborsRegressor,
}


def run() -> None:
    warnings.simplefilter("ignore")
    X, labels = datasets.make_classification(2000, 20, n_informative=10, random_state=0)
    X = scale(X)
    regression_targets = X[:, :5].sum(axis=1) + labels
    print("\n### 1,000 generated rows of 20 features: milliseconds, ours and scikit-learn's\n")
    print("| Estimator | Fit | Ratio | Predict one row | Ratio | Score on 1,000 more |")
    print("| --- | --- | --- | --- | --- | --- |")
    for name, peer in PEERS.items():
        models = getattr(widemargin, name)(), peer()
        y = regression_targets if is_regressor(models[0]) else labels
        fits = _median_times([partial(model.fit, X[:1000], y[:1000]) for model in models])
        predictions = _median_times([partial(model.predict, X[-1:]) for model in models])
        scores = ", ".join(f"{model.score(X[1000:], y[1000:]):.3f}" for model in models)
        print(f"| `{name}` | {fits} | {predictions} | {scores} |", flush=True)


def _median_times(jobs: list[Callable[[], object]]) -> str:
    """Time our job and the peer's alternately. The median ignores first runs that compile."""
    runs = [[timeit.timeit(job, number=1) for job in jobs] for _ in range(31)]
    ours, theirs = (1000 * sorted(times)[len(runs) // 2] for times in zip(*runs, strict=True))
    return f"{ours:.3g}, {theirs:.3g} | {theirs / ours:.1f}×"

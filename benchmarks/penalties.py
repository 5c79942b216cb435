"""Logistic and L1 models against LIBLINEAR, scikit-learn and skglm: C = 1, no intercept.

We run at ``tol=1e-3``, which proves the quality as well as reaching it, and at our default. Each
peer gets the loosest setting that happens to come within 0.1% of the optimum, and is not charged
for converting the data to its own form. The lasso has an intercept, and two strengths.
"""

import timeit
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import skglm
from liblinear import liblinearutil
from matplotlib.figure import Figure
from scipy.sparse import csc_matrix, csr_array, csr_matrix
from sklearn import linear_model, svm

import widemargin
from benchmarks import data
from benchmarks.everyday import max_alpha
from benchmarks.everyday_data import load
from benchmarks.harness import Contender, benchmark
from benchmarks.linear import QUALITY, Array

TOLERANCES = [digit * 10.0**power for power in range(1, -9, -1) for digit in (5, 3, 1)]

OURS: dict[str, Callable[..., Any]] = {
    "L2 logistic": widemargin.LogisticRegression,
    "L1 logistic": partial(widemargin.LogisticRegression, l1_ratio=1),
    "L1 squared hinge": partial(widemargin.LinearSVC, "l1"),
}
LIBLINEAR_SOLVERS = {"L2 logistic": (0, 7), "L1 logistic": (6,), "L1 squared hinge": (5,)}


def run() -> None:
    warnings.simplefilter("ignore")
    X, groups = data.newsgroups()
    halves = np.where(groups < 10, 1.0, -1.0)
    for model in OURS:
        _benchmark("20 Newsgroups, the first ten against the rest", X, halves, model)
    _time_paths(X, halves)
    _plot_convergence(*data.libsvm("a9a.xz"))
    for model in OURS:
        _benchmark("Generated, in the shape of RCV1", *data.rcv1_shaped(), model)
    race_lassos()


def race_lassos() -> None:
    for name in ("sparse-regression", "wide-regression", "float32-regression"):
        for divisor in (10, 100):
            _race_lasso(name, divisor)


def _race_lasso(name: str, divisor: int) -> None:
    split = load(name)
    X, y = split.X, split.y
    alpha = max_alpha(X, y) / divisor
    optimum = widemargin.Lasso(alpha, tol=1e-7).fit(X, y).certificate_.lower_bound
    columns = np.asfortranarray(X) if isinstance(X, np.ndarray) else csc_matrix(X)

    def judge(model: Any) -> tuple[str, bool]:
        errors = X @ model.coef_.astype(np.float64) + model.intercept_ - y
        excess = (np.mean(errors**2) / 2 + alpha * np.abs(model.coef_).sum()) / optimum - 1
        return f"{excess:.3%} above the optimum", excess <= QUALITY

    def peer(title: str, make: Callable[..., Any]) -> Contender:
        return Contender(title, lambda tol: make(alpha, tol=tol).fit(columns, y), TOLERANCES, "tol")

    contenders = [
        Contender("widemargin", lambda _: widemargin.Lasso(alpha, tol=QUALITY).fit(X, y)),
        Contender("widemargin, default tol", lambda _: widemargin.Lasso(alpha).fit(X, y)),
        peer("scikit-learn", partial(linear_model.Lasso, max_iter=10_000)),
        peer("skglm", skglm.Lasso),
    ]
    benchmark(f"Lasso on {name}, at 1/{divisor} of the largest alpha", contenders, judge, repeats=5)


def _benchmark(title: str, X: csr_array, y: Array, model: str) -> None:
    def fit(tol: float) -> Any:
        return OURS[model](tol=tol, fit_intercept=False).fit(X, y)

    optimum = fit(1e-5).certificate_.lower_bound

    def judge(coef: Array) -> tuple[str, bool]:
        margins = y * (X @ coef)
        risk = np.logaddexp(0, -margins) if "logistic" in model else np.maximum(0, 1 - margins) ** 2
        penalty = np.abs(coef).sum() if "L1" in model else coef @ coef / 2
        excess = (risk.sum() + penalty) / optimum - 1
        return f"{excess:.3%} above the optimum", excess <= QUALITY

    contenders = [
        Contender("widemargin", lambda _: fit(QUALITY).coef_[0]),
        Contender("widemargin, default tol", lambda _: fit(OURS[model]().tol).coef_[0]),
        *_peers(X, y, model),
    ]
    benchmark(f"{title}: {model}", contenders, judge, repeats=5)


def _peers(X: csr_array, y: Array, model: str) -> list[Contender]:
    problem = liblinearutil.problem(y, csr_matrix(X))
    is_large = X.nnz > 10**7

    def liblinear(solver: int, tol: float) -> Array:
        fitted = liblinearutil.train(problem, f"-s {solver} -c 1 -e {tol} -q")
        return np.ctypeslib.as_array(fitted.w, X.shape[1:]) * fitted.get_labels()[0]

    def estimator(name: str, make: Callable[..., Any], rows: Any = X) -> Contender:
        def fit(tol: float) -> Array:
            return np.ravel(make(tol=tol, fit_intercept=False).fit(rows, y).coef_)

        return Contender(name, fit, TOLERANCES, "tol")

    peers = [
        Contender(f"LIBLINEAR -s {solver}", partial(liblinear, solver), TOLERANCES, "-e")
        for solver in LIBLINEAR_SOLVERS[model]
    ]
    logistic = partial(linear_model.LogisticRegression, max_iter=10_000, random_state=0)
    if model == "L2 logistic":
        solvers = ("lbfgs", "newton-cg") if is_large else ("lbfgs", "newton-cg", "sag", "liblinear")
        return peers + [
            estimator(f"scikit-learn, {name}", partial(logistic, solver=name)) for name in solvers
        ]
    if model == "L1 squared hinge":  # which skglm does not have
        return [*peers, estimator("scikit-learn", partial(svm.LinearSVC, "l1", max_iter=10_000))]
    lasso = partial(skglm.SparseLogisticRegression, 1 / len(y), max_iter=100)
    saga = estimator("scikit-learn, saga", partial(logistic, l1_ratio=1, solver="saga"))
    return [*peers, saga, estimator("skglm", lasso, csc_matrix(X))]


def _time_paths(X: csr_array, y: Array) -> None:
    print("\n### A path of 20 values of C from 0.01, on the same halves of 20 Newsgroups\n")
    print("| Model | Last C | Path, seconds | Cold fit at that C | Ratio |")
    print("| --- | --- | --- | --- | --- |")
    for name, make in (OURS | {"L2 squared hinge": widemargin.LinearSVC}).items():
        for last_C in (10, 100):
            Cs = np.geomspace(0.01, last_C, 20)
            path = _best_time(partial(widemargin.regularisation_path, make(), X, y, Cs, cv=None))
            cold = _best_time(partial(make(C=last_C).fit, X, y))
            print(
                f"| {name} | {last_C} | {path:.2f} | {cold:.2f} | {path / cold:.1f} |", flush=True
            )


def _best_time(job: Callable[[], object]) -> float:
    first = timeit.timeit(job, number=1)
    return first if first > 3 else min(timeit.repeat(job, number=1, repeat=3))


def _plot_convergence(X: csr_array, y: Array) -> None:
    figure = Figure((10, 4), layout="constrained")
    for axes, loss in zip(
        figure.subplots(1, 2, sharey=True), ("hinge", "squared_hinge"), strict=True
    ):
        optimum = widemargin.LinearSVC(loss=loss, tol=1e-9).fit(X, y).certificate_.lower_bound
        curves = {}
        for solver in ("gradient", "dual_cd", "newton", "interior_point"):
            exact = widemargin.LinearSVC(loss=loss, solver=solver, tol=1e-7, max_time=3)
            history = exact.fit(X, y).fit(X, y).history_  # the first fit may compile
            curves[solver] = [(step["seconds"], step["objective"]) for step in history]
        for n_epochs in 2 ** np.arange(10):
            sgd = widemargin.SGDClassifier(loss, alpha=1 / len(y), tol=None, max_iter=int(n_epochs))
            seconds = _best_time(partial(sgd.fit, X, y))
            curves.setdefault("SGD", []).append((seconds, sgd.certificate_.objective * len(y)))
        for name, curve in curves.items():
            seconds, objectives = np.transpose(curve)
            axes.loglog(seconds, np.maximum(objectives / optimum - 1, 1e-8), label=name)
        axes.set(title=f"a9a, {loss.replace('_', ' ')}, C = 1", xlabel="seconds")
    figure.axes[0].set_ylabel("relative suboptimality")
    figure.axes[0].legend()
    path = data.SCRATCH / "convergence.png"
    figure.savefig(path, dpi=90)
    print(f"\nObjective against time is drawn in {path}")

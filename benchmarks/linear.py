"""The linear SVM against LIBLINEAR, scikit-learn and Snap ML: C = 1, to 0.1% of the optimum.

LIBLINEAR penalises its intercept, so the benchmarks use none. Our time with one is shown too.
We run at ``tol=1e-3``, which proves the quality as well as reaching it. Each peer gets the loosest
setting that happens to reach it, and is not charged for converting the data to its own form.
"""

import warnings
from collections.abc import Callable

import numpy as np
import snapml
from liblinear import liblinearutil
from numpy.typing import NDArray
from scipy.sparse import csr_array, csr_matrix
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning

import widemargin
from benchmarks import data
from benchmarks.harness import Contender, benchmark
from widemargin.numerics.threads import count_workers

Array = NDArray[np.float64]

QUALITY = 1e-3
TOLERANCES = (10, 5, 3, 2, 1.5, 1, 0.7, 0.5, 0.3, 0.2, 0.1, 0.05, 0.03, 0.01, 1e-3, 1e-4)
EPOCHS = (2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 60, 100)


def run() -> None:
    warnings.simplefilter("ignore", ConvergenceWarning)
    X, y = data.rcv1_shaped()
    title = f"Generated, in the shape of RCV1 ({(X.data.nbytes + X.indices.nbytes) / 1e6:.0f} MB)"
    _benchmark(title, X, y, "hinge", [_liblinear, _snap_ml])
    _benchmark(title, X, y, "squared_hinge", [_liblinear])
    for loss in ("hinge", "squared_hinge"):
        _benchmark("sector, 105 classes", *data.libsvm("sector.scale.xz"), loss, [_liblinear])
        for name in ("a9a", "w8a", "ijcnn1"):
            _benchmark(name, *data.libsvm(f"{name}.xz"), loss, [_scikit_learn])


def _benchmark(
    title: str,
    X: csr_array,
    y: Array,
    loss: str,
    peers: list[Callable[[csr_array, Array, str], list[Contender]]],
) -> None:
    def fit(tol: float, *, fit_intercept: bool = False) -> widemargin.LinearSVC:
        return widemargin.LinearSVC(loss=loss, tol=tol, fit_intercept=fit_intercept).fit(X, y)

    classes = np.unique(y)
    signs = np.where(y[:, None] == (classes if len(classes) > 2 else classes[1:]), 1.0, -1.0)
    optimum = fit(1e-6).certificate_.lower_bound

    def judge(coef: Array) -> tuple[str, bool]:
        hinge = np.maximum(0, 1 - signs * (X @ coef.T))
        risk = (hinge if loss == "hinge" else hinge**2).sum()
        excess = (0.5 * (coef**2).sum() + risk) / optimum - 1
        return f"{excess:.3%} above the optimum", excess <= QUALITY

    ours = Contender("widemargin", lambda _: fit(QUALITY).coef_)
    at_default = Contender(
        "widemargin, default tol", lambda _: fit(widemargin.LinearSVC().tol).coef_
    )
    with_intercept = Contender(
        "widemargin, with an intercept",
        lambda _: fit(QUALITY, fit_intercept=True).certificate_.gap,
        judge=lambda gap: (f"gap {gap:.3%}", gap <= QUALITY),
    )
    others = [contender for peer in peers for contender in peer(X, y, loss)]
    benchmark(
        f"{title}: {loss.replace('_', ' ')}", [ours, at_default, with_intercept, *others], judge
    )


def _liblinear(X: csr_array, y: Array, loss: str) -> list[Contender]:
    problem = liblinearutil.problem(y, csr_matrix(X))

    def contender(solver: int) -> Contender:
        def fit(tol: float) -> Array:
            model = liblinearutil.train(problem, f"-s {solver} -c 1 -e {tol} -q")
            labels = model.get_labels()
            shape = (X.shape[1], len(labels) if len(labels) > 2 else 1)
            coef = np.ctypeslib.as_array(model.w, shape).T
            return coef[np.argsort(labels)] if len(labels) > 2 else coef * labels[0]

        return Contender(f"LIBLINEAR -s {solver}", fit, TOLERANCES, "-e")

    return [contender(3)] if loss == "hinge" else [contender(1), contender(2)]


def _scikit_learn(X: csr_array, y: Array, loss: str) -> list[Contender]:
    def contender(*, dual: bool) -> Contender:
        def fit(tol: float) -> Array:
            settings = {"dual": dual, "tol": tol, "max_iter": 100_000, "random_state": 0}
            return svm.LinearSVC(loss=loss, fit_intercept=False, **settings).fit(X, y).coef_

        return Contender(f"scikit-learn, {'dual' if dual else 'primal'}", fit, TOLERANCES, "tol")

    if loss == "hinge":  # which has no primal solver
        return [contender(dual=True)]
    return [contender(dual=True), contender(dual=False)]


def _snap_ml(X: csr_array, y: Array, _: str) -> list[Contender]:
    X_float32 = csr_matrix(X, dtype=np.float32)
    labels = y.astype(np.float32)

    def contender(threads: int) -> Contender:
        def fit(epochs: int) -> Array:
            model = snapml.SupportVectorMachine(max_iter=epochs, tol=0, n_jobs=threads)
            return model.fit(X_float32, labels).coef_.reshape(1, -1).astype(np.float64)

        return Contender(f"Snap ML, float32, n_jobs {threads}", fit, EPOCHS, "epochs")

    return [contender(threads) for threads in sorted({1, count_workers(None)})]

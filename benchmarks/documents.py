"""Large sparse text at the peers' default tolerances, on 400,000 × 60,000 generated documents.

We run at ``tol=1e-3``, certificate included. Nobody fits an intercept, which LIBLINEAR would
penalise, and it is not charged for converting the data to its own form.
"""

import warnings
from typing import Any

import numpy as np
from liblinear import liblinearutil
from scipy.sparse import csr_matrix

import widemargin
from benchmarks import data
from benchmarks.harness import Contender, benchmark, close_to_best
from benchmarks.online import benchmark_epochs

TITLE = "400,000 × 60,000 generated documents"


def run() -> None:
    warnings.simplefilter("ignore")
    X, y = data.long_documents()
    problem = liblinearutil.problem(y, csr_matrix(X))

    def hinge(coef: np.ndarray) -> float:
        return np.maximum(0, 1 - y * (X @ coef)).sum() + coef @ coef / 2

    def l1_logistic(coef: np.ndarray) -> float:
        return np.logaddexp(0, -y * (X @ coef)).sum() + np.abs(coef).sum()

    def compare(name: str, ours: Any, solver: int, objective: Any) -> None:
        def liblinear(_: None) -> np.ndarray:
            fitted = liblinearutil.train(problem, f"-s {solver} -c 1 -q")
            return np.ctypeslib.as_array(fitted.w, X.shape[1:]) * fitted.get_labels()[0]

        bound = ours.set_params(tol=1e-3, fit_intercept=False).fit(X, y).certificate_.lower_bound
        contenders = [
            Contender("widemargin", lambda _: ours.fit(X, y).coef_[0]),
            Contender(f"LIBLINEAR -s {solver}", liblinear),
        ]
        judge = close_to_best("our bound over the objective", lambda w: bound / objective(w), 1e-3)
        benchmark(f"{name}, {TITLE}", contenders, judge, 3)

    compare("Hinge", widemargin.LinearSVC(loss="hinge"), 3, hinge)
    compare("L1 logistic", widemargin.LogisticRegression(l1_ratio=1), 6, l1_logistic)
    benchmark_epochs(TITLE, X, y, (5,))

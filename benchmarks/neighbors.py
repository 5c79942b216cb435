"""Nearest neighbours against faiss, SciPy and pykdtree, and kernel regression against statsmodels.

Everyone uses all the cores. Exact searches include building the index. Recall counts a row that is
no further than the true tenth neighbour.
"""

import time
from typing import Any

import faiss
import numpy as np
from pykdtree.kdtree import KDTree
from scipy.spatial import cKDTree
from statsmodels.nonparametric.kernel_regression import KernelReg

import widemargin
from benchmarks import data
from benchmarks.race import Contender, race, with_peak_memory

K, RECALL = 10, 0.9


def run() -> None:
    random = np.random.default_rng(0)
    images, queries = data.fashion("train")[0], data.fashion("t10k")[0]
    _race_scan("Fashion-MNIST", images, queries)
    _race_scan(
        "Generated Gaussian rows of the same size",
        *(random.standard_normal(X.shape, np.float32) for X in (images, queries)),
    )
    _race_trees(random.random((1_000_000, 3)), random.random((500_000, 3)))
    _race_hashing(images, queries)
    _race_smoothing(random)


def _ours(X: Any, queries: Any) -> Any:
    return (
        widemargin.NearestNeighbors(n_neighbors=K).fit(X).kneighbors(queries, return_distance=False)
    )


def _judge(X: Any, queries: Any, enough: float) -> Any:
    def distances(rows: Any) -> Any:
        return np.column_stack(
            [np.square(X[line] - queries, dtype=np.float64).sum(axis=1) for line in rows.T]
        )

    furthest = distances(_ours(X, queries)).max(axis=1, keepdims=True)

    def judge(rows: Any) -> tuple[str, bool]:
        recall = (distances(rows) <= furthest * (1 + 1e-6)).mean()
        return f"recall {recall:.4f}", recall >= enough

    return judge


def _race_scan(title: str, X: Any, queries: Any) -> None:
    def flat(_: None) -> Any:
        index = faiss.IndexFlatL2(X.shape[1])
        index.add(X)
        return index.search(queries, K)[1]

    contenders = [
        Contender("widemargin", lambda _: _ours(X, queries)),
        Contender("faiss, flat", flat),
    ]
    race(f"{title}: exact 10-NN, 10,000 queries", contenders, _judge(X, queries, 0.999), 3)


def _race_trees(X: Any, queries: Any) -> None:
    contenders = [
        Contender("widemargin", lambda _: _ours(X, queries)),
        Contender(
            "SciPy", lambda _: cKDTree(X, balanced_tree=False).query(queries, K, workers=-1)[1]
        ),
        Contender("pykdtree", lambda _: KDTree(X).query(queries, K)[1]),
    ]
    race("1,000,000 generated points in 3-D, 500,000 queries", contenders, _judge(X, queries, 1), 3)


def _race_hashing(X: Any, queries: Any) -> None:
    ours = widemargin.NearestNeighbors(n_neighbors=K, algorithm="lsh", recall=RECALL).fit(X)
    contenders = [
        Contender("widemargin", lambda _: ours.kneighbors(queries, return_distance=False))
    ]
    for bits in (128, 256, 512):
        index = faiss.IndexRefineFlat(faiss.IndexLSH(X.shape[1], bits, True, True))
        index.train(X)
        index.add(X)

        def search(factor: int, index: Any = index) -> Any:
            index.k_factor = factor
            return index.search(queries, K)[1]

        contenders.append(
            Contender(
                f"faiss IndexLSH, {bits} bits", search, (3, 5, 7, 10, 15, 20, 30, 50), "k_factor"
            )
        )
    race(
        "Fashion-MNIST: answering 10,000 queries at a recall of 0.9",
        contenders,
        _judge(X, queries, RECALL),
        3,
    )


def _race_smoothing(random: np.random.Generator) -> None:
    def wave(height: int) -> tuple[Any, Any]:
        X = random.uniform(0, 6, (height, 2))
        return X, np.sin(X[:, 0]) * np.cos(X[:, 1]) + 0.2 * random.standard_normal(height)

    X, y = wave(500)
    contenders = [
        Contender("widemargin", lambda _: widemargin.KernelRegressor().fit(X, y).bandwidth_),
        Contender("statsmodels", lambda _: KernelReg(y, X, "cc", "lc", bw="cv_ls", rng=0).bw),
    ]
    race(
        "Choosing a bandwidth on 500 × 2 generated rows",
        contenders,
        lambda h: (f"bandwidth {np.round(h, 3)}", True),
        3,
    )

    X, y = wave(1_000_000)
    started = time.perf_counter()
    _, megabytes = with_peak_memory(
        lambda _: widemargin.KernelRegressor().fit(X, y).predict(X), None
    )
    seconds = time.perf_counter() - started
    print(f"\n1,000,000 rows in 2-D, fitted and predicted: {seconds:.1f} s, {megabytes} MB")

"""Nearest neighbours against faiss, SciPy and pykdtree, and kernel regression against statsmodels.

Every library uses all cores. Exact searches include building the index. A row counts towards
recall if it is no farther than the true tenth neighbour.
"""

import time
from collections.abc import Callable

import faiss
import numpy as np
from pykdtree.kdtree import KDTree
from scipy.spatial import cKDTree
from statsmodels.nonparametric.kernel_regression import KernelReg

import widemargin
from benchmarks import data
from benchmarks.harness import Contender, benchmark, close_to_best, with_peak_memory
from widemargin.core.types import Floats, Integers

K = 10
RECALL = 0.9


def run() -> None:
    rng = np.random.default_rng(0)
    images = data.fashion("train")[0]
    queries = data.fashion("t10k")[0]
    _benchmark_brute_force("Fashion-MNIST", images, queries)
    _benchmark_brute_force(
        "Generated Gaussian rows of the same size",
        *(rng.standard_normal(X.shape, np.float32) for X in (images, queries)),
    )
    benchmark_kd_trees()
    _benchmark_lsh(images, queries)
    _benchmark_kernel_regression(rng)


def _exact_neighbors(X: Floats, queries: Floats) -> Integers:
    return (
        widemargin.NearestNeighbors(n_neighbors=K).fit(X).kneighbors(queries, return_distance=False)
    )


def _recall_check(
    X: Floats, queries: Floats, min_recall: float
) -> Callable[[Integers], tuple[str, bool]]:
    def distances(indices: Integers) -> Floats:
        return np.column_stack(
            [np.square(X[kth] - queries, dtype=np.float64).sum(axis=1) for kth in indices.T]
        )

    true_radii = distances(_exact_neighbors(X, queries)).max(axis=1, keepdims=True)

    def check(indices: Integers) -> tuple[str, bool]:
        recall = (distances(indices) <= true_radii * (1 + 1e-6)).mean()
        return f"recall {recall:.4f}", recall >= min_recall

    return check


def _benchmark_brute_force(title: str, X: Floats, queries: Floats) -> None:
    def flat(_: None) -> Integers:
        index = faiss.IndexFlatL2(X.shape[1])
        index.add(X)
        return index.search(queries, K)[1]

    contenders = [
        Contender("widemargin", lambda _: _exact_neighbors(X, queries)),
        Contender("faiss, flat", flat),
    ]
    benchmark(
        f"{title}: exact 10-NN, 10,000 queries", contenders, _recall_check(X, queries, 0.999), 3
    )


def benchmark_kd_trees() -> None:
    rng = np.random.default_rng(0)
    _benchmark_kd_tree("uniform in 3-D", rng.random((1_500_000, 3)))
    centres = rng.random((200, 2))[rng.integers(0, 200, 1_500_000)]
    _benchmark_kd_tree("in 200 tight clusters in 2-D", rng.normal(centres, 1e-3))


def _benchmark_kd_tree(title: str, points: Floats) -> None:
    X, queries = np.split(points, [1_000_000])
    contenders = [
        Contender("widemargin", lambda _: _exact_neighbors(X, queries)),
        Contender(
            "SciPy", lambda _: cKDTree(X, balanced_tree=False).query(queries, K, workers=-1)[1]
        ),
        Contender("pykdtree", lambda _: KDTree(X).query(queries, K)[1]),
    ]
    benchmark(
        f"1,000,000 generated points {title}, 500,000 queries",
        contenders,
        _recall_check(X, queries, 1),
        3,
    )


def _benchmark_lsh(X: Floats, queries: Floats) -> None:
    ours = widemargin.NearestNeighbors(n_neighbors=K, algorithm="lsh", recall=RECALL).fit(X)
    contenders = [
        Contender("widemargin", lambda _: ours.kneighbors(queries, return_distance=False))
    ]
    for bits in (128, 256, 512):
        index = faiss.IndexRefineFlat(faiss.IndexLSH(X.shape[1], bits, True, True))
        index.train(X)
        index.add(X)

        def search(factor: int, index: faiss.Index = index) -> Integers:
            index.k_factor = factor
            return index.search(queries, K)[1]

        contenders.append(
            Contender(
                f"faiss IndexLSH, {bits} bits", search, (3, 5, 7, 10, 15, 20, 30, 50), "k_factor"
            )
        )
    graph = faiss.IndexHNSWFlat(X.shape[1], 16)
    graph.add(X)
    cells = faiss.index_factory(X.shape[1], "IVF256,Flat")
    cells.train(X)
    cells.add(X)

    def search_graph(breadth: int) -> Integers:
        graph.hnsw.efSearch = breadth
        return graph.search(queries, K)[1]

    def search_cells(n_probes: int) -> Integers:
        cells.nprobe = n_probes
        return cells.search(queries, K)[1]

    contenders += [
        Contender("faiss HNSW", search_graph, (10, 12, 16, 24, 32), "efSearch"),
        Contender("faiss IVF", search_cells, (1, 2, 3, 4, 6, 8), "nprobe"),
    ]
    benchmark(
        "Fashion-MNIST: answering 10,000 queries at a recall of 0.9",
        contenders,
        _recall_check(X, queries, RECALL),
        3,
    )


def _benchmark_kernel_regression(rng: np.random.Generator) -> None:
    def wave(n_samples: int) -> tuple[Floats, Floats]:
        X = rng.uniform(0, 6, (n_samples, 2))
        return X, np.sin(X[:, 0]) * np.cos(X[:, 1]) + 0.2 * rng.standard_normal(n_samples)

    # statsmodels chooses a bandwidth for each column, so only one column is the same job.
    X, y = wave(500)
    X = X[:, :1]

    def leave_one_out_score(bandwidth: float | Floats) -> float:
        weights = np.exp(-0.5 * ((X - X.T) / bandwidth) ** 2) * (1 - np.eye(len(X)))
        return 1 - np.mean((weights @ y / weights.sum(axis=1) - y) ** 2) / y.var()

    contenders = [
        Contender("widemargin", lambda _: widemargin.KernelRegressor().fit(X, y).bandwidth_),
        Contender("statsmodels", lambda _: KernelReg(y, X, "c", "lc", bw="cv_ls", rng=0).bw),
    ]
    benchmark(
        "Choosing a bandwidth on 500 × 1 generated rows",
        contenders,
        close_to_best("leave-one-out R²", leave_one_out_score, 0.001),
        3,
    )

    X, y = wave(1_000_000)
    started = time.perf_counter()
    _, megabytes = with_peak_memory(
        lambda _: widemargin.KernelRegressor().fit(X, y).predict(X), None
    )
    seconds = time.perf_counter() - started
    print(f"\n1,000,000 rows in 2-D, fitted and predicted: {seconds:.1f} s, {megabytes} MB")

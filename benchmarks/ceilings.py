"""Each hot loop against its lower limit: one pass over its memory, or a bare matrix product.

A sequential loop is compared with a pass on one thread, and the others with a pass on all cores.
"""

import timeit
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import widemargin
from benchmarks import data
from widemargin.io.libsvm.parser import parse_blocks
from widemargin.linear.fit import Objective
from widemargin.linear.solvers.dual_cd import DualCoordinateDescent
from widemargin.numerics import losses
from widemargin.numerics.matvec import scores_and_Xt_dual
from widemargin.numerics.threads import ThreadPool, thread_pool
from widemargin.numerics.validation import as_rows

_REPEATS = 5
_PASS = "A pass over memory"
_PRODUCT = "The matrix product"


class Timing(NamedTuple):
    loop: str
    seconds: float
    limit: str
    limit_seconds: float


def run() -> None:
    print("\n### Hot loops and their limits, on generated rows\n")
    print("| Loop | ms | Limit | ms | Times the limit |\n| --- | --- | --- | --- | --- |")
    for benchmark in (_linear, _products, _boosting, _parsing):
        for loop, seconds, limit, limit_seconds in benchmark():
            times = f"{1000 * seconds:.3g} | {limit} | {1000 * limit_seconds:.3g}"
            print(f"| {loop} | {times} | {seconds / limit_seconds:.1f} |", flush=True)


def _linear() -> Iterator[Timing]:
    X, y = data.rcv1_shaped()
    serial_pass = _time_memory_pass([X.data, X.indices], n_jobs=1)
    parallel_pass = _time_memory_pass([X.data, X.indices], n_jobs=None)
    with thread_pool(None) as pool:
        rows = as_rows(X, pool)
        coef = np.ones(X.shape[1])
        seconds = _time(lambda: scores_and_Xt_dual(rows, coef, 0.0, y, pool))
        yield Timing("Scores and gradient, as in a certificate", seconds, _PASS, parallel_pass)

        problem = Objective(losses.HINGE, 1.0).problem(rows, y, np.ones(len(y)))
        solvers = [
            DualCoordinateDescent(problem, problem.origin(), pool, 0) for _ in range(_REPEATS)
        ]
        seconds = _time(lambda: solvers.pop().run_epochs(np.inf, 0.0, 1))
        yield Timing("An epoch of dual coordinate descent", seconds, _PASS, parallel_pass)

    def fit(estimator_type: type, n_epochs: int) -> None:
        estimator_type(max_iter=n_epochs, tol=None).fit(X, y)

    for estimator_type in (widemargin.SGDClassifier, widemargin.Perceptron):
        seconds = _time_per_step(partial(fit, estimator_type), n_steps=4)
        loop = f"A shuffled epoch of `{estimator_type.__name__}`"
        yield Timing(loop, seconds, f"{_PASS}, one thread", serial_pass)


def _products() -> Iterator[Timing]:
    X = np.random.default_rng(0).standard_normal((20_000, 784))
    svm = widemargin.SVC().fit(X[:4000], np.arange(4000) % 2)
    product = _time(partial(np.matmul, X[-4000:], svm.support_vectors_.T))
    seconds = _time(partial(svm.predict, X[-4000:]))
    yield Timing("RBF kernel blocks, 784 features", seconds, _PRODUCT, product)

    queries, train = np.split(X.astype(np.float32), [4000])
    neighbors = widemargin.NearestNeighbors(n_neighbors=10, algorithm="brute").fit(train)
    product = _time(partial(np.matmul, queries, train.T))
    seconds = _time(partial(neighbors.kneighbors, queries))
    yield Timing("Brute-force neighbour search, 784 features", seconds, _PRODUCT, product)


def _boosting() -> Iterator[Timing]:
    X = np.random.default_rng(0).standard_normal((500_000, 30))
    y = np.sin(X).sum(axis=1) > 0

    def fit(n_rounds: int) -> None:
        widemargin.AdaBoostClassifier(n_estimators=n_rounds).fit(X, y)

    seconds = _time_per_step(fit, n_steps=100)
    limit = _time_memory_pass([np.ones(X.size, np.uint32)], n_jobs=None)
    yield Timing("A round of AdaBoost, 500,000 × 30", seconds, f"{_PASS}: the ranks", limit)


def _parsing() -> Iterator[Timing]:
    def line(row: int) -> str:
        pairs = (f"{500 * k + row % 500}:0.{row * k % 10**6:06}" for k in range(1, 80))
        return f"1 {' '.join(pairs)}\n"

    blocks = ["".join(map(line, range(400))).encode()] * 400
    seconds = _time(lambda: list(parse_blocks(iter(blocks), "", min_index=0, n_jobs=None)))
    limit = _time_memory_pass([np.frombuffer(b"".join(blocks), np.uint8)], n_jobs=None)
    yield Timing("Parsing LIBSVM", seconds, _PASS, limit)


def _time_memory_pass(arrays: list[NDArray[np.generic]], n_jobs: int | None) -> float:
    """Return the seconds that it takes to read every byte of the arrays."""

    def read(pool: ThreadPool) -> None:
        for array in arrays:
            content = array.view(np.uint8)
            pool.run(lambda chunk, content=content: content[chunk].max(), content.size, 2**24)

    with thread_pool(n_jobs) as pool:
        return _time(partial(read, pool))


def _time_per_step(fit: Callable[[int], None], n_steps: int) -> float:
    """Return the seconds for one step, without the set-up that a fit does only once."""
    return (_time(partial(fit, n_steps + 1)) - _time(partial(fit, 1))) / n_steps


def _time(job: Callable[[], object]) -> float:
    return min(timeit.repeat(job, number=1, repeat=_REPEATS))

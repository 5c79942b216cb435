"""Each hot loop beside the least that it could take: one pass over its memory, or a bare product.

A loop that must run in order is set beside one thread's pass, and the others beside all the cores'.
"""

import timeit
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import widemargin
from benchmarks import data
from widemargin.io.libsvm import read_training
from widemargin.linear.fit import Objective
from widemargin.linear.solvers.dual_cd import _Descent
from widemargin.numerics import losses
from widemargin.numerics.matvec import multiply
from widemargin.numerics.threads import ThreadPool, thread_pool
from widemargin.numerics.validation import as_rows

Line = tuple[str, float, str, float]

_PASS, _PRODUCT = "A pass over memory", "The matrix product"


def run() -> None:
    print("\n### Hot loops and their limits, on generated rows\n")
    print("| Loop | ms | Limit | ms | Times the limit |\n| --- | --- | --- | --- | --- |")
    for lines in (_linear, _products, _boosting, _parsing):
        for loop, ours, limit, least in lines():
            times = f"{1000 * ours:.3g} | {limit} | {1000 * least:.3g}"
            print(f"| {loop} | {times} | {ours / least:.1f} |", flush=True)


def _linear() -> Iterator[Line]:
    X, y = data.rcv1_shaped()
    alone, together = (_one_pass([X.data, X.indices], jobs) for jobs in (1, None))
    with thread_pool(None) as pool:
        rows, weights = as_rows(X, pool), np.ones(X.shape[1])
        both = _seconds(lambda: multiply(rows, weights, 0.0, y, pool))
        yield "Scores and gradient, as in a certificate", both, _PASS, together
        problem = Objective(losses.HINGE, 1.0).problem(rows, y, np.ones(len(y)))
        fresh = [_Descent(problem, problem.origin(), pool, 0) for _ in range(5)]
        yield (
            "A sweep of dual coordinate descent",
            _seconds(lambda: fresh.pop().sweep()),
            _PASS,
            together,
        )
    for kind in (widemargin.SGDClassifier, widemargin.Perceptron):
        each = _per_step(lambda passes, kind=kind: kind(max_iter=passes, tol=None).fit(X, y), 4)
        yield f"A shuffled pass of `{kind.__name__}`", each, f"{_PASS}, one thread", alone


def _products() -> Iterator[Line]:
    X = np.random.default_rng(0).standard_normal((20_000, 784))
    svm, single = widemargin.SVC().fit(X[:4000], np.arange(4000) % 2), X.astype(np.float32)
    bare = _seconds(partial(np.matmul, X[-4000:], svm.support_vectors_.T))
    yield (
        "RBF kernel blocks, 784 columns",
        _seconds(partial(svm.predict, X[-4000:])),
        _PRODUCT,
        bare,
    )
    scan = widemargin.NearestNeighbors(n_neighbors=10, algorithm="brute").fit(single[4000:])
    bare = _seconds(partial(np.matmul, single[:4000], single[4000:].T))
    yield (
        "The neighbour scan, 784 columns",
        _seconds(partial(scan.kneighbors, single[:4000])),
        _PRODUCT,
        bare,
    )


def _boosting() -> Iterator[Line]:
    X = np.random.default_rng(0).standard_normal((500_000, 30))
    y = np.sin(X).sum(axis=1) > 0
    each = _per_step(
        lambda rounds: widemargin.AdaBoostClassifier(n_estimators=rounds).fit(X, y), 100
    )
    ranks = np.ones(X.size, np.uint32)
    yield "A round of AdaBoost, 500,000 × 30", each, f"{_PASS}: the ranks", _one_pass([ranks], None)


def _parsing() -> Iterator[Line]:
    block = "".join(
        f"1 {' '.join(f'{500 * k + row % 500}:0.{row * k % 10**6:06}' for k in range(1, 80))}\n"
        for row in range(400)
    ).encode()
    text = np.frombuffer(block * 400, np.uint8)
    ours = _seconds(lambda: read_training([(iter([block] * 400), "")], live=False))
    yield "Parsing LIBSVM", ours, _PASS, _one_pass([text], None)


def _one_pass(arrays: list[Any], jobs: int | None) -> float:
    def read(pool: ThreadPool) -> None:
        for array in arrays:
            content = array.view(np.uint8)
            pool.run(lambda share, content=content: content[share].max(), content.size, 2**24)

    with thread_pool(jobs) as pool:
        return _seconds(partial(read, pool))


def _per_step(fit: Callable[[int], Any], steps: int) -> float:
    """Leave out what a fit does only once."""
    return (_seconds(partial(fit, steps + 1)) - _seconds(partial(fit, 1))) / steps


def _seconds(job: Callable[[], Any]) -> float:
    return min(timeit.repeat(job, number=1, repeat=5))

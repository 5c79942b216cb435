"""A pool of Python threads for compiled loops that release the GIL.

Numba's own thread pool aborts under two calling threads and after a fork, so each fit has a pool of
its own. Work is cut into fixed chunks and results come back in order, so that the same seed and
number of workers give the same bits.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from functools import cache
from typing import TypeVar

from threadpoolctl import LibController, ThreadpoolController

from widemargin.core.exceptions import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

WORK_PER_CALL = 2**25
"""How many stored values one compiled call may visit: about 0.1 s, after which Ctrl-C is seen."""

_WORK_PER_THREAD = 2**19  # less work than this takes less time than waking a thread

_default_n_jobs: ContextVar[int | None] = ContextVar("n_jobs", default=None)


def default_n_jobs(n_jobs: int | None) -> AbstractContextManager[None]:
    """Make ``n_jobs=None`` mean this value for a while, and keep BLAS within it.

    That is how ``n_jobs`` reaches a model's ``scores``. A generator must not yield inside it.
    """
    return nullcontext() if n_jobs is None else _overriding_n_jobs(n_jobs)


@contextmanager
def _overriding_n_jobs(n_jobs: int) -> Iterator[None]:
    with _single_threaded_blas if count_workers(n_jobs) < _count_cores() else nullcontext():
        token = _default_n_jobs.set(n_jobs)
        try:
            yield
        finally:
            _default_n_jobs.reset(token)


def count_workers(n_jobs: int | None) -> int:
    """Turn ``n_jobs`` into a number of threads: -1 means all cores, and -2 all but one.

    None means all cores too, except under `default_n_jobs`.
    """
    if n_jobs is None:
        n_jobs = _default_n_jobs.get()
    if n_jobs == 0:
        raise InputError("n_jobs=0 has no meaning. Use None for all cores, or 1 for one.")
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    return max(1, _count_cores() + 1 + (n_jobs or -1))


def _count_cores() -> int:
    import joblib  # slow to import, and a linear model predicts without it

    cores = _allowed_cores(os.getpid())
    limit = os.environ.get("OMP_NUM_THREADS", "")  # joblib sets this in each worker process
    if limit.isdecimal() and int(limit) > 0:
        return min(cores, int(limit))
    backend, _ = joblib.parallel.get_active_backend()
    return 1 if backend.nesting_level else cores


@cache
def _allowed_cores(pid: int) -> int:
    """Return the cores that affinity and cgroups allow. Asking can outlast a small fit."""
    import joblib

    return int(joblib.cpu_count())


class _Threads:
    """An executor that is made on first use, since a small fit takes less time than that does."""

    def __init__(self) -> None:
        self.is_cancelled = False
        self._executor: ThreadPoolExecutor | None = None
        self._lock = threading.Lock()

    def executor(self, workers: int) -> ThreadPoolExecutor:
        with self._lock:
            self._executor = self._executor or ThreadPoolExecutor(workers, "widemargin")
            return self._executor

    def close(self) -> None:
        self.is_cancelled = True
        if self._executor is not None:
            self._executor.shutdown(cancel_futures=True)


@dataclass(frozen=True)
class ThreadPool:
    """The threads of one fit. ``ThreadPool()`` is the calling thread alone."""

    workers: int = 1
    _threads: _Threads = field(default_factory=_Threads)

    def serial(self) -> "ThreadPool":
        """Return a single-threaded pool, for work already running on one of this pool's threads."""
        return ThreadPool(1, self._threads)

    def raise_if_cancelled(self) -> None:
        """Raise CancelledError if the fit was interrupted. Only the main thread sees Ctrl-C."""
        if self._threads.is_cancelled:
            raise CancelledError

    def map(self, job: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """Yield ``job(item)`` for each item, in order."""

        def run(item: Item) -> Result:
            self.raise_if_cancelled()
            return job(item)

        if self.workers == 1 or len(items) == 1:
            return map(run, items)
        context = copy_context()  # which holds the default n_jobs, and NumPy's error handling
        executor = self._threads.executor(self.workers)
        return executor.map(lambda item: context.copy().run(run, item), items)

    def run(self, job: Callable[[slice], None], count: int, work: float) -> None:
        """Call ``job`` on each chunk of ``count`` items, whose total cost is ``work``."""
        for _ in self.map(job, self.split(count, work)):
            pass

    def split(self, count: int, work: float) -> list[slice]:
        """Split ``count`` items, whose total cost is ``work``, into even chunks of bounded cost."""
        if work < 2 * _WORK_PER_THREAD:
            return [slice(0, count)]
        n_threads = max(1, min(self.workers, int(work // _WORK_PER_THREAD)))
        chunks_per_thread = 1 + int(work // (n_threads * WORK_PER_CALL))
        n_chunks = max(1, min(count, n_threads * chunks_per_thread))
        return [slice(count * k // n_chunks, count * (k + 1) // n_chunks) for k in range(n_chunks)]


@contextmanager
def thread_pool(n_jobs: int | None) -> Iterator[ThreadPool]:
    """Yield a thread pool, and limit BLAS to one thread per call while it is open."""
    workers = count_workers(n_jobs)
    threads = _Threads()
    with _single_threaded_blas:
        try:
            yield ThreadPool(workers, threads)
        finally:
            threads.close()


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  # SciPy has a BLAS of its own, found only once it is loaded

    return ThreadpoolController().select(user_api="blas")


class _SharedBlasLimit:
    """BLAS's thread count is global: the first fit to start lowers it, the last restores it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._n_users = 0
        self._saved_counts: list[tuple[LibController, int]] = []

    def __enter__(self) -> None:
        with self._lock:
            if self._n_users == 0:
                counts = [(blas, blas.num_threads) for blas in _blas().lib_controllers]
                self._saved_counts = [(blas, count) for blas, count in counts if count != 1]
                for blas, _ in self._saved_counts:
                    blas.set_num_threads(1)
            self._n_users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._n_users -= 1
            if self._n_users == 0:
                for blas, count in self._saved_counts:
                    blas.set_num_threads(count)


_single_threaded_blas = _SharedBlasLimit()

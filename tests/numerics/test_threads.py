import joblib
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

from widemargin import InputError
from widemargin.numerics.threads import ThreadPool, count_workers, thread_pool


@given(st.integers(1, 8), st.integers(0, 1000), st.floats(0, 1e10))
def test_chunks_cover_every_item_once(workers, count, work):
    chunks = ThreadPool(workers).split(count, work)
    assert [i for chunk in chunks for i in range(count)[chunk]] == list(range(count))


def test_n_jobs_counts_as_in_joblib():
    assert (count_workers(3), count_workers(-1), count_workers(-999)) == (3, count_workers(None), 1)
    with pytest.raises(InputError, match="n_jobs=0"):
        count_workers(0)


def test_joblib_workers_are_not_oversubscribed():
    parallel = joblib.Parallel(joblib.cpu_count() + 1, backend="threading")
    assert parallel(joblib.delayed(count_workers)(None) for _ in range(2)) == [1, 1]


def test_the_blas_thread_count_is_restored():
    def threads():
        return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]

    with thread_pool(1):  # which loads SciPy's BLAS
        n_libraries = len(threads())
    with threadpool_limits(2, "blas"):
        with thread_pool(2):
            with thread_pool(2):
                assert threads() == [1] * n_libraries
            assert threads() == [1] * n_libraries
        assert threads() == [2] * n_libraries

"""Threads, forks and workers: the same results, and the BLAS limit left as it was found."""

import multiprocessing
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
import scipy.linalg  # noqa: F401  (loads the second BLAS before its threads are counted)
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

from sdrplug.data.rows import Rows
from sdrplug.runtime import threads
from tests.cases import KERNEL, LINEAR, METHODS, MIXTURES, pinned, problem

NAMES = ["sir", "dr", "psvm", "sllim"]
X, y = problem(30_000, 40)


def blas_threads():
    return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]


def predictions(name):
    before = blas_threads()
    values = pinned(name, X, y).predict(X)
    assert blas_threads() == before
    return values


@pytest.fixture(scope="module")
def serial():
    with threadpool_limits(1):
        return [predictions(name) for name in NAMES]


@pytest.mark.parametrize("name", METHODS)
def test_the_thread_count_does_not_change_the_result(name, monkeypatch):
    monkeypatch.setattr(threads, "MIN_PARALLEL_WORK", 0)
    rows, results = (
        slice(None if name in LINEAR + MIXTURES else 1000 if name in [*KERNEL, "auto"] else 2500),
        [],
    )
    for count in (1, 3):
        with threadpool_limits(count):
            results.append(pinned(name, X[rows], y[rows]).predict(X[rows]))
    assert_array_equal(*results)


@pytest.mark.parametrize(
    ("rows", "limit", "pooled"), [(100, 2, False), (30_000, 1, False), (30_000, 2, True)]
)
def test_threads_follow_the_blas_limit_and_small_inputs_start_none(rows, limit, pooled):
    with threadpool_limits(limit):
        (used,) = Rows(X[:rows]).total(lambda block: ([threading.get_ident()],))
    assert len(set(used)) <= limit
    assert (threading.get_ident() not in used) == pooled


def test_concurrent_calls(serial):
    with threadpool_limits(2), ThreadPoolExecutor(4) as pool:
        before = blas_threads()
        results = list(pool.map(lambda name: pinned(name, X, y).predict(X), NAMES * 2))
        assert blas_threads() == before
    assert_array_equal(results, serial * 2)


def test_overlapping_calls_restore_the_limit_from_another_thread():
    with threadpool_limits(2), ThreadPoolExecutor(1) as other:
        before = blas_threads(), other.submit(blas_threads).result()  # MKL has a limit for each thread
        with threads.serial_blas:
            other.submit(threads.serial_blas.__enter__).result()
        assert set(other.submit(blas_threads).result()) == {1}
        other.submit(threads.serial_blas.__exit__).result()
        assert (blas_threads(), other.submit(blas_threads).result()) == before


@pytest.mark.skipif(sys.platform != "linux", reason="needs a safe fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
def test_after_a_fork_in_the_middle_of_a_call(serial):
    with threadpool_limits(2):
        before = blas_threads()
        with threads.serial_blas, multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply_async(blas_threads).get(100) == before
            assert_array_equal(pool.map_async(predictions, NAMES).get(100), serial)


def test_inside_joblib_workers(serial):
    assert_allclose(joblib.Parallel(2)(map(joblib.delayed(predictions), NAMES)), serial, atol=1e-12)


@pytest.mark.skipif(sys.platform == "win32", reason="needs pthread_kill")
def test_an_interrupt_stops_endless_work_in_worker_threads():
    timer = threading.Timer(0.5, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT])
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with threadpool_limits(2):
        before = blas_threads(), set(threading.enumerate())
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            pinned("gllim", X, y, n_init=4, max_iter=10**9, tol=0)
        timer.join()
        signal.signal(signal.SIGINT, handler)
        assert blas_threads() == before[0]
        assert set(threading.enumerate()) <= before[1]
    assert np.isfinite(predictions("sir")).all()

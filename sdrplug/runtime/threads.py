"""Threads that stay within the BLAS thread limit.

While a call runs, BLAS is held to one thread and the threads that it had go to whole jobs instead:
spans of rows, cuts, restarts, folds and resamples.
"""

import importlib
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import threadpoolctl

T = TypeVar("T")
R = TypeVar("R")

# Multiply-adds in a job below which threads cost more than they gain.
MIN_PARALLEL_WORK = 2e7
# A BLAS built without threads always reports one, which says nothing about the user's limit.
SERIAL_THREADING_LAYERS = ("disabled", "sequential")


@cache
def _libraries(per_thread: bool) -> list[Any]:
    """The BLAS libraries whose limit belongs to each thread, or else those whose limit is process-wide."""
    importlib.import_module("scipy.linalg")  # threadpoolctl sees only the libraries already loaded
    return [
        library
        for library in threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers
        if (layer := library.info().get("threading_layer")) not in SERIAL_THREADING_LAYERS
        and per_thread == (library.internal_api == "mkl" or layer == "openmp")
    ]


def _get_default_thread_count() -> int:
    """`OMP_NUM_THREADS`, or the usable cores: the limit where threadpoolctl sees no threaded BLAS."""
    requested = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if requested.isdecimal() and int(requested):
        return int(requested)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Limit:
    """The first caller in holds the libraries to one thread, and the last one out restores them."""

    def __init__(self, per_thread: bool) -> None:
        self.per_thread, self.callers = per_thread, 0
        self.found: list[int] = []

    def enter(self) -> list[int]:
        if self.callers == 0:
            self.found = [library.get_num_threads() for library in _libraries(self.per_thread)]
            self._set([1] * len(self.found))
        self.callers += 1
        return self.found

    def leave(self) -> None:
        self.callers -= 1
        if self.callers == 0:
            self._set(self.found)

    def _set(self, counts: list[int]) -> None:
        if counts == self.found == [1] * len(counts):
            return
        # threadpoolctl ignores all threads but the first to set a limit, and ours may end on another.
        threadpoolctl.OpenBLASController.clear_controlling_thread(force=True)
        for library, count in zip(_libraries(self.per_thread), counts, strict=True):
            library.set_num_threads(count)
        threadpoolctl.OpenBLASController.clear_controlling_thread()


class _Thread(threading.local):
    def __init__(self) -> None:
        self.limit = _Limit(per_thread=True)
        self.stop: threading.Event | None = None  # set in a worker, which starts no threads of its own


_this = _Thread()


class _SerialBlas:
    """Holds BLAS to one thread, and gives the number that it had."""

    def __init__(self) -> None:
        self.lock, self.limit = threading.Lock(), _Limit(per_thread=False)

    def __enter__(self) -> int:
        with self.lock:
            return min(self.limit.enter() + _this.limit.enter(), default=0) or _get_default_thread_count()

    def __exit__(self, *error: object) -> None:
        with self.lock:
            self.limit.leave()
            _this.limit.leave()

    def after_fork(self) -> None:
        """The parent's callers do not exist in the child."""
        self.lock = threading.Lock()
        for limit in (self.limit, _this.limit):
            while limit.callers:
                limit.leave()


serial_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=serial_blas.after_fork)


def raise_if_cancelled() -> None:
    """In a worker thread, give up if the caller has been interrupted."""
    if _this.stop is not None and _this.stop.is_set():
        raise CancelledError


@contextmanager
def disable_threads() -> Iterator[None]:
    """Start no threads here: another scheduler already keeps the cores busy."""
    before = _this.stop
    _this.stop = before or threading.Event()
    try:
        with serial_blas:
            yield
    finally:
        _this.stop = before


def thread_map(function: Callable[[T], R], items: Sequence[T], work: float) -> Iterator[R]:
    """Yield function(item) in order, on threads if `work`, the multiply-adds in all, is worth it."""
    if work < MIN_PARALLEL_WORK or len(items) < 2 or _this.stop is not None:
        return map(function, items)
    return _pooled(function, items)


def _start_worker(stop: threading.Event) -> None:
    _this.stop = stop
    _this.limit.enter()


def _submit_job(pool: ThreadPoolExecutor, function: Callable[[T], R], item: T) -> Future[R]:
    try:
        return pool.submit(function, item)
    except RuntimeError:  # a pool takes no job once the main thread has ended, as in `atexit`
        pass
    future: Future[R] = Future()
    future.set_result(function(item))
    return future


def _pooled(function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    with serial_blas as threads:
        if threads == 1:
            yield from map(function, items)
            return
        stop = threading.Event()
        pool = ThreadPoolExecutor(threads, initializer=_start_worker, initargs=(stop,))
        pending: deque[Future[R]] = deque()
        try:
            for item in items:
                pending.append(_submit_job(pool, function, item))
                if len(pending) > 4 * threads:  # bounds the results held at once
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)

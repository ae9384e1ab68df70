"""Threads, memory, files larger than memory, and what travels on a cluster."""

import multiprocessing
import pickle
import resource
import signal
import tempfile
import threading
import time
from functools import partial
from unittest import mock

import dask.array as da
import numpy as np
from threadpoolctl import threadpool_limits

from sdrplug import run
from sdrplug.data import chunks
from sdrplug.data.rows import Rows
from tests.benchmarks.measure import peak_megabytes, race, two_index
from tests.cases import METHODS, MIXTURES
from tests.cases import sizes as get_default_sizes


def fit(name, X, y, **options):
    """d = 2; or K = 10, Lw = 2 and ten iterations."""
    sizes = (
        {"n_components": 10, "n_latent": 2, "max_iter": 10, "tol": 0}
        if name in MIXTURES
        else get_default_sizes(name)
    )
    return run(name, X, y, **sizes | options)


def threads():
    """One thread against two, at 500,000 x 100."""
    X, y = two_index(500_000, 100)

    def limited(name, count):
        with threadpool_limits(count):
            return fit(name, X, y)

    for name in ("sir", "dr", "psvm", "sllim"):
        one, two = race(partial(limited, name, 1), partial(limited, name, 2))
        yield {"method": name, "one thread, s": one, "speed-up": one / two}


def growth():
    """Seconds to fit, and peak extra MB to fit and predict, at 100 columns. A million rows are 800 MB."""
    X, y = two_index(10**6, 100)

    def fit_and_predict(row, n):
        start = time.perf_counter()
        fitted = fit(row["method"], X[:n], y[:n])
        row[f"{n:,} s"] = time.perf_counter() - start
        fitted.predict(X[:n])

    for name in METHODS:
        row = {"method": name}
        for n in (10**4, 10**4, 10**5, 10**6):  # the first run loads the compiled code
            row[f"{n:,} MB"] = round(peak_megabytes(partial(fit_and_predict, row, n)))
        yield row


def _under_a_cap(path, cap):
    resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    X = np.load(path, mmap_mode="r")
    y = X[:, 0] / (0.5 + (X[:, 1] + 1) ** 2)
    for name in ("sir", "psvm", "sllim"):
        start = time.perf_counter()
        fit(name, X, y)
        print(f"{name}: {time.perf_counter() - start:.1f} s", flush=True)


def capped():
    """A 3.2 GB memory map, fitted by a process whose data memory is capped at 800 MB."""
    with tempfile.TemporaryDirectory() as folder:
        X = np.lib.format.open_memmap(path := f"{folder}/X.npy", "w+", np.float64, (4 * 10**6, 100))
        for k in range(40):
            X[k * 10**5 : (k + 1) * 10**5] = two_index(10**5, 100, k)[0]
        X.flush()
        child = multiprocessing.get_context("spawn").Process(target=_under_a_cap, args=(path, 8 * 10**8))
        child.start()
        child.join()
    yield {"exit code": child.exitcode}


def traffic():
    """For a Dask array of 200,000 x 100 in 4 chunks: passes, and the bytes that leave the workers."""
    X, y = two_index(200_000, 100)
    work = chunks._run
    for name in METHODS:
        sent = {"gathered": [], "summed": []}

        def counted(job, *parts, sent=sent):
            result = work(job, *parts)
            sent["gathered" if job.verb is Rows.map else "summed"].append(len(pickle.dumps(result)))
            return result

        with mock.patch.object(chunks, "_run", counted):
            fit(name, da.from_array(X, (50_000, 100), name=False), y)
        yield {
            "method": name,
            "passes": len(sent["summed"]) / 4,
            "samplings": round(len(sent["gathered"]) / 4),
            "MB from each chunk": sum(sent["summed"]) / 4e6,
            "MB of samples": sum(sent["gathered"]) / 1e6,
        }


def interrupt():
    """The longest of five delays between Ctrl-C and its KeyboardInterrupt, on two threads."""
    X, y = two_index(10**6, 50)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    calls = {name: partial(run, name, X, y) for name in ("psvm", "kpsvm", "sllim")}
    calls["psvm, in memory"] = partial(run, "psvm", X[:150_000], y[:150_000], n_cuts=500)
    for name, call in calls.items():
        delays = []
        run(call.args[0], X[:1000], y[:1000])  # loads the compiled code
        for after in (0.3, 0.6, 1.0, 1.5, 2.0):
            threading.Timer(
                after, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT]
            ).start()
            start = time.perf_counter()
            try:
                with threadpool_limits(2):
                    while True:
                        call()
            except KeyboardInterrupt:
                delays.append(time.perf_counter() - start - after)
        yield {"method": name, "seconds": max(delays)}


BENCHMARKS = [threads, growth, capped, traffic, interrupt]

"""Speed beside peers and beside BLAS, on one thread. Times are in milliseconds."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial

import numpy as np
import pandas as pd

from sdrplug import run
from sdrplug.datasets import load_tecator, make_mars_like
from tests.benchmarks import peers
from tests.benchmarks.measure import race, two_index


def moments():
    """d = 2, against X.T @ X and statsmodels; and the cost of choosing d."""
    for n, p in [(200, 10), (5000, 30), (200_000, 50), (50_000, 300)]:
        X, y = two_index(n, p)
        for name in ("sir", "save", "phd", "dr"):
            ours, gram, peer, default = race(
                partial(run, name, X, y, n_directions=2),
                lambda X=X: X.T @ X,
                partial(peers.statsmodels_fit, name, X, y),
                partial(run, name, X, y),
                budget=0.7,
            )
            yield {"size": f"{n} x {p}", "method": name, "ms": 1e3 * ours, "/ X.T @ X": ours / gram} | {
                "statsmodels / ours": peer / ours,
                "default d / ours": default / ours,
            }


def svm():
    """20 cuts and d = 2, against whitening plus LinearSVC; and the cost of choosing d."""
    for n, p in [(100, 10), (2000, 20), (20_000, 50), (100_000, 50)]:
        X, y = two_index(n, p)
        for name, q in (("psvm", 1), ("lqpsvm", 2)):
            ours, peer, default = race(
                partial(run, name, X, y, n_directions=2),
                partial(peers.liblinear_psvm, X, y, q),
                partial(run, name, X, y),
                budget=1,
            )
            yield {"size": f"{n} x {p}", "method": name, "ms": 1e3 * ours} | {
                "LinearSVC / ours": peer / ours,
                "default d / ours": default / ours,
            }


def kernel():
    """p = 10 and d = 1, against a full eigendecomposition plus LinearSVC."""
    for n in (2000, 20_000, 200_000):
        X, y = two_index(n, 10)
        ours, ksir = race(
            partial(run, "kpsvm", X, y, n_directions=1), partial(run, "ksir", X, y, n_directions=1)
        )
        row = {"rows": n, "kpsvm ms": 1e3 * ours, "ksir ms": 1e3 * ksir}
        if n == 2000:
            peer, default = race(partial(peers.liblinear_kernel_psvm, X, y), partial(run, "kpsvm", X, y))
            row |= {"peer / kpsvm": peer / ours, "default d / kpsvm": default / ours}
        yield row


def em():
    """One iteration at N = 6983, D = 184, L = 2, K = 10, against its two matrix products and C++ xllim."""
    X, y = make_mars_like()
    model = peers.xllim_start(X, y, 10)
    few, many = race(*(partial(peers.xllim_train, model, X, y, count) for count in (2, 12)))
    for name, Lw, pooling in [
        (name, Lw, pooling) for name in ("gllim", "sllim") for Lw in (0, 2, 10) for pooling in (0, 1)
    ]:
        B, options = (
            np.ones((184, 10 * (Lw + 4))),
            {"n_components": 10, "n_latent": Lw, "pooling": pooling, "tol": 0},
        )
        fit = run(name, X, y, max_iter=5, **options)
        short, long, products, predict = race(
            *(partial(run, name, X, y, max_iter=count, **options) for count in (5, 35)),
            lambda B=B: (X @ B).T @ X,
            partial(fit.predict, X),
            budget=1,
        )
        ours = (long - short) / 30
        yield {
            "method": name,
            "Lw": Lw,
            "pooling": pooling,
            "ms": 1e3 * ours,
            "/ products": ours / products,
        } | {
            "predict / iteration": predict / ours,
            "xllim / ours": (many - few) / 10 / ours if Lw == 0 else None,
        }


def search():
    """The default mixture fit, against a PLS grid search on Tecator, and 100 xllim iterations at N = 6983."""
    X, y = load_tecator()
    ours = [partial(run, name, X, y) for name in ("gllim", "sllim")]
    *times, peer = race(*ours, lambda: peers.tuned_pls(X).fit(X, y), budget=3)
    yield {"data": "Tecator", "gllim ms": 1e3 * times[0], "sllim ms": 1e3 * times[1], "peer ms": 1e3 * peer}
    X, y = make_mars_like()
    ours = [partial(run, name, X, y) for name in ("gllim", "sllim")]
    *times, peer = race(*ours, lambda: peers.xllim_train(peers.xllim_start(X, y, 10), X, y, 100))
    yield {
        "data": "6983 x 184",
        "gllim ms": 1e3 * times[0],
        "sllim ms": 1e3 * times[1],
        "peer ms": 1e3 * peer,
    }


def estimators():
    """A scikit-learn estimator's fit over `run`, at 200,000 x 50."""
    from sdrplug.estimators import SDRRegressor, SDRTransformer

    X, y = two_index(200_000, 50)
    for kind, V in (("array", X), ("frame", pd.DataFrame(X).add_prefix("x"))):
        fits = [
            partial(estimator("sir", n_directions=2).fit, V, y)
            for estimator in (SDRTransformer, SDRRegressor)
        ]
        base, *times = race(partial(run, "sir", V, y, n_directions=2), *fits, budget=1)
        yield {"X": kind, "run ms": 1e3 * base, "transformer": times[0] / base, "regressor": times[1] / base}


def startup():
    """A fresh process's first fit and prediction, as a multiple of `import numba, scipy.linalg`."""

    def seconds(code, cache):
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | {"NUMBA_CACHE_DIR": cache})
        return time.perf_counter() - start

    for name in ("sir", "psvm", "kpsvm", "sllim", "gpsdr", "auto"):
        code = "import sdrplug; X, y = sdrplug.datasets.make_linear(200, 5)\n"
        code += f"sdrplug.run({name!r}, X, y).predict(X)"
        with tempfile.TemporaryDirectory() as cache:
            base = min(seconds("import numba, scipy.linalg", cache) for _ in range(3))
            cold, warm = seconds(code, cache), min(seconds(code, cache) for _ in range(3))
        yield {"method": name, "import s": base, "empty cache": cold / base, "later process": warm / base}


BENCHMARKS = [moments, svm, kernel, em, search, estimators, startup]

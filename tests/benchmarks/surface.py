"""Every call that users make, on small, tall and wide data, and on ten times as much. One thread."""

from functools import partial

import numpy as np
import pandas as pd

import sdrplug
from sdrplug import run
from sdrplug.estimators import SDRRegressor
from tests.benchmarks.measure import race
from tests.cases import KERNEL, LINEAR, METHODS, MIXTURES, sizes

SHAPES = [(250, 7), (4000, 24), (40_000, 24), (150, 1200), (150, 12_000)]


def correlated(n, p, seed=3):
    """Neighbouring predictors share a part, and y bends along two of them."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((n, p))
    X[:, 1:] += 0.5 * X[:, :-1]
    return X, np.tanh(X[:, 0]) * 2 + 0.3 * (X[:, 3] + 1) ** 2 + 0.3 * random.standard_normal(n)


def pins(name):
    """d = 2; or K = 5, Lw = 2 and 20 iterations."""
    if name in MIXTURES:
        return {"n_components": 5, "n_latent": 2, "max_iter": 20, "tol": 0}
    return sizes(name)


def products(name, X):
    """The matrix products that a pinned fit cannot do without."""
    n, p = X.shape
    if name in MIXTURES:
        B = np.ones((p, 25))
        return lambda: [(X @ B).T @ X for _ in range(20)]
    if name in ("ksir", "kpsvm"):
        landmarks = X[:500].T.copy()
        return lambda: [(F := X[a : a + 2000] @ landmarks).T @ F for a in range(0, n, 2000)]
    return lambda: X.T @ X if n > p else X @ X.T


def fits():
    """Milliseconds for `run` with no options."""
    for name in METHODS:
        jobs = {f"{n} x {p}": partial(run, name, *correlated(n, p)) for n, p in SHAPES}
        yield {"method": name} | {shape: 1e3 * race(job, budget=0.3)[0] for shape, job in jobs.items()}


def fixed_fits():
    """The time of a fit with its sizes given, over that of its matrix products."""
    for name in LINEAR + KERNEL + MIXTURES:
        row = {"method": name}
        for n, p in SHAPES:
            X, y = correlated(n, p)
            fit_time, product_time = race(
                partial(run, name, X, y, **pins(name)), products(name, X), budget=0.3
            )
            row[f"{n} x {p}"] = fit_time / product_time
        yield row


def interfaces():
    """A default fit to 2000 x 20: ms to predict, and what a frame or an estimator adds to a pinned fit."""
    (X, y), million = correlated(2000, 20), correlated(10**6, 20)[0]
    frame, B = pd.DataFrame(X).add_prefix("x"), np.ones((20, 2))
    for name in METHODS:
        fit, options = run(name, X, y), pins(name)

        def first(verb, fit=fit):
            for deferred in ("link", "calibration", "outlier_model"):
                vars(fit).pop(deferred, None)
            getattr(fit, verb)(X[:1])

        jobs = {
            "pinned": partial(run, name, X, y, **options),
            "frame": partial(run, name, frame, y, **options),
            "estimator": partial(SDRRegressor(name, **options).fit, X, y),
            "first predict": partial(first, "predict"),
            "first interval": partial(first, "predict_interval"),
            "predict 1": partial(fit.predict, X[:1]),
            "predict 1e6": partial(fit.predict, million),
            "X @ B": lambda: million @ B,
        }
        yield {"method": name, **dict(zip(jobs, 1e3 * race(*jobs.values(), budget=0.3), strict=True))}


def _tools(X, y):
    sir, mixture = run("sir", X, y, **pins("sir")), run("sllim", X, y)
    new = correlated(1000, X.shape[1], seed=4)[0]
    posterior = mixture.posterior(new)
    selectors = {
        "dr": ("permutation", "ladle", "bic", "cv"),
        "save": ("sequential",),
        "psvm": ("permutation", "ladle", "cv"),
        "gllim": ("bic", "cv", "stack"),
    }
    jobs = {
        f"{name}, {select}": partial(run, name, X, y, select=select)
        for name, usable in selectors.items()
        for select in usable
        if X.shape[0] > X.shape[1] or select != "sequential"
    }
    return jobs | {
        "bootstrap": partial(sdrplug.bootstrap, sir, X, y),
        "compare sir, dr, psvm": partial(sdrplug.compare, ["sir", "dr", "psvm"], X, y),
        "posterior": partial(mixture.posterior, new),
        "quantile": partial(posterior.quantile, 0.05),
        "modes": posterior.modes,
        "sample 100": partial(posterior.sample, 100),
    }


def tools():
    """Selectors and resampling; and the default `sllim`'s posterior for 1000 rows. In ms."""
    columns = {f"{n} x {p}": _tools(*correlated(n, p)) for n, p in SHAPES[:4]}
    for job in next(iter(columns.values())):
        times = {shape: race(jobs[job], budget=0.3)[0] for shape, jobs in columns.items() if job in jobs}
        yield {"job": job} | {shape: 1e3 * seconds for shape, seconds in times.items()}


BENCHMARKS = [fits, fixed_fits, interfaces, tools]

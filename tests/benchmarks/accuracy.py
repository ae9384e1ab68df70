"""Held-out accuracy with no options: 5-fold NRMSE, where 1 is the error of the training mean."""

from contextlib import suppress
from functools import partial

import numpy as np

from sdrplug import run
from tests.benchmarks import peers
from tests.benchmarks.sets import OTHERS, SPECTRA, contaminated
from tests.shared import nrmse


def predict(name, X, y, new, **options):
    return run(name, X, y, **options).predict(new)


def accuracy():
    """Ours beside the peers. SIR, PLS, kernel ridge and RVM are fitted to each target alone."""
    contenders = {name: partial(predict, name) for name in ("gllim", "sllim")}
    contenders["sir"] = lambda X, y, new: np.column_stack([predict("sir", X, target, new) for target in y.T])
    for name, load in (SPECTRA | OTHERS).items():
        data, row = load(), {"data": name}
        for label, job in (contenders | peers.PREDICTORS).items():
            row[label] = None
            if label != "RVM" or len(data[0]) <= 1000:  # it takes many minutes on more
                with suppress(*[ValueError] * (label == "RVM")):  # it fails when it keeps no vector
                    row[label] = round(nrmse(job, *data), 3)
        yield row


def outliers():
    """The error with 5% gross outliers in the training rows, over the error without."""
    for name, load in (
        SPECTRA | {name: OTHERS[name] for name in ("diabetes", "Mars-like (simulated)")}
    ).items():
        for method in ("gllim", "sllim"):
            clean, row = nrmse(partial(predict, method), *load()), {"data": name, "method": method}
            for kind in ("X and y", "y", "spikes"):

                def spoiled(X, y, new, method=method, kind=kind):
                    return predict(method, *contaminated(X, y, kind), new)

                row[kind] = round(nrmse(spoiled, *load()) / clean, 2)
            yield row


def air():
    """NO from NO2 at Châtelet with K pinned: on all rows, and without the 3% of highest NO."""
    if "RATP" in OTHERS:
        X, y, folds, _ = OTHERS["RATP"]()
        ordinary = y[:, 0] <= np.quantile(y, 0.97)
        for K in (1, 2, 5, 10):
            row = {"K": K}
            for name in ("gllim", "sllim"):
                job = partial(predict, name, n_components=K, n_latent=0)
                row[f"{name}, all"] = nrmse(job, X, y, folds)
                row[f"{name}, all, scored on the rest"] = nrmse(job, X, y, folds, ordinary)
                row[f"{name}, without"] = nrmse(job, X[ordinary], y[ordinary], folds[ordinary])
            yield row


def coverage():
    """Percent of held-out values inside the 90% `predict_interval`."""
    calls = {name: partial(run, name) for name in ("gllim", "sllim", "sir", "kpsvm")}
    calls["sllim, K=5, Lw=4"] = partial(run, "sllim", n_components=5, n_latent=4)
    for name, load in (SPECTRA | OTHERS).items():
        X, y, folds, _ = load()
        row = {"data": name, "rows": len(y)}
        for label, call in calls.items() if len(y) >= 200 and X.shape[1] > 4 else list(calls.items())[:3]:
            inside = 0
            for test in (folds == k for k in range(5)):
                lower, upper = call(X[~test], y[~test]).predict_interval(X[test])
                inside += np.sum((lower <= y[test]) & (y[test] <= upper))
            row[label] = round(100 * inside / y.size, 1)
        yield row


BENCHMARKS = [accuracy, outliers, air, coverage]

"""`gp` and `auto` beside their peers. Tables use three folds, with row i in fold i mod 3."""

import time
from functools import partial

import numpy as np

from sdrplug import run
from tests.benchmarks import peers, prediction_peers
from tests.benchmarks.accuracy import predict
from tests.benchmarks.measure import two_index
from tests.benchmarks.sets import SPECTRA, contaminated
from tests.benchmarks.tables import CLASSIFICATION, HELD_OUT_REGRESSION, REGRESSION
from tests.shared import nrmse

METHODS = "gp", "auto"


def predict_pls(X, y, new):
    return peers.PREDICTORS["PLS"](X, y[:, None], new)[:, 0]


def predict_probabilities(name, X, y, new):
    return run(name, X, y, response="categorical").predict_proba(new)


def predict_out_of_fold(function, X, y, folds=None):
    folds = np.arange(len(y)) % 3 if folds is None else folds
    parts = [function(X[folds != k], y[folds != k], X[folds == k]) for k in np.unique(folds)]
    return np.concatenate(parts)[np.argsort(np.argsort(folds, kind="stable"))]


def compare_errors(tables, compute_error, peer_functions, own_function):
    """A row for each table; then the geometric mean of each error over the best peer's."""
    functions, ratios = peer_functions | {name: partial(own_function, name) for name in METHODS}, []
    for name, load in tables.items():
        X, y = load()
        errors = {label: compute_error(function, X, y) for label, function in functions.items()}
        ratios.append(np.array(list(errors.values())) / min(errors[label] for label in peer_functions))
        yield {"data": name} | {label: round(error, 3) for label, error in errors.items()}
    means = np.exp(np.log(ratios).mean(axis=0)).round(3)
    yield {"data": "over the best peer"} | dict(zip(functions, means, strict=True))


def compare_regression():
    """RMSE over the standard deviation of y. It needs catboost and xrfm."""

    def compute_error(function, X, y):
        return float(np.sqrt(np.mean((predict_out_of_fold(function, X, y.astype(float)) - y) ** 2)) / y.std())

    functions = {
        "PLS": predict_pls,
        "CatBoost": prediction_peers.predict_catboost,
        "xRFM": prediction_peers.predict_xrfm,
    }
    for tables in REGRESSION, HELD_OUT_REGRESSION:
        yield from compare_errors(tables, compute_error, functions, predict)


def compare_classification():
    """Log loss. It needs catboost."""

    def compute_error(function, X, y):
        codes = np.unique(y, return_inverse=True)[1]
        return float(-np.log(predict_out_of_fold(function, X, codes)[np.arange(len(y)), codes]).mean())

    functions = {
        "logistic": prediction_peers.classify_logistic,
        "CatBoost": prediction_peers.classify_catboost,
    }
    yield from compare_errors(CLASSIFICATION, compute_error, functions, predict_probabilities)


def measure_auto_on_spectra():
    """5-fold NRMSE; then with 5% gross outliers in the training rows, over the error without."""

    def predict_contaminated(kind, X, y, new):
        return predict("auto", *contaminated(X, y, kind), new)

    for name, load in SPECTRA.items():
        clean = nrmse(partial(predict, "auto"), *load())
        yield {"data": name, "auto": round(clean, 3)} | {
            kind: round(nrmse(partial(predict_contaminated, kind), *load()) / clean, 2)
            for kind in ("X and y", "y", "spikes")
        }


def measure_auto_coverage():
    """Percent of held-out values inside the 90% interval, on the sets of 200 rows or more."""

    def predict_limits(X, y, new):
        return np.stack(run("auto", X, y).predict_interval(new), axis=-1)

    for name, load in (REGRESSION | HELD_OUT_REGRESSION | SPECTRA).items():
        X, y, *folds = load()[:3]
        if len(y) >= 200:
            lower, upper = np.moveaxis(predict_out_of_fold(predict_limits, X, y, *folds), -1, 0)
            yield {"data": name, "coverage": round(100 * np.mean((lower <= y) & (y <= upper)), 1)}


def measure_seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return round(time.perf_counter() - start, 3)


def time_tables():
    """Seconds for one fit to two thirds of each table. It needs catboost."""
    functions = {name: partial(predict, name) for name in METHODS} | {
        "CatBoost": prediction_peers.predict_catboost,
        "scikit-learn": prediction_peers.predict_gaussian_process,
    }
    run("auto", *two_index(50, 3))  # loads the compiled code
    for name, load in REGRESSION.items():
        X, y = load()
        train = np.arange(len(y)) % 3 > 0
        arguments = X[train], y[train].astype(float), X[:1]
        yield {"data": name} | {
            label: measure_seconds(function, *arguments) for label, function in functions.items()
        }


def time_many_rows():
    """Seconds for one fit, with 10 columns."""
    run("auto", *two_index(50, 3))
    for row_count in 10**5, 10**6:
        X, y = two_index(row_count, 10)
        yield {"rows": row_count} | {name: measure_seconds(run, name, X, y) for name in METHODS}


BENCHMARKS = [
    compare_regression,
    compare_classification,
    measure_auto_on_spectra,
    measure_auto_coverage,
    time_tables,
    time_many_rows,
]

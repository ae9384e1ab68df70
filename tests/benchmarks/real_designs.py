"""Known responses on real design matrices: each default beside least squares or logistic regression."""

from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

import sdrplug
from tests.real_tables import TABLES, load_table

RESPONSES = ("trend", "symmetric", "rare effect", "noise", "classes")
MAX_TRAINING_ROWS, MAX_TEST_ROWS = 600, 600
# The responses that a method cannot see, or does not take.
UNSEEN = dict.fromkeys(["sir", "psvm", "lqpsvm"], ("symmetric",)) | dict.fromkeys(
    ["gllim", "sllim"], ("classes",)
)
UNSEEN["phd"] = ("trend", "rare effect", "classes")


class Case(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray


def draw_case(table, response, seed=0):
    """A response on random rows of a table. The index is a random combination of all standardized columns."""
    random = np.random.default_rng([seed, list(TABLES).index(table), RESPONSES.index(response)])
    X = random.permutation(load_table(table)[0])[: MAX_TRAINING_ROWS + MAX_TEST_ROWS]
    row_count = min(MAX_TRAINING_ROWS, 2 * len(X) // 3)
    X = X[:, np.ptp(X[:row_count], axis=0) > 0]
    index = X / X.std(axis=0) @ random.standard_normal(X.shape[1])
    index, noise = (index - index.mean()) / index.std(), random.standard_normal(len(X))
    if response == "rare effect":
        indicator = np.arange(len(X)) % 60 == 0
        X, index = np.column_stack([X, indicator]), index + 5 * indicator
    y = {
        "symmetric": np.abs(index - np.median(index)) + 0.2 * noise,
        "noise": noise,
        "classes": 3 * (index - np.median(index)) + random.logistic(size=len(X)) > 0,
    }.get(response, index + 0.6 * noise)
    return Case(X[:row_count], y[:row_count], X[row_count:], y[row_count:])


def compute_baseline_loss(case):
    """The held-out RMSE of least squares, or the log loss of logistic regression."""
    train, test = ((X - case.X.mean(axis=0)) / case.X.std(axis=0) for X in (case.X, case.X_test))
    if case.y.dtype == bool:
        return compute_log_loss(
            LogisticRegression(max_iter=1000).fit(train, case.y).predict_proba(test), case
        )
    slopes = np.linalg.lstsq(train, case.y - case.y.mean(), rcond=1e-8)[0]
    return np.sqrt(np.mean((case.y.mean() + test @ slopes - case.y_test) ** 2))


def compute_log_loss(probabilities, case):
    return -np.mean(np.log(np.where(case.y_test, probabilities[:, 1], probabilities[:, 0])))


def evaluate_case(method, case, intervals=True, **options):
    """The chosen d, the held-out loss over the baseline's, and the share of misses in each 5% tail."""
    fit = sdrplug.run(method, case.X, case.y, **options)
    result = {"d": fit.selection.chosen.get("n_directions"), "below": np.nan, "above": np.nan}
    if fit.classes is not None:
        loss = compute_log_loss(fit.predict_proba(case.X_test), case)
    else:
        loss = np.sqrt(np.mean((fit.predict(case.X_test) - case.y_test) ** 2))
        if intervals:
            lower, upper = fit.predict_interval(case.X_test)
            result |= {"below": np.mean(case.y_test < lower), "above": np.mean(case.y_test > upper)}
    return result | {"ratio": loss / compute_baseline_loss(case)}


def summarize_method(method, seeds=(0,)):
    """One row of the table, in percent but for the ratio."""
    results = {
        response: [
            evaluate_case(method, draw_case(table, response, seed)) for table in TABLES for seed in seeds
        ]
        for response in RESPONSES
        if response not in UNSEEN.get(method, ())
    }

    def collect_values(name, responses):
        return np.array([row[name] for response in responses for row in results.get(response, ())], float)

    def format_percent(values):
        return round(100 * np.nanmean(values), 1) if len(values) else None

    signal, null = collect_values("d", set(results) - {"noise"}), collect_values("d", ["noise"])
    classes, limit = collect_values("ratio", ["classes"]), 1.3 if method == "save" else 1.15
    return {
        "method": method,
        "d = 0, signal": format_percent(signal[~np.isnan(signal)] == 0),
        "d = 0, noise": format_percent(null[~np.isnan(null)] == 0),
        "near least squares": format_percent(collect_values("ratio", ["trend", "rare effect"]) <= limit),
        "log loss / logistic": round(np.exp(np.log(classes).mean()), 2) if len(classes) else None,
        "below": format_percent(collect_values("below", results)),
        "above": format_percent(collect_values("above", results)),
    }


def real_designs():
    """Percent of cases with d = 0, and with an error near that of least squares; misses of 90% intervals."""
    return map(summarize_method, sdrplug.methods())


BENCHMARKS = [real_designs]

"""Spectra with several noisy scans of each sample, beside one scan."""

from itertools import cycle

import numpy as np

import sdrplug
from tests.benchmarks.sets import SPECTRA

METHODS = ("sllim", "gllim", "sir", "psvm", "ksir")
SCAN_SETTINGS = ((2, 0.001), (3, 0.1), (5, 0.01), (10, 0.03))  # scans of each sample, and relative noise
MAX_TRAINING_SAMPLES = 80


def scan_samples(X, y, scan_count, noise, random):
    """Rows in random order, with their y and their sample's number."""
    groups = random.permutation(np.arange(len(X)).repeat(scan_count))
    return X[groups] + noise * random.standard_normal((len(groups), X.shape[1])), y[groups], groups


def evaluate_scans(method, name, scan_count, relative_noise, give_groups, seed=0):
    """Coverage on new samples; `compare`'s error over theirs; and theirs over that of one scan."""
    X, y, _, scored = SPECTRA[name]()
    random = np.random.default_rng([seed, scan_count])
    order = random.permutation(np.unique(X[scored], axis=0, return_index=True)[1])
    X, y, noise = X[scored][order], y[scored][order, 0], relative_noise * X[scored].std(axis=0)
    size = min(MAX_TRAINING_SAMPLES, 2 * len(X) // 3)
    X_new, y_new, _ = scan_samples(X[size:], y[size:], 2, noise, random)
    X_scans, y_scans, groups = scan_samples(X[:size], y[:size], scan_count, noise, random)
    first = np.unique(groups, return_index=True)[1]
    arguments = {"groups": groups} if give_groups else {}
    fits = sdrplug.run(method, X_scans, y_scans, **arguments), sdrplug.run(method, X_scans[first], y[:size])
    baseline = np.linalg.norm(y_new - y[:size].mean())
    error, single_error = (np.linalg.norm(fit.predict(X_new) - y_new) / baseline for fit in fits)
    lower, upper = fits[0].predict_interval(X_new)
    reported = sdrplug.compare([method], X_scans, y_scans, **arguments)[0]["error"]
    return np.mean((lower <= y_new) & (y_new <= upper)), reported / error, error / single_error


def replicates(methods=METHODS):
    """Means over the spectra and scan settings, with `groups` given in a third of the runs."""
    for method in methods:
        give_groups = cycle([False, True, False])
        results = np.array(
            [
                evaluate_scans(method, name, *setting, next(give_groups))
                for name in sorted(set(SPECTRA) - {"juice"})
                for setting in SCAN_SETTINGS
            ]
        )
        reported, error = np.exp(np.log(results[:, 1:]).mean(axis=0)).round(2)
        coverage = round(100 * results[:, 0].mean(), 1)
        yield {"method": method, "coverage": coverage, "compare / true": reported, "error / one scan": error}


BENCHMARKS = [replicates]

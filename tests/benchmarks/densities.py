"""Mixtures on simulators: held-out density, calibration, and the cost of missing channels."""

import time
from functools import partial

import numpy as np

import sdrplug
from sdrplug.datasets import make_mars_like
from tests.benchmarks.measure import race
from tests.benchmarks.simulators import make_photometry, make_two_moons


def make_robot_arm(row_count, seed):
    """The position of the tip of a planar arm with two joints: elbow up or down."""
    random = np.random.default_rng(seed)
    y = random.uniform([-1.5, -2.5], [1.5, 2.5], (row_count, 2))
    tip = np.exp(1j * y[:, 0]) + 0.7 * np.exp(1j * y.sum(axis=1))
    return np.c_[tip.real, tip.imag] + 0.02 * random.standard_normal((row_count, 2)), y


def make_damped_wave(row_count, seed):
    """40 samples of a damped oscillation, with noise that grows with the signal."""
    random, times = np.random.default_rng(seed), np.linspace(0, 1, 40)
    y = random.uniform([2, 0.2, 0.5], [12, 3, 2], (row_count, 3))
    X = y[:, [2]] * np.exp(-y[:, [1]] * times) * np.cos(y[:, [0]] * times)
    return X + (0.03 + 0.05 * np.abs(X)) * random.standard_normal(X.shape), y


SIMULATORS = {
    "two moons": make_two_moons,
    "photometry": make_photometry,
    "robot arm": make_robot_arm,
    "damped wave": make_damped_wave,
}


def compute_region_levels(posterior, y, draw_count=200):
    """For each row, the mass of the smallest highest-density region that holds y."""
    return (posterior.logpdf(posterior.sample(draw_count)) > posterior.logpdf(y)[:, None]).mean(axis=1)


def posteriors(names=tuple(SIMULATORS), selectors=("stack", "density"), method="gllim"):
    """10,000 training and 2,000 test rows: log density, and coverage of highest-density regions."""
    for name in names:
        (X, y), (new, expected) = SIMULATORS[name](10_000, 0), SIMULATORS[name](2000, 1)
        for select in selectors:
            start = time.process_time()
            fit = sdrplug.run(method, X, y, select=select)
            seconds, posterior = time.process_time() - start, fit.posterior(new)
            levels = compute_region_levels(posterior, expected)
            yield {
                "simulator": name,
                "select": select,
                "CPU s": seconds,
                "log density": posterior.logpdf(expected).mean(),
                "50% region": np.mean(levels < 0.5),
                "90% region": np.mean(levels < 0.9),
            }


def channels():
    """µs to predict a complete row, and the ratio with 10% of channels missing at random."""
    random = np.random.default_rng(0)
    for name, (X, y) in {"photometry": make_photometry(3000, 0), "Mars-like": make_mars_like(3000)}.items():
        incomplete = np.where(random.random(X.shape) < 0.1, np.nan, X)
        fixed = {"n_components": 50, "n_latent": 0, "max_iter": 5, "tol": 0}
        for label, options in {"K = 50": fixed, "default": {}}.items():
            fit = sdrplug.run("gllim", X, y, **options)
            complete, missing = race(partial(fit.predict, X), partial(fit.predict, incomplete), budget=0.2)
            yield {"data": name, "fit": label, "µs": 1e6 * complete / len(X), "missing": missing / complete}


BENCHMARKS = [posteriors, channels]

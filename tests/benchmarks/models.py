"""Simulated regressions whose central subspace is known."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import sdrplug

TRENDS, CURVES = "sir psvm lqpsvm", "save phd dr"


class Model(NamedTuple):
    """y = response(x1, x2, noise), which depends on the first d columns. `seen_by` can find all of them.

    A method sees a model if, given d at n = 1000 and p = 20, its median subspace distance is below 1.
    """

    d: int
    response: Callable
    seen_by: str


MODELS = {
    "noise": Model(0, lambda a, b, e: e, f"{TRENDS} {CURVES}"),
    "skewed noise": Model(0, lambda a, b, e: np.exp(e), f"{TRENDS} {CURVES}"),
    "x1 + 0.5e": Model(1, lambda a, b, e: a + 0.5 * e, f"{TRENDS} save dr"),
    "exp(x1) + 0.5e": Model(1, lambda a, b, e: np.exp(a) + 0.5 * e, f"{TRENDS} {CURVES}"),
    "x1² + 0.5e": Model(1, lambda a, b, e: a**2 + 0.5 * e, CURVES),
    "cos(1.5 x1) + 0.3e": Model(1, lambda a, b, e: np.cos(1.5 * a) + 0.3 * e, CURVES),
    "I": Model(2, lambda a, b, e: a / (0.5 + (b + 1) ** 2) + 0.2 * e, f"{TRENDS} {CURVES}"),
    "II": Model(2, lambda a, b, e: a * (a + b + 1) + 0.2 * e, f"{TRENDS} phd dr"),
    "x1² + x2² + 0.5e": Model(2, lambda a, b, e: a**2 + b**2 + 0.5 * e, CURVES),
    "x1 x2 + 0.5e": Model(2, lambda a, b, e: a * b + 0.5 * e, CURVES),
    "x1² + x2 + 0.5e": Model(2, lambda a, b, e: a**2 + b + 0.5 * e, "save dr"),
    "x1 + 0.5 exp(x2) e": Model(2, lambda a, b, e: a + 0.5 * np.exp(b) * e, f"{TRENDS} save dr"),
}


def draw(model, n, p, seed, df=None):
    """Normal predictors, or multivariate t with `df` degrees of freedom and variance 1."""
    random = np.random.default_rng([seed, n, p, list(MODELS).index(model)])
    X = random.standard_normal((n, p))
    if df:
        X *= np.sqrt((df - 2) / random.chisquare(df, (n, 1)))
    return X, MODELS[model].response(X[:, 0], X[:, 1], random.standard_normal(n))


def hit_rate(name, model, runs, n=1000, df=None, **options):
    """The share of runs, at p = 10 and 20 in turn, in which the right d is chosen."""
    fits = (
        sdrplug.run(name, *draw(model, n, 10 + 10 * (run % 2), run, df), **options) for run in range(runs)
    )
    return float(np.mean([fit.n_directions == MODELS[model].d for fit in fits]))

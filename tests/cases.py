"""One small problem, and pinned sizes for every built-in method."""

import numpy as np

import sdrplug

LINEAR = ["sir", "save", "phd", "dr", "psvm", "lqpsvm"]
KERNEL = ["ksir", "kpsvm"]
MIXTURES = ["gllim", "sllim"]
FORWARD = ["gpsdr", "mave", "opg", "gp"]
PREDICTORS = ["auto", "boost", "ridge_cv"]
METHODS = LINEAR + KERNEL + MIXTURES + FORWARD + PREDICTORS


def problem(n=240, p=4, seed=0):
    """A trend in x0 and curvature in x1, so that every method has something to find."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((n, p))
    return X, X[:, 0] + 0.7 * (X[:, 1] + 0.5) ** 2 + 0.2 * random.standard_normal(n)


def sizes(name, d=2):
    if name in PREDICTORS:
        return {}
    return {"n_components": 2, "n_latent": 1} if name in MIXTURES else {"n_directions": d}


def pinned(name, X, y, **options):
    return sdrplug.run(name, X, y, **sizes(name) | options)

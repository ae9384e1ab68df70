"""The losses of the principal SVM. Times are in milliseconds, on one thread."""

from functools import partial

import numpy as np

from sdrplug import run
from sdrplug_plugins.svm.loss import LOSSES
from tests.benchmarks.measure import race, two_index


def svm_losses():
    """2000 x 20 and d = 2: psvmSDR's default model, its class-weighted form, and our default."""
    X, y = two_index(2000, 20)
    for name, loss in LOSSES.items():
        fit = partial(run, "psvm", X, n_directions=2, loss=name)
        textbook = {"trend": False} | ({} if loss.regression else {"balance": 0})
        calls = {"default": partial(fit, y), "psvmSDR's model": partial(fit, y, cost=1, n_cuts=9, **textbook)}
        if not loss.regression:
            calls["weighted"] = partial(fit, y > np.median(y), cost=0.5, n_weights=10, **textbook)
        yield {"loss": name, **dict(zip(calls, 1e3 * race(*calls.values(), budget=0.2), strict=True))}


BENCHMARKS = [svm_losses]

"""Timing, memory and data, shared by the benchmarks."""

import time
import tracemalloc

import numpy as np


def race(*contenders, budget=2.0, most=300):
    """Each callable's best time in seconds. They take turns, so that a busy moment hits them alike."""
    best, spent = np.full(len(contenders), np.inf), np.zeros(len(contenders))
    for turn in range(most):
        for k, contender in enumerate(contenders):
            if turn < 2 or spent[k] < budget:
                start = time.perf_counter()
                contender()
                took = time.perf_counter() - start
                best[k], spent[k] = min(best[k], took), spent[k] + took * (turn > 0)
    return best


def peak_megabytes(job):
    """The most memory that Python, NumPy and Numba held for the job at once."""
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def two_index(n, p, seed=0):
    """Normal predictors, and y = x1 / (0.5 + (x2 + 1)²) + noise."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((n, p))
    return X, X[:, 0] / (0.5 + (X[:, 1] + 1) ** 2) + 0.2 * random.standard_normal(n)

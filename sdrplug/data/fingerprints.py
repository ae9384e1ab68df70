"""Hashes of rows, by which copies are found."""

from functools import lru_cache

import numpy as np

from sdrplug.runtime.arrays import Array


def compute_fingerprints(X: Array) -> Array:
    """A 64-bit hash of each row of X: equal for equal rows."""
    bits = (X + 0.0).view(np.uint64)  # adding zero turns -0.0 into 0.0
    bits ^= bits >> np.uint64(32)
    return bits @ _odd_numbers(X.shape[1])


@lru_cache(maxsize=4)
def _odd_numbers(count: int) -> Array:
    halves = np.random.default_rng(0).integers(0, 2**63, count, dtype=np.uint64)
    return halves * np.uint64(2) + np.uint64(1)

"""Tests of whether the rows with large residuals depend on X, as a real tail does and errors do not."""

import numpy as np
from scipy import special

from sdrplug.toolkit import Array

PERMUTATION_COUNT = 1000
MIN_TAIL_SHARE = 0.75  # of the rows must show the dependence, or a real tail would shelter many errors
TEST_LEVEL = 0.002  # low, because errors that are kept cost more than a tail that is lost


def is_extrapolation(predictions: Array, residuals: Array, reference: Array) -> bool:
    """Whether most predictions are extreme among the `reference` ones, on the side of their residuals."""
    signs = np.sign(residuals)[:, None]
    ranks = np.sort(np.mean(signs * reference >= signs * predictions[:, None], axis=1))
    index = int(np.ceil(MIN_TAIL_SHARE * len(ranks))) - 1
    return bool(special.betainc(index + 1, len(ranks) - index, ranks[index]) <= TEST_LEVEL)


def is_concentrated(scores: Array, reference: Array) -> bool:
    """Whether most rows of whitened `scores` (m, d) share a direction or an axis more than random rows do.

    The kernel is u'v + (u'v)² on unit vectors, so that rows which are merely large count for nothing.
    """
    count, pooled = len(scores), np.vstack([scores, reference])
    if count < 2:
        return False
    pooled /= np.maximum(np.linalg.norm(pooled, axis=1, keepdims=True), 1e-300)
    kernel = pooled @ pooled.T
    kernel += kernel**2
    np.fill_diagonal(kernel, 0)
    kernel -= kernel.mean(axis=0)
    kernel -= kernel.mean(axis=1, keepdims=True)
    np.fill_diagonal(kernel, 0)
    subsets = np.tile(np.arange(len(pooled)), (1 + PERMUTATION_COUNT, 1))
    subsets[1:] = np.random.default_rng(0).permuted(subsets[1:], axis=1)
    subsets = subsets[:, :count]
    affinities = kernel[subsets[:, :, None], subsets[:, None]].sum(axis=2)
    statistics = np.quantile(affinities, 1 - MIN_TAIL_SHARE, axis=1)
    return bool(np.mean(statistics >= statistics[0]) <= TEST_LEVEL)

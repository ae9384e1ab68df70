"""Finds rows of collinear X that are corrupt spectra."""

from functools import partial

import numpy as np

from sdrplug import Data
from sdrplug.toolkit import (
    Array,
    compute_principal_axes,
    compute_reciprocals,
    compute_weighted_quantile,
)
from sdrplug_plugins.forward.sampling import draw_sample
from sdrplug_plugins.forward.screening import MIN_COLLINEAR_COLUMNS, is_collinear

MIN_SCREENED_ROWS = 20
MAX_ROUNDS = 4  # each removes the outliers that hid smaller ones
MAX_OUTLIER_FRACTION = 0.1  # more rows are part of the distribution, and count towards its mean
REFERENCE_LEVEL = 0.85  # scales are this quantile, which that many outliers cannot reach
MAX_DISTANCE_RATIO = 40.0
DISTANCE_RIDGE = 1e-3  # smaller principal variances of standardized columns count as this
MAX_DISTANCE_ROWS = 1000


def remove_corrupt_spectra(data: Data, seed: int) -> Data:
    """Drop rows of collinear X that lie far from the others' span, and would take principal components."""
    if data.X.shape[1] < MIN_COLLINEAR_COLUMNS or not data.has_distinct_rows(MIN_SCREENED_ROWS):
        return data
    sample = draw_sample(data, MAX_DISTANCE_ROWS, seed)
    X, kept = sample.X.take(), np.ones(len(sample), bool)
    for _ in range(MAX_ROUNDS):
        shares = kept * sample.weights / (kept @ sample.weights)
        mean = X[kept][0] + shares @ (X - X[kept][0])
        factors = compute_reciprocals(np.sqrt(shares @ (X - mean) ** 2))
        variances, axes = compute_principal_axes((X - mean) * factors, shares, len(X))
        measure = partial(_compute_distances, mean, factors, variances, axes)
        distances = measure(X)
        distances /= np.maximum(1 - shares * (1 + distances), 1e-9)  # as if the row had been left out
        limit = MAX_DISTANCE_RATIO * compute_weighted_quantile(distances, sample.weights, REFERENCE_LEVEL)
        if not (distances[kept] > limit).any():
            break
        kept &= distances <= limit
    if kept.all() or not is_collinear(variances, int(np.count_nonzero(factors))):
        return data
    return remove_rows(data, data.X.collect(measure) > limit)


def _compute_distances(mean: Array, factors: Array, variances: Array, axes: Array, block: Array) -> Array:
    """Squared Mahalanobis distances, with a ridge."""
    standardized = (block - mean) * factors
    squared_scores = np.square(standardized @ axes)
    outside = np.einsum("ij,ij->i", standardized, standardized) - squared_scores.sum(axis=1)
    return np.asarray(squared_scores @ (1 / (variances + DISTANCE_RIDGE)) + outside / DISTANCE_RIDGE)


def remove_rows(data: Data, outlying: Array) -> Data:
    """The other rows; or `data` itself, if there are no outliers or too many, or y would be constant."""
    if not 0 < data.weights @ outlying <= MAX_OUTLIER_FRACTION * data.n:
        return data
    remaining = data.subset(np.flatnonzero(~outlying))
    return remaining if remaining.y_varies else data

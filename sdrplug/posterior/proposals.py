"""Fits a small mixture to each row's weighted draws, for all rows at once."""

import numpy as np

from sdrplug.runtime.arrays import Array

COMPONENT_COUNT = 8
BISECTION_COUNT = 20
MIN_LOG_EXPONENT = -30.0
MIN_VARIANCE_RATIO = 1e-3  # to the previous mixture's, so that a few draws cannot collapse a component


def normalize_weights(log_weights: Array) -> Array:
    """Weights (n, d) that sum to 1 in each row; equal ones in a row of -inf."""
    log_weights = np.maximum(log_weights, -1e300)
    weights = np.exp(log_weights - log_weights.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def temper_weights(log_weights: Array, min_size: float) -> Array:
    """The weights to the largest power in (0, 1] that leaves an effective sample size of `min_size`."""

    def is_sufficient(weights: Array) -> Array:
        return min_size * np.einsum("nd,nd->n", weights, weights) <= 1

    weights = normalize_weights(log_weights)
    rows = np.flatnonzero(~is_sufficient(weights))
    log_weights, low = log_weights[rows], np.full((len(rows), 1), MIN_LOG_EXPONENT)
    high = np.zeros_like(low)
    for _ in range(BISECTION_COUNT):
        middle = (low + high) / 2
        passes = is_sufficient(normalize_weights(np.exp(middle) * log_weights))[:, None]
        low, high = np.where(passes, middle, low), np.where(passes, high, middle)
    weights[rows] = normalize_weights(np.exp(low) * log_weights)
    return weights


def fit_mixtures(
    draws: Array, weights: Array, metric: Array, point_count: int, iteration_count: int
) -> tuple[Array, Array, Array]:
    """The shares (n, C), means (n, C, L) and covariances (n, C, L, L) of Gaussian mixtures, by EM.

    draws: (n, d, L), from which `point_count` are resampled by `weights` (n, d). metric: (n, L, L), a typical
    component's covariance so far; in it, separate modes are far apart.
    """
    (n, _, L), levels = draws.shape, (np.arange(point_count) + 0.5) / point_count
    index = np.array([np.searchsorted(row, levels) for row in np.cumsum(weights, axis=1)])
    points = np.take_along_axis(draws, index[..., None], axis=1).transpose(0, 2, 1)
    origin, root = points.mean(axis=2, keepdims=True), np.linalg.cholesky(metric)
    points = np.linalg.inv(root) @ (points - origin)
    sizes = 1 / (np.einsum("nd,nd->n", weights, weights) + 1 / point_count)
    prior_share = ((L + 2) / sizes)[:, None, None, None]  # of the pooled covariance, in each component's
    responsibilities = _partition_points(points)
    for iteration in range(iteration_count):
        responsibilities += 1e-12
        counts = responsibilities.sum(axis=2)
        means = responsibilities @ points.transpose(0, 2, 1) / counts[..., None]
        gaps = points[:, None] - means[..., None]
        scatters = (responsibilities[:, :, None] * gaps) @ gaps.transpose(0, 1, 3, 2) / point_count
        pooled, shares = (
            scatters.sum(axis=1, keepdims=True) + MIN_VARIANCE_RATIO * np.eye(L),
            counts / point_count,
        )
        covariances = (scatters + prior_share * pooled) / (shares[..., None, None] + prior_share)
        if iteration + 1 < iteration_count:
            roots = np.linalg.cholesky(covariances)
            gaps = np.linalg.inv(roots) @ gaps
            heights = np.log(shares) - np.log(roots.diagonal(0, 2, 3)).sum(axis=2)
            logs = heights[..., None] - np.einsum("nclm,nclm->ncm", gaps, gaps) / 2
            responsibilities = np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), -50))
            responsibilities /= responsibilities.sum(axis=1, keepdims=True)
    transposed = root.transpose(0, 2, 1)
    means = origin.reshape(n, 1, L) + means @ transposed
    return shares, means, root[:, None] @ covariances @ transposed[:, None]


def _partition_points(points: Array) -> Array:
    """One-hot labels (n, C, m) of points (n, L, m), by the nearest of farthest-first centers."""
    distances, index = [], np.square(points).sum(axis=1).argmin(axis=1)
    for _ in range(COMPONENT_COUNT):
        centers = np.take_along_axis(points, index[:, None, None], axis=2)
        distances.append(np.square(points - centers).sum(axis=1))
        index = np.min(distances, axis=0).argmax(axis=1)
    return (np.argmin(distances, axis=0)[:, None] == np.arange(COMPONENT_COUNT)[:, None]).astype(np.float64)

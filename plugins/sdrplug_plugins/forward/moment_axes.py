"""The directions in which some values have a trend or curvature: starts for the iterative methods."""

import numpy as np

from sdrplug.toolkit import Array

CURVATURE_WEIGHT = 0.4  # a second moment has twice the variance of a first, and r times as many entries


def sum_moments(Z: Array, values: Array, counts: Array) -> tuple[Array, ...]:
    """Return the sums that `find_moment_axes` needs, for values (k, n) with a last row of ones added.

    Second moments are those of rows scaled towards a common length, so that outliers in Z do not dominate.
    """
    weights = np.vstack([values, np.ones(len(Z))]) * counts
    bounded = Z / np.sqrt((2 + np.einsum("ij,ij->i", Z, Z)) / (2 + Z.shape[1]))[:, None]
    seconds = np.array([(bounded.T * row) @ bounded for row in weights])
    return weights.sum(axis=1), (weights[:-1] * values).sum(axis=1), weights @ Z, seconds


def find_moment_axes(sums: tuple[Array, ...], prior_scales: Array, known: Array) -> tuple[Array, Array]:
    """Return the decreasing strengths of the directions (r, r) in which the values vary, and those.

    They are the eigenvectors of Σ_k (m m' + M²), with m = cov(v_k, z) and M = cov(v_k, z z') for standardized
    v_k. The span of the orthonormal `known` (r, d) is removed from z.
    """
    totals, squares, firsts, seconds = (total / sums[0][-1] for total in sums)
    means = totals[:-1, None]
    deviations = np.sqrt(np.maximum(squares[:, None] - means**2, 0)) + 1e-9
    remainder = (np.eye(len(known)) - known @ known.T) * prior_scales
    trends = (firsts[:-1] - means * firsts[-1]) / deviations @ remainder
    curvatures = (
        remainder.T @ ((seconds[:-1] - means[:, None] * seconds[-1]) / deviations[:, None]) @ remainder
    )
    curvatures = curvatures.reshape(-1, len(known))
    strengths, axes = np.linalg.eigh(trends.T @ trends + CURVATURE_WEIGHT * curvatures.T @ curvatures)
    return strengths[::-1], prior_scales[:, None] * axes[:, ::-1]

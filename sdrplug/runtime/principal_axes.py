"""Principal components of rows in memory."""

import numpy as np

from sdrplug.runtime.arrays import Array


def compute_principal_axes(X: Array, shares: Array, max_count: int) -> tuple[Array, Array]:
    """The leading variances and axes (p, m) of centered rows X, from the smaller of its two Gram matrices."""
    weighted = np.sqrt(shares)[:, None] * X
    wide = X.shape[1] > len(X)
    values, vectors = np.linalg.eigh(weighted @ weighted.T if wide else weighted.T @ weighted)
    count = max(1, min(max_count, int(np.count_nonzero(values > 1e-13 * values[-1]))))
    values, vectors = values[: -count - 1 : -1], vectors[:, : -count - 1 : -1]
    if not wide:
        return values, np.ascontiguousarray(vectors)
    if not values[0] > 0:
        return values, np.eye(X.shape[1], 1)
    axes = weighted.T @ (vectors / np.sqrt(values))  # nearly orthonormal: one Cholesky step finishes that
    return values, axes @ np.linalg.inv(np.linalg.cholesky(axes.T @ axes)).T

"""Distances between subspaces."""

from typing import Any

import numpy as np

from sdrplug.runtime.arrays import Array


def subspace_distance(A: Any, B: Any) -> float:
    """The Frobenius distance between the projections onto the columns of A and of B.

    It is 0 for equal subspaces, and sqrt(d_A + d_B) for orthogonal ones. A vector is one column.
    """
    first, second = _orthonormal(A), _orthonormal(B)
    if len(first) != len(second):
        raise ValueError(
            f"The subspaces must lie in one space, but have {len(first)} and {len(second)} rows."
        )
    overlap = first.T @ second
    # The residuals keep their accuracy near 0, where d_A + d_B - 2 |overlap|² would not.
    return float(
        np.hypot(np.linalg.norm(second - first @ overlap), np.linalg.norm(first - second @ overlap.T))
    )


def _orthonormal(columns: Any) -> Array:
    matrix = np.asarray(columns, dtype=np.float64)
    if matrix.ndim not in (1, 2) or not np.isfinite(matrix).all():
        raise ValueError("A subspace must be given as a finite vector, or matrix of columns.")
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    left, values, _ = np.linalg.svd(
        matrix / np.maximum(np.abs(matrix).max(axis=0), 1e-300), full_matrices=False
    )
    return left[:, values > 1e-14 * values.max(initial=0)]

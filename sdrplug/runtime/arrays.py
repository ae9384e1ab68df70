"""Array aliases, and the few array operations that NumPy lacks."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Index: TypeAlias = NDArray[np.intp]


def view_read_only(array: Array) -> Array:
    """A read-only view. Numba compiles again for each flavour of array, so blocks always come in this one."""
    view = array.view()
    view.setflags(write=False)
    return view


def compute_weighted_quantile(values: Array, weights: Array, levels: float | Array) -> Array:
    """The smallest of values (n,) whose cumulative share of the weight reaches each level."""
    order = np.argsort(values)
    cumulative = np.cumsum(weights[order])
    # The slack keeps rounding from deciding a level that falls exactly between two rows.
    places = np.searchsorted(cumulative, np.multiply(levels, cumulative[-1] * (1 - 1e-12)))
    return values[order[np.minimum(places, len(values) - 1)]]


def compute_peak_signs(columns: Array) -> Array:
    """The sign that makes each column's largest entry positive."""
    return np.copysign(1.0, columns[np.abs(columns).argmax(axis=0), np.arange(columns.shape[1])])


def compute_principal_scores(
    columns: Array, shares: Array, min_variance: float, min_ratio: float = 0.0
) -> Array:
    """The uncentered principal components, orthonormal under `shares`, by increasing variance.

    Those kept have a variance above both `min_variance` and `min_ratio` times the largest.
    """
    variances, axes = np.linalg.eigh((shares * columns.T) @ columns)
    kept = variances > max(min_variance, min_ratio * variances.max(initial=0.0))
    return ((axes[:, kept] / np.sqrt(variances[kept])).T @ columns.T).T  # contiguous columns

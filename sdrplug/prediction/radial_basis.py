"""Gaussian radial basis functions, for link functions and kernel features."""

from collections.abc import Callable

import numpy as np

from sdrplug.runtime.arrays import Array
from sdrplug.runtime.vector_math import apply_exp

CACHED_FLOATS = 2**16


class RadialBasis:
    """exp(-γ |x - c|²) for each of the centers c (m, d)."""

    def __init__(self, centers: Array, gamma: float) -> None:
        lengths = np.einsum("ij,ij->i", centers, centers)
        # The exponents are one product: (x, |x|², 1) @ this.
        self._matrix = -gamma * np.vstack([-2 * centers.T, np.ones_like(lengths), lengths])

    def __call__(self, points: Array) -> Array:
        """The basis functions' values (n, m) at points (n, d)."""
        return apply_exp(_extend_points(points) @ self._matrix)

    def combine(self, points: Array, coefficients: Array) -> Array:
        """self(points) @ coefficients, without holding all the values."""
        return combine_features(
            lambda part: apply_exp(part @ self._matrix), _extend_points(points), coefficients
        )


def combine_features(features: Callable[[Array], Array], rows: Array, coefficients: Array) -> Array:
    """features(rows) @ coefficients, a few rows at a time, so that the features stay in cache."""
    out = np.empty((len(rows), coefficients.shape[1]))
    height = max(64, CACHED_FLOATS // (len(coefficients) + 1))
    for start in range(0, len(rows), height):
        np.matmul(features(rows[start : start + height]), coefficients, out=out[start : start + height])
    return out


def select_centers(points: Array, count: int) -> Array:
    """Up to `count` standardized points: the most central, then each the farthest from those before."""
    lengths = np.einsum("ij,ij->i", points, points)
    distances, index = np.full(len(points), np.inf), int(lengths.argmin())
    extended = np.ascontiguousarray(_extend_points(points).T)
    probes = np.column_stack([-2 * points, np.ones(len(points)), lengths])
    chosen: list[int] = []
    while len(chosen) < count and distances[index] > 1e-6:
        chosen.append(index)
        np.minimum(distances, probes[index] @ extended, out=distances)
        index = int(distances.argmax())
    return points[chosen]


def _extend_points(points: Array) -> Array:
    out = np.ones((len(points), points.shape[1] + 2))
    out[:, :-2], out[:, -2] = points, np.einsum("ij,ij->i", points, points)
    return out

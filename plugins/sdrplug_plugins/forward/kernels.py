"""The radial kernels of the exact Gaussian processes."""

import numpy as np

from sdrplug import kernel
from sdrplug.toolkit import Array, RadialBasis, combine_features

# Subtracting half a float's bits from this gives its inverse square root to 3.5%.
INVERSE_ROOT_BITS = 0x5FE6EB50C7B537A9


@kernel
def apply_multiquadric(squares: Array) -> Array:
    """Replace each x of a matrix by (1 + |x|)^(-1/2), to rounding error, without a root or a division."""
    flat = squares.reshape(-1)
    for i in range(len(flat)):
        value = 1 + abs(flat[i])
        root = np.int64(INVERSE_ROOT_BITS - (np.float64(value).view(np.int64) >> 1)).view(np.float64)
        for _ in range(2):  # each step raises the error to the fourth power
            error = 1 - value * root * root
            root += root * error * (0.5 + error * (0.375 + 0.3125 * error))
        flat[i] = root
    return squares


class MultiquadricBasis:
    """The inverse multiquadric kernel (1 + r²)^(-1/2) at centers (m, d): a mixture of all length scales."""

    def __init__(self, centers: Array) -> None:
        # The squared distances are one product: (x, |x|², 1) @ this.
        self._matrix = np.vstack(
            [-2 * centers.T, np.ones(len(centers)), np.einsum("ij,ij->i", centers, centers)]
        )

    def __call__(self, points: Array) -> Array:
        """Return the kernel's values (n, m) at points (n, d)."""
        lengths = np.einsum("ij,ij->i", points, points)
        return apply_multiquadric(np.column_stack([points, lengths, np.ones(len(points))]) @ self._matrix)

    def combine(self, points: Array, coefficients: Array) -> Array:
        """Return self(points) @ coefficients, without holding all the values."""
        return combine_features(self, points, coefficients)


def evaluate_kernel(name: str, first: Array, second: Array) -> tuple[Array, Array]:
    """Return k(r) and the slope -k'(r) / r, both (n, m), at the distances r between two sets of points.

    name: "gaussian", exp(-r² / 2), or "multiquadric".
    """
    if name == "gaussian":
        values = RadialBasis(second, 0.5)(first)
        return values, values.copy()
    values = MultiquadricBasis(second)(first)
    slopes = values * values
    slopes *= values
    return values, slopes

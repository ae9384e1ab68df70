"""The compiled loops of local linear regression.

A row (z, t) has the products [1, z, t, z t', lower triangle of z z'], with matrices listed by rows. Their
kernel-weighted sums, one row for each neighborhood, come from one matrix product.
"""

import numpy as np

from sdrplug import kernel
from sdrplug.toolkit import Array


@kernel
def compute_products(Z: Array, targets: Array, weights: Array, with_squares: bool) -> Array:
    """Return the weighted products of each row of Z (n, r) and targets (n, L); z z' only `with_squares`."""
    (n, r), L = Z.shape, targets.shape[1]
    products = np.empty((n, 1 + r + L + r * L + with_squares * r * (r + 1) // 2))
    for i in range(n):
        row, index = products[i], 1 + r + L + r * L
        row[0] = weights[i]
        for k in range(L):
            row[1 + r + k] = weights[i] * targets[i, k]
        for a in range(r):
            row[1 + a] = value = weights[i] * Z[i, a]
            for k in range(L):
                row[1 + r + L + a * L + k] = value * targets[i, k]
            for b in range(a + 1 if with_squares else 0):
                row[index + b] = value * Z[i, b]
            index += a + 1
    return products


@kernel
def compute_cross_covariances(sums: Array, r: int, L: int) -> Array:
    """Return each neighborhood's cov(z, t), (m, r, L)."""
    cross = np.empty((len(sums), r, L))
    for j in range(len(sums)):
        row, inverse_mass = sums[j], 1 / sums[j, 0]
        for a in range(r):
            mean = row[1 + a] * inverse_mass
            for k in range(L):
                cross[j, a, k] = (row[1 + r + L + a * L + k] - mean * row[1 + r + k]) * inverse_mass
    return cross


@kernel
def compute_covariances(sums: Array, penalties: Array) -> Array:
    """Return each neighborhood's cov(z) + diag(penalties) / mass, (m, r, r)."""
    r = len(penalties)
    covariances = np.empty((len(sums), r, r))
    for j in range(len(sums)):
        row, inverse_mass, index = sums[j], 1 / sums[j, 0], sums.shape[1] - r * (r + 1) // 2
        for a in range(r):
            mean = row[1 + a] * inverse_mass
            for b in range(a + 1):
                value = (row[index + b] - mean * row[1 + b]) * inverse_mass
                covariances[j, a, b] = covariances[j, b, a] = value
            covariances[j, a, a] += penalties[a] * inverse_mass
            index += a + 1
    return covariances


@kernel
def solve_systems(matrices: Array, right_sides: Array) -> Array:
    """Return the solutions (m, r, L) of positive definite systems (m, r, r), by Cholesky."""
    m, r, L = right_sides.shape
    solutions, lower, inverses = np.empty((m, r, L)), np.empty((r, r)), np.empty(r)
    for j in range(m):
        for a in range(r):
            for b in range(a + 1):
                value = matrices[j, a, b]
                for c in range(b):
                    value -= lower[a, c] * lower[b, c]
                if a == b:
                    inverses[a] = 1 / np.sqrt(value)
                lower[a, b] = value * inverses[b]
        for k in range(L):
            for a in range(r):
                value = right_sides[j, a, k]
                for b in range(a):
                    value -= lower[a, b] * solutions[j, b, k]
                solutions[j, a, k] = value * inverses[a]
            for a in range(r - 1, -1, -1):
                value = solutions[j, a, k]
                for b in range(a + 1, r):
                    value -= lower[b, a] * solutions[j, b, k]
                solutions[j, a, k] = value * inverses[a]
    return solutions

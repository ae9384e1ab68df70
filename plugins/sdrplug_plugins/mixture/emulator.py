"""A smooth emulator of X given y, which draws synthetic training rows.

A mixture of linear maps follows a curved simulator only with many small components, and those have too few
rows. Local polynomials learn the same surface from far larger neighbourhoods, and can then supply the rows.
"""

from itertools import combinations_with_replacement
from math import comb
from typing import NamedTuple

import numpy as np

from sdrplug.toolkit import Array, Index
from sdrplug_plugins.mixture import loops

ROWS_PER_CELL = 100  # a cell's residuals must show the shape of its noise
MAX_CELLS = 128
DEGREES = (1, 2, 3, 4, 5)
MAX_TERMS = 130  # bounds the cost of a cell: degree 5 for 4 targets, and 2 for 14
ROWS_PER_TERM = 7  # the variance of a fitted value is then a small part of the noise
JITTER = 0.7  # of a cell's radius: enough to smooth over the accidents of the sample of y


class Cell(NamedTuple):
    """X ≈ polynomial((u - center) / radius) @ coefficients near `center`, where u is the warped y."""

    center: Array
    radius: float
    degree: int
    coefficients: Array
    residuals: Array  # leave-one-out, of the cell's own rows


def expand_polynomial(points: Array, degree: int) -> Array:
    """All monomials (b, terms) of points (b, L), up to a total degree."""
    columns: dict[tuple[int, ...], Array] = {(): np.ones(len(points))}
    for order in range(1, degree + 1):
        for term in combinations_with_replacement(range(points.shape[1]), order):
            columns[term] = columns[term[:-1]] * points[:, term[-1]]
    return np.array(list(columns.values())).T


def fit_cell(X: Array, points: Array, weights: Array, own: Index) -> Cell:
    """The local polynomial whose leave-one-out residuals at the rows `own` have the least volume."""
    center, L = points[own].mean(axis=0), points.shape[1]
    distances = np.square(points - center).sum(axis=1)
    order = np.argsort(distances)
    order = np.concatenate([own, order[np.isin(order, own, invert=True)]])
    ridge = 1e-12 * np.eye(X.shape[1])  # X is standardized
    candidates = []
    for degree in DEGREES:
        term_count = comb(L + degree, degree)
        if degree > 1 and (term_count > MAX_TERMS or ROWS_PER_TERM * term_count > len(X)):
            break
        near = order[: max(ROWS_PER_TERM * term_count, 3 * len(own))]
        radius = float(np.sqrt(1.01 * distances[near].max())) or 1.0
        kernel = weights[near] * (1 - distances[near] / radius**2) ** 1.5
        design = expand_polynomial((points[near] - center) / radius, degree)
        inverse = loops.inverse_cholesky(((kernel * design.T) @ design)[None])[0]
        coefficients = inverse.T @ (inverse @ ((kernel * design.T) @ X[near]))
        leverages = kernel[: len(own)] * np.square(design[: len(own)] @ inverse.T).sum(axis=1)
        residuals = (X[own] - design[: len(own)] @ coefficients) / np.maximum(1 - leverages, 0.1)[:, None]
        volume = np.linalg.slogdet(residuals.T @ residuals + ridge)[1]
        candidates.append((volume, Cell(center, radius, degree, coefficients, residuals)))
    return min(candidates, key=lambda candidate: candidate[0])[1]


def draw_synthetic_rows(
    X: Array, y: Array, weights: Array, row_count: int, random: np.random.Generator
) -> tuple[Array, Array]:
    """Rows (X, y) from a smoothed bootstrap of y, the emulator, and resampled local residuals."""
    low, high = y.min(axis=0), y.max(axis=0)

    def warp(values: Array) -> Array:
        """Chebyshev's spacing: simulators are often singular at the limits of their parameters."""
        return np.arcsin(0.999 * (2 * values - high - low) / (high - low))

    points, cell_count = warp(y), int(np.clip(len(y) // ROWS_PER_CELL, 1, MAX_CELLS))
    labels = loops.k_means(points.T.copy(), weights, random.random(cell_count), 3)
    labels = np.unique(labels, return_inverse=True)[1]
    members = [np.flatnonzero(labels == label) for label in range(labels.max() + 1)]
    cells = [fit_cell(X, points, weights, own) for own in members]

    sources = random.choice(len(y), row_count, p=weights / weights.sum())
    radii = np.array([y[own].std(axis=0) for own in members])[labels[sources]]
    new_y = y[sources] + JITTER * radii * random.standard_normal(radii.shape)
    new_y = high - np.abs((new_y - low) % (2 * (high - low)) - (high - low))  # reflected at the limits
    new_points, new_X = warp(new_y), np.empty((row_count, X.shape[1]))
    centers = np.array([cell.center for cell in cells])
    norms = np.square(centers).sum(axis=1)
    chunks = np.array_split(new_points, row_count // 4096 + 1)
    nearest = np.concatenate([(norms - 2 * chunk @ centers.T).argmin(axis=1) for chunk in chunks])
    for label, (cell, own) in enumerate(zip(cells, members, strict=True)):
        rows, shares = np.flatnonzero(nearest == label), weights[own] / weights[own].sum()
        design = expand_polynomial((new_points[rows] - cell.center) / cell.radius, cell.degree)
        noise = (cell.residuals - shares @ cell.residuals)[random.choice(len(own), len(rows), p=shares)]
        new_X[rows] = design @ cell.coefficients + noise
    return new_X, new_y

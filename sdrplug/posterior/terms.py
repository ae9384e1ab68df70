"""The sparse form of a posterior: only the components that have weight in each row."""

from typing import NamedTuple

import numpy as np

from sdrplug.posterior.student import cap_df, compute_log_peak
from sdrplug.runtime.arrays import Array, Index


class Terms(NamedTuple):
    """M terms t(locations, stretches * shapes[shape_index], df), listed row by row. No row is empty."""

    rows: Index  # (M,), non-decreasing from 0
    weights: Array  # (M,)
    locations: Array  # (M, L)
    stretches: Array  # (M,)
    df: Array  # (M,)
    shape_index: Index  # (M,)
    shapes: Array  # (S, L, L)

    @property
    def offsets(self) -> Index:
        """(n + 1,): row i has the terms offsets[i]:offsets[i + 1]."""
        return compute_offsets(self.rows)

    @property
    def scale_matrices(self) -> Array:
        """(M, L, L)"""
        return self.stretches[:, None, None] * self.shapes[self.shape_index]

    @property
    def scales(self) -> Array:
        """(M, L): the square roots of the diagonals of `scale_matrices`."""
        return np.sqrt(self.stretches[:, None] * self.shapes.diagonal(0, 1, 2)[self.shape_index])

    def take(self, index: Index) -> "Terms":
        """Some terms, possibly repeated."""
        return Terms._make([*(values[index] for values in self[:-1]), self.shapes])

    def build_table(self, log_masses: Array | float = 0.0) -> Array:
        """What the density kernels read, (M, 2 + L + L²): log height, df, location, inverse Cholesky factor.

        log_masses: the log of each term's probability within the bounds, by which it is normalized.
        """
        (count, L), roots = self.locations.shape, np.linalg.cholesky(self.shapes)
        log_determinants = np.log(roots.diagonal(0, 1, 2)).sum(axis=1)[self.shape_index]
        log_determinants += L / 2 * np.log(self.stretches)
        table = np.empty((count, 2 + L + L * L))
        table[:, 0] = np.log(self.weights) - log_masses + compute_log_peak(self.df, L) - log_determinants
        table[:, 1], table[:, 2 : 2 + L] = cap_df(self.df), self.locations
        inverses = np.linalg.inv(roots).reshape(-1, L * L)
        np.divide(inverses[self.shape_index], np.sqrt(self.stretches)[:, None], out=table[:, 2 + L :])
        return table


def compute_offsets(rows: Index) -> Index:
    """For non-decreasing row indexes: row i has the entries offsets[i]:offsets[i + 1]."""
    return np.searchsorted(rows, np.arange(rows[-1] + 2))


def select_terms(
    weights: Array, locations: Array, stretches: Array, shapes: Array, df: Array, min_weight: float
) -> Terms:
    """The terms of a `Posterior`'s fields whose weight exceeds `min_weight`. Rows of NaN are skipped."""
    selected = weights > min_weight
    rows, components = np.nonzero(selected)
    if shapes.ndim == 4:
        shapes, shape_index = shapes[selected], np.arange(len(rows))
    else:
        used = selected.any(axis=0)
        shapes, shape_index = shapes[used], (np.cumsum(used) - 1)[components]
    return Terms(
        (np.cumsum(selected.any(axis=1)) - 1)[rows],
        weights[selected],
        locations[rows, components],
        stretches[selected],
        np.broadcast_to(df, weights.shape)[selected],
        shape_index,
        shapes,
    )


def combine_moments(rows: Index, weights: Array, means: Array, covariances: Array) -> tuple[Array, Array]:
    """Each row's mean (n, L) and covariance (n, L, L), from those of its terms."""
    starts = compute_offsets(rows)[:-1]
    weights = weights / np.add.reduceat(weights, starts)[rows]
    mean = np.add.reduceat(weights[:, None] * means, starts)
    gaps = means - mean[rows]
    second_moments = covariances + gaps[:, :, None] * gaps[:, None]
    return mean, np.add.reduceat(weights[:, None, None] * second_moments, starts)

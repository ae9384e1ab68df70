"""Weighted ridge regression for many penalties at once, with its leave-one-out error."""

from typing import NamedTuple

import numpy as np

from sdrplug.runtime.arrays import Array, Index

MAX_RESIDUAL_COLUMNS = 32  # held at once
BLOCK_ROWS = 256  # a temporary of this height stays in cache


class RidgeSolution(NamedTuple):
    linear_coefficients: Array  # (1 + d, L): the intercept, then those of the unpenalized columns
    coefficients: Array  # (m, L)
    residuals: Array  # (n, L), each row's as if it had been left out


class RidgePath:
    """Minimizes Σ_i share_i |t_i - a'(1, linear_i) - b'features_i|² + penalty |b|², from one decomposition.

    features: (n, m), which is overwritten. shares: (n,), positive and summing to 1. linear: (n, d) columns
    that are not penalized. With `groups`, a row is left out together with its group; that is exact where a
    group's rows are copies, and conservative where they are not.
    """

    def __init__(
        self,
        features: Array,
        shares: Array,
        penalties: Array,
        linear: Array | None = None,
        groups: Index | None = None,
    ) -> None:
        self.roots = np.sqrt(shares)[:, None]
        design = self.roots if linear is None else np.hstack([self.roots, self.roots * linear])
        left, singular_values, right = np.linalg.svd(design, full_matrices=False)
        rank = np.count_nonzero(singular_values > 1e-10 * singular_values[0])
        self._axes, self._solver = left[:, :rank], right[:rank].T / singular_values[:rank]
        self._overlap = self._remove_linear_part(features)
        variances, self._rotation = np.linalg.eigh(features.T @ features)
        self._scores, self._variances = features @ self._rotation, np.maximum(variances, 0)
        self._gains = 1 / (self._variances[:, None] + penalties)
        linear_leverages = np.einsum("ij,ij->i", self._axes, self._axes)[:, None]
        leverages = linear_leverages + np.square(self._scores, out=features) @ self._gains
        self.degrees_of_freedom = leverages.sum(axis=0)
        if groups is not None:
            leverages = np.maximum(leverages, self._compute_group_leverages(groups))
        self._inflations = 1 / np.maximum(1 - leverages, 1e-6)

    def compute_errors(self, targets: Array) -> Array:
        """For each penalty, the weighted mean of the squared leave-one-out residuals, summed over targets."""
        remainder, (n, L), count = targets.copy(), targets.shape, self._gains.shape[1]
        self._remove_linear_part(remainder)
        cross, errors = remainder.T @ self._scores, np.empty(count)
        for batch in np.array_split(np.arange(count), min(count, 1 + count * L // MAX_RESIDUAL_COLUMNS)):
            coefficients = np.vstack(self._gains.T[batch, None] * cross)
            residuals = (coefficients @ self._scores.T).reshape(len(batch), L, n)
            residuals -= remainder.T
            errors[batch] = np.einsum("pln,pln,np->p", residuals, residuals, self._inflations[:, batch] ** 2)
        return errors

    def compute_variances(self, features: Array, linear: Array) -> Array:
        """For each penalty, the penalized part's variance summed over new rows, per unit of noise / n."""
        design = np.hstack([np.ones((len(linear), 1)), linear])
        scores = (features - design @ self._overlap) @ self._rotation
        return (np.square(scores).sum(axis=0) * self._variances) @ self._gains**2

    def solve_targets(self, targets: Array, penalty_index: int) -> RidgeSolution:
        """The coefficients and leave-one-out residuals for targets (n, L), at one of the penalties."""
        remainder = targets.copy()
        linear_coefficients = self._remove_linear_part(remainder)
        rotated = self._gains[:, penalty_index, None] * (self._scores.T @ remainder)
        residuals = (remainder - self._scores @ rotated) * self._inflations[:, penalty_index, None]
        coefficients = self._rotation @ rotated
        return RidgeSolution(
            linear_coefficients - self._overlap @ coefficients, coefficients, residuals / self.roots
        )

    def _remove_linear_part(self, columns: Array) -> Array:
        """Replace columns by their weighted residuals on (1, linear), and return their coefficients."""
        columns *= self.roots
        projections = self._axes.T @ columns
        for start in range(0, len(columns), BLOCK_ROWS):
            columns[start : start + BLOCK_ROWS] -= self._axes[start : start + BLOCK_ROWS] @ projections
        return self._solver @ projections

    def _compute_group_leverages(self, groups: Index) -> Array:
        """The change in each row's fitted value if its whole group's targets rise by 1, (n, penalties)."""
        _, codes = np.unique(groups, return_inverse=True)
        columns = np.hstack([self._axes, self._scores])
        order = np.argsort(codes, kind="stable")
        starts = np.searchsorted(codes[order], np.arange(codes.max() + 1))
        columns *= np.add.reduceat((self.roots * columns)[order], starts)[codes] / self.roots
        rank = self._axes.shape[1]
        return columns[:, :rank].sum(axis=1, keepdims=True) + columns[:, rank:] @ self._gains

"""A posterior that is represented by weighted draws."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sdrplug.posterior.distribution import Posterior
from sdrplug.record import lazy
from sdrplug.runtime.arrays import Array, Index, compute_weighted_quantile


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RefinedPosterior(Posterior):
    """Importance-weighted draws (n, d, L), with `draw_weights` (n, d) that sum to 1 in each row.

    Moments, quantiles and samples come from the draws. Densities and modes come from the inherited fields,
    a Gaussian mixture fitted to the draws.
    """

    draws: Array
    draw_weights: Array

    @property
    def effective_sample_size(self) -> Array:
        """(n,): the number of independent draws that each row's are worth; 0 if the row is NaN."""
        return np.nan_to_num(1 / np.einsum("nd,nd->n", self.draw_weights, self.draw_weights))

    @lazy
    def mean(self) -> Array:
        """(n, L)"""
        return np.einsum("nd,ndl->nl", self.draw_weights, self.draws)

    @property
    def covariance(self) -> Array:
        """(n, L, L)"""
        gaps = self.draws - self.mean[:, None]
        return (self.draw_weights[:, None] * gaps.transpose(0, 2, 1)) @ gaps

    def _compute_quantiles(self, levels: list[float]) -> Array:
        result = np.full((*self.mean.shape, len(levels)), np.nan)
        for row, target in np.argwhere(~np.isnan(self.mean)):
            values = self.draws[row, :, target]
            result[row, target] = compute_weighted_quantile(values, self.draw_weights[row], np.array(levels))
        return result

    def _draw_samples(self, count: int, seed: int) -> Array:
        random, result = np.random.default_rng(seed), np.full((len(self), count, self.draws.shape[2]), np.nan)
        for row in np.flatnonzero(self.effective_sample_size):
            result[row] = random.choice(self.draws[row], count, p=self.draw_weights[row])
        return result

    def _take_fields(self, rows: Index | slice) -> dict[str, Any]:
        return super()._take_fields(rows) | {
            "draws": self.draws[rows],
            "draw_weights": self.draw_weights[rows],
        }

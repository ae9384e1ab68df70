"""z-scores that allow for skewness: a shifted lognormal through each column's median and outer octiles."""

from typing import NamedTuple

import numpy as np

from sdrplug.toolkit import Array, compute_reciprocals

OCTILES = np.array(
    [0.125, 0.5, 0.875]
)  # gross errors in up to an eighth of the rows on each side spare these
OCTILE_Z = 1.15  # the normal quantile of 7/8
MAX_Z = 4.5  # a normal value passes this once in 150,000
MAX_SKEW_RATIO = 100.0  # keeps the scores finite where the shorter side has no length


class RobustScale(NamedTuple):
    """For each column: its median, the distance to its farther octile, and that over the nearer's."""

    medians: Array
    spreads: Array
    ratios: Array
    signs: Array  # of the longer side

    @classmethod
    def from_octiles(cls, octiles: Array, min_spread: float = 0.0, min_ratio: float = 1.0) -> "RobustScale":
        """octiles: (3, columns). A column whose ratio is at most `min_ratio` counts as symmetric."""
        lower, upper = np.maximum(np.diff(octiles, axis=0), min_spread)
        spreads = np.maximum(lower, upper)
        ratios = spreads * compute_reciprocals(np.maximum(np.minimum(lower, upper), spreads / MAX_SKEW_RATIO))
        signs = np.where(upper >= lower, 1.0, -1.0)
        return cls(octiles[1], spreads, np.where(ratios > min_ratio, ratios, 1.0), signs)

    def compute_scores(self, values: Array) -> Array:
        """The z-scores of values (n, columns): logarithmic on a longer side up to MAX_Z, elsewhere linear."""
        scores = values - self.medians
        scores *= OCTILE_Z * compute_reciprocals(self.spreads)
        if (skewed := self.ratios > 1 + 1e-9).any():
            signs, ratios = self.signs[skewed], self.ratios[skewed]
            linear, slopes = signs * scores[:, skewed], np.log(ratios) / OCTILE_Z
            growth, limits = (ratios - 1) / OCTILE_Z * np.maximum(linear, 0), np.expm1(slopes * MAX_Z)
            logs = np.log1p(np.minimum(growth, limits)) + np.maximum(growth - limits, 0) / (1 + limits)
            scores[:, skewed] = signs * (logs / slopes + np.minimum(linear, 0))
        return scores

"""The slices as a basis of functions of y, from which the tests of the sliced methods are built."""

from functools import partial
from typing import NamedTuple

import numpy as np

from sdrplug.runtime.arrays import Array, Index
from sdrplug.spectral.sample import Sample
from sdrplug.spectral.score_test import has_complex_design, multiply_columns, sum_unit_scores

BLOCK_ROW_COUNT = 4096


class SliceBasis(NamedTuple):
    """Centered, scaled slice indicators e (H,), such that E[z e_h] = sqrt(f_h) m_h.

    With strata, each indicator is centered within its stratum.
    """

    probabilities: Array  # (H,): each slice's share of the rows
    shares: Array  # (H,): f, which is less than that if there are several partitions
    strata: Index  # (H,)
    partition_count: int

    @classmethod
    def from_sample(cls, sample: Sample, n_slices: int | None, default: int) -> tuple["SliceBasis", Index]:
        """The basis of `sample.slice_means(n_slices, default)`, and each row's slices (n, partitions)."""
        partitions = sample.get_partitions(n_slices, default)
        if len(partitions) == 1:
            labels, shares = partitions[0]
            strata = sample.slice_strata + np.zeros(len(shares), np.intp)
            return cls(shares, shares, strata, 1), labels[:, None]
        counts, shares = (
            [len(part.shares) for part in partitions],
            np.hstack([part.shares for part in partitions]),
        )
        labels = np.column_stack([part.labels for part in partitions]) + np.cumsum([0, *counts[:-1]])
        probabilities = np.hstack([part.shares / part.shares.sum() for part in partitions])
        return cls(probabilities, shares, np.zeros(len(shares), np.intp), len(partitions)), labels

    @property
    def df(self) -> int:
        """The number of linearly independent functions."""
        return len(self.shares) - self.partition_count - int(self.strata.max())

    def encode_labels(self, labels: Index) -> Array:
        """e (b, H) for rows with these slices (b, partitions)."""
        stratum_shares = np.bincount(self.strata, self.shares)[self.strata]
        indicators = (self.strata[labels[:, :1]] == self.strata) * (-self.probabilities / stratum_shares)
        indicators[np.arange(len(labels))[:, None], labels] += 1
        return indicators * (np.sqrt(self.shares) / self.probabilities)

    def compute_covariance(self, labels: Index, weights: Array) -> Array:
        """E[e e'] (H, H), for weights that sum to 1. With one partition it is a projection of rank `df`."""
        if self.partition_count == 1:
            labels, weights = np.arange(len(self.shares))[:, None], self.shares
        covariance = np.zeros((len(self.shares),) * 2)
        for start in range(0, len(labels), BLOCK_ROW_COUNT):
            functions = self.encode_labels(labels[start : start + BLOCK_ROW_COUNT])
            covariance += (weights[start : start + BLOCK_ROW_COUNT] * functions.T) @ functions
        return covariance

    def needs_score_test(self, sample: Sample) -> bool:
        """Whether a chi-square test of the slices' means would reject too often.

        Its variance is too small by the product of the excess kurtoses of z and e, if both are positive.
        """
        count = len(self.shares)
        excess_kurtosis = np.add.reduce(1 / self.probabilities) - count**2 - 2 * (count - 1)
        return has_complex_design(sample.data) or (excess_kurtosis > 0 and not sample.is_normal)

    def sum_mean_scores(self, sample: Sample, labels: Index) -> Array:
        """Each unit's part (units, r, H) of E[z e']."""
        scores = sum_unit_scores(sample.whitened_data, partial(_multiply_by_basis, self), labels)
        return scores.reshape(len(scores), sample.rank, -1)


def _multiply_by_basis(basis: SliceBasis, Z: Array, labels: Index) -> Array:
    return multiply_columns(Z, basis.encode_labels(labels))

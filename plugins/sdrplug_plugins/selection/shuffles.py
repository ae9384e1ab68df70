"""Shuffled scores, and the moments of many shuffles at once."""

import numpy as np

from sdrplug import Sample, kernel
from sdrplug.toolkit import Array, Index, lazy


@kernel
def exchange(U: Array, k: int, lengths: Array, rows: Index, sources: Index) -> Array:
    """For each of B shuffles, some rows of U with their scores from k on exchanged, (B, len(rows), r).

    In shuffle b, row i takes those of row sources[b, i], rescaled to its own length.
    """
    out = np.empty((len(sources), len(rows), U.shape[1]))
    for b in range(len(sources)):
        for position in range(len(rows)):
            i, target = rows[position], out[b, position]
            for j in range(k):
                target[j] = U[i, j]
            source, later, factor = U[sources[b, i], k:], target[k:], lengths[i] / lengths[sources[b, i]]
            for j in range(len(source)):
                later[j] = factor * source[j]
    return out


class ShuffleStack(Sample):
    """B shuffles of unweighted scores beside one y. Each moment has a leading axis of length B.

    On small data a refit is mostly Python, and a stack of them costs little more than one. Each shuffle is
    whitened by its own Cholesky factor, so only the candidate matrices' eigenvalues are comparable.
    """

    def __init__(self, response: Sample, U: Array, k: int, lengths: Array, sources: Index) -> None:
        super().__init__(response.data)
        self._response, self._scores, self._sources = response, (U, k, lengths), sources

    @property
    def rank(self) -> int:
        return int(self._scores[0].shape[1])

    @property
    def covariance(self) -> Array:
        return np.eye(self.rank)

    def slice_moments(self, n_slices: int | None = None, default: int = 5) -> tuple[Array, Array, Array]:
        partitions = self._response.get_partitions(n_slices, default)
        shares = np.concatenate([part.shares for part in partitions])
        slices = [np.flatnonzero(labels == h) for labels, own in partitions for h in range(len(own))]
        means = np.empty((len(self._sources), len(shares), self.rank))
        seconds = np.empty((*means.shape, self.rank))
        for h, rows in enumerate(slices):
            block = exchange(*self._scores, rows, self._sources)
            means[:, h] = np.full(len(rows), 1 / len(rows)) @ block
            seconds[:, h] = block.swapaxes(-1, -2) @ block / len(rows)
        seconds -= means[..., None] * means[..., None, :]
        means -= (shares @ means)[:, None]
        seconds += means[..., None] * means[..., None, :]
        root = _compute_inverse_roots(np.einsum("h,bhij->bij", shares, seconds))
        return shares, means @ root, root.swapaxes(-1, -2)[:, None] @ seconds @ root[:, None]

    def cross_moment(self, values: Array) -> Array:
        rows, root = self._centered_rows
        return (((values / self.n) @ rows)[:, None] @ root)[:, 0]

    def residual_moment(self, values: Array, slope: Array) -> Array:
        rows, root = self._centered_rows
        residuals = values[:, None] - rows @ (root @ slope[..., None])
        return root.swapaxes(-1, -2) @ (rows.swapaxes(-1, -2) @ (residuals / self.n * rows)) @ root

    @lazy
    def _centered_rows(self) -> tuple[Array, Array]:
        """The shuffled rows (B, n, r), and the matrices (B, r, r) that whiten them."""
        rows = exchange(*self._scores, np.arange(len(self.data)), self._sources)
        rows -= (self.weights @ rows)[:, None]
        return rows, _compute_inverse_roots(rows.swapaxes(-1, -2) @ rows / self.n)


def _compute_inverse_roots(covariances: Array) -> Array:
    # Scores have variance 1. The ridge matters only where a shuffle of discrete scores loses rank.
    return np.linalg.inv(np.linalg.cholesky(covariances + 1e-10 * np.eye(covariances.shape[-1]))).swapaxes(
        -1, -2
    )

"""Finds the blocks of a block-diagonal covariance from its correlations."""

from typing import NamedTuple

import numpy as np

from sdrplug.toolkit import Array, Index
from sdrplug_plugins.mixture import loops

# A block's sample covariance is too close to singular for BIC unless it has this many rows per column.
MIN_ROWS_PER_COLUMN = 2


class Cluster(NamedTuple):
    """A node of the single-linkage tree. Scores are log-likelihoods over independence, less BIC's penalty."""

    columns: Index
    inverse_root: Array  # of the columns' correlation matrix
    best_score: float
    best_blocks: list[Index]


def find_block_mask(covariance: Array, row_count: float) -> Array:
    """Which entries (D, D) of a covariance estimated from `row_count` rows lie within a block.

    Thresholding the absolute correlations gives nested partitions, the single-linkage tree (Devijver and
    Gallopin 2018). The result is the partition into nodes of that tree with the best BIC.
    """
    from scipy.cluster.hierarchy import linkage

    D = len(covariance)
    scales = np.sqrt(covariance.diagonal())
    correlations = covariance / np.outer(scales, scales)
    clusters = [Cluster(column, np.ones((1, 1)), 0.0, [column]) for column in np.arange(D)[:, None]]
    distances = np.maximum(1 - np.abs(correlations[np.triu_indices(D, 1)]), 0)
    for children in linkage(distances, "single")[:, :2].astype(int) if D > 1 else []:
        small, large = sorted((clusters[child] for child in children), key=lambda each: len(each.columns))
        clusters.append(merge_clusters(large, small, correlations, row_count))
        for child in children:  # frees the roots, which would otherwise take O(D³) memory
            clusters[child] = clusters[-1]._replace(inverse_root=np.empty((0, 0)))
    mask = np.zeros((D, D), bool)
    for block in clusters[-1].best_blocks:
        mask[block[:, None], block] = True
    return mask


def merge_clusters(large: Cluster, small: Cluster, correlations: Array, row_count: float) -> Cluster:
    """The parent node. Its root extends that of `large`, so the whole tree costs O(D³)."""
    columns = np.concatenate([large.columns, small.columns])
    size, offset = len(columns), len(large.columns)
    split_score, split_blocks = large.best_score + small.best_score, large.best_blocks + small.best_blocks
    if MIN_ROWS_PER_COLUMN * size > row_count:
        return Cluster(columns, np.empty((0, 0)), split_score, split_blocks)
    rows = correlations[small.columns[:, None], columns]
    cross = rows[:, :offset] @ large.inverse_root.T
    corner = loops.inverse_cholesky((rows[:, offset:] - cross @ cross.T)[None])[0]
    root = np.zeros((size, size))
    root[:offset, :offset], root[offset:, offset:] = large.inverse_root, corner
    root[offset:, :offset] = -corner @ cross @ large.inverse_root
    # A column that repeats others has a pivot of 0, and adds no evidence.
    gain = row_count * np.log(np.maximum(root.diagonal(), 1.0)).sum()
    score = float(gain - size * (size - 1) / 4 * np.log(row_count))
    if score > split_score:
        return Cluster(columns, root, score, [columns])
    return Cluster(columns, root, split_score, split_blocks)

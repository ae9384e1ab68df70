"""The compiled loops of oblivious trees, in which one split applies to every node of a level."""

import numpy as np
from numpy.typing import NDArray

from sdrplug import kernel
from sdrplug.toolkit import Array, Index

LEAF_PENALTY = 3.0  # in rows: shrinks the values of small leaves
TIE_TOLERANCE = 1e-9  # relative; keeps rounding from choosing between equal splits
MAX_CELL_COUNT, MIN_ROWS_PER_CELL = 2048, 8  # a histogram stays in cache, and costs less than its rows
PREDICTION_ROW_COUNT = 512  # their leaf indexes stay in cache


@kernel
def _append_split(
    cells: NDArray[np.uint16], ranks: NDArray[np.uint16], cut: int, step: int | np.intp
) -> None:
    """Add `step` to the cell of each row whose rank is above `cut`."""
    narrow_cut, narrow_step = np.uint16(cut), np.uint16(step)
    for i in range(len(cells)):
        cells[i] += narrow_step if ranks[i] > narrow_cut else np.uint16(0)


@kernel
def _fold_histogram(sums: Array, cell_count: int, node_count: int) -> float:
    """Return the gain of the split in the cell index's highest bit, and sum the histogram over that bit."""
    gain, half = 0.0, cell_count // 2
    for node in range(node_count):
        left_sum = left_mass = right_sum = right_mass = 0.0
        for cell in range(node, half, node_count):
            left, right = np.uint64(cell), np.uint64(cell + half)
            left_sum, left_mass = left_sum + sums[left, 0], left_mass + sums[left, 1]
            right_sum, right_mass = right_sum + sums[right, 0], right_mass + sums[right, 1]
            sums[left, 0] += sums[right, 0]
            sums[left, 1] += sums[right, 1]
        gain += left_sum**2 / (left_mass + LEAF_PENALTY) + right_sum**2 / (right_mass + LEAF_PENALTY)
    return gain


@kernel
def grow_tree(
    ranks: NDArray[np.uint16], gradients: Array, hessians: Array, features: Index, cuts: Index, chosen: Index
) -> NDArray[np.uint16]:
    """For each level, write the index of the best split ranks[feature] > cut to `chosen`. Return the leaves.

    features, cuts: the candidates (depth, c). The best maximizes Σ_leaves (Σ g)² / (Σ h + LEAF_PENALTY).
    One pass over the rows evaluates several candidates, from their joint histogram within each node.
    """
    (depth, candidate_count), row_count = features.shape, len(gradients)
    leaves, cells = np.empty(row_count, np.uint16), np.empty(row_count, np.uint16)
    sums, cell_limit = np.empty((MAX_CELL_COUNT, 2)), min(MAX_CELL_COUNT, row_count // MIN_ROWS_PER_CELL)
    for i in range(row_count):
        leaves[i] = 0
    for level in range(depth):
        best_gain, node_count, first = -1.0, 1 << level, 0
        while first < candidate_count:
            last = first + 1
            while last < candidate_count and node_count << (last + 1 - first) <= cell_limit:
                last += 1
            for i in range(row_count):
                cells[i] = leaves[i]
            for k in range(first, last):
                _append_split(cells, ranks[features[level, k]], cuts[level, k], node_count << (last - 1 - k))
            for cell in range(node_count << (last - first)):
                sums[cell, 0] = sums[cell, 1] = 0.0
            for i in range(row_count):
                index, gradient, hessian = cells[i], gradients[i], hessians[i]
                sums[index, 0] += gradient
                sums[index, 1] += hessian
            for k in range(first, last):
                gain = _fold_histogram(sums, node_count << (last - k), node_count)
                if gain > best_gain * (1 + TIE_TOLERANCE):
                    best_gain, chosen[level] = gain, k
            first = last
        for i in range(row_count):
            leaves[i] *= 2
        _append_split(leaves, ranks[features[level, chosen[level]]], cuts[level, chosen[level]], np.intp(1))
    return leaves


@kernel
def fit_leaf_values(
    leaves: NDArray[np.uint16], gradients: Array, hessians: Array, rate: float, values: Array, totals: Array
) -> None:
    """Write rate Σ g / (Σ h + LEAF_PENALTY) to values (leaves, L), and add those to totals (L, n)."""
    sums, masses = np.empty(len(values)), np.empty(len(values))
    for output in range(len(totals)):
        for leaf in range(len(values)):
            sums[leaf], masses[leaf] = 0.0, LEAF_PENALTY
        for i in range(len(leaves)):
            sums[leaves[i]] += gradients[output, i]
            masses[leaves[i]] += hessians[output, i]
        for leaf in range(len(values)):
            values[leaf, output] = sums[leaf] = rate * sums[leaf] / masses[leaf]
        for i in range(len(leaves)):
            totals[output, i] += sums[leaves[i]]


@kernel
def add_leaf_values(columns: Array, features: Index, thresholds: Array, values: Array, totals: Array) -> None:
    """Add to totals (L, b) the values (trees, leaves, L) of the leaves that columns (p, b) lead to."""
    leaves = np.empty(PREDICTION_ROW_COUNT, np.uint64)
    for start in range(0, columns.shape[1], PREDICTION_ROW_COUNT):
        stop = min(start + PREDICTION_ROW_COUNT, columns.shape[1])
        for tree in range(len(features)):
            for i in range(stop - start):
                leaves[i] = 0
            for level in range(features.shape[1]):
                column, threshold = columns[features[tree, level], start:stop], thresholds[tree, level]
                for i in range(len(column)):
                    leaves[i] += leaves[i] + np.uint64(column[i] > threshold)
            for output in range(len(totals)):
                row, table = totals[output, start:stop], values[tree, :, output]
                for i in range(len(row)):
                    row[i] += table[leaves[i]]

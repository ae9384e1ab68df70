"""Cuts a response into slices of about equal weight. Ties never straddle two slices."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sdrplug.data.dataset import Data
from sdrplug.runtime.arrays import Array, Index
from sdrplug.runtime.jit import kernel

MAX_SLICES = 1000
_FEW_VALUES = 20  # by default, a response with no more distinct values gets a slice for each
_FEW_ROWS = 5.0  # by default, no slice is smaller
MAX_JOINT_RESPONSES = 4  # more would leave too few rows in each joint slice
MAX_RESPONSE_COMPONENTS = 32  # bounds the passes over X, at one for each component
MIN_COMPONENT_VARIANCE = 1e-3  # of the largest; ranks of collinear targets leave smaller components


class Slices(NamedTuple):
    labels: Index  # (n,), from 0
    shares: Array  # (H,), positive and summing to 1


@kernel
def _cuts(values: Array, weights: Array, n_slices: int, few_values: int, few_rows: float) -> Array:
    """The top value of every slice but the last, from sorted values and their weights."""
    tops = np.empty(len(values))
    below = np.empty(len(values))  # the weight up to and including each distinct value
    m, total = 0, 0.0
    for i in range(len(values)):
        total += weights[i]
        if i == len(values) - 1 or values[i] != values[i + 1]:
            tops[m], below[m] = values[i], total
            m += 1
    each = m <= max(n_slices, few_values)
    cuts = np.empty(m if each else n_slices)
    count, j, previous, middle = 0, 0, 0.0, 0
    for h in range(m - 1 if each else n_slices - 1):
        target = below[h] if each else total * (h + 1) / n_slices
        while j < m - 2 and below[j] + below[j + 1] < 2 * target - 1e-9 * total:
            j += 1
        if abs(2 * below[j] - total) < abs(2 * below[middle] - total):
            middle = j
        if below[j] > previous and min(below[j] - previous, total - below[j]) >= few_rows - 1e-9:
            cuts[count], previous = tops[j], below[j]
            count += 1
    if count == 0 and m > 1:
        cuts[0], count = tops[middle], 1
    return cuts[:count]


@kernel
def _count_below(values: Array, cuts: Array, weights: Array, labels: Index, totals: Array) -> None:
    """Add to `labels` the number of cuts below each value, and to `totals` the weight with each label."""
    for start in range(0, len(values), 2048):
        some, counts = values[start : start + 2048], labels[start : start + 2048]
        for cut in cuts:
            for i in range(len(some)):
                counts[i] += some[i] > cut
    for i in range(len(values)):
        totals[labels[i]] += weights[i]


def cut_values(
    values: Array, weights: Array, weighted: bool, n_slices: int, few_values: int = 0, few_rows: float = 0.0
) -> tuple[Array, Index, Array]:
    """Slice one column: the cuts (a row is above a cut if value > cut), its labels, and their weights."""
    values = np.ascontiguousarray(values)
    if weighted:
        order = np.argsort(values)
        cuts = _cuts(values[order], weights[order], int(n_slices), few_values, few_rows)
    else:
        cuts = _cuts(np.sort(values), weights, int(n_slices), few_values, few_rows)
    labels, totals = np.zeros(len(values), np.intp), np.zeros(len(cuts) + 1)
    _count_below(values, cuts, weights, labels, totals)
    return cuts, labels, totals


def slice_response(data: Data, n_slices: int | None, default: int) -> Slices:
    """A slice for each class, or about `n_slices` slices of a numeric or ordered response.

    With `n_slices` None there are about `default` slices, each of at least five rows. Several responses
    are sliced in turn, each within the slices of those before it.
    """
    y, weights = data.y, data.weights
    if data.categorical and not data.schema.ordered:
        labels = y[:, 0].astype(np.intp)
        totals = np.bincount(labels, weights)
        return Slices((np.cumsum(totals > 0) - 1)[labels], totals[totals > 0] / data.n)
    few_rows = _FEW_ROWS if n_slices is None else 0.0
    if y.shape[1] == 1:
        few_values = _FEW_VALUES if n_slices is None else 0
        _, labels, totals = cut_values(
            y[:, 0], weights, data.weighted, n_slices or default, few_values, few_rows
        )
        return Slices(labels, totals / data.n)
    columns = y if y.shape[1] <= MAX_JOINT_RESPONSES else _compute_rank_components(data, MAX_JOINT_RESPONSES)
    each = max(2, math.ceil((n_slices or default) ** (1 / columns.shape[1]) - 1e-9))
    cells = [np.arange(len(y))]
    for column in columns.T:
        finer = []
        for cell in cells:
            if len(cells) > 1 and weights[cell].sum() < 2 * few_rows:
                finer.append(cell)
                continue
            _, labels, totals = cut_values(column[cell], weights[cell], data.weighted, each, 0, few_rows)
            finer += [cell[labels == h] for h in range(len(totals))]
        cells = finer
    labels = np.empty(len(y), np.intp)
    for h, cell in enumerate(cells):
        labels[cell] = h
    return Slices(labels, np.bincount(labels, weights) / data.n)


def partition_response(data: Data, n_slices: int | None, default: int) -> list[Slices]:
    """The partitions of the rows that a candidate matrix averages over. All their shares sum to 1.

    Up to four responses have the one partition of `slice_response`. More are reduced to the principal
    components of their ranks, and each is sliced alone, with a weight proportional to its standard deviation
    (pooled marginal slicing: Aragon 1997).
    """
    if data.y.shape[1] <= MAX_JOINT_RESPONSES:
        return [slice_response(data, n_slices, default)]
    components = _compute_rank_components(data, MAX_RESPONSE_COMPONENTS)
    variances = data.weights @ components**2
    deviations = np.sqrt(variances[variances > MIN_COMPONENT_VARIANCE * variances[0]])
    marginals = (
        slice_response(replace(data, y=column[:, None]), n_slices, default) for column in components.T
    )
    return [
        Slices(labels, weight * shares)
        for weight, (labels, shares) in zip(deviations / deviations.sum(), marginals, strict=False)
    ]


def _compute_rank_components(data: Data, count: int) -> Array:
    """The leading principal components (n, count) of the responses' ranks."""
    ranks = compute_centered_ranks(data)
    vectors = np.linalg.eigh((data.weights * ranks.T) @ ranks)[1][:, : -count - 1 : -1]
    return (ranks @ (vectors * np.copysign(1.0, vectors[0]))).round(12)


def compute_centered_ranks(data: Data) -> Array:
    """Each column of y as its weighted midrank, between -0.5 and 0.5."""
    ranks = np.empty_like(data.y)
    for j, column in enumerate(data.y.T):
        _, index = np.unique(column, return_inverse=True)
        shares = np.bincount(index, data.weights) / data.n
        ranks[:, j] = (np.cumsum(shares) - shares / 2 - 0.5)[index]
    return ranks

"""One pass over the rows gives their sums and products, overall or slice by slice."""

from functools import partial
from typing import NamedTuple

import numpy as np

from sdrplug.data.rows import Rows
from sdrplug.runtime.arrays import Array, Index
from sdrplug.runtime.jit import kernel
from sdrplug.runtime.memory import require_memory


class Moments(NamedTuple):
    """Weighted sums of rows x - centre, of width k, over H groups."""

    sums: Array  # (H, k)
    products: Array  # (H, k, k); (1, k, k) if pooled; (0, k, k) if not asked for
    cross: Array | float = 0.0  # (k,): the sum of value * (x - centre)


@kernel
def center_rows(
    block: Array, centre: Array, groups: Index, weights: Array, places: Index, sums: Array
) -> Array:
    """Return sqrt(weight) * (row - centre), row i at places[i], and add the rows to their groups' sums."""
    out = np.empty(block.shape)
    for i in range(block.shape[0]):
        row, target, total = block[i], out[places[i]], sums[groups[i]]
        weight = weights[i]
        root = np.sqrt(weight)
        for j in range(len(row)):
            gap = row[j] - centre[j]
            target[j] = root * gap
            total[j] += weight * gap
    return out


@kernel
def compute_group_offsets(groups: Index, n_groups: int) -> tuple[Index, Index]:
    """Where each row goes when rows are gathered group by group, and the groups' bounds."""
    bounds = np.zeros(n_groups + 2, np.intp)
    for group in groups:
        bounds[group + 2] += 1
    for h in range(n_groups):
        bounds[h + 2] += bounds[h + 1]
    places = np.empty(len(groups), np.intp)
    for i in range(len(groups)):
        places[i] = bounds[groups[i] + 1]
        bounds[groups[i] + 1] += 1
    return places, bounds


def sum_pooled_block(
    centre: Array, n_groups: int, square: bool, block: Array, groups: Index, weights: Array, *values: Array
) -> Moments:
    sums = np.zeros((n_groups, len(centre)))
    rows = center_rows(block, centre, groups, weights, np.arange(len(block)), sums)
    products = (rows.T @ rows)[None] if square else np.empty((0, len(centre), len(centre)))
    return Moments(sums, products, (np.sqrt(weights) * values[0]) @ rows if values else 0.0)


def sum_grouped_block(centre: Array, n_groups: int, block: Array, groups: Index, weights: Array) -> Moments:
    sums = np.zeros((n_groups, len(centre)))
    places, bounds = compute_group_offsets(groups, n_groups)
    rows = center_rows(block, centre, groups, weights, places, sums)
    products = np.empty((n_groups, len(centre), len(centre)))
    for h in range(n_groups):
        part = rows[bounds[h] : bounds[h + 1]]
        np.matmul(part.T, part, out=products[h])
    return Moments(sums, products)


def sum_pooled_moments(
    groups: Index,
    n_groups: int,
    weights: Array,
    values: Array | None,
    rows: Rows,
    centre: Array,
    square: bool,
) -> Moments:
    """Sums by group, the cross-product with values if given, and the overall products if `square`."""
    aligned = (groups, weights) if values is None else (groups, weights, values)
    step = partial(sum_pooled_block, centre, n_groups, square)
    return Moments(*rows.total(step, *aligned, height=choose_block_height(len(centre), 1)))


def sum_grouped_moments(
    groups: Index, n_groups: int, weights: Array, rows: Rows, centre: Array, square: bool
) -> Moments:
    """Sums and products by group."""
    k = len(centre)
    require_memory(
        8 * n_groups * k * k, f"{n_groups} slices of {k:,} columns", "Use fewer slices or columns."
    )
    step = partial(sum_grouped_block, centre, n_groups)
    return Moments(*rows.total(step, groups, weights, height=choose_block_height(k, n_groups)))


def choose_block_height(width: int, n_groups: int) -> int:
    """Enough rows that each group's product runs at full speed, within a bound on memory."""
    return max(2**16 // max(width, 16), min(n_groups * max(300, 4 * width), 2**21 // width), 256)

"""The rows in memory that a search works on."""

from dataclasses import replace

import numpy as np

from sdrplug import Data
from sdrplug.toolkit import Array, Index

MAX_HELD_OUT_SHARE = 2 / 3  # a fit to fewer of the rows says little about the fit to all


def draw_distinct_rows(data: Data, size: int, seed: int) -> Data:
    """Return about `size` rows in canonical order: copies are merged, and a table of counts is written out.

    The result has no `cv`, because explicit folds keep copies apart and would change the fit. Selectors and
    calibration split `data`, which keeps its `cv`.
    """
    return replace(data.subsample(size, seed), cv=None).distinct


def draw_sample(data: Data, size: int, seed: int) -> Data:
    """Return `draw_distinct_rows`, with a table of counts also limited to about `size` rows."""
    return draw_distinct_rows(data, size, seed).subsample(size, seed)


def count_replicates(data: Data) -> Array:
    """For each row, the size of its group if all the group's rows have the same y, and otherwise 1."""
    if data.groups is None:
        return np.ones(len(data))
    _, first_rows, codes, sizes = np.unique(
        data.groups, return_index=True, return_inverse=True, return_counts=True
    )
    disagreements = np.bincount(codes, (data.y != data.y[first_rows[codes]]).any(axis=1))
    return np.where(disagreements > 0, 1.0, sizes)[codes]


def find_held_out_groups(sample: Data) -> Index | None:
    """Return the groups for leave-one-out errors. Each row of a group too large to hold out is its own."""
    if sample.groups is None:
        return None
    is_large = np.bincount(sample.groups)[sample.groups] > MAX_HELD_OUT_SHARE * len(sample)
    return np.where(is_large, sample.groups.max() + 1 + np.arange(len(sample)), sample.groups)

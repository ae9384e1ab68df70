"""Tests that a vector of row features has mean 0, valid under sampling weights, groups and rare levels.

Let S_g be the weighted sum of the features over independent unit g: a group, or else a row. The statistic is
Σ_{g≠h} S_g'S_h, the covariance of each unit's sum with those of the others, so one unit alone never rejects.
Its null distribution is that under random signs of the units (the wild bootstrap), matched to three moments.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import chdtrc

from sdrplug.data.dataset import Data
from sdrplug.data.splitter import draw_counted_rows
from sdrplug.reduction.moments import sum_pooled_block
from sdrplug.runtime.arrays import Array, Index, view_read_only
from sdrplug.runtime.memory import require_memory

MAX_EXACT_WORK = 2e8  # multiply-adds of the units' Gram matrix; beyond it, units are merged
MERGED_UNIT_COUNT = 256  # merged units stay independent, and lose only 1 / 256 of the pairs
MIN_SKEWNESS = 1e-3  # the chi-square approximation needs a positive one; this is its normal limit
MAX_COUNTED_ROWS = 100_000  # bounds the rows that a table of counts is written out to
BLOCK_FLOATS = 2**20


def has_complex_design(data: Data) -> bool:
    """Whether the rows have unequal sampling weights or groups, so that textbook p-values do not hold."""
    return data.sampling or data.groups is not None


def compute_chi_square_tail(statistic: float, df: float) -> float:
    """P(χ²(df) > statistic), or 1 if df is 0."""
    return float(chdtrc(df, max(statistic, 0.0))) if df > 0 else 1.0


def multiply_columns(left: Array, right: Array) -> Array:
    """The products (b, j * k) of each column of left (b, j) with each column of right (b, k)."""
    return (left[:, :, None] * right[:, None, :]).reshape(len(left), left.shape[1] * right.shape[1])


def sum_unit_scores(data: Data, build_features: Callable[..., Array], *aligned: Array) -> Array:
    """S (units, D), from one pass over build_features(block of data.X, *its rows of `aligned`), (b, D)."""
    if data.weighted and data.has_counts and data.groups is None:  # each counted row is a unit
        index = draw_counted_rows(data, max(len(data), MAX_COUNTED_ROWS), 0)
        data, aligned = data.subset(index, np.ones(len(index))), tuple(values[index] for values in aligned)
    width = build_features(data.X.head(1), *(values[:1] for values in aligned)).shape[1]
    units = data.unit_codes
    unit_count = int(units.max()) + 1
    if (
        unit_count > MERGED_UNIT_COUNT
        and unit_count * width * max(min(unit_count, width), 100) > MAX_EXACT_WORK
    ):
        units, unit_count = units % MERGED_UNIT_COUNT, MERGED_UNIT_COUNT
    height = max(MERGED_UNIT_COUNT, BLOCK_FLOATS // max(width, data.X.shape[1]))
    require_memory(4 * height * width, f"A score test of {width:,} moments", "Use fewer slices or columns.")
    step = partial(_sum_block_scores, build_features, unit_count)
    (scores,) = data.X.total(step, units, data.weights, *aligned, height=height)
    return scores


def compute_score_p_value(scores: Array) -> float:
    """The p-value for the units' sums S (units, D)."""
    diagonal, total = np.einsum("ij,ij->i", scores, scores), scores.sum(axis=0)
    if len(scores) <= scores.shape[1]:
        gram = scores @ scores.T
        np.fill_diagonal(gram, 0.0)
        second, third = np.vdot(gram, gram), np.vdot(gram @ gram, gram)
    else:  # the same traces, from the smaller Gram matrix
        gram, weighted_gram = scores.T @ scores, (diagonal * scores.T) @ scores
        second = np.vdot(gram, gram) - diagonal @ diagonal
        third = np.vdot(gram @ gram - 3 * weighted_gram, gram) + 2 * np.sum(diagonal**3)
    if not second > 1e-9 * (diagonal @ diagonal):
        return 1.0
    df = 8 / max(8 * third / (2 * second) ** 1.5, MIN_SKEWNESS) ** 2
    return compute_chi_square_tail(df + (total @ total - diagonal.sum()) * np.sqrt(df / second), df)


def _sum_block_scores(
    build_features: Callable[..., Array],
    unit_count: int,
    block: Array,
    units: Index,
    weights: Array,
    *aligned: Array,
) -> tuple[Array]:
    features = view_read_only(np.ascontiguousarray(build_features(block, *aligned)))
    return (sum_pooled_block(np.zeros(features.shape[1]), unit_count, False, features, units, weights).sums,)

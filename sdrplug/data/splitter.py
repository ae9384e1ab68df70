"""The one source of folds, resamples and subsamples. It knows groups, weights and the caller's `cv`."""

import math
from itertools import chain
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from sdrplug.data.fingerprints import compute_fingerprints
from sdrplug.runtime.arrays import Array, Index

if TYPE_CHECKING:
    from sdrplug.data.dataset import Data

# (training, test) row indexes, each in increasing order.
Folds: TypeAlias = tuple[tuple[Index, Index], ...]

MAX_EXPANDED_ROWS = 5000  # bounds the rows that a table of counts is written out to
MIN_DISTINCT_ROWS = 4
MAX_DESIGN_POINTS = 20  # fewer distinct rows are a design even if they form no grid
MAX_GRID_PROBE_ROWS = 200
MIN_ROWS_PER_CLASS, MAX_RARE_CLASS_ROWS = 10, 200  # the range of what a subsample keeps of a rare class
MAX_RESAMPLE_ATTEMPTS = 100
MIN_EXCHANGED_GROUPS = 8  # a size that fewer groups have is pooled with the next sizes


def is_discrete_design(data: "Data", keys: Array) -> bool:
    """Whether equal rows of X, given by their `keys`, are separate observations and not duplicates.

    They are where a new row would equal training rows too, as in a designed experiment or a table of factors:
    if the rows fill half of a grid of levels; or if X is a grid or has very few rows, and y differs among the
    repeats of many rows.
    """
    _, first_rows, cells = np.unique(keys, return_index=True, return_inverse=True)
    points = np.sort(data.X.take(np.sort(first_rows[:MAX_GRID_PROBE_ROWS])), axis=0)
    level_counts = 1 + np.count_nonzero(np.diff(points, axis=0), axis=0)
    is_grid = 2 * np.median(level_counts) <= len(points)
    is_binary = level_counts.max() <= 2  # a lone factor of two or three levels has too few rows for a grid
    if (is_grid or is_binary) and _compute_log_cell_count(data, level_counts) < np.log(
        2 * len(first_rows) + 0.5
    ):
        return True
    disagreeing = np.bincount(cells, (data.y != data.y[first_rows[cells]]).any(axis=1)) > 0
    is_small = len(first_rows) < MAX_DESIGN_POINTS
    return bool((is_grid or is_small) and 3 * (data.weights @ disagreeing[cells]) >= data.n)


def _compute_log_cell_count(data: "Data", level_counts: Array) -> float:
    """The log of the number of cells in the grid of the columns' levels. A factor is one axis."""
    if len(level_counts) != data.schema.n_features:  # X was replaced by scores
        return float(np.log(level_counts).sum())
    return sum(math.log(1 + sum(level_counts[j] - 1 for j in columns)) for _, columns in data.schema.terms)


def make_folds(data: "Data", fold_count: int, seed: int) -> Folds:
    """The caller's folds, restricted to these rows; or else random folds that each span the range of y.

    A group's rows share a fold. Without groups, so do rows with equal X, except in a discrete design.
    `fold_count` applies unless the caller gave one.
    """
    if isinstance(data.cv, tuple) and (folds := _restrict_folds(data, data.cv)):
        return folds
    first_rows, units = _find_sampling_units(data)
    unit_count = len(first_rows)
    fold_count = min(data.cv if isinstance(data.cv, int) else fold_count, unit_count)
    rounds = np.tile(np.arange(fold_count), (-(-unit_count // fold_count), 1))
    assignments = np.random.default_rng(seed).permuted(rounds, axis=1).ravel()
    unit_folds = np.empty(unit_count, np.intp)
    unit_folds[np.lexsort((first_rows, data.y[first_rows, 0]))] = assignments[:unit_count]
    row_folds = unit_folds[units]
    return tuple(
        (np.flatnonzero(row_folds != k), np.flatnonzero(row_folds == k)) for k in np.unique(row_folds)
    )


def split_data(data: "Data", fold_count: int, seed: int) -> list[tuple["Data", "Data"]]:
    """`make_folds` as (training, test) data in memory, without folds whose training rows are constant."""
    folds = make_folds(data, fold_count, seed)
    pairs = [(train, data.take(test)) for index, test in folds if (train := data.take(index)).varies]
    if not pairs:
        raise ValueError(
            "X or y is constant in the training rows of every fold, so cross-validation is not possible. "
            "Pass integer sizes, such as n_directions=1."
        )
    return pairs


def compute_split_keys(data: "Data") -> Array:
    """Keys that are equal for rows with the same group and the same role in each of the caller's folds."""
    keys = np.zeros(len(data), np.uint64) if data.groups is None else data.groups.astype(np.uint64)
    for part in chain.from_iterable(data.cv) if isinstance(data.cv, tuple) else ():
        keys = keys * np.uint64(1_000_003) + np.isin(data.row_index, part, kind="table")
    return keys


def _find_sampling_units(data: "Data") -> tuple[Index, Index]:
    """The first row of each set that must share a fold, and each row's set."""
    keys = data.X.collect(compute_fingerprints) if data.groups is None else data.groups
    _, first_rows, units = np.unique(keys, return_index=True, return_inverse=True)
    if data.groups is not None:
        if len(first_rows) < 2:
            raise ValueError("Cross-validation needs at least 2 groups, got 1. Pass integer sizes.")
        return first_rows, units
    if len(first_rows) == 1:
        raise ValueError("Every column of X is constant.")
    if len(first_rows) < len(data) and is_discrete_design(data, keys):
        first_rows = units = np.arange(len(data))
    if len(first_rows) < MIN_DISTINCT_ROWS:
        raise ValueError(
            f"Cross-validation needs at least {MIN_DISTINCT_ROWS} distinct rows, got {len(first_rows)}. "
            "Pass integer sizes, such as n_directions=1."
        )
    return first_rows, units


def _restrict_folds(data: "Data", folds: Folds) -> Folds:
    """The folds that still have both training and test rows among those of `data`."""
    rows = data.row_index
    restricted = ([np.flatnonzero(np.isin(rows, part, kind="table")) for part in fold] for fold in folds)
    return tuple((train, test) for train, test in restricted if len(train) > 1 and len(test))


def draw_rows(row_count: int, size: int, seed: int) -> Index:
    """The indexes of `size` random rows in increasing order, or of all rows if there are no more."""
    if row_count <= size:
        return np.arange(row_count)
    return np.sort(np.random.default_rng(seed).choice(row_count, size, replace=False, shuffle=False))


def draw_subsample(data: "Data", size: int, seed: int) -> tuple[Index, Array | None]:
    """About `size` random rows. Rare classes are oversampled, and the returned weights correct for that."""
    index, rate = draw_rows(len(data), size, seed), size / len(data)
    y = data.y[:, 0]
    # A numeric y counts as two classes: its most common value, and all others.
    strata = y.astype(np.intp) if data.categorical else y != np.median(y[:: len(y) // 64 + 1])
    counts = np.bincount(strata) if data.categorical else np.array([0, np.count_nonzero(strata)])
    quota = int(np.clip(size // (8 * len(counts)), MIN_ROWS_PER_CLASS, MAX_RARE_CLASS_ROWS))
    rare = (counts > 0) & (counts * rate < quota)
    if not rare.any():
        return index, None
    candidates = np.random.default_rng(seed).permutation(np.flatnonzero(rare[strata.astype(np.intp)]))
    candidates = candidates[np.argsort(strata[candidates], kind="stable")]
    ranks = np.arange(len(candidates)) - np.searchsorted(strata[candidates], strata[candidates])
    index = np.union1d(np.setdiff1d(index, candidates), candidates[ranks < quota])
    corrections = np.where(rare, rate * np.maximum(counts / quota, 1), 1.0)
    return index, data.weights[index] * corrections[strata[index].astype(np.intp)]


def draw_counted_rows(data: "Data", size: int, seed: int) -> Index:
    """Each row as often as its count; or, if that is more than `size` rows, `size` draws by count."""
    draws = np.arange(round(data.n)) if data.n <= size else np.random.default_rng(seed).random(size) * data.n
    return np.searchsorted(np.cumsum(data.weights), np.sort(draws), side="right")


def draw_resample(data: "Data", random: np.random.Generator) -> "Data":
    """A bootstrap resample in which y varies, as weights on the rows.

    It draws whole groups if there are groups, and counted rows under frequency weights.
    """
    unit_count, counted = data.unit_count, data.weighted and data.has_counts and data.groups is None
    for _ in range(MAX_RESAMPLE_ATTEMPTS):
        if counted:
            weights = random.multinomial(round(data.n), data.weights / data.n).astype(np.float64)
        else:
            repeats = np.bincount(random.integers(unit_count, size=unit_count), minlength=unit_count)
            weights = data.weights * repeats[data.unit_codes]
        index = np.flatnonzero(weights)
        resample = data.subset(index, weights[index])
        if resample.y_varies:
            break
    resample.__dict__["keepsake"] = data.keepsake  # fits to resamples do no deferred work: skip their copy
    return resample


def draw_permutation(data: "Data", random: np.random.Generator, strata: Index | None = None) -> Index:
    """For each row, a random row to exchange values with under a null hypothesis. It is of the same stratum.

    A group takes all its rows from one group of about its size, in their order from a random start.
    """
    if data.groups is None and strata is None:
        return random.permutation(len(data))
    strata = np.zeros(len(data), np.intp) if strata is None else strata
    keys = (np.arange(len(data)) if data.groups is None else data.groups) * (strata.max() + 1) + strata
    _, first_rows, units, sizes = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    kinds = strata[first_rows] * (len(data) + 1) + sizes
    pools = np.searchsorted(np.sort(kinds), kinds) // MIN_EXCHANGED_GROUPS + strata[first_rows] * len(data)
    partners = np.empty(len(sizes), np.intp)
    partners[np.argsort(pools, kind="stable")] = np.lexsort((random.random(len(sizes)), pools))
    rows, starts = np.argsort(units, kind="stable"), np.cumsum(sizes) - sizes
    own, other = units[rows], partners[units[rows]]
    positions = (np.arange(len(data)) - starts[own]) * sizes[other] // sizes[own] + random.integers(sizes)[
        other
    ]
    sources = np.empty(len(data), np.intp)
    sources[rows] = rows[starts[other] + positions % sizes[other]]
    return sources

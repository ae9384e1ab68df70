"""Reads the arguments that describe how the rows were sampled: weights, groups and folds."""

from typing import Any

import numpy as np

from sdrplug.data.frames import convert_to_array
from sdrplug.data.labels import MISSING_CODE, encode_labels
from sdrplug.data.response import read_numbers
from sdrplug.data.rows import describe_bad_value
from sdrplug.data.splitter import Folds
from sdrplug.options import check_integer
from sdrplug.runtime.arrays import Array, Index

MAX_FOLDS = 1000


def read_weights(sample_weight: Any, row_count: int, allow_nan: bool = False) -> Array:
    """A private copy of the weights (n,), finite, not negative and not all 0."""
    weights = read_numbers(sample_weight, "sample_weight", allow_nan=allow_nan)
    if weights.shape != (row_count,):
        raise ValueError(f"X has {row_count} rows but sample_weight has shape {weights.shape}.")
    if (weights < 0).any():
        row = int((weights < 0).argmax())
        raise ValueError(f"sample_weight is negative ({weights[row]:g}), first at row {row}.")
    if not weights.any():
        raise ValueError("Every sample_weight is zero.")
    return weights


def normalize_weights(weights: Array, weight_type: str) -> Array:
    """Scale positive weights so that their sum is the sample size."""
    if weight_type == "frequency":
        return weights if (weights % 1 == 0).all() else weights * (len(weights) / weights.sum())
    relative = weights / weights.max()
    return relative * (relative.sum() / np.square(relative).sum())


def read_groups(groups: Any, row_count: int, allow_nan: bool = False) -> Index:
    """Each row's group, as a code. With `allow_nan`, a missing group is `MISSING_CODE`."""
    labels = convert_to_array(groups, "groups")
    if labels.shape not in ((row_count,), (row_count, 1)):
        raise ValueError(f"X has {row_count} rows but groups has shape {labels.shape}.")
    codes = encode_labels(labels.ravel())[0]
    missing = codes == MISSING_CODE
    if missing.any() and not allow_nan:
        raise ValueError(describe_bad_value("groups", np.nan, int(missing.argmax()), None, None))
    return codes


def read_folds(cv: Any, y: Array, groups: Index | None) -> int | Folds:
    """`cv` as a fold count, or as (training, test) indexes. A splitter receives y and the groups."""
    if isinstance(cv, str) or not (hasattr(cv, "split") or hasattr(cv, "__iter__")):
        check_integer("cv", cv, 2, MAX_FOLDS)
        return int(cv)
    if hasattr(cv, "split"):
        # scikit-learn warns if a splitter is given groups that it does not request.
        routed = hasattr(cv, "get_metadata_routing") and not cv.get_metadata_routing().consumes(
            "split", ["groups"]
        )
        cv = cv.split(np.empty((len(y), 0)), y, None if routed else groups)
    folds: list[tuple[Index, Index]] = []
    for fold in cv:
        if len(folds) == MAX_FOLDS:
            raise ValueError(f"cv has more than the limit of {MAX_FOLDS} folds.")
        if not hasattr(fold, "__len__") or len(fold) != 2:
            raise TypeError("cv must be a fold count, a splitter, or a list of (train, test) indexes.")
        train, test = (_read_row_indexes(part, len(y)) for part in fold)
        units = np.arange(len(y)) if groups is None else groups
        if np.isin(units[test], units[train]).any():
            kind = "row" if groups is None else "group"
            raise ValueError(f"Fold {len(folds)} of cv has a {kind} in both its training and its test rows.")
        folds.append((train, test))
    if not folds:
        raise ValueError("cv has no folds. If it is a generator, it may be exhausted: pass a list.")
    return tuple(folds)


def _read_row_indexes(values: Any, row_count: int) -> Index:
    index = np.asarray(values)
    if index.dtype == bool and index.shape == (row_count,):
        index = np.flatnonzero(index)
    if index.ndim != 1 or index.dtype.kind not in "iu" or not len(index):
        raise ValueError("Each fold of cv must be two non-empty arrays of row indexes: (train, test).")
    if index.min() < 0 or index.max() >= row_count:
        raise ValueError(f"cv has a row index outside the range 0 to {row_count - 1}.")
    return np.unique(index).astype(np.intp)

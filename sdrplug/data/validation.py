"""Checks X, y and the row arguments against each other, once, before any work."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sdrplug.data.bounds import read_bounds
from sdrplug.data.dataset import Data
from sdrplug.data.frames import require_same_row_order
from sdrplug.data.labels import MISSING_CODE
from sdrplug.data.predictors import (
    describe_missing_entries,
    encode_factors,
    find_incomplete_rows,
    read_raw_predictors,
)
from sdrplug.data.replicates import find_replicates
from sdrplug.data.response import is_ordered, match_targets, read_response
from sdrplug.data.sampling import normalize_weights, read_folds, read_groups, read_weights
from sdrplug.data.schema import Factor, Schema
from sdrplug.options import check_choice
from sdrplug.runtime.arrays import Array


def read_data_like(schema: Schema, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Data:
    """Validated data, read as a fit's training data was."""
    if groups is None and schema.group_count is not None and not schema.groups_detected:
        raise ValueError("The fit was made with groups: pass the same groups here.")
    y, response = match_targets(y, schema.target_names), None if schema.classes is None else "categorical"
    missing = "raise" if schema.dropped_rows is None else "drop"
    return read_data(
        X, y, sample_weight, response, schema, groups=groups, weight_type=schema.weight_type, missing=missing
    )


def read_data(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    response: str | None = None,
    like: Schema | None = None,
    *,
    groups: Any = None,
    cv: Any = None,
    weight_type: str = "sampling",
    missing: str = "raise",
    bounds: Any = None,
) -> Data:
    """Validated training data, with the arguments of `run`. Rows of zero weight are left out."""
    check_choice("weight_type", weight_type, ("sampling", "frequency"))
    check_choice("missing", missing, ("raise", "drop"))
    allow_nan = missing == "drop"
    rows = read_raw_predictors(X, like)
    values, classes, target_names = read_response(y, response, allow_nan)
    row_count, flat = rows.shape[0], values.ndim == 1
    if len(values) != row_count:
        raise ValueError(f"X has {row_count} rows but y has {len(values)}.")
    require_same_row_order(X=X, y=y, sample_weight=sample_weight, groups=groups)
    weights = (
        np.ones(row_count) if sample_weight is None else read_weights(sample_weight, row_count, allow_nan)
    )
    codes = None if groups is None else read_groups(groups, row_count, allow_nan)
    dropped_rows, source_rows = None, None
    if allow_nan and row_count:
        incomplete = find_incomplete_rows(rows) | np.isnan(values.reshape(row_count, -1)).any(axis=1)
        incomplete |= np.isnan(weights) | (codes is not None and codes == MISSING_CODE)
        if incomplete.all():
            raise ValueError(
                f"missing='drop' leaves no rows: each of the {row_count} has a missing value. "
                + describe_missing_entries(rows)
            )
        if like is not None:
            incomplete = _restore_dropped_rows(incomplete, weights, like)
        dropped_rows, weights[incomplete] = np.flatnonzero(incomplete) if incomplete.any() else None, 0
        values[incomplete] = values[incomplete.argmin()]  # a splitter receives all rows, and refuses NaN
    folds = None if cv is None else read_folds(cv, values, codes)
    values = values[:, None] if flat else values
    kept = np.flatnonzero(weights) if (allow_nan or sample_weight is not None) and not weights.all() else None
    rows, factors = encode_factors(rows, like, kept)
    if kept is not None:
        if not allow_nan:
            rows.require_finite()  # a bad entry is an error even in a row of zero weight
        rows, values, weights, source_rows = rows.subset(kept), values[kept], weights[kept], (row_count, kept)
        codes = None if codes is None else codes[kept]
        if classes is not None:
            present, class_codes = np.unique(values[:, 0], return_inverse=True)
            classes, values = classes[present.astype(np.intp)], class_codes[:, None].astype(np.float64)
    if sample_weight is not None:
        weights = normalize_weights(weights, weight_type)
    weighted = sample_weight is not None and bool((weights != 1).any())
    size = float(weights.sum() if weighted else len(values))
    _require_variation(values, size if weight_type == "frequency" else len(values), classes, target_names)
    if codes is None:
        codes = find_replicates(rows, values)
    schema = Schema(
        n_features=rows.shape[1],
        n_targets=values.shape[1],
        n_rows=size,
        n_stored=len(values),
        names=None if rows.names is None else _list_encoded_names(rows.names, factors),
        target_names=target_names,
        flat=flat,
        classes=classes,
        weight_type=weight_type,
        group_count=None if codes is None else int(np.count_nonzero(np.bincount(codes))),
        groups_detected=groups is None and codes is not None,
        factors=factors,
        ordered=classes is not None and is_ordered(y),
        dropped_rows=dropped_rows,
    )
    if bounds is not None:
        if classes is not None:
            raise ValueError("bounds needs a numeric response, and y holds classes.")
        schema = replace(schema, bounds=read_bounds(bounds, values, schema.response_names))
    sampling = weighted and weight_type == "sampling"
    return Data(rows, values, weights, schema, weighted, sampling, codes, folds, source_rows)


def _restore_dropped_rows(incomplete: Array, weights: Array, schema: Schema) -> Array:
    """The mask of the rows that the fit dropped, if these are its raw training rows; otherwise `incomplete`.

    They differ after `select_features`: a row may have been incomplete in a column that the fit lacks.
    """
    dropped = np.isin(np.arange(len(incomplete)), () if schema.dropped_rows is None else schema.dropped_rows)
    is_training = np.count_nonzero(weights[~dropped]) == schema.n_stored and not incomplete[~dropped].any()
    return dropped if is_training else incomplete


def _list_encoded_names(names: Sequence[str], factors: Sequence[Factor]) -> tuple[str, ...]:
    """Replace the name that a factor's indicators share with a name for each level."""
    encoded, offset = list(names), 0
    for factor in factors:
        start, indicators = factor.column + offset, factor.indicator_names
        encoded[start : start + len(indicators)] = indicators
        offset += len(indicators) - 1
    return tuple(encoded)


def _require_variation(y: Array, total: float, classes: Array | None, names: tuple[str, ...] | None) -> None:
    if len(y) < 2:
        raise ValueError(f"A fit needs at least two rows, and there is {len(y)} sample (one row or none).")
    if classes is not None:
        if len(classes) == 1:
            raise ValueError(f"y has only one class, {classes[0]!r}.")
        if len(classes) == total > 2:
            raise ValueError("Every row of y is a class of its own. If y holds numbers as text, convert it.")
        return
    for j in range(y.shape[1]):
        column = y[:, j]
        if not abs(column[0] - column[-1]) > 1e-14 * abs(column[0]) + 1e-100:
            spread = np.ptp(column)
            which = "y" if y.shape[1] == 1 else f"Column {j if names is None else repr(names[j])} of y"
            if spread <= 1e-15 * abs(column[0]):
                raise ValueError(f"{which} is constant, so there is nothing to explain.")
            if spread < 1e-100:
                raise ValueError(f"{which} varies by less than the limit of 1e-100. Rescale it.")
